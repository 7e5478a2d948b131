"""The sections on the candidate: its ensembles, their ageing and their uncertainty."""

from typing import Any

from .. import plots
from ..errors import AnalysisError
from ..measures import ERRORS
from ..stats import ageing_trend
from ..study import Study, side_by_side, study_names
from ..tables import LEARNING
from ..verdict import ALL_ROWS, StageVerdict, binding_measure, uncertainty_budget
from .evidence import Evidence

_GROUPS = 24  # the worst of each axis are drawn


def learning(evidence: Evidence) -> dict[str, Any]:
    if (table := evidence.study.learning_curve()).empty:
        raise AnalysisError("No model has been trained on fewer people yet.")
    return {"table": table}


def support(evidence: Evidence) -> dict[str, Any]:
    declared = evidence.declaration.support
    assert declared is not None
    table = evidence.study.support_curve()
    unit = declared.describe(2).removeprefix("2 ")  # in the plural
    return {"table": table, "plot": plots.support_curve(table, evidence.measure, unit)}


def has_support(study: Study) -> bool:
    return study.declaration is not None and study.declaration.support is not None


def has_ensembles(study: Study) -> bool:
    return study.declaration is not None and bool(study.declaration.judged)


def has_chance(study: Study) -> bool:
    return has_ensembles(study) and binding_measure(study.declaration) not in ERRORS


def has_learning(study: Study) -> bool:
    trained = study.declaration.trained if study.declaration else []
    return any(role == LEARNING and folds for _, role, folds in trained)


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
    if evidence.beside is None:
        raise AnalysisError("There is one study.")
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
    stages = [claim for claim in evidence.worst_first if isinstance(claim, StageVerdict) and claim.n]
    if not stages:
        raise AnalysisError(_why_no_run(evidence))
    return stages


def _why_no_run(evidence: Evidence) -> str:
    if evidence.declaration.candidate is None:
        return "The screening has not yet chosen a candidate."
    return "No repeat of the candidate has finished."


def rotation(evidence: Evidence) -> dict[str, Any]:
    groups = evidence.study.rotation()
    if groups.empty or not evidence.declaration.rotations:
        raise AnalysisError("No group is rotated but the people, who have a table of their own.")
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


def ageing(evidence: Evidence) -> dict[str, Any]:
    declaration, steps = evidence.declaration, evidence.descent
    if declaration.imported:
        raise AnalysisError(
            "Imported runs bring no confusion matrices and no campaigns, so no loss is decomposed."
        )
    later = steps.loc[steps["campaign"].notna()]
    if later.empty:
        raise AnalysisError("No model of the candidate is scored on a later campaign yet.")
    terms = evidence.ageing
    last = later["campaign"].iloc[-1]
    if len(terms) > 12:  # many campaigns: the strictest stage stands for the others
        terms = terms.loc[terms["trained_under"] == later["trained_under"].iloc[-1]]
    # From the matrices, since the adjacency may have been declared after the runs were scored.
    later = later.merge(evidence.ageing[["campaign", "trained_under", "precision_neighbour"]], how="left")
    claims = zip(evidence.candidate.claims, evidence.verdict.claims, strict=True)
    judged = {(claim.campaign, claim.stage): verdict for claim, verdict in claims}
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
