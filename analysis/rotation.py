"""The candidate with each group held out in turn: is it the person, or the training?"""

import math
from typing import Any

import numpy as np
import pandas as pd

from .candidate import Candidate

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


def rotation_spread(scores: pd.DataFrame) -> pd.DataFrame:
    """From a row for each run (`axis`, `group`, `score`) to a row for each group, the worst of an axis first.

    `between_groups` is the standard deviation of the axis's group medians, and `between_trainings` the
    pooled one within its groups. The first includes what is left of the second in a median of n runs.
    """
    found = []
    for axis, part in scores.groupby("axis", sort=False):
        each: Any = part.groupby("group")["score"].agg(["count", "median", "min", "max", "var"])
        each = each.sort_values("median", kind="stable")
        freedom = each["count"] - 1
        within = math.sqrt((each["var"] * freedom).sum() / freedom.sum()) if freedom.any() else math.nan
        between = float(np.std(each["median"], ddof=1)) if len(each) > 1 else math.nan
        found += [
            (axis, group, n, median, lowest, highest, place == 0, between, within)
            for place, (group, n, median, lowest, highest, _) in enumerate(each.itertuples())
        ]
    return pd.DataFrame(found, columns=pd.Index(_COLUMNS))


def rotated_scores(candidate: Candidate) -> pd.DataFrame:
    declared = set(candidate.declaration.rotations)
    found = [
        (run.tags["rotated_axis"], run.tags["rotated_group"], run.metrics[candidate.measure])
        for run in candidate.runs
        if run.tags["run_key"] in declared and candidate.measure in run.metrics
    ]
    return pd.DataFrame(found, columns=pd.Index(["axis", "group", "score"]))
