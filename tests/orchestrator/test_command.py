"""`model.command`: what a run gets and gives, what is hashed, and what happens when it goes wrong."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import psutil
import pytest
from commands import COMMAND, NO_CHANCES, PYTHON, examples, starts, write_script, write_study
from drivers import TRUESHIFT, Process, free_port, until
from stores import client_of

from trueshift.analysis import Study
from trueshift.orchestrator import run_study
from trueshift.trainers import Command, InputError

slow = pytest.mark.slow
AWKWARD = """it's "José" $(touch hacked); `touch hacked` * > hacked {seed}"""
CURVES = """
with open(output + "/curves.csv", "w") as file:
    file.write("epoch,train_loss,val_auc\\n1,0.9,0.5\\n2,0.4,0.75\\n")
open(output + "/model.txt", "w").write(str(len(train)))
"""
EPOCHS = """
for row in ["stopping_loss", *values * 12]:
    open(output + "/curves.csv", "a").write(row + "\\n")
    time.sleep(0.05)
"""
# It starts a child in a session of its own, as torchrun does, and both wait while `hold` is there.
WAITS = """
if os.path.exists("hold") and len(open("starts").readlines()) > int(open("hold").read()):
    import subprocess
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    open("waiting", "a").write(f"{os.getpid()} {child.pid} ")
    time.sleep(600)
"""


def trainings(study):
    return list(study.snapshot().trainings.values())


def waiting(folder):
    return (
        [int(pid) for pid in (folder / "waiting").read_text().split()]
        if (folder / "waiting").exists()
        else []
    )


def alive(pids):
    processes = (process for process in psutil.process_iter(["status"]) if process.pid in pids)
    return [process for process in processes if process.info["status"] != psutil.STATUS_ZOMBIE]


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    """Its folder, its study, its words, and what the script was given."""
    folder = tmp_path_factory.mktemp("a folder")
    words = write_study(folder, command=f"{COMMAND} --note={{note}}", end=CURVES.strip())
    config = json.loads(Path(words[0]).read_text())
    config["model"]["note"] = AWKWARD
    Path(words[0]).write_text(json.dumps(config))
    study = run_study(words[0], words[1:])
    return folder, study, words, starts(folder)


def test_each_run_has_a_folder_and_a_seed_of_its_own(judged):
    _, study, _, given = judged
    assert len({start["output"] for start in given}) == len(given) == len(trainings(study))
    assert not any(Path(start["output"]).exists() for start in given)
    seeds = {run.seed % (2**31 - 1) for run in trainings(study) if run.role != "control"}
    assert len(seeds) == 4
    assert {start["seed"] for start in given} == seeds


def test_a_value_is_one_argument_that_no_shell_reads(judged):
    folder, _, _, given = judged
    assert {tuple(start["values"]) for start in given} == {(f"--note={AWKWARD}",)}
    assert not (folder / "hacked").exists()


def test_the_held_out_person_never_trains_and_is_scored_by_id(judged):
    _, study, _, given = judged
    index, _ = examples()
    (stage,) = study.verdict().stages
    own = index[index["subject"].isin(stage.held_out["subject"])]
    split = pd.DataFrame(given[-1]["rows"])
    assert set(split.query("id in @own.id")["side"]) == {"test"}
    predictions = study.predictions(stage.run_ids[0])
    assert list(predictions["start"]) == list(own.index)
    assert list(predictions["label"]) == list(own["label"])
    assert (predictions["predicted"] == predictions["label"]).mean() > 0.7
    assert study.verify().ok


def test_its_log_and_curves_are_in_mlflow(judged, tmp_path):
    _, study, _, _ = judged
    run_id = study.verdict().stages[0].run_ids[0]
    client = client_of(study.folder)
    assert "training on 180" in Path(client.download_artifacts(run_id, "log.txt", tmp_path)).read_text()
    assert [(point.step, point.value) for point in client.get_metric_history(run_id, "train_loss")] == [
        (1, 0.9),
        (2, 0.4),
    ]
    metrics = client.get_run(run_id).data.metrics
    assert [value for name, value in metrics.items() if name.endswith("val_auc")] == [0.75]
    assert "stopping_loss" not in metrics


