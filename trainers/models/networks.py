"""The networks, built in or a user's own. Each maps windows [batch, length, channels] to logits."""

import inspect
import random
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn

from ..configuration import Configuration, ModelSpec
from ..errors import UserCodeError
from ..task import epoch_seed


class Recurrent(nn.Module):
    """Dropout acts on the output of every layer, the last included."""

    def __init__(
        self,
        cell: type[nn.LSTM | nn.GRU],
        channels: int,
        classes: int,
        hidden: int,
        layers: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.cell = cell(channels, hidden, layers, batch_first=True, dropout=dropout if layers > 1 else 0.0)
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(hidden, classes)

    def forward(self, windows: Tensor) -> Tensor:
        return self.head(self.dropout(self.cell(windows)[0][:, -1]))


class Convolutional(nn.Module):
    """Convolutions that halve the length, then the mean over time."""

    def __init__(
        self, channels: int, classes: int, hidden: int, layers: int, dropout: float, kernel: int
    ) -> None:
        super().__init__()
        self.body = nn.Sequential()
        for width in [channels] + [hidden] * (layers - 1):
            self.body.append(nn.Conv1d(width, hidden, kernel, padding=kernel // 2))
            self.body.extend(nn.Sequential(nn.ReLU(), nn.MaxPool1d(2, ceil_mode=True), nn.Dropout(dropout)))
        self.head = nn.Linear(hidden, classes)

    def forward(self, windows: Tensor) -> Tensor:
        return self.head(self.body(windows.transpose(1, 2)).mean(dim=2))


class Perceptron(nn.Module):
    """Fully connected layers on the flattened window; with a length of 1, on a row of features."""

    def __init__(self, inputs: int, classes: int, hidden: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Flatten())
        for width in [inputs] + [hidden] * (layers - 1):
            self.body.extend(nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Dropout(dropout)))
        self.head = nn.Linear(hidden, classes)

    def forward(self, windows: Tensor) -> Tensor:
        return self.head(self.body(windows))


class DeepConvLSTM(nn.Module):
    """After Ordóñez and Roggen (Sensors 2016): four convolutions along time, shared by all channels, and
    then an LSTM. The convolutions are padded, so that a short window fits too."""

    def __init__(
        self, channels: int, classes: int, hidden: int, layers: int, dropout: float, kernel: int, filters: int
    ) -> None:
        super().__init__()
        self.body = nn.Sequential()
        for width in (1, filters, filters, filters):
            convolution = nn.Conv1d(width, filters, kernel, padding=kernel // 2)
            nn.init.kaiming_normal_(convolution.weight)  # by default, four layers would shrink the signal
            self.body.extend(nn.Sequential(convolution, nn.ReLU()))
        self.recurrent = Recurrent(nn.LSTM, channels * filters, classes, hidden, layers, dropout)

    def forward(self, windows: Tensor) -> Tensor:
        maps = self.body(windows.transpose(1, 2).flatten(0, 1)[:, None])
        return self.recurrent(maps.reshape(windows.shape[0], -1, maps.shape[2]).transpose(1, 2))


def seed_everything(seed: int, epoch: int) -> None:
    """Seeds torch, NumPy and Python for one epoch of the run with this seed."""
    number = epoch_seed(seed, epoch)
    torch.manual_seed(number)
    np.random.seed(number)
    random.seed(number)


@contextmanager
def own_randomness() -> Iterator[None]:
    """Building or training a network seeds the global generators. This gives the caller's back."""
    states = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([]):
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def running(model: ModelSpec) -> AbstractContextManager[None]:
    """The context in which a model's code runs."""
    return nullcontext() if model.code is None else model.code.running()


@contextmanager
def training(configuration: Configuration) -> Iterator[None]:
    """The context in which a model trains: that of its own code, and of each of its parts."""
    with ExitStack() as stack:
        for one in (*configuration.train.parts, configuration.model):
            if one.code is not None:
                one.code.load()  # before any seeding: importing the user's file may itself draw or seed
                stack.enter_context(one.code.running())
        yield


def build_network(configuration: Configuration, channels: int, classes: int, seed: int) -> nn.Module:
    """A freshly initialised network, whose weights follow from `seed` alone."""
    model, length = configuration.model, configuration.window.length
    if model.code is not None:
        network = make_own(model, seed, channels=channels, classes=classes, length=length)
        if not isinstance(network, nn.Module):
            raise UserCodeError(
                f"{model.code.target} gave a {type(network).__name__}. model._target_ must make a "
                "torch.nn.Module, a LightningModule, a Recipe or a scikit-learn estimator."
            )
        return network
    seed_everything(seed, 0)
    if model.name in ("cnn", "deepconvlstm"):
        return (Convolutional if model.name == "cnn" else DeepConvLSTM)(channels, classes, **model.params)
    if model.name == "mlp":
        return Perceptron(channels * length, classes, **model.params)
    return Recurrent(nn.LSTM if model.name == "lstm" else nn.GRU, channels, classes, **model.params)


def make_own(model: ModelSpec, seed: int, **sizes: Any) -> Any:
    """Calls the user's class or function with its arguments, and with those of the `sizes` that it names."""
    assert model.code is not None
    maker = model.code.load()  # before seeding: importing the user's file may itself draw or seed
    seed_everything(seed, 0)
    with model.code.running(), seeding_ignored():
        wanted = inspect.signature(maker).parameters
        return maker(**{key: size for key, size in sizes.items() if key in wanted}, **model.params)


@contextmanager
def seeding_ignored() -> Iterator[None]:
    """A model that seeds itself would start every repeat from the same weights, and hide their spread."""
    with ExitStack() as stack:
        for name in ("torch.manual_seed", "torch.random.manual_seed", "numpy.random.seed", "random.seed"):
            stack.enter_context(patch(name, lambda *_, **__: torch.default_generator))
        yield
