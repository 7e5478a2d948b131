"""A configuration: everything that defines one training, apart from its data, split and seed."""

import math
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from .command import Command
from .errors import InputError, listed, require, require_positive
from .usercode import UserCode

NETWORKS: Mapping[str, Mapping[str, Any]] = {
    "lstm": {"hidden": 32, "layers": 1, "dropout": 0.0},
    "gru": {"hidden": 32, "layers": 1, "dropout": 0.0},
    "cnn": {"hidden": 32, "layers": 2, "dropout": 0.0, "kernel": 5},
    "mlp": {"hidden": 32, "layers": 1, "dropout": 0.0},
    "deepconvlstm": {"hidden": 128, "layers": 2, "dropout": 0.5, "kernel": 5, "filters": 64},
}
AS_GIVEN = ("_labels_", "_framed_")  # keys of `model` that say in which form an estimator takes X and y
ESTIMATORS: Mapping[str, Mapping[str, Any]] = {
    "naive_bayes": {"statistics": "full"},
    "forest": {"statistics": "full", "trees": 100},
    "svm": {"statistics": "full", "c": 1.0},
    "knn": {"statistics": "full", "neighbours": 3},
}
RECIPES: Mapping[str, Mapping[str, Any]] = {
    "coral": {**NETWORKS["lstm"], "group": "subject", "penalty": 1.0},
    "groupdro": {**NETWORKS["lstm"], "group": "subject", "eta": 0.01},
    "rocket": {"kernels": 2000},
}
FAMILIES = {**NETWORKS, **ESTIMATORS, **RECIPES}
# The built-in parts of a training, by `train` key. The defaults are in no hash, so they never change.
PARTS: Mapping[str, Mapping[str, Mapping[str, Any]]] = {
    "loss": {
        "cross_entropy": {},  # with a target, the default is the squared error
        "focal": {"gamma": 2.0},
        "label_smoothing": {"smoothing": 0.1},
        "absolute_error": {},
        "huber": {"delta": 1.0},
    },
    "augment": {
        "jitter": {"sigma": 0.05},
        "scaling": {"sigma": 0.1},
        "rotation": {"degrees": 180.0, "channels": ["*"]},
        "time_warp": {"sigma": 0.2},
    },
    "sampler": {"shuffle": {}, "balanced": {}},
    "schedule": {"static": {}, "plateau": {}, "onecycle": {}, "cosine": {}},
    "optimiser": {"adam": {}, "adamw": {}, "sgd": {}},
    "adapt": {
        "none": {},
        "head": {"steps": 100, "lr": 0.01},
        "all": {"steps": 100, "lr": 0.001},
        "refit": {},
        "offset": {},
    },
}
_TARGET_LOSSES = ("absolute_error", "huber")
_LARGEST = {
    "hidden": 100_000,
    "layers": 1000,
    "kernel": 10_000,
    "filters": 10_000,
    "trees": 100_000,
    "kernels": 100_000,
}
_MOST_WEIGHTS = 200_000_000  # of a built-in network: 3.2 GB with their gradients and Adam's state
BY_GROUP = ("subject", "recording")  # the normalisations that need no training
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
    before: int | None = None  # with it, each event has one window, from this many samples before it
    pool: Literal["recording"] | None = None  # one answer for all the windows of a recording
    given: bool | None = None  # windows of this length that came cut are the examples; None: where it matters

    def __post_init__(self) -> None:
        require_positive("window", length=self.length, step=self.step)
        for key, value in (("length", self.length), ("step", self.step)):
            require(value <= 10**9, f"window.{key}", value, "at most 1,000,000,000")
        require(abs(self.before or 0) <= 10**9, "window.before", self.before, "within ±1,000,000,000")
        if self.before is not None and self.pool:
            raise InputError(
                "window.pool makes an example of each recording, and data.events with window.before one of "
                "each event. Remove one."
            )
        # One training has one spelling, and so one hash.
        if self.before is not None:
            object.__setattr__(self, "step", self.length)
        if self.before is not None or self.pool:
            object.__setattr__(self, "label", "pure")

    @property
    def overlap(self) -> float:
        return max(0.0, (self.length - self.step) / self.length)


