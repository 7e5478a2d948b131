"""Tests and intervals that compare scores. What cannot be estimated is NaN, and comes with its reason."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy  # it loads `scipy.stats`, which takes a second, only when that is used
from numpy.typing import ArrayLike, NDArray

from ..errors import AnalysisError

FEWEST = 3  # pairs or configurations
ALPHA = 0.05
DRAWS = 20_000
SEED = 42
_CELLS = 1 << 22

Interval = tuple[float, float] | None  # None where it is not estimable


@dataclass(frozen=True)
class PairedDifference:
    """The median difference of pairs with its 95% interval, or the reason why there is none."""

    pairs: int
    median: float = math.nan
    low: float = math.nan
    high: float = math.nan
    share_positive: float = math.nan
    p: float = math.nan  # Wilcoxon's signed-rank test, two-sided
    reason: str | None = None


@dataclass(frozen=True)
class Correlation:
    """A rank correlation of `n` pairs and its two-sided p, or the reason why there is none."""

    n: int
    rho: float = math.nan
    p: float = math.nan
    reason: str | None = None


@dataclass(frozen=True)
class Superiority:
    """The probability that a run of A beats a run of B; a tie counts half."""

    n_a: int
    n_b: int
    probability: float = math.nan
    low: float = math.nan
    high: float = math.nan
    winner: str | None = None  # "a" or "b", once the interval leaves out 0.5
    reason: str | None = None


def paired_difference(a: ArrayLike, b: ArrayLike) -> PairedDifference:
    """The median of a − b [pairs]. A pair that lacks either score is left out."""
    first, second = _whole_pairs(a, b)
    # Without the rounding, 0.9 − 0.8 and 0.8 − 0.7 would not tie, and 0.1 + 0.2 would beat 0.3.
    differences = np.round(first - second, 12)
    n = len(differences)
    if n < FEWEST:
        return PairedDifference(n, reason=_too_few(n, "matched pair"))
    if not differences.any():
        return PairedDifference(n, reason="not estimable: every pair scores the same on both sides")
    if np.ptp(first) == np.ptp(second) == 0:
        return PairedDifference(n, reason="not estimable: the scores are constant")
    median, positive = float(np.median(differences)), float((differences > 0).mean())
    return PairedDifference(n, median, *median_interval(differences), positive, _signed_rank_p(differences))


def _signed_rank_p(differences: NDArray[np.float64]) -> float:
    if len(differences) > 13:
        return float(scipy.stats.wilcoxon(differences).pvalue)
    # The same p. With a tie or a zero, `wilcoxon` ranks each pattern of signs anew: 2 s for 13 pairs.
    ranks = scipy.stats.rankdata(np.abs(differences)) - (differences == 0).sum()
    signed = np.sign(differences) * ranks
    return float(scipy.stats.permutation_test([signed], np.sum, permutation_type="samples").pvalue)


def median_interval(values: ArrayLike) -> tuple[float, float]:
    """The percentile bootstrap of a median, at a cost that does not grow with the number of values.

    A resample is the sorted values at n uniform positions, so its median needs only the middle one or two
    of those positions, which are Beta distributed.
    """
    ordered = np.sort(np.asarray(values, dtype=np.float64))
    n = len(ordered)
    generator = np.random.default_rng(SEED)
    middle = (n + 1) // 2
    lower = generator.beta(middle, n + 1 - middle, DRAWS)
    upper = lower if n % 2 else lower + (1 - lower) * generator.beta(1, n - middle, DRAWS)
    places = np.minimum((np.stack([lower, upper]) * n).astype(np.int64), n - 1)
    return _percentile_interval(ordered[places].mean(axis=0)) or (math.nan, math.nan)


def spearman(a: ArrayLike, b: ArrayLike, unit: str = "configuration") -> Correlation:
    """Spearman's ρ of paired values, without pairs that lack one. `unit` is what a pair is, for the
    reason."""
    return _correlation(scipy.stats.spearmanr, a, b, unit)


def kendall(a: ArrayLike, b: ArrayLike, unit: str = "feature set") -> Correlation:
    """As `spearman`, but `rho` holds Kendall's τ-b."""
    return _correlation(scipy.stats.kendalltau, a, b, unit)


