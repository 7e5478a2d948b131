"""Where a search stands: the configurations that it has taken up, and what the store has of each."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice

from ..analysis.store import format as fmt
from ..analysis.store.snapshot import Snapshot
from ..analysis.store.source import StoredRun
from ..trainers.configuration import Configuration
from ..trainers.data.stages import Stage
from .config.config import Config
from .config.sections import MOST_RUNS
from .identity import run_key
from .material import Material
from .points import Point, budget, listed_configurations, space_size
from .tpe import stored_point

SCREENING = "screening"


@dataclass
class Search:
    """A grid or a random search lists its configurations at once, unless its budget is in hours."""

    config: Config
    material: Material
    measure: str  # that selects
    stored: Mapping[str, StoredRun]
    configurations: dict[str, Configuration] = field(default_factory=dict)
    points: dict[str, Point] = field(default_factory=dict)  # of TPE's stored configurations
    size: float = math.inf  # of the space, where that is known

    @classmethod
    def of(cls, config: Config, material: Material, measure: str, snapshot: Snapshot | None) -> "Search":
        search = cls(config, material, measure, snapshot.trainings if snapshot else {})
        begun = [run for run in (snapshot.stored if snapshot else ()) if run.tags.get("role") == SCREENING]
        if config.search.method == "tpe":
            search._take_up(begun)
            search.size = space_size(config, material)
            return search
        keys = {run.tags["run_key"] for run in begun}
        for name, configuration in islice(listed_configurations(config, material), MOST_RUNS + 1):
            if config.search.hours and not any(search.key(name, stage) in keys for stage in search.stages):
                return search
            search.configurations[name] = configuration
        search.size = len(search.configurations)
        return search

    @property
    def stages(self) -> tuple[Stage, ...]:
        return self.material.design.stages

    @property
    def selecting(self) -> Stage:
        return self.material.design.stage(self.material.design.select_on)

    @property
    def scored_on(self) -> str:
        return fmt.HELDOUT if self.selecting.selecting is None else fmt.SELECTION

    def key(self, name: str, stage: Stage) -> str:
        return run_key(name, self.material.samples.fingerprint, stage.split, SCREENING, None, None)

    def run(self, name: str, stage: Stage) -> StoredRun | None:
        run = self.stored.get(self.key(name, stage))
        unwanted = (
            run is not None and run.tags.get("outcome") == "pruned" and self.config.search.prune == "none"
        )
        return None if unwanted else run

    def pruned(self, name: str) -> bool:
        run = self.run(name, self.selecting)
        return run is not None and run.tags.get("outcome") == "pruned"

    def missing(self, name: str) -> list[Stage]:
        """Whatever is not pruned is trained in every stage, so that all configurations are matched."""
        return [] if self.pruned(name) else [stage for stage in self.stages if self.run(name, stage) is None]

    def score(self, name: str) -> float | None:
        run = self.run(name, self.selecting)
        return None if run is None else run.metrics.get(fmt.metric_name(self.scored_on, self.measure))

    def runs(self) -> Iterator[StoredRun]:
        return (
            run for name in self.configurations for stage in self.stages if (run := self.run(name, stage))
        )

    def seconds(self) -> float:
        return sum(run.metrics.get("train_seconds", 0.0) for run in self.runs())

    def room(self, seconds: float | None = None) -> float:
        """How many more configurations it may take up, having trained for so long."""
        search = self.config.search
        if search.hours and (self.seconds() if seconds is None else seconds) >= search.hours * 3600:
            return 0
        return max(0, min(budget(self.config), self.size) - len(self.configurations))

    def best(self) -> str | None:
        """Among those trained in every stage. Of equals, the first."""
        scores = {name: self.score(name) for name in self.configurations if not self.missing(name)}
        scores = {name: score for name, score in scores.items() if score is not None}
        return max(scores, key=scores.__getitem__, default=None)

    def _take_up(self, begun: list[StoredRun]) -> None:
        for run in begun:
            name = run.tags["config_hash"]
            if name in self.points or all(
                run.tags["run_key"] != self.key(name, stage) for stage in self.stages
            ):
                continue
            point = stored_point(self.config, run)
            if point is not None and self.material.config_hash(self.config.configuration(point)) == name:
                self.configurations[name], self.points[name] = self.config.configuration(point), point
