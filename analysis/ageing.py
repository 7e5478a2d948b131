"""The frozen models on later campaigns: the decomposition of an ensemble, the trend, and stages compared."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from .candidate import Candidate
from .decomposition import TERMS, Decomposition, decompose
from .matched import BINDING, comparable
from .statistics import paired_difference, spearman, tested_frame
from .store import format as fmt
from .store.declaration import DeclaredCampaign, Groups
from .store.scoring import Scoring
from .transfer import DIFFERENCE

ALL_ROWS = (
    "This campaign has no rows of unseen groups, so all its rows were scored, those of known groups too. "
    "That can hide a loss, and boundary plus residual is then no bound on it."
)
_FIGURES = ("before", "after", "loss", *TERMS, "real_change_bound", "precision_neighbour")


def decompose_scorings(
    before: Scoring, after: Scoring, tolerated: Groups | None, all_rows: bool
) -> Decomposition:
    found = decompose(before.confusion, after.confusion, after.about.present, tolerated or None)
    return replace(found, notes=(ALL_ROWS,) if all_rows else ())


def decompose_ensembles(candidate: Candidate, most: int | None = None) -> pd.DataFrame:
    """A row for each later campaign and stage, with the mean terms of its first `most` models.

    Means, because medians of the terms would not sum to the loss.
    """
    snapshot, tolerated = candidate.snapshot, candidate.declaration.tolerated

    @cache
    def before(run_id: str) -> Scoring:
        return replace(snapshot.scoring(run_id, fmt.HELDOUT), arrays={})

    found = []
    for later in candidate.declaration.campaigns:
        runs = candidate.models(later.trained_under, later.key).runs
        each = [
            decompose_scorings(before(run.run_id), snapshot.scoring(run.run_id, later.key), tolerated, False)
            for run in runs[:most]
        ]
        found.append(_mean_terms(later, each) | {"scored": len(runs)})
    columns = ["campaign", "trained_under", "models", "scored", *_FIGURES, "all_rows"]
    frame = pd.DataFrame(found, columns=pd.Index(columns)).astype(dict.fromkeys(_FIGURES, float))
    return frame.assign(reason=pd.Series([row["reason"] for row in found], dtype=object))


def _mean_terms(later: DeclaredCampaign, each: list[Decomposition]) -> dict[str, Any]:
    estimable = [one for one in each if one.reason is None]
    used = estimable or each
    reason = used[0].reason if used else "not estimable: no model is scored on this campaign yet"
    means = {name: np.mean([getattr(one, name) for one in used]) for name in _FIGURES} if used else {}
    place = {"campaign": later.campaign, "trained_under": later.trained_under, "all_rows": later.all_rows}
    return place | means | {"models": len(used), "reason": reason}


def ageing_trend(descent: pd.DataFrame) -> pd.DataFrame:
    """A row for each stage, from a frame of `trained_under`, `campaign` and `median` in the order of time.

    `slope` is the Theil–Sen change from one campaign to the next; `rho` is Spearman's against their order.
    Precision rises as classes go missing, so with a column `classes` only its commonest count is compared.
    """
    later, found = descent.loc[descent["campaign"].notna()], []
    order = {name: place for place, name in enumerate(later["campaign"].unique())}
    for stage, part in later.groupby("trained_under", sort=False):
        noun = "later campaign"
        if "classes" in part and len(set(part["classes"])) > 1:
            count = max(part["classes"].mode())
            part, noun = part.loc[part["classes"] == count], f"later {count}-class campaign"
        places, medians = np.array([order[name] for name in part["campaign"]]), part["median"].to_numpy()
        test, (left, right) = spearman(places, medians, noun), np.triu_indices(len(places), 1)
        slopes = (medians[right] - medians[left]) / (places[right] - places[left])
        ends = {
            "first": medians[0],
            "last": medians[-1],
            "slope": math.nan if test.reason else np.median(slopes),
        }
        found.append({"trained_under": stage, **ends, **asdict(test)})
    return tested_frame(found, ["trained_under", "n", "first", "last", "slope", "rho", "p"])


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

    found, held_out = [], on(fmt.HELDOUT)
    if campaigns is None:
        campaigns = [name for name in scored if name not in (fmt.HELDOUT, fmt.SELECTION, fmt.DEVELOPMENT)]
    for campaign in campaigns:
        for quantity, table in (("score", on(campaign)), ("loss", held_out - on(campaign))):
            found += [
                {"campaign": campaign, "quantity": quantity, "stage_a": a, "stage_b": b}
                | asdict(paired_difference(table[a], table[b]))
                for a, b in combinations(stages, 2)
            ]
    return tested_frame(found, ["campaign", "quantity", "stage_a", "stage_b", *DIFFERENCE])
