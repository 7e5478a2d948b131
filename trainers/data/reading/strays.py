"""Recordings that a pattern or a manifest misses. Those who save their files otherwise may differ in more."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, islice
from pathlib import Path

from ...errors import InputError
from ..spec import DataSpec
from .files import File, unpacking, walk
from .formats import open_sheets
from .journal import Journal
from .patterns import (
    ENDING,
    folder_filter,
    folders_above,
    loosened,
    matcher,
    numberless,
    reworded,
    roles_in,
    up_to_groups,
)

_MOST_TRIED = 50  # tables, so that a folder of something else costs little
_MOST_LISTED = 2000  # files of any kind, in a folder that the pattern does not enter
_MOST_DEEPER = 3  # folders
_SPARE = re.compile(r"(?i)[\W_]*(old|backups?|archive|trash|excluded?|rejected|unused)")
_DERIVED = re.compile(
    r"(?i)(?<![a-z])(pre|post|un|re|up|down)?"
    r"(raw|orig(inals?)?|filt(ered)?|proc(essed)?|prep(ared)?|clean(ed)?|sampled|smoothed|normali[sz]ed"
    r"|trimmed|cropped|calibrated|converted|cop(y|ies)|csvs?)(_?data)?(?![a-z])"
)
_FOREIGN = re.compile(
    r"(?i)\.(jsonl?|feather|arrow|pkl|pickle|mat|np[yz]|h(df)?5|[eb]df|bin|cwa|gt3x|ods|tar|tgz|7z|rar)"
    r"(\.(gz|bz2|xz|zst))?$"
)
_PIECES = (r"[^\W_]+", r"[^/]+", r"\d+")  # of a path: its words, its folders, its numbers
_YEAR = re.compile(r"(19|20)\d\d(\D.*)?")


def tables_in(root: Path, folder: str, pattern: str) -> Iterator[File]:
    """Some tables of a folder or zip that the pattern does not enter."""
    deepest = pattern.count("/") + _MOST_DEEPER
    with suppress(InputError, OSError):  # nobody asked for these
        files = islice(walk(root / folder, lambda inner: inner.count("/") < deepest), _MOST_LISTED)
        for file in _some([file for file in files if file.is_table]):
            yield replace(file, name=f"{folder}/{file.name}")


def _some(files: Sequence[File]) -> Sequence[File]:
    return files[:: len(files) // _MOST_TRIED + 1]


def unlisted_files(listed: Sequence[Path], base: Path) -> list[str]:
    """The others of the same kind that lie as deep below `base`."""
    within = [file.relative_to(base) for file in listed if file.is_relative_to(base)]
    patterns = {"*/" * (len(file.parts) - 1) + f"*{file.suffix}" for file in within if file.suffix}
    found = {file for pattern in patterns for file in base.glob(pattern)}
    return sorted(file.relative_to(base).as_posix() for file in found.difference(listed))


def of_other_people(unlisted: Sequence[str], people: Mapping[str, str]) -> list[str]:
    """Those that are named like the listed files, but have a new word where the paths tell the people apart.

    `people` gives the person of each listed file.
    """
    everyone = len(set(people.values()))
    if everyone < 2:
        return []
    cuts = {name: _cuts(name) for name in people}
    for place in next(iter(cuts.values())):
        if not all(place in own for own in cuts.values()):
            continue
        whose = {(cuts[name][place][0], person) for name, person in people.items()}
        known = {word for word, _ in whose}
        if len(whose) == len(known) == everyone:
            usual = {own[place][1] for own in cuts.values()}
            others = ((name, _cuts(name).get(place)) for name in unlisted)
            return [name for name, cut in others if cut and cut[0] not in known and cut[1] in usual]
    return []


def _cuts(name: str) -> dict[tuple[int, int], tuple[str, str]]:
    """By its place, each piece of a path that may be a person. With it, how the file is named without it."""
    spans = [[word.span() for word in re.finditer(pattern, name)] for pattern in _PIECES]
    spans.append([(0, slash.start()) for slash in re.finditer("/", name)])  # as `patients/12`
    cuts = {}
    for kind, of_kind in enumerate(spans):
        for place, (start, end) in enumerate(of_kind):
            rest = Path(f"{name[:start]}*{name[end:]}")
            is_whole = rest.stem == "*"  # then any table would be named alike
            cuts[kind, place] = (name[start:end], numberless(Path(name).name if is_whole else rest.name))
    return cuts


class Layout:
    """A pattern and the files that it has read."""

    def __init__(self, pattern: str, read: Iterable[File]) -> None:
        self._fits = matcher(pattern)
        self._suffix = pattern.removeprefix(_bare(pattern))
        self._ways = [matcher(loosened(pattern)), matcher(pattern.replace("/", "_"))]
        if (folders := pattern.rpartition("/")[0]).count("{") > 1:
            self._ways.append(matcher(folders + self._suffix))
        self._reworded = reworded(pattern)
        self._names_people = "subject" in roles_in(pattern)
        self._groups = {start.count("/") + 1: folder_filter(start) for start in up_to_groups(pattern)}
        self._read = {_bare(_unzipped(file.name)): file for file in read}
        self._homes = {tuple(name.split("/")[:-1]) for name in self._read}
        self._starts = {home[:depth] for home in self._homes for depth in self._groups}
        self._words = {folder for home in self._homes for folder in home}
        self._depths = set(map(len, self._homes))

    def just_misses(self, file: File) -> bool:
        """Whether this file is not read, but lies where a recording might."""
        if self._fits(file.name) is not None:
            return False
        *folders, stem = _bare(_unzipped(file.name)).split("/")
        if any(_SPARE.fullmatch(folder) and folder not in self._words for folder in folders):
            return False
        fitting = [(mended, gone) for mended, gone in self._mended(folders, stem) if self._may_fit(mended)]
        if any(self._is_a_copy(file, mended, gone) for mended, gone in fitting):
            return False
        return bool(fitting) or (not file.members and self._is_of_an_unread_group(folders))

    def _is_of_an_unread_group(self, folders: list[str]) -> bool:
        """Its folder stands where a person's or a class's does, and none of that is read."""
        for depth, fits in self._groups.items():
            start = tuple(folders[:depth])
            if len(start) == depth and start not in self._starts and fits("/".join(start)):
                return True
        return False

    def _mended(self, folders: list[str], stem: str) -> Iterator[tuple[str, list[str]]]:
        """The name as it is and without the folders that it has too many, each also in the pattern's words.

        With each come the folders that are gone. A year at the top is taken for a later campaign.
        """
        is_later = bool(folders) and _YEAR.fullmatch(folders[0]) and not self._names_people
        for depth in {len(folders), *self._depths}:
            for kept in combinations(range(len(folders)), depth):
                if is_later and 0 not in kept:
                    continue
                name = "/".join([*(folders[place] for place in kept), stem])
                gone = [folder for place, folder in enumerate(folders) if place not in kept]
                yield from ((mended, gone) for mended in (name, *self._reworded(name)))

    def _may_fit(self, name: str) -> bool:
        """With the pattern's suffix, with other signs between its words, or if it were a folder."""
        return any(fits(name + self._suffix) is not None for fits in self._ways)

    def _is_a_copy(self, file: File, mended: str, gone: list[str]) -> bool:
        """In another format or place, or joined from a folder's files. New takes may have the old names."""
        twin = self._read.get(mended)
        if twin is None:
            return tuple(mended.split("/")) in self._homes
        further = set(gone) - self._words
        return not further or any(map(_DERIVED.search, further)) or _begin_alike(file, twin)


