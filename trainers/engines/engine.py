"""What the fused engines have in common: they take some members through one epoch each."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..arrays import FloatArray, IntArray
from ..configuration import Configuration, ModelSpec, TrainSpec, plain
from ..errors import root_cause
from ..models import Feed, Weights, build_network, numerics, tensor, training
from ..randomness import epoch_seed
from ..secrets import without_secrets
from ..task import Epoch, Listener, Member, Task
from .augmenting import Augmentation, augmentations
from .plain import Fit, weights_hash
from .progress import Checkpoint, Progress, epoch_order
from .state import GATES, Layout, NetworkLayout, Shape, State, checkpoint_of, fresh_state, restored_state


@dataclass(frozen=True)
class Turn:
    """One member's next epoch."""

    task: Task
    state: State
    lr: float
    order: Callable[[], IntArray]  # indices into the training windows: large, so made when they are needed
    seed: int  # of its augmentation and its dropout
    augment: Sequence[Augmentation] = ()


@dataclass(frozen=True)
class Trained:
    state: State
    loss: float
    stopping_loss: float
    stopping_accuracy: float


def padded(
    arrays: Sequence[NDArray[Any]], device: torch.device, fill: float | None = None, multiple: int = 1
) -> Tensor:
    """[len(arrays), a multiple]. Each short row is filled up, by default with its own first value."""
    table = np.empty((len(arrays), -(-max(map(len, arrays)) // multiple) * multiple), arrays[0].dtype)
    for row, array in zip(table, arrays, strict=True):
        row[: len(array)] = array
        row[len(array) :] = array[0] if fill is None else fill
    return tensor(table, device)


def importance(task: Task, labels: IntArray) -> FloatArray:
    """Each window's class weight."""
    return np.ones(len(labels), np.float32) if task.class_weights is None else task.class_weights[labels]


class StoppingSet:
    """The stopping windows of some members. Logits are counted piece by piece, as all may take gigabytes."""

    def __init__(self, tasks: Sequence[Task], device: torch.device) -> None:
        self.starts = padded([task.stopping.starts for task in tasks], device).long()
        self.labels = padded([task.stopping.labels for task in tasks], device, -1).long()
        self.importance = padded([importance(task, task.stopping.labels) for task in tasks], device, 0)

    def measure(self, pieces: Iterable[Tensor]) -> list[tuple[float, float]]:
        """Each member's loss and accuracy, from logits [members, some windows, classes] in their order."""
        loss = right = torch.zeros((), dtype=torch.float64, device=self.labels.device)
        end = 0
        for logits in pieces:
            start, end = end, end + logits.shape[1]
            labels = self.labels[:, start:end]
            logs = logits.log_softmax(dim=2).gather(2, labels.clamp(min=0)[..., None])[..., 0]
            loss = loss - (logs * self.importance[:, start:end]).sum(dim=1, dtype=torch.float64)
            right = right + (logits.argmax(dim=2) == labels).sum(dim=1)
        loss = loss / self.importance.sum(dim=1, dtype=torch.float64)
        return list(zip(loss.tolist(), (right / (self.labels >= 0).sum(dim=1)).tolist(), strict=True))


# The `train` keys that every engine here honours at any value. Any other must have its default.
_HONOURED = frozenset(
    {"lr", "batch_size", "max_epochs", "patience", "plateau_patience", "plateau_factor", "momentum"}
    | {"weight_decay", "clip", "stop_on", "adapt"}
)
_CHOICES: Mapping[str, tuple[str, ...]] = {
    "schedule": ("static", "plateau"),
    "optimiser": ("adam", "adamw", "sgd"),
    "class_weights": ("none", "balanced"),
    "normalisation": ("standard", "minmax", "none", "subject", "recording"),
    "precision": ("float32", "tf32"),
}


@dataclass(frozen=True)
class Support:
    """True where an engine can train a configuration; otherwise `reason` says what it cannot honour."""

    reason: str | None = None

    def __bool__(self) -> bool:
        return self.reason is None


class Engine(ABC):
    """Takes several members through an epoch faster than plain PyTorch would, one by one.

    A new one is a subclass that is listed in `choice.py`. All that the choice knows of it stands here.
    """

    name: ClassVar[str]
    devices: ClassVar[tuple[str, ...]]
    automatic_on: ClassVar[tuple[str, ...]] = ()  # the devices on which `cluster.engine=auto` may take it
    stand_in: ClassVar[str | None] = None  # the engine to take where this one is named and cannot run
    batches: ClassVar[bool] = True  # it gains only by stepping several members together
    repeats_its_bits: ClassVar[bool] = False  # on a CPU, a member that is trained again alone ends the same
    may_fail_on_a_model: ClassVar[bool] = False  # only a trial tells whether it can take a model
    device: torch.device

    @abstractmethod
    def __init__(self, task: Task, feed: Feed) -> None:
        """For members whose tasks differ from this one only in their splits and learning rates."""

    @classmethod
    def why_missing(cls) -> str | None:
        """What this installation lacks for it, if anything."""
        return None

    @classmethod
    def takes(cls, model: ModelSpec) -> Support:
        """Whether it can train this model. By default, it knows the built-in recurrent networks."""
        fused = model.code is None and model.name in GATES
        return Support(None if fused else f"only the built-in lstm and gru are fused, not {model.name}")

    @classmethod
    def member_bytes(cls, task: Task) -> int:
        """An upper estimate of the memory that one more place takes. With 0 it has a single place."""
        return 0

    @classmethod
    def support(cls, configuration: Configuration, device: str) -> Support:
        """An engine lists what it honours, so that a setting that it has never heard of is declined."""
        if not (taken := cls.takes(configuration.model)):
            return taken
        if configuration.target is not None:
            return Support("the fused engines learn classes, and no target")
        defaults = TrainSpec()
        settings = dict(vars(configuration.train))
        if not any(part.code for part in configuration.train.augment or ()):
            del settings["augment"]
        for key, value in settings.items():
            if key not in _HONOURED and value not in _CHOICES.get(key, (getattr(defaults, key),)):
                return Support(f"the fused engines do not honour train.{key}={plain(value)}")
        return Support(None if device in cls.devices else f"there is no {cls.name} engine for {device}")

    @abstractmethod
    def epoch(self, turns: Sequence[Turn]) -> list[Trained]:
        """Leaves the states that it is given as they are, so that a failure loses nothing."""


def draw_dropout(shape: Shape, windows: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """The factors between layers [layers - 1, length, windows, hidden] and before the head [windows, hidden].

    They are drawn in the order of the plain network, so on the CPU they are the very same.
    """
    keep = 1 - shape.dropout
    device = generator.device
    between = torch.empty(shape.layers - 1, shape.length, windows, shape.hidden, device=device)
    last = torch.empty(windows, shape.hidden, device=device)
    for factors in (*between, last):
        factors.bernoulli_(keep, generator=generator).div_(keep)
    return between, last


class EngineError(RuntimeError):
    """An engine failed. `interrupted` are the members that had places, each as of its last whole epoch."""

    def __init__(self, cause: Exception, interrupted: list[tuple[Member, float]]) -> None:
        root = root_cause(cause)
        first_line = without_secrets(str(root)).partition("\n")[0]
        super().__init__(f"{type(root).__name__}: {first_line}")
        self.interrupted = interrupted  # with the seconds that each has used


@dataclass
class _Run:
    member: Member
    layout: Layout
    state: State
    progress: Progress
    best: Weights
    initial_weights: str
    seconds: float
    augment: list[Augmentation] | None = None  # made for its first turn

    @classmethod
    def of(cls, member: Member) -> "_Run":
        task = member.task
        began = time.perf_counter()
        network = build_network(task.configuration.afresh(), task.values.shape[1], task.classes, member.seed)
        layout = NetworkLayout(network)
        weights = network.state_dict()
        if member.checkpoint is None:
            state = fresh_state(layout, weights)
            progress = Progress(task.configuration.train.lr)
            best = {}
        else:
            saved = Checkpoint.from_bytes(member.checkpoint)
            state = restored_state(layout, saved)
            progress = saved.progress
            best = saved.best
        return cls(member, layout, state, progress, best, weights_hash(weights), time.perf_counter() - began)

    @property
    def task(self) -> Task:
        return self.member.task

    @property
    def done(self) -> bool:
        return self.progress.done(self.task.configuration.train)

    def turn(self, device: torch.device) -> Turn:
        if self.augment is None:
            self.augment = augmentations(self.task, device)
        seed = self.member.seed
        number = self.progress.epochs + 1
        order = partial(
            epoch_order, seed, number, len(self.task.train), self.task.configuration.train.batch_size
        )
        return Turn(self.task, self.state, self.progress.lr, order, epoch_seed(seed, number), self.augment)

    def advance(self, trained: Trained, listener: Listener) -> None:
        key = self.member.key
        progress = self.progress
        lr = progress.lr  # of this epoch: advancing may lower it
        self.state = trained.state
        if progress.advance(self.task.configuration.train, trained.loss, trained.stopping_loss):
            self.best = self.layout.whole(self.state)
        epoch = Epoch(progress.epochs, trained.loss, trained.stopping_loss, trained.stopping_accuracy, lr)
        go_on = listener.epoch(key, epoch)
        progress.pruned = not go_on and not self.done
        if not self.done and listener.wants_checkpoint(key):
            listener.checkpoint(key, self.checkpoint())

    def checkpoint(self) -> bytes:
        spec = self.task.configuration.train
        return checkpoint_of(self.layout, spec, self.state, self.progress, self.best).to_bytes()

    def interrupted(self) -> tuple[Member, float]:
        member = replace(self.member, checkpoint=self.checkpoint()) if self.progress.epochs else self.member
        return member, self.seconds


def fit_together(
    make_engine: Callable[[], Engine], places: int, members: Iterable[Member], listener: Listener
) -> Iterator[tuple[Member, Fit]]:
    """Yields each member as it finishes. It takes from `members` only when a place is free.

    Places change hands between epochs, so the members should have about as many steps in one.
    """
    waiting = (_Run.of(member) for member in members if listener.started(member.key))
    runs: list[_Run] = []
    engine = None
    while runs := [*runs, *islice(waiting, places - len(runs))]:
        if not any(run.done for run in runs):
            began = time.perf_counter()
            try:
                configuration = runs[0].task.configuration
                with numerics(configuration.train.precision), training(configuration):
                    engine = engine or make_engine()
                    results = engine.epoch([run.turn(engine.device) for run in runs])
            except Exception as error:  # out of memory, a refused capture: whatever it is, no run is lost
                raise EngineError(error, [run.interrupted() for run in runs]) from error
            share = (time.perf_counter() - began) / len(runs)
            for run, trained in zip(runs, results, strict=True):
                run.seconds += share
                run.advance(trained, listener)
        for run in runs:
            if run.done:
                yield run.member, Fit(run.best, run.progress, run.initial_weights, run.seconds)
        runs = [run for run in runs if not run.done]