def test_the_verdict_names_the_checks_that_were_not_made(judged):
    findings = judged[1].verdict().findings
    (unchecked,) = (finding for finding in findings if finding.code == "unchecked")
    assert "copies and near copies" in unchecked.text
    assert not any(finding.blocks for finding in findings)


def test_a_second_call_trains_nothing(judged):
    folder, _, words, _ = judged
    before = len(starts(folder))
    run_study(words[0], words[1:])
    assert len(starts(folder)) == before


def test_a_stored_command_runs_only_under_code(judged, cli, tmp_path, monkeypatch):
    folder, study, _, _ = judged
    monkeypatch.chdir(folder)
    before = len(starts(folder))
    replay = ["replay", study.folder, study.verdict().stages[0].run_ids[0]]
    for words in (replay, ["export", study.folder, tmp_path / "model", "--allow-failed"]):
        code, _, message = cli(*words)
        assert code == 2
        assert "--code" in message
    assert len(starts(folder)) == before
    assert cli(*replay, "--code", folder)[0] == 0

    (tmp_path / "train.py").write_text("print('another')")
    code, _, message = cli(*replay, "--code", tmp_path)
    assert code == 2
    assert "are not those that the run was trained with" in " ".join(message.split())


def test_an_export_is_the_output_of_a_last_training_with_its_card(judged, cli, tmp_path):
    folder, study, _, _ = judged
    model = tmp_path / "model"
    assert cli("export", study.folder, model, "--allow-failed", "--code", folder)[0] == 0
    assert int((model / "output" / "model.txt").read_text()) >= 0.98 * 240
    assert (model / "source" / "train.py").read_text() == (folder / "train.py").read_text()
    assert "training on" in (model / "log.txt").read_text()
    card = (model / "MODEL_CARD.md").read_text()
    assert study.verdict().headline in card
    assert "these checks were not made" in card
    code, _, message = cli("predict", model, folder / "index.csv")
    assert code == 2
    assert "output of a command" in " ".join(message.split())


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"answers": "del answers[:2]"}, "lacks 2 of the"),
        ({"answers": "answers += answers[:1]"}, "an example has one row"),
        ({"answers": 'answers.append(answers[0] | {"id": min(train)})'}, "not on the test side"),
        ({"end": 'sys.exit("no such layer")'}, "no such layer"),
        *(
            pytest.param(changes, said, marks=slow)
            for changes, said in [
                ({"answers": 'for row in answers: row["id"] = int(row["id"])'}, "007 becomes 7"),
                ({"answers": 'answers[3]["predicted"] = 2'}, "is no class"),
                ({"answers": 'answers[3]["predicted"] = ""'}, "has no value"),
                ({"answers": 'answers[3]["p(a)"] = math.nan'}, "p(a)"),
                ({"answers": 'for row in answers: del row["p(a)"]'}, "not to 1"),
                ({"answers": 'for row in answers: del row["predicted"]'}, "predicted"),
                ({"answers": "sys.exit()"}, "wrote no predictions.csv"),
                ({"end": 'open(output + "/predictions.csv", "w")'}, "predictions.csv"),
                ({"end": "os.kill(os.getpid(), 9)"}, "killed by signal 9"),
                ({"command": "absent {split} {output}"}, "cannot be started"),
            ]
        ),
    ],
)
def test_a_run_that_goes_wrong_has_no_score(tmp_path, cli, changes, said):
    code, _, message = cli("run", *write_study(tmp_path, **changes), "cluster.retries=0")
    assert code == 2
    assert said in " ".join(message.split())
    assert "Traceback" not in message
    (run,) = (run for run in Study.open(tmp_path / "study").snapshot().stored if run.outcome == "failed")
    assert not run.scorings
    assert [found.path for found in client_of(tmp_path / "study").list_artifacts(run.run_id)].count("log.txt")


@slow
@pytest.mark.parametrize(
    ("classes", "spelt"), [("012", "str(float(label))"), (["True", "False"], "label.upper()")]
)
def test_labels_are_understood_as_pandas_and_r_give_them_back(tmp_path, classes, spelt):
    respelt = f"train = {{name: {spelt} for name, label in train.items()}}"
    config, *words = write_study(tmp_path, examples(classes=classes, apart=4), begin=respelt)
    assert run_study(config, [*words, "protocol.measure=auroc"]).verdict().stages[0].median > 0.95


