"""What the choice of a feature set or of a hyperparameter does to the score."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import AnalysisError
from ..measures import direction
from .matched import (
    BINDING,
    FEATURES,
    by_configuration,
    comparable,
    feature_column,
    hyperparameters,
    matched_scores,
)
from .tests import SEED, paired_difference, tested_frame
from .transfer import DIFFERENCE

QUANTILES = {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95}
_EFFECT = ["key", "a", "b", "stage", *DIFFERENCE]
_FEWEST = 8  # configurations
_SHUFFLED_ROWS = 2000  # for each key, at least


def distributions(
    runs: pd.DataFrame, measure: str = BINDING, stages: list[str] | None = None, *, by: str | None = None
) -> pd.DataFrame:
    """A row for each feature set (or value of `by`) and stage: quantiles over the configurations."""
    rows = comparable(runs, measure)
    if by is not None and by not in rows:
        raise AnalysisError(f'The runs have no column "{by}" to group by.')
    scores = matched_scores(rows, measure, stages)
    groups = by_configuration(rows, by or feature_column(rows), scores.index)
    groups = groups.map(str, na_action="ignore").astype(object).fillna("not named")
    overlaps = by_configuration(rows, "overlap", scores.index).astype(float)
    results = []
    for group, part in scores.groupby(groups):
        for stage in scores.columns:
            values: Any = part[stage].dropna()
            if len(values):
                quantiles = dict(zip(QUANTILES, values.quantile(list(QUANTILES.values())), strict=True))
                winner = (direction(measure) * values).idxmax()
                best = {"best": values[winner], "best_config": winner}
                best["overlap"] = overlaps.loc[values.index].median()
                results.append({"group": group, "stage": stage, "n": len(values), **quantiles, **best})
    return pd.DataFrame(
        results, columns=pd.Index(["group", "stage", "n", *QUANTILES, "best", "best_config", "overlap"])
    )


def effects(
    runs: pd.DataFrame,
    measure: str = BINDING,
    stages: list[str] | None = None,
    *,
    key: str | None = None,
    values: tuple[Any, Any] | None = None,
) -> pd.DataFrame:
    """The median of score(b) − score(a) between configurations that differ in nothing but `key`.

    Without `values`, each number is set against the next, and each other value against the first.
    Without a `key`, all that were searched are taken, and comparisons without any pair are left out.
    """
    rows = comparable(runs, measure)
    scores, settings = matched_scores(rows, measure, stages), hyperparameters(rows)
    if key is not None and key not in settings:
        searched = ", ".join(map(str, settings.columns)) or "none"
        raise AnalysisError(
            f'"{key}" does not differ between these configurations. Those that do: {searched}.'
        )
    if values is not None and (key is None or not set(values) <= set(settings[key].dropna())):
        raise AnalysisError(f"`values` is {values}, but must be two values that the runs have for `key`.")
    results = []
    for name in [key] if key else settings.columns:
        taken = settings if key else _with_twins(settings, name)
        for a, b in [values] if values else _comparisons(taken[name]):
            before, after = _pairs(taken, scores, name, a, b)
            tests = {stage: paired_difference(after[stage], before[stage]) for stage in scores.columns}
            results += [
                {"key": name, "a": a, "b": b, "stage": stage, **asdict(test)}
                for stage, test in tests.items()
                if test.pairs or key
            ]
    frame = tested_frame(results, _EFFECT)
    # One column holds the values of many keys, and 16 must not turn into 16.0 beside a learning rate.
    return frame.assign(**{side: pd.Series([row[side] for row in results], dtype=object) for side in "ab"})


def _with_twins(settings: pd.DataFrame, key: str) -> pd.DataFrame:
    """Values drawn from a range occur once each, and would make thousands of empty comparisons."""
    column: Any = settings[key]
    return settings if column.nunique() <= 20 else settings.loc[column.duplicated(keep=False)]


def _comparisons(column: Any) -> Iterator[tuple[Any, Any]]:
    values = column.dropna().drop_duplicates().tolist()
    if pd.api.types.is_numeric_dtype(column):
        yield from pairwise(sorted(values))
    else:
        ordered = sorted(values, key=str)
        yield from ((ordered[0], other) for other in ordered[1:])


def _pairs(
    settings: pd.DataFrame, scores: pd.DataFrame, key: str, a: Any, b: Any
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The scores [pair, stage] with either value."""
    sides = [settings.loc[(settings[key] == value).fillna(False)] for value in (a, b)]
    others = [name for name in settings if name != key and not _follows(name, key, sides)]
    both = pd.concat(sides)
    twins = both.groupby(others, dropna=False).ngroup() if others else pd.Series(0, index=both.index)
    first, second = (scores.loc[side.index].groupby(twins.loc[side.index]).median() for side in sides)
    return first.align(second, join="inner", axis=0)


