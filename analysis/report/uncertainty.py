"""The sections on what else could move the scores."""

from typing import Any

from .. import plots
from ..budget import uncertainty_budget
from ..errors import AnalysisError
from .evidence import Evidence

_GROUPS = 24  # the worst of each axis are drawn


def rotation(evidence: Evidence) -> dict[str, Any]:
    groups = evidence.study.rotation()
    if groups.empty:
        raise AnalysisError(
            "No group was rotated, so the verdict holds for its held-out groups alone. "
            "protocol.rotate holds out each device or subject in turn."
        )
    drawn = groups.groupby("axis", sort=False).head(_GROUPS)
    return {
        "plot": plots.rotation(drawn),
        "worst": groups.loc[groups["worst"]],
        "counts": groups["axis"].value_counts().to_dict(),
        "left_out": len(groups) - len(drawn),
    }


def budget(evidence: Evidence) -> dict[str, Any]:
    table = uncertainty_budget(evidence.candidate, evidence.ageing)
    return {"table": table, "plot": plots.budget(table) if "quantified" in set(table["kind"]) else None}
