"""The confusion matrices, with the classes that go wrong most: a matrix of 95 cannot be read cell by cell."""

from typing import Any

import numpy as np
import pandas as pd

from .. import plots
from ..errors import AnalysisError
from ..store import format as fmt
from ..store.scoring import Scoring
from .evidence import Evidence

_WEAKEST = 6


def confusion(evidence: Evidence) -> dict[str, Any]:
    declaration, snapshot = evidence.declaration, evidence.study.snapshot()
    if declaration.imported:
        raise AnalysisError("Imported runs bring scores, but no predictions to count.")
    models = {stage.name: evidence.candidate.median_model(stage.name) for stage in declaration.structural}
    wanted = [(stage, run, fmt.HELDOUT) for stage, run in models.items() if run is not None]
    if not wanted:
        raise AnalysisError("No run of the candidate has finished in a structural stage.")
    stage, run, _ = wanted[-1]
    wanted += [
        (f"{fmt.CROSS_TIME} {later.campaign} ({stage})", run, later.key)
        for later in declaration.campaigns
        if later.trained_under == stage and fmt.SCORING_TAG + later.key in run.tags
    ][-1:]
    return {
        "matrices": [
            _matrix(title, run.run_id, snapshot.scoring(run.run_id, key)) for title, run, key in wanted
        ]
    }


def _matrix(title: str, run_id: str, scoring: Scoring) -> dict[str, Any]:
    return {
        "title": title,
        "run_id": run_id,
        "plot": plots.confusion(scoring.confusion),
        "measures": scoring.measures(),
        "windows": int(scoring.counts.sum()),
        "about": scoring.about,
        "weakest": _weakest(scoring),
    }


def _weakest(scoring: Scoring) -> pd.DataFrame:
    trained, counts = scoring.about.trained, scoring.counts
    hits, windows = np.diag(counts), counts.sum(axis=1)[: len(trained)]
    wrong = counts[: len(trained)] - np.diag(hits)
    table = pd.DataFrame(
        {
            "name": trained,
            "windows": windows,
            "precision": hits / np.maximum(counts.sum(axis=0), 1),
            "recall": hits / np.maximum(windows, 1),
            "taken_for": np.array(trained, dtype=object)[wrong.argmax(axis=1)],
            "share": wrong.max(axis=1) / np.maximum(windows, 1),
        }
    )
    present = table.loc[table["name"].isin(scoring.about.present)]
    return present.loc[present[["precision", "recall"]].min(axis=1).nsmallest(_WEAKEST).index]
