"""Scores a declaration's frozen models on later campaigns. It needs no training data."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from ..analysis import StoreError
from ..analysis.segments import Decoder
from ..analysis.store import format as fmt
from ..analysis.store.declaration import Declaration, DeclaredCampaign
from ..analysis.store.scoring import Scoring
from ..analysis.store.snapshot import Snapshot
from ..analysis.store.source import Source, StoredRun
from ..trainers.arrays import IntArray
from ..trainers.configuration import Configuration
from ..trainers.data.features import preparation_key, prepare
from ..trainers.data.partition import scored_windows
from ..trainers.data.samples import Samples
from ..trainers.data.windows import cut_windows
from ..trainers.task import Predictions
from .bundles import scorer
from .campaigns import scored_recordings
from .cluster.messages import Event, Scored, ScoreJob
from .cluster.pool import Pool
from .dispatch import Dispatcher
from .material import Recent
from .records import Track
from .tracking.writer import Writer

_RUNS_PER_JOB = 16

Gap = tuple[
    list[StoredRun], tuple[DeclaredCampaign, ...]
]  # runs of one configuration and stage, and what they lack


def unscored(snapshot: Snapshot, declaration: Declaration, campaigns: Mapping[str, Samples]) -> list[Gap]:
    """Among the declaration's screening runs and members, on those of its campaigns that are at hand."""
    members = {key for ensemble in declaration.ensembles for key in ensemble.run_keys}
    searched, gaps = set(declaration.configurations), defaultdict(list)
    at_hand = [later for later in declaration.campaigns if later.campaign in campaigns and later.present]
    for key, run in snapshot.trainings.items():
        tags = run.tags
        screened = tags.get("role") == "screening" and tags["config_hash"] in searched
        if (
            (key in members or screened)
            and tags["data"] == declaration.data
            and tags.get("outcome") != "pruned"
        ):
            own = (n for n, later in enumerate(at_hand) if later.split == tags["split"])
            if lacking := tuple(n for n in own if fmt.SCORING_TAG + at_hand[n].key not in tags):
                gaps[tags["config_hash"], lacking].append(run)
    return [(runs, tuple(at_hand[n] for n in lacking)) for (_, lacking), runs in gaps.items()]


@dataclass
class Ageing:
    declaration: Declaration
    campaigns: Mapping[str, Samples]
    writer: Writer
    _sequences: Recent = field(default_factory=lambda: Recent(64))

    def run(
        self, dispatcher: Dispatcher, gaps: list[Gap], configurations: Mapping[str, Configuration]
    ) -> None:
        def work() -> Iterator[_Scoring]:
            for runs, lacking in sorted(gaps, key=lambda gap: preparation_key(configuration_of(gap[0]))):
                for start in range(0, len(runs), _RUNS_PER_JOB):
                    some = {run.tags["run_key"]: run for run in runs[start : start + _RUNS_PER_JOB]}
                    yield _Scoring(self, configuration_of(runs), some, lacking)

        def configuration_of(runs: list[StoredRun]) -> Configuration:
            return configurations[runs[0].tags["config_hash"]]

        dispatcher.run("ageing", work())

    def job_data(
        self, configuration: Configuration, later: DeclaredCampaign, pool: Pool
    ) -> tuple[tuple[object, IntArray], Callable[[Predictions, StoredRun], Scoring]]:
        samples, stage = self.campaigns[later.campaign], self.declaration.stage(later.trained_under)
        assert stage is not None
        key = (later.campaign, preparation_key(configuration))
        sequences = self._sequences.get(key, lambda: prepare(samples, configuration))
        recordings = scored_recordings(samples, stage)[0]
        windows = cut_windows(sequences.bounds, sequences.labels, configuration.window)
        chosen = recordings[sequences.recording[sequences.containing(windows.starts)]]
        windows = windows[chosen & ((windows.labels >= 0) | stage.decodes)]
        data = scored_windows(
            samples, sequences, windows, recordings, stage.trained, configuration.window.length
        )
        count = scorer(
            samples, data, later.campaign, stage.trained, stage.held_out, self.declaration.tolerated
        )
        background = self.declaration.config.get("protocol.background")
        track = (
            Track.of(samples, sequences, data, configuration, stage.trained, background)
            if stage.decodes
            else None
        )

        def score(answer: Predictions, run: StoredRun) -> Scoring:
            if track is None:
                return count(answer)
            frozen = self.writer.study.source.artifact(run.run_id, fmt.scoring_file(fmt.HELDOUT)) or b""
            return track.decoded(
                count(answer), answer, Decoder(**Scoring.from_bytes(frozen).about.decoder or {})
            )

        return (pool.share(sequences.values), windows.starts), score


@dataclass
class _Scoring:
    ageing: Ageing
    configuration: Configuration
    runs: Mapping[str, StoredRun]
    lacking: tuple[DeclaredCampaign, ...]
    scorers: dict[str, Callable[[Predictions, StoredRun], Scoring]] = field(default_factory=dict)

    @property
    def keys(self) -> list[str]:
        return list(self.runs)

    @property
    def network(self) -> bool:
        return self.configuration.model.is_network

    def job(self, keys: list[str], pool: Pool) -> ScoreJob:
        data = {}
        for later in self.lacking:
            data[later.key], self.scorers[later.key] = self.ageing.job_data(self.configuration, later, pool)
        stage = self.ageing.declaration.stage(self.lacking[0].trained_under)
        assert stage is not None
        weights = {
            key: stored_weights(self.ageing.writer.study.source, self.runs[key], self.network) for key in keys
        }
        return ScoreJob(
            self.configuration, len(stage.trained), weights, data, keep_probabilities=stage.decodes
        )

    def handle(self, event: Event, pool: Pool) -> str | None:
        if not isinstance(event, Scored):
            return None
        scorings = {
            key: self.scorers[key](answer, self.runs[event.key]) for key, answer in event.predictions.items()
        }
        self.ageing.writer.add_scorings(self.runs[event.key].run_id, scorings)
        return event.key

    def tick(self) -> None:
        return None

    def give_up(self, key: str, outcome: str | None) -> None:
        return None


def stored_weights(source: Source, run: StoredRun, network: bool) -> bytes | None:
    """None for a run that diverged before it had any."""
    weights = source.artifact(run.run_id, fmt.WEIGHTS[network])
    if weights is None and run.tags.get("outcome") != "diverged":
        raise StoreError(
            f"Run {run.run_id} has no weights. Was the study copied without its artifacts folder?"
        )
    return weights
