"""How many labelled examples a new user needs: in theory, and measured on a user's own scores."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from .sets import error_level, least_examples, threshold_rank

ASSURANCE = 0.95
_MISSES = (1, 2, 3, 4, 5, 10, 20, 50)


def tolerated_coverage(confidence: float) -> float:
    """Twice the error that was asked for."""
    return float(max(0, 1 - 2 * error_level(confidence)))


def assurance(n: int, confidence: float) -> float:
    """The probability that a calibration on n exchangeable examples covers at least `tolerated_coverage`.

    Its coverage follows Beta(rank, n + 1 − rank); tied scores only raise it.
    """
    return float(special.bdtr(min(n, threshold_rank(n, confidence) - 1), n, tolerated_coverage(confidence)))


def examples_needed(confidence: float) -> int:
    """The n from which on the `assurance` is 95% or more. It dips whenever one more score is let out."""
    alpha = error_level(confidence)
    dips = [math.ceil(misses / alpha) - 1 for misses in range(1, 21)]
    short = [n for n in dips if assurance(n, confidence) < ASSURANCE]
    n = max(short, default=least_examples(confidence))
    while assurance(n, confidence) < ASSURANCE:
        n += 1
    return n


def example_counts(confidence: float, most: int) -> list[int]:
    """The sizes at which the expected coverage is the confidence, and so sets are smallest."""
    counts = (math.ceil(misses / error_level(confidence)) - 1 for misses in _MISSES)
    return [n for n in counts if n <= most]


def with_examples(
    n: int, calibration: NDArray[Any], own: NDArray[Any], every: NDArray[Any], confidence: float
) -> dict[str, float]:
    """The exact means over all choices of n calibration scores, so nothing is drawn.

    All are sorted: the calibration scores, and the test windows' scores of their `own` and `every` class.
    """
    from scipy.stats import betabinom  # slow to import

    rank, spare = threshold_rank(n, confidence), len(calibration) - n
    chance = betabinom.pmf(np.arange(spare + 1), spare, rank, n + 1 - rank)
    thresholds = calibration[rank - 1 : rank + spare]
    coverage = np.searchsorted(own, thresholds, side="right") / len(own)
    return {
        "coverage": float(chance @ coverage),
        "set_size": float(chance @ np.searchsorted(every, thresholds, side="right") / len(own)),
        "share_tolerated": float(chance @ (coverage >= tolerated_coverage(confidence))),
    }
