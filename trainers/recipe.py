"""`Recipe`: a model with a training loop of its own, and what that loop is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from .arrays import FloatArray, IntArray
from .configuration import TrainSpec
from .data.signals import gather
from .errors import UserCodeError

if TYPE_CHECKING:
    from torch import Tensor, nn


class WindowSet:
    """Some windows, normalised. Those to predict have no `labels` and no `groups`."""

    def __init__(
        self,
        values: FloatArray,
        starts: IntArray,
        length: int,
        normalisation: tuple[FloatArray, FloatArray],
        labels: NDArray[Any] | None = None,
        groups: Mapping[str, NDArray[np.str_]] | None = None,
    ) -> None:
        self.labels: Any = labels  # [n] class numbers, from 0; or targets, scaled to mean 0 and deviation 1
        self.groups = dict(groups or {})  # "subject", "device" and so on -> [n] names
        self._values = values
        self._starts = starts
        self._length = length
        self._normalisation = normalisation

    def __len__(self) -> int:
        return len(self._starts)

    def _cut(self, rows: IntArray) -> FloatArray:
        centre, scale = self._normalisation
        return (gather(self._values, self._starts[rows], self._length) - centre) / scale

    def array(self) -> FloatArray:
        """[n, length, channels], float32. It is a copy, as large as the windows together."""
        return self._cut(np.arange(len(self)))

    def dataset(self) -> Any:
        """For a `DataLoader`: an item is `(window, label)`, or only the window where there are no labels."""
        return _Items(self)


class _Items:
    def __init__(self, windows: WindowSet) -> None:
        self.windows = windows

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, index: int) -> Any:
        import torch

        window = torch.from_numpy(self.windows._cut(np.array([index]))[0])
        labels = self.windows.labels
        if labels is None:
            return window
        return window, int(labels[index]) if labels.dtype.kind == "i" else labels[index]


class Batch(NamedTuple):
    """One step's training windows, on the run's device."""

    windows: "Tensor"  # [batch, length, channels], augmented and normalised
    labels: "Tensor"  # [batch]
    rows: "Tensor"  # [batch] their places among the training windows, by which to look up their groups


class Run(Protocol):
    """One training of a `Recipe`."""

    seed: int  # below 2**31. torch, NumPy and Python are seeded already
    device: str
    classes: int
    settings: TrainSpec  # the `train` keys: `lr`, `batch_size`, `max_epochs` and the others

    def report(self, epoch: int, **losses: float) -> None:
        """Adds to the run's curves. A search prunes by `stopping_loss`, and then ends `fit` here."""
        ...

    def loss(self, logits: "Tensor", labels: "Tensor") -> "Tensor":
        """The scalar that `train.loss` and `train.class_weights` give."""
        ...

    def fit(self, network: "nn.Module", objective: "Callable[[Batch], Tensor] | None" = None) -> None:
        """Trains the network as all the `train` keys say, and leaves it with its best weights.

        `objective` gives the loss of a batch. Without it, that is `run.loss(network(windows), labels)`.
        """
        ...


class Recipe(ABC):
    """Any training at all, in four methods. Name the subclass in `model._target_`.

    The constructor gets the other `model` keys, and those of `channels`, `classes`, `length` and `device`
    that it names. What is judged and shipped is a new instance that was given the `state_dict`.
    """

    @abstractmethod
    def fit(self, train: WindowSet, stopping: WindowSet, run: Run) -> None:
        """Learns from `train`. `stopping` holds other windows of the same groups, to stop early on."""

    def predict_proba(self, windows: WindowSet) -> Any:
        """[n, classes]: probabilities, as an array or a tensor. A recipe for classes needs it."""
        raise UserCodeError(f"{type(self).__name__} needs a method predict_proba(windows), for classes.")

    def predict(self, windows: WindowSet) -> Any:
        """[n]: targets, scaled as the `labels` are. A recipe for `data.columns.target` needs it."""
        raise UserCodeError(f"{type(self).__name__} needs a method predict(windows), for a target.")

    def adapt(self, support: WindowSet, run: Run) -> None:
        """Under `protocol.support`: learns one new person from their first windows, after
        `load_state_dict`."""
        raise UserCodeError(f"{type(self).__name__} needs a method adapt(support, run), for a support.")

    @abstractmethod
    def state_dict(self) -> Mapping[str, Any]:
        """All that `fit` learnt, as arrays or tensors by name."""

    @abstractmethod
    def load_state_dict(self, state: Mapping[str, Any]) -> Any:
        """Takes what `state_dict` gave, on an instance that was never fitted."""
