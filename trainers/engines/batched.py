"""The engine with batched weights: all its members take each step together, in PyTorch, on any device."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from ..configuration import TrainSpec
from ..models import Feed, tensor
from ..task import Task
from .engine import Engine, StoppingSet, Trained, Turn, draw_dropout
from .recurrence import Dropout, backward, forward
from .state import Shape, State


class Stack:
    """Fill the inputs, then call `train` or `predict`. On CUDA each is one replay of a graph."""

    def __init__(self, shape: Shape, spec: TrainSpec, feed: Feed, members: int) -> None:
        def zeros(*size: int, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.zeros(members, *size, dtype=dtype, device=feed.device)

        self.shape, self.spec, self.feed, self.members = shape, spec, feed, members
        self.weights, self.first, self.second = (zeros(shape.parameters) for _ in range(3))
        self.lr, self.steps = zeros(1, dtype=torch.float64), zeros(1, dtype=torch.float64)
        self.starts, self.labels = (zeros(shape.batch, dtype=torch.int64) for _ in range(2))
        self.importance = zeros(shape.batch)  # the class weight; 0 for a window that pads the last batch
        self.dropout = None
        if shape.dropout:
            between = zeros(shape.layers - 1, shape.length, shape.batch, shape.hidden)
            self.dropout = Dropout(between, zeros(shape.batch, shape.hidden))
        self.loss, self.logits = zeros(), zeros(shape.batch, shape.classes)
        self.graphs = _captured(feed.device, self._train, self._predict) if feed.device.type == "cuda" else []

    def train(self) -> None:
        self.graphs[0].replay() if self.graphs else self._train()

    def predict(self) -> None:
        self.graphs[1].replay() if self.graphs else self._predict()

    def _windows(self) -> Tensor:
        return self.feed(self.starts.flatten()).unflatten(0, self.starts.shape).transpose(1, 2).contiguous()

    def _predict(self) -> None:
        self.logits.copy_(forward(self.shape, self.weights, self._windows(), None)[0])

    def _train(self) -> None:
        logits, last, tapes = forward(self.shape, self.weights, self._windows(), self.dropout)
        logs, labels = logits.log_softmax(dim=2), self.labels[..., None]
        share = (self.importance / self.importance.sum(dim=1, keepdim=True))[..., None]
        self.loss.copy_(-(logs.gather(2, labels) * share).sum(dim=(1, 2)))
        truth = labels == torch.arange(self.shape.classes, device=labels.device)
        d_logits = (logs.exp() - truth.float()) * share
        self._update(backward(self.shape, self.weights, d_logits, last, tapes, self.dropout))

    def _update(self, gradient: Tensor) -> None:
        """clip_grad_norm_ and torch.optim's step, with each member's own norm, rate and count."""
        spec = self.spec
        self.steps += 1
        if spec.clip is not None:
            gradient *= (spec.clip / (gradient.norm(dim=1, keepdim=True) + 1e-6)).clamp_(max=1)
        if spec.optimiser == "adamw":
            self.weights *= (1 - self.lr * spec.weight_decay).float()
        elif spec.weight_decay:
            gradient.add_(self.weights, alpha=spec.weight_decay)
        if spec.optimiser == "sgd":
            self.weights -= self.lr.float() * self.first.mul_(spec.momentum).add_(gradient)
            return
        self.first.lerp_(gradient, 0.1)
        self.second.mul_(0.999).addcmul_(gradient, gradient, value=0.001)
        rate = self.lr / (1 - torch.full_like(self.steps, 0.9).pow(self.steps))
        correction = (1 - torch.full_like(self.steps, 0.999).pow(self.steps)).sqrt()
        self.weights -= rate.float() * self.first / (self.second.sqrt() / correction.float() + 1e-8)


def member_bytes(shape: Shape) -> int:
    """An upper estimate of the memory that one more member in a stack takes."""
    # A layer keeps 6 or 7 numbers to a unit; with dropout also the factors and its own input.
    # The layer being worked on needs 5 more, and the rest is room for the allocator.
    per_step = shape.hidden * ((9 if shape.dropout else 7) * shape.layers + 8) + 3 * shape.channels
    return 4 * ((shape.length + 1) * shape.batch * per_step + 10 * shape.parameters)


def _captured(device: torch.device, *functions: Callable[[], None]) -> list[torch.cuda.CUDAGraph]:
    """The graphs share one pool. That is safe in any order, since none leaves a result in it."""
    with torch.cuda.device(device):
        stream, pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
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
    name, devices = "batched", ("cpu", "cuda")

    def __init__(self, task: Task, feed: Feed) -> None:
        self.shape, self.spec, self.feed = Shape.of(task), task.configuration.train, feed
        weights = np.ones(task.classes, np.float32) if task.class_weights is None else task.class_weights
        self.starts = tensor(task.train.starts, feed.device).long()
        self.labels = tensor(task.train.labels, feed.device).long()
        self.importance = tensor(weights[task.train.labels], feed.device)
        self.stopping = tensor(task.stopping.starts, feed.device).long()
        self.stopping_set = StoppingSet(task, feed.device)
        self.stack: Stack | None = None

    def epoch(self, turns: Sequence[Turn]) -> list[Trained]:
        stack = self._stack_for(len(turns))
        # A graph has a fixed size: the spare places repeat the first member, and are ignored.
        filled = [*turns, *[turns[0]] * (stack.members - len(turns))]
        stack.weights.copy_(torch.stack([turn.state.weights for turn in filled]))
        stack.first.copy_(torch.stack([turn.state.first for turn in filled]))
        stack.second.copy_(torch.stack([turn.state.second for turn in filled]))
        stack.steps.copy_(torch.tensor([[turn.state.steps] for turn in filled]))
        stack.lr.copy_(torch.tensor([[turn.lr] for turn in filled], dtype=torch.float64))
        losses = self._train(stack, filled).tolist()
        measured = self.stopping_set.measure(self._predict(stack))
        vectors = (stack.weights, stack.first, stack.second)
        states = [
            State(*(vector[place].to("cpu", copy=True) for vector in vectors), steps=int(stack.steps[place]))
            for place in range(len(turns))
        ]
        return [Trained(state, losses[place], *measured[place]) for place, state in enumerate(states)]

    def _stack_for(self, members: int) -> Stack:
        """A smaller stack is made once half the places are empty."""
        if self.stack is None or not self.stack.members // 2 < members <= self.stack.members:
            self.stack = None  # its memory goes first
            self.stack = Stack(self.shape, self.spec, self.feed, members)
        return self.stack

    def _train(self, stack: Stack, turns: Sequence[Turn]) -> Tensor:
        device = self.feed.device
        orders = torch.stack([tensor(turn.order(), device).int() for turn in turns])
        generators = [torch.Generator(device).manual_seed(turn.seed) for turn in turns]
        total = torch.zeros_like(stack.loss)
        for batch in orders.split(self.shape.batch, dim=1):
            size = batch.shape[1]
            if size < self.shape.batch:
                stack.starts.copy_(self.starts[batch[:, :1]])
                stack.importance.zero_()
            stack.starts[:, :size] = self.starts[batch]
            stack.labels[:, :size] = self.labels[batch]
            stack.importance[:, :size] = self.importance[batch]
            if stack.dropout is not None:
                for place, generator in enumerate(generators):
                    between, last = draw_dropout(self.shape, size, generator)
                    stack.dropout.between[place, :, :, :size] = between
                    stack.dropout.last[place, :size] = last
            stack.train()
            total.add_(stack.loss, alpha=size)
        return total / orders.shape[1]

    def _predict(self, stack: Stack) -> Iterator[Tensor]:
        for starts in self.stopping.split(self.shape.batch):
            stack.starts[:, : len(starts)] = starts
            stack.predict()
            yield stack.logits[:, : len(starts)]
