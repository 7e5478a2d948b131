import json
import shutil

import numpy as np
import pandas as pd
import pytest
from recordings import shared, tiny, walks
from stores import client_of

from trueshift.analysis import Study
from trueshift.analysis.conformal import MEASURES, prediction_sets
from trueshift.orchestrator import run_study
from trueshift.orchestrator.config.composing import compose
from trueshift.orchestrator.conformal import CONFORMAL_DEFAULTS, run_conformal
from trueshift.orchestrator.errors import ConfigError
from trueshift.orchestrator.planning import Outline, Plan
from trueshift.orchestrator.shipping.exporting import export_threshold
from trueshift.orchestrator.study.driving import driving
from trueshift.orchestrator.study.replay import prepare_recorded
from trueshift.orchestrator.study.sets import score_stages
from trueshift.orchestrator.work.dataset import load_table
from trueshift.trainers.recipes.kinds import train_bundle
from trueshift.trainers.task import Member

pytestmark = pytest.mark.slow

STRATEGIES = ["mixed", "user_dependent", "user_independent", "user_calibrated", "user_adaptive"]
ODD = "<b>odd</b>"


def features():
    """A row for each window. The odd user is far from the others and twice their size; `rare` lacks c."""
    random, frames = np.random.default_rng(0), []
    for user, size, shift in (("007", 60, 0), ("7", 60, 0), (ODD, 120, 2), ("rare", 60, 0)):
        label = np.repeat([0, 1, 2], [size, size, 4 if user == "rare" else size])
        values = random.normal(0, 1, (len(label), 3)) + 2 * label[:, None] + shift
        frames.append(
            pd.DataFrame(values, columns=list("xyz")).assign(subject=user, label=np.array(list("abc"))[label])
        )
    return pd.concat(frames, ignore_index=True)


def on_features(folder, *more):
    settings = ["window.length=1", "model=naive_bayes", "conformal.iterations=2", "conformal.confidence=0.9"]
    return tiny(folder, features(), *settings, f"conformal.strategies=[{','.join(STRATEGIES)}]", *more)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return run_conformal(None, on_features(tmp_path_factory.mktemp("sets")))


@pytest.fixture
def copied(study, tmp_path):
    shutil.copytree(study.folder, tmp_path / "study")
    return tmp_path


def test_a_new_user_breaks_the_guarantee_and_calibrating_restores_it(study):
    found = study.conformal()
    results = found.results.set_index("strategy")
    assert list(results.index) == STRATEGIES
    assert results[list(MEASURES)].notna().all(axis=None)
    assert results.loc["user_independent", "worst_user"] == ODD
    assert results.loc["user_independent", "worst_user_coverage"] < 0.6
    assert results.loc["user_calibrated", "worst_user_coverage"] > 0.82
    assert results.loc["user_calibrated", "accuracy"] == results.loc["user_independent", "accuracy"]
    assert results.loc["user_adaptive", "accuracy"] > results.loc["user_independent", "accuracy"]
    assert len(study.snapshot().trainings) == 2 * (1 + 3 * 3)
    assert found.examples["examples"].tolist() == [9, 19, 29, 39, 49]


