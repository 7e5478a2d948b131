"""What a table of predictions shows against its own scores."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import pandas as pd

from ...common.blanks import codes_among
from ...common.spellings import alike, names_circumstances
from ..store import Finding
from .table import PredictionTable

_TELLS = 0.8  # of the way from chance to finding every label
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
    for code, apart in codes_among(*np.unique(targets, return_counts=True)):
        if apart:
            yield Finding(
                "blank_label",
                f"Some targets are {code:g}, and {apart}. If that means no reading, remove those rows.",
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
        if classes < 2 or name == table.axis or not names_circumstances(str(name)):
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
