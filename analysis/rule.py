"""The decision rule: what an ensemble must reach, given its classes."""

from dataclasses import dataclass

from .errors import AnalysisError


@dataclass(frozen=True)
class Rule:
    classes: int  # present in the scored data
    chance: float
    threshold: float
    recall_threshold: float
    oops_chance: float | None = None  # None where no trained class is absent
    oops_ceiling: float | None = None
    measure: str = "precision_present"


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
    if trained is None or trained == classes:
        return Rule(classes, chance, threshold, recall)
    absent = (trained - classes) / trained
    return Rule(classes, chance, threshold, recall, absent, absent / 2)
