"""Keeps the cluster fed with work, and retries what the machine loses."""

import math
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Protocol

from ...trainers import InputError
from ..config import ClusterSpec
from ..console import Bar, progress_bar, say
from ..process import stop_if_asked
from .in_process import InProcess
from .messages import Checking, Ended, Event, Executor, Failed, Job, Note, Silent, Stuck, TrainJob, last_line
from .tune_executor import open_tune

_KILLED_FOR_MEMORY = re.compile(r"OutOfMemoryError|running low on memory")  # by Ray's own monitor
_MOST_CRASHES = 2  # of an engine's check. One alone may have been the machine's fault


class Work(Protocol):
    """Runs of one bundle, to train or to score."""

    keys: list[str]
    gpu: bool  # whether they can use one

    def job(self, keys: list[str], executor: Executor) -> Job: ...

    def handle(self, event: Event, decide: Callable[[str, bool], None]) -> str | None:
        """Records the event. Gives the run's key if that run is done with it."""
        ...

    def name(self, key: str) -> str:
        """The run, as its user knows it."""
        return key

    def tick(self) -> None:
        """Called every moment while it is in the cluster."""

    def give_up(self, key: str, outcome: str | None) -> None:
        """The run will not finish: it is `lost`, `out_of_memory`, `failed`, or with None no longer wanted."""


@dataclass
class _Flight:
    work: Work
    keys: list[str]  # not done yet
    alone: bool = False
    begun: set[str] = field(default_factory=set)
    failure: Failed | None = None
    checking: str | None = None  # the engine whose check was its worker's last word
    crashes: int = 0  # in such checks
    fresh: bool = False  # in a new worker, which holds nothing that earlier runs leaked
    stuck: str | None = None  # why its worker was ended


def _under_way(flight: _Flight) -> list[str]:
    """Members that never began are not to blame, unless none began."""
    return [key for key in flight.keys if key in flight.begun] or flight.keys[:]


