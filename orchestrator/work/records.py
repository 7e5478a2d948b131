"""Activity records: the decoder of a predictor, and the records of a scoring that is judged by segment F1."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
import pandas as pd

from ...analysis.segments import Decoder, checked_records, decode, records_from_labels, tune_decoder
from ...analysis.store import Scoring, record_arrays
from ...trainers import BoolArray, Configuration, FloatArray, Predictions, SequenceRules
from ...trainers.data import require_one_clock
from ...trainers.data.signals import Examples, Samples, Windows, cut_sequences, spanned, stretches
from ...trainers.data.splits import ScoredSet
from ..errors import ConfigError

_DROPOUT = 0.25  # a gap up to this share of the longer record beside it does not end an activity


@dataclass(frozen=True)
class TunedDecoder:
    """A run's decoder as its `Predictor` has it. It decodes just as a `Track` of whole recordings does."""

    settings: Decoder
    classes: Sequence[str]

    def records(self, examples: Examples, windows: Windows, predictions: Predictions) -> pd.DataFrame:
        """A row for each record, in order: the number of its `recording`, its `label`, `start` and `end`."""
        _require_continuous(examples, examples.recordings_of(windows), "Decoding activity records")
        timeline = _timeline(examples, windows)
        records = _decode_whole(timeline, predictions, self.classes, self.settings)
        return records.astype({"recording": int}).sort_values(["recording", "start"], ignore_index=True)


@dataclass(frozen=True)
class Track:
    """One data set's windows in time, and its true records. A recording goes by its row in the scoring."""

    windows: pd.DataFrame
    reference: pd.DataFrame
    seconds: FloatArray  # of each recording
    trained: Sequence[str]
    whole: bool  # or else only the stretches that its windows reach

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
        _require_continuous(examples, data.recordings, "protocol.measure=segment_f1")
        samples = examples.samples
        sequences = examples.sequences
        row = np.cumsum(data.recordings) - 1
        windows = _timeline(examples, data.windows)
        windows["recording"] = row[examples.recording(data.windows)].astype(str)
        if whole:  # as recorded: neither resampled, nor thinned by data.min_length or missing values
            samples = _labels_alone(samples.only(data.recordings), background)
            sequences = cut_sequences(samples, SequenceRules(max_gap=configuration.rules.max_gap))
            row = np.arange(row[-1] + 1)
            reached = np.ones(len(sequences.values), dtype=bool)
        else:
            reached = spanned(sequences, data.windows.starts, configuration.window).mask(
                len(sequences.values)
            )
            windows["sequence"] = stretches(sequences, reached)[data.windows.starts]

        recording = row[np.repeat(sequences.recording, np.diff(sequences.bounds))][reached]
        labels = pd.Categorical.from_codes(sequences.labels[reached], pd.Index(samples.classes))
        time = sequences.time[reached]
        stretch = stretches(sequences, reached)[reached]
        pieces = records_from_labels(labels, time, recording, stretch, stretch, background)
        reference = _across_dropouts(pieces) if whole else pieces.assign(subject="")
        steps = np.where(np.diff(stretch) == 0, np.diff(time), 0)
        seconds = np.bincount(recording[1:], steps, minlength=int(data.recordings.sum()))
        return cls(
            windows, checked_records(reference, "reference"), seconds.astype(float), data.trained, whole
        )

    def tune(self, answer: Predictions, background: str | None) -> Decoder:
        """The decoder that finds the most of these records in a run's answers."""
        probabilities = _probabilities(answer, self.trained)
        return tune_decoder(self.windows, probabilities, self.trained, self.reference, background)

    def decoded(self, scoring: Scoring, answer: Predictions, decoder: Decoder) -> Scoring:
        """The scoring with the decoder, the records that it finds, and the true ones."""
        if self.whole:
            predicted = _decode_whole(self.windows, answer, self.trained, decoder)
        else:
            predicted = decode(self.windows, _probabilities(answer, self.trained), self.trained, decoder)
        arrays = {**scoring.arrays, **record_arrays(scoring.about, predicted, self.reference, self.seconds)}
        return Scoring(replace(scoring.about, decoder=asdict(decoder)), scoring.counts, arrays)


def _labels_alone(samples: Samples, background: str | None) -> Samples:
    """A row counts if it has its values or an activity. One with neither is a gap, as for a lost packet."""
    is_finite = np.isfinite(samples.values)
    if is_finite.all():  # a changed copy would lose what the cache holds of them
        return samples
    is_activity = np.array([*(name != background for name in samples.classes), False])
    is_known = is_activity[samples.labels] | is_finite.all(axis=1)
    return replace(samples, channels=("",), values=np.where(is_known, np.float32(0), np.nan)[:, None])


def _decode_whole(
    windows: pd.DataFrame, answer: Predictions, classes: Sequence[str], decoder: Decoder
) -> pd.DataFrame:
    by_sequence = windows.assign(subject=windows["sequence"])
    return _across_dropouts(decode(by_sequence, _probabilities(answer, classes), classes, decoder))


def _across_dropouts(pieces: pd.DataFrame) -> pd.DataFrame:
    """Joins the records that a short gap in the samples has parted. Their `subject` holds their sequence."""
    pieces = pieces.sort_values(["recording", "start"])
    before = pieces.shift()
    longer = np.maximum(pieces["end"] - pieces["start"], before["end"] - before["start"])
    is_parted = (pieces["recording"] == before["recording"]) & (pieces["subject"] != before["subject"])
    is_near = pieces["start"] - before["end"] <= _DROPOUT * longer
    continues = is_parted & is_near & (pieces["label"] == before["label"])
    ends = pieces["end"].groupby((~continues).cumsum()).transform("max")
    return pieces.assign(subject="", end=ends).loc[~continues].reset_index(drop=True)


def _require_continuous(examples: Examples, recordings: BoolArray, purpose: str) -> None:
    samples = examples.samples
    if samples.time is None or examples.spec.length == 1:
        raise ConfigError(f"{purpose} needs continuous recordings: a time column, and windows.")
    for number, span in enumerate(samples.spans()):
        if recordings[number]:
            require_one_clock(samples.time[span], samples.name(number), purpose)


def _timeline(examples: Examples, windows: Windows) -> pd.DataFrame:
    """The windows as `decode` takes them. Each lasts until one sample after its last."""
    first, last = examples.times(windows)
    columns = {
        "recording": examples.recording(windows).astype(str),
        "subject": "",
        "sequence": examples.sequences.containing(windows.starts),
        "start": first,
        "end": last + (last - first) / (examples.spec.length - 1),
    }
    return pd.DataFrame(columns)


def _probabilities(answer: Predictions, classes: Sequence[str]) -> FloatArray:
    if answer.probabilities is None:  # a run without weights finds no record
        return np.zeros((len(answer.predicted), len(classes)))
    return answer.probabilities
