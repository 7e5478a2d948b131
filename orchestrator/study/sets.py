"""Scores a staged study's stored models for prediction sets. It trains nothing and changes no scoring."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ...analysis import HELDOUT, RANDOM
from ...analysis.conformal import staged_key
from ...analysis.store import Declaration
from ...analysis.verdict import Candidate
from ...trainers import BoolArray, Configuration, IntArray
from ...trainers.data.signals import Samples, Sequences, Windows, cut_windows, prepare
from ...trainers.data.splits import Fold, UserWindows, require_apart, scored_windows
from ..cluster import Dispatcher, ScoringPart, StoredModels, in_jobs
from ..console import say
from ..planning import Plan, scored_recordings
from ..tracking import Writer
from ..work import scorer


def score_stages(plan: Plan, declaration: Declaration, writer: Writer, dispatcher: Dispatcher) -> None:
    """Adds what the candidate's models lack. `analysis.conformal.stage_sets` reads it."""
    configuration = plan.search.configurations[declaration.candidate or ""]
    candidate = Candidate(writer.study.snapshot(), declaration)
    cutter, work = _Cutter(plan, declaration, configuration), []
    for stage in plan.outline.design.stages:
        parts, by_lack = dict(cutter.parts(stage)), {}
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


@dataclass
class _Cutter:
    """The windows that each stage's models are scored on, by scoring key."""

    plan: Plan
    declaration: Declaration
    configuration: Configuration
    _later: dict[str, Sequences] = field(default_factory=dict)

    def parts(self, stage: Fold) -> Iterator[tuple[str, ScoringPart]]:
        dataset, configuration = self.plan.outline.dataset, self.configuration
        data = (dataset.samples, dataset.sequences(configuration))
        sides = dataset.partition(configuration, stage)
        heldout = self._windows(data[1], starts=sides.scored[HELDOUT].windows.starts)
        yield from self._halves(*data, heldout, stage, None, "")
        if stage.name == RANDOM:
            for other in self.plan.outline.design.stages[1:]:
                known = heldout[other.training[data[1].recording_at(heldout.starts)]]
                # A stage can borrow only the scores of a model with its own classes.
                if not self._stops(other) and len(known) and other.trained == stage.trained:
                    part = self._part(*data, known, stage, f"sets: known to {other.name}")
                    yield staged_key("known", other.split), part
            return
        if self._stops(stage):
            stopping = self._windows(data[1], starts=sides.stopping.starts)
            yield staged_key("known"), self._part(*data, stopping, stage, "sets: known")
        yield from self._campaigns(stage)

    def _campaigns(self, stage: Fold) -> Iterator[tuple[str, ScoringPart]]:
        declared, at_hand = self.declaration.stage(stage.name), self.plan.outline.dataset.later
        assert declared is not None
        for later in self.declaration.campaigns:
            if later.split == stage.split and later.present and later.campaign in at_hand:
                samples = at_hand[later.campaign]
                if later.campaign not in self._later:
                    self._later[later.campaign] = prepare(samples, self.configuration)
                sequences = self._later[later.campaign]
                windows = self._windows(sequences)
                windows = windows[
                    scored_recordings(samples, declared)[0][sequences.recording_at(windows.starts)]
                ]
                yield from self._halves(samples, sequences, windows, stage, later.key, f" {later.campaign}")

    def _stops(self, stage: Fold) -> bool:
        """Whether its models have windows of known groups that they did not train on."""
        stopping = self.plan.outline.dataset.partition(self.configuration, stage).stopping
        return self.configuration.train.stop_on == "stopping" and len(stopping) > 0

    def _windows(self, sequences: Sequences, starts: IntArray | None = None) -> Windows:
        windows = cut_windows(sequences.bounds, sequences.labels, self.configuration.window)
        return windows[(windows.labels >= 0) & (starts is None or np.isin(windows.starts, starts))]

    def _halves(
        self,
        samples: Samples,
        sequences: Sequences,
        windows: Windows,
        stage: Fold,
        key: str | None,
        name: str,
    ) -> Iterator[tuple[str, ScoringPart]]:
        length, halves = self.configuration.window.length, ()
        if len(windows):
            everyone = UserWindows.of(
                windows, length, [""], np.zeros(len(windows), int), len(samples.classes)
            )
            halves = everyone.divide(everyone.having([""]), 0.5, np.random.default_rng(stage.seed))
        if not halves or not all(half.any() for half in halves):
            say(f"note: {stage.name}{name} has too few windows to calibrate on some and test on others.")
            return
        require_apart(stage.name, [windows[half] for half in halves], length)
        for part, half in zip(("calibration", "test"), halves, strict=True):
            yield (
                staged_key(part, key),
                self._part(samples, sequences, windows[half], stage, f"sets: {part}{name}"),
            )

    def _part(
        self, samples: Samples, sequences: Sequences, windows: Windows, stage: Fold, name: str
    ) -> ScoringPart:
        recordings: BoolArray = np.isin(
            np.arange(len(samples.recordings)), sequences.recording_at(windows.starts)
        )
        data = scored_windows(
            samples, sequences, windows, recordings, stage.trained, self.configuration.window
        )
        count = scorer(samples, data, name, stage.trained, {}, None, exact=True)
        return ScoringPart(sequences.values, windows.starts, lambda answer, _: count(answer))
