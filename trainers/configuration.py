"""A configuration: everything that defines one training, apart from its data, split and seed."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from .errors import InputError
from .usercode import UserCode
from .wording import listed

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


def require(holds: bool, key: str, value: object, rule: str) -> None:
    if not holds:
        raise InputError(f"{key} is {value}, but must be {rule}.")


def require_positive(section: str, **values: float | None) -> None:
    for key, value in values.items():
        require(value is None or 0 < value < math.inf, f"{section}.{key}", value, "above 0")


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

    @property
    def is_fusable(self) -> bool:
        """Whether the fused engines can train it."""
        return self.code is None and self.name in ("lstm", "gru")

    @property
    def is_network(self) -> bool:
        """Whether it is trained by epochs, and so needs a stopping set."""
        if self.code is None:
            return self.name in NETWORKS
        maker = self.code.load()
        bases = {(base.__module__.split(".")[0], base.__name__) for base in getattr(maker, "__mro__", ())}
        network = ("torch", "Module") in bases
        # Else a stranger's study could name any installed function, and its arguments, for us to call.
        if not (self.code.sources or network or ("sklearn", "BaseEstimator") in bases):
            raise InputError(
                f"model._target_ is {self.code.target}, "
                "which is neither a torch.nn.Module nor a scikit-learn "
                "estimator. Call it from a file beside the config."
            )
        return network or not hasattr(maker, "fit")


@dataclass(frozen=True)
class TrainSpec:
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
    rules: SequenceRules = field(default_factory=SequenceRules)
    features: FeatureSpec = field(default_factory=FeatureSpec)
    window: WindowSpec = field(default_factory=WindowSpec)
    model: ModelSpec = field(default_factory=ModelSpec)
    train: TrainSpec = field(default_factory=TrainSpec)

    def __post_init__(self) -> None:
        if self.window.length == 1:  # a table of features: each row is a window, and time plays no part
            object.__setattr__(self, "rules", SequenceRules())
            object.__setattr__(self, "window", WindowSpec(1, 1))

    def hyperparameters(self) -> dict[str, Any]:
        """The values that bear on the training, by dotted key. Those without effect are left out."""
        train = asdict(self.train)
        if not self.model.is_network:
            train = {key: train[key] for key in ("class_weights", "normalisation")}
        if self.train.schedule == "static":
            train = {key: value for key, value in train.items() if not key.startswith("plateau")}
        if self.train.optimiser != "sgd":
            train.pop("momentum", None)
        sections = {
            "data": asdict(self.rules),
            "features": _named(self.features),
            "window": asdict(self.window),
            "model": _named(self.model),
            "train": train,
        }
        return {
            f"{section}.{key}": list(value) if isinstance(value, tuple) else value
            for section, values in sections.items()
            for key, value in values.items()
            if value is not None or section in ("model", "features")
        }


def _named(spec: FeatureSpec | ModelSpec) -> dict[str, Any]:
    code = {} if spec.code is None else {"_target_": spec.code.target, "_source_": spec.code.digest}
    return {"name": spec.name, **spec.params, **code}
