"""Reads one source: its sheets, and of each the channels, the time, the label and the groups."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
from pyarrow.types import is_nested

from ....common.columns import names_a_clock
from ....common.spellings import names_people, plain
from ...arrays import FloatArray, IntArray
from ...errors import InputError, listed
from .. import table as limits
from ..room import require_room_for_file
from ..spec import CHANNELS, EVENTS, SHEET, DataSpec
from ..table import ROLES, Events, Flaw
from .events import located, marked
from .exports import open_export
from .files import unpacking
from .finding import Source
from .formats import ALL_SHEETS, frame_sheet, open_sheets
from .header import Header, find_channels, find_roles, no_such_channels
from .joining import MOST_OTHER_VALUES, MOST_OTHERS, Part
from .journal import Ambiguous, Journal
from .logs import open_log, refuse_mixed, refuse_turns
from .net import refuse_preamble, without_cut_word
from .numbers import NumberReader
from .sensor_files import ELAPSED
from .sensors import named_quantity, quantity
from .sheet import Column, Sheet, repeated, replaced, spelled, words
from .targets import numerals, refuse_bounds
from .times import seconds

_MOST_FIRST_VALUES = 50  # in a column's first rows; with more it is a measurement


@dataclass(frozen=True)
class Stranger:
    """A table that has none of the channels."""

    header: Header
    name: str
    rows: int
    names: Mapping[str, str]  # its label and groups, by its path or else its first row
    spare_columns: int  # those without a role

    @classmethod
    def of(cls, sheet: Sheet, given: Mapping[str, str], spec: DataSpec) -> "Stranger":
        roles = {}
        with suppress(InputError):  # two columns of one name are no fault in a table that is not read
            roles = find_roles(sheet.header, ["time", "label", *ROLES], spec, Journal())
        heads = sheet.head(roles.values())
        names = {role: spelled(heads[index][0]) for role, index in roles.items() if heads.get(index)}
        spare_columns = len(sheet.header.names) - len(roles)
        return cls(sheet.header, sheet.name, sheet.rows, {**names, **given}, spare_columns)


@dataclass(frozen=True)
class Reading:
    """What one source gave. It depends on no other."""

    name: str
    journal: Journal
    parts: tuple[Part, ...] = ()
    strangers: tuple[Stranger, ...] = ()
    fault: InputError | None = None
    given: Mapping[str, str] = field(default_factory=dict)  # the groups that its path tells
    rows: int = 0  # about how many its tables have

    @property
    def size(self) -> int:
        """The bytes of its samples and their times."""
        return sum(part.values.nbytes + (0 if part.time is None else part.time.nbytes) for part in self.parts)


def sheets_of(source: Source, spec: DataSpec, roles: Sequence[str], journal: Journal) -> list[Sheet]:
    """With their columns renamed, and a log's sensors side by side."""
    sheets = _opened(source, spec, journal)
    if spec.rename:
        sheets = [replace(sheet, header=sheet.header.renamed(spec.rename)) for sheet in sheets]
    if spec.columns.get("sensor") and not source.is_export:
        sheets = [open_log(sheet, roles, spec, journal) for sheet in sheets]
    return sheets


def _opened(source: Source, spec: DataSpec, journal: Journal) -> list[Sheet]:
    if source.frame is not None:
        sheet = replace(frame_sheet(source.frame, source.name), is_cut=bool(spec._target_))
        return [sheet] if sheet.rows else []
    if source.is_export:
        return [open_export(source.name, source.files, source.sensor_words, spec, journal)]
    try:
        return open_sheets(source.files[0], spec, journal)
    except InputError as error:
        if source.named or source.given or source.files[0].suffix != ".txt":
            raise
        journal.note(f"Passed over, as it may be prose: {error}")
        return []


