"""A trained network: its saved form, and what is loaded from that to answer windows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from ..arrays import FloatArray, IntArray
from ..configuration import Configuration
from ..errors import UserCodeError
from ..task import TargetScale
from .device import Feed, autocast, numerics, tensor
from .networks import running

Weights = Mapping[str, Tensor]
# Each is stored only where it holds, as an empty tensor.
_TRAITS = ("gives_probabilities", "set_up", "without_bfloat16")


@dataclass(frozen=True)
class SavedNetwork:
    """What a network's safetensors file holds."""

    weights: Weights
    normalisation: tuple[FloatArray, FloatArray]
    gives_probabilities: bool = False  # its `forward` ends in a softmax
    set_up: bool = False  # it is a LightningModule that is whole only after its `setup`
    target_scale: TargetScale | None = None
    without_bfloat16: bool = False  # it was judged so on a card, whatever train.precision says

    @property
    def channels(self) -> int:
        """How many the network takes."""
        return len(self.normalisation[0])

    def to_bytes(self) -> bytes:
        """The file."""
        centre, scale = (torch.tensor(part) for part in self.normalisation)
        tensors = with_prefix("network", self.weights)
        tensors |= with_prefix("normalisation", {"centre": centre, "scale": scale})
        tensors |= {f"trait.{name}": torch.zeros(0) for name in _TRAITS if getattr(self, name)}
        if self.target_scale is not None:
            tensors["target"] = torch.tensor(self.target_scale, dtype=torch.float64)
        return safetensors.torch.save(snapshot(tensors))

    @classmethod
    def from_bytes(cls, data: bytes) -> "SavedNetwork":
        """What `to_bytes` wrote."""
        tensors = safetensors.torch.load(data)
        normalisation = (tensors["normalisation.centre"].numpy(), tensors["normalisation.scale"].numpy())
        traits = {name: f"trait.{name}" in tensors for name in _TRAITS}
        target = TargetScale(*tensors["target"].tolist()) if "target" in tensors else None
        return cls(under_prefix("network", tensors), normalisation, **traits, target_scale=target)


@dataclass(frozen=True)
class FrozenNetwork:
    """A `Classifier` that is a network."""

    configuration: Configuration
    classes: int
    network: nn.Module
    normalisation: tuple[FloatArray, FloatArray]
    gives_probabilities: bool
    device: torch.device
    target_scale: TargetScale | None

    @classmethod
    def of(
        cls, configuration: Configuration, classes: int, network: nn.Module, saved: SavedNetwork, device: str
    ) -> "FrozenNetwork":
        """Puts the saved weights into a network that was just built."""
        with running(configuration.model):
            network.load_state_dict(saved.weights)
            network.to(device)
        if saved.without_bfloat16:
            configuration = replace(configuration, train=replace(configuration.train, precision="tf32"))
        return cls(
            configuration,
            classes,
            network,
            saved.normalisation,
            saved.gives_probabilities,
            torch.device(device),
            saved.target_scale,
        )

    def outputs(self, values: FloatArray, starts: IntArray) -> FloatArray:
        """[windows, classes]"""
        configuration = self.configuration
        feed = Feed(values, configuration.window.length, self.normalisation, self.device)
        with numerics(configuration.train.precision), running(configuration.model):
            outputs = network_outputs(
                self.network, feed, tensor(starts, self.device), configuration, self.classes
            )
        if not self.gives_probabilities and self.target_scale is None:
            outputs = outputs.softmax(dim=1)
        return outputs.cpu().numpy()


def network_outputs(
    network: nn.Module, feed: Feed, starts: Tensor, configuration: Configuration, classes: int
) -> Tensor:
    """[len(starts), classes], without dropout or gradients."""
    network.eval()
    # One array: small pieces kept between large allocations fragment the heap, by gigabytes.
    outputs = torch.empty(len(starts), classes, device=feed.device)
    with torch.no_grad(), autocast(configuration.train.precision, network, feed.device):
        batches = [
            slice(first, first + feed.scoring_batch) for first in range(0, len(starts), feed.scoring_batch)
        ]
        for rows, windows in zip(batches, feed.batches([starts[rows] for rows in batches]), strict=True):
            outputs[rows] = well_shaped(network(windows), windows, configuration, classes)
    return outputs


def well_shaped(outputs: Any, windows: Tensor, configuration: Configuration, classes: int) -> Tensor:
    """The outputs of a network for these windows. Any other shape than [batch, classes] is refused."""
    wanted = (len(windows), classes)
    given = tuple(outputs.shape) if isinstance(outputs, Tensor) else f"a {type(outputs).__name__}"
    if configuration.target is not None and given == wanted[:1]:
        return outputs[:, None]
    if given != wanted:
        what = "logits" if configuration.target is None else "one number for each,"
        raise UserCodeError(
            f"{configuration.model.name} returned {given} for windows of the shape {tuple(windows.shape)} "
            f"[batch, length, channels], but must return {what} of the shape {wanted} [batch, classes]."
        )
    return outputs


def are_probabilities(outputs: Tensor, precision: str) -> bool:
    """Whether no output is negative and each window's sum to 1, as logits never do by chance."""
    if outputs.shape[-1] == 1:  # a target
        return False
    tolerance = 0.02 if precision == "bfloat16" else 1e-4
    outputs = outputs.detach().float()
    return bool((outputs >= 0).all() and ((outputs.sum(dim=-1) - 1).abs() <= tolerance).all())


def logits_of(probabilities: Tensor) -> Tensor:
    """Logits whose softmax gives these probabilities back."""
    return probabilities.float().clamp(min=1e-30).log()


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
