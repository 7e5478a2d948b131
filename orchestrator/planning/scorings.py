"""The data sets that a declaration's stored models are scored on after their training."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from ...analysis import HELDOUT
from ...analysis.store import Declaration, DeclaredCampaign, DeclaredFold, Groups
from ...trainers import BoolArray, Configuration
from ...trainers.data.signals import Examples, Samples, examples_of, prepare
from ...trainers.data.splits import ScoredSet, group_fold
from .campaigns import scored_recordings


@dataclass(frozen=True, eq=False)
class Target:
    """One data set for one fold's models: a later campaign, or with None the fold's own held-out data."""

    fold: DeclaredFold
    later: DeclaredCampaign | None
    samples: Samples
    recordings: BoolArray

    @property
    def part(self) -> DeclaredFold | DeclaredCampaign:
        return self.later or self.fold

    @property
    def key(self) -> str:
        return self.later.key if self.later else HELDOUT

    @property
    def groups(self) -> Groups:
        return self.later.groups if self.later else self.fold.held_out

    def test_set(self, examples: Examples, all_windows: bool) -> ScoredSet:
        """Its examples. With `all_windows`, also those that mix labels."""
        windows = examples.within(examples.answered if all_windows else examples.every, self.recordings)
        if not self.fold.decodes:
            windows = windows[windows.labels >= 0]
        return ScoredSet.of(examples, windows, self.recordings, self.fold.trained)


def targets(
    declaration: Declaration, training: Samples | None, later: Mapping[str, Samples]
) -> Iterator[Target]:
    """Those whose recordings are at hand. `training` is None where the training campaigns are not."""
    population = declaration.population
    for fold in (*declaration.judged, *(population.folds if population else ())) if training else ():
        assert training is not None
        yield Target(fold, None, training, group_fold(training, fold.held_out, fold.selection, 0).scored)
    for one in declaration.campaigns:
        if (
            (samples := later.get(one.campaign))
            and one.present
            and (fold := declaration.stage(one.trained_under))
        ):
            yield Target(fold, one, samples, scored_recordings(samples, fold)[0])
    folds = {fold.split: fold for fold in population.folds} if population else {}
    for one in population.campaigns if population else ():
        if samples := later.get(one.campaign):
            yield Target(folds[one.split], one, samples, samples.having(*next(iter(one.groups.items()))))


def with_mixed(declaration: Declaration, candidate: Configuration, found: Iterable[Target]) -> Declaration:
    """Marks the folds and campaigns where the candidate has windows that mix labels."""

    @cache
    def mixed(samples: Samples) -> BoolArray:
        several = samples.class_counts.max(axis=1, initial=0) < np.diff(samples.bounds)
        return (
            examples_of(samples, prepare(samples, candidate), candidate.window).mixed_recordings
            if several.any()
            else several
        )

    marks = {
        id(one.part): bool((mixed(one.samples) & one.recordings).any())
        for one in found
        if one.part.rule and not one.fold.decodes
    }

    def marked(parts: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(replace(part, mixed=marks.get(id(part), part.mixed)) for part in parts)

    population = declaration.population
    population = population and replace(
        population, folds=marked(population.folds), campaigns=marked(population.campaigns)
    )
    return replace(
        declaration,
        stages=marked(declaration.stages),
        campaigns=marked(declaration.campaigns),
        population=population,
    )
