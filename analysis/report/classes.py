"""The sections on what the candidate gets wrong: classes, matrices, errors and activity records."""

from typing import Any

import numpy as np
import pandas as pd

from .. import plots
from ..errors import AnalysisError
from ..measures import ERRORS
from ..store import Scoring, added, segment_scores
from ..study import Study
from ..tables import DEVELOPMENT, HELDOUT
from ..verdict import binding_measure
from ..why import agreements
from .evidence import Evidence

_WEAKEST = 6
_MOST_TABLED = 8  # classes, whose counts fit across a phone
_RECORDINGS_DRAWN = 8


def class_table(evidence: Evidence) -> dict[str, Any]:
    claim = evidence.verdict.detailed
    if claim is None or not claim.class_rows():
        raise AnalysisError("No claim over people has classes.")
    return {"claim": claim, "rows": sorted(claim.class_rows(), key=lambda row: row.mean_recall)}


def confusion(evidence: Evidence) -> dict[str, Any]:
    if evidence.declaration.scores_only:
        raise AnalysisError("Imported runs bring scores, but no predictions to count.")
    candidate = evidence.candidate
    claims = evidence.worst_first
    worst_later = next((claim for claim in claims if claim.campaign is not None), None)
    matrices = []
    for claim in (claim for claim in claims if claim.campaign is None or claim is worst_later):
        ensembles = candidate.claims[evidence.place(claim)].members(candidate.snapshot)
        medians = [(members, run) for members in ensembles if (run := members.median(candidate.measure))]
        if medians:
            total = added([members.scoring(run) for members, run in medians])
            matrices.append({"claim": claim, "runs": [run for _, run in medians], **matrix_of(total)})
    if not matrices:
        raise AnalysisError("No training of the candidate has been scored on held-out groups yet.")
    return {"matrices": matrices}


def agreement(evidence: Evidence) -> dict[str, Any]:
    name = evidence.declaration.candidate_values.get("data.columns.target", "target")
    titles = [claim.title for claim in evidence.worst_first]
    shown = [
        {
            "title": title,
            "agreement": limits,
            "scatter": plots.predicted_against_true(answers, name),
            "differences": plots.bland_altman(answers, limits, name),
        }
        for title, answers, limits in agreements(evidence.candidate)
        if title in titles
    ]
    if not shown:
        raise AnalysisError("No training of the candidate has been scored on held-out groups yet.")
    return {"shown": sorted(shown, key=lambda part: titles.index(part["title"]))}


def has_target(study: Study) -> bool:
    return binding_measure(study.declaration) in ERRORS


def has_classes(study: Study) -> bool:
    return not has_target(study)


def matrix_of(scoring: Scoring, drawn: bool = True) -> dict[str, Any]:
    """With few classes it is a table. With more it is a picture, if it is to be `drawn`."""
    fits = len(scoring.counts) <= _MOST_TABLED
    return {
        "counts": scoring.confusion if fits else None,
        "plot": plots.confusion(scoring.confusion) if drawn and not fits else None,
        "measures": scoring.window_measures(),
        "windows": int(scoring.counts.sum()),
        "about": scoring.about,
        "weakest": _weakest(scoring),
    }


def _weakest(scoring: Scoring) -> pd.DataFrame:
    trained, counts = scoring.about.trained, scoring.counts
    hits = np.diag(counts)
    windows = counts.sum(axis=1)[: len(trained)] + scoring.unanswered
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
