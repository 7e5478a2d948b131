"""The other sources of examples: one for each event, for each window that came cut, or for each recording."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import BoolArray, FloatArray, IntArray
from ...configuration import WindowSpec
from ...errors import InputError, listed
from ..names import naturally
from ..pieces import pieces
from ..table import Cuts, Events
from .examples import Examples, Missed, Reach
from .samples import BLOCK, Samples
from .sequences import Sequences
from .windows import Windows


def examples_of(samples: Samples, sequences: Sequences, spec: WindowSpec) -> Examples:
    """The examples of these sequences, from the source that the spec asks for."""
    if samples.ids is not None:
        return IndexedExamples(samples, sequences, spec)
    if spec.before is not None:
        return EventExamples(samples, sequences, spec)
    if spec.pool:
        return PooledExamples(samples, sequences, spec)
    came_cut = samples.cuts is not None and samples.cuts.length == spec.length
    if spec.given and came_cut and sequences.events is not None:
        return CutExamples(samples, sequences, spec)
    return Examples(samples, sequences, spec)


@dataclass(frozen=True, eq=False)
class IndexedExamples(Examples):
    """One example for each row of an index. It has no signal, and its `start` is the number of its row."""

    def __str__(self) -> str:
        return "an example for each row of the index"

    def require_suited(self, continuous: bool) -> None:
        if continuous:
            raise InputError(
                "protocol.measure=segment_f1 needs times, and an index has none. Choose another."
            )


@dataclass(frozen=True, eq=False)
class _GivenExamples(Examples):
    """The data say which examples there are. One that gets no window is missed, and not left out."""

    @property
    def _given(self) -> tuple[IntArray, IntArray]:
        """The recording and the label of each example, with a window or without."""
        raise NotImplementedError

    @property
    def _targets(self) -> FloatArray | None:
        """[examples], where a number is predicted."""
        raise NotImplementedError

    @property
    def _rows(self) -> IntArray:
        """[examples]: the sample at which each falls or begins."""
        raise NotImplementedError

    @property
    def _has_window(self) -> BoolArray:
        """[examples]"""
        raise NotImplementedError

    def _given_table(self) -> pd.DataFrame:
        """A row for each example, with its groups and its times."""
        raise NotImplementedError

    def reach(self, windows: Windows, recordings: BoolArray) -> Reach:
        """A part of the recordings' examples, such as a random fifth, misses none."""
        recording, labels = self._given
        given = self.samples.tally(recording, labels)
        heads = self.heads(windows)
        held = self.samples.tally(self.recording(heads), heads.labels)
        missed = self.samples.tally(recording[~self._has_window], labels[~self._has_window])
        is_whole = bool((held + missed == given)[recordings].all())
        sequences = self.sequences
        seconds = sequences.time[sequences.bounds[1:] - 1] - sequences.time[sequences.bounds[:-1]]
        seconds = np.bincount(sequences.recording, seconds, len(given)).astype(float)
        unlabelled = np.bincount(recording[labels < 0], minlength=len(given))
        seconds *= 1 - unlabelled / np.maximum(1, unlabelled + given.sum(axis=1))  # those can raise no alarm
        sharing = np.searchsorted(heads.starts, heads.starts + self.spec.length) - np.arange(len(heads))
        return Reach(
            coverage=float(held.sum() / max(1, given[recordings].sum())),
            reached=held.sum(axis=1) / np.maximum(1, given.sum(axis=1)),
            overlapping=round(sharing.mean()) if len(heads) else 1,
            step_seconds=None,
            missed=missed if is_whole else np.zeros_like(missed),
            seconds=None if self.samples.time is None else seconds,
        )

    def missed(self, recordings: BoolArray) -> Missed:
        recording, labels = self._given
        chosen = np.flatnonzero(~self._has_window & (labels >= 0) & recordings[recording])
        chosen = chosen[np.lexsort((labels[chosen], recording[chosen]))]
        targets = None if self._targets is None else self._targets[chosen]
        return Missed(self._rows[chosen], labels[chosen], targets)

    def _windows(self, starts: IntArray, examples: IntArray) -> Windows:
        """Each of these windows, with the label and the target of its example."""
        targets = None if self._targets is None else self._targets[examples]
        return Windows(starts, self._given[1][examples], targets)

    @cached_property
    def stretches(self) -> tuple[IntArray, IntArray]:
        """None are passed over: an example without a window is scored, as a miss."""
        none = np.zeros_like(self.samples.class_counts)
        return none, none

    @cached_property
    def windowless(self) -> FloatArray:
        """None, for the same reason."""
        return np.zeros(len(self.samples.recordings))

    @property
    def are_rows(self) -> bool:
        """No, however short their windows are."""
        return False

    def listing(self, answers: pd.DataFrame) -> pd.DataFrame:
        """Those without a window have a row too, with no answer."""
        table = self._with_truth(self._given_table(), self._given[1], self._targets)
        return table.join(answers.set_axis(self._answered_rows()))

    def _answered_rows(self) -> IntArray:
        """The example of each head of `every`."""
        return np.flatnonzero(self._has_window)

    def require_suited(self, continuous: bool) -> None:
        if continuous:
            raise InputError("protocol.measure=segment_f1 needs a window every few samples. Choose another.")

    def _missed_counts(self, what: str) -> dict[str, int]:
        labels = self._given[1][~self._has_window]
        counts = np.bincount(labels + 1, minlength=len(self.samples.classes) + 1).tolist()
        kinds = [f"unlabelled {what}", *(f"{what} of class {name}" for name in self.samples.classes)]
        return {f"{kind} without a window": count for kind, count in zip(kinds, counts, strict=True) if count}


