"""Makes a freshly initialised network from a configuration and a seed."""

import inspect
import random
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import nn

from ..configuration import Configuration, ModelSpec
from ..errors import UserCodeError
from ..progress import epoch_seed
from .networks import Convolutional, Perceptron, Recurrent


def seed_everything(seed: int, epoch: int) -> None:
    number = epoch_seed(seed, epoch)
    torch.manual_seed(number)
    np.random.seed(number)
    random.seed(number)


def running(model: ModelSpec) -> AbstractContextManager[None]:
    """The context in which a model's code runs."""
    return nullcontext() if model.code is None else model.code.running()


def build_network(configuration: Configuration, channels: int, classes: int, seed: int) -> nn.Module:
    model, length = configuration.model, configuration.window.length
    if model.code is not None:
        model.code.load()  # before seeding: importing the user's file may itself draw or seed
    seed_everything(seed, 0)
    if model.code is not None:
        return _build_own(model, channels=channels, classes=classes, length=length)
    if model.name == "cnn":
        return Convolutional(channels, classes, **model.params)
    if model.name == "mlp":
        return Perceptron(channels * length, classes, **model.params)
    return Recurrent(nn.LSTM if model.name == "lstm" else nn.GRU, channels, classes, **model.params)


def _build_own(model: ModelSpec, **sizes: int) -> nn.Module:
    assert model.code is not None
    maker = model.code.load()
    with model.code.running(), _seeding_ignored():
        wanted = inspect.signature(maker).parameters
        network: Any = maker(**{key: size for key, size in sizes.items() if key in wanted}, **model.params)
    if not isinstance(network, nn.Module):
        raise UserCodeError(
            f"{model.code.target} gave a {type(network).__name__}. "
            "model._target_ must make a torch.nn.Module, or be a scikit-learn estimator class."
        )
    return network


@contextmanager
def _seeding_ignored() -> Iterator[None]:
    """A model that seeds itself would start every repeat from the same weights, and hide their spread."""
    with ExitStack() as stack:
        for name in ("torch.manual_seed", "torch.random.manual_seed", "numpy.random.seed", "random.seed"):
            stack.enter_context(patch(name, lambda *_, **__: torch.default_generator))
        yield
