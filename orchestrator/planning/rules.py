"""The rule for each fold and later campaign, from the `protocol` keys."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...analysis.stats import Rule
from ...analysis.store import FALSE_ALARMS, Groups
from ...analysis.verdict import whole_rule
from ...common.spellings import plain
from ...trainers import listed
from ...trainers.data.clocks import DATED
from ...trainers.data.signals import Samples
from ...trainers.data.splits import Fold, tolerated_sets
from ..config import ProtocolSpec, StudyConfig
from ..errors import ConfigError

_NO_ACTIVITY = re.compile(
    r"background|bg|none|null(_?class)?|others?|nothing|unlabell?ed|unknown|rest|idle|0|no[nt]?(_.+)?"
)

_NO_GROUP = "block"


def rule_for(
    protocol: ProtocolSpec, present: Sequence[str], trained: Sequence[str], groups: Groups | None = None
) -> Rule:
    """For one split with these classes. With `protocol.each_group`, each of `groups` must clear it too."""
    rule = whole_rule(protocol.limits, present, trained)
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


def scored_for(protocol: ProtocolSpec, fold: Fold) -> Fold:
    """The fold, scored as the protocol's measures need it: on activity records, or with its probabilities."""
    decodes = protocol.measure == "segment_f1"
    return replace(fold, ranked=protocol.ranks, continuous=decodes, background=protocol.background)


def require_suited_rule(config: StudyConfig) -> None:
    """Refuses a rule for classes where a number is predicted, and the other way round."""
    protocol = config.protocol
    target = config.data.target
    if target is None:
        if keys := protocol.keys_for_a_target:
            raise ConfigError(f"{listed(keys)} needs a number to predict. Name it in data.columns.target.")
        return
    keys = list(protocol.keys_for_classes)
    if config.conformal.staged:
        keys.append("conformal.staged")
    if keys:
        raise ConfigError(f"{listed(keys)} cannot apply to {target}, a number without classes. Leave it out.")
    if protocol.ceiling is None:
        raise ConfigError(
            f"protocol.ceiling is not set. Give the largest {protocol.measure} that will do, in the units of "
            f"{target}."
        )


def require_known_classes(config: StudyConfig, samples: Samples) -> None:
    """Refuses a rule that names a class which the data lack, or leaves open which one is no activity."""
    protocol = config.protocol
    classes = samples.classes
    if protocol.background not in (None, config.data.background_class, *classes):
        raise ConfigError(
            f'protocol.background is "{protocol.background}", but the classes are {listed(classes)}.'
        )
    if protocol.measure == "segment_f1" and "protocol.background" not in config.values:
        for name in (name for name in classes if _NO_ACTIVITY.fullmatch(plain(name))):
            raise ConfigError(
                f'The class "{name}" may mean no activity. Its stretches would count as records, and raise '
                "segment_f1. Name it in protocol.background, or set that to null if it is an activity."
            )
    named = {wanted.label for wanted in protocol.requirements if wanted.label}
    if strangers := sorted(named - set(classes)):
        raise ConfigError(
            f"protocol.require names {listed(strangers)}, but the classes are {listed(classes)}."
        )


def require_known_hours(config: StudyConfig, samples: Samples) -> None:
    """A time column that counts the samples would give too many hours, and so too few alarms in each."""
    if all(wanted.measure != FALSE_ALARMS for wanted in config.protocol.requirements):
        return
    if samples.time is None or config.data.time_unit != "auto" or config.data.row_rate:
        return
    times = samples.time[:1000]
    if times[0] < DATED and not np.any(times % 1) and np.mean(np.diff(times) == 1) > 0.5:
        raise ConfigError(
            f"The time of {samples.source} goes up by 1 a row, and {FALSE_ALARMS} needs true hours. If those "
            "are seconds, set data.time_unit=s. If they number the samples, give their rate in data.row_rate."
        )


def neighbours_of(config: StudyConfig, classes: tuple[str, ...]) -> Groups | None:
    """For each class, those that count as a near miss."""
    declared = config.protocol.neighbours
    if config.builtin == "mine" and not (declared.order or declared.edges):
        return tolerated_sets(classes, (), config.simulation.edges, config.simulation.segment_of)
    return tolerated_sets(classes, declared.order, declared.edges, declared.segments)
