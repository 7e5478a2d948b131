"""A real `mlflow server` on PostgreSQL, with served artifacts, behind a gateway that wants a password."""

import base64
import http.client
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import stores
from drivers import Process, Rig, free_port, needs, until
from recordings import tiny, walks

from trueshift.analysis import StoreError, Study
from trueshift.analysis.store import mlflow_client
from trueshift.orchestrator import ConfigError, RunsLost, run_study
from trueshift.orchestrator.study.reporting import publish_report
from trueshift.orchestrator.tracking import delivery as patience
from trueshift.orchestrator.tracking import lease, log_model, outbox
from trueshift.orchestrator.tracking.database import EXPERIMENT_TAGS
from trueshift.orchestrator.tracking.place import existing_study, writing

pytestmark = pytest.mark.slow

USER, PASSWORD = "tester", "made-up-for-this-test"
BASIC = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()


@pytest.fixture(scope="module")
def postgres():
    pytest.importorskip("psycopg2")
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if programs is None:
        pytest.skip("PostgreSQL is not installed; .ci/services installs it")
    with tempfile.TemporaryDirectory() as folder:
        user, port, data = [], free_port(), f"{folder}/data"
        if os.geteuid() == 0:  # it refuses to run as root
            needs("setpriv")
            shutil.chown(folder, "postgres")
            user = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]
        initdb = [*user, programs / "initdb", "-U", "mlflow", "-A", "trust", "-E", "UTF8", "--no-sync", data]
        subprocess.run(initdb, check=True, capture_output=True, cwd=folder)
        command = [
            *user,
            programs / "postgres",
            "-D",
            data,
            "-h",
            "127.0.0.1",
            "-p",
            port,
            "-k",
            folder,
            "-F",
        ]
        with Process(command, f"{folder}/log", {"LC_ALL": "C"}) as server:
            try:
                server.until(lambda: "ready to accept connections" in server.output)
                yield ["-h", "127.0.0.1", "-p", str(port), "-U", "mlflow"], port, programs
            finally:
                server.popen.send_signal(3)  # it then ends its own children
                server.popen.wait()


