"""The decision rule: what an ensemble must reach, given its classes."""

from dataclasses import dataclass
from typing import Any

from ..errors import AnalysisError


@dataclass(frozen=True)
class Requirement:
    """What 95% of trainings must reach on one measure: above `limit`, or with `ceiling` below it."""

    measure: str
    limit: float
    ceiling: bool = False
    guard: bool = False  # missing it withholds a pass, but is no failure

    def met(self, value: Any) -> Any:
        """For a number, or for each of an array."""
        return value < self.limit if self.ceiling else value > self.limit


@dataclass(frozen=True)
class Rule:
    """All that an ensemble must reach on one data set. The first requirement is on the binding measure."""

    classes: int  # present in the scored data
    chance: float
    requirements: tuple[Requirement, ...]

    @property
    def measure(self) -> str:
        return self.requirements[0].measure

    @property
    def threshold(self) -> float:
        return self.requirements[0].limit

    def limit(self, measure: str) -> float | None:
        return next((one.limit for one in self.requirements if one.measure == measure), None)


def decision_rule(
    classes: int,
    *,
    trained: int | None = None,
    k: float | None = None,
    floor: float | None = None,
    recall_floor: float | None = None,
) -> Rule:
    """The threshold is `floor`, else `k` times chance, else min(5 × chance, halfway from chance to 1)."""
    if classes < 2:
        raise AnalysisError(
            f"A verdict needs two classes or more in the scored data, but there are {classes}."
        )
    if k is not None and floor is not None:
        raise AnalysisError(f"Both k ({k:g}) and floor ({floor:g}) declare the threshold. Keep one.")
    chance, threshold = 1 / classes, min(5 / classes, (classes + 1) / (2 * classes))
    if k is not None:
        threshold = k / classes
        if not 1 < k < classes:
            raise AnalysisError(
                f"k is {k:g}, which with {classes} classes makes the threshold {threshold:.3g}. "
                f"It must lie between chance and 1: take k between 1 and {classes}, or declare a floor."
            )
    for name, value in (("floor", floor), ("recall_floor", recall_floor)):
        if value is not None and not chance < value < 1:
            raise AnalysisError(
                f"{name} is {value:g}, but with {classes} classes it "
                f"must lie between chance ({chance:.3g}) and 1."
            )
    threshold = threshold if floor is None else floor
    recall = threshold if recall_floor is None else recall_floor
    if trained is not None and trained < classes:
        raise AnalysisError(f"{classes} classes are present, but only {trained} were trained.")
    requirements = [
        Requirement("precision_present", threshold),
        Requirement("recall_macro", recall, guard=True),
    ]
    if trained is not None and trained > classes:  # half of what guessing would give
        requirements.append(Requirement("oops", (trained - classes) / trained / 2, ceiling=True))
    return Rule(classes, chance, tuple(requirements))
