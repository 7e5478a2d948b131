"""The 14 measures of one test set: four of its single answers, and ten of its prediction sets."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .sets import covers, true_classes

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


def answer_measures(truth: NDArray[Any], predicted: NDArray[Any], classes: int) -> dict[str, float]:
    """Means over the classes that the test set holds. One that is never predicted has the F1 0."""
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
    """`sets` and `p_values` are [windows, classes]. OF and OU count every wrong class, in the set or not."""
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
