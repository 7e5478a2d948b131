"""What the random split promises, and how much of it reaches the structural stages.

Each function takes a table of runs (see `matched`). `stages` fixes the stages and their order.
"""

import math
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any

import pandas as pd

from ..measures import ERRORS, direction
from ..tables import RANDOM
from .matched import BINDING, NEGATIVE_CONTROL, by_configuration, comparable, feature_column, matched_scores
from .tests import Correlation, kendall, paired_difference, spearman, tested_frame

HIGH = 0.95  # a random-split score that looks finished
DIFFERENCE = ["pairs", "median", "low", "high", "share_positive", "p"]


@dataclass(frozen=True, kw_only=True)
class Regret:
    """What choosing on the random split would have cost: `candidate_score` − `random_winner_score`."""

    stage: str
    candidate: str | None
    random_winner: str | None = None  # None where several share the best score
    tied: int = 0  # how many share it; the median of their held-out scores stands for them
    candidate_score: float = math.nan
    random_winner_score: float = math.nan
    regret: float = math.nan
    biased_upward: bool = False  # the candidate was chosen on these very scores
    reason: str | None = None


def optimism_gaps(
    runs: pd.DataFrame, measure: str = BINDING, stages: list[str] | None = None
) -> pd.DataFrame:
    """A row for each structural stage: the median of random − stage over matched configurations.

    For an error it is stage − random, so that a flattering random split is always above 0. `overlap` and
    `measured_overlap` are the medians of those pairs' random splits.
    """
    rows = comparable(runs, measure)
    scores = matched_scores(rows, measure, stages)
    tests = []
    random: Any = scores.reindex(columns=[RANDOM])[RANDOM]
    overlaps = _overlaps(rows, scores.index)
    for stage in scores.columns.drop(RANDOM, errors="ignore"):
        paired = overlaps.loc[random.notna() & scores[stage].notna()]
        gap = paired_difference(direction(measure) * random, direction(measure) * scores[stage])
        tests.append({"stage": stage, **asdict(gap), **paired.median()})
    return tested_frame(tests, ["stage", *DIFFERENCE, *overlaps.columns])


def rank_transfer(
    runs: pd.DataFrame, measure: str = BINDING, stages: list[str] | None = None
) -> pd.DataFrame:
    """Spearman's ρ between each two stages.

    The subsets are `all`, `without_control` where the negative control was trained, and `above_0.95`.
    """
    rows = comparable(runs, measure)
    scores = matched_scores(rows, measure, stages)
    control = by_configuration(rows, feature_column(rows), scores.index) == NEGATIVE_CONTROL
    subsets: dict[str, Any] = {"all": scores}
    if control.any():
        subsets["without_control"] = scores.loc[~control]
    if RANDOM in scores and measure not in ERRORS:
        subsets[f"above_{HIGH}"] = scores.loc[scores[RANDOM] > HIGH]
    tests = [
        {"stage_a": a, "stage_b": b, "subset": name, **asdict(spearman(part[a], part[b]))}
        for name, part in subsets.items()
        for a, b in combinations(scores.columns, 2)
    ]
    return tested_frame(tests, ["stage_a", "stage_b", "subset", "n", "rho", "p"])


def feature_set_transfer(
    runs: pd.DataFrame, measure: str = BINDING, stages: list[str] | None = None
) -> pd.DataFrame:
    """Kendall's τ between two stages' rankings of the feature sets, by their matched medians."""
    rows = comparable(runs, measure)
    scores = matched_scores(rows, measure, stages)
    tests = []
    features = by_configuration(rows, feature_column(rows), scores.index)
    for a, b in combinations(scores.columns, 2):
        medians: Any = scores[[a, b]].dropna().groupby(features).median()
        test = kendall(medians[a], medians[b])
        tests.append({"stage_a": a, "stage_b": b, **asdict(test), "tau": test.rho})
    return tested_frame(tests, ["stage_a", "stage_b", "n", "tau", "p"])


def selection_regret(
    runs: pd.DataFrame,
    stage: str,
    candidate: str | None = None,
    measure: str = BINDING,
    selection_groups: bool = False,
) -> Regret:
    """Without a `candidate`, it is the best configuration of the stage."""
    scores = matched_scores(comparable(runs, measure), measure, [RANDOM, stage]).dropna()
    if len(scores) < 2:
        reason = f"not estimable: it takes two configurations that were scored in both {RANDOM} and {stage}"
        return Regret(stage=stage, candidate=candidate, reason=reason)
    held_out: Any = scores[stage]
    merits: Any = direction(measure) * scores
    biased = candidate is None or not selection_groups
    candidate = candidate or str(merits[stage].idxmax())
    if candidate not in scores.index:
        reason = f"not estimable: the candidate lacks a score in {RANDOM} or {stage}"
        return Regret(stage=stage, candidate=candidate, reason=reason)
    winners = held_out[merits[RANDOM] == merits[RANDOM].max()]
    if len(winners) == len(scores):
        reason = f"not estimable: the scores in {RANDOM} are constant, so it has no winner"
        return Regret(stage=stage, candidate=candidate, tied=len(winners), reason=reason)
    return Regret(
        stage=stage,
        candidate=candidate,
        random_winner=str(winners.index[0]) if len(winners) == 1 else None,
        tied=len(winners),
        candidate_score=float(held_out[candidate]),
        random_winner_score=float(winners.median()),
        regret=direction(measure) * float(held_out[candidate] - winners.median()),
        biased_upward=biased,
    )


def overlap_scores(
    runs: pd.DataFrame, measure: str = BINDING, stages: list[str] | None = None
) -> pd.DataFrame:
    """A row for each configuration: the overlaps of its random split, and its score in each stage."""
    rows = comparable(runs, measure)
    scores = matched_scores(rows, measure, stages)
    return _overlaps(rows, scores.index).join(scores)


def overlap_correlation(runs: pd.DataFrame, measure: str = BINDING) -> Correlation:
    """Spearman's ρ between the nominal overlap and the score on the random split."""
    table: Any = overlap_scores(runs, measure, [RANDOM])
    if len(table) >= 2 and table["overlap"].nunique() == 1:
        return Correlation(len(table), reason="not estimable: all configurations have the same overlap")
    return spearman(table["overlap"], table[RANDOM])


def _overlaps(rows: pd.DataFrame, index: pd.Index) -> pd.DataFrame:
    names = ("overlap", "measured_overlap")
    random = rows.loc[rows["stage"] == RANDOM, ["config_hash", *(name for name in names if name in rows)]]
    return pd.DataFrame({name: by_configuration(random, name, index) for name in names}, dtype=float)
