"""The sections on what the candidate gets wrong: why, confusion matrices, and activity records."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .. import plots
from ..errors import AnalysisError
from ..store import ScoredData, Scoring, StoredRun, segment_scores
from ..study import Study
from ..tables import CROSS_TIME, DEVELOPMENT, HELDOUT
from ..verdict import binding_measure
from .evidence import Evidence

_WEAKEST = 6
_EXPLANATIONS_DRAWN = 2
_RECORDINGS_DRAWN = 8


def why(evidence: Evidence) -> dict[str, Any]:
    if evidence.declaration.imported:
        raise AnalysisError("Imported runs bring scores, but no predictions or signals to look into.")
    return {
        "explanations": [
            (one, plots.signals(one.signals), plots.windows(one.worst) if len(one.worst) else None)
            if len(one.signals) and place < _EXPLANATIONS_DRAWN
            else (one, None, None)
            for place, one in enumerate(evidence.study.why(evidence.verdict))
        ]
    }


def confusion(evidence: Evidence) -> dict[str, Any]:
    declaration, snapshot = evidence.declaration, evidence.study.snapshot()
    if declaration.imported:
        raise AnalysisError("Imported runs bring scores, but no predictions to count.")
    candidate = evidence.candidate
    models = {
        stage.name: [run for one in candidate.folds(stage.name) if (run := one.median(candidate.measure))]
        for stage in declaration.structural
    }
    wanted = [(stage, runs, HELDOUT) for stage, runs in models.items() if runs]
    if not wanted:
        raise AnalysisError("No training of the candidate has been scored on held-out groups yet.")
    stage, runs, _ = wanted[-1]
    wanted += [
        (f"{CROSS_TIME} {later.campaign} ({stage})", runs, later.key)
        for later in declaration.campaigns
        if later.trained_under == stage and runs[0].has(later.key)
    ][-1:]
    return {
        "matrices": [
            _matrix(title, runs, _added([snapshot.scoring(run.run_id, key) for run in runs]))
            for title, runs, key in wanted
        ]
    }


def _added(scorings: Sequence[Scoring]) -> Scoring:
    """One matrix for all of them, by the classes' names: folds need not have trained on the same."""
    if len(scorings) == 1:
        return scorings[0]
    total: Any = pd.concat([one.confusion for one in scorings]).groupby(level=0, sort=False).sum()
    trained, seen = tuple(total.columns), total.sum(axis=1) > 0
    unknown = tuple(name for name in total.index if name not in trained)
    present = tuple(name for name in trained if seen[name])
    about = ScoredData(scored_on=HELDOUT, trained=trained, present=present, unknown=unknown)
    return Scoring(about, total.loc[[*trained, *unknown]].to_numpy(dtype=np.int64), {})


def _matrix(title: str, runs: Sequence[StoredRun], scoring: Scoring) -> dict[str, Any]:
    return {
        "title": title,
        "runs": runs,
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


def has_records(study: Study) -> bool:
    return binding_measure(study.declaration) == "segment_f1"


def activity(evidence: Evidence) -> dict[str, Any]:
    """Of the median member of the last stage."""
    stage = evidence.declaration.structural[-1]
    if (run := evidence.candidate.median_model(stage.name)) is None:
        raise AnalysisError("No ensemble has been trained yet.")
    run_id = run.run_id
    scorings = {name: evidence.study.scoring(run_id, name) for name in (HELDOUT, DEVELOPMENT)}
    scores = {name: segment_scores(scoring) for name, scoring in scorings.items()}
    plot = plots.timeline(scores[HELDOUT].records, _RECORDINGS_DRAWN)
    return {"stage": stage, "scores": scores, "decoder": scorings[HELDOUT].about.decoder, "plot": plot}