def read_source(
    source: Source, spec: DataSpec, roles: Sequence[str], journal: Journal | None = None
) -> Reading:
    """Tables with none of the channels are passed over with a note. `journal` is an empty one to write in."""
    journal = journal or Journal()
    try:
        with unpacking(source.name):
            sheets = sheets_of(source, spec, roles, journal)
            fitting = [sheet for sheet in sheets if find_channels(sheet.header, spec.channels, ())[0]]
            is_app_export = source.is_export and not source.sensor_words
            if sheets and not fitting and (source.named or is_app_export or spec.columns.get("sensor")):
                raise no_such_channels(sheets[0].header, spec.channels)
            _refuse_several(source, fitting, spec)
            parts = [_read_part(sheet, source.given, spec, roles, journal) for sheet in fitting]
            others = [sheet for sheet in sheets if sheet not in fitting]
            strangers = tuple(Stranger.of(sheet, source.given, spec) for sheet in others)
    except limits.OverLimit:
        raise
    except InputError as error:  # its traceback would keep the cells in memory
        return Reading(source.name, journal, fault=error.with_traceback(None))
    for sheet in others:
        journal.count("tables without the channels skipped")
        journal.note("passed over, since it has none of the channels.", sheet.name)
    filled = tuple(part for part in parts if len(part.values))
    if not sheets or len(filled) < len(parts):
        journal.count("empty files skipped")
        journal.note("has no rows of data.", source.name)
    rows = sum(sheet.rows for sheet in sheets)
    return Reading(source.name, journal, filled, strangers, given=source.given, rows=rows)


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
) -> Part:
    header = sheet.header
    role_columns = find_roles(header, ["time", *roles], spec, journal)
    markers = _marker_columns(sheet, spec)
    channels = _channel_columns(header, spec, role_columns, markers)
    limits.check_size(sheet.name, sheet.rows, len(channels))
    require_room_for_file(sheet.name, sheet.rows, len(channels))
    clock = None if spec.row_rate else role_columns.get("time")
    if spec.columns.get("time") and "time" not in role_columns and not spec.row_rate:
        raise InputError(
            f'data.columns.time names "{spec.columns["time"]}", but {sheet.name} has {header.describe()}.'
        )
    date = None if clock is None else header.find("date")
    elapsed = header.find(ELAPSED) if spec.intervals or isinstance(spec.events, Path) else None
    unused = set(range(len(header.names))).difference(channels.values(), role_columns.values(), markers)
    refuse_mixed(sheet, unused, spec)
    role_columns.pop("time", None)
    people = [
        i for i, name in enumerate(header.names) if names_people(name) and i not in role_columns.values()
    ]
    clocks = [index for index in (clock, date, elapsed) if index is not None]
    if clock is None and not spec.row_rate:
        clocks += [index for index in sorted(unused) if names_a_clock(header.names[index])]
    markers = [] if sheet.events else markers
    columns = sheet.read({*channels.values(), *role_columns.values(), *people, *clocks, *markers})
    # Parquet's columns are not read yet, and have no text to judge.
    numeric = [columns[i] for i in (clock, *channels.values()) if i is not None and i in columns]
    numbers = NumberReader(numeric, spec, journal)
    values, peaks, lines = _values(sheet.name, columns, list(channels.values()), numbers, journal)
    day = None if date is None or date == clock else columns[date]
    time = None if clock is None else seconds(columns[clock], spec, numbers, journal, day)
    texts = {role: words(columns[index]) for role, index in role_columns.items()}
    target_unit = ""
    if spec.target and "label" in role_columns:
        target_unit = header.units[role_columns["label"]]
        refuse_bounds(columns[role_columns["label"]])
        texts["label"] = numerals(numbers.samples(columns[role_columns.pop("label")]))
    for role, index in role_columns.items():
        if index == len(header.names) - 1 and sheet.may_end_early:
            texts[role] = without_cut_word(texts[role], journal)
    if time is not None and len(time) > 1 and all(_seldom_changes(texts[role]) for role in role_columns):
        refuse_turns(sheet, unused, time, spec)
    if time is None:
        groups = [values for role, values in texts.items() if role != "label"]
        contradicting = [index for index in clocks if _often_steps_back(columns[index], groups, spec)]
        journal.flag(Flaw.UNORDERED, [header.names[index] for index in contradicting])
    others = {name: repeated(value, len(values)) for name, value in given.items() if name not in roles}
    others |= {header.names[i]: words(columns[i]) for i in people if not is_nested(columns[i].cells.type)}
    if "subject" in texts and given.get("subject") and "subject" not in spec.columns:
        # The path wins, though it may name visits where the column names people.
        others[header.names[role_columns["subject"]]] = texts["subject"]
    part = Part(
        name=sheet.name,
        channels=tuple(channels),
        units=tuple(header.units[index] for index in channels.values()),
        quantities=_quantities(sheet, channels.values(), given, spec),
        values=values,
        time=time,
        elapsed=None if elapsed is None else numbers.read(columns[elapsed]),
        texts=_completed(texts, len(values), sheet, given, spec, roles, journal),
        given=given,
        columns=header.describe(),
        lines=lines,
        peaks=peaks,
        is_cut=sheet.is_cut,
        target_unit=target_unit,
        others=others | _other_columns(sheet, unused.difference(people), len(values), journal),
        events=_events(sheet, [words(columns[i].without(spec.missing)) for i in markers], time, texts, spec),
    )
    if any(column.is_text for column in numeric):
        refuse_preamble(part, spec)
    return part