class Server:
    def __init__(self, folder, database_port):
        self.folder, self.port, self.process = folder, free_port(), None
        self.database = f"postgresql+psycopg2://mlflow@127.0.0.1:{database_port}/postgres"
        self.away, self.unanswered = False, []  # each of these paths is served once, but gets no answer
        self.refusal = None  # a part of a path, and the gateway's own answer to it
        self.gateway = ThreadingHTTPServer(("127.0.0.1", 0), Gateway)
        self.gateway.tracking = self
        self.uri = f"http://127.0.0.1:{self.gateway.server_port}"
        threading.Thread(target=self.gateway.serve_forever, daemon=True).start()

    def start(self):
        command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", self.database]
        command += ["--artifacts-destination", self.folder / "artifacts", "--workers", 1]
        command += ["--host", "127.0.0.1", "--port", self.port]
        self.process = Process(command, self.folder / "log", {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"})
        self.process.until(lambda: self.ask("GET", "/health"))

    def ask(self, method, path, body=None, headers=None):
        with suppress(OSError, http.client.HTTPException):
            connection = http.client.HTTPConnection("127.0.0.1", self.port)
            connection.request(method, path, body, headers or {})
            with connection.getresponse() as answer:
                return answer.status, answer.getheader("Content-Type", ""), answer.read()
        return None


class Gateway(BaseHTTPRequestHandler):
    def relay(self):
        server, body = self.server.tracking, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Authorization") != f"Basic {BASIC}":
            answer = 401, "text/plain", b"Who is there?"
        elif server.refusal and server.refusal[0] in self.path:
            answer = server.refusal[1:]
        else:
            headers = {"Content-Type": self.headers.get("Content-Type", "application/json")}
            answer = None if server.away else server.ask(self.command, self.path, body, headers)
        if answer and server.unanswered and server.unanswered[0] in self.path:
            server.unanswered.pop(0)
        elif answer:
            self.send_response(answer[0])
            self.send_header("Content-Type", answer[1])
            self.send_header("Content-Length", str(len(answer[2])))
            self.end_headers()
            self.wfile.write(answer[2])

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def running(postgres, tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("server"), postgres[1])
    try:
        server.start()
        yield server
    finally:
        server.process.end()
        server.gateway.shutdown()


@pytest.fixture
def server(running, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", USER)
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", PASSWORD)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    running.away, running.refusal = False, None
    return running


def statuses(folder):
    return [run.status for run in Study.open(folder).snapshot().stored]


def test_a_write_whose_answer_is_lost_is_not_doubled(server, tmp_path):
    with writing(tmp_path, server.uri, "unanswered") as writer:
        server.unanswered += ["runs/create", "mlflow-artifacts", "runs/log-batch", "runs/update"]
        run_id = stores.add_run(writer, stores.scoring(0.9))
    assert server.unanswered == []
    assert statuses(tmp_path) == ["FINISHED"]
    assert len(mlflow_client(server.uri).get_metric_history(run_id, "precision_present")) == 1
    assert Study.open(tmp_path).confusion(run_id).to_numpy().sum() > 0
    assert not (tmp_path / "outbox").exists()


def test_a_study_is_watched_on_a_server_across_drivers(server, tmp_path):
    server.unanswered += ["runs/create"]
    for _ in range(2):
        with writing(tmp_path, server.uri, "watched") as writer:
            writer.board.begin(declaration := stores.declaration())
    client, views = mlflow_client(server.uri), Study.open(tmp_path).snapshot().views
    assert [run.kind for run in views] == ["study", *["ensemble"] * len(declaration.judged)]
    assert {run.status for run in views} == {"FINISHED"} and statuses(tmp_path) == []
    (data,) = client.get_run(views[0].run_id).inputs.dataset_inputs
    assert data.dataset.digest == declaration.data
    assert "mlflow.sharedViewState.trueshift" in client.get_experiment_by_name("watched").tags
    with writing(tmp_path) as writer:
        stores.declare(writer, declaration)
    (tmp_path / "model" / "data").mkdir(parents=True)
    (tmp_path / "model" / "data" / "weights").write_text("1")
    assert len({log_model(Study.open(tmp_path), views[1], tmp_path / "model") for _ in range(2)}) == 1


def test_a_deleted_declaration_stands_and_a_deleted_training_does_not(server, tmp_path):
    with writing(tmp_path, server.uri, "tidied") as writer:
        stores.declare(writer, stores.declaration())
        stores.add_run(writer, stores.scoring(0.9), repeat=0)
    for run in Study.open(tmp_path).snapshot().stored:
        mlflow_client(server.uri).delete_run(run.run_id)
    assert Study.open(tmp_path).verdict().stages[0].n == 0
    with writing(tmp_path) as writer:
        assert publish_report(writer).is_file()


def test_results_that_waited_are_not_sent_if_another_folder_finished_them(server, tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "_SILENT_SECONDS", 2)
    with (
        pytest.raises(RunsLost, match="Results wait in"),
        writing(tmp_path / "a", server.uri, "two", 1) as writer,
    ):
        server.away = True
        stores.add_run(writer, stores.scoring(0.9))
    assert list((tmp_path / "a" / "outbox").iterdir())
    server.away = False
    with writing(tmp_path / "b", server.uri, "two") as writer:  # the first one's mark is still there
        stores.add_run(writer, stores.scoring(0.5))
    with writing(tmp_path / "a"):
        assert statuses(tmp_path / "a") == ["FINISHED"]


def test_a_second_driver_from_another_folder_is_refused(server, tmp_path):
    with writing(tmp_path / "a", server.uri, "contested") as writer:
        refusal = f'"contested" already has a driver: process {os.getpid()} on'
        with pytest.raises(ConfigError, match=refusal), writing(tmp_path / "b", server.uri, "contested"):
            pass
        stores.add_run(writer, stores.scoring(0.9))
    assert statuses(tmp_path / "b") == ["FINISHED"]


def test_a_driver_that_was_replaced_while_cut_off_writes_no_more(server, tmp_path):
    with pytest.raises(RunsLost, match="took over"), writing(tmp_path, server.uri, "replaced") as writer:
        server.away = True
        experiment = writer.study.source.experiment_id
        time.sleep(2 * lease.BEAT_SECONDS)
        claim = '{\\"id\\": \\"other\\", \\"driver\\": \\"process 1 on elsewhere\\"}'
        body = f'{{"experiment_id": "{experiment}", "key": "{lease.TAG}", "value": "{claim}"}}'
        path = "/api/2.0/mlflow/experiments/set-experiment-tag"
        assert server.ask("POST", path, body, {"Content-Type": "application/json"})[0] == 200
        server.away = False
        stores.add_run(writer, stores.scoring(0.9))
    assert statuses(tmp_path) == []


def test_a_folder_of_the_same_name_does_not_join_unasked(server, tmp_path, cli):
    with writing(tmp_path / "a" / "namesake", server.uri) as writer:
        stores.declare(writer, stores.declaration())
    with (
        pytest.raises(ConfigError, match=r"tracking\.experiment"),
        writing(tmp_path / "b" / "namesake", server.uri),
    ):
        pass
    assert not (tmp_path / "b").exists()
    assert "no address" in cli("rescore", f"{server.uri}", tmp_path)[2]
    assert existing_study(tmp_path / "a" / "namesake", f"{server.uri}/") is not None


def test_a_folder_is_not_given_the_verdict_or_the_model_of_another(server, tmp_path, cli):
    def declare(folder, candidate):
        with writing(tmp_path / folder, server.uri, "shared") as writer:
            stores.declare(writer, stores.declaration(candidate=candidate))

    declare("a", "ours")
    declare("b", "theirs")
    for command, *more in (["verdict"], ["report"], ["export", tmp_path / "out"], ["rescore", tmp_path]):
        code, _, message = cli(command, tmp_path / "a", *more)
        assert code == 2 and "was not made from" in message
    assert Study.open(tmp_path / "b").verdict().candidate == "theirs"
    declare("a", "theirs")  # the very same document, now its own
    assert Study.open(tmp_path / "a").verdict().candidate == "theirs"
    shutil.copytree(tmp_path / "a", tmp_path / "copy")
    assert Study.open(tmp_path / "copy").verdict().candidate == "theirs"
    declare("copy", "theirs")
    assert "was not made from" in cli("verdict", tmp_path / "a")[2]
    (tmp_path / "b" / "tracking.json").write_text(json.dumps({"uri": server.uri, "experiment": "shared"}))
    assert Study.open(tmp_path / "b").verdict().candidate == "theirs"


@pytest.mark.parametrize("served", [True, False])
def test_a_killed_run_that_is_tidied_away_meanwhile_keeps_its_result(server, tmp_path, served):
    place = (tmp_path, server.uri, "revived") if served else (tmp_path,)
    with writing(*place) as writer:
        writer.start(stores.record())
    with writing(*place) as writer:
        client = mlflow_client(server.uri) if served else stores.client_of(tmp_path)
        client.delete_run(writer.study.snapshot().stored[0].run_id)
        stores.add_run(writer, stores.scoring(0.9))
    assert statuses(tmp_path) == ["FINISHED"]


def test_a_known_server_is_waited_for_at_the_start(server, tmp_path, monkeypatch):
    with writing(tmp_path, server.uri, "late"):
        pass
    server.away = True
    with pytest.raises(RunsLost, match=r"away or failing.*Connection"), writing(tmp_path, wait_seconds=0.1):
        pass
    monkeypatch.setattr(patience, "say", lambda _: setattr(server, "away", False))
    with writing(tmp_path) as writer:
        stores.add_run(writer, stores.scoring(0.9))
    assert statuses(tmp_path) == ["FINISHED"]


def test_an_interrupt_with_a_backlog_leaves_nothing_running_and_is_told(server, tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "_PARTING_SECONDS", 0)
    monkeypatch.setattr(outbox, "_TIDYING_SECONDS", 120)
    with pytest.raises(KeyboardInterrupt), writing(tmp_path, server.uri, "backlog") as writer:
        stores.declare(writer, stores.declaration())
        writer.start(stores.record())
        writer.study.snapshot()
        server.away = True
        for index in range(30):
            writer.finish(stores.record(repeat=index), {}, {"heldout": stores.scoring(0.9)}, {}, wait=False)
        server.away = False
        raise KeyboardInterrupt
    assert "RUNNING" not in statuses(tmp_path)
    assert any("writes wait" in note for note in Study.open(tmp_path).verdict().notes)
    with writing(tmp_path):
        verdict = Study.open(tmp_path).verdict()
    assert verdict.stages[0].n == 30 and not any("writes wait" in note for note in verdict.notes)


def test_a_wrong_password_is_named_as_such_and_not_shown(server, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "another-made-up-one")
    with pytest.raises(StoreError, match="does not let us in") as raised, writing(tmp_path / "a", server.uri):
        pass
    assert "another-made-up-one" not in str(raised.value)
    assert not (tmp_path / "a").exists()


@pytest.mark.parametrize(
    "answer",
    [
        (401, "application/json", b'{"message": "Unauthorized"}'),
        (403, "text/html", b"<h1>Forbidden</h1>"),
        (200, "text/html", b"<h1>Sign in</h1>"),
    ],
)
def test_a_gateway_that_turns_us_away_is_not_waited_for(server, tmp_path, monkeypatch, answer):
    monkeypatch.setattr(lease, "_SILENT_SECONDS", 0)
    with (
        pytest.raises(StoreError, match="no longer lets us in"),
        writing(tmp_path, server.uri, None, 5) as writer,
    ):
        server.refusal = ("/", *answer)
        stores.add_run(writer, stores.scoring(0.9))
    with pytest.raises(StoreError, match="does not let us in"), writing(tmp_path, wait_seconds=5):
        pass
    server.refusal = None
    with writing(tmp_path):
        assert statuses(tmp_path) == ["FINISHED"]


def test_a_server_that_would_not_keep_the_weights_is_refused(server, tmp_path):
    client = mlflow_client(server.uri)
    client.create_experiment("unserved", str(tmp_path / "elsewhere"), EXPERIMENT_TAGS)  # --no-serve-artifacts
    with pytest.raises(ConfigError, match="would stay in"), writing(tmp_path / "a", server.uri, "unserved"):
        pass
    server.refusal = ("mlflow-artifacts", 404, "text/plain", b"No such route")
    with pytest.raises(ConfigError, match="would not keep"), writing(tmp_path / "unrouted", server.uri):
        pass
    assert not list(tmp_path.rglob("tracking.json")) and not (tmp_path / "elsewhere").exists()
    server.refusal = None
    with writing(tmp_path / "unrouted", server.uri):
        assert not list(server.folder.rglob("trueshift-check-*"))


def test_a_folder_knows_its_workspace_and_that_its_experiment_is_deleted(server, tmp_path, monkeypatch):
    with writing(tmp_path, server.uri, "kept") as writer:
        experiment = writer.study.source.experiment_id
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="Set MLFLOW_WORKSPACE=default"):
        patch.setenv("MLFLOW_WORKSPACE", "theirs")
        Study.open(tmp_path)
    mlflow_client(server.uri).delete_experiment(experiment)
    with pytest.raises(StoreError, match=r'"kept" at \S+ is deleted'):
        Study.open(tmp_path)


def test_runs_are_imported_into_a_server(server, tmp_path, cli):
    rows = [f"cross_subject,repeat,{seed},0.9{seed},4" for seed in range(3)]
    (tmp_path / "runs.csv").write_text("\n".join(["stage,role,seed,precision_macro,classes", *rows]))
    words = [tmp_path / "runs.csv", tmp_path / "taken", "--floor=0.5", "--tracking-uri", server.uri, "--json"]
    answers = [cli("import", *words) for _ in range(2)]
    assert [code or json.loads(out)["added"] for code, out, _ in answers] == [3, 0], answers
    assert Study.open(server.uri, "taken").verdict().stages[0].n == 3
    assert not (tmp_path / "taken" / "mlflow.db").exists()


def test_a_model_is_registered_on_the_server_and_loads_from_there(server, tmp_path, cli, monkeypatch):
    import mlflow

    more = "model=naive_bayes", "protocol.repeats=1", "protocol.axes=[subject]", f"tracking.uri={server.uri}"
    run_study(overrides=tiny(tmp_path, None, *more, "tracking.experiment=shipped"))
    words = tmp_path / "study", tmp_path / "model", "--allow-failed", "--register", "walks"
    code, out, message = cli("export", *words, "--json")
    assert code == 0, message
    assert mlflow_client(server.uri).get_model_version("walks", "1").run_id == json.loads(out)["run_id"]
    exported = mlflow.pyfunc.load_model(str(tmp_path / "model"))
    expected = exported.predict(exported.input_example)
    shutil.rmtree(tmp_path / "model")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.uri)
    assert mlflow.pyfunc.load_model("models:/walks/1").predict(exported.input_example).equals(expected)


def test_a_later_verdict_reaches_the_models_on_the_server(server, tmp_path, cli, monkeypatch):
    import mlflow

    more = "model=naive_bayes", "protocol.repeats=1", f"tracking.uri={server.uri}", "tracking.experiment=aged"
    study = run_study(overrides=tiny(tmp_path, walks(devices=1, campaign="1"), *more))
    assert cli("export", study.folder, tmp_path / "model", "--register", "aged")[0] == 0
    later = walks(devices=1, seed=1, campaign="2")
    later.assign(label=later["label"].replace({"a": "b", "b": "a"})).to_csv(tmp_path / "2.csv", index=False)
    _, printed, notes = cli("rescore", study.folder, tmp_path / "2.csv", "cluster=debug", "--json")
    assert json.loads(printed)["status"] == "fail"
    assert "earlier verdict" not in notes
    client = mlflow_client(server.uri)
    tags = client.get_model_version("aged", "1").tags
    assert (tags["verdict"], tags["verdict_at_export"]) == ("fail", "provisional")
    (model,) = client.search_logged_models([study.source.experiment_id])
    assert str(model.status) == "FAILED"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.uri)
    loaded = mlflow.pyfunc.load_model(f"models:/{model.model_id}")
    assert len(loaded.predict(loaded.input_example))


