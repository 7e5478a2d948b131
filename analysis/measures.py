"""The arithmetic of the measures: of a confusion matrix, of a ranking by probability, and of errors."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from .errors import AnalysisError

MEASURES = (
    "precision_macro",
    "precision_present",
    "recall_macro",
    "f1_macro",
    "accuracy",
    "oops",
    "precision_neighbour",
    "unknown_share",
)
RANKING = ("auroc", "average_precision")
ERRORS = ("mae", "rmse", "bias")  # of a predicted number, in its units


def direction(measure: str) -> int:
    """1 where a higher score is better, and -1 for an error."""
    return -1 if measure in ERRORS else 1


def measures(
    confusion: ArrayLike | pd.DataFrame,
    present: Collection[Any] | None = None,
    tolerated: Mapping[Any, Collection[Any]] | None = None,
    unanswered: ArrayLike = 0,
) -> dict[str, Any]:
    """The measures by name. Rows are true classes, and columns the trained ones.

    A frame is aligned by its labels. In an array, classes are numbers, and rows past the last column are
    classes that were never trained. `present` names or masks the trained classes that the scored data
    hold; by default, those with a window. `tolerated` maps a class to its neighbours; without it,
    `precision_neighbour` is None. A matrix without any answer scores 0, and its `oops` is 1.
    `unanswered` counts, for each trained class, the examples that got no answer. They are misses.

    >>> measures([[3, 1], [0, 4]])["precision_macro"]
    0.9
    """
    counts, classes = _aligned(confusion)
    trained = len(classes)
    hits = np.diag(counts)
    answers = counts.sum(axis=0)
    truths = counts.sum(axis=1)[:trained] + np.asarray(unanswered)
    here = _present_mask(present, classes, truths)
    precision, total = _ratio(hits, answers), counts.sum()
    neighbour = None
    if tolerated is not None:
        neighbour = _mean(
            _ratio((counts[:trained] * _tolerance(classes, tolerated)).sum(axis=0), answers)[here]
        )
    return {
        "precision_macro": _mean(precision),
        "precision_present": _mean(precision[here]),
        "recall_macro": _mean(_ratio(hits, truths)[here]),
        "f1_macro": _mean(_ratio(2 * hits, answers + truths)[here]),
        "accuracy": float(hits.sum() / truths.sum()) if truths.any() else 0.0,
        "oops": float(answers[~here].sum() / total) if total else 1.0,
        "precision_neighbour": neighbour,
        "unknown_share": float(counts[trained:].sum() / total) if total else 0.0,
    }


def ranking_measures(chances: NDArray[Any], positive: NDArray[np.bool_]) -> dict[str, float]:
    """`auroc` and `average_precision` of one class against the rest. It takes examples of both.

    `chances` [n] are the model's probabilities of that class, and `positive` [n] says which examples have it.

    >>> ranking_measures(np.array([0.1, 0.4, 0.35, 0.8]), np.array([False, False, True, True]))["auroc"]
    0.75
    """
    _, level = np.unique(-chances, return_inverse=True)  # the surest first; equal chances stand together
    hits = np.bincount(level, positive)
    false = np.bincount(level, ~positive)
    found = hits.cumsum()
    ranked_above = (false * (found - hits / 2)).sum()
    precision = found / (found + false.cumsum())
    return {
        "auroc": float(ranked_above / (hits.sum() * false.sum())),
        "average_precision": float((hits * precision).sum() / hits.sum()),
    }


def error_measures(errors: NDArray[Any], answered: NDArray[np.bool_]) -> dict[str, float]:
    """`mae`, `rmse` and `bias` of the errors [n]. The bias is a size too: it has no sign.

    The error that stands for a missing answer cancels no other.

    >>> error_measures(np.array([3.0, -4.0]), np.array([True, True]))["bias"]
    0.5
    """
    count = max(1, len(errors))
    return {
        "mae": float(np.abs(errors).sum() / count),
        "rmse": float(np.sqrt(np.square(errors).sum() / count)),
        "bias": float((abs(errors[answered].sum()) + np.abs(errors[~answered]).sum()) / count),
    }


def _aligned(confusion: ArrayLike | pd.DataFrame) -> tuple[NDArray[np.float64], list[Any]]:
    classes = None
    if isinstance(confusion, pd.DataFrame):
        if confusion.index.has_duplicates or confusion.columns.has_duplicates:
            raise AnalysisError(
                "A confusion matrix names each class once on each side, but this repeats one."
            )
        classes = list(confusion.columns)
        unknown = [name for name in confusion.index if name not in confusion.columns]
        if unknown and len(unknown) == len(confusion):
            raise AnalysisError("The rows and columns of this confusion matrix share no class name.")
        confusion = confusion.reindex([*classes, *unknown], fill_value=0)
    counts = np.asarray(confusion, dtype=np.float64)
    if counts.ndim != 2 or counts.shape[0] < counts.shape[1] or not counts.size:
        raise AnalysisError(
            f"A confusion matrix has a row for each of its columns, but this is {counts.shape}."
        )
    if not np.isfinite(counts).all() or (counts < 0).any():
        raise AnalysisError("A confusion matrix holds counts, but this has negative or missing cells.")
    return counts, classes or list(range(counts.shape[1]))


def _present_mask(
    present: Collection[Any] | None, classes: list[Any], truths: NDArray[Any]
) -> NDArray[np.bool_]:
    if present is None:
        return truths > 0
    given = list(present)
    if len(given) == len(classes) and all(isinstance(item, bool | np.bool_) for item in given):
        mask = np.array(given)
    elif strangers := set(given) - set(classes):
        raise AnalysisError(f"`present` names {sorted(strangers, key=str)}, which the columns do not have.")
    else:
        names = set(given)
        mask = np.array([name in names for name in classes])
    if truths[~mask].any():
        left_out = [
            name for name, count, here in zip(classes, truths, mask, strict=True) if count and not here
        ]
        raise AnalysisError(f"`present` leaves out {left_out}, which have scored windows.")
    return mask


def _tolerance(classes: Sequence[Hashable], tolerated: Mapping[Any, Collection[Any]]) -> NDArray[np.bool_]:
    """[true, predicted]: whether that answer counts as right."""
    place = {name: index for index, name in enumerate(classes)}
    right = np.eye(len(classes), dtype=bool)
    for name, column in place.items():
        right[[place[other] for other in tolerated.get(name, ()) if other in place], column] = True
    return right


def _ratio(part: NDArray[Any], whole: NDArray[Any]) -> NDArray[np.float64]:
    return np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0)


def _mean(values: NDArray[np.float64]) -> float:
    return float(values.mean()) if values.size else 0.0
