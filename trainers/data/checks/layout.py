"""How a data set is laid out: its order, clock and sides. Each is worked out once, however many folds ask."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import TypeVar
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
    for recording in np.unique(np.searchsorted(samples.bounds, back, side="right") - 1):
        span = slice(*samples.bounds[recording : recording + 2])
        order[span] = span.start + as_recorded(samples.time[span])
    return order


@once
def time_steps(samples: Samples) -> FloatArray:
    """Seconds to each sample in that order from the one before; NaN across a gap, and without a clock."""
    if samples.time is None:
        return np.full(len(samples), np.nan, dtype=np.float32)
    steps = np.diff(samples.time[in_order(samples)], prepend=np.nan).astype(np.float32)
    steps[samples.bounds[:-1]] = np.nan
    # Each recording's usual step, from a few of them: a median of all would take too long.
    sizes = np.diff(samples.bounds)
    some = steps[samples.bounds[:-1, None] + (sizes[:, None] * _SCATTERED).astype(np.int64)]
    usual = np.ma.median(np.ma.masked_where(~(some > 0), some), axis=1).filled(0)
    gaps = np.maximum(SHORTEST_GAP, GAP_IN_SPACINGS * usual).astype(np.float32)
    steps[(steps < 0) | (steps > np.repeat(gaps, sizes))] = np.nan
    return steps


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


def in_turns(groups: IntArray) -> IntArray:
    """An order that takes the first of each group, then the second of each, and so on."""
    return np.argsort(pd.Series(groups).groupby(groups).cumcount().to_numpy(), kind="stable")


def scattered(count: int) -> IntArray:
    """An order of which every beginning is spread over the whole. NumPy's generators may change."""
    return np.argsort(np.arange(count) * _GOLDEN % 1)


def facing(fold: Fold) -> Iterator[tuple[str, BoolArray, str, BoolArray]]:
    """Each two sides that must be apart, with their names."""
    yield "held-out", fold.scored, "training", fold.training
    if fold.selecting is not None:
        yield "selection", fold.selecting, "training", fold.training
        yield "held-out", fold.scored, "selection", fold.selecting
