"""Recordings that a pattern just misses. Those who save their files otherwise may differ in more."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ...errors import InputError
from ..spec import DataSpec
from .files import File, unpacking, walk
from .formats import open_sheets
from .journal import Journal
from .patterns import folder_filter, loosened, matcher, up_to_person

_MOST_TRIED = 50  # files, so that a folder of something else costs little
_SESSION = re.compile(r"(?i)(day|session|visit|week|night|take|s|d)?[\W_]*\d[\d\W_]*")


def misnamed(pattern: str, files: Iterable[File], read: Sequence[File]) -> Iterator[File]:
    """The unread files that would fit with other signs between their words, or with another suffix."""
    ways = [matcher(loosened(pattern)), matcher(pattern.replace("/", "_"))]
    suffix = pattern.removeprefix(_bare(pattern))
    names = {_bare(file.name) for file in read}  # a twin in another format is no loss
    for file in files:
        bare = _bare(file.name)
        if bare not in names and any(fits(bare + suffix) is not None for fits in ways):
            yield file


def _bare(name: str) -> str:
    return re.sub(r"\.[A-Za-z]\w*(\.gz)?$", "", name)


def in_subfolders(root: Path, pattern: str, read: Sequence[File]) -> Iterator[File]:
    """Files a folder below those that are read, if their names are new or the folder is a session's."""
    fits = matcher(pattern)
    names = {file.name for file in read}
    homes = {name.rpartition("/")[0] for name in names} - {""}
    for home in sorted(home for home in homes if (root / home).is_dir()):
        _, folders, _ = next(os.walk(root / home))
        for folder in sorted(folders):
            for file in islice(walk(root / home / folder, lambda _: False), _MOST_TRIED):
                name = f"{home}/{folder}/{file.name}"
                lifted = f"{home}/{file.name}"
                is_new = lifted not in names or _SESSION.fullmatch(folder)
                if name not in names and is_new and fits(lifted) is not None and not folder.startswith("."):
                    yield replace(file, name=name)


def of_unread_people(root: Path, pattern: str, read: Sequence[File]) -> Iterator[File]:
    """Some files of each folder that stands where a person's does, and of which nothing is read."""
    start = up_to_person(pattern)
    if start is None or not root.is_dir():
        return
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
        if (root / folder).is_dir():
            for file in islice(walk(root / folder), _MOST_TRIED):
                yield replace(file, name=f"{folder}/{file.name}")


def with_columns_of(read: Sequence[File], strays: Iterable[File], spec: DataSpec) -> list[str]:
    """The names of the strays that have the very columns of a file that is read."""
    tables = [file for file in strays if file.is_table][:_MOST_TRIED]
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
