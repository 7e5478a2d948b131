"""The small tables that `score` reads, by the names of their columns."""

import argparse
import re
from pathlib import Path

import pandas as pd

from ....trainers import InputError
from ....trainers.data import DataSpec
from ....trainers.data.reading import (
    LONG_UNITS,
    SYNONYMS,
    TIME_UNITS,
    Journal,
    NumberReader,
    read_side_table,
    sparse_seconds,
    words,
)

_TIMES = {
    role: tuple(f"{name}_{unit}".rstrip("_") for name in names for unit in ("", *TIME_UNITS, *LONG_UNITS))
    for role, names in {
        "start": ("start", "start_time", "begin", "onset"),
        "end": ("end", "end_time", "stop", "offset"),
        "seconds": ("seconds", "length", "duration"),
    }.items()
}
_NAMES = {
    **SYNONYMS,
    **_TIMES,
    "class": ("class", "child", "label"),
    "a": ("a", "system_a"),
    "b": ("b", "system_b"),
}


class TableReader:
    def __init__(self, arguments: argparse.Namespace) -> None:
        settings = ("decimal", "encoding", "time_unit", "time_format", "day_first")
        self.spec = DataSpec(**{name: getattr(arguments, name) for name in settings})
        self.journal = Journal()

    def read(
        self, path: Path, key: str, needed: tuple[str, ...], optional: tuple[str, ...] = ()
    ) -> pd.DataFrame:
        """Times as seconds, all else as text. An optional column that is wholly empty is left out."""
        header, cells = read_side_table(path, key, self.spec, self.journal)
        columns = {}
        for role in (*needed, *optional):
            places = (header.find(name) for name in _NAMES.get(role, (role,)))
            if (place := next((place for place in places if place is not None), None)) is not None:
                columns[role] = cells[place]
            elif role in needed:
                raise InputError(
                    f'{path.name} has no column "{role}". '
                    f"It needs {', '.join(needed)}, and has {header.describe()}."
                )
        times = [column for role, column in columns.items() if role in _TIMES]
        numbers = NumberReader(times, self.spec.decimal, self.journal)
        day = header.find("date")
        date = None if day is None or "seconds" in columns else cells[day]
        table = {}
        for role, column in columns.items():
            if role in _TIMES:
                values = pd.Series(sparse_seconds(column, self.spec, numbers, self.journal, date))
            else:
                values = pd.Series(words(column))
            empty = values.isna().to_numpy()
            if role in optional and empty.all():
                continue
            if empty.any():
                raise InputError(
                    f"{column.place}, row {column.rows[empty.argmax()]} has no value. Fill it in."
                )
            table[role] = values if role in _TIMES else values.astype("str")
        return pd.DataFrame(table)

    @property
    def notes(self) -> tuple[str, ...]:
        """What was assumed or skipped, without the config keys, which this command does not have."""
        counts = (f"{what.capitalize()}: {count}." for what, count in self.journal.counts.items())
        return (*(re.sub(r" \(data\.\w+\)", "", note) for note in self.journal.notes), *counts)
