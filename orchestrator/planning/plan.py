"""The plan: the runs that a config asks for, less those that the store has. Making it writes nothing."""

import math
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice, takewhile

from ...analysis import LEARNING, REPEAT, ROTATION, Finding, Study
from ...analysis.stats import GUARDED, Rule, assess_rows
from ...analysis.store import Declaration, DeclaredFold, Scoring, Snapshot, describe_groups, require_own
from ...analysis.verdict import certain_to_fall_short, find_members
from ...trainers import DISTRIBUTIONS, Configuration, InputError
from ...trainers.recipes import trainer_for
from ..config import MOST_RUNS, StudyConfig
from ..errors import ConfigError
from ..search import DEFAULT_BUDGET, Search, open_searcher
from ..work import PlannedRun, plan_runs, prepare_fold
from .campaigns import with_campaigns
from .checks import check_campaigns, check_runs, check_windows
from .declaring import declare_ensemble, with_members
from .outline import Outline
from .population import with_later_people, without_choosers
from .scorings import targets, with_mixed


@dataclass(frozen=True)
class Plan:
    """An outline, set against the store as it is now."""

    outline: Outline
    snapshot: Snapshot | None
    search: Search
    declaration: Declaration  # without a candidate

    @classmethod
    def of(cls, outline: Outline, study: Study | None) -> "Plan":
        config, snapshot = outline.config, study.snapshot() if study else None
        history = list(snapshot.declarations.values()) if snapshot else []
        refuse_imported(config, study)
        declaration = with_campaigns(outline.declaration, config.protocol, history)
        searching = partial(Search.of, outline.space, outline.design, config.protocol.measure, snapshot)
        search = searching(outline.choosing)
        if outline.choosing and not _chosen_as_it_stands(search, declaration, history):
            declaration = replace(declaration, choosers=outline.choosing.selection)
        elif outline.choosing:
            search = searching(None)
        salt = history[-1].salt if history else secrets.randbits(63)
        return cls(
            outline,
            snapshot,
            search,
            replace(declaration, salt=salt, configurations=tuple(search.configurations)),
        )

    def samples_of_search(self) -> list[Configuration]:
        """Its configurations; where they are not known yet, some draws from its space."""
        drawn = self.outline.space if self.search.room() else ()
        return [*self.search.configurations.values(), *(one for _, one in islice(drawn, DEFAULT_BUDGET))]

    def check(self) -> None:
        """Refuses now what would otherwise fail in the middle of the study."""
        dataset, configurations = self.outline.dataset, self.samples_of_search()
        repeats = self.declaration.repeats * len(self.declaration.judged)  # too many take long to declare
        if (
            runs := self.screening_runs() + (repeats if repeats > MOST_RUNS else self.repeat_runs())
        ) > MOST_RUNS:
            raise ConfigError(
                f"The study asks for {runs:,} runs, but the limit is {MOST_RUNS:,}. Search less."
            )
        if self.outline.config.search.searcher:
            open_searcher(self.outline.config, []).ask()
        check_runs(dataset, configurations, self.search.stages)
        for longest in sorted(configurations, key=lambda one: one.window.length)[-1:]:
            check_campaigns(dataset.later, longest)
            for fold in (one for one in self.outline.folds.values() if one not in self.search.stages):
                try:
                    check_windows(dataset, [longest], [fold])
                except InputError as error:
                    key = (
                        "population" if self.outline.config.protocol.population in fold.held_out else "rotate"
                    )
                    raise ConfigError(
                        f"protocol.{key} cannot hold out {describe_groups(fold.held_out)}: {error}"
                    ) from error

    def screening_runs(self) -> int:
        """With pruning it is an upper bound. A budget in hours counts as one more configuration."""
        search = self.search
        further = int(min(search.room(), 1 if self.outline.config.search.hours else math.inf))
        return sum(len(search.missing(name)) for name in search.configurations) + further * len(search.slots)

    def repeat_runs(self) -> int:
        """Until the screening is whole, as if the candidate will be a new one."""
        declaration, protocol = self.foreseen, self.outline.config.protocol
        if declaration.candidate is not None:
            return len(self.repeats(declaration, 0))
        folds = {(role, fold.split) for role, fold in _trained_folds(declaration) if role != REPEAT}
        return protocol.repeats * len(declaration.judged) + len(folds) * protocol.rotate_repeats

    @cached_property
    def foreseen(self) -> Declaration:
        """The declaration that will be judged, with its candidate if that is known already."""
        search = self.search
        alone = None if self.outline.searches else next(iter(search.configurations), None)
        if (best := alone if self.screening_runs() else search.best()) is not None:
            return self.with_candidate(best)
        return self._for_people(self.declaration)

    def with_candidate(self, name: str) -> Declaration:
        """The declaration with this candidate, and with the run key and seed of each of its members."""
        outline, candidate = self.outline, self.search.configurations[name]
        trainer, repeats = trainer_for(candidate), outline.config.protocol.rotate_repeats
        chosen = self._for_people(
            replace(self.declaration, candidate=name, candidate_values=trainer.hyperparameters())
        )
        ensembles = {stage.name: declare_ensemble(self.snapshot, chosen, stage) for stage in chosen.judged}
        notes = [
            f"{stage} keeps its {len(one.run_keys)} finished repeats, although {chosen.repeats} are "
            "asked for."
            for stage, one in ensembles.items()
            if len(one.run_keys) > chosen.repeats
        ]
        if unfit := [
            other for other in self.search.configurations if other != name and self.search.missing(other)
        ]:
            notes.append(f"{len(unfit)} configurations never fitted into memory, and were not considered.")
        ensembles = {stage: one for stage, one in ensembles.items() if one.run_keys}
        population = chosen.population and replace(
            chosen.population,
            folds=with_members(chosen, chosen.population.folds, ROTATION, repeats),
            thinned=with_members(chosen, chosen.population.thinned, LEARNING, repeats),
        )
        chosen = replace(
            chosen,
            stages=tuple(replace(stage, ensemble=ensembles.get(stage.name)) for stage in chosen.stages),
            rotations=with_members(chosen, chosen.rotations, ROTATION, repeats),
            population=population,
            findings=(
                *chosen.findings,
                *self.of_model(candidate),
                *(Finding("note", note) for note in notes),
            ),
        )
        return with_mixed(chosen, candidate, targets(chosen, outline.dataset.samples, outline.dataset.later))

    def of_model(self, configuration: Configuration) -> Iterator[Finding]:
        """What trying the user's own model shows."""
        if configuration.model.code is not None:
            task = prepare_fold(self.outline.dataset, configuration, self.search.selecting).task
            if trainer_for(configuration).seeds_itself(task):
                yield Finding(
                    "identical_members",
                    f"{configuration.model.name} is the same under any seed, so all its repeats are one "
                    "training. "
                    "Take the fixed seed out of it: every run is given its own.",
                )

    def _for_people(self, declaration: Declaration) -> Declaration:
        outline, history = self.outline, list(self.snapshot.declarations.values()) if self.snapshot else []
        declaration = without_choosers(declaration, history, outline.searches)
        return with_later_people(declaration, outline.config.protocol, outline.dataset.later, history)

    def repeats(self, declaration: Declaration, number: int) -> list[PlannedRun]:
        """What the store lacks of the declaration's members. `number` is the declaration's."""
        outline, runs = self.outline, {}
        candidate, ending = (
            self.search.configurations[declaration.candidate or ""],
            EarlyStop(self, declaration),
        )
        for role, fold in _trained_folds(declaration):
            if fold.ensemble:
                seeds, attempt = (
                    dict(enumerate(fold.ensemble.seeds)),
                    fold.ensemble.attempt if role == REPEAT else None,
                )
                own = plan_runs(
                    outline.dataset, candidate, outline.folds[fold.split], role, number, 0, seeds, attempt
                )
                runs |= {run.record.run_key: run for run in own}
        unwanted = {*self.search.stored, *(key for _, keys in ending.stopped() for key in keys)}
        wanted = [run for key, run in runs.items() if key not in unwanted]
        self._refuse_other_libraries(candidate, runs, wanted)
        # People take their turns round by round, so that a failure shows early and leaves each with a score.
        return sorted(
            wanted,
            key=lambda run: (
                run.record.role == LEARNING,
                (run.record.role != REPEAT) * (1 + (run.record.repeat or 0)),
            ),
        )

    def _refuse_other_libraries(
        self, candidate: Configuration, runs: Mapping[str, PlannedRun], wanted: Sequence[PlannedRun]
    ) -> None:
        """An ensemble is one model, so its members are trained with one version of what that calls."""

        def ensemble(run: PlannedRun) -> tuple[str, str]:
            return run.record.role, run.record.split if run.record.role == REPEAT else ""

        begun = {
            ensemble(run): self.search.stored[key] for key, run in runs.items() if key in self.search.stored
        }
        for member in (begun[key] for key in begun.keys() & set(map(ensemble, wanted))):
            assert self.snapshot is not None
            then = self.snapshot.record(member.run_id).environment
            for name, now in trainer_for(candidate).libraries().items():
                recorded = then.get("versions", {}).get(DISTRIBUTIONS.get(name), now)  # all that format 1 has
                if (before := then.get("libraries", {}).get(name, recorded).partition("+")[0]) != now:
                    raise ConfigError(
                        f"The repeats of {member.stage} were begun with {name} {before}, but this is {now}. "
                        f"One ensemble cannot mix them: install {before} again, or choose a new study folder."
                    )


