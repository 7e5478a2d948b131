"""What the fused engines have in common: they take some members through one epoch each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from ..arrays import IntArray
from .state import Shape, State


@dataclass(frozen=True)
class Turn:
    """One member's next epoch."""

    state: State
    lr: float
    order: IntArray  # indices into the training windows; as many for every member
    seed: int  # of its dropout


@dataclass(frozen=True)
class Trained:
    state: State
    loss: float
    logits: Tensor  # [stopping windows, classes], on the CPU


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
