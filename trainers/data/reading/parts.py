"""One sheet's rows, as arrays."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...arrays import FloatArray
from ...errors import InputError, listed
from .. import table as limits
from ..spec import DataSpec
from .exports import ELAPSED, open_export
from .files import unpacking
from .finding import Source
from .formats import ALL_SHEETS, open_sheets
from .journal import Ambiguous, Journal
from .names import plain
from .numbers import NumberReader
from .roles import find_channels, find_roles, no_such_channels
from .sheet import Column, Sheet
from .times import seconds
from .words import repeated, replaced, spelled, words


@dataclass(frozen=True)
class Part:
    name: str
    channels: tuple[str, ...]
    units: tuple[str, ...]
    values: FloatArray
    time: FloatArray | None
    elapsed: FloatArray | None  # an app's own clock, where intervals may refer to it
    texts: Mapping[str, pd.Categorical]  # the label and the groups that this file has
    given: Mapping[str, str]
    columns: str  # for messages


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


def read_parts(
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
            parts = [read_part(sheet, source.given, spec, roles, journal, samples) for sheet in fitting]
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
            f"{source.name} has the channels in the sheets {listed(titles)}. "
            f'Set data.sheet to one of them, or to "{ALL_SHEETS}" to read each as a recording.',
            "sheet",
            ALL_SHEETS,
        )


def read_part(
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
        raise InputError(
            f'data.channels names "{header.names[found["label"]]}", which is the label. Remove it.'
        )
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

    def column(index: int | None) -> Column | None:
        return None if index is None else columns[index]

    numeric = [
        index for index in (clock, *channels.values()) if index in columns
    ]  # Parquet has no text to judge
    numbers = NumberReader([columns[index] for index in numeric if index is not None], spec.decimal, journal)
    values = _values(sheet.name, columns, list(channels.values()), numbers, journal)
    day = column(date) if date != clock else None
    time = None if clock is None else seconds(columns[clock], spec, numbers, journal, day)
    texts = {role: words(columns[index]) for role, index in found.items()}
    return Part(
        sheet.name,
        tuple(channels),
        tuple(header.units[index] for index in channels.values()),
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
