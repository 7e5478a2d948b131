"""The section on later campaigns."""

from typing import Any

from .. import plots
from ..ageing import ALL_ROWS, ageing_trend
from ..errors import AnalysisError
from ..store.format import CROSS_TIME
from .evidence import Evidence


def ageing(evidence: Evidence) -> dict[str, Any]:
    declaration, steps = evidence.declaration, evidence.descent
    if declaration.imported:
        raise AnalysisError(
            "Imported runs bring no confusion matrices and no campaigns, so no loss is decomposed."
        )
    if not declaration.campaigns:
        reason = evidence.verdict.not_run.get(CROSS_TIME, "no later campaign").rstrip(".")
        raise AnalysisError(
            f"Ageing is not measured: {reason}. A campaign can be added with trueshift rescore."
        )
    later = steps.loc[steps["campaign"].notna()]
    if later.empty:
        raise AnalysisError("No model of the candidate is scored on a later campaign yet.")
    terms, last = evidence.ageing, later["campaign"].iloc[-1]
    if len(terms) > 12:  # many campaigns: the strictest stage stands for the others
        terms = terms.loc[terms["trained_under"] == later["trained_under"].iloc[-1]]
    # From the matrices, since the adjacency may have been declared after the runs were scored.
    later = later.merge(evidence.ageing[["campaign", "trained_under", "precision_neighbour"]], how="left")
    judged = {(one.campaign, one.trained_under): one for one in evidence.verdict.stages}
    return {
        "trend_plot": plots.trend(steps, evidence.measure),
        "trend": ageing_trend(steps),
        "later": later.loc[later["trained_under"] != "random"] if len(later) > 12 else later,
        "judged": judged,
        "terms": terms,
        "terms_plot": plots.decomposition(terms) if len(terms.dropna(subset="residual")) else None,
        "all_rows": ALL_ROWS if later["all_rows"].any() else None,
        "last": last,
        "by_stage": evidence.study.ageing_by_stage(last),
    }
