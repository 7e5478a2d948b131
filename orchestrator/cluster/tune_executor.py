"""The default executor: jobs go to Ray Tune's trials. Tune's loop runs in a thread beside the driver."""

import logging
import pickle
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from cachetools import LRUCache

from ...trainers import FloatArray
from ..config import ClusterSpec
from ..console import say
from ..errors import ConfigError, RunsLost
from ..process import environment
from . import mailbox
from .mapping import MappedArray, piece_of
from .messages import Ended, Event, Job, Wanted
from .resources import Machine, Resources, limited
from .session import Session, machines, ray_session

_CHECK_SECONDS = 3.0
_JOBS_PER_SLOT = 6  # more than have ended and wait in the mailbox, so that no worker idles


class TuneExecutor:
    def __init__(self, session: Session) -> None:
        import ray
        from ray import cloudpickle
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        from .tuning import Hiring

        self.session = session
        self.resources = session.resources
        slots = max(self.resources.slots(), self.resources.slots(gpu=False))
        self.depth = _JOBS_PER_SLOT * slots
        name = f"trueshift-{secrets.token_hex(8)}"
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        options = {"name": name, "num_cpus": 0, "scheduling_strategy": here, "max_concurrency": 100_000}
        cloudpickle.register_pickle_by_value(mailbox)
        self.mailbox: Any = ray.remote(mailbox.Mailbox).options(**options).remote(4 * slots)
        self.hiring = Hiring()
        self._worker: dict[str, Any] = {
            "mailbox": name,
            "home": session.home,
            "version": version("trueshift"),
            "threads": self.resources.spec.threads,
            "run_seconds": self.resources.spec.run_seconds,
        }
        self._open: dict[int, tuple[dict[str, float], bool, bool]] = {}  # each job's share, `gpu` and `alone`
        self._shared: LRUCache[int, tuple[FloatArray, Any]] = LRUCache(32)
        self._mapped: dict[str, FloatArray] = {}  # by their file, of which a worker may want a copy
        self._submitted = 0
        self._false_starts = 0  # workers in a row that died without a job
        self._checked = time.monotonic()
        self._stranded: float | None = None  # since when no machine fits a job
        self.crash: BaseException | None = None
        self.thread = threading.Thread(target=self._tune, name="tune", daemon=True)
        self.thread.start()

    def share(self, values: FloatArray) -> Any:
        import ray

        if (mapped := MappedArray.of(values)) is not None:
            self._mapped[mapped.place.name] = values
            return mapped
        if id(values) not in self._shared:
            self._shared[id(values)] = (values, ray.put(values))
        return self._shared[id(values)][1]

    def submit(self, job: Job, gpu: bool, alone: bool = False, fresh: bool = False) -> int:
        import ray

        self._submitted += 1
        resources = self._present() if alone else self.resources
        share = resources.share(gpu, alone)
        self._open[self._submitted] = (share, gpu, alone)
        self.mailbox.post.remote(self._submitted, share, [ray.put(job)], fresh)
        return self._submitted

    def poll(self, handle: Callable[[int, Event], None]) -> None:
        import ray
        from ray.exceptions import RayError

        self._hire()
        try:
            events: Any = ray.get(self.mailbox.receive.remote(0.25))
            self._check_machines(idle=not events)
        except RayError as error:
            raise RunsLost(
                f"The Ray cluster is gone ({type(error).__name__}). Run the same command again."
            ) from error
        if not events and not self.thread.is_alive():
            raise RunsLost(f"Ray Tune stopped: {self.crash!r}. Run the same command again.") from self.crash
        for number, pickled in events:
            event = pickle.loads(pickled)
            if isinstance(event, Wanted):
                piece = ray.put(piece_of(self._mapped[event.name], event.start))
                self.mailbox.decide.remote(number, event.name, [piece])
                continue
            self._false_starts = self._false_starts + 1 if number == mailbox.NO_JOB else 0
            if self._false_starts > 2 * self.resources.slots() + self.resources.spec.retries:
                raise RunsLost(
                    f"Ray's workers do not start: {event.cause} Is trueshift installed on every machine?"
                )
            if isinstance(event, Ended):
                self._open.pop(number, None)
            handle(number, event)

    def cancel(self, keys: Sequence[str]) -> None:
        self.mailbox.cancel.remote(list(keys))

    def decide(self, number: int, key: str, go_on: bool) -> None:
        self.mailbox.decide.remote(number, key, go_on)

    def close(self) -> None:
        import ray

        from .tuning import Aborted

        self.hiring.stop = Aborted() if self.session.owned else RuntimeError("The study has ended.")
        self.hiring.asked.put(None)
        ray.kill(self.mailbox)
        self.thread.join(timeout=20)

    def _hire(self) -> None:
        """A worker for each open job, as far as they fit. As many again wait, for an autoscaler to see."""
        resources = self.resources
        kinds = Counter((tuple(share.items()), gpu, alone) for share, gpu, alone in self._open.values())
        for (items, gpu, alone), jobs in kinds.items():
            share = dict(items)
            config = self._worker | {"share": share, "portion": resources.portion(share)}
            most = resources.slots(gpu, alone) * (2 if resources.may_grow else 1)
            for claim, count in resources.claims(share, min(jobs, most)):
                self.hiring.hire(config | {"claim": claim}, count)

    def _present(self) -> Resources:
        """A trial that wants a whole machine must not ask for one that has been lost since the start."""
        alive = machines()
        if any(machine.cpus >= self.resources.spec.threads for machine in alive):
            return replace(self.resources, machines=tuple(alive))
        return self.resources

    def _grow(self, alive: list[Machine]) -> None:
        """Takes in machines that have joined. Lost ones still count, so that they are waited for."""
        with suppress(ConfigError):  # it has less than the config asks for
            now = limited(self.resources.spec, alive, "the Ray cluster")
            if (now.gpus, now.cpus) > (self.resources.gpus, self.resources.cpus):
                self.resources = now
                self.depth = _JOBS_PER_SLOT * max(now.slots(), now.slots(gpu=False))
                say(f"note: the cluster has grown to {now.cpus} cores and {now.gpus} GPUs.")

    def _check_machines(self, idle: bool) -> None:
        """Ray would wait for ever for a machine that fits."""
        now = time.monotonic()
        wait_seconds = self.resources.spec.wait_seconds
        if now - self._checked < _CHECK_SECONDS:
            return
        self._checked = now
        alive = machines()
        if self.resources.spec.name == "ray":
            self._grow(alive)
        unfit = [
            share for share, *_ in self._open.values() if not any(machine.fits(share) for machine in alive)
        ]
        if not (unfit and idle):
            self._stranded = None
            return
        needs = " and ".join(f"{size:g} {kind}" for kind, size in unfit[0].items() if size)
        if self._stranded is None:
            self._stranded = now
            say(f"note: no machine is left with {needs} for a trial. Waiting {wait_seconds:g} s for one.")
        if now - self._stranded >= wait_seconds:
            raise RunsLost(
                f"The cluster has had no machine with {needs} for {wait_seconds:g} s (cluster.wait_seconds). "
                "What finished is stored; once it has one, the same command goes on."
            )

    def _tune(self) -> None:
        from .tuning import run_tune

        try:
            run_tune(self.hiring, self.mailbox, str(self.session.scratch / "tune"))
        except BaseException as error:
            self.crash = error


@contextmanager
def open_tune(spec: ClusterSpec) -> Iterator[TuneExecutor]:
    with ray_session(spec) as session:
        from .tuning import SETTINGS

        logging.getLogger("ray.tune").setLevel(logging.CRITICAL)  # the driver reports lost trials itself
        with environment(SETTINGS):
            executor = TuneExecutor(session)
            try:
                yield executor
            finally:
                executor.close()
