"""The small tables beside the recordings: a manifest, intervals, an export's metadata."""

from pathlib import Path

from ...errors import InputError
from ..spec import DataSpec
from .files import File, single
from .formats import open_sheets
from .journal import Journal
from .names import Header
from .sheet import Column


def read_side_table(
    path: Path, key: str, spec: DataSpec, journal: Journal
) -> tuple[Header, dict[int, Column]]:
    if not path.is_file():
        raise InputError(f"{key} names {path}, which is not a file.")
    table = read_whole(single(path), spec, journal)
    if table is None:
        raise InputError(f"{key} names {path}, which is empty.")
    return table


def read_whole(file: File, spec: DataSpec, journal: Journal) -> tuple[Header, dict[int, Column]] | None:
    """The recordings' separator, header row and sheet do not apply: another program wrote this file."""
    sheets = open_sheets(file, DataSpec(encoding=spec.encoding), journal)
    if not sheets:
        return None
    if len(sheets) > 1:
        journal.note("read only the first sheet.", file.name)
    indices = range(len(sheets[0].header.names))
    columns = sheets[0].read(indices)
    return sheets[0].header, {index: columns[index] for index in indices}
