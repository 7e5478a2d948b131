"""Answers in a table that are better than a model's can be, since the truth has reached them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..store import Finding
from .table import TARGET, PredictionTable

_MANY_EXAMPLES = 500
_MANY_HITS = 20  # different targets
_FEWEST_PEOPLE = 8
_BANDS = 10  # of the errors' sizes
_THINNED = 0.7  # of the errors in the fullest band
_BY_LUCK = 1e-6
_AS_BY_CHANCE = 3  # times the variance that sampling alone gives the people's mean errors
_AT_ZERO = 1e-3  # times that variance, for the square of a median error
_FOLLOWS = 0.4  # a correlation of estimate and target within people
_STEEP = 0.5  # a slope of the one on the other
_ERRORS = 2  # standard errors
_LEVELS_DIFFER = 25  # times that variance, for their mean targets
_UNEXPLAINED = 0.05  # of the variance of those means, as after scaling by each person's range


def too_exact(table: PredictionTable) -> Iterator[Finding]:
    """Each of them blocks a pass."""
    if table.numbers.empty:
        yield from _flawless(table)
    else:
        yield from _exact_hits(table.numbers)
        yield from _own_levels(table)
        yield from _sorted_apart(table)
        yield from _only_small_errors(table)


def _flawless(table: PredictionTable) -> Iterator[Finding]:
    examples = table.counts.to_numpy().sum()
    is_right = np.array_equal(table.answers["label"], table.answers["predicted"])
    if examples >= _MANY_EXAMPLES and is_right:
        yield Finding(
            "too_exact",
            f"Not one of the {examples:,} examples is answered wrongly. That is what a copy of the labels "
            "gives, or a forest on the examples that it trained on. See that neither is the case.",
        )


def _exact_hits(numbers: pd.DataFrame) -> Iterator[Finding]:
    """A model that answers in the targets' own steps hits some by chance. Any other does not."""
    targets = numbers[TARGET].to_numpy()
    estimates = numbers["estimate"].to_numpy()
    is_hit = targets == estimates
    if len(np.unique(targets[is_hit])) < _MANY_HITS or is_hit.all():
        return
    if np.isin(estimates[~is_hit], targets).mean() < is_hit.mean() / 2:
        yield Finding(
            "too_exact",
            f"{is_hit.mean():.0%} of the predictions equal their target to the last digit, as where missing "
            "answers were filled in from it. Give the model's own answers.",
            case="hits",
        )


def _sorted_apart(table: PredictionTable) -> Iterator[Finding]:
    """Any error upsets the order somewhere, unless each column was sorted by itself."""
    rows = table.numbers.sort_values([TARGET, "estimate"])
    of_each = rows.groupby([table.people, table.answers["repeat"]])
    can_tell = of_each.nunique().min(axis=1) >= _MANY_HITS
    is_in_order = of_each["estimate"].is_monotonic_increasing & can_tell
    is_ordered_whole = rows["estimate"].is_monotonic_increasing and rows.nunique().min() >= _MANY_HITS
    is_copy = rows[TARGET].equals(rows["estimate"])
    if not is_copy and (is_ordered_whole or is_in_order.mean() > 0.5):
        yield Finding(
            "too_exact",
            "The predictions stand in the very order of their targets, as where each column was sorted by "
            "itself. Give each target beside its own prediction. Accept this if the target only rises or "
            "only falls, as a battery's charge does.",
            case="order",
        )


def _only_small_errors(table: PredictionTable) -> Iterator[Finding]:
    """Large errors thin out. A filter leaves an edge that most people reach, far within the targets' range.

    Errors that are spread evenly, as those of rounding are, end at an edge too.
    """
    errors = (table.numbers["estimate"] - table.numbers[TARGET]).abs().to_numpy()
    if len(np.unique(errors.round(9))) < _BANDS or not errors.max() < np.ptp(table.numbers[TARGET]) / 4:
        return
    targets = table.numbers[TARGET].to_numpy()
    sizes = {"": errors, "% of the target": 100 * errors / targets} if targets.min() > 0 else {"": errors}
    for unit, size in sizes.items():
        if _ends_abruptly(size, table.people):
            yield Finding(
                "incomplete_import",
                f"The errors end abruptly at {size.max():.3g}{unit}, as if larger ones were removed as "
                "outliers. A verdict is about all examples, so give those too.",
                case="outliers",
            )
            return


