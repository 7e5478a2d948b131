"""The training step of a stack of members, on buffers that never move."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..configuration import TrainSpec
from ..device import Feed
from .recurrence import Dropout, backward, forward
from .state import Shape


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
