"""Has the cluster score models that are already in the store."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ..analysis.store.scoring import Scoring
from ..analysis.store.snapshot import Snapshot
from ..analysis.store.source import StoredRun
from ..trainers.arrays import FloatArray, IntArray
from ..trainers.configuration import Configuration
from ..trainers.task import Predictions
from .cluster.messages import Event, Scored, ScoreJob
from .cluster.pool import Pool
from .tracking.writer import Writer

_RUNS_PER_JOB = 16


@dataclass(frozen=True)
class Part:
    """The windows of one scoring, and how a run's predictions on them are counted."""

    values: FloatArray
    starts: IntArray
    score: Callable[[Predictions, StoredRun], Scoring]


@dataclass
class StoredModels:
    """Runs of one configuration and stage. `cut` gives the parts by scoring key, once a device is near."""

    writer: Writer
    snapshot: Snapshot
    configuration: Configuration
    classes: int
    cut: Callable[[], Mapping[str, Part]]
    keep_probabilities: bool
    runs: Mapping[str, StoredRun]
    _parts: Mapping[str, Part] = field(default_factory=dict)

    @property
    def keys(self) -> list[str]:
        return list(self.runs)

    @property
    def network(self) -> bool:
        return self.configuration.model.is_network

    def job(self, keys: list[str], pool: Pool) -> ScoreJob:
        self._parts = self.cut()
        ids = {key: self.runs[key].run_id for key in keys}
        weights = {key: self.snapshot.weights(one, self.snapshot.record(one)) for key, one in ids.items()}
        data = {key: (pool.share(part.values), part.starts) for key, part in self._parts.items()}
        return ScoreJob(self.configuration, self.classes, weights, data, self.keep_probabilities)

    def handle(self, event: Event, pool: Pool) -> str | None:
        if not isinstance(event, Scored):
            return None
        run = self.runs[event.key]
        scorings = {key: self._parts[key].score(answer, run) for key, answer in event.predictions.items()}
        self.writer.add_scorings(run.run_id, scorings)
        return event.key

    def tick(self) -> None:
        return None

    def give_up(self, key: str, outcome: str | None) -> None:
        return None


def in_jobs(runs: Sequence[StoredRun]) -> Iterator[dict[str, StoredRun]]:
    for start in range(0, len(runs), _RUNS_PER_JOB):
        yield {run.tags["run_key"]: run for run in runs[start : start + _RUNS_PER_JOB]}