class Dispatcher:
    """Its executor is started only when there is something to do, and then serves all phases."""

    def __init__(self, cluster: ClusterSpec, stack: ExitStack) -> None:
        self.cluster = cluster
        self._stack = stack
        self.lost: dict[str, str] = {}  # run key -> why
        self.too_large_is_lost = True  # a search only leaves such a configuration out
        self._waiting: deque[_Flight] = deque()
        self._flying: dict[int, _Flight] = {}
        self._losses: Counter[str] = Counter()
        self._cancelled: set[str] = set()
        self._said: set[str] = set()
        self._bar: Bar | None = None

    @cached_property
    def executor(self) -> Executor:
        if self.cluster.name == "debug":
            return InProcess(self.cluster)
        say("Starting Ray's workers.")
        return self._stack.enter_context(open_tune(self.cluster))

    def start(self) -> Executor:
        """Starts the executor now, and not with the first work."""
        return self.executor

    @property
    def open_jobs(self) -> int:
        return len(self._waiting) + len(self._flying)

    def add(self, work: Work, alone: bool = False) -> None:
        """`alone`: on a device of its own."""
        if work.keys:
            self._waiting.append(_Flight(work, work.keys[:], alone))
            self._count(total=len(work.keys))

    def cancel(self, keys: Iterable[str]) -> None:
        keys = list(keys)
        self._cancelled.update(keys)
        self.executor.cancel(keys)

    def run(
        self, title: str, work: Iterable[Work], refill: Callable[[], None] = lambda: None, alike: bool = True
    ) -> None:
        """Until all is done. `refill` may add more whenever a job has ended. If the runs are `alike`, the
        first ones tell how long the rest will take."""
        for item in work:
            self.add(item)
        refill()
        if not self._waiting:
            return
        executor = self.executor

        def handle(number: int, event: Event) -> None:
            self._handle(number, event)
            if isinstance(event, Ended):
                refill()
                self._feed(executor)

        # A live bar would draw over a debugger's prompt.
        with progress_bar(title, live=self.cluster.name != "debug", alike=alike) as self._bar:
            self._bar.change(total=sum(len(flight.keys) for flight in self._waiting))
            while self.open_jobs:
                stop_if_asked()
                self._feed(executor)
                if self._flying:
                    executor.poll(handle)
                for flight in self._flying.values():
                    flight.work.tick()
        self._bar = None

    def _feed(self, executor: Executor) -> None:
        while self._waiting and len(self._flying) < executor.depth:
            flight = self._waiting.popleft()
            self._drop_cancelled(flight)
            if flight.keys:
                job = flight.work.job(flight.keys, executor)
                if isinstance(job, TrainJob) and flight.crashes >= _MOST_CRASHES:
                    job = replace(job, engine="plain")
                self._flying[executor.submit(job, flight.work.gpu, flight.alone, flight.fresh)] = flight

    def _handle(self, number: int, event: Event) -> None:
        flight = self._flying.get(number)
        if flight is None:
            return  # the last word of a worker that was already given up
        if isinstance(event, Silent):
            return self._tell_silence(flight, event)
        if not isinstance(event, Failed | Ended):
            flight.checking = event.engine if isinstance(event, Checking) else None
        if isinstance(event, Note):
            if event.text not in self._said:
                self._said.add(event.text)
                say(f"note: {event.text}")
        elif isinstance(event, Failed):
            if event.cause == "input":
                raise InputError(event.message)
            flight.failure = event
        elif isinstance(event, Ended):
            self._land(self._flying.pop(number), event)
        elif isinstance(event, Stuck):
            name = flight.work.name(event.key)
            say(f"note: {name} is ended, since {event.why}. If it is only slow, raise cluster.run_seconds.")
            self.lost[event.key] = event.why
            self._give_up(flight, event.key, "lost")
        elif not isinstance(event, Checking) and event.key not in self._cancelled:
            flight.begun.add(event.key)
            if (done := flight.work.handle(event, partial(self.executor.decide, number))) is not None:
                flight.keys.remove(done)
                self._count(done=1)

    def _tell_silence(self, flight: _Flight, event: Silent) -> None:
        keys = _under_way(flight)
        who = flight.work.name(keys[0]) if keys else "a job"
        if len(keys) > 1:
            who += f" (with {len(keys) - 1} more)"
        told = f"{who} has finished no epoch for {event.seconds:g} s. It is at {event.where}."
        if event.ended:
            flight.stuck = f"stuck at {event.where}"
            say(f"note: {told} It is ended; if it is only slow, raise cluster.run_seconds.")
        else:
            say(f"note: {told} It has {self.cluster.run_seconds:g} s (cluster.run_seconds).")

    def _land(self, flight: _Flight, ended: Ended) -> None:
        self._drop_cancelled(flight)
        if not flight.keys:
            return
        cause = (flight.failure.message if flight.failure else ended.lost) or "The trial ended early."
        memory = flight.failure.cause == "memory" if flight.failure else _KILLED_FOR_MEMORY.search(cause)
        if flight.checking:  # no run is to blame, and none spends a retry
            crashes = flight.crashes + 1
            way = "Its runs go on in plain PyTorch" if crashes >= _MOST_CRASHES else "Trying again"
            say(
                f"note: a trial was lost in the check of the {flight.checking} engine. {way}. "
                f"{last_line(cause)}"
            )
            self._waiting.appendleft(_Flight(flight.work, flight.keys, flight.alone, crashes=crashes))
        elif memory:
            self._make_room(flight)
        else:
            self._retry(flight, cause)

    def _make_room(self, flight: _Flight) -> None:
        keys = flight.keys
        if flight.fresh:
            say("note: a run does not fit into memory even alone. It is recorded as out_of_memory.")
            if self.too_large_is_lost:
                self.lost[keys[0]] = "Out of memory."
            self._give_up(flight, keys[0], "out_of_memory")
            return
        say("note: out of memory; trying again with fewer runs to a device.")
        half = math.ceil(len(keys) / 2)
        halves = [some for some in (keys[half:], keys[:half]) if some]
        self._waiting.extendleft(
            _Flight(flight.work, some, True, crashes=flight.crashes, fresh=len(some) == 1) for some in halves
        )

    def _retry(self, flight: _Flight, cause: str) -> None:
        for key in _under_way(flight):
            self._losses[key] += 1
            if flight.stuck or self._losses[key] > self.cluster.retries:
                self.lost[key] = flight.stuck or last_line(cause)
                self._give_up(flight, key, "lost")
        if flight.keys:
            say(f"note: a trial was lost; trying again with the same seeds. {last_line(cause)}")
            # The kernel kills for want of memory without a word, so the last try gets a device to itself.
            last = max(self._losses[key] for key in flight.keys) >= max(2, self.cluster.retries)
            self._waiting.appendleft(
                _Flight(flight.work, flight.keys, flight.alone or last, crashes=flight.crashes)
            )

    def _give_up(self, flight: _Flight, key: str, outcome: str | None) -> None:
        flight.work.give_up(key, outcome)
        flight.keys.remove(key)
        self._count(total=-1)

    def _count(self, done: int = 0, total: int = 0) -> None:
        if self._bar is not None:
            self._bar.change(done, total)

    def _drop_cancelled(self, flight: _Flight) -> None:
        for key in [key for key in flight.keys if key in self._cancelled]:
            self._give_up(flight, key, None)
