"""The rule for each fold, person and later campaign, from the `protocol` keys."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from ...analysis import AnalysisError
from ...analysis.measures import RANKING
from ...analysis.stats import Requirement, Rule, decision_rule
from ...analysis.store import MAJORITY, Groups
from ...trainers import listed
from ...trainers.data.signals import Samples
from ...trainers.data.splits import Fold, tolerated_sets
from ..config import ProtocolSpec, StudyConfig
from ..errors import ConfigError

_NO_GROUP = "block"


def rule_for(
    protocol: ProtocolSpec, present: Sequence[str], trained: Sequence[str], groups: Groups | None = None
) -> Rule:
    """For one split with these classes. With `protocol.each_group`, each of `groups` must clear it too."""
    rule = _whole_rule(protocol, present, trained)
    # One split has no mean over people, so its own figure must meet such a requirement.
    shared = [replace(wanted, over="each") for wanted in rule.requirements]
    alone = []
    for axis, names in (groups or {}).items():
        if protocol.each_group and len(names) > 1 and axis != _NO_GROUP:
            alone += [
                replace(wanted, group=(axis, group), guard=False)
                for group in names
                for wanted in shared
                if wanted.measure != "oops"  # its ceiling follows from the classes of all the groups
            ]
    return replace(rule, requirements=(*shared, *alone))


def person_rule(
    protocol: ProtocolSpec, present: Sequence[str], trained: Sequence[str], by_label: bool
) -> Rule:
    """For one person, who may have too few classes for the declared threshold to mean anything."""
    if by_label:
        return _diagnosis_rule(protocol, trained)
    with suppress(AnalysisError):
        return _whole_rule(protocol, present, trained)
    usual = _whole_rule(protocol, trained, trained)
    recall_floor = usual.limit("recall_macro") or 0
    if len(present) > 1:  # a limit lies at or below their chance, or above 1: they get no lower one for that
        least = decision_rule(len(present), measure=protocol.measure)
        floor = max(least.threshold, usual.threshold)
        recall_floor = max(least.requirements[1].limit, usual.requirements[1].limit)
        return _whole_rule(
            replace(protocol, k=None, floor=floor, recall_floor=recall_floor), present, trained
        )
    # With one class any answer on it is precise, and there is nothing to rank. Only recall tells.
    if protocol.measure not in RANKING:
        recall_floor = max(usual.threshold, recall_floor)
    return Rule(1, usual.chance, (Requirement("recall_macro", recall_floor), *protocol.requirements))


def _whole_rule(protocol: ProtocolSpec, present: Sequence[str], trained: Sequence[str]) -> Rule:
    if protocol.measure == "segment_f1":
        # Missed and false records both lower F1, so it needs neither the recall guard nor that of oops.
        classes = decision_rule(len(present)).classes
        rule = Rule(classes, 0.0, (Requirement(protocol.measure, protocol.floor or 0.0),))
    else:
        rule = decision_rule(
            len(present),
            trained=len(trained),
            k=protocol.k,
            floor=protocol.floor,
            recall_floor=protocol.recall_floor,
            measure=protocol.measure,
        )
    return replace(rule, requirements=(*rule.requirements, *protocol.requirements))


def _diagnosis_rule(protocol: ProtocolSpec, trained: Sequence[str]) -> Rule:
    """The commonest answer must be right. A limit that the user set applies to the share of right answers."""
    chance = 1 / len(trained)
    requirements = [Requirement(MAJORITY, 0.5)]
    floors = (protocol.floor, protocol.recall_floor, protocol.k and protocol.k * chance)
    if any(floors):
        requirements.append(Requirement("accuracy", max(floor for floor in floors if floor)))
    return Rule(1, chance, (*requirements, *protocol.requirements))


def scored_for(protocol: ProtocolSpec, fold: Fold) -> Fold:
    """The fold, scored as the protocol's measures need it: on activity records, or with its probabilities."""
    decodes = protocol.measure == "segment_f1"
    return replace(fold, ranked=protocol.ranks, continuous=decodes, background=protocol.background)


def require_known_classes(protocol: ProtocolSpec, samples: Samples) -> None:
    """Refuses a rule that names a class which the data lack."""
    classes = samples.classes
    if protocol.background is not None and protocol.background not in classes:
        raise ConfigError(
            f'protocol.background is "{protocol.background}", but the classes are {listed(classes)}.'
        )
    named = {wanted.label for wanted in protocol.requirements if wanted.label}
    if strangers := sorted(named - set(classes)):
        raise ConfigError(
            f"protocol.require names {listed(strangers)}, but the classes are {listed(classes)}."
        )


def neighbours_of(config: StudyConfig, classes: tuple[str, ...]) -> Groups | None:
    """For each class, those that count as a near miss."""
    declared = config.protocol.neighbours
    if config.builtin == "mine" and not (declared.order or declared.edges):
        return tolerated_sets(classes, (), config.simulation.edges, config.simulation.segment_of)
    return tolerated_sets(classes, declared.order, declared.edges, declared.segments)
