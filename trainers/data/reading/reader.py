"""From a spec to a `Table`: finds the sheets, reads each one's rows, joins them and labels them."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from ...arrays import FloatArray
from ...errors import InputError, Key, MissingGroup, listed
from .. import table as limits
from ..spec import (
    CHANNELS,
    HEADER_ROW,
    PATH,
    SHEET,
    DataSpec,
)
from ..table import ROLES, Table
from .exports import ELAPSED, open_export
from .files import open_archives, unpacking
from .finding import Source, find_sources
from .formats import ALL_SHEETS, frame_sheet, open_sheets
from .header import (
    check_role_keys,
    find_channels,
    find_roles,
    no_such_channels,
    plain,
)
from .joining import Part, join
from .journal import Ambiguous, Journal
from .labelling import WALK, final_labels
from .numbers import NumberReader
from .sensors import quantity
from .sheet import Column, Sheet, repeated, replaced, spelled, without_unused, words
from .times import seconds


def read_table(
    spec: DataSpec,
    axes: Sequence[str] = (),
    frame: pd.DataFrame | None = None,
    *,
    labelled: bool = True,
    journal: Journal | None = None,
) -> Table:
    """Reads `frame`, or else the files of `spec`, and gives their samples with labels and groups.

    `axes` are groups that must exist. Unless `labelled`, there need be no label. A `journal` collects the
    notes of several readings.
    """
    groups = list(dict.fromkeys([*ROLES, *axes]))
    roles = ["label", *groups]
    if spec.primary_device and WALK not in roles:
        roles.append(WALK)
    _check_settings(spec, axes)
    journal = journal or Journal()
    source, parts = _read(spec, roles, frame, journal)
    _check_roles(source, parts, spec, axes, roles, labelled)
    rows = join(parts, spec, roles, journal)
    del parts
    label = final_labels(rows, spec, journal)
    if labelled and not len(label.categories):
        raise InputError(f"No sample of {source} has a label. Check data.columns.label and data.label_map.")
    limits.check_classes(source, len(label.categories))
    columns = {role: rows.groups[role] for role in groups if role in rows.groups}
    columns["recording"] = without_unused(rows.recording)
    counts = dict(journal.counts)
    return Table(
        source, rows.channels, rows.values, rows.time, label, pd.DataFrame(columns), counts, journal.notes
    )


def _read(
    spec: DataSpec, roles: Sequence[str], frame: pd.DataFrame | None, journal: Journal
) -> tuple[str, list[Part]]:
    if frame is not None:
        source = "the DataFrame"
        parts = [_read_part(frame_sheet(frame, source), {}, spec, roles, journal)] if len(frame) else []
    else:
        with open_archives():
            source, sources = find_sources(spec, journal)
            parts = list(_read_parts(sources, spec, roles, journal))
    if not parts:
        raise InputError(f"{source} has no rows of data. Export it again, or point ", PATH, " elsewhere.")
    return source, parts


def _check_settings(spec: DataSpec, axes: Sequence[str]) -> None:
    if not spec.channels:
        raise InputError(
            "data.channels is not set. Name the sensor columns, as in data.channels=[acc_x,acc_y,acc_z], "
            "or let `trueshift init` suggest them."
        )
    for key in ("row_rate", "align_rate", "propagation_reach"):
        value = getattr(spec, key)
        if value is not None and not 0 < value < math.inf:
            raise InputError(Key(f"data.{key}"), f" is {value}. Give a number above 0.")
    if spec.header_row is not None and spec.header_row < 0:
        raise InputError(HEADER_ROW, f" is {spec.header_row}. Count rows from 1, or give 0 for no header.")
    for axis in {"label", "time"}.intersection(axes):
        raise InputError(f'protocol.axes names "{axis}", which is not a group. Name columns such as subject.')
    check_role_keys(spec, [*ROLES, WALK, *axes])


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
        elsewhere = role == "label" and spec.intervals is not None
        if labelled and spec.columns.get(role) and role not in present and not elsewhere:
            raise MissingGroup(f'data.columns.{role} names "{spec.columns[role]}", but {has}.', role)
        if role in axes and role != "recording" and role not in filled:
            raise MissingGroup(
                f'protocol.axes or protocol.rotate names "{role}", but no row has one; {has}. '
                f"Name its column in data.columns.{role}, or put {{{role}}} in data.path.",
                role,
            )
    if labelled and "label" not in present and spec.intervals is None:
        raise InputError(
            f"There is no label: {has}. Name its column in data.columns.label, put {{label}} in data.path, "
            "or give a table in data.intervals."
        )


def sheets_of(source: Source, spec: DataSpec, journal: Journal) -> list[Sheet]:
    if source.is_export:
        return [open_export(source.name, source.files, spec, journal)]
    try:
        return open_sheets(source.files[0], spec, journal)
    except InputError as error:
        if source.named or source.files[0].suffix != ".txt":
            raise
        journal.note(f"Passed over, as it may be prose: {error}")
        return []


def _read_parts(
    sources: Sequence[Source], spec: DataSpec, roles: Sequence[str], journal: Journal
) -> Iterator[Part]:
    """Tables with none of the channels are passed over with a note, unless nothing else is there."""
    strangers: list[Sheet] = []
    samples = 0
    for source in sources:
        with unpacking(source.name):
            sheets = sheets_of(source, spec, journal)
            fitting = [sheet for sheet in sheets if find_channels(sheet.header, spec.channels, ())[0]]
            if sheets and not fitting and (source.named or source.is_export):
                raise no_such_channels(sheets[0].header, spec.channels)
            _refuse_several(source, fitting, spec)
            for sheet in sheets:
                if sheet not in fitting:
                    strangers = strangers or [sheet]
                    journal.count("tables without the channels skipped")
                    journal.note("passed over, since it has none of the channels.", sheet.name)
            parts = [_read_part(sheet, source.given, spec, roles, journal, samples) for sheet in fitting]
        if not sheets or any(not len(part.values) for part in parts):
            journal.count("empty files skipped")
            journal.note("has no rows of data.", source.name)
        samples += sum(len(part.values) for part in parts)
        yield from (part for part in parts if len(part.values))
    if strangers and not samples:
        raise no_such_channels(strangers[0].header, spec.channels)


def _refuse_several(source: Source, sheets: Sequence[Sheet], spec: DataSpec) -> None:
    """Two sheets may be two recordings, or one recording before and after cleaning."""
    if len(sheets) > 1 and spec.sheet != ALL_SHEETS:
        titles = [sheet.name.rpartition("/")[2] for sheet in sheets]
        raise Ambiguous(
            f"{source.name} has the channels in the sheets {listed(titles)}. Set ",
            SHEET,
            f' to one of them, or to "{ALL_SHEETS}" to read each as a recording.',
            likely=ALL_SHEETS,
        )


def _read_part(
    sheet: Sheet,
    given: Mapping[str, str],
    spec: DataSpec,
    roles: Sequence[str],
    journal: Journal,
    before: int = 0,
) -> Part:
    header = sheet.header
    found = find_roles(header, ["time", *roles], spec, journal)
    channels, unmatched = find_channels(header, spec.channels, set(found.values()))
    if unmatched:
        raise no_such_channels(header, unmatched)
    if found.get("label") in channels.values():
        raise InputError(CHANNELS, f' names "{header.names[found["label"]]}", which is the label. Remove it.')
    limits.check_size(sheet.name if not before else "The data", before + sheet.rows, len(channels))
    clock = None if spec.row_rate else found.get("time")
    if spec.columns.get("time") and "time" not in found and not spec.row_rate:
        raise InputError(
            f'data.columns.time names "{spec.columns["time"]}", but {sheet.name} has {header.describe()}.'
        )
    date = None if clock is None else header.find("date")
    elapsed = header.find(ELAPSED) if spec.intervals else None
    found.pop("time", None)
    columns = sheet.read(
        {*channels.values(), *found.values(), *(i for i in (clock, date, elapsed) if i is not None)}
    )
    # Parquet's columns are not read yet, and have no text to judge.
    numeric = [columns[i] for i in (clock, *channels.values()) if i is not None and i in columns]
    numbers = NumberReader(numeric, spec.decimal, journal)
    values = _values(sheet.name, columns, list(channels.values()), numbers, journal)
    day = None if date is None or date == clock else columns[date]
    time = None if clock is None else seconds(columns[clock], spec, numbers, journal, day)
    texts = {role: words(columns[index]) for role, index in found.items()}
    return Part(
        sheet.name,
        tuple(channels),
        tuple(header.units[index] for index in channels.values()),
        tuple(sheet.quantities.get(index) or quantity(header.units[index]) for index in channels.values()),
        values,
        time,
        None if elapsed is None else numbers.read(columns[elapsed]),
        _completed(texts, len(values), sheet, given, spec, roles, journal),
        given,
        header.describe(),
    )


def _values(
    name: str, columns: Mapping[int, Column], indices: Sequence[int], numbers: NumberReader, journal: Journal
) -> FloatArray:
    values = np.empty((0, len(indices)), np.float32)
    for place, index in enumerate(indices):
        with np.errstate(over="ignore"):
            channel = numbers.read(columns[index]).astype(np.float32)
        if place == 0:
            limits.check_size(name, len(channel), len(indices))
            values = np.empty((len(channel), len(indices)), np.float32)
        infinite = np.isinf(channel)
        journal.count("infinite values taken as missing", infinite.sum())
        channel[infinite] = np.nan
        values[:, place] = channel
    return values


def _completed(
    texts: Mapping[str, pd.Categorical],
    rows: int,
    sheet: Sheet,
    given: Mapping[str, str],
    spec: DataSpec,
    roles: Sequence[str],
    journal: Journal,
) -> dict[str, pd.Categorical]:
    """A column named in the config, else the path, else a column found by name, else a constant."""
    result = {}
    for role in roles:
        values = texts.get(role)
        from_path = given.get(role) or given.get(plain(spec.columns.get(role, role)))
        constant = spelled(spec.constants.get(role))
        if from_path and not (values is not None and role in spec.columns):
            if values is not None and list(values.categories) not in ([], [from_path]):
                journal.note(f"the {role} is the path's or the manifest's, not the column's.", sheet.name)
            values = repeated(from_path, rows)
        elif constant:
            values = repeated("", rows) if values is None else values
            values = replaced(values, np.flatnonzero(values.codes < 0), constant)
        elif values is None and role in sheet.defaults and role not in spec.columns:
            journal.note(f"took the {role} from the export's metadata.", sheet.name)
            values = repeated(sheet.defaults[role], rows)
        if values is not None:
            result[role] = values
    return result
