"""What a worker does with a job, under any executor. It sees neither the store nor the user's files."""

import re
import time
import traceback
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol

import psutil
import torch
from cachetools import TTLCache, cached

from ...trainers import (
    CommandFailed,
    Epoch,
    FloatArray,
    InputError,
    Listener,
    Predictions,
    Predictor,
    UserCodeError,
    computing_on,
    lacks_memory,
    without_secrets,
)
from ...trainers.models import describe_environment, limited_threads
from ...trainers.recipes import Place, adapt, fit_alone, train_bundle, trainer_for
from ..work import load_judged
from .messages import (
    Adaptation,
    AdaptJob,
    Checking,
    Checkpointed,
    Epochs,
    Event,
    Failed,
    Finished,
    Job,
    Logged,
    Note,
    Scored,
    ScoreJob,
    Started,
    Stuck,
    TrainJob,
)

_REPORT_SECONDS = 2.0  # curves grow at this pace; every write costs the driver some milliseconds
_DEVICE_FAULT = re.compile(r"CUDA error: (?!device-side assert)|CUDNN_STATUS_(EXECUTION|INTERNAL)")


class Channel(Protocol):
    """One job's way to the driver."""

    def send(self, event: Event, key: str | None = None) -> bool:
        """Gives whether the run with this key is still wanted."""
        ...

    def decision(self, key: str) -> bool:
        """Waits for `Executor.decide`."""
        ...

    def fetch(self, shared: Any) -> FloatArray:
        """The array that `Executor.share` was given."""
        ...


def do_job(job: Job, channel: Channel, device: str, threads: int, where: Mapping[str, Any]) -> None:
    """`where` is recorded with each run. Its `gpu_share` is the part of a GPU that the job may use."""
    with limited_threads(threads), computing_on("cpu" if isinstance(job, AdaptJob) else device):
        if isinstance(job, ScoreJob):
            return _score(job, channel, device)
        if isinstance(job, AdaptJob):
            return _adapt(job, channel)
        values = channel.fetch(job.values)
        reporter = _Reporter(channel, job, device)
        tasks = {member.task: replace(member.task, values=values) for member in job.members}
        members = [replace(member, task=tasks[member.task]) for member in job.members]
        environment = describe_environment(device) | dict(where)
        gpus = tuple(where.get("gpus", ()))
        place = Place(device, job.engine, where["gpu_share"], gpus, threads, job.retries, job.run_seconds)
        for member, result in train_bundle(members, place, reporter):
            epochs = tuple(reporter.unsent.pop(member.key, ()))
            channel.send(Finished(member.key, result, epochs, environment, _load(reporter.process, device)))


def failure_of(error: Exception) -> Failed:
    """The machine's faults also surface in a user's model, where they would be blamed on the code."""
    if isinstance(error, CommandFailed):  # its log may speak of memory, but not of the worker's
        return Failed("input", str(error))
    root = error.__cause__ or error
    if lacks_memory(root):
        return Failed("memory", str(root) or "Out of memory.")
    if isinstance(error, InputError) and not _DEVICE_FAULT.search(str(root)):
        return Failed("input", without_secrets(str(error)))
    return Failed("other", without_secrets(traceback.format_exc()))


def _score(job: ScoreJob, channel: Channel, device: str) -> None:
    data = {key: (channel.fetch(values), starts) for key, (values, starts) in job.data.items()}
    for key, weights in job.weights.items():
        probe = job.probes.get(key)
        predictor = load_judged(job.configuration, weights, job.classes, job.channels, probe, device)
        predictions = {
            name: predictor.answer(values, starts).kept(job.keep_probabilities)
            for name, (values, starts) in data.items()
        }
        channel.send(Scored(key, predictions))


def _adapt(job: AdaptJob, channel: Channel) -> None:
    record = job.record
    trained = load_judged(job.configuration, job.weights, len(record.classes), record.channels, record.probe)
    predictions = {}
    for adaptation in job.adaptations:
        try:
            predictions |= _answers(_adapted(job, adaptation, trained), adaptation, channel)
        except UserCodeError:  # it need not cope with a size that the user never asked for
            if adaptation.decides:
                raise
    channel.send(Scored(record.run_key, predictions))