@slow
def test_a_measure_of_the_ranking_asks_for_probabilities(tmp_path, cli):
    words = write_study(tmp_path, answers=NO_CHANCES)
    code, _, message = cli("run", *words, "protocol.measure=auroc")
    assert code == 2
    assert "needs a column p(CLASS)" in " ".join(message.split())
    assert cli("run", *words)[0] == 0
    code, _, message = cli("run", *words, "protocol.measure=auroc")
    assert code == 2
    assert "the stored runs have none" in " ".join(message.split())


@slow
def test_answers_that_are_not_finite_count_as_wrong(tmp_path):
    diverged = 'for row in answers[::2]: row.update({f"p({label})": math.nan for label in means})'
    config, *words = write_study(tmp_path, examples(apart=4), answers=diverged)
    study = run_study(config, [*words, "protocol.measure=accuracy"])
    assert study.verdict().stages[0].median < 0.7
    assert "not_finite" in {finding.code for finding in study.verdict().findings}
    assert study.verify().ok


@slow
def test_a_run_that_fails_is_tried_again_with_its_seed_and_a_fresh_folder(tmp_path):
    twice = (
        'assert not os.listdir(output); open(output + "/x", "w"); assert len(open("starts").readlines()) > 2'
    )
    config, *words = write_study(tmp_path, begin=twice)
    study = run_study(config, words)
    assert len({start["seed"] for start in starts(tmp_path)[:3]}) == 1
    assert {run.outcome for run in trainings(study)} == {"ok"}


@slow
def test_a_run_that_takes_too_long_is_ended_with_its_children(tmp_path, cli):
    words = write_study(tmp_path, begin=WAITS.strip())
    (tmp_path / "hold").write_text("5")
    code, _, message = cli("run", *words, "cluster.run_seconds=4")
    assert code == 1
    assert "raise cluster.run_seconds" in " ".join(message.split())
    assert len(waiting(tmp_path)) == 2
    assert alive(waiting(tmp_path)) == []
    assert Study.open(tmp_path / "study").verdict().stages[0].n == 1

    (tmp_path / "hold").unlink()
    assert cli("run", *words)[0] == 0
    assert len(starts(tmp_path)) == 7
    assert Study.open(tmp_path / "study").verdict().stages[0].n == 2


@slow
@pytest.mark.parametrize(
    ("cluster", "how"), [("debug", "terminate"), ("debug", "kill"), ("local", "terminate"), ("local", "kill")]
)
def test_a_stopped_study_leaves_no_process_and_goes_on(tmp_path, cluster, how):
    config, *words = write_study(tmp_path, begin=WAITS.strip())
    (tmp_path / "hold").write_text("4")
    with Process([*TRUESHIFT, "run", config, f"cluster={cluster}"], tmp_path / "log") as driver:
        driver.until(lambda: waiting(tmp_path))
        getattr(driver.popen, how)()
        driver.popen.wait(120)
        until(lambda: not alive(waiting(tmp_path)), 120)
        until(lambda: not any(Path(start["output"]).exists() for start in starts(tmp_path)), 120)
    (tmp_path / "hold").unlink()
    before = len(starts(tmp_path))
    study = run_study(config, words)
    assert len(starts(tmp_path)) == before + 2
    assert study.verdict().stages[0].n == 2
    assert study.verify().ok


def test_a_runs_folder_goes_with_a_worker_that_dies_between_two_starts():
    dies = "import os\nfrom trueshift.trainers.recipes.command.process import scratch_folder\n"
    dies += "with scratch_folder() as (folder, _):\n    print(folder, os.path.isdir(folder), flush=True)\n"
    dies += "    os._exit(1)"
    folder, existed = subprocess.run(
        [sys.executable, "-c", dies], capture_output=True, text=True
    ).stdout.split()
    assert existed == "True"
    until(lambda: not Path(folder).exists(), 60)


