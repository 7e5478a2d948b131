"""From the labels as written to the labels of a study: intervals, background, label map, propagation."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from ...arrays import BoolArray, FloatArray, IntArray, rows_by_key
from ...errors import InputError, Key, listed
from ..clocks import DATED, require_one_clock
from ..spec import (
    ALL_CAMPAIGNS,
    TIME_FORMAT,
    DataSpec,
)
from .alignment import nearest_rows
from .joining import Rows
from .journal import Ambiguous, Journal
from .sheet import combined, recoded, replaced, spelled, without_unused
from .sidetables import SideTable

WALK = "walk"  # the role that ties together what several devices recorded at once
_EDGE = 1e-6  # seconds; a sample this close to a bound counts as on it


def final_labels(rows: Rows, spec: DataSpec, journal: Journal) -> pd.Categorical:
    label = rows.label if spec.intervals is None else _interval_labels(rows, spec.intervals, spec, journal)
    if not spec.background and not spec.primary_device:
        return without_unused(_mapped(label, rows, spec, journal))
    annotated = _in_annotated_recordings(rows, label)
    if spec.background:
        gaps = np.flatnonzero(annotated & (label.codes < 0))
        journal.count("samples given the background label", len(gaps))
        label = replaced(label, gaps, spelled(spec.background))
    label = _mapped(label, rows, spec, journal)
    if spec.primary_device:
        label = _propagated(replace(rows, label=label), ~annotated, spec, journal)
    return without_unused(label)


def _in_annotated_recordings(rows: Rows, label: pd.Categorical) -> BoolArray:
    annotated = np.zeros(len(label), bool)
    for members in rows.recordings():
        annotated[members] = (label.codes[members] >= 0).any()
    return annotated


def _mapped(label: pd.Categorical, rows: Rows, spec: DataSpec, journal: Journal) -> pd.Categorical:
    """Each label is renamed once: by its campaign's map, else by the map for all."""
    maps = {
        spelled(campaign): {spelled(old): spelled(new) for old, new in names.items()}
        for campaign, names in spec.label_map.items()
    }
    if not maps:
        return label
    campaign, old_names = rows.groups.get("campaign"), [str(name) for name in label.categories]
    for_all = maps.get(ALL_CAMPAIGNS, {})
    codes, names = label.codes.astype(np.int32), [for_all.get(name, name) for name in old_names]
    for key, renames in maps.items():
        if key != ALL_CAMPAIGNS:
            if campaign is None or key not in campaign.categories:
                journal.note(f'data.label_map has the campaign "{key}", which this data has not.')
                continue
            codes[np.asarray(campaign == key) & (label.codes >= 0)] += len(names)
            names += [(for_all | renames).get(name, name) for name in old_names]
        if unknown := [f'"{old}"' for old in renames if old not in old_names]:
            journal.note(f"data.label_map renames {listed(unknown)}, which no sample has.")
    return recoded(codes, names)


def _propagated(rows: Rows, unannotated: BoolArray, spec: DataSpec, journal: Journal) -> pd.Categorical:
    device, name = rows.groups.get("device"), spelled(spec.primary_device)
    if device is None or name not in device.categories:
        if not unannotated.any() or unannotated.all():  # a later campaign, or data to predict on
            journal.note(f'No labels were propagated: there is no device "{name}" (data.primary_device).')
            return rows.label
        has = "no device column" if device is None else listed(device.categories)
        raise InputError(f'data.primary_device names "{name}", but the data has {has}.')
    if rows.time is None:
        raise InputError("data.primary_device needs times. Set data.columns.time.")
    time, primary = rows.time, np.asarray(device == name)
    takers = unannotated & ~primary
    timed = ~np.isnan(time)
    codes = rows.label.codes.copy()
    for members in rows_by_key(_walks(rows, primary, takers)):
        members = members[timed[members]]
        givers, taking = members[primary[members]], members[takers[members]]
        if len(givers) and len(taking):
            _require_one_giver(rows, time, givers)
            givers = givers[np.argsort(time[givers], kind="stable")]
            nearest = givers[nearest_rows(time[taking], time[givers])]
            near = np.abs(time[nearest] - time[taking]) <= spec.propagation_reach + 1e-6
            codes[taking[near]] = codes[nearest[near]]
    journal.count(f"samples labelled from {name}", (takers & (codes >= 0)).sum())
    journal.count(f"samples with no label of {name} in reach", (takers & (codes < 0)).sum())
    return recoded(codes, list(rows.label.categories))


