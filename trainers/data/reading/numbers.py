"""Numbers, however they were written.

Arrow parses them, once the decimal mark is known. pandas cannot find that mark, and given a wrong one it
reads 0.25 as 25 without a word.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import pyarrow as pa

from ...arrays import BoolArray, FloatArray
from ...errors import InputError
from ..spec import BAD_ROWS, CHANNELS, DECIMAL, MISSING_WORDS, DataSpec
from .journal import Ambiguous, Journal
from .sheet import Column, as_mask, compute, matching

MISSING = r"|[-+]?nan|na|n/a|n\.a\.|null|none|nat|<na>|-+|—|–|\?|\.|#[\pL/0!?]+"
_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|infinity)"
_SHOWS = {
    ".": r"[-+]?(?:\d*\.\d+(?:e[-+]?\d+)?|\d{1,3}(?:,\d{3})+\.\d*|\d{1,3}(?:,\d{3}){2,})",
    ",": r"[-+]?(?:\d*,\d+(?:e[-+]?\d+)?|\d{1,3}(?:\.\d{3})+,\d*|\d{1,3}(?:\.\d{3}){2,})",
}
_EITHER = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"  # 1,234 shows nothing: the mark may stand between thousands
_GROUPED = r"[-+]?[1-9]\d{0,2}(?:[%s]\d{3})+(?:[%s]\d*)?"


class NumberReader:
    """Reads the numeric columns of one file. They share a decimal mark, unless a column shows its own."""

    def __init__(self, columns: Sequence[Column], spec: DataSpec, journal: Journal) -> None:
        self._spec = spec
        self._decimal = spec.decimal
        self._journal = journal
        self._texts = [column for column in columns if column.is_text]

    @cached_property
    def _heads(self) -> pa.ChunkedArray:
        """The first rows of the columns settle nearly every case, at no cost on a large file."""
        rows = min(2000, 200_000 // (len(self._texts) + 1))
        heads = [chunk.cast(pa.string()) for column in self._texts for chunk in column.cells[:rows].chunks]
        return pa.chunked_array([pa.concat_arrays(heads)] if heads else [], pa.string())

    @cached_property
    def _file_marks(self) -> set[str]:
        return _marks(_tidied(self._heads)) if len(self._heads) else set()

    @cached_property
    def _is_plain(self) -> bool:
        """Then no mark is a comma, which is far quicker to see than which they are."""
        return self._decimal == "auto" and are_plain_numbers(self._heads)

    def samples(self, column: Column) -> FloatArray:
        """As `read`, for a channel: there a number such as -9999 may stand for no value too."""
        values = self.read(column)
        codes = [float(word) for word in self._spec.missing if re.fullmatch(_NUMBER, word, re.IGNORECASE)]
        if column.cells.type == pa.float32():
            codes = np.array(codes, np.float32).tolist()
        return np.where(np.isin(values, codes), np.nan, values) if codes else values

    def read(self, column: Column) -> FloatArray:
        """As float64, with NaN where a value is missing."""
        if column.is_text:
            return self._from_text(column.without(missing_words(self._spec)))
        kind = column.cells.type
        if pa.types.is_temporal(kind) or pa.types.is_nested(kind) or pa.types.is_binary(kind):
            raise InputError(f"{column.place} holds {kind}, not numbers. Leave it out of ", CHANNELS, ".")
        return column.cells.cast(pa.float64(), safe=False).to_numpy()

    def _from_text(self, column: Column) -> FloatArray:
        marks: set[str] = set() if self._decimal == "auto" else {self._decimal}
        if not marks and not self._is_plain:
            marks = self._file_marks
        with suppress(pa.ArrowInvalid):  # the quick ways, for a column of plain numbers
            if "," not in marks:
                return _cast(column.cells)
            if marks == {","} and not as_mask(compute.match_substring(column.cells, ".")).any():
                values = _cast(compute.replace_substring(column.cells, ",", "."))
                self._journal.note("read with decimal commas.", column.file)
                return values
        cells = _tidied(column.cells)
        mark = self._mark(column, cells)
        thousands = "." if mark == "," else ","
        grouped = matching(cells, _GROUPED % (thousands, mark))
        if grouped.any():
            self._journal.note(f'read "{thousands}" as a mark between thousands.', column.file)
            cells = compute.if_else(grouped, compute.replace_substring(cells, thousands, ""), cells)
        missing = matching(cells, MISSING) | cells.is_null().to_numpy()
        wrong = matching(cells, f".*[{thousands}].*")
        if mark == ",":
            self._journal.note("read with decimal commas.", column.file)
            cells = compute.replace_substring(cells, ",", ".")
        wrong = ~missing & (wrong | ~matching(cells, _NUMBER))
        if wrong.any() and not skips(wrong, self._spec, self._journal):
            raise InputError(
                f'{column.quote(int(wrong.argmax()))} is not a number with the decimal mark "{mark}" '
                f"({wrong.sum():,} such cells). ",
                *("Correct them, or set ", DECIMAL, ", ", MISSING_WORDS, " or ", BAD_ROWS, "=skip."),
            )
        return _cast(compute.if_else(missing | wrong, None, cells))

    def _mark(self, column: Column, cells: pa.ChunkedArray) -> str:
        if self._decimal != "auto":
            return self._decimal
        marks = _marks(cells) or self._file_marks
        if len(marks) == 1:
            return next(iter(marks))
        unsure = matching(cells, _EITHER) & matching(cells, ".*[.,].*" if marks else ".*,.*")
        if unsure.any():
            raise Ambiguous(
                f"{column.quote(int(unsure.argmax()))} may have a decimal mark or a mark between thousands. ",
                *("Set ", DECIMAL, ' to "," or ".".'),
                likely=",",
            )
        return "."


def missing_words(spec: DataSpec) -> list[str]:
    """Those of `data.missing` that are no numbers. A time of 0 is a time, whatever 0 means in a channel."""
    return [word for word in spec.missing if not re.fullmatch(_NUMBER, word, re.IGNORECASE)]


def skips(wrong: BoolArray, spec: DataSpec, journal: Journal) -> bool:
    """Whether these unreadable cells count as missing. Most of a column is a wrong setting, not bad rows."""
    if spec.bad_rows != "skip" or wrong.mean() > 0.5:
        return False
    journal.count("unreadable cells taken as missing", wrong.sum())
    return True


def _marks(cells: pa.ChunkedArray) -> set[str]:
    """The decimal marks that these cells prove."""
    either = matching(cells, _EITHER)
    return {mark for mark, pattern in _SHOWS.items() if (matching(cells, pattern) & ~either).any()}


def _tidied(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if matching(cells, r"[-+]?[\d.,]*(?:e[-+]?\d+)?").all():
        return cells
    cells = compute.utf8_trim(compute.utf8_normalize(cells, "NFKC"), " \t\r\n\0;")
    for pattern, replacement in (
        ("−", "-"),
        (r"(\d)[ '’](\d{3})\b", r"\1\2"),
        (r"(\d)[ '’](\d{3})\b", r"\1\2"),  # matches do not overlap, so millions take two passes
        (r"^\(([\d.,]+)\)$", r"-\1"),
        (r"^([\d.,]+)-$", r"-\1"),
        ("(?i)^true$", "1"),
        ("(?i)^false$", "0"),
    ):
        cells = compute.replace_substring_regex(cells, pattern, replacement)
    return cells


def are_plain_numbers(cells: pa.ChunkedArray) -> bool:
    """Whether every cell is a finite number as a program writes it."""
    try:
        return bool(np.isfinite(cells.cast(pa.float64()).to_numpy()).all())
    except pa.ArrowInvalid:
        return False


def _cast(cells: pa.ChunkedArray) -> FloatArray:
    with suppress(pa.ArrowInvalid):  # which an empty cell raises
        return cells.cast(pa.float64()).to_numpy()
    return np.asarray(compute.if_else(compute.equal(cells, ""), None, cells).cast(pa.float64()))
