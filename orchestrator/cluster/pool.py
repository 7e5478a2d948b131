"""The driver's side of the cluster: jobs in, events out. Tune's loop runs in a thread beside it."""

import logging
import pickle
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from ...trainers.arrays import FloatArray
from ..config.places import ClusterSpec
from ..environment import environment
from ..errors import RunsLost
from ..material import Recent
from ..progress import say
from .mailbox import Mailbox
from .messages import Ended, Event, ScoreJob, TrainJob
from .resources import Resources
from .session import Session, machines, ray_session

_CHECK_SECONDS = 3.0


class Pool:
    def __init__(self, session: Session) -> None:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        from .tuning import Conveyor

        self.session, self.resources = session, session.resources
        slots = max(self.resources.slots(), self.resources.slots(network=False))
        capacity = 4 * slots
        # More than the mailbox can hide, so that Tune always has a next trial and keeps its actors.
        self.depth = capacity + 3 * slots
        self.name = f"trueshift-{secrets.token_hex(8)}"
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        options = {"name": self.name, "num_cpus": 0, "scheduling_strategy": here, "max_concurrency": 100_000}
        self.mailbox: Any = ray.remote(Mailbox).options(**options).remote(capacity)
        self.slots, self.conveyor = slots, Conveyor(self.mailbox, 2 * slots)
        self._version = version("trueshift")
        self._shares: dict[int, dict[str, float]] = {}  # of the jobs that have not ended
        self._checked, self._stranded = time.monotonic(), None
        self.crash: BaseException | None = None
        self.thread = threading.Thread(target=self._tune, name="tune", daemon=True)
        self._jobs, self._shared = 0, Recent(32)
        self.thread.start()

    def share(self, values: FloatArray) -> Any:
        """A reference to the array in the object store. One array is put there once."""
        import ray

        return self._shared.get(id(values), lambda: (values, ray.put(values)))[1]

    def submit(self, job: TrainJob | ScoreJob, network: bool, alone: bool = False) -> int:
        import ray

        self._jobs += 1
        self.mailbox.post.remote(self._jobs, [ray.put(job)])
        share = self._shares[self._jobs] = self._present(alone).share(network, alone)
        config = {"job": self._jobs, "mailbox": self.name, "home": self.session.home, "share": share}
        config |= {"threads": self.resources.spec.threads, "version": self._version}
        config["portion"] = self.resources.portion(share)
        self.conveyor.waiting.put(config)
        return self._jobs

    def receive(self, timeout: float = 0.25) -> list[tuple[int, Event]]:
        """Events with their job's number, in the order in which each job sent them."""
        import ray
        from ray.exceptions import RayError

        try:
            events: Any = ray.get(self.mailbox.receive.remote(timeout))
            if not events:
                self._check_machines()
        except RayError as error:
            raise RunsLost(
                f"The Ray cluster is gone ({type(error).__name__}). Run the same command again."
            ) from error
        if not events and not self.thread.is_alive():
            raise RunsLost(f"Ray Tune stopped: {self.crash!r}. Run the same command again.") from self.crash
        received = [(number, pickle.loads(event)) for number, event in events]
        for number, event in received:
            if isinstance(event, Ended):
                self._shares.pop(number, None)
        return received

    def cancel(self, keys: list[str]) -> None:
        self.mailbox.cancel.remote(keys)

    def decide(self, key: str, go_on: bool) -> None:
        self.mailbox.decide.remote(key, go_on)

    def close(self) -> None:
        import ray

        from .tuning import Aborted

        self.conveyor.stop = Aborted() if self.session.owned else RuntimeError("The study has ended.")
        self.conveyor.waiting.put(None)
        ray.kill(self.mailbox)
        self.thread.join(timeout=20)

    def _present(self, look: bool) -> Resources:
        """A trial that wants a whole machine must not ask for one that has been lost since the start."""
        if look and any(machine.cpus >= self.resources.spec.threads for machine in machines()):
            return replace(self.resources, machines=tuple(machines()))
        return self.resources

    def _check_machines(self) -> None:
        """Ray would wait for ever for a machine that fits."""
        now, patience = time.monotonic(), self.resources.spec.wait_seconds
        if now - self._checked < _CHECK_SECONDS:
            return
        self._checked, alive = now, machines()
        unfit = [share for share in self._shares.values() if not any(one.fits(share) for one in alive)]
        if not unfit:
            self._stranded = None
            return
        needs = " and ".join(f"{size:g} {kind}" for kind, size in unfit[0].items() if size)
        if self._stranded is None:
            self._stranded = now
            say(f"note: no machine is left with {needs} for a trial. Waiting {patience:g} s for one.")
        if now - self._stranded >= patience:
            raise RunsLost(
                f"The cluster has had no machine with {needs} for {patience:g} s (cluster.wait_seconds). "
                "What finished is stored; once it has one, the same command goes on."
            )

    def _tune(self) -> None:
        from .tuning import run_tune

        try:
            run_tune(self.conveyor, self.slots, str(self.session.scratch / "tune"))
        except BaseException as error:
            self.crash = error


@contextmanager
def open_pool(spec: ClusterSpec) -> Iterator[Pool]:
    with ray_session(spec) as session:
        from .tuning import SETTINGS

        logging.getLogger("ray.tune").setLevel(logging.CRITICAL)  # the driver reports lost trials itself
        pending = {"TUNE_MAX_PENDING_TRIALS_PG": str(max(session.resources.cpus, session.resources.slots()))}
        with environment(SETTINGS | pending):
            pool = Pool(session)
            try:
                yield pool
            finally:
                pool.close()