@dataclass(frozen=True, eq=False)
class EventExamples(_GivenExamples):
    """One window for each event. It begins `spec.before` samples before it, in the event's own sequence."""

    def __str__(self) -> str:
        return f"a window of {self.spec.length} samples for each event, from {self.spec.before} before it"

    def cut(self, spec: WindowSpec) -> Windows:
        """The windows of the events that have one, each with its event's label."""
        events = self._answered_rows()
        return self._windows(self._starts[events], events)

    def require_some(self) -> None:
        """Refuses a window that fits around no event."""
        if not len(self.every):
            raise InputError(
                f"No event of {self.samples.source} has room for a window of {self.spec.length} samples that "
                f"begins {self.spec.before} before it. Check window.length, window.before and data.max_gap."
            )

    @property
    def counts(self) -> Mapping[str, int]:
        """With the events, and by class those that have no window."""
        events = {"events": len(self._starts), "unlabelled events": int((self._given[1] < 0).sum())}
        return {**self.sequences.counts, **events, **self._missed_counts("events")}

    @cached_property
    def _starts(self) -> IntArray:
        """[events]: each one's window, or -1."""
        places = self.sequences.events
        if places is None:
            raise InputError(
                f"window.before is set, so each example is an event, but {self.samples.source} has none. "
                "Name them in data.events."
            )
        sequence = self.sequences.containing(places.clip(min=0))
        starts = places - (self.spec.before or 0)
        fits = starts >= self.sequences.bounds[sequence]
        fits &= starts + self.spec.length <= self.sequences.bounds[sequence + 1]
        return np.where(fits & (places >= 0), starts, -1)

    @property
    def _events(self) -> Events:
        assert self.samples.events is not None
        return self.samples.events

    @property
    def _given(self) -> tuple[IntArray, IntArray]:
        labels = self._events.label.set_categories(self.samples.classes).codes.astype(np.int32)
        return self.samples.recording_at(self._events.rows), labels

    @property
    def _targets(self) -> FloatArray | None:
        return self._events.targets

    @property
    def _rows(self) -> IntArray:
        return self._events.rows

    @property
    def _has_window(self) -> BoolArray:
        return self._starts >= 0

    def _answered_rows(self) -> IntArray:
        events = np.flatnonzero(self._has_window)
        return events[np.argsort(self._starts[events], kind="stable")]

    def _given_table(self) -> pd.DataFrame:
        table = self.samples.recordings.iloc[self._given[0]].reset_index(drop=True).assign(**self._names())
        start, end = self.times(self.every)
        return table.join(pd.DataFrame({"start": start, "end": end}, index=self._answered_rows()))

    def _names(self) -> dict[str, Any]:
        """The column that tells the examples apart."""
        events = self._events
        return {"event": self.samples.rows[events.rows] if self.samples.time is None else events.time}


@dataclass(frozen=True, eq=False)
class CutExamples(EventExamples):
    """The windows as they came, each with its own label, also where overlapping ones were joined."""

    def __str__(self) -> str:
        return f"the windows of {self.spec.length} samples as they were cut"

    def require_some(self) -> None:
        """Refuses data in which every window has a gap."""
        if not len(self.every):
            raise InputError(f"Every window of {self.samples.source} has a missing value or a gap in time.")

    @property
    def counts(self) -> Mapping[str, int]:
        """With those that have a missing value or a gap, by class."""
        return {**self.sequences.counts, **self._missed_counts("examples")}

    def listing(self, answers: pd.DataFrame) -> pd.DataFrame:
        """In the order of the windows' numbers, as an array has them."""
        table = super().listing(answers)
        if not table["window"].is_unique:
            return table
        order = pd.Index(table["window"]).get_indexer(naturally(table["window"]))
        return table.iloc[order].reset_index(drop=True)

    @property
    def _events(self) -> Cuts:
        assert self.samples.cuts is not None
        return self.samples.cuts

    def _names(self) -> dict[str, Any]:
        return {"window": np.asarray(self._events.name)}


