"""The two kinds of work, training a bundle and scoring stored models: their jobs, and what comes back."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Protocol

from ...analysis import FINAL, REPEAT, ROTATION
from ...analysis.store import RunRecord, Scoring, Snapshot, StoredRun
from ...analysis.store import format as fmt
from ...trainers import Configuration, Epoch, FloatArray, IntArray, Member, Predictions, Task
from ...trainers.data.splits import Fold
from ...trainers.recipes import trainer_for
from ..config import remember_content, vouched_for
from ..tracking import MetricPoint, Writer
from ..work import PlannedRun, Prepared, answered, few_probabilities, holds_examples, prepare_fold
from .dispatch import Work
from .messages import (
    Checkpointed,
    Epochs,
    Event,
    Executor,
    Finished,
    Logged,
    Scored,
    ScoreJob,
    Started,
    TrainJob,
)
from .resources import Resources

_SHOWN_AFTER = 0.5  # seconds; a run that is over sooner is written in one go
_RUNS_PER_JOB = 16
_BUNDLES_PER_SLOT = 3  # so that none idles for long at the end
_BUNDLES_TO_GROW = 32  # so that machines that join find work
_LARGEST_BUNDLE = {False: 64, True: 256}  # by whether its runs step together


OnFinished = Callable[[RunRecord, Mapping[str, Scoring], float], None]  # with the seconds of training


class Pruning(Protocol):
    rungs: tuple[int, ...]  # the epochs at which a run asks whether it may go on

    def may_go_on(self, key: str, epoch: int, loss: float) -> bool: ...


class Training(Work):
    """A bundle: runs with one `Runner.bundle_key`. It records each as it starts, goes on and finishes."""

    def __init__(
        self,
        runs: Sequence[PlannedRun],
        writer: Writer,
        on_finished: OnFinished = lambda record, scorings, seconds: None,
        pruner: Pruning | None = None,
    ) -> None:
        self.runs = {run.record.run_key: run for run in runs}
        self.runner = trainer_for(runs[0].configuration)
        self.writer = writer
        self.on_finished = on_finished
        self.pruner = pruner
        self.keys = list(self.runs)
        self.gpu = self.runner.by_epochs
        self._prepared: dict[str, Prepared] = {}  # by run key; large, so only while the run is open
        self._libraries = self.runner.libraries()
        self._unshown: dict[str, float] = {}

    def job(self, keys: list[str], executor: Executor) -> TrainJob:
        spec = executor.resources.spec
        values = None
        by_fold: dict[tuple[str, Fold, bool], tuple[Prepared, Task]] = {}  # repeats share one task
        members = []
        for key in keys:
            run = self.runs[key]
            probed = run.record.role in (REPEAT, ROTATION, FINAL)
            if (kind := (run.record.config_hash, run.fold, probed)) not in by_fold:
                prepared = prepare_fold(run.dataset, run.configuration, run.fold, probed)
                by_fold[kind] = prepared, replace(prepared.task, values=prepared.task.values[:0])
                values = executor.share(prepared.task.values)
            self._prepared[key], task = by_fold[kind]
            members.append(Member(key, run.record.seed or 0, task, self.writer.checkpoint(key)))
        rungs = self.pruner.rungs if self.pruner else ()
        return TrainJob(
            tuple(members),
            values,
            spec.engine,
            spec.checkpoint_seconds,
            rungs,
            spec.retries,
            spec.run_seconds,
        )

    def handle(self, event: Event, decide: Callable[[str, bool], None]) -> str | None:
        if isinstance(event, Started):
            self._unshown[event.key] = time.monotonic()
        elif isinstance(event, Epochs):
            if event.at_rung and self.pruner:
                last = event.epochs[-1]
                decide(event.key, self.pruner.may_go_on(event.key, last.number, last.stopping_loss))
            self._show(event.key)
            self.writer.board.add_load(event.load)
            load = [(name, value, event.epochs[-1].number) for name, value in event.load.items()]
            self.writer.add_points(event.key, [*_points(event.epochs), *load])
        elif isinstance(event, Checkpointed):
            self._show(event.key)
            self.writer.save_checkpoint(event.key, event.state)
        elif isinstance(event, Logged):
            self._show(event.key)
            if event.files:
                self.writer.put(self.writer.start(self.runs[event.key].record), event.files)
            if event.failed:
                self.give_up(event.key, "failed")
        elif isinstance(event, Finished):
            self.writer.board.add_load(event.load)
            self._finish(event)
            return event.key
        return None

    def name(self, key: str) -> str:
        return self.writer.name(self.runs[key].record)

    def tick(self) -> None:
        self.writer.board.refresh()
        for key, since in list(self._unshown.items()):
            if time.monotonic() - since > _SHOWN_AFTER:
                self._show(key)

    def give_up(self, key: str, outcome: str | None) -> None:
        self._unshown.pop(key, None)
        if outcome is None:
            self.writer.abandon(key)
        else:
            self._show(key)
            self.writer.abandon(key, "FAILED", {"outcome": outcome})

    def _show(self, key: str) -> None:
        now = time.monotonic()
        self.writer.start(self.runs[key].record, now - self._unshown.pop(key, now))

    def _finish(self, event: Finished) -> None:
        self._unshown.pop(event.key, None)
        run = self.runs[event.key]
        result = event.result
        prepared = self._prepared.pop(event.key)
        record = replace(
            run.record,
            measured_overlap=prepared.measured_overlap,
            outcome=result.outcome,
            engine=result.engine,
            breach=result.breach,
            initial_weights=result.initial_weights or None,
            weights=None if result.weights is None else fmt.file_hash(result.weights),
            probe=answered(run.dataset.probe, result.probed, run.configuration, event.environment["device"]),
            environment={**event.environment, "libraries": self._libraries},
        )
        scorings = prepared.score(result.predictions) if result.predictions else {}
        figures = {f"{part}_seconds": seconds for part, seconds in result.seconds.items()}
        figures |= {"epochs": result.epochs, "best_epoch": result.best_epoch}
        files = dict(result.files)
        if result.weights is not None and self.runner.file_format is not None:
            files[fmt.WEIGHTS[self.runner.file_format]] = result.weights
            if holds_examples(result.weights, self.runner.file_format, prepared.task):
                record = replace(record, holds_examples=True)
        if record.weights and self.runner.file_format == "skops" and run.configuration.model.code:
            remember_content([record.weights])
        points = _points(event.epochs)
        self.writer.finish(record, figures, scorings, files, points, wait=False)
        self.on_finished(record, scorings, result.seconds["train"])


def _points(epochs: Sequence[Epoch]) -> list[MetricPoint]:
    points = [
        (name, getattr(epoch, name), epoch.number)
        for epoch in epochs
        for name in fmt.CURVES
        if name not in epoch.lacking
    ]
    return points + [
        (fmt.own_curve(name), value, epoch.number) for epoch in epochs for name, value in epoch.others.items()
    ]


@dataclass(frozen=True)
class ScoringPart:
    """The windows of one scoring, and how a run's predictions on them are counted."""

    values: FloatArray
    starts: IntArray
    score: Callable[[Predictions, StoredRun], Scoring]


