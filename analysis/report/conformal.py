"""The sections on prediction sets. A study shows those that it has runs for."""

from typing import Any

from ..conformal.declaration import conformal_declarations, staged_key
from ..conformal.section import strategies
from ..errors import AnalysisError
from ..store import format as fmt
from ..study import Study
from .evidence import Evidence

TITLE = "Prediction sets across users"


def has_strategies(study: Study) -> bool:
    return bool(conformal_declarations(study.snapshot()))


def has_stages(study: Study) -> bool:
    tag = fmt.SCORING_TAG + staged_key("test")
    return any(tag in run.tags for run in study.snapshot().trainings.values())


def users(evidence: Evidence) -> dict[str, Any]:
    return strategies(evidence.study)


def stages(evidence: Evidence) -> dict[str, Any]:
    table = evidence.study.stage_sets()
    if table.empty:
        raise AnalysisError(
            "This candidate is not scored for prediction sets. conformal.staged=true does it."
        )
    return {"table": table}


def alone(study: Study) -> dict[str, Any]:
    """For the page of a study without stages."""
    declared = list(conformal_declarations(study.snapshot()).values())[-1]
    opening = {"name": study.name, "title": TITLE, "declared": declared}
    try:
        return opening | strategies(study) | {"why": None}
    except AnalysisError as error:
        return opening | {"why": str(error)}
