"""Frozen models on later campaigns: four terms that sum to the loss, the trend, and stages compared."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..errors import AnalysisError, some
from ..measures import direction, measures
from ..tables import DEVELOPMENT, HELDOUT, SELECTION
from .matched import BINDING, comparable
from .tests import paired_difference, spearman, tested_frame
from .transfer import DIFFERENCE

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
        names = some(lacking, 5)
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


def _near_misses(figures: dict[str, Any]) -> float:
    return figures["precision_neighbour"] - figures["precision_present"]


def ageing_trend(descent: pd.DataFrame) -> pd.DataFrame:
    """A row for each stage, from a frame of `trained_under`, `campaign` and `median` in the order of time.

    `slope` is the Theil–Sen change from one campaign to the next; `rho` is Spearman's against their order.
    Precision rises as classes go missing, so with a column `classes` only its commonest count is compared.
    """
    later = descent.loc[descent["campaign"].notna()]
    tests = []
    order = {name: place for place, name in enumerate(later["campaign"].unique())}
    for stage, part in later.groupby("trained_under", sort=False):
        noun = "later campaign"
        if "classes" in part and len(set(part["classes"])) > 1:
            count = max(part["classes"].mode())
            part = part.loc[part["classes"] == count]
            noun = f"later {count}-class campaign"
        places = np.array([order[name] for name in part["campaign"]])
        medians = part["median"].to_numpy()
        test = spearman(places, medians, noun)
        left, right = np.triu_indices(len(places), 1)
        slopes = (medians[right] - medians[left]) / (places[right] - places[left])
        ends = {
            "first": medians[0],
            "last": medians[-1],
            "slope": math.nan if test.reason else np.median(slopes),
        }
        tests.append({"trained_under": stage, **ends, **asdict(test)})
    return tested_frame(tests, ["trained_under", "n", "first", "last", "slope", "rho", "p"])


def ageing_by_stage(
    runs: pd.DataFrame,
    measure: str = BINDING,
    stages: list[str] | None = None,
    campaigns: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Models trained under stage a against those of stage b, on matched configurations: the median of a − b.

    `quantity` is the `score` on the campaign, or the `loss` from a model's own held-out score to that.
    """
    rows = comparable(runs, measure, scored_on=None)
    medians: Any = rows.groupby(["scored_on", "config_hash", "trained_under"])[measure].median()
    stages = stages or list(rows["trained_under"].unique())
    scored = list(rows["scored_on"].unique())

    def on(name: str) -> pd.DataFrame:
        wide = medians[name].unstack("trained_under") if name in scored else pd.DataFrame()
        return wide.reindex(columns=stages).astype(float)

    held_out = on(HELDOUT)
    tests = []
    if campaigns is None:
        campaigns = [name for name in scored if name not in (HELDOUT, SELECTION, DEVELOPMENT)]
    for campaign in campaigns:
        for quantity, table in (
            ("score", on(campaign)),
            ("loss", direction(measure) * (held_out - on(campaign))),
        ):
            tests += [
                {"campaign": campaign, "quantity": quantity, "stage_a": a, "stage_b": b}
                | asdict(paired_difference(table[a], table[b]))
                for a, b in combinations(stages, 2)
            ]
    return tested_frame(tests, ["campaign", "quantity", "stage_a", "stage_b", *DIFFERENCE])
