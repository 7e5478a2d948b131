"""Opens a file of any known format, or a DataFrame, as sheets."""

import datetime
import io
import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import PurePosixPath
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ....common.spellings import plain
from ...arrays import IntArray
from ...errors import InputError, listed
from ..spec import SHEET, DataSpec
from .arrays import open_arrays
from .biosignals import open_edf, open_wfdb
from .delimited import open_delimited
from .files import File, find_encoding, is_binary, parsing
from .header import Header
from .journal import Journal
from .layout import FIRST_ROWS, Row, data_columns, find_layout, first_rows, head_of, header_of
from .series import series_frame
from .sheet import Column, Sheet, arrow_cells, column_of, spelled

ALL_SHEETS = "*"
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "old Excel",
    b"%PDF": "PDF",
    b"SQLi": "SQLite",
    b"ARRO": "Arrow",
    b"RIFF": "WAV",
    b"TDSm": "TDMS",
    b"XDF:": "XDF",
    b"PK\x03\x04": "ActiGraph",
}
_OTHER_SUFFIXES = {".cwa": "Axivity", ".fif": "FIF", ".gdf": "GDF", ".eeg": "BrainVision", ".c3d": "C3D"}
_MOST_ROWS = 2**20  # of a worksheet


def open_sheets(file: File, spec: DataSpec, journal: Journal) -> list[Sheet]:
    """Empty for an empty file; several for a workbook. The content decides the format, not the name."""
    with file.open() as stream:
        start = stream.read(1024)
    magic = start[:4]
    if magic == b"PAR1" or (magic and file.suffix in (".parquet", ".pq")):
        return [_parquet(file)]
    if kind := _array_kind(start, file):
        return open_arrays(file, kind, spec, journal)
    if magic == b"PK\x03\x04" and file.suffix != ".gt3x":
        return _workbook(file, spec, journal)
    if file.suffix == ".hea":
        return open_wfdb(file, spec, journal)
    if start.startswith(b"\xffBIOSEMI"):
        return open_edf(file, "BDF", spec, journal)
    if re.match(rb"0 {7}[^\r\n]{160}\d\d\W\d\d\W", start) or (magic and file.suffix == ".edf"):
        return open_edf(file, "EDF", spec, journal)
    if magic in _OTHER_FORMATS or is_binary(start):
        if file.suffix == ".dat" and file.beside(header := f"{PurePosixPath(file.name).stem}.hea"):
            raise InputError(f"{file.name} holds the signals of a WFDB record. Name its header, {header}.")
        raise _not_read(file, _OTHER_FORMATS.get(magic))
    if (magic and file.suffix == ".ts") or re.search(rb"(?im)^@problemname", start):
        frame, lines = series_frame(file, find_encoding(file, spec.encoding, journal))
        return [replace(frame_sheet(frame, file.name, lines), is_cut=True)]
    sheet = open_delimited(file, spec, journal)
    return [] if sheet is None else [sheet]


def _not_read(file: File, kind: str | None) -> InputError:
    kind = kind or _OTHER_SUFFIXES.get(file.suffix)
    return InputError(
        f"{file.name} is a binary file{f' ({kind})' if kind else ''}, in a format that is not read. "
        "Save it as CSV, Parquet or xlsx, or read it with a function of your own in data._target_."
    )


def _array_kind(start: bytes, file: File) -> str | None:
    if b"\x89HDF" in (start[:4], start[512:516]):  # MATLAB 7.3 puts a text before it
        return "HDF5"
    if start.startswith(b"\x93NUM") or (start.startswith(b"PK\x03\x04") and b".npy" in start[:200]):
        return "NumPy"
    return "MATLAB" if start.startswith(b"MATLAB") or (file.suffix == ".mat" and 0 in start) else None


def frame_sheet(frame: pd.DataFrame, name: str, lines: IntArray | None = None) -> Sheet:
    """`lines` number the rows in messages; without them, they count from 0."""
    if isinstance(frame.index, pd.DatetimeIndex | pd.TimedeltaIndex) and frame.index.name is None:
        frame = frame.rename_axis("time")
    if levels := [level for level in frame.index.names if level is not None and level not in frame.columns]:
        frame = frame.reset_index(levels)
    header = Header(name, [" ".join(map(str, c)) if isinstance(c, tuple) else str(c) for c in frame.columns])

    def read(wanted: Collection[int]) -> dict[int, Column]:
        columns = {index: column_of(header, index, arrow_cells(frame.iloc[:, index]), 0) for index in wanted}
        return columns if lines is None else {i: replace(one, rows=lines) for i, one in columns.items()}

    def head(wanted: Collection[int]) -> dict[int, list[str]]:
        return _texts(frame.iloc[:FIRST_ROWS], {index: index for index in wanted})

    return Sheet(header, read, len(frame), head=head)


