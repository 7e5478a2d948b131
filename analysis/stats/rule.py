"""The decision rule: what an ensemble must reach, given its classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ..errors import AnalysisError
from ..measures import RANKING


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
    over: Literal["each", "mean"] = "each"  # over people: it is asked of each one, or of their mean

    @property
    def name(self) -> str:
        """Of the figure that it is held against, such as `recall of fall on subject s3`."""
        name = self.measure
        if self.label is not None:
            name += f" of {self.label}"
        if self.group:
            name += " on {} {}".format(*self.group)
        return name

    @property
    def text(self) -> str:
        """Such as `recall of fall at least 0.9`."""
        if self.inclusive:
            side = "at most" if self.ceiling else "at least"
        else:
            side = "below" if self.ceiling else "above"
        mean = " in the mean" if self.over == "mean" else ""
        return f"{self.name} {side} {self.limit:.4g}{mean}"

    def met(self, value: Any) -> Any:
        """For a number, or for each of an array."""
        beyond = value < self.limit if self.ceiling else value > self.limit
        return beyond | (self.inclusive & (abs(value - self.limit) < 1e-12))

    def implies(self, other: "Requirement") -> bool:
        """Whether it asks for the same as the other, or for more."""
        stricter = self.limit <= other.limit if self.ceiling else self.limit >= other.limit
        return (self.name, self.ceiling, self.over) == (other.name, other.ceiling, other.over) and stricter


@dataclass(frozen=True)
class Rule:
    """All that an ensemble must reach on one data set. The first requirement is on the binding measure."""

    classes: int  # present in the scored data
    chance: float
    requirements: tuple[Requirement, ...]

    @property
    def measure(self) -> str:
        """The binding one."""
        return self.requirements[0].measure

    @property
    def threshold(self) -> float:
        """The limit on the binding measure."""
        return self.requirements[0].limit

    def limit(self, name: str) -> float | None:
        """Of the first requirement with this name."""
        return next((wanted.limit for wanted in self.requirements if wanted.name == name), None)

    def cleared_by(self, values: Mapping[str, float | None]) -> bool:
        """Whether one training, with these figures by name, meets every requirement that it has one for."""
        return all(missed.over == "mean" for missed in self.missed_by(values))

    def missed_by(self, values: Mapping[str, float | None]) -> list[Requirement]:
        """The requirements that one training misses, also those that only the mean over people must meet."""
        return [
            wanted
            for wanted in self.requirements
            if (value := values.get(wanted.name)) is not None and not wanted.met(value)
        ]

    def implies(self, other: "Rule") -> bool:
        """Whether it asks for all that the other does."""
        return all(any(own.implies(wanted) for own in self.requirements) for wanted in other.requirements)


def decision_rule(
    classes: int,
    *,
    trained: int | None = None,
    k: float | None = None,
    floor: float | None = None,
    recall_floor: float | None = None,
    measure: str = "precision_present",
) -> Rule:
    """The threshold is `floor`, else `k` times chance, else min(5 × chance, halfway from chance to 1).

    Under a measure of the ranking, these set that measure's threshold alone, and recall keeps its default.
    """
    if classes < 2:
        raise AnalysisError(
            f"A verdict needs two classes or more in the scored data, but there are {classes}."
        )
    if k is not None and floor is not None:
        raise AnalysisError(f"Both k ({k:g}) and floor ({floor:g}) declare the threshold. Keep one.")
    if trained is not None and trained < classes:
        raise AnalysisError(f"{classes} classes are present, but only {trained} were trained.")
    guessed_among = 2 if measure == "auroc" else classes  # it sets one window against one other
    threshold = _threshold(guessed_among, classes, k, "floor", floor)
    if recall_floor is not None or measure in RANKING:
        recall = _threshold(classes, classes, None, "recall_floor", recall_floor)
    else:
        recall = threshold
    requirements = [Requirement(measure, threshold), Requirement("recall_macro", recall, guard=True)]
    if trained is not None and trained > classes:  # half of what guessing would give
        requirements.append(Requirement("oops", (trained - classes) / trained / 2, ceiling=True))
    return Rule(classes, 1 / guessed_among, tuple(requirements))


def _threshold(guessed_among: int, classes: int, k: float | None, key: str, floor: float | None) -> float:
    chance = 1 / guessed_among
    if k is not None:
        if not 1 < k < guessed_among:
            raise AnalysisError(
                f"k is {k:g}, which with {classes} classes makes the threshold {k / guessed_among:.3g}. "
                f"It must lie between chance and 1: take k between 1 and {guessed_among}, or declare a floor."
            )
        return k / guessed_among
    if floor is None:
        return min(5 / guessed_among, (guessed_among + 1) / (2 * guessed_among))
    if not chance < floor < 1:
        raise AnalysisError(
            f"{key} is {floor:g}, but with {classes} classes it must lie between chance ({chance:.3g}) and 1."
        )
    return floor
