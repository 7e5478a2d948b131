"""TPE, pruning, budgets and the rotation."""

import json

import pytest
from recordings import tiny, walks

from trueshift.orchestrator import run_study
from trueshift.orchestrator.cluster import local_resources
from trueshift.orchestrator.config.composing import compose
from trueshift.orchestrator.config.sections import ClusterSpec, SearchSpec
from trueshift.orchestrator.search.adaptive import Pruner, Tpe

SPACE = (
    "search.space={train.lr:{low:1e-6,high:0.05,log:true},model.name:[lstm,"
    "gru],model.hidden:{low:4,high:9,when:{model.name:gru}}}"
)


def test_tpe_with_pruning_resumes_and_stays_matched(tmp_path, cli):
    settings = tiny(tmp_path, walks(5), "search=tpe", SPACE, "search.prune=asha", "search.grace_epochs=1")
    settings += ["protocol.axes=[subject]", "protocol.rotate=[device]", "protocol.rotate_repeats=2"]
    first = run_study(None, [*settings, "search.budget=6"]).runs
    study = run_study(None, [*settings, "search.budget=14"])
    runs = study.runs.query("role == 'screening' and scored_on == 'heldout'")
    assert set(first["run_id"]) <= set(study.runs["run_id"]) and runs["config_hash"].nunique() == 14
    assert set(runs.loc[runs["model.name"] == "lstm", "model.hidden"]) <= {32}
    assert runs.loc[runs["model.name"] == "gru", "model.hidden"].between(4, 9).all()

    pruned = runs.query("outcome == 'pruned'")
    assert len(pruned) and set(pruned["stage"]) == {"cross_subject"} and (pruned["epochs"] < 6).all()
    stages = runs.groupby("config_hash").size()
    assert set(stages[pruned["config_hash"]]) == {1} and set(stages.drop(pruned["config_hash"])) == {2}
    chosen_by = study.runs.query("role == 'screening' and scored_on == 'selection'").set_index("config_hash")
    assert (
        chosen_by.loc[study.verdict().candidate, "precision_present"] == chosen_by["precision_present"].max()
    )
    assert json.loads(cli("plan", *settings, "search.budget=14", "--json")[1])["runs"] == 0

    stored = study.snapshot().trainings
    rotated = [
        stored[key].rotated_group for fold in study.declaration.rotations for key in fold.ensemble.run_keys
    ]
    assert sorted(rotated) == ["d1", "d1", "d2", "d2"]
    assert cli("report", study.folder)[0] == 0


def test_a_budget_in_hours_ends_the_search(tmp_path, cli):
    settings = tiny(tmp_path, None, "search=random", SPACE, "search.hours=1e-7", "protocol.repeats=0")
    study = run_study(None, settings)
    stages = study.runs.groupby("config_hash")["run_id"].nunique()  # three, and the fold that chooses
    assert 1 <= len(stages) <= local_resources(ClusterSpec()).slots() + 1 and set(stages) == {4}
    assert json.loads(cli("plan", *settings, "--json")[1])["runs"] == 0
    assert study.verdict().status == "provisional"


@pytest.mark.parametrize("best", [1e-5, 1e-2])
def test_a_resumed_tpe_remembers_what_it_had_learnt(best):
    config = compose(None, ["search=tpe", "search.space.train.lr={low:1e-6,high:0.1,log:true}"])
    rates = [10 ** (-6 + step / 8) for step in range(41)]
    tpe = Tpe(config, [({"train.lr": lr}, min(lr / best, best / lr)) for lr in rates])
    near = [best / 10 < tpe.ask()[1]["train.lr"] < best * 10 for _ in range(10)]
    assert sum(near) >= 9


def test_a_resumed_pruner_remembers_the_rungs():
    pruner = Pruner(SearchSpec(prune="asha"))
    for run in range(6):
        pruner.remember(str(run), {1: 9.0, 3: run / 10})
    assert pruner.rungs[:3] == (3, 9, 27)
    assert pruner.may_go_on("good", 3, 0.05) and not pruner.may_go_on("bad", 3, 0.4)
