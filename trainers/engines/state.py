"""A member's weights and optimiser as flat vectors, and their translation to the plain trainer's form."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from ..configuration import TrainSpec
from ..models import Weights
from ..task import Task
from .progress import Checkpoint, Progress

GATES = {"lstm": 4, "gru": 3}


@dataclass(frozen=True)
class State:
    """On the CPU, in the order of the network's `parameters()`."""

    weights: Tensor
    first: Tensor  # Adam's first moment, or SGD's momentum
    second: Tensor
    steps: int = 0
    rest: Weights = field(default_factory=dict)  # what no optimiser moves: buffers and frozen parameters


class Layout(ABC):
    """Where each trained parameter lies in the flat vectors."""

    @property
    @abstractmethod
    def parts(self) -> Mapping[str, torch.Size]: ...

    @property
    def indices(self) -> list[int]:
        """Of the parts among the network's `parameters()`, by which an optimiser knows them."""
        return list(range(len(self.parts)))

    @property
    def parameters(self) -> int:
        return sum(size.numel() for size in self.parts.values())

    def named(self, flat: Tensor) -> dict[str, Tensor]:
        """Views of [..., parameters], by the names of the network's state."""
        parts = self.parts
        pieces = flat.split([size.numel() for size in parts.values()], dim=-1)
        return {
            name: piece.view(*piece.shape[:-1], *parts[name])
            for name, piece in zip(parts, pieces, strict=True)
        }

    def flat(self, weights: Weights) -> Tensor:
        return torch.cat([weights[name].reshape(size).flatten() for name, size in self.parts.items()]).float()

    def rest(self, weights: Weights) -> Weights:
        return {name: value for name, value in weights.items() if name not in self.parts}

    def whole(self, state: State) -> Weights:
        """The network's `state_dict()`."""
        return {**self.named(state.weights), **state.rest}


class NetworkLayout(Layout):
    def __init__(self, network: nn.Module) -> None:
        self._parts = {name: value.shape for name, value in network.named_parameters() if value.requires_grad}
        self._indices = [index for index, value in enumerate(network.parameters()) if value.requires_grad]

    @property
    def parts(self) -> Mapping[str, torch.Size]:
        return self._parts

    @property
    def indices(self) -> list[int]:
        return self._indices


@dataclass(frozen=True)
class Shape(Layout):
    """Of a built-in recurrent network, and of its batches."""

    cell: str  # lstm or gru
    channels: int
    hidden: int
    layers: int
    classes: int
    length: int
    batch: int
    dropout: float

    @classmethod
    def of(cls, task: Task) -> "Shape":
        configuration = task.configuration
        model = task.configuration.model.params
        return cls(
            cell=configuration.model.name,
            channels=task.values.shape[1],
            hidden=model["hidden"],
            layers=model["layers"],
            classes=task.classes,
            length=configuration.window.length,
            batch=task.batch_size,
            dropout=model["dropout"],
        )

    @property
    def gates(self) -> int:
        return GATES[self.cell]

    @property
    def parts(self) -> dict[str, torch.Size]:
        gates = self.gates * self.hidden
        parts = {}
        for layer in range(self.layers):
            parts[f"cell.weight_ih_l{layer}"] = (gates, self.hidden if layer else self.channels)
            parts[f"cell.weight_hh_l{layer}"] = (gates, self.hidden)
            parts[f"cell.bias_ih_l{layer}"] = parts[f"cell.bias_hh_l{layer}"] = (gates,)
        parts |= {"head.weight": (self.classes, self.hidden), "head.bias": (self.classes,)}
        return {name: torch.Size(size) for name, size in parts.items()}


def fresh_state(layout: Layout, weights: Weights) -> State:
    zeros = (torch.zeros(layout.parameters) for _ in range(2))
    return State(layout.flat(weights), *zeros, steps=0, rest=layout.rest(weights))


def restored_state(layout: Layout, checkpoint: Checkpoint) -> State:
    moments = [checkpoint.optimiser.get(index, {}) for index in layout.indices]

    def gathered(*keys: str) -> Tensor:
        for key in keys:
            if key in moments[0]:
                return layout.flat(
                    {name: held[key] for name, held in zip(layout.parts, moments, strict=True)}
                )
        return torch.zeros(layout.parameters)

    first, second = gathered("exp_avg", "momentum_buffer"), gathered("exp_avg_sq")
    steps = int(moments[0].get("step", 0))
    return State(layout.flat(checkpoint.weights), first, second, steps, layout.rest(checkpoint.weights))


def checkpoint_of(
    layout: Layout, spec: TrainSpec, state: State, progress: Progress, best: Weights
) -> Checkpoint:
    moments = zip(layout.named(state.first).values(), layout.named(state.second).values(), strict=True)
    if spec.optimiser != "sgd":
        step = torch.tensor(float(state.steps))
        optimiser = [{"step": step, "exp_avg": first, "exp_avg_sq": second} for first, second in moments]
    else:
        optimiser = [{"momentum_buffer": first} for first, _ in moments if spec.momentum]
    return Checkpoint(progress, layout.whole(state), best, dict(zip(layout.indices, optimiser, strict=False)))
