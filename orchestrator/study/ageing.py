"""Scores a study's frozen models on later campaigns, in `run` and in `rescore`."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import dropwhile, product
from os import PathLike
from pathlib import Path

import numpy as np
from cachetools import LRUCache, cached

from ...analysis import HELDOUT, SCREENING, Study
from ...analysis.measures import RANKING
from ...analysis.segments import Decoder
from ...analysis.store import Declaration, DeclaredCampaign, Scoring, Snapshot, StoredRun, first_declared
from ...analysis.store import format as fmt
from ...analysis.verdict import claims_of, find_members
from ...trainers import Configuration, InputError, Predictions, listed
from ...trainers.data import DataSpec, Table, in_time_order, naturally
from ...trainers.data.checks import Stretches, lost_files, lost_labels, refuse_trained
from ...trainers.data.reading import people_in_paths, split_pattern
from ...trainers.data.signals import Examples, Profile, Samples, examples_of, preparation_key, prepare
from ...trainers.data.splits import CAMPAIGN, by_campaign
from ..cluster import Dispatcher, ScoringPart, StoredModels, in_jobs
from ..config import StudyConfig, for_other_data, make_configuration
from ..console import say
from ..errors import ConfigError
from ..planning import (
    Supports,
    Target,
    check_campaigns,
    declare,
    declare_campaigns,
    targets,
    trained_declaration,
    with_campaigns,
    with_examples,
    with_later_people,
)
from ..tracking import Writer
from ..work import Scorer, Track, load_like, require_trained
from .adapting import score_adapted
from .driving import driving
from .replay import stored_dataset
from .reporting import publish_report, store_signals

# Runs of one configuration and stage, and the data sets that they lack: with True, on all windows.
Gap = tuple[list[StoredRun], tuple[tuple[Target, bool], ...]]


def unscored(snapshot: Snapshot, declaration: Declaration, at_hand: Iterable[Target]) -> list[Gap]:
    """What the declaration's members and screening runs lack. Only members are scored on all windows too."""
    screened = defaultdict(list)
    searched = set(declaration.configurations)
    for run in snapshot.trainings.values():
        of_search = (run.role, run.data) == (SCREENING, declaration.data) and run.config_hash in searched
        if of_search and run.outcome != "pruned":
            screened[run.split].append(run)
    lacking = defaultdict(list)
    for target in at_hand:
        key = target.data.key
        members = find_members(snapshot, target.fold).runs
        others = screened[target.fold.split] if target.fold in declaration.stages else ()
        for run in (*members, *others):
            if not run.has(key):
                lacking[run.run_key].append((target, False))
        for run in members if target.data.mixed else ():
            if not run.has(fmt.all_windows(key)):
                lacking[run.run_key].append((target, True))
    gaps = defaultdict(list)
    for run_key, sets in lacking.items():
        run = snapshot.trainings[run_key]
        gaps[run.config_hash, tuple(sets)].append(run)
    return [(runs, sets) for (_, sets), runs in gaps.items()]


def _examples(samples: Samples, configuration: Configuration) -> Examples:
    return examples_of(samples, prepare(samples, configuration), configuration.window)


def _examples_key(samples: Samples, configuration: Configuration) -> Hashable:
    return samples, preparation_key(configuration), configuration.window


def score_gaps(
    gaps: Sequence[Gap],
    declaration: Declaration,
    configurations: Mapping[str, Configuration],
    writer: Writer,
    dispatcher: Dispatcher,
) -> None:
    """Has the stored models scored on what they lack. `configurations` go by their hashes."""
    snapshot = writer.study.snapshot()
    ranked = any(
        wanted.measure in RANKING for claim in claims_of(declaration) for wanted in claim.requirements
    )
    work = []
    cut = cached(LRUCache(64), key=_examples_key)(_examples)

    def part(configuration: Configuration, target: Target, mixed: bool) -> ScoringPart:
        examples = cut(target.samples, configuration)
        data = target.test_set(examples, mixed)
        track = None
        if target.fold.decodes:
            track = Track.of(examples, data, configuration, declaration.config.get("protocol.background"))
        scorer = Scorer(
            examples, data, target.name, target.fold.held_out, declaration.tolerated, ranked, ranked, track
        )

        def score(answer: Predictions, run: StoredRun) -> Scoring:
            if configuration.target is not None:
                known = snapshot.kept_scoring(run.run_id, HELDOUT).about.targets
                return replace(scorer, known_targets=known).score(answer)
            if track is None:
                return scorer.score(answer)
            return scorer.score(answer, Decoder(**snapshot.scoring(run.run_id, HELDOUT).about.decoder or {}))

        return ScoringPart(examples.sequences.values, data.windows.starts, score)

    def parts(configuration: Configuration, lacking: Sequence[tuple[Target, bool]]) -> dict[str, ScoringPart]:
        return {
            fmt.all_windows(target.data.key) if mixed else target.data.key: part(configuration, target, mixed)
            for target, mixed in lacking
        }

    for runs, lacking in sorted(gaps, key=lambda gap: preparation_key(configurations[gap[0][0].config_hash])):
        configuration = configurations[runs[0].config_hash]
        fold = lacking[0][0].fold
        when_due = partial(parts, configuration, lacking)
        work += [
            StoredModels(
                writer, snapshot, configuration, len(fold.trained), when_due, fold.decodes or ranked, some
            )
            for some in in_jobs(runs)
        ]
    dispatcher.run("scoring", work)


