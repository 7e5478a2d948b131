"""The report's section on activity records."""

from typing import Any

from ..errors import AnalysisError
from ..matched import binding_measure
from ..segments.stored import segment_scores
from ..segments.timeline import timeline
from ..store import format as fmt
from ..study import Study
from .evidence import Evidence

_RECORDINGS_DRAWN = 8


def applies(study: Study) -> bool:
    return binding_measure(study.declaration) == "segment_f1"


def activity(evidence: Evidence) -> dict[str, Any]:
    """Of the median member of the last stage."""
    stages = [stage for stage in evidence.verdict.stages if stage.campaign is None and stage.n]
    if not stages:
        raise AnalysisError("No ensemble has been trained yet.")
    stage = stages[-1]
    run_id = sorted(zip(stage.scores, stage.run_ids, strict=True))[(stage.n - 1) // 2][1]
    scorings = {name: evidence.study.scoring(run_id, name) for name in (fmt.HELDOUT, fmt.DEVELOPMENT)}
    scores = {name: segment_scores(scoring) for name, scoring in scorings.items()}
    plot = timeline(scores[fmt.HELDOUT].records, _RECORDINGS_DRAWN)
    return {"stage": stage, "scores": scores, "decoder": scorings[fmt.HELDOUT].about.decoder, "plot": plot}
