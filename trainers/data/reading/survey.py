"""A first look at recordings whose channels are not known yet."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa

from ...errors import InputError
from ..spec import DataSpec
from ..table import ROLES
from .files import open_archives, unpacking
from .finding import Source, find_sources
from .header import SYNONYMS, find_channels, find_roles
from .journal import Journal
from .logs import refuse_mixed
from .parts import sheets_of
from .sensor_files import ELAPSED
from .sheet import Column, Sheet
from .targets import as_labels
from .times import is_numeric

_MOST_SOURCES = 60
_ROLES = ("label", *ROLES)
_GARBLED = re.compile(r"[-+]?\d+\.\d+(?:e[-+]?\d+)?(?:[:;| ][-+]?\d+\.\d+(?:e[-+]?\d+)?)+")
_TIME = re.compile(r"\d:\d\d?[:.,]\d")
_ROLE_NAMES = {name for names in SYNONYMS.values() for name in names}


@dataclass(frozen=True)
class Survey:
    """What `survey` saw: the recordings, and their columns by kind."""

    sources: tuple[str, ...]  # the names of the files and exports that look like recordings
    is_export: bool  # or a log, whose sensors are aligned in the same way
    is_cut: bool  # its recordings may be windows
    roles: dict[str, str]  # role -> column, or empty where the path or the manifest gives it
    numeric: tuple[str, ...]  # the other columns of numbers that all recordings have
    like_roles: frozenset[str]  # those of them that are named like a time, a label or a group
    text: tuple[str, ...]
    shared: tuple[str, ...]  # names that several columns have
    lacking: dict[str, str]  # a column that some have -> a file without it
    garbled: dict[str, str]  # a text column that looks like numbers run together -> such a cell
    like_times: frozenset[str]  # the text columns that hold times, whatever their names
    annotators: tuple[str, ...]  # what `data.events` could name, besides a column
    renames: dict[str, str]  # the `data.rename` that would give all files the same columns


@open_archives()
def survey(spec: DataSpec) -> Survey:
    """Looks at the headers of some of the spec's files, and at the cells of a typical one."""
    spec = as_labels(spec) if spec.target else spec
    name, sources = find_sources(spec, Journal())
    sources = list(sources)
    looks: list[tuple[Source, Sheet]] = []
    for source in _sample(sources):
        with unpacking(source.name):
            looks += [(source, sheet) for sheet in sheets_of(source, spec, _ROLES, Journal())]
    if not looks:
        raise InputError(f"{name} has no rows of data. Export it again, or name other files.")
    with_channels = [look for look in looks if find_channels(look[1].header, spec.channels, ())[0]]
    source, sheet, others = _typical(with_channels or looks)
    is_export = source.is_export or bool(spec.columns.get("sensor"))
    role_columns = find_roles(sheet.header, ("time", "label", *ROLES), spec, Journal())
    roles = {role: sheet.header.names[i] for role, i in role_columns.items()} | dict.fromkeys(
        source.given, ""
    )
    names = dict.fromkeys(name for _, other in others for name in other.header.names)
    lacking = {name: s.name for s, other in others for name in names.keys() - set(other.header.names)}
    unusable = {*lacking, *sheet.header.shared, ELAPSED}
    rest = {
        index: name
        for index, name in enumerate(sheet.header.names)
        if index not in role_columns.values() and name not in unusable
    }
    with unpacking(source.name):
        refuse_mixed(sheet, rest, spec)
        unknown = [index for index in rest if index not in sheet.numeric]
        columns = sheet.read(unknown) if unknown else {}
        numeric = [name for i, name in rest.items() if i in sheet.numeric or _holds_numbers(columns[i])]
        first_cells = sheet.head([index for index, name in rest.items() if name not in numeric])
    heads = {rest[index]: cells[:20] for index, cells in first_cells.items() if cells}
    strangers = {s.name for s, _ in looks} - {s.name for s, _ in others}
    strange_kinds = set(map(_kind, strangers)) - {_kind(s.name) for s, _ in others}
    strangers |= {s.name for s in sources if _kind(s.name) in strange_kinds}
    return Survey(
        sources=tuple(s.name for s in sources if s.name not in strangers),
        is_export=is_export,
        is_cut=sheet.is_cut,
        roles=roles,
        numeric=tuple(numeric),
        like_roles=frozenset(numeric) & _ROLE_NAMES,
        text=tuple(name for name in rest.values() if name not in numeric),
        shared=tuple(sorted(sheet.header.shared)),
        lacking={name: lacking[name] for name in names if name in lacking and name not in roles.values()},
        garbled={name: head[0] for name, head in heads.items() if all(map(_GARBLED.fullmatch, head))},
        like_times=frozenset(name for name, head in heads.items() if all(map(_TIME.search, head))),
        annotators=sheet.annotators,
        renames=_renames([sheet.header.names for _, sheet in looks]),
    )


def _sample(sources: Sequence[Source]) -> list[Source]:
    """Some at even steps, and one of each further kind of name, which may be notes."""
    stepped = sources[:: len(sources) // _MOST_SOURCES + 1]
    further = {_kind(source.name): source for source in sources}
    for source in stepped:
        further.pop(_kind(source.name), None)
    return [*stepped, *islice(further.values(), _MOST_SOURCES)]


def _kind(name: str) -> tuple[str, ...]:
    """The last word and the suffix, which `walk_1.csv` shares with `s2_walk_2.csv`."""
    return tuple(re.findall(r"[^\W\d_]+", name.lower())[-2:])


def _renames(headers: Sequence[Sequence[str]]) -> dict[str, str]:
    """Where the headers differ in one word with a digit in it, such as a unit's serial."""
    words = [{word for name in names for word in name.split("_")} for names in headers]
    guesses = []
    for names, in_header in zip(headers, words, strict=True):
        serials = in_header - set.intersection(*words)
        if len(serials) != 1 or not re.search(r"\d", serial := serials.pop()):
            return {}
        guess = {}
        for name in names:
            parts = name.split("_")
            if serial in parts and name != serial:
                pattern = "_".join("*" if part == serial else part for part in parts)
                guess[pattern] = "_".join(part for part in parts if part != serial)
        guesses.append(guess)
    return guesses[0] if all(guess == guesses[0] for guess in guesses) else {}


def _typical(looks: list[tuple[Source, Sheet]]) -> tuple[Source, Sheet, list[tuple[Source, Sheet]]]:
    """The header with the most data under it, and the sheets that share some of its own columns."""
    sources = {source.name for source, _ in looks}  # the sheets of one file have no size of their own
    sizes: Counter[frozenset[str]] = Counter()
    for source, sheet in looks:
        sizes[frozenset(sheet.header.names)] += (
            sheet.rows * len(sheet.header.names)
            if len(looks) > len(sources)
            else sum(file.size for file in source.files)
        )
    names = sizes.most_common(1)[0][0]
    alike = (look for look in looks if set(look[1].header.names) == names)
    source, sheet = max(alike, key=lambda look: look[1].rows > 0)
    telling = names - _ROLE_NAMES
    akin = [look for look in looks if 4 * len(telling.intersection(look[1].header.names)) >= len(telling)]
    return source, sheet, akin


def _holds_numbers(column: Column) -> bool:
    kind = column.cells.type
    return not pa.types.is_nested(kind) and not pa.types.is_binary(kind) and is_numeric(column)
