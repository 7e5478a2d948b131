"""Scores a declaration's frozen models on later campaigns. It needs no training data."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from ..analysis.segments import Decoder
from ..analysis.store import format as fmt
from ..analysis.store.declaration import Declaration, DeclaredCampaign, DeclaredStage
from ..analysis.store.scoring import Scoring
from ..analysis.store.snapshot import Snapshot
from ..analysis.store.source import StoredRun
from ..trainers.configuration import Configuration
from ..trainers.data.features import preparation_key, prepare
from ..trainers.data.partition import scored_windows
from ..trainers.data.samples import Samples
from ..trainers.data.windows import cut_windows
from ..trainers.task import Predictions
from .bundles import scorer
from .campaigns import scored_recordings
from .dispatch import Dispatcher
from .material import Recent
from .records import Track
from .stored_models import Part, StoredModels, in_jobs
from .tracking.writer import Writer

# Runs of one configuration and stage, and what they lack.
Gap = tuple[list[StoredRun], tuple[DeclaredCampaign, ...]]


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
        work: list[StoredModels] = []
        snapshot = self.writer.study.snapshot()
        for runs, lacking in gaps:
            configuration, stage = configurations[runs[0].tags["config_hash"]], self._stage(lacking[0])
            cut = partial(self._parts, configuration, lacking)
            work += [
                StoredModels(
                    self.writer, snapshot, configuration, len(stage.trained), cut, stage.decodes, some
                )
                for some in in_jobs(runs)
            ]
        work.sort(key=lambda one: preparation_key(one.configuration))
        dispatcher.run("ageing", work)

    def _stage(self, later: DeclaredCampaign) -> DeclaredStage:
        stage = self.declaration.stage(later.trained_under)
        assert stage is not None
        return stage

    def _parts(self, configuration: Configuration, campaigns: Sequence[DeclaredCampaign]) -> dict[str, Part]:
        return {later.key: self._part(configuration, later) for later in campaigns}

    def _part(self, configuration: Configuration, later: DeclaredCampaign) -> Part:
        samples, stage = self.campaigns[later.campaign], self._stage(later)
        key = (later.campaign, preparation_key(configuration))
        sequences = self._sequences.get(key, lambda: prepare(samples, configuration))
        recordings = scored_recordings(samples, stage)[0]
        windows = cut_windows(sequences.bounds, sequences.labels, configuration.window)
        chosen = recordings[sequences.recording_at(windows.starts)]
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

        return Part(sequences.values, windows.starts, score)