@dataclass(frozen=True, eq=False)
class PooledExamples(_GivenExamples):
    """One example for each recording. A model learns from its windows, and their mean is its answer."""

    def __str__(self) -> str:
        return f"{super().__str__()}, pooled into one answer for each recording"

    def cut(self, spec: WindowSpec) -> Windows:
        """A window every `spec.step` samples and one at each sequence's end, with the recording's label."""
        bounds = self.sequences.bounds
        lasts = bounds[1:][np.diff(bounds) >= spec.length] - spec.length
        starts = np.union1d(super().cut(WindowSpec(spec.length, spec.step, "last")).starts, lasts)
        return self._windows(starts, self.sequences.recording_at(starts))

    def units(self, windows: Windows) -> IntArray:
        """The windows of one recording are one example."""
        return np.unique(self.recording(windows), return_inverse=True)[1]

    def combined(
        self, windows: Windows, predicted: IntArray, probabilities: FloatArray | None
    ) -> tuple[IntArray, FloatArray | None]:
        """The mean of each recording's probabilities. One with a window that has no answer has none."""
        firsts = np.flatnonzero(np.diff(self.units(windows), prepend=-1))
        answered = np.minimum.reduceat(predicted, firsts) >= 0
        if probabilities is None:  # as for a run without weights, or one that is always right
            return np.where(answered, predicted[firsts], -1).astype(predicted.dtype), None
        sums = np.add.reduceat(probabilities, firsts, dtype=np.float64)
        means = (sums / np.diff(firsts, append=len(windows))[:, None]).astype(probabilities.dtype)
        means[~answered] = 0
        return np.where(answered, means.argmax(axis=1), -1).astype(predicted.dtype), means

    def times(self, windows: Windows) -> tuple[FloatArray, FloatArray]:
        """[examples] each: the first and the last time of the recording."""
        first, last = self._spans
        recording = self.recording(windows)
        return first[recording], last[recording]

    @property
    def counts(self) -> Mapping[str, int]:
        """With the recordings that have no window, by class."""
        return {**self.sequences.counts, **self._missed_counts("recordings")}

    def require_suited(self, continuous: bool) -> None:
        """Each recording must have one label, and stay whole."""
        super().require_suited(continuous)
        samples = self.samples
        if mixed := np.flatnonzero((samples.class_counts > 0).sum(axis=1) > 1).tolist():
            raise InputError(
                f"window.pool gives one answer for each recording, but {listed(map(samples.name, mixed), 4)} "
                "hold several labels. Name each take in data.columns.recording."
            )
        if BLOCK in samples.recordings:
            raise InputError(
                "window.pool needs whole recordings, but there are too few, so blocks of them would be held "
                "out. Name the takes in data.columns.recording, or the people in data.columns.subject."
            )

    @cached_property
    def _given(self) -> tuple[IntArray, IntArray]:  # pyright: ignore[reportIncompatibleMethodOverride]
        counts = self.samples.class_counts
        labels = np.column_stack([np.zeros(len(counts), int), counts]).argmax(axis=1) - 1
        return np.arange(len(counts)), labels.astype(np.int32)

    @cached_property
    def _targets(self) -> FloatArray | None:  # pyright: ignore[reportIncompatibleMethodOverride]
        """The mean target of each recording."""
        targets = self.samples.targets
        if targets is None:
            return None
        bounds = self.samples.bounds
        means = []
        for piece in pieces(len(targets)):
            first, last = np.searchsorted(bounds, [piece.start, piece.stop])  # those that begin in the piece
            recording = np.repeat(np.arange(first, last), np.diff(bounds[first : last + 1]))
            means.append(pd.Series(targets[bounds[first] : bounds[last]]).groupby(recording).mean())
        return np.concatenate(means)

    @property
    def _rows(self) -> IntArray:
        return self.samples.bounds[:-1]

    @property
    def _has_window(self) -> BoolArray:
        return self.recordings_of(self.every)

    @cached_property
    def _spans(self) -> tuple[FloatArray, FloatArray]:
        samples = self.samples
        clock = samples.rows if samples.time is None else samples.time
        first = np.fmin.reduceat(clock, samples.bounds[:-1])
        last = np.fmax.reduceat(clock, samples.bounds[:-1])
        return first.astype(np.float64), last.astype(np.float64)

    def _given_table(self) -> pd.DataFrame:
        first, last = self._spans
        return self.samples.recordings.assign(start=first, end=last)
