"""Window predictions into activity records, and the choice of the decoder's settings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..errors import AnalysisError
from .matching import count_spans
from .records import RECORDING, Spans, checked_records, rounding


@dataclass(frozen=True)
class Decoder:
    """The settings of `decode`. All times are seconds."""

    smoothing: float = 0.0  # the width over which probabilities are averaged
    max_gap: float = 0.0  # the longest gap between two records of one class that is joined
    min_length: float = 0.0  # shorter records are dropped
    background: str | None = None  # the class that means "no activity"

    def __post_init__(self) -> None:
        for name in ("smoothing", "max_gap", "min_length"):
            if not 0 <= getattr(self, name) < np.inf:
                raise AnalysisError(f"the decoder's {name} is {getattr(self, name)}. Give 0 or more seconds.")


def decode(
    windows: pd.DataFrame, probabilities: ArrayLike, classes: Sequence[str], decoder: Decoder
) -> pd.DataFrame:
    """Records from `windows` (recording, subject, sequence, start, end) and probabilities [windows, classes].

    Nothing is smoothed or joined across sequences, and a hole within one is bridged: give the two sides of
    a stretch that was not scored different sequence numbers.
    """
    track = _Track(windows, probabilities, classes)
    spans = _tidy(track.runs(decoder.smoothing, decoder.background), decoder.max_gap, decoder.min_length)
    label = np.array(classes, dtype=object)[spans.label]
    records = track.sequences.iloc[spans.recording].reset_index(drop=True)
    return records.assign(label=label, start=spans.start, end=spans.end)


def tune_decoder(
    windows: pd.DataFrame,
    probabilities: ArrayLike,
    classes: Sequence[str],
    reference: pd.DataFrame,
    background: str | None = None,
) -> Decoder:
    """The decoder with the best micro-F1 on this development data; of equals, the one that does least.

    The grid scales with the references' lengths, so it suits gestures and sleep stages alike.
    """
    track = _Track(windows, probabilities, classes)
    reference = checked_records(reference, "reference")
    if reference.empty:
        return Decoder(background=background)
    both = pd.concat([track.sequences, reference.loc[:, RECORDING]])
    recordings = both.groupby(RECORDING).ngroup().to_numpy()
    start, end = reference["start"].to_numpy(), reference["end"].to_numpy()
    labels = pd.Index(classes).get_indexer(reference["label"].to_numpy())
    truth = Spans(recordings[len(track.sequences) :], labels, start, end)
    short, typical = np.quantile(end - start, [0.1, 0.5])
    wide = sorted({float(f"{value:.3g}") for value in (0, short / 2, short, typical / 4, typical / 2)})
    narrow = [float(f"{value:.3g}") for value in (0, short / 4, short / 2, short)]

    scores: dict[Decoder, float] = {}
    for smoothing in wide:
        runs = track.runs(smoothing, background)
        for max_gap, min_length in product(narrow, narrow):
            decoded = _tidy(runs, max_gap, min_length)
            counts = count_spans(replace(decoded, recording=recordings[decoded.recording]), truth)
            scores[Decoder(smoothing, max_gap, min_length, background)] = counts.micro_f1 or 0.0
    return max(scores, key=scores.__getitem__)


class _Track:
    """Windows in time order. Each speaks for the time that is nearer to its centre than to any other."""

    def __init__(self, windows: pd.DataFrame, probabilities: ArrayLike, classes: Sequence[str]) -> None:
        values = np.asarray(probabilities, dtype=float)
        if values.shape != (len(windows), len(classes)):
            raise AnalysisError(
                f"the probabilities have the shape {values.shape}, "
                f"but there are {len(windows)} windows and {len(classes)} classes."
            )
        sequence = windows.groupby([*RECORDING, "sequence"]).ngroup().to_numpy()
        start, end = windows[["start", "end"]].to_numpy(dtype=float).T
        order = np.lexsort((start + end, sequence))
        self.classes = list(classes)
        self.sequence = sequence[order]
        self.centre = (start + end)[order] / 2
        first = np.diff(self.sequence, prepend=-1) != 0
        self.sequences = windows.loc[:, RECORDING].iloc[order[first]].astype("str")
        self.start = np.where(first, start[order], (np.roll(self.centre, 1) + self.centre) / 2)
        self.end = np.where(np.roll(first, -1), end[order], np.roll(self.start, -1))
        values = np.where(np.isfinite(values), values, 0)[order]
        self.sums = np.vstack([np.zeros(len(classes)), values.cumsum(axis=0)])

    def runs(self, smoothing: float, background: str | None) -> Spans:
        """Runs of one class. Their `recording` numbers the sequences."""
        place = self.sequence + 1j * self.centre  # ordered by sequence, then time
        reach = 1j * (smoothing / 2 + rounding(self.centre))
        sums = self.sums[np.searchsorted(place, place + reach, "right")]
        sums -= self.sums[np.searchsorted(place, place - reach)]
        # A diverged model gives no probabilities, which is no evidence for the first class.
        label = np.where(sums.max(axis=1) > 0, sums.argmax(axis=1), -1)
        silent = self.classes.index(background) if background in self.classes else -1
        windows = Spans(self.sequence, label, self.start, self.end)
        return _join(windows.take((label != silent) & (label >= 0)), 0)


def _tidy(runs: Spans, max_gap: float, min_length: float) -> Spans:
    """Joins twice, since dropping a flicker of another class opens a gap."""
    joined = _join(runs, max_gap)
    return _join(joined.take(joined.end - joined.start >= min_length - rounding(joined.end)), max_gap)


def _join(spans: Spans, max_gap: float) -> Spans:
    first = np.diff(spans.recording, prepend=-1) != 0
    first[1:] |= (np.diff(spans.label) != 0) | (
        spans.start[1:] - spans.end[:-1] > max_gap + rounding(spans.end)
    )
    return Spans(
        spans.recording[first], spans.label[first], spans.start[first], spans.end[np.roll(first, -1)]
    )
