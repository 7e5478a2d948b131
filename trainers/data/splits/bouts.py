"""The bouts of one person: examples that a model knows for one class once it is told the first of them."""

import numpy as np
import pandas as pd

from ...arrays import IntArray
from ..clocks import usual_gap
from ..signals import Examples, Windows

_LONGEST_PAUSE = 1.0  # seconds, in which a logger begins its next file


def bouts_of(examples: Examples, windows: Windows) -> IntArray:
    """[windows]: numbers their bouts. The windows are one person's, in the order of time.

    A bout is an unbroken stretch of one class. It is all of a class in one take where recognising that take
    would tell the class, and where nothing shows which examples were recorded together.
    """
    takes = _takes(examples, windows)
    labels = windows.labels
    is_new = (np.diff(labels, prepend=-2) != 0) | (np.diff(takes, prepend=-1) != 0)
    has_class = pd.crosstab(takes[labels >= 0], labels[labels >= 0]) > 0
    in_every_take = has_class.columns[has_class.all()]
    by_take = ~np.isin(labels, in_every_take)
    if has_class.shape[1] == 1 or _in_no_order(examples, labels[labels >= 0]):
        by_take[:] = True
    places = np.where(by_take, -1 - takes, np.cumsum(is_new))
    return np.unique(np.column_stack([labels, places]), axis=0, return_inverse=True)[1]


def _takes(examples: Examples, windows: Windows) -> IntArray:
    """[windows]: their recordings, of which those that follow on without a pause are one."""
    samples = examples.samples
    numbers, recordings = pd.factorize(examples.recording(windows))
    if samples.time is None:
        return numbers
    clocks = [samples.time[samples.bounds[row] : samples.bounds[row + 1]] for row in recordings]
    begins = np.array([np.fmin.reduce(clock) for clock in clocks])
    ends = np.array([np.fmax.reduce(clock) for clock in clocks])
    pauses = begins[1:] - ends[:-1]
    follows_on = (pauses >= 0) & (pauses <= max(_LONGEST_PAUSE, usual_gap(np.diff(clocks[0]))))
    return np.cumsum([0, *~follows_on])[numbers]


def _in_no_order(examples: Examples, labels: IntArray) -> bool:
    """Whether examples without a time change their class at least half as often as shuffled ones would."""
    if examples.samples.time is not None or examples.spec.before is not None or len(labels) < 2:
        return False
    shares = np.bincount(labels) / len(labels)
    return bool((np.diff(labels) != 0).mean() > (1 - shares @ shares) / 2)
