"""Claims about people: the share for whom a training works, and whether one model beats another."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from ..errors import AnalysisError
from .risk import Status, attempt_level

_MOST_MORE = 2000  # people; beyond that, `more_needed` is None


@dataclass(frozen=True, kw_only=True)
class PopulationAssessment:
    """`bound` is a lower bound on the share of new people for whom a fresh training clears the rule."""

    status: Status
    counted: int
    share: float  # that is claimed
    mean: float
    bound: float
    upper: float  # the matching upper bound; a `fail` is shown only if this is below `share`
    attempt: int
    alpha: float
    more_needed: int | None  # people, all clearing, to make a provisional one pass; 0 for a pass


@dataclass(frozen=True)
class ScoreAssessment:
    """What can be claimed of new people's scores. Each is None where the people are too few for it."""

    shown: float | None  # the claimed share of new people score at least this
    next_person: float | None  # the next person does, with that probability; it holds on average over studies


@dataclass(frozen=True, kw_only=True)
class PairedPeople:
    """A against B on the same people. Where `better` is None that is not shown, which is not "equal"."""

    better: Literal["a", "b"] | None
    people: int
    wins_a: int
    wins_b: int
    median_difference: float  # a − b
    better_bound_a: float  # on the share of new people for whom A is better
    better_bound_b: float
    margin: float
    share: float
    a_not_worse: bool  # for `share` of new people, A is less than `margin` below B
    b_not_worse: bool
    not_worse_bound_a: float
    not_worse_bound_b: float


def mean_lower_bound(values: ArrayLike, alpha: float = 0.025) -> float:
    """Gaffke's lower bound on the mean of values [people] between 0 and 1.

    It is the α quantile of Σ wᵢzᵢ, where z is the values and one more 0, and w is uniform on the simplex.

    >>> round(mean_lower_bound([1] * 10), 6)
    0.691503
    """
    from scipy.optimize import brentq  # slow to import, and most studies never need it

    ordered = np.sort(np.append(_shares(values), 0.0))
    if not ordered[-1]:
        return 0.0
    bound: Any = brentq(lambda mean: _chance_below(ordered, mean) - alpha, 0, ordered[-1], xtol=1e-12)
    return float(bound)


def _chance_below(ordered: NDArray[np.float64], mean: float) -> float:
    """That Σ wᵢzᵢ is at most `mean`, for these sorted z."""
    chances = (ordered <= mean).astype(float)  # of each stretch z[i : i + width], one width after the other
    for width in range(1, len(ordered)):
        low, high = ordered[:-width], ordered[width:]
        weight = np.divide(mean - low, high - low, out=np.zeros(len(low)), where=high > low).clip(0, 1)
        chances = weight * chances[:-1] + (1 - weight) * chances[1:]
    return float(chances[0])


def _reaches(values: NDArray[np.float64], share: float, alpha: float) -> bool:
    """Whether the bound is at least `share`. That is quicker to tell than the bound itself."""
    return _chance_below(np.sort(np.append(values, 0.0)), share) <= alpha


def people_needed(share: float, attempt: int = 1, misses: int = 0) -> int:
    """The fewest people with whom a pass is possible, if all but `misses` of them clear the rule."""
    count = misses + 1
    while special.betaincinv(count - misses, misses + 1, attempt_level(attempt)) < share:
        count += 1
    return count


def assess_population(shares: ArrayLike, share: float = 0.8, attempt: int = 1) -> PopulationAssessment:
    """Judges the claim that a fresh training works for at least `share` of new people.

    `shares` [people] holds, for each held-out person, the share of their trainings that cleared the rule.
    `attempt` counts the candidates that these people have judged, this one included.

    >>> found = assess_population([1] * 10)
    >>> found.status, found.more_needed
    ('provisional', 7)
    """
    values = _shares(shares)
    if not 0 < share < 1 or attempt < 1 or not len(values):
        raise AnalysisError(
            "It takes at least one person, a `share` between 0 and 1, and an `attempt` from 1."
        )
    alpha = attempt_level(attempt)
    bound = mean_lower_bound(values, alpha)
    mean = float(values.mean())
    if bound >= share:
        status, more = "pass", 0
    elif mean < share - 1e-12:
        status, more = "fail", None
    else:
        status, more = "provisional", _more_needed(values, share, attempt)
    return PopulationAssessment(
        status=status,
        counted=len(values),
        share=share,
        mean=mean,
        bound=bound,
        upper=1 - mean_lower_bound(1 - values, alpha),
        attempt=attempt,
        alpha=alpha,
        more_needed=more,
    )


