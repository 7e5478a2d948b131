"""What a runner is given, what it says while it works, and what it hands back."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .arrays import FloatArray, IntArray
from .configuration import Configuration
from .data.signals import Cover, Windows
from .errors import InputError
from .recipe import WindowSet

_CELLS = 1 << 22  # the array is large and shared, so it is read in pieces of this many numbers
NO_ANSWER = -1  # in the place of a class code
CURVE_NAMES = ("train_loss", "stopping_loss", "stopping_accuracy", "lr")  # in the order of `Epoch`

Outcome = Literal["ok", "collapsed", "diverged", "pruned", "failed"]  # only a control may have failed


@dataclass(frozen=True, eq=False)
class Origins:
    """Which recording each sample of a task comes from."""

    bounds: IntArray  # sequence i is bounds[i]:bounds[i + 1]
    recording: IntArray  # [sequences] the row in `recordings`
    recordings: pd.DataFrame  # a column of text for each group

    def recordings_at(self, starts: IntArray) -> IntArray:
        """Each window's row in `recordings`."""
        return self.recording[np.searchsorted(self.bounds, starts, side="right") - 1]

    def groups(self, starts: IntArray) -> dict[str, NDArray[np.str_]]:
        """Each window's subject, device and so on."""
        rows = self.recordings_at(starts)
        return {
            str(axis): column.to_numpy(object).astype(str)[rows] for axis, column in self.recordings.items()
        }


class TargetScale(NamedTuple):
    """A model learns and gives (target − centre) / scale. Both come from its training side alone."""

    centre: float
    scale: float


@dataclass(frozen=True, eq=False)
class Names:
    """What an index calls the examples and the classes, for a runner that is given no signals."""

    ids: NDArray[np.object_]  # [samples]
    rows: IntArray  # [samples] in the index
    classes: tuple[str, ...]  # the trained ones, and then the others


@dataclass(frozen=True, eq=False)
class Task:
    """One configuration on one split. All windows index `values`; labels index the trained classes."""

    configuration: Configuration
    values: FloatArray  # [samples, channels], float32, not normalised; may be read-only shared memory
    classes: int
    train: Windows
    stopping: Windows
    scored: Mapping[str, IntArray]  # the window starts of each data set to predict, the held-out one first
    keep_probabilities: bool = False
    probe: tuple[FloatArray, IntArray] | None = None  # made-up samples and their windows, answered twice
    channels: tuple[str, ...] = ()  # the names of the columns of `values`
    trained: tuple[str, ...] = ()  # the names of the classes
    origins: Origins | None = None
    names: Names | None = None
    control: str | None = None  # which one it is, if it only tests a command
    ranked: bool = False  # its probabilities are judged too

    def scaled_as(self, normalisation: tuple[FloatArray, FloatArray], target: TargetScale | None) -> "Task":
        """The same, for a model that is trained already and so keeps its own scales."""
        task = replace(self)
        vars(task).update(normalisation=normalisation, target_scale=target)
        return task

    def afresh(self) -> "Task":
        """The same, with the user's code to be imported anew: see `Configuration.afresh`."""
        if not self.configuration.trained_codes:
            return self
        return replace(self, configuration=self.configuration.afresh())

    @cached_property
    def normalisation(self) -> tuple[FloatArray, FloatArray]:
        """Each channel's centre and scale, from the samples of the training windows alone."""
        rows = Cover.of(self.train.starts, self.configuration.window.length)
        return fit_normalisation(self.values, self.configuration.train.normalisation, rows)

    @cached_property
    def target_scale(self) -> TargetScale | None:
        """None where there are classes."""
        targets = self.train.targets
        if targets is None or not len(targets):
            return None
        return TargetScale(float(targets.mean()), float(targets.std()) or 1.0)

    def lessons(self, windows: Windows) -> NDArray[Any]:
        """What a model is to give for these windows: their class numbers, or their scaled targets."""
        if self.target_scale is None or windows.targets is None:
            return windows.labels.astype(np.int64)
        return ((windows.targets - self.target_scale.centre) / self.target_scale.scale).astype(np.float32)

    @property
    def batch_size(self) -> int:
        return min(self.configuration.train.batch_size, len(self.train))

    @property
    def sizes(self) -> dict[str, int]:
        """What a model's constructor may ask for."""
        length = self.configuration.window.length
        return {"channels": self.values.shape[1], "classes": self.classes, "length": length}

    def window_set(self, windows: Windows) -> WindowSet:
        """Training or stopping windows, as the user's code is given them."""
        groups = self.origins.groups(windows.starts) if self.origins else {}
        length = self.configuration.window.length
        labels = self.lessons(windows)
        return WindowSet(self.values, windows.starts, length, self.normalisation, labels, groups)

    @cached_property
    def class_weights(self) -> FloatArray | None:
        if self.configuration.train.class_weights == "none":
            return None
        counts = np.bincount(self.train.labels, minlength=self.classes)
        return (len(self.train) / (self.classes * np.maximum(counts, 1))).astype(np.float32)


