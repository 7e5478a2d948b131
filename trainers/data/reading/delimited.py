"""CSV, TSV and their kin."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ...arrays import IntArray
from ...errors import InputError
from ..spec import BAD_ROWS, SEPARATOR, DataSpec
from .files import File, count_lines, find_encoding, open_text
from .journal import Journal
from .layout import (
    COMMENT_MARKS,
    Layout,
    Row,
    data_columns,
    find_layout,
    first_rows,
    head_of,
    header_of,
    is_blank,
)
from .sheet import Column, Sheet

_SEPARATORS = ("\t", ";", ",", "|", " ")
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " "}
_BATCH_CELLS = 500_000

Cells = tuple[dict[int, pa.ChunkedArray], range | IntArray]


@dataclass(frozen=True)
class _Dialect:
    encoding: str
    separator: str
    skipped: int  # lines above the data
    fields: int
    terminated: bool  # a semicolon ends each record


class _Reading(NamedTuple):
    """A file's first rows under one separator."""

    separator: str
    rows: list[Row]
    ends: list[int]  # the line on which each row ends
    layout: Layout | None


def open_delimited(file: File, spec: DataSpec, journal: Journal) -> Sheet | None:
    """None for an empty file."""
    encoding = find_encoding(file, spec.encoding, journal)
    with open_text(file, encoding) as stream:
        lines = list(islice(stream, first_rows(spec)))
    readings = [_reading(lines, mark, spec) for mark in _separators(lines, spec)]
    separator, rows, ends, layout = max(readings, key=_merit)
    if layout is None:
        return None
    header = header_of(file.name, rows, layout, spec, journal)
    fields = max(len(layout.names), len(rows[-1]))
    skipped = ends[layout.start - 1] if layout.start else 0
    terminated = _is_terminated(lines, separator)
    dialect = _Dialect(encoding, separator, skipped, fields, terminated)
    # Arrow knows neither runs of spaces nor a space before a quote.
    plain = separator != " " and not any(f'{separator} "' in line for line in lines)
    regular = encoding.startswith("utf-8") and plain and not terminated
    size = count_lines(file) - dialect.skipped if regular else 0

    def read(wanted: Collection[int]) -> dict[int, Column]:
        indices = sorted({0, *wanted})  # the first column tells a row of totals
        cells = _read_regular(file, dialect, indices, size, len(layout.names)) if regular else None
        cells = cells or _read_any(file, dialect, indices, layout, spec, journal)
        return data_columns(header, *cells, journal)

    return Sheet(header, read, size, head=head_of(rows, layout), may_end_early=True)


def _separators(lines: Sequence[str], spec: DataSpec) -> Sequence[str]:
    if spec.separator is not None:
        separator = _SPELLED.get(spec.separator, spec.separator)
        if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
            raise InputError(SEPARATOR, f' is "{separator}". Give one character, "tab" or "space".')
        return [separator]
    if lines and (declared := re.fullmatch(r'"?sep=([^"\r\n])"?\s*', lines[0])):
        return [declared[1]]
    return [mark for mark in _SEPARATORS if any(mark in line for line in lines)] or [","]


def _reading(lines: Sequence[str], separator: str, spec: DataSpec) -> _Reading:
    rows: list[Row] = []
    ends: list[int] = []
    try:
        for end, row in _records(lines, separator, _is_terminated(lines, separator), strict=False):
            rows.append(row)
            ends.append(end)
    except csv.Error:  # a field too long to be one: this is the wrong separator, or reading will say where
        pass
    return _Reading(separator, rows, ends, find_layout(rows, spec))


def _is_terminated(lines: Sequence[str], separator: str) -> bool:
    filled = [line.rstrip() for line in lines[-40:] if separator in line]
    return separator != ";" and 2 * sum(line.find(";") == len(line) - 1 for line in filled) > len(filled)


