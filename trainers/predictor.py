"""The predictor: all that lies between a recording and an answer. It both scores and ships."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from .arrays import FloatArray, IntArray
from .configuration import Configuration
from .data.signals import Examples, Samples, Windows, examples_of, prepare
from .errors import UserCodeError
from .task import NO_ANSWER, Predictions, TargetScale


class Classifier(Protocol):
    """A trained, frozen model with its normalisation."""

    @property
    def target_scale(self) -> TargetScale | None:
        """Where it predicts a number."""
        ...

    def outputs(self, values: FloatArray, starts: IntArray) -> FloatArray:
        """For the windows of `values` [samples, channels] that begin at `starts`: their probabilities
        [windows, classes], or their scaled targets [windows, 1]."""
        ...


class RecordDecoder(Protocol):
    """Turns the answers on windows into activity records."""

    def records(self, examples: Examples, windows: Windows, predictions: Predictions) -> pd.DataFrame:
        """A row for each record: the number of its `recording`, and its `label`, `start` and `end`."""
        ...


@dataclass(frozen=True)
class Adjustment:
    """What a support gives a model beside its weights. It is frozen, so no later sample changes an answer."""

    centre: tuple[float, ...] = ()  # of each channel, under `train.normalisation=subject`
    scale: tuple[float, ...] = ()
    offset: float = 0.0  # is added to a target

    def normalised(self, values: FloatArray) -> FloatArray:
        """These samples [n, channels], as the model takes them from this person."""
        if not self.centre:
            return values
        return (values - np.array(self.centre, np.float32)) / np.array(self.scale, np.float32)


@dataclass(frozen=True)
class Predictor:
    """Preparation, normalisation, the model and a decoder.

    `Runner.load` makes one from a run's saved weights, and nothing else does. So every stored prediction
    comes from the form that is shipped.
    """

    configuration: Configuration
    classes: int
    classifier: Classifier | None  # None if the run diverged before its first good epoch
    decoder: RecordDecoder | None = None
    adjustment: Adjustment | None = None  # once it is adapted to a person

    def examples(self, samples: Samples) -> Examples:
        """The recordings as the model takes them. Those that hold no example are refused."""
        configuration = self.configuration.before_support() if self.adjustment else self.configuration
        examples = examples_of(samples, prepare(samples, configuration), configuration.window)
        examples.require_some()
        return examples

    def answer(self, values: FloatArray, starts: IntArray) -> Predictions:
        """Answers the windows of the prepared `values` that begin at `starts`.

        A window whose probabilities are not finite, or all 0, gets `NO_ANSWER`, and is counted.
        """
        predicted = np.full(len(starts), NO_ANSWER, dtype=np.int16)
        if self.classifier is None:
            return Predictions(predicted)
        if not len(starts):
            return Predictions(predicted, np.zeros((0, self.classes), dtype=np.float32))
        adjustment = self.adjustment or Adjustment()
        if adjustment.centre:  # the array may hold everyone else's samples too
            values = adjustment.normalised(
                values[starts.min() : starts.max() + self.configuration.window.length]
            )
            starts = starts - starts.min()
        outputs = self.classifier.outputs(values, starts)
        answered = np.isfinite(outputs).all(axis=1)
        if (target := self.classifier.target_scale) is None:
            answered &= outputs.any(axis=1)
        else:
            outputs = outputs.astype(np.float64) * target.scale + target.centre + adjustment.offset
        outputs[~answered] = 0
        predicted[answered] = outputs.argmax(axis=1)[answered]
        pooled = self.configuration.window.pool is not None
        return Predictions(predicted, outputs, int((~answered).sum()), pooled)

    def probabilities(self, values: FloatArray, starts: IntArray) -> FloatArray:
        """Those of `answer`, [windows, classes]. A window without an answer has 0 throughout.

        The contract and the probes compare models by these. So a target's answer is given as two of them,
        which tell how far it lies above and below the training side's mean.
        """
        if self.classifier is not None and self.classifier.target_scale is not None and len(starts):
            scaled = self.classifier.outputs(values, starts)
            above = 0.5 + 0.5 * scaled / (2 + np.abs(scaled))
            return np.nan_to_num(np.hstack([above, 1 - above]))
        probabilities = self.answer(values, starts).probabilities
        return np.zeros((len(starts), self.classes), np.float32) if probabilities is None else probabilities

    def records(self, examples: Examples, windows: Windows, predictions: Predictions) -> pd.DataFrame:
        """A row for each activity record in these answers: its groups, `label`, `start` and `end`."""
        assert self.decoder is not None
        records = self.decoder.records(examples, windows, predictions)
        groups = examples.samples.recordings.iloc[records["recording"]].reset_index(drop=True)
        return pd.concat([groups, records.loc[:, ["label", "start", "end"]]], axis=1)

    def probed(self, values: FloatArray, starts: IntArray) -> FloatArray:
        """The `probabilities` of made-up windows. A model may refuse some, such as a flat one."""
        with suppress(UserCodeError):
            return self.probabilities(values, starts)
        is_target = self.classifier is not None and self.classifier.target_scale is not None
        probabilities = np.zeros((len(starts), 2 if is_target else self.classes), np.float32)
        for place in range(len(starts)):
            with suppress(UserCodeError):
                probabilities[place] = self.probabilities(values, starts[place : place + 1])
        return probabilities