def _walks(rows: Rows, primary: BoolArray, takers: BoolArray) -> IntArray:
    """The walk column, else the recording name where devices share it, else the clock alone."""
    keys = [rows.groups[role] for role in ("subject", "campaign", "site", WALK) if role in rows.groups]
    written = rows.groups["recording"]
    if WALK not in rows.groups and np.intersect1d(written.codes[primary], written.codes[takers]).size:
        keys.append(written)
    return combined(keys, len(primary))


def _require_one_giver(rows: Rows, time: FloatArray, givers: IntArray) -> None:
    """At any time, the label must come from one sample of the primary device."""
    spans = []
    for own in (givers[part] for part in rows_by_key(rows.recording.codes[givers])):
        require_one_clock(time[own], name := str(rows.recording[own[0]]), "data.primary_device")
        spans.append((time[own].min(), time[own].max(), name))
    for (_, end, first), (start, _, second) in pairwise(sorted(spans)):
        if start < end:
            raise InputError(
                f"The primary device's recordings {first} and {second} cover the same times, so either could "
                "label the other devices. Name the walk in data.columns.walk, or as {walk} in data.path."
            )


@dataclass(frozen=True)
class _Interval:
    start: float
    end: float
    label: str
    row: int


def _interval_labels(rows: Rows, path: Path, spec: DataSpec, journal: Journal) -> pd.Categorical:
    """Each interval labels the samples with start <= time < end; the others keep the label they have."""
    if rows.time is None:
        raise InputError("data.intervals needs times. Set data.columns.time, or data.row_rate.")
    keys, table = _read_intervals(path, rows, np.fmax.reduce(rows.time) > DATED, spec, journal)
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


def _read_intervals(
    path: Path, rows: Rows, dated: bool, spec: DataSpec, journal: Journal
) -> tuple[list[str], dict[tuple[str, ...], list[_Interval]]]:
    own = replace(
        spec,
        decimal="auto",
        time_unit="auto",
        time_format=spec.interval_format,
        missing=(),
        bad_rows="refuse",
    )
    side = SideTable.read(path, "data.intervals", own, journal)
    first, last, label = side.require("start", "end", "label")
    try:
        starts, ends = side.seconds([first, last], dated and spec.interval_origin != "recording")
    except InputError as error:
        raise error.naming({TIME_FORMAT: Key("data.interval_format")}) from None
    if (wrong := ~(starts <= ends)).any():
        raise InputError(
            f"{last.quote(int(wrong.argmax()))} is not a time at or after its start. Correct it."
        )
    keys = {role: column.texts() for role in (*rows.groups, "file") if (column := side.find(role))}
    table: dict[tuple[str, ...], list[_Interval]] = defaultdict(list)
    for index, name in enumerate(label.texts()):
        key = tuple(values[index] for values in keys.values())
        table[key].append(_Interval(starts[index], ends[index], name, int(label.rows[index])))
    if not keys and len(rows.recording.categories) > 1 and not (starts > DATED).all():
        raise InputError(
            f'{path.name} does not say which recording an interval is of. Add a column "recording".'
        )
    return list(keys), table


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
            "began. Set ",
            Key("data.interval_origin"),
            " to clock or recording.",
            likely="clock",
        )
    if fitting == ["recording"]:
        journal.note("times are seconds since each recording began.", name, "data.interval_origin")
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
