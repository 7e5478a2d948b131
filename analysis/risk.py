"""The risk of one training: tests, quantile bounds and the status of an ensemble's scores."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from .errors import AnalysisError
from .rule import Rule, decision_rule

Status = Literal["pass", "provisional", "fail"]
Scores = NDArray[np.float64]

WORST_FIRST: tuple[Status, ...] = ("fail", "provisional", "pass")
GUARDED = 59  # the fewest scores that bound a 5% quantile with 95% confidence


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """Tests and bounds are None unless the ensemble is whole. `reasons` says why it is not a pass."""

    status: Status
    n: int
    planned: int
    classes: int
    measure: str
    chance: float
    threshold: float
    median: float | None = None
    mean: float | None = None
    q05: float | None = None
    q05_lower_bound: float | None = None
    factor: float | None = None
    p_mean: float | None = None
    p_sign: float | None = None  # below n = 30 this is the test that counts
    share_above_chance: float | None = None
    share_lower_bound: float | None = None
    recall_threshold: float | None = None
    recall_lower_bound: float | None = None
    oops_q95: float | None = None
    oops_upper_bound: float | None = None
    oops_ceiling: float | None = None
    reasons: tuple[str, ...] = ()


def assess(
    scores: ArrayLike,
    classes: int,
    k: float | None = None,
    *,
    floor: float | None = None,
    recall: ArrayLike | None = None,
    recall_floor: float | None = None,
    oops: ArrayLike | None = None,
    trained: int | None = None,
    planned: int | None = None,
) -> Assessment:
    """Judges the scores [n] of one ensemble over `classes` present classes.

    `recall` and `oops` [n] add their guards; `oops` needs `trained`, the number of trained classes.
    `planned` is the declared size: while members are missing, it cannot pass.

    >>> assess([0.9] * 59, classes=8).status, assess([0.9] * 58, classes=8).status
    ('pass', 'provisional')
    """
    if oops is not None and trained is None:
        raise AnalysisError(
            "The ceiling of `oops` follows from the number of trained classes: pass `trained`."
        )
    if recall_floor is not None and recall is None:
        raise AnalysisError("`recall_floor` guards the members' recall: pass `recall`.")
    if oops is not None and trained == classes and np.any(oops):
        raise AnalysisError("`oops` is above 0, so classes were absent: `trained` must exceed `classes`.")
    if not np.size(scores) and planned is None:
        raise AnalysisError("There are no scores to assess.")
    rule = decision_rule(classes, trained=trained, k=k, floor=floor, recall_floor=recall_floor)
    return apply_rule(rule, scores, recall=recall, oops=oops, planned=planned)


def apply_rule(
    rule: Rule,
    scores: ArrayLike,
    *,
    recall: ArrayLike | None = None,
    oops: ArrayLike | None = None,
    planned: int | None = None,
) -> Assessment:
    values = _checked("scores", scores)
    n = len(values)
    planned = n if planned is None else planned
    if planned < n:
        raise AnalysisError(f"There are {n} scores, but only {planned} were planned.")
    recalls = None if recall is None else _checked("recall", recall, n)
    strays = None if oops is None or rule.oops_ceiling is None else _checked("oops", oops, n)
    whole = n == planned > 0
    figures: dict[str, float | None] = {}
    if n:
        q05 = float(np.quantile(values, 0.05))
        figures |= {"median": float(np.median(values)), "mean": float(values.mean()), "q05": q05}
        figures["factor"] = q05 / rule.chance if rule.chance else None
        figures["oops_q95"] = None if strays is None else float(np.quantile(strays, 0.95))
    if whole:
        above = int((values > rule.chance).sum())
        oops_bound = None if strays is None else quantile_lower_bound(-strays)
        figures |= {
            "q05_lower_bound": quantile_lower_bound(values),
            "p_mean": mean_test(values, rule.chance),
            "p_sign": sign_test(values, rule.chance),
            "share_above_chance": above / n,
            "share_lower_bound": share_lower_bound(above, n),
            "recall_lower_bound": None if recalls is None else quantile_lower_bound(recalls),
            "oops_upper_bound": None if oops_bound is None else abs(oops_bound),
        }
    status, reasons = _judge_whole(rule, figures, n) if whole else _judge_part(rule, values, strays, planned)
    return Assessment(
        status=status,
        n=n,
        planned=planned,
        classes=rule.classes,
        measure=rule.measure,
        chance=rule.chance,
        threshold=rule.threshold,
        recall_threshold=None if recalls is None else rule.recall_threshold,
        oops_ceiling=rule.oops_ceiling,
        reasons=tuple(reasons),
        **figures,
    )


def _judge_whole(rule: Rule, figures: dict[str, float | None], n: int) -> tuple[Status, list[str]]:
    def above(key: str, what: str, threshold: float) -> list[str]:
        if (value := figures[key]) is None or value > threshold:
            return []
        return ["{}, {}, is not above the threshold {}.".format(what, *_apart(value, threshold))]

    def below(key: str, what: str) -> list[str]:
        if (value := figures[key]) is None or value < (ceiling := rule.oops_ceiling or 0):
            return []
        return ["{}, {}, is not below its ceiling {}.".format(what, *_apart(value, ceiling))]

    failures = above("q05", "The 5% quantile", rule.threshold)
    failures += below("oops_q95", "Too many answers fall on absent classes: the 95% quantile of oops")
    if failures:
        return "fail", failures
    doubts = above("q05_lower_bound", "The lower bound of the 5% quantile", rule.threshold)
    doubts += above("recall_lower_bound", "The lower bound of recall's 5% quantile", rule.recall_threshold)
    doubts += below("oops_upper_bound", "The upper bound of oops")
    if figures["q05_lower_bound"] is None:
        doubts.append(f"{n} repeats cannot bound the 5% quantile; that takes {GUARDED}.")
    if rule.oops_ceiling is not None and figures["oops_q95"] is None:
        doubts.append("Trained classes are absent, but there is no oops to hold against its ceiling.")
    return ("provisional" if doubts else "pass"), doubts


def _apart(value: float, limit: float) -> tuple[str, str]:
    """With enough digits to show that they differ, where they do."""
    digits = next((digits for digits in range(3, 8) if round(value, digits) != round(limit, digits)), 3)
    return f"{value:.{digits}f}", f"{limit:.{digits}f}"


def _judge_part(rule: Rule, scores: Scores, oops: Scores | None, planned: int) -> tuple[Status, list[str]]:
    """Collapsed runs finish first, so a part says nothing of the quantile, unless failure is certain."""
    n, enough = len(scores), certain_failures(planned)
    if not planned:
        return "provisional", ["No repeats are declared."]
    if (low := int((scores <= rule.threshold).sum())) >= enough:
        return "fail", [
            f"Certain to fail after {n} of {planned} repeats: "
            f"{low} are not above the threshold {rule.threshold:.3f}."
        ]
    if oops is not None and (high := int((oops >= (rule.oops_ceiling or 0)).sum())) >= enough:
        return "fail", [
            f"Certain to fail after {n} of {planned} repeats: in {high}, oops is not below its ceiling."
        ]
    return "provisional", [f"{planned - n} of {planned} members are missing."]


def worst(statuses: Collection[str]) -> Status:
    return next(status for status in WORST_FIRST if status in statuses)


def certain_failures(n: int) -> int:
    """So many low members put the 5% quantile of n at or below the threshold, whatever the others score."""
    return -(-(n - 1) // 20) + 1


@cache
def bound_rank(n: int, level: float = 0.05, confidence: float = 0.95) -> int | None:
    """The largest r such that the r-th smallest of n scores lies below the quantile with that confidence."""
    at_least = special.bdtrc(np.arange(n), n, level)  # P(Binomial ≥ r) for r = 1..n, falling
    return int((at_least >= confidence).sum()) or None


def quantile_lower_bound(scores: ArrayLike, level: float = 0.05, confidence: float = 0.95) -> float | None:
    """It assumes nothing of the distribution. None where the scores are too few."""
    ordered = np.sort(np.asarray(scores, dtype=np.float64))
    rank = bound_rank(len(ordered), level, confidence)
    return None if rank is None else float(ordered[rank - 1])


def pass_probability(n: int, bad_share: float) -> float:
    """The chance that n repeats pass, if this share of trainings falls below the threshold."""
    rank = bound_rank(n)
    return 0.0 if rank is None else float(special.bdtr(rank - 1, n, bad_share))


def mean_test(scores: Scores, chance: float) -> float | None:
    """One-sided t-test of the mean against chance. Equal scores give 0 above chance, else 1."""
    if len(scores) < 2:
        return None
    if np.ptp(scores) == 0:
        return 0.0 if scores[0] > chance else 1.0
    t = (scores.mean() - chance) / (scores.std(ddof=1) / np.sqrt(len(scores)))
    return float(special.stdtr(len(scores) - 1, -t))


def sign_test(scores: Scores, chance: float) -> float:
    """Exact and one-sided. A score at chance counts against, which errs on the safe side."""
    above = int((scores > chance).sum())
    return float(special.bdtrc(above - 1, len(scores), 0.5)) if above else 1.0


def share_lower_bound(successes: int, n: int, confidence: float = 0.99) -> float:
    """The lower end of the two-sided Clopper–Pearson interval."""
    return float(special.betaincinv(successes, n - successes + 1, (1 - confidence) / 2)) if successes else 0.0


def low_mode(scores: Scores) -> int:
    """How many scores lie below a gap in the lower half that is wider than max(0.05, 3 × IQR)."""
    if len(scores) < 4:
        return 0
    ordered = np.sort(scores)
    lower, upper = np.quantile(ordered, [0.25, 0.75])
    wide = np.flatnonzero(np.diff(ordered[: (len(ordered) + 1) // 2]) > max(0.05, 3 * (upper - lower)))
    return int(wide[-1]) + 1 if wide.size else 0


def _checked(name: str, values: ArrayLike, n: int | None = None) -> Scores:
    array = np.asarray(values, dtype=np.float64)
    if array.ndim != 1 or (n is not None and len(array) != n):
        raise AnalysisError(
            f"`{name}` must hold one number for each member, but has the shape {array.shape}."
        )
    if (bad := array[~((array >= 0) & (array <= 1))]).size:
        raise AnalysisError(
            f"`{name}` must lie between 0 and 1, but holds {bad[0]}. A diverged run scores 0."
        )
    return array
