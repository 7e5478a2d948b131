"""Reads many sources. Of large data, what each gave is kept in the cache, under a key made of its content."""

import hashlib
import secrets
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ...errors import InputError
from ..cache import Cache
from ..remembering import Origin, key_of, release
from ..room import require_room_for_data
from ..spec import DataSpec
from ..table import check_size
from .biosignals import wfdb_files
from .files import File, single, unpacking
from .finding import Source
from .parts import Reading, read_source

MANY_FILES = 500  # with fewer, and fewer bytes, reading again is as quick as the cache
MANY_BYTES = 2**25
_HELD_BYTES = 2**27  # of readings, before they move to the cache
_HELD_SECONDS = 20.0  # so that a kill loses little


@dataclass(frozen=True)
class Errand:
    """A source to read, which may be done on another machine."""

    source: Source
    content: str  # as the command itself saw it


Fetch = Callable[[Sequence[Errand]], list[Reading | None]]


class Readers:
    """Who reads large data, and who hears of the long steps. These read in this process, in silence."""

    def read(self, fetch: Fetch, errands: Sequence[Errand]) -> Iterator[Reading | None]:
        """What `fetch` gives for each errand, in their order."""
        for errand in errands:
            yield from fetch([errand])

    def announce(self, step: str) -> None:
        """A long step begins."""


def is_large(sources: Sequence[Source]) -> bool:
    """Whether these files are worth keeping."""
    return len(sources) >= MANY_FILES or sum(map(size_of, sources)) >= MANY_BYTES


def size_of(source: Source) -> int:
    """The bytes of its files."""
    with unpacking(source.name):
        return sum(file.size for file in _files_of(source, None))


class Keeper:
    """Reads large data through the cache."""

    def __init__(
        self, sources: Sequence[Source], spec: DataSpec, roles: Sequence[str], cache: Cache, readers: Readers
    ) -> None:
        self._spec = spec
        self._roles = roles
        self._cache = cache
        self._readers = readers
        self._errands = [Errand(source, _content(source, spec)) for source in sources]
        self._side_tables = self._side_contents()
        self._has_changed = False  # a file, while it was read
        placeless = replace(spec, path=None, manifest=None, exclude=(), cache=True, cache_gb=0)
        self._settings = key_of(placeless, roles)

    def origin(self, *more: object) -> Origin:
        """Of the table that the sources make. `more` is all else that decides it."""
        contents = [errand.content for errand in self._errands]
        key = key_of(self._settings, contents, self._side_tables, more)
        return Origin(self._cache, key, self._readers.announce)

    def stands(self) -> bool:
        """Whether what was read is what the keys name."""
        return not self._has_changed and self._side_contents() == self._side_tables

    def readings(self, name: str) -> list[Reading]:
        """The reading of each source. Only those that the cache lacks are read."""
        known: dict[int, Reading] = {}
        for number, errand in enumerate(self._errands):
            with suppress(KeyError):
                known[number] = self._cache.load(self._key(errand))
        lacking = [number for number in range(len(self._errands)) if number not in known]
        errands = [self._errands[number] for number in lacking]
        sizes = [size_of(errand.source) for errand in errands]
        with closing(self._fetched(errands)) as fetched:
            known |= zip(lacking, piled_up(name, fetched, self._cache, sizes), strict=True)
        return [known[number] for number in range(len(self._errands))]

    def _fetched(self, errands: Sequence[Errand]) -> Generator[tuple[Reading, str | None]]:
        fetch = partial(_fetch, release(), self._spec, self._roles)
        for errand, reading in zip(errands, self._readers.read(fetch, errands), strict=True):
            if reading is None:  # another machine may have seen another file
                (reading,) = fetch([errand])
            if reading is None:
                self._has_changed = True
                yield read_source(errand.source, self._spec, self._roles), None
            else:
                yield reading, None if reading.fault else self._key(errand)

    def _key(self, errand: Errand) -> str:
        return key_of(self._settings, errand.content)

    def _side_contents(self) -> list[bytes]:
        paths = [path for path in (self._spec.intervals, self._spec.events) if isinstance(path, Path)]
        return [_digest(single(path)) if path.is_file() else secrets.token_bytes() for path in paths]


def piled_up(
    name: str, fetched: Iterable[tuple[Reading, str | None]], cache: Cache | None, sizes: Sequence[int] = ()
) -> list[Reading]:
    """Gathers readings, each with its key or None. Their arrays move to the cache as they add up.

    `sizes` are those of their files, where known, and tell early on whether all will fit.
    """
    readings: list[Reading] = []
    keys: list[str | None] = []  # of the last readings, which are still in memory
    samples = held = in_all = 0
    stored_at = time.monotonic()

    def store() -> None:
        if cache is not None and keys:
            readings[-len(keys) :] = cache.store(readings[-len(keys) :], keys)

    for reading, key in fetched:
        readings.append(reading)
        keys.append(key)
        for part in reading.parts:
            samples += len(part.values)
            check_size("The data", samples, len(part.channels))
        held += reading.size
        if held > _HELD_BYTES or (key and time.monotonic() - stored_at > _HELD_SECONDS):
            in_all += held
            growth = sum(sizes) / max(1, sum(sizes[: len(readings)]))
            require_room_for_data(name, in_all * max(1, growth), cache, in_all)
            store()
            keys = []
            held = 0
            stored_at = time.monotonic()
    if in_all or any(keys):
        store()
    return readings


def _fetch(
    wanted: str, spec: DataSpec, roles: Sequence[str], errands: Sequence[Errand]
) -> list[Reading | None]:
    """None for a source that does not hold what it should once it is read, and under another release."""
    if release() != wanted:
        return [None] * len(errands)
    readings = [read_source(errand.source, spec, roles) for errand in errands]
    return [
        reading if _content(errand.source, spec) == errand.content else None
        for errand, reading in zip(errands, readings, strict=True)
    ]


def _content(source: Source, spec: DataSpec) -> str:
    """All that a source's reading depends on, but the settings. Sizes and times of change could be old."""
    try:
        with unpacking(source.name):
            files = [
                (file.name, source.sensor_words.get(file), _digest(file)) for file in _files_of(source, spec)
            ]
    except InputError:  # reading it will say what is wrong
        return secrets.token_hex()
    about = (source.name, source.is_export, source.given, source.named, files)
    return hashlib.sha256(repr(about).encode()).hexdigest()


def _files_of(source: Source, spec: DataSpec | None) -> Iterator[File]:
    for file in source.files:
        yield file
        if file.suffix == ".hea":
            yield from wfdb_files(file, spec.events if spec and isinstance(spec.events, str) else None)


def _digest(file: File) -> bytes:
    with file.open() as stream:
        return hashlib.file_digest(stream, "sha256").digest()  # pyright: ignore[reportArgumentType]
