"""The first screen, which is the whole answer, and the list of what limits it."""

from collections import defaultdict
from typing import Any

from .. import plots
from ..errors import AnalysisError
from ..store import finding_lines, note_texts
from ..verdict import by_kind
from .evidence import Evidence

_NAMED_SETTINGS = ("model._target_", "features.name", "window.length", "train.adapt")


def opening(evidence: Evidence) -> dict[str, Any]:
    verdict = evidence.verdict
    deciding = verdict.deciding
    values = evidence.declaration.candidate_values
    scored = deciding and any(cell.scores for cell in deciding.cells)
    return {
        "chart": plots.claims([deciding]) if scored else None,
        "kinds": list(by_kind(evidence.worst_first).values()),
        "told": finding_lines(verdict.findings),
        "obstacles": verdict.reasons_of(deciding) if deciding and verdict.status != "pass" else [],
        "settings": {key: values[key] for key in _NAMED_SETTINGS if values.get(key) is not None},
        "whom": list(dict.fromkeys(claim.whom for claim in verdict.claims if claim.campaign is None)),
        "rule": verdict.rule,
        "measure": deciding.measure if deciding else evidence.measure,
    }


def limits(evidence: Evidence) -> dict[str, Any]:
    verdict = evidence.verdict
    claims = evidence.worst_first
    found = {
        "reasons": _by_note({claim.title: verdict.reasons_of(claim) for claim in claims}),
        "own": note_texts(finding for finding in verdict.findings if finding.stage is None),
        "notes": _by_note({claim.title: note_texts(claim.findings) for claim in claims}),
        "not_run": _by_note({stage: [reason] for stage, reason in verdict.not_run.items()}),
    }
    if not any(found.values()):
        raise AnalysisError("Nothing is noted.")
    return found


def _by_note(notes: dict[str, list[str]]) -> dict[str, list[str]]:
    """Each note once, with the claims that it concerns."""
    places = defaultdict(list)
    for title, found in notes.items():
        for note in found:
            places[note].append(title)
    return places
