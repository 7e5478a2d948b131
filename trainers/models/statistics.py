"""Window statistics: the inputs of the scikit-learn models."""

import weakref

import numpy as np

from ..arrays import FloatArray, IntArray
from ..data.signals import gather
from ..errors import InputError

_CELLS = 1 << 21
_MOST_KEPT = 1 << 25  # numbers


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
    if values.flags.writeable:
        return _computed(values, starts, length, kind)
    if not _kept or not _kept[0].are_of(values, length, kind):
        _kept[:] = [_Kept(values, length, kind)]
    return _kept[0].rows_for(starts)


class _Kept:
    """The statistics of one read-only array's windows. The trainings of a bundle ask for nearly the same."""

    def __init__(self, values: FloatArray, length: int, kind: str) -> None:
        self.values = weakref.ref(values, lambda _: _kept.remove(self) if self in _kept else None)
        self.length = length
        self.kind = kind
        self.starts = np.zeros(0, np.int64)  # sorted
        self.rows = _computed(values, self.starts, length, kind)

    def are_of(self, values: FloatArray, length: int, kind: str) -> bool:
        return self.values() is values and (self.length, self.kind) == (length, kind)

    def rows_for(self, starts: IntArray) -> FloatArray:
        values = self.values()
        assert values is not None
        new = np.setdiff1d(starts, self.starts)
        if (len(self.starts) + len(new)) * self.rows.shape[1] > _MOST_KEPT:
            return _computed(values, starts, self.length, self.kind)
        if len(new):
            places = np.searchsorted(self.starts, new)
            self.rows = np.insert(self.rows, places, _computed(values, new, self.length, self.kind), axis=0)
            self.starts = np.insert(self.starts, places, new)
        return self.rows[np.searchsorted(self.starts, starts)]


_kept: list[_Kept] = []  # one at most, for as long as its array lives


def _computed(values: FloatArray, starts: IntArray, length: int, kind: str) -> FloatArray:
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
