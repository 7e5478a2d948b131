"""Scores a staged study's stored models for prediction sets. It trains nothing and changes no scoring."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...analysis import HELDOUT, RANDOM
from ...analysis.conformal import staged_key
from ...analysis.store import Declaration
from ...analysis.verdict import Candidate
from ...trainers import Configuration
from ...trainers.data.signals import Examples, Windows
from ...trainers.data.splits import Fold, ScoredSet, UserWindows, require_apart
from ..cluster import Dispatcher, ScoringPart, StoredModels, in_jobs
from ..console import say
from ..planning import Plan, scored_recordings
from ..tracking import Writer
from ..work import Scorer


def score_stages(plan: Plan, declaration: Declaration, writer: Writer, dispatcher: Dispatcher) -> None:
    """Adds what the candidate's models lack. `analysis.conformal.stage_sets` reads it."""
    configuration = plan.search.configurations[declaration.candidate or ""]
    candidate = Candidate(writer.study.snapshot(), declaration)
    cutter = _Cutter(plan, declaration, configuration)
    work = []
    for stage in plan.outline.design.stages:
        parts = dict(cutter.parts(stage))
        by_lack = {}
        for run in candidate.models(stage.name).runs:
            if lacking := tuple(key for key in parts if not run.has(key)):
                by_lack.setdefault(lacking, []).append(run)
        for lacking, runs in by_lack.items():
            cut = partial(dict, {key: parts[key] for key in lacking})
            work += [
                StoredModels(writer, candidate.snapshot, configuration, len(stage.trained), cut, True, some)
                for some in in_jobs(runs)
            ]
    dispatcher.run("sets", work)


@dataclass(frozen=True)
class _Cutter:
    """The windows that each stage's models are scored on, by scoring key."""

    plan: Plan
    declaration: Declaration
    configuration: Configuration

    def parts(self, stage: Fold) -> Iterator[tuple[str, ScoringPart]]:
        dataset = self.plan.outline.dataset
        examples = dataset.examples(self.configuration)
        sides = dataset.partition(self.configuration, stage)
        heldout = _labelled(examples, sides.scored[HELDOUT].windows)
        yield from _halves(examples, heldout, stage, None, "")
        if stage.name == RANDOM:
            for other in self.plan.outline.design.stages[1:]:
                known = examples.within(heldout, other.training)
                # A stage can borrow only the scores of a model with its own classes.
                if not self._stops(other) and len(known) and other.trained == stage.trained:
                    part = _part(examples, known, stage, f"sets: known to {other.name}")
                    yield staged_key("known", other.split), part
            return
        if self._stops(stage):
            stopping = _labelled(examples, sides.stopping)
            yield staged_key("known"), _part(examples, stopping, stage, "sets: known")
        yield from self._campaigns(stage)

    def _campaigns(self, stage: Fold) -> Iterator[tuple[str, ScoringPart]]:
        dataset = self.plan.outline.dataset
        declared = self.declaration.stage(stage.name)
        assert declared is not None
        for later in self.declaration.campaigns:
            if later.split == stage.split and later.present and later.campaign in dataset.later:
                examples = dataset.examples(self.configuration, dataset.later[later.campaign])
                recordings, _ = scored_recordings(examples.samples, declared)
                windows = examples.within(examples.labelled, recordings)
                yield from _halves(examples, windows, stage, later.key, f" {later.campaign}")

    def _stops(self, stage: Fold) -> bool:
        """Whether its models have windows of known groups that they did not train on."""
        stopping = self.plan.outline.dataset.partition(self.configuration, stage).stopping
        return self.configuration.train.stop_on == "stopping" and len(stopping) > 0


def _labelled(examples: Examples, side: Windows) -> Windows:
    """The labelled examples of a fold's side, with the class codes of the samples."""
    return examples.labelled[np.isin(examples.labelled.starts, side.starts)]


def _halves(
    examples: Examples, windows: Windows, stage: Fold, key: str | None, name: str
) -> Iterator[tuple[str, ScoringPart]]:
    length = examples.spec.length
    halves = ()
    if len(windows):
        user = np.zeros(len(windows), int)
        classes = len(examples.samples.classes)
        everyone = UserWindows.of(windows, length, [""], user, classes, examples.units(windows))
        halves = everyone.divide(everyone.having([""]), 0.5, np.random.default_rng(stage.seed))
    if not halves or not all(half.any() for half in halves):
        say(f"note: {stage.name}{name} has too few windows to calibrate on some and test on others.")
        return
    require_apart(stage.name, [windows[half] for half in halves], length)
    for part, half in zip(("calibration", "test"), halves, strict=True):
        yield staged_key(part, key), _part(examples, windows[half], stage, f"sets: {part}{name}")


def _part(examples: Examples, windows: Windows, stage: Fold, name: str) -> ScoringPart:
    data = ScoredSet.of(examples, windows, examples.recordings_of(windows), stage.trained)
    data = replace(data, reach=replace(data.reach, missed=None))  # an example without a window gets no set
    scorer = Scorer(examples, data, name, exact=True)
    return ScoringPart(examples.sequences.values, windows.starts, lambda answer, _: scorer.score(answer))
