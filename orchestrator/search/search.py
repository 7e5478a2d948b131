"""Where a search stands: the configurations that it has taken up, and what the store has of each."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice

from ...analysis import HELDOUT, SCREENING, SELECTION
from ...analysis.store import Snapshot, StoredRun
from ...trainers import Configuration
from ...trainers.data.splits import Design, Fold
from ..config import MOST_RUNS, StudyConfig
from ..work import run_key
from .adaptive import stored_point
from .points import Point, Space, most_configurations


@dataclass
class Search:
    """Where a search stands. A grid or a random search lists its configurations at once, unless its budget is
    in hours."""

    config: StudyConfig
    space: Space
    design: Design
    measure: str  # that selects
    stored: Mapping[str, StoredRun]
    choosing: Fold | None = None  # a further fold that only chooses, where there are no selection groups
    configurations: dict[str, Configuration] = field(default_factory=dict)
    points: dict[str, Point] = field(default_factory=dict)  # of TPE's stored configurations
    size: float = math.inf  # of the space, where that is known

    @classmethod
    def of(
        cls, space: Space, design: Design, measure: str, snapshot: Snapshot | None, choosing: Fold | None
    ) -> "Search":
        config = space.config
        search = cls(config, space, design, measure, snapshot.trainings if snapshot else {}, choosing)
        begun = [run for run in (snapshot.stored if snapshot else ()) if run.role in (SCREENING, SELECTION)]
        if config.search.method == "tpe":
            search._take_up(begun)
            search.size = space.size
            return search
        keys = {run.run_key for run in begun}
        for name, configuration in islice(space, MOST_RUNS + 1):
            if config.search.hours and not any(search.key(name, stage) in keys for stage in search.stages):
                return search
            search.configurations[name] = configuration
        search.size = len(search.configurations)
        return search

    @property
    def stages(self) -> tuple[Fold, ...]:
        return (*self.design.stages, *filter(None, [self.choosing]))

    @property
    def selecting(self) -> Fold:
        return self.choosing or self.design.stage(self.design.select_on)

    @property
    def scored_on(self) -> str:
        return HELDOUT if self.selecting.selecting is None else SELECTION

    def role(self, stage: Fold) -> str:
        return SELECTION if stage is self.choosing else SCREENING

    def key(self, name: str, stage: Fold) -> str:
        return run_key(name, self.design.samples.fingerprint, stage.split, self.role(stage), None, None)

    def run(self, name: str, stage: Fold) -> StoredRun | None:
        run = self.stored.get(self.key(name, stage))
        unwanted = run is not None and run.outcome == "pruned" and self.config.search.prune == "none"
        return None if unwanted else run

    def pruned(self, name: str) -> bool:
        run = self.run(name, self.selecting)
        return run is not None and run.outcome == "pruned"

    def missing(self, name: str) -> list[Fold]:
        """Whatever is not pruned is trained in every stage, so that all configurations are matched."""
        return [] if self.pruned(name) else [stage for stage in self.stages if self.run(name, stage) is None]

    def score(self, name: str) -> float | None:
        run = self.run(name, self.selecting)
        return None if run is None else run.score(self.measure, self.scored_on)

    def runs(self) -> Iterator[StoredRun]:
        return (
            run for name in self.configurations for stage in self.stages if (run := self.run(name, stage))
        )

    def seconds(self) -> float:
        return sum(run.figures.get("train_seconds", 0.0) for run in self.runs())

    def room(self, seconds: float | None = None) -> float:
        """How many more configurations it may take up, having trained for so long."""
        search = self.config.search
        if search.hours and (self.seconds() if seconds is None else seconds) >= search.hours * 3600:
            return 0
        return max(0, min(most_configurations(self.config), self.size) - len(self.configurations))

    def best(self) -> str | None:
        """Among those trained in every stage. Of equals, the first."""
        scores = {name: self.score(name) for name in self.configurations if not self.missing(name)}
        scores = {name: score for name, score in scores.items() if score is not None}
        return max(scores, key=scores.__getitem__, default=None)

    def _take_up(self, begun: list[StoredRun]) -> None:
        for run in begun:
            name = run.config_hash
            if name in self.points or all(run.run_key != self.key(name, stage) for stage in self.stages):
                continue
            point = stored_point(self.config, run)
            if point is not None and self.space.dataset.config_hash(self.space.at(point)) == name:
                self.configurations[name], self.points[name] = self.space.at(point), point
