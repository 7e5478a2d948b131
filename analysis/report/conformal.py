"""The sections on prediction sets. A study shows those that it has runs for."""

from typing import Any

import numpy as np

from ..conformal import (
    ASSURANCE,
    MEASURES,
    SHARES,
    conformal_declarations,
    least_examples,
    plots,
    staged_key,
    tolerated_coverage,
)
from ..errors import AnalysisError
from ..study import Study
from .evidence import Evidence

TITLE = "Prediction sets across users"
_MOST_MODELS = 6  # that get a column of all measures


def has_strategies(study: Study) -> bool:
    """Whether `trueshift conformal` has run on the study."""
    return bool(conformal_declarations(study.snapshot()))


def has_stages(study: Study) -> bool:
    """Whether the candidate was scored for prediction sets at each stage."""
    return any(run.has(staged_key("test")) for run in study.snapshot().trainings.values())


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


def strategies(study: Study) -> dict[str, Any]:
    found = study.conformal()
    declaration, results = found.declaration, found.results
    confidence = declaration.confidence
    strategy = results["strategy"].iloc[0]
    sizes = {str(name): np.mean(own) for name, own in results.groupby("model", sort=False)["set_size"]}
    ranked = sorted(sizes, key=sizes.__getitem__)
    best = ranked[0]
    shown = [name for name in sizes if name in ranked[:_MOST_MODELS]]
    patterns = found.patterns(strategy, best)
    rows = results.loc[results["model"].isin(shown)]
    return {
        "found": found,
        "declared": declaration,
        "best": best,
        "shown": shown,
        "strategy": strategy,
        "results": rows,
        "measures": MEASURES,
        "shares": SHARES,
        "least": least_examples(confidence),
        "tolerated": tolerated_coverage(confidence),
        "assurance": ASSURANCE,
        "tests": found.tests.loc[found.tests["model"].isin([best, *found.tests["model"].head(1)])],
        "plots": {
            "coverage": plots.coverage(found.iterations, found.tests, confidence),
            "sizes": plots.set_sizes(rows),
            "users": plots.coverage_by(found.by_user, best, confidence),
            "classes": plots.coverage_by(found.by_class, best, confidence),
            "co_occurrence": plots.matrix(patterns.co_occurrence()),
            "graph": plots.graph(patterns.pairs()),
            "zero_diagonal": plots.matrix(patterns.confusion(zero_diagonal=True)),
            "confusion": plots.matrix(patterns.confusion()),
            "multisets": plots.multisets(patterns.multisets()),
        },
    }
