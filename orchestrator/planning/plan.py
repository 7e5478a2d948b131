"""The plan: the runs that a config asks for, less those that the store has. Making it writes nothing."""

import math
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

from ...analysis import LEARNING, REPEAT, Finding, Study
from ...analysis.store import Declaration, Snapshot, describe_groups, require_own
from ...trainers import Configuration, InputError, listed
from ...trainers.data.checks import (
    counting_features,
    length_by_class,
    oversampled_classes,
    people_alike,
    unreached_targets,
)
from ...trainers.recipes import trainer_for
from ..config import MOST_RUNS, StudyConfig, recordable
from ..errors import ConfigError
from ..search import DEFAULT_BUDGET, Search, open_searcher
from ..work import PlannedRun, plan_runs, prepare_fold
from .campaigns import with_campaigns
from .checks import check_campaigns, check_runs, check_windows, refuse_other_libraries, require_few_runs
from .choosers import held_out_choosers, without_choosers
from .controls import Controls
from .declaring import as_findings
from .ensembles import with_ensembles
from .later_people import with_later_people
from .opened import opened_examples
from .outline import Outline
from .scorings import targets, with_examples
from .stopping import EarlyStop
from .support import Supports, refuse_searched_adaptation, require_supportable


@dataclass(frozen=True)
class Plan:
    """An outline, set against the store as it is now."""

    outline: Outline
    snapshot: Snapshot  # empty where there is no study yet
    search: Search
    screening: Declaration  # without a candidate, and with everyone still counted

    @classmethod
    def of(cls, outline: Outline, study: Study | None) -> "Plan":
        """Refuses a study of imported runs."""
        config = outline.config
        refuse_imported(config, study)
        snapshot = study.snapshot() if study else Snapshot(None)
        history = list(snapshot.declarations.values())
        searching = partial(Search.of, outline.space, outline.design, config.protocol.measure, snapshot)
        search = searching(outline.choosing)
        if outline.choosing and _chosen_as_it_stands(search, outline.declaration, history):
            search = searching(None)
        screening = replace(
            with_campaigns(outline.declaration, config.protocol, history, outline.dataset.samples),
            choosers=search.choosing.selection if search.choosing else {},
            salt=history[-1].salt if history else secrets.randbits(63),
            configurations=tuple(search.configurations),
            choice=search.choice(ranked=False) if outline.searches else None,
        )
        return cls(outline, snapshot, search, screening)

    def declaration(self, name: str | None) -> Declaration:
        """What is to be judged: with this candidate and the key and seed of each of its members, or with None
        before there is one."""
        outline = self.outline
        dataset = outline.dataset
        protocol = outline.config.protocol
        history = list(self.snapshot.declarations.values())
        declaration = replace(self.screening, candidate=name)
        declaration = without_choosers(declaration, history, outline.searches)
        declaration = with_later_people(declaration, protocol, dataset.later, history)
        if name is None:
            return declaration
        candidate = self.search.configurations[name]
        declaration = with_ensembles(declaration, self.snapshot, protocol.rotate_repeats)
        at_hand = list(targets(declaration, dataset.samples, dataset.later))
        declaration = replace(
            declaration,
            choice=self.search.choice() if outline.searches else None,
            candidate_values=recordable(trainer_for(candidate).hyperparameters()),
            findings=(
                *declaration.findings,
                *self.of_model(candidate),
                *opened_examples(candidate.codes[0].files if candidate.codes else (), at_hand),
                *as_findings(length_by_class(dataset.samples, candidate)),
                *as_findings(oversampled_classes(dataset.examples(candidate))),
                *as_findings(unreached_targets(dataset.examples(candidate))),
                *as_findings(people_alike(dataset.examples(candidate.before_support()))),
                *Controls(self.search, name).findings,
                *self._unfit(name),
                *(() if outline.searches else held_out_choosers(declaration, history)),
            ),
        )
        declaration = with_examples(declaration, at_hand, partial(dataset.examples, candidate))
        return Supports(protocol, dataset, candidate).declared(declaration)

    @cached_property
    def foreseen(self) -> Declaration:
        """The declaration that will be judged, with its candidate if that is known already."""
        if not self.screening_runs():
            return self.declaration(self.search.best())
        if self.outline.searches:
            return self.declaration(None)
        return self.declaration(next(iter(self.search.configurations), None))

    def samples_of_search(self) -> list[Configuration]:
        """Its configurations; where they are not known yet, some draws from its space."""
        drawn = islice(self.outline.space if self.search.room() else (), DEFAULT_BUDGET)
        return [*self.search.configurations.values(), *(configuration for _, configuration in drawn)]

    def check(self) -> None:
        """Refuses now what would otherwise fail in the middle of the study."""
        outline = self.outline
        configurations = self.samples_of_search()
        require_supportable(outline.config, outline.dataset.samples, configurations)
        refuse_searched_adaptation(outline.config)
        repeats = self.screening.repeats * len(self.screening.judged)
        if repeats <= MOST_RUNS:  # more would take long even to declare
            repeats = self.repeat_runs()
        require_few_runs(self.screening_runs() + repeats, "Search less.")
        if outline.config.search.searcher:
            open_searcher(outline.config, []).ask()
        check_runs(outline.dataset, configurations, self.search.stages, outline.config.cluster)
        if configurations:
            longest = max(configurations, key=lambda configuration: configuration.window.length)
            check_campaigns(outline.dataset.later, longest)
            self._check_folds(longest)
            if self.foreseen.candidate is None:
                Supports(outline.config.protocol, outline.dataset, longest).declared(self.foreseen)

    def screening_runs(self) -> int:
        """With pruning it is an upper bound. A budget in hours counts as one more configuration."""
        search = self.search
        further = int(min(search.room(), 1 if self.outline.config.search.hours else math.inf))
        return sum(len(search.missing(name)) for name in search.configurations) + further * len(search.slots)

    def repeat_runs(self) -> int:
        """Until the screening is whole, as if the candidate will be a new one."""
        declaration = self.foreseen
        if declaration.candidate is not None:
            return len(self.repeats(declaration, 0))
        protocol = self.outline.config.protocol
        folds = {(trained.role, fold.split) for trained in declaration.trained for fold in trained.folds}
        return sum(protocol.repeats if role == REPEAT else protocol.rotate_repeats for role, _ in folds)

    def repeats(self, declaration: Declaration, number: int) -> list[PlannedRun]:
        """What the store lacks of the declaration's members. `number` is the declaration's."""
        outline = self.outline
        candidate = self.search.configurations[declaration.candidate or ""]
        runs: dict[str, PlannedRun] = {}
        for _, role, folds in declaration.trained:
            for fold in folds:
                if fold.ensemble:
                    seeds = dict(enumerate(fold.ensemble.seeds))
                    attempt = fold.ensemble.attempt if role == REPEAT else None
                    split = outline.folds[fold.split]
                    members = plan_runs(outline.dataset, candidate, split, role, number, 0, seeds, attempt)
                    runs |= {run.record.run_key: run for run in members}
        spared = {key for _, keys in self.early_stop(declaration).stopped() for key in keys}
        wanted = [run for key, run in runs.items() if key not in self.search.stored and key not in spared]
        refuse_other_libraries(self.snapshot, candidate, runs.values(), wanted)
        return sorted(wanted, key=_turn)

    def early_stop(self, declaration: Declaration) -> EarlyStop:
        """With the members that the store has. Before they are adapted to a support, nothing is certain."""
        protocol = self.outline.config.protocol
        return EarlyStop(self.snapshot, declaration, protocol.stop_early and not protocol.support)

    def of_model(self, configuration: Configuration) -> Iterator[Finding]:
        """What trying the user's own code shows."""
        dataset = self.outline.dataset
        if configuration.features.code is not None:
            yield from as_findings(counting_features(dataset.samples, dataset.sequences(configuration)))
        if not configuration.trained_codes:
            return
        task = prepare_fold(dataset, configuration, self.search.selecting).task
        trainer = trainer_for(configuration)
        if trainer.seeds_itself(task):
            yield Finding(
                "identical_members",
                f"{configuration.model.name} is the same under any seed, so all its repeats are one "
                "training. Take the fixed seed out of it: every run is given its own. A library with a "
                "default seed, such as CatBoost, needs one from np.random.randint.",
            )
        names = [Path(file.path).name for file in configuration.trained_codes[0].files if not file.module]
        if not names:
            return
        opened = listed(names, 3)
        if trainer.knows_untaught(task):
            yield Finding(
                "inherits",
                f"{configuration.model.name} reads {opened}, and can answer before it is "
                "taught. If that comes from people of this study, they judge a model that "
                "knows them. Do without it, or accept this if they were other people.",
            )
        else:
            yield Finding("note", f"The code reads {opened}, which is trusted to know no one who judges it.")

    def _unfit(self, candidate: str) -> Iterator[Finding]:
        unfit = [
            name for name in self.search.configurations if name != candidate and self.search.missing(name)
        ]
        if unfit:
            yield Finding(
                "note", f"{len(unfit)} configurations never fitted into memory, and were not considered."
            )

    def _check_folds(self, longest: Configuration) -> None:
        """Those that hold out each group in turn."""
        for fold in self.outline.folds.values():
            if fold in self.search.stages:
                continue
            try:
                check_windows(self.outline.dataset, [longest], [fold])
            except InputError as error:
                key = "population" if self.outline.config.protocol.population in fold.held_out else "rotate"
                groups = describe_groups(fold.held_out)
                raise ConfigError(f"protocol.{key} cannot hold out {groups}: {error}") from error


