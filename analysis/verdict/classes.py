"""The classes of a claim over people: how each is found, and the requirements with bounds of their own."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..stats import Requirement, Status, assess_population, attempt_level, mean_lower_bound, worst
from ..store import KNOWN_MEASURES, Finding, figure_for
from ..tables import score_text, share_text
from .cells import Cell, Members
from .columns import Column

Scored = Sequence[tuple[Cell, Members]]
_NEARLY = 1e-9  # a limit of 0 or 1 is taken as this much within, since no bound reaches those
GUESSED_RECORDS = 0.1  # stands for chance, which activity records do not have


@dataclass(frozen=True)
class ClassResult:
    """How one class is found. `recall` and `precision` are over all examples together."""

    label: str
    people: int  # who have it
    examples: int
    recall: float
    precision: float
    mean_recall: float  # of those people
    mean_recall_bound: float

    def columns(self) -> list[Column]:
        """Its row of the table of classes, without its label."""
        return [
            Column("people", "People", str(self.people)),
            Column("examples", "Examples", f"{self.examples:,}"),
            Column("recall", "Recall", score_text(self.recall)),
            Column("precision", "Precision", score_text(self.precision)),
            Column("mean recall", "Mean recall of its people", score_text(self.mean_recall)),
            Column("bound", "Lower bound of that mean", score_text(self.mean_recall_bound)),
        ]


@dataclass(frozen=True, kw_only=True)
class RequirementResult:
    """One requirement, over the people for whom it is defined.

    `mean` and `bound` are of the share of trainings that meet it, or with `over: mean` of its values.
    """

    name: str
    over: str
    limit: float
    people: int
    mean: float
    bound: float
    pooled: float | None  # over all examples together
    status: Status
    certain: bool  # a `fail` that more people would hardly overturn
    more_needed: int | None
    reasons: tuple[str, ...]


def fold_means(values: Iterable[tuple[Cell, float]]) -> list[float]:
    """One value for each fold, the mean of its cells'. People who share models are not independent."""
    folds: defaultdict[str, list[float]] = defaultdict(list)
    for cell, value in values:
        folds[cell.fold.split].append(value)
    return [float(np.mean(own)) for own in folds.values()]


def class_table(scored: Scored, attempt: int) -> tuple[ClassResult, ...]:
    """A row for each class that somebody has."""
    labels = dict.fromkeys(label for cell, _ in scored for label in cell.classes)
    counts: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros(3))
    recalls: defaultdict[str, list[tuple[Cell, float]]] = defaultdict(list)
    for cell, members in scored:
        scorings = [members.scoring(run) for run in members.runs]
        for label in labels:
            mean = np.mean([scoring.outcomes(label) for scoring in scorings], axis=0)
            counts[label] += mean
            if label in cell.classes:
                hits, misses = mean[:2]
                recalls[label].append((cell, hits / max(1, hits + misses)))
    rows = []
    for label in labels:
        hits, misses, false = counts[label]
        of_folds = fold_means(recalls[label])
        rows.append(
            ClassResult(
                label=label,
                people=len(recalls[label]),
                examples=round(hits + misses),
                recall=float(hits / (hits + misses)) if hits else 0.0,
                precision=float(hits / (hits + false)) if hits else 0.0,
                mean_recall=float(np.mean(of_folds)),
                mean_recall_bound=mean_lower_bound(of_folds, attempt_level(attempt)),
            )
        )
    return tuple(rows)


def guessed_classes(rows: Sequence[ClassResult], chance: float, whom: str) -> Iterator[Finding]:
    """A model that never gives a class can still clear the rule for all the people who lack it."""
    for row in rows:
        if row.mean_recall <= chance + 1e-12:
            yield Finding(
                "missed_on_class",
                f"The class {row.label} is found no more often than by guessing: its mean recall is "
                f"{score_text(row.mean_recall)} over the {whom} who have it ({row.people}), against "
                f"{score_text(chance)}.",
                case=row.label,
            )


def pooled_figure(wanted: Requirement, scored: Scored) -> float | None:
    """The requirement's figure over all the examples of all trainings together."""
    return figure_for(wanted, [members.scoring(run) for _, members in scored for run in members.runs])


def judge_requirement(
    wanted: Requirement, scored: Scored, share: float, attempt: int
) -> RequirementResult | None:
    """None where it is defined for nobody."""
    values = []
    for cell, members in scored:
        figures = [members.figure(run, wanted) for run in members.runs]
        if known := [figure for figure in figures if figure is not None]:
            of_trainings = known if wanted.over == "mean" else wanted.met(np.array(known))
            values.append((cell, float(np.mean(of_trainings))))
    if not values:
        return None
    # A bound is a lower one, so a mean that must stay below its limit is turned round.
    turned = wanted.over == "mean" and KNOWN_MEASURES[wanted.measure].lower_is_better
    claimed = wanted.limit if wanted.over == "mean" else share
    of_folds = np.array(fold_means(values))
    if turned:
        of_folds, claimed = 1 - of_folds, 1 - claimed
    assessed = assess_population(of_folds, float(np.clip(claimed, _NEARLY, 1 - _NEARLY)), attempt)
    mean, bound = (1 - assessed.mean, 1 - assessed.bound) if turned else (assessed.mean, assessed.bound)
    people = len({cell.name for cell, _ in values})
    reasons = []
    if assessed.status != "pass":
        reasons.append(_shortfall(wanted, people, mean, bound, share))
    pooled = pooled_figure(wanted, scored)
    missed_together = pooled is not None and not wanted.met(pooled)
    if missed_together:
        reasons.append(
            f"Over all examples together, {wanted.name} is {score_text(pooled)}, against a limit of "
            f"{wanted.limit:g}."
        )
    status = worst([assessed.status, "fail" if missed_together else "pass"])
    return RequirementResult(
        name=wanted.name,
        over=wanted.over,
        limit=wanted.limit,
        people=people,
        mean=mean,
        bound=bound,
        pooled=pooled,
        status=status,
        certain=missed_together or assessed.upper < assessed.share,
        more_needed=None if status == "fail" else assessed.more_needed,
        reasons=tuple(reasons),
    )


def _shortfall(wanted: Requirement, people: int, mean: float, bound: float, share: float) -> str:
    whom = f"Over the {people} for whom {wanted.name} is defined"
    if wanted.over == "mean":
        return (
            f"{whom}, its mean is {score_text(mean)} and the bound of that {score_text(bound)}, against a "
            f"limit of {wanted.limit:g}."
        )
    return (
        f"{whom}, {share_text(mean)} of the trainings met it. That shows {share_text(bound)}, and the claim "
        f"is {share_text(share)}."
    )
