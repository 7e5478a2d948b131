"""Scores a staged study's stored models for prediction sets. It trains nothing and changes no scoring."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...analysis import Study
from ...analysis.candidate import Candidate
from ...analysis.caveats import describe_groups
from ...analysis.conformal import least_examples, threshold
from ...analysis.conformal.answers import Answers
from ...analysis.conformal.declaration import CALIBRATION, ROLE, staged_key
from ...analysis.store import format as fmt
from ...analysis.store.declaration import Declaration
from ...analysis.store.scoring import Scoring
from ...analysis.store.source import StoredRun
from ...trainers.arrays import BoolArray, FloatArray, IntArray
from ...trainers.configuration import Configuration
from ...trainers.data.features import prepare
from ...trainers.data.partition import require_apart, scored_windows
from ...trainers.data.samples import Samples
from ...trainers.data.sequences import Sequences
from ...trainers.data.stages import Stage
from ...trainers.data.strategies import Population
from ...trainers.data.windows import Windows, cut_windows
from ...trainers.task import Predictions
from ..ageing import stored_weights
from ..bundles import scorer
from ..campaigns import scored_recordings
from ..cluster.messages import Event, Scored, ScoreJob
from ..cluster.pool import Pool
from ..dispatch import Dispatcher
from ..errors import ConfigError
from ..plan import Plan
from ..progress import say
from ..tracking.writer import Writer

_RUNS_PER_JOB = 16


@dataclass(frozen=True)
class _Part:
    values: FloatArray
    starts: IntArray
    score: Callable[[Predictions], Scoring]


def score_stages(plan: Plan, declaration: Declaration, writer: Writer, dispatcher: Dispatcher) -> None:
    """Adds what the candidate's models lack. `analysis.conformal.stage_sets` reads it."""
    configuration = plan.search.configurations[declaration.candidate or ""]
    candidate, cutter = (
        Candidate(writer.study.snapshot(), declaration),
        _Cutter(plan, declaration, configuration),
    )
    work = []
    for stage in plan.material.design.stages:
        parts, by_lack = dict(cutter.parts(stage)), {}
        for run in candidate.models(stage.name).runs:
            if lacking := tuple(key for key in parts if fmt.SCORING_TAG + key not in run.tags):
                by_lack.setdefault(lacking, []).append(run)
        for lacking, runs in by_lack.items():
            wanted = {key: parts[key] for key in lacking}
            for start in range(0, len(runs), _RUNS_PER_JOB):
                some = {run.tags["run_key"]: run for run in runs[start : start + _RUNS_PER_JOB]}
                work.append(_Scoring(writer, configuration, len(stage.trained), some, wanted))
    dispatcher.run("sets", work)


def export_threshold(study: Study, run_id: str, confidence: float) -> dict[str, Any]:
    """The threshold of one stored model, for `prediction_sets`, with what it was calibrated on."""
    record, snapshot = study.record(run_id), study.snapshot()
    run = snapshot.trainings[record.run_key]
    key = CALIBRATION if record.role == ROLE else staged_key("calibration")
    if fmt.SCORING_TAG + key not in run.tags:
        raise ConfigError(
            f"Run {run.run_id} has no calibration scores. Repeat the study's `trueshift run` command with "
            "conformal.staged=true, which scores the candidate's models and trains nothing."
        )
    scores = Answers.read(snapshot, run.run_id, key).calibration().scores[0]
    if len(scores) < (least := least_examples(confidence)):
        raise ConfigError(
            f"Confidence {confidence} needs {least} calibration windows, but the model has {len(scores)}, "
            "so every set would hold all classes. Lower the confidence, or hold out more data."
        )
    groups = f" ({describe_groups(record.held_out)})" if record.held_out else ""
    where = f"the calibration part of {record.stage}"
    return {
        "threshold": threshold(scores, confidence),
        "confidence": confidence,
        "n": len(scores),
        "calibrated_on": where
        if record.role == ROLE
        else f"half of the held-out data of {record.stage}{groups}",
    }


