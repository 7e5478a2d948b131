"""The centre and scale of each channel."""

import numpy as np

from .arrays import BoolArray, FloatArray

_CELLS = 1 << 22  # the array is large and shared, so it is read in pieces of this many numbers


def fit_normalisation(values: FloatArray, rows: BoolArray, kind: str) -> tuple[FloatArray, FloatArray]:
    """Fitted on `values[rows]`. A constant channel gets the scale 1."""
    channels = values.shape[1]
    if kind == "none":
        return np.zeros(channels, np.float32), np.ones(channels, np.float32)
    chosen = np.flatnonzero(rows)
    pieces = np.array_split(chosen, min(len(chosen), len(chosen) * channels // _CELLS + 1))
    if kind == "minmax":
        centre = np.min([values[piece].min(axis=0) for piece in pieces], axis=0)
        scale = np.max([values[piece].max(axis=0) for piece in pieces], axis=0) - centre
    else:
        centre = np.sum([values[piece].sum(axis=0, dtype=np.float64) for piece in pieces], axis=0) / len(
            chosen
        )
        squares = np.sum([np.square(values[piece] - centre).sum(axis=0) for piece in pieces], axis=0)
        scale = np.sqrt(squares / len(chosen))
    constant = scale <= 1e-7 * np.abs(centre)
    return centre.astype(np.float32), np.where(constant, 1, scale).astype(np.float32)
