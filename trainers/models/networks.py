"""The networks, built in or a user's own. Each maps windows [batch, length, channels] to logits."""

import inspect
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from ..configuration import Configuration, ModelSpec
from ..errors import UserCodeError, listed
from ..randomness import seed_everything, seeding_ignored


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


def running(model: ModelSpec) -> AbstractContextManager[None]:
    """The context in which a model's code runs."""
    if model.code is None:
        return nullcontext()
    model.code.load()
    return model.code.running()


@contextmanager
def training(configuration: Configuration) -> Iterator[None]:
    """The context in which a model trains: that of its own code, and of each of its parts."""
    with ExitStack() as stack:
        for code in configuration.trained_codes:
            code.load()
            stack.enter_context(code.running())
        yield


def build_network(configuration: Configuration, channels: int, classes: int, seed: int) -> nn.Module:
    """A freshly initialised network, whose weights follow from `seed` alone."""
    model = configuration.model
    if model.code is not None:
        network = own_module(configuration, channels, classes, seed)
        size_lazy_layers(network, configuration, channels)
        return network
    seed_everything(seed, 0)
    if model.name in ("cnn", "deepconvlstm"):
        return (Convolutional if model.name == "cnn" else DeepConvLSTM)(channels, classes, **model.params)
    if model.name == "mlp":
        return Perceptron(channels * configuration.window.length, classes, **model.params)
    return Recurrent(nn.LSTM if model.name == "lstm" else nn.GRU, channels, classes, **model.params)


def own_module(configuration: Configuration, channels: int, classes: int, seed: int) -> nn.Module:
    """The user's own network, as its constructor leaves it."""
    model = configuration.model
    network = make_own(model, seed, channels=channels, classes=classes, length=configuration.window.length)
    if not isinstance(network, nn.Module):
        raise UserCodeError(
            f"{model.code and model.code.target} gave a {type(network).__name__}. model._target_ must make "
            "a torch.nn.Module, a LightningModule, a Recipe or a scikit-learn estimator."
        )
    return network


def size_lazy_layers(network: nn.Module, configuration: Configuration, channels: int) -> None:
    """Layers such as `nn.LazyLinear` get their weights from a first batch. This gives them one of zeros."""
    if not (lazy := _lazy_weights(network)):
        return
    device = next(iter(lazy.values())).device
    with modes_kept(network), running(configuration.model), seeding_ignored(), torch.no_grad():
        network.eval()(torch.zeros(2, configuration.window.length, channels, device=device))
    if unused := _lazy_weights(network):
        raise UserCodeError(
            f"{configuration.model.name} does not use {listed(unused)} in `forward`, so their size is not "
            "known. Give that layer its size."
        )


@contextmanager
def modes_kept(network: nn.Module) -> Iterator[None]:
    """After the block, each part is in training or in evaluation as it was before."""
    modes = {part: part.training for part in network.modules()}
    yield
    for part, mode in modes.items():
        part.training = mode


def _lazy_weights(network: nn.Module) -> dict[str, Tensor]:
    weights = (*network.named_parameters(), *network.named_buffers())
    return {name: value for name, value in weights if nn.parameter.is_lazy(value)}


def make_own(model: ModelSpec, seed: int, **sizes: Any) -> Any:
    """Calls the user's class or function with its arguments, and with those of the `sizes` that it names."""
    assert model.code is not None
    maker = model.code.load()
    seed_everything(seed, 0)
    with model.code.running(), seeding_ignored():
        wanted = inspect.signature(maker).parameters
        return maker(**{key: size for key, size in sizes.items() if key in wanted}, **model.params)
