"""One table of any format: its header at once, its cells when asked for, and those cells as text."""

import datetime
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute

from ...arrays import BoolArray, FloatArray, IntArray
from ...errors import InputError
from ..cache import Cache
from ..pieces import Pile, Ranges, converted, editable, taken, used_codes
from .header import Header

compute: Any = pyarrow.compute  # its functions are made at import, out of a type checker's sight
_FEW = 100
_INVISIBLE_ENDS = re.compile(r"^[\s\x00\u200b\ufeff]+|[\s\x00\u200b\ufeff]+$")


@dataclass(frozen=True)
class Column:
    """The cells of one column, with what a message needs to point at one of them."""

    file: str
    name: str
    cells: pa.ChunkedArray
    rows: range | IntArray  # each cell's row, as an editor or a spreadsheet numbers it
    unit: str = ""

    @property
    def place(self) -> str:
        return f'{self.file}, column "{self.name}"'

    @property
    def is_text(self) -> bool:
        kind = self.cells.type
        return pa.types.is_string(kind) or pa.types.is_large_string(kind)

    def texts(self) -> list[str]:
        """Each cell as text, which is empty where the cell is. For small tables."""
        return [spelled(value) for value in words(self)]

    def take(self, rows: IntArray) -> "Column":
        lines = self.rows
        taken = lines.start + rows * lines.step if isinstance(lines, range) else lines[rows]
        return replace(self, cells=self.cells.take(rows), rows=taken)

    def without(self, missing: Collection[str]) -> "Column":
        """With these words as empty cells."""
        if not missing or not self.is_text:
            return self
        is_missing = compute.is_in(
            compute.utf8_trim_whitespace(self.cells), pa.array(missing, self.cells.type)
        )
        return replace(self, cells=compute.if_else(is_missing, pa.scalar("", self.cells.type), self.cells))

    def quote(self, index: int) -> str:
        """The start of a message about one cell."""
        return f'{self.place}, row {self.rows[index]}: "{str(self.cells[int(index)].as_py())[:60]}"'


class Annotations(NamedTuple):
    """Events by their times."""

    time: FloatArray
    label: pd.Categorical


@dataclass(frozen=True)
class Sheet:
    header: Header
    read: Callable[[Collection[int]], dict[int, Column]]
    rows: int = 0  # about how many, where that is known before reading
    defaults: Mapping[str, str] = field(default_factory=dict)  # groups that an export's metadata gives
    quantities: Mapping[int, str] = field(default_factory=dict)  # what a column measures, where that is known
    head: Callable[[Collection[int]], dict[int, list[str]]] = lambda _: {}  # some first cells, at little cost
    numeric: Collection[int] = ()  # the columns that are known to hold numbers, without reading them
    events: Callable[[str], Annotations] | None = None  # by `data.events`, where that is no plain column
    annotators: tuple[str, ...] = ()  # values of `data.events` that are worth a try
    may_end_early: bool = False  # nothing in its format shows whether the file is whole
    is_cut: bool = False  # its recordings may be windows that someone has cut

    @property
    def name(self) -> str:
        return self.header.file


def arrow_cells(series: pd.Series) -> pa.ChunkedArray:
    """The series' values, as text where Arrow has no one type for them."""
    try:
        cells = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # numbers and text in one column
        cells = None
    if cells is None or isinstance(getattr(cells.type, "value_type", cells.type), pa.BaseExtensionType):
        cells = pa.array([None if pd.isna(value) else spelled(value) for value in series], pa.string())
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])


def column_of(header: Header, index: int, cells: pa.ChunkedArray, first: int) -> Column:
    """The header's column of these cells. Messages count its rows from `first`."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if pa.types.is_null(cells.type) or pa.types.is_string_view(cells.type):
        cells = cells.cast(pa.string())
    rows = range(first, first + len(cells))
    return Column(header.file, header.written[index], cells, rows, header.units[index])


def as_mask(flags: pa.ChunkedArray) -> BoolArray:
    return flags.fill_null(False).to_numpy()


def matching(cells: pa.ChunkedArray, pattern: str) -> BoolArray:
    """Which cells are wholly `pattern`, in any letter case."""
    return as_mask(compute.match_substring_regex(cells, f"(?i)^(?:{pattern})$"))


def spelled(value: object) -> str:
    """A cell as text; empty where it is missing. 7.0 is `7`, and a date is ISO."""
    if value is None or value != value:
        return ""
    if isinstance(value, float | np.floating):
        return str(int(value)) if float(value).is_integer() else str(value)
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    # macOS stores an accent apart from its letter; José must equal José.
    return unicodedata.normalize("NFC", _INVISIBLE_ENDS.sub("", text))


def distinct(cells: pa.ChunkedArray) -> tuple[IntArray, pa.Array]:
    """Each cell's code, -1 for a null, and the values that the codes stand for."""
    encoded = compute.dictionary_encode(cells).combine_chunks()
    return encoded.indices.cast(pa.int32()).fill_null(-1).to_numpy(), encoded.dictionary


