"""The CPU engine: whole training steps in the compiled kernel.

It takes one member at a time. A core is full with one, whose weights then stay in its cache.
"""

import ctypes
import hashlib
import importlib.util
from collections.abc import Callable, Iterator, Sequence
from ctypes import POINTER, c_double, c_int64, c_void_p
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..models import Feed
from ..task import Task
from .engine import Engine, StoppingSet, Trained, Turn, draw_dropout
from .state import Shape, State

OPTIMISERS = ("adam", "adamw", "sgd")
_INSTRUCTION_SETS = ("baseline", "avx2", "avx512")
_REMEDY = "install trueshift again where GCC or Clang is at hand"


class KernelUnavailableError(RuntimeError):
    """The message says why, and how to get it."""


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Problem(ctypes.Structure):
    _fields_ = (
        *_fields(c_int64, "gates channels hidden layers classes length"),
        *_fields(c_void_p, "values centre scale class_weights workspace"),
    )


class Batch(ctypes.Structure):
    _fields_ = (("size", c_int64), *_fields(c_void_p, "starts labels between last logits"))


class Optimiser(ctypes.Structure):
    _fields_ = (
        *_fields(c_int64, "kind parameters step"),
        *_fields(c_double, "lr momentum weight_decay clip"),
        *_fields(c_void_p, "first second"),
    )


@dataclass(frozen=True)
class Kernel:
    instructions: str
    workspace: Callable[[Problem], int]
    run: Callable[[Problem, Batch, int, int | None], float]
    update: Callable[[Optimiser, int, int], None]


def instruction_sets() -> tuple[str, ...]:
    """Those that this CPU runs, the fastest last."""
    return _INSTRUCTION_SETS[: _function("instruction_sets", c_int64)()]


def load_kernel(instructions: str | None = None) -> Kernel:
    name = instructions or instruction_sets()[-1]
    return Kernel(
        name,
        _function(f"workspace_{name}", c_int64, POINTER(Problem)),
        _function(f"pass_{name}", c_double, POINTER(Problem), POINTER(Batch), c_void_p, c_void_p),
        _function(f"update_{name}", None, POINTER(Optimiser), c_void_p, c_void_p),
    )


def why_no_kernel() -> str | None:
    """Why the compiled kernel cannot be used, and how to get it. None if it can."""
    try:
        _library()
    except KernelUnavailableError as error:
        return str(error)
    return None


def _function(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *arguments)((name, _library()))


@cache
def _library() -> ctypes.CDLL:
    spec = importlib.util.find_spec(f"{__package__}._kernel")
    if spec is None or spec.origin is None:
        raise KernelUnavailableError(f"the CPU kernel was not compiled ({_REMEDY})")
    try:
        library = ctypes.CDLL(spec.origin)
        built_from = ctypes.CFUNCTYPE(c_int64)(("source_digest", library))()
    except (OSError, AttributeError) as error:
        raise KernelUnavailableError(f"the CPU kernel does not load: {error} ({_REMEDY})") from error
    if built_from != _source_digest():
        raise KernelUnavailableError(f"the CPU kernel was compiled from other sources ({_REMEDY})")
    return library


def _source_digest() -> int:
    """As setup.py works it out."""
    files = sorted(Path(__file__).parent.glob("kernel*.[ch]"))
    return int(hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:15], 16)