def _adapted(job: AdaptJob, adaptation: Adaptation, trained: Predictor) -> Predictor | None:
    classes = len(job.record.classes)
    seed = job.record.seed or 0
    if adaptation.alone:
        return fit_alone(job.configuration, classes, adaptation.support, seed)
    if job.weights is None:
        return trained
    weights, adjustment = adapt(job.configuration, job.weights, classes, adaptation.support, seed, job.memory)
    return replace(trainer_for(job.configuration).load(weights, classes), adjustment=adjustment)


def _answers(predictor: Predictor | None, adaptation: Adaptation, channel: Channel) -> dict[str, Predictions]:
    if predictor is None:
        return {}
    data = adaptation.data.items()
    return {name: predictor.answer(channel.fetch(values), starts) for name, (values, starts) in data}


class _Reporter(Listener):
    def __init__(self, channel: Channel, job: TrainJob, device: str) -> None:
        self.channel = channel
        self.job = job
        self.device = device
        self.process = psutil.Process()
        self.process.cpu_percent()  # each call measures from the one before
        self.unsent: defaultdict[str, list[Epoch]] = defaultdict(list)
        self.reported: dict[str, float] = {}
        self.saved: dict[str, float] = {}

    def started(self, key: str) -> bool:
        self.reported[key] = self.saved[key] = time.monotonic()
        return self.channel.send(Started(key), key)

    def epoch(self, key: str, epoch: Epoch) -> bool:
        self.unsent[key].append(epoch)
        at_rung = epoch.number in self.job.rungs
        if not at_rung and time.monotonic() - self.reported[key] < _REPORT_SECONDS:
            return True
        return self._report(key, at_rung) and (not at_rung or self.channel.decision(key))

    def wants_checkpoint(self, key: str) -> bool:
        return time.monotonic() - self.saved[key] >= self.job.checkpoint_seconds

    def checkpoint(self, key: str, state: bytes) -> None:
        if self.unsent[key]:  # first, so that a resumed run's curves have no hole
            self._report(key)
        self.channel.send(Checkpointed(key, state))
        self.saved[key] = time.monotonic()

    def log(self, key: str, files: Mapping[str, bytes], failed: bool = False) -> bool:
        pause = min(_REPORT_SECONDS, self.job.run_seconds / 5)
        if not files and time.monotonic() - self.reported[key] < pause:
            return True
        if self.unsent[key]:
            self._report(key)
        self.reported[key] = time.monotonic()
        return self.channel.send(Logged(key, files, failed), key)

    def stuck(self, key: str, why: str) -> None:
        self.channel.send(Stuck(key, why))

    def checking(self, engine: str) -> None:
        self.channel.send(Checking(engine))

    def note(self, text: str) -> None:
        self.channel.send(Note(text))

    def _report(self, key: str, at_rung: bool = False) -> bool:
        self.reported[key] = time.monotonic()
        load = _load(self.process, self.device)
        return self.channel.send(Epochs(key, tuple(self.unsent.pop(key)), at_rung, load), key)


@cached(TTLCache(1, _REPORT_SECONDS / 2))  # a bundle's members report together
def _load(process: psutil.Process, device: str) -> dict[str, float]:
    """What the worker uses, by the names under which MLflow shows system metrics."""
    load = {
        "system/worker_cpu_percentage": process.cpu_percent(),
        "system/worker_memory_megabytes": process.memory_info().rss / 1e6,
    }
    if device != "cpu":
        load["system/worker_gpu_memory_megabytes"] = torch.cuda.memory_reserved() / 1e6
        with suppress(Exception):  # it needs nvidia-ml-py, and a part of a card does not tell
            load["system/gpu_utilization_percentage"] = torch.cuda.utilization()
    return load
