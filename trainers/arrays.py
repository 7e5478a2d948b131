"""Names for the array types, and the grouping and order of rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]

IntArray = NDArray[np.integer[Any]]

BoolArray = NDArray[np.bool_]


def rows_by_key(key: IntArray) -> list[IntArray]:
    """The rows of each distinct key, in file order."""
    order = np.argsort(key, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(key[order])) + 1) if len(key) else []


def seem_shuffled(labels: IntArray) -> bool:
    """Whether the label changes from row to row nearly as often as by chance; among few, half as often."""
    if len(labels) < 2:
        return False
    shares = np.bincount(labels) / len(labels)
    chance = 1 - shares @ shares
    luck = 3 * np.sqrt(chance * (1 - chance) / len(labels))
    return bool((np.diff(labels) != 0).mean() > np.clip(chance - luck, chance / 2, 0.75 * chance))
