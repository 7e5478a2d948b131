"""The one protocol that every kind of model is trained through."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np

from ..configuration import Configuration, FeatureSpec, ModelSpec, TrainSpec, plain
from ..data.signals import Windows
from ..sources import library_version
from ..task import Classifier, Listener, Member, Result, Task


@dataclass(frozen=True)
class Place:
    """Where a bundle trains. `share` is the part of a GPU that it may use."""

    device: str = "cpu"
    engine: str = "plain"
    share: float = 1.0


class Trainer(ABC):
    """Fits and loads the models of one configuration. The `Classifier` that it gives predicts and saves.

    A new kind of model is one subclass, listed in `kinds.py`. Slow libraries are imported inside its
    methods, since the driver makes a trainer for every configuration that it plans.
    """

    kind: ClassVar[str]  # a record names it where the model comes from a function
    file_format: ClassVar[Literal["safetensors", "skops"]]
    by_epochs: ClassVar[bool]  # it needs a stopping set, and can use a GPU
    train_keys: ClassVar[tuple[str, ...] | None] = None  # those that bear on it; None for all
    refused_keys: ClassVar[tuple[str, ...]] = ("loss", "augment", "sampler")  # unless they bear on it
    imports: ClassVar[tuple[str, ...]] = ("torch",)  # the libraries that its built-in models compute with

    def __init__(self, configuration: Configuration) -> None:
        self.configuration = configuration

    @classmethod
    def knows(cls, made: type) -> bool:
        """Whether an object of this class, which a function of the user's gave, is of this kind."""
        return False

    @classmethod
    @abstractmethod
    def takes(cls, model: ModelSpec) -> bool:
        """Whether the model is of this kind."""

    @abstractmethod
    def fit(
        self, members: Sequence[Member], place: Place, listener: Listener
    ) -> Iterator[tuple[Member, Classifier | None, Result]]:
        """Yields each member as it finishes, with its model and a result that has no predictions yet."""

    @abstractmethod
    def load(self, data: bytes, classes: int, device: str = "cpu") -> Classifier:
        """The model from what `Classifier.to_bytes` gave."""

    @abstractmethod
    def check(self, task: Task) -> None:
        """Tries the model on a few windows, so that a broken one fails once and not in every worker."""

    def seeds_itself(self, task: Task) -> bool:
        """Whether the user's code fixes its own randomness, so that all repeats would be one training."""
        return False

    def seconds_per_epoch(self, task: Task) -> float | None:
        """On one core, from a few steps. None where that cannot be told quickly."""
        return None

    def fills_a_gpu(self, task: Task, engine: str) -> bool:
        """Whether its members take their steps together there, and so gain from one large bundle."""
        return False

    def repeats_its_bits(self, engine: str, device: str) -> bool:
        """Whether a run, trained again alone on the same CPU and libraries, gives the very same answers."""
        return device == "cpu"

    @property
    def stops_on(self) -> Literal["stopping", "heldout"] | None:
        """The windows that end its training, if any do."""
        return self.configuration.train.stop_on if self.by_epochs else None

    @property
    def bundle_key(self) -> str:
        """Members with the same key may share a bundle, whatever their splits and learning rates."""
        return repr(self.hyperparameters() | {"train.lr": None})

    def unheeded(self) -> list[str]:
        """The `train` keys that are set and would be expected to act, but have no effect on this model."""
        train, heeded = self.configuration.train, self.hyperparameters()
        changed = (key for key in self.refused_keys if getattr(train, key) != getattr(TrainSpec, key))
        return [f"train.{key}" for key in changed if f"train.{key}" not in heeded]

    def libraries(self) -> dict[str, str]:
        """The versions of the libraries that the model and the user's code call, by import name."""
        own = {name: version for code in self.configuration.codes for name, version in code.libraries.items()}
        return {name: library_version(name) for name in self.imports} | own

    def hyperparameters(self) -> dict[str, Any]:
        """The values that bear on the training, by dotted key. Those without effect are left out."""
        own = self.configuration
        train = {key: value for key, value in vars(own.train).items() if key in (self.train_keys or (key,))}
        if self.train_keys is None and not own.train.stops_early:
            del train["patience"]
        if own.train.schedule != "plateau":
            train = {key: value for key, value in train.items() if not key.startswith("plateau")}
        if own.train.optimiser != "sgd":
            train.pop("momentum", None)
        files = [file.record() for code in own.codes[:1] for file in code.files]
        found = {key: value for key, value in {"_makes_": own.model.makes, "_files_": files}.items() if value}
        sections = {
            "data": vars(own.rules),
            "features": _named(own.features),
            "window": vars(own.window),
            "model": _named(own.model) | found,
            "train": train,
        }
        return {
            f"{section}.{key}": plain(value)
            for section, values in sections.items()
            for key, value in values.items()
            if value is not None or section in ("model", "features")
        }


def few_windows(task: Task, most: int = 120) -> Task:
    """The task with some windows of each class, from all over the recordings."""

    def thinned(windows: Windows) -> Windows:
        each = (np.flatnonzero(windows.labels == code) for code in range(task.classes))
        return windows[np.sort(np.concatenate([own[:: len(own) // size + 1] for own in each]))]

    size = max(20, most // task.classes)
    return replace(task, train=thinned(task.train), stopping=thinned(task.stopping))


def _named(spec: FeatureSpec | ModelSpec) -> dict[str, Any]:
    code = {} if spec.code is None else {"_target_": spec.code.target, "_source_": spec.code.digest}
    return {"name": spec.name, **spec.params, **code}
