"""The plan: the runs that a config asks for, less those that the store has. Making it writes nothing."""

import math
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice

from ...analysis import REPEAT, ROTATION, Study
from ...analysis.store import Declaration, DeclaredFold, Finding, Snapshot, describe_groups, require_own
from ...trainers import Configuration, InputError
from ...trainers.recipes import trainer_for
from ..config import MOST_RUNS, StudyConfig
from ..errors import ConfigError
from ..search import DEFAULT_BUDGET, Search
from ..work import PlannedRun, plan_runs
from .campaigns import with_campaigns
from .checks import check_campaigns, check_runs, check_windows
from .declaring import certain_to_fail, declare_ensemble, rotated_ensemble
from .outline import Outline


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
        search = Search.of(outline.space, outline.design, config.protocol.measure, snapshot)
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
        if (runs := self.screening_runs() + self.repeat_runs()) > MOST_RUNS:
            raise ConfigError(
                f"The study asks for {runs:,} runs, but the limit is {MOST_RUNS:,}. Search less."
            )
        check_runs(dataset, configurations, self.outline.design.stages)
        for longest in sorted(configurations, key=lambda one: one.window.length)[-1:]:
            check_campaigns(dataset.later, longest)
            for fold in self.outline.rotations:
                try:
                    check_windows(dataset, [longest], [fold])
                except InputError as error:
                    raise ConfigError(
                        f"protocol.rotate cannot hold out {describe_groups(fold.held_out)}: {error}"
                    ) from error

    def screening_runs(self) -> int:
        """With pruning it is an upper bound. A budget in hours counts as one more configuration."""
        search = self.search
        further = int(min(search.room(), 1 if self.outline.config.search.hours else math.inf))
        return sum(len(search.missing(name)) for name in search.configurations) + further * len(search.stages)

    def repeat_runs(self) -> int:
        """Until the screening is whole, as if the candidate will be a new one."""
        protocol, best = self.outline.config.protocol, self.search.best()
        if best is not None and not self.screening_runs():
            return len(self.repeats(self.with_candidate(best), 0))
        rotated = len(self.outline.rotations) * protocol.rotate_repeats
        return protocol.repeats * len(self.declaration.structural) + rotated

    def with_candidate(self, name: str) -> Declaration:
        """The declaration with this candidate, and with the run key and seed of each of its members."""
        base, values = self.declaration, trainer_for(self.search.configurations[name]).hyperparameters()
        chosen = replace(base, candidate=name, candidate_values=values)
        ensembles = {stage.name: declare_ensemble(self.snapshot, chosen, stage) for stage in base.structural}
        notes = [
            f"{stage} keeps its {len(one.run_keys)} finished repeats, although {base.repeats} are asked for."
            for stage, one in ensembles.items()
            if len(one.run_keys) > base.repeats
        ]
        if unfit := [other for other in self.search.configurations if self.search.missing(other)]:
            notes.append(f"{len(unfit)} configurations never fitted into memory, and were not considered.")
        ensembles = {stage: one for stage, one in ensembles.items() if one.run_keys}
        repeats = self.outline.config.protocol.rotate_repeats
        return replace(
            chosen,
            stages=tuple(replace(stage, ensemble=ensembles.get(stage.name)) for stage in base.stages),
            rotations=tuple(
                replace(fold, ensemble=rotated_ensemble(chosen, fold, repeats)) for fold in base.rotations
            ),
            findings=(*base.findings, *(Finding("note", note) for note in notes)),
        )

    def repeats(self, declaration: Declaration, number: int) -> list[PlannedRun]:
        """What the store lacks of the declaration's members. `number` is the declaration's."""
        outline, stored, runs = self.outline, self.search.stored, []
        candidate = self.search.configurations[declaration.candidate or ""]
        measured = {key: run.figures for key, run in stored.items()}
        for role, folds, declared in (
            (REPEAT, outline.design.stages, declaration.stages),
            (ROTATION, outline.rotations, declaration.rotations),
        ):
            for fold, one in zip(folds, declared, strict=True):
                if one.ensemble and not (role == REPEAT and self.stops(one, measured)):
                    seeds = dict(enumerate(one.ensemble.seeds))
                    attempt = one.ensemble.attempt if role == REPEAT else None
                    runs += plan_runs(outline.dataset, candidate, fold, role, number, 0, seeds, attempt)
        return [run for run in runs if run.record.run_key not in stored]

    def stops(self, fold: DeclaredFold, measured: Mapping[str, Mapping[str, float]]) -> bool:
        """Whether its ensemble ends early, given the measures of the finished runs by key."""
        return self.outline.config.protocol.stop_early and certain_to_fail(fold, measured)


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
