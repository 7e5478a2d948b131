"""The built-in augmentations. Each takes and gives windows [batch, length, channels] in their own units.

Each draws first and then computes, so that an engine can draw for each member and compute for all at once.
"""

import math
from abc import ABC, abstractmethod
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Generator, Tensor
from torch.nn.functional import interpolate

from ..configuration import PARTS, Part
from ..data.signals import Cover
from ..errors import InputError, listed
from ..task import Task, fit_normalisation

_KNOTS = 4  # places in a window at which a time warp draws its speed


class Augmentation(ABC):
    """One of them, fitted to a task's training windows."""

    def __init__(self, task: Task, device: torch.device, **params: object) -> None:
        self.length = task.configuration.window.length
        self.channels = task.values.shape[1]
        self.device = device
        self.params: dict[str, Any] = params

    @abstractmethod
    def draw(self, size: int, generator: Generator | None) -> Tensor:
        """All that is random or the task's own, with a row for each of so many windows."""

    @abstractmethod
    def apply(self, windows: Tensor, drawn: Tensor) -> Tensor:
        """It reads nothing back and copies nothing to the device, so a CUDA graph can hold it."""

    def __call__(self, windows: Tensor, generator: Generator | None = None) -> Tensor:
        """Without a generator, it draws from the global one."""
        return self.apply(windows, self.draw(len(windows), generator))

    def _normal(self, generator: Generator | None, *shape: int) -> Tensor:
        return torch.randn(shape, generator=generator, device=self.device)


class Jitter(Augmentation):
    """Adds noise, in proportion to each channel's deviation."""

    def __init__(self, task: Task, device: torch.device, sigma: float) -> None:
        super().__init__(task, device)
        rows = Cover.of(task.train.starts, self.length)
        deviation = fit_normalisation(task.values, "standard", rows)[1]
        self.spread = sigma * torch.tensor(deviation, device=device)

    def draw(self, size: int, generator: Generator | None) -> Tensor:
        return self._normal(generator, size, self.length, self.channels).mul_(self.spread)

    def apply(self, windows: Tensor, drawn: Tensor) -> Tensor:
        return windows + drawn


class Scaling(Augmentation):
    """Each channel of each window gets its own gain."""

    def draw(self, size: int, generator: Generator | None) -> Tensor:
        return self._normal(generator, size, 1, self.channels)

    def apply(self, windows: Tensor, drawn: Tensor) -> Tensor:
        return windows * (1 + self.params["sigma"] * drawn)


class Rotation(Augmentation):
    """Turns all sensors of a window alike, about a random axis and by up to so many degrees."""

    def __init__(self, task: Task, device: torch.device, channels: list[str], degrees: float) -> None:
        super().__init__(task, device)
        axes = _axes(task, channels)
        self.axes = None if list(axes) == list(range(self.channels)) else torch.tensor(axes, device=device)
        self.units = torch.eye(3, device=device)[None]
        self.most = math.radians(degrees)

    def draw(self, size: int, generator: Generator | None) -> Tensor:
        direction = self._normal(generator, size, 1, 3)
        share = torch.rand(size, 1, 1, generator=generator, device=self.device)
        return torch.cat([direction, share], dim=2)

    def apply(self, windows: Tensor, drawn: Tensor) -> Tensor:
        size, length, _ = windows.shape
        axis = torch.nn.functional.normalize(drawn[..., :3].contiguous(), dim=2)
        angle = drawn[..., 3:] * self.most
        # Turning the three unit vectors gives each window's matrix, which is far quicker to apply.
        along = axis * axis.mT
        across = torch.linalg.cross(axis.expand_as(along), self.units.expand_as(along))
        matrix = along + (self.units - along) * angle.cos() + across * angle.sin()
        vectors = windows if self.axes is None else windows[:, :, self.axes]
        turned = torch.bmm(vectors.reshape(size, -1, 3), matrix).view(size, length, -1)
        return turned if self.axes is None else windows.index_copy(2, self.axes, turned)


class TimeWarp(Augmentation):
    """Plays each window at a speed that varies along it. The first and last samples stay."""

    def draw(self, size: int, generator: Generator | None) -> Tensor:
        return self._normal(generator, size, 1, _KNOTS if self.length > 2 else 0)

    def apply(self, windows: Tensor, drawn: Tensor) -> Tensor:
        length = self.length
        if length < 3:
            return windows
        knots = (self.params["sigma"] * drawn).exp()
        elapsed = interpolate(knots, length - 1, mode="linear", align_corners=True)[:, 0].cumsum(dim=1)
        places = torch.nn.functional.pad(elapsed / elapsed[:, -1:] * (length - 1), (1, 0))[..., None]
        before = places.long().clamp(max=length - 2)
        earlier, later = (windows.take_along_dim(before + step, dim=1) for step in (0, 1))
        return earlier.lerp(later, places - before)


_BUILT_IN: dict[str, Any] = {
    "jitter": Jitter,
    "scaling": Scaling,
    "rotation": Rotation,
    "time_warp": TimeWarp,
}


def built_in_augmentation(part: Part, task: Task, device: torch.device) -> Augmentation:
    """The one that this part names."""
    return _BUILT_IN[part.name](task, device, **{**PARTS["augment"][part.name], **part.params})


def augmentations(task: Task, device: torch.device) -> list[Augmentation]:
    """Those of a task that has only built-in ones."""
    return [built_in_augmentation(part, task, device) for part in task.configuration.train.augment or ()]


def _axes(task: Task, patterns: list[str]) -> list[int]:
    names = task.channels or [str(number) for number in range(task.values.shape[1])]
    matches = (
        place
        for pattern in patterns
        for place, name in enumerate(names)
        if name == pattern or fnmatchcase(name.lower(), str(pattern).lower())
    )
    axes = list(dict.fromkeys(matches))
    if not axes or len(axes) % 3:
        raise InputError(
            f"train.augment=rotation turns channels in threes (x, y, z), but is given {len(axes)} of "
            f'{listed(names)}. Name the sensors, as in {{name: rotation, channels: ["acc_*"]}}.'
        )
    return axes
