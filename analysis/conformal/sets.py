"""Split conformal prediction with the score 1 − p(class), and the examples that it needs. Pure functions."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

from ..errors import AnalysisError

ALL_CLASSES = 1.0  # no score is above it
# With their titles.
MEASURES = {
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "f1": "F1",
    "coverage": "Coverage",
    "jaccard": "Jaccard",
    "set_size": "Set size",
    "empty": "Empty sets",
    "m_criterion": "M",
    "f_criterion": "F",
    "om": "OM",
    "of": "OF",
    "ou": "OU",
    "oe": "OE",
}
SHARES = ("accuracy", "sensitivity", "specificity", "f1", "coverage", "empty")  # shown as percentages
ASSURANCE = 0.95
_MISSES = (1, 2, 3, 4, 5, 10, 20, 50)


@lru_cache(maxsize=64)
def error_level(confidence: float) -> Fraction:
    """α, exactly as the confidence is written. In floats, 100 × 0.55 lies above 55, and rounds up to 56."""
    if not 0 < confidence < 1:
        raise AnalysisError(f"The confidence is {confidence}, but must be between 0 and 1, such as 0.95.")
    return 1 - Fraction(str(confidence))


@lru_cache(maxsize=4096)
def threshold_rank(n: int, confidence: float) -> int:
    """ceil((n + 1)(1 − α)), which exceeds n where there are too few calibration scores.

    >>> threshold_rank(19, 0.95), threshold_rank(18, 0.95)
    (19, 19)
    """
    return math.ceil((int(n) + 1) * (1 - error_level(confidence)))


def least_examples(confidence: float) -> int:
    """The fewest calibration scores for this confidence. With fewer, every set holds all classes."""
    return math.ceil(1 / error_level(confidence)) - 1


def threshold(scores: ArrayLike, confidence: float) -> float:
    """The calibration score of `threshold_rank`; `ALL_CLASSES` if there are too few."""
    ordered = np.sort(np.asarray(scores, dtype=np.float64))
    rank = threshold_rank(len(ordered), confidence)
    return float(ordered[rank - 1]) if rank <= len(ordered) else ALL_CLASSES


def class_scores(probabilities: ArrayLike) -> NDArray[np.float64]:
    """[windows, classes]"""
    values = np.asarray(probabilities, dtype=np.float64)
    if values.ndim != 2 or not ((values >= 0) & (values <= 1 + 1e-6)).all():
        raise AnalysisError(
            "Probabilities are a row for each window, of numbers between 0 and 1. These are not."
        )
    return 1 - values


def prediction_sets(probabilities: ArrayLike, threshold: ArrayLike) -> NDArray[np.bool_]:
    """[windows, classes]: whether each class is in the set. `threshold` is one, or one for each class.

    >>> prediction_sets([[0.75, 0.25, 0.0]], 0.75).tolist()
    [[True, True, False]]
    """
    return class_scores(probabilities) <= np.asarray(threshold, dtype=np.float64)


@dataclass(frozen=True)
class Calibration:
    """For each class, the sorted scores that it is held against: all, or if class-conditional its own."""

    scores: tuple[NDArray[np.float64], ...]

    @classmethod
    def of(cls, probabilities: ArrayLike, truth: ArrayLike, class_conditional: bool = False) -> "Calibration":
        """`truth` [windows] indexes the columns. A class past them is untrained, and left out."""
        own, codes = true_scores(probabilities, truth), np.asarray(truth)
        classes = np.shape(probabilities)[1]
        if class_conditional:
            return cls(tuple(np.sort(own[codes == code]) for code in range(classes)))
        return cls((np.sort(own[codes < classes]),) * classes)

    def thresholds(self, confidence: float) -> NDArray[np.float64]:
        """[classes]"""
        return np.array([threshold(scores, confidence) for scores in self.scores])

    def too_few(self, confidence: float) -> bool:
        """Whether some class is in every set for want of calibration scores."""
        return min(map(len, self.scores)) < least_examples(confidence)

    def sets(self, probabilities: ArrayLike, confidence: float) -> NDArray[np.bool_]:
        """[examples, classes]: whether each class is in the example's prediction set."""
        return prediction_sets(probabilities, self.thresholds(confidence))

    def p_values(self, probabilities: ArrayLike) -> NDArray[np.float64]:
        """[windows, classes]: (calibration scores at or above the class's own, plus 1) / (n + 1)."""
        columns = [
            (len(scores) - np.searchsorted(scores, column) + 1) / (len(scores) + 1)
            for scores, column in zip(self.scores, class_scores(probabilities).T, strict=True)
        ]
        return np.stack(columns, axis=1)