def superiority(a: ArrayLike, b: ArrayLike) -> Superiority:
    """Compares the scores of two independent ensembles. Both are resampled for the interval."""
    first, second = _numbers(a), _numbers(b)
    if np.isnan(first).any() or np.isnan(second).any():
        raise AnalysisError("An ensemble's scores must all be numbers. A diverged run scores 0.")
    sizes = len(first), len(second)
    if min(sizes) < FEWEST:
        return Superiority(*sizes, reason=_too_few(min(sizes), "run"))
    if np.ptp(first) == np.ptp(second) == 0:
        return Superiority(*sizes, reason="not estimable: the scores are constant")
    wins = (np.sign(first[:, None] - second[None, :]) + 1) / 2
    generator = np.random.default_rng(SEED)
    left, right = (generator.multinomial(n, np.full(n, 1 / n), DRAWS) / n for n in sizes)
    low, high = _percentile_interval(((left @ wins) * right).sum(axis=1).round(12)) or (math.nan, math.nan)
    winner = "a" if low > 0.5 else "b" if high < 0.5 else None
    return Superiority(*sizes, float(wins.mean()), low, high, winner)


def holm(p: ArrayLike) -> NDArray[np.float64]:
    """Holm's adjusted p-values. A NaN stays one, and is no test."""
    values = _numbers(p)
    order = np.argsort(values)[: int((~np.isnan(values)).sum())]
    adjusted = np.full(len(values), math.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(values[order] * np.arange(len(order), 0, -1)))
    return adjusted


def tested_frame(rows: list[dict[str, Any]], columns: list[str]) -> pd.DataFrame:
    """The rows of tests that carry one claim: after `columns` come Holm's p, its decision and `reason`."""
    frame = pd.DataFrame(rows, columns=pd.Index([*columns, "reason"]))
    adjusted = holm(frame["p"].to_numpy(dtype=float))
    decisions = pd.array([None if math.isnan(p) else bool(p < ALPHA) for p in adjusted], dtype="boolean")
    frame.insert(len(columns), "p_holm", adjusted)
    frame.insert(len(columns) + 1, "significant", pd.Series(decisions))
    frame["reason"] = pd.Series([row["reason"] for row in rows], dtype=object)
    return frame


def _correlation(method: Callable[..., Any], a: ArrayLike, b: ArrayLike, unit: str) -> Correlation:
    first, second = _whole_pairs(a, b)
    if (n := len(first)) < FEWEST:
        return Correlation(n, reason=_too_few(n, unit))
    if np.ptp(first) == 0 or np.ptp(second) == 0:
        return Correlation(n, reason="not estimable: one side is constant")
    statistic, p = map(float, method(first, second))
    # The approximation gives p = 0 for any perfect order, though chance alone makes one in 2 of n! cases.
    return Correlation(n, round(statistic, 15), max(p, 2 * math.exp(-math.lgamma(n + 1))))


def _whole_pairs(a: ArrayLike, b: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    first, second = _numbers(a), _numbers(b)
    if len(first) != len(second):
        raise AnalysisError(
            f"Paired scores must be equally many, but these are {len(first)} and {len(second)}."
        )
    whole = ~(np.isnan(first) | np.isnan(second))
    return first[whole], second[whole]


def _numbers(values: ArrayLike) -> NDArray[np.float64]:
    array = np.asarray(values, dtype=np.float64)
    if array.ndim != 1 or np.isinf(array).any():
        raise AnalysisError(
            f"Scores must be one row of finite numbers, but these have the shape {array.shape}."
        )
    return array


def _too_few(n: int, unit: str) -> str:
    return f"not estimable: {n} {unit}{'' if n == 1 else 's'}, and it takes {FEWEST}"


def bootstrap_interval(units: int, statistic: Callable[[NDArray[np.int64]], NDArray[Any]]) -> Interval:
    """Resamples `units` things with replacement. `statistic` maps indices [draws, units] to [draws].

    Draws on which the statistic is undefined (NaN) are left out. None where nothing is left, or where
    there is only one unit to resample.
    """
    if units < 2:
        return None
    generator = np.random.default_rng(SEED)
    rows = max(1, _CELLS // units)
    sizes = [min(rows, DRAWS - done) for done in range(0, DRAWS, rows)]
    draws = np.concatenate([statistic(generator.integers(units, size=(size, units))) for size in sizes])
    return _percentile_interval(draws)


def ratio_interval(above: NDArray[Any], below: NDArray[Any]) -> Interval:
    """The `bootstrap_interval` of sum(above) / sum(below), which have a value for each unit."""
    return bootstrap_interval(len(below), lambda rows: above[rows].sum(axis=1) / below[rows].sum(axis=1))


def _percentile_interval(draws: NDArray[Any]) -> Interval:
    draws = draws[~np.isnan(draws)]
    if not draws.size:
        return None
    low, high = np.percentile(draws, [2.5, 97.5])
    return float(low), float(high)
