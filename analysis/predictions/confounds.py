"""Columns of a table of predictions that go with the class, as where all patients come from one site."""

import re
from collections.abc import Iterator

import pandas as pd

from ..store import Finding
from .table import PredictionTable

# As in `trainers.data.checks.confounds`, which this package may not import. A test holds the two together.
CIRCUMSTANCES = re.compile(
    r"site|hospital|clinic|cent(er|re)|lab|laboratory|ward|institut(e|ion)|facility|city|country|database"
    r"|dataset|source|batch|device|scanner|recorder|amplifier|phone|watch|serial|firmware|vendor|manufacturer"
    r"|operator|technician|experimenter|examiner|nurse|campaign"
)
_TELLS = 0.8  # of the way from chance to finding every label


def confounded_columns(table: PredictionTable) -> Iterator[Finding]:
    """A value tells only about a held-out person if other folds have it too."""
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
