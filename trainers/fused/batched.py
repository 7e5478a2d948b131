"""The engine with batched weights: all its members take each step together, in PyTorch, on any device."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from ..device import Feed, tensor
from ..task import Task
from .engine import StoppingSet, Trained, Turn, draw_dropout
from .stack import Stack
from .state import Shape, State


class BatchedEngine:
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
