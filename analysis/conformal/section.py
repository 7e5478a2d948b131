"""What the report's sections on prediction sets show. Their templates stand with the report's others."""

from typing import TYPE_CHECKING, Any

import numpy as np

from . import plots
from .examples import ASSURANCE, tolerated_coverage
from .measures import MEASURES, SHARES
from .sets import least_examples

if TYPE_CHECKING:
    from ..study import Study

_MOST_MODELS = 6  # that get a column of all measures


def strategies(study: "Study") -> dict[str, Any]:
    found = study.conformal()
    declaration, results = found.declaration, found.results
    confidence, strategy = declaration.confidence, results["strategy"].iloc[0]
    sizes = {str(name): np.mean(own) for name, own in results.groupby("model", sort=False)["set_size"]}
    ranked = sorted(sizes, key=sizes.__getitem__)
    best, shown = ranked[0], [name for name in sizes if name in ranked[:_MOST_MODELS]]
    patterns, rows = found.patterns(strategy, best), results.loc[results["model"].isin(shown)]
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
