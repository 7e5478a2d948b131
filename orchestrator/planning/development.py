"""Development: who is set aside for it, and the trainings of what is tried on them alone."""

import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, islice

import pandas as pd

from ...analysis import CONTROL, DEVELOP, Study
from ...analysis.store import Declaration, Groups, Snapshot, describe_groups
from ...trainers import Configuration, listed
from ...trainers.data.checks import content_hashes, cue_concerns, outlines, own_outlines, recordings_by_hash
from ...trainers.data.signals import Samples
from ...trainers.data.splits import ControlFold, Fold, group_fold, spread_sample
from ...trainers.recipes import trainer_for
from ..cluster import readers_for
from ..config import MOST_RUNS, ProtocolSpec, StudyConfig, recordable
from ..errors import ConfigError
from ..search import Space
from ..work import Dataset, PlannedRun, load_table, plan_runs
from .checks import check_runs, require_few_runs
from .declaring import as_findings, rows_are_windows
from .ensembles import with_members
from .opened import refuse_stale_files
from .population import declare_population, held_out_together
from .rules import neighbours_of, require_known_classes, require_known_hours, require_suited_rule, scored_for
from .support import Supports, require_supportable

_FEWEST = 2  # one to hold out, and one to train on


def development_people(protocol: ProtocolSpec, samples: Samples, snapshot: Snapshot) -> Groups:
    """Those who are never counted. A study sets them aside once, and keeps them whatever its config says."""
    if stored := snapshot.ever.developed_on:
        _require_kept(protocol, samples, stored)
        _require_same_people(samples, stored, snapshot)
        return stored
    if not protocol.develop_on:
        return {}
    _require_unscored(snapshot)
    axis = protocol.population or ""
    people = _asked_for(protocol, samples, axis)
    left = len(samples.groups(axis)) - len(people)
    if min(len(people), left) < _FEWEST:
        raise ConfigError(
            f"protocol.develop_on sets {len(people)} aside, and leaves {left} to judge. "
            f"Each takes at least {_FEWEST}."
        )
    return {axis: people}


def _require_unscored(snapshot: Snapshot) -> None:
    ever = snapshot.ever
    if ever.trainings or any(map(ever.was_reported, ever.declarations)):
        raise ConfigError(
            "protocol.develop_on is set, but this study has scored its people already. Setting some aside "
            "now could leave out those who did badly. Go on without it: each further candidate is an attempt."
        )


def _asked_for(protocol: ProtocolSpec, samples: Samples, axis: str) -> tuple[str, ...]:
    everyone = samples.groups(axis)
    if protocol.develop_share is not None:
        return spread_sample(samples, axis, round(protocol.develop_share * len(everyone)))
    if strangers := [f'"{name}"' for name in protocol.develop_on if name not in everyone]:
        raise ConfigError(
            f"protocol.develop_on names {listed(strangers)}, but {samples.source} has {listed(everyone)}. "
            "Give a list of those, or a share such as 0.25."
        )
    return tuple(name for name in everyone if name in protocol.develop_on)


def _require_kept(protocol: ProtocolSpec, samples: Samples, stored: Groups) -> None:
    ((axis, people),) = stored.items()
    opening = f"This study has set {describe_groups(stored, len(people))} aside for development"
    if protocol.population != axis:
        raise ConfigError(f"{opening}, so it needs protocol.population={axis}.")
    named = protocol.develop_on if protocol.develop_share is None else ()
    present = set(people) & set(samples.groups(axis))
    if named and set(named) not in (set(people), present):
        raise ConfigError(f"{opening}, and that is done once. protocol.develop_on names {listed(named)}.")


def _require_same_people(samples: Samples, stored: Groups, snapshot: Snapshot) -> None:
    """A recording on which ideas were tried must not stand under a name that is counted.

    Someone may withdraw, if the others' recordings show that theirs would be known again.
    """
    ((axis, people),) = stored.items()
    ideas = snapshot.ever.ideas.values()
    tried = {digest for idea in ideas for digest in idea.recording_hashes}
    marks = {mark for idea in ideas for mark in idea.outlines}
    is_counted = ~samples.having(axis, people)
    found = [marks.intersection(outlines(samples, number)) for number in range(len(is_counted))]
    in_place = {mark for own in compress(found, ~is_counted) for mark in own}
    unchanged = [number for digest, number in recordings_by_hash(samples).items() if digest in tried]
    similar = [number for number, own in enumerate(found) if own - in_place]
    moved = [number for number in (*unchanged, *similar) if is_counted[number]]
    would_be_known = bool(in_place or unchanged)
    absent = [name for name in people if name not in samples.groups(axis)]
    if absent and (moved or not would_be_known or len(people) - len(absent) < _FEWEST):
        raise ConfigError(
            f"This study has set {describe_groups(stored, len(people))} aside for development, but "
            f"{samples.source} lacks {listed(absent)}. Under another name they would be counted, so keep "
            "them in the data, under their own."
        )
    if moved:
        raise ConfigError(
            f"Ideas were tried on the recording {samples.name(moved[0])}, under another {axis}. Now it would "
            "be counted. Give the development people their earlier names, as in data.group_map."
        )


