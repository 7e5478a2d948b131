"""The risk of one training: tests, quantile bounds and the status of an ensemble's scores."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from ..errors import AnalysisError
from ..measures import ERRORS
from .rule import Requirement, Rule, decision_rule

Status = Literal["pass", "provisional", "fail"]
Scores = NDArray[np.float64]

WORST_FIRST: tuple[Status, ...] = ("fail", "provisional", "pass")
GUARDED = 59  # the fewest scores that bound a 5% quantile with 95% confidence


@dataclass(frozen=True)
class Check:
    """One requirement against an ensemble: the quantile on its bad side, and that quantile's 95% bound."""

    requirement: Requirement
    quantile: float | None = None
    bound: float | None = None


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
    q95: float | None = None  # this and the next stand for the two above where the measure is an error
    q95_upper_bound: float | None = None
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
    attempt: int = 1  # of this configuration on this held-out data; later ones need more confidence
    checks: tuple[Check, ...] = ()  # of every requirement, those above included
    reasons: tuple[str, ...] = ()

    @property
    def tail(self) -> float | None:
        """The score that one training in twenty is worse than."""
        return self.checks[0].quantile if self.checks else None

    @property
    def tail_bound(self) -> float | None:
        """Its bound, on which a pass rests."""
        return self.checks[0].bound if self.checks else None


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
    return apply_rule(rule, {rule.measure: scores, "recall_macro": recall, "oops": oops}, planned)


def apply_rule(
    rule: Rule, measured: Mapping[str, ArrayLike | None], planned: int | None = None, attempt: int = 1
) -> Assessment:
    """Judges an ensemble by its members' values [n] of each measure. `planned` is its declared size."""
    is_error = rule.measure in ERRORS
    scores = _checked("scores", measured[rule.measure], most=math.inf if is_error else 1)
    n = len(scores)
    planned = n if planned is None else planned
    if planned < n:
        raise AnalysisError(f"There are {n} scores, but only {planned} were planned.")
    values = {}
    for wanted in rule.requirements:
        if (of_members := measured.get(wanted.name)) is not None:
            most = math.inf if wanted.label or is_error else 1
            values[wanted] = _checked(wanted.name.removesuffix("_macro"), of_members, n, most)
    whole = n == planned > 0
    confidence = ensemble_confidence(attempt) if whole else None
    checks = [_check(wanted, values.get(wanted), confidence) for wanted in rule.requirements]
    figures = _tail_figures(rule, scores, checks[0])
    if whole and not is_error:  # an error has no level of chance
        figures |= _chance_figures(scores, rule.chance)
    recall, oops = (
        next((check for check in checks if check.requirement.name == name), None)
        for name in ("recall_macro", "oops")
    )
    status, reasons = _judge_whole(checks, n, attempt) if whole else _judge_part(values, n, planned)
    return Assessment(
        status=status,
        n=n,
        planned=planned,
        classes=rule.classes,
        measure=rule.measure,
        chance=rule.chance,
        threshold=rule.threshold,
        recall_threshold=None if measured.get("recall_macro") is None else rule.limit("recall_macro"),
        recall_lower_bound=recall.bound if recall else None,
        oops_q95=oops.quantile if oops else None,
        oops_upper_bound=oops.bound if oops else None,
        oops_ceiling=rule.limit("oops"),
        attempt=attempt,
        checks=tuple(checks),
        reasons=tuple(reasons),
        **figures,
    )


def assess_rows(
    rule: Rule, rows: Sequence[Mapping[str, float | None]], planned: int, attempt: int = 1
) -> Assessment:
    """`apply_rule`, from each member's figures by name. A figure that some member lacks is not there."""
    values: dict[str, Any] = {wanted.name: [row[wanted.name] for row in rows] for wanted in rule.requirements}
    complete = {name: of_members for name, of_members in values.items() if None not in of_members}
    return apply_rule(rule, complete, planned, attempt)


def _tail_figures(rule: Rule, scores: Scores, binding: Check) -> dict[str, Any]:
    """The fields of an `Assessment` that say where the scores lie."""
    if binding.quantile is None:
        return {}
    tail, bound = ("q95", "q95_upper_bound") if rule.measure in ERRORS else ("q05", "q05_lower_bound")
    return {
        tail: binding.quantile,
        bound: binding.bound,
        "median": float(np.median(scores)),
        "mean": float(scores.mean()),
        "factor": binding.quantile / rule.chance if rule.chance else None,
    }


def _chance_figures(scores: Scores, chance: float) -> dict[str, Any]:
    """The fields of an `Assessment` that test the scores against chance."""
    above = int((scores > chance).sum())
    return {
        "p_mean": mean_test(scores, chance),
        "p_sign": sign_test(scores, chance),
        "share_above_chance": above / len(scores),
        "share_lower_bound": share_lower_bound(above, len(scores)),
    }


def _check(requirement: Requirement, values: Scores | None, confidence: float | None) -> Check:
    if values is None or not len(values):
        return Check(requirement)
    bound = confidence and quantile_lower_bound(-values if requirement.ceiling else values, 0.05, confidence)
    quantile = float(np.quantile(values, 0.95 if requirement.ceiling else 0.05))
    return Check(requirement, quantile, None if bound is None else abs(bound))


