"""The sections on who falls short, and why: the table of people, and the stages that miss the rule."""

from contextlib import suppress
from typing import Any

from .. import plots
from ..errors import AnalysisError
from ..why import Shortfall, explain_part, scoring_of, short_parts
from .classes import matrix_of
from .evidence import Evidence

_MOST_PEOPLE = 100
_MOST_EXPLAINED = 20  # of the people, the worst first
_MOST_DRAWN = 2  # explanations in a section


def people(evidence: Evidence) -> dict[str, Any]:
    claim = evidence.verdict.detailed
    if claim is None or not any(cell.scores for cell in claim.cells):
        raise AnalysisError("Nobody is scored yet.")
    compared = {part.title for part in short_parts(evidence.verdict)}
    rows = []
    scored_first = sorted(claim.cells, key=lambda cell: not cell.scores)
    for place, cell in enumerate(scored_first[:_MOST_PEOPLE]):
        part = Shortfall(claim.title_of(cell), evidence.place(claim), cell)
        row: dict[str, Any] = {"cell": cell, "matrix": None, "causes": None}
        rows.append(row)
        if not cell.scores or evidence.declaration.scores_only:
            continue
        with suppress(AnalysisError):  # the section on confusion matrices names missing files
            scoring = scoring_of(evidence.candidate, part)
            row["matrix"] = None if scoring.about.targets else matrix_of(scoring, drawn=False)
        if part.title in compared or (place < _MOST_EXPLAINED and not all(cell.cleared)):
            row["causes"] = _causes(evidence, part, part.title in compared, place < _MOST_DRAWN)
    return {"claim": claim, "people": rows}


def why(evidence: Evidence) -> dict[str, Any]:
    """Of all that falls short, but for those in the table of people."""
    verdict = evidence.verdict
    parts = [part for part in short_parts(verdict) if verdict.claims[part.claim] is not verdict.detailed]
    if not parts or evidence.declaration.scores_only:
        raise AnalysisError("Nothing falls short that has predictions to look into.")
    parts.sort(key=lambda part: verdict.claims[part.claim] is not verdict.deciding)
    return {"found": [_causes(evidence, part, True, place < _MOST_DRAWN) for place, part in enumerate(parts)]}


def _causes(evidence: Evidence, part: Shortfall, with_signals: bool, drawn: bool) -> dict[str, Any]:
    explanation = explain_part(evidence.candidate, part, with_signals)
    causes: dict[str, Any] = {"explanation": explanation, "signals": None, "windows": None}
    if drawn and "held out" in explanation.signals.to_numpy():
        causes["signals"] = plots.signals(explanation.signals)
    if drawn and evidence.draws_windows and len(explanation.worst):
        causes["windows"] = plots.windows(explanation.worst)
    return causes
