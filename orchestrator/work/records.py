"""Adds activity records to a scoring, for a study whose verdict binds segment F1."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
import pandas as pd

from ...analysis.segments import Decoder, checked_records, decode, records_from_labels, tune_decoder
from ...analysis.store import Scoring, record_arrays
from ...trainers import Configuration, FloatArray, Predictions, SequenceRules
from ...trainers.data import require_one_clock
from ...trainers.data.signals import Examples, cut_sequences, samples_of, spanned, stretches
from ...trainers.data.splits import ScoredSet
from ..errors import ConfigError


@dataclass(frozen=True)
class Track:
    """One data set's windows in time, and its true records. A recording goes by its row in the scoring."""

    windows: pd.DataFrame
    reference: pd.DataFrame
    seconds: FloatArray  # of each recording
    trained: Sequence[str]

    @classmethod
    def of(
        cls,
        examples: Examples,
        data: ScoredSet,
        configuration: Configuration,
        background: str | None,
        whole: bool = True,
    ) -> "Track":
        """With `whole`, the reference has every record of the recordings, also where no window reaches."""
        samples, sequences = examples.samples, examples.sequences
        if samples.time is None or configuration.window.length == 1:
            raise ConfigError(
                "protocol.measure=segment_f1 needs continuous recordings: a time column, and windows."
            )
        for number, span in enumerate(samples.spans()):
            if data.recordings[number]:
                require_one_clock(samples.time[span], samples.name(number), "protocol.measure=segment_f1")
        row, starts, length = np.cumsum(data.recordings) - 1, data.windows.starts, configuration.window.length
        reached = spanned(sequences, starts, configuration.window)
        first, last = sequences.time[starts], sequences.time[starts + length - 1]
        windows = pd.DataFrame(
            {"recording": row[examples.recording(data.windows)].astype(str), "subject": ""}
        )
        windows["sequence"] = sequences.containing(starts) if whole else stretches(sequences, reached)[starts]
        windows["start"], windows["end"] = first, last + (last - first) / (length - 1)

        if whole:  # as recorded: neither resampled, nor thinned by data.min_length
            samples = samples.only(data.recordings)
            sequences, row = (
                cut_sequences(samples, SequenceRules(max_gap=configuration.rules.max_gap)),
                np.arange(row[-1] + 1),
            )
            reached = samples_of(sequences, np.ones(len(row), dtype=bool))
        recording = row[np.repeat(sequences.recording, np.diff(sequences.bounds))][reached]
        labels = pd.Categorical.from_codes(sequences.labels[reached], pd.Index(samples.classes))
        time, stretch = sequences.time[reached], stretches(sequences, reached)[reached]
        reference = records_from_labels(labels, time, recording, np.full(len(time), ""), stretch, background)
        steps = np.where(np.diff(stretch) == 0, np.diff(time), 0)
        seconds = np.bincount(recording[1:], steps, minlength=int(data.recordings.sum()))
        return cls(windows, checked_records(reference, "reference"), seconds.astype(float), data.trained)

    def tune(self, answer: Predictions, background: str | None) -> Decoder:
        return tune_decoder(
            self.windows, self._probabilities(answer), self.trained, self.reference, background
        )

    def decoded(self, scoring: Scoring, answer: Predictions, decoder: Decoder) -> Scoring:
        predicted = decode(self.windows, self._probabilities(answer), self.trained, decoder)
        arrays = {**scoring.arrays, **record_arrays(scoring.about, predicted, self.reference, self.seconds)}
        return Scoring(replace(scoring.about, decoder=asdict(decoder)), scoring.counts, arrays)

    def _probabilities(self, answer: Predictions) -> FloatArray:
        none = np.zeros((len(self.windows), len(self.trained)))  # a run without weights finds no record
        return none if answer.probabilities is None else answer.probabilities
