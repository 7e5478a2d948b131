"""Declares a study's support sets: whose they are, which sizes are tried, and what they leave to judge."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ...analysis import AnalysisError, Finding
from ...analysis.store import Declaration, DeclaredFold, DeclaredSupport, Groups, describe_groups
from ...analysis.verdict import person_rule
from ...common.columns import names_a_clock
from ...common.spellings import folded
from ...trainers import BoolArray, Configuration, listed
from ...trainers.data.checks import copy_concerns, refuse_excerpts
from ...trainers.data.signals import BLOCK, Examples, Missed, Samples, Windows
from ...trainers.data.splits import (
    Person,
    Timeline,
    group_fold,
    mostly_one_class,
    recorded_within,
    timelines,
    touching,
)
from ...trainers.recipes import adaptable
from ..config import ProtocolSpec, StudyConfig
from ..errors import ConfigError
from ..work import Dataset
from .declaring import as_findings
from .rules import rule_for
from .scorings import Target, target_of, targets

_FACTORS = (0.25, 0.5, 1, 2)  # of the declared size, on the curve
_SIDE = "support"  # the axis on which the guards see a support and the rest


@dataclass(frozen=True, eq=False)
class Wearer:
    """One person in one test set. Their support comes from the first campaign that has them."""

    name: str
    here: Timeline
    first: Timeline
    is_told: bool  # the model learns the classes or the targets of their support

    def taken(self, windows: Windows, support: Windows) -> BoolArray:
        """[windows]: those of the test set that cannot judge, since they touch this support or its bouts.

        A model that was told the class of a bout's beginning knows the rest of that bout. So the rest is
        judged only for a class that has no other bout, which `no_new_recording` then says.
        """
        if self.here is not self.first:
            return np.zeros(len(windows), dtype=bool)
        examples = self.here.examples
        taken = touching(windows, support, examples.spec.length)
        taken |= np.isin(windows.starts, self.here.beside(support).starts)
        if self.is_told:
            taken |= np.isin(windows.starts, self.here.in_bouts_of(support).starts)
        return taken

    def spared(self, missed: Missed, support: Windows) -> BoolArray:
        """[missed]: the examples without a window that would have been part of this support.

        They lie before its last example of their class, or in one of its recordings that judges nothing.
        """
        spared = np.zeros(len(missed.rows), dtype=bool)
        if self.here is not self.first or not len(spared):
            return spared
        examples = self.here.examples
        samples = examples.samples
        assert examples.sequences.recorded is not None
        recording = samples.recording_at(missed.rows)
        spared |= (examples.recordings_of(support) & ~examples.recordings_of(self.left(support)))[recording]
        clock = samples.rows if samples.time is None else samples.time
        rows = examples.sequences.recorded[support.starts]
        for row, own, label in zip(rows, examples.recording(support), support.labels, strict=True):
            is_before = (missed.rows < row) & (clock[missed.rows] <= clock[row])  # a clock may start again
            spared |= is_before & (recording == own) & (missed.labels == label)
        return spared

    def left(self, support: Windows) -> Windows:
        """Their labelled windows that judge."""
        labelled = self.here.windows[self.here.windows.labels >= 0]
        return labelled[~self.taken(labelled, support)]

    def told_classes(self, support: Windows) -> set[int]:
        """Those that are judged on nothing but the bout which this support has begun."""
        if self.here is not self.first or not self.is_told or support.targets is not None:
            return set()
        given = set(support.labels.tolist())
        judged = set(self.left(support).labels.tolist())
        return self.here.with_one_bout & given & judged


@dataclass(frozen=True, eq=False)
class Supports:
    """Finds the people of each test set, in the recordings that are at hand."""

    protocol: ProtocolSpec
    dataset: Dataset  # its later campaigns stand in the order of time
    configuration: Configuration
    _examples: dict[Samples, Examples] = field(default_factory=dict)
    _timelines: dict[tuple[Samples, tuple[str, ...]], dict[Person, Timeline]] = field(default_factory=dict)

    def examples_of(self, samples: Samples) -> Examples:
        """The configuration's, before any normalisation by subject. Each is made once."""
        if samples not in self._examples:
            self._examples[samples] = self.dataset.examples(self.configuration.before_support(), samples)
        return self._examples[samples]

    def targets(self, declaration: Declaration) -> Iterator[Target]:
        """All the test sets on which the candidate's members are adapted."""
        yield from targets(declaration, self.dataset.samples, self.dataset.later)
        thinned = declaration.population.thinned if declaration.population else ()
        yield from (
            target_of(fold, fold, self.dataset.samples) for fold in (*declaration.rotations, *thinned)
        )

    def wearers(self, target: Target) -> Iterator[Wearer]:
        """A person counts anew on each device, and on each other group that the fold holds out."""
        named = (self.protocol.population or "subject", "device", *target.fold.held_out)
        axes = tuple(axis for axis in dict.fromkeys(named) if axis in self.dataset.samples.recordings)
        for person, here in self._people(target.samples, axes).items():
            if (here.recordings & target.recordings).any() and (here.windows.labels >= 0).any():
                everywhere = (
                    self._people(samples, axes)
                    for samples in (self.dataset.samples, *self.dataset.later.values())
                )
                first = next(people[person] for people in everywhere if person in people)
                groups = target.samples.recordings.loc[here.recordings].iloc[0]
                name = describe_groups({axis: (groups[axis],) for axis in axes})
                yield Wearer(name, here, first, self._is_labelled)

    def declared(self, declaration: Declaration) -> Declaration:
        """With its support, and with rules for the classes that the supports leave to judge."""
        if not self.protocol.support:
            return declaration
        ((unit, size),) = self.protocol.support.items()
        at_hand = list(self.targets(declaration))
        wearers = {target: list(self.wearers(target)) for target in at_hand}
        everyone = [wearer for own in wearers.values() for wearer in own]
        support = DeclaredSupport(unit, size, labelled=self._is_labelled)
        if short := _short_of(everyone, unit, size):
            raise ConfigError(
                f"protocol.support takes {support.describe()} of each person, and leaves nothing to judge "
                f"of {listed(short, 6)}, or holds no whole example. Take another size, or leave them out of "
                "the data."
            )
        sizes = {size * factor if unit == "seconds" else math.ceil(size * factor) for factor in _FACTORS}
        first = [wearer for target, own in wearers.items() if not target.data.campaign for wearer in own]
        supports = (wearer.first.first(unit, size) for wearer in everyone)
        support = replace(
            support,
            sizes=tuple(sorted(n for n in sizes if not _short_of(first, unit, n))),
            classes=min((windows.class_count for windows in supports if windows), default=0),
        )
        left = {
            id(target.data): self._ruled(declaration, target, wearers[target], support) for target in at_hand
        }
        leaks = list(self._leaks(everyone, support))
        leaks += _unordered({wearer.first for wearer in everyone}, support, self.dataset.other_clocks)
        for judged in _by_claim(wearers):
            leaks += [*_within_bouts(judged, support), *_lost(judged, support)]
        declaration = declaration.with_sets(lambda data: left.get(id(data), data))
        return replace(
            declaration, support=support, findings=tuple(dict.fromkeys((*declaration.findings, *leaks)))
        )

    @cached_property
    def _is_labelled(self) -> bool:
        return adaptable(self.configuration).learns_from_support

    def _people(self, samples: Samples, axes: tuple[str, ...]) -> dict[Person, Timeline]:
        """`P01` of a later year is the `p1` of the first."""
        if lacking := [axis for axis in axes if axis not in samples.recordings]:
            raise ConfigError(f"A support is each {lacking[0]}'s own, but {samples.source} names none.")
        if (samples, axes) not in self._timelines:
            found = timelines(self.examples_of(samples), axes, self.protocol.campaign_order)
            spelt = {
                tuple(folded(group, zeros=True) for group in person): own for person, own in found.items()
            }
            if len(spelt) < len(found):
                raise ConfigError(f"Some of the {listed(axes)} are spelt nearly alike. See data.group_map.")
            self._timelines[samples, axes] = spelt
        return self._timelines[samples, axes]

    def _ruled(
        self, declaration: Declaration, target: Target, wearers: Sequence[Wearer], support: DeclaredSupport
    ) -> Any:
        """A class may lie wholly within a support. Then the rule is that for the classes which are left."""
        population = declaration.population
        is_stage = target.fold in declaration.stages

        def narrowed(data: Any, groups: Groups) -> Any:
            gone = _used_up(target.samples, groups, wearers, support)
            if data.rule is None or not gone & set(data.present):
                return data
            present = tuple(label for label in data.present if label not in gone)
            if not is_stage and population is not None:
                rule = person_rule(self.protocol.limits, present, target.fold.trained, population.by_label)
                return replace(data, present=present, rule=rule)
            try:
                return replace(
                    data, present=present, rule=rule_for(self.protocol, present, target.fold.trained, groups)
                )
            except AnalysisError as error:
                raise ConfigError(f"protocol.support takes all of {listed(sorted(gone))}. {error}") from error

        data = target.data
        if isinstance(data, DeclaredFold) and data.people and population:
            people = (narrowed(person, {population.axis: (person.name,)}) for person in data.people)
            return replace(data, people=tuple(people))
        return narrowed(data, data.groups)

    def _leaks(self, wearers: Iterable[Wearer], support: DeclaredSupport) -> Iterator[Finding]:
        """The guards of a split, between the supports and all that follows them."""
        inside: dict[Examples, BoolArray] = {}
        for timeline in {wearer.first for wearer in wearers}:
            windows = timeline.first(support.unit, support.size)
            assert windows is not None
            examples = timeline.examples
            inside[examples] = recorded_within(examples, windows) | inside.get(examples, False)
        for examples, is_support in inside.items():
            parted = examples.samples.parted(_SIDE, ("no", "yes"), is_support.view(np.int8))
            fold = replace(group_fold(parted, {_SIDE: ("no",)}, {}, 0), name="the support sets")
            refuse_excerpts(parted, [fold])
            for finding in as_findings(copy_concerns(parted, fold, examples.spec.length == 1)):
                yield replace(finding, text=f"Between a support and what it is judged on: {finding.text}")


