"""Puts windows that are alike into pools, so that only the means of several need to be kept.

This is microaggregation, by the greedy method: the point that lies furthest out takes its nearest neighbours.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

POOL = 5  # windows, at least


def cells_of(keys: Sequence[NDArray[Any]]) -> list[NDArray[np.int64]]:
    """The rows that agree in all the keys. Those that are too few for a pool give up the last key, and so on.

    What is still too few at the end stands in no cell.
    """
    cells = []
    left = np.arange(len(keys[0]))
    for depth in range(len(keys), -1, -1):
        agreeing = [np.zeros(len(left)), *(key[left] for key in keys[:depth])]
        alike = [left[rows] for rows in pd.Series(left).groupby(agreeing).indices.values()]
        cells += [rows for rows in alike if len(rows) >= POOL]
        left = np.concatenate([left[:0], *(rows for rows in alike if len(rows) < POOL)])
    return cells


def pools_of(points: NDArray[Any], cells: Sequence[NDArray[np.int64]]) -> list[NDArray[np.int64]]:
    """The rows of each pool, cell by cell. How many pools a cell gives depends on its size alone."""
    points = points.reshape(len(points), -1)
    pools = []
    for rows in cells:
        left = rows
        while len(left) >= 2 * POOL:
            remaining = points[left]
            furthest = remaining[np.square(remaining - remaining.mean(axis=0)).sum(axis=1).argmax()]
            by_distance = np.square(remaining - furthest).sum(axis=1).argsort(kind="stable")
            pools.append(left[by_distance[:POOL]])
            left = left[by_distance[POOL:]]
        pools.append(left)
    return pools


def means_of(values: NDArray[Any], pools: Sequence[NDArray[np.int64]]) -> NDArray[Any]:
    """[pools, …], of `values` [rows, …]."""
    return np.array([values[rows].mean(axis=0) for rows in pools])
