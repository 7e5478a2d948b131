"""From a spec to a `Table`: finds the sheets, reads each one's rows, joins them and labels them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from ...errors import InputError, Key, MissingGroup
from ...usercode import UserCode
from .. import table as limits
from ..cache import Cache
from ..remembering import recalled
from ..spec import EVENTS, HEADER_ROW, PATH, SKIP_ROWS, DataSpec
from ..table import ROLES, WALK, Flaw, Table
from .files import open_archives
from .finding import Source, find_sources
from .header import check_role_keys, no_such_channels
from .joining import Part, Rows, counted, join
from .journal import Journal, together
from .keeping import Keeper, Readers, is_large, piled_up, size_of
from .labelling import final_labels, with_events
from .losses import lost_recordings
from .net import without_wild
from .parts import Reading, read_source
from .repeats import stitched, with_cuts, without_copies
from .sheet import without_unused
from .targets import as_labels, with_truth
from .timetables import with_intervals, with_listed_events

_STEADY = 0.8  # of the steps of a clock are about the usual one


def read_table(
    spec: DataSpec,
    axes: Sequence[str] = (),
    frame: pd.DataFrame | None = None,
    *,
    labelled: bool = True,
    journal: Journal | None = None,
    loader: UserCode | None = None,
    readers: Readers | None = None,
) -> Table:
    """Reads `frame`, or else the files of `spec`, and gives their samples with labels and groups.

    `axes` are groups that must exist. Unless `labelled`, there need be no label. A `journal` collects the
    notes of several readings. `loader` is the code of `spec._target_`, if not that in the working directory.
    `readers` read large data.
    """
    roles = ["label", *dict.fromkeys([*ROLES, *axes])]
    if spec.primary_device and WALK not in roles:
        roles.append(WALK)
    _check_settings(spec, axes)
    spec = as_labels(spec) if spec.target else spec
    cache = Cache.at(spec.cache, spec.cache_gb)
    is_alone = journal is None  # a table that is kept tells no journal
    journal = journal or Journal()
    with open_archives():
        if frame is None:
            name, sources = find_sources(spec, journal, loader)
        else:
            name = "the DataFrame"
            sources = [Source(name, (), named=True, frame=frame)]
            spec = replace(spec, _target_=None)
            cache = None

        def table_of(readings: list[Reading]) -> Table:
            journal.flag(Flaw.UNREAD, lost_recordings(readings, spec))
            parts = _parts(name, readings, spec, journal)
            _check_roles(name, parts, spec, axes, roles, labelled)
            return _table(name, parts, spec, axes, roles, labelled, journal, cache)

        if cache is not None and is_alone and isinstance(sources, list) and is_large(sources):
            keeper = Keeper(sources, spec, roles, cache, readers or Readers())
            origin = keeper.origin(name, axes, labelled, journal.remarks)
            return recalled(origin, lambda: table_of(keeper.readings(name)), lambda _: keeper.stands())
        sizes = list(map(size_of, sources)) if isinstance(sources, list) else []
        fetched = ((read_source(source, spec, roles, journal.fresh()), None) for source in sources)
        return table_of(piled_up(name, fetched, cache, sizes))


def clock_rate(spec: DataSpec, frame: pd.DataFrame | None, loader: UserCode | None) -> float | None:
    """Hz by the first file's times, which `row_rate` sets aside. None unless they run steadily."""
    spec = replace(spec, row_rate=None, _target_=spec._target_ if frame is None else None)
    with open_archives():
        sources = [Source("", (), named=True, frame=frame)]
        if frame is None:
            _, sources = find_sources(spec, Journal(), loader)
        for source in islice(sources, 1):
            for part in read_source(source, spec, ()).parts:
                if part.time is not None and len(steps := np.diff(part.time)):
                    usual = float(np.median(steps))
                    return 1 / usual if np.mean(np.abs(steps - usual) < usual / 2) > _STEADY else None
    return None


def _parts(name: str, readings: list[Reading], spec: DataSpec, journal: Journal) -> list[Part]:
    """Takes them out of the readings, so that they can be freed once they are joined."""
    if faults := {reading.name: reading.fault for reading in readings if reading.fault}:
        raise together(faults)
    for reading in readings:
        journal.add(reading.journal)
    parts = [part for reading in readings for part in reading.parts]
    if not parts:
        if stranger := next((one for reading in readings for one in reading.strangers), None):
            raise no_such_channels(stranger.header, spec.channels)
        raise InputError(f"{name} has no rows of data. Export it again, or point ", PATH, " elsewhere.")
    readings.clear()
    limits.check_size("The data", sum(len(part.values) for part in parts), len(parts[0].channels))
    return parts