def _follows(name: Any, key: str, sides: list[pd.DataFrame]) -> bool:
    """A key that exists for one value only, or that spells out a feature set, is no second difference."""
    if any(side[name].count() == 0 for side in sides):
        return True
    spells_out = key in FEATURES and str(name).startswith("features.")
    return spells_out and all(side[name].nunique() == 1 for side in sides)


def hyperparameter_importance(
    runs: pd.DataFrame, measure: str = BINDING, stages: list[str] | None = None
) -> pd.DataFrame:
    """A row for each stage and searched key. A stage's importances sum to 1.

    A random forest is fitted to the configurations' scores, and a key's importance is how far the forest's
    answers move when that key alone is shuffled: its total effect, interactions included. `r2` is the share
    of the variance that the forest explains out of bag.
    """
    rows = comparable(runs, measure)
    scores, settings = matched_scores(rows, measure, stages), hyperparameters(rows)
    results = []
    for stage in scores.columns:
        known: Any = scores[stage].dropna()
        shares, r2, reason = _of_stage(settings.loc[known.index], known.to_numpy())
        shared = {"stage": stage, "n": len(known), "r2": r2, "reason": reason}
        results += [shared | {"key": key, "importance": share} for key, share in shares.items()] or [shared]
    frame = pd.DataFrame(results, columns=pd.Index(["stage", "key", "importance", "n", "r2"]))
    return frame.assign(reason=pd.Series([row["reason"] for row in results], dtype=object))


def _of_stage(settings: pd.DataFrame, scores: NDArray[Any]) -> tuple[dict[str, float], float, str | None]:
    if len(scores) < _FEWEST:
        return {}, math.nan, f"not estimable: it takes {_FEWEST} configurations, and there are {len(scores)}"
    generator = np.random.default_rng(SEED)
    blocks = {
        str(key): block for key in settings if (block := _encoded(key, settings, generator)) is not None
    }
    if not blocks or np.ptp(scores) == 0:
        return {}, math.nan, "not estimable: the scores or the hyperparameters are constant"
    from sklearn.ensemble import RandomForestRegressor

    forest = RandomForestRegressor(64, oob_score=True, random_state=SEED)
    r2 = float(forest.fit(np.hstack(list(blocks.values())), scores).oob_score_)
    if r2 <= 0:
        return {}, r2, "not estimable: the hyperparameters do not predict the scores"
    picks = np.resize(np.arange(len(scores)), max(len(scores), _SHUFFLED_ROWS))
    shuffled = generator.permutation(picks)

    def answers(moved: str | None) -> NDArray[Any]:
        return forest.predict(
            np.hstack([b[shuffled if key == moved else picks] for key, b in blocks.items()])
        )

    plain = answers(None)
    moves = {key: float(np.mean((answers(key) - plain) ** 2)) for key in blocks}
    return {key: moves[key] / sum(moves.values()) for key in sorted(moves, key=lambda k: -moves[k])}, r2, None


def _encoded(key: Any, settings: pd.DataFrame, generator: np.random.Generator) -> NDArray[Any] | None:
    """[configurations, columns]: the ranks of numbers, or one column for each other value."""
    column: Any = settings[key]
    numeric = pd.api.types.is_numeric_dtype(column)
    codes, values = pd.factorize(column if numeric else column.map(str, na_action="ignore"), sort=True)
    if (absent := codes < 0).any():
        if not _is_conditional(key, settings):  # unset is a value of its own, as with `train.clip`
            codes = codes + 1
        elif len(values):  # drawn at random, so that it cannot take the credit of the key it depends on
            codes[absent] = generator.choice(codes[~absent], absent.sum())
    if len(np.unique(codes)) < 2:
        return None
    return codes[:, None] if numeric else np.eye(codes.max() + 1)[codes]


def _is_conditional(key: Any, settings: pd.DataFrame) -> bool:
    """Whether some choice that every configuration makes decides if the key is there."""
    absent = settings[key].isna()
    return any(
        settings[other].count() == len(settings)
        and settings[other].nunique() <= len(settings) // 2
        and absent.groupby(settings[other], sort=False).nunique().max() == 1
        for other in settings
    )
