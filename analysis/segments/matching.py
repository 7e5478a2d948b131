"""Which predicted record matches which reference, and what is wrong with the others."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .records import RECORDING, Spans, checked_records, rounding

ERRORS = ("missed", "false", "fragmented", "merged", "shifted", "wrong_class")


@dataclass(frozen=True)
class SegmentCounts:
    """How many records matched (tp), were false (fp) and were missed (fn)."""

    tp: int
    fp: int
    fn: int

    @property
    def micro_f1(self) -> float | None:
        """None where neither side has a record."""
        total = 2 * self.tp + self.fp + self.fn
        return 2 * self.tp / total if total else None


@dataclass(frozen=True)
class _Overlaps:
    """Every pair of a predicted and a reference record that share time."""

    predicted: NDArray[np.int64]
    reference: NDArray[np.int64]
    iou: NDArray[np.float64]
    close: NDArray[np.bool_]  # the IoU is strictly above 0.5
    same_class: NDArray[np.bool_]


def count_segments(predicted: pd.DataFrame, reference: pd.DataFrame) -> SegmentCounts:
    """The counts of `score_segments` alone, at a small part of its cost."""
    sides = checked_records(predicted, "predicted"), checked_records(reference, "reference")
    return count_spans(*_as_spans(*sides))


def count_spans(predicted: Spans, reference: Spans) -> SegmentCounts:
    """The same for records that are checked and coded already."""
    tp = len(_matches(_overlaps(predicted, reference)))
    return SegmentCounts(tp, len(predicted.start) - tp, len(reference.start) - tp)


def match_records(predicted: pd.DataFrame, reference: pd.DataFrame) -> pd.DataFrame:
    """Both checked tables in one, with each record's `side` and `outcome`: `matched`, or one of ERRORS.

    A matched reference also has its `iou`, and its `start_error`, `end_error` and `duration_error`.
    """
    ours, theirs = _as_spans(predicted, reference)
    pairs = _overlaps(ours, theirs)
    chosen = _matches(pairs)
    p, r = pairs.predicted[chosen], pairs.reference[chosen]
    early, late = ours.start[p] - theirs.start[r], ours.end[p] - theirs.end[r]
    quality = pd.DataFrame(
        {
            "iou": pairs.iou[chosen],
            "start_error": abs(early),
            "end_error": abs(late),
            "duration_error": abs(late - early),
        },
        index=r,
    )
    of_predicted, of_reference = _outcomes(pairs, chosen, len(predicted), len(reference))
    sides = [
        reference.assign(side="reference", outcome=of_reference).join(quality),
        predicted.assign(side="predicted", outcome=of_predicted),
    ]
    return pd.concat(sides, ignore_index=True)


def _as_spans(predicted: pd.DataFrame, reference: pd.DataFrame) -> tuple[Spans, Spans]:
    both = pd.concat([predicted, reference], ignore_index=True)
    recording, label = both.groupby(RECORDING).ngroup().to_numpy(), pd.factorize(both["label"])[0]
    spans = Spans(recording, label, both["start"].to_numpy(), both["end"].to_numpy())
    return spans.take(np.arange(len(predicted))), spans.take(np.arange(len(predicted), len(both)))


def _overlaps(predicted: Spans, reference: Spans) -> _Overlaps:
    # NumPy orders complex numbers by real part, then imaginary: one search serves all recordings.
    order = np.lexsort((reference.start, reference.recording))
    starts = (reference.recording + 1j * reference.start)[order]
    reached = np.maximum.accumulate((reference.recording + 1j * reference.end)[order])
    first = np.searchsorted(reached, predicted.recording + 1j * predicted.start, side="right")
    sizes = np.maximum(np.searchsorted(starts, predicted.recording + 1j * predicted.end) - first, 0)
    p = np.repeat(np.arange(len(sizes)), sizes)
    r = order[first[p] + np.arange(len(p)) - (np.cumsum(sizes) - sizes)[p]]

    a, b = predicted.take(p), reference.take(r)
    shared = np.minimum(a.end, b.end) - np.maximum(a.start, b.start)
    union = np.maximum(a.end, b.end) - np.minimum(a.start, b.start)
    noise = rounding(reference.start, reference.end)
    close, real = 2 * shared - union > noise, shared > noise
    return _Overlaps(p[real], r[real], (shared / union)[real], close[real], (a.label == b.label)[real])


def _matches(pairs: _Overlaps) -> NDArray[np.int64]:
    """The best eligible pair of each reference; of equal ones, the earliest.

    References of one class do not overlap, and an eligible prediction has more than half of itself in its
    reference. So no prediction is eligible twice, and this choice is one to one and the largest possible.
    """
    eligible = np.flatnonzero(pairs.close & pairs.same_class)
    ranked = eligible[np.argsort(-pairs.iou[eligible], kind="stable")]
    return ranked[np.unique(pairs.reference[ranked], return_index=True)[1]]


def _outcomes(
    pairs: _Overlaps, chosen: NDArray[np.int64], predictions: int, references: int
) -> tuple[NDArray[np.object_], NDArray[np.object_]]:
    p, r, same = pairs.predicted, pairs.reference, pairs.same_class
    free = ~np.isin(p, p[chosen]) & ~np.isin(r, r[chosen])
    rules = {  # a later rule overrides an earlier one
        "shifted": same,
        "fragmented": same & (np.bincount(r[same], minlength=references)[r] > 1),
        "merged": same & (np.bincount(p[same], minlength=predictions)[p] > 1),
        "wrong_class": ~same & pairs.close & free,
        "matched": chosen,
    }
    of_predicted = np.full(predictions, "false", dtype=object)
    of_reference = np.full(references, "missed", dtype=object)
    for outcome, rows in rules.items():
        of_predicted[p[rows]] = of_reference[r[rows]] = outcome
    return of_predicted, of_reference
