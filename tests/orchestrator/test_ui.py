"""`trueshift ui` on a study that was moved, and made with an earlier MLflow."""

import re
import shutil
import socket
import sqlite3
import subprocess
from contextlib import closing

import pytest
import requests
import stores
from drivers import TRUESHIFT, Process, free_port, namespace
from recordings import tiny

from trueshift.analysis import Study
from trueshift.orchestrator.tracking.database import database_uri
from trueshift.orchestrator.tracking.place import writing

RUNS = "ajax-api/2.0/mlflow/runs"


def signed_in(ui):
    """A browser that has followed the printed link, the UI's address, and its token."""
    link = ui.until(lambda: re.search(r"MLflow UI: ((\S+)/\?token=(\w+)#/experiments/\d+\S+)", ui.output))
    browser = requests.Session()
    browser.trust_env = False
    assert browser.get(link[1]).status_code == 200
    return browser, link[2], link[3]


def study_with_a_run(folder, repeat=None):
    with writing(folder) as writer:
        return stores.add_run(writer, stores.scoring(0.9), repeat=repeat)


def turn_back(folder):
    """By MLflow's own migrations, two steps."""
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config

    command.downgrade(_get_alembic_config(database_uri(folder)), "-2")


@pytest.mark.slow
def test_an_old_and_moved_study_is_shown_with_its_artifacts(tmp_path):
    folder = tmp_path / "née 100% moved"
    run_id = study_with_a_run(tmp_path / "first")
    turn_back(tmp_path / "first")
    study_with_a_run(tmp_path / "first", repeat=0)  # a driver needs no upgrade
    shutil.move(tmp_path / "first", folder)
    before = Study.open(folder).runs
    with Process([*TRUESHIFT, "ui", folder, "--port", free_port()], tmp_path / "log") as ui:
        browser, address, token = signed_in(ui)
        assert not any(token in word for process in ui.family() for word in process.cmdline())
        stranger = requests.Session()
        stranger.trust_env = False
        for path in ("", "?token=wrong", f"get-artifact?run_uuid={run_id}&path=record.json"):
            assert stranger.get(f"{address}/{path}").status_code == 401
        assert stranger.post(f"{address}/{RUNS}/delete", json={"run_id": run_id}).status_code == 401
        header = {"Authorization": f"Bearer {token}"}  # as MLflow's client sends MLFLOW_TRACKING_TOKEN
        run = stranger.get(f"{address}/{RUNS}/get?run_id={run_id}", headers=header).json()["run"]
        assert run["info"]["run_name"] == "cross_subject lstm (c0) screening"
        record = browser.get(f"{address}/get-artifact?run_uuid={run_id}&path=record.json").json()
        assert record["run_key"] == "c0-cross_subject-None"
        ui.popen.terminate()
        assert "the store is upgraded" in ui.ends_with(130)
        assert ui.family() == []
    assert len(list(folder.glob("mlflow.db.*.backup"))) == 1
    assert Study.open(folder).runs.equals(before)


@pytest.mark.slow
def test_a_read_only_study_is_shown_as_it_grows_and_never_changed(tmp_path):
    own, seen = tmp_path / "own", tmp_path / "seen"
    seen.mkdir()
    run_id = study_with_a_run(own)
    with namespace(["mount", "--bind", "-o", "ro", own, seen], network=False) as inside:
        with Process([*inside, *TRUESHIFT, "ui", seen, "--port", free_port()], tmp_path / "log") as ui:
            browser, address, _ = signed_in(ui)
            assert browser.get(f"{address}/get-artifact?run_uuid={run_id}&path=record.json").ok
            assert not browser.post(f"{address}/{RUNS}/delete", json={"run_id": run_id}).ok
            later = study_with_a_run(own, repeat=0)
            ui.until(lambda: browser.get(f"{address}/{RUNS}/get?run_id={later}").ok, 120)
        with writing(own) as writer:
            stores.declare(writer, stores.declaration())
        lines = [
            ["report", str(seen), "--out", str(tmp_path / "page.html")],
            ["report", str(seen)],
            ["run", *tiny(tmp_path), f"study={seen}"],
        ]
        script = f"from trueshift.orchestrator.cli import main; print([main(one) for one in {lines}])"
        done = subprocess.run([*inside, TRUESHIFT[0], "-c", script], capture_output=True, text=True)
    assert done.stdout.endswith("[0, 2, 2]\n"), done.stderr
    assert done.stderr.count("Read-only file system") == 2 and (tmp_path / "page.html").exists()


@pytest.mark.slow
def test_a_model_is_registered_in_a_store_of_an_older_mlflow(tmp_path, cli):
    more = "model=naive_bayes", "protocol.repeats=1", "protocol.axes=[subject]"
    assert cli("run", *tiny(tmp_path, None, *more))[0] == 0
    shutil.copytree(tmp_path / "study", tmp_path / "old")  # a client may be kept for the first path
    turn_back(tmp_path / "old")
    words = tmp_path / "old", tmp_path / "model", "--allow-failed", "--register", "walks"
    code, _, message = cli("export", *words)
    assert code == 0, message
    assert "the store is upgraded" in message
    assert "not logged" not in message
    assert stores.client_of(tmp_path / "old").get_model_version("walks", "1").tags["study"] == "study"


def test_a_deleted_experiment_is_named_as_such(tmp_path, cli):
    study_with_a_run(tmp_path)
    stores.client_of(tmp_path).delete_experiment(Study.open(tmp_path).source.experiment_id)
    code, _, message = cli("verdict", tmp_path)
    assert (code, "is deleted" in message) == (2, True)


def test_a_store_of_a_newer_mlflow_is_left_alone(tmp_path, cli):
    study_with_a_run(tmp_path)
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'future'")
    before = (tmp_path / "mlflow.db").read_bytes()
    code, _, message = cli("ui", tmp_path, "--port", 0)
    assert (code, "made by a newer MLflow" in message) == (2, True)
    assert (tmp_path / "mlflow.db").read_bytes() == before


def test_a_taken_port_is_refused(tmp_path, cli):
    study_with_a_run(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        code, _, message = cli("ui", tmp_path, "--port", taken.getsockname()[1])
    assert (code, "which is taken" in message) == (2, True)
