"""A trained, frozen model with its normalisation: windows in, probabilities out."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from ..arrays import FloatArray, IntArray
from ..configuration import Configuration
from .device import Feed, autocast, numerics, tensor
from .networks import build_network, running

Weights = Mapping[str, Tensor]


@dataclass(frozen=True)
class FrozenNetwork:
    """A `Classifier` that is a network, saved as safetensors."""

    configuration: Configuration
    classes: int
    network: nn.Module
    normalisation: tuple[FloatArray, FloatArray]
    device: torch.device

    @classmethod
    def of(
        cls,
        configuration: Configuration,
        classes: int,
        weights: Weights,
        normalisation: tuple[FloatArray, FloatArray],
        device: torch.device,
    ) -> "FrozenNetwork":
        network = build_network(configuration, len(normalisation[0]), classes, seed=0)
        network.load_state_dict(weights)
        return cls(configuration, classes, network.to(device), normalisation, device)

    @classmethod
    def from_bytes(
        cls, configuration: Configuration, classes: int, data: bytes, device: str
    ) -> "FrozenNetwork":
        tensors = safetensors.torch.load(data)
        normalisation = (tensors["normalisation.centre"].numpy(), tensors["normalisation.scale"].numpy())
        weights = under_prefix("network", tensors)
        return cls.of(configuration, classes, weights, normalisation, torch.device(device))

    def probabilities(self, values: FloatArray, starts: IntArray) -> FloatArray:
        if not len(starts):
            return np.zeros((0, self.classes), dtype=np.float32)
        configuration, precision = self.configuration, self.configuration.train.precision
        feed = Feed(values, configuration.window.length, self.normalisation, self.device)
        with numerics(precision), running(configuration.model):
            logits = network_logits(self.network, feed, tensor(starts, self.device), precision)
        return logits.softmax(dim=1).nan_to_num_().cpu().numpy()

    def to_bytes(self) -> bytes:
        centre, scale = (torch.tensor(part) for part in self.normalisation)
        tensors = with_prefix("network", self.network.state_dict())
        tensors |= with_prefix("normalisation", {"centre": centre, "scale": scale})
        return safetensors.torch.save(snapshot(tensors))


def network_logits(network: nn.Module, feed: Feed, starts: Tensor, precision: str) -> Tensor:
    """[len(starts), classes], without dropout or gradients."""
    network.eval()
    with torch.no_grad(), autocast(precision, network, feed.device):
        size = feed.scoring_batch
        first = network(feed(starts[:size]))
        # One array: small pieces kept between large allocations fragment the heap, by gigabytes.
        logits = torch.empty(len(starts), first.shape[1], device=first.device)
        logits[:size] = first
        for start in range(size, len(starts), size):
            logits[start : start + size] = network(feed(starts[start : start + size]))
    return logits


def snapshot(weights: Weights) -> dict[str, Tensor]:
    """A copy on the CPU that shares no memory, as safetensors wants it."""
    return {name: value.detach().to("cpu", copy=True).contiguous() for name, value in weights.items()}


def with_prefix(prefix: str, weights: Weights) -> dict[str, Tensor]:
    """The same weights, each named `prefix.name`."""
    return {f"{prefix}.{name}": value for name, value in weights.items()}


def under_prefix(prefix: str, weights: Weights) -> dict[str, Tensor]:
    """The weights named `prefix.name`, by name."""
    start = f"{prefix}."
    return {name.removeprefix(start): value for name, value in weights.items() if name.startswith(start)}
