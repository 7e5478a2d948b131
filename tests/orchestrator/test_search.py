"""TPE, pruning, budgets and the rotation."""

import json
import subprocess
import sys

import numpy as np
import pytest
from recordings import tiny, walks

from trueshift.analysis import Study
from trueshift.orchestrator import ConfigError, run_study
from trueshift.orchestrator.cluster import local_resources
from trueshift.orchestrator.config.composing import compose
from trueshift.orchestrator.config.sections import ClusterSpec, SearchSpec
from trueshift.orchestrator.search import Pruner, open_searcher
from trueshift.trainers import InputError

SPACE = (
    "search.space={train.lr:{low:1e-6,high:0.05,log:true},model.name:[lstm,"
    "gru],model.hidden:{low:4,high:9,when:{model.name:gru}}}"
)


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
def test_tpe_ranks_choices_that_are_lists(tmp_path):
    model = (
        "model._target_=sklearn.neural_network.MLPClassifier",
        "model.max_iter=5",
        "protocol.axes=[subject]",
    )
    search = "search=tpe", "search.budget=2", "search.space={model.hidden_layer_sizes:[[2],[4,4]]}"
    overrides = tiny(tmp_path, walks(devices=1), *model, *search, "protocol.repeats=1")
    study = run_study(overrides=overrides)
    assert len(study.declaration.configurations) == 2
    assert list(study.declaration.candidate_values["model.hidden_layer_sizes"]) in ([2], [4, 4])
    assert len(run_study(overrides=overrides).runs) == len(study.runs)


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
    tpe = open_searcher(config, [({"train.lr": lr}, min(lr / best, best / lr)) for lr in rates])
    near = [best / 10 < tpe.ask()[1]["train.lr"] < best * 10 for _ in range(10)]
    assert sum(near) >= 9


def test_a_resumed_pruner_remembers_the_rungs():
    pruner = Pruner(SearchSpec(prune="asha"))
    for run in range(6):
        pruner.remember(str(run), {1: 9.0, 3: run / 10})
    assert pruner.rungs[:3] == (3, 9, 27)
    assert pruner.may_go_on("good", 3, 0.05) and not pruner.may_go_on("bad", 3, 0.4)


def own_searcher(text, space="{train.lr:{low:1e-6,high:0.1,log:true}}"):
    return compose(None, [f"search.searcher={{_target_:{text}}}", f"search.space={space}"])


@pytest.mark.parametrize(
    "searcher",
    [
        "optuna.samplers.TPESampler",
        pytest.param("ray.tune.search.optuna.OptunaSearch", marks=pytest.mark.slow),
    ],
)
def test_a_named_searcher_is_refilled_and_keeps_steps_and_conditions(searcher):
    space = "{train.lr:{low:1e-6,high:0.1,log:true},model.name:[lstm,gru],"
    space += "model.hidden:{low:8,high:32,q:8,when:{model.name:gru}}}"
    rates = [10 ** (-6 + step / 8) for step in range(41)]
    known = [({"train.lr": lr, "model.name": "lstm"}, min(lr / 1e-5, 1e-5 / lr)) for lr in rates]
    refilled, fresh = (open_searcher(own_searcher(searcher, space), some) for some in (known, []))
    assert sum(1e-6 < refilled.ask()[1]["train.lr"] < 1e-4 for _ in range(10)) >= 9
    proposals = dict(fresh.ask() for _ in range(40))
    for number in proposals:
        fresh.tell(number, [0.5, None][number % 2])
    drawn = {(one["model.name"], one.get("model.hidden")) for one in proposals.values()}
    assert drawn == {("lstm", None), *(("gru", hidden) for hidden in (8, 16, 24, 32))}