def true_scores(probabilities: ArrayLike, truth: ArrayLike) -> NDArray[np.float64]:
    """[windows]: the score of each one's own class; infinite for a class that was never trained."""
    scores = class_scores(probabilities)
    codes: NDArray[Any] = np.asarray(truth)
    if codes.shape != (len(scores),) or codes.dtype.kind not in "iu" or (codes < 0).any():
        raise AnalysisError(
            f"The truth must be a class's number, from 0, for each of the {len(scores)} windows."
        )
    return np.where(true_classes(codes, scores.shape[1]), scores, np.inf).min(axis=1)


def true_classes(truth: NDArray[Any], classes: int) -> NDArray[np.bool_]:
    """[windows, classes]: marks each window's own class."""
    return truth[:, None] == np.arange(classes)


def covers(sets: NDArray[np.bool_], truth: NDArray[Any]) -> NDArray[np.bool_]:
    """[windows]: whether each set holds its window's own class."""
    return np.asarray((sets & true_classes(truth, sets.shape[1])).any(axis=1))


def answer_measures(truth: NDArray[Any], predicted: NDArray[Any], classes: int) -> dict[str, float]:
    """Accuracy, sensitivity, specificity and F1, from true and predicted class numbers [windows].

    They are means over the classes that the test set holds. One that is never predicted has the F1 0.
    """
    own, answered = true_classes(truth, classes), true_classes(predicted, classes)
    here = own.any(axis=0)
    hits, truths, answers = (marks.sum(axis=0)[here] for marks in (own & answered, own, answered))
    return {
        "accuracy": float(hits.sum() / len(truth)),
        "sensitivity": float(np.mean(hits / truths)),
        "specificity": float(np.mean(1 - (answers - hits) / np.maximum(len(truth) - truths, 1))),
        "f1": float(np.mean(2 * hits / (truths + answers))),
    }


def set_measures(sets: NDArray[np.bool_], p_values: NDArray[Any], truth: NDArray[Any]) -> dict[str, float]:
    """The `MEASURES` of sets, as means over the windows. `sets` and `p_values` are [windows, classes].

    OF and OU count every wrong class, in the set or not.
    """
    own = true_classes(truth, sets.shape[1])
    size, covered, wrong = sets.sum(axis=1), covers(sets, truth), np.where(own, 0, p_values)
    excess = size - covered
    each = {
        "coverage": covered,
        "jaccard": covered / (excess + 1),
        "set_size": size,
        "empty": size == 0,
        "m_criterion": size > 1,
        "f_criterion": p_values.sum(axis=1) - p_values.max(axis=1),
        "om": excess > 0,
        "of": wrong.sum(axis=1),
        "ou": wrong.max(axis=1),
        "oe": excess,
    }
    return {name: float(np.mean(values)) for name, values in each.items()}


def tolerated_coverage(confidence: float) -> float:
    """The coverage at twice the error that this confidence allows."""
    return float(max(0, 1 - 2 * error_level(confidence)))


def assurance(n: int, confidence: float) -> float:
    """The probability that a calibration on n exchangeable examples covers at least `tolerated_coverage`.

    Its coverage follows Beta(rank, n + 1 − rank); tied scores only raise it.
    """
    return float(
        scipy.special.bdtr(min(n, threshold_rank(n, confidence) - 1), n, tolerated_coverage(confidence))
    )


def examples_needed(confidence: float) -> int:
    """The n from which on the `assurance` is 95% or more. It dips whenever one more score is let out."""
    alpha = error_level(confidence)
    dips = [math.ceil(misses / alpha) - 1 for misses in range(1, 21)]
    short = [n for n in dips if assurance(n, confidence) < ASSURANCE]
    n = max(short, default=least_examples(confidence))
    while assurance(n, confidence) < ASSURANCE:
        n += 1
    return n


def example_counts(confidence: float, most: int) -> list[int]:
    """The sizes at which the expected coverage is the confidence, and so sets are smallest."""
    counts = (math.ceil(misses / error_level(confidence)) - 1 for misses in _MISSES)
    return [n for n in counts if n <= most]


def with_examples(
    n: int, calibration: NDArray[Any], own: NDArray[Any], every: NDArray[Any], confidence: float
) -> dict[str, float]:
    """The exact means over all choices of n calibration scores, so nothing is drawn.

    All are sorted: the calibration scores, and the test windows' scores of their `own` and `every` class.
    """
    rank, spare = threshold_rank(n, confidence), len(calibration) - n
    chance = scipy.stats.betabinom.pmf(np.arange(spare + 1), spare, rank, n + 1 - rank)
    thresholds = calibration[rank - 1 : rank + spare]
    coverage = np.searchsorted(own, thresholds, side="right") / len(own)
    return {
        "coverage": float(chance @ coverage),
        "set_size": float(chance @ np.searchsorted(every, thresholds, side="right") / len(own)),
        "share_tolerated": float(chance @ (coverage >= tolerated_coverage(confidence))),
    }
