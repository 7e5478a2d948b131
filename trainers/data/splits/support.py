"""Support sets: the first examples of one person, to which a model is adapted before it answers the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ...arrays import BoolArray, IntArray, rows_by_key
from ...errors import InputError
from ..clocks import DATED
from ..names import in_time_order
from ..signals import Cover, Examples, Samples, Windows
from .bouts import Clock, bouts_of, shared_clock
from .campaigns import CAMPAIGN

SUPPORT_UNITS = ("recordings", "seconds", "examples", "per_class")
_NEARLY_ALL = 0.9
_MOST_STEPS_BACK = 0.25  # a shuffle has half
Person = tuple[str, ...]  # their group on each axis that tells people and their devices apart


@dataclass(frozen=True, eq=False)
class Timeline:
    """One person's windows in the order of time, with or without a label."""

    examples: Examples
    recordings: BoolArray  # theirs
    windows: Windows

    def first(self, unit: str, size: float) -> Windows | None:
        """The windows of a support of this size, in the order of their samples. None if there are too few."""
        chosen = getattr(self, f"_first_{unit}")(size)
        if chosen is None or not chosen.any():
            return None
        return self.windows[np.flatnonzero(chosen)[np.argsort(self.windows.starts[chosen], kind="stable")]]

    @property
    def is_named_out_of_order(self) -> bool:
        """Whether its recordings go by their names, and one table has them in quite another order."""
        samples = self.examples.samples
        recordings = pd.unique(self.examples.recording(self.windows))
        is_dated = samples.time is not None and samples.time[samples.bounds[recordings[0]]] >= DATED
        if len(recordings) < 2 or is_dated or _order_by_clock(samples, recordings) is not None:
            return False
        return bool(np.mean(np.diff(samples.rows[samples.bounds[recordings]]) < 0) > _MOST_STEPS_BACK)

    @cached_property
    def with_one_bout(self) -> set[int]:
        """The classes that have next to nothing beyond their first bout."""
        classes = set()
        for label in np.unique(self.windows.labels[self.windows.labels >= 0]).tolist():
            bouts = self._bouts[self.windows.labels == label]
            if np.mean(bouts == bouts[0]) > _NEARLY_ALL:
                classes.add(label)
        return classes

    def in_bouts_of(self, support: Windows) -> Windows:
        """The windows of the bouts that this support has begun, but for the classes `with_one_bout`."""
        has_others = ~np.isin(self.windows.labels, [-1, *self.with_one_bout])
        begun = self._bouts[has_others & np.isin(self.windows.starts, support.starts)]
        return self.windows[np.isin(self._bouts, begun)]

    def beside(self, support: Windows) -> Windows:
        """The windows that another of their sensors recorded during this support."""
        if self._clock is None:
            return self.windows[np.arange(0)]
        start, end = self._clock(self.windows)
        begins, ends = map(np.sort, self._clock(support))
        return self.windows[np.searchsorted(begins, end, side="right") > np.searchsorted(ends, start)]

    @cached_property
    def _clock(self) -> Clock | None:
        return shared_clock(self.examples, self.windows)

    @cached_property
    def _bouts(self) -> IntArray:
        return bouts_of(self.examples, self.windows, self._clock)

    def _first_recordings(self, count: float) -> BoolArray | None:
        return self._up_to(self._recording_numbers, int(count))

    def _first_examples(self, count: float) -> BoolArray | None:
        return self._up_to(self._example_numbers, int(count))

    def _first_per_class(self, count: float) -> BoolArray:
        """A class that they have less of gives all that it has."""
        numbers = pd.Series(self._example_numbers).groupby(self.windows.labels).rank(method="dense")
        return (numbers.to_numpy() <= count) & (self.windows.labels >= 0)

    def _first_seconds(self, seconds: float) -> BoolArray | None:
        """The pauses between recordings do not count."""
        if self.examples.samples.time is None:
            raise InputError("protocol.support counts seconds, but the data have no clock. Count examples.")
        start, end = self.examples.times(self.windows)
        begins = np.diff(self._recording_numbers, prepend=-1) != 0
        steps = np.where(begins, end - start, np.diff(end, prepend=end[0]).clip(min=0))
        elapsed = np.cumsum(steps)
        # Windows stand a step apart, so a support that was cut at its very length ends that much earlier.
        lasts = elapsed[-1] + np.median(steps) + (end[0] - start[0]) / max(1, self.examples.spec.length - 1)
        return elapsed < seconds - 1e-6 if lasts >= seconds - 1e-6 else None

    def _up_to(self, numbers: IntArray, count: int) -> BoolArray | None:
        """All until `count` with a label have passed. Where nothing has a label, each counts."""
        labelled = self.windows.labels >= 0
        counted = np.unique(numbers[labelled] if labelled.any() else numbers)
        return numbers <= counted[count - 1] if len(counted) >= count else None

    @property
    def _recording_numbers(self) -> IntArray:
        return pd.factorize(self.examples.recording(self.windows))[0]

    @property
    def _example_numbers(self) -> IntArray:
        return pd.factorize(self.examples.units(self.windows))[0]


