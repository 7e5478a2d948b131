"""The examples that a configuration makes of some recordings. Folds, scorings and `predict` share them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ...arrays import BoolArray, FloatArray, IntArray
from ...configuration import WindowSpec
from ...errors import InputError
from ..pieces import pieces, run_starts
from .cover import Cover
from .samples import Samples
from .sequences import Sequences
from .windows import Windows, cut_targets, cut_windows, spanned

_LONG = 4  # windows
_USUAL_TAIL = 0.2  # of a sequence may lie beyond its last window
_AT_ONCE = 2.0  # seconds


@dataclass(frozen=True)
class Reach:
    """How much of some recordings the scored examples hold, and how they lie to one another."""

    coverage: float  # the share of the labelled samples that lie in an example
    reached: FloatArray  # [recordings] the share of the labelled samples that examples hold or step over
    overlapping: int  # how many examples in a row share a sample
    step_seconds: float | None  # from one example to the next
    # Where the data say which examples there are, and these come in no steps:
    missed: IntArray | None = None  # [recordings, classes] those that have no window, and so no answer
    seconds: FloatArray | None = None  # [recordings] how long the labelled part of each lasts


@dataclass(frozen=True, eq=False)
class Missed:
    """Labelled examples that have no window, in the order of their recordings."""

    rows: IntArray  # the sample at which each falls, as it was recorded
    labels: IntArray
    targets: FloatArray | None


@dataclass(frozen=True, eq=False)
class Examples:
    """A table of examples. Each has an id, which is its first sample, a label, a recording and its times.

    This class cuts a window every `spec.step` samples, and each is an example. Another source of examples is
    a subclass that overrides `cut` and `reach`, and that `examples_of` picks. If an example has several
    windows, it overrides `units` and `combined` too.
    """

    samples: Samples
    sequences: Sequences
    spec: WindowSpec

    def cut(self, spec: WindowSpec) -> Windows:
        """All examples, labelled by the spec's rule or else -1."""
        if self.sequences.targets is not None:
            return cut_targets(self.sequences.bounds, self.sequences.targets, spec)
        return cut_windows(self.sequences.bounds, self.sequences.labels, spec)

    def reach(self, windows: Windows, recordings: BoolArray) -> Reach:
        """What these examples hold of these [recordings]."""
        spec = self.spec
        labelled = self.samples.class_counts.sum(axis=1)
        held = self._labelled_in(Cover.of(windows.starts, spec.length))
        reached = held
        if spec.step > spec.length:
            reached = self._labelled_in(spanned(self.sequences, windows.starts, spec))
        return Reach(
            coverage=min(1.0, float(held.sum() / max(1, labelled[recordings].sum()))),
            reached=(reached / np.maximum(1, labelled)).clip(max=1),
            overlapping=-(-spec.length // spec.step),
            step_seconds=self._step_seconds(windows.starts),
        )

    def missed(self, recordings: BoolArray) -> Missed:
        """The examples that `Reach.missed` counts in these [recordings]."""
        return Missed(np.zeros(0, int), np.zeros(0, int), np.zeros(0))

    def units(self, windows: Windows) -> IntArray:
        """[windows]: numbers the examples that they belong to, from 0 up. No split parts one."""
        return np.arange(len(windows))

    def heads(self, windows: Windows) -> Windows:
        """The first window of each example, which stands for it."""
        return windows[np.diff(self.units(windows), prepend=-1) > 0]

    def combined(
        self, windows: Windows, predicted: IntArray, probabilities: FloatArray | None
    ) -> tuple[IntArray, FloatArray | None]:
        """The class and the probabilities of each example, from those of its windows."""
        return predicted, probabilities

    @property
    def counts(self) -> Mapping[str, int]:
        """What was dropped or mended on the way from the samples, for `plan` and `predict`."""
        return self.sequences.counts

    def __str__(self) -> str:
        if self.spec.length == 1:
            return "a window for each row"
        return f"windows of {self.spec.length} samples, one every {self.spec.step}"

    def listing(self, answers: pd.DataFrame) -> pd.DataFrame:
        """The table of all examples, as `predict` gives it. `answers` has a row for each head of `every`.

        Examples that `are_rows` keep the order and the numbers of those.
        """
        table = pd.concat([self.table(self.heads(self.every)), answers], axis=1)
        if not self.are_rows or self.sequences.recorded is None:
            return table
        rows = self.samples.rows[self.sequences.recorded[self.every.starts]]
        return table.set_axis(rows).sort_index(kind="stable")

    @property
    def are_rows(self) -> bool:
        """Whether each is one row of the table."""
        return self.spec.length == 1

    def require_suited(self, continuous: bool) -> None:
        """Refuses data that cannot be trained on so. With `continuous`, activity records are decoded."""

    @cached_property
    def every(self) -> Windows:
        """All examples, labelled as for training. Those without a label have -1."""
        return self.cut(self.spec)

    @cached_property
    def labelled(self) -> Windows:
        """Those that can be trained on."""
        return self.every[self.every.labels >= 0]

    @cached_property
    def answered(self) -> Windows:
        """All examples, as a shipped model meets them: one that mixes labels has its commonest."""
        return self.cut(replace(self.spec, label="majority")) if self.spec.label == "pure" else self.every

    @cached_property
    def mixed_recordings(self) -> BoolArray:
        """[recordings]: those with examples that have a label only among the `answered` ones."""
        mixed = self.every[(self.every.labels < 0) & (self.answered.labels >= 0)]
        return self.recordings_of(mixed)

    @cached_property
    def stretches(self) -> tuple[IntArray, IntArray]:
        """[recordings, classes] each: the unbroken stretches of each class, and those that no example bears.

        A gap in time ends no stretch, so the scraps between gaps are no events of their own.
        """
        samples, sequences = self.samples, self.sequences
        if samples.targets is not None:  # its readings are no events
            none = np.zeros_like(samples.class_counts)
            return none, none
        starts = self._stretch_starts
        ends = np.append(starts[1:], len(sequences.labels))
        # A recording that left no sequence has lost at least one event of each of its classes.
        lost = ~np.isin(np.arange(len(samples.recordings)), sequences.recording)
        events = np.maximum((samples.class_counts > 0) & lost[:, None], self._dropped_stretches())
        unscored = events.copy()
        for code in range(len(samples.classes)):
            of_class = sequences.labels[starts] == code
            bearing = self.answered.starts[self.answered.labels == code]
            earliest = starts[of_class] - self.spec.length + 1
            borne = np.searchsorted(bearing, ends[of_class]) > np.searchsorted(bearing, earliest)
            recording = sequences.recording_at(starts[of_class])
            np.add.at(events[:, code], recording, 1)
            np.add.at(unscored[:, code], recording[~borne], 1)
        return events, unscored

    def _dropped_stretches(self) -> IntArray:
        """[recordings, classes]: those that could have filled half a window, and of which no row is left."""
        samples, sequences = self.samples, self.sequences
        kept = round(float(sequences.density @ np.diff(sequences.bounds)))
        if kept >= len(samples) or self.spec.length == 1 or sequences.recorded is None:
            return np.zeros_like(samples.class_counts)
        starts = samples.label_starts()
        is_dropped = (
            np.diff(starts, append=len(samples)) >= self.spec.length * np.median(sequences.density) / 2
        )
        for piece in pieces(len(sequences.recorded)):
            is_dropped[np.searchsorted(starts, sequences.recorded[piece], side="right") - 1] = False
        return samples.tally(samples.recording_at(starts[is_dropped]), samples.labels[starts[is_dropped]])

    @cached_property
    def cut_out(self) -> IntArray:
        """[recordings, classes]: the `stretches` that begin and end where the signal does."""
        sequences = self.sequences
        starts = self._stretch_starts
        ends = np.append(starts[1:], len(sequences.labels))
        starts = starts[np.isin(starts, sequences.bounds) & np.isin(ends, sequences.bounds)]
        return self.samples.tally(sequences.recording_at(starts), sequences.labels[starts])

    @cached_property
    def continued(self) -> IntArray:
        """[recordings, classes]: 1 where a stretch goes on at once in the same groups' next recording."""
        samples, sequences = self.samples, self.sequences
        is_first = np.diff(sequences.recording, prepend=-1) > 0
        first = sequences.bounds[:-1][is_first]
        last = np.append(first[1:], len(sequences.labels)) - 1
        recording = sequences.recording[is_first]
        groups = pd.factorize(pd.MultiIndex.from_frame(samples.recordings.assign(recording="")))[0][recording]
        order = np.lexsort((sequences.time[first], groups))
        before, after = order[:-1], order[1:]
        pause = sequences.time[first[after]] - sequences.time[last[before]]
        goes_on = (groups[before] == groups[after]) & (pause > 0) & (pause <= _AT_ONCE)
        goes_on &= sequences.labels[last[before]] == sequences.labels[first[after]]
        return samples.tally(recording[before[goes_on]], sequences.labels[last[before[goes_on]]])

    @cached_property
    def out_of_reach(self) -> FloatArray:
        """[recordings]: the labelled samples that no window holds, where gaps or missing values cost a
        recording most of them. One that is simply short has 0, and so do examples that count as missed."""
        reach = self.reach(self.every, np.ones(len(self.samples.recordings), dtype=bool))
        rows = np.array([span.stop - span.start for span in self.samples.spans()])
        is_long = rows >= _LONG * self.spec.length * np.median(self.sequences.density)
        is_lost = is_long & (reach.reached < 0.5) & (reach.missed is None)
        return is_lost * (1 - reach.reached) * self.samples.class_counts.sum(axis=1)

    @cached_property
    def windowless(self) -> FloatArray:
        """[recordings]: the labelled samples that were dropped, or whose sequence no window fits, or that
        lie far beyond their sequence's last window."""
        starts, sizes = self.sequences.bounds[:-1], np.diff(self.sequences.bounds)
        fits = sizes >= self.spec.length
        tails = (sizes - self.spec.length) % self.spec.step
        reached = sizes - (tails - (_USUAL_TAIL * sizes).astype(int)).clip(min=0)
        held = self._labelled_in(Cover.of(starts[fits], reached[fits]))
        return (self.samples.class_counts.sum(axis=1) - held).clip(min=0)

    @cached_property
    def _stretch_starts(self) -> IntArray:
        runs = self.sequences.runs.starts
        return runs[run_starts(self.sequences.labels[runs], self.sequences.recording_at(runs))]

    def require_some(self) -> None:
        """Refuses a window length that no sequence reaches."""
        if not len(self.every):
            raise InputError(
                f"window.length is {self.spec.length}, but the longest sequence of {self.samples.source} has "
                f"{np.diff(self.sequences.bounds).max()} samples. Shorten the window, "
                "or check data.rate, data.max_gap and data.time_unit."
            )

    def recording(self, windows: Windows) -> IntArray:
        """[examples]: each one's row in `samples.recordings`."""
        return self.sequences.recording_at(windows.starts)

    def recordings_of(self, windows: Windows) -> BoolArray:
        """[recordings]: those that have one of these examples."""
        return np.isin(np.arange(len(self.samples.recordings)), self.recording(windows))

    def within(self, windows: Windows, recordings: BoolArray) -> Windows:
        """Those of the examples that lie in these [recordings]."""
        return windows[recordings[self.recording(windows)]]

    def times(self, windows: Windows) -> tuple[FloatArray, FloatArray]:
        """[examples] each: the time of the first and of the last sample."""
        time = self.sequences.time
        return time[windows.starts], time[windows.starts + self.spec.length - 1]

    def table(self, windows: Windows) -> pd.DataFrame:
        """A row for each example: its groups, `start` and `end`, and its `label` if the data have any."""
        table = self.samples.recordings.iloc[self.recording(windows)].reset_index(drop=True)
        table["start"], table["end"] = self.times(windows)
        return self._with_truth(table, windows.labels, windows.targets)

    def _with_truth(self, table: pd.DataFrame, labels: IntArray, targets: FloatArray | None) -> pd.DataFrame:
        if not self.samples.classes:
            return table
        if targets is not None:
            return table.assign(target=targets)
        return table.assign(label=np.array([*self.samples.classes, None], dtype=object)[labels])

    def _labelled_in(self, inside: Cover) -> FloatArray:
        """[recordings]: how many of their labelled samples, as they were recorded, are inside."""
        sequences = self.sequences
        runs = sequences.runs
        held = inside.count(runs.starts, runs.sizes) * (sequences.labels[runs.starts] >= 0)
        counts = np.add.reduceat(held, np.searchsorted(runs.starts, sequences.bounds[:-1]))
        recorded = counts * sequences.weight
        return np.bincount(sequences.recording, recorded, len(self.samples.recordings)).astype(float)

    def _step_seconds(self, starts: IntArray) -> float | None:
        neighbours = (np.diff(starts) == self.spec.step) & (np.diff(self.sequences.containing(starts)) == 0)
        steps = np.diff(self.sequences.time[starts])[neighbours]
        if not len(steps) and self.spec.length > 1:  # each window stands alone, as in short clips
            spans = self.sequences.time[starts + self.spec.length - 1] - self.sequences.time[starts]
            steps = spans / (self.spec.length - 1) * min(self.spec.step, self.spec.length)
        if self.samples.time is None or not len(steps):
            return None
        # The rows of a table have no rule on gaps, so a mean would count the pauses between them.
        usual = np.median(steps) if self.spec.length == 1 else np.mean(steps)
        return max(0.0, float(usual))
