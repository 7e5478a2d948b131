"""How a data set is laid out: its order, clock and sides. Each is worked out once, however many folds ask."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from ...arrays import BoolArray, FloatArray, IntArray
from ..clocks import GAP_IN_SPACINGS, SHORTEST_GAP, as_recorded
from ..signals import Samples
from ..splits import Fold

T = TypeVar("T")
_GOLDEN = (5**0.5 - 1) / 2
_SCATTERED = np.arange(1, 16) * _GOLDEN % 1
_BATCH = 2**19  # samples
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
def in_order(samples: Samples) -> IntArray | slice:
    """An index that puts each recording's samples in the order in which they were taken."""
    if samples.time is None:
        return slice(None)
    back = np.flatnonzero(np.diff(samples.time) < 0) + 1
    back = back[~np.isin(back, samples.bounds)]
    if not len(back):
        return slice(None)
    order = np.arange(len(samples))
    for recording in np.unique(recording_of(samples.bounds, back)):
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


def recording_of(bounds: IntArray, places: IntArray) -> IntArray:
    """The recording in which each of these places lies."""
    return np.searchsorted(bounds, places, side="right") - 1


@once
def time_steps(samples: Samples) -> FloatArray:
    """Seconds to each sample in that order from the one before; NaN across a gap, for a row that only
    repeats the one before, and without a clock."""
    if samples.time is None:
        return np.full(len(samples), np.nan, dtype=np.float32)
    steps = np.diff(samples.time[in_order(samples)], prepend=np.nan).astype(np.float32)
    steps[samples.bounds[:-1]] = np.nan
    steps[_repeats(samples, np.flatnonzero(steps == 0))] = np.nan
    # Each recording's usual step, from a few of them: a median of all would take too long.
    sizes = np.diff(samples.bounds)
    some = steps[samples.bounds[:-1, None] + (sizes[:, None] * _SCATTERED).astype(np.int64)]
    usual = np.ma.median(np.ma.masked_where(~(some > 0), some), axis=1).filled(0)
    gaps = np.maximum(SHORTEST_GAP, GAP_IN_SPACINGS * usual).astype(np.float32)
    steps[(steps < 0) | (steps > np.repeat(gaps, sizes))] = np.nan
    return steps


def _repeats(samples: Samples, places: IntArray) -> IntArray:
    """Those of the places whose values equal the ones before, as where cuts of a recording overlap."""
    order = in_order(samples)
    rows, before = (places, places - 1) if isinstance(order, slice) else (order[places], order[places - 1])
    return places[(samples.values[rows, :3] == samples.values[before, :3]).all(axis=1)]


@once
def spacings(samples: Samples) -> FloatArray:
    """[recordings]: the mean step in time, outside gaps; 0 where there is none."""
    steps, starts = time_steps(samples), samples.bounds[:-1]
    known = np.add.reduceat(~np.isnan(steps), starts, dtype=np.int64)
    return np.add.reduceat(np.nan_to_num(steps), starts, dtype=np.float64) / np.maximum(1, known)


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
    labels = samples.labels[in_order(samples)]
    begins = np.diff(labels, prepend=-2) != 0
    begins[samples.bounds[:-1]] = True
    start = np.flatnonzero(begins)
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
