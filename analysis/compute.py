"""What a study cost, and what its ensembles would cost at other sizes."""

import math
from typing import Any

import pandas as pd

from .store.format import RANDOM

SIZES = (10, 30, 59)


def device_hours(runs: int, seconds: float) -> float:
    """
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
    found = []
    for stage, part in trainings.loc[trainings["role"] != "conformal"].groupby("stage", sort=False):
        seconds: Any = part["train_seconds"].astype(float)
        mine = part["config_hash"] == candidate
        means = (seconds[mine & (part["role"] == "repeat")].mean(), seconds[mine].mean(), seconds.mean())
        each = next((mean for mean in means if not math.isnan(mean)), math.nan)
        hours = [math.nan if stage == RANDOM else device_hours(n, each) for n in SIZES]
        found.append((stage, len(part), seconds.count(), seconds.sum(min_count=1) / 3600, each, *hours))
    columns = ["stage", "runs", "timed", "device_hours", "seconds_each", *(f"hours_{n}" for n in SIZES)]
    return pd.DataFrame(found, columns=pd.Index(columns))
