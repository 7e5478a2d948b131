"""The decision rule: what an ensemble must reach, given its classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import AnalysisError

# Those that `protocol.measure` may bind; `Requirement.measure` may also be one of a single class.
BINDABLE = ("precision_present", "precision_macro", "recall_macro", "f1_macro", "accuracy")
OF_A_CLASS = ("precision", "recall", "f1", "false_alarms_per_hour")
MAJORITY = "majority_right"  # 1 where the commonest answer is the one class of the scored data, else 0


@dataclass(frozen=True)
class Requirement:
    """What a training must reach on one measure: above `limit`, or with `ceiling` below it."""

    measure: str
    limit: float
    ceiling: bool = False
    guard: bool = False  # missing it withholds a pass, but is no failure
    inclusive: bool = False  # the limit itself will do
    label: str | None = None  # the one class that it is about
    group: tuple[str, str] | None = None  # the axis, and the one group that it is about

    @property
    def name(self) -> str:
        """Of the figure that it is held against, such as `recall of fall on subject s3`."""
        of_class = "" if self.label is None else f" of {self.label}"
        return self.measure + of_class + (" on {} {}".format(*self.group) if self.group else "")

    def met(self, value: Any) -> Any:
        """For a number, or for each of an array."""
        beyond = value < self.limit if self.ceiling else value > self.limit
        return beyond | (self.inclusive & (abs(value - self.limit) < 1e-12))

    def implies(self, other: "Requirement") -> bool:
        """Whether it asks for the same as the other, or for more."""
        stricter = self.limit <= other.limit if self.ceiling else self.limit >= other.limit
        return (self.name, self.ceiling) == (other.name, other.ceiling) and stricter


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

    def limit(self, name: str) -> float | None:
        return next((one.limit for one in self.requirements if one.name == name), None)

    def cleared_by(self, values: Mapping[str, float | None]) -> bool:
        """Whether one training, with these figures by name, meets every requirement that it has one for."""
        return all(one.met(value) for one in self.requirements if (value := values.get(one.name)) is not None)

    def implies(self, other: "Rule") -> bool:
        return all(any(own.implies(one) for own in self.requirements) for one in other.requirements)


def decision_rule(
    classes: int,
    *,
    trained: int | None = None,
    k: float | None = None,
    floor: float | None = None,
    recall_floor: float | None = None,
    measure: str = "precision_present",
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
        Requirement(measure, threshold),
        Requirement("recall_macro", recall, guard=True),
    ]
    if trained is not None and trained > classes:  # half of what guessing would give
        requirements.append(Requirement("oops", (trained - classes) / trained / 2, ceiling=True))
    return Rule(classes, chance, tuple(requirements))
