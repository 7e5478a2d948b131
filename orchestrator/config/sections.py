"""The sections of a config that the orchestrator reads. Their fields are the keys."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, cast

import pandas as pd

from ...analysis.measures import ERRORS, RANKING
from ...analysis.stats import Requirement
from ...analysis.store import ACCEPTABLE, KNOWN_MEASURES
from ...analysis.verdict import Limits
from ...trainers import listed, nearest, require, require_positive
from ...trainers.data.splits import SUPPORT_UNITS
from ..errors import ConfigError

MOST_RUNS = 200_000
_OF_A_POPULATION = ("share", "learning_curve", "folds", "develop_on")
_OVER_CLASSES = ("precision_present", "precision_macro", "recall_macro", "f1_macro")
_NO_REASONS = ("true", "false", "yes", "no", "null", "none", "on")


@dataclass(frozen=True)
class FeatureKeys:
    name: str = "raw"
    sets: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # named subsets of the channels
    gravity: tuple[str, ...] | None = None
    gravity_points: Literal["down", "up"] | None = None
    attitude: tuple[str, ...] | None = None
    angles: Literal["radians", "degrees"] | None = None
    rotation: str | None = None
    field: tuple[str, ...] | None = None


@dataclass(frozen=True)
class SearchSpec:
    """The `search` keys."""

    method: Literal["grid", "random", "tpe", "searcher"] = "grid"
    searcher: Mapping[str, Any] | None = None  # a `_target_` with its arguments
    repeats: int = 1  # trainings of each configuration in the stage that selects
    space: Mapping[str, Any] = field(default_factory=dict)
    budget: int | None = None  # configurations; for random and tpe, 20 unless `hours` is set
    hours: float | None = None  # of training in the screening, summed over the devices
    seed: int = 0
    prune: Literal["none", "asha"] = "none"
    grace_epochs: int = 3
    reduction: int = 3

    def __post_init__(self) -> None:
        require_positive("search", budget=self.budget, hours=self.hours, grace_epochs=self.grace_epochs)
        require(self.reduction > 1, "search.reduction", self.reduction, "2 or more")
        require(self.seed >= 0, "search.seed", self.seed, "at least 0")
        require((self.budget or 0) <= MOST_RUNS, "search.budget", self.budget, f"at most {MOST_RUNS:,}")
        require(0 < self.repeats <= 1000, "search.repeats", self.repeats, "from 1 to 1,000")
        if self.method == "grid" and self.budget is not None:
            raise ConfigError("search.budget has no effect on a grid. Set search.method to random or tpe.")
        if self.method == "searcher" and not isinstance((self.searcher or {}).get("_target_"), str):
            raise ConfigError("search.searcher needs a _target_, such as optuna.samplers.QMCSampler.")

    @property
    def adaptive(self) -> bool:
        """Whether it chooses each configuration by the scores so far."""
        return self.method in ("tpe", "searcher")


@dataclass(frozen=True)
class Neighbours:
    order: tuple[str, ...] = ()
    edges: tuple[tuple[str, str], ...] = ()
    segments: Mapping[str, str] = field(default_factory=dict)  # class -> its segment


@dataclass(frozen=True)
class ProtocolSpec:
    """The `protocol` keys: what is held out, and by which rule it is judged."""

    axes: tuple[str, ...] | None = None
    holdout: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    campaign_order: tuple[str, ...] = ()
    select_on: str | None = None
    measure: str = "precision_present"
    background: str | None = None  # the class that makes no activity record
    k: float | None = None
    floor: float | None = None
    recall_floor: float | None = None
    ceiling: float | None = None  # of an error, in the target's units
    require: tuple[Mapping[str, str], ...] = ()  # each with measure, class, min or max, and over
    each_group: bool = False
    accept: Mapping[str, str] = field(default_factory=dict)  # a finding's CODE or CODE/CASE -> the reason
    population: str | None = None
    share: float = 0.8
    folds: int = 60  # the most of a population
    develop_on: tuple[str, ...] = ()  # people, or one share of them
    earlier_attempts: int = 0
    support: Mapping[str, float] = field(default_factory=dict)  # one unit, and so many of it
    learning_curve: bool = False
    repeats: int = 59
    stop_early: bool = True
    seed: int = 0
    neighbours: Neighbours = field(default_factory=Neighbours)
    rotate: tuple[str, ...] = ()
    rotate_repeats: int = 5
    uncertainties: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._check_values()
        self._check_population()
        check_accepted(self.accept, "protocol.accept")
        require_positive("protocol", ceiling=self.ceiling)
        self._check_support()
        self._check_records()
        self._check_axes()

    def _check_values(self) -> None:
        require(
            0 <= self.repeats <= MOST_RUNS, "protocol.repeats", self.repeats, f"between 0 and {MOST_RUNS:,}"
        )
        binding = [name for name, measure in KNOWN_MEASURES.items() if measure.binds]
        wanted = f"one of {listed(binding, most=len(binding))}"
        require(self.measure in binding, "protocol.measure", f'"{self.measure}"', wanted)
        require(self.seed >= 0, "protocol.seed", self.seed, "at least 0")
        require(
            0 < self.rotate_repeats <= 1000, "protocol.rotate_repeats", self.rotate_repeats, "from 1 to 1,000"
        )
        require(0 < self.share <= 0.99, "protocol.share", self.share, "above 0 and at most 0.99")
        require(
            0 <= self.earlier_attempts <= 1000,
            "protocol.earlier_attempts",
            self.earlier_attempts,
            "from 0 to 1,000",
        )
        require(
            self.population not in ("", "campaign", "time", "label", "block"),
            "protocol.population",
            self.population,
            "a group column, such as subject",
        )
        require(1 < self.folds <= 2000, "protocol.folds", self.folds, "from 2 to 2,000")

    def _check_population(self) -> None:
        idle = [
            f"protocol.{key}" for key in _OF_A_POPULATION if getattr(self, key) != getattr(ProtocolSpec, key)
        ]
        if any(wanted.over == "mean" for wanted in self.requirements):
            idle.append("over: mean")
        if self.population is None and idle:
            raise ConfigError(f"{listed(idle)} would have no effect without protocol.population.")

    def _check_support(self) -> None:
        for unit, size in self.support.items():
            is_count = size > 0 and (unit == "seconds" or float(size).is_integer())
            wanted = f"one of {listed(SUPPORT_UNITS)} with its number, such as {{recordings: 2}}"
            require(
                len(self.support) == 1 and unit in SUPPORT_UNITS and is_count,
                "protocol.support",
                dict(self.support),
                wanted,
            )

    def _check_records(self) -> None:
        if self.measure != "segment_f1":
            if self.background is not None:
                raise ConfigError("protocol.background has no effect without protocol.measure=segment_f1.")
            return
        if self.floor is None or self.k or self.recall_floor:
            raise ConfigError(
                "segment_f1 has no chance level. Declare protocol.floor, and neither k nor recall_floor."
            )
        require(0 < self.floor < 1, "protocol.floor", self.floor, "between 0 and 1")
        if means := [wanted.measure for wanted in self.requirements if wanted.measure in _OVER_CLASSES]:
            raise ConfigError(
                f"{listed(means)} in protocol.require would count windows, and miss a class that the decoder "
                "drops. With segment_f1, require the precision, recall or f1 of each class."
            )

    def _check_axes(self) -> None:
        if self.axes is None:
            return
        shown = f"[{', '.join(self.axes)}]"
        require(0 < len(self.axes) == len(set(self.axes)), "protocol.axes", shown, "distinct group columns")
        free = not {"campaign", "time", "label"} & set(self.axes)
        wanted = "without campaign, time and label; see protocol.holdout.campaign"
        require(free, "protocol.axes", shown, wanted)

    @property
    def keys_for_classes(self) -> list[str]:
        """Those that are set, and cannot apply to a target."""
        given = {key: getattr(self, key) for key in ("floor", "recall_floor", "k", "background")}
        keys = [f"protocol.{key}" for key, value in given.items() if value is not None]
        if self.neighbours != Neighbours():
            keys.append("protocol.neighbours")
        if self.measure not in ERRORS:
            keys.append(f"protocol.measure={self.measure}")
        of_classes = (wanted for wanted in self.requirements if wanted.measure not in ERRORS)
        return keys + [f"{wanted.name} in protocol.require" for wanted in of_classes]

    @property
    def keys_for_a_target(self) -> list[str]:
        """Those that are set, and cannot apply to classes."""
        keys = [] if self.ceiling is None else ["protocol.ceiling"]
        if self.measure in ERRORS:
            keys.append(f"protocol.measure={self.measure}")
        of_errors = (wanted for wanted in self.requirements if wanted.measure in ERRORS)
        return keys + [f"{wanted.name} in protocol.require" for wanted in of_errors]

    @property
    def develop_share(self) -> float | None:
        """`develop_on`, where it is a share. Development takes two people, so a lone name is none."""
        if len(self.develop_on) != 1:
            return None
        share = cast(float, pd.to_numeric(self.develop_on[0], errors="coerce"))
        return float(share) if 0 < share < 1 else None

    @property
    def ranks(self) -> bool:
        """Whether its rule has a measure of the ranking, which needs exact probabilities."""
        return any(
            name in RANKING for name in (self.measure, *(entry.get("measure") for entry in self.require))
        )

    @property
    def requirements(self) -> tuple[Requirement, ...]:
        """`require`, checked and typed."""
        return tuple(_requirement(entry) for entry in self.require)

    @property
    def limits(self) -> Limits:
        """Its keys that make a rule."""
        return Limits(**{key.name: getattr(self, key.name) for key in fields(Limits)})


def check_accepted(accepted: Mapping[str, str], key: str) -> None:
    """Refuses a code that cannot be accepted, and a reason that says nothing. `key` names the setting."""
    for name, reason in accepted.items():
        code = name.partition("/")[0]
        if code not in ACCEPTABLE:
            raise ConfigError(
                f'{key} names "{code}", which is no finding that can be accepted. '
                f"Did you mean {nearest(code, ACCEPTABLE)}?"
            )
        written = any(map(str.isalpha, reason)) and reason.strip().lower() not in _NO_REASONS
        require(
            written, f"{key}.{name}", f'"{reason}"', "your reason, in words: it is shown beside the verdict"
        )


def _requirement(entry: Mapping[str, str]) -> Requirement:
    def demand(holds: bool, wanted: str) -> None:
        shown = ", ".join(f"{key}: {value}" for key, value in entry.items())
        require(holds, "protocol.require", f"{{{shown}}}", wanted)

    known = {name: measure for name, measure in KNOWN_MEASURES.items() if measure.required}
    demand(entry.get("measure") in known, f"on one of the measures {listed(known, most=len(known))}")
    measure = known[entry["measure"]]
    side = "max" if measure.lower_is_better else "min"
    of_class = measure.takes_class == "always" or (measure.takes_class == "may" and "class" in entry)
    keys = ["measure", "class", side] if of_class else ["measure", side]
    demand(entry.keys() - {"over"} == set(keys), f"a mapping of {listed(keys)}")
    limit = cast(float, pd.to_numeric(entry[side], errors="coerce"))
    if measure.is_share:
        demand(0 <= limit <= 1, f"given a {side} from 0 to 1")
    else:
        demand(0 <= limit < math.inf, f"given a {side} from 0")
    over = entry.get("over", "each")
    demand(over in ("each", "mean"), "over each or over mean")
    demand(over == "each" or measure.is_share, "over each, since only a mean between 0 and 1 has a bound")
    return Requirement(
        measure.name,
        float(limit),
        ceiling=measure.lower_is_better,
        inclusive=True,
        label=entry.get("class"),
        over="mean" if over == "mean" else "each",
    )


@dataclass(frozen=True)
class SlurmSpec:
    """The `cluster.slurm` keys."""

    nodes: int = 1
    cpus_per_node: int | None = None  # None: whole machines
    gpus_per_node: int = 0
    memory: str | None = None  # per node
    time: str | None = None
    partition: str | None = None
    account: str | None = None
    options: tuple[str, ...] = ()  # more for sbatch, each as --name or --name=value
    setup: tuple[str, ...] = ()  # lines of shell that run first, such as `module load cuda`
    warning_seconds: int = 120  # before the time limit
    requeues: int = 20
    submit: bool = True

    def __post_init__(self) -> None:
        counts = {name: getattr(self, name) for name in ("nodes", "cpus_per_node", "warning_seconds")}
        require_positive("cluster.slurm", **counts)
        for key in ("gpus_per_node", "requeues"):
            require(getattr(self, key) >= 0, f"cluster.slurm.{key}", getattr(self, key), "at least 0")
        for option in self.options:
            long = re.fullmatch(r"--[a-z][a-z-]*(=.*)?", option) is not None
            require(long, "cluster.slurm.options", repr(option), "a list of --name or --name=value")


@dataclass(frozen=True)
class ClusterSpec:
    """The `cluster` keys: where the runs train."""

    name: Literal["local", "debug", "ray", "slurm"] = "local"
    address: str | None = None
    cpus: int | None = None  # None: all that are allowed
    gpus: int | None = None
    threads: int = 1
    trials_per_gpu: int | None = None  # None: a few, as the cores allow
    gpus_per_run: int | None = None  # whole cards, for a command
    engine: str = "auto"
    retries: int = 3
    checkpoint_seconds: float = 300.0
    wait_seconds: float = 600.0  # for a machine that fits, when the last one is lost
    run_seconds: float = 21_600.0  # that a run may go without finishing an epoch
    slurm: SlurmSpec = SlurmSpec()

    def __post_init__(self) -> None:
        require_positive("cluster", cpus=self.cpus, threads=self.threads, trials_per_gpu=self.trials_per_gpu)
        for key in ("gpus", "gpus_per_run", "retries", "checkpoint_seconds", "wait_seconds"):
            require((getattr(self, key) or 0) >= 0, f"cluster.{key}", getattr(self, key), "at least 0")
        require(0 < self.run_seconds <= 1e8, "cluster.run_seconds", self.run_seconds, "above 0, up to 1e8")
        # More would not fit Ray's ten-thousandths evenly.
        require((self.trials_per_gpu or 1) <= 64, "cluster.trials_per_gpu", self.trials_per_gpu, "at most 64")
        if self.engine != "auto":  # the engines import torch
            from ...trainers.engines import require_engine

            require_engine(self.engine)
        if self.gpus_per_run is not None and self.trials_per_gpu not in (None, 1):
            raise ConfigError(
                "cluster.gpus_per_run gives whole cards, so cluster.trials_per_gpu cannot share them."
            )
        if self.name != "ray" and self.address is not None:
            raise ConfigError(f"cluster.address has no effect on cluster={self.name}. Choose cluster=ray.")


@dataclass(frozen=True)
class TrackingSpec:
    """The `tracking` keys: where the study is stored."""

    uri: str | None = None
    experiment: str | None = None
    wait_seconds: float = 3600.0  # for a server that is away
    windows: bool = False  # the store gets a sample of raw windows too

    def __post_init__(self) -> None:
        require(self.wait_seconds >= 0, "tracking.wait_seconds", self.wait_seconds, "at least 0")
        if self.uri is not None and re.search(r"://.*@|\?", self.uri):
            raise ConfigError(
                "tracking.uri holds credentials or a query, which would be stored with the study. "
                "Put them in MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD."
            )
        if self.uri is not None:
            http = self.uri.startswith(("http://", "https://"))
            require(http, "tracking.uri", self.uri, "the http(s) address of an MLflow server, or left out")


Strategy = Literal["mixed", "user_dependent", "user_independent", "user_calibrated", "user_adaptive"]


@dataclass(frozen=True)
class ConformalSpec:
    iterations: int = 20
    confidence: float = 0.95
    strategies: tuple[Strategy, ...] = ("mixed", "user_dependent", "user_independent", "user_calibrated")
    user: str = "subject"  # the group column that tells users apart
    min_examples: int = 5  # of every class, or the user is left out
    class_conditional: bool = False  # a threshold for each class
    seed: int = 0  # of the splits
    staged: bool = False  # `trueshift run` also measures prediction sets at every stage

    def __post_init__(self) -> None:
        require(self.iterations > 0, "conformal.iterations", self.iterations, "at least 1")
        require(
            0 < self.confidence < 1, "conformal.confidence", self.confidence, "between 0 and 1, such as 0.95"
        )
        require(bool(self.strategies), "conformal.strategies", "empty", "a list such as [mixed]")
        require(self.user not in ("", "time", "label"), "conformal.user", f'"{self.user}"', "a group column")
        require(self.min_examples >= 0, "conformal.min_examples", self.min_examples, "at least 0")
        require(self.seed >= 0, "conformal.seed", self.seed, "at least 0")
