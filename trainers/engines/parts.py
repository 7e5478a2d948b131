"""The parts of a training as the `train` keys name them: batches, loss, optimiser and schedule."""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, huber_loss, l1_loss, mse_loss
from torch.optim import Optimizer, lr_scheduler

from ..arrays import IntArray
from ..configuration import PARTS, Part, TrainSpec
from ..errors import UserCodeError
from ..models import Feed, tensor
from ..randomness import seeding_ignored
from ..recipe import Batch
from ..task import Task
from .augmenting import built_in_augmentation
from .progress import epoch_order, without_last_one


class Batches:
    """The training batches of a run, by `train.batch_size`, `sampler` and `augment`."""

    def __init__(self, task: Task, feed: Feed, seed: int) -> None:
        self.task = task
        self.feed = feed
        self.seed = seed
        self.spec = task.configuration.train
        self.starts = tensor(task.train.starts, feed.device)
        self.labels = tensor(task.lessons(task.train), feed.device)
        self.augment = [
            _user_part(part, _same_shape) if part.code else built_in_augmentation(part, task, feed.device)
            for part in self.spec.augment or ()
        ]
        self.sample = None
        if self.spec.sampler and self.spec.sampler.code:
            self.sample = partial(_user_part(self.spec.sampler, _rows), task.window_set(task.train))

    def __len__(self) -> int:
        """The steps of an epoch."""
        return math.ceil(len(self.order(0)) / self.spec.batch_size)

    def order(self, epoch: int) -> IntArray:
        labels = self.task.train.labels
        size = self.spec.batch_size
        if self.sample is not None:
            return without_last_one(self.sample(), size)
        if self.spec.sampler is None:
            return epoch_order(self.seed, epoch, len(labels), size)
        chances = 1 / np.bincount(labels)[labels]
        random = np.random.default_rng([self.seed, epoch, 1])
        return without_last_one(random.choice(len(labels), len(labels), p=chances / chances.sum()), size)

    def epoch(self, number: int) -> Iterator[Batch]:
        """Augmentations draw from the global generators, which the caller seeds for each epoch."""
        order = tensor(self.order(number), self.feed.device)
        batches = self.feed.batches(self.starts[order].split(self.spec.batch_size), self.augment)
        for rows, windows in zip(order.split(self.spec.batch_size), batches, strict=True):
            yield Batch(windows, self.labels[rows], rows)


class Loss(nn.Module):
    """`train.loss` with `train.class_weights`. The user's own may have parameters, which are trained."""

    def __init__(self, task: Task, device: torch.device) -> None:
        super().__init__()
        self.part = part = task.configuration.train.loss or Part("cross_entropy")
        self.weights = None if task.class_weights is None else tensor(task.class_weights, device)
        self.own = None
        if part.code is not None:
            weights = {} if self.weights is None else {"weight": self.weights}
            self.own = _user_part(Part(part.name, {**part.params, **weights}, part.code), _scalar, self)
        self.to(device)

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        logits = logits.float()
        if labels.is_floating_point():  # both are [batch] then, so that neither is broadcast over the other
            logits = logits.reshape(labels.shape)
        if self.own is not None:
            return self.own(logits, labels)
        params = {**PARTS["loss"][self.part.name], **self.part.params}
        if labels.is_floating_point():
            error = {"absolute_error": l1_loss, "huber": huber_loss}.get(self.part.name, mse_loss)
            return error(logits, labels, **params)
        if self.part.name != "focal":
            return cross_entropy(logits, labels, self.weights, label_smoothing=params.get("smoothing", 0.0))
        each = cross_entropy(logits, labels, reduction="none")
        # At a certain answer, a power below 1 would have no gradient.
        each = each * (-each).expm1().neg().clamp(min=1e-12) ** params["gamma"]
        weights = torch.ones_like(each) if self.weights is None else self.weights[labels]
        return (each * weights).sum() / weights.sum()


