"""A member's weights and optimiser as flat vectors, and their translation to the plain trainer's form."""

from dataclasses import dataclass

import torch
from torch import Tensor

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


@dataclass(frozen=True)
class Shape:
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
        configuration, model = task.configuration, task.configuration.model.params
        return cls(
            cell=configuration.model.name,
            channels=task.values.shape[1],
            hidden=model["hidden"],
            layers=model["layers"],
            classes=task.classes,
            length=configuration.window.length,
            batch=min(configuration.train.batch_size, len(task.train)),
            dropout=model["dropout"],
        )

    @property
    def gates(self) -> int:
        return GATES[self.cell]

    @property
    def parts(self) -> dict[str, torch.Size]:
        gates, parts = self.gates * self.hidden, {}
        for layer in range(self.layers):
            parts[f"cell.weight_ih_l{layer}"] = (gates, self.hidden if layer else self.channels)
            parts[f"cell.weight_hh_l{layer}"] = (gates, self.hidden)
            parts[f"cell.bias_ih_l{layer}"] = parts[f"cell.bias_hh_l{layer}"] = (gates,)
        parts |= {"head.weight": (self.classes, self.hidden), "head.bias": (self.classes,)}
        return {name: torch.Size(size) for name, size in parts.items()}

    @property
    def parameters(self) -> int:
        return sum(size.numel() for size in self.parts.values())

    def named(self, flat: Tensor) -> dict[str, Tensor]:
        """Views of [..., parameters], by the names of the network's state."""
        parts = self.parts
        pieces = flat.split([size.numel() for size in parts.values()], dim=-1)
        return {name: piece.unflatten(-1, parts[name]) for name, piece in zip(parts, pieces, strict=True)}

    def flat(self, weights: Weights) -> Tensor:
        return torch.cat([weights[name].view(size).flatten() for name, size in self.parts.items()]).float()


def fresh_state(shape: Shape, weights: Weights) -> State:
    return State(shape.flat(weights), torch.zeros(shape.parameters), torch.zeros(shape.parameters))


def restored_state(shape: Shape, checkpoint: Checkpoint) -> State:
    def gathered(*keys: str) -> Tensor:
        for key in keys:
            if key in checkpoint.optimiser.get(0, {}):
                return shape.flat({name: checkpoint.optimiser[i][key] for i, name in enumerate(shape.parts)})
        return torch.zeros(shape.parameters)

    steps = int(checkpoint.optimiser.get(0, {}).get("step", 0))
    first, second = gathered("exp_avg", "momentum_buffer"), gathered("exp_avg_sq")
    return State(shape.flat(checkpoint.weights), first, second, steps)


def checkpoint_of(
    shape: Shape, spec: TrainSpec, state: State, progress: Progress, best: Weights
) -> Checkpoint:
    moments = zip(shape.named(state.first).values(), shape.named(state.second).values(), strict=True)
    if spec.optimiser != "sgd":
        step = torch.tensor(float(state.steps))
        optimiser = [{"step": step, "exp_avg": first, "exp_avg_sq": second} for first, second in moments]
    else:
        optimiser = [{"momentum_buffer": first} for first, _ in moments if spec.momentum]
    return Checkpoint(progress, shape.named(state.weights), best, dict(enumerate(optimiser)))
