"""One Ray Tune experiment for a whole study, with a trial for each job that the driver hands it.

Tune places the trials and reuses their actors. Its checkpoints, retries and restore are not used: they
would be a second record beside the store, and after a kill they run finished trials again.
"""

import os
import pickle
import queue
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from .messages import Ended

SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "1000000",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "1",
    "RAY_AIR_NEW_OUTPUT": "0",  # the new one prints a banner whatever the verbosity
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}
_IDLE_SECONDS = 120  # then an idle worker's cores and GPU go back to the cluster


class Aborted(BaseException):
    """Leaves Tune's loop without its wait for busy trials, when the whole of Ray is about to end."""


@lru_cache(maxsize=1)
def _mailbox(name: str) -> Any:
    return ray.get_actor(name)


class Trial(tune.Trainable):
    def step(self) -> dict[str, Any]:
        if self.config["home"] is not None:
            os.environ["HOME"] = self.config["home"]
        from .worker import work

        config, gpu_share = self.config, self.config["share"].get("GPU", 0)
        work(_mailbox(config["mailbox"]), config["job"], config["threads"], config["version"], gpu_share)
        return {"done": True, "job": self.config["job"]}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        return None


class Conveyor(Searcher):
    """Suggests the jobs that the driver has queued, and tells it how each trial ended.

    Each job has a `portion` of what the study may use, and those of the live ones add up to 1 at most.
    """

    def __init__(self, mailbox: Any, most: int) -> None:
        super().__init__()
        self.mailbox, self.most = mailbox, most
        self.waiting: queue.Queue[dict[str, Any] | None] = queue.Queue()
        self.live: dict[str, dict[str, Any]] = {}
        self.next: dict[str, Any] | None = None
        self.stop: BaseException | None = None

    def suggest(self, trial_id: str) -> Any:
        if len(self.live) >= self.most:
            return None
        try:
            # Told None while idle, Tune would sleep a second.
            config = self.next = self.next or self.waiting.get(block=not self.live)
        except queue.Empty:
            return None
        if config is None:
            return Searcher.FINISHED
        if self.live and sum(one["portion"] for one in (config, *self.live.values())) > 1 + 1e-9:
            return None
        self.live[trial_id], self.next = config, None
        return config

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        if not error:
            self.end(trial_id, None)

    def end(self, trial_id: str, lost: str | None) -> None:
        # Through the mailbox, so that it comes after all that the trial sent.
        if trial_id in self.live:
            events = (pickle.dumps(Ended(lost, taken)) for taken in (True, False))
            self.mailbox.end.remote(self.live.pop(trial_id)["job"], *events)

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its searcher for a restore that never happens

    def save(self, checkpoint_path: str) -> None:
        return None


class InOrder(FIFOScheduler):
    """Starts the oldest trial first, and keeps idle workers for a while: a new one takes seconds to start.

    Tune's own scheduler looks through every trial of the experiment at each step, and Tune ends a worker
    the moment that no trial waits for it.
    """

    def __init__(self, slots: int) -> None:
        super().__init__()
        self.slots, self.pending = slots, []
        self.kept: Any = None  # the share whose idle workers are kept
        self.needed = 0.0

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        self.pending.append(trial)

    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        self.pending = [trial for trial in self.pending if trial.status == trial.PENDING]
        if self.pending:
            # An idle worker must not stand in the way of a trial with another share.
            shares = {trial.placement_group_factory for trial in self.pending}
            self._keep(tune_controller, shares.pop() if len(shares) == 1 else None)
            self.needed = time.monotonic()
        elif time.monotonic() - self.needed > _IDLE_SECONDS:
            self._keep(tune_controller, None)
        return self.pending[0] if self.pending else None

    def _keep(self, tune_controller: Any, share: Any) -> None:
        # Tune has no public way to say this. Should it rename these, only the start-up time comes back.
        cache = getattr(getattr(tune_controller, "_tune_controller", None), "_actor_cache", None)
        if cache is None or hash(share) == hash(self.kept):
            return
        if self.kept is not None:
            cache.decrease_max(self.kept, self.slots)
        if share is not None:
            cache.increase_max(share, self.slots)
        self.kept = share

    def __getstate__(self) -> dict[str, Any]:
        return {}


class Watch(tune.Callback):
    def __init__(self, conveyor: Conveyor) -> None:
        self.conveyor = conveyor

    def on_step_begin(self, iteration: int, trials: list[Any], **info: Any) -> None:
        if self.conveyor.stop is not None:
            raise self.conveyor.stop

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        cause = "Its worker died."
        with suppress(OSError):  # `trial.get_error` looks in Tune's storage, where it arrives only later
            cause = Path(trial.local_path, "error.txt").read_text(errors="replace")
        self.conveyor.end(trial.trial_id, cause)


def run_tune(conveyor: Conveyor, slots: int, storage: str) -> None:
    def share(config: Mapping[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([{kind: size for kind, size in config["share"].items() if size}])

    tune.Tuner(
        tune.with_resources(Trial, share),
        tune_config=tune.TuneConfig(
            search_alg=conveyor,
            scheduler=InOrder(slots),
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="study",
            storage_path=storage,
            verbose=0,
            callbacks=[Watch(conveyor)],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()
