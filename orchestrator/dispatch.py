"""Keeps the cluster fed with work, and retries what the machine loses."""

from collections import Counter, deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Protocol

from ..trainers.errors import InputError
from .cluster.messages import Ended, Event, Failed, Note, ScoreJob, TrainJob
from .cluster.pool import Pool, open_pool
from .config.places import ClusterSpec
from .progress import Bar, progress_bar, say


class Work(Protocol):
    """Runs of one configuration to train or to score."""

    @property
    def keys(self) -> list[str]: ...

    @property
    def network(self) -> bool: ...

    def job(self, keys: list[str], pool: Pool) -> TrainJob | ScoreJob: ...

    def handle(self, event: Event, pool: Pool) -> str | None:
        """Records the event. Gives the run's key if that run is done with it."""
        ...

    def tick(self) -> None:
        """Called every moment while it is in the cluster."""
        ...

    def give_up(self, key: str, outcome: str | None) -> None:
        """The run will not finish: it is `lost`, `out_of_memory`, or with None no longer wanted."""
        ...


@dataclass
class _Flight:
    work: Work
    keys: list[str]  # not done yet
    alone: bool = False
    begun: set[str] = field(default_factory=set)
    failure: Failed | None = None


class Dispatcher:
    """Ray is started only when there is something to do, and then serves all phases."""

    def __init__(self, cluster: ClusterSpec, stack: ExitStack) -> None:
        self.cluster, self._stack, self._pool = cluster, stack, None
        self.lost: dict[str, str] = {}  # run key -> why
        self.too_large: set[str] = set()
        self._waiting: deque[_Flight] = deque()
        self._flying: dict[int, _Flight] = {}
        self._losses: Counter[str] = Counter()
        self._cancelled: set[str] = set()
        self._said: set[str] = set()
        self._bar: Bar | None = None

    @property
    def pool(self) -> Pool:
        if self._pool is None:
            self._pool = self._stack.enter_context(open_pool(self.cluster))
        return self._pool

    @property
    def open_jobs(self) -> int:
        return len(self._waiting) + len(self._flying)

    def add(self, work: Work) -> None:
        if work.keys:
            self._waiting.append(_Flight(work, work.keys))
            if self._bar is not None:
                self._bar.change(total=len(work.keys))

    def cancel(self, keys: Iterable[str]) -> None:
        keys = list(keys)
        self._cancelled.update(keys)
        self.pool.cancel(keys)

    def run(self, title: str, work: Iterable[Work], refill: Callable[[], None] = lambda: None) -> None:
        """Until all is done. `refill` may add more whenever a job has ended."""
        for item in work:
            self.add(item)
        refill()
        if not self._waiting:
            return
        pool = self.pool
        with progress_bar(title) as self._bar:
            self._bar.change(total=sum(len(flight.keys) for flight in self._waiting))
            while self.open_jobs:
                self._feed(pool)
                for number, event in pool.receive() if self._flying else ():
                    self._handle(number, event, self._bar)
                    if isinstance(event, Ended):
                        refill()
                        self._feed(pool)
                for flight in self._flying.values():
                    flight.work.tick()
        self._bar = None

    def _feed(self, pool: Pool) -> None:
        while self._waiting and len(self._flying) < pool.depth:
            flight = self._waiting.popleft()
            self._drop_cancelled(flight)
            if flight.keys:
                job = flight.work.job(flight.keys, pool)
                self._flying[pool.submit(job, flight.work.network, flight.alone)] = flight

    def _handle(self, number: int, event: Event, bar: Bar) -> None:
        flight = self._flying.get(number)
        if flight is None:
            return  # the last word of a worker that was already given up
        if isinstance(event, Note):
            if event.text not in self._said:
                self._said.add(event.text)
                say(f"note: {event.text}")
        elif isinstance(event, Failed):
            if event.cause == "input":
                raise InputError(event.message)
            flight.failure = event
        elif isinstance(event, Ended):
            self._land(self._flying.pop(number), event.lost)
        elif event.key not in self._cancelled:
            flight.begun.add(event.key)
            if (done := flight.work.handle(event, self.pool)) is not None:
                flight.keys.remove(done)
                bar.change(done=1)

    def _land(self, flight: _Flight, lost: str | None) -> None:
        self._drop_cancelled(flight)
        if not flight.keys:
            return
        cause = (flight.failure.message if flight.failure else lost) or "The trial ended early."
        memory = flight.failure.cause == "memory" if flight.failure else "OutOfMemoryError" in cause
        again = replace(flight, begun=set(), failure=None)
        if memory and not (flight.alone and len(flight.keys) == 1):
            say(f"note: out of memory; trying {len(flight.keys)} runs again with fewer to a device.")
            half = -(-len(flight.keys) // 2)
            halves = [keys for keys in (flight.keys[half:], flight.keys[:half]) if keys]
            self._waiting.extendleft(replace(again, keys=keys, alone=True, begun=set()) for keys in halves)
            return
        # Members that never began are not to blame, unless none began.
        for key in [key for key in flight.keys if key in flight.begun] or flight.keys[:]:
            self._losses[key] += 1
            if memory or self._losses[key] > self.cluster.retries:
                self.too_large.add(key) if memory else self.lost.update({key: cause})
                flight.work.give_up(key, "out_of_memory" if memory else "lost")
                flight.keys.remove(key)
        if flight.keys:
            say(f"note: a trial was lost; trying again with the same seeds. {last_line(cause)}")
            self._waiting.appendleft(again)

    def _drop_cancelled(self, flight: _Flight) -> None:
        for key in [key for key in flight.keys if key in self._cancelled]:
            flight.work.give_up(key, None)
            flight.keys.remove(key)
            if self._bar is not None:
                self._bar.change(total=-1)


def last_line(text: str) -> str:
    return text.strip().splitlines()[-1][:200]
