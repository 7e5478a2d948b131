"""What a trainer is given, what it says while it works, and what it hands back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from .arrays import FloatArray, IntArray
from .configuration import Configuration
from .data.windows import Windows, covered
from .normalisation import fit_normalisation

Outcome = Literal["ok", "collapsed", "diverged", "pruned"]


@dataclass(frozen=True)
class Task:
    """One configuration on one split. All windows index `values`; labels index the trained classes."""

    configuration: Configuration
    values: FloatArray  # [samples, channels], float32, not normalised; may be read-only shared memory
    classes: int
    train: Windows
    stopping: Windows
    scored: Mapping[str, IntArray]  # the window starts of each data set to predict, the held-out one first
    keep_probabilities: bool = False

    @cached_property
    def normalisation(self) -> tuple[FloatArray, FloatArray]:
        """Each channel's centre and scale, from the samples of the training windows alone."""
        rows = covered(self.train.starts, self.configuration.window.length, len(self.values))
        return fit_normalisation(self.values, rows, self.configuration.train.normalisation)

    @cached_property
    def class_weights(self) -> FloatArray | None:
        if self.configuration.train.class_weights == "none":
            return None
        counts = np.bincount(self.train.labels, minlength=self.classes)
        return (len(self.train) / (self.classes * np.maximum(counts, 1))).astype(np.float32)


@dataclass(frozen=True)
class Member:
    """One training to do. With a checkpoint, it goes on from there."""

    key: str
    seed: int
    checkpoint: bytes | None = None


@dataclass(frozen=True)
class Epoch:
    number: int  # from 1
    train_loss: float
    stopping_loss: float
    stopping_accuracy: float
    lr: float


@dataclass(frozen=True)
class Predictions:
    predicted: IntArray  # [windows] trained class codes; -1 throughout if the run left no weights
    probabilities: FloatArray | None = None  # [windows, classes]


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    weights: bytes | None  # safetensors or skops; None if the run diverged before its first good epoch
    predictions: Mapping[str, Predictions]
    epochs: int = 0
    best_epoch: int = 0
    initial_weights: str = ""  # a hash
    engine: str = "plain"
    seconds: Mapping[str, float] = field(default_factory=dict)  # prepare, train, score


class Listener:
    """Hears a bundle's runs by key. This one lets everything go on, and keeps nothing."""

    def started(self, key: str) -> bool:
        """False skips the run."""
        return True

    def epoch(self, key: str, epoch: Epoch) -> bool:
        """False prunes the run."""
        return True

    def wants_checkpoint(self, key: str) -> bool:
        return False

    def checkpoint(self, key: str, state: bytes) -> None:
        return None

    def note(self, text: str) -> None:
        """Something that the user should know about how the bundle is trained."""
        return None
