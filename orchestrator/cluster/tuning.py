"""One Ray Tune experiment for a whole study. Each trial is a worker, which takes jobs while there are any.

Tune places the trials and reports those that die. Its checkpoints, retries and restore are not used: they
would be a second record beside the store, and after a kill they run finished trials again.
"""

import os
import pickle
import queue
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.search import Searcher

from ...trainers import InputError
from .mapping import MappedArray
from .messages import Ended, Event, Note, Wanted
from .watchdog import Watchdog

SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "1000000",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "1",
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",
    "RAY_AIR_NEW_OUTPUT": "0",  # the new one prints a banner whatever the verbosity
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}
_IDLE_SECONDS = 120  # then an idle worker's cores and GPU go back to the cluster


class Aborted(BaseException):
    """Leaves Tune's loop without its wait for busy trials, when the whole of Ray is about to end."""


class _Channel:
    def __init__(self, mailbox: Any, number: int, run_seconds: float) -> None:
        self.mailbox = mailbox
        self.number = number
        self.watchdog = Watchdog(run_seconds, self._post)

    def send(self, event: Event, key: str | None = None) -> bool:
        with self.watchdog.talking():
            return self._post(event, key)

    def decision(self, key: str) -> bool:
        with self.watchdog.talking():
            return bool(ray.get(self.mailbox.decision.remote(self.number, key)))

    def fetch(self, shared: Any) -> Any:
        with self.watchdog.talking():
            if isinstance(shared, MappedArray):
                return shared.opened(partial(self._piece, shared.place.name))
            return ray.get(shared)

    def _piece(self, name: str, start: int) -> Any:
        self._post(Wanted(name, start))
        parcel: Any = ray.get(self.mailbox.decision.remote(self.number, name))
        piece: Any = ray.get(parcel[0])
        return piece.copy()  # or it would stay in Ray's memory

    def _post(self, event: Event | Wanted, key: str | None = None) -> bool:
        return bool(ray.get(self.mailbox.send.remote(self.number, pickle.dumps(event, protocol=5), key)))


class Worker(tune.Trainable):
    def step(self) -> dict[str, Any]:
        if self.config["home"] is not None:
            os.environ["HOME"] = self.config["home"]
        from . import worker  # noqa: F401  (before it takes a job, since torch takes seconds to import)

        mailbox: Any = ray.get_actor(self.config["mailbox"])
        sound = True
        while sound:  # after a CUDA error, or with memory that a model leaked, its later jobs would fail too
            taken: Any = ray.get(mailbox.take.remote(self.trial_id, self.config["share"], _IDLE_SECONDS))
            if taken is None:
                break
            number, parcel = taken
            ray.get(mailbox.begin.remote(self.trial_id))
            channel = _Channel(mailbox, number, self.config["run_seconds"])
            with channel.watchdog:
                sound = self._do(channel, parcel)
            ray.get(mailbox.end.remote(self.trial_id, pickle.dumps(Ended())))
        return {"done": True}

    def _do(self, channel: _Channel, parcel: Any) -> bool:
        import torch

        from ...trainers.models import describe_environment
        from .worker import do_job, failure_of

        config = self.config
        gpus = [str(gpu) for gpu in ray.get_gpu_ids()]
        try:
            here = describe_environment("cpu")
            if (version := here["versions"].get("trueshift", config["version"])) != config["version"]:
                raise InputError(
                    f"The driver has trueshift {config['version']}, but {here['host']} has {version}. "
                    "Install the same on every machine."
                )
            # Ray leaves real GPUs visible to a trial that asked for none, so the share decides, not torch.
            device = "cuda" if gpus and torch.cuda.is_available() else "cpu"
            if gpus and device == "cpu":
                channel.send(
                    Note("Ray gave a trial a GPU that torch cannot use. A network trains on the CPU.")
                )
            where = {"node": ray.get_runtime_context().get_node_id(), "gpus": gpus}
            where["gpu_share"] = config["share"].get("GPU", 0)
            do_job(channel.fetch(parcel[0]), channel, device, config["threads"], where)
        except Exception as error:
            channel.send(failure_of(error))
            return False
        finally:
            if torch.cuda.is_initialized():
                torch.cuda.empty_cache()
        return True

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        return None


class Hiring(Searcher):
    """Suggests a trial for each worker that the driver asks for.

    Each has a `portion` of what the study may use, and those of the live ones add up to 1 at most.
    """

    def __init__(self) -> None:
        super().__init__()
        self.asked: queue.Queue[dict[str, Any] | None] = queue.Queue()
        self.workers: list[dict[str, Any]] = []  # asked for or live
        self.live: dict[str, dict[str, Any]] = {}
        self.next: dict[str, Any] | None = None
        self.stop: BaseException | None = None

    def hire(self, config: dict[str, Any], count: int) -> None:
        """Sees to it that there are so many workers with this config."""
        for _ in range(count - self.workers.count(config)):
            self.workers.append(config)
            self.asked.put(config)

    def suggest(self, trial_id: str) -> Any:
        try:
            # Told None while idle, Tune would sleep a second.
            config = self.next = self.next or self.asked.get(block=not self.live)
        except queue.Empty:
            return None
        if config is None:
            return Searcher.FINISHED
        if self.live and sum(worker["portion"] for worker in (config, *self.live.values())) > 1 + 1e-9:
            return None
        self.live[trial_id] = config
        self.next = None
        return dict(config)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        if trial_id in self.live:
            self.workers.remove(self.live.pop(trial_id))

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its searcher for a restore that never happens

    def save(self, checkpoint_path: str) -> None:
        return None


class Watch(tune.Callback):
    def __init__(self, hiring: Hiring, mailbox: Any) -> None:
        self.hiring = hiring
        self.mailbox = mailbox

    def on_step_begin(self, iteration: int, trials: list[Any], **info: Any) -> None:
        if self.hiring.stop is not None:
            raise self.hiring.stop

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        cause = "Its worker died."
        with suppress(OSError):  # `trial.get_error` looks in Tune's storage, where it arrives only later
            cause = Path(trial.local_path, "error.txt").read_text(errors="replace")
        # Through the mailbox, so that it comes after all that the worker sent.
        self.mailbox.end.remote(trial.trial_id, pickle.dumps(Ended(cause)), died=True)


def run_tune(hiring: Hiring, mailbox: Any, storage: str) -> None:
    def share(config: Mapping[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([{kind: size for kind, size in config["claim"].items() if size}])

    tune.Tuner(
        tune.with_resources(Worker, share),
        tune_config=tune.TuneConfig(
            search_alg=hiring,
            num_samples=-1,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="study",
            storage_path=storage,
            verbose=0,
            callbacks=[Watch(hiring, mailbox)],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()
