"""Takes members through a fused engine: each has a place until it stops, and leaves it to the next."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from ..checkpoint import Checkpoint, Weights
from ..device import numerics
from ..fitting import Fit, weights_hash
from ..models.building import build_network
from ..progress import Progress, epoch_order, epoch_seed
from ..task import Epoch, Listener, Member, Task
from .engine import Engine, Trained, Turn
from .state import Shape, State, checkpoint_of, fresh_state, restored_state


class EngineError(RuntimeError):
    """An engine failed. `interrupted` are the members that had places, each as of its last whole epoch."""

    def __init__(self, cause: Exception, interrupted: list[tuple[Member, float]]) -> None:
        super().__init__(f"{type(cause).__name__}: {str(cause).partition(chr(10))[0]}")
        self.interrupted = interrupted  # with the seconds that each has used


@dataclass
class _Run:
    task: Task
    member: Member
    state: State
    progress: Progress
    best: Weights
    initial_weights: str
    seconds: float

    @classmethod
    def of(cls, task: Task, member: Member) -> "_Run":
        began, shape = time.perf_counter(), Shape.of(task)
        weights = build_network(task.configuration, shape.channels, shape.classes, member.seed).state_dict()
        state, progress, best = fresh_state(shape, weights), Progress(task.configuration.train.lr), {}
        if member.checkpoint is not None:
            saved = Checkpoint.from_bytes(member.checkpoint)
            state, progress, best = restored_state(shape, saved), saved.progress, saved.best
        return cls(task, member, state, progress, best, weights_hash(weights), time.perf_counter() - began)

    @property
    def done(self) -> bool:
        return self.progress.done(self.task.configuration.train)

    def turn(self) -> Turn:
        seed, number = self.member.seed, self.progress.epochs + 1
        order = partial(
            epoch_order, seed, number, len(self.task.train), self.task.configuration.train.batch_size
        )
        return Turn(self.state, self.progress.lr, order, epoch_seed(seed, number))

    def advance(self, trained: Trained, listener: Listener) -> None:
        task, progress, key, lr = self.task, self.progress, self.member.key, self.progress.lr
        self.state = trained.state
        if progress.advance(task.configuration.train, trained.loss, trained.stopping_loss):
            self.best = Shape.of(task).named(self.state.weights)
        epoch = Epoch(progress.epochs, trained.loss, trained.stopping_loss, trained.stopping_accuracy, lr)
        go_on = listener.epoch(key, epoch)
        progress.pruned = not go_on and not self.done
        if not self.done and listener.wants_checkpoint(key):
            listener.checkpoint(key, self.checkpoint())

    def checkpoint(self) -> bytes:
        shape, spec = Shape.of(self.task), self.task.configuration.train
        return checkpoint_of(shape, spec, self.state, self.progress, self.best).to_bytes()

    def interrupted(self) -> tuple[Member, float]:
        member = replace(self.member, checkpoint=self.checkpoint()) if self.progress.epochs else self.member
        return member, self.seconds


def fit_together(
    task: Task, make_engine: Callable[[], Engine], places: int, members: Iterable[Member], listener: Listener
) -> Iterator[tuple[Member, Fit]]:
    """Yields each member as it finishes. It takes from `members` only when a place is free.

    Every member has as many steps in an epoch, so places change hands between epochs and none waits.
    """
    waiting = (_Run.of(task, member) for member in members if listener.started(member.key))
    runs: list[_Run] = []
    engine = None
    while runs := [*runs, *islice(waiting, places - len(runs))]:
        if not any(run.done for run in runs):
            began = time.perf_counter()
            try:
                with numerics(task.configuration.train.precision):
                    engine = engine or make_engine()
                    results = engine.epoch([run.turn() for run in runs])
            except Exception as error:  # out of memory, a refused capture: whatever it is, no run is lost
                raise EngineError(error, [run.interrupted() for run in runs]) from error
            share = (time.perf_counter() - began) / len(runs)
            for run, trained in zip(runs, results, strict=True):
                run.seconds += share
                run.advance(trained, listener)
        for run in runs:
            if run.done:
                yield run.member, Fit(run.best, run.progress, run.initial_weights, run.seconds)
        runs = [run for run in runs if not run.done]