@dataclass(frozen=True)
class Member:
    """One training of a bundle, with its own task: its split, normalisation and learning rate.

    With a checkpoint, it goes on from there.
    """

    key: str
    seed: int
    task: Task
    checkpoint: bytes | None = None

    def afresh(self) -> "Member":
        """The same, with the user's code to be imported anew: see `Configuration.afresh`."""
        return replace(self, task=self.task.afresh())


@dataclass(frozen=True)
class Epoch:
    """What one epoch of a training measured."""

    number: int  # from 1
    train_loss: float
    stopping_loss: float
    stopping_accuracy: float
    lr: float
    others: Mapping[str, float] = field(default_factory=dict)  # further losses that a `Recipe` reports
    lacking: tuple[str, ...] = ()  # those of the four curves that a command does not write


@dataclass(frozen=True)
class Predictions:
    """A model's answers on one set of windows."""

    predicted: IntArray  # [windows] trained class codes, or NO_ANSWER: throughout, if the run left no weights
    probabilities: FloatArray | None = None  # [windows, classes]; with a target [windows, 1], in its units
    not_finite: int = 0  # how many have NO_ANSWER because the model's was not finite
    pooled: bool = False  # an example's answer is still to be made from its windows' probabilities

    @property
    def all_alike(self) -> bool:
        """Whether every window got the same answer. A single number is like no other."""
        if self.probabilities is not None and self.probabilities.shape[1] == 1:
            return len(self.probabilities) > 1 and bool(np.ptp(self.probabilities) == 0)
        return bool(np.ptp(self.predicted) == 0)

    def kept(self, with_probabilities: bool) -> "Predictions":
        """These answers, with or without their probabilities, which may be large."""
        is_target = self.probabilities is not None and self.probabilities.shape[1] == 1
        return self if with_probabilities or self.pooled or is_target else replace(self, probabilities=None)


@dataclass(frozen=True)
class Result:
    """A finished run: its outcome, its answers, and its saved model if it leaves one."""

    outcome: Outcome
    weights: bytes | None = None  # None also if it diverged before its first good epoch
    predictions: Mapping[str, Predictions] = field(default_factory=dict)
    probed: tuple[FloatArray, ...] = ()  # the probabilities on the task's probe, both times
    breach: str | None = None  # of the models' contract, by the trained model, and how to mend it
    epochs: int = 0
    best_epoch: int = 0
    initial_weights: str = ""  # a hash
    engine: str = "plain"
    seconds: Mapping[str, float] = field(default_factory=dict)  # prepare, train, score
    files: Mapping[str, bytes] = field(default_factory=dict)  # further ones to store, such as its log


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

    def log(self, key: str, files: Mapping[str, bytes], failed: bool = False) -> bool:
        """These files of the run have grown, and it is alive unless it has `failed`. False stops it."""
        return True

    def stuck(self, key: str, why: str) -> None:
        """The runner has ended the run for taking too long, and gives no result of it."""
        raise InputError(f"The run was ended, since {why}. If it is only slow, raise cluster.run_seconds.")

    def checking(self, engine: str) -> None:
        """That engine's check begins. If nothing more is heard, it has taken the process down."""
        return None

    def note(self, text: str) -> None:
        """Something that the user should know about how the bundle is trained."""
        return None


def fit_normalisation(
    values: FloatArray, kind: str, rows: Cover | None = None
) -> tuple[FloatArray, FloatArray]:
    """Fitted on these rows, or on all. A constant channel gets the scale 1."""
    channels = values.shape[1]
    if kind == "none":
        return np.zeros(channels, np.float32), np.ones(channels, np.float32)
    chosen = Cover.upto(len(values)) if rows is None else rows
    count = min(len(chosen), len(chosen) * channels // _CELLS + 1)
    size, longer = divmod(len(chosen), count)
    edges = [number * size + min(number, longer) for number in range(count + 1)]

    def pieces() -> Iterator[FloatArray]:
        return (values.take(chosen[start:stop], axis=0) for start, stop in pairwise(edges))

    if kind == "minmax":
        centre = np.min([piece.min(axis=0) for piece in pieces()], axis=0)
        scale = np.max([piece.max(axis=0) for piece in pieces()], axis=0) - centre
    else:
        centre = np.sum([piece.sum(axis=0, dtype=np.float64) for piece in pieces()], axis=0) / len(chosen)
        squares = np.sum([np.square(piece - centre).sum(axis=0) for piece in pieces()], axis=0)
        scale = np.sqrt(squares / len(chosen))
    constant = scale <= 1e-7 * np.abs(centre)
    return centre.astype(np.float32), np.where(constant, 1, scale).astype(np.float32)
