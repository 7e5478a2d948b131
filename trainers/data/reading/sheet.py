"""One table of any format: its header at once, and its cells when they are asked for."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute

from ...arrays import BoolArray, IntArray
from .names import Header

compute: Any = pyarrow.compute  # its functions are made at import, out of a type checker's sight


@dataclass(frozen=True)
class Column:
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

    def quote(self, index: int) -> str:
        """The start of a message about one cell."""
        return f'{self.place}, row {self.rows[index]}: "{str(self.cells[int(index)].as_py())[:60]}"'


@dataclass(frozen=True)
class Sheet:
    header: Header
    read: Callable[[Collection[int]], dict[int, Column]]
    rows: int = 0  # about how many, where that is known before reading
    defaults: Mapping[str, str] = field(default_factory=dict)  # groups that an export's metadata gives

    @property
    def name(self) -> str:
        return self.header.file


def as_mask(flags: pa.ChunkedArray) -> BoolArray:
    return flags.fill_null(False).to_numpy()


def matching(cells: pa.ChunkedArray, pattern: str) -> BoolArray:
    """Which cells are wholly `pattern`, in any letter case."""
    return as_mask(compute.match_substring_regex(cells, f"(?i)^(?:{pattern})$"))