def rescore(
    study: str | PathLike[str],
    data: str | PathLike[str],
    campaign: str | None = None,
    overrides: Sequence[str] = (),
    code: Path | None = None,
    replacing: bool = False,
) -> Study:
    """Scores the study's frozen models on later recordings, and writes its report again.

    `campaign` names recordings without a campaign column, or picks one campaign of those with it.
    `replacing` lets them take the place of other recordings that were judged under the same name.
    """
    if str(study).startswith(("http://", "https://")):
        raise ConfigError("rescore writes to the study, so give it the study's folder and no address.")
    opened = Study.open(study)
    before = trained_declaration(opened)
    if before.candidate is None:
        raise ConfigError(f"{study} has no candidate yet. Finish it with `trueshift run` first.")
    config = for_other_data(dict(before.config), Path(data), overrides, code, study=opened.folder)
    if "data.exclude" not in config.overridden:
        _refuse_excluded_people(config.data, before)
    table = _later_table(config, before, campaign)
    later = _later_campaigns(table, before, campaign)
    _refuse_swallowed_classes(before, table, later)
    snapshot = opened.snapshot()
    protocol = config.protocol
    candidate = make_configuration(before.candidate_values, config.code)
    history = list(snapshot.declarations.values())
    if not replacing:
        _refuse_taken_names(before, later, history)
    check_campaigns(later, candidate)
    campaigns = declare_campaigns(before, later, of_reading=list(lost_labels(table)))
    declaration = replace(before, accepted=protocol.accept, campaigns=campaigns)
    _refuse_renamed(before, declaration.campaigns)
    declaration = with_later_people(with_campaigns(declaration, protocol, history), protocol, later, history)
    examples = cache(lambda samples: _examples(samples, candidate))
    declaration = with_examples(declaration, targets(declaration, None, later), examples)
    supports = _supports(before, config, candidate, later, code)
    declaration = supports.declared(declaration) if supports else declaration
    gaps = unscored(snapshot, declaration, targets(declaration, None, later))
    configurations = {
        runs[0].config_hash: make_configuration(snapshot.record(runs[0].run_id).hyperparameters, config.code)
        for runs, _ in gaps
    }
    with driving(config) as (writer, dispatcher):
        if writer.study.declaration != before:
            raise ConfigError(f"{study} was changed by another driver meanwhile. Run the command again.")
        declare(writer, declaration)
        writer.board.begin(declaration)
        score_gaps(gaps, declaration, configurations, writer, dispatcher)
        if supports:
            score_adapted(declaration, supports, writer, dispatcher)
        store_signals(writer, candidate, None, later)
        publish_report(writer)
    return writer.study


def _supports(
    before: Declaration,
    config: StudyConfig,
    candidate: Configuration,
    later: dict[str, Samples],
    code: Path | None,
) -> Supports | None:
    """A person keeps the support of their first campaign, so that takes the study's own recordings."""
    if before.support is None:
        return None
    try:
        _, dataset = stored_dataset(before.config, None, code)
        require_trained(dataset.samples, before.data)
    except ConfigError as error:
        raise ConfigError(
            "The supports lie in the study's own recordings, which have moved or changed. Add the campaign "
            "to those in its config, and repeat `trueshift run`."
        ) from error
    at_hand = {**dataset.later, **later}
    for _, data in before.test_sets():
        if data.campaign is None or data.campaign in at_hand:
            continue
        for axis, groups in data.groups.items():
            newcomers = set(groups) - set(dataset.samples.groups(axis))
            if returned := [
                name for samples in later.values() for name in samples.groups(axis) if name in newcomers
            ]:
                raise ConfigError(
                    f"The support of {axis} {returned[0]} lies in campaign {data.campaign}. Give both "
                    "together."
                )
    ordered = {name: at_hand[name] for name in in_time_order(at_hand, config.protocol.campaign_order)}
    return Supports(config.protocol, replace(dataset, later=ordered), candidate)


