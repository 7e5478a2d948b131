"""The runner: a configuration, a fold and a seed in; predictions by example out."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from ..arrays import FloatArray, IntArray
from ..configuration import Configuration, FeatureSpec, ModelSpec, TrainSpec, plain
from ..errors import InputError
from ..predictor import Predictor
from ..sources import library_version
from ..task import Listener, Member, Result, Task


@dataclass(frozen=True)
class Place:
    """Where a bundle trains. `share` is the part of a GPU that it may use."""

    device: str = "cpu"
    engine: str = "plain"
    share: float = 1.0
    # For a runner that starts other processes:
    gpus: tuple[str, ...] = ()  # as CUDA_VISIBLE_DEVICES names them
    threads: int = 1
    retries: int = 0
    seconds: float = math.inf  # that a run may go without finishing an epoch


class Runner(ABC):
    """Does the runs of one configuration. It need not leave a model behind; a `Trainer` is one that does.

    A new runner is one subclass, listed in `kinds.py`. Slow libraries are imported inside its methods,
    since the driver makes a runner for every configuration that it plans.
    """

    kind: ClassVar[str]  # a record names it where the model comes from a function
    file_format: ClassVar[Literal["safetensors", "skops"] | None] = None  # of `Result.weights`
    by_epochs: ClassVar[bool] = True  # it needs a stopping set, and can use a GPU
    train_keys: ClassVar[tuple[str, ...] | None] = None  # those that bear on it; None for all
    refused_keys: ClassVar[tuple[str, ...]] = ("loss", "augment", "sampler")  # unless they bear on it
    imports: ClassVar[tuple[str, ...]] = ()  # the libraries that its built-in models compute with

    def __init__(self, configuration: Configuration) -> None:
        self.configuration = configuration

    @classmethod
    @abstractmethod
    def takes(cls, model: ModelSpec) -> bool:
        """Whether the model is of this kind."""

    @classmethod
    def knows(cls, made: type) -> bool:
        """Whether an object of this class, which a function of the user's gave, is of this kind."""
        return False

    @abstractmethod
    def run(
        self, members: Sequence[Member], place: Place, listener: Listener
    ) -> Iterator[tuple[Member, Result]]:
        """Yields each member as it finishes, with predictions for each of its task's `scored` sets."""

    def load(self, weights: bytes | None, classes: int, device: str = "cpu") -> Predictor:
        """The predictor of a finished run, from its `Result.weights`."""
        raise InputError(f"{self.configuration.model.name} leaves no model that could answer other data.")

    def rehearse(self, task: Task, seed: int) -> None:
        """Runs the user's code once on a little of the task, so that the files which it opens are seen."""
        return None

    def check(self, task: Task) -> list[str]:
        """Refuses a model that is broken, once and not in every worker. Gives notes for the user."""
        return []

    def check_on(self, task: Task, device: str) -> None:
        """Refuses code that passed `check` on the CPU, and fails on the card on which it will train."""
        return None

    def breach(
        self, weights: bytes, classes: int, values: FloatArray, starts: IntArray, device: str = "cpu"
    ) -> str | None:
        """What a stored model breaks of the models' contract on these windows, and how to mend it."""
        return None

    def seeds_itself(self, task: Task) -> bool:
        """Whether the user's code fixes its own randomness, so that all repeats would be one training."""
        return False

    def knows_untaught(self, task: Task) -> bool:
        """Whether the user's model finds the true labels without being taught them."""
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
        train = self.configuration.train
        heeded = self.hyperparameters()
        changed = (key for key in self.refused_keys if getattr(train, key) != getattr(TrainSpec, key))
        return [f"train.{key}" for key in changed if f"train.{key}" not in heeded]

    def libraries(self) -> dict[str, str]:
        """The versions of the libraries that the model and the user's code call, by import name."""
        versions = {name: library_version(name) for name in self.imports}
        for code in self.configuration.codes:
            versions.update(code.libraries)
        return versions

    def hyperparameters(self) -> dict[str, Any]:
        """The values that bear on the training, by dotted key. Those without effect are left out."""
        configuration = self.configuration
        model = _named(configuration.model)
        if configuration.model.makes:
            model["_makes_"] = configuration.model.makes
        if configuration.model.variables:
            model["_variables_"] = configuration.model.variables
        if configuration.codes and configuration.codes[0].files:  # each code carries the files of all
            model["_files_"] = [file.record() for file in configuration.codes[0].files]
        sections = {
            "data": vars(configuration.rules) | {"columns.target": configuration.target},
            "features": _named(configuration.features),
            "window": vars(configuration.window),
            "model": model,
            "train": self._heeded_settings(),
        }
        return {
            f"{section}.{key}": plain(value)
            for section, values in sections.items()
            for key, value in values.items()
            if value is not None or section in ("model", "features")
        }

    def _heeded_settings(self) -> dict[str, Any]:
        train = self.configuration.train
        settings = dict(vars(train))
        if self.train_keys is not None:
            settings = {key: value for key, value in settings.items() if key in self.train_keys}
        elif not train.stops_early:
            del settings["patience"]
        if train.schedule != "plateau":
            settings = {key: value for key, value in settings.items() if not key.startswith("plateau")}
        if train.optimiser != "sgd":
            settings.pop("momentum", None)
        return settings


def _named(spec: FeatureSpec | ModelSpec) -> dict[str, Any]:
    code = {} if spec.code is None else {"_target_": spec.code.target, "_source_": spec.code.digest}
    return {"name": spec.name, **spec.params, **code}
