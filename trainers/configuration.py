"""A configuration: everything that defines one training, apart from its data, split and seed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from .errors import listed, require, require_positive
from .usercode import UserCode

NETWORKS: Mapping[str, Mapping[str, Any]] = {
    "lstm": {"hidden": 32, "layers": 1, "dropout": 0.0},
    "gru": {"hidden": 32, "layers": 1, "dropout": 0.0},
    "cnn": {"hidden": 32, "layers": 2, "dropout": 0.0, "kernel": 5},
    "mlp": {"hidden": 32, "layers": 1, "dropout": 0.0},
}
ESTIMATORS: Mapping[str, Mapping[str, Any]] = {
    "naive_bayes": {"statistics": "full"},
    "forest": {"statistics": "full", "trees": 100},
    "svm": {"statistics": "full", "c": 1.0},
    "knn": {"statistics": "full", "neighbours": 3},
}
FAMILIES = {**NETWORKS, **ESTIMATORS}
STATISTICS = ("full", "triaxial", "samples")
GEOMAGNETIC = tuple(
    name + suffix for name in ("magnitude", "vector", "gravity", "world") for suffix in ("", "+attitude")
)


@dataclass(frozen=True)
class SequenceRules:
    """How samples become sequences. `max_gap` is in seconds; `min_length` in samples as recorded."""

    rate: float | None = None
    max_gap: float | None = None
    min_length: int = 1

    def __post_init__(self) -> None:
        require_positive("data", rate=self.rate, max_gap=self.max_gap, min_length=self.min_length)


@dataclass(frozen=True)
class FeatureSpec:
    """`raw`, a named subset of the channels, a geomagnetic set, or a function of the user's."""

    name: str = "raw"
    params: Mapping[str, Any] = field(default_factory=dict)
    code: UserCode | None = None


@dataclass(frozen=True)
class WindowSpec:
    """The `window` keys. Length and step are in samples."""

    length: int = 50
    step: int = 10
    label: Literal["pure", "last", "majority"] = "pure"

    def __post_init__(self) -> None:
        require_positive("window", length=self.length, step=self.step)

    @property
    def overlap(self) -> float:
        return max(0.0, (self.length - self.step) / self.length)


@dataclass(frozen=True)
class ModelSpec:
    """A built-in family with its parameters, or the user's `code` with its keyword arguments."""

    name: str = "lstm"
    params: Mapping[str, Any] = field(default_factory=dict)
    code: UserCode | None = None

    def __post_init__(self) -> None:
        if self.code is not None:
            return
        require(self.name in FAMILIES, "model.name", f'"{self.name}"', f"one of {listed(FAMILIES)}")
        object.__setattr__(self, "params", {**FAMILIES[self.name], **self.params})
        for key, value in self.params.items():
            if key == "dropout":
                require(0 <= value < 1, "model.dropout", value, "at least 0 and below 1")
            elif key == "statistics":
                require(value in STATISTICS, "model.statistics", value, f"one of {listed(STATISTICS)}")
            else:
                require_positive("model", **{key: value})


@dataclass(frozen=True)
class TrainSpec:
    """The `train` keys: how a model is fitted."""

    lr: float = 0.01
    batch_size: int = 128
    max_epochs: int = 400
    patience: int = 10
    schedule: Literal["static", "plateau"] = "static"
    plateau_patience: int = 4
    plateau_factor: float = 0.1
    optimiser: Literal["adam", "adamw", "sgd"] = "adam"
    momentum: float = 0.9
    weight_decay: float = 0.0
    clip: float | None = None
    class_weights: Literal["none", "balanced"] = "none"
    normalisation: Literal["standard", "minmax", "none"] = "standard"
    precision: Literal["float32", "tf32", "bfloat16"] = "float32"
    stop_on: Literal["stopping", "heldout"] = "stopping"

    def __post_init__(self) -> None:
        require_positive("train", lr=self.lr, batch_size=self.batch_size, max_epochs=self.max_epochs)
        require_positive("train", patience=self.patience, plateau_patience=self.plateau_patience)
        require_positive("train", clip=self.clip)
        require(0 < self.plateau_factor < 1, "train.plateau_factor", self.plateau_factor, "between 0 and 1")
        require(0 <= self.momentum < 1, "train.momentum", self.momentum, "at least 0 and below 1")
        require(0 <= self.weight_decay < math.inf, "train.weight_decay", self.weight_decay, "at least 0")


@dataclass(frozen=True)
class Configuration:
    """One point of a search: all that defines a training, apart from its data, split and seed."""

    rules: SequenceRules = field(default_factory=SequenceRules)
    features: FeatureSpec = field(default_factory=FeatureSpec)
    window: WindowSpec = field(default_factory=WindowSpec)
    model: ModelSpec = field(default_factory=ModelSpec)
    train: TrainSpec = field(default_factory=TrainSpec)

    def __post_init__(self) -> None:
        if self.window.length == 1:  # a table of features: each row is a window, and time plays no part
            object.__setattr__(self, "rules", SequenceRules())
            object.__setattr__(self, "window", WindowSpec(1, 1))
