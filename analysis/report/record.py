"""The sections for the record: cost, provenance, and the figures that bear on the EU AI Act."""

from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from ..errors import AnalysisError, StoreError
from ..store import format as fmt
from ..tables import CROSS_TIME
from .evidence import Evidence


def compute(evidence: Evidence) -> dict[str, Any]:
    table: Any = evidence.study.compute()
    if not table["timed"].sum():
        raise AnalysisError(
            "These runs do not say how long they trained." if len(table) else "No run has finished."
        )
    return {"table": table}


def provenance(evidence: Evidence) -> dict[str, Any]:
    snapshot = evidence.study.snapshot()
    trainings = list(snapshot.trainings.values())
    runs = evidence.candidate.runs
    environment = {}
    with suppress(StoreError):  # the section on confusion matrices names missing files
        environment = snapshot.record(runs[-1].run_id).environment if runs else {}
    started = [
        datetime.fromtimestamp(run.start_time / 1000, UTC)
        for run in (snapshot.stored[0], snapshot.stored[-1])
    ]
    stored = [run for run in snapshot.stored if run.kind == fmt.TRAINING]
    return {
        "number": next(reversed(snapshot.declarations)),
        "started": [f"{moment:%Y-%m-%d %H:%M} UTC" for moment in started],
        "trainings": len(trainings),
        "unfinished": sum(run.run_key not in snapshot.trainings for run in stored),
        "tallies": {
            name: Counter(filter(None, (getattr(run, name) for run in trainings)))
            for name in ("role", "outcome", "engine", "device", "host")
        },
        "environment": environment,
        "campaigns": {later.campaign: later.fingerprint for later in evidence.declaration.campaigns},
    }


def regulation(evidence: Evidence) -> dict[str, Any]:
    claims = evidence.verdict.claims
    later = [claim for claim in claims if claim.campaign is not None or claim.name == CROSS_TIME]
    return {
        "structural": [
            claim for claim in claims if claim not in later and any(cell.scores for cell in claim.cells)
        ],
        "later": later,
    }
