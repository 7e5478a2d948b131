"""The engine with batched weights: all its members take each step together, in PyTorch, on any device."""

import os
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from ..configuration import TrainSpec
from ..models import Feed, tensor
from ..task import Task
from .augmenting import Augmentation, augmentations
from .engine import Engine, StoppingSet, Trained, Turn, draw_dropout
from .recurrence import CELLS, Cell, Dropout, backward, forward
from .state import Shape
from .together import Lessons, Rows


class Stack:
    """Fill the inputs, then call `train` or `predict`. On CUDA each is one replay of a graph."""

    def __init__(
        self,
        shape: Shape,
        spec: TrainSpec,
        feed: Feed,
        members: int,
        cell: Cell,
        augment: Sequence[Augmentation] = (),
    ) -> None:
        def zeros(*size: int, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.zeros(members, *size, dtype=dtype, device=feed.device)

        self.shape = shape
        self.spec = spec
        self.feed = feed
        self.members = members
        self.cell = cell
        self.rows = Rows(
            weights=zeros(shape.parameters),
            first=zeros(shape.parameters),
            second=zeros(shape.parameters),
            steps=zeros(1, dtype=torch.float64),
            lr=zeros(1, dtype=torch.float64),
            centre=zeros(1, 1, shape.channels) + 1,
            scale=zeros(1, 1, shape.channels) + 1,
        )
        self.starts = zeros(shape.batch, dtype=torch.int64)
        self.labels = zeros(shape.batch, dtype=torch.int64)
        self.importance = zeros(shape.batch)  # the class weight; 0 for a window that pads the last batch
        self.augment = augment
        self.drawn = [zeros(shape.batch, *change.draw(0, None).shape[1:]) for change in augment]
        self.dropout = None
        if shape.dropout:
            between = zeros(shape.layers - 1, shape.length, shape.batch, shape.hidden)
            self.dropout = Dropout(between, zeros(shape.batch, shape.hidden))
        self.loss = zeros()
        self.logits = zeros(shape.batch, shape.classes)
        self.graphs = _captured(feed.device, self._train, self._predict) if feed.device.type == "cuda" else []

    def train(self) -> None:
        if self.graphs:
            self.graphs[0].replay()
        else:
            self._train()

    def predict(self) -> None:
        if self.graphs:
            self.graphs[1].replay()
        else:
            self._predict()

    def _windows(self, training: bool = False) -> Tensor:
        augment = zip(self.augment, self.drawn, strict=True) if training else ()
        return self.rows.windows(self.feed, self.starts, augment).transpose(1, 2).contiguous()

    def _predict(self) -> None:
        self.logits.copy_(forward(self.cell, self.shape, self.rows.weights, self._windows(), None)[0])

    def _train(self) -> None:
        windows = self._windows(training=True)
        logits, last, tapes = forward(self.cell, self.shape, self.rows.weights, windows, self.dropout)
        logs = logits.log_softmax(dim=2)
        labels = self.labels[..., None]
        share = (self.importance / self.importance.sum(dim=1, keepdim=True))[..., None]
        self.loss.copy_(-(logs.gather(2, labels) * share).sum(dim=(1, 2)))
        truth = labels == torch.arange(self.shape.classes, device=labels.device)
        d_logits = (logs.exp() - truth.float()) * share
        gradient = backward(self.cell, self.shape, self.rows.weights, d_logits, last, tapes, self.dropout)
        self.rows.update(self.spec, gradient)


def _captured(device: torch.device, *functions: Callable[[], None]) -> list[torch.cuda.CUDAGraph]:
    """The graphs share one pool. That is safe in any order, since none leaves a result in it."""
    with torch.cuda.device(device):
        stream = torch.cuda.Stream()
        pool = torch.cuda.graph_pool_handle()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):  # cuBLAS sets itself up on first use, which a capture forbids
            for function in functions:
                function()
        torch.cuda.current_stream().wait_stream(stream)
        graphs = [torch.cuda.CUDAGraph() for _ in functions]
        with torch.cuda.stream(stream):  # a capture that fails does not leave its stream by itself
            for graph, function in zip(graphs, functions, strict=True):
                with torch.cuda.graph(graph, pool=pool, stream=stream, capture_error_mode="thread_local"):
                    function()
    return graphs


