"""Why one frozen model scores less on a later campaign: four terms that sum to its apparent loss."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .errors import AnalysisError
from .measures import measures

TERMS = ("inventory", "composition", "boundary", "residual")


@dataclass(frozen=True, kw_only=True)
class Decomposition:
    """`before` and `after` are `precision_macro`, and `loss` is their difference."""

    before: float
    after: float
    loss: float
    inventory: float = math.nan  # classes that the later campaign never reached
    composition: float = math.nan  # other class counts
    boundary: float = math.nan  # more answers that fall on a neighbour
    residual: float = math.nan
    real_change_bound: float = math.nan  # boundary + residual
    precision_neighbour: float = math.nan  # on the later campaign
    reason: str | None = None
    notes: tuple[str, ...] = ()


def decompose(
    before: ArrayLike | pd.DataFrame,
    after: ArrayLike | pd.DataFrame,
    present: Collection[Any] | None = None,
    tolerated: Mapping[Any, Collection[Any]] | None = None,
) -> Decomposition:
    """Takes one model's confusion matrices on its own held-out data and on a later campaign.

    `present` is the later campaign's; it and `tolerated` are as in `measures`.
    """
    early, late = measures(before), measures(after, present, tolerated)
    first, second = pd.DataFrame(before), pd.DataFrame(after)
    if set(first.columns) != set(second.columns):
        raise AnalysisError("The two confusion matrices have different columns, so they are not one model's.")
    ends: dict[str, Any] = {"before": early["precision_macro"], "after": late["precision_macro"]}
    loss = ends["before"] - ends["after"]
    if tolerated is not None:
        ends["precision_neighbour"] = late["precision_neighbour"]
    counts = second.to_numpy(dtype=float).sum(axis=1)
    earlier = first.reindex(index=second.index, columns=second.columns, fill_value=0)
    had = earlier.to_numpy(dtype=float).sum(axis=1)
    if not counts.any():
        return Decomposition(**ends, loss=loss, reason="not estimable: the model gave no later answer")
    if lacking := [str(name) for name in second.index[(counts > 0) & (had == 0)]]:
        names = ", ".join(lacking[:5]) + (f" and {len(lacking) - 5} more" if len(lacking) > 5 else "")
        reason = f"not estimable: the later campaign has classes that the held-out data lack ({names})"
        return Decomposition(**ends, loss=loss, reason=reason)
    scale = np.divide(counts, had, out=np.zeros(len(had)), where=had > 0)
    matched = measures(earlier.mul(scale, axis=0), present, tolerated)
    inventory = late["precision_present"] - late["precision_macro"]
    composition = early["precision_macro"] - matched["precision_present"]
    boundary = 0.0 if tolerated is None else _near_misses(late) - _near_misses(matched)
    rest = loss - inventory - composition
    return Decomposition(
        **ends,
        loss=loss,
        inventory=inventory,
        composition=composition,
        boundary=boundary,
        residual=rest - boundary,
        real_change_bound=rest,
    )


def _near_misses(found: dict[str, Any]) -> float:
    return found["precision_neighbour"] - found["precision_present"]
