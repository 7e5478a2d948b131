"""A search that learns as it goes: TPE and ASHA. The driver asks both, so the store can refill them."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...analysis.store import StoredRun
from ...trainers import InputError
from ..config import PART_KEYS, Dimension, SearchSpec, StudyConfig, as_searched
from ..errors import ConfigError
from .points import Point


def stored_point(config: StudyConfig, run: StoredRun) -> Point | None:
    """Where in the space the run's searched values lie; None if outside it."""
    values = run.hyperparameters
    point: Point = {}
    for key, dimension in config.space.items():
        if not dimension.applies({**config.values, **point}):
            continue
        if key.startswith(PART_KEYS) or key == "model.name":
            point[key] = as_searched(key, dimension.values, values)
            if not dimension.holds(point[key]):
                del point[key]
            continue
        value = tuple(values[key]) if isinstance(values.get(key), list) else values.get(key)
        if key in values or dimension.holds(None):
            if not dimension.holds(value):
                return None
            point[key] = value
    try:
        config.configuration(point)
    except (InputError, ConfigError):
        return None
    return point


class Tpe:
    """Proposes points through Optuna. `known` are the stored ones with their scores; None if pruned."""

    def __init__(self, config: StudyConfig, known: list[tuple[Point, float | None]]) -> None:
        import optuna
        from optuna.trial import TrialState

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        # A resumed search must not draw its first points again.
        sampler = optuna.samplers.TPESampler(
            seed=(config.search.seed + len(known)) % 2**32, constant_liar=True
        )
        self.config, self.study = config, optuna.create_study(sampler=sampler, direction="maximize")
        for point, score in known:
            trial = optuna.trial.create_trial(
                state=TrialState.PRUNED if score is None else TrialState.COMPLETE,
                value=score,
                params={
                    key: own.index(value) if (own := config.space[key].values) else value
                    for key, value in point.items()
                },
                distributions={key: _distribution(config.space[key]) for key in point},
            )
            self.study.add_trial(trial)

    def ask(self) -> tuple[int, Point]:
        """A proposal's number, and its point. A key is drawn only where it applies."""
        trial, point = self.study.ask(), {}
        for key, one in self.config.space.items():
            if not one.applies({**self.config.values, **point}):
                continue
            if one.values:
                point[key] = one.values[trial.suggest_categorical(key, range(len(one.values)))]
            else:
                suggest: Any = trial.suggest_int if one.whole else trial.suggest_float
                point[key] = suggest(key, one.low, one.high, log=one.log)
        return trial.number, point

    def tell(self, proposal: int, score: float | None, failed: bool = False) -> None:
        from optuna.trial import TrialState

        self.study.tell(
            proposal, score, TrialState.FAIL if failed else TrialState.PRUNED if score is None else None
        )


def _distribution(one: Dimension) -> Any:
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    kind: Any = IntDistribution if one.whole else FloatDistribution
    return CategoricalDistribution(range(len(one.values))) if one.values else kind(one.low, one.high, one.log)


class Pruner:
    """ASHA on the stopping loss: at each rung, only the best share of the runs so far goes on.

    It is the rule of Tune's scheduler, which cannot be imported without Ray.
    """

    def __init__(self, search: SearchSpec) -> None:
        self.rungs = tuple(search.grace_epochs * search.reduction**step for step in range(20))
        self._share = 1 / search.reduction
        self._losses: defaultdict[int, dict[str, float]] = defaultdict(dict)

    def remember(self, key: str, losses: Mapping[int, float]) -> None:
        for rung in set(self.rungs) & set(losses):
            self._losses[rung][key] = losses[rung]

    def may_go_on(self, key: str, epoch: int, loss: float) -> bool:
        others = [
            value for name, value in self._losses[epoch].items() if name != key and math.isfinite(value)
        ]
        self._losses[epoch][key] = loss
        return not others or not loss > np.quantile(others, self._share)
