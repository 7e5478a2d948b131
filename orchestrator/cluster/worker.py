"""What a trial does with its job. This runs on the workers, which see neither the store nor the files."""

import pickle
import re
import time
import traceback
from collections import defaultdict
from dataclasses import replace
from typing import Any

import ray
import torch

from ...trainers.bundle import train_bundle
from ...trainers.classifier import load_classifier, predict
from ...trainers.environment import describe_environment, limit_threads
from ...trainers.errors import InputError
from ...trainers.task import Epoch, Listener
from .messages import Checkpointed, Epochs, Event, Failed, Finished, Note, Scored, ScoreJob, Started, TrainJob

_REPORT_SECONDS = 2.0  # curves grow at this pace; every write costs the driver some milliseconds
_NO_MEMORY = re.compile(r"allocate memory|out of memory|bad_alloc|_STATUS_ALLOC_FAILED")
_DEVICE_FAULT = re.compile(r"CUDA error: (?!device-side assert)|CUDNN_STATUS_(EXECUTION|INTERNAL)")


class Line:
    """One job's way to the driver."""

    def __init__(self, mailbox: Any, number: int) -> None:
        self.mailbox, self.number = mailbox, number

    def send(self, event: Event, key: str | None = None) -> bool:
        return bool(ray.get(self.mailbox.send.remote(self.number, pickle.dumps(event, protocol=5), key)))


class Reporter(Listener):
    def __init__(self, line: Line, job: TrainJob) -> None:
        self.line, self.job = line, job
        self.unsent: defaultdict[str, list[Epoch]] = defaultdict(list)
        self.reported: dict[str, float] = {}
        self.saved: dict[str, float] = {}

    def started(self, key: str) -> bool:
        if self.job.rungs:
            ray.get(self.line.mailbox.forget.remote(key))
        self.reported[key] = self.saved[key] = time.monotonic()
        return self.line.send(Started(key), key)

    def epoch(self, key: str, epoch: Epoch) -> bool:
        self.unsent[key].append(epoch)
        at_rung = epoch.number in self.job.rungs
        if not at_rung and time.monotonic() - self.reported[key] < _REPORT_SECONDS:
            return True
        wanted = self._report(key, at_rung)
        return bool(ray.get(self.line.mailbox.decision.remote(key))) and wanted if at_rung else wanted

    def wants_checkpoint(self, key: str) -> bool:
        return time.monotonic() - self.saved[key] >= self.job.checkpoint_seconds

    def checkpoint(self, key: str, state: bytes) -> None:
        if self.unsent[key]:  # first, so that a resumed run's curves have no hole
            self._report(key)
        self.line.send(Checkpointed(key, state))
        self.saved[key] = time.monotonic()

    def note(self, text: str) -> None:
        self.line.send(Note(text))

    def _report(self, key: str, at_rung: bool = False) -> bool:
        self.reported[key] = time.monotonic()
        return self.line.send(Epochs(key, tuple(self.unsent.pop(key)), at_rung), key)


def work(mailbox: Any, number: int, threads: int, version: str, gpu_share: float) -> None:
    line = Line(mailbox, number)
    parcel: Any = ray.get(mailbox.take.remote(number))
    try:
        if (own := describe_environment("cpu"))["versions"].get("trueshift", version) != version:
            raise InputError(
                f"The driver has trueshift {version}, but {own['host']} has {own['versions']['trueshift']}. "
                "Install the same on every machine."
            )
        job: Any = ray.get(parcel[0])
        limit_threads(threads)
        # Ray leaves real GPUs visible to a trial that asked for none, so the share decides, not torch.
        device = "cuda" if ray.get_gpu_ids() and torch.cuda.is_available() else "cpu"
        if ray.get_gpu_ids() and device == "cpu":
            line.send(Note("Ray gave a trial a GPU that torch cannot use, so it trains on the CPU."))
        _train(line, job, device, gpu_share) if isinstance(job, TrainJob) else _score(line, job, device)
    except Exception as error:
        failure = _failure(error)
        line.send(failure)
        if failure.cause == "other":
            raise  # so that Tune ends this worker: after a CUDA error, all its later trials would fail too
    finally:
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()


def _failure(error: Exception) -> Failed:
    """The machine's faults also surface in a user's model, where they would be blamed on the code."""
    root = error.__cause__ or error
    if isinstance(root, MemoryError | torch.OutOfMemoryError) or _NO_MEMORY.search(str(root)):
        return Failed("memory", str(root) or "Out of memory.")
    if isinstance(error, InputError) and not _DEVICE_FAULT.search(str(root)):
        return Failed("input", str(error))
    return Failed("other", traceback.format_exc())


def _train(line: Line, job: TrainJob, device: str, gpu_share: float) -> None:
    task, reporter = replace(job.task, values=ray.get(job.values)), Reporter(line, job)
    place = {"node": ray.get_runtime_context().get_node_id(), "gpus": [str(gpu) for gpu in ray.get_gpu_ids()]}
    environment = describe_environment(device) | place | {"gpu_share": gpu_share}
    for member, result in train_bundle(task, job.members, device, reporter, job.engine, gpu_share):
        line.send(Finished(member.key, result, tuple(reporter.unsent.pop(member.key, ())), environment))


def _score(line: Line, job: ScoreJob, device: str) -> None:
    data: dict[str, tuple[Any, Any]] = {
        key: (ray.get(values), starts) for key, (values, starts) in job.data.items()
    }
    for key, weights in job.weights.items():
        model = None if weights is None else load_classifier(job.configuration, job.classes, weights, device)
        line.send(
            Scored(
                key, {name: predict(model, *arrays, job.keep_probabilities) for name, arrays in data.items()}
            )
        )