@dataclass
class _Cutter:
    """The windows that each stage's models are scored on, by scoring key."""

    plan: Plan
    declaration: Declaration
    configuration: Configuration
    _later: dict[str, Sequences] = field(default_factory=dict)

    def parts(self, stage: Stage) -> Iterator[tuple[str, _Part]]:
        material, configuration = self.plan.material, self.configuration
        data = (material.samples, material.sequences(configuration))
        sides = material.partition(configuration, stage)
        heldout = self._windows(data[1], starts=sides.scored[fmt.HELDOUT].windows.starts)
        yield from self._halves(*data, heldout, stage, None, "")
        if stage.name == fmt.RANDOM:
            for other in material.design.stages[1:]:
                known = heldout[other.training[_recordings(data[1], heldout)]]
                # A stage can borrow only the scores of a model with its own classes.
                if not self._stops(other) and len(known) and other.trained == stage.trained:
                    part = self._part(*data, known, stage, f"sets: known to {other.name}")
                    yield staged_key("known", other.split), part
            return
        if self._stops(stage):
            stopping = self._windows(data[1], starts=sides.stopping.starts)
            yield staged_key("known"), self._part(*data, stopping, stage, "sets: known")
        yield from self._campaigns(stage)

    def _campaigns(self, stage: Stage) -> Iterator[tuple[str, _Part]]:
        declared, at_hand = self.declaration.stage(stage.name), self.plan.material.later
        assert declared is not None
        for later in self.declaration.campaigns:
            if later.split == stage.split and later.present and later.campaign in at_hand:
                samples = at_hand[later.campaign]
                if later.campaign not in self._later:
                    self._later[later.campaign] = prepare(samples, self.configuration)
                sequences = self._later[later.campaign]
                windows = self._windows(sequences)
                windows = windows[scored_recordings(samples, declared)[0][_recordings(sequences, windows)]]
                yield from self._halves(samples, sequences, windows, stage, later.key, f" {later.campaign}")

    def _stops(self, stage: Stage) -> bool:
        """Whether its models have windows of known groups that they did not train on."""
        stopping = self.plan.material.partition(self.configuration, stage).stopping
        return self.configuration.train.stop_on == "stopping" and len(stopping) > 0

    def _windows(self, sequences: Sequences, starts: IntArray | None = None) -> Windows:
        windows = cut_windows(sequences.bounds, sequences.labels, self.configuration.window)
        return windows[(windows.labels >= 0) & (starts is None or np.isin(windows.starts, starts))]

    def _halves(
        self,
        samples: Samples,
        sequences: Sequences,
        windows: Windows,
        stage: Stage,
        key: str | None,
        name: str,
    ) -> Iterator[tuple[str, _Part]]:
        length, halves = self.configuration.window.length, ()
        if len(windows):
            everyone = Population.of(windows, length, [""], np.zeros(len(windows), int), len(samples.classes))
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
        self, samples: Samples, sequences: Sequences, windows: Windows, stage: Stage, name: str
    ) -> _Part:
        recordings: BoolArray = np.isin(np.arange(len(samples.recordings)), _recordings(sequences, windows))
        data = scored_windows(
            samples, sequences, windows, recordings, stage.trained, self.configuration.window.length
        )
        return _Part(sequences.values, windows.starts, scorer(samples, data, name, stage.trained, {}, None))


def _recordings(sequences: Sequences, windows: Windows) -> IntArray:
    return sequences.recording[sequences.containing(windows.starts)]


@dataclass(frozen=True)
class _Scoring:
    writer: Writer
    configuration: Configuration
    classes: int
    runs: Mapping[str, StoredRun]
    parts: Mapping[str, _Part]

    @property
    def keys(self) -> list[str]:
        return list(self.runs)

    @property
    def network(self) -> bool:
        return self.configuration.model.is_network

    def job(self, keys: list[str], pool: Pool) -> ScoreJob:
        weights = {
            key: stored_weights(self.writer.study.source, self.runs[key], self.network) for key in keys
        }
        data = {key: (pool.share(part.values), part.starts) for key, part in self.parts.items()}
        return ScoreJob(self.configuration, self.classes, weights, data, keep_probabilities=True)

    def handle(self, event: Event, pool: Pool) -> str | None:
        if not isinstance(event, Scored):
            return None
        scorings = {key: self.parts[key].score(answer) for key, answer in event.predictions.items()}
        self.writer.add_scorings(self.runs[event.key].run_id, scorings)
        return event.key

    def tick(self) -> None:
        return None

    def give_up(self, key: str, outcome: str | None) -> None:
        return None