class CompiledEngine(Engine):
    """Trains the built-in recurrent networks in the compiled kernel."""

    name = "fused"
    devices = automatic_on = ("cpu",)
    stand_in = "batched"
    batches = False
    repeats_its_bits = True

    @classmethod
    def why_missing(cls) -> str | None:
        return why_no_kernel()

    def __init__(self, task: Task, feed: Feed | None = None, kernel: Kernel | None = None) -> None:
        self.kernel = kernel or load_kernel()
        self.device = torch.device("cpu")
        self._take(task)

    def _take(self, task: Task) -> None:
        _check_bounds(task)
        self.task = task
        self.shape = shape = Shape.of(task)
        weights = np.ones(task.classes) if task.class_weights is None else task.class_weights
        # The kernel has only the addresses of these arrays and of the workspace, so they are held here.
        self.arrays = [
            np.ascontiguousarray(a, np.float32) for a in (task.values, *task.normalisation, weights)
        ]
        sizes = (shape.gates, shape.channels, shape.hidden, shape.layers, shape.classes, shape.length)
        self.problem = Problem(*sizes, *(array.ctypes.data for array in self.arrays))
        self.workspace = np.zeros(self.kernel.workspace(self.problem) + 16, np.float32)
        self.problem.workspace = (self.workspace.ctypes.data + 63) // 64 * 64
        self.windows = Feed.of(task, self.device).windows
        self.gradient = torch.empty(shape.parameters)
        self.stopping_set = StoppingSet([task], torch.device("cpu"))

    def epoch(self, turns: Sequence[Turn]) -> list[Trained]:
        return [self._epoch(turn) for turn in turns]

    def _epoch(self, turn: Turn) -> Trained:
        if turn.task is not self.task:
            self._take(turn.task)
        shape = self.shape
        state = turn.state
        weights = state.weights.clone()
        first = state.first.clone()
        second = state.second.clone()
        optimiser = optimiser_for(turn, first, second)
        windows = self.task.train[turn.order()]
        starts, labels = windows.starts.astype(np.int64), windows.labels.astype(np.int64)
        logits = torch.empty(shape.batch, shape.classes)
        generator = torch.Generator().manual_seed(turn.seed)
        side_by_side = np.arange(shape.batch, dtype=np.int64) * shape.length  # starts of augmented windows
        total = 0.0
        for at in range(0, len(starts), shape.batch):
            size = min(shape.batch, len(starts) - at)
            batch = Batch(size, starts[at:].ctypes.data, labels[at:].ctypes.data, logits=logits.data_ptr())
            problem = self.problem
            if turn.augment:
                changed = self.windows.index_select(0, torch.from_numpy(starts[at : at + size]))
                for change in turn.augment:
                    changed = change(changed, generator).contiguous()
                problem = Problem.from_buffer_copy(problem)
                problem.values = changed.data_ptr()
                batch.starts = side_by_side.ctypes.data
            if shape.dropout:
                between, last = draw_dropout(shape, size, generator)
                batch.between, batch.last = between.data_ptr(), last.data_ptr()
            total += size * self.kernel.run(problem, batch, weights.data_ptr(), self.gradient.data_ptr())
            optimiser.step += 1
            self.kernel.update(optimiser, weights.data_ptr(), self.gradient.data_ptr())
        state = State(weights, first, second, optimiser.step)
        (measured,) = self.stopping_set.measure(self._predict(weights))
        return Trained(state, total / len(starts), *measured)

    def _predict(self, weights: Tensor) -> Iterator[Tensor]:
        starts = self.task.stopping.starts
        for at in range(0, len(starts), 1024):  # in pieces, since Ctrl-C waits for the kernel
            piece = starts[at : at + 1024].astype(np.int64)
            logits = torch.empty(1, len(piece), self.shape.classes)
            batch = Batch(len(piece), piece.ctypes.data, logits=logits.data_ptr())
            self.kernel.run(self.problem, batch, weights.data_ptr(), None)
            yield logits


def optimiser_for(turn: Turn, first: Tensor, second: Tensor) -> Optimiser:
    """For `Kernel.update`, which keeps its moments in `first` and `second`."""
    spec = turn.task.configuration.train
    return Optimiser(
        kind=OPTIMISERS.index(spec.optimiser),
        parameters=len(first),
        step=turn.state.steps,
        lr=turn.lr,
        momentum=spec.momentum,
        weight_decay=spec.weight_decay,
        clip=spec.clip or 0,
        first=first.data_ptr(),
        second=second.data_ptr(),
    )


def _check_bounds(task: Task) -> None:
    """The kernel trusts its indices."""
    last = len(task.values) - task.configuration.window.length
    limits = ((task.train.starts, last), (task.stopping.starts, last), (task.train.labels, task.classes - 1))
    if any(len(indices) and (indices.min() < 0 or indices.max() > limit) for indices, limit in limits):
        raise IndexError("a window lies outside the samples, or its label outside the classes")
