"""Facts from a signal: duration, channel statistics, activities and steps."""

import re
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import AnalysisError

# The estimator tells only still, walking and running apart. Finer names are kinds of these.
COARSE_ACTIVITIES = {
    **dict.fromkeys(["sitting", "standing", "lying", "sleeping"], "still"),
    **dict.fromkeys(["walking upstairs", "walking downstairs"], "walking"),
    "jogging": "running",
}
_RATE = 50  # Hz, to which the acceleration is resampled
_FRAME = 2.5  # s
_STILL = 0.05  # g: the standard deviation of the acceleration's norm below which nothing moves
_RUNNING = 0.6  # g
_STEP = 0.08  # g: how far a step's peak stands out

Floats = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Signal:
    """One stretch of one recording, in time order."""

    time: Floats  # [N] seconds
    values: Floats  # [N, channels]; NaN where missing
    channels: tuple[str, ...]


def estimate_facts(signal: Signal) -> dict[str, Any]:
    """The facts that a signal gives, by name. Claims about any other fact count as unchecked."""
    steps = np.diff(signal.time)
    if not (steps > 0).any() or (steps < 0).any():
        raise AnalysisError("the signal needs two samples or more, at rising times. Check its start and end.")
    spacing = float(np.median(steps[steps > 0]))
    facts: dict[str, Any] = {"duration_s": float(signal.time[-1] - signal.time[0] + spacing)}
    for name, column in zip(signal.channels, signal.values.T.astype(float), strict=True):
        if (known := column[np.isfinite(column)]).size:
            statistics = {"mean": known.mean(), "min": known.min(), "max": known.max(), "std": known.std()}
            facts |= {f"{statistic}_{name}": float(value) for statistic, value in statistics.items()}
    norm = _acceleration(signal)
    return facts if norm is None else facts | _movement(norm)


def _acceleration(signal: Signal) -> Floats | None:
    """The norm in g at an even rate. It needs three axes with gravity, 10 Hz and no holes."""
    axes = [index for index, name in enumerate(signal.channels) if re.match(r"acc|a_?[xyz]$", name.lower())]
    norm = np.linalg.norm(signal.values[:, axes].astype(float), axis=1)
    time, norm = signal.time[np.isfinite(norm)], norm[np.isfinite(norm)]
    span = signal.time[-1] - signal.time[0]
    if len(axes) != 3 or span < _FRAME or len(time) < 9.5 * span:
        return None
    if np.diff(np.r_[signal.time[0], time, signal.time[-1]]).max() > 1:
        return None
    gravity = float(np.linalg.norm(np.nanmedian(signal.values[:, axes], axis=0)))
    unit = next((unit for unit in (1, 9.80665, 1000) if 0.7 < np.median(norm) / unit < 1.6), None)
    if unit is None or gravity < 0.3 * unit:
        return None
    return np.interp(np.arange(time[0], time[-1], 1 / _RATE), time, norm) / unit


def _movement(norm: Floats) -> dict[str, Any]:
    from scipy.signal import butter, find_peaks, sosfiltfilt  # slow to import, and seldom needed

    smooth = np.asarray(sosfiltfilt(butter(2, [0.5, 3.5], "bandpass", fs=_RATE, output="sos"), norm))
    peaks = find_peaks(smooth, height=0, prominence=_STEP, distance=_RATE // 4)[0]
    frames = np.array_split(np.arange(len(norm)), max(1, int(len(norm) / _RATE / _FRAME)))
    counts = [int(np.diff(np.searchsorted(peaks, [frame[0], frame[-1] + 1]))[0]) for frame in frames]
    kinds = [_kind(norm[frame], count) for frame, count in zip(frames, counts, strict=True)]
    # Standing up looks like a step or two: a lone frame of gait amid others is not a walk.
    beside = list(zip([None, *kinds], [*kinds[1:], None], strict=False))
    gait = ("walking", "running")
    kinds = [
        None if kind in gait and len(kinds) > 1 and not set(gait) & set(others) else kind
        for kind, others in zip(kinds, beside, strict=True)
    ]
    facts: dict[str, Any] = {"steps": sum(n for n, kind in zip(counts, kinds, strict=True) if kind in gait)}
    bouts = [kind for kind, _ in groupby(kinds) if kind]
    if bouts:
        facts["activity"] = sorted(set(bouts))
    for name in ("still", *gait):
        seconds = sum(len(frame) for frame, kind in zip(frames, kinds, strict=True) if kind == name) / _RATE
        facts |= {f"{name}_duration_s": seconds, f"{name}_bouts": bouts.count(name)}
    return facts


def _kind(norm: Floats, peaks: int) -> str | None:
    """None for movement that is no gait."""
    cadence, spread = peaks / len(norm) * _RATE, norm.std()
    if spread < _STILL:
        return "still"
    if cadence < 1 or spread < 2 * _STILL:
        return None
    return "running" if spread > _RUNNING and cadence > 2.2 else "walking"
