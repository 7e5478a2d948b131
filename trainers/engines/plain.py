"""Trains one network, in plain PyTorch."""

import hashlib
import time
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ..configuration import TrainSpec
from ..models import Feed, Weights, autocast, build_network, network_logits, seed_everything, snapshot, tensor
from ..task import Epoch, Listener, Member
from .progress import Checkpoint, Progress, epoch_order


@dataclass(frozen=True)
class Fit:
    best: Weights  # the network's state at its best epoch; empty if there was none
    progress: Progress
    initial_weights: str
    seconds: float  # the device time that this run accounts for
    engine: str = "plain"
    prepare_seconds: float = 0.0


def weights_hash(weights: Weights) -> str:
    """Sixteen hex digits that are the same only for the same bits in every tensor."""
    digest = hashlib.sha256()
    for _, value in sorted(snapshot(weights).items()):
        digest.update(value.flatten().view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()[:16]


def make_optimiser(spec: TrainSpec, parameters: Iterable[Tensor]) -> torch.optim.Optimizer:
    if spec.optimiser == "sgd":
        return torch.optim.SGD(parameters, spec.lr, spec.momentum, weight_decay=spec.weight_decay)
    kind = torch.optim.Adam if spec.optimiser == "adam" else torch.optim.AdamW
    return kind(parameters, spec.lr, weight_decay=spec.weight_decay, fused=True)


def fit_network(member: Member, feed: Feed, listener: Listener) -> Fit:
    task = member.task
    began, spec, device = time.perf_counter(), task.configuration.train, feed.device
    network = build_network(task.configuration, task.values.shape[1], task.classes, member.seed)
    initial = weights_hash(network.state_dict())
    optimiser = make_optimiser(spec, network.to(device).parameters())
    progress, best = Progress(spec.lr), {}
    if member.checkpoint is not None:
        state = Checkpoint.from_bytes(member.checkpoint)
        progress, best = state.progress, state.best
        network.load_state_dict(state.weights)
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state.optimiser})

    weights = None if task.class_weights is None else tensor(task.class_weights, device)
    starts, labels = tensor(task.train.starts, device), tensor(task.train.labels, device).long()
    stopping, stopping_labels = (
        tensor(task.stopping.starts, device),
        tensor(task.stopping.labels, device).long(),
    )

    def train_epoch(number: int) -> float:
        seed_everything(member.seed, number)
        order = tensor(epoch_order(member.seed, number, len(starts), spec.batch_size), device)
        total = torch.zeros((), device=device)
        network.train()
        for batch in order.split(spec.batch_size):
            optimiser.zero_grad()
            with autocast(spec.precision, network, device):
                logits = network(feed(starts[batch]))
            loss = cross_entropy(logits.float(), labels[batch], weights)
            loss.backward()
            if spec.clip is not None:
                nn.utils.clip_grad_norm_(network.parameters(), spec.clip)
            optimiser.step()
            total += loss.detach() * len(batch)
        return total.item() / len(order)

    while not progress.done(spec):
        lr = optimiser.param_groups[0]["lr"] = progress.lr
        train_loss = train_epoch(progress.epochs + 1)
        logits = network_logits(network, feed, stopping, spec.precision)
        stopping_loss = cross_entropy(logits, stopping_labels, weights).item()
        if progress.advance(spec, train_loss, stopping_loss):
            best = snapshot(network.state_dict())
        accuracy = (logits.argmax(dim=1) == stopping_labels).float().mean().item()
        go_on = listener.epoch(member.key, Epoch(progress.epochs, train_loss, stopping_loss, accuracy, lr))
        progress.pruned = not go_on and not progress.done(spec)
        if not progress.done(spec) and listener.wants_checkpoint(member.key):
            state = Checkpoint(progress, network.state_dict(), best, optimiser.state_dict()["state"])
            listener.checkpoint(member.key, state.to_bytes())
    return Fit(best, progress, initial, time.perf_counter() - began)
