"""The uncertainty budget: a row for each source, each quantified, bounded or declared."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache
from itertools import zip_longest
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..errors import StoreError
from ..measures import ERRORS
from ..stats import (
    FEWEST_RECORDINGS,
    TERMS,
    Decomposition,
    bootstrap_interval,
    class_interval,
    decompose,
    recording_interval,
    rotation_spread,
)
from ..store import DeclaredFold, Groups, Scoring
from ..tables import HELDOUT
from .candidate import Candidate, Step, rotated_scores

_DECLARED = {
    "label timing": "Labels are taken as given. Windows near a change of label may carry the wrong one.",
    "sensor calibration": "Channels are taken as recorded. Bias and gain show only between held-out devices.",
}
ALL_ROWS = (
    "This campaign has no rows of unseen groups, so all its rows were scored, those of known groups too. "
    "That can hide a loss, and boundary plus residual is then no bound on it."
)
_FIGURES = ("before", "after", "loss", *TERMS, "real_change_bound", "precision_neighbour")


@dataclass(frozen=True)
class Uncertainty:
    """One row of the budget."""

    source: str
    stage: str | None
    kind: Literal["quantified", "bounded", "declared"]
    note: str
    centre: float = math.nan
    low: float = math.nan
    high: float = math.nan


def uncertainty_budget(candidate: Candidate, ageing: pd.DataFrame) -> pd.DataFrame:
    """`low` and `high` are scores around `centre`, except in a bounded row, where `high` is a loss."""
    declaration = candidate.declaration
    rotated = rotation_spread(rotated_scores(candidate), candidate.measure in ERRORS)
    rows: list[Uncertainty] = []
    for stage in declaration.structural:
        rows.append(_of_training(candidate, stage.name))
        rows += _of_scored_data(candidate, stage.name)
        rows.append(_of_groups(stage, rotated))
        rows += _of_ageing(stage.name, ageing)
        couplings = [finding.text for finding in stage.findings if finding.code in ("coupling", "same_walk")]
        rows += [Uncertainty("coupling", stage.name, "declared", note) for note in couplings]
    declared = {**_DECLARED, **declaration.uncertainties}
    rows += [Uncertainty(source, None, "declared", note) for source, note in declared.items()]
    frame = pd.DataFrame([asdict(row) for row in rows])
    frame["half_width"] = (frame["high"] - frame["low"]) / 2
    return frame.loc[:, ["source", "stage", "kind", "centre", "low", "high", "half_width", "note"]]


def _of_training(candidate: Candidate, stage: str) -> Uncertainty:
    source = "training randomness"
    ensembles = (np.array(members.values(candidate.measure)) for members in candidate.folds(stage))
    repeated = [scores for scores in ensembles if len(scores) > 1]
    if not repeated:
        return Uncertainty(source, stage, "declared", "Not estimable: it takes two repeats on one split.")
    centre = np.median([np.median(scores) for scores in repeated])
    centred = np.concatenate([scores + (centre - np.median(scores)) for scores in repeated])
    note = f"The 5% to 95% quantiles of {len(centred)} trainings"
    if len(repeated) > 1:
        note += ", each measured from the median of its own fold"
    return Uncertainty(source, stage, "quantified", f"{note}.", *np.quantile(centred, [0.5, 0.05, 0.95]))


def _of_scored_data(candidate: Candidate, stage: str) -> list[Uncertainty]:
    run = candidate.median_model(stage)
    key = candidate.declaration.judged_key(HELDOUT)
    why = "no model has finished."
    if candidate.declaration.scores_only:
        why = "imported runs have no predictions."
    elif run is not None:
        try:
            return list(_of_scoring(candidate.snapshot.scoring(run.run_id, key), stage))
        except StoreError as error:
            why = str(error)
    sources = ("class composition", "choice of scored recordings")
    return [Uncertainty(source, stage, "declared", f"Not estimable: {why}") for source in sources]


def _of_scoring(scoring: Scoring, stage: str) -> Iterator[Uncertainty]:
    if scoring.about.targets is not None:
        yield _of_errors(scoring, stage)
        return
    centre = scoring.window_measures()["precision_present"]

    def row(source: str, units: str, fewest: int, interval: tuple[float, float] | None) -> Uncertainty:
        if interval is None:
            return Uncertainty(source, stage, "declared", f"Not estimable from {units}; it takes {fewest}.")
        note = f"95% bootstrap interval of the median model's precision over {units}."
        return Uncertainty(source, stage, "quantified", note, centre, *interval)

    present = [scoring.about.trained.index(name) for name in scoring.about.present]
    yield row("class composition", f"{len(present)} classes", 2, class_interval(scoring.counts, present))
    counted = (scoring.arrays["truth"] >= 0) & (scoring.arrays["predicted"] >= 0)
    truth, predicted, recording = (
        scoring.arrays[name][counted] for name in ("truth", "predicted", "recording")
    )
    recordings = len(np.unique(recording))
    units = "1 whole recording" if recordings == 1 else f"{recordings} whole recordings"
    interval = recording_interval(truth, predicted, recording, present)
    yield row("choice of scored recordings", units, FEWEST_RECORDINGS, interval)


def _of_errors(scoring: Scoring, stage: str) -> Uncertainty:
    source = "choice of scored recordings"
    recording = pd.factorize(scoring.arrays["recording"][scoring.arrays["truth"] >= 0])[0]
    sizes, sums = np.bincount(recording), np.bincount(recording, np.abs(scoring.errors()[0]))
    interval = bootstrap_interval(
        len(sizes), lambda picks: sums[picks].sum(axis=1) / sizes[picks].sum(axis=1)
    )
    if interval is None or len(sizes) < FEWEST_RECORDINGS:
        return Uncertainty(source, stage, "declared", f"Not estimable: it takes {FEWEST_RECORDINGS} of them.")
    note = f"95% bootstrap interval of the median model's mae over {len(sizes)} whole recordings."
    return Uncertainty(source, stage, "quantified", note, sums.sum() / sizes.sum(), *interval)


def _of_groups(stage: DeclaredFold, rotated: pd.DataFrame) -> Uncertainty:
    source = "choice of held-out group"
    axis = stage.name.removeprefix("cross_")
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
    source = "real change over time"
    rows = ageing.loc[ageing["trained_under"] == stage]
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
    if before.about.targets is not None:
        early, late = (scoring.measures()["mae"] for scoring in (before, after))
        reason = "not estimable: a target has no classes, so the rise in its mae is not split"
        return Decomposition(before=early, after=late, loss=late - early, reason=reason)
    found = decompose(before.confusion, after.confusion, after.about.present, tolerated or None)
    return replace(found, notes=(ALL_ROWS,) if all_rows else ())


def decompose_ensembles(candidate: Candidate, most: int | None = None) -> pd.DataFrame:
    """A row for each later campaign and stage, with the mean terms of its first `most` models.

    Means, because medians of the terms would not sum to the loss.
    """
    snapshot = candidate.snapshot

    @cache
    def before(run_id: str, is_judged: bool) -> Scoring:
        key = candidate.declaration.judged_key(HELDOUT) if is_judged else HELDOUT  # no other is adapted
        scoring = snapshot.scoring(run_id, key)
        return scoring if scoring.about.targets else replace(scoring, arrays={})  # its matrix is enough

    rows = []
    for step in candidate.steps:
        if step.campaign is None:
            continue
        # Each fold's first model, then each one's second, so that `most` leaves no person out needlessly.
        rounds = zip_longest(*([(members, run) for run in members.runs] for members in step.ensembles))
        models = [model for each_fold in rounds for model in each_fold if model]
        decompositions = [
            decompose_scorings(
                before(run.run_id, members.cell is not None),
                members.scoring(run),
                candidate.declaration.tolerated,
                False,
            )
            for members, run in models[:most]
        ]
        rows.append(_mean_terms(step, decompositions) | {"scored": len(models)})
    columns = ["campaign", "trained_under", "models", "scored", *_FIGURES, "all_rows"]
    frame = pd.DataFrame(rows, columns=pd.Index(columns)).astype(dict.fromkeys(_FIGURES, float))
    return frame.assign(reason=pd.Series([row["reason"] for row in rows], dtype=object))


def _mean_terms(step: Step, decompositions: list[Decomposition]) -> dict[str, Any]:
    row: dict[str, Any] = {"campaign": step.campaign, "trained_under": step.stage, "all_rows": step.all_rows}
    if not decompositions:
        return row | {"models": 0, "reason": "not estimable: no model is scored on this campaign yet"}
    used = [model for model in decompositions if model.reason is None] or decompositions
    means = {name: np.mean([getattr(model, name) for model in used]) for name in _FIGURES}
    return row | means | {"models": len(used), "reason": used[0].reason}
