"""One contract for both executors: this process (`cluster=debug`), and Ray Tune (`cluster=local`)."""

import json
import os
import random
import shutil
import subprocess
import sys
import traceback
from collections import Counter
from functools import cache

import numpy as np
import pytest
import torch
from recordings import tiny, walks

from trueshift.analysis import Study
from trueshift.orchestrator import run_study
from trueshift.orchestrator.conformal import run_conformal
from trueshift.trainers import UserCodeError

EXECUTORS = ("debug", "local")
# After an error Tune replaces the worker, which takes seconds.
FAILING = ("debug", pytest.param("local", marks=pytest.mark.slow))

MODEL = """
import os, pathlib, torch, traceback

def only_tried():
    return any(frame.f_code.co_name == "trial" for frame, _ in traceback.walk_stack(None))

class Net(torch.nn.Module):
    def __init__(self, channels, classes, log, fault="none"):
        super().__init__()
        self.drop, self.linear = torch.nn.Dropout(0.2), torch.nn.Linear(channels, classes)
        self.log, self.fault, self.begun = pathlib.Path(log), fault, False
        for weights in self.parameters():  # so that a run that learns nothing cannot lead by a lucky start
            weights.data *= 0.01

    def forward(self, windows):
        if self.fault == "vast":
            torch.empty(2**60, dtype=torch.uint8)
        if self.training and not self.begun and not only_tried():
            self.begin(windows)
        return self.linear(self.drop(windows).mean(1))

    def begin(self, windows):
        self.begun, first = True, not self.log.exists()
        with self.log.open("a") as file:
            print(os.getpid(), file=file)
        if self.fault == "raises":
            windows.no_such_thing()
        if self.fault == "huge" or (self.fault == "crowded" and first):
            torch.empty(2**60, dtype=torch.uint8)
        if self.fault == "breaks" and first:
            breakpoint()
            del windows
"""
PRUNING = ["search.space.train.lr=[0.03,1e-5,0.1,1e-6]", "search.prune=asha", "search.grace_epochs=2"]


def own_study(folder, executor, *more):
    """The arguments of `run`. With one worker, the runs meet the pruner in the same order."""
    (folder / "mine.py").write_text(MODEL)
    (folder / "study.yaml").write_text(
        json.dumps({"model": {"_target_": "mine.Net", "log": f"{folder}/log"}})
    )
    settings = ["protocol.axes=[subject]", f"cluster={executor}", "cluster.cpus=1", *more]
    return [str(folder / "study.yaml"), *tiny(folder, walks(noise=6), *settings)]


def trainings(folder):
    """The process of each training that began."""
    return [int(pid) for pid in (folder / "log").read_text().split()]


def results(study):
    """All that the executor must not change, by run key."""
    found = {}
    for key, run in study.snapshot().trainings.items():
        answers = {
            name: study.snapshot().scoring(run.run_id, name).arrays["predicted"].tolist()
            for name in run.scorings
        }
        # An estimator's file differs even where the estimator does not.
        weights = study.record(run.run_id).weights if run.figures["epochs"] else None
        curve = study.source.history(run.run_id, "train_loss")
        found[key] = (run.role, run.stage, run.seed, run.outcome, weights, curve, answers)
    return found


