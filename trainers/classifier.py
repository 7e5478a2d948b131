"""A trained, frozen model with its normalisation: windows in, probabilities out."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import safetensors.torch
import torch
from torch import nn

from .arrays import FloatArray, IntArray
from .checkpoint import Weights, snapshot, under_prefix, with_prefix
from .configuration import Configuration
from .device import Feed, numerics, tensor
from .fitting import network_logits
from .models.building import build_network, running
from .task import Predictions


class Classifier(Protocol):
    def probabilities(self, values: FloatArray, starts: IntArray) -> FloatArray:
        """[windows, classes], for the windows of `values` [samples, channels] that begin at `starts`."""
        ...

    def to_bytes(self) -> bytes: ...


@dataclass(frozen=True)
class FrozenNetwork:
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


def load_classifier(
    configuration: Configuration, classes: int, data: bytes, device: str = "cpu"
) -> Classifier:
    if not configuration.model.is_network:
        from .models.estimators import FittedEstimator  # scikit-learn and skops are slow to import

        return FittedEstimator.from_bytes(configuration, classes, data)
    tensors = safetensors.torch.load(data)
    normalisation = (tensors["normalisation.centre"].numpy(), tensors["normalisation.scale"].numpy())
    weights = under_prefix("network", tensors)
    return FrozenNetwork.of(configuration, classes, weights, normalisation, torch.device(device))


def predict(
    classifier: Classifier | None, values: FloatArray, starts: IntArray, keep_probabilities: bool = False
) -> Predictions:
    """Without a classifier, as after an early divergence, no window gets an answer."""
    if classifier is None:
        return Predictions(np.full(len(starts), -1, dtype=np.int16))
    probabilities = classifier.probabilities(values, starts)
    return Predictions(
        probabilities.argmax(axis=1).astype(np.int16), probabilities if keep_probabilities else None
    )