def _ends_abruptly(errors: NDArray[np.float64], people: pd.Series) -> bool:
    band = np.minimum(errors / errors.max() * _BANDS, _BANDS - 1).astype(int)
    *within, at_edge = np.bincount(band)
    is_abrupt = max(_MANY_HITS, within[-1] / 2) <= at_edge < _THINNED * max(within)
    people_there = len(set(people[band == _BANDS - 1]))
    return is_abrupt and people_there >= max(_FEWEST_PEOPLE, people.nunique() / 2)


def _own_levels(table: PredictionTable) -> Iterator[Finding]:
    """A model errs on each new person's level, unless it is told it or follows their target."""
    is_first = table.answers["repeat"] == table.answers["repeat"].iloc[0]
    rows = table.numbers.loc[is_first].assign(person=table.people)
    rows["error"] = rows["estimate"] - rows[TARGET]
    varies = np.all(np.asarray(rows.groupby("person")[["error", TARGET]].transform("var")) > 0, axis=1)
    rows = rows.loc[varies]
    if len(set(rows["person"])) >= _FEWEST_PEOPLE and (_are_centred(rows) or _know_only_levels(rows)):
        yield Finding(
            "too_exact",
            "The predictions hit each person's mean target more closely than a model can on new people. "
            "That is what scaling or correcting by a person's own targets gives. Accept this if the model "
            "gets their earlier targets in use too, as a forecast does.",
            case="levels",
        )


def _are_centred(rows: pd.DataFrame) -> bool:
    """Whether the people's mean or median errors are nearer to 0 than even a flawless model's would be."""
    from scipy.special import chdtr

    by_sampling = _sampling_variance(rows)
    if np.mean(_of_each(rows, TARGET, "mean") ** 2) < _AS_BY_CHANCE * by_sampling.mean():
        return False  # as of a flow that swings around 0: there is no level to know
    squares = _of_each(rows, "error", "mean") ** 2 / by_sampling
    if chdtr(len(squares), squares.sum()) < _BY_LUCK:
        return True
    has_few_hits = np.mean(rows["error"] == 0) < 0.1  # many would draw the median to 0
    is_at_zero = _of_each(rows, "error", "median") ** 2 < _AT_ZERO * by_sampling
    return bool(has_few_hits and is_at_zero.mean() > 0.8)


def _know_only_levels(rows: pd.DataFrame) -> bool:
    """Whether the estimates find levels that lie far apart, and hardly follow the target within a person."""
    by_sampling = _sampling_variance(rows)
    misses = _of_each(rows, "error", "mean") ** 2
    between = _of_each(rows, TARGET, "mean").var()
    of_one = _of_each(rows, TARGET, "var").mean()
    is_by_mean = np.mean(misses / by_sampling) < _AS_BY_CHANCE
    is_by_range = misses.mean() < min(of_one, _UNEXPLAINED * between)
    if not (is_by_mean or is_by_range) or between <= max(_LEVELS_DIFFER * by_sampling.mean(), of_one / 2):
        return False
    pair = pd.DataFrame(rows[[TARGET, "estimate"]])
    within = pair - pair.groupby(rows["person"]).transform("mean")
    (of_target, together), (_, of_estimate) = within.cov().to_numpy()
    # Noise lowers the correlation of an instrument that follows the target, but not its slope.
    least_slope = together / of_target - _ERRORS * np.sqrt(of_estimate / of_target / len(rows))
    is_correlated = together > _FOLLOWS * np.sqrt(of_target * of_estimate)
    return not is_correlated and least_slope < _STEEP


def _sampling_variance(rows: pd.DataFrame) -> NDArray[np.float64]:
    """[people]: of their mean error."""
    return _of_each(rows, "error", "var") / _of_each(rows, "error", "size")


def _of_each(rows: pd.DataFrame, column: str, summary: str) -> NDArray[np.float64]:
    return np.asarray(rows.groupby("person")[column].agg(summary), dtype=float)
