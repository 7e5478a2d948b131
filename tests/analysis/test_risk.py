import doctest
import importlib

import numpy as np
import pytest
from scipy import stats

from trueshift.analysis import AnalysisError, assess, measures
from trueshift.analysis.stats.risk import bound_rank, certain_failures, low_mode, pass_probability
from trueshift.analysis.stats.rule import decision_rule


@pytest.mark.parametrize("module", ["measures", "stats.risk", "stats.budget", "conformal.sets"])
def test_the_docstrings_examples(module):
    result = doctest.testmod(importlib.import_module(f"trueshift.analysis.{module}"))
    assert result.attempted and not result.failed


def test_95_trained_and_42_present():
    rule = decision_rule(42, trained=95, k=10)
    assert (rule.limit("oops"), rule.threshold) == pytest.approx((0.558 / 2, 0.238), abs=5e-4)


@pytest.mark.parametrize(("above", "n", "bound"), [(9, 9, 0.555), (299, 299, 0.982), (43, 77, 0.406)])
def test_the_shares_lower_bound(above, n, bound):
    assert assess([0.5] * above + [0] * (n - above), 95).share_lower_bound == pytest.approx(bound, abs=5e-4)


@pytest.mark.parametrize(("above", "n", "p"), [(9, 9, 2.0e-3), (24, 24, 6.0e-8), (43, 77, 0.18)])
def test_the_sign_test(above, n, p):
    assert assess([0.5] * above + [0] * (n - above), 95).p_sign == pytest.approx(p, rel=0.03)


@pytest.mark.parametrize(("n", "rank"), [(58, None), (59, 1), (92, 1), (93, 2), (299, 9)])
def test_the_rank_of_the_bound(n, rank):
    scores = np.linspace(0.9, 0.1, n)
    assert bound_rank(n) == rank
    assert assess(scores, 8).q05_lower_bound == (rank and np.sort(scores)[rank - 1])


def test_a_good_mean_does_not_hide_collapses():
    found = assess([3.24e-4] * 34 + [(0.325 * 77 - 34 * 3.24e-4) / 43] * 43, classes=95, k=10)
    assert found.mean == pytest.approx(0.325)
    assert (found.status, round(found.factor, 2)) == ("fail", 0.03)
    assert found.p_mean < 1e-6


def test_the_tests_agree_with_scipy():
    scores = np.random.default_rng(1).uniform(0.05, 0.25, 31)
    found, above = assess(scores, 8), int((scores > 1 / 8).sum())
    assert found.p_mean == pytest.approx(stats.ttest_1samp(scores, 1 / 8, alternative="greater").pvalue)
    assert found.p_sign == pytest.approx(stats.binomtest(above, 31, alternative="greater").pvalue)
    assert found.share_lower_bound == pytest.approx(stats.binomtest(above, 31).proportion_ci(0.99).low)


def test_equal_scores_give_an_answer():
    assert (assess([0.9] * 5, 4).p_mean, assess([0.25] * 5, 4).p_mean, assess([0.1] * 5, 4).p_mean) == (
        0,
        1,
        1,
    )


@pytest.mark.parametrize(("classes", "threshold"), [(2, 0.75), (8, 0.5625), (9, 5 / 9), (95, 5 / 95)])
def test_the_default_threshold(classes, threshold):
    assert assess([1.0], classes).threshold == pytest.approx(threshold)


@pytest.mark.parametrize(
    "declared",
    [{"k": 8}, {"k": 1}, {"floor": 1.0}, {"floor": 0.125}, {"k": 2, "floor": 0.5}, {"recall_floor": 0.1}],
)
def test_a_threshold_lies_between_chance_and_one(declared):
    with pytest.raises(AnalysisError):
        assess([0.9], 8, **declared)


@pytest.mark.parametrize(
    ("scores", "status"),
    [
        ([0.9] * 59, "pass"),
        ([0.9] * 58, "provisional"),
        ([0.9] * 58 + [0.1], "provisional"),
        ([0.9] * 58 + [0.5], "provisional"),  # at the threshold is not above it
        ([0.9] * 92 + [0.1], "pass"),
        ([0.9] * 55 + [0.1] * 4, "fail"),
        ([0.5] * 59, "fail"),
    ],
)
def test_the_status(scores, status):
    assert assess(scores, 8, floor=0.5).status == status


def test_answering_one_class_nearly_always_does_not_pass():
    confusion = np.zeros((8, 8))
    confusion[:, 0] = 99
    np.fill_diagonal(confusion[1:, 1:], 1)
    found = measures(confusion)
    assert (round(found["precision_present"], 2), round(found["accuracy"], 2)) == (0.89, 0.13)
    judged = assess([found["precision_present"]] * 59, 8, recall=[found["recall_macro"]] * 59)
    assert judged.status == "provisional" and "recall" in judged.reasons[0]


@pytest.mark.parametrize(
    ("oops", "status"),
    [
        ([0.1] * 59, "pass"),
        ([0.1] * 58 + [0.25], "provisional"),
        ([0.25] * 59, "fail"),
        (None, "provisional"),
    ],
)
def test_oops_guards_absent_classes(oops, status):
    assert assess([0.9] * 59, 4, oops=oops, trained=8).status == status


@pytest.mark.parametrize("guard", [{"recall_floor": 0.95}, {"oops": [0.9] * 59, "trained": 8}])
def test_a_guard_that_cannot_apply_is_not_ignored(guard):
    with pytest.raises(AnalysisError, match=next(iter(guard))):
        assess([0.9] * 59, 8, **guard)


def test_a_part_never_passes_and_fails_only_when_certain():
    part = assess([0.9] * 59, 8, planned=299)
    assert (part.status, part.q05_lower_bound, part.p_mean) == ("provisional", None, None)
    assert [assess([0.1] * low, 8, planned=59).status for low in (3, 4)] == ["provisional", "fail"]


@pytest.mark.parametrize("n", [10, 21, 30, 59, 61, 93, 299])
def test_certain_failure_is_certain_and_not_late(n):
    low = certain_failures(n)
    assert assess([0.5] * low + [1] * (n - low), 8, floor=0.5).status == "fail"
    assert assess([0.5] * (low - 1) + [1] * (n - low + 1), 8, floor=0.5).status != "fail"


def test_ensembles_whose_q05_is_at_the_threshold_pass_at_the_promised_rate():
    trials, rate = 5000, 0.95**59
    ensembles = np.random.default_rng(7).uniform(0.48, 0.88, (trials, 59))  # its 5% quantile is 0.5
    passed = np.mean([assess(scores, 8, floor=0.5).status == "pass" for scores in ensembles])
    assert abs(passed - rate) < 3 * np.sqrt(rate * (1 - rate) / trials)
    assert [pass_probability(59, share) for share in (0.05, 0.06, 0.01)] == pytest.approx(
        [rate, 0.026, 0.553], abs=1e-3
    )


def test_a_rare_low_mode_is_counted():
    assert low_mode(np.r_[np.full(8, 0.01), np.linspace(0.7, 0.8, 274)]) == 8
    assert low_mode(np.r_[np.linspace(0.3, 0.4, 274), np.full(8, 0.99)]) == 0


@pytest.mark.parametrize("scores", [[], [0.9, np.nan], [90.0], [[0.9]]])
def test_what_are_no_scores_is_refused(scores):
    with pytest.raises(AnalysisError):
        assess(scores, 8)
