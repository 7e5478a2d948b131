"""What the engines with a leading axis of members share: their batches, and the optimiser's step."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor

from ..arrays import IntArray
from ..configuration import TrainSpec
from ..models import Feed, tensor
from .augmenting import Augmentation
from .engine import Turn, importance, padded
from .state import State


@dataclass(frozen=True)
class Lessons:
    """One epoch of each member, as [steps, members, batch]. Windows that only fill up have no importance."""

    starts: Tensor
    labels: Tensor
    importance: Tensor
    sizes: IntArray  # [steps, members]: the real windows of each batch; 0 once a member's epoch is over

    @classmethod
    def of(cls, turns: Sequence[Turn], device: torch.device) -> "Lessons":
        batch = turns[0].task.batch_size
        windows = [turn.task.train[turn.order()] for turn in turns]
        weights = [importance(turn.task, order.labels) for turn, order in zip(turns, windows, strict=True)]
        tables = (
            padded([order.starts for order in windows], device, None, batch).long(),
            padded([order.labels for order in windows], device, None, batch).long(),
            padded(weights, device, 0, batch),
        )
        starts, labels, shares = (table.unflatten(1, (-1, batch)).transpose(0, 1) for table in tables)
        sizes = np.array([len(order) for order in windows]) - batch * np.arange(len(starts))[:, None]
        return cls(starts, labels, shares, sizes.clip(0, batch))

    def mean(self, losses: Tensor) -> list[float]:
        """Of each member's epoch, from the losses [steps, members] of its batches."""
        sizes = tensor(self.sizes, losses.device)
        return ((losses * sizes).where(sizes > 0, 0).sum(dim=0) / sizes.sum(dim=0)).tolist()


@dataclass(frozen=True)
class Rows:
    """A row for each member, on the device."""

    weights: Tensor
    first: Tensor
    second: Tensor
    steps: Tensor
    lr: Tensor
    centre: Tensor
    scale: Tensor

    @classmethod
    def of(cls, turns: Sequence[Turn], device: torch.device) -> "Rows":
        states = [turn.state for turn in turns]
        vectors = [
            torch.stack([getattr(state, name) for state in states]) for name in ("weights", "first", "second")
        ]
        numbers = torch.tensor([[[turn.state.steps], [turn.lr]] for turn in turns], dtype=torch.float64)
        normalisation = torch.from_numpy(np.array([turn.task.normalisation for turn in turns]))
        parts = (*vectors, *numbers.unbind(1), *normalisation[:, :, None, None].unbind(1))
        return cls(*(part.contiguous().to(device) for part in parts))

    @property
    def tensors(self) -> list[Tensor]:
        return [getattr(self, field.name) for field in fields(self)]

    def __getitem__(self, places: Tensor | slice) -> "Rows":
        return Rows(*(whole[places] for whole in self.tensors))

    def __setitem__(self, places: Tensor | slice, rows: "Rows") -> None:
        for whole, part in zip(self.tensors, rows.tensors, strict=True):
            whole[places] = part

    def states(self) -> list[State]:
        """Each in memory of its own, so that one member's best weights do not keep everyone's alive."""
        rows = zip(self.weights.cpu(), self.first.cpu(), self.second.cpu(), self.steps.cpu(), strict=True)
        return [
            State(weights.clone(), first.clone(), second.clone(), int(steps))
            for weights, first, second, steps in rows
        ]

    def windows(
        self, feed: Feed, starts: Tensor, augment: Iterable[tuple[Augmentation, Tensor]] = ()
    ) -> Tensor:
        """[members, windows, length, channels], each member's under its own normalisation.

        Each augmentation comes with what the members drew for it, one after the other.
        """
        windows = feed.windows.index_select(0, starts.flatten())
        for change, drawn in augment:
            windows = change.apply(windows, drawn.flatten(0, 1))
        return windows.unflatten(0, starts.shape).sub_(self.centre).div_(self.scale)

    def update(self, spec: TrainSpec, gradient: Tensor) -> None:
        """clip_grad_norm_ and torch.optim's step, with each member's own norm, rate and count."""
        self.steps.add_(1)
        if spec.clip is not None:
            gradient *= (spec.clip / (gradient.norm(dim=1, keepdim=True) + 1e-6)).clamp_(max=1)
        if spec.optimiser == "adamw":
            self.weights.mul_((1 - self.lr * spec.weight_decay).float())
        elif spec.weight_decay:
            gradient.add_(self.weights, alpha=spec.weight_decay)
        if spec.optimiser == "sgd":
            self.weights.sub_(self.lr.float() * self.first.mul_(spec.momentum).add_(gradient))
            return
        self.first.lerp_(gradient, 0.1)
        self.second.mul_(0.999).addcmul_(gradient, gradient, value=0.001)
        rate = self.lr / (1 - torch.full_like(self.steps, 0.9).pow(self.steps))
        correction = (1 - torch.full_like(self.steps, 0.999).pow(self.steps)).sqrt()
        self.weights.sub_(rate.float() * self.first / (self.second.sqrt() / correction.float() + 1e-8))
