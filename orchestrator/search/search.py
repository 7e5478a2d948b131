"""Where a search stands: the configurations that it has taken up, and what the store has of each."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from ...analysis import HELDOUT, SCREENING, SELECTION
from ...analysis.measures import direction
from ...analysis.store import DeclaredChoice, Snapshot, StoredRun
from ...trainers import Configuration
from ...trainers.data.splits import Design, Fold
from ..config import MOST_RUNS, StudyConfig
from ..work import run_key
from .adaptive import stored_point
from .points import Point, Space, most_configurations

_QUANTILE = 0.05  # the one that the verdict bounds
_MOST_RANKED = 20  # in a declaration
Slot = tuple[Fold, int | None]  # a stage, and which further training in it; None for the first


@dataclass
class Search:
    """Where a search stands. A grid or a random search lists its configurations at once, unless its budget is
    in hours."""

    config: StudyConfig
    space: Space
    design: Design
    measure: str  # that selects
    snapshot: Snapshot
    choosing: Fold | None = None  # a further fold that only chooses, where there are no selection groups
    configurations: dict[str, Configuration] = field(default_factory=dict)
    points: dict[str, Point] = field(default_factory=dict)  # of an adaptive search's stored configurations
    size: float = math.inf  # of the space, where that is known

    @classmethod
    def of(
        cls, space: Space, design: Design, measure: str, snapshot: Snapshot, choosing: Fold | None
    ) -> "Search":
        """As the store shows it now."""
        config = space.config
        search = cls(config, space, design, measure, snapshot, choosing)
        begun = [run for run in snapshot.stored if run.role in (SCREENING, SELECTION)]
        if config.search.adaptive:
            search._take_up(begun)
            search.size = space.size
            return search
        space.require_room(len(search.slots))
        keys = {run.run_key for run in begun}
        for name, configuration in islice(space, MOST_RUNS + 1):
            if config.search.hours and not any(search.key(name, stage) in keys for stage in search.stages):
                return search
            search.configurations[name] = configuration
        search.size = len(search.configurations)
        return search

    @property
    def stored(self) -> Mapping[str, StoredRun]:
        """The finished trainings, by run key."""
        return self.snapshot.trainings

    @property
    def stages(self) -> tuple[Fold, ...]:
        """The folds on which every configuration is trained."""
        return (*self.design.stages, *filter(None, [self.choosing]))

    @property
    def selecting(self) -> Fold:
        """The fold whose scores choose the candidate."""
        return self.choosing or self.design.stage(self.design.select_on)

    @property
    def scored_on(self) -> str:
        """The key of the scoring that chooses."""
        return HELDOUT if self.selecting.selecting is None else SELECTION

    @property
    def slots(self) -> list[Slot]:
        """The trainings of each configuration."""
        further = [(self.selecting, repeat) for repeat in range(1, self.config.search.repeats)]
        return [*((stage, None) for stage in self.stages), *further]

    def role(self, stage: Fold) -> str:
        """That of the runs on this fold."""
        return SELECTION if stage is self.choosing else SCREENING

    def key(self, name: str, stage: Fold, repeat: int | None = None) -> str:
        """The run key of a configuration's training."""
        return run_key(name, self.design.samples.fingerprint, stage.split, self.role(stage), repeat, None)

    def run(self, name: str, stage: Fold, repeat: int | None = None) -> StoredRun | None:
        """That training, if it is stored. A pruned one counts only while the search prunes."""
        run = self.stored.get(self.key(name, stage, repeat))
        unwanted = run is not None and run.outcome == "pruned" and self.config.search.prune == "none"
        return None if unwanted else run

    def pruned(self, name: str) -> bool:
        """Whether the configuration was given up."""
        run = self.run(name, self.selecting)
        return run is not None and run.outcome == "pruned"

    def missing(self, name: str) -> list[Slot]:
        """Whatever is not pruned is trained in every stage, so that all configurations are matched."""
        return [] if self.pruned(name) else [slot for slot in self.slots if self.run(name, *slot) is None]

    def scores(self, name: str) -> list[float]:
        """Those that its stored trainings have in the stage that selects."""
        runs = (self.run(name, *slot) for slot in self.slots if slot[0] is self.selecting)
        scores = (self.snapshot.score(run, self.measure, self.scored_on) for run in runs if run)
        return [score for score in scores if score is not None]

    def merit(self, scores: list[float]) -> float | None:
        """What a configuration is chosen by: a bad quantile of its scores, once they are all there.

        More is always better, so that of an error is negative.
        """
        if len(scores) != self.config.search.repeats:
            return None
        return float(np.quantile(direction(self.measure) * np.array(scores), _QUANTILE))

    def runs(self) -> Iterator[StoredRun]:
        """All its stored trainings."""
        return (run for name in self.configurations for slot in self.slots if (run := self.run(name, *slot)))

    def seconds(self) -> float:
        """Of training so far, summed over the devices."""
        return sum(run.figures.get("train_seconds", 0.0) for run in self.runs())

    def room(self, seconds: float | None = None) -> float:
        """How many more configurations it may take up, having trained for so long."""
        search = self.config.search
        if search.hours and (self.seconds() if seconds is None else seconds) >= search.hours * 3600:
            return 0
        return max(0, min(most_configurations(self.config), self.size) - len(self.configurations))

    def ranking(self) -> dict[str, float]:
        """The merit of each that is trained in every stage, the best first. Equals keep their order."""
        merits = {
            name: self.merit(self.scores(name)) for name in self.configurations if not self.missing(name)
        }
        scored = [(name, merit) for name, merit in merits.items() if merit is not None]
        return dict(sorted(scored, key=lambda item: -item[1]))

    def best(self) -> str | None:
        """The hash of the candidate, once a configuration is trained in every stage."""
        return next(iter(self.ranking()), None)

    def choice(self, ranked: bool = True) -> DeclaredChoice:
        """How it chooses, for the declaration."""
        fold = self.selecting
        leaders = list(self.ranking().items())[:_MOST_RANKED] if ranked else []
        return DeclaredChoice(
            stage=fold.name,
            split=fold.split,
            role=self.role(fold),
            key=self.scored_on,
            groups=fold.held_out if fold.selecting is None else fold.selection,
            repeats=self.config.search.repeats,
            ranking=tuple((name, direction(self.measure) * merit) for name, merit in leaders),
        )

    def _take_up(self, begun: list[StoredRun]) -> None:
        for run in begun:
            name = run.config_hash
            if name in self.points or all(run.run_key != self.key(name, stage) for stage in self.stages):
                continue
            point = stored_point(self.config, run)
            if point is not None and self.space.dataset.config_hash(self.space.at(point)) == name:
                self.configurations[name] = self.space.at(point)
                self.points[name] = point
