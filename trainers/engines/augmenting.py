"""The built-in augmentations. Each takes and gives windows [batch, length, channels] in their own units."""

import math
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from ..configuration import PARTS, Part
from ..data.signals import covered
from ..errors import InputError, listed
from ..task import Task, fit_normalisation

_KNOTS = 4  # places in a window at which a time warp draws its speed


def built_in_augmentation(part: Part, task: Task, device: torch.device) -> Callable[[Tensor], Tensor]:
    """The function for this part, fitted to the task's training windows."""
    params = {**PARTS["augment"][part.name], **part.params}
    if part.name == "rotation":
        return partial(rotation, axes=_axes(task, params["channels"]), degrees=params["degrees"])
    if part.name == "jitter":
        rows = covered(task.train.starts, task.configuration.window.length, len(task.values))
        deviation = torch.tensor(fit_normalisation(task.values, rows, "standard")[1], device=device)
        return lambda windows: windows + torch.randn_like(windows) * (params["sigma"] * deviation)
    return partial(scaling if part.name == "scaling" else time_warp, **params)


def scaling(windows: Tensor, sigma: float) -> Tensor:
    """Each channel of each window gets its own gain."""
    return windows * (1 + sigma * torch.randn_like(windows[:, :1]))


def rotation(windows: Tensor, axes: list[int], degrees: float) -> Tensor:
    """Turns all sensors of a window alike, about a random axis and by up to so many degrees."""
    size, length, _ = windows.shape
    axis = torch.nn.functional.normalize(torch.randn(size, 1, 3, device=windows.device), dim=2)
    angle = torch.rand(size, 1, 1, device=windows.device) * math.radians(degrees)
    vectors = windows[:, :, axes].reshape(size, -1, 3)
    along = axis * (vectors * axis).sum(dim=2, keepdim=True)
    across = torch.linalg.cross(axis.expand_as(vectors), vectors)
    turned = windows.clone()
    turned[:, :, axes] = (along + (vectors - along) * angle.cos() + across * angle.sin()).view(
        size, length, -1
    )
    return turned


def time_warp(windows: Tensor, sigma: float) -> Tensor:
    """Plays each window at a speed that varies along it. The first and last samples stay."""
    size, length, _ = windows.shape
    if length < 3:
        return windows
    knots = (sigma * torch.randn(size, 1, _KNOTS, device=windows.device)).exp()
    elapsed = interpolate(knots, length - 1, mode="linear", align_corners=True)[:, 0].cumsum(dim=1)
    places = torch.nn.functional.pad(elapsed / elapsed[:, -1:] * (length - 1), (1, 0))[..., None]
    before = places.long().clamp(max=length - 2)
    earlier, later = (windows.take_along_dim(before + step, dim=1) for step in (0, 1))
    return earlier.lerp(later, places - before)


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
