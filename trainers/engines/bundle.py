"""Takes a bundle's networks through the engine that suits them, and through plain PyTorch if that fails."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import torch

from ..models import Feed
from ..task import Listener, Member, Task
from .choice import ENGINES, Choice, choose, require_engine
from .engine import EngineError, fit_together
from .plain import Fit, fit_network
from .progress import Stamping, written_by

_LONGER = 1.25  # within a stack, the longest epoch against the shortest


def fit_networks(
    members: Sequence[Member], device: torch.device, listener: Listener, engine: str, share: float
) -> Iterator[tuple[Member, Fit]]:
    """Yields each member as it finishes. `Fit.engine` is the engine that really trained it.

    Under `auto`, a member with a checkpoint goes on in the engine that wrote it, to end the same.
    """
    # `mixed` is the record of a run that had to change engines on its way. It is replayed by the plain one.
    if engine != "mixed":
        require_engine(engine)
    for wanted, group in _stacks(members, engine):
        began = time.perf_counter()
        task = group[0].task
        feed = Feed.of(task, device)
        choice = _choice(task, feed, len(group), wanted, share, listener)
        prepare = (time.perf_counter() - began) / len(group)
        for member, fit in _fit_group(task, feed, group, choice, listener):
            yield member, replace(fit, prepare_seconds=prepare)


def _stacks(members: Sequence[Member], engine: str) -> Iterator[tuple[str, list[Member]]]:
    """Members that can share a step, in their order. One waits for another at most a fifth of the time."""
    shortest: dict[object, int] = {}
    keys: dict[str, tuple[str, object, int]] = {}
    for member in sorted(members, key=lambda member: len(member.task.train)):
        task = member.task
        wanted = written_by(member.checkpoint) if engine == "auto" and member.checkpoint else engine
        kind = (wanted, id(task.values), task.classes, task.batch_size, task.configuration.window.length)
        steps = -(-len(task.train) // task.batch_size)
        if steps > _LONGER * shortest.setdefault(kind, steps) + 1:
            shortest[kind] = steps
        keys[member.key] = (wanted, kind, shortest[kind])
    for key in dict.fromkeys(keys[member.key] for member in members):
        yield key[0], [member for member in members if keys[member.key] == key]


def expects_same_bits(engine: str, device: str) -> bool:
    """Whether a run that `engine` trained, trained again alone, should end with the very same weights.

    That presumes the same kind of CPU, libraries and number of threads. Otherwise, expect closeness.
    """
    if torch.device(device).type != "cpu":
        return False
    if engine not in ENGINES:
        return engine == "plain"
    return ENGINES[engine].repeats_its_bits and ENGINES[engine].why_missing() is None


def _choice(task: Task, feed: Feed, members: int, wanted: str, share: float, listener: Listener) -> Choice:
    if wanted in ("plain", "mixed"):
        return Choice()
    if feed.streams:
        choice = Choice(
            note="The samples would crowd the card, so each batch is sent to it, in plain PyTorch."
        )
    else:
        choice = choose(task, feed.device, members, wanted, share, listener)
    if choice.note:
        listener.note(choice.note)
    return choice


def _fit_group(
    task: Task, feed: Feed, members: Sequence[Member], choice: Choice, listener: Listener
) -> Iterator[tuple[Member, Fit]]:
    waiting = iter(members)
    interrupted = []
    if choice.engine != "plain":
        engines = {member.key: _recorded(member, choice.engine) for member in members}
        maker = partial(ENGINES[choice.engine], task, feed)
        stamping = Stamping(listener, engines)
        try:
            for member, fit in fit_together(maker, choice.places, waiting, stamping):
                yield member, replace(fit, engine=engines[member.key])
        except EngineError as error:
            listener.note(f"The {choice.engine} engine failed ({error}). Its runs go on in plain PyTorch.")
            interrupted = error.interrupted
    given = {member.key: member for member in members}
    for member, seconds in interrupted:
        fit = _fit_plain(feed, member, "mixed" if member.checkpoint else "plain", listener)
        yield given[member.key], replace(fit, seconds=fit.seconds + seconds)
    for member in waiting:
        if listener.started(member.key):
            yield member, _fit_plain(feed, member, _recorded(member, "plain"), listener)


def _recorded(member: Member, engine: str) -> str:
    return engine if member.checkpoint is None or written_by(member.checkpoint) == engine else "mixed"


def _fit_plain(feed: Feed, member: Member, recorded: str, listener: Listener) -> Fit:
    stamping = Stamping(listener, {member.key: recorded})
    fit = fit_network(member, feed.normalised(member.task.normalisation), stamping)
    return replace(fit, engine=recorded)
