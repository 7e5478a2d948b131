"""The course of one training: its batch order, stopping and rate, and its checkpoint between epochs."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from ..arrays import IntArray
from ..configuration import TrainSpec
from ..models import Weights, snapshot, under_prefix, with_prefix
from ..task import Epoch, Listener, Outcome


@dataclass
class Progress:
    lr: float
    epochs: int = 0
    best_epoch: int = 0
    best_loss: float = math.inf
    plateau: int = 0  # epochs since the last improvement or reduction of the rate
    diverged: bool = False
    pruned: bool = False

    def advance(self, spec: TrainSpec, train_loss: float, stopping_loss: float) -> bool:
        """Counts one epoch. True if its weights are the best so far."""
        self.epochs += 1
        if not (math.isfinite(train_loss) and math.isfinite(stopping_loss)):
            self.diverged = True
            return False
        if stopping_loss < self.best_loss:
            self.best_loss = stopping_loss
            self.best_epoch = self.epochs
            self.plateau = 0
            return True
        self.plateau += 1
        if spec.schedule == "plateau" and self.plateau >= spec.plateau_patience:
            self.lr = self.lr * spec.plateau_factor
            self.plateau = 0
        return False

    @property
    def outcome(self) -> Outcome:
        if self.pruned:
            return "pruned"
        return "diverged" if self.diverged else "ok"

    def done(self, spec: TrainSpec) -> bool:
        stale = spec.stops_early and self.epochs - self.best_epoch >= spec.patience
        return self.diverged or self.pruned or stale or self.epochs >= spec.max_epochs


def epoch_order(seed: int, epoch: int, windows: int, batch_size: int) -> IntArray:
    """The training windows of one epoch."""
    return without_last_one(np.random.default_rng([seed, epoch, 1]).permutation(windows), batch_size)


def without_last_one(order: IntArray, batch_size: int) -> IntArray:
    """A last batch of one is left out: batch norm cannot take it."""
    return order[:-1] if len(order) > batch_size > 1 and len(order) % batch_size == 1 else order


@dataclass(frozen=True)
class Checkpoint:
    progress: Progress
    weights: Weights
    best: Weights  # empty before the first good epoch
    optimiser: Mapping[int, Weights]  # torch's `state_dict()["state"]`: by the index of each parameter
    rest: bytes = b""  # packed: the state of a schedule, and of the user's own optimiser and loss

    def to_bytes(self) -> bytes:
        tensors = with_prefix("weights", self.weights) | with_prefix("best", self.best)
        for index, state in self.optimiser.items():
            tensors |= with_prefix(f"optimiser.{index}", state)
        tensors["progress"] = torch.tensor(
            list(json.dumps(asdict(self.progress)).encode()), dtype=torch.uint8
        )
        if self.rest:
            tensors["rest"] = torch.frombuffer(bytearray(self.rest), dtype=torch.uint8)
        return safetensors.torch.save(snapshot(tensors))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Checkpoint":
        tensors = safetensors.torch.load(data)
        optimiser: dict[int, dict[str, Tensor]] = {}
        for name, value in under_prefix("optimiser", tensors).items():
            index, part = name.split(".", 1)
            optimiser.setdefault(int(index), {})[part] = value
        progress = Progress(**json.loads(bytes(tensors["progress"].tolist())))
        rest = tensors["rest"].numpy().tobytes() if "rest" in tensors else b""
        return cls(progress, under_prefix("weights", tensors), under_prefix("best", tensors), optimiser, rest)


def stamped(checkpoint: bytes, engine: str) -> bytes:
    if engine == "plain":
        return checkpoint
    return safetensors.torch.save(safetensors.torch.load(checkpoint) | {f"engine.{engine}": torch.zeros(1)})


def written_by(checkpoint: bytes) -> str:
    """The name of the engine that wrote a checkpoint."""
    return next(iter(under_prefix("engine", safetensors.torch.load(checkpoint))), "plain")


class Stamping(Listener):
    """Passes everything on, with each run's checkpoints marked as `engines` says."""

    def __init__(self, listener: Listener, engines: dict[str, str]) -> None:
        self.listener = listener
        self.engines = engines

    def started(self, key: str) -> bool:
        return self.listener.started(key)

    def epoch(self, key: str, epoch: Epoch) -> bool:
        return self.listener.epoch(key, epoch)

    def wants_checkpoint(self, key: str) -> bool:
        return self.listener.wants_checkpoint(key)

    def checkpoint(self, key: str, state: bytes) -> None:
        self.listener.checkpoint(key, stamped(state, self.engines[key]))

    def note(self, text: str) -> None:
        self.listener.note(text)
