"""A class whose examples were repeated or made up to balance the classes, before any split."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ...arrays import BoolArray, FloatArray, IntArray
from ..signals import Examples
from ..table import Concern

_CHANNELS = 16  # are compared, at a window's ends and its middle
_FEWEST = 10  # repeated examples
_MANY = 0.25  # of a class's distinct examples are repeated,
_FEW = 0.05  # and of another's
_TRIED = 100  # rows of a class are looked for between others,
_AMONG = 20_000  # of so many
_NEIGHBOURS = 12
_STRAIGHT = 1e-6  # how far from 1 rounding takes the cosine of rows in one line
_SPACE = 4  # values that vary freely; with fewer, rows lie in a line by chance
_REMEDY = (
    "Give each real example once, and balance the classes within the model, or with train.class_weights."
)


def oversampled_classes(examples: Examples) -> Iterator[Concern]:
    """Its held-out examples are then commoner than in use, which flatters its precision.

    Only rows, and windows that came without a time, can have been repeated one by one.
    """
    samples = examples.samples
    length = examples.spec.length
    if samples.targets is not None or not samples.channels or (length > 1 and samples.time is not None):
        return
    windows = examples.labelled
    places = windows.starts[:, None] + np.unique([0, length // 2, length - 1])
    rows = pd.DataFrame(examples.sequences.values[:, :_CHANNELS][places].reshape(len(windows), -1))
    is_first = ~rows.duplicated().to_numpy()
    distinct = rows.to_numpy()[is_first]
    labels = windows.labels[is_first]
    # Coarse features repeat by chance. So a row counts only if some of its values occur in no other.
    own_values = sum(~pd.Index(column).duplicated(keep=False) for column in distinct.T)
    is_repeated = rows.duplicated(keep=False).to_numpy()[is_first] & (own_values >= min(2, rows.shape[1]))
    for code in _standing_out(labels, is_repeated):
        label = samples.classes[code]
        yield Concern(
            "oversampled",
            f"The {np.count_nonzero(windows.labels == code):,} examples of {label} are only "
            f"{np.count_nonzero(labels == code):,} different ones, as after oversampling. That flatters the "
            f"scores. {_REMEDY}",
            label,
        )
    for code in _standing_out(*_made_up(distinct, labels)):
        label = samples.classes[code]
        yield Concern(
            "oversampled",
            f"Many examples of {label} lie on a straight line between two others, as those do that SMOTE "
            f"makes up. That flatters the scores. {_REMEDY}",
            label,
        )


def _standing_out(labels: IntArray, is_odd: BoolArray) -> IntArray:
    """The classes in which many rows are odd, where another class has hardly any."""
    counts = np.bincount(labels)
    odd = np.bincount(labels[is_odd], minlength=len(counts))
    shares = odd / np.maximum(1, counts)
    has_plain_class = (shares[counts > 0] < _FEW).any()
    return np.flatnonzero(has_plain_class & (shares > _MANY) & (odd >= _FEWEST))


def _made_up(rows: FloatArray, labels: IntArray) -> tuple[IntArray, BoolArray]:
    """The labels of some rows of each class, and whether each lies in line with two of its neighbours."""
    tried = []
    in_line = []
    for code in np.unique(labels):
        own = rows[labels == code][-_AMONG:].astype(np.float64)
        own = own[:, pd.DataFrame(own).nunique().to_numpy() > len(own) / 2]
        if len(own) <= _NEIGHBOURS or own.shape[1] < _SPACE:
            continue
        for row in own[:: -(-len(own) // _TRIED)]:
            tried.append(code)
            in_line.append(_is_in_line(own - row))
    return np.array(tried, dtype=int), np.array(in_line, dtype=bool)


def _is_in_line(steps: FloatArray) -> bool:
    """From the steps that lead from one row to all rows."""
    lengths = np.einsum("ij,ij->i", steps, steps)
    nearest = steps[np.argpartition(lengths, _NEIGHBOURS)[:_NEIGHBOURS]]
    nearest = nearest[nearest.any(axis=1)]
    # So that no unit outweighs the others.
    nearest /= np.abs(nearest).max(axis=0, initial=np.finfo(float).tiny)
    nearest /= np.linalg.norm(nearest, axis=1, keepdims=True)
    return bool((np.abs(np.triu(nearest @ nearest.T, 1)) > 1 - _STRAIGHT).any())