def words(column: Column) -> pd.Categorical:
    """The cells as text. An empty one is missing."""
    if pa.types.is_nested(column.cells.type):
        raise InputError(f"{column.place} holds lists or records. Save one value in each cell.")
    codes, values = distinct(column.cells)
    floating = pa.types.is_floating(values.type)
    cells = values.to_numpy(zero_copy_only=False) if floating else values.to_pylist()
    return recoded(codes, [spelled(value) for value in cells])


def recoded(codes: IntArray, names: Sequence[str]) -> pd.Categorical:
    """`names[codes]`, with sorted categories. Names may repeat; an empty one, or the code -1, is missing."""
    kind, lookup = _coding(names)
    return pd.Categorical.from_codes(converted(codes, lookup.__getitem__), dtype=kind, validate=False)


def _coding(names: Sequence[str]) -> tuple[pd.CategoricalDtype, IntArray]:
    """The categories, and the code of each name, followed by -1."""
    categories = sorted(set(names) - {""})
    place = {name: index for index, name in enumerate(categories)}
    lookup = np.array([*(place.get(name, -1) for name in names), -1], np.min_scalar_type(-len(place) - 2))
    return (_few_categories if len(categories) <= _FEW else _categories)(tuple(categories)), lookup


def _categories(names: tuple[str, ...]) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(pd.Index(names, dtype="str"))


_few_categories = lru_cache(4096)(_categories)  # file after file has the same, and they are slow to make


def repeated(name: str, rows: int) -> pd.Categorical:
    return recoded(np.zeros(rows, np.int8), [name])


def replaced(values: pd.Categorical, rows: IntArray | BoolArray, name: str) -> pd.Categorical:
    codes = editable(values.codes, np.int32)
    codes[rows] = len(values.categories)
    return recoded(codes, [*values.categories, name])


def joined(columns: Sequence[pd.Categorical | tuple[str, int]], cache: Cache | None = None) -> pd.Categorical:
    """The columns end to end. A name and a number stand for that name, so many times."""
    names_by_column = [
        [column[0]] if isinstance(column, tuple) else column.categories.tolist() for column in columns
    ]
    kind, lookup = _coding([name for names in names_by_column for name in names])
    codes = Pile(cache)
    first = 0
    for column, names in zip(columns, names_by_column, strict=True):
        new_code = np.append(lookup[first : first + len(names)], lookup[-1:])
        codes.add(np.full(column[1], new_code[0]) if isinstance(column, tuple) else new_code[column.codes])
        first += len(names)
    return pd.Categorical.from_codes(codes.whole(), dtype=kind, validate=False)


def at_rows(values: pd.Categorical, rows: IntArray | Ranges) -> pd.Categorical:
    return pd.Categorical.from_codes(taken(values.codes, rows), dtype=values.dtype, validate=False)


def without_unused(values: pd.Categorical) -> pd.Categorical:
    used = np.zeros(len(values.categories) + 1, bool)
    used[used_codes(values.codes)] = True
    names = values.categories.tolist()
    if used[:-1].all() and names == sorted(names):
        return values
    return recoded(values.codes, [name if used[code] else "" for code, name in enumerate(names)])


def combined(columns: Sequence[pd.Categorical], rows: int) -> IntArray:
    """One number for each combination of values."""
    key = np.zeros(rows, np.int64)
    size = 1
    for column in columns:
        width = len(column.categories) + 1
        if size * width > 2**62:
            key = pd.factorize(key)[0]
            size = rows
        key *= width
        key += column.codes
        key += 1
        size *= width
    return key