def _begin_alike(first: File, second: File) -> bool:
    with suppress(InputError, OSError), unpacking(first.name), first.open() as one, second.open() as other:
        return first.size == second.size and one.read(1 << 14) == other.read(1 << 14)
    return False


def _bare(name: str) -> str:
    return ENDING.sub("", name)


def _unzipped(name: str) -> str:
    return re.sub(r"(?i)\.zip/", "/", name)


def in_other_formats(files: Sequence[File], read: Sequence[File]) -> Iterator[File]:
    """Data and archives that are named like what is read but for their numbers, and stand beside no twin."""
    suffixes = {file.suffix for file in read}
    foreign = [file for file in files if file.suffix not in suffixes and _FOREIGN.search(file.name)]
    if not foreign:
        return
    usual = {numberless(name) for file in read for name in _places(file)}
    readable = (file for file in files if file.is_table or file.suffix in suffixes)
    known = {name for file in readable for name in _places(file)}
    for file in foreign:
        name = _FOREIGN.sub("", _unzipped(file.name))
        if name not in known and numberless(name) in usual:
            yield file


def _places(file: File) -> list[str]:
    """Its name without the suffix, and the folders above it."""
    name = _unzipped(file.name)
    return [_bare(name), *folders_above(name)]


def with_columns_of(read: Sequence[File], strays: Iterable[File], spec: DataSpec) -> list[str]:
    """The names of the strays that have the very columns of a file that is read."""
    by_kind = defaultdict(list)  # so that many notes of one kind hide no recording of another
    for file in strays:
        if file.is_table:
            by_kind[file.name.count("/"), file.suffix].append(file)
    tables = [file for files in by_kind.values() for file in files[:_MOST_TRIED]]
    if not tables:
        return []
    known = {_columns(file, spec) for file in _some(read) if file.is_table}
    return list(dict.fromkeys(file.name for file in tables if _columns(file, spec) in known - {()}))


def _columns(file: File, spec: DataSpec) -> tuple[str, ...]:
    try:
        with unpacking(file.name):
            return tuple(name for sheet in open_sheets(file, spec, Journal()) for name in sheet.header.names)
    except InputError:
        return ()
