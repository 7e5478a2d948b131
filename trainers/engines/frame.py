"""The one network through which an engine takes all its members, each with its own weights."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..models import build_network
from ..task import Task
from .state import NetworkLayout

# No member of a check has it. So if the one network that stands for all lent them anything, that would show.
_SEED = 2**40
_OF_ANY_MODULE = frozenset(vars(torch.nn.Module())) - {"training"}


class Frame:
    """It refuses a network that holds more of a training than its parameters and buffers."""

    def __init__(self, task: Task, device: torch.device) -> None:
        network = build_network(task.configuration.afresh(), task.values.shape[1], task.classes, _SEED)
        if len(list(network.named_parameters(remove_duplicate=False))) > len(list(network.parameters())):
            raise TypeError("it uses one parameter under two names")
        self.network = network.to(device)
        self.layout = NetworkLayout(network)

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Around an epoch, which must leave alone what all members would share."""
        before = self._outside_state()
        yield
        if self._outside_state() != before:
            raise TypeError("it changes or draws something outside its parameters and buffers")

    def _outside_state(self) -> str:
        """The modules' plain attributes, and Python's and NumPy's generators."""
        network = self.network
        kinds = bool | int | float | list | dict | np.ndarray | Tensor
        attributes = [item for part in network.modules() for item in vars(part).items()]
        plain = [
            value for name, value in attributes if name not in _OF_ANY_MODULE and isinstance(value, kinds)
        ]
        saved = network.state_dict()
        unsaved = [value for name, value in network.named_buffers() if name not in saved]
        numpy: Any = np.random.get_state()
        return repr((plain, unsaved, hash(random.getstate()), numpy[1][0], numpy[2]))