def _turn(run: PlannedRun) -> tuple[bool, int]:
    """People take their turns round by round, so that a failure shows early and leaves each with a score."""
    if run.record.role == REPEAT:
        return False, 0
    return run.record.role == LEARNING, 1 + (run.record.repeat or 0)


def _chosen_as_it_stands(search: Search, declaration: Declaration, history: Sequence[Declaration]) -> bool:
    """A stored study that chose without holding out a training group keeps its candidate and its figures."""
    place = (declaration.data, declaration.stages[-1].split)
    same = [old for old in history if old.candidate and (old.data, old.stages[-1].split) == place]
    if not same or same[-1].choosers:
        return False
    return not search.room() and set(same[-1].configurations) == set(search.configurations)


def refuse_imported(config: StudyConfig, study: Study | None) -> None:
    """Runs made elsewhere and runs trained here never share a study."""
    if study and any(old.imported for old in study.snapshot().declarations.values()):
        raise ConfigError(f"{config.study} holds imported runs. Choose another study folder to train in.")


def trained_declaration(study: Study, number: int | None = None) -> Declaration:
    """The latest one, or that with this number."""
    snapshot = study.snapshot()
    if number is None:
        require_own(study.folder, snapshot)
    declaration = snapshot.declaration if number is None else snapshot.declarations.get(number)
    if declaration is None:
        raise ConfigError(f'The study "{study.name}" lacks its declaration. `trueshift run` makes one.')
    if declaration.imported:
        raise ConfigError(f'The runs of "{study.name}" were imported, so it has no models and no data.')
    return declaration
