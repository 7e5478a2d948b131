"""The sections across configurations."""

from typing import Any

import pandas as pd

from .. import plots
from ..errors import AnalysisError
from ..tables import RANDOM
from .evidence import Evidence

_CHANGES = 14  # the largest effects that are drawn


def ranking(evidence: Evidence) -> dict[str, Any]:
    choice = evidence.declaration.choice
    if choice is None or len(choice.ranking) < 2:
        raise AnalysisError("No search has ranked several configurations.")
    return {"choice": choice, "describe": evidence.study.describe}


def features(evidence: Evidence) -> dict[str, Any]:
    _require_several(evidence, "distribution")
    table = evidence.study.distributions()
    if len(table["group"].unique()) < 2:
        raise AnalysisError("Only one feature set was tried.")
    transfer = evidence.study.feature_set_transfer()
    plot = plots.distributions(table, evidence.measure)
    return {"plot": plot, "table": table, "transfer": transfer}


def gaps(evidence: Evidence) -> dict[str, Any]:
    _require_random(evidence)
    table: Any = evidence.study.optimism_gaps()
    if table["reason"].notna().all():
        raise AnalysisError("Too few configurations are scored on both the random split and held-out groups.")
    return {"plot": plots.gaps(evidence.scores, table, evidence.measure), "table": table}


def ranks(evidence: Evidence) -> dict[str, Any]:
    _require_several(evidence, "ranking")
    regret = evidence.study.selection_regret()
    return {
        "plot": plots.rank_transfer(evidence.scores, evidence.declaration.candidate),
        "table": evidence.study.rank_transfer(),
        "regret": regret,
        "winner": regret.random_winner and evidence.study.describe(regret.random_winner),
    }


def overlap(evidence: Evidence) -> dict[str, Any]:
    _require_random(evidence)
    if evidence.scores["overlap"].nunique() < 2:
        raise AnalysisError("These runs do not differ in how far their windows overlap.")
    plot = plots.overlap(evidence.scores, evidence.measure)
    return {"plot": plot, "test": evidence.study.overlap_correlation()}


def hyperparameters(evidence: Evidence) -> dict[str, Any]:
    _require_several(evidence, "comparison")
    importance: Any = evidence.study.importance()
    effects: Any = evidence.study.effects()
    largest = _largest(effects.loc[effects["reason"].isna()])
    rivals = _rivals(evidence)
    if not (importance["importance"].count() or len(largest) or rivals):
        raise AnalysisError("Too few configurations are scored to tell what a setting does.")
    return {
        "fits": importance.drop_duplicates("stage"),
        "importance": plots.importance(importance) if importance["importance"].count() else None,
        "effects": plots.effects(largest) if len(largest) else None,
        "table": largest.loc[largest["stage"].isin(largest["stage"].tail(1))],
        "tests": int(effects["p"].count()),
        "rivals": rivals,
    }


def _largest(effects: Any) -> pd.DataFrame:
    change = effects["key"].astype(str) + effects["a"].astype(str) + "→" + effects["b"].astype(str)
    sizes = effects["median"].astype(float).abs().groupby(change).max()
    return effects.loc[change.isin(sizes.nlargest(_CHANGES).index)]


def _rivals(evidence: Evidence) -> list[dict[str, Any]]:
    """The candidate against the five latest other configurations that have repeats."""
    runs = evidence.study.declared_runs()
    candidate = evidence.declaration.candidate
    repeats = runs.loc[
        (runs["role"] == "repeat") & runs[evidence.measure].notna() & (runs["scoring"] == "heldout")
    ]
    held = list(dict.fromkeys(zip(repeats["config_hash"], repeats["stage"], strict=True)))
    others = [(other, stage) for other, stage in held if other != candidate and (candidate, stage) in held]
    return [
        {
            "other": evidence.study.describe(other),
            "stage": stage,
            "test": evidence.study.compare_ensembles(str(candidate), other, stage),
        }
        for other, stage in others[-5:]
    ]


def _require_several(evidence: Evidence, what: str) -> None:
    if (count := len(evidence.scores)) < 2:
        scored = "Only one configuration is" if count else "No configuration is"
        raise AnalysisError(f"{scored} scored, and a {what} takes several. search.space names those to try.")


def _require_random(evidence: Evidence) -> None:
    if RANDOM not in evidence.scores or not evidence.scores[RANDOM].count():
        raise AnalysisError(f"No run of the random split has a score in {evidence.measure}.")
