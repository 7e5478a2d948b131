"""Trains one network, in plain PyTorch."""

import hashlib
import math
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss
from torch.optim import Optimizer

from ..models import (
    Feed,
    Weights,
    are_probabilities,
    autocast,
    build_network,
    logits_of,
    network_outputs,
    numerics,
    pack,
    shuns_bfloat16,
    snapshot,
    tensor,
    training,
    unpack,
    well_shaped,
)
from ..randomness import seed_everything
from ..recipe import Batch
from ..task import Epoch, Listener, Member, Task
from .parts import Batches, Loss, Schedule, make_optimiser
from .progress import Checkpoint, Progress


@dataclass(frozen=True)
class Fit:
    """What an engine hands back for one finished training."""

    best: Weights  # the network's state at its best epoch; empty if there was none
    progress: Progress
    initial_weights: str
    seconds: float  # the device time that this run accounts for
    engine: str = "plain"
    prepare_seconds: float = 0.0
    gives_probabilities: bool = False  # this and the rest: as in `SavedNetwork`
    set_up: bool = False
    without_bfloat16: bool = False


def weights_hash(weights: Weights) -> str:
    """Sixteen hex digits that are the same only for the same bits in every tensor."""
    digest = hashlib.sha256()
    for _, value in sorted(snapshot(weights).items()):
        digest.update(value.flatten().view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()[:16]


class Course:
    """One training's way through its epochs: the stopping set, the best weights and the listener."""

    def __init__(self, member: Member, feed: Feed, listener: Listener) -> None:
        self.member = member
        self.feed = feed
        self.listener = listener
        task = member.task
        device = feed.device
        self.spec = task.configuration.train
        self.began = time.perf_counter()
        self.saved = None if member.checkpoint is None else Checkpoint.from_bytes(member.checkpoint)
        self.progress = self.saved.progress if self.saved else Progress(self.spec.lr)
        self.best: Weights = self.saved.best if self.saved else {}
        self.starts = tensor(task.stopping.starts, device)
        self.labels = tensor(task.lessons(task.stopping), device)
        self.weights = None if task.class_weights is None else tensor(task.class_weights, device)
        self.gives_probabilities = False
        self.without_bfloat16 = False

    @property
    def done(self) -> bool:
        return self.progress.done(self.spec)

    @property
    def wants_checkpoint(self) -> bool:
        return not self.done and self.listener.wants_checkpoint(self.member.key)

    def end_epoch(self, network: nn.Module, train_loss: float | None, lr: float) -> None:
        """Scores the stopping set, keeps the weights if they are the best, and reports.

        The stopping loss is the cross-entropy or the squared error under any `train.loss`, so that a search
        can compare it.
        """
        progress = self.progress
        logits = self._stopping_logits(network)
        if self.labels.is_floating_point():
            stopping_loss = mse_loss(logits[:, 0], self.labels).item()
            accuracy = math.nan
        else:
            stopping_loss = cross_entropy(logits, self.labels, self.weights).item()
            accuracy = (logits.argmax(dim=1) == self.labels).float().mean().item()
        if progress.advance(self.spec, train_loss or 0.0, stopping_loss):
            self.best = snapshot(network.state_dict())
        epoch = Epoch(
            progress.epochs, math.nan if train_loss is None else train_loss, stopping_loss, accuracy, lr
        )
        progress.pruned = not self.listener.epoch(self.member.key, epoch) and not self.done

    def _stopping_logits(self, network: nn.Module) -> Tensor:
        task = self.member.task
        self.without_bfloat16 = self.spec.precision == "bfloat16" and shuns_bfloat16(
            network, self.feed.device
        )
        outputs = network_outputs(network, self.feed, self.starts, task.configuration, task.classes)
        if task.configuration.model.code is None:
            return outputs
        if outputs.isfinite().all():
            self.gives_probabilities = are_probabilities(outputs, self.spec.precision)
        if not self.gives_probabilities:
            return outputs
        if not self.progress.epochs:
            self.listener.note(
                f"{task.configuration.model.name} returns probabilities and not logits, so they get no "
                "second softmax. Their logarithms serve as its logits."
            )
        return logits_of(outputs)

    def save(self, weights: Weights, optimiser: Mapping[int, Weights], rest: Any = None) -> None:
        """Without a checkpoint, a run that is interrupted begins again, and ends the same."""
        try:
            packed = b"" if rest is None else pack(rest)
        except TypeError as error:
            self.listener.note(f"{self.member.task.configuration.model.name} has no checkpoints: {error}.")
        else:
            state = Checkpoint(self.progress, weights, self.best, optimiser, packed)
            self.listener.checkpoint(self.member.key, state.to_bytes())

    def fit(self, initial_weights: str) -> Fit:
        seconds = time.perf_counter() - self.began
        return Fit(
            self.best,
            self.progress,
            initial_weights,
            seconds,
            gives_probabilities=self.gives_probabilities,
            without_bfloat16=self.without_bfloat16,
        )


def fit_network(member: Member, feed: Feed, listener: Listener) -> Fit:
    """Builds the member's network, and trains it."""
    member = member.afresh()
    task = member.task
    with numerics(task.configuration.train.precision), training(task.configuration):
        course = Course(member, feed, listener)
        network = build_network(task.configuration, task.values.shape[1], task.classes, member.seed)
        initial = weights_hash(network.state_dict())
        run_course(course, network, Loss(task, feed.device))
    return course.fit(initial)


class _Logits:
    """A network's logits in training. The first batch tells whether it gives probabilities instead."""

    def __init__(self, network: nn.Module, task: Task) -> None:
        self.network = network
        self.task = task
        self.gives_probabilities = None if task.configuration.model.code else False

    def __call__(self, windows: Tensor) -> Tensor:
        configuration = self.task.configuration
        outputs = well_shaped(self.network(windows), windows, configuration, self.task.classes)
        if self.gives_probabilities is None:
            self.gives_probabilities = are_probabilities(outputs, configuration.train.precision)
        return logits_of(outputs) if self.gives_probabilities else outputs


def _restore(
    saved: Checkpoint, network: nn.Module, loss: Loss, optimiser: Optimizer, schedule: Schedule
) -> None:
    network.load_state_dict(saved.weights)
    state = optimiser.state_dict() | {"state": saved.optimiser}
    if saved.rest:
        state, of_loss, steps = unpack(saved.rest)
        loss.load_state_dict(of_loss)
        with warnings.catch_warnings(action="ignore"):  # that the optimiser has not stepped yet
            for _ in range(steps):
                schedule.after(schedule.each_batch)
    optimiser.load_state_dict(state)


def run_course(
    course: Course, network: nn.Module, loss: Loss, objective: Callable[[Batch], Tensor] | None = None
) -> None:
    """Trains until the course is done. `objective` stands in for the loss of the network's logits."""
    member = course.member
    spec = course.spec
    device = course.feed.device
    batches = Batches(member.task, course.feed, member.seed)
    logits = _Logits(network, member.task)
    optimiser = make_optimiser(spec, [*network.to(device).parameters(), *loss.parameters()])
    rates = [group["lr"] for group in optimiser.param_groups]
    schedule = Schedule(spec, optimiser, batches)
    # The other engines read and write the checkpoints of a training that has no more than they honour.
    simple = schedule.scheduler is None and not any(part.code for part in spec.parts)
    if course.saved:
        _restore(course.saved, network, loss, optimiser, schedule)

    def train_epoch(number: int) -> float:
        seed_everything(member.seed, number)
        total = torch.zeros((), device=device)
        windows = 0
        network.train()
        for batch in batches.epoch(number):
            optimiser.zero_grad()
            with autocast(spec.precision, network, device):
                output = objective(batch) if objective else logits(batch.windows)
            value = output if objective else loss(output, batch.labels)
            value.backward()
            if spec.clip is not None:
                nn.utils.clip_grad_norm_(network.parameters(), spec.clip)
            optimiser.step()
            schedule.after(batch=True)
            total += value.detach() * len(batch.labels)
            windows += len(batch.labels)
        schedule.after(batch=False)
        return total.item() / windows

    while not course.done:
        if spec.schedule == "plateau":
            for group, first in zip(optimiser.param_groups, rates, strict=True):
                group["lr"] = course.progress.lr * (first / spec.lr)
        lr = optimiser.param_groups[0]["lr"]
        course.end_epoch(network, train_epoch(course.progress.epochs + 1), lr)
        if course.wants_checkpoint:
            state = optimiser.state_dict()
            rest = None if simple else (state, loss.state_dict(), schedule.steps)
            course.save(network.state_dict(), state["state"] if simple else {}, rest)
