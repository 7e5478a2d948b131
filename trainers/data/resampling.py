"""One sequence at another rate."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ..arrays import FloatArray, IntArray

_PASSBAND = 0.4  # of the new rate: four fifths of its Nyquist frequency


def resample(
    time: FloatArray, values: FloatArray, rate: float, periods: Sequence[tuple[int, float]] = ()
) -> tuple[FloatArray, FloatArray, IntArray]:
    """The new times, the values at them, and the nearest old sample to each.

    Going down, what the new rate cannot hold is filtered out first, or it would return as slow waves that
    were never there. `periods` names the channels that are angles, with their full turn.
    """
    duration = time[-1] - time[0]
    grid = time[0] + np.arange(int(duration * rate + 1e-4) + 1) / rate
    nearest = np.searchsorted((time[1:] + time[:-1]) / 2, grid)
    if len(grid) == 1:
        return grid, values[:1], nearest
    signal = values.astype(np.float64)
    for channel, period in periods:
        signal[:, channel] = np.unwrap(signal[:, channel], period=period)
    moments, first, counts = np.unique(time, return_index=True, return_counts=True)
    signal = np.add.reduceat(signal, first) / counts[:, None]  # samples with one timestamp are averaged
    native = (len(time) - 1) / duration
    if native > 1.05 * rate:
        from scipy.signal import sosfiltfilt

        even = np.linspace(time[0], time[-1], len(time))
        sections, padding = _low_pass(round(2 * _PASSBAND * rate / native, 6)), int(10 * native / rate)
        signal = sosfiltfilt(sections, _at(even, moments, signal), axis=0, padlen=min(len(even) - 1, padding))
        moments = even
    signal = _at(grid, moments, signal)
    for channel, period in periods:  # back to the turn in which the nearest old sample lies
        signal[:, channel] += period * np.round((values[nearest, channel] - signal[:, channel]) / period)
    return grid, signal.astype(np.float32), nearest


@lru_cache(maxsize=256)
def _low_pass(cutoff: float) -> FloatArray:
    from scipy.signal import butter

    return np.asarray(butter(8, cutoff, output="sos"))


def _at(wanted: FloatArray, time: FloatArray, signal: FloatArray) -> FloatArray:
    return np.stack([np.interp(wanted, time, channel) for channel in signal.T], axis=1)
