"""A few steps on random data through any engine, to compare it with the plain trainer and to time it."""

import time
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from ..configuration import Configuration, ModelSpec, Part, TrainSpec, WindowSpec
from ..data.signals import Windows
from ..models import build_network
from ..task import Epoch, Listener, Task
from .engine import Engine
from .progress import Checkpoint
from .state import NetworkLayout, State, restored_state


@dataclass(frozen=True)
class Probe:
    """All of a task that selects code paths or bears on speed. Tasks that share it share a check."""

    model: ModelSpec = field(compare=False)
    identity: str  # of the model, whose parameters cannot be hashed
    channels: int
    classes: int
    length: int
    spec: TrainSpec
    augment: tuple[Part, ...] | None = field(default=None, compare=False)  # `identity` stands for it
    names: tuple[str, ...] = ()  # of the channels, which a rotation chooses among

    @classmethod
    def of(cls, task: Task, device: torch.device) -> "Probe":
        model = task.configuration.model
        spec = task.configuration.train
        length = task.configuration.window.length
        augment = spec.augment
        if Engine.takes(model):
            if device.type == "cpu":  # the cost is linear in the length, so a short window tells as much
                length = min(length, max(8, min(64, 2048 // task.batch_size)))
            # cuDNN draws its own dropout. At this rate the dropout code runs, and drops nothing.
            # There it would also move the generator on, by another count than the engine's dropout.
            drops = model.params["dropout"] and (device.type == "cpu" or not augment)
            model = replace(model, params={**model.params, "dropout": 1e-12 if drops else 0.0})
        spec = TrainSpec(
            lr=0.1 if spec.optimiser == "sgd" else 0.001,
            batch_size=task.batch_size,
            max_epochs=3,
            optimiser=spec.optimiser,
            momentum=0.9 if spec.momentum else 0.0,
            weight_decay=0.01 if spec.weight_decay else 0.0,
            clip=None if spec.clip is None else 0.05,
            class_weights=spec.class_weights,
            precision=spec.precision,
        )
        identity = repr((model.name, model.params, model.code and model.code.digest, augment))
        return cls(model, identity, task.values.shape[1], task.classes, length, spec, augment, task.channels)

    def task(self, steps: int = 2) -> Task:
        """With so many steps to an epoch."""
        random = np.random.default_rng(0)
        batch = self.spec.batch_size
        train = replace(self.spec, augment=self.augment)
        configuration = Configuration(window=WindowSpec(self.length, 1), model=self.model, train=train)
        starts = np.arange(steps * batch)
        values = random.standard_normal((len(starts) + self.length, self.channels), dtype=np.float32)
        windows = Windows(starts, random.integers(self.classes, size=len(starts)))
        return Task(
            configuration, values, self.classes, windows, windows[starts[:batch]], {}, channels=self.names
        )


class Observation(Listener):
    """Keeps the first epoch of the run `key`, and times its later ones."""

    def __init__(self, key: str, device: torch.device) -> None:
        alone = device.type == "cpu" and torch.get_num_threads() == 1
        self.clock = time.thread_time if alone else time.perf_counter  # the first ignores a busy machine
        self.key = key
        self.state = b""
        self.epochs: list[Epoch] = []
        self.laps: list[float] = []
        self.since = 0.0

    def epoch(self, key: str, epoch: Epoch) -> bool:
        if key == self.key:
            self.laps.append(self.clock() - self.since)
            self.epochs.append(epoch)
            self.since = self.clock()
        return True

    def wants_checkpoint(self, key: str) -> bool:
        return key == self.key and not self.state

    def checkpoint(self, key: str, state: bytes) -> None:
        self.state = state
        self.since = self.clock()

    @property
    def seconds(self) -> float:
        """Of an epoch, once warm."""
        return min(self.laps[1:])


def disagreement(task: Task, seed: int, plain: Observation, fused: Observation) -> str | None:
    """What differs by more than rounding after the first epoch, if anything."""
    if not fused.state:
        return "its loss is not finite"
    network = build_network(task.configuration.afresh(), task.values.shape[1], task.classes, seed)
    layout = NetworkLayout(network)
    rough = 1 if task.configuration.train.precision == "float32" else 20
    states = [restored_state(layout, Checkpoint.from_bytes(seen.state)) for seen in (plain, fused)]
    # Adam divides by the gradient's size, which magnifies the rounding of those near zero. That of a bias
    # before batch normalisation is nothing but rounding.
    moved = states[0].first.abs() > 1e-4 * states[0].first.square().mean().sqrt()
    start = layout.flat(network.state_dict())

    def measured(seen: Observation, state: State) -> tuple[Tensor, ...]:
        losses = torch.tensor([seen.epochs[0].train_loss, seen.epochs[0].stopping_loss])
        rest = torch.cat(
            [torch.zeros(1), *(state.rest[name].flatten().float() for name in sorted(state.rest))]
        )
        return losses, state.first, (state.weights - start)[moved], rest

    limits = {"losses": 1e-4, "gradients": 1e-3, "steps": 1e-2, "buffers": 1e-3}
    pairs = zip(measured(plain, states[0]), measured(fused, states[1]), strict=True)
    for (name, limit), (expected, got) in zip(limits.items(), pairs, strict=True):
        error = (got - expected).norm().item()
        size = expected.norm().item()
        if not error <= rough * limit * size:
            return f"its {name} differ from those of the plain trainer by {error:.2g} in {size:.2g}"
    return None