@pytest.mark.parametrize(
    ("searcher", "words"),
    [("optuna.pruners.NopPruner", "neither a sampler"), ("optuna.samplers.TPESampler,sed:1", "sed")],
)
def test_a_wrong_searcher_is_refused_before_there_is_a_study(tmp_path, searcher, words):
    with pytest.raises((ConfigError, InputError), match=words):
        run_study(None, tiny(tmp_path, None, SPACE, f"search.searcher={{_target_:{searcher}}}"))
    assert not (tmp_path / "study").exists()


def test_a_step_makes_a_range_a_list():
    def dimension(text):
        return compose(None, [f"search.space.model.dropout={text}"]).space["model.dropout"]

    one, random = dimension("{low:0,high:0.3,q:0.1}"), np.random.default_rng(0)
    draws = [one.draw(random) for _ in range(400)]
    assert one.listed == (0, 0.1, 0.2, 0.3) and all(75 < draws.count(value) < 125 for value in one.listed)
    assert not one.holds(0.15)
    for text in ("{low:0,high:0.25,q:0.1}", "{low:0,high:0.3,q:0}"):
        with pytest.raises(ConfigError, match="multiples"):
            dimension(text)


def test_repeats_choose_on_a_low_quantile_and_a_resume_adds_only_what_lacks(tmp_path, cli):
    settings = tiny(tmp_path, walks(5, noise=4), "protocol.axes=[subject]", "protocol.repeats=0", "model=mlp")
    settings += ["train.max_epochs=1", "search.space.model.hidden={low:2,high:6,q:2}"]
    settings += ["search.searcher={_target_:optuna.samplers.BruteForceSampler}"]
    first = run_study(None, settings).runs
    assert json.loads(cli("plan", *settings, "search.repeats=3", "--json")[1])["runs"] == 6
    _, _, said = cli("run", *settings, "search.repeats=3")
    study = Study.open(tmp_path / "study")
    scores = study.runs.query("scored_on == 'selection'").groupby("config_hash")["precision_present"]
    assert set(first["run_id"]) < set(study.runs["run_id"]) and list(scores.size()) == [3, 3, 3]
    assert scores.nunique().max() == 3
    merits = scores.quantile(0.05).sort_values(ascending=False)
    assert study.verdict().candidate == merits.index[0]
    (chooser,) = study.declaration.chosen_on["subject"]  # not the held-out one, whose scores differ
    assert f"3 trainings on subject {chooser}:" in said
    board = said.split("The best of 3 configurations")[1].splitlines()[1:4]
    for line, (name, merit) in zip(board, merits.items(), strict=True):
        assert f"{merit:.3f}" in line and line.endswith(study.describe(name))


def test_only_the_first_of_a_configurations_repeats_is_pruned(tmp_path):
    settings = tiny(tmp_path, walks(5), "protocol.axes=[subject]", "protocol.repeats=0", "model=mlp")
    settings += ["search.space.train.lr=[0.03,1e-7]", "search.prune=asha", "search.grace_epochs=1"]
    runs = run_study(None, [*settings, "search.repeats=2"]).runs.drop_duplicates("run_id")
    assert runs.groupby(["train.lr", runs["outcome"] == "pruned"]).size().to_dict() == {
        (0.03, False): 3,
        (1e-7, True): 1,
    }


@pytest.mark.slow
def test_a_run_speaks_before_it_loads_and_an_optuna_sampler_needs_no_ray(tmp_path):
    script = """
import sys, trueshift.orchestrator.cli as cli
class Watch:
    def find_spec(self, name, *_):
        if name in ("pandas", "ray"):
            print("importing", name, file=sys.stderr)
sys.meta_path.insert(0, Watch())
sys.exit(cli.main())
"""
    settings = tiny(tmp_path, None, SPACE, "search.budget=2", "protocol.repeats=0", "protocol.axes=[subject]")
    command = [
        sys.executable,
        "-c",
        script,
        "run",
        *settings,
        "search.searcher._target_=optuna.samplers.RandomSampler",
    ]
    said = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    assert said.startswith("Loading the libraries.\nimporting pandas") and "importing ray" not in said
