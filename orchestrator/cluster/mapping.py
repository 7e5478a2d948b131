"""How a worker gets samples that lie in the driver's cache: it maps them, or copies them once through Ray."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache
from filelock import FileLock

from ...trainers import FloatArray
from ...trainers.data import Cache, Pile, Place, holder_of, place_of

SMALLEST = 2**24  # bytes; fewer go through Ray's object store whole
PIECE = 2**25

_files: LRUCache[str, np.ndarray] = LRUCache(8)  # a worker's, since opening one means checking all of it


@dataclass(frozen=True)
class MappedArray:
    """Stands for an array in a file of the cache."""

    cache: Cache
    place: Place
    file_size: int
    shape: tuple[int, ...]
    kind: str

    @classmethod
    def of(cls, values: FloatArray) -> "MappedArray | None":
        """None for an array that is small, or in memory."""
        holder = holder_of(values)
        place = place_of(values)
        if holder is None or place is None or values.nbytes <= SMALLEST:
            return None
        return cls(holder.cache, place, len(holder), values.shape, values.dtype.str)

    def opened(self, piece_at: Callable[[int], np.ndarray]) -> FloatArray:
        """On a worker. `piece_at` asks the driver for the file's bytes from that place on."""
        name, start, stop = self.place
        if name not in _files:
            _files[name] = self._file(piece_at)
        return _files[name][start:stop].view(self.kind).reshape(self.shape)

    def _file(self, piece_at: Callable[[int], np.ndarray]) -> np.ndarray:
        name = self.place.name
        if (mapped := self.cache.opened(name)) is not None:
            return np.frombuffer(mapped, np.uint8)
        with ExitStack() as turn:
            cache = self._locked_cache(turn)
            if cache and (mapped := cache.opened(name)) is not None:  # another worker here has copied it
                return np.frombuffer(mapped, np.uint8)
            copy = Pile(cache)
            for start in range(0, self.file_size, PIECE):
                copy.add(piece_at(start))
            return copy.whole()

    def _locked_cache(self, turn: ExitStack) -> Cache | None:
        """The driver's folder if this machine can make it, or else the user's own here."""
        for cache in filter(None, (self.cache, Cache.at(True, self.cache.limit / 1e9))):
            with suppress(OSError):
                turn.enter_context(FileLock(cache.made_folder() / "copying.lock"))
                return cache
        return None


def piece_of(values: FloatArray, start: int) -> np.ndarray:
    """On the driver: some bytes of the file in which these values lie."""
    holder = holder_of(values)
    assert holder is not None
    return np.frombuffer(holder, np.uint8)[start : start + PIECE]