def timelines(
    examples: Examples, axes: Sequence[str], campaigns: Sequence[str] = ()
) -> dict[Person, Timeline]:
    """The timeline of each person who has a window. `campaigns` are those whose order is declared."""
    samples = examples.samples
    table = samples.recordings
    person_of = table.groupby(list(axes)).ngroup().to_numpy() if axes else np.zeros(len(table), int)
    every = examples.every
    recording = examples.recording(every)
    rank = np.zeros(len(table), int)
    for recordings in rows_by_key(person_of):
        rank[_in_time_order(samples, recordings, campaigns)] = np.arange(len(recordings))
    # The rows of a table may stand in any order. A signal's clock may have been reset.
    is_table = examples.spec.length == 1 and samples.time is not None
    order = np.lexsort((examples.times(every)[0] if is_table else every.starts, rank[recording]))
    by_person = {}
    for rows in rows_by_key(person_of[recording[order]]):
        first = recording[order[rows[0]]]
        person = tuple(str(table[axis].iloc[first]) for axis in axes)
        by_person[person] = Timeline(examples, person_of == person_of[first], every[order[rows]])
    return by_person


def touching(windows: Windows, support: Windows, length: int) -> BoolArray:
    """[windows]: those that share a sample with the support."""
    before = np.searchsorted(support.starts, windows.starts - length, side="right")
    return np.searchsorted(support.starts, windows.starts + length) > before


def compacted(examples: Examples, support: Windows) -> tuple[IntArray, Windows]:
    """The samples that the support holds, and its windows as they lie among those alone."""
    samples = np.unique(support.starts[:, None] + np.arange(examples.spec.length))
    return samples, replace(support, starts=np.searchsorted(samples, support.starts))


def recorded_within(examples: Examples, support: Windows) -> BoolArray:
    """[samples]: those, as they were recorded, from which the support's windows come."""
    samples = examples.samples
    if examples.spec.pool:
        return np.repeat(examples.recordings_of(support), np.diff(samples.bounds))
    clock = samples.rows if samples.time is None else samples.time
    inside = np.zeros(len(samples), dtype=bool)
    start, end = examples.times(support)
    recording = examples.recording(support)
    for windows in rows_by_key(recording):
        span = slice(*samples.bounds[recording[windows[0]] + np.arange(2)])
        begun = np.searchsorted(np.sort(start[windows]), clock[span], side="right")
        inside[span] = begun > np.searchsorted(np.sort(end[windows]), clock[span])
    # The time alone does not tell: a clock may start again with each trial, or stand still for some rows.
    assert examples.sequences.recorded is not None
    sources = examples.sequences.recorded[support.starts[:, None] + np.arange(examples.spec.length)]
    return inside & Cover.of(sources.min(axis=1), np.ptp(sources, axis=1) + 1).mask(len(samples))


def _in_time_order(samples: Samples, recordings: IntArray, declared: Sequence[str]) -> IntArray:
    """By their campaigns, and within one by the clock. Where each has a clock of its own, by their names."""
    if CAMPAIGN not in samples.recordings:
        return _by_clock(samples, recordings)
    campaign = samples.recordings[CAMPAIGN].to_numpy()[recordings]
    names = in_time_order(set(campaign), declared)
    return np.concatenate([_by_clock(samples, recordings[campaign == name]) for name in names])


def _by_clock(samples: Samples, recordings: IntArray) -> IntArray:
    order = _order_by_clock(samples, recordings)
    return recordings if order is None else recordings[order]


def _order_by_clock(samples: Samples, recordings: IntArray) -> IntArray | None:
    """None where they have none in common."""
    if samples.time is None:
        return None
    times = [samples.time[samples.bounds[number] : samples.bounds[number + 1]] for number in recordings]
    first, last = (np.array([end.reduce(time) for time in times]) for end in (np.fmin, np.fmax))
    order = np.argsort(first, kind="stable")
    restarts = first[order][1:] < ((first + last) / 2)[order][:-1]
    return None if 2 * restarts.sum() > len(restarts) else order
