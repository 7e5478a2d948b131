"""A first look at recordings whose channels are not known yet."""

from collections import Counter
from dataclasses import dataclass

import pyarrow as pa

from ...errors import InputError
from ..spec import DataSpec
from ..table import ROLES
from .exports import ELAPSED
from .files import open_archives, unpacking
from .finding import Source, find_sources
from .header import SYNONYMS, find_roles
from .journal import Journal
from .reader import sheets_of
from .sheet import Column, Sheet
from .times import is_numeric

_MOST_SOURCES = 60
_ROLE_NAMES = {name for names in SYNONYMS.values() for name in names}


@dataclass(frozen=True)
class Survey:
    """What `survey` saw: the recordings, and their columns by kind."""

    sources: tuple[str, ...]  # the names of the files and exports that look like recordings
    is_export: bool
    roles: dict[str, str]  # role -> column, or empty where the path or the manifest gives it
    numeric: tuple[str, ...]  # the other columns of numbers that all recordings have
    like_roles: frozenset[str]  # those of them that are named like a time, a label or a group
    text: tuple[str, ...]
    lacking: dict[str, str]  # a column that some have -> a file without it


@open_archives()
def survey(spec: DataSpec) -> Survey:
    """Looks at the headers of some of the spec's files, and at the cells of a typical one."""
    name, sources = find_sources(spec, Journal())
    looks: list[tuple[Source, Sheet]] = []
    for source in sources[:: len(sources) // _MOST_SOURCES + 1]:
        with unpacking(source.name):
            looks += [(source, sheet) for sheet in sheets_of(source, spec, Journal())]
    if not looks:
        raise InputError(f"{name} has no rows of data. Export it again, or name other files.")
    source, sheet, others = _typical(looks)
    found = find_roles(sheet.header, ("time", "label", *ROLES), spec, Journal())
    roles = {role: sheet.header.names[i] for role, i in found.items()} | dict.fromkeys(source.given, "")
    names = dict.fromkeys(name for _, other in others for name in other.header.names)
    lacking = {name: s.name for s, other in others for name in names.keys() - set(other.header.names)}
    rest = {
        index: name
        for index, name in enumerate(sheet.header.names)
        if index not in found.values() and name not in lacking and name != ELAPSED
    }
    with unpacking(source.name):
        columns = None if source.is_export else sheet.read(rest)  # an export's channels are all numbers
        numeric = [name for index, name in rest.items() if columns is None or _holds_numbers(columns[index])]
    strangers = {s.name for s, _ in looks} - {s.name for s, _ in others}
    return Survey(
        sources=tuple(s.name for s in sources if s.name not in strangers),
        is_export=source.is_export,
        roles=roles,
        numeric=tuple(numeric),
        like_roles=frozenset(numeric) & _ROLE_NAMES,
        text=tuple(name for name in rest.values() if name not in numeric),
        lacking={name: lacking[name] for name in names if name in lacking and name not in roles.values()},
    )


def _typical(looks: list[tuple[Source, Sheet]]) -> tuple[Source, Sheet, list[tuple[Source, Sheet]]]:
    """The header with the most data under it, and the sheets that share some of its own columns."""
    sizes: Counter[frozenset[str]] = Counter()
    for source, sheet in looks:
        sizes[frozenset(sheet.header.names)] += sum(file.size for file in source.files)
    names = sizes.most_common(1)[0][0]
    source, sheet = max(
        (look for look in looks if set(look[1].header.names) == names), key=lambda x: x[1].rows > 0
    )
    own = names - _ROLE_NAMES
    akin = [look for look in looks if 4 * len(own.intersection(look[1].header.names)) >= len(own)]
    return source, sheet, akin


def _holds_numbers(column: Column) -> bool:
    kind = column.cells.type
    return not pa.types.is_nested(kind) and not pa.types.is_binary(kind) and is_numeric(column)