def test_a_server_gets_no_window_and_no_model_that_holds_them(server, tmp_path, cli):
    more = "model=knn", "protocol.repeats=1", "protocol.axes=[subject]", f"tracking.uri={server.uri}"
    study = run_study(overrides=tiny(tmp_path, None, *more, "tracking.experiment=private"))
    assert cli("export", tmp_path / "study", tmp_path / "model", "--allow-failed")[0] == 0
    sent = list((server.folder / "artifacts" / study.source.experiment_id).rglob("*"))
    assert any(path.name == "record.json" for path in sent)
    assert [path for path in sent if path.suffix == ".skops" or path.name == "signals"] == []

    shutil.rmtree(tmp_path / "study/private")  # as for any other reader
    assert Study.open(server.uri, "private").verify().ok
    code, _, message = cli("export", tmp_path / "study", tmp_path / "theirs", "--allow-failed")
    assert code == 2
    assert "kept off the server" in message


def test_a_study_outlives_its_server_and_its_driver(server, postgres, tmp_path, cli):
    with Rig(tmp_path, "cluster.cpus=1", f"tracking.uri={server.uri}", "cluster.checkpoint_seconds=0") as rig:
        rig.hold(15)
        first = rig.start()
        first.until(lambda: len(rig.epochs()) == 15 and len(rig.runs("RUNNING")) == 1)
        server.process.end()
        gone = time.monotonic()
        rig.hold(26)  # two more runs finish
        first.until(lambda: len(rig.epochs()) == 26 and "the tracking server is away" in first.output)
        first.until(
            lambda: sum(b'"FINISHED"' in path.read_bytes() for path in rig.study.glob("outbox/*.zip")) == 2
        )
        time.sleep(max(0, gone + 60 - time.monotonic()))
        assert first.popen.poll() is None
        rig.kill(first)

        server.start()
        rig.hold(None)
        rig.start().ends_with(0)
        rig.assert_whole()
        assert [rig.times_trained(run, 6) for run in rig.runs()] == [1] * 6
        until(lambda: not first.family())
    assert not (rig.study / "mlflow.db").exists()
    assert len(list((server.folder / "artifacts").rglob("weights.safetensors"))) == 6
    assert f"{server.uri}/#/experiments/" in cli("ui", rig.study)[1]

    dump = subprocess.run(
        [postgres[2] / "pg_dump", *postgres[0], "postgres"], capture_output=True, check=True
    )
    kept = [
        path.read_bytes() for top in (tmp_path, server.folder) for path in top.rglob("*") if path.is_file()
    ]
    assert rig.runs()[0].tags["run_key"].encode() in dump.stdout
    assert not any(secret.encode() in data for data in (dump.stdout, *kept) for secret in (PASSWORD, BASIC))
