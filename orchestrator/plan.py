"""The plan: the runs that a config asks for, less those that the store has. Making it writes nothing."""

import math
from dataclasses import dataclass, replace
from itertools import islice

from ..analysis import Study
from ..analysis.store.declaration import Declaration
from ..analysis.store.snapshot import Snapshot
from ..trainers.configuration import Configuration
from .campaigns import with_campaigns
from .checks import check_campaigns, check_models, check_rotations, check_windows
from .config.config import Config
from .config.sections import MOST_RUNS
from .declaring import study_declaration
from .ensembles import declare_ensemble
from .errors import ConfigError
from .material import Material
from .points import DEFAULT_BUDGET, listed_configurations
from .repeating import Repeats, rotated_stages, rotation_bundles
from .search import Search


@dataclass(frozen=True)
class Plan:
    config: Config
    material: Material
    snapshot: Snapshot | None
    search: Search
    declaration: Declaration  # without a candidate

    @classmethod
    def of(cls, config: Config, material: Material, study: Study | None) -> "Plan":
        snapshot = study.snapshot() if study else None
        history = list(snapshot.declarations.values()) if snapshot else []
        if any(old.imported for old in history):
            raise ConfigError(f"{config.study} holds imported runs. Choose another study folder to train in.")
        declaration = study_declaration(config, material, history)
        declaration = with_campaigns(declaration, config.protocol, material.later, history)
        selecting = next(stage for stage in declaration.structural if stage.name == declaration.select_on)
        search = Search.of(config, material, selecting.rule.measure if selecting.rule else "", snapshot)
        return cls(
            config,
            material,
            snapshot,
            search,
            replace(declaration, configurations=tuple(search.configurations)),
        )

    def samples_of_search(self) -> list[Configuration]:
        """Its configurations; where they are not known yet, some draws from its space."""
        drawn = listed_configurations(self.config, self.material) if self.search.room() else ()
        return [*self.search.configurations.values(), *(one for _, one in islice(drawn, DEFAULT_BUDGET))]

    def check(self) -> None:
        """Refuses now what would otherwise fail in the middle of the study."""
        if (runs := self.screening_runs() + self.repeat_runs()) > MOST_RUNS:
            raise ConfigError(
                f"The study asks for {runs:,} runs, but the limit is {MOST_RUNS:,}. Search less."
            )
        configurations = self.samples_of_search()
        check_windows(self.material, configurations)
        check_models(self.material, configurations)
        for longest in sorted(configurations, key=lambda one: one.window.length)[-1:]:
            check_campaigns(self.material.later, longest)
            check_rotations(self.material, rotated_stages(self.config.protocol, self.material), longest)

    def screening_runs(self) -> int:
        """With pruning it is an upper bound. A budget in hours counts as one more configuration."""
        search = self.search
        further = int(min(search.room(), 1 if self.config.search.hours else math.inf))
        return sum(len(search.missing(name)) for name in search.configurations) + further * len(search.stages)

    def repeat_runs(self) -> int:
        """Until the screening is whole, as if the candidate will be a new one."""
        protocol, best = self.config.protocol, self.search.best()
        if best is not None and not self.screening_runs():
            return len(self.repeats(self.with_candidate(best), 0))
        rotations = sum(1 for _ in rotated_stages(protocol, self.material)) * protocol.rotate_repeats
        return protocol.repeats * len(self.declaration.structural) + rotations

    def with_candidate(self, name: str) -> Declaration:
        candidate, base = self.search.configurations[name], self.declaration
        chosen = replace(base, candidate=name, candidate_values=candidate.hyperparameters())
        ensembles = tuple(declare_ensemble(self.snapshot, chosen, stage) for stage in base.structural)
        rotations = rotation_bundles(self.config.protocol, self.material, candidate, 0, base.salt)
        notes = [
            f"{one.stage} keeps its {len(one.run_keys)} finished repeats, "
            f"although {base.repeats} are asked for."
            for one in ensembles
            if len(one.run_keys) > base.repeats
        ]
        if unfit := [other for other in self.search.configurations if self.search.missing(other)]:
            notes.append(f"{len(unfit)} configurations never fitted into memory, and were not considered.")
        return replace(
            chosen,
            ensembles=tuple(one for one in ensembles if one.run_keys),
            rotations=tuple(record.run_key for bundle in rotations for record in bundle.records),
            notes=(*base.notes, *notes),
        )

    def repeats(self, declaration: Declaration, number: int) -> Repeats:
        candidate = self.search.configurations[declaration.candidate or ""]
        return Repeats(
            self.config.protocol, self.material, candidate, declaration, number, self.search.stored
        )
