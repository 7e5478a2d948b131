"""Studies side by side. A second site is a replication, so nothing is pooled."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from .errors import AnalysisError
from .store.format import RANDOM

if TYPE_CHECKING:
    from .study import Study

_JUDGED = ("stage", "campaign", "trained_under", "status", "n", "classes", "chance", "threshold", "median")
_FIGURES = (*_JUDGED, "q05", "q05_lower_bound", "factor")
_ACROSS = ("pairs", "gap", "gap_low", "gap_high", "overlap", "rho")


def side_by_side(*studies: "Study") -> pd.DataFrame:
    """A row for each study and judged ensemble: its verdict, its optimism gap, and ρ against `random`."""
    if len(studies) < 2:
        raise AnalysisError("It takes two studies or more to set them side by side.")
    found = []
    for name, study in zip(study_names(*studies), (study.frozen() for study in studies), strict=True):
        across = _across(study)
        for stage in study.verdict().stages:
            figures = {column: getattr(stage, column) for column in _FIGURES}
            found.append(
                {"study": name, **figures, **({} if stage.campaign else across.get(stage.stage, {}))}
            )
    frame = pd.DataFrame(found, columns=pd.Index(["study", *_FIGURES, *_ACROSS]))
    numbers = ("median", "q05", "q05_lower_bound", "factor", *_ACROSS)
    return frame.astype(dict.fromkeys(numbers, float) | {"pairs": "Int64"})


def study_names(*studies: "Study") -> list[str]:
    """Numbered where two share a name, as a study and its copy do."""
    names = [study.name for study in studies]
    return [f"{name} ({n})" if names.count(name) > 1 else name for n, name in enumerate(names, 1)]


def _across(study: "Study") -> dict[str, dict[str, Any]]:
    ranks = study.rank_transfer().to_dict("records")
    rho = {row["stage_b"]: row["rho"] for row in ranks if (row["stage_a"], row["subset"]) == (RANDOM, "all")}
    sources = ("pairs", "median", "low", "high", "overlap")
    return {
        gap["stage"]: dict(
            zip(_ACROSS, (*(gap[name] for name in sources), rho.get(gap["stage"])), strict=True)
        )
        for gap in study.optimism_gaps().to_dict("records")
    }
