"""Window statistics: the inputs of the scikit-learn models."""

import numpy as np

from ..arrays import FloatArray, IntArray
from ..data.signals import gather
from ..errors import InputError

_CELLS = 1 << 21


def window_statistics(values: FloatArray, starts: IntArray, length: int, kind: str) -> FloatArray:
    """[windows, statistics]. A window of one row is its own features.

    The kind `windows` computes nothing, and gives [windows, length, channels].
    """
    if kind == "windows":
        return gather(values, starts, length)
    if length == 1:
        return values[starts]
    if kind == "triaxial" and values.shape[1] % 3:
        raise InputError(
            f"model.statistics=triaxial takes the channels in threes, but there are {values.shape[1]}. "
            "Use model.statistics=full."
        )
    compute = {"full": _full, "triaxial": _triaxial, "samples": _samples}[kind]
    pieces = np.array_split(starts, len(starts) * length * values.shape[1] // _CELLS + 1)
    return np.concatenate(
        [compute(gather(values, piece, length).astype(np.float64)).astype(np.float32) for piece in pieces]
    )


def _samples(windows: FloatArray) -> FloatArray:
    return windows.reshape(len(windows), windows.shape[1] * windows.shape[2])


def _triaxial(windows: FloatArray) -> FloatArray:
    """16 for each three channels: each axis's mean, deviation and maximum; the three correlations; and
    the magnitude's mean, deviation, area under the curve and mean step."""
    columns = []
    for first in range(0, windows.shape[2] - 2, 3):
        axes = windows[:, :, first : first + 3]
        mean, deviation = axes.mean(axis=1), axes.std(axis=1)
        standard = (axes - mean[:, None]) / np.where(deviation > 0, deviation, 1)[:, None]
        correlation = (standard * np.roll(standard, -1, axis=2)).mean(axis=1)
        size = np.linalg.norm(axes, axis=2)
        of_size = [
            size.mean(axis=1),
            size.std(axis=1),
            np.trapezoid(size, axis=1),
            np.diff(size).mean(axis=1),
        ]
        columns += [mean, deviation, axes.max(axis=1), correlation, np.stack(of_size, axis=1)]
    return np.concatenate(columns, axis=1)


def _full(windows: FloatArray) -> FloatArray:
    """Of every channel: mean, deviation, extremes, quartiles, mean absolute step and the rate of crossing
    its mean. Channels that come in threes add the triaxial ones."""
    mean = windows.mean(axis=1)
    columns = [
        mean,
        windows.std(axis=1),
        *np.quantile(windows, [0, 0.25, 0.5, 0.75, 1], axis=1),
        np.abs(np.diff(windows, axis=1)).mean(axis=1),
        np.diff(windows > mean[:, None], axis=1).mean(axis=1),
    ]
    if windows.shape[2] % 3 == 0:
        new = np.arange(windows.shape[2] // 3 * 16) % 16 >= 9
        columns.append(_triaxial(windows)[:, new])
    return np.concatenate(columns, axis=1)