def declared_alike(run, folder, *arguments):
    """Starts afresh in the same place and with the same draws, so that it declares the same."""
    shutil.rmtree(folder / "study", ignore_errors=True)
    (folder / "log").unlink(missing_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("secrets.randbits", random.Random(0).getrandbits)
        return run(*arguments)


@pytest.fixture
def executor(request):
    if request.param == "local":
        request.getfixturevalue("cluster")
    return request.param


@pytest.fixture(scope="module")
def folder_of(cluster, tmp_path_factory):
    """One study under each executor. It prunes, rotates, and has an ensemble that is certain to fail."""
    place = tmp_path_factory.mktemp("contract")
    more = [*PRUNING, "protocol.repeats=59", "protocol.floor=0.99", "protocol.rotate=[device]"]

    @cache
    def folder_of(executor):
        config, *settings = own_study(place, executor, *more, "protocol.rotate_repeats=2")
        declared_alike(run_study, place, config, settings)
        return shutil.copytree(place, tmp_path_factory.mktemp(executor), dirs_exist_ok=True)

    return folder_of


@pytest.mark.slow
def test_both_give_the_same_runs_seeds_curves_and_weights(folder_of):
    here, there = (results(Study.open(folder_of(name) / "study")) for name in EXECUTORS)
    assert here == there
    assert {role for role, *_ in here.values()} == {"screening", "selection", "repeat", "rotation"}
    weights = [weights for *_, outcome, weights, _, _ in here.values() if outcome != "pruned"]
    assert None not in weights and len(set(weights)) == len(weights)


@pytest.mark.slow
@pytest.mark.parametrize("name", EXECUTORS)
def test_a_pruned_run_ends_at_its_rung_and_its_configuration_goes_no_further(folder_of, name):
    runs = Study.open(folder_of(name) / "study").runs.query("`train.lr` < 1e-4 and scored_on == 'heldout'")
    assert runs[["stage", "outcome", "epochs"]].to_numpy().tolist() == [["cross_subject", "pruned", 2]] * 2


@pytest.mark.slow
@pytest.mark.parametrize("name", EXECUTORS)
def test_an_ensemble_that_is_certain_to_fail_stops(folder_of, name):
    study = Study.open(folder_of(name) / "study")
    (stage,) = study.verdict().stages
    assert stage.status == "fail" and 0 < stage.n < 10
    assert len(trainings(folder_of(name))) < 59
    assert "RUNNING" not in {run.status for run in study.snapshot().stored}


@pytest.mark.slow
def test_one_process_trains_every_phase(folder_of):
    """It is this one, or a worker of Tune's that lives through screening, repeats and rotation."""
    (here,), (worker,) = (set(trainings(folder_of(name))) for name in EXECUTORS)
    assert here == os.getpid() != worker


@pytest.mark.slow
def test_both_score_a_later_campaign_alike(folder_of, tmp_path, cli):
    walks(noise=6, seed=1).to_csv(tmp_path / "later.csv", index=False)
    found = []
    for name in EXECUTORS:
        study = shutil.copytree(folder_of("debug") / "study", tmp_path / name)
        code, out, err = cli(
            "rescore", study, tmp_path / "later.csv", f"cluster={name}", "cluster.cpus=1", "--json"
        )
        now, later = json.loads(out)["stages"]
        assert (code, later["campaign"], later["n"]) == (0, "later", now["n"]), err
        found.append(results(Study.open(study)))
    assert found[0] == found[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("run", "settings"),
    [
        (run_study, ["search.space.model.name=[lstm,forest]", "model.trees=5", "cluster.engine=fused"]),
        (run_conformal, ["model=naive_bayes", "conformal.iterations=1", "conformal.min_examples=1"]),
    ],
    ids=["stages", "conformal"],
)
def test_the_built_in_models_train_alike_on_every_core(cluster, tmp_path, run, settings):
    here, there = (
        results(
            declared_alike(run, tmp_path, None, tiny(tmp_path, walks(noise=6), *settings, f"cluster={name}"))
        )
        for name in EXECUTORS
    )
    assert here == there and len(here) > 5


@pytest.mark.parametrize("executor", FAILING, indirect=True)
def test_a_users_error_is_shown_with_their_lines_alone_and_not_tried_again(executor, tmp_path, cli):
    code, _, err = cli("run", *own_study(tmp_path, executor, "model.fault=raises"))
    shown = err.partition("error: mine.Net failed:\n")[2]
    assert code == 2 and "windows.no_such_thing()" in shown and "AttributeError" in shown
    files = [line.split('"')[1] for line in shown.splitlines() if line.startswith('  File "')]
    assert files == [str(tmp_path / "mine.py")] * 2
    assert len(trainings(tmp_path)) == 1
    assert "RUNNING" not in {run.status for run in Study.open(tmp_path / "study").snapshot().stored}


@pytest.mark.parametrize("executor", FAILING, indirect=True)
def test_a_run_without_memory_is_tried_alone_and_then_recorded(executor, tmp_path):
    config, *settings = own_study(tmp_path, executor, "search.space.model.fault=[crowded,huge]")
    study = run_study(config, settings)
    runs = [run for run in study.snapshot().stored if run.kind == "training"]
    assert Counter((run.hyperparameters["model.fault"], run.status, run.outcome) for run in runs) == {
        ("crowded", "FINISHED", "ok"): 3 + 3,
        ("huge", "FAILED", "out_of_memory"): 3,
    }
    assert len(trainings(tmp_path)) == (1 + 3 + 3) + 3 * 2
    assert any("never fitted into memory" in note for note in study.verdict().notes)


def test_a_model_too_large_for_the_planners_try_does_not_end_the_search(tmp_path, capsys):
    config, *settings = own_study(tmp_path, "debug", "search.space.model.fault=[none,vast]")
    study = run_study(config, settings)
    outcomes = {
        (run.hyperparameters["model.fault"], run.outcome) for run in study.snapshot().trainings.values()
    }
    assert ("none", "ok") in outcomes and ("vast", "ok") not in outcomes
    assert "ran out of memory when it was tried here" in capsys.readouterr().err
    assert any("never fitted into memory" in note for note in study.verdict().notes)


def test_in_this_process_an_error_keeps_its_frames_for_a_debugger(tmp_path):
    config, *settings = own_study(tmp_path, "debug", "model.fault=raises")
    with pytest.raises(UserCodeError) as raised:
        run_study(config, settings)
    *_, (frame, _) = traceback.walk_tb(raised.value.__cause__.__traceback__)
    assert frame.f_code.co_filename == str(tmp_path / "mine.py")
    assert frame.f_locals["windows"].shape == (32, 8, 3)


def test_training_in_this_process_leaves_its_random_generators_alone(tmp_path):
    def draws(work):
        random.seed(1), np.random.seed(1), torch.manual_seed(1)
        work()
        return random.random(), np.random.random(), torch.rand(1).item()

    config, *settings = own_study(tmp_path, "debug", "protocol.repeats=0")
    assert draws(lambda: run_study(config, settings)) == draws(lambda: None)


DEBUGGING = """
import os, sys
from trueshift.orchestrator.cli import main
given_up = main()
os.remove("log")
print("exits:", given_up, main(), "ray:", [name for name in sys.modules if name.split(".")[0] == "ray"])
"""


@pytest.mark.slow
def test_a_breakpoint_stops_in_the_users_file_and_ray_is_never_imported(tmp_path):
    words = own_study(tmp_path, "debug", "model.fault=breaks", "search=tpe", *PRUNING, "search.budget=3")
    done = subprocess.run(
        [sys.executable, "-c", DEBUGGING, "run", *words],
        input="quit\nlist\np windows.shape\ncontinue\n",
        cwd=tmp_path,
        env=os.environ | {"PYTHONBREAKPOINT": ""},  # the Ray of this module has put its own there
        capture_output=True,
        text=True,
    )
    assert done.stdout.endswith("exits: 130 0 ray: []\n"), done.stderr
    assert done.stderr.count(f"> {tmp_path / 'mine.py'}(") == 2
    assert 'if self.fault == "breaks" and first:' in done.stderr and "torch.Size([32, 8, 3])" in done.stderr
    assert "Verdict:" in done.stdout and (tmp_path / "study/report.html").exists()
