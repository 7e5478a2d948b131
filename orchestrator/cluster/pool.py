"""The driver's side of the cluster: jobs in, events out. Tune's loop runs in a thread beside it."""

import logging
import pickle
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...trainers.arrays import FloatArray
from ..config.places import ClusterSpec
from ..errors import RunsLost
from ..material import Recent
from .mailbox import Mailbox
from .messages import Event, ScoreJob, TrainJob
from .session import Session, environment, ray_session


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
        spec = self.resources.spec
        capped = spec.name != "local" and (
            spec.cpus or spec.gpus
        )  # a shared cluster has more than we may use
        self.conveyor = Conveyor(self.mailbox, self.resources.slots() if capped else 2 * slots)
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
        config = {"job": self._jobs, "mailbox": self.name, "home": self.session.home}
        config |= {"threads": self.resources.spec.threads, "share": self.resources.share(network, alone)}
        self.conveyor.waiting.put(config)
        return self._jobs

    def receive(self, timeout: float = 0.25) -> list[tuple[int, Event]]:
        """Events with their job's number, in the order in which each job sent them."""
        import ray

        try:
            events: Any = ray.get(self.mailbox.receive.remote(timeout))
        except ray.exceptions.RayError as error:
            raise RunsLost(
                f"The Ray cluster is gone ({type(error).__name__}). Run the same command again."
            ) from error
        if not events and not self.thread.is_alive():
            raise RunsLost(f"Ray Tune stopped: {self.crash!r}. Run the same command again.") from self.crash
        return [(number, pickle.loads(event)) for number, event in events]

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

    def _tune(self) -> None:
        from .tuning import run_tune

        try:
            run_tune(self.conveyor, str(self.session.scratch / "tune"))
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
