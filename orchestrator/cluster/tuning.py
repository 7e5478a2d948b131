"""One Ray Tune experiment for a whole study, with a trial for each job that the driver hands it.

Tune places the trials and reuses their actors. Its checkpoints, retries and restore are not used: they
would be a second record beside the store, and after a kill they run finished trials again.
"""

import os
import pickle
import queue
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ray import tune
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


class Aborted(BaseException):
    """Leaves Tune's loop without its wait for busy trials, when the whole of Ray is about to end."""


class Trial(tune.Trainable):
    def step(self) -> dict[str, Any]:
        if self.config["home"] is not None:
            os.environ["HOME"] = self.config["home"]
        import ray

        from .worker import work

        work(ray.get_actor(self.config["mailbox"]), self.config["job"], self.config["threads"])
        return {"done": True, "job": self.config["job"]}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        return None


class Conveyor(Searcher):
    """Suggests the jobs that the driver has queued, and tells it how each trial ended."""

    def __init__(self, mailbox: Any, most: int) -> None:
        super().__init__()
        self.mailbox, self.most = mailbox, most
        self.waiting: queue.Queue[dict[str, Any] | None] = queue.Queue()
        self.live: dict[str, int] = {}
        self.stop: BaseException | None = None

    def suggest(self, trial_id: str) -> Any:
        if len(self.live) >= self.most:
            return None
        try:
            config = self.waiting.get(block=not self.live)  # told None while idle, Tune would sleep a second
        except queue.Empty:
            return None
        if config is None:
            return Searcher.FINISHED
        self.live[trial_id] = config["job"]
        return config

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        if not error:
            self.end(trial_id, None)

    def end(self, trial_id: str, lost: str | None) -> None:
        # Through the mailbox, so that it comes after all that the trial sent.
        if trial_id in self.live:
            self.mailbox.send.remote(self.live.pop(trial_id), pickle.dumps(Ended(lost)))

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its searcher for a restore that never happens

    def save(self, checkpoint_path: str) -> None:
        return None


class Watch(tune.Callback):
    def __init__(self, conveyor: Conveyor) -> None:
        self.conveyor = conveyor

    def on_step_begin(self, iteration: int, trials: list[Any], **info: Any) -> None:
        if self.conveyor.stop is not None:
            raise self.conveyor.stop

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        cause = "The worker died."
        with suppress(Exception):
            cause = trial.get_error() or cause
        self.conveyor.end(trial.trial_id, str(cause))


def run_tune(conveyor: Conveyor, storage: str) -> None:
    def share(config: Mapping[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([{kind: size for kind, size in config["share"].items() if size}])

    tune.Tuner(
        tune.with_resources(Trial, share),
        tune_config=tune.TuneConfig(
            search_alg=conveyor,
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