@dataclass(frozen=True)
class ModelSpec:
    """A built-in family with its parameters, or the user's `code` or `command` with its arguments."""

    name: str = "lstm"
    params: Mapping[str, Any] = field(default_factory=dict)
    code: UserCode | None = None
    makes: str | None = None  # the `Runner.kind` of what a function gives, unless that is a plain network
    command: Command | None = None
    variables: str = ""  # those of the environment that any of the user's code reads, each with a hash

    def __post_init__(self) -> None:
        if self.command is not None:
            self.command.require_values(self.params)
        if self.code is not None or self.command is not None:
            return
        require(self.name in FAMILIES, "model.name", f'"{self.name}"', f"one of {listed(FAMILIES)}")
        object.__setattr__(self, "params", {**FAMILIES[self.name], **self.params})
        for key, value in self.params.items():
            if key == "dropout":
                require(0 <= value < 1, "model.dropout", value, "at least 0 and below 1")
            elif key == "statistics":
                require(value in STATISTICS, "model.statistics", value, f"one of {listed(STATISTICS)}")
            elif key in ("penalty", "eta"):
                require(0 <= value < math.inf, f"model.{key}", value, "at least 0")
            elif key != "group":
                require_positive("model", **{key: value})
        _require_a_size_that_trains(self.name, self.params)


def _require_a_size_that_trains(name: str, params: Mapping[str, Any]) -> None:
    for key, most in _LARGEST.items():
        require(params.get(key, 0) <= most, f"model.{key}", params.get(key), f"at most {most:,}")
    hidden, layers, kernel, filters = (
        params.get(key, 1) for key in ("hidden", "layers", "kernel", "filters")
    )
    squares = (layers - 1) * kernel if name in ("cnn", "mlp") else 3 * (2 * layers - 1)
    sizes = [f"model.{key}={params[key]}" for key in _LARGEST if key in params]
    require_few_weights(squares * hidden**2 + (hidden + 3 * filters**2) * kernel, sizes)


def require_few_weights(weights: int, settings: list[str]) -> None:
    if weights > _MOST_WEIGHTS:
        raise InputError(
            f"{listed(settings)} give at least {weights:,} weights, but the limit is {_MOST_WEIGHTS:,}. "
            "Lower one."
        )


@dataclass(frozen=True)
class Part:
    """A loss, augmentation, sampler, schedule or optimiser: built in, or the user's `code`."""

    name: str
    params: Mapping[str, Any] = field(default_factory=dict)
    code: UserCode | None = None


def plain(value: Any) -> Any:
    """The value of a key, as a run's record keeps it."""
    if isinstance(value, tuple):
        return [plain(item) for item in value]
    if not isinstance(value, Part):
        return value
    if value.code is not None:
        return {"_target_": value.code.target, "_source_": value.code.digest, **value.params}
    return {"name": value.name, **value.params} if value.params else value.name


def _checked(key: str, part: "Part | str") -> Part:
    """The part, without the arguments that have their default."""
    part = Part(part) if isinstance(part, str) else part
    if part.code is not None:
        return part
    known = PARTS[key]
    require(part.name in known, f"train.{key}", f'"{part.name}"', f"one of {listed(known)}, or a _target_")
    defaults = known[part.name]
    for name, value in part.params.items():
        where = f"{name} in train.{key}"
        if name not in defaults:
            raise InputError(f"train.{key}={part.name} has no {name}. Its arguments: {listed(defaults)}.")
        if name == "channels":
            require(isinstance(value, list), where, value, 'a list of names, such as ["acc_*"]')
        else:
            most = {"degrees": 180, "smoothing": 1, "steps": 100_000}.get(name, 100)
            require(type(value) in (int, float) and 0 <= value <= most, where, value, f"from 0 to {most}")
    return Part(part.name, {name: value for name, value in part.params.items() if value != defaults[name]})


