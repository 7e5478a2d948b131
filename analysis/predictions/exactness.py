"""Answers in a table that are better than a model's can be, since the truth has reached them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ..store import Finding
from .table import TARGET, PredictionTable

_MANY_EXAMPLES = 500
_MANY_HITS = 20  # different targets
_FEWEST_PEOPLE = 8
_BY_LUCK = 1e-6
_AS_BY_CHANCE = 3  # times the variance that sampling alone gives the people's mean errors
_AT_ZERO = 1e-3  # times that variance, for the square of a median error
_FOLLOWS = 0.4  # a correlation of estimate and target within people
_LEVELS_DIFFER = 25  # times that variance, for their mean targets


def too_exact(table: PredictionTable) -> Iterator[Finding]:
    """Each of them blocks a pass."""
    if table.numbers.empty:
        yield from _flawless(table)
    else:
        yield from _exact_hits(table.numbers)
        yield from _own_levels(table)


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


def _own_levels(table: PredictionTable) -> Iterator[Finding]:
    """A model errs on each new person's level, unless it is told it or follows their target."""
    from scipy.special import chdtr

    is_first = table.answers["repeat"] == table.answers["repeat"].iloc[0]
    numbers = table.numbers.loc[is_first]
    rows = pd.DataFrame({"error": numbers["estimate"] - numbers[TARGET], TARGET: numbers[TARGET]})
    of_each = rows.groupby(table.people[is_first])
    is_usable = np.all(np.asarray(of_each.var()) > 0, axis=1)
    if is_usable.sum() < _FEWEST_PEOPLE:
        return
    errors, targets = np.asarray(of_each.mean())[is_usable].T
    error_variances, target_variances = np.asarray(of_each.var())[is_usable].T
    by_sampling = error_variances / np.asarray(of_each.size())[is_usable]
    excess = float(np.mean(errors**2 / by_sampling))
    is_centred = chdtr(len(errors), excess * len(errors)) < _BY_LUCK
    within = numbers - numbers.groupby(table.people[is_first]).transform("mean")
    medians = np.asarray(of_each.median())[is_usable, 0]
    has_few_hits = np.mean(rows["error"] == 0) < 0.1
    is_centred |= has_few_hits and np.mean(medians**2 < _AT_ZERO * by_sampling) > 0.8
    follows_little = not within.corr().to_numpy()[0, 1] > _FOLLOWS  # NaN for one answer to a person
    levels_differ = targets.var() > max(_LEVELS_DIFFER * by_sampling.mean(), target_variances.mean() / 2)
    if is_centred or (excess < _AS_BY_CHANCE and follows_little and levels_differ):
        yield Finding(
            "too_exact",
            "The predictions hit each person's mean target more closely than a model can on new people. "
            "That is what scaling or correcting by a person's own targets gives. See that neither was done.",
            case="levels",
        )
