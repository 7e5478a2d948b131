import numpy as np
import pytest
from scipy import stats

from trueshift.analysis import AnalysisError, assess_population, assess_scores
from trueshift.analysis.stats import (
    compare_people,
    mean_lower_bound,
    people_needed,
    repeats_needed,
    sampling_bound,
)

NEARLY_ALL = [1] * 22 + [0.8, 0.4]


@pytest.mark.parametrize(
    ("shares", "attempt", "bound", "status", "more"),
    [
        ([1] * 10, 1, 0.691503, "provisional", 7),
        (NEARLY_ALL, 1, 0.818294, "pass", 0),
        (NEARLY_ALL, 2, 0.781341, "provisional", 6),
        ([1, 1, 0.6, 1, 0], 1, 0.250118, "fail", None),
    ],
)
def test_the_bound_its_status_and_the_people_still_needed(shares, attempt, bound, status, more):
    found = assess_population(shares, share=0.8, attempt=attempt)
    assert (round(found.bound, 6), found.status, found.more_needed) == (bound, status, more)


def test_the_bound_is_the_quantile_that_defines_it():
    values = [0.9, 0.8, 0.7, 0.85, 0.3]
    drawn = np.random.default_rng(0).dirichlet(np.ones(6), 200_000) @ [*values, 0]
    assert mean_lower_bound(values) == pytest.approx(0.317236, abs=1e-6)
    assert mean_lower_bound(values) == pytest.approx(np.quantile(drawn, 0.025), abs=0.003)


@pytest.mark.parametrize(("ones", "people"), [(1, 1), (3, 9), (25, 26), (180, 200)])
def test_on_zeros_and_ones_it_is_clopper_pearson(ones, people):
    exact = stats.beta.ppf(0.025, ones, people - ones + 1)
    assert mean_lower_bound(np.arange(people) < ones) == pytest.approx(exact, abs=1e-9)


def test_what_a_pass_takes():
    assert [people_needed(0.8), people_needed(0.9), people_needed(0.8, misses=1)] == [17, 36, 26]
    assert [assess_population([1] * n).status for n in (16, 17)] == ["provisional", "pass"]
    assert [repeats_needed(attempt) for attempt in (1, 2, 3)] == [59, 94, 107]


@pytest.mark.parametrize("people", [17, 26, 50])
def test_a_claim_that_is_just_false_seldom_passes(people):
    """Simulated people, for whom 79% of trainings clear the rule: all or nothing, or anything between."""
    random, passes = np.random.default_rng(people), 0
    for spread in (0.01, 2):
        cleared = random.binomial(5, random.beta(0.79 * spread, 0.21 * spread, (300, people))) / 5
        hopeful = cleared[cleared.mean(axis=1) > 0.85]  # the bound lies well below the mean
        passes += sum(mean_lower_bound(one) >= 0.8 for one in hopeful)
    assert 0 < passes <= 0.035 * 600


def test_a_against_b():
    found = compare_people([0.04] * 10 + [0, -0.03], margin=0.05)
    assert (found.better, found.wins_a, found.wins_b, found.a_not_worse) == ("a", 10, 1, False)
    assert (found.better_bound_a, found.not_worse_bound_a) == pytest.approx((0.515862, 0.735352), abs=1e-6)
    assert compare_people([0.04] * 10 + [0, -0.03], comparisons=2).better is None
    assert compare_people([-0.04] * 10).better == "b"


def test_a_perfect_score_on_few_windows_shows_little():
    assert sampling_bound(1.0, [2, 2]) == pytest.approx(0.05 ** (1 / 4))
    assert sampling_bound(1.0, [1, 1000]) < sampling_bound(1.0, [2, 2])


@pytest.mark.parametrize("shares", [[], [1.2], [np.nan], [[1, 1]]])
def test_what_is_no_share_is_refused(shares):
    with pytest.raises(AnalysisError):
        assess_population(shares)


@pytest.mark.parametrize(
    ("people", "shown", "next_person"),
    [(3, None, None), (10, None, 0.61), (17, 0.60, 0.62), (26, 0.61, 0.64)],
)
def test_what_can_be_claimed(people, shown, next_person):
    scores = [[round(0.60 + person / 100, 2)] for person in range(people)]
    found = assess_scores(scores)
    assert (found.shown, found.next_person) == (shown, next_person)
    errors = assess_scores([[-score] for (score,) in scores], lower_is_better=True)
    assert (errors.shown, errors.next_person) == (shown and -shown, next_person and -next_person)


def test_a_person_weighs_the_same_however_often_they_were_trained():
    once = assess_scores([[0.2], *[[0.9]] * 8])
    assert assess_scores([[0.2] * 50, *[[0.9]] * 8]) == once and once.next_person == 0.9


def test_a_fail_is_shown_only_by_the_upper_bound():
    assert assess_population([1, 1, 0.6, 1, 0]).upper > 0.8 > assess_population([0] * 4 + [1]).upper
    assert assess_population([0] * 10).upper == pytest.approx(1 - 0.691503, abs=1e-6)
