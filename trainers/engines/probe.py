"""A few steps on random data through any engine, to compare it with the plain trainer and to time it."""

import time
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ..configuration import Configuration, ModelSpec, TrainSpec, WindowSpec
from ..data.signals import Windows
from ..models import build_network
from ..task import Epoch, Listener, Task
from .progress import Checkpoint
from .state import Shape, restored_state


@dataclass(frozen=True)
class Probe:
    """All of a task that selects code paths or bears on speed. Tasks that share it share a check."""

    shape: Shape
    spec: TrainSpec

    @classmethod
    def of(cls, task: Task, device: torch.device) -> "Probe":
        shape, spec = Shape.of(task), task.configuration.train
        if device.type == "cpu":  # the cost is linear in the length there, so a short window tells as much
            shape = replace(shape, length=min(shape.length, max(8, min(64, 2048 // shape.batch))))
        # cuDNN draws its own dropout. At this rate the dropout code runs, and drops nothing.
        shape = replace(shape, dropout=1e-12 if shape.dropout else 0.0)
        spec = TrainSpec(
            lr=0.1 if spec.optimiser == "sgd" else 0.001,
            batch_size=shape.batch,
            max_epochs=3,
            optimiser=spec.optimiser,
            momentum=0.9 if spec.momentum else 0.0,
            weight_decay=0.01 if spec.weight_decay else 0.0,
            clip=None if spec.clip is None else 0.05,
            class_weights=spec.class_weights,
            precision=spec.precision,
        )
        return cls(shape, spec)

    def task(self) -> Task:
        """Two steps to an epoch."""
        shape, random = self.shape, np.random.default_rng(0)
        model = ModelSpec(
            shape.cell, {"hidden": shape.hidden, "layers": shape.layers, "dropout": shape.dropout}
        )
        configuration = Configuration(window=WindowSpec(shape.length, 1), model=model, train=self.spec)
        starts = np.arange(2 * shape.batch)
        values = random.standard_normal((len(starts) + shape.length, shape.channels), dtype=np.float32)
        windows = Windows(starts, random.integers(shape.classes, size=len(starts)))
        return Task(configuration, values, shape.classes, windows, windows[starts[: shape.batch]], {})


class Observation(Listener):
    """Keeps the first epoch of the run `key`, and times its later ones."""

    def __init__(self, key: str, device: torch.device) -> None:
        alone = device.type == "cpu" and torch.get_num_threads() == 1
        self.clock = time.thread_time if alone else time.perf_counter  # the first ignores a busy machine
        self.key, self.state = key, b""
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
        self.state, self.since = state, self.clock()

    @property
    def seconds(self) -> float:
        """Of an epoch, once warm."""
        return min(self.laps[1:])


def disagreement(task: Task, seed: int, plain: Observation, fused: Observation) -> str | None:
    """What differs by more than rounding after the first epoch, if anything."""
    if not fused.state:
        return "its loss is not finite"
    shape, rough = Shape.of(task), 20 if task.configuration.train.precision != "float32" else 1
    start = shape.flat(build_network(task.configuration, shape.channels, shape.classes, seed).state_dict())

    def measured(seen: Observation) -> tuple[Tensor, Tensor, Tensor]:
        state, epoch = restored_state(shape, Checkpoint.from_bytes(seen.state)), seen.epochs[0]
        return torch.tensor([epoch.train_loss, epoch.stopping_loss]), state.first, state.weights - start

    # Adam divides by the gradient's size, which magnifies the rounding of those near zero.
    limits = {"losses": 1e-4, "gradients": 1e-3, "steps": 1e-2}
    for (name, limit), expected, got in zip(limits.items(), measured(plain), measured(fused), strict=True):
        error, size = (got - expected).norm().item(), expected.norm().item()
        if not error <= rough * limit * size:
            return f"its {name} differ from those of the plain trainer by {error:.2g} in {size:.2g}"
    return None
