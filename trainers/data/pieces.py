"""Work on arrays that have an entry for each sample, piece by piece, so that none has to fit in memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, overload

import numpy as np
from numpy.typing import DTypeLike

from ..arrays import BoolArray, IntArray
from .cache import Cache, Draft, cache_of

PIECE = 2**19  # samples
MOST_HELD = 2**24  # bytes of one array that stay in memory where there is a cache


def pieces(size: int) -> Iterator[slice]:
    """Slices that make up `range(size)`. There is always one, so that an empty result has its type."""
    return (slice(start, min(start + PIECE, size)) for start in range(0, max(size, 1), PIECE))


class Pile:
    """Joins arrays of one type end to end: in the cache once they are large, and in memory without room."""

    def __init__(self, cache: Cache | None) -> None:
        self._cache = cache
        self._draft: Draft | None = None
        self._held: list[np.ndarray] = []
        self._held_bytes = 0
        self._empty = np.zeros(0)  # of the pieces' type and width

    def add(self, piece: np.ndarray) -> None:
        """Appends the piece."""
        self._held.append(piece)
        self._held_bytes += piece.nbytes
        if self._held_bytes > MOST_HELD:
            self._spill()

    def whole(self) -> np.ndarray:
        """All that was added. In the cache, it is read-only."""
        if self._draft is not None and self._held_bytes:
            self._spill()
        if self._draft is not None:
            return self._shaped(self._draft.finish())
        return self._joined()

    def _joined(self) -> np.ndarray:
        return self._held[0] if len(self._held) == 1 else np.concatenate(self._held)

    def _spill(self) -> None:
        if self._cache is None:
            return
        joined = self._joined()
        self._empty = joined[:0].copy()
        try:
            self._draft = self._draft or Draft(self._cache)
            self._draft.write(np.ascontiguousarray(joined))
        except OSError:
            if self._draft is not None:
                self._held.insert(0, self._shaped(self._draft.written()))
                self._draft.discard()
            self._cache = self._draft = None
        else:
            self._held = []
            self._held_bytes = 0

    def _shaped(self, content: Any) -> np.ndarray:
        return np.frombuffer(content, self._empty.dtype).reshape(-1, *self._empty.shape[1:])


def piled(arrays: Iterable[np.ndarray], cache: Cache | None) -> np.ndarray:
    """The arrays end to end, as a `Pile` joins them."""
    pile = Pile(cache)
    for array in arrays:
        pile.add(array)
    return pile.whole()


def converted(array: np.ndarray, convert: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """`convert(array)`, for a function that takes each row by itself."""
    return piled((convert(array[piece]) for piece in pieces(len(array))), cache_of(array))


def taken(array: np.ndarray, rows: "IntArray | Ranges") -> np.ndarray:
    """`array[rows]`."""
    return piled((array.take(rows[piece], axis=0) for piece in pieces(len(rows))), cache_of(array))


def blank(size: int, kind: DTypeLike, cache: Cache | None) -> np.ndarray:
    """Zeros to write to, in any order."""
    room = size * np.dtype(kind).itemsize
    scratch = cache.scratch(room) if cache and room > MOST_HELD else None
    return np.zeros(size, kind) if scratch is None else np.frombuffer(scratch, kind)


def editable(array: np.ndarray, kind: DTypeLike) -> np.ndarray:
    """A copy of this type, to write to."""
    copy = blank(len(array), kind, cache_of(array))
    copy[:] = array
    return copy


def used_codes(codes: IntArray) -> IntArray:
    """The distinct ones, sorted."""
    return np.unique(codes[run_starts(codes)])


def run_starts(*columns: np.ndarray) -> IntArray:
    """The first row, and each in which one of the columns differs from the row before."""
    size = len(columns[0])
    starts = [np.zeros(min(size, 1), np.int64)]
    for piece in pieces(max(size - 1, 0)):
        following = slice(piece.start + 1, piece.stop + 1)
        differs = np.any([column[following] != column[piece] for column in columns], axis=0)
        starts.append(np.flatnonzero(differs) + following.start)
    return np.concatenate(starts)


@dataclass(frozen=True, eq=False)
class Ranges:
    """Some rows, as runs of consecutive ones. A slice of it gives the rows' numbers."""

    starts: IntArray
    sizes: IntArray

    @classmethod
    def where(cls, chosen: BoolArray) -> "Ranges":
        """The rows that are true."""
        starts = run_starts(chosen)
        sizes = np.diff(starts, append=len(chosen))
        return cls(starts[chosen[starts]], sizes[chosen[starts]])

    @classmethod
    def upto(cls, size: int) -> "Ranges":
        """The first so many rows."""
        return cls(np.array([0]), np.array([size]))

    @cached_property
    def before(self) -> IntArray:
        """[runs + 1]: how many rows the earlier runs have."""
        return np.concatenate([[0], np.cumsum(self.sizes)])

    def __len__(self) -> int:
        return int(self.before[-1])

    def __getitem__(self, piece: slice) -> IntArray:
        start, stop, step = piece.indices(len(self))
        ranks = np.arange(start, stop, step)
        if not len(ranks):
            return ranks
        first = np.searchsorted(self.before, start, side="right") - 1
        before = self.before[first : np.searchsorted(self.before, stop) + 1]
        shifts = self.starts[first : first + len(before) - 1] - before[:-1]
        return ranks + np.repeat(shifts, np.diff(np.searchsorted(ranks, before)))


def rows_by_group(*codes: IntArray) -> list[Ranges]:
    """The rows that agree on all these columns, in the order of their codes."""
    starts = run_starts(*codes)
    sizes = np.diff(starts, append=len(codes[0]))
    of_runs = [column[starts] for column in codes]
    order = np.lexsort(of_runs[::-1])
    firsts = run_starts(*(column[order] for column in of_runs))
    return [Ranges(starts[runs], sizes[runs]) for runs in np.split(order, firsts)[1:]]


@dataclass(frozen=True)
class Listed(Sequence[IntArray]):
    """The numbers of some groups' rows. Each group's are made when they are asked for."""

    groups: Sequence[Ranges]

    def __len__(self) -> int:
        return len(self.groups)

    @overload
    def __getitem__(self, index: int) -> IntArray: ...
    @overload
    def __getitem__(self, index: slice) -> "Listed": ...
    def __getitem__(self, index: int | slice) -> "IntArray | Listed":
        return Listed(self.groups[index]) if isinstance(index, slice) else self.groups[index][:]


class Tally:
    """Counts the distinct numbers of many arrays, for the quantiles of all of them together."""

    def __init__(self, arrays: Iterable[np.ndarray]) -> None:
        self.values = np.zeros(0)
        self.counts = np.zeros(0, np.int64)
        waiting: list[np.ndarray] = []
        size = 0
        for array in arrays:
            waiting.append(array)
            size += len(array)
            if size > PIECE + len(self.values):
                self._add(waiting)
                waiting = []
                size = 0
        self._add(waiting)

    def __len__(self) -> int:
        return int(self.counts.sum())

    def at(self, ranks: Sequence[int]) -> np.ndarray:
        """The numbers that would stand at these places, were all sorted."""
        return self.values[np.searchsorted(np.cumsum(self.counts), ranks, side="right")]

    def _add(self, arrays: Sequence[np.ndarray]) -> None:
        values, counts = np.unique(np.concatenate([self.values[:0], *arrays]), return_counts=True)
        self.values, place = np.unique(np.concatenate([self.values, values]), return_inverse=True)
        self.counts = np.bincount(place, np.concatenate([self.counts, counts])).astype(np.int64)