def _records(
    lines: Iterable[str], separator: str, terminated: bool, strict: bool
) -> Iterator[tuple[int, Row]]:
    """Each record, and the line on which it ends. Where a semicolon ends them, a line may hold several."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    for row in reader:
        if terminated and row:
            row, *more = (record.split("\0") for record in "\0".join(row).split(";"))
            yield reader.line_num, row
            yield from ((reader.line_num, other) for other in more if not is_blank(other))
        else:
            yield reader.line_num, row


def _merit(reading: _Reading) -> tuple[float, ...]:
    """Decimal commas split a row too, but not the header, and into fewer whole numbers.

    `csv.Sniffer` gives up on a title, a comment or an empty row, and splits `0,25;1,5` at the commas.
    """
    separator, rows, _, layout = reading
    if layout is None:
        return ()
    if separator == " " and rows[-1] and rows[-1][0].endswith((",", ";")):  # the spaces follow another mark
        return (False,)
    several = layout.width > 1
    named = layout.header is not None and len(layout.names) >= layout.width
    numbers = layout.numeric / layout.width if several else 0
    return several and named and separator != " ", numbers > 0, several and named, several, numbers


def _read_regular(
    file: File, dialect: _Dialect, indices: Sequence[int], size: int, named: int
) -> Cells | None:
    """The fast way. None unless every line gave exactly one whole row."""
    names = [str(index) for index in range(dialect.fields)]
    unnamed = names[named:]
    arrow: Any = pyarrow.csv
    try:
        with file.open() as stream:
            table = arrow.read_csv(
                stream,
                arrow.ReadOptions(column_names=names, skip_rows=dialect.skipped, use_threads=False),
                arrow.ParseOptions(
                    delimiter=dialect.separator, newlines_in_values=True, ignore_empty_lines=False
                ),
                arrow.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    include_columns=[*(names[index] for index in indices), *unnamed],
                ),
            )
    except pa.ArrowInvalid:
        return None
    if len(table) != size or any(table[name].unique().to_pylist() != [""] for name in unnamed):
        return None
    first = dialect.skipped + 1
    return {index: table[names[index]] for index in indices}, range(first, first + size)


def _read_any(
    file: File, dialect: _Dialect, indices: Sequence[int], layout: Layout, spec: DataSpec, journal: Journal
) -> Cells:
    chunks: dict[int, list[pa.Array]] = {index: [] for index in indices}
    lines = [np.empty(0, np.int64)]
    rows = _rows(file, dialect, layout, spec, journal)
    while batch := list(islice(rows, _BATCH_CELLS // dialect.fields + 1)):
        lines.append(np.array([line for line, _ in batch]))
        for index in indices:
            chunks[index].append(pa.array([row[index] for _, row in batch], pa.string()))
    cells = {index: pa.chunked_array(pieces, pa.string()) for index, pieces in chunks.items()}
    return cells, np.concatenate(lines)


def _rows(
    file: File, dialect: _Dialect, layout: Layout, spec: DataSpec, journal: Journal
) -> Iterator[tuple[int, Row]]:
    named = len(layout.names)
    ragged = bool(spec.columns.get("sensor"))  # each sensor has its own fields
    with open_text(file, dialect.encoding) as stream:
        below = islice(stream, dialect.skipped, None)
        line = dialect.skipped + 1
        try:
            for end, row in _records(below, dialect.separator, dialect.terminated, strict=True):
                first = min(line, dialect.skipped + end)
                line = dialect.skipped + end + 1
                long = len(row) > named and "".join(row[named:]).strip()
                short = len(row) < layout.width and not is_blank(row)
                if (long or short) and row[0].startswith(COMMENT_MARKS):
                    journal.count("comment rows skipped")
                    continue
                if long and ragged:
                    journal.count("rows with fields past the last column")
                elif long and spec.bad_rows == "skip":
                    journal.count("rows with too many fields skipped")
                    continue
                elif long:
                    raise InputError(
                        f"{file.name}, row {first} has {len(row)} fields, but there are {named} columns. "
                        f'Put quotes around values that hold a "{dialect.separator}", or set ',
                        BAD_ROWS,
                        "=skip.",
                    )
                elif short and not ragged:
                    journal.count("short rows filled with missing values")
                yield first, [*row, *[""] * (named - len(row))]
        except csv.Error as error:
            raise InputError(
                f"{file.name}, row {line}: {error}. Close the quote that opens there, or remove it."
            ) from None
