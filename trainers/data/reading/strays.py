"""Recordings that a pattern just misses. Those who save their files otherwise may differ in more."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path, PurePosixPath

from ...errors import InputError
from ..spec import DataSpec
from .files import File, unpacking, walk
from .formats import open_sheets
from .journal import Journal
from .patterns import ENDING, folder_filter, loosened, matcher, reworded, up_to_groups

_MOST_TRIED = 50  # files, so that a folder of something else costs little
_SPARE = re.compile(r"(?i)old|backups?|archive|trash")
_SESSION = re.compile(r"(?i)(day|session|visit|week|night|take|s|d)?[\W_]*\d[\d\W_]*")


def misnamed(pattern: str, files: Iterable[File], read: Sequence[File]) -> Iterator[File]:
    """The unread files that would fit with other signs between their words, with another suffix, or if
    they were a folder."""
    suffix = pattern.removeprefix(_bare(pattern))
    ways = [matcher(loosened(pattern)), matcher(pattern.replace("/", "_"))]
    if (folders := pattern.rpartition("/")[0]).count("{") > 1:
        ways.append(matcher(folders + suffix))
    # A twin in another format is no loss, nor is a file that joins those of a folder.
    names = {name for file in read for name in (_bare(file.name), file.name.rpartition("/")[0])}
    for file in files:
        bare = _bare(file.name)
        if bare not in names and any(fits(bare + suffix) is not None for fits in ways):
            yield file


def _bare(name: str) -> str:
    return ENDING.sub("", name)


def numbered_otherwise(root: Path, pattern: str, read: Sequence[File]) -> Iterator[File]:
    """The files with new numbers that would fit with the pattern's word before those, as `P06` and `S06`."""
    if not (names_for := reworded(pattern)):
        return
    may_hold = folder_filter(pattern)
    fits = matcher(pattern)
    names = {file.name for file in read}
    depths = {name.count("/") for name in names}
    with suppress(InputError, OSError):  # nobody asked for these
        for file in walk(root, lambda folder: any(map(may_hold, (folder, *names_for(folder))))):
            if file.name not in names and file.name.count("/") in depths and fits(file.name) is None:
                fitting = [name for name in names_for(file.name) if fits(name) is not None]
                if fitting and names.isdisjoint(fitting):
                    yield file


def in_zips(root: Path, pattern: str, read: Sequence[File]) -> Iterator[File]:
    """The members of each zip that would fit if it were unpacked where it lies."""
    fits = matcher(pattern)
    names = {file.name for file in read}
    for home in _homes(root, names):
        for archive in sorted((root / home).glob("*.zip")):
            with suppress(InputError):  # nobody asked for this one
                for file in walk(archive):
                    name = str(PurePosixPath(home, archive.name, file.name))
                    lifted = str(PurePosixPath(home, PurePosixPath(file.name).name))
                    if names.isdisjoint((name, lifted)) and fits(lifted) is not None:
                        yield replace(file, name=name)


def _homes(root: Path, names: Iterable[str]) -> list[str]:
    """The folders that hold these files."""
    return sorted(home for home in {name.rpartition("/")[0] for name in names} if (root / home).is_dir())


def in_subfolders(root: Path, pattern: str, read: Sequence[File]) -> Iterator[File]:
    """Files a folder below those that are read, if their names are new or the folder is a session's."""
    fits = matcher(pattern)
    names = {file.name for file in read}
    for home in filter(None, _homes(root, names)):
        _, folders, _ = next(os.walk(root / home))
        for folder in sorted(one for one in folders if os.access(root / home / one, os.R_OK | os.X_OK)):
            for file in islice(walk(root / home / folder, lambda _: False), _MOST_TRIED):
                name = f"{home}/{folder}/{file.name}"
                lifted = f"{home}/{file.name}"
                is_new = lifted not in names or _SESSION.fullmatch(folder)
                if name not in names and is_new and fits(lifted) is not None and not folder.startswith("."):
                    yield replace(file, name=name)


def in_unread_folders(root: Path, pattern: str, read: Sequence[File]) -> Iterator[File]:
    """Some files of each folder that stands where a group's or a class's does, and of which none is read."""
    if root.is_dir():
        for start in up_to_groups(pattern):
            yield from _in_unread(root, start, read)


def _in_unread(root: Path, start: str, read: Sequence[File]) -> Iterator[File]:
    depth = start.count("/") + 1
    fits = folder_filter(start)
    with_files = {tuple(file.name.split("/")[:depth]) for file in read}
    unread = []

    def enters(folder: str) -> bool:
        steps = tuple(folder.split("/"))
        if len(steps) == depth and fits(folder) and steps not in with_files:
            unread.append(folder)
        return len(steps) < depth and fits(folder)

    list(walk(root, enters))
    for folder in unread:
        if (root / folder).is_dir() and not _SPARE.fullmatch(folder.rpartition("/")[2]):
            for file in islice(walk(root / folder), _MOST_TRIED):
                yield replace(file, name=f"{folder}/{file.name}")


def with_columns_of(read: Sequence[File], strays: Iterable[File], spec: DataSpec) -> list[str]:
    """The names of the strays that have the very columns of a file that is read."""
    by_kind = defaultdict(list)  # so that many notes of one kind hide no recording of another
    for file in strays:
        if file.is_table:
            by_kind[file.name.count("/"), file.suffix].append(file)
    tables = [file for files in by_kind.values() for file in files[:_MOST_TRIED]]
    if not tables:
        return []
    known = {_columns(file, spec) for file in read[:: len(read) // _MOST_TRIED + 1] if file.is_table}
    return list(dict.fromkeys(file.name for file in tables if _columns(file, spec) in known - {()}))


def _columns(file: File, spec: DataSpec) -> tuple[str, ...]:
    try:
        with unpacking(file.name):
            return tuple(name for sheet in open_sheets(file, spec, Journal()) for name in sheet.header.names)
    except InputError:
        return ()
