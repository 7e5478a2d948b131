"""The sections on what the candidate gets wrong: why, confusion matrices, and activity records."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .. import plots
from ..errors import AnalysisError
from ..measures import ERRORS
from ..store import Scoring, StoredRun, added, segment_scores
from ..study import Study
from ..tables import DEVELOPMENT, HELDOUT
from ..verdict import binding_measure
from ..why import agreements
from .evidence import Evidence

_WEAKEST = 6
_EXPLANATIONS_DRAWN = 2
_RECORDINGS_DRAWN = 8


def why(evidence: Evidence) -> dict[str, Any]:
    if evidence.declaration.scores_only:
        raise AnalysisError("Imported runs bring scores, but no predictions or signals to look into.")
    explanations = []
    for place, explanation in enumerate(evidence.study.why(evidence.verdict)):
        signals = windows = None
        if place < _EXPLANATIONS_DRAWN and "held out" in explanation.signals.to_numpy():
            signals = plots.signals(explanation.signals)
        if place < _EXPLANATIONS_DRAWN and evidence.draws_windows and len(explanation.worst):
            windows = plots.windows(explanation.worst)
        explanations.append((explanation, signals, windows))
    return {"explanations": explanations}


def confusion(evidence: Evidence) -> dict[str, Any]:
    if evidence.declaration.scores_only:
        raise AnalysisError("Imported runs bring scores, but no predictions to count.")
    candidate = evidence.candidate
    steps = [
        step for step in candidate.steps if step.rule and any(members.runs for members in step.ensembles)
    ]
    wanted = [step for step in steps if step.campaign is None]
    if not wanted:
        raise AnalysisError("No training of the candidate has been scored on held-out groups yet.")
    wanted += [step for step in steps if step.campaign is not None and step.stage == wanted[-1].stage][-1:]
    matrices = []
    for step in wanted:
        medians = [(members, run) for members in step.ensembles if (run := members.median(candidate.measure))]
        total = added([members.scoring(run) for members, run in medians])
        matrices.append(_matrix(step.title, [run for _, run in medians], total))
    return {"matrices": matrices}


def agreement(evidence: Evidence) -> dict[str, Any]:
    name = evidence.declaration.candidate_values.get("data.columns.target", "target")
    titles = {claim.title for claim in evidence.shown}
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
    return {"shown": shown}


def has_target(study: Study) -> bool:
    return binding_measure(study.declaration) in ERRORS


def has_classes(study: Study) -> bool:
    return not has_target(study)


def _matrix(title: str, runs: Sequence[StoredRun], scoring: Scoring) -> dict[str, Any]:
    return {
        "title": title,
        "runs": runs,
        "plot": plots.confusion(scoring.confusion),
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
