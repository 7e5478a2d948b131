"""Trains a bundle: one or more runs of one configuration on one split."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from .classifier import Classifier, FrozenNetwork, predict
from .device import Feed, numerics
from .fitting import Fit, fit_network
from .models.building import running
from .task import Listener, Member, Outcome, Result, Task


def train_bundle(
    task: Task,
    members: Sequence[Member],
    device: str = "cpu",
    listener: Listener | None = None,
    engine: str = "plain",
) -> Iterator[tuple[Member, Result]]:
    """Yields each member's result as it finishes."""
    listener = listener or Listener()
    if not task.configuration.model.is_network:
        yield from ((m, _train_estimator(task, m)) for m in members if listener.started(m.key))
        return
    began = time.perf_counter()
    configuration = task.configuration
    feed = Feed(task.values, configuration.window.length, task.normalisation, torch.device(device))
    prepare = (time.perf_counter() - began) / len(members)
    for member in members:
        if listener.started(member.key):
            with numerics(configuration.train.precision), running(configuration.model):
                fit = fit_network(task, feed, member, listener)
            yield member, _network_result(task, fit, feed.device, prepare)


def _network_result(task: Task, fit: Fit, device: torch.device, prepare: float) -> Result:
    progress, seconds = fit.progress, {"prepare": prepare, "train": fit.seconds}
    if progress.pruned:
        result = Result("pruned", None, {}, seconds=seconds)
    else:
        classifier = None
        if fit.best:
            classifier = FrozenNetwork.of(
                task.configuration, task.classes, fit.best, task.normalisation, device
            )
        result = _score(task, classifier, seconds, progress.diverged)
    return replace(
        result,
        epochs=progress.epochs,
        best_epoch=progress.best_epoch,
        initial_weights=fit.initial_weights,
        engine=fit.engine,
    )


def _train_estimator(task: Task, member: Member) -> Result:
    from .models.estimators import fit_estimator  # scikit-learn and skops are slow to import

    began = time.perf_counter()
    estimator = fit_estimator(task, member.seed)
    return _score(task, estimator, {"prepare": 0.0, "train": time.perf_counter() - began}, diverged=False)


def _score(task: Task, classifier: Classifier | None, seconds: dict[str, float], diverged: bool) -> Result:
    began = time.perf_counter()
    predictions = {
        name: predict(classifier, task.values, starts, task.keep_probabilities)
        for name, starts in task.scored.items()
    }
    answers = len(np.unique(next(iter(predictions.values())).predicted))
    outcome: Outcome = "diverged" if diverged else "collapsed" if answers == 1 else "ok"
    weights = None if classifier is None else classifier.to_bytes()
    return Result(outcome, weights, predictions, seconds=seconds | {"score": time.perf_counter() - began})
