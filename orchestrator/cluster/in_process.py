"""The executor of `cluster=debug`: it trains in the driver's own thread, and never imports Ray."""

from bdb import BdbQuit
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ...trainers import FloatArray
from ..config import ClusterSpec
from .cards import first_card, first_gpus
from .messages import Ended, Event, Job
from .resources import local_resources


class _DriverError(BaseException):
    """Carries the driver's own error, such as a full disk, past the handlers around a user's code."""


class InProcess:
    """An `Executor` that is also its one job's `Channel`. An error of the job is raised as it is."""

    depth = 1

    def __init__(self, spec: ClusterSpec) -> None:
        self.resources = local_resources(spec)
        self._jobs: deque[tuple[int, Job, bool]] = deque()
        self._submitted = 0
        self._cancelled: set[str] = set()
        self._decisions: dict[str, bool] = {}
        self._handle: Callable[[Event], None] = lambda event: None

    def share(self, values: FloatArray) -> FloatArray:
        shared = values.view()
        shared.flags.writeable = False  # as in Ray's object store
        return shared

    def fetch(self, shared: Any) -> FloatArray:
        return shared

    def submit(self, job: Job, gpu: bool, alone: bool = False, fresh: bool = False) -> int:
        self._submitted += 1
        self._jobs.append((self._submitted, job, self.resources.uses_gpus(gpu)))
        return self._submitted

    def poll(self, handle: Callable[[int, Event], None]) -> None:
        from ...trainers.randomness import own_randomness
        from .worker import do_job, failure_of

        number, job, on_gpu = self._jobs.popleft()
        self._handle = partial(handle, number)
        gpus = first_gpus(self.resources.spec.gpus_per_run or 1) if on_gpu else ()
        try:
            with own_randomness():
                do_job(
                    job,
                    self,
                    first_card() if on_gpu else "cpu",
                    self.resources.spec.threads,
                    {"gpu_share": float(on_gpu), "gpus": gpus},
                )
        except _DriverError as carried:
            raise carried.args[0] from None
        except Exception as error:
            if isinstance(error.__cause__, BdbQuit):
                raise KeyboardInterrupt from None
            if (failure := failure_of(error)).cause != "memory":
                raise
            handle(number, failure)
        handle(number, Ended())

    def send(self, event: Event, key: str | None = None) -> bool:
        try:
            self._handle(event)
        except Exception as error:
            raise _DriverError(error) from error
        return key not in self._cancelled

    def cancel(self, keys: Sequence[str]) -> None:
        self._cancelled.update(keys)

    def decide(self, number: int, key: str, go_on: bool) -> None:
        self._decisions[key] = go_on

    def decision(self, key: str) -> bool:
        return self._decisions.pop(key)
