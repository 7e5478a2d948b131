"""Where a network computes: the numerical settings, the samples on its device, and the machine."""

import platform
import socket
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from copy import copy
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from ..arrays import FloatArray, IntArray
from ..data.signals import gather
from ..task import Task
from .private_torch import onednn_has_bfloat16

_CARD_SHARE = 0.2  # of its free memory, for the samples; up to four trials share a card
_LIBRARIES = ("trueshift", "torch", "numpy", "scipy", "pandas", "scikit-learn", "skops", "ray", "mlflow")


@contextmanager
def numerics(precision: str) -> Iterator[None]:
    """Flushes denormals, into which the vanishing gradients of long windows fall at five times the cost.

    Also keeps the libraries from rounding unasked, as cuDNN does by default.
    """
    flushed = np.float32(1e-38) / np.float32(1e3) == 0
    settings = list(_switches(precision))
    with ExitStack() as restoring:
        restoring.callback(torch.set_flush_denormal, bool(flushed))
        for backend, name, _ in reversed(settings):
            with suppress(RuntimeError):  # the old switch cannot be read once someone has used the new
                restoring.callback(setattr, backend, name, getattr(backend, name))
        torch.set_flush_denormal(True)
        for backend, name, value in settings:
            setattr(backend, name, value)
        yield


def _switches(precision: str) -> Iterator[tuple[Any, str, Any]]:
    """PyTorch's old switches, then those that replace them from 2.9 on. It raises where they disagree."""
    backends: Any = torch.backends
    rough = precision != "float32"
    yield from ((backend, "allow_tf32", rough) for backend in (backends.cuda.matmul, backends.cudnn))
    if hasattr(backends, "fp32_precision"):
        for backend in (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn):
            yield backend, "fp32_precision", "tf32" if rough else "ieee"
        for backend in (backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn):
            yield backend, "fp32_precision", "ieee"
    if precision == "bfloat16" and backends.mkldnn.is_available():
        yield backends.mkldnn, "enabled", onednn_has_bfloat16()


def autocast(precision: str, network: nn.Module, device: torch.device) -> AbstractContextManager[object]:
    """The context of a forward pass at this `train.precision`."""
    rough = precision == "bfloat16" and not shuns_bfloat16(network, device)
    return torch.autocast(device.type, torch.bfloat16, enabled=rough)


def shuns_bfloat16(network: nn.Module, device: torch.device) -> bool:
    """Under autocast, cuDNN's recurrent layers may take float16 instead, in which small gradients vanish."""
    return device.type == "cuda" and any(isinstance(part, nn.RNNBase) for part in network.modules())


def tensor(array: FloatArray | IntArray, device: torch.device) -> Tensor:
    """On the CPU it shares the array's memory, which may be read-only: never write to it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(np.ascontiguousarray(array)).to(device)


class Feed:
    """Hands out normalised batches of windows from the one array of samples.

    A card gets all the samples at once. If they would crowd it, the feed `streams` each batch instead.
    """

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
        self.streams = (
            device.type == "cuda" and values.nbytes > _CARD_SHARE * torch.cuda.mem_get_info(device)[0]
        )
        self._values = values
        held_on = torch.device("cpu") if self.streams else device
        self.windows = tensor(values, held_on).as_strided(shape, (channels, channels, 1))
        self.scoring_batch = int(np.clip(32768 // length, 16, 1024))

    @classmethod
    def of(cls, task: Task, device: torch.device) -> "Feed":
        """The task's samples, under its normalisation."""
        return cls(task.values, task.configuration.window.length, task.normalisation, device)

    def normalised(self, normalisation: tuple[FloatArray, FloatArray]) -> "Feed":
        """The same samples on the device, with another centre and scale."""
        other = copy(self)
        other.centre, other.scale = (tensor(part, self.device) for part in normalisation)
        return other

    def __call__(self, starts: Tensor, augment: Sequence[Callable[[Tensor], Tensor]] = ()) -> Tensor:
        """[len(starts), length, channels]. Augmentations come first: a centred vector cannot be turned."""
        return next(self.batches([starts], augment))

    def batches(
        self, starts: Sequence[Tensor], augment: Sequence[Callable[[Tensor], Tensor]] = ()
    ) -> Iterator[Tensor]:
        """What a call gives for each of these. While the card works on one, the next is read."""
        if not self.streams:
            for some in starts:
                yield self._finished(self.windows.index_select(0, some), augment)
            return
        on_host = torch.cat(list(starts)).cpu().split([len(some) for some in starts]) if starts else ()
        with ThreadPoolExecutor(1) as reader:
            reads = (
                reader.submit(gather, self._values, some.numpy(), self.windows.shape[1]) for some in on_host
            )
            for read, _ in pairwise(chain(reads, [None])):  # which begins the next read first
                assert read is not None
                windows = torch.from_numpy(read.result()).pin_memory()
                yield self._finished(windows.to(self.device, non_blocking=True), augment)

    def _finished(self, windows: Tensor, augment: Sequence[Callable[[Tensor], Tensor]]) -> Tensor:
        for change in augment:
            windows = change(windows)
        return (windows.clone() if augment else windows).sub_(self.centre).div_(self.scale)


@contextmanager
def limited_threads(threads: int) -> Iterator[None]:
    """Computes on so many threads. An exported OMP_NUM_THREADS would give every training all the cores."""
    with ExitStack() as restoring:
        if (before := torch.get_num_threads()) != threads:
            restoring.callback(torch.set_num_threads, before)
            restoring.enter_context(threadpool_limits(threads))
            torch.set_num_threads(threads)
        yield


def describe_environment(device: str) -> dict[str, Any]:
    """The host, processor, threads and library versions. The same ones give the same bits."""
    described = {"host": socket.gethostname(), "device": device, "threads": torch.get_num_threads()}
    return described | {"processor": _processor(device), "versions": _versions()}


@cache
def _processor(device: str) -> str:
    if device != "cpu":
        return torch.cuda.get_device_name()
    name = platform.processor() or platform.machine()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        name = next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{name} ({torch.backends.cpu.get_cpu_capability()})"


@cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions
