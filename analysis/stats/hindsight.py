"""The best that an answer without any signal could have done on some people, knowing their targets."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
_BLENDS = np.linspace(0, 1, 11)
_MOST_ROWS = 2000  # of each person choose the constant


def hindsight_errors(targets: Sequence[Array], levels: Array | None, squared: bool) -> Array:
    """[people]: the `mae`, or if `squared` the `rmse`, of the one constant that suits them best together.

    `targets` has each person's. With their `levels` [people], such as the means of their supports, the answer
    is a constant plus the best share of the level.
    """
    shifts = [np.zeros(len(targets))] if levels is None else [share * levels for share in _BLENDS]
    tried = (
        _errors([person - by for person, by in zip(targets, shift, strict=True)], squared) for shift in shifts
    )
    return min(tried, key=np.mean)


def _errors(targets: Sequence[Array], squared: bool) -> Array:
    """Each person weighs the same."""
    if squared:
        means = np.array([person.mean() for person in targets])
        variances = np.array([person.var() for person in targets])
        constants = np.linspace(means.min(), means.max(), 201)
        return min(np.sqrt(variances + (means - constants[:, None]) ** 2), key=np.mean)
    rows = [np.sort(person)[:: len(person) // _MOST_ROWS + 1] for person in targets]
    weights = np.concatenate([np.full(len(person), 1 / len(person)) for person in rows])
    constant = np.quantile(np.concatenate(rows), 0.5, weights=weights, method="inverted_cdf")
    return np.array([np.abs(person - constant).mean() for person in targets])
