"""The uncertainty budget: a row for each source, each quantified, bounded or declared."""

import math
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from .candidate import Candidate
from .errors import AnalysisError, StoreError
from .intervals import bootstrap_interval
from .measures import measures
from .rotation import rotated_scores, rotation_spread
from .store import format as fmt
from .store.declaration import DeclaredStage
from .store.scoring import Scoring

FEWEST_RECORDINGS = 5
_DECLARED = {
    "label timing": "Labels are taken as given. Windows near a change of class may carry the wrong one.",
    "sensor calibration": "Channels are taken as recorded. Bias and gain show only between held-out devices.",
}


@dataclass(frozen=True)
class Uncertainty:
    source: str
    stage: str | None
    kind: Literal["quantified", "bounded", "declared"]
    note: str
    centre: float = math.nan
    low: float = math.nan
    high: float = math.nan


def class_interval(
    confusion: pd.DataFrame | ArrayLike, present: Collection[Any] | None = None
) -> tuple[float, float] | None:
    """The bootstrap of `precision_present` over the present classes. None with fewer than two."""
    measures(confusion, present)  # refuses what is no confusion matrix
    frame = pd.DataFrame(confusion)
    square = frame.reindex(frame.columns, fill_value=0).to_numpy(dtype=float)
    precision = np.diag(square) / np.maximum(frame.to_numpy(dtype=float).sum(axis=0), np.finfo(float).tiny)
    if present is None:
        here = square.sum(axis=1) > 0
    else:
        given = np.array(list(present))
        here = given if given.dtype == bool else frame.columns.isin(list(present))
    each = precision[here]
    return bootstrap_interval(len(each), lambda picks: each[picks].mean(axis=1))


def recording_interval(
    truth: ArrayLike, predicted: ArrayLike, recording: ArrayLike, present: Collection[Any] | None = None
) -> tuple[float, float] | None:
    """The bootstrap of `precision_present` over whole recordings, from [windows] of each. None below five.

    A class whose recordings a draw leaves out is absent from that draw, and not wrong in it.
    """
    truth, predicted, recording = np.asarray(truth), np.asarray(predicted), np.asarray(recording)
    if not truth.shape == predicted.shape == recording.shape or truth.ndim != 1:
        raise AnalysisError("`truth`, `predicted` and `recording` must each hold one value for each window.")
    units, names = pd.factorize(recording)
    if (count := len(names)) < FEWEST_RECORDINGS:
        return None
    classes = pd.Index(np.unique(truth) if present is None else list(present))

    def tally(labels: NDArray[Any], which: Any = True) -> NDArray[np.float32]:
        codes = classes.get_indexer(pd.Index(labels))
        cells = (units * len(classes) + codes)[(codes >= 0) & which]
        return np.bincount(cells, minlength=count * len(classes)).reshape(count, -1).astype(np.float32)

    hits, answers, truths = tally(predicted, truth == predicted), tally(predicted), tally(truth)
    windowless = truths.sum(axis=0) == 0  # these count 0 in every draw, as they do in the measure

    def precision(picks: NDArray[np.int64]) -> NDArray[Any]:
        cells = (picks + count * np.arange(len(picks))[:, None]).ravel()
        weights = np.bincount(cells, minlength=picks.size).reshape(picks.shape).astype(np.float32)
        here = (weights @ truths > 0) | windowless
        each = (weights @ hits) / np.maximum(weights @ answers, 1)
        return each.sum(axis=1) / np.where(here.any(axis=1), here.sum(axis=1), np.nan)

    return bootstrap_interval(count, precision)


def uncertainty_budget(candidate: Candidate, ageing: pd.DataFrame) -> pd.DataFrame:
    """`low` and `high` are scores around `centre`, except in a bounded row, where `high` is a loss."""
    declaration, rotated = candidate.declaration, rotation_spread(rotated_scores(candidate))
    rows: list[Uncertainty] = []
    for stage in declaration.structural:
        rows += [_of_training(candidate, stage.name), *_of_scored_data(candidate, stage.name)]
        rows += [_of_groups(stage, rotated), *_of_ageing(stage.name, ageing)]
        couplings = [note.removeprefix("Coupling:") for note in stage.notes if note.startswith("Coupling:")]
        rows += [Uncertainty("coupling", stage.name, "declared", note.strip()) for note in couplings]
    declared = {**_DECLARED, **declaration.uncertainties}
    rows += [Uncertainty(source, None, "declared", note) for source, note in declared.items()]
    frame = pd.DataFrame([asdict(row) for row in rows])
    frame["half_width"] = (frame["high"] - frame["low"]) / 2
    return frame.loc[:, ["source", "stage", "kind", "centre", "low", "high", "half_width", "note"]]


def _of_training(candidate: Candidate, stage: str) -> Uncertainty:
    source, scores = "training randomness", candidate.models(stage).values(candidate.measure) or []
    if len(scores) < 2:
        return Uncertainty(source, stage, "declared", "Not estimable: it takes two repeats.")
    note = f"The 5% to 95% quantiles of {len(scores)} trainings."
    return Uncertainty(source, stage, "quantified", note, *np.quantile(scores, [0.5, 0.05, 0.95]))


def _of_scored_data(candidate: Candidate, stage: str) -> list[Uncertainty]:
    run, why = candidate.median_model(stage), "no model has finished."
    if candidate.declaration.imported:
        why = "imported runs have no predictions."
    elif run is not None:
        try:
            return list(_of_scoring(candidate.snapshot.scoring(run.run_id, fmt.HELDOUT), stage))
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


def _of_groups(stage: DeclaredStage, rotated: pd.DataFrame) -> Uncertainty:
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