class EarlyStop:
    """Follows a declaration's members as they finish, and tells which are no longer needed."""

    def __init__(self, plan: Plan, declaration: Declaration) -> None:
        self.declaration, self.wanted = declaration, plan.outline.config.protocol.stop_early
        self.rules: dict[str, Rule] = {}
        self.measured: dict[str, Mapping[str, float | None]] = {}
        population = declaration.population
        for fold in (*declaration.judged, *(population.folds if population else ())) if self.wanted else ():
            if fold.ensemble and fold.rule:
                self.rules |= dict.fromkeys(fold.ensemble.run_keys, fold.rule)
                members = find_members(plan.snapshot or Snapshot(None), fold)
                self.measured |= zip(
                    (run.run_key for run in members.runs), members.measured(fold.rule), strict=True
                )

    def add(self, run_key: str, scoring: Scoring) -> None:
        if rule := self.rules.get(run_key):
            self.measured[run_key] = {one.name: scoring.value(one) for one in rule.requirements}

    def stopped(self) -> Iterator[tuple[str, list[str]]]:
        """The name of each ensemble that is certain to fail, with the run keys that it still lacks."""
        for fold in self.declaration.judged if self.wanted else ():
            keys = fold.ensemble.run_keys if fold.ensemble else ()
            # Members count in index order, since collapsed runs finish first.
            first = [self.measured[key] for key in takewhile(self.measured.__contains__, keys)]
            if (
                fold.rule
                and GUARDED <= len(keys) > len(first)
                and assess_rows(fold.rule, first, len(keys)).status == "fail"
            ):
                yield fold.name, [key for key in keys if key not in self.measured]
        if self.wanted and (population := self.declaration.population):
            cleared = {key: self.rules[key].cleared_by(row) for key, row in self.measured.items()}
            if certain_to_fall_short(population, cleared):
                keys = [key for fold in population.folds if fold.ensemble for key in fold.ensemble.run_keys]
                yield (
                    f"the verdict over each {population.axis}",
                    [key for key in keys if key not in self.measured],
                )


def _trained_folds(declaration: Declaration) -> Iterator[tuple[str, DeclaredFold]]:
    """Each with the role of its runs."""
    population = declaration.population
    yield from ((REPEAT, fold) for fold in declaration.judged)
    yield from (
        (ROTATION, fold) for fold in (*declaration.rotations, *(population.folds if population else ()))
    )
    yield from ((LEARNING, fold) for fold in (population.thinned if population else ()))


def _chosen_as_it_stands(search: Search, declaration: Declaration, history: Sequence[Declaration]) -> bool:
    """A stored study that chose without holding out a training group keeps its candidate and its figures."""
    same = [
        old
        for old in history
        if old.candidate
        and (old.data, old.stages[-1].split) == (declaration.data, declaration.stages[-1].split)
    ]
    return (
        bool(same)
        and not same[-1].choosers
        and not search.room()
        and set(same[-1].configurations) == set(search.configurations)
    )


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
