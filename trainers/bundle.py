"""Trains a bundle: one or more runs of one configuration on one split."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from .classifier import Classifier, FrozenNetwork, predict
from .configuration import require
from .device import Feed, numerics
from .fitting import Fit, fit_network
from .fused.choice import Choice, choose, engine_maker
from .fused.ensemble import EngineError, fit_together
from .fused.kernel import why_no_kernel
from .fused.stamp import Stamping, written_by
from .models.building import running
from .task import Listener, Member, Outcome, Result, Task
from .wording import listed

# `fused` is the compiled kernel, or `batched` where that cannot run: on CUDA, or if it was not built.
# `mixed` is the record of a run that had to change engines on its way. It is replayed by the plain one.
ENGINES = ("auto", "plain", "fused", "batched", "mixed")


def train_bundle(
    task: Task,
    members: Sequence[Member],
    device: str = "cpu",
    listener: Listener | None = None,
    engine: str = "plain",
    share: float = 1.0,
) -> Iterator[tuple[Member, Result]]:
    """Yields each member's result as it finishes. `Result.engine` is the engine that really trained it.

    `share` is the part of a GPU that the bundle may use.
    """
    require(engine in ENGINES, "engine", f'"{engine}"', f"one of {listed(ENGINES)}")
    listener = listener or Listener()
    if not task.configuration.model.is_network:
        yield from ((m, _train_estimator(task, m)) for m in members if listener.started(m.key))
        return
    began = time.perf_counter()
    feed = Feed(task.values, task.configuration.window.length, task.normalisation, torch.device(device))
    groups = _by_engine(members, engine)
    choices = [
        (_choice(task, feed, len(group), wanted, share, listener), group) for wanted, group in groups.items()
    ]
    prepare = (time.perf_counter() - began) / max(1, len(members))
    for choice, group in choices:
        for member, fit in _fit_group(task, feed, group, choice, listener):
            yield member, _network_result(task, fit, feed.device, prepare)


def expects_same_bits(engine: str, device: str) -> bool:
    """Whether a run that `engine` trained, trained again alone, should end with the very same weights.

    That presumes the same kind of CPU, libraries and number of threads. Otherwise, expect closeness.
    """
    if torch.device(device).type != "cpu":
        return False
    return engine == "plain" or (engine == "fused" and why_no_kernel() is None)


def _by_engine(members: Sequence[Member], engine: str) -> dict[str, list[Member]]:
    """Under `auto`, a member with a checkpoint goes on in the engine that wrote it, to end the same."""
    groups: dict[str, list[Member]] = {}
    for member in members:
        wanted = written_by(member.checkpoint) if engine == "auto" and member.checkpoint else engine
        groups.setdefault(wanted, []).append(member)
    return groups


def _choice(task: Task, feed: Feed, members: int, wanted: str, share: float, listener: Listener) -> Choice:
    choice = Choice() if wanted in ("plain", "mixed") else choose(task, feed.device, members, wanted, share)
    if choice.note:
        listener.note(choice.note)
    return choice


def _fit_group(
    task: Task, feed: Feed, members: Sequence[Member], choice: Choice, listener: Listener
) -> Iterator[tuple[Member, Fit]]:
    waiting, interrupted = iter(members), []
    if choice.engine != "plain":
        engines = {member.key: _recorded(member, choice.engine) for member in members}
        maker, stamping = engine_maker(choice.engine, task, feed), Stamping(listener, engines)
        try:
            for member, fit in fit_together(task, maker, choice.places, waiting, stamping):
                yield member, replace(fit, engine=engines[member.key])
        except EngineError as error:
            listener.note(f"The {choice.engine} engine failed ({error}). Its runs go on in plain PyTorch.")
            interrupted = error.interrupted
    given = {member.key: member for member in members}
    for member, seconds in interrupted:
        fit = _fit_plain(task, feed, member, "mixed" if member.checkpoint else "plain", listener)
        yield given[member.key], replace(fit, seconds=fit.seconds + seconds)
    for member in waiting:
        if listener.started(member.key):
            yield member, _fit_plain(task, feed, member, _recorded(member, "plain"), listener)


def _recorded(member: Member, engine: str) -> str:
    return engine if member.checkpoint is None or written_by(member.checkpoint) == engine else "mixed"


def _fit_plain(task: Task, feed: Feed, member: Member, recorded: str, listener: Listener) -> Fit:
    with numerics(task.configuration.train.precision), running(task.configuration.model):
        fit = fit_network(task, feed, member, Stamping(listener, {member.key: recorded}))
    return replace(fit, engine=recorded)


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