def _refuse_excluded_people(spec: DataSpec, declaration: Declaration) -> None:
    """That somebody's first recordings were spoilt says nothing about their later ones."""
    if not spec.exclude:
        return
    left_out = people_in_paths(replace(spec, exclude=())) - people_in_paths(spec)
    if names := {person for person, campaign in left_out if campaign not in declaration.training_campaigns}:
        raise ConfigError(
            f"The study's data.exclude would leave {listed(naturally(names), 6)} out of these recordings "
            "too. Give data.exclude anew: as it was, or as data.exclude=[] to score them."
        )


def _refuse_taken_names(
    declaration: Declaration, later: dict[str, Samples], history: Sequence[Declaration]
) -> None:
    """2026/data.csv and 2027/data.csv have one name, and the second would hide the verdict on the first.

    One that was read with other channels can be known only by its labels.
    """
    for old in declaration.campaigns:
        samples = later.get(old.campaign)
        if not old.rule or samples is None or samples.fingerprint == old.fingerprint:
            continue
        then, first = first_declared(history, old.fingerprint)
        everything = np.ones(len(samples.recordings), dtype=bool)
        if then.channels == samples.channels or first.labelled != samples.labelled(everything):
            raise ConfigError(
                f'The study has a campaign "{old.campaign}" already, with other recordings or labels. '
                "Give these their own name with --campaign or in their campaign column, or add --replace "
                "if they correct it."
            )


def _refuse_swallowed_classes(declaration: Declaration, table: Table, later: Mapping[str, Samples]) -> None:
    """A class that bears a new name falls under the "*" of the study's label map, and seems unrecorded."""
    new = [label for label in table.other_labels if label not in declaration.other_labels]
    for name, samples in later.items():
        lacking = [label for label in declaration.stages[0].trained if label not in samples.classes]
        if new and lacking:
            raise ConfigError(
                f'Campaign {name} lacks the class {listed(lacking, 4)}, and "*" in data.label_map stands for '
                f"{listed(new, 4)}, which the study has not met. Give each an entry of its own."
            )


def _refuse_renamed(declaration: Declaration, campaigns: Sequence[DeclaredCampaign]) -> None:
    names = {new.campaign for new in campaigns}
    for old, new in product(declaration.campaigns, campaigns):
        same = old.content == new.content if old.content else old.stretches and old.stretches == new.stretches
        if same and old.campaign not in names:
            raise ConfigError(
                f'These recordings stand in the study already, as campaign "{old.campaign}". To score '
                f"them again, give --campaign {old.campaign}."
            )


def _later_table(config: StudyConfig, declaration: Declaration, campaign: str | None) -> Table:
    path = config.data.path
    assert path is not None
    constants = {**config.data.constants, CAMPAIGN: campaign or split_pattern(path)[0].stem}
    config = replace(config, data=replace(config.data, constants=constants))
    try:
        table = load_like(config, declaration.channels)
    except InputError as error:
        parts = Path(str(declaration.config.get("data.path"))).parts
        pattern = "/".join(dropwhile(lambda part: "{" not in part, parts))
        if not pattern or not path.is_dir():
            raise
        advice = f"If these files are named like the study's, give '{path / pattern}'."
        raise InputError(f"{error} {advice}") from error
    for concern in lost_files(table):
        raise ConfigError(concern.text)
    for note in table.notes:
        say(f"note: {note}")
    for what, count in table.counts.items():
        say(f"note: {what}: {count:,}.")
    return table


def _later_campaigns(table: Table, declaration: Declaration, campaign: str | None) -> dict[str, Samples]:
    samples = Samples.of(table)
    if declaration.population and not samples.groups(axis := declaration.population.axis):
        raise ConfigError(
            f"The verdict is over each {axis}, but {samples.source} has no such column. Name it in "
            f"data.columns.{axis}."
        )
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
    stretches = Stretches.from_text(declaration.stretches)
    for of_campaign in later.values():
        refuse_trained(of_campaign, declaration.recording_hashes, stretches)
    profile = Profile(declaration.rates, declaration.sizes)
    return {name: profile.suited(of_campaign) for name, of_campaign in later.items()}