def test_users_count_equally_whatever_their_size(study):
    runs, coverage = study.runs.query("stage == 'user_independent' and scored_on == 'heldout'"), []
    for run_id in runs["run_id"]:
        test, own = (study.scoring(run_id, name).arrays for name in ("heldout", "calibration"))
        scores, tested = (
            1 - one["probabilities"][np.arange(len(one["truth"])), one["truth"]].astype(float)
            for one in (own, test)
        )
        coverage.append((tested <= np.sort(scores)[-(-(len(scores) + 1) * 9 // 10) - 1]).mean())
    assert study.conformal().results.set_index("strategy")["coverage"]["user_independent"] == pytest.approx(
        np.mean(coverage)
    )


def test_a_user_with_too_few_examples_is_named_and_in_no_run(study):
    found = study.conformal()
    assert (found.declaration.users, found.declaration.left_out) == (("007", "7", ODD), {"rare": {"c": 4}})
    assert "rare (c: 4)" in found.notes[0]
    run_id = study.runs.query("stage == 'mixed'")["run_id"].iloc[0]
    assert len(prepare_recorded(study, study.record(run_id)).task.train) == 0.6 * 720


def test_another_confidence_trains_nothing_and_too_few_scores_are_explained(study, copied, cli):
    code, out, _ = cli("conformal", *on_features(copied, "conformal.confidence=0.98"), "--json")
    shown = json.loads(out)
    dependent = shown["results"][1]
    assert (code, dependent["strategy"], dependent["model"]) == (0, "user_dependent", "naive_bayes")
    assert dependent["too_few"] == pytest.approx(2 / 3)
    assert any(
        "user_dependent: 4 of 6 calibrations have fewer than the 49" in note for note in shown["notes"]
    )
    assert [row["set_size"] for row in shown["by_user"] if row["strategy"] == "user_dependent"][:2] == [3, 3]
    assert [row["coverage"] for row in shown["results"]] == study.conformal(0.98).results["coverage"].tolist()
    assert set(Study.open(copied / "study").runs["run_id"]) == set(study.runs["run_id"])


def test_more_iterations_only_add(study, copied, cli):
    code, out, _ = cli(
        "conformal", *on_features(copied, "conformal.iterations=3", "conformal.strategies=[mixed]")
    )
    wider = Study.open(copied / "study")
    assert code == 0 and "rare (c: 4)" in out
    assert len(wider.snapshot().trainings) == len(study.snapshot().trainings) + 1
    pd.testing.assert_frame_equal(wider.conformal().iterations[:2], study.conformal().iterations[:2])


def test_an_iteration_that_lacks_a_user_is_not_counted(study, copied):
    client_of(copied / "study").delete_run(study.runs.query("stage == 'user_dependent'")["run_id"].iloc[0])
    found = Study.open(copied / "study").conformal()
    assert found.results["iterations"].tolist() == [2, 1, 2, 2, 2]
    assert found.notes[0].startswith("1 declared runs are missing")


def test_class_conditional_sets_are_those_shown_beside_the_others(study):
    one, each = study.conformal().results, study.conformal(class_conditional=True).results
    assert each["set_size"].tolist() == one["conditional_set_size"].tolist() != one["set_size"].tolist()


def test_report_and_verify_need_no_stages(study, cli, tmp_path):
    assert cli("report", study.folder, "--out", tmp_path / "page.html", "--csv", tmp_path)[0] == 0
    page = (tmp_path / "page.html").read_text()
    assert page.count("<img") == 9 and ODD not in page and "&lt;b&gt;odd" in page
    assert len(pd.read_csv(tmp_path / "conformal_results.csv")) == 5
    checked = study.verify()
    assert checked.ok and checked.scorings == 2 * 20 + 6


def test_a_recorded_run_is_prepared_again(study, tmp_path):
    run_id = study.runs.query("stage == 'user_adaptive'")["run_id"].iloc[-1]
    record = study.record(run_id)
    features().to_parquet(moved := tmp_path / "walks.parquet")
    prepared = prepare_recorded(study, record, moved)
    ((_, result),) = train_bundle([Member("again", record.seed, prepared.task)])
    for name, again in prepared.score(result.predictions).items():
        assert np.array_equal(
            again.arrays["probabilities"], study.scoring(run_id, name).arrays["probabilities"]
        )
    features()[1:].to_parquet(moved)
    with pytest.raises(ConfigError, match="content differs"):
        prepare_recorded(study, record, moved)


def test_scaling_is_min_max_unless_the_user_chooses():
    def scaling(*given):
        return compose(*given, CONFORMAL_DEFAULTS).configuration().train.normalisation

    assert scaling(None, []) == scaling({"train": {"lr": 0.1}}, ["train=default"]) == "minmax"
    assert scaling(None, ["train.normalisation=standard"]) == "standard"
    assert scaling({"train": {"normalisation": "standard"}}, []) == "standard"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["conformal.confidence=95"], "between 0 and 1"),
        (["conformal.strategies=[mixd]"], "user_adaptive"),
        (["conformal.user=site"], "conformal.user"),
        (["conformal.min_examples=100"], "leaves 1 of 4 users"),
        (["search=tpe"], "fixed list"),
        (["model=mlp", "train.stop_on=heldout"], "steer the training"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(tmp_path, cli, settings, message):
    code, _, error = cli("conformal", *on_features(tmp_path, *settings))
    assert code == 2 and message in error
    assert not (tmp_path / "study").exists()


def test_a_network_on_overlapping_windows_shares_no_sample(tmp_path):
    settings = [
        "conformal.iterations=1",
        "conformal.strategies=[user_calibrated,user_adaptive]",
        "model.hidden=8",
    ]
    study = run_conformal(None, tiny(tmp_path, walks(subjects=2), "window.step=2", *settings))
    assert (study.conformal().results["coverage"] > 0.8).all()
    for run_id in study.runs["run_id"].unique():
        task = prepare_recorded(study, study.record(run_id)).task
        sides = [task.train.starts, task.stopping.starts, *task.scored.values()]
        samples = [np.unique(starts[:, None] + np.arange(8)) for starts in sides]
        assert all(map(len, samples))
        assert len(np.unique(np.concatenate(samples))) == sum(map(len, samples))


def shifted_walks():
    """Noisy; the last subject and the later campaign are shifted by most of a class's distance."""
    frame = pd.concat(
        [walks(devices=1, length=240, campaign=name, seed=int(name)) for name in "12"], ignore_index=True
    )
    noise = np.random.default_rng(0).normal(0, 2, (len(frame), 3))
    frame[["x", "y", "z"]] += noise + (frame["subject"] == "s3").to_numpy()[:, None] * np.array([2, -2, 0])
    return frame


@pytest.mark.parametrize(
    ("model", "known"),
    [("naive_bayes", "random split’s model"), ("mlp", "stopping set")],
)
def test_sets_at_every_stage_change_nothing_that_is_stored(tmp_path, drawing, model, known):
    settings = tiny(tmp_path, shifted_walks(), f"model={model}", "protocol.holdout.subject=[s3]")
    settings += ["protocol.repeats=2", "protocol.stop_early=false", "conformal.confidence=0.9"]
    study, config = run_study(None, settings), compose(None, settings)
    before, verdict = study.runs, study.verdict()
    run_id = before.query("role == 'repeat'")["run_id"].iloc[0]
    assert study.stage_sets().empty
    with pytest.raises(ConfigError, match=r"conformal\.staged=true"):
        export_threshold(study, run_id, 0.9)
    plan = Plan.of(Outline.of(config, load_table(config)), study)
    with driving(config) as (writer, dispatcher):
        score_stages(plan, study.declaration, writer, dispatcher)
        revision = study.source.revision()
        score_stages(plan, study.declaration, writer, dispatcher)
        assert study.source.revision() == revision

    after = study.runs
    pd.testing.assert_frame_equal(
        after[~after["scoring"].str.startswith("sets-")].reset_index(drop=True), before
    )
    assert study.verdict() == verdict and study.verify().ok
    table = study.stage_sets().set_index("stage")
    assert list(table.index) == ["random", "cross_subject", "cross_time"]
    assert (table["known_from"][1:] == known).all()
    assert (table["known_coverage"][1:] < 0.7).all() and (table["heldout_coverage"] > 0.8).all()

    exported, own = export_threshold(study, run_id, 0.9), study.scoring(run_id, "sets: calibration").arrays
    sets = prediction_sets(own["probabilities"], exported["threshold"])
    assert exported["n"] == len(sets) and "subject s3" in exported["calibrated_on"]
    assert sets[np.arange(len(sets)), own["truth"]].mean() >= 0.9
    with pytest.raises(ConfigError, match="needs 999 calibration windows"):
        export_threshold(study, run_id, 0.999)
    if model == "naive_bayes":
        with drawing():
            run_conformal(None, [*settings, "conformal.iterations=1", "conformal.strategies=[mixed]"])
        page = (study.folder / "report.html").read_text()
        assert 'id="sets"' in page and 'id="conformal"' in page and study.verdict() == verdict


def test_the_forest_reproduces_the_paper_on_wisdm(cluster, tmp_path):
    settings = ["example=wisdm", f"data.path={shared('wisdm_features')}", "model=forest", "model.trees=50"]
    results = (
        run_conformal(None, [*settings, f"study={tmp_path / 'study'}", "conformal.iterations=4"])
        .conformal()
        .results
    )
    # The paper's means and deviations. Two deviations are four standard errors of a mean of four.
    paper = {
        "accuracy": ([0.8892, 0.9267, 0.7803, 0.7803], [0.0091, 0.0096, 0.0096, 0.0096]),
        "coverage": ([0.9543, 0.9763, 0.8876, 0.9628], [0.0128, 0.0056, 0.0135, 0.0062]),
        "set_size": ([1.22, 1.71, 1.39, 2.04], [0.05, 0.36, 0.04, 0.09]),
    }
    for name, (means, deviations) in paper.items():
        assert (np.abs(results[name] - means) < 2 * np.array(deviations)).all(), name
