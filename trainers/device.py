"""The numerical settings of a training, and the samples on its device."""

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .arrays import FloatArray, IntArray


@contextmanager
def numerics(precision: str) -> Iterator[None]:
    """Flushes denormals, into which the vanishing gradients of long windows fall at five times the cost.

    Also keeps cuDNN from rounding to TF32 unasked, which is its default.
    """
    backends: tuple[Any, ...] = (torch.backends.cuda.matmul, torch.backends.cudnn)
    before = [backend.allow_tf32 for backend in backends]
    flushed = np.float32(1e-38) / np.float32(1e3) == 0
    torch.set_flush_denormal(True)
    for backend in backends:
        backend.allow_tf32 = precision != "float32"
    try:
        yield
    finally:
        torch.set_flush_denormal(bool(flushed))
        for backend, allowed in zip(backends, before, strict=True):
            backend.allow_tf32 = allowed


def autocast(precision: str, device: torch.device) -> AbstractContextManager[object]:
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bfloat16")


def tensor(array: FloatArray | IntArray, device: torch.device) -> Tensor:
    """On the CPU it shares the array's memory, which may be read-only: never write to it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(np.ascontiguousarray(array)).to(device)


class Feed:
    """Hands out normalised batches of windows from the one array of samples."""

    def __init__(
        self,
        values: FloatArray,
        length: int,
        normalisation: tuple[FloatArray, FloatArray],
        device: torch.device,
    ) -> None:
        samples, channels = values.shape
        self.device = device
        self.centre, self.scale = (tensor(part, device) for part in normalisation)
        shape = (max(0, samples - length + 1), length, channels)
        self.windows = tensor(values, device).as_strided(shape, (channels, channels, 1))
        self.scoring_batch = int(np.clip(32768 // length, 16, 1024))

    def __call__(self, starts: Tensor) -> Tensor:
        """[len(starts), length, channels]"""
        return self.windows.index_select(0, starts).sub_(self.centre).div_(self.scale)
