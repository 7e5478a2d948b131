"""What a table of predictions shows against its own scores."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import pandas as pd

from ..store import Finding
from .names import alike
from .table import PredictionTable

# As in `trainers.data.checks`, which this package may not import. A test holds the two together.
NO_READING = (0, -1, -9, -99, -999, -9999, -32768, 255, 999, 9999, 32767, 65535)
CIRCUMSTANCES = re.compile(
    r"site|hospital|clinic|cent(er|re)|lab|laboratory|ward|institut(e|ion)|facility|city|country|database"
    r"|dataset|source|batch|device|scanner|recorder|amplifier|phone|watch|serial|firmware|vendor|manufacturer"
    r"|operator|technician|experimenter|examiner|nurse|campaign"
)
_TELLS = 0.8  # of the way from chance to finding every label
_APART = 0.4  # of the range of the other targets
_STRAYS = 0.01  # of the targets may be faulty readings
_FEWEST_VALUES = 10
_MANY_EXAMPLES = 500


def doubts(table: PredictionTable) -> list[Finding]:
    """Each of them blocks a pass."""
    return [
        *sessions_as_people(table.people.unique()),
        *_confounded_columns(table),
        *_blank_targets(table),
        *_flawless(table),
    ]


def sessions_as_people(names: Iterable[str]) -> Iterator[Finding]:
    """A model that trained on one of a person's sessions would be judged on another."""
    for first, second, *_ in islice(alike(names, people=True), 1):
        yield Finding(
            "two_spellings",
            f'Names such as "{first}" and "{second}" look like one person. If they are, hold out whole '
            "people, and give each one name.",
        )


def _flawless(table: PredictionTable) -> Iterator[Finding]:
    examples = table.counts.to_numpy().sum()
    is_right = np.array_equal(table.answers["label"], table.answers["predicted"])
    if table.numbers.empty and examples >= _MANY_EXAMPLES and is_right:
        yield Finding(
            "too_exact",
            f"Not one of the {examples:,} examples is answered wrongly. That is what a copy of the labels "
            "gives, or a forest on the examples that it trained on. See that neither is the case.",
        )


def _blank_targets(table: PredictionTable) -> Iterator[Finding]:
    """A code for "no reading" that stands apart from all other targets. A model gains by recognising it."""
    if table.numbers.empty:
        return
    targets = table.numbers["target"].to_numpy()
    codes = np.intersect1d(NO_READING, [targets.min(), targets.max()])
    others = targets[~np.isin(targets, codes)]
    if len(np.unique(others)) < _FEWEST_VALUES:
        return
    low, high = np.quantile(others, [_STRAYS, 1 - _STRAYS])
    for code in codes:
        if max(low - code, code - high) > _APART * (high - low):
            yield Finding(
                "blank_label",
                f"Some targets are {code:g}, and nearly all others lie from {low:.4g} to {high:.4g}. If that "
                "means no reading, remove those rows.",
                case=f"{code:g}",
            )


def _confounded_columns(table: PredictionTable) -> Iterator[Finding]:
    """As where all patients come from one site. A value tells only if several folds have it."""
    labels = table.answers["label"]
    what = "class"
    if not table.numbers.empty:  # the halves of the targets stand in for classes
        what = "half of the targets"
        labels = table.numbers["target"] > table.numbers["target"].median()
    classes = len(set(labels))
    folds = pd.Series(table.answers.get("fold", table.people))
    for name, values in table.groups.items():
        if classes < 2 or name == table.axis or not any(map(CIRCUMSTANCES.fullmatch, str(name).split("_"))):
            continue
        shares = pd.crosstab(values, labels, normalize="columns")
        is_shared = (folds.groupby(values).nunique() > 1) & (table.people.groupby(values).nunique() > 1)
        accuracy = float(shares.loc[is_shared].max(axis=1).sum()) / classes
        if accuracy >= _TELLS + (1 - _TELLS) / classes:
            yield Finding(
                "group_by_class",
                f"The column {name} goes with the {what}: it alone gets {accuracy:.0%} right, "
                f"against {1 / classes:.0%} by chance. The held-out people have the same values, so a model "
                f"can score by recognising the {name}. Record every {what} with each {name}.",
                case=str(name),
            )
