"""The small tables beside the recordings: a manifest, intervals, metadata, runs, records to score."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from ...arrays import FloatArray
from ...errors import InputError
from ..spec import DataSpec
from .files import File, single
from .formats import open_sheets
from .header import LONG_UNITS, SYNONYMS, TIME_UNITS
from .journal import Journal
from .numbers import NumberReader
from .sheet import Column, Sheet, words
from .times import sparse_seconds

_TIMES = {
    role: tuple(f"{name}_{unit}".rstrip("_") for name in names for unit in ("", *TIME_UNITS, *LONG_UNITS))
    for role, names in {
        "start": ("start", "start_time", "begin", "onset", "from"),
        "end": ("end", "end_time", "stop", "offset", "to"),
        "seconds": ("seconds", "length", "duration"),
    }.items()
}
FILE_NAMES = ("file", "path", "filename", "file_path")
_NAMES = {
    **SYNONYMS,
    **_TIMES,
    "onset": (*_TIMES["start"], *SYNONYMS["time"]),
    "event": (*SYNONYMS["label"], "event", "trial_type", "type", "marker", "description", "symbol", "value"),
    "file": FILE_NAMES,
    "class": ("class", "child", "label"),
    "a": ("a", "system_a"),
    "b": ("b", "system_b"),
}


class SideTable:
    """A small table that is read whole, in any format and spelling that recordings may have.

    `read` and `sheets` open one. The spec says how to read numbers and times, and the journal takes notes.
    """

    def __init__(self, sheet: Sheet, spec: DataSpec, journal: Journal) -> None:
        indices = range(len(sheet.header.names))
        columns = sheet.read(indices)
        self.name = sheet.name
        self.header = sheet.header
        self.columns = [columns[i] for i in indices]
        self._spec = spec
        self._journal = journal
        self._numbers = NumberReader(self.columns, DataSpec(decimal=spec.decimal), journal)

    @classmethod
    def read(cls, path: Path, key: str, spec: DataSpec, journal: Journal) -> "SideTable":
        """The file's first sheet. `key` is the setting or the argument that named the file."""
        if not path.is_file():
            raise InputError(f"{key} names {path}, which is not a file.")
        if (table := cls.of(single(path), spec, journal)) is None:
            raise InputError(f"{key} names {path}, which is empty.")
        return table

    @classmethod
    def of(cls, file: File, spec: DataSpec, journal: Journal) -> "SideTable | None":
        """The recordings' separator, header row and sheet do not apply: another program wrote this file."""
        sheets = open_sheets(file, DataSpec(encoding=spec.encoding), journal)
        for other in sheets[1:]:
            first = set(sheets[0].header.names)
            if 2 * len(first.intersection(other.header.names)) > len(first):
                raise InputError(
                    f"{other.name} has the columns of {sheets[0].name}, and only one sheet is read. Put "
                    "their rows in one, or delete the other."
                )
            journal.note("read only the first sheet.", file.name)
        return cls(sheets[0], spec, journal) if sheets else None

    @classmethod
    def sheets(
        cls, path: Path, columns: Sequence[str], spec: DataSpec, journal: Journal
    ) -> list["SideTable"]:
        """The file's sheets with one of these columns, or all if none has. Here the whole spec applies."""
        sheets = open_sheets(single(path), spec, journal)
        fitting = [sheet for sheet in sheets if sheet.header.first(*columns) is not None] or sheets
        for sheet in sheets:
            if sheet not in fitting:
                journal.note(f"skipped, since it has no column {columns[0]}.", sheet.name)
        return [cls(sheet, spec, journal) for sheet in fitting]

    def find(self, role: str) -> Column | None:
        """The column that the spec names for this role, else the one of that name or a synonym."""
        index = self.header.first(self._spec.columns.get(role, ""), *_NAMES.get(role, (role,)))
        return None if index is None else self.columns[index]

    def require(self, *roles: str) -> list[Column]:
        """The column of each role, or an error that names the first one lacking."""
        columns = [self.find(role) for role in roles]
        if None in columns:
            raise InputError(
                f'{self.name} has no column "{roles[columns.index(None)]}". '
                f"It needs {', '.join(roles)}, and has {self.header.describe()}."
            )
        return [column for column in columns if column]

    def numbers(self, column: Column, percent: bool = False) -> FloatArray:
        """NaN where a cell is empty. With `percent`, a spreadsheet's `85.2%` is 0.852."""
        texts = column.texts() if percent and column.is_text else []
        shares = [text.endswith("%") for text in texts]
        if not any(shares):
            return self._numbers.read(column)
        values = self._numbers.read(
            replace(column, cells=pa.chunked_array([[t.rstrip("% ") for t in texts]]))
        )
        return np.where(shares, (values / 100).round(14), values)

    def seconds(self, columns: Sequence[Column], dated: bool = True) -> list[FloatArray]:
        """Each column of times as seconds. If `dated`, a time of day takes its day from a `date` column."""
        # Only these columns show the decimal mark: a recording may well be called 1.1.
        numbers = NumberReader(columns, DataSpec(decimal=self._spec.decimal), self._journal)
        date = self.find("date") if dated else None
        return [sparse_seconds(column, self._spec, numbers, self._journal, date) for column in columns]

    def frame(self, needed: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
        """A column for each role: `start`, `end` and `seconds` as seconds, all others as text.

        An empty cell is refused. An optional column that is lacking or wholly empty is left out.
        """
        columns = dict(zip(needed, self.require(*needed), strict=True))
        columns |= {role: found for role in optional if (found := self.find(role)) and any(found.texts())}
        times = {role: column for role, column in columns.items() if role in _TIMES}
        seconds = dict(zip(times, self.seconds([*times.values()], "seconds" not in times), strict=True))
        frame = pd.DataFrame({r: seconds[r] if r in times else words(c) for r, c in columns.items()})
        for role, column in columns.items():
            if (empty := frame[role].isna().to_numpy()).any():
                raise InputError(
                    f"{column.place}, row {column.rows[empty.argmax()]} has no value. Fill it in."
                )
        return frame.astype({role: "str" for role in columns if role not in times})