def make_optimiser(spec: TrainSpec, parameters: Iterable[Tensor]) -> Optimizer:
    """`train.optimiser`, at the rate `train.lr`."""
    if isinstance(part := spec.optimiser, Part):
        decay = {"weight_decay": spec.weight_decay} if spec.weight_decay else {}
        return _made(part, Optimizer, list(parameters), lr=spec.lr, **decay)
    if spec.optimiser == "sgd":
        return torch.optim.SGD(parameters, spec.lr, spec.momentum, weight_decay=spec.weight_decay)
    kind = torch.optim.Adam if spec.optimiser == "adam" else torch.optim.AdamW
    parameters = list(parameters)
    are_real = not any(parameter.is_complex() for parameter in parameters)
    return kind(parameters, spec.lr, weight_decay=spec.weight_decay, fused=are_real)


class Schedule:
    """`train.schedule`, where a scheduler of PyTorch's sets the rate. `steps` counts how often it stepped."""

    def __init__(self, spec: TrainSpec, optimiser: Optimizer, batches: Batches) -> None:
        self.scheduler: Any = None
        self.each_batch = True
        self.steps = 0
        self.total = math.inf
        if spec.schedule in ("static", "plateau"):
            return
        self.total = total = spec.max_epochs * len(batches)
        if isinstance(part := spec.schedule, Part):
            assert part.code is not None
            self.each_batch = "total_steps" in inspect.signature(part.code.load()).parameters
            length = {"total_steps": total} if self.each_batch else {}
            self.scheduler = _made(part, lr_scheduler.LRScheduler, optimiser, **length)
            if isinstance(self.scheduler, lr_scheduler.ReduceLROnPlateau):
                raise UserCodeError(f"{part.code.target} needs a loss. Use train.schedule=plateau.")
        elif spec.schedule == "onecycle":
            self.scheduler = lr_scheduler.OneCycleLR(optimiser, spec.lr, total)
        else:
            self.scheduler = lr_scheduler.CosineAnnealingLR(optimiser, total)

    def after(self, batch: bool) -> None:
        """To be called after each batch, and with False after each epoch."""
        if self.scheduler is not None and batch == self.each_batch and self.steps + 1 < self.total:
            self.scheduler.step()
            self.steps += 1


def _made(part: Part, kind: type, *given: Any, **named: Any) -> Any:
    assert part.code is not None
    with part.code.blamed():
        made = part.code.load()(*given, **named, **part.params)
    if not isinstance(made, kind):
        raise UserCodeError(
            f"{part.code.target} gave a {type(made).__name__}, but must give a {kind.__name__}."
        )
    return made


def _user_part(
    part: Part, checked: Callable[..., Any], holder: nn.Module | None = None
) -> Callable[..., Any]:
    """A class is made once with the arguments, and then called. A function gets them at each call, and so
    does a module whose `forward` alone names them."""
    code = part.code
    assert code is not None
    with code.blamed(), seeding_ignored():
        target = code.load()
        function: Any = target
        at_each_call = part.params
        if inspect.isclass(target):
            at_each_call = {
                name: value for name, value in part.params.items() if _only_forward_takes(target, name)
            }
            function = target(**{name: part.params[name] for name in part.params.keys() - at_each_call})
    if holder is not None and isinstance(function, nn.Module):
        holder.add_module("held", function)

    def call(*given: Any) -> Any:
        with code.blamed():
            return checked(function(*given, **at_each_call), given[0])

    return call


def _only_forward_takes(kind: type, name: str) -> bool:
    if not issubclass(kind, nn.Module) or name in inspect.signature(kind).parameters:
        return False
    return name in inspect.signature(kind.forward).parameters


def _described(value: Any) -> str:
    return f"the shape {tuple(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"


def _scalar(loss: Any, logits: Tensor) -> Tensor:
    if not isinstance(loss, Tensor) or loss.numel() != 1:
        raise ValueError(f"it returned {_described(loss)}, but a loss is a tensor of one number")
    return loss.reshape(())


def _same_shape(changed: Any, windows: Tensor) -> Tensor:
    if not isinstance(changed, Tensor) or changed.shape != windows.shape:
        raise ValueError(
            f"it returned {_described(changed)}, but must return a tensor of {_described(windows)}"
        )
    return changed.to(windows)


def _rows(drawn: Any, windows: Any) -> IntArray:
    rows = np.array(drawn.tolist() if hasattr(drawn, "tolist") else list(drawn))
    if rows.ndim != 1 or rows.dtype.kind != "i" or rows.min() < 0 or rows.max() >= len(windows):
        raise ValueError(f"a sampler returns the places of an epoch's windows, from 0 to {len(windows) - 1}")
    return rows
