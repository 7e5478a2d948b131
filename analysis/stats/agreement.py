"""How a predicted number agrees with the true one: Bland and Altman's limits, and the allowance for few
rows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import special

from ..errors import AnalysisError


@dataclass(frozen=True)
class Agreement:
    """Of predicted − true. About 95% of a new person's differences lie between `low` and `high`."""

    bias: float  # the mean over the people of each one's mean
    low: float
    high: float
    between: float  # the standard deviation of the people's true means
    within: float  # that of one person's differences
    people: int


def limits_of_agreement(differences: ArrayLike, people: ArrayLike) -> Agreement:
    """From each example's difference [n] and person [n].

    Every person counts once, however many rows they have. The variance is that between the people's means
    and what those means averaged away, as in Bland and Altman (2007) and Zou (2013).

    >>> found = limits_of_agreement([1, 3, -1, -3], ["a", "a", "b", "b"])
    >>> found.bias, round(found.high, 2)
    (0.0, 5.88)
    """
    values = pd.Series(np.asarray(differences, dtype=float))
    if values.empty or not np.isfinite(values).all():
        raise AnalysisError("Limits of agreement take a finite difference for each example.")
    each: Any = values.groupby(np.asarray(people)).agg(["mean", "var", "size"])
    within = float(each["var"].mean()) if each["var"].count() else 0.0
    of_means = float(each["mean"].var()) if len(each) > 1 else 0.0
    averaged = within * float((1 / each["size"]).mean())
    deviation = math.sqrt(of_means + within - averaged)
    bias = float(each["mean"].mean())
    between = math.sqrt(max(0.0, of_means - averaged))
    return Agreement(
        bias, bias - 1.96 * deviation, bias + 1.96 * deviation, between, math.sqrt(within), len(each)
    )


def error_bound(measure: str, score: float, errors: NDArray[np.float64], count: int) -> float:
    """The 95% upper bound of an error measure, where these signed errors are worth `count` independent ones.

    A mean of sizes is taken as gamma-distributed, and as no steadier than one of exponential values.
    """
    if measure == "bias":
        return score + float(special.stdtrit(max(1, count - 1), 0.95) * errors.std()) / math.sqrt(count)
    power = 2 if measure == "rmse" else 1
    sizes = np.abs(errors) ** power
    shape = count / max(1.0, sizes.var() / sizes.mean() ** 2) if sizes.any() else count
    return score * float(shape / special.gammaincinv(shape, 0.05)) ** (1 / power)
