"""Which runs enter a figure across configurations, and their scores side by side.

A table of runs needs `config_hash`, `stage` and the measure. The other columns of `Study.runs` are heeded
where they are there.
"""

import json
from typing import Any

import pandas as pd

from ..errors import AnalysisError
from ..tables import COLUMNS, HELDOUT, RANDOM

BINDING = "precision_present"
FEATURES = ("features.name", "features", "feature_set")  # the last two as imported tables name it
NEGATIVE_CONTROL = "magnitude"


def comparable(runs: pd.DataFrame, measure: str = BINDING, scored_on: str | None = HELDOUT) -> pd.DataFrame:
    """The scored screening runs and repeats that were not pruned. `scored_on=None` keeps every scoring."""
    if missing := [name for name in ("config_hash", "stage", measure) if name not in runs]:
        raise AnalysisError(f"The table of runs lacks the column {', '.join(missing)}.")
    keep = runs[measure].notna()
    if "scored_on" in runs and scored_on is not None:
        keep &= runs["scored_on"] == scored_on
    if "outcome" in runs:
        keep &= runs["outcome"] != "pruned"
    if "role" in runs:
        keep &= runs["role"].isin(["screening", "repeat"])
    rows = runs.loc[keep]
    if "data" in rows and len(rows["data"].unique()) > 1:
        raise AnalysisError("These runs were trained on different data. Keep those with one value of `data`.")
    if "split" in rows and scored_on is not None and rows.groupby("stage")["split"].nunique().max() > 1:
        raise AnalysisError("These runs have several splits in one stage. Keep one `split` for each stage.")
    return rows


def matched_scores(
    rows: pd.DataFrame, measure: str = BINDING, stages: list[str] | None = None
) -> pd.DataFrame:
    """[configuration, stage]: the median of each one's `comparable` rows, NaN where it has none."""
    medians: Any = rows.groupby(["config_hash", "stage"])[measure].median()
    found = sorted(rows["stage"].unique(), key=lambda stage: stage != RANDOM)
    return medians.unstack("stage").reindex(columns=stages or found).astype(float)


def hyperparameters(rows: pd.DataFrame) -> pd.DataFrame:
    """[configuration, key]: the values that differ between the configurations. Lists become text."""
    first = rows.drop_duplicates("config_hash").set_index("config_hash")
    values = first.drop(columns=[name for name in COLUMNS if name in first])
    for name in values.columns[values.dtypes == "object"]:
        values[name] = values[name].map(
            lambda v: json.dumps(v, ensure_ascii=False, sort_keys=True) if isinstance(v, list | dict) else v
        )
    return values.loc[:, values.nunique(dropna=False) > 1]


def feature_column(rows: pd.DataFrame) -> str:
    spellings = {str(name).lower().replace(" ", "_"): str(name) for name in rows.columns}
    return next((spellings[name] for name in FEATURES if name in spellings), FEATURES[0])


def by_configuration(rows: pd.DataFrame, column: str, index: pd.Index) -> pd.Series:
    """Each configuration's first value in the column; NaN where there is none."""
    if column not in rows:
        return pd.Series(float("nan"), index=index)
    known: Any = rows[["config_hash", column]]
    return known.dropna().drop_duplicates("config_hash").set_index("config_hash")[column].reindex(index)
