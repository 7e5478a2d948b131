"""Would more people help? The same folds, trained on fewer of the others."""

from collections import defaultdict
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from ..stats import DIFFERENCE, paired_difference, tested_frame
from ..store import Declaration, Snapshot
from .cells import Members
from .declared import claims_of


def learning_curve(snapshot: Snapshot, declaration: Declaration) -> pd.DataFrame:
    """A row for each number of people trained on: the median person's score, and the paired difference
    to training on all the others."""
    table: Any = pd.DataFrame(_medians(snapshot, declaration)).sort_index(axis=1)
    rows = []
    for size in table.columns:
        row = {"trained_on": size, "score": table[size].median(), "reason": None}
        if size != table.columns[-1]:
            row |= asdict(paired_difference(table[size], table.iloc[:, -1]))
        rows.append(row)
    return tested_frame(rows, ["trained_on", "score", *DIFFERENCE])


def _medians(snapshot: Snapshot, declaration: Declaration) -> dict[int, dict[str, float]]:
    """By the number of people trained on, and then by person."""
    population = declaration.population
    if population is None or not population.thinned:
        return {}
    claim = claims_of(declaration)[0]
    axis = population.axis
    # Folds of several people differ by one in their sizes, so each step of the curve has that of the first.
    sizes: list[int] = []
    medians: defaultdict[int, dict[str, float]] = defaultdict(dict)
    for cell in claim.cells:
        folds = [cell.fold, *(fold for fold in population.thinned if fold.held_out == cell.fold.held_out)]
        counts = [len(fold.seen[axis]) - len(fold.selection.get(axis, ())) for fold in folds]
        for count, fold in zip(counts, folds, strict=True):
            size = next(
                (known for known in sizes if abs(known - count) <= len(fold.held_out[axis]) - 1), count
            )
            sizes.append(size)
            members = Members.of(snapshot, replace(cell, fold=fold))
            if scores := members.values(claim.measure_of(cell)):
                medians[size][f"{cell.name} {cell.label}"] = float(np.median(scores))
    return medians
