import numpy as np
import pandas as pd
import pytest
from scipy import stats

from trueshift import analysis
from trueshift.analysis import AnalysisError
from trueshift.analysis.stats.tests import median_interval


@pytest.mark.parametrize(
    ("n", "digits"), [(3, 9), (8, 1), (13, 9), (14, 1), (30, 9), (50, 9), (51, 9), (400, 1)]
)
def test_paired_differences_agree_with_scipy(n, digits):
    differences = np.random.default_rng(n).normal(0.05, 0.2, n).round(digits)
    found = analysis.paired_difference(differences, np.zeros(n))
    assert found.p == pytest.approx(stats.wilcoxon(differences).pvalue, rel=1e-9)
    assert found.median == pytest.approx(np.median(differences))
    assert (found.pairs, found.share_positive) == (n, (differences > 0).mean())


@pytest.mark.parametrize("n", [4, 7, 60, 201])
def test_the_median_interval_is_that_of_resampling(n):
    values = np.random.default_rng(n).exponential(size=n)
    drawn = stats.bootstrap([values], np.median, n_resamples=20_000, method="percentile", rng=1)
    for end, share in zip(median_interval(values), (0.025, 0.975), strict=True):
        medians = drawn.bootstrap_distribution  # it is discrete, so compare shares and not values
        assert (medians < end - 1e-12).mean() - 0.006 <= share <= (medians <= end + 1e-12).mean() + 0.006


@pytest.mark.parametrize("n", [6, 40, 900])
def test_rank_correlations_agree_with_scipy(n):
    random = np.random.default_rng(n)
    a = random.random(n).round(1)
    b = a + random.normal(0, 0.8, n)
    for ours, theirs in ((analysis.spearman, stats.spearmanr), (analysis.kendall, stats.kendalltau)):
        assert (ours(a, b).rho, ours(a, b).p) == pytest.approx(tuple(theirs(a, b)), rel=1e-8)


def test_a_perfect_order_of_three_is_not_significant():
    assert analysis.spearman([1, 2, 3], [4, 5, 9]).p == pytest.approx(1 / 3)


def test_superiority_is_the_scaled_mann_whitney_statistic():
    random = np.random.default_rng(0)
    a, b = random.normal(0.65, 0.1, 30).round(2), random.normal(0.5, 0.1, 20).round(2)

    def share(x, y, axis=-1):
        return stats.mannwhitneyu(x, y, axis=axis, method="asymptotic").statistic / 600

    found = analysis.superiority(a, b)
    interval = stats.bootstrap(
        [a, b], share, n_resamples=5000, method="percentile", rng=0
    ).confidence_interval
    assert found.probability == pytest.approx(share(a, b))
    assert (found.low, found.high) == pytest.approx(tuple(interval), abs=0.012)
    assert [analysis.superiority(*pair).winner for pair in ((a, b), (b, a), (a, a))] == ["a", "b", None]


def test_holm():
    assert analysis.holm([0.01, np.nan, 0.04, 0.03]) == pytest.approx([0.03, np.nan, 0.06, 0.06], nan_ok=True)


@pytest.mark.parametrize(("a", "b"), [([0.9, 0.8], [0.1, 0.2]), ([0.9] * 9, [0.5] * 9), ([], [])])
def test_few_or_constant_scores_give_a_reason_and_no_number(a, b):
    gap, rank, better = analysis.paired_difference(a, b), analysis.spearman(a, b), analysis.superiority(a, b)
    assert np.isnan([gap.median, gap.low, gap.p, rank.rho, rank.p, better.probability]).all()
    assert all(found.reason.startswith("not estimable") for found in (gap, rank, better))


def runs(**stages):
    rows = [(f"c{n}", stage, score) for stage, scores in stages.items() for n, score in enumerate(scores)]
    return pd.DataFrame(rows, columns=["config_hash", "stage", "precision_present"])


def test_gaps_match_by_configuration_and_reduce_repeats_to_their_median():
    table = runs(random=[0.9, 0.9, 0.8, 0.7], cross_subject=[0.5, 0.6, 0.7])
    more = runs(cross_subject=[0.1]), runs(cross_subject=[0.2])
    pruned = runs(cross_subject=[0.0] * 4).assign(outcome="pruned")
    (gap,) = analysis.optimism_gaps(pd.concat([table, *more, pruned])).itertuples()
    assert (gap.pairs, gap.median, gap.low, gap.high) == pytest.approx((3, 0.3, 0.1, 0.7))


def test_runs_on_different_data_are_not_matched():
    with pytest.raises(AnalysisError, match="different data"):
        analysis.optimism_gaps(runs(random=[0.9, 0.8]).assign(data=["old", "new"]))


def test_the_negative_control_alone_can_carry_a_rank_correlation():
    table = runs(random=[0.2, 0.3, 0.96, 0.97, 0.98, 0.99], cross_subject=[0.1, 0.2, 0.8, 0.7, 0.6, 0.5])
    table["features.name"] = (["magnitude"] * 2 + ["vector"] * 4) * 2
    ranks = analysis.rank_transfer(table).set_index("subset")
    assert ranks["n"].to_dict() == {"all": 6, "without_control": 4, "above_0.95": 4}
    assert ranks["rho"].tolist() == pytest.approx([3 / 7, -1, -1])


