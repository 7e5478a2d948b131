"""The rule for each fold, person and later campaign, from the `protocol` keys."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from ...analysis import AnalysisError
from ...analysis.stats import MAJORITY, Requirement, Rule, decision_rule
from ...analysis.store import Groups
from ..config import ProtocolSpec

_NO_GROUP = "block"


def rule_for(
    protocol: ProtocolSpec, present: Sequence[str], trained: Sequence[str], groups: Groups | None = None
) -> Rule:
    """For data with these classes. With `protocol.each_group`, each of the `groups` must clear it alone
    too."""
    if protocol.measure == "segment_f1":
        # Missed and false records both lower F1, so it needs neither the recall guard nor that of oops.
        rule = Rule(
            decision_rule(len(present)).classes, 0.0, (Requirement(protocol.measure, protocol.floor or 0.0),)
        )
    else:
        limits = {"k": protocol.k, "floor": protocol.floor, "recall_floor": protocol.recall_floor}
        rule = decision_rule(len(present), trained=len(trained), measure=protocol.measure, **limits)
    shared = (*rule.requirements, *protocol.requirements)
    alone = [
        replace(one, group=(axis, group), guard=False)
        for axis, names in (groups or {}).items()
        if protocol.each_group and len(names) > 1 and axis != _NO_GROUP
        for group in names
        for one in shared
        if one.measure != "oops"  # its ceiling follows from the classes of all the groups
    ]
    return replace(rule, requirements=(*shared, *alone))


def person_rule(
    protocol: ProtocolSpec, present: Sequence[str], trained: Sequence[str], by_label: bool
) -> Rule:
    """For one person, who may have too few classes for the declared threshold to mean anything."""
    if by_label:
        own = (one for one in protocol.requirements if one.label in (None, *present) or one.ceiling)
        return Rule(1, 1 / len(trained), (Requirement(MAJORITY, 0.5), *own))
    with suppress(AnalysisError):
        return rule_for(protocol, present, trained)
    whole = rule_for(protocol, trained, trained)
    if len(present) > 1:  # a limit lies at or below their chance, or above 1: they get no lower one for that
        least = decision_rule(len(present)).threshold
        floor, recall_floor = (max(least, one.limit) for one in whole.requirements[:2])
        return rule_for(replace(protocol, k=None, floor=floor, recall_floor=recall_floor), present, trained)
    # With one class any answer on it is precise, so only recall tells.
    recall = Requirement("recall_macro", max(whole.threshold, whole.limit("recall_macro") or 0))
    return Rule(1, whole.chance, (recall, *protocol.requirements))