def _table(
    source: str,
    parts: list[Part],
    spec: DataSpec,
    axes: Sequence[str],
    roles: Sequence[str],
    labelled: bool,
    journal: Journal,
    cache: Cache | None,
) -> Table:
    parts[:] = without_wild(parts, spec, journal)
    rows = join(parts, spec, roles, journal, cache)
    is_cut = any(part.is_cut for part in parts)
    label_in_path = any("label" in part.given for part in parts)
    parts.clear()
    if is_cut:
        rows = stitched(with_cuts(rows, spec), journal)
    if spec.row_rate:
        rows = counted(rows, spec.row_rate, journal)
    if spec.intervals:
        rows = with_intervals(rows, spec.intervals, spec, journal)
    if isinstance(spec.events, Path):
        rows = with_listed_events(rows, spec.events, spec, journal)
    if spec.events is None:
        rows = replace(rows, label=final_labels(rows, spec, journal))
    else:
        rows = with_events(rows, label_in_path, spec, journal)
    if spec.copies == "drop":
        rows = without_copies(rows, journal)
    label = rows.label
    if labelled and not len(label.categories):
        what, key = ("sample", "data.columns.label") if spec.events is None else ("event", EVENTS)
        if spec.target:
            raise InputError(f'No {what} of {source} has a number in "{spec.target}" (data.columns.target).')
        raise InputError(f"No {what} of {source} has a label. Check {key} and data.label_map.")
    columns = {role: rows.groups[role] for role in (*ROLES, *axes) if role in rows.groups}
    columns["recording"] = without_unused(rows.recording)
    counts = dict(journal.counts)
    table = Table(
        source,
        rows.channels,
        rows.values,
        rows.time,
        label,
        pd.DataFrame(columns, copy=False),
        counts,
        journal.notes,
        flaws={flaw: tuple(dict.fromkeys(names)) for flaw, names in journal.flaws.items()},
        other_labels=tuple(sorted(journal.other_labels)),
        others=_with_walks(rows),
        events=rows.events,
        cuts=rows.cuts,
        ungrouped=rows.ungrouped,
    )
    return with_truth(table, spec)


def _with_walks(rows: Rows) -> Mapping[str, pd.Categorical]:
    """The further columns. Files whose recordings have one name may hold one take, from several sensors."""
    if WALK in rows.groups:
        return {**rows.others, WALK: rows.groups[WALK]}
    written = rows.groups["recording"]
    if set(rows.recording.categories) <= set(written.categories):
        return rows.others
    return {WALK: written, **rows.others}


def _check_settings(spec: DataSpec, axes: Sequence[str]) -> None:
    if not spec.channels:
        raise InputError(
            "data.channels is not set. Name the sensor columns, as in data.channels=[acc_x,acc_y,acc_z], "
            "or let `trueshift init` suggest them."
        )
    for key in ("row_rate", "align_rate", "propagation_reach", "cache_gb"):
        value = getattr(spec, key)
        if value is not None and not 0 < value < math.inf:
            raise InputError(Key(f"data.{key}"), f" is {value}. Give a number above 0.")
    if spec.header_row is not None and spec.header_row < 0:
        raise InputError(HEADER_ROW, f" is {spec.header_row}. Count rows from 1, or give 0 for no header.")
    if (spec.skip_rows or 0) < 0:
        raise InputError(SKIP_ROWS, f" is {spec.skip_rows}. Give 0 or more.")
    if axis := next((axis for axis in axes if axis in ("label", "target", "time")), None):
        raise InputError(f'protocol.axes names "{axis}", which is not a group. Name columns such as subject.')
    if spec.events is not None and (spec.background or spec.primary_device):
        raise InputError("data.background and data.primary_device label samples, not events. Remove them.")
    check_role_keys(spec, [*ROLES, WALK, "sensor", *axes])


def _check_roles(
    source: str,
    parts: Sequence[Part],
    spec: DataSpec,
    axes: Sequence[str],
    roles: Sequence[str],
    labelled: bool,
) -> None:
    has = f"{source} has {parts[0].columns}"
    present = {role for part in parts for role in part.texts}
    filled = {role for part in parts for role, values in part.texts.items() if len(values.categories)}
    for role in roles:
        elsewhere = role == "label" and (spec.intervals is not None or isinstance(spec.events, Path))
        if labelled and spec.columns.get(role) and role not in present and not elsewhere:
            key = "target" if role == "label" and spec.target else role
            raise MissingGroup(f'data.columns.{key} names "{spec.columns[role]}", but {has}.', role)
        if labelled and role in spec.group_map and role not in ("recording", *filled):
            raise InputError(
                f"data.group_map renames values of the {role}, but no row has one; {has}. "
                f"Name its column in data.columns.{role}, or put {{{role}}} in data.path."
            )
        if role in axes and role != "recording" and role not in filled:
            raise MissingGroup(
                f'protocol.axes or protocol.rotate names "{role}", but no row has one; {has}. '
                f"Name its column in data.columns.{role}, or put {{{role}}} in data.path.",
                role,
            )
    if labelled and "label" not in present and spec.intervals is None and spec.events is None:
        raise InputError(
            f"There is no label: {has}. Name its column in data.columns.label, put {{label}} in data.path, "
            "or give data.intervals or data.events."
        )
