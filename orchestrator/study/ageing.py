"""Scores a study's frozen models on later campaigns, in `run` and in `rescore`. It needs no training data."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from ...analysis import HELDOUT, SCREENING, Study
from ...analysis.segments import Decoder
from ...analysis.store import Declaration, DeclaredCampaign, DeclaredFold, Scoring, Snapshot, StoredRun
from ...analysis.store import format as fmt
from ...trainers import Configuration, Predictions, listed
from ...trainers.data.checks import Stretches, refuse_trained
from ...trainers.data.reading import split_pattern
from ...trainers.data.signals import Samples, Sequences, cut_windows, preparation_key, prepare
from ...trainers.data.splits import CAMPAIGN, by_campaign, scored_windows
from ..cluster import Dispatcher, ScoringPart, StoredModels, in_jobs
from ..config import StudyConfig, for_other_data, make_configuration
from ..console import say
from ..errors import ConfigError
from ..planning import (
    check_campaigns,
    declare,
    declare_campaigns,
    scored_recordings,
    trained_declaration,
    with_campaigns,
)
from ..tracking import Writer
from ..work import Track, load_like, scorer
from .driving import driving
from .reporting import publish_report

# Runs of one configuration and stage, and what they lack.
Gap = tuple[list[StoredRun], tuple[DeclaredCampaign, ...]]


def unscored(snapshot: Snapshot, declaration: Declaration, campaigns: Mapping[str, Samples]) -> list[Gap]:
    """Among the declaration's screening runs and members, on those of its campaigns that are at hand."""
    members = {key for stage in declaration.stages if stage.ensemble for key in stage.ensemble.run_keys}
    searched, gaps = set(declaration.configurations), defaultdict(list)
    at_hand = [later for later in declaration.campaigns if later.campaign in campaigns and later.present]
    for key, run in snapshot.trainings.items():
        screened = run.role == SCREENING and run.config_hash in searched
        if (key in members or screened) and run.data == declaration.data and run.outcome != "pruned":
            own = (n for n, later in enumerate(at_hand) if later.split == run.split)
            if lacking := tuple(n for n in own if not run.has(at_hand[n].key)):
                gaps[run.config_hash, lacking].append(run)
    return [(runs, tuple(at_hand[n] for n in lacking)) for (_, lacking), runs in gaps.items()]


@dataclass
class Ageing:
    declaration: Declaration
    campaigns: Mapping[str, Samples]
    writer: Writer
    _sequences: LRUCache[Any, Sequences] = field(default_factory=lambda: LRUCache(64))

    def run(
        self, dispatcher: Dispatcher, gaps: list[Gap], configurations: Mapping[str, Configuration]
    ) -> None:
        work: list[StoredModels] = []
        snapshot = self.snapshot = self.writer.study.snapshot()
        for runs, lacking in gaps:
            configuration, stage = configurations[runs[0].config_hash], self._stage(lacking[0])
            cut = partial(self._parts, configuration, lacking)
            work += [
                StoredModels(
                    self.writer, snapshot, configuration, len(stage.trained), cut, stage.decodes, some
                )
                for some in in_jobs(runs)
            ]
        work.sort(key=lambda one: preparation_key(one.configuration))
        dispatcher.run("ageing", work)

    def _stage(self, later: DeclaredCampaign) -> DeclaredFold:
        stage = self.declaration.stage(later.trained_under)
        assert stage is not None
        return stage

    def _parts(
        self, configuration: Configuration, campaigns: Sequence[DeclaredCampaign]
    ) -> dict[str, ScoringPart]:
        return {later.key: self._part(configuration, later) for later in campaigns}

    def _part(self, configuration: Configuration, later: DeclaredCampaign) -> ScoringPart:
        samples, stage = self.campaigns[later.campaign], self._stage(later)
        key = (later.campaign, preparation_key(configuration))
        if key not in self._sequences:
            self._sequences[key] = prepare(samples, configuration)
        sequences = self._sequences[key]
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
            frozen = self.snapshot.scoring(run.run_id, HELDOUT).about.decoder
            return track.decoded(count(answer), answer, Decoder(**frozen or {}))

        return ScoringPart(sequences.values, windows.starts, score)


def rescore(
    study: str | PathLike[str],
    data: str | PathLike[str],
    campaign: str | None = None,
    overrides: Sequence[str] = (),
    code: Path | None = None,
    replacing: bool = False,
) -> Study:
    """`campaign` names recordings without a campaign column, or picks one campaign of those with it.

    `replacing` lets them take the place of other recordings that were judged under the same name.
    """
    if str(study).startswith(("http://", "https://")):
        raise ConfigError("rescore writes to the study, so give it the study's folder and no address.")
    opened = Study.open(study)
    before = trained_declaration(opened)
    if before.candidate is None:
        raise ConfigError(f"{study} has no candidate yet. Finish it with `trueshift run` first.")
    config = for_other_data(dict(before.config), Path(data), overrides, code, study=opened.folder)
    later = _later_campaigns(config, before, campaign)
    if not replacing:
        _refuse_taken_names(before, later)
    snapshot = opened.snapshot()
    declaration = replace(before, format=fmt.VERSION, campaigns=declare_campaigns(before, later))
    declaration = with_campaigns(declaration, config.protocol, list(snapshot.declarations.values()))
    gaps = unscored(snapshot, declaration, later)
    configurations = {
        runs[0].config_hash: make_configuration(snapshot.record(runs[0].run_id).hyperparameters, config.code)
        for runs, _ in gaps
    }
    if before.candidate in configurations:
        check_campaigns(later, configurations[before.candidate])
    with driving(config) as (writer, dispatcher):
        if writer.study.declaration != before:
            raise ConfigError(f"{study} was changed by another driver meanwhile. Run the command again.")
        declare(writer, declaration)
        Ageing(declaration, later, writer).run(dispatcher, gaps, configurations)
        dispatcher.lost |= dict.fromkeys(dispatcher.too_large, "Out of memory.")
        publish_report(writer)
    return writer.study


def _refuse_taken_names(declaration: Declaration, later: dict[str, Samples]) -> None:
    """2026/data.csv and 2027/data.csv have one name, and the second would hide the verdict on the first."""
    for old in declaration.campaigns:
        if old.rule and old.campaign in later and later[old.campaign].fingerprint != old.fingerprint:
            raise ConfigError(
                f'The study has a campaign "{old.campaign}" already, with other recordings or labels. '
                "Give these their own name with --campaign or in their campaign column, or add --replace "
                "if they correct it."
            )


def _later_campaigns(
    config: StudyConfig, declaration: Declaration, campaign: str | None
) -> dict[str, Samples]:
    assert config.data.path is not None
    constants = {**config.data.constants, CAMPAIGN: campaign or split_pattern(config.data.path)[0].stem}
    config = replace(config, data=replace(config.data, constants=constants))
    samples = Samples.of(load_like(config, declaration.channels))
    names = samples.groups(CAMPAIGN)
    if campaign is not None and campaign not in names:
        raise ConfigError(
            f'--campaign is "{campaign}", but {samples.source} has the campaigns {listed(names)}.'
        )
    names = names if campaign is None else [campaign]
    if trained := [name for name in names if name in declaration.training_campaigns]:
        if trained == names:
            raise ConfigError(
                f"The study trained on campaign {listed(names)}. Give it a later one, under its own name."
            )
        say(f"note: campaign {listed(trained)} was trained on, and is left out.")
    later = by_campaign(samples, [name for name in names if name not in trained])
    for one in later.values():
        refuse_trained(one, declaration.recording_hashes, Stretches.from_text(declaration.stretches))
    return later
