"""A class whose examples were repeated to balance the classes, before any split."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ..signals import Examples
from ..table import Concern

_CHANNELS = 16  # are compared, at a window's ends and its middle
_FEWEST = 10  # repeated examples
_MANY = 0.25  # of a class's distinct examples are repeated,
_FEW = 0.05  # and of another's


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
    # Coarse features repeat by chance. So a row counts only if two of its values occur in no other.
    own_values = sum(~pd.Index(column).duplicated(keep=False) for column in rows.to_numpy()[is_first].T)
    is_repeated = rows.duplicated(keep=False).to_numpy()[is_first] & (own_values >= min(2, rows.shape[1]))
    labels = windows.labels[is_first]
    distinct = np.bincount(labels)
    repeated = np.bincount(labels[is_repeated], minlength=len(distinct))
    shares = repeated / np.maximum(1, distinct)
    if not (shares[distinct > 0] < _FEW).any():
        return
    for code in np.flatnonzero((shares > _MANY) & (repeated >= _FEWEST)):
        label = samples.classes[code]
        yield Concern(
            "oversampled",
            f"The {np.count_nonzero(windows.labels == code):,} examples of {label} are only "
            f"{distinct[code]:,} different ones, as after oversampling. That flatters the scores. Give each "
            "example once, and balance the classes within the model, or with train.class_weights.",
            label,
        )