@slow
def test_torchrun_trains_in_several_processes(tmp_path):
    joined = (
        "import torch.distributed as group; group.init_process_group('gloo'); group.barrier()\n"
        "if group.get_rank(): sys.exit()\nprint('of', group.get_world_size())"
    )
    launcher = "torchrun --nproc-per-node=2 --master-addr=127.0.0.1"
    command = f"{launcher} --master-port={free_port()} train.py {{split}} {{output}} {{seed}}"
    config, *words = write_study(tmp_path, command=command, begin=joined)
    study = run_study(config, [*words, "protocol.repeats=1"])
    verdict = study.verdict()
    assert not verdict.blocked
    assert b"of 2" in study.snapshot().artifact(verdict.stages[0].run_ids[0], "log.txt")


@slow
def test_an_edit_starts_new_runs_and_a_move_does_not(tmp_path):
    (folder := tmp_path / "first").mkdir()
    config, *words = write_study(folder)
    first = run_study(config, words).snapshot().declaration.candidate
    moved = Path(shutil.move(folder, tmp_path / "second"))
    run_study(moved / "study.yaml", words)
    assert len(starts(moved)) == 6
    write_script(moved, end="print('done')")
    assert run_study(moved / "study.yaml", words).snapshot().declaration.candidate != first
    assert len(starts(moved)) == 12


@slow
def test_an_edit_during_a_study_stops_it(tmp_path, cli):
    code, _, message = cli("run", *write_study(tmp_path, end='open("train.py", "a").write("#")'))
    assert code == 2
    assert "has changed since the study began" in " ".join(message.split())


@slow
@pytest.mark.parametrize("search", [[], ["search=tpe", "search.budget=2"]], ids=["grid", "tpe"])
def test_a_search_chooses_the_better_value(tmp_path, search):
    blurred = "points = {k: [x + draws.gauss(0, float(values[0])) for x in v] for k, v in points.items()}"
    config, *words = write_study(tmp_path, examples(people=6), f"{COMMAND} {{noise}}", begin=blurred)
    study = run_study(config, [*words, "search.space.model.noise=[3,0.001]", *search])
    assert study.snapshot().declaration.candidate_values["model.noise"] == 0.001
    assert not study.verdict().blocked


@slow
def test_a_search_prunes_by_the_curves(tmp_path):
    config, *words = write_study(tmp_path, examples(people=6), f"{COMMAND} {{loss}}", begin=EPOCHS.strip())
    study = run_study(config, [*words, "search.space.model.loss=[1,2,3,4]", "search.prune=asha"])
    assert "pruned" in {run.outcome for run in trainings(study)}
    assert study.verify().ok


@slow
def test_development_lists_nobody_else(tmp_path, cli):
    index, points = examples(people=6)
    words = [
        *write_study(tmp_path, (index, points)),
        "protocol.population=subject",
        "protocol.rotate_repeats=1",
    ]
    assert cli("develop", *words, "protocol.develop_on=[s1,s4]")[0] == 0
    listed = {row["id"] for start in starts(tmp_path) for row in start["rows"]}
    assert listed == set(index.query("subject in ['s1', 's4']")["id"])


@slow
def test_development_does_not_show_the_scores_of_a_file_that_has_changed(tmp_path, cli):
    study = write_study(tmp_path, examples(people=6), begin='open("gain" + ".txt").read()')
    words = [
        *study,
        "protocol.population=subject",
        "protocol.rotate_repeats=1",
        "protocol.develop_on=[s1,s4]",
    ]
    (tmp_path / "gain.txt").write_text("1")
    assert cli("develop", *words)[0] == 0
    trained = len(starts(tmp_path))
    assert cli("develop", *words)[0] == 0
    assert len(starts(tmp_path)) == trained

    (tmp_path / "gain.txt").write_text("2")
    code, _, message = cli("develop", *words)
    assert code == 2 and "gain.txt" in message
    assert cli("verify", tmp_path / "study")[0] == 0
    config, *overrides = words
    assert "stale_file" not in {finding.code for finding in run_study(config, overrides).verdict().findings}
    assert cli("develop", *words, "model.depends_on=[gain.txt]")[0] == 0


