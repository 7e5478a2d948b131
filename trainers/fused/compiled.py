"""The CPU engine: whole training steps in the compiled kernel.

It takes one member at a time. A core is full with one, whose weights then stay in its cache.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from ..task import Task
from .engine import StoppingSet, Trained, Turn, draw_dropout
from .kernel import OPTIMISERS, Batch, Kernel, Optimiser, Problem, load_kernel
from .state import Shape, State


class CompiledEngine:
    def __init__(self, task: Task, kernel: Kernel | None = None) -> None:
        _check_bounds(task)
        self.task, self.kernel = task, kernel or load_kernel()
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
        self.gradient = torch.empty(shape.parameters)
        self.stopping_set = StoppingSet(task, torch.device("cpu"))

    def epoch(self, turns: Sequence[Turn]) -> list[Trained]:
        return [self._epoch(turn) for turn in turns]

    def _epoch(self, turn: Turn) -> Trained:
        spec, shape, state = self.task.configuration.train, self.shape, turn.state
        weights, first, second = state.weights.clone(), state.first.clone(), state.second.clone()
        optimiser = Optimiser(
            *(OPTIMISERS.index(spec.optimiser), shape.parameters, state.steps),
            *(turn.lr, spec.momentum, spec.weight_decay, spec.clip or 0),
            *(first.data_ptr(), second.data_ptr()),
        )
        windows = self.task.train[turn.order()]
        starts, labels = windows.starts.astype(np.int64), windows.labels.astype(np.int64)
        logits, generator = torch.empty(shape.batch, shape.classes), torch.Generator().manual_seed(turn.seed)
        total = 0.0
        for at in range(0, len(starts), shape.batch):
            size = min(shape.batch, len(starts) - at)
            batch = Batch(size, starts[at:].ctypes.data, labels[at:].ctypes.data, logits=logits.data_ptr())
            if shape.dropout:
                between, last = draw_dropout(shape, size, generator)
                batch.between, batch.last = between.data_ptr(), last.data_ptr()
            total += size * self.kernel.run(self.problem, batch, weights.data_ptr(), self.gradient.data_ptr())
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


def _check_bounds(task: Task) -> None:
    """The kernel trusts its indices."""
    last = len(task.values) - task.configuration.window.length
    limits = ((task.train.starts, last), (task.stopping.starts, last), (task.train.labels, task.classes - 1))
    if any(len(indices) and (indices.min() < 0 or indices.max() > limit) for indices, limit in limits):
        raise IndexError("a window lies outside the samples, or its label outside the classes")