def require_supportable(
    config: StudyConfig, samples: Samples, configurations: Iterable[Configuration]
) -> None:
    """Refuses a support that cannot apply, and a way to adapt that has no support."""
    protocol = config.protocol
    if not protocol.support:
        if any(configuration.train.adapt for configuration in configurations):
            raise ConfigError("train.adapt has no effect without protocol.support, such as {recordings: 2}.")
        return
    if protocol.measure == "segment_f1" or config.conformal.staged:
        raise ConfigError("protocol.support goes neither with segment_f1 nor with conformal.staged.")
    axis = protocol.population or "subject"
    if {"recording", BLOCK} & set(protocol.axes or ()) or len(samples.groups(axis)) < 2:
        raise ConfigError(f"protocol.support adapts to each held-out {axis}, and the study holds out none.")
    if "per_class" in protocol.support and samples.targets is not None:
        raise ConfigError("protocol.support counts per_class, but a target has no classes. Count examples.")
    uses_labels = [adaptable(configuration).learns_from_support for configuration in configurations]
    if any(uses_labels) and mostly_one_class(samples, axis):
        raise ConfigError(
            f"Nearly each {axis} has one class, so a labelled support would tell it to the model."
        )


def refuse_searched_adaptation(config: StudyConfig) -> None:
    """A search chooses by the scores before any adaptation. Development scores each idea after it."""
    if keys := [key for key in config.space if key.startswith("train.adapt")]:
        raise ConfigError(f"A search cannot choose {listed(keys)}. Compare them with `trueshift develop`.")


