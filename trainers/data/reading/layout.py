"""Where the header and the data are, among the first rows of a text file or a worksheet."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ...arrays import IntArray
from ...errors import InputError
from ..spec import HEADER_ROW, SEPARATOR, DataSpec
from .header import SYNONYMS, Header, is_unit, split_unit
from .journal import Journal
from .numbers import are_plain_numbers
from .sheet import Column, as_mask, compute, matching

Row = Sequence[str]

FIRST_ROWS = 300
COMMENT_MARKS = ("#", "%", "//")
_NUMERIC = re.compile(r"[-+−(]?[.,]?\d[\d\s.,:/'+\-)TZeE]*")  # a number, a date or a time
_DATED = re.compile(r"\d{10,19}")
_NO_VALUE = {"", "nan", "na", "n/a", "null", "none", "-", "?"}
_KNOWN_NAMES = {name for names in SYNONYMS.values() for name in names} | {"file", "path", "start", "end"}
_TOTALS = re.compile(r"(grand )?totals?:?|sum:?|summe|gesamt|average|mean", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...]
    header: int | None  # its index among the rows
    start: int  # the index of the first row of data
    width: int  # fields in a usual row of data, without empty ones at its end
    numeric: int  # columns of numbers or dates


def is_blank(row: Row) -> bool:
    """Empty, or the fence that a table copied from a web page brings along."""
    return not "".join(row).strip(" \t\0\x1a") or (row[0].startswith("```") and _width(row) == 1)


def find_layout(rows: Sequence[Row], spec: DataSpec) -> Layout | None:
    """None where there is nothing but blank rows."""
    layout = _layout(rows, spec)
    if layout is None or not spec.skip_rows:
        return layout
    filled = [index for index in range(layout.start, len(rows)) if not is_blank(rows[index])]
    return replace(layout, start=[*filled[spec.skip_rows :], len(rows)][0])


def first_rows(spec: DataSpec) -> int:
    """How many rows `find_layout` needs."""
    return FIRST_ROWS + (spec.header_row or 0) + (spec.skip_rows or 0)


def head_of(rows: Sequence[Row], layout: Layout) -> Callable[[Collection[int]], dict[int, list[str]]]:
    body = rows[layout.start :]
    return lambda wanted: {i: [row[i].strip() for row in body if i < len(row)] for i in wanted}


def _layout(rows: Sequence[Row], spec: DataSpec) -> Layout | None:
    filled = [index for index, row in enumerate(rows) if not is_blank(row)]
    if not filled:
        return None
    sample = [rows[index] for index in filled[len(filled) // 2 :][-20:]]
    width = max(Counter(map(_width, sample)).items(), key=lambda item: (item[1], item[0]))[0]
    numeric = [c for c in range(width) if 2 * sum(_is_numeric(row, c) for row in sample) >= len(sample)]
    if spec.header_row is None:
        header = _find_header(rows, (i for i in filled if not _is_remark(rows[i], width)), numeric, width)
    else:
        header = min(spec.header_row, len(rows)) - 1 if spec.header_row else None

    def holds_samples(index: int) -> bool:
        numbers = sum(_is_numeric(rows[index], column) for column in numeric)
        return 2 * numbers >= len(numeric) and not _is_remark(rows[index], width)

    if header is None:
        names = tuple(f"column_{column + 1}" for column in range(max(map(_width, sample))))
        return Layout(names, None, next(filter(holds_samples, filled), filled[0]), width, len(numeric))

    names = tuple(_without_comment_mark(rows[header], width))
    start = header + 1
    if spec.header_row is None and not spec.skip_rows:
        names, start = _with_second_row(rows, header, names, numeric)
    if start < len(rows) and _is_units(rows[start], numeric):
        start += 1
    while not spec.skip_rows and numeric and start < len(rows) and _is_remark(rows[start], width):
        start += 1
    return Layout(names, header, start, width, len(numeric))


def _is_remark(row: Row, width: int) -> bool:
    """A comment that does not name the columns, or a lone word such as START in a wider table."""
    if row and row[0].lstrip().startswith(COMMENT_MARKS):
        is_setting = any(cell.strip() == "=" or cell.strip().endswith(":") for cell in row)
        return is_setting or len(_without_comment_mark(row, width)) < width
    return _width(row) == 1 < width and len(row) < width and _is_name(row, 0)


def _without_comment_mark(row: Row, width: int) -> Row:
    """NumPy writes the header `# x y z`, in which the mark is no column."""
    has_mark = _width(row) == width + 1 and row[0].strip() in COMMENT_MARKS
    return row[1:] if has_mark else row


def _with_second_row(
    rows: Sequence[Row], header: int, names: tuple[str, ...], numeric: Sequence[int]
) -> tuple[tuple[str, ...], int]:
    """The names and the row after them. Where names repeat or lack, a neighbouring row may complete them."""

    def are_distinct(cells: Row) -> bool:
        named = [cells[column].strip() for column in numeric[1:] if column < len(cells)]
        return "" not in named and len(set(named)) == len(named) and cells[numeric[0]].strip() not in named

    def is_names(index: int) -> bool:
        if not 0 <= index < len(rows) or len(rows[index]) != len(names) or is_blank(rows[index]):
            return False
        return not any(_is_numeric(rows[index], c) for c in numeric) and not _is_units(rows[index], numeric)

    if len(numeric) < 2 or len(names) <= numeric[-1] or are_distinct(names):
        return names, header + 1
    if is_names(header + 1) and are_distinct(joined := _joined(names, rows[header + 1])):
        after = header + 2
    elif is_names(header - 1) and are_distinct(joined := _joined(rows[header - 1], names)):
        uses = Counter(name.strip() for name in names)
        joined = [n if n.strip() and uses[n.strip()] == 1 else j for n, j in zip(names, joined, strict=True)]
        after = header + 1
    else:
        return names, header + 1
    if is_names(after) and _width(rows[after]) == 1:  # pandas names its index in a row of its own
        return (rows[after][0], *joined[1:]), after + 1
    return tuple(joined), after


def _joined(upper: Row, lower: Row) -> list[str]:
    """A merged cell leaves the cells to its right empty. The time, a label or a group keeps its own name."""
    names = []
    heading = ""
    for above, below in zip(upper, lower, strict=True):
        heading = above.strip() or heading
        if _known([below]):
            names.append(below)
        elif below.strip():
            names.append(f"{heading} {below}".strip())
        else:
            names.append(above)
    return names


def _find_header(
    rows: Sequence[Row], filled: Iterable[int], numeric: Sequence[int], width: int
) -> int | None:
    """The fullest row of names above the first row of numbers."""
    candidates: list[int] = []
    samples = 0  # rows so far that look like all the others
    for index in filled:
        row = rows[index]
        numbers = sum(_is_numeric(row, column) for column in numeric)
        if 2 * numbers > len(numeric):
            if candidates:
                break
            if len(row) >= width > 2 and _known(row):  # most columns are numbered: 0, 1, 2, label
                return index
            samples += _width(row) == width
        elif not _known(row) and (samples >= 5 or any(map(_DATED.fullmatch, row))):
            continue  # a line of words in a log without a header
        elif candidates and _is_units(row, numeric) and not _known(row):
            continue
        elif 2 * sum(_is_name(row, column) for column in numeric) >= len(numeric):
            candidates.append(index)

    def merit(index: int) -> tuple[bool, int, int]:
        row = rows[index]
        names = len({cell.strip() for cell in row} - {""}) if numeric else min(_width(row), 2)
        return len(row) >= width, names + 2 * _known(row), index if numeric else -index

    return max(candidates, key=merit, default=None)


def _width(row: Row) -> int:
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if cell.strip()), 0)


def _is_numeric(row: Row, column: int) -> bool:
    return column < len(row) and bool(_NUMERIC.fullmatch(row[column].strip()))


def _is_name(row: Row, column: int) -> bool:
    return column < len(row) and row[column].strip().lower() not in _NO_VALUE and not _is_numeric(row, column)


def _known(row: Row) -> int:
    return len({split_unit(cell)[0] for cell in row} & _KNOWN_NAMES)


def _is_units(row: Row, numeric: Sequence[int]) -> bool:
    cells = [row[column].strip() for column in numeric if column < len(row)]
    units = [cell for cell in cells if cell and (is_unit(cell) or (cell[0] in "([" and cell[-1] in ")]"))]
    dashes = "-" in cells and {cell.strip() for cell in row} <= {"", "-"}
    return (bool(units) or dashes) and not any(_is_numeric(row, column) for column in numeric)


def header_of(name: str, rows: Sequence[Row], layout: Layout, spec: DataSpec, journal: Journal) -> Header:
    if (spec.header_row or 0) > len(rows):
        raise InputError(HEADER_ROW, f" is {spec.header_row}, but {name} has {len(rows)} rows.")
    if layout.header is None:
        journal.note("has no header, so its columns are column_1, column_2 and so on.", name, HEADER_ROW)
    elif len(layout.names) < layout.width and layout.numeric:
        raise InputError(
            f"{name} has {len(layout.names)} names in row {layout.header + 1}, but {layout.width} fields in "
            "the rows below. Name every column, or set ",
            HEADER_ROW,
            " or ",
            SEPARATOR,
            ".",
        )
    above = sum(not is_blank(row) for row in rows[: layout.start]) - (layout.header is not None)
    journal.count("title and unit rows skipped", above)
    if above and spec.header_row is None and layout.header is not None:
        journal.note(f"took row {layout.header + 1} as the header.", name, HEADER_ROW)
    return Header(name, layout.names)


def data_columns(
    header: Header, cells: dict[int, pa.ChunkedArray], rows: range | IntArray, journal: Journal
) -> dict[int, Column]:
    """The cells without empty rows, repeats of the header and a last row of totals."""
    worded = any(_is_name(header.written, index) for index in cells)  # a row may well equal the header 0, 1
    empty = np.ones(len(rows), bool)
    repeats = np.full(len(rows), worded and len(cells) > 1)
    for index, column in cells.items():
        if empty.any() and are_plain_numbers(column):
            empty[:] = False
        if empty.any():
            empty &= matching(column, r"[\s\x00\x1a]*|```\w*")
        if repeats.any():
            repeats &= as_mask(compute.equal(compute.utf8_trim(column, " \ufeff"), header.written[index]))
    repeats &= ~empty
    keep = ~(empty | repeats)
    journal.count("empty rows skipped", empty.sum())
    journal.count("repeats of the header skipped", repeats.sum())
    last = len(keep) - 1 - int(keep[::-1].argmax()) if keep.any() else 0
    if last and _is_totals(cells.values(), last):
        journal.count("rows of totals skipped")
        keep[last] = False
    if not keep.all():
        rows = np.asarray(rows)[keep]
        cells = {index: column.filter(keep) for index, column in cells.items()}
    return {
        index: Column(
            header.file, header.written[index] or header.names[index], column, rows, header.units[index]
        )
        for index, column in cells.items()
    }


def _is_totals(columns: Collection[pa.ChunkedArray], row: int) -> bool:
    """The row's only word is `Total` or the like, and no row above has that word."""
    cells = [(column, column[row].as_py()) for column in columns]
    texts = [(column, text) for column, text in cells if _is_name([text], 0)]
    if len(texts) != 1:
        return False
    column, text = texts[0]
    return bool(_TOTALS.fullmatch(text.strip())) and as_mask(compute.equal(column, text)).sum() == 1
