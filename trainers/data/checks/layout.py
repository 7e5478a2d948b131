"""How a data set is laid out: its order, clock and sides. Each is worked out once, however many folds ask."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from ...arrays import BoolArray, FloatArray, IntArray
from ..cache import cache_of
from ..clocks import GAP_IN_SPACINGS, SHORTEST_GAP, as_recorded
from ..pieces import Ranges, blank, pieces, run_starts, taken
from ..remembering import remembered
from ..signals import Samples
from ..splits import Fold

T = TypeVar("T")
_GOLDEN = (5**0.5 - 1) / 2
_SCATTERED = np.arange(1, 16) * _GOLDEN % 1
_BATCH = 2**19  # samples
_FEW_TIES = 0.05  # of the rows with one time, the share that differ under a clock that jitters
SHORTEST_RUN = 10  # samples, for a run to show a rate or a constant
MOST_PEOPLE = 200  # are examined one by one


class Batch(NamedTuple):
    """Some whole recordings that follow one another."""

    first: int  # the number of the first
    rows: IntArray | slice  # their samples, in the order in which they were taken
    bounds: IntArray  # of each recording among those rows


class Runs(NamedTuple):
    """Stretches of one label within one recording, in the order of time."""

    start: IntArray
    size: IntArray
    label: IntArray
    recording: IntArray


class Facing(NamedTuple):
    """Two sides of a fold that must be apart. The masks are over the recordings."""

    name: str
    side: BoolArray
    other_name: str
    other: BoolArray


def once(work: Callable[[Samples], T]) -> Callable[[Samples], T]:
    """Keeps the result for as long as the samples live. It must not refer to them."""
    results: WeakKeyDictionary[Samples, T] = WeakKeyDictionary()

    @wraps(work)
    def kept(samples: Samples) -> T:
        if samples not in results:
            results[samples] = work(samples)
        return results[samples]

    return kept


@once
@remembered()
def in_order(samples: Samples) -> IntArray | slice:
    """An index that puts each recording's samples in the order in which they were taken."""
    if samples.time is None:
        return slice(None)
    disordered: set[int] = set()
    for piece in pieces(len(samples)):
        back = np.flatnonzero(np.diff(samples.time[piece.start : piece.stop + 1]) < 0) + piece.start + 1
        disordered.update(recording_of(samples.bounds, back[~np.isin(back, samples.bounds)]).tolist())
    if not disordered:
        return slice(None)
    order = blank(len(samples), np.int64, cache_of(samples.values))
    for piece in pieces(len(samples)):
        order[piece] = np.arange(piece.start, piece.stop)
    for recording in disordered:
        span = slice(*samples.bounds[recording : recording + 2])
        order[span] = span.start + as_recorded(samples.time[span])
    return order