def _short_of(wearers: Iterable[Wearer], unit: str, size: float) -> list[str]:
    """Those who have too little for a support of this size and something after it."""
    supports = ((wearer, wearer.first.first(unit, size)) for wearer in wearers)
    return list(
        dict.fromkeys(wearer.name for wearer, own in supports if own is None or not len(wearer.left(own)))
    )


def _by_claim(wearers: dict[Target, list[Wearer]]) -> list[list[Wearer]]:
    """Each stage and campaign has a verdict of its own, so new recordings in one make up for no other."""
    claims = defaultdict(list)
    for target, own in wearers.items():
        claims[target.data.campaign, tuple(target.fold.held_out)] += own
    return list(claims.values())


def _unordered(
    people: Collection[Timeline], support: DeclaredSupport, other_clocks: Sequence[str]
) -> Iterator[Finding]:
    """Rows without a clock are taken in their order. A support from all over the time flatters the scores."""
    if support.labelled and sum(own.is_named_out_of_order for own in people) > len(people) / 2:
        yield Finding(
            "no_new_recording",
            "The recordings have no common clock, so a support goes by their names. But their rows stand in "
            "another order. Name a clock in data.columns.time, or number the recordings by their time.",
            case="names",
        )
    untimed = [own for own in people if own.examples.samples.time is None and own.examples.spec.length == 1]
    if not untimed:
        return
    by_rows = support.unit != "recordings"
    if by_rows:
        text = "The rows have no time, so each person's first rows are taken for their earliest."
        yield Finding("note", text)
    if not support.labelled:
        return
    contradicting = list(other_clocks) if by_rows else []
    for column, name in enumerate(untimed[0].examples.samples.channels):
        if names_a_clock(name) and np.mean([_steps_back(own, column, by_rows) for own in untimed]) > 0.5:
            contradicting.append(name)
    for name in contradicting:
        yield Finding(
            "no_new_recording",
            f"The rows are not in the order of {name}, so a support reaches into the time that it is "
            "judged on. Sort them by it, or name it in data.columns.time.",
            case=name,
        )


