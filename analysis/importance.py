"""Which hyperparameters move the score in each stage."""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .intervals import SEED
from .matched import BINDING, comparable, hyperparameters, matched_scores

FEWEST = 8  # configurations
_SHUFFLED_ROWS = 2000  # for each key, at least


def hyperparameter_importance(
    runs: pd.DataFrame, measure: str = BINDING, stages: list[str] | None = None
) -> pd.DataFrame:
    """A row for each stage and searched key. A stage's importances sum to 1.

    A random forest is fitted to the configurations' scores, and a key's importance is how far the forest's
    answers move when that key alone is shuffled: its total effect, interactions included. `r2` is the share
    of the variance that the forest explains out of bag.
    """
    rows = comparable(runs, measure)
    scores, settings, found = matched_scores(rows, measure, stages), hyperparameters(rows), []
    for stage in scores.columns:
        known: Any = scores[stage].dropna()
        shares, r2, reason = _of_stage(settings.loc[known.index], known.to_numpy())
        shared = {"stage": stage, "n": len(known), "r2": r2, "reason": reason}
        found += [shared | {"key": key, "importance": share} for key, share in shares.items()] or [shared]
    frame = pd.DataFrame(found, columns=pd.Index(["stage", "key", "importance", "n", "r2"]))
    return frame.assign(reason=pd.Series([row["reason"] for row in found], dtype=object))


def _of_stage(settings: pd.DataFrame, scores: NDArray[Any]) -> tuple[dict[str, float], float, str | None]:
    if len(scores) < FEWEST:
        return {}, math.nan, f"not estimable: it takes {FEWEST} configurations, and there are {len(scores)}"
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