@dataclass
class StoredModels(Work):
    """Runs of one configuration and stage. `cut` gives the parts by scoring key, once a device is near."""

    writer: Writer
    snapshot: Snapshot
    configuration: Configuration
    classes: int
    cut: Callable[[], Mapping[str, ScoringPart]]
    keep_probabilities: bool
    runs: Mapping[str, StoredRun]
    _parts: Mapping[str, ScoringPart] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.keys = list(self.runs)
        self.gpu = trainer_for(self.configuration).by_epochs

    def job(self, keys: list[str], executor: Executor) -> ScoreJob:
        self._parts = self.cut()
        records = {key: self.snapshot.record(self.runs[key].run_id) for key in keys}
        weights = {
            key: self.snapshot.weights(self.runs[key].run_id, record) for key, record in records.items()
        }
        probes = {key: record.probe for key, record in records.items() if record.probe}
        data = {key: (executor.share(part.values), part.starts) for key, part in self._parts.items()}
        few = few_probabilities((part.starts for part in self._parts.values()), self.classes)
        keep_probabilities = self.keep_probabilities or few
        channels = records[keys[0]].channels
        configuration = vouched_for(self.configuration, weights.values())  # a worker may not have the list
        return ScoreJob(configuration, self.classes, weights, data, keep_probabilities, channels, probes)

    def handle(self, event: Event, decide: Callable[[str, bool], None]) -> str | None:
        if not isinstance(event, Scored):
            return None
        run = self.runs[event.key]
        scorings = {key: self._parts[key].score(answer, run) for key, answer in event.predictions.items()}
        self.writer.add_scorings(run.run_id, scorings)
        return event.key


def bundled(
    runs: Sequence[PlannedRun], resources: Resources, singly: bool = False
) -> Iterator[tuple[list[PlannedRun], bool]]:
    """Cuts the runs into bundles that keep every worker busy, each with whether it takes a whole device.

    Runs that step together are divided over all the cards. With `singly`, others go one by one.
    """
    kinds: defaultdict[str, list[PlannedRun]] = defaultdict(list)
    for run in runs:
        kinds[trainer_for(run.configuration).bundle_key].append(run)
    for alike in kinds.values():
        count = len(alike)
        runner = trainer_for(alike[0].configuration)
        cards = math.ceil(resources.gpus * count / len(runs))  # the others' runs have the other cards
        together = cards > 0 and not (singly and count <= cards) and _fills_a_gpu(alike[0], resources)
        # A few screening runs fill no card, so their bundle shares one.
        alone = together and not (singly and count < cards * resources.trials_per_gpu)
        if together:
            wanted = cards
        else:
            wanted = count if singly else resources.slots(runner.by_epochs) * _BUNDLES_PER_SLOT
            if resources.may_grow:
                wanted = max(wanted, _BUNDLES_TO_GROW)
        pieces = max(min(wanted, count), math.ceil(count / _LARGEST_BUNDLE[together]))
        for start, end in pairwise(count * edge // pieces for edge in range(pieces + 1)):
            yield alike[start:end], alone


def _fills_a_gpu(run: PlannedRun, resources: Resources) -> bool:
    task = prepare_fold(run.dataset, run.configuration, run.fold).task
    return trainer_for(run.configuration).fills_a_gpu(task, resources.spec.engine)


def in_jobs(runs: Sequence[StoredRun]) -> Iterator[dict[str, StoredRun]]:
    """The runs by key, as many at a time as one job scores."""
    for start in range(0, len(runs), _RUNS_PER_JOB):
        yield {run.run_key: run for run in runs[start : start + _RUNS_PER_JOB]}