def _steps_back(timeline: Timeline, column: int, by_rows: bool) -> bool:
    """Whether a recording lies wholly before the last one, by this channel. Or, `by_rows`, a row in it."""
    samples = timeline.examples.samples
    recordings = dict.fromkeys(timeline.examples.recording(timeline.windows).tolist())
    clocks = [samples.values[samples.bounds[own] : samples.bounds[own + 1], column] for own in recordings]
    if by_rows and any((np.diff(clock) < 0).any() for clock in clocks):
        return True
    return any(later.max() < earlier.min() for earlier, later in pairwise(clocks))


def _within_bouts(wearers: Sequence[Wearer], support: DeclaredSupport) -> Iterator[Finding]:
    if told := _mostly_told(wearers, support):
        yield Finding(
            "no_new_recording",
            f"Most people have only one bout of {listed(told, 6)}, which gives both their support and the "
            "examples that judge it. A model can score by recognising that bout. Record each class again. "
            "Examples with neither a time nor a `recording` of their own count as one bout if their classes "
            "are in no order, since they may have been shuffled.",
        )


def _mostly_told(wearers: Sequence[Wearer], support: DeclaredSupport) -> list[str]:
    """The classes that are judged only on the support's own bout, for most of those who have them."""
    judged: Counter[str] = Counter()
    told: Counter[str] = Counter()
    for wearer in wearers:
        windows = wearer.first.first(support.unit, support.size)
        assert windows is not None
        classes = wearer.here.examples.samples.classes
        judged.update(classes[code] for code in np.unique(wearer.left(windows).labels))
        told.update(classes[code] for code in wearer.told_classes(windows))
    return sorted(label for label, count in told.items() if 2 * count > judged[label])


def _lost(wearers: Sequence[Wearer], support: DeclaredSupport) -> Iterator[Finding]:
    """A rare class may lie wholly within most people's supports, and would then hardly be judged."""
    having: Counter[str] = Counter()
    losing: Counter[str] = Counter()
    for wearer in wearers:
        samples = wearer.here.examples.samples
        having.update(samples.classes[code] for code in np.unique(wearer.here.windows.labels) if code >= 0)
        losing.update(_used_up(samples, {}, [wearer], support))
    for label, count in losing.items():
        if 2 * count > having[label]:
            yield Finding(
                "unscored_class",
                f"The support leaves no example of {label} to judge for {count} of the {having[label]} who "
                "have it. Take a smaller support, or record more of that class.",
                case=label,
            )


def _used_up(
    samples: Samples, groups: Groups, wearers: Sequence[Wearer], support: DeclaredSupport
) -> set[str]:
    """The classes that these groups have windows of, and none outside their supports."""
    had: set[int] = set()
    left: set[int] = set()
    for wearer in wearers:
        if all((wearer.here.recordings & samples.having(*item)).any() for item in groups.items()):
            windows = wearer.first.first(support.unit, support.size)
            assert windows is not None
            had.update(np.unique(wearer.here.windows.labels).tolist())
            left.update(np.unique(wearer.left(windows).labels).tolist())
    return {samples.classes[code] for code in had - left - {-1}}
