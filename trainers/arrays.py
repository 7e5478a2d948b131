"""Names for the array types, and the grouping of rows."""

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
