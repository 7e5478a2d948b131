"""Tries a model on a few windows, so that a broken one fails once and not in every worker."""

import math
from dataclasses import replace

import numpy as np
import torch

from .classifier import load_classifier
from .device import Feed, numerics
from .environment import limit_threads
from .errors import UserCodeError
from .fitting import fit_network
from .models.building import build_network, running
from .task import Listener, Member, Task

_PER_CLASS = 10
_MOST_WORK = 1e9  # batch × length × units² × layers: about a second a step


def try_model(task: Task) -> None:
    configuration, labels = task.configuration, task.train.labels
    few = np.sort(
        np.concatenate([np.flatnonzero(labels == code)[:_PER_CLASS] for code in range(task.classes)])
    )
    task = replace(task, train=task.train[few])
    if not configuration.model.is_network:
        from .models.estimators import fit_estimator

        stored = fit_estimator(task, seed=0).to_bytes()
        load_classifier(configuration, task.classes, stored).probabilities(task.values, task.train.starts[:3])
        return
    feed = Feed(task.values, configuration.window.length, task.normalisation, torch.device("cpu"))
    windows = feed(torch.from_numpy(task.train.starts[: 3 if task.classes != 3 else 4]))
    with torch.random.fork_rng([]), running(configuration.model):
        network = build_network(configuration, task.values.shape[1], task.classes, seed=0)
        logits, wanted = network(windows), (len(windows), task.classes)
        got = tuple(logits.shape) if isinstance(logits, torch.Tensor) else f"a {type(logits).__name__}"
        if got != wanted:
            raise UserCodeError(
                f"{configuration.model.name} returned {got} for windows of the shape {tuple(windows.shape)} "
                f"[batch, length, channels], but must return logits of the shape {wanted} [batch, classes]."
            )
        logits.sum().backward()


def seconds_per_epoch(task: Task) -> float | None:
    """On one core, from a few steps. None for an estimator, and for a network too large to try here."""
    configuration, size = task.configuration, task.configuration.train.batch_size
    sizes = (configuration.model.params.get(key, 1) for key in ("hidden", "hidden", "layers"))
    work = size * configuration.window.length * math.prod(n for n in sizes if isinstance(n, int))
    if not configuration.model.is_network or work > _MOST_WORK:
        return None
    few = task.train[np.arange(min(len(task.train), 3 * size))]
    short = replace(configuration, train=replace(configuration.train, max_epochs=1))
    probe = replace(task, configuration=short, train=few, stopping=few[np.arange(1)])
    feed = Feed(task.values, configuration.window.length, probe.normalisation, torch.device("cpu"))
    limit_threads(1)
    with numerics(configuration.train.precision), running(configuration.model):
        seconds = min(fit_network(probe, feed, Member("probe", 0), Listener()).seconds for _ in range(2))
    return seconds * len(task.train) / len(few)
