"""A bundle while it trains: its job, and the recording of what comes back."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ..analysis.store import format as fmt
from ..analysis.store.record import RunRecord
from ..analysis.store.scoring import Scoring
from ..trainers.task import Epoch, Member
from .bundles import Bundle, Prepared
from .cluster.messages import Checkpointed, Epochs, Event, Finished, Started, TrainJob
from .cluster.pool import Pool
from .tracking.change import Point
from .tracking.writer import Writer

_SHOWN_AFTER = 0.5  # seconds; a run that is over sooner is written in one go

OnFinished = Callable[[RunRecord, Mapping[str, Scoring], float], None]  # with the seconds of training


class Training:
    def __init__(
        self,
        bundle: Bundle,
        writer: Writer,
        on_finished: OnFinished = lambda record, scorings, seconds: None,
        may_go_on: Callable[[str, Epoch], bool] = lambda key, epoch: True,
    ) -> None:
        self.bundle, self.writer, self.on_finished, self.may_go_on = bundle, writer, on_finished, may_go_on
        self.records = {record.run_key: record for record in bundle.records}
        self._prepared: Prepared | None = None
        self._unshown: dict[str, float] = {}
        self._done: set[str] = set()

    @property
    def keys(self) -> list[str]:
        return list(self.records)

    @property
    def network(self) -> bool:
        return self.bundle.configuration.model.is_network

    def job(self, keys: list[str], pool: Pool) -> TrainJob:
        self._prepared = self._prepared or self.bundle.prepare()
        task, spec = self._prepared.task, pool.resources.spec
        members = tuple(Member(key, self.records[key].seed or 0, self.writer.checkpoint(key)) for key in keys)
        without_samples, values = replace(task, values=task.values[:0]), pool.share(task.values)
        return TrainJob(
            without_samples, values, members, spec.engine, spec.checkpoint_seconds, self.bundle.rungs
        )

    def handle(self, event: Event, pool: Pool) -> str | None:
        if isinstance(event, Started):
            self._unshown[event.key] = time.monotonic()
        elif isinstance(event, Epochs):
            if event.at_rung:
                pool.decide(event.key, self.may_go_on(event.key, event.epochs[-1]))
            self._show(event.key)
            self.writer.add_points(event.key, _points(event.epochs))
        elif isinstance(event, Checkpointed):
            self._show(event.key)
            self.writer.save_checkpoint(event.key, event.state)
        elif isinstance(event, Finished):
            self._finish(event)
            return event.key
        return None

    def tick(self) -> None:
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
        self.writer.start(self.records[key], now - self._unshown.pop(key, now))

    def _finish(self, event: Finished) -> None:
        assert self._prepared is not None
        self._unshown.pop(event.key, None)
        result = event.result
        record = replace(
            self.records[event.key],
            measured_overlap=self._prepared.measured_overlap,
            outcome=result.outcome,
            engine=result.engine,
            initial_weights=result.initial_weights or None,
            weights=None if result.weights is None else fmt.file_hash(result.weights),
            environment=event.environment,
        )
        scorings = self._prepared.score(result.predictions) if result.predictions else {}
        figures = {f"{part}_seconds": seconds for part, seconds in result.seconds.items()}
        figures |= {"epochs": result.epochs, "best_epoch": result.best_epoch}
        files = {} if result.weights is None else {fmt.WEIGHTS[self.network]: result.weights}
        points = _points(event.epochs)
        self.writer.finish(record, figures, scorings, files, points, self.bundle.tags, wait=False)
        self._done.add(event.key)
        if len(self._done) == len(self.records):
            self._prepared = None  # its arrays are large, and a search has thousands of bundles
        self.on_finished(record, scorings, result.seconds["train"])


def _points(epochs: Sequence[Epoch]) -> list[Point]:
    return [(name, getattr(epoch, name), epoch.number) for epoch in epochs for name in fmt.CURVES]