def batches(samples: Samples) -> Iterator[Batch]:
    """All recordings, a few at a time, so that a check's memory does not grow with the data."""
    order = in_order(samples)
    firsts = np.flatnonzero(np.diff(samples.bounds[:-1] // _BATCH, prepend=-1)).tolist()
    for first, end in zip(firsts, [*firsts[1:], len(samples.recordings)], strict=True):
        bounds = samples.bounds[first : end + 1]
        span = slice(bounds[0], bounds[-1])
        yield Batch(first, span if isinstance(order, slice) else order[span], bounds - bounds[0])


def starts_in(samples: Samples, batch: Batch, starts: IntArray) -> IntArray:
    """Those of these ascending samples that the batch holds, counted from its first."""
    offset = samples.bounds[batch.first]
    return starts[slice(*np.searchsorted(starts, [offset, offset + batch.bounds[-1]]))] - offset


def recording_of(bounds: IntArray, places: IntArray) -> IntArray:
    """The recording in which each of these places lies."""
    return np.searchsorted(bounds, places, side="right") - 1


def step_sums(samples: Samples, starts: IntArray) -> tuple[IntArray, FloatArray]:
    """How many `_time_steps` there are from each start to the next, and their seconds. The starts include
    those of the recordings."""
    counts, seconds = [], []
    for batch in batches(samples):
        steps = _time_steps(samples, batch)
        own = starts_in(samples, batch, starts)
        is_known = ~np.isnan(steps)
        counts.append(np.add.reduceat(is_known, own, dtype=np.int64))
        seconds.append(np.add.reduceat(np.where(is_known, steps, 0), own, dtype=np.float64))
    return np.concatenate(counts), np.concatenate(seconds)


def _time_steps(samples: Samples, batch: Batch) -> FloatArray:
    """Seconds to each sample of the batch from the one before; NaN across a gap, for a row that only
    repeats the one before, as where cuts of a recording overlap, and without a clock."""
    if samples.time is None:
        return np.full(batch.bounds[-1], np.nan, dtype=np.float32)
    steps = np.diff(samples.time[batch.rows], prepend=np.nan).astype(np.float32)
    steps[batch.bounds[:-1]] = np.nan
    steps[_repeated_rows(samples, batch, np.flatnonzero(steps == 0))] = np.nan
    # Each recording's usual step, from a few of them: a median of all would take too long.
    sizes = np.diff(batch.bounds)
    some = steps[batch.bounds[:-1, None] + (sizes[:, None] * _SCATTERED).astype(np.int64)]
    usual = np.ma.median(np.ma.masked_where(~(some > 0), some), axis=1).filled(0)
    gaps = np.maximum(SHORTEST_GAP, GAP_IN_SPACINGS * usual).astype(np.float32)
    steps[(steps < 0) | (steps > np.repeat(gaps, sizes))] = np.nan
    return steps


def _repeated_rows(samples: Samples, batch: Batch, tied: IntArray) -> IntArray:
    """Of the rows that have the time of the one before, those that repeat it. Where a packet of samples has
    one time, the rows of someone who keeps still are alike by chance, and are samples all the same."""
    values = samples.values[batch.rows, :3]
    is_alike = (values[tied] == values[tied - 1]).all(axis=1)
    recording = recording_of(batch.bounds, tied)
    has_packets = np.bincount(recording, ~is_alike) > _FEW_TIES * np.bincount(recording)
    return tied[is_alike & ~has_packets[recording]]


@once
@remembered()
def spacings(samples: Samples) -> FloatArray:
    """[recordings]: the mean step in time, outside gaps; 0 where there is none."""
    counts, seconds = step_sums(samples, samples.bounds[:-1])
    return seconds / np.maximum(1, counts)


@once
def people_of(samples: Samples) -> tuple[str, IntArray]:
    """The axis that best tells whose a recording is, and each recording's number on it."""
    axis = "subject" if len(samples.groups("subject")) > 1 else "recording"
    return axis, pd.factorize(samples.recordings[axis])[0]


def owners_of(samples: Samples, recording: IntArray, label: IntArray) -> IntArray | None:
    """Whose these labelled things are, so that a rule can be learnt from some owners and tried on the others.

    They are people, or failing that recordings. None if fewer than two classes have several of either.
    """
    for owner in (people_of(samples)[1][recording], recording):
        pairs = np.unique(label.astype(np.int64) * len(samples.recordings) + owner)
        if np.count_nonzero(np.bincount(pairs // len(samples.recordings)) > 1) > 1:
            return owner
    return None


@once
def label_runs(samples: Samples) -> Runs:
    """All the runs, also those without a label."""
    order = in_order(samples)
    labels = samples.labels if isinstance(order, slice) else taken(samples.labels, order)
    start = np.union1d(run_starts(labels), samples.bounds[:-1])
    return Runs(start, np.diff(start, append=len(labels)), labels[start], recording_of(samples.bounds, start))


def in_turns(groups: IntArray) -> IntArray:
    """An order that takes the first of each group, then the second of each, and so on."""
    return np.argsort(pd.Series(groups).groupby(groups).cumcount().to_numpy(), kind="stable")


def counting(counts: IntArray) -> IntArray:
    """0, 1, … up to each count in turn."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


def scattered(count: int) -> IntArray:
    """An order of which every beginning is spread over the whole. NumPy's generators may change."""
    return np.argsort(np.arange(count) * _GOLDEN % 1)


def facing(fold: Fold) -> Iterator[Facing]:
    """Each two sides that must be apart."""
    yield Facing("held-out", fold.scored, "training", fold.training)
    if fold.selecting is not None:
        yield Facing("selection", fold.selecting, "training", fold.training)
        yield Facing("held-out", fold.scored, "selection", fold.selecting)


def some_labelled_rows(samples: Samples, most: int = 20_000) -> IntArray:
    """Samples with a label, evenly from all of them."""
    labelled = Ranges.where(samples.labels >= 0)
    return labelled[:: len(labelled) // most + 1]
