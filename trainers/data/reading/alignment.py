"""Puts sensors that have their own clocks on one clock."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...arrays import FloatArray, IntArray
from ...errors import InputError
from .. import table as limits
from ..angles import Unwrapped
from ..clocks import interpolated, nearest_rows, outside_gaps, usual_gap
from .journal import Journal

Span = tuple[float, float]

_EDGE = 1e-6  # seconds; a tick this close to a sample counts as on it
_LONG = 10  # seconds


@dataclass(frozen=True)
class Sensor:
    time: FloatArray  # [n] seconds, sorted
    values: FloatArray  # [n, channels], none missing
    channels: Sequence[str]

    @property
    def max_gap(self) -> float:
        return usual_gap(np.diff(self.time))

    @property
    def rate(self) -> float:
        """From the mean spacing outside gaps: for a phone that delivers in bursts, the median misleads."""
        steps = outside_gaps(np.diff(self.time))
        return len(steps) / float(steps.sum()) if steps.sum() > 0 else 0.0


@dataclass(frozen=True)
class Aligned:
    time: FloatArray
    values: FloatArray
    segment: IntArray  # for each row, how many pauses lie before it
    left_out: int  # samples at times when another sensor had none
    rate: float

    def loses_most_of(self, sensor: Sensor, classes: ArrayLike | None) -> bool:
        """Whether most of its samples, or of those of one class, are far from any tick, and for long."""
        nearest_ticks = self.time[nearest_rows(sensor.time, self.time)]
        is_lost = pd.Series(np.abs(nearest_ticks - sensor.time) > 1 / self.rate)
        keys = np.zeros(len(is_lost)) if classes is None else np.asarray(classes)
        lost = is_lost.groupby(keys).agg(["sum", "mean"])
        return bool(np.any((lost["mean"] > 0.5) & (lost["sum"] > _LONG * sensor.rate)))


def note_left_out(name: str, samples: int, is_most: bool, journal: Journal) -> None:
    """What was never put on the clock cannot count as missed, so to lose most of something blocks a pass."""
    journal.count("sensor samples left out while another sensor had none", samples)
    if is_most:
        journal.flag(limits.Flaw.CUT_SHORT, [name])
        journal.note("a sensor has no samples for much of a recording.", name)


def usual_rate(rate: float) -> float:
    """49.2 Hz is 50 Hz, so that a phone's exports all get the same clock."""
    for usual in (10.0, 20.0, 25.0, 50.0, 100.0, 200.0, 400.0, 500.0, 1000.0):
        if abs(rate - usual) <= 0.05 * usual:
            return usual
    return float(round(rate)) if rate >= 10 else float(f"{rate:.2g}")


def align(name: str, sensors: Sequence[Sensor], rate: float, pauses: Sequence[float] = ()) -> Aligned:
    """Ticks at `rate` wherever every sensor was running. Nothing is interpolated across a pause or a gap."""
    runs = [_runs(sensor, pauses) for sensor in sensors]
    spans = reduce(_shared, map(_spans, sensors, runs))
    channels = sum(sensor.values.shape[1] for sensor in sensors)
    made = sum(end - start for start, end in spans) * rate
    most = max(len(sensor.time) for sensor in sensors)
    if limits.too_fine(made, most, channels):
        raise InputError(
            f"data.align_rate is {rate:g} Hz, which would make {made:.3g} samples of the {most:,} in {name}. "
            "Lower it."
        )
    limits.check_size(name, int(made), channels)
    ticks = [start + np.arange(int((end - start + _EDGE) * rate) + 1) / rate for start, end in spans]
    time = np.concatenate([np.empty(0), *ticks])
    segments = np.searchsorted(pauses, [start for start, _ in spans], side="right")
    values = np.hstack([_sampled(*running, time, rate) for running in zip(sensors, runs, strict=True)])
    used = sum(
        int(np.searchsorted(sensor.time, end + 1 / rate) - np.searchsorted(sensor.time, start - 1 / rate))
        for sensor in sensors
        for start, end in _merged(spans, 2 / rate)
    )
    left_out = sum(len(sensor.time) for sensor in sensors) - used
    return Aligned(time, values, np.repeat(segments, [len(piece) for piece in ticks]), left_out, rate)


def _runs(sensor: Sensor, pauses: Sequence[float]) -> list[tuple[int, int]]:
    segment = np.searchsorted(pauses, sensor.time, side="right")
    breaks = np.flatnonzero((np.diff(sensor.time) > sensor.max_gap) | (np.diff(segment) != 0)) + 1
    edges = [0, *breaks.tolist(), len(sensor.time)]
    return list(pairwise(edges))


def _spans(sensor: Sensor, runs: Sequence[tuple[int, int]]) -> list[Span]:
    return [(sensor.time[start], sensor.time[stop - 1]) for start, stop in runs]


def _shared(first: Sequence[Span], second: Sequence[Span]) -> list[Span]:
    """The times that lie in both of these ascending lists."""
    spans = []
    i = j = 0
    while i < len(first) and j < len(second):
        start = max(first[i][0], second[j][0])
        end = min(first[i][1], second[j][1])
        if start <= end:
            spans.append((start, end))
        if first[i][1] < second[j][1]:
            i += 1
        else:
            j += 1
    return spans


def _merged(spans: Sequence[Span], reach: float) -> list[Span]:
    merged: list[Span] = []
    for start, end in spans:
        if merged and start - merged[-1][1] <= reach:
            start = merged.pop()[0]
        merged.append((start, end))
    return merged


def _sampled(sensor: Sensor, runs: Sequence[tuple[int, int]], ticks: FloatArray, rate: float) -> FloatArray:
    result = np.full((len(ticks), sensor.values.shape[1]), np.nan)
    own_rate = sensor.rate
    for start, stop in runs:
        time, values = sensor.time[start:stop], sensor.values[start:stop]
        low, high = np.searchsorted(ticks, [time[0] - _EDGE, time[-1] + 2 * _EDGE])
        if low < high:
            signal = Unwrapped.of(values, sensor.channels)
            nearest = nearest_rows(ticks[low:high], time)
            values = signal.values
            if own_rate > 1.1 * rate:
                time, values = _low_passed(time, values, own_rate, 0.4 * rate)
            result[low:high] = signal.wrapped(interpolated(ticks[low:high], time, values), nearest)
    return result


def _low_passed(
    time: FloatArray, values: FloatArray, rate: float, cutoff: float
) -> tuple[FloatArray, FloatArray]:
    """Without it, what is faster than the new clock would fold into a slow false signal."""
    from scipy.signal import butter, sosfiltfilt

    even = np.linspace(time[0], time[-1], round((time[-1] - time[0]) * rate) + 1)
    sections = butter(8, cutoff, fs=rate, output="sos")
    padding = min(len(even) - 1, int(10 * rate / cutoff))
    return even, sosfiltfilt(sections, interpolated(even, time, values), axis=0, padlen=padding)
