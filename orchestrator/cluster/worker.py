"""What a trial does with its job. This runs on the workers, which see neither the store nor the files."""

import pickle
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


def work(mailbox: Any, number: int, threads: int) -> None:
    line = Line(mailbox, number)
    job: Any = ray.get(ray.get(mailbox.take.remote(number))[0])
    try:
        limit_threads(threads)
        # Ray leaves real GPUs visible to a trial that asked for none, so the share decides, not torch.
        device = "cuda" if ray.get_gpu_ids() and torch.cuda.is_available() else "cpu"
        if ray.get_gpu_ids() and device == "cpu":
            line.send(Note("Ray gave a trial a GPU that torch cannot use, so it trains on the CPU."))
        _train(line, job, device) if isinstance(job, TrainJob) else _score(line, job, device)
    except InputError as error:
        line.send(Failed("input", str(error)))
    except Exception as error:
        memory = isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(error)
        line.send(Failed("memory", str(error)) if memory else Failed("other", traceback.format_exc()))
    finally:
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()


def _train(line: Line, job: TrainJob, device: str) -> None:
    task, reporter = replace(job.task, values=ray.get(job.values)), Reporter(line, job)
    place = {"node": ray.get_runtime_context().get_node_id(), "gpus": [str(gpu) for gpu in ray.get_gpu_ids()]}
    environment = describe_environment(device) | place
    for member, result in train_bundle(task, job.members, device, reporter, job.engine):
        line.send(Finished(member.key, result, tuple(reporter.unsent.pop(member.key, ())), environment))


def _score(line: Line, job: ScoreJob, device: str) -> None:
    data = {key: (ray.get(values), starts) for key, (values, starts) in job.data.items()}
    for key, weights in job.weights.items():
        model = None if weights is None else load_classifier(job.configuration, job.classes, weights, device)
        line.send(
            Scored(
                key, {name: predict(model, *arrays, job.keep_probabilities) for name, arrays in data.items()}
            )
        )
