"""What the fused engines have in common: they take some members through one epoch each."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from ..arrays import IntArray
from ..device import tensor
from ..task import Task
from .state import Shape, State


@dataclass(frozen=True)
class Turn:
    """One member's next epoch."""

    state: State
    lr: float
    order: Callable[[], IntArray]  # indices into the training windows: large, so made when they are needed
    seed: int  # of its dropout


@dataclass(frozen=True)
class Trained:
    state: State
    loss: float
    stopping_loss: float
    stopping_accuracy: float


class StoppingSet:
    """Counts logits piece by piece. All of them at once, for all members, could take gigabytes."""

    def __init__(self, task: Task, device: torch.device) -> None:
        self.labels = tensor(task.stopping.labels, device).long()
        weights = torch.ones(task.classes) if task.class_weights is None else torch.tensor(task.class_weights)
        self.importance = weights.to(device)[self.labels]

    def measure(self, pieces: Iterable[Tensor]) -> list[tuple[float, float]]:
        """Each member's loss and accuracy, from logits [members, some windows, classes] in their order."""
        loss = right = torch.zeros((), dtype=torch.float64, device=self.labels.device)
        end = 0
        for logits in pieces:
            members, size, _ = logits.shape
            start, end = end, end + size
            labels = self.labels[start:end].expand(members, size)
            logs = logits.log_softmax(dim=2).gather(2, labels[..., None])[..., 0]
            loss = loss - (logs * self.importance[start:end]).sum(dim=1, dtype=torch.float64)
            right = right + (logits.argmax(dim=2) == labels).sum(dim=1)
        loss = loss / self.importance.sum(dtype=torch.float64)
        return list(zip(loss.tolist(), (right / end).tolist(), strict=True))


class Engine(Protocol):
    def epoch(self, turns: Sequence[Turn]) -> list[Trained]:
        """Leaves the states that it is given as they are, so that a failure loses nothing."""
        ...


def draw_dropout(shape: Shape, windows: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """The factors between layers [layers - 1, length, windows, hidden] and before the head [windows, hidden].

    They are drawn in the order of the plain network, so on the CPU they are the very same.
    """
    keep, device = 1 - shape.dropout, generator.device
    between = torch.empty(shape.layers - 1, shape.length, windows, shape.hidden, device=device)
    last = torch.empty(windows, shape.hidden, device=device)
    for factors in (*between, last):
        factors.bernoulli_(keep, generator=generator).div_(keep)
    return between, last
