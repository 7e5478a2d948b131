"""The samples of a data set, gathered by recording. No row is dropped yet."""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...arrays import BoolArray, FloatArray, IntArray, rows_by_key
from ..cache import Cache, cache_of
from ..clocks import as_recorded
from ..names import naturally
from ..pieces import Ranges, pieces, piled, run_starts, taken, used_codes
from ..remembering import Traced, remembered
from ..table import Cuts, Events, Table

BLOCK = "block"
_BLOCKS = 5


@dataclass(frozen=True, eq=False)
class Samples(Traced):
    """A recording, here, is all the rows that agree on every group column. Recordings stand in the order
    of their names, whatever the order of the files; within one, the rows keep their order."""

    source: str
    channels: tuple[str, ...]
    values: FloatArray  # [N, channels]
    time: FloatArray | None  # [N] seconds
    rows: IntArray  # [N] each sample's row in the table
    classes: tuple[str, ...]
    labels: IntArray  # [N] into `classes`; -1 where unlabelled
    recordings: pd.DataFrame  # a row of text for each recording: its groups
    bounds: IntArray  # recording r is the samples bounds[r]:bounds[r + 1]
    others: Mapping[str, pd.Categorical] = field(default_factory=dict)  # the table's, so they go by `rows`
    events: Events | None = None  # in order; their `rows` are samples
    cuts: Cuts | None = None  # likewise
    ids: NDArray[np.object_] | None = None  # an index's, so they go by `rows`
    targets: FloatArray | None = None  # [N] the number to predict; NaN where the label is -1
    model_rate: float | None = None  # Hz at which the models that answer these were trained, if at another

    @staticmethod
    @remembered("Sorting the samples by recording")
    def of(table: Table) -> "Samples":
        cache = cache_of(table.values)
        size = len(table.values)
        classes, labels = _classes(table.label.categories, table.label.codes, table.events, cache)
        rows = piled((np.arange(piece.start, piece.stop) for piece in pieces(size)), cache)
        ungrouped = Samples(
            table.source,
            table.channels,
            table.values,
            table.time,
            rows,
            classes,
            labels,
            pd.DataFrame(),
            np.array([0, size]),
            table.others,
            None if table.events is None else table.events.among(rows),
            None if table.cuts is None else table.cuts.among(rows),
            table.ids,
            table.targets,
        )
        columns = {str(axis): table.group(str(axis)) for axis in table.groups}
        starts = run_starts(*(column.codes for column in columns.values()))
        groups = {axis: _coded(column.categories, column.codes[starts]) for axis, column in columns.items()}
        return ungrouped._grouped(groups, starts)

    def __len__(self) -> int:
        return len(self.labels)

    def spans(self) -> Iterator[slice]:
        return map(slice, self.bounds[:-1], self.bounds[1:])

    def groups(self, axis: str) -> list[str]:
        return list(self._axes[axis][0]) if axis in self.recordings else []

    def having(self, axis: str, groups: Collection[str]) -> BoolArray:
        """[recordings]"""
        code_of, codes = self._axes[axis]
        wanted = np.zeros(len(code_of), bool)
        wanted[[code_of[group] for group in groups if group in code_of]] = True
        return wanted[codes]

    @cached_property
    def _axes(self) -> dict[str, tuple[dict[str, int], IntArray]]:
        """By axis: the code of each group, in their natural order, and that of each recording."""
        axes = {}
        for axis, column in self.recordings.items():
            groups = column.tolist()
            code_of = {group: code for code, group in enumerate(naturally(groups))}
            axes[str(axis)] = (code_of, np.array([code_of[group] for group in groups], dtype=np.int64))
        return axes

    def name(self, recording: int) -> str:
        groups = self.recordings.iloc[recording]
        others = ", ".join(f"{axis} {group}" for axis, group in groups.items() if axis != "recording")
        return f"{groups['recording']} ({others})" if others else str(groups["recording"])

    @cached_property
    def class_counts(self) -> IntArray:
        """[recordings, classes]: the labelled samples, or events. Class inventories come from here, not from
        windows."""
        if self.events is not None:
            return self.tally(self.recording_at(self.events.rows), self.event_labels)
        starts = self.label_starts()
        return self.tally(self.recording_at(starts), self.labels[starts], np.diff(starts, append=len(self)))

    def label_starts(self) -> IntArray:
        """The first sample of each run of one label within a recording."""
        return np.union1d(run_starts(self.labels), self.bounds[:-1])

    @cached_property
    def event_labels(self) -> IntArray:
        """[events] into `classes`; -1 where unlabelled."""
        assert self.events is not None
        return self.events.label.set_categories(self.classes).codes.astype(np.int32)

    def recording_at(self, samples: IntArray) -> IntArray:
        """The recording of each of these samples."""
        return np.searchsorted(self.bounds, samples, side="right") - 1

    def tally(self, recordings: IntArray, labels: IntArray, times: IntArray | None = None) -> IntArray:
        """[recordings, classes]: counts things by their recording and their label, unless that is -1."""
        width = len(self.classes) + 1
        cells = recordings * width + labels + 1
        counts = np.bincount(cells, times, minlength=len(self.recordings) * width)
        return counts.astype(np.int64).reshape(-1, width)[:, 1:]

    @property
    def fewest_classes(self) -> int:
        """That a side needs, to be trained or judged on. A target is a single one."""
        return 2 if self.targets is None else 1

    def inventory(self, recordings: BoolArray) -> tuple[str, ...]:
        return tuple(self.classes[code] for code in np.flatnonzero(self.class_counts[recordings].sum(axis=0)))

    def labelled(self, recordings: BoolArray) -> dict[str, int]:
        """The `class_counts` of these [recordings] together, for each class that they have."""
        counts = self.class_counts[recordings].sum(axis=0).tolist()
        return {label: count for label, count in zip(self.classes, counts, strict=True) if count}

    def elapsed(self, span: slice) -> FloatArray:
        """Seconds since the recording's first time, to the microsecond, so that the clock's unit and origin
        leave no trace."""
        assert self.time is not None
        time = self.time[span]
        return np.round(time - time[np.isfinite(time).argmax()], 6) + 0.0

    @cached_property
    @remembered("Taking the fingerprint")
    def fingerprint(self) -> str:
        """Of the content and its groups. A lone recording's name may be just its file's, and is left out."""
        lone = ["recording"] if len(self.groups("recording")) == 1 else []
        groups = self.recordings.drop(columns=lone).to_dict("list")
        header = [self.channels, self.classes, groups, self.bounds.tolist()]
        digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
        for span in self.spans():
            digest.update(canonical(self.values[span], np.inf))
            digest.update(self.labels[span].astype("<i4").tobytes())
            if self.time is not None:
                digest.update(canonical(self.elapsed(span), np.inf))
            else:
                digest.update(self.jumps(span).tobytes())
        if self.events is not None:
            digest.update(
                np.array([self.events.rows, self.events.recorded, self.event_labels], "<i8").tobytes()
            )
        if self.ids is not None:
            digest.update(json.dumps(self.ids[self.rows].tolist()).encode())
        if self.targets is not None:
            for piece in pieces(len(self.given_targets)):
                digest.update(canonical(self.given_targets[piece], np.inf))
        return digest.hexdigest()[:16]

    @property
    def given_targets(self) -> FloatArray:
        """Those of the events, or else of the samples."""
        targets = self.targets if self.events is None else self.events.targets
        assert targets is not None
        return targets

    def jumps(self, span: slice, kept: BoolArray | None = None) -> BoolArray:
        """Without a clock, rows follow one another unless further apart in the table than is usual."""
        steps = np.diff(self.rows[span])
        usual = np.median(steps) if len(steps) else 1
        return (steps if kept is None else np.diff(self.rows[span][kept])) > usual

    def only(self, recordings: BoolArray) -> "Samples":
        return self if recordings.all() else self._only(recordings)

    @remembered()
    def _only(self, recordings: BoolArray) -> "Samples":
        sizes = np.diff(self.bounds)[recordings]
        some = self._taken(Ranges(self.bounds[:-1][recordings], sizes))
        classes, labels = _classes(pd.Index(self.classes), some.labels, some.events, cache_of(self.values))
        table = self.recordings.loc[recordings].reset_index(drop=True)
        bounds = np.concatenate([[0], np.cumsum(sizes)])
        return replace(some, classes=classes, labels=labels, recordings=table, bounds=bounds)

    @remembered()
    def at_events(self) -> "Samples":
        """Only the samples at which events fall, each with its event's label."""
        assert self.events is not None
        rows = self.events.rows
        sizes = np.bincount(self.recording_at(rows), minlength=len(self.recordings))
        return replace(
            replace(self, events=None)._taken(rows),
            labels=self.event_labels,
            targets=self.events.targets,
            recordings=self.recordings.loc[sizes > 0].reset_index(drop=True),
            bounds=np.concatenate([[0], np.cumsum(sizes[sizes > 0])]),
        )

    @remembered()
    def in_blocks(self) -> "Samples":
        """With the axis `block`: each class is cut into five parts that are contiguous in time. An event
        needs the samples around it, so with events each recording is."""
        block = np.zeros(len(self), dtype=np.int32)
        order = np.concatenate([span.start + self._in_time_order(span) for span in self.spans()])
        kinds = self.labels[order] if self.events is None else self.recording_at(order)
        for places in rows_by_key(kinds):
            block[order[places]] = np.arange(len(places)) * _BLOCKS // len(places)
        return self.parted(BLOCK, tuple(str(n + 1) for n in range(_BLOCKS)), block)

    def parted(self, new_axis: str, parts: tuple[str, ...], part: IntArray) -> "Samples":
        """With one more axis, on which each sample has the group `parts[part]`."""
        starts = np.union1d(run_starts(part), self.bounds[:-1])
        recording = self.recording_at(starts)
        groups: dict[str, _Coded] = {new_axis: (parts, part[starts])}
        for axis, column in self.recordings.items():
            own = pd.Categorical(column)
            groups[str(axis)] = _coded(own.categories, own.codes[recording])
        return replace(self, cuts=None)._grouped(groups, starts)  # a part may end within a window

    def _in_time_order(self, span: slice) -> IntArray:
        return np.arange(span.stop - span.start) if self.time is None else as_recorded(self.elapsed(span))

    def _grouped(self, groups: Mapping[str, "_Coded"], starts: IntArray) -> "Samples":
        """Takes the groups of each run of samples, and where those runs start."""
        axes = sorted(groups, key=lambda axis: (axis == BLOCK, axis == "recording", axis))
        key = np.zeros(len(starts), dtype=np.int64)
        for axis in axes:
            key = pd.factorize(key * len(groups[axis][0]) + groups[axis][1], sort=True)[0]
        order = np.argsort(key, kind="stable")
        runs = Ranges(starts[order], np.diff(starts, append=len(self))[order])
        firsts = run_starts(key[order])
        table = pd.DataFrame(
            {axis: np.array(groups[axis][0], dtype=object)[groups[axis][1][order[firsts]]] for axis in axes}
        )
        ordered = self if (np.diff(key) >= 0).all() else self._taken(runs)
        return replace(ordered, recordings=table, bounds=np.append(runs.before[firsts], len(self)))

    def _taken(self, index: IntArray | Ranges) -> "Samples":
        return replace(
            self,
            values=taken(self.values, index),
            time=None if self.time is None else taken(self.time, index),
            rows=taken(self.rows, index),
            labels=taken(self.labels, index),
            targets=None if self.targets is None else taken(self.targets, index),
            events=None if self.events is None else self.events.among(index),
            cuts=None if self.cuts is None else self.cuts.among(index),
        )


