"""Samples that stand twice: in cut windows that overlap, and in copies of a recording."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import FloatArray, IntArray
from ..pieces import Ranges
from ..spec import DataSpec
from ..table import Cuts
from .joining import Rows
from .journal import Journal
from .labelling import final_labels

_HEAD = 4  # rows by which the start of a window is looked for
_TELLING = 6  # distinct values; an overlap with fewer may be chance


def with_cuts(rows: Rows, spec: DataSpec) -> Rows:
    """Notes the recordings as windows, if all have one length and each has one label of its own."""
    windows = rows.recordings()
    lengths = set(map(len, windows.groups))
    if len(lengths) > 1 or lengths == {1}:
        return rows
    if spec.events or spec.intervals or spec.background or spec.primary_device:
        return rows
    label = final_labels(rows, spec, Journal())
    members = np.stack(list(windows))
    if np.ptp(label.codes[members], axis=1).any():
        return rows
    first = members[:, 0]
    recorded = np.ones(len(first), bool)
    time = np.full(len(first), np.nan)
    return replace(rows, cuts=Cuts(first, recorded, time, label[first], rows.recording[first], lengths.pop()))


def stitched(rows: Rows, journal: Journal) -> Rows:
    """Windows that overlap become the recording that they were cut from, in whatever order they stand.

    No split can then put the same samples on two sides. Its `cuts` still say where each window lies.
    """
    windows = [members for members in rows.recordings() if len(members) > _HEAD]
    others = [values.codes for role, values in rows.groups.items() if role != "recording"]
    owners = [tuple(codes[window[0]] for codes in others) for window in windows]
    following = _following(rows.values, windows, owners)
    if not following:
        return rows
    codes = rows.recording.codes.copy()
    time = None if rows.time is None else rows.time.copy()
    order = []
    joined = np.zeros(len(codes), bool)
    place = np.arange(len(codes))  # of a window's first row: the row that stands for it once it is joined
    for first in sorted(following.keys() - {after for after, _ in following.values()}):
        order.append(windows[first])
        last = windows[first]  # the rows that stand for the latest window
        joined[windows[first]] = True
        this = first
        while this in following:
            after, shared = following[this]
            if time is not None:
                time[windows[after]] += time[windows[this][-shared]] - time[windows[after][0]]
            codes[windows[after]] = codes[windows[first][0]]
            joined[windows[after]] = True
            order.append(windows[after][shared:])
            last = np.concatenate([last[-shared:], windows[after][shared:]])
            place[windows[after][0]] = last[0]
            this = after
    recording = pd.Categorical.from_codes(codes, rows.recording.categories)
    kept = np.concatenate([*order, np.flatnonzero(~joined)])
    journal.count("overlapping windows joined to the one before", len(following))
    journal.count("samples that they repeated", len(codes) - len(kept))
    groups = {**rows.groups, "recording": recording}
    cuts = None if rows.cuts is None else replace(rows.cuts, rows=place[rows.cuts.rows])
    return replace(rows, time=time, recording=recording, groups=groups, cuts=cuts).take(kept)


def _following(
    values: FloatArray, windows: Sequence[IntArray], owners: Sequence[object]
) -> dict[int, tuple[int, int]]:
    """For a window, the one that begins soonest within it and runs past its end, and the rows they share."""
    if len(windows) < 2:
        return {}
    util: Any = pd.util  # pyright: ignore[reportAttributeAccessIssue]  # its names are made on demand
    hashes = util.hash_pandas_object(pd.DataFrame(values), index=False).to_numpy()
    marks = [_marks(hashes[members]) for members in windows]
    heads = pd.Series([mark[0] for mark in marks]).drop_duplicates(keep=False)
    starting = pd.Index(heads)
    numbers = heads.index.to_numpy()
    following = {}
    taken = set()
    for this, (members, mark) in enumerate(zip(windows, marks, strict=True)):
        begins_here = starting.get_indexer(mark[1:])
        for offset in np.flatnonzero(begins_here >= 0) + 1:
            after = int(numbers[begins_here[offset - 1]])
            tail = members[offset:]
            if (
                after != this
                and after not in taken
                and owners[after] == owners[this]
                and np.array_equal(hashes[tail], hashes[windows[after][: len(tail)]])
                and len(np.unique(values[tail])) >= _TELLING
            ):
                following[this] = (after, len(tail))
                taken.add(after)
                break
    return following


def _marks(hashes: np.ndarray) -> np.ndarray:
    """A hash of the `_HEAD` rows that begin at each row."""
    factors = np.arange(1, 2 * _HEAD, 2, dtype=np.uint64)
    return np.lib.stride_tricks.sliding_window_view(hashes, _HEAD) @ factors


def without_copies(rows: Rows, journal: Journal) -> Rows:
    """Keeps the first of the recordings that have the same values, labels and subject."""
    keep = np.ones(len(rows.values), bool)
    seen = {}
    for ranges in sorted(rows.recordings().groups, key=lambda ranges: ranges.starts[0]):
        members = ranges[:]
        content = (rows.values[members] + np.float32(0)).tobytes() + rows.label.codes[members].tobytes()
        subject = rows.groups["subject"][members[0]] if "subject" in rows.groups else ""
        first = seen.setdefault((subject, hashlib.sha256(content).digest()), members[0])
        if first != members[0]:
            keep[members] = False
            journal.count("copies of recordings dropped")
            journal.note("dropped, as a copy of another recording.", str(rows.recording[members[0]]))
    return rows if keep.all() else rows.take(Ranges.where(keep))
