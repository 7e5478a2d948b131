"""The uncertainty budget: a row for each source, each quantified, bounded or declared."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..errors import StoreError
from ..stats import (
    FEWEST_RECORDINGS,
    TERMS,
    Decomposition,
    class_interval,
    decompose,
    recording_interval,
    rotation_spread,
)
from ..store import DeclaredCampaign, DeclaredFold, Groups, Scoring
from ..tables import HELDOUT
from .members import Candidate, rotated_scores

_DECLARED = {
    "label timing": "Labels are taken as given. Windows near a change of class may carry the wrong one.",
    "sensor calibration": "Channels are taken as recorded. Bias and gain show only between held-out devices.",
}
ALL_ROWS = (
    "This campaign has no rows of unseen groups, so all its rows were scored, those of known groups too. "
    "That can hide a loss, and boundary plus residual is then no bound on it."
)
_FIGURES = ("before", "after", "loss", *TERMS, "real_change_bound", "precision_neighbour")


@dataclass(frozen=True)
class Uncertainty:
    source: str
    stage: str | None
    kind: Literal["quantified", "bounded", "declared"]
    note: str
    centre: float = math.nan
    low: float = math.nan
    high: float = math.nan


def uncertainty_budget(candidate: Candidate, ageing: pd.DataFrame) -> pd.DataFrame:
    """`low` and `high` are scores around `centre`, except in a bounded row, where `high` is a loss."""
    declaration, rotated = candidate.declaration, rotation_spread(rotated_scores(candidate))
    rows: list[Uncertainty] = []
    for stage in declaration.structural:
        rows += [_of_training(candidate, stage.name), *_of_scored_data(candidate, stage.name)]
        rows += [_of_groups(stage, rotated), *_of_ageing(stage.name, ageing)]
        couplings = [one.text for one in stage.findings if one.code in ("coupling", "same_walk")]
        rows += [Uncertainty("coupling", stage.name, "declared", note) for note in couplings]
    declared = {**_DECLARED, **declaration.uncertainties}
    rows += [Uncertainty(source, None, "declared", note) for source, note in declared.items()]
    frame = pd.DataFrame([asdict(row) for row in rows])
    frame["half_width"] = (frame["high"] - frame["low"]) / 2
    return frame.loc[:, ["source", "stage", "kind", "centre", "low", "high", "half_width", "note"]]


def _of_training(candidate: Candidate, stage: str) -> Uncertainty:
    source, folds = "training randomness", [one.values(candidate.measure) for one in candidate.folds(stage)]
    each = [np.array(scores) for scores in folds if scores and len(scores) > 1]
    if not each:
        return Uncertainty(source, stage, "declared", "Not estimable: it takes two repeats on one split.")
    centre = np.median([np.median(scores) for scores in each])
    scores = np.concatenate([scores + (centre - np.median(scores)) for scores in each])
    around = ", each measured from the median of its own fold" * (len(each) > 1)
    note = f"The 5% to 95% quantiles of {len(scores)} trainings{around}."
    return Uncertainty(source, stage, "quantified", note, *np.quantile(scores, [0.5, 0.05, 0.95]))


def _of_scored_data(candidate: Candidate, stage: str) -> list[Uncertainty]:
    run, why = candidate.median_model(stage), "no model has finished."
    if candidate.declaration.imported:
        why = "imported runs have no predictions."
    elif run is not None:
        try:
            return list(_of_scoring(candidate.snapshot.scoring(run.run_id, HELDOUT), stage))
        except StoreError as error:
            why = str(error)
    sources = ("class composition", "choice of scored recordings")
    return [Uncertainty(source, stage, "declared", f"Not estimable: {why}") for source in sources]


def _of_scoring(scoring: Scoring, stage: str) -> Iterator[Uncertainty]:
    about, centre = scoring.about, scoring.measures()["precision_present"]
    counted = (scoring.arrays["truth"] >= 0) & (scoring.arrays["predicted"] >= 0)
    truth, predicted, recording = (
        scoring.arrays[name][counted] for name in ("truth", "predicted", "recording")
    )
    present, recordings = [about.trained.index(name) for name in about.present], len(np.unique(recording))
    for source, units, fewest, interval in (
        ("class composition", f"{len(present)} classes", 2, class_interval(scoring.counts, present)),
        (
            "choice of scored recordings",
            f"{recordings} whole recording{'s' * (recordings != 1)}",
            FEWEST_RECORDINGS,
            recording_interval(truth, predicted, recording, present),
        ),
    ):
        if interval is None:
            yield Uncertainty(source, stage, "declared", f"Not estimable from {units}; it takes {fewest}.")
        else:
            note = f"95% bootstrap interval of the median model's precision over {units}."
            yield Uncertainty(source, stage, "quantified", note, centre, *interval)


def _of_groups(stage: DeclaredFold, rotated: pd.DataFrame) -> Uncertainty:
    source, axis = "choice of held-out group", stage.name.removeprefix("cross_")
    groups = rotated.loc[rotated["axis"] == axis]
    if len(groups) < 2:
        note = "Not measured: other groups may score otherwise. protocol.rotate holds out each in turn."
        return Uncertainty(source, stage.name, "declared", note)
    medians = groups["median"]
    note = (
        f"The medians with each {axis} held out in turn ({len(groups)}); {groups['group'].iloc[0]} is worst."
    )
    return Uncertainty(source, stage.name, "quantified", note, medians.median(), medians.min(), medians.max())


def _of_ageing(stage: str, ageing: pd.DataFrame) -> Iterator[Uncertainty]:
    source, rows = "real change over time", ageing.loc[ageing["trained_under"] == stage]
    bounded = rows.loc[rows["real_change_bound"].notna() & ~rows["all_rows"].astype(bool)]
    if len(bounded):
        worst = bounded.loc[bounded["real_change_bound"].idxmax()]
        note = f"Boundary plus residual at its largest, in campaign {worst['campaign']}."
        if left_out := len(rows) - len(bounded):
            note += f" {left_out} of {len(rows)} campaigns give no bound."
        yield Uncertainty(source, stage, "bounded", note, high=max(0.0, worst["real_change_bound"]))
    elif len(rows):
        note = "No bound: the loss could not be decomposed, or known groups had to be scored."
        yield Uncertainty(source, stage, "declared", note)


def decompose_scorings(
    before: Scoring, after: Scoring, tolerated: Groups | None, all_rows: bool
) -> Decomposition:
    """`decompose`, for one model's stored scorings. `all_rows`: known groups were scored later too."""
    found = decompose(before.confusion, after.confusion, after.about.present, tolerated or None)
    return replace(found, notes=(ALL_ROWS,) if all_rows else ())


def decompose_ensembles(candidate: Candidate, most: int | None = None) -> pd.DataFrame:
    """A row for each later campaign and stage, with the mean terms of its first `most` models.

    Means, because medians of the terms would not sum to the loss.
    """
    snapshot, tolerated = candidate.snapshot, candidate.declaration.tolerated

    @cache
    def before(run_id: str) -> Scoring:
        return replace(snapshot.scoring(run_id, HELDOUT), arrays={})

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
