"""Events, from a marker column or from their times: the row at which each falls."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from ...arrays import BoolArray, FloatArray, IntArray, rows_by_key
from ..clocks import as_recorded, nearest_rows, usual_gap, usual_step
from ..table import Events
from .numbers import MISSING
from .sheet import Annotations, combined, joined, matching

_NO_MARK = rf"{MISSING}|[-+]?0+(?:[.,]0*)?|false"


def onsets(marks: pd.Categorical) -> IntArray:
    """The rows at which a marker begins. It may last for several rows, and 0 is none."""
    names = pa.chunked_array([list(marks.categories)], pa.string())
    is_mark = np.append(~matching(names, _NO_MARK), False)[marks.codes]
    return np.flatnonzero(is_mark & (np.diff(marks.codes.astype(np.int32), prepend=-1) != 0))


def marked(marks: pd.Categorical, time: FloatArray | None, groups: Sequence[pd.Categorical]) -> Events:
    """The events of a marker column, in one file that may hold several recordings."""
    begins: list[IntArray] = [np.zeros(0, np.int64)]
    for rows in rows_by_key(combined(groups, len(marks))):
        ordered = rows if time is None else rows[as_recorded(time[rows])]
        begins.append(ordered[onsets(marks[ordered])])
    rows = np.concatenate(begins)
    moments = np.full(len(rows), np.nan) if time is None else time[rows]
    return Events(rows, np.ones(len(rows), bool), moments, marks[rows])


def located(annotations: Annotations, time: FloatArray) -> Events:
    """The events of one recording, whose rows have these times."""
    order = np.argsort(time, kind="stable")[: max(1, int((~np.isnan(time)).sum()))]
    clock = time[order]
    nearest = nearest_rows(annotations.time, clock)
    return Events(order[nearest], _recorded(annotations.time, clock), annotations.time, annotations.label)


def _recorded(moments: FloatArray, clock: FloatArray) -> BoolArray:
    """Whether each moment has a sample, or lies between two with no gap between them."""
    steps = np.diff(clock)
    is_near = np.abs(clock[nearest_rows(moments, clock)] - moments) <= usual_step(steps) / 2 + 1e-6
    is_step = np.r_[False, steps <= usual_gap(steps), False]
    return is_near | is_step[np.searchsorted(clock, moments)]


def concatenated(pieces: Sequence[Events]) -> Events:
    """Events whose rows count in the same table, as one set."""
    return Events(
        np.concatenate([piece.rows for piece in pieces]),
        np.concatenate([piece.recorded for piece in pieces]),
        np.concatenate([piece.time for piece in pieces]),
        joined([piece.label for piece in pieces]),
    )
