"""What a score's uncertainty comes from, and what a study costs."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ..errors import AnalysisError
from ..measures import measures
from ..tables import RANDOM
from .tests import Interval, bootstrap_interval

FEWEST_RECORDINGS = 5
_COLUMNS = (
    "axis",
    "group",
    "n",
    "median",
    "lowest",
    "highest",
    "worst",
    "between_groups",
    "between_trainings",
)
SIZES = (10, 30, 59)


def class_interval(confusion: pd.DataFrame | ArrayLike, present: Collection[Any] | None = None) -> Interval:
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
) -> Interval:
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


def rotation_spread(scores: pd.DataFrame, lower_is_better: bool = False) -> pd.DataFrame:
    """From a row for each run (`axis`, `group`, `score`) to a row for each group, the worst of an axis first.

    `between_groups` is the standard deviation of the axis's group medians, and `between_trainings` the
    pooled one within its groups. The first includes what is left of the second in a median of n runs.
    """
    rows = []
    for axis, part in scores.groupby("axis", sort=False):
        each: Any = part.groupby("group")["score"].agg(["count", "median", "min", "max", "var"])
        each = each.sort_values("median", ascending=not lower_is_better, kind="stable")
        freedom = each["count"] - 1
        within = math.sqrt((each["var"] * freedom).sum() / freedom.sum()) if freedom.any() else math.nan
        between = float(np.std(each["median"], ddof=1)) if len(each) > 1 else math.nan
        rows += [
            (axis, group, n, median, lowest, highest, place == 0, between, within)
            for place, (group, n, median, lowest, highest, _) in enumerate(each.itertuples())
        ]
    return pd.DataFrame(rows, columns=pd.Index(_COLUMNS))


def device_hours(runs: int, seconds: float) -> float:
    """What so many runs of this length take together.

    >>> round(device_hours(59, 1342), 1)
    22.0
    """
    return runs * seconds / 3600


def compute_cost(runs: pd.DataFrame, candidate: str | None = None) -> pd.DataFrame:
    """A row for each stage. Every training counts once, pruned and superseded ones too: all were paid for.

    `seconds_each` is the mean of the candidate's repeats, else of its other runs, else of the whole stage.
    """
    trainings = runs.drop_duplicates("run_id") if "run_id" in runs else runs
    trainings = trainings.reindex(columns=["role", "config_hash", "train_seconds"]).assign(
        stage=trainings["trained_under" if "trained_under" in runs else "stage"]
    )
    staged = trainings.loc[~trainings["role"].isin(["conformal", "develop"])]
    rows = []
    for stage, part in staged.groupby("stage", sort=False):
        seconds: Any = part["train_seconds"].astype(float)
        mine = part["config_hash"] == candidate
        means = (seconds[mine & (part["role"] == "repeat")].mean(), seconds[mine].mean(), seconds.mean())
        each = next((mean for mean in means if not math.isnan(mean)), math.nan)
        hours = [math.nan if stage == RANDOM else device_hours(n, each) for n in SIZES]
        rows.append((stage, len(part), seconds.count(), seconds.sum(min_count=1) / 3600, each, *hours))
    columns = ["stage", "runs", "timed", "device_hours", "seconds_each", *(f"hours_{n}" for n in SIZES)]
    return pd.DataFrame(rows, columns=pd.Index(columns))
