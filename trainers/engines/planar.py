"""The CPU engine for convolutional networks: their 1-D layers run as 2-D ones, with the channels last.

PyTorch has its fast kernels for that order alone. The optimiser's step is the compiled kernel's.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..configuration import ModelSpec
from ..models import Feed, are_probabilities, snapshot, tensor
from ..task import Task
from .compiled import load_kernel, optimiser_for, why_no_kernel
from .engine import Engine, StoppingSet, Support, Trained, Turn
from .frame import Frame
from .state import State


class PlanarEngine(Engine):
    """Takes one member at a time through one network, whose parameters are views of a single vector."""

    name = "planar"
    devices = automatic_on = ("cpu",)
    batches = False
    repeats_its_bits = True

    def __init__(self, task: Task, feed: Feed) -> None:
        self.feed = feed
        self.device = feed.device
        self.kernel = load_kernel()
        self.frame = Frame(task, feed.device)
        self.network = self.frame.network
        layout = self.frame.layout
        self.weights = torch.zeros(layout.parameters)
        self.gradient = torch.zeros(layout.parameters)
        self.reached: set[str] = set()  # the parameters that got a gradient in this step
        gradients = layout.named(self.gradient)
        for name, view in layout.named(self.weights).items():
            parameter = self.network.get_parameter(name)
            parameter.data = view
            parameter.grad = gradients[name]
            parameter.register_post_accumulate_grad_hook(partial(_note, self.reached, name))
        self.binding = self._binding()
        for part in self.network.modules():
            if forward := _FORWARDS.get(type(part)):
                part.forward = partial(forward, part)

    @classmethod
    def why_missing(cls) -> str | None:
        return why_no_kernel()

    @classmethod
    def takes(cls, model: ModelSpec) -> Support:
        sources = " ".join(model.code.sources.values()) if model.code else ""
        convolves = model.name == "cnn" if model.code is None else re.search(r"\bConv1d\(", sources)
        return Support(None if convolves else f"{model.name} has no Conv1d layer")

    def epoch(self, turns: Sequence[Turn]) -> list[Trained]:
        return [self._epoch(turn) for turn in turns]

    def _epoch(self, turn: Turn) -> Trained:
        task = turn.task
        feed = self.feed.normalised(task.normalisation)
        self.weights.copy_(turn.state.weights)
        self.network.load_state_dict(turn.state.rest, strict=False)
        first = turn.state.first.clone()
        second = turn.state.second.clone()
        optimiser = optimiser_for(turn, first, second)
        windows = task.train[turn.order()]
        starts = tensor(windows.starts, self.device).split(task.batch_size)
        labels = tensor(windows.labels, self.device).long().split(task.batch_size)
        weights = None if task.class_weights is None else tensor(task.class_weights, self.device)

        torch.default_generator.manual_seed(turn.seed)
        total = 0.0
        self.network.train()
        with self.frame.unchanged():
            for batch_starts, batch_labels in zip(starts, labels, strict=True):
                self.gradient.zero_()
                self.reached.clear()
                logits = self.network(feed(batch_starts, turn.augment))
                loss = functional.cross_entropy(logits, batch_labels, weights)
                loss.backward()
                self._check_parameters()
                optimiser.step += 1
                self.kernel.update(optimiser, self.weights.data_ptr(), self.gradient.data_ptr())
                total += loss.item() * len(batch_labels)

        (measured,) = StoppingSet([task], self.device).measure(self._predict(task, feed))
        self._check_parameters()
        rest = snapshot(self.frame.layout.rest(self.network.state_dict()))
        state = State(self.weights.clone(), first, second, optimiser.step, rest)
        return Trained(state, total / len(windows), *measured)

    def _binding(self) -> list[tuple[bool, int]]:
        """Whether each parameter is trained, and where its values lie."""
        return [(parameter.requires_grad, parameter.data_ptr()) for parameter in self.network.parameters()]

    def _check_parameters(self) -> None:
        """The kernel moves the whole vector, but PyTorch's optimisers only what has a gradient.

        A network may begin to differ in this at any step, long after the check on first use.
        """
        if self._binding() != self.binding:
            raise TypeError("it freezes, thaws or replaces a parameter as it trains")
        if len(self.reached) < len(self.frame.layout.parts):
            raise TypeError("it leaves a parameter out of a step")

    def _predict(self, task: Task, feed: Feed) -> Iterator[Tensor]:
        self.network.eval()
        for starts in tensor(task.stopping.starts, self.device).split(feed.scoring_batch):
            with torch.no_grad():
                logits = self.network(feed(starts))
            if are_probabilities(logits, task.configuration.train.precision):
                raise TypeError("it ends in a softmax")
            yield logits[None]


def _note(reached: set[str], name: str, _: Tensor) -> None:
    reached.add(name)


def _convolution(layer: nn.Conv1d, maps: Tensor) -> Tensor:
    if maps.dim() != 3 or layer.padding_mode != "zeros":
        return nn.Conv1d.forward(layer, maps)
    planes = maps.transpose(1, 2).contiguous().unsqueeze(1).permute(0, 3, 1, 2)
    padding = layer.padding if isinstance(layer.padding, str) else (0, *layer.padding)
    stride = (1, *layer.stride)
    dilation = (1, *layer.dilation)
    weight = layer.weight.unsqueeze(2)
    return functional.conv2d(planes, weight, layer.bias, stride, padding, dilation, layer.groups).squeeze(2)


def _batch_normalisation(layer: nn.BatchNorm1d, maps: Tensor) -> Tensor:
    if maps.dim() != 3:
        return nn.BatchNorm1d.forward(layer, maps)
    rows = maps.transpose(1, 2)
    return nn.BatchNorm1d.forward(layer, rows.flatten(0, 1)).view(rows.shape).transpose(1, 2)


def _rectifier(layer: nn.ReLU, maps: Tensor) -> Tensor:
    """Its backward pass is slow unless the gradient lies in the same order as its output."""
    if maps.dim() != 3 or maps.is_contiguous():
        return nn.ReLU.forward(layer, maps)
    rows = maps.transpose(1, 2).relu()
    if rows.requires_grad:
        rows.register_hook(Tensor.contiguous)
    return rows.transpose(1, 2)


def _dropout(layer: nn.Dropout, maps: Tensor) -> Tensor:
    """PyTorch draws in the order of the memory, and the plain network has another."""
    if not (layer.training and layer.p) or maps.is_contiguous():
        return nn.Dropout.forward(layer, maps)
    return maps * functional.dropout(torch.ones(maps.shape), layer.p)


_FORWARDS: dict[type, Callable[[Any, Tensor], Tensor]] = {
    nn.Conv1d: _convolution,
    nn.BatchNorm1d: _batch_normalisation,
    nn.ReLU: _rectifier,
    nn.Dropout: _dropout,
}
