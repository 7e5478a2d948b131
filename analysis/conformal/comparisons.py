"""Whether two strategies differ in coverage."""

from typing import Any

import numpy as np
import pandas as pd

from ..statistics import tested_frame

ALL_MODELS = "all models"
# The paper's three hypotheses, and whether adapting changes the coverage.
_PAIRS = (
    ("mixed", "user_dependent"),
    ("user_dependent", "user_independent"),
    ("user_independent", "user_calibrated"),
    ("user_calibrated", "user_adaptive"),
    ("mixed", "user_independent"),
)
_COLUMNS = ["model", "a", "b", "difference", "p"]


def coverage_tests(iterations: pd.DataFrame) -> pd.DataFrame:
    """Welch's t-test over the iterations, for each model and, as in the paper, for all of them pooled.

    `difference` is a − b, and `significant` is Holm's decision among one model's tests.
    """
    models: dict[Any, Any] = dict(list(iterations.groupby("model", sort=False)))
    frames = []
    for model, own in (({ALL_MODELS: iterations} if len(models) > 1 else {}) | models).items():
        coverage = {name: values.to_numpy() for name, values in own.groupby("strategy")["coverage"]}
        few = len(set(own["iteration"])) < 2
        tests = [
            {"model": model, "a": a, "b": b, **_welch(coverage[a], coverage[b], few)}
            for a, b in _PAIRS
            if a in coverage and b in coverage
        ]
        frames.append(tested_frame(tests, _COLUMNS))
    return pd.concat(frames, ignore_index=True)


def _welch(a: Any, b: Any, few: bool) -> dict[str, Any]:
    from scipy.stats import ttest_ind_from_stats  # slow to import

    found = {"difference": float(a.mean() - b.mean()), "p": np.nan, "reason": None}
    if few or min(len(a), len(b)) < 2:
        return found | {"reason": "not estimable: it takes two iterations"}
    if not (np.ptp(a) or np.ptp(b)):
        return found | {"reason": "not estimable: the coverage never varies"}
    test: Any = ttest_ind_from_stats(a.mean(), a.std(ddof=1), len(a), b.mean(), b.std(ddof=1), len(b), False)
    return found | {"p": float(test.pvalue)}
