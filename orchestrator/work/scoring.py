"""Makes a scoring of a run's predictions on one test set. No other code assembles one."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...analysis.segments import Decoder
from ...analysis.store import Groups, ScoredData, Scoring, TargetRange, place_arrays, rounded_probabilities
from ...trainers import NO_ANSWER, IntArray, Predictions
from ...trainers.data.signals import BLOCK, Examples, Missed
from ...trainers.data.splits import ScoredSet, groups_in
from .records import Track

_MOST_GROUPS = 50  # on one axis, that each get a score of their own
_MOST_PROBABILITIES = 5_000_000


@dataclass(frozen=True, eq=False)
class Scorer:
    """Counts the predictions of any run on these examples."""

    examples: Examples
    data: ScoredSet  # some of those examples
    name: str  # of the data set: heldout, selection or a campaign
    axes: Iterable[str] = ()  # on which each group gets a score of its own
    tolerated: Groups | None = None
    exact: bool = False  # probabilities are not rounded
    ranked: bool = False  # the measures of their ranking are stored too
    track: Track | None = None  # where the answers are decoded into activity records
    known_targets: TargetRange | None = None  # of the training side, where a number is predicted

    def score(self, answer: Predictions, decoder: Decoder | None = None) -> Scoring:
        """The scoring of these predictions. With a `track`, it takes the run's `decoder`."""
        predicted, probabilities = self.examples.combined(
            self.data.windows, answer.predicted, answer.probabilities
        )
        missed = len(self.missed.rows)
        arrays = {**self._arrays, "predicted": np.pad(predicted, (0, missed), constant_values=NO_ANSWER)}
        if "target" in arrays:
            estimates = np.zeros(len(predicted)) if probabilities is None else probabilities[:, 0]
            arrays["estimate"] = np.pad(estimates, (0, missed))
        elif probabilities is not None:
            probabilities = np.pad(probabilities, ((0, missed), (0, 0)))
            arrays |= {"probabilities": probabilities} if self.exact else rounded_probabilities(probabilities)
        scoring = Scoring.count(replace(self._about, not_finite=answer.not_finite), arrays)
        if self.track is None or decoder is None:
            return scoring
        return self.track.decoded(scoring, answer, decoder)

    def perfect(self) -> Scoring:
        """The scoring of a model that is always right. It shows what the data alone lack."""
        windows = self.data.windows
        estimates = None if windows.targets is None else windows.targets[:, None]
        return self.score(
            Predictions(np.where(windows.labels < len(self.data.trained), windows.labels, 0), estimates)
        )

    @cached_property
    def missed(self) -> Missed:
        """The examples that have no window. They come last in a scoring."""
        counts = self.data.reach.missed
        is_counted = counts is not None and bool(counts.any())
        return self.examples.missed(self.data.recordings & is_counted)

    @cached_property
    def _about(self) -> ScoredData:
        data = self.data
        samples = self.examples.samples
        recordings = samples.recordings.loc[data.recordings]
        seconds = data.reach.seconds
        return ScoredData(
            scored_on=self.name,
            trained=data.trained,
            present=data.present,
            unknown=data.unknown,
            coverage=data.reach.coverage,
            recordings={str(axis): tuple(column) for axis, column in recordings.items()},
            group_classes=self._group_classes(),
            labelled=tuple(samples.class_counts[data.recordings].sum(axis=1).tolist()),
            reached=tuple(data.reach.reached[data.recordings].round(3).tolist()),
            overlapping=data.reach.overlapping,
            step_seconds=data.reach.step_seconds,
            length=None if data.reach.missed is None else self.examples.spec.length,
            seconds=() if seconds is None else tuple(seconds[data.recordings].round(3).tolist()),
            tolerated=self.tolerated,
            ranked=self.ranked,
            targets=self._target_range(),
        )

    @cached_property
    def _arrays(self) -> dict[str, Any]:
        """Those that are the same for every run. The missed examples come last, and have no place."""
        heads = self.examples.heads(self.data.windows)
        samples = self.examples.samples
        recording = samples.recording_at(self.missed.rows)
        codes = pd.Index([*self.data.trained, *self.data.unknown]).get_indexer(list(samples.classes))
        truth = codes[self.missed.labels]
        rows = np.cumsum(self.data.recordings) - 1
        start, end = (np.append(time, np.full(len(truth), np.nan)) for time in self.examples.times(heads))
        arrays = {
            "truth": np.append(heads.labels, truth).astype(np.int16),
            "recording": rows[np.append(self.examples.recording(heads), recording)].astype(np.int32),
            **place_arrays(np.append(heads.starts, np.full(len(truth), -1)), start, end),
        }
        if heads.targets is not None:
            assert self.missed.targets is not None
            arrays["target"] = np.append(heads.targets, self.missed.targets)
        return arrays

    def _target_range(self) -> TargetRange | None:
        """Where no model was trained, the test set's own stands for that of the training side."""
        targets = self._arrays.get("target")
        return None if targets is None else self.known_targets or TargetRange.of(targets)

    def _group_classes(self) -> dict[str, Groups]:
        data = self.data
        samples = self.examples.samples

        def present(axis: str, group: str) -> tuple[str, ...]:
            inventory = samples.inventory(data.recordings & samples.having(axis, [group]))
            return tuple(name for name in inventory if name in data.trained)

        axes = [axis for axis in self.axes if axis in samples.recordings and axis not in ("recording", BLOCK)]
        return {
            axis: {group: present(axis, group) for group in groups}
            for axis, groups in groups_in(samples, data.recordings, axes).items()
            if 1 < len(groups) <= _MOST_GROUPS
        }


def few_probabilities(starts: Iterable[IntArray], classes: int) -> bool:
    """Whether a run's probabilities on these sets of windows are few enough to be stored unasked."""
    return sum(map(len, starts)) * classes <= _MOST_PROBABILITIES
