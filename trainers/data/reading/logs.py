"""Logs with a row for each reading of any sensor, and a column that names the sensor."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from ....common.spellings import plain
from ...arrays import FloatArray, IntArray, rows_by_key
from ...errors import InputError, Key, listed
from ..clocks import SHORTEST_GAP
from ..spec import SENSOR, DataSpec
from ..table import ROLES
from .alignment import note_left_out
from .header import find_roles
from .journal import Ambiguous, Journal
from .sensor_files import SensorFile, Stretches, aligned_cells, aligned_sheet
from .sensors import named_quantity
from .sheet import Column, Sheet, combined, words
from .times import is_numeric

_MOST_SENSORS = 12  # more values that take turns are no sensors, unless they are named like some


def refuse_mixed(sheet: Sheet, unused: Collection[int], spec: DataSpec) -> None:
    """Refuses a table in which one of the `unused` columns names several sensors."""
    if "sensor" in spec.columns:
        return
    for index, head in sheet.head(unused).items():
        names = dict.fromkeys(head)
        if len(set(map(named_quantity, names)) - {""}) == 1:  # the others may come further down
            names = words(sheet.read([index])[index]).categories
        sensors = len(set(map(named_quantity, names)) - {""}) > 1
        if sensors or (sheet.header.names[index].startswith("sensor") and _take_turns(head, numbers=True)):
            raise _mixed(sheet, index, names)


def refuse_turns(sheet: Sheet, unused: Collection[int], time: FloatArray, spec: DataSpec) -> None:
    """The same for sensors of any name: words that take turns while the clock runs fast, or stands."""
    steps = np.diff(time[:300])
    if "sensor" not in spec.columns and ((steps > -SHORTEST_GAP) & (steps < SHORTEST_GAP)).mean() > 0.9:
        for index, head in sheet.head(unused).items():
            if _take_turns(head, numbers=False):
                raise _mixed(sheet, index, dict.fromkeys(head))


def _take_turns(head: Sequence[str], numbers: bool) -> bool:
    names = set(head)
    if len(head) < 20 or len(names) > _MOST_SENSORS or "" in names:
        return False
    worded = all(name[0].isalpha() for name in names)
    return (numbers or worded) and sum(a != b for a, b in pairwise(head)) > 0.6 * len(head)


def _mixed(sheet: Sheet, index: int, names: Collection[str]) -> Ambiguous:
    column = sheet.header.names[index]
    return Ambiguous(
        f'{sheet.name}, column "{column}" has rows of {listed(names, most=6)}, which would share the same '
        "channels. Set ",
        SENSOR,
        f' to {column} to give each its own, or to "" if they are one sensor.',
        likely=column,
    )


def open_log(sheet: Sheet, roles: Sequence[str], spec: DataSpec, journal: Journal) -> Sheet:
    """With a channel for each sensor and column, such as `acc_x`. Each recording is aligned by itself."""
    header = sheet.header
    role_columns = find_roles(header, ["sensor", "time", *roles], spec, journal)
    if "sensor" not in role_columns:
        return sheet
    if "time" not in role_columns:
        heads = sheet.head(range(len(header.names))).items()
        rising = (
            i for i, head in heads if head and all(map(str.isdecimal, head)) and int(head[0]) < int(head[-1])
        )
        likely = next((header.names[index] for index in rising), "")
        raise Ambiguous(
            f"The sensors of {sheet.name} are aligned by time. Set ",
            Key("data.columns.time"),
            ".",
            likely=likely,
        )
    read = sheet.read(range(len(header.names)))
    columns = {index: read[index] for index in range(len(header.names))}
    kinds = words(columns[role_columns.pop("sensor")])
    others = [
        i for i in columns if i not in role_columns.values() and i != header.find(spec.columns["sensor"])
    ]
    names = np.array([*map(plain, kinds.categories), ""])[kinds.codes]
    sensors = {}
    for name in filter(None, dict.fromkeys(map(plain, kinds.categories))):
        head = _rows_of(sheet, columns, np.flatnonzero(names == name)[:1000]).read(others)
        numeric = [i for i in others if any(head[i].texts()) and is_numeric(head[i])]
        channels = {f"{name}_{header.names[index]}": index for index in numeric}
        sensors[name] = SensorFile(
            sheet, role_columns, channels, named_quantity(name), dict.fromkeys(numeric, 1.0)
        )
    groups = [words(columns[index]) for role, index in role_columns.items() if role in ROLES]

    def cells(chosen: Collection[str]) -> dict[str, pa.ChunkedArray]:
        used = {name: file.only(chosen) for name, file in sensors.items() if file.only(chosen).channels}
        journal.count("rows of other sensors passed over", (~np.isin(names, list(used))).sum())
        pieces = []
        for rows in rows_by_key(combined(groups, len(names))):
            by_sensor = {name: rows[names[rows] == name] for name in used}
            if all(map(len, by_sensor.values())):
                files = [
                    replace(used[name], sheet=_rows_of(sheet, columns, by_sensor[name])) for name in used
                ]
                whole = replace(files[0], sheet=_rows_of(sheet, columns, rows))
                pieces.append(aligned_cells(sheet.name, files, [whole], Stretches(), spec, journal))
            elif left_out := sum(map(len, by_sensor.values())):
                note_left_out(sheet.name, left_out, True, journal)
        if not pieces:
            raise InputError(f"No recording of {sheet.name} has all of {listed(used)}. Check data.channels.")
        return {key: pa.chunked_array([piece[key] for piece in pieces]) for key in pieces[0]}

    return aligned_sheet(sheet.name, list(sensors.values()), cells, spec)


def _rows_of(sheet: Sheet, columns: Mapping[int, Column], rows: IntArray) -> Sheet:
    return Sheet(sheet.header, lambda wanted: {index: columns[index].take(rows) for index in wanted})
