"""Which runs train together, on how many cards, and what becomes of them when an engine crashes."""

import json

import pytest
from recordings import tiny, walks

from trueshift.analysis import Study
from trueshift.orchestrator import run_study
from trueshift.orchestrator.cluster import bundled
from trueshift.orchestrator.cluster.resources import Machine, limited
from trueshift.orchestrator.config import ClusterSpec, compose
from trueshift.orchestrator.planning import Outline, Plan
from trueshift.orchestrator.work import load_table, plan_runs

PEOPLE = ("protocol.population=subject", "protocol.axes=[subject]")


def planned(folder, *more):
    config = compose(None, tiny(folder, walks(subjects=6, devices=1, takes=1), *more))
    return Plan.of(Outline.of(config, load_table(config)), None)


def cut(runs, gpus, singly=False):
    resources = limited(ClusterSpec(name="ray"), [Machine(32, gpus)], "here")
    return [(len(bundle), alone) for bundle, alone in bundled(runs, resources, singly)]


@pytest.mark.parametrize(("model", "together"), [("lstm", True), ("cnn", True), ("deepconvlstm", False)])
def test_one_candidates_folds_are_divided_over_all_the_cards(tmp_path, model, together):
    plan = planned(tmp_path, *PEOPLE, "protocol.rotate_repeats=20", f"model={model}", "window.length=20")
    runs = plan.repeats(plan.foreseen, 1)
    assert cut(runs, 8) == [(15, True)] * 8 if together else not any(alone for _, alone in cut(runs, 8))
    assert (cut(runs, 1) == [(120, True)]) == together


def test_screening_runs_of_one_shape_share_a_bundle_on_a_gpu_only(tmp_path):
    plan = planned(tmp_path, "search.space={train.lr:[0.1,0.01,0.001],model.hidden:[4,8]}")
    runs = [
        run
        for configuration in plan.search.configurations.values()
        for stage in plan.search.stages
        for run in plan_runs(plan.outline.dataset, configuration, stage, "screening", 1, 0)
    ]
    assert cut(runs, 2, singly=True) == [(6, True)] * 2
    assert cut(runs, 0, singly=True) == [(1, False)] * 12


def test_stacked_folds_give_a_whole_study_that_can_be_replayed(tmp_path, cli):
    more = (*PEOPLE, "protocol.rotate_repeats=2", "model=mlp", "cluster.engine=stacked", "train.max_epochs=3")
    study = run_study(None, tiny(tmp_path, walks(subjects=4, devices=1, takes=1), *more))
    people = study.verdict().population.people
    assert [person.cleared for person in people] == [(True, True)] * 4
    assert {study.record(run).engine for person in people for run in person.run_ids} == {"stacked"}
    assert cli("replay", tmp_path / "study", people[-1].run_ids[-1])[0] == 0


CRASHES = """
import os, signal, torch

class Net(torch.nn.Linear):
    def __init__(self, channels, classes):
        super().__init__(channels, classes)

    def forward(self, windows):
        if torch._C._functorch.is_batchedtensor(windows):
            os.kill(os.getpid(), signal.SIGKILL)
        return super().forward(windows.mean(1))
"""


@pytest.mark.slow
def test_a_crash_in_an_engines_check_loses_no_run(tmp_path, cli):
    (tmp_path / "crashes.py").write_text(CRASHES)
    (tmp_path / "own.yaml").write_text(json.dumps({"model": {"_target_": "crashes.Net"}}))
    more = (
        "protocol.axes=[subject]",
        "protocol.repeats=0",
        "cluster=local",
        "cluster.cpus=1",
        "cluster.retries=0",
    )
    code, _, said = cli("run", tmp_path / "own.yaml", *tiny(tmp_path, None, *more, "cluster.engine=stacked"))
    assert code == 0 and "in the check of the stacked engine. Its runs go on in plain PyTorch" in said
    study = Study.open(tmp_path / "study")
    assert [study.record(run).engine for run in study.runs["run_id"].unique()] == ["plain"] * 2