def _more_needed(values: NDArray[np.float64], share: float, attempt: int) -> int | None:
    # Judging again is one more attempt, unless this one had too few people for any pass.
    if len(values) >= people_needed(share, attempt):
        attempt += 1

    def passes(added: int) -> bool:
        return _reaches(np.append(values, np.ones(added)), share, attempt_level(attempt))

    most = 16
    while most <= _MOST_MORE and not passes(most):
        most *= 2
    return bisect_left(range(most), True, key=passes) if most <= _MOST_MORE else None


def assess_scores(
    scores: Sequence[ArrayLike], share: float = 0.8, attempt: int = 1, lower_is_better: bool = False
) -> ScoreAssessment:
    """What can be claimed of new people, from the scores of each held-out person's trainings.

    >>> found = assess_scores([[0.60 + person / 100] for person in range(26)])
    >>> round(found.shown, 2), round(found.next_person, 2)
    (0.61, 0.64)
    """
    return assess_folds([[person] for person in scores], share, attempt, lower_is_better)


def assess_folds(
    folds: Sequence[Sequence[ArrayLike]], share: float, attempt: int = 1, lower_is_better: bool = False
) -> ScoreAssessment:
    """`assess_scores`, from the scores of each person of each fold. A fold counts as one value."""
    sign = -1 if lower_is_better else 1
    people = [sign * np.atleast_1d(np.asarray(person, dtype=float)) for fold in folds for person in fold]
    usable = all(person.ndim == 1 and len(person) and np.isfinite(person).all() for person in people)
    if not people or not usable or not 0 < share < 1 or attempt < 1:
        raise AnalysisError(
            "It takes at least one finite score for each person, a `share` between 0 and 1, and an `attempt` "
            "from 1."
        )
    fold_of_person = np.repeat(np.arange(len(folds)), [len(fold) for fold in folds])
    trainings = np.array([len(person) for person in people])
    fold_of_score = np.repeat(fold_of_person, trainings)
    weights = np.repeat(1 / trainings / np.bincount(fold_of_person)[fold_of_person], trainings)
    scores = np.concatenate(people)
    levels = np.unique(scores)

    def reaching(level: float) -> NDArray[np.float64]:
        """[folds]: the share of each one's trainings that score at least so much."""
        return np.bincount(fold_of_score, weights * (scores >= level), len(folds)).clip(max=1)

    def best(holds: Callable[[NDArray[np.float64]], bool]) -> float | None:
        count = bisect_left(levels.tolist(), True, key=lambda level: not holds(reaching(level)))
        return sign * float(levels[count - 1]) if count else None

    return ScoreAssessment(
        shown=best(lambda shares: _reaches(shares, share, attempt_level(attempt))),
        # One more fold stands for the worst possible score.
        next_person=best(lambda shares: bool(shares.sum() / (len(folds) + 1) >= share - 1e-12)),
    )


def compare_people(
    differences: ArrayLike, margin: float = 0.05, share: float = 0.8, comparisons: int = 1
) -> PairedPeople:
    """From each person's score under A less that under B. With several `comparisons`, each gets less α."""
    d = np.round(np.asarray(differences, dtype=float), 12)
    if (
        d.ndim != 1
        or not len(d)
        or not np.isfinite(d).all()
        or margin < 0
        or comparisons < 1
        or not 0 < share < 1
    ):
        raise AnalysisError(
            "It takes a number for each person, a margin from 0, a share between 0 and 1, and "
            "comparisons from 1."
        )
    a, b, a_near, b_near = (
        mean_lower_bound(wins, attempt_level(1) / comparisons)
        for wins in (d > 0, d < 0, d > -margin, d < margin)
    )
    return PairedPeople(
        better="a" if a >= 0.5 else "b" if b >= 0.5 else None,
        people=len(d),
        wins_a=int((d > 0).sum()),
        wins_b=int((d < 0).sum()),
        median_difference=float(np.median(d)),
        better_bound_a=a,
        better_bound_b=b,
        margin=margin,
        share=share,
        a_not_worse=a_near >= share,
        b_not_worse=b_near >= share,
        not_worse_bound_a=a_near,
        not_worse_bound_b=b_near,
    )


def _shares(values: ArrayLike) -> NDArray[np.float64]:
    array = np.asarray(values, dtype=np.float64)
    if array.ndim != 1 or not ((array >= 0) & (array <= 1)).all():
        raise AnalysisError("It takes one number between 0 and 1 for each person.")
    return array