def _texts(frame: pd.DataFrame, places: Mapping[int, int]) -> dict[int, list[str]]:
    """Of the columns at these places that can name something."""
    kinds = [dtype.kind for dtype in frame.dtypes]
    return {i: [*map(str, frame.iloc[:, place])] for i, place in places.items() if kinds[place] in "OUiu"}


class _ParquetColumns(dict[int, Column]):
    """Reads a column when it is used, so that a large file never stands in memory twice."""

    def __init__(self, name: str, parquet: pq.ParquetFile, header: Header) -> None:
        self._name = name
        self._parquet = parquet
        self._header = header

    def __missing__(self, index: int) -> Column:
        try:
            cells = self._parquet.read([self._parquet.schema_arrow.names[index]], use_threads=False).column(0)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{self._name} is damaged ({error}). Copy or export it again.") from None
        return column_of(self._header, index, cells, 1)


def _parquet(file: File) -> Sheet:
    try:
        parquet = pq.ParquetFile(file.seekable())
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{file.name} is not a whole Parquet file ({error}). Copy or export it again."
        ) from None
    names = [
        "time" if field.name == "__index_level_0__" and pa.types.is_temporal(field.type) else field.name
        for field in parquet.schema_arrow
    ]
    header = Header(file.name, names)

    def head(wanted: Collection[int]) -> dict[int, list[str]]:
        fields = {
            i: field for i in wanted if not pa.types.is_floating((field := parquet.schema_arrow[i]).type)
        }
        try:
            batches = parquet.iter_batches(FIRST_ROWS, columns=[field.name for field in fields.values()])
            batch = next(batches, None) if fields else None
        except (pa.ArrowException, OSError):  # reading says so, if the column is needed
            batch = None
        return {i: [*map(str, batch[field.name].to_pylist())] for i, field in fields.items()} if batch else {}

    rows = parquet.metadata.num_rows
    return Sheet(header, lambda _: _ParquetColumns(file.name, parquet, header), rows, head=head)


def _workbook(file: File, spec: DataSpec, journal: Journal) -> list[Sheet]:
    from openpyxl import load_workbook

    with parsing(file.name, "xlsx"), file.open() as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which do not matter here
        book = load_workbook(io.BytesIO(stream.read()), read_only=True, data_only=True)
        pages = {page.title: _page_rows(page, spec) for page in _chosen(file, book.worksheets, spec)}
    pages = {title: rows for title, rows in pages.items() if any(map(any, rows))}
    sheets = [
        _page(file.name if len(pages) == 1 else f"{file.name}/{title}", rows, spec, journal)
        for title, rows in pages.items()
    ]
    return [sheet for sheet in sheets if sheet is not None]


def _chosen(file: File, pages: Sequence[Any], spec: DataSpec) -> Sequence[Any]:
    if spec.sheet in (None, ALL_SHEETS):
        return pages
    chosen = [page for page in pages if plain(page.title) == plain(spec.sheet or "")]
    if not chosen:
        titles = listed(page.title for page in pages)
        raise InputError(SHEET, f' names "{spec.sheet}", but {file.name} has {titles}.')
    return chosen


def _page_rows(page: Any, spec: DataSpec) -> list[Row]:
    page.reset_dimensions()  # some programs write wrong ones, which would cut the table short
    rows: list[Row] = []
    try:
        for row in islice(page.iter_rows(), _MOST_ROWS + 1):
            rows.append([_cell_text(cell, spec.decimal) for cell in row])
    except (ValueError, LookupError) as error:
        raise ValueError(f"sheet {page.title}, a cell after row {len(rows)}: {error}") from None
    if len(rows) > _MOST_ROWS:
        raise ValueError(f"sheet {page.title} has more rows than the format allows")
    return rows


def _cell_text(cell: Any, decimal: str) -> str:
    value = cell.value
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if isinstance(value, bool) or not isinstance(value, int | float):
        return spelled(value)
    if re.fullmatch("00+", cell.number_format or ""):  # 7, shown as 007
        return spelled(value).zfill(len(cell.number_format))
    return spelled(value).replace(".", ",") if decimal == "," else spelled(value)


def _page(name: str, rows: Sequence[Row], spec: DataSpec, journal: Journal) -> Sheet | None:
    width = max(map(len, rows))
    first = [[*row, *[""] * (width - len(row))] for row in rows[: first_rows(spec)]]
    layout = find_layout(first, spec)
    if layout is None:
        return None
    header = header_of(name, first, layout, spec, journal)
    body = rows[layout.start :]

    def read(wanted: Collection[int]) -> dict[int, Column]:
        cells = {
            index: pa.chunked_array([[row[index] if index < len(row) else "" for row in body]], pa.string())
            for index in {0, *wanted}
        }
        return data_columns(header, cells, range(layout.start + 1, len(rows) + 1), journal)

    return Sheet(header, read, len(body), head=head_of(first, layout))