def _channel_columns(
    header: Header, spec: DataSpec, role_columns: Mapping[str, int], markers: Sequence[int]
) -> dict[str, int]:
    """The column of each channel. All must be there, and none may hold the answer."""
    channels, unmatched = find_channels(header, spec.channels, {*role_columns.values(), *markers})
    if unmatched:
        raise no_such_channels(header, unmatched)
    for index in (role_columns.get("label"), *markers):
        if index is not None and index in channels.values():
            raise InputError(
                CHANNELS, f' names "{header.names[index]}", which is the label or the target. Remove it.'
            )
    return channels


def _quantities(
    sheet: Sheet, channels: Collection[int], given: Mapping[str, str], spec: DataSpec
) -> tuple[str, ...]:
    """What each channel measures: by its format, else by its unit, else by the name of its file."""
    by_file = ""
    # Files that differ only in their names, as walk_accel.csv and walk_gyro.csv do, may be two sensors'.
    if len(channels) <= 4 and "sensor" not in spec.columns:
        by_file = named_quantity(sheet.name.replace(given.get("label", "\0"), ""))
    return tuple(sheet.quantities.get(i) or quantity(sheet.header.units[i]) or by_file for i in channels)


def _marker_columns(sheet: Sheet, spec: DataSpec) -> list[int]:
    """The column that `data.events` names, or none."""
    if not isinstance(spec.events, str):
        return []
    index = sheet.header.find(spec.events)
    if index is None and sheet.events is None:
        raise InputError(EVENTS, f' names "{spec.events}", but {sheet.name} has {sheet.header.describe()}.')
    return [] if index is None else [index]


def _events(
    sheet: Sheet,
    marks: Sequence[pd.Categorical],
    time: FloatArray | None,
    texts: Mapping[str, pd.Categorical],
    spec: DataSpec,
) -> Events | None:
    """Those that the file itself holds: in a column of `marks`, or else as annotations."""
    if marks:
        return marked(marks[0], time, [values for role, values in texts.items() if role != "label"])
    if sheet.events is None or not isinstance(spec.events, str):
        return None
    annotations = sheet.events(spec.events)
    if time is None:
        raise InputError(f"The events of {sheet.name} go by its own clock. Leave data.row_rate out.")
    return located(annotations, time) if len(time) else None


def _other_columns(
    sheet: Sheet, unused: Collection[int], rows: int, journal: Journal
) -> dict[str, pd.Categorical]:
    """Those with few values, such as a trial or a side, by which errors can be counted later.

    Nothing is learnt from them, so they are read apart, and one that cannot be read is left out.
    """
    head = sheet.head(unused) if unused else {}
    wanted = [index for index, cells in head.items() if any(cells) and len(set(cells)) <= _MOST_FIRST_VALUES]
    wanted = wanted[:MOST_OTHERS]
    counts = journal.counts.copy()
    others = {}
    with suppress(InputError):
        columns = sheet.read(wanted) if wanted else {}
        for index in wanted:
            with suppress(InputError):
                others[sheet.header.names[index]] = words(columns[index])
    journal.counts = counts  # the skipped rows were counted at the first reading
    return {
        name: values
        for name, values in others.items()
        if len(values) == rows and len(values.categories) <= MOST_OTHER_VALUES
    }


def _often_steps_back(clock: Column, groups: Sequence[pd.Categorical], spec: DataSpec) -> bool:
    """Between neighbouring rows of the same groups. A column that cannot be read as times does not."""
    try:
        steps = np.diff(seconds(clock, spec, NumberReader([clock], spec, Journal()), Journal()))
    except InputError:
        return False
    for values in groups:
        steps[np.diff(values.codes) != 0] = 0
    return bool((steps < 0).sum() > (steps > 0).sum() / 3)


def _seldom_changes(values: pd.Categorical) -> bool:
    return (np.diff(values.codes[:300]) != 0).mean() < 0.1


def _values(
    name: str, columns: Mapping[int, Column], indices: Sequence[int], numbers: NumberReader, journal: Journal
) -> tuple[FloatArray, tuple[float, ...], range | IntArray]:
    """The channels, the largest size in each, and the rows' numbers."""
    values = np.empty((0, len(indices)), np.float32)
    peaks = []
    lines = range(0)
    for place, index in enumerate(indices):
        with np.errstate(over="ignore"):
            column = columns[index]
            channel = numbers.samples(column).astype(np.float32)
            lines = column.rows
            del column
        if place == 0:
            limits.check_size(name, len(channel), len(indices))
            values = np.empty((len(channel), len(indices)), np.float32)
        if _peak(channel) == np.inf:
            infinite = np.isinf(channel)
            journal.count("infinite values taken as missing", infinite.sum())
            channel[infinite] = np.nan
        peaks.append(_peak(channel))
        values[:, place] = channel
    return values, tuple(peaks), lines


def _peak(values: FloatArray) -> float:
    return float(max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0)))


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
        column_wins = role in spec.columns or (role == "recording" and sheet.is_cut)
        if from_path and not (values is not None and column_wins):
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