@dataclass(frozen=True)
class TrainSpec:
    """The `train` keys: how a model is fitted."""

    lr: float = 0.01
    batch_size: int = 128
    max_epochs: int = 400
    patience: int = 10
    schedule: str | Part = "static"
    plateau_patience: int = 4
    plateau_factor: float = 0.1
    optimiser: str | Part = "adam"
    momentum: float = 0.9
    weight_decay: float = 0.0
    clip: float | None = None
    class_weights: Literal["none", "balanced"] = "none"
    normalisation: Literal["standard", "minmax", "none", "subject", "recording"] = "standard"
    precision: Literal["float32", "tf32", "bfloat16"] = "float32"
    stop_on: Literal["stopping", "heldout"] = "stopping"
    loss: Part | None = None
    augment: tuple[Part, ...] | None = None
    sampler: Part | None = None
    adapt: Part | None = None  # to each person's support, after the training

    def __post_init__(self) -> None:
        # One training has one spelling, and so one hash.
        for key in ("schedule", "optimiser"):
            part = _checked(key, getattr(self, key))
            object.__setattr__(self, key, part if part.code else part.name)
        for key, default in (("loss", "cross_entropy"), ("sampler", "shuffle"), ("adapt", "none")):
            part = _checked(key, getattr(self, key) or default)
            object.__setattr__(self, key, None if part == Part(default) else part)
        augment = tuple(_checked("augment", part) for part in self.augment or ())
        object.__setattr__(self, "augment", augment or None)
        require_positive("train", lr=self.lr, batch_size=self.batch_size, max_epochs=self.max_epochs)
        require_positive("train", patience=self.patience, plateau_patience=self.plateau_patience)
        require_positive("train", clip=self.clip)
        require(0 < self.plateau_factor < 1, "train.plateau_factor", self.plateau_factor, "between 0 and 1")
        require(0 <= self.momentum < 1, "train.momentum", self.momentum, "at least 0 and below 1")
        require(0 <= self.weight_decay < math.inf, "train.weight_decay", self.weight_decay, "at least 0")

    @property
    def parts(self) -> list[Part]:
        """The loss, augmentations, sampler, schedule, optimiser and adaptation, where they are more than a
        name."""
        given = (self.loss, *(self.augment or ()), self.sampler, self.schedule, self.optimiser, self.adapt)
        return [part for part in given if isinstance(part, Part)]

    @property
    def stops_early(self) -> bool:
        """A schedule that is laid out over `max_epochs` would be another if it were cut short."""
        return self.schedule not in ("onecycle", "cosine")


@dataclass(frozen=True)
class Configuration:
    """One point of a search: all that defines a training, apart from its data, split and seed."""

    rules: SequenceRules = field(default_factory=SequenceRules)
    features: FeatureSpec = field(default_factory=FeatureSpec)
    window: WindowSpec = field(default_factory=WindowSpec)
    model: ModelSpec = field(default_factory=ModelSpec)
    train: TrainSpec = field(default_factory=TrainSpec)
    target: str | None = None  # the column of the number to predict. Its model has one output, and no classes

    def __post_init__(self) -> None:
        self._require_suited_to_target()
        if self.window.length == 1:  # a table of features: each row is a window, and time plays no part
            object.__setattr__(self, "rules", SequenceRules())
            object.__setattr__(self, "window", replace(self.window, step=1, label="pure"))

    def _require_suited_to_target(self) -> None:
        loss = self.train.loss.name if self.train.loss and self.train.loss.code is None else None
        if self.target is None:
            if loss in _TARGET_LOSSES:
                raise InputError(f"train.loss={loss} needs a number to predict, in data.columns.target.")
            return
        of_classes = {
            f"train.loss={loss}": loss not in (None, *_TARGET_LOSSES),
            "train.class_weights": self.train.class_weights != "none",
            "train.sampler=balanced": self.train.sampler == Part("balanced"),
            "window.label=majority": self.window.label == "majority",
            "model=naive_bayes": self.model.code is None and self.model.name == "naive_bayes",
        }
        if vain := [setting for setting, is_set in of_classes.items() if is_set]:
            raise InputError(
                f"{listed(vain)} needs classes, but data.columns.target is a number. Leave it out."
            )

    @property
    def codes(self) -> list[UserCode]:
        """All the user's own code in it. The model's is last."""
        return [self.features.code, *self.trained_codes] if self.features.code else self.trained_codes

    @property
    def trained_codes(self) -> list[UserCode]:
        """The user's own code that runs in a training: that of the model and its parts."""
        return [spec.code for spec in (*self.train.parts, self.model) if spec.code is not None]

    def before_support(self) -> "Configuration":
        """How a new person's recordings are prepared: their support gives what normalises them by subject."""
        if self.train.normalisation != "subject":
            return self
        return replace(self, train=replace(self.train, normalisation="standard"))

    def with_codes(self, **changes: Any) -> "Configuration":
        """The same, with these fields of every `UserCode` changed, and with copies of their arguments."""

        def changed(spec: Any) -> Any:
            if isinstance(spec, tuple):
                return tuple(map(changed, spec))
            if getattr(spec, "code", None) is None:
                return spec
            return replace(spec, params=deepcopy(spec.params), code=replace(spec.code, **changes))

        train = replace(self.train, **{key: changed(getattr(self.train, key)) for key in PARTS})
        return replace(self, features=changed(self.features), model=changed(self.model), train=train)

    def afresh(self) -> "Configuration":
        """The same, with the user's files to be imported anew, and for it alone.

        So a cache, a global, a class attribute or an argument that one training changes reaches no other.
        """
        return self.with_codes(imports={})
