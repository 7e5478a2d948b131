"""The rule for a test set or a person, from the limits that were asked for."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import pandas as pd

from ..errors import AnalysisError
from ..measures import ERRORS, RANKING
from ..stats import BINDING, Requirement, Rule, decision_rule
from ..store import MAJORITY


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Those of the `protocol` keys that make a rule."""

    measure: str = BINDING
    k: float | None = None
    floor: float | None = None
    recall_floor: float | None = None
    ceiling: float | None = None
    requirements: tuple[Requirement, ...] = ()


def default_measure(ceiling: float | None) -> str:
    """The one that binds unless another is named. Only a number to predict has a ceiling."""
    return BINDING if ceiling is None else "mae"


def is_diagnosis(has_class: pd.DataFrame) -> bool:
    """Whether a class is a trait of a person: most people have one, and so do most who have any one class.

    A class that comes and goes, such as a fall, is none, however few people have it. Its examples must be
    told from the same person's others, so no vote over them can stand for the answer.
    `has_class` is [people, classes].
    """
    classes = has_class.sum(axis=1)
    alone = has_class[classes == 1].sum()
    beside_another = has_class[classes > 1].sum()
    is_trait = (alone > beside_another)[has_class.any()]
    return bool((classes == 1).sum() > (classes > 1).sum() and is_trait.all())


def person_rule(limits: Limits, present: Sequence[str], trained: Sequence[str], by_label: bool) -> Rule:
    """For one person, who may have too few classes for the declared threshold to mean anything."""
    if by_label:
        return _diagnosis_rule(limits, trained)
    with suppress(AnalysisError):
        return whole_rule(limits, present, trained)
    usual = whole_rule(limits, trained, trained)
    recall_floor = usual.limit("recall_macro") or 0
    if len(present) > 1:  # a limit lies at or below their chance, or above 1: they get no lower one for that
        least = decision_rule(len(present), measure=limits.measure)
        floor = max(least.threshold, usual.threshold)
        recall_floor = max(least.requirements[1].limit, usual.requirements[1].limit)
        return whole_rule(replace(limits, k=None, floor=floor, recall_floor=recall_floor), present, trained)
    # With one class any answer on it is precise, and there is nothing to rank. Only recall tells.
    if limits.measure not in RANKING:
        recall_floor = max(usual.threshold, recall_floor)
    return Rule(1, usual.chance, (Requirement("recall_macro", recall_floor), *limits.requirements))


def whole_rule(limits: Limits, present: Sequence[str], trained: Sequence[str]) -> Rule:
    """For a test set with these classes."""
    if limits.measure in ERRORS:
        rule = Rule(1, 0.0, (Requirement(limits.measure, limits.ceiling or 0.0, ceiling=True),))
    elif limits.measure == "segment_f1":
        # Missed and false records both lower F1, so it needs neither the recall guard nor that of oops.
        classes = decision_rule(len(present)).classes
        rule = Rule(classes, 0.0, (Requirement(limits.measure, limits.floor or 0.0),))
    else:
        rule = decision_rule(
            len(present),
            trained=len(trained),
            k=limits.k,
            floor=limits.floor,
            recall_floor=limits.recall_floor,
            measure=limits.measure,
        )
    return replace(rule, requirements=(*rule.requirements, *limits.requirements))


def _diagnosis_rule(limits: Limits, trained: Sequence[str]) -> Rule:
    """The commonest answer must be right. A limit that the user set applies to the share of right answers."""
    chance = 1 / len(trained)
    requirements = [Requirement(MAJORITY, 0.5)]
    floors = (limits.floor, limits.recall_floor, limits.k and limits.k * chance)
    if any(floors):
        requirements.append(Requirement("accuracy", max(floor for floor in floors if floor)))
    return Rule(1, chance, (*requirements, *limits.requirements))
