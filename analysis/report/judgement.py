"""The opening, and the sections that show the candidate's ensembles."""

from collections import Counter, defaultdict
from typing import Any

from .. import plots
from ..errors import AnalysisError
from ..sites import side_by_side, study_names
from ..verdict import StageVerdict
from .evidence import Evidence, standing


def opening(evidence: Evidence) -> dict[str, Any]:
    verdict = evidence.verdict
    deciding = [stage for stage in evidence.shown if stage.status == verdict.status]
    notes = {
        stage.title: [note for note in stage.notes if note not in stage.reasons] for stage in evidence.shown
    }
    return {
        "weakest": min(deciding, key=standing, default=None),
        "tally": Counter(stage.status for stage in verdict.stages),
        "reasons": _by_note({stage.title: list(stage.reasons) for stage in [*deciding, *evidence.shown]}),
        "notes": _by_note(notes),
        "not_run": _by_note({stage: [reason] for stage, reason in verdict.not_run.items()}),
    }


def descent(evidence: Evidence) -> dict[str, Any]:
    steps = evidence.descent
    if steps.empty:
        raise AnalysisError(_why_no_run(evidence))
    return {"plot": plots.descent(steps, evidence.measure), "steps": steps.loc[steps["campaign"].isna()]}


def ensembles(evidence: Evidence) -> dict[str, Any]:
    return {"plot": plots.ensembles(_scored(evidence))}


def risk(evidence: Evidence) -> dict[str, Any]:
    return {"stages": _scored(evidence)}


def beside(evidence: Evidence) -> dict[str, Any]:
    assert evidence.beside is not None
    studies = (evidence.study, evidence.beside)
    table = side_by_side(*studies)
    verdicts = dict(zip(study_names(*studies), (study.verdict() for study in studies), strict=True))
    later = table.loc[table["campaign"].notna()].groupby(["study", "trained_under"]).tail(1)
    shown = table.loc[table["campaign"].isna() | table.index.isin(later.index)]
    return {
        "plot": plots.sites(table),
        "table": shown.sort_values("stage", kind="stable"),
        "verdicts": verdicts,
    }


def _scored(evidence: Evidence) -> list[StageVerdict]:
    if not (stages := [stage for stage in evidence.shown if stage.n]):
        raise AnalysisError(_why_no_run(evidence))
    return stages


def _why_no_run(evidence: Evidence) -> str:
    if evidence.declaration.candidate is None:
        return "The screening has not yet chosen a candidate."
    return "No repeat of the candidate has finished."


def _by_note(notes: dict[str, list[str]]) -> dict[str, list[str]]:
    """Each note once, with the ensembles that it concerns."""
    places = defaultdict(list)
    for title, found in notes.items():
        for note in found:
            places[note].append(title)
    return places
