"""Labels from a table of intervals."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ...arrays import FloatArray, IntArray
from ...errors import InputError, listed
from ..clocks import DATED, require_one_clock
from ..spec import DataSpec
from .joining import Rows
from .journal import Ambiguous, Journal
from .names import LONG_UNITS, SYNONYMS, TIME_UNITS, Header
from .numbers import NumberReader
from .sheet import Column
from .sidetables import read_side_table
from .times import sparse_seconds
from .words import recoded, spelled, words

_BOUNDS = {
    "start": ("start", "start_time", "begin", "onset", "from"),
    "end": ("end", "end_time", "stop", "offset", "to"),
}
_EDGE = 1e-6  # seconds; a sample this close to a bound counts as on it


@dataclass(frozen=True)
class _Interval:
    start: float
    end: float
    label: str
    row: int


def interval_labels(rows: Rows, path: Path, spec: DataSpec, journal: Journal) -> pd.Categorical:
    """Each interval labels the samples with start <= time < end; the others keep the label they have."""
    if rows.time is None:
        raise InputError("data.intervals needs times. Set data.columns.time, or data.row_rate.")
    keys, table = _read(path, rows, spec, journal)
    matched = [(members, _of_recording(table, keys, rows, int(members[0]))) for members in rows.recordings()]
    matched = [(members, intervals) for members, intervals in matched if intervals]
    if not matched:
        raise InputError(
            f"No row of {path.name} matches the data on {listed(keys)}: "
            f"it has {listed(map('/'.join, table), 4)}, "
            f"and the recordings are {listed(rows.groups['recording'].categories, 4)}."
        )
    for members, _ in matched:
        require_one_clock(rows.time[members], str(rows.recording[members[0]]), "data.intervals")
    clocks = {
        "clock": rows.time,
        "recording": _since_start(rows, rows.time, [members for members, _ in matched]),
    }
    time = clocks[_origin(path.name, clocks, matched, spec, journal)]
    codes, names = rows.label.codes.astype(np.int32), list(rows.label.categories)
    used: set[int] = set()
    for members, intervals in matched:
        _refuse_overlaps(path.name, intervals, str(rows.recording[members[0]]))
        for interval, inside in zip(intervals, _inside(time, members, intervals), strict=True):
            codes[inside] = len(names)
            names.append(interval.label)
            used |= {interval.row} if len(inside) else set()
    journal.count("intervals that hold no sample", sum(map(len, table.values())) - len(used))
    return recoded(codes, names)


def _read(
    path: Path, rows: Rows, spec: DataSpec, journal: Journal
) -> tuple[list[str], dict[tuple[str, ...], list[_Interval]]]:
    header, columns = read_side_table(path, "data.intervals", spec, journal)

    def column(role: str, *more: str) -> Column | None:
        index = _find(header, [spec.columns.get(role, ""), *SYNONYMS.get(role, (role,)), *more])
        return None if index is None else columns[index]

    first, last = (
        column(bound, *(f"{n}{u}" for n in names for u in ("", *TIME_UNITS, *LONG_UNITS)))
        for bound, names in _BOUNDS.items()
    )
    label = column("label")
    if first is None or last is None or label is None:
        raise InputError(f"{path.name} needs the columns start, end and label; it has {header.describe()}.")
    numbers = NumberReader([first, last], "auto", journal)
    dated = (
        rows.time is not None and np.fmax.reduce(rows.time) > DATED and spec.interval_origin != "recording"
    )
    date = column("date") if dated else None
    starts, ends = (_seconds(bound, date, spec, numbers, journal) for bound in (first, last))
    if (wrong := ~(starts <= ends)).any():
        raise InputError(
            f"{last.quote(int(wrong.argmax()))} is not a time at or after its start. Correct it."
        )
    found = {role: column(role) for role in rows.groups} | {"file": column("file", "path", "filename")}
    keys = {role: words(cells).tolist() for role, cells in found.items() if cells is not None}
    table: dict[tuple[str, ...], list[_Interval]] = defaultdict(list)
    for index, name in enumerate(words(label).tolist()):
        key = tuple(spelled(values[index]) for values in keys.values())
        table[key].append(_Interval(starts[index], ends[index], spelled(name), int(label.rows[index])))
    if not keys and len(rows.recording.categories) > 1 and not (starts > DATED).all():
        raise InputError(
            f'{path.name} does not say which recording an interval is of. Add a column "recording".'
        )
    return list(keys), table


def _find(header: Header, names: Sequence[str]) -> int | None:
    return next((index for name in names if name and (index := header.find(name)) is not None), None)


def _seconds(
    column: Column, date: Column | None, spec: DataSpec, numbers: NumberReader, journal: Journal
) -> FloatArray:
    own = DataSpec(day_first=spec.day_first, time_format=spec.interval_format)
    try:
        return sparse_seconds(column, own, numbers, journal, date)
    except InputError as error:
        error.args = (str(error).replace("data.time_format", "data.interval_format"),)
        if isinstance(error, Ambiguous) and error.setting == "time_format":
            error.setting = "interval_format"
        raise


def _of_recording(
    table: dict[tuple[str, ...], list[_Interval]], keys: Sequence[str], rows: Rows, row: int
) -> list[_Interval]:
    candidates: list[tuple[str, ...]] = [()]
    for key in keys:
        value = str((rows.file if key == "file" else rows.groups[key])[row])
        spellings = {value}
        if key == "file" or (key == "recording" and value == rows.file[row]):
            bare = re.sub(r"\.\w+$", "", value)
            spellings |= {bare, value.rpartition("/")[2], bare.rpartition("/")[2]}
        candidates = [(*start, spelling) for start in candidates for spelling in sorted(spellings)]
    found = [interval for key in candidates for interval in table.get(key, [])]
    return sorted(found, key=lambda interval: interval.start)


def _since_start(rows: Rows, time: FloatArray, recordings: Sequence[IntArray]) -> FloatArray:
    since = np.full(len(time), np.nan)
    for members in recordings:
        if rows.elapsed is not None and not np.isnan(rows.elapsed[members]).all():
            since[members] = rows.elapsed[members]
        else:
            since[members] = time[members] - np.fmin.reduce(time[members])
    return since


def _origin(
    name: str,
    clocks: dict[str, FloatArray],
    matched: Sequence[tuple[IntArray, list[_Interval]]],
    spec: DataSpec,
    journal: Journal,
) -> str:
    origins = list(clocks) if spec.interval_origin == "auto" else [spec.interval_origin]
    if len(origins) > 1 and not (np.abs(clocks["clock"] - clocks["recording"]) >= 1).any():
        origins = ["clock"]
    fitting = [
        origin
        for origin in origins
        if any(
            len(inside) for members, found in matched for inside in _inside(clocks[origin], members, found)
        )
    ]
    if not fitting:
        members, (interval, *_) = matched[0]
        raise InputError(
            f"No interval of {name} holds a sample: row {interval.row} starts at {interval.start:.3f} s, "
            f"and its recording at {np.fmin.reduce(clocks['clock'][members]):.3f} s. "
            "Check their units and time zones, and data.interval_origin."
        )
    if len(fitting) > 1:
        raise Ambiguous(
            f"The start and end in {name} may be values of the time column, or seconds since each recording "
            "began. Set data.interval_origin to clock or recording.",
            "interval_origin",
            "clock",
        )
    if fitting == ["recording"]:
        journal.note("times are seconds since each recording began (data.interval_origin).", name)
    return fitting[0]


def _inside(time: FloatArray, members: IntArray, intervals: Sequence[_Interval]) -> list[IntArray]:
    ordered = members[np.argsort(time[members], kind="stable")]
    bounds = np.searchsorted(time[ordered], [(i.start - _EDGE, i.end - _EDGE) for i in intervals])
    return [ordered[low:high] for low, high in bounds]


def _refuse_overlaps(name: str, intervals: Sequence[_Interval], recording: str) -> None:
    longest = intervals[0]
    for interval in intervals[1:]:
        if interval.start < longest.end - _EDGE and interval.label != longest.label:
            raise InputError(
                f'{name}, rows {longest.row} and {interval.row}: "{longest.label}" and "{interval.label}" '
                f"overlap in {recording}. A sample has one label, so shorten one of them."
            )
        longest = max(longest, interval, key=lambda candidate: candidate.end)
