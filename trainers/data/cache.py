"""The folder in which large arrays lie, to be mapped, and in which results are kept for the next command.

An array's file is named by the hash of its content, and an entry carries its own. Both are checked when they
are opened, and whatever is missing or damaged is made again. So nothing here needs a lock.
"""

import atexit
import hashlib
import mmap
import os
import pickle
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np

_ARRAYS, _ENTRY, _PARTIAL = ".arrays", ".entry", ".partial"
_ALIGNMENT = 64
_SMALLEST_MAPPED = 1024  # bytes of an array
_ABANDONED_SECONDS = 3600  # since a partial file last grew
_TRIMS_AFTER = 2**24  # bytes of one file; smaller ones wait for the command's end


def cache_home() -> Path:
    """trueshift's part of the user's own cache folder."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "trueshift")


class Mapped(mmap.mmap):
    """A file of a cache, mapped. It lives as long as any array that lies in it, even if it is deleted."""

    cache: "Cache"
    name: str | None  # None for scratch space, which has no name and may be written to
    address: int

    @classmethod
    def of(cls, descriptor: int, cache: "Cache", name: str | None) -> "Mapped":
        mapped = cls(descriptor, 0, access=mmap.ACCESS_READ if name else mmap.ACCESS_WRITE)
        mapped.cache = cache
        mapped.name = name
        mapped.address = np.frombuffer(mapped, np.uint8).ctypes.data
        _mapped.add(mapped)
        return mapped


_mapped: WeakSet[Mapped] = WeakSet()
_written: set["Cache"] = set()


class Place(NamedTuple):
    """Some bytes of a named file."""

    name: str
    start: int
    stop: int


def holder_of(array: np.ndarray) -> Mapped | None:
    """The file in which this array lies; None if it is in memory."""
    address = array.__array_interface__["data"][0] if _mapped else 0
    return next((mapped for mapped in _mapped if 0 <= address - mapped.address < len(mapped)), None)


def cache_of(array: np.ndarray) -> "Cache | None":
    """Where large arrays go that are made from this one."""
    holder = holder_of(array)
    return None if holder is None else holder.cache


def place_of(array: np.ndarray) -> Place | None:
    """Where another process can find this array, if anywhere."""
    holder = holder_of(array)
    if holder is None or holder.name is None or not array.flags.c_contiguous:
        return None
    start = array.__array_interface__["data"][0] - holder.address
    return Place(holder.name, start, start + array.nbytes)


class Draft:
    """A file of arrays while it is written. Its methods raise `OSError`, as on a full disk."""

    def __init__(self, cache: "Cache") -> None:
        self._cache = cache
        self._hash = hashlib.sha256()
        self.size = 0
        descriptor, path = tempfile.mkstemp(_PARTIAL, dir=cache.made_folder())
        self._path = Path(path)
        self._file = os.fdopen(descriptor, "r+b", buffering=0)

    def write(self, content: Any) -> None:
        """Appends bytes, or a contiguous array."""
        whole = rest = memoryview(content).cast("B")
        while rest:
            rest = rest[self._file.write(rest) :]
        self._hash.update(whole)
        self.size += len(whole)

    def finish(self) -> Mapped:
        """Gives the file its name, and maps it. Equal arrays share one file."""
        name = self._hash.hexdigest()
        mapped = self._cache.in_use(name)
        path = self._cache.folder / f"{name}{_ARRAYS}"
        if mapped is None or not path.exists():
            mapped = Mapped.of(self._file.fileno(), self._cache, name)
            with suppress(OSError):  # if the cache was deleted meanwhile, the map still holds
                self._path.replace(path)
        self.discard()
        if self.size >= _TRIMS_AFTER:
            self._cache.trim()
        return mapped

    def written(self) -> bytes:
        """All that was written in whole."""
        self._file.seek(0)
        return self._file.readall()[: self.size]

    def discard(self) -> None:
        self._file.close()
        self._path.unlink(missing_ok=True)


@dataclass(frozen=True)
class Cache:
    """A folder that only its owner can read. Nothing is made until something is written."""

    folder: Path
    limit: float  # bytes
    troubles: list[str] = field(default_factory=list, compare=False)  # why results could not be stored

    @classmethod
    def at(cls, setting: Path | bool, gigabytes: float) -> "Cache | None":
        """By `data.cache`. It takes a folder of its own within the given one, since it deletes files."""
        if setting is False or os.name != "posix":  # elsewhere, a file that is mapped cannot be replaced
            return None
        if setting is True:
            return cls(cache_home() / "recordings", gigabytes * 1e9)
        return cls(setting / f"trueshift-{os.getuid()}", gigabytes * 1e9)

    def made_folder(self) -> Path:
        """The folder, ready to be written to. One that is somebody else's raises `PermissionError`."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        if self.folder.lstat().st_uid != os.getuid() or self.folder.stat().st_uid != os.getuid():
            raise PermissionError(f"{self.folder} belongs to another user.")
        self.folder.chmod(0o700)
        _written.add(self)
        return self.folder

    def in_use(self, name: str) -> Mapped | None:
        """The file of this name, if this process has mapped it already."""
        return next((mapped for mapped in _mapped if (mapped.name, mapped.cache) == (name, self)), None)

    def opened(self, name: str) -> Mapped | None:
        """The file of arrays with this name. None if it is gone or damaged."""
        if (mapped := self.in_use(name)) is not None:
            return mapped
        path = self.folder / f"{name}{_ARRAYS}"
        with suppress(OSError), path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() == name:
                _touch(path)
                return Mapped.of(file.fileno(), self, name)
            path.unlink()
        return None

    def scratch(self, size: int) -> Mapped | None:
        """So many bytes of zeros that may be written to. None without room for them."""
        with suppress(OSError), tempfile.TemporaryFile(dir=self.made_folder()) as file:
            # Were they not written now, a full disk would later end the process with a signal.
            for start in range(0, size, _TRIMS_AFTER):
                file.write(bytes(min(_TRIMS_AFTER, size - start)))
            file.flush()
            return Mapped.of(file.fileno(), self, None)
        return None

    def load(self, key: str) -> Any:
        """What was stored under this key. Raises `KeyError` if that is gone or damaged."""
        path = self.folder / f"{key}{_ENTRY}"
        try:
            with path.open("rb") as file:
                status = os.fstat(file.fileno())
                content = file.read()
        except OSError:
            raise KeyError(key) from None
        # An entry is a pickle, so only this user may have written it.
        is_own = status.st_uid == os.getuid() and not status.st_mode & 0o022
        if not is_own or content[:32] != _seal(key, content[32:]):
            raise KeyError(key)
        _touch(path)
        return self._unpickled(*pickle.loads(content[32:]))

    def store(self, results: Sequence[Any], keys: Sequence[str | None]) -> list[Any]:
        """Gives the results again, with their arrays mapped. Each that has a key can be loaded later.

        Where the disk takes no more, they stay as they are.
        """
        try:
            pickles, pack = self._packed(results)
        except OSError as error:
            self.troubles.append(error.strerror or str(error))
            return list(results)
        with suppress(OSError):
            folder = self.made_folder()
            for key, pickled in zip(keys, pickles, strict=True):
                if key is not None:
                    content = pickle.dumps(pickled)
                    _write(folder / f"{key}{_ENTRY}", _seal(key, content) + content)
        stored = [self._unpickled(*pickled) for pickled in pickles]
        del pack  # the arrays now keep it mapped
        return stored

    def size(self) -> int:
        """The bytes that it holds."""
        return sum(status.st_size for status in _listing(self.folder).values())

    def trim(self, spares_used: bool = True) -> None:
        """Deletes what was used longest ago, down to the limit."""
        used = {f"{mapped.name}{_ARRAYS}" for mapped in _mapped} if spares_used else set()
        files = _listing(self.folder)
        size = sum(status.st_size for status in files.values())
        for name, status in sorted(files.items(), key=lambda item: item[1].st_mtime):
            if name.endswith(_PARTIAL):
                is_spent = time.time() - status.st_mtime > _ABANDONED_SECONDS
            else:
                is_spent = size > self.limit and name not in used
            if is_spent:
                size -= status.st_size
                with suppress(OSError):
                    (self.folder / name).unlink()

    def _packed(self, results: Sequence[Any]) -> tuple[list[tuple[bytes, list[Place]]], Mapped | None]:
        """Each result's pickle and the places of its arrays. Those that had none share one new file."""
        pickles = []
        draft = Draft(self)
        try:
            for result in results:
                places: list[Place] = []
                pickled = pickle.dumps(result, 5, buffer_callback=partial(self._place, draft, places))
                pickles.append((pickled, places))
            pack = draft.finish() if draft.size else None
        finally:
            draft.discard()
        name = pack.name if pack else None
        for _, places in pickles:
            places[:] = [place._replace(name=place.name or name) for place in places]
        return pickles, pack

    def _place(self, draft: Draft, places: list[Place], buffer: pickle.PickleBuffer) -> bool:
        """Adds the buffer's place, and gives False; or True for one that is to stay in the pickle."""
        content = np.frombuffer(buffer.raw(), np.uint8)
        if len(content) < _SMALLEST_MAPPED:
            return True
        place = place_of(content) if cache_of(content) == self else None
        if place is None:
            draft.write(bytes(-draft.size % _ALIGNMENT))
            place = Place("", draft.size, draft.size + len(content))
            draft.write(content)
        places.append(place)
        return False

    def _unpickled(self, pickled: bytes, places: Sequence[Place]) -> Any:
        buffers = []
        for name, start, stop in places:
            if (mapped := self.opened(name)) is None:
                raise KeyError(name)
            buffers.append(memoryview(mapped)[start:stop])
        return pickle.loads(pickled, buffers=buffers)


def _seal(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def _write(path: Path, content: bytes) -> None:
    """One that is cut short, or written by two at once, fails its seal."""
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)


def _touch(path: Path) -> None:
    with suppress(OSError):
        os.utime(path)


def _listing(folder: Path) -> Mapping[str, os.stat_result]:
    files = {}
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):  # another command may delete it meanwhile
                if entry.name.endswith((_ARRAYS, _ENTRY, _PARTIAL)):
                    files[entry.name] = entry.stat()
    return files


@atexit.register
def _trim_all() -> None:
    for cache in _written:
        cache.trim(spares_used=False)