FILES = {
    "run.py": "import hydra, net.layers\n@hydra.main(config_path='conf')\ndef main(c): ...",
    "net/__init__.py": "",
    "net/layers.py": "from . import blocks\nSIZES = open('sizes.yaml')",
    "net/blocks.py": "",
    "sizes.yaml": "a: 1",
    "conf/config.yaml": "defaults:\n  - optimiser: adam\nloss: {_target_: losses.Focal}",
    "conf/optimiser/adam.yaml": "lr: 1",
    "losses.py": "",
    "kernels/scan.cu": "",
}


@pytest.mark.parametrize("edited", [*FILES, "notes.py", "study.yaml", "outputs/1/.hydra/config.yaml"])
def test_the_hash_covers_the_source_and_the_config_and_nothing_else(tmp_path, edited):
    def digest():
        return Command.find("torchrun run.py {split} {output}", tmp_path, ["kernels/*.cu"]).digest

    for name, text in ({edited: ""} | FILES).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    before = digest()
    (tmp_path / edited).write_text(FILES.get(edited, "") + "\n# edited")
    assert (digest() != before) == (edited in FILES)


@pytest.mark.parametrize("path", ["src", '"$(dirname "$0")/src":$PYTHONPATH', "${ROOT}/src"])
@pytest.mark.parametrize("script", ["train.py", "-m train"])
def test_it_covers_what_a_wrapper_puts_on_the_import_path(tmp_path, path, script):
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "features.py").write_text("")
    (tmp_path / "train.py").write_text("import features")
    (tmp_path / "run.sh").write_text(f"export PYTHONPATH={path}\npython {script}")
    assert set(Command.find("sh run.sh", tmp_path).files) == {"run.sh", "train.py", "src/features.py"}


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ('source "$HERE/settings.sh"', "scripts/settings.sh"),
        ('. "${HERE}"/settings.sh', "scripts/settings.sh"),
        ('. "$(dirname "$0")/../lib/settings.sh"', "lib/settings.sh"),
        ('LIB="$ROOT/lib"; . "$LIB/settings.sh"', "lib/settings.sh"),
    ],
)
def test_it_covers_a_file_whose_path_begins_with_a_variable(tmp_path, line, name):
    for path, text in (("scripts/run.sh", line), (name, ""), ("other/settings.sh", "")):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(text)
    assert set(Command.find("sh scripts/run.sh", tmp_path).files) == {"scripts/run.sh", name}


def test_a_module_gives_the_command_its_name(tmp_path):
    (tmp_path / "project").mkdir()
    for name in ("__init__.py", "train.py"):
        (tmp_path / "project" / name).touch()
    assert Command.find("python -m project.train {split}", tmp_path).name == "train"


@pytest.mark.parametrize(
    "text", ["a {split} {output} > log", "a && b {split}", "bash -lc 'a {split} {output}'"]
)
def test_a_command_that_wants_a_shell_is_refused(tmp_path, text):
    with pytest.raises(InputError, match=r"no shell|through bash"):
        Command.find(text, tmp_path)


@pytest.mark.parametrize(
    ("command", "word", "said"),
    [
        (f"{PYTHON} train.py {{split}}", "cluster.retries=0", "has no {output}"),
        (f"{COMMAND} {{lr}}", "cluster.retries=0", "model.lr is neither set nor searched"),
        (COMMAND, "model.lr=1", "model.lr has no effect"),
        (COMMAND, "train.lr=1", "train.lr would have no effect"),
        (COMMAND, "data.examples=absent.csv", "not a file"),
        (COMMAND, "cluster.gpus_per_run=99", "no machine has over"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(tmp_path, cli, command, word, said):
    code, _, message = cli("run", *write_study(tmp_path, command=command), word)
    assert code == 2
    assert said in " ".join(message.split())
    assert starts(tmp_path) == []


@pytest.mark.parametrize(
    ("column", "value", "said"),
    [("id", "0000", "stands in row 2 too"), ("id", "", "has no value"), ("subject", "", "has no value")],
)
def test_a_faulty_index_is_refused(tmp_path, cli, column, value, said):
    index, points = examples()
    index.loc[[0, 7], column] = value
    code, _, message = cli("plan", *write_study(tmp_path, (index, points)))
    assert code == 2
    assert said in " ".join(message.split())
