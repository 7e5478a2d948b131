"""Proposes configurations through Tune's Optuna searcher, whose memory is refilled from the store."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

from ..analysis.store import format as fmt
from ..analysis.store.source import StoredRun
from ..trainers.errors import InputError
from .config.config import Config
from .config.space import Dimension
from .errors import ConfigError
from .points import Point


def stored_point(config: Config, run: StoredRun) -> Point | None:
    """Where in the space the run's searched values lie; None if outside it."""
    values = {fmt.decode_name(name): fmt.decode_value(value) for name, value in run.params.items()}
    point: Point = {}
    for key, dimension in config.space.items():
        value = tuple(values[key]) if isinstance(values.get(key), list) else values.get(key)
        if dimension.applies({**config.values, **point}) and (key in values or dimension.holds(None)):
            if not dimension.holds(value):
                return None
            point[key] = value
    try:
        config.configuration(point)
    except (InputError, ConfigError):
        return None
    return point


@dataclass(frozen=True)
class _Space:
    """Optuna's define-by-run form, in which a key is drawn only when it applies."""

    space: Mapping[str, Dimension]
    base: Mapping[str, Any]

    def __call__(self, trial: Any) -> dict[str, Any]:
        point: Point = {}
        for key, dimension in self.space.items():
            if dimension.applies({**self.base, **point}):
                point[key] = self._draw(trial, key, dimension)
        return {"point": json.dumps(point)}

    @staticmethod
    def _draw(trial: Any, key: str, dimension: Dimension) -> Any:
        if dimension.values:
            return dimension.values[trial.suggest_categorical(key, range(len(dimension.values)))]
        suggest = trial.suggest_int if dimension.whole else trial.suggest_float
        return suggest(key, dimension.low, dimension.high, log=dimension.log)


class Tpe:
    def __init__(self, config: Config, known: list[tuple[Point, float | None]]) -> None:
        """`known` are the stored points with their selection scores; None for a pruned one."""
        import optuna
        from ray.tune.search.optuna import OptunaSearch

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        storage = optuna.storages.InMemoryStorage()
        study = optuna.create_study(storage=storage, study_name="search", direction="maximize")
        for point, score in known:
            study.add_trial(_trial(config.space, point, score))
        self.study = study
        # A resumed search must not draw its first points again.
        sampler = optuna.samplers.TPESampler(
            seed=(config.search.seed + len(known)) % 2**32, constant_liar=True
        )
        space = _Space(config.space, config.values)
        self._searcher = OptunaSearch(
            space, "score", "max", sampler=sampler, study_name="search", storage=storage
        )

    def proposals(self) -> Iterator[tuple[str, Point]]:
        for number in count():
            suggested: Any = self._searcher.suggest(str(number))
            point = json.loads(suggested["point"])
            yield (
                str(number),
                {key: tuple(value) if isinstance(value, list) else value for key, value in point.items()},
            )

    def tell(self, proposal: str, score: float | None, failed: bool = False) -> None:
        self._searcher.on_trial_complete(proposal, None if score is None else {"score": score}, error=failed)


def _trial(space: Mapping[str, Dimension], point: Point, score: float | None) -> Any:
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
    from optuna.trial import TrialState, create_trial

    params, distributions = {}, {}
    for key, value in point.items():
        dimension = space[key]
        if dimension.low is None or dimension.high is None:
            params[key] = dimension.values.index(value)
            distributions[key] = CategoricalDistribution(range(len(dimension.values)))
        elif dimension.whole:
            params[key] = value
            distributions[key] = IntDistribution(int(dimension.low), int(dimension.high), dimension.log)
        else:
            params[key], distributions[key] = (
                value,
                FloatDistribution(dimension.low, dimension.high, dimension.log),
            )
    state = TrialState.PRUNED if score is None else TrialState.COMPLETE
    return create_trial(state=state, value=score, params=params, distributions=distributions)
