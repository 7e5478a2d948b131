"""A training's state between two epochs, as safetensors."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass

import safetensors.torch
import torch
from torch import Tensor

from .progress import Progress

Weights = Mapping[str, Tensor]


def snapshot(weights: Weights) -> dict[str, Tensor]:
    """A copy on the CPU that shares no memory, as safetensors wants it."""
    return {name: value.detach().to("cpu", copy=True).contiguous() for name, value in weights.items()}


def with_prefix(prefix: str, weights: Weights) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": value for name, value in weights.items()}


def under_prefix(prefix: str, weights: Weights) -> dict[str, Tensor]:
    start = f"{prefix}."
    return {name.removeprefix(start): value for name, value in weights.items() if name.startswith(start)}


@dataclass(frozen=True)
class Checkpoint:
    progress: Progress
    weights: Weights
    best: Weights  # empty before the first good epoch
    optimiser: Mapping[int, Weights]  # torch's `state_dict()["state"]`: by the index of each parameter

    def to_bytes(self) -> bytes:
        tensors = with_prefix("weights", self.weights) | with_prefix("best", self.best)
        for index, state in self.optimiser.items():
            tensors |= with_prefix(f"optimiser.{index}", state)
        tensors["progress"] = torch.tensor(
            list(json.dumps(asdict(self.progress)).encode()), dtype=torch.uint8
        )
        return safetensors.torch.save(snapshot(tensors))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Checkpoint":
        tensors = safetensors.torch.load(data)
        optimiser: dict[int, dict[str, Tensor]] = {}
        for name, value in under_prefix("optimiser", tensors).items():
            index, part = name.split(".", 1)
            optimiser.setdefault(int(index), {})[part] = value
        progress = Progress(**json.loads(bytes(tensors["progress"].tolist())))
        return cls(progress, under_prefix("weights", tensors), under_prefix("best", tensors), optimiser)