def _judge_whole(checks: list[Check], n: int, attempt: int) -> tuple[Status, list[str]]:
    failures, doubts = [], []
    for check in checks:
        wanted = check.requirement
        quantile = "95% quantile" if wanted.ceiling else "5% quantile"
        if check is not checks[0]:
            quantile += f" of {wanted.name}"
        if check.quantile is None:
            if not wanted.guard:
                doubts.append(f"There is no {wanted.name} to hold against its limit.")
        elif not (wanted.guard or wanted.met(check.quantile)):
            failures.append(_missed(f"The {quantile}", check.quantile, wanted))
        elif check.bound is not None and not wanted.met(check.bound):
            side = "upper" if wanted.ceiling else "lower"
            doubts.append(_missed(f"The {side} bound of the {quantile}", check.bound, wanted))
    if checks[0].bound is None:
        tail = "95%" if checks[0].requirement.ceiling else "5%"
        again = f" at attempt {attempt} on this held-out data" if attempt > 1 else ""
        doubts.append(
            f"{n} repeats cannot bound the {tail} quantile; that takes {repeats_needed(attempt)}{again}."
        )
    if failures:
        return "fail", failures
    return "provisional" if doubts else "pass", doubts


def _missed(what: str, value: float, wanted: Requirement) -> str:
    """With enough digits to show that the two differ, where they do."""
    digits = next((n for n in range(3, 8) if round(value, n) != round(wanted.limit, n)), 3)
    return f"{what}, {value:.{digits}f}, is not {_good_side(wanted)} {wanted.limit:.{digits}f}."


def _good_side(wanted: Requirement) -> str:
    return "below its ceiling" if wanted.ceiling else "above the threshold"


def _judge_part(values: Mapping[Requirement, Scores], n: int, planned: int) -> tuple[Status, list[str]]:
    """Collapsed runs finish first, so a part says nothing of the quantile, unless failure is certain."""
    if not planned:
        return "provisional", ["No repeats are declared."]
    for wanted, of_members in values.items():
        bad = int((~wanted.met(of_members)).sum())
        if not wanted.guard and bad >= certain_failures(planned):
            return "fail", [
                f"Certain to fail after {n} of {planned} repeats: in {bad}, {wanted.name} is not "
                f"{_good_side(wanted)} {wanted.limit:.3f}."
            ]
    return "provisional", [f"{planned - n} of {planned} members are missing."]


def worst(statuses: Collection[str]) -> Status:
    """`fail` before `provisional` before `pass`."""
    return next(status for status in WORST_FIRST if status in statuses)


def attempt_level(attempt: int) -> float:
    """The α that the j-th attempt on the same data may spend. Over all attempts they sum to 0.05."""
    return 0.05 / (attempt * (attempt + 1))


def ensemble_confidence(attempt: int) -> float:
    """With which an ensemble's quantile is bounded: 95% at first, and more from the second attempt on."""
    return 0.95 if attempt == 1 else 1 - attempt_level(attempt)


def repeats_needed(attempt: int) -> int:
    """The fewest that can bound the 5% quantile: 59, then 94, 107 and so on."""
    return math.ceil(math.log(1 - ensemble_confidence(attempt)) / math.log(0.95))


def sampling_bound(score: float, counts: Sequence[int]) -> float:
    """The 95% Clopper–Pearson lower bound of a mean over classes, which have so many independent examples.

    Such a mean varies as a share of K² / Σ(1 / n) trials does, so the rarest class counts most.
    """
    trials = len(counts) ** 2 / sum(1 / count for count in counts) if counts else 0
    hits = score * trials
    return float(special.betaincinv(hits, (1 - score) * trials + 1, 0.05)) if hits else 0.0


def rate_bound(rate: float, hours: float) -> float:
    """The 95% Poisson upper bound of a rate per hour that was seen over so many hours."""
    return float(special.gammaincinv(rate * hours + 1, 0.95)) / hours


def certain_failures(n: int) -> int:
    """So many low members put the 5% quantile of n at or below the threshold, whatever the others score."""
    return math.ceil((n - 1) / 20) + 1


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


def pass_probability(n: int, bad_share: float, attempt: int = 1) -> float:
    """The chance that n repeats pass, if this share of trainings falls below the threshold."""
    rank = bound_rank(n, 0.05, ensemble_confidence(attempt))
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


def _checked(name: str, values: ArrayLike | None, n: int | None = None, most: float = 1) -> Scores:
    array = np.asarray(values, dtype=np.float64)
    if array.ndim != 1 or (n is not None and len(array) != n):
        raise AnalysisError(
            f"`{name}` must hold one number for each member, but has the shape {array.shape}."
        )
    if (bad := array[~((array >= 0) & (array <= most))]).size:
        raise AnalysisError(
            f"`{name}` must lie between 0 and 1, but holds {bad[0]}. A diverged run scores 0."
        )
    return array
