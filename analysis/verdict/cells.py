"""A cell: one ensemble, one test set and the rule for it. And the members that the store has of it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..stats import Requirement, Rule
from ..store import (
    KNOWN_MEASURES,
    Counts,
    DeclaredFold,
    DeclaredSet,
    Groups,
    Scoring,
    Snapshot,
    StoredRun,
    Unheld,
    describe_groups,
    figure_for,
)
from ..tables import HELDOUT

Figures = dict[str, float | None]  # one training's, by the names of the requirements
Part = tuple[str, str] | None  # of a cell: an axis and one of its groups, or the whole


@dataclass(frozen=True, kw_only=True)
class Cell:
    """What one ensemble must reach on one test set, or on one person's part of it."""

    fold: DeclaredFold  # whose ensemble it judges
    data: DeclaredSet
    key: str  # of its scorings
    name: str
    groups: Groups  # those that it scores
    rule: Rule
    present: tuple[str, ...]
    unknown: tuple[str, ...]
    recordings: int | None
    labelled: Counts
    usable: Counts  # by the hash of each of its recordings, in the training campaigns
    label: str | None = None  # where each class of a person is judged by itself

    @classmethod
    def whole(cls, fold: DeclaredFold, data: DeclaredSet, rule: Rule, name: str | None = None) -> "Cell":
        """The cell of all of a test set."""
        return cls(
            fold=fold,
            data=data,
            key=data.key,
            name=describe_groups(data.groups, 4) if name is None else name,
            groups=data.groups,
            rule=rule,
            present=data.present,
            unknown=data.unknown,
            recordings=data.recordings,
            labelled=data.labelled,
            usable=fold.usable if data is fold else {},
        )

    @property
    def classes(self) -> tuple[str, ...]:
        """All that its data have, trained or not."""
        return (*self.present, *self.unknown)

    @property
    def run_keys(self) -> tuple[str, ...]:
        """Of its ensemble's members, in their declared order. There are none before there is a candidate."""
        return self.fold.ensemble.run_keys if self.fold.ensemble else ()

    @property
    def is_whole(self) -> bool:
        """Whether it is about all of its scorings, so that their stored metrics are its figures."""
        return self.groups == self.data.groups and not self._is_one_class_of_several

    def narrowed(self, scoring: Scoring) -> Scoring:
        """Its part of a member's scoring."""
        if self.groups != self.data.groups:
            ((axis, (group,)),) = self.groups.items()
            scoring = scoring.only(axis, group, self.present)
        if self.label is not None and self._is_one_class_of_several:
            scoring = scoring.of_class(self.label)
        return scoring

    @property
    def parts(self) -> list[Part]:
        """Those that its rule judges."""
        return list(dict.fromkeys(wanted.group for wanted in self.rule.requirements))

    def unheld(self, part: Part = None) -> Unheld:
        """What no example holds of its data, or of one of its groups."""
        data = self.data
        if self.groups != data.groups:
            ((axis, (group,)),) = self.groups.items()
            part = (axis, group)
        if part is None or data.windowless is None:
            return Unheld(
                events=data.events, unscored_events=data.unscored_events, windowless=data.windowless
            )
        return data.unheld.get(part[0], {}).get(part[1], Unheld())

    def figures(self, scoring: Scoring) -> Figures:
        """Those of a member's scoring that the rule asks for."""
        narrowed = self.narrowed(scoring)
        return {wanted.name: figure_for(wanted, [narrowed]) for wanted in self.rule.requirements}

    @property
    def _is_one_class_of_several(self) -> bool:
        return self.label is not None and len(self.data.present) + len(self.data.unknown) > 1


