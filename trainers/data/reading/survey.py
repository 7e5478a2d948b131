"""A first look at recordings whose channels are not known yet."""

from collections import Counter
from dataclasses import dataclass, field, replace

import pyarrow as pa

from ...errors import InputError
from ..spec import DataSpec
from ..table import ROLES
from .exports import ELAPSED
from .files import forget_archives, unpacking
from .finding import Source, find_sources
from .journal import Journal
from .names import SYNONYMS
from .parts import sheets_of
from .roles import find_roles
from .sheet import Column, Sheet
from .times import is_numeric

_MOST_SOURCES = 60


@dataclass(frozen=True)
class Survey:
    sources: tuple[str, ...]  # the names of the files and exports that look like recordings
    is_export: bool
    roles: dict[str, str]  # role -> column, or empty where the path or the manifest gives it
    numeric: tuple[str, ...]  # the other columns of numbers that all recordings have
    text: tuple[str, ...]
    lacking: dict[str, str] = field(default_factory=dict)  # a column that some have -> a file without it


def survey(spec: DataSpec) -> Survey:
    try:
        name, sources = find_sources(spec, Journal())
        looks: list[tuple[Source, Sheet]] = []
        for source in sources[:: len(sources) // _MOST_SOURCES + 1]:
            with unpacking(source.name):
                looks += [(source, sheet) for sheet in sheets_of(source, spec, Journal())]
        if not looks:
            raise InputError(f"{name} has no rows of data. Export it again, or name other files.")
        source, sheet, others = _typical(looks)
        columns = dict.fromkeys(column for _, other in others for column in other.header.names)
        lacking = {c: s.name for s, other in others for c in columns.keys() - set(other.header.names)}
        shared = columns.keys() - lacking.keys()
        strangers = {s.name for s, _ in looks} - {s.name for s, _ in others}
        with unpacking(source.name):
            found = _described(source, sheet, shared, spec)
        return replace(
            found,
            sources=tuple(s.name for s in sources if s.name not in strangers),
            lacking={c: lacking[c] for c in columns if c in lacking and c not in found.roles.values()},
        )
    finally:
        forget_archives()


def _typical(looks: list[tuple[Source, Sheet]]) -> tuple[Source, Sheet, list[tuple[Source, Sheet]]]:
    """The header with the most data under it, and the sheets that share some of its own columns."""
    sizes: Counter[frozenset[str]] = Counter()
    for source, sheet in looks:
        sizes[frozenset(sheet.header.names)] += sum(file.size for file in source.files)
    names = sizes.most_common(1)[0][0]
    source, sheet = max(
        (look for look in looks if set(look[1].header.names) == names), key=lambda x: x[1].rows > 0
    )
    own = names - {ELAPSED, *(name for synonyms in SYNONYMS.values() for name in synonyms)}
    akin = [look for look in looks if 4 * len(own.intersection(look[1].header.names)) >= len(own)]
    return source, sheet, akin


def _described(source: Source, sheet: Sheet, shared: set[str], spec: DataSpec) -> Survey:
    header = sheet.header
    found = find_roles(header, ("time", "label", *ROLES), spec, Journal())
    roles = {role: header.names[index] for role, index in found.items()} | dict.fromkeys(source.given, "")
    rest = [
        i for i, name in enumerate(header.names) if i not in found.values() and name in shared - {ELAPSED}
    ]
    if source.is_export:
        return Survey((), True, roles, tuple(header.names[index] for index in rest), ())
    columns = sheet.read(rest)
    numeric = [header.names[index] for index in rest if _holds_numbers(columns[index])]
    text = [header.names[index] for index in rest if header.names[index] not in numeric]
    return Survey((), False, roles, tuple(numeric), tuple(text))


def _holds_numbers(column: Column) -> bool:
    kind = column.cells.type
    return not pa.types.is_nested(kind) and not pa.types.is_binary(kind) and is_numeric(column)