class BatchedEngine(Engine):
    """Trains the built-in recurrent networks with a leading axis of members."""

    name = "batched"
    devices = automatic_on = ("cpu", "cuda")

    def __init__(self, task: Task, feed: Feed) -> None:
        self.shape = Shape.of(task)
        self.spec = task.configuration.train
        self.feed = feed
        self.cell = CELLS[self.shape.cell]
        self.device = feed.device
        self.augment = augmentations(task, feed.device)
        self.stack: Stack | None = None

    @classmethod
    def member_bytes(cls, task: Task) -> int:
        # A layer keeps 6 or 7 numbers to a unit; with dropout also the factors and its own input.
        # The layer being worked on needs 5 more, and the rest is room for the allocator.
        shape = Shape.of(task)
        per_step = shape.hidden * ((9 if shape.dropout else 7) * shape.layers + 8) + 3 * shape.channels
        per_step += 8 * shape.channels * len(task.configuration.train.augment or ())
        return 4 * ((shape.length + 1) * shape.batch * per_step + 16 * shape.parameters)

    def epoch(self, turns: Sequence[Turn]) -> list[Trained]:
        stack = self._stack_for(len(turns))
        device = self.feed.device
        # A graph has a fixed size: the spare places repeat the first member, and are ignored.
        filled = [*turns, *[turns[0]] * (stack.members - len(turns))]
        stack.rows[:] = Rows.of(filled, device)
        losses = self._train(stack, filled)
        stopping = StoppingSet([turn.task for turn in filled], device)
        measured = stopping.measure(self._predict(stack, stopping.starts))
        states = stack.rows.states()[: len(turns)]
        return [Trained(state, losses[place], *measured[place]) for place, state in enumerate(states)]

    def _stack_for(self, members: int) -> Stack:
        """A smaller stack is made once half the places are empty."""
        if self.stack is None or not self.stack.members // 2 < members <= self.stack.members:
            self.stack = None  # its memory goes first
            self.stack = Stack(self.shape, self.spec, self.feed, members, self.cell, self.augment)
        return self.stack

    def _train(self, stack: Stack, turns: Sequence[Turn]) -> list[float]:
        device = self.feed.device
        lessons = Lessons.of(turns, device)
        generators = [torch.Generator(device).manual_seed(turn.seed) for turn in turns]
        losses = torch.empty(lessons.sizes.shape, device=device)
        ends = (lessons.sizes > 0).sum(axis=0)
        kept = []
        for step, sizes in enumerate(lessons.sizes):
            # The graph steps every place, so those whose epoch is over are set aside, and put back after.
            if (ends == step).any():
                places = tensor(np.flatnonzero(ends == step), device)
                kept.append((places, stack.rows[places]))
            stack.starts.copy_(lessons.starts[step])
            stack.labels.copy_(lessons.labels[step])
            stack.importance.copy_(lessons.importance[step])
            for place, size in enumerate(sizes.tolist()):
                for change, drawn in zip(turns[place].augment, stack.drawn, strict=True):
                    drawn[place, :size] = change.draw(size, generators[place])
                if stack.dropout is not None:
                    between, last = draw_dropout(self.shape, size, generators[place])
                    stack.dropout.between[place, :, :, :size] = between
                    stack.dropout.last[place, :size] = last
            stack.train()
            losses[step] = stack.loss
        for places, rows in kept:
            stack.rows[places] = rows
        return lessons.mean(losses)

    def _predict(self, stack: Stack, every: Tensor) -> Iterator[Tensor]:
        for starts in every.split(self.shape.batch, dim=1):
            stack.starts[:, : starts.shape[1]] = starts
            stack.predict()
            yield stack.logits[:, : starts.shape[1]]


class TritonEngine(BatchedEngine):
    """The same, with each layer's walk through the window in one kernel. On a CPU, Triton interprets it."""

    name = "triton"
    devices = ("cuda", "cpu") if os.environ.get("TRITON_INTERPRET") == "1" else ("cuda",)
    automatic_on = ()  # until its tests have passed on a real GPU

    def __init__(self, task: Task, feed: Feed) -> None:
        from .triton_layer import triton_cell  # Triton comes only with torch's builds for GPUs

        super().__init__(task, feed)
        self.cell = triton_cell(self.spec.precision)