@dataclass(frozen=True, kw_only=True)
class CellResult:
    """A cell's trainings against its rule. Over people, those that held one person out."""

    name: str
    label: str | None  # where each class of a person is judged by itself
    planned: int
    scores: tuple[float, ...]
    cleared: tuple[bool, ...]  # whether each met the whole rule
    threshold: float | None
    lower_is_better: bool = False
    classes: tuple[str, ...] = ()  # over people: those that its data have
    missed_on: tuple[str, ...]  # the parts of the rule that some training missed
    run_ids: tuple[str, ...] = field(repr=False)

    @property
    def title(self) -> str:
        """Its name, and its class where that is judged by itself."""
        return self.name if self.label is None else f"{self.name} ({self.label})"

    @property
    def share(self) -> float:
        """Of its trainings, those that cleared the rule."""
        return sum(self.cleared) / max(1, len(self.cleared))

    @property
    def median(self) -> float:
        """Of its scores; NaN without any."""
        return float(np.median(self.scores)) if self.scores else np.nan

    @property
    def merit(self) -> float:
        """Its median, turned so that more is better."""
        return -self.median if self.lower_is_better else self.median

    @property
    def worst(self) -> float | None:
        """Of its scores."""
        return (max if self.lower_is_better else min)(self.scores, default=None)

    @property
    def median_run(self) -> str:
        """The id of the training with the lower median score."""
        return self.run_ids[int(np.argsort(self.scores, kind="stable")[(len(self.scores) - 1) // 2])]


@dataclass(frozen=True)
class Members:
    """Those of a declared ensemble that the store has, as scored on one test set."""

    snapshot: Snapshot
    key: str  # of the scoring
    planned: int
    runs: tuple[StoredRun, ...]  # in index order
    cell: Cell | None = None  # it may be about only a part of each scoring

    @classmethod
    def of(cls, snapshot: Snapshot, cell: Cell) -> "Members":
        """The members of this cell."""
        return replace(find_members(snapshot, cell.fold, cell.key), cell=cell)

    def on(self, key: str) -> "Members":
        """Those of them that also have this scoring, as scored there."""
        return replace(self, key=key, runs=tuple(run for run in self.runs if run.has(key)))

    def having(self, measure: str) -> "Members":
        """Those that have a figure for this measure."""
        runs = tuple(run for run in self.runs if self.figure(run, Requirement(measure, 0)) is not None)
        return self if len(runs) == len(self.runs) else replace(self, runs=runs)

    def values(self, measure: str) -> list[float]:
        """Each member's figure. It is empty unless every one has the measure."""
        values = [self.figure(run, Requirement(measure, 0)) for run in self.runs]
        known = [value for value in values if value is not None]
        return known if len(known) == len(values) else []

    def median(self, measure: str) -> StoredRun | None:
        """The member with the lower median score."""
        ordered = sorted(self.runs, key=lambda run: self.figure(run, Requirement(measure, 0)) or 0)
        return ordered[(len(ordered) - 1) // 2] if ordered else None

    def measured(self, rule: Rule) -> list[Figures]:
        """Each member's figures for the rule."""
        return [{wanted.name: self.figure(run, wanted) for wanted in rule.requirements} for run in self.runs]

    def figure(self, run: StoredRun, wanted: Requirement) -> float | None:
        """A member's metric, where that is the figure. Any other comes from its predictions."""
        whole = self.cell is None or self.cell.is_whole
        if whole and wanted.name == wanted.measure and KNOWN_MEASURES[wanted.measure].is_metric:
            return run.score(wanted.measure, self.key)
        if (run.run_id, wanted.name) not in self._derived:
            self._derived[run.run_id, wanted.name] = figure_for(wanted, [self.scoring(run)])
        return self._derived[run.run_id, wanted.name]

    def scoring(self, run: StoredRun) -> Scoring:
        """A member's scoring, or the cell's part of it."""
        if run.run_id not in self._scorings:
            scoring = _with_overlap(self.snapshot, run, self.snapshot.kept_scoring(run.run_id, self.key))
            if self.cell is None or self.cell.is_whole:
                return scoring
            self._scorings[run.run_id] = self.cell.narrowed(scoring)
        return self._scorings[run.run_id]

    @cached_property
    def summaries(self) -> list[dict[str, Any]]:
        """What each member's tag says of its scoring."""
        return [run.summary(self.key) for run in self.runs]

    @property
    def coverage(self) -> float | None:
        """The share of the labelled samples that the scored windows hold."""
        return self.summaries[0].get("coverage") if self.runs else None

    @property
    def group_medians(self) -> dict[str, dict[str, float]]:
        """By axis and group: the median precision or mae of each held-out group alone."""
        trainings = [summary["groups"] for summary in self.summaries if "groups" in summary]
        return {
            axis: {group: float(np.median([scores[axis][group] for scores in trainings])) for group in groups}
            for axis, groups in (trainings[0] if trainings else {}).items()
        }

    @cached_property
    def _derived(self) -> dict[tuple[str, str], float | None]:
        return {}

    @cached_property
    def _scorings(self) -> dict[str, Scoring]:
        return {}


def find_members(snapshot: Snapshot, fold: DeclaredFold | None, key: str = HELDOUT) -> Members:
    """A member is a whole run with a declared run key and that member's declared seed."""
    if fold is None or fold.ensemble is None:
        return Members(snapshot, key, 0, ())
    runs = []
    for run_key, seed in dict(zip(fold.ensemble.run_keys, fold.ensemble.seeds, strict=True)).items():
        run = snapshot.trainings.get(run_key)
        if run is not None and run.has(key) and seed in (None, run.seed):
            runs.append(run)
    return Members(snapshot, key, len(fold.ensemble.run_keys), tuple(runs))


def _with_overlap(snapshot: Snapshot, run: StoredRun, scoring: Scoring) -> Scoring:
    """One of format 1 does not say how its windows lie, so that is taken from the run and its data."""
    if scoring.about.overlapping is not None:
        return scoring
    values = run.hyperparameters
    length = values.get("window.length", 1)
    step = values.get("window.step", 1)
    rates = [rate for old in snapshot.declarations.values() if old.data == run.data for rate in old.rates]
    rate = values.get("data.rate") or max(rates, default=None)
    about = replace(scoring.about, overlapping=-(-length // step), step_seconds=rate and step / rate)
    return replace(scoring, about=about)