def canonical(values: FloatArray, missing: float) -> bytes:
    """The bytes to hash, which are the same for 0 and -0, and for every NaN."""
    signless = values + values.dtype.type(0)
    return (signless if np.isfinite(signless).all() else np.nan_to_num(signless, nan=missing)).tobytes()


_Coded = tuple[tuple[str, ...], IntArray]  # names in natural order, and places among them


def _classes(names: pd.Index, codes: IntArray, events: Events | None, cache: Cache | None) -> _Coded:
    """As `_coded`. An event's class counts even if the event falls at no sample."""
    if events is None:
        return _coded(names, codes, cache)
    classes = _used(events.label.categories, events.label.codes)
    return classes, _placed(names, codes, classes, cache)


def _coded(names: pd.Index, codes: IntArray, cache: Cache | None = None) -> _Coded:
    """The names that occur, and each row's place among them."""
    used = _used(names, codes)
    return used, _placed(names, codes, used, cache)


def _used(names: pd.Index, codes: IntArray) -> tuple[str, ...]:
    used = used_codes(codes)
    return tuple(naturally(map(str, names[used[used >= 0]].tolist())))


def _placed(names: pd.Index, codes: IntArray, among: Sequence[str], cache: Cache | None) -> IntArray:
    places = np.append(pd.Index(among, dtype=object).get_indexer(names.astype(object)), -1).astype(np.int32)
    return piled((places[codes[piece]] for piece in pieces(len(codes))), cache)
