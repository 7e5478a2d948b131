"""Searchers that learn as they go: Optuna's samplers and Tune's searchers. The driver asks them, so that the
store can refill them."""

import inspect
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from typing import Any, Protocol

from ..config import Dimension, StudyConfig
from ..console import say
from ..errors import ConfigError
from .points import Point

Known = list[tuple[Point, float | None]]  # the stored points with their scores; None if pruned
_METRIC = "score"


class Searcher(Protocol):
    """Proposes points of the search space, and learns from their scores."""

    def ask(self) -> tuple[int, Point] | None:
        """A proposal's number and its point, which has a key only where it applies. None: not now."""
        ...

    def tell(self, proposal: int, score: float | None, failed: bool = False) -> None: ...


def open_searcher(config: StudyConfig, known: Known) -> Searcher:
    """TPE, or what `search.searcher` names, having learnt what is `known`."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    seed = (config.search.seed + len(known)) % 2**32  # a resumed search must not draw its first points again
    if not (given := config.search.searcher):
        return _Optuna(config, optuna.samplers.TPESampler(seed=seed, constant_liar=True), known)
    made = _made(given, config, seed)
    code = config.code.find(given["_target_"])
    if isinstance(made, optuna.samplers.BaseSampler):
        return _Optuna(config, made, known, code.blamed)
    if not hasattr(made, "suggest"):
        raise ConfigError(
            f"search.searcher is {given['_target_']}, which is neither a sampler of Optuna nor a Searcher of "
            "Tune. For a grid or random draws, set search.method instead."
        )
    return _Tune(config, made, known, code.blamed)


def _made(given: Any, config: StudyConfig, seed: int) -> Any:
    """Calls each `_target_`, the inner ones first. One that takes a seed and has none is given ours."""
    if isinstance(given, list):
        return [_made(item, config, seed) for item in given]
    if not isinstance(given, Mapping):
        return given
    arguments = {name: _made(value, config, seed) for name, value in given.items() if name != "_target_"}
    if "_target_" not in given:
        return arguments
    code = config.code.find(given["_target_"])
    kind = code.load()
    with code.running():
        if "seed" in inspect.signature(kind).parameters and "sampler" not in arguments:
            arguments.setdefault("seed", seed)
        return kind(**arguments)


def _labels(dimension: Dimension) -> list[Any]:
    """What stands for each choice: the choice itself where a searcher can hold it, else its index."""
    values = dimension.values
    plain = all(isinstance(value, str | int | float | None) for value in values)
    return list(values if plain and len(set(values)) == len(values) else range(len(values)))


def _label(dimension: Dimension, value: Any) -> Any:
    return _labels(dimension)[dimension.values.index(value)] if dimension.values else value


def _value(dimension: Dimension, label: Any) -> Any:
    return dimension.values[_labels(dimension).index(label)] if dimension.values else dimension.nearest(label)


class _Optuna:
    def __init__(self, config: StudyConfig, sampler: Any, known: Known, blamed: Any = nullcontext) -> None:
        import optuna
        from optuna.trial import TrialState

        self.config = config
        self.blamed = blamed
        self.study = optuna.create_study(sampler=sampler, direction="maximize")
        # A sampler that has tried everything calls this, which raises outside Optuna's own loop.
        self.study.stop = lambda: None
        for point, score in known:
            trial = optuna.trial.create_trial(
                state=TrialState.PRUNED if score is None else TrialState.COMPLETE,
                value=score,
                params={key: _label(config.space[key], value) for key, value in point.items()},
                distributions={key: self._distribution(config.space[key]) for key in point},
            )
            self.study.add_trial(trial)

    def ask(self) -> tuple[int, Point]:
        point: Point = {}
        with self.blamed():
            trial = self.study.ask()
            for key, dimension in self.config.space.items():
                if not dimension.applies({**self.config.values, **point}):
                    continue
                if dimension.values:
                    label = trial.suggest_categorical(key, _labels(dimension))
                else:
                    suggest: Any = trial.suggest_int if dimension.whole else trial.suggest_float
                    label = suggest(key, dimension.low, dimension.high, **self._spacing(dimension))
                point[key] = _value(dimension, label)
        return trial.number, point

    def tell(self, proposal: int, score: float | None, failed: bool = False) -> None:
        from optuna.trial import TrialState

        state = TrialState.FAIL if failed else TrialState.PRUNED if score is None else None
        with self.blamed():
            self.study.tell(proposal, score, state)

    @staticmethod
    def _spacing(dimension: Dimension) -> dict[str, Any]:
        """Optuna takes no step with a logarithm, so there the draw is rounded afterwards."""
        return {"step": dimension.q} if dimension.q and not dimension.log else {"log": dimension.log}

    def _distribution(self, dimension: Dimension) -> Any:
        from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

        kind: Any = IntDistribution if dimension.whole else FloatDistribution
        if dimension.values:
            return CategoricalDistribution(_labels(dimension))
        return kind(dimension.low, dimension.high, **self._spacing(dimension))


class _Tune:
    """Tune's spaces have no conditions, so it draws every key, and those that do not apply are dropped."""

    def __init__(self, config: StudyConfig, searcher: Any, known: Known, blamed: Any) -> None:
        self.config = config
        self.searcher = searcher
        self.blamed = blamed
        self._asked = 0
        domains = {key: self._domain(dimension) for key, dimension in config.space.items()}
        with blamed():
            taken = searcher.set_search_properties(_METRIC, "max", domains)
        if not taken or searcher.mode not in (None, "max"):
            raise ConfigError("search.searcher must take its space, metric and mode from us. Leave them out.")
        self.metric = searcher.metric or _METRIC
        firsts = {
            key: dimension.values[0] if dimension.values else dimension.low
            for key, dimension in config.space.items()
        }
        with blamed(), suppress(NotImplementedError):
            for point, score in known:
                labels = {key: _label(config.space[key], value) for key, value in (firsts | point).items()}
                searcher.add_evaluated_point(labels, score, pruned=score is None)
            return
        say("note: this searcher takes no earlier results. It learns a stored score by proposing that point.")

    def ask(self) -> tuple[int, Point] | None:
        self._asked += 1
        point: Point = {}
        with self.blamed():
            drawn = self.searcher.suggest(str(self._asked))
            if not isinstance(drawn, Mapping):  # it waits for results, or has finished
                return None
            for key, dimension in self.config.space.items():
                if dimension.applies({**self.config.values, **point}):
                    point[key] = _value(dimension, drawn[key])
        return self._asked, point

    def tell(self, proposal: int, score: float | None, failed: bool = False) -> None:
        result = None if score is None else {self.metric: score, "training_iteration": 1}
        with self.blamed():
            self.searcher.on_trial_complete(str(proposal), result, error=failed or score is None)

    @staticmethod
    def _domain(dimension: Dimension) -> Any:
        """Without the step, which several searchers would drop. Each draw is rounded to it afterwards."""
        from ray import tune

        low, high = dimension.low or 0, dimension.high or 0
        if dimension.values:
            return tune.choice(_labels(dimension))
        if dimension.whole:
            return (tune.lograndint if dimension.log else tune.randint)(int(low), int(high) + 1)
        return (tune.loguniform if dimension.log else tune.uniform)(low, high)