def test_regret_takes_the_median_of_tied_winners():
    table = runs(random=[1, 1, 1, 0.9], cross_subject=[0.2, 0.3, 0.7, 0.8])
    regret = analysis.selection_regret(table, "cross_subject")
    assert (regret.candidate, regret.tied, regret.biased_upward) == ("c3", 3, True)
    assert regret.regret == pytest.approx(0.5)
    assert not analysis.selection_regret(table, "cross_subject", "c2", selection_groups=True).biased_upward


@pytest.fixture(scope="module")
def grid():
    """The schedule adds 0.2, and width 0.05 a step. The other keys do nothing, and one is conditional."""
    rows = [
        {"schedule": schedule, "plateau_patience": patience, "hidden": 16 << width, "features.name": features}
        | {"precision_present": 0.4 + 0.2 * (schedule == "plateau") + 0.05 * width, "stage": "cross_subject"}
        for schedule, patience in (("static", None), ("plateau", 2), ("plateau", 4))
        for width in range(3)
        for features in ("a", "b", "c", "d")
    ]
    return pd.DataFrame(rows).assign(config_hash=[f"c{n}" for n in range(len(rows))])


def test_an_effect_pairs_configurations_that_differ_in_nothing_else(grid):
    (schedule,) = analysis.effects(grid, key="schedule", values=("static", "plateau")).itertuples()
    assert (schedule.pairs, schedule.median) == pytest.approx((12, 0.2))
    hidden = analysis.effects(grid).query("key == 'hidden'")
    assert hidden[["a", "b", "pairs"]].to_numpy().tolist() == [[16, 32, 12], [32, 64, 12]]
    assert hidden["median"].tolist() == pytest.approx([0.05, 0.05])
    with pytest.raises(AnalysisError, match="Those that do: schedule"):
        analysis.effects(grid, key="depth")


def test_importance_finds_the_shares_of_variance_and_no_credit_for_a_conditional_key(grid):
    shares = analysis.hyperparameter_importance(grid).set_index("key")["importance"]
    schedule, hidden = 0.2**2 * 2 / 9, 0.05**2 * 2 / 3
    assert shares["schedule"] == pytest.approx(schedule / (schedule + hidden), abs=0.04)
    assert shares["plateau_patience"] + shares["features.name"] < 0.02
    assert analysis.hyperparameter_importance(grid.head(7))["reason"].iloc[0].startswith("not estimable")


def test_distributions(grid):
    first = analysis.distributions(grid).iloc[0]
    scores = grid.loc[grid["features.name"] == "a", "precision_present"]
    expected = np.quantile(scores, [0.05, 0.25, 0.5, 0.75, 0.95, 1])
    assert first[["q05", "q25", "median", "q75", "q95", "best"]].tolist() == pytest.approx(expected)


def test_compute_counts_a_run_once_however_often_it_is_scored():
    table = pd.DataFrame({"run_id": [*range(59), 0], "stage": "cross_subject", "train_seconds": 1342})
    (row,) = analysis.compute_cost(table).itertuples()
    assert (row.runs, round(row.device_hours, 1), round(row.hours_59, 1)) == (59, 22.0, 22.0)


def test_rotation_tells_groups_from_trainings():
    scores = [0.8, 0.9, 1.0, 0.2, 0.3, 0.4]
    found = analysis.rotation_spread(
        pd.DataFrame({"axis": "subject", "group": list("aaabbb"), "score": scores})
    )
    assert found[["group", "worst"]].to_numpy().tolist() == [["b", True], ["a", False]]
    assert found.loc[0, ["between_groups", "between_trainings"]].tolist() == pytest.approx(
        [0.6 / 2**0.5, 0.1]
    )


def test_the_class_interval_agrees_with_scipy():
    counts = np.random.default_rng(0).integers(9, size=(30, 30)) + np.diag(np.arange(30) * 9)
    precision = np.diag(counts) / counts.sum(axis=0)
    expected = stats.bootstrap([precision], np.mean, method="percentile", rng=0).confidence_interval
    assert analysis.class_interval(counts) == pytest.approx(tuple(expected), abs=0.005)


def test_recordings_are_resampled_whole():
    random = np.random.default_rng(0)
    recording, truth = np.repeat(np.arange(12), 60), np.tile(np.arange(3), 240)
    predicted = np.where(
        random.random(720) < random.random(12)[recording], truth, random.integers(3, size=720)
    )
    each = np.zeros((12, 3, 3))
    np.add.at(each, (recording, truth, predicted), 1)

    def precision(picks, axis):
        counts = each[picks].sum(axis=-3)
        return (np.diagonal(counts, axis1=-2, axis2=-1) / counts.sum(axis=-2)).mean(axis=-1)

    expected = stats.bootstrap([np.arange(12)], precision, method="percentile", rng=0).confidence_interval
    found = analysis.recording_interval(truth, predicted, recording)
    assert found == pytest.approx(tuple(expected), abs=0.01)
    assert analysis.recording_interval(*(np.tile(a, 5) for a in (truth, predicted, recording))) == found
    assert analysis.recording_interval(truth, predicted, recording % 4) is None


def test_a_perfect_model_stays_perfect_where_each_recording_holds_one_class():
    classes = np.repeat(np.arange(6), 10)
    assert analysis.recording_interval(classes, classes, classes) == (1, 1)
