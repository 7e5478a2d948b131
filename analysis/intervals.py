"""Bootstrap intervals: 95% percentile intervals of 20,000 draws, seed 42."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

DRAWS = 20_000
SEED = 42
_CELLS = 1 << 22


def bootstrap_interval(
    units: int, statistic: Callable[[NDArray[np.int64]], NDArray[Any]]
) -> tuple[float, float] | None:
    """Resamples `units` things with replacement. `statistic` maps indices [draws, units] to [draws].

    Draws on which the statistic is undefined (NaN) are left out. None where nothing is left, or where
    there is only one unit to resample.
    """
    if units < 2:
        return None
    generator, rows = np.random.default_rng(SEED), max(1, _CELLS // units)
    sizes = [min(rows, DRAWS - done) for done in range(0, DRAWS, rows)]
    draws = np.concatenate([statistic(generator.integers(units, size=(size, units))) for size in sizes])
    return percentile_interval(draws)


def percentile_interval(draws: NDArray[Any]) -> tuple[float, float] | None:
    draws = draws[~np.isnan(draws)]
    if not draws.size:
        return None
    low, high = np.percentile(draws, [2.5, 97.5])
    return float(low), float(high)