@dataclass(frozen=True)
class DevelopmentPlan:
    """The configurations to try, and a fold for each development person. It holds nobody else's data."""

    config: StudyConfig
    dataset: Dataset
    people: Groups
    configurations: Mapping[str, Configuration]  # by config hash

    @classmethod
    def of(cls, config: StudyConfig, frame: pd.DataFrame | None, study: Study | None) -> "DevelopmentPlan":
        """Reads the recordings, and drops all but the development people's."""
        if config.search.adaptive or config.search.hours:
            raise ConfigError(
                "`trueshift develop` tries a fixed list of configurations, so it takes neither search=tpe, a "
                "searcher nor search.hours. Use search=grid, or search=random with search.budget."
            )
        require_suited_rule(config)
        whole = Dataset.planned(config, load_table(config, frame, readers=readers_for(config.cluster)))
        require_known_classes(config, whole.samples)
        require_known_hours(config, whole.samples)
        people = development_people(
            config.protocol, whole.samples, study.snapshot() if study else Snapshot(None)
        )
        if not people:
            raise ConfigError(
                "Nobody is set aside for development. Set protocol.population=subject, and "
                "protocol.develop_on to a list of people or to a share such as 0.25."
            )
        ((axis, names),) = people.items()
        samples = whole.samples.only(whole.samples.having(axis, names))
        dataset = replace(whole, samples=samples, later={}, tolerated=neighbours_of(config, whole.classes))
        return cls(config, dataset, people, dict(islice(Space(config, dataset), MOST_RUNS + 1)))

    @cached_property
    def folds(self) -> Mapping[str, Fold]:
        """By split."""
        protocol = self.config.protocol
        samples = self.dataset.samples
        (axis,) = self.people
        folds = [
            scored_for(protocol, group_fold(samples, {axis: names}, {}, protocol.seed))
            for names in held_out_together(samples, protocol, (), ())
        ]
        for fold in folds:
            if len(fold.trained) < samples.fewest_classes:
                raise ConfigError(
                    f"Without {describe_groups(fold.held_out)}, the development people have only the class "
                    f"{listed(fold.trained)} to train on. Set more aside in protocol.develop_on."
                )
        return {fold.split: fold for fold in folds}

    def check(self) -> None:
        """Refuses now what would otherwise fail in a worker."""
        trainings = len(self.configurations) * len(self.folds) * self.config.protocol.rotate_repeats
        require_few_runs(trainings, "Search less.")
        require_supportable(self.config, self.dataset.samples, self.configurations.values())
        configurations = list(self.configurations.values())
        check_runs(self.dataset, configurations, list(self.folds.values()), self.config.cluster)

    def require_current(self, snapshot: Snapshot) -> None:
        """Refuses to go on if the study has set others aside, or scored anyone, since the plan was made.

        Nor may a command's files have changed since its trainings.
        """
        for name, configuration in self.configurations.items():
            if command := configuration.model.command:
                refuse_stale_files(command, snapshot, name, self.dataset.samples.fingerprint)
        stored = snapshot.ever.developed_on
        if not stored:
            _require_unscored(snapshot)
        elif stored != self.people:
            raise ConfigError(
                f"Another command has just set {describe_groups(stored)} aside for development."
            )

    def declarations(self, snapshot: Snapshot) -> Iterator[Declaration]:
        """One for each configuration. It has a population and no stages, and no verdict judges it."""
        config = self.config
        samples = self.dataset.samples
        population = declare_population(config, samples, list(self.folds.values()), ())
        first = next(iter(snapshot.ideas.values()), None)
        shared = Declaration(
            config=config.stored(),
            source=samples.source,
            data=samples.fingerprint,
            channels=samples.channels,
            recording_hashes=content_hashes(samples),
            outlines=own_outlines(samples, *self.people),
            simulated=self.dataset.simulated,
            stages=(),
            tolerated=self.dataset.tolerated,
            developed_on=self.people,
            repeats=0,
            accepted=config.protocol.accept,
            salt=first.salt if first else secrets.randbits(63),
            findings=as_findings(cue_concerns(samples, not rows_are_windows(config))),
        )
        for name, configuration in self.configurations.items():
            idea = replace(
                shared,
                configurations=(name,),
                candidate=name,
                candidate_values=recordable(trainer_for(configuration).hyperparameters()),
            )
            folds = with_members(idea, population.folds, DEVELOP, config.protocol.rotate_repeats)
            yield self.supports(name).declared(replace(idea, population=replace(population, folds=folds)))

    def supports(self, name: str) -> Supports:
        """Those of the configuration with this hash."""
        return Supports(self.config.protocol, self.dataset, self.configurations[name])

    def runs(self, idea: Declaration, number: int) -> Iterator[PlannedRun]:
        """The members of the declaration with this number, and the control that sees a command's files."""
        configuration = self.configurations[idea.candidate or ""]
        for fold in idea.population.folds if idea.population else ():
            seeds = dict(enumerate(fold.ensemble.seeds if fold.ensemble else ()))
            yield from plan_runs(
                self.dataset, configuration, self.folds[fold.split], DEVELOP, number, 0, seeds
            )
        if configuration.model.command:
            watched = ControlFold.of(next(iter(self.folds.values())), "fixed_seeds", "", 0)
            yield from plan_runs(self.dataset, configuration, watched, CONTROL, number, idea.salt)
