"""Finds short stretches of one recording in another, whatever their scale. docs/leaks.md has the method.

Two takes of an exercise share the movement, but only a copy shares the noise. So stretches are looked up by
their ups and downs, and then compared in what their own past does not predict.
"""

from dataclasses import dataclass, fields
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...arrays import BoolArray, FloatArray, IntArray
from ..signals import RATE_RATIO, Samples
from .layout import in_order, spacings

_CHANNELS = 3
_SHORTEST, _LONGEST = 36, 96  # points of a probe
_PROBES = 4_000  # at each stride, unless there are more recordings
_BITS = 28  # ups and downs in a key
_KEYS = 8  # for each channel of a probe
_COMMON = 48  # a key that occurs more often is that of a resting or a periodic signal
_MOST = 4  # places are compared for each probe
_ORDER = 4  # of the prediction from the past
_ALIKE = 0.92  # correlation; one person's repeats of a walk reach 0.83
_SURE = 10.0  # standard errors of that correlation
_AROUND = 400  # points to either side, among which a match must be the only one
_BATCH = 2_000


class View(NamedTuple):
    """One way to look at signals: sums of `stride` points, which are `spacing` seconds apart."""

    stride: int
    spacing: float  # 0: the rows as they are


@dataclass(frozen=True)
class Probes:
    """Short stretches of some recordings, each channel scaled to fill a byte."""

    recording: IntArray  # [n]
    length: IntArray  # [n]
    shape: np.ndarray  # [n, channels, _LONGEST] int8; past its length, the last value

    def __getitem__(self, chosen: IntArray | BoolArray) -> "Probes":
        return Probes(*(getattr(self, one.name)[chosen] for one in fields(self)))


@dataclass(frozen=True)
class Trace:
    """Some channels of all recordings, end to end. A probe takes every `stride`-th point."""

    values: FloatArray  # [channels, points]
    bounds: IntArray
    stride: int

    @classmethod
    def of(cls, samples: Samples, channels: IntArray, view: View) -> "Trace":
        order, bounds, (stride, spacing) = in_order(samples), samples.bounds, view
        values = np.stack([_filled(samples.values[order, channel]) for channel in channels])
        if spacing and samples.time is not None:
            values, bounds = _on_a_clock(values, samples.time[order] / spacing, bounds)
        padded = np.pad(values, ((0, 0), (0, stride - 1)), mode="edge")
        sums = reduce(np.add, (padded[:, n : n + values.shape[1]] for n in range(stride)))
        return cls(sums, bounds, stride)

    def probes(self) -> Probes:
        """Spread evenly over each recording, and no longer than half of it, so as to fit a trimmed copy."""
        points = np.diff(self.bounds) // self.stride
        lengths = np.clip(points // 2, _SHORTEST, _LONGEST)
        wanted = np.minimum(2 * points // lengths, np.ceil(_PROBES * points / max(1, points.sum())))
        counts = np.where(points >= _SHORTEST, wanted, 0).astype(np.int64)
        recording = np.repeat(np.arange(len(counts)), counts)
        place = (_each(counts) + 0.5) / counts[recording]
        starts = self.bounds[recording] + (place * (points - lengths)[recording]).astype(int) * self.stride
        shape = self._at(starts, lengths[recording])
        low, span = shape.min(axis=2, keepdims=True), np.ptp(shape, axis=2, keepdims=True)
        scaled = np.round((shape - low) / np.where(span > 0, span, 1) * 254 - 127).astype(np.int8)
        probes = Probes(recording, lengths[recording], scaled)
        return probes[np.flatnonzero(_lively(scaled, probes.length).any(axis=1))]

    def find(self, probes: Probes, own: bool) -> tuple[IntArray, IntArray, FloatArray]:
        """Each probe that was found, the recording that holds it, and their correlation.

        `own`: the probes are this trace's, so each one's own recording does not count.
        """
        probe, start, recording = self._candidates(probes, own)
        likeness = np.zeros(len(probe))
        for first in range(0, len(probe), _BATCH):
            some = slice(first, first + _BATCH)
            likeness[some] = self._likeness(probes[probe[some]], start[some], recording[some])
        ranked = np.flatnonzero(likeness)[np.argsort(-likeness[likeness > 0], kind="stable")]
        best = ranked[np.unique(probe[ranked] * len(self.bounds) + recording[ranked], return_index=True)[1]]
        return probe[best], recording[best], likeness[best]

    def _at(self, starts: IntArray, lengths: IntArray) -> FloatArray:
        index = starts[:, None] + np.minimum(np.arange(_LONGEST), lengths[:, None] - 1) * self.stride
        return self.values[:, index].transpose(1, 0, 2)

    def _candidates(self, probes: Probes, own: bool) -> tuple[IntArray, IntArray, IntArray]:
        """Probe, start and recording of the few places that share a key and most other ups and downs."""
        size = self.values.shape[1]
        offsets = (probes.length[:, None] - 1 - _BITS) * np.arange(_KEYS) // (_KEYS - 1)
        wanted = np.take_along_axis(_keys(probes.shape, 1), offsets[:, None], axis=2).transpose(1, 0, 2)
        keys, pairs = [_keys(channel, self.stride) for channel in self.values], []
        for asked, held in zip(wanted, keys, strict=True):
            which, places = _join(_unsigned(asked.ravel()), _unsigned(held))
            start = places - offsets.ravel()[which] * self.stride
            pairs.append((which // _KEYS * size + start)[start >= 0])
        joined = np.sort(np.concatenate(pairs))
        probe, start = np.divmod(joined[np.diff(joined, prepend=-1) > 0], size)
        recording = np.searchsorted(self.bounds, start, side="right") - 1
        kept = start + (probes.length[probe] - 1) * self.stride < self.bounds[recording + 1]
        kept &= (recording != probes.recording[probe]) | (not own)
        probe, start, recording = probe[kept], start[kept], recording[kept]
        compared = [0, _KEYS // 2, _KEYS - 1]
        index = start[:, None] + offsets[:, compared][probe] * self.stride
        differing = [
            np.bitwise_count(held[index] ^ asked[:, compared][probe]).mean(axis=1) / _BITS
            for asked, held in zip(wanted, keys, strict=True)
        ]
        agreeing = np.sort(np.abs(np.array(differing) - 0.5) + 0.5, axis=0)[-2:]  # all but a dead channel
        ranked = np.lexsort((-agreeing.sum(axis=0), probe))
        ranked = ranked[(agreeing[-1] > 0.85)[ranked]]
        ranked = ranked[_each(np.bincount(probe[ranked])) < _MOST]
        return probe[ranked], start[ranked], recording[ranked]

    def _likeness(self, probes: Probes, starts: IntArray, recording: IntArray) -> FloatArray:
        """0 where the probe does not stand at that place, or stands all around it too."""
        found = self._at(starts, probes.length)
        lively = _lively(probes.shape, probes.length) & _lively(found, probes.length)
        each = np.abs(_correlation(*_surprises(np.stack([probes.shape, found]), probes.length))) * lively
        # A channel that died may have left noise behind.
        counted = lively & ~((each == each.min(axis=1, keepdims=True)) & lively.all(axis=1, keepdims=True))
        counted = counted if lively.shape[1] == _CHANNELS else lively
        likeness = np.minimum((each * counted).sum(axis=1) / np.maximum(1, counted.sum(axis=1)), 0.9999)
        errors = np.arctanh(likeness) * np.sqrt(counted.sum(axis=1) * (probes.length - _ORDER - 1))
        likeness[(likeness < _ALIKE) | (errors < _SURE)] = 0
        for n in np.flatnonzero(likeness):
            shape = probes.shape[n, :, : probes.length[n]]
            likeness[n] *= self._only_here(shape, counted[n], starts[n], recording[n])
        return likeness

    def _only_here(self, shape: np.ndarray, channels: BoolArray, start: int, recording: int) -> bool:
        """A machine's signal comes round again, and then fits as well one period on."""
        before = min(_AROUND, (start - self.bounds[recording]) // self.stride)
        end = min(self.bounds[recording + 1], start + (_AROUND + shape.shape[1]) * self.stride)
        steps = np.diff(self.values[channels, start - before * self.stride : end : self.stride])
        around = sliding_window_view(steps, shape.shape[1] - 1, axis=1)
        own = np.diff(shape[channels].astype(np.float32))[:, None]
        misfit = 1 - np.abs(_correlation(around, own)).mean(axis=0)
        apart = np.abs(np.arange(len(misfit)) - before) > 2
        return bool((misfit[apart] > 2 * misfit[before] + 0.01).all())


def lively_channels(samples: Samples) -> IntArray:
    """A few of those that change most often, from all along the list."""
    rows = np.arange(0, len(samples) - 1, len(samples) // 2_000 + 1)
    changing = (np.abs(samples.values[rows + 1] - samples.values[rows]) > 0).sum(axis=0)
    third = np.sort(changing)[-_CHANNELS:][0]
    lively = np.flatnonzero(changing >= third / 2)
    return lively[np.unique(np.linspace(0, len(lively) - 1, _CHANNELS).round().astype(int))]


def views_of(*sets: Samples) -> list[View]:
    """The rows; sums of four, which outlast noise; and where rates differ, the rows at the slowest."""
    each = np.concatenate([spacings(samples) for samples in sets])
    if not len(each := each[each > 0]):
        return [View(1, 0), View(4, 0)]
    usual = float(np.quantile(each, 0.5, method="lower"))
    slowest = float(each[each < 8 * usual].max())
    slow = [View(1, float(f"{slowest:.4g}"))] if slowest > RATE_RATIO * each.min() else []
    return [View(1, 0), View(4, float(f"{usual:.4g}")), *slow]


def _each(counts: IntArray) -> IntArray:
    """0, 1, … up to each count in turn."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


def _filled(values: FloatArray) -> FloatArray:
    """A missing value is the one before it."""
    known = np.isfinite(values)
    if known.all():
        return values
    return np.where(known, values, 0)[np.maximum.accumulate(np.arange(len(values)) * known)]


def _on_a_clock(values: FloatArray, ticks: FloatArray, bounds: IntArray) -> tuple[FloatArray, IntArray]:
    """Interpolates at whole ticks from each recording's start. Gaps and resets are closed up."""
    steps = np.diff(ticks)
    clock = np.concatenate([[0], np.cumsum(np.where((steps >= 0) & (steps <= 8.5), steps, 1))])
    first, last = clock[bounds[:-1]], clock[bounds[1:] - 1]
    counts = (last - first + 1.001).astype(np.int64)
    grid = np.repeat(first, counts) + _each(counts)
    regular = np.stack([np.interp(grid, clock, channel).astype(np.float32) for channel in values])
    return regular, np.concatenate([[0], np.cumsum(counts)])


def _keys(values: np.ndarray, stride: int) -> np.ndarray:
    """At each place of the last axis, a bit for each of the next steps: whether it goes up."""
    size = values.shape[-1]
    keys = np.zeros((*values.shape[:-1], size + 32 * stride), dtype=np.uint32)
    keys[..., : max(0, size - stride)] = values[..., stride:] > values[..., :-stride]
    for width in (1, 2, 4, 8, 16):
        keys[..., : -width * stride] |= keys[..., width * stride :] << np.uint32(width)
    return keys[..., :size] & np.uint32(2**_BITS - 1)


def _unsigned(keys: np.ndarray) -> np.ndarray:
    """The same for a channel whose sign was turned."""
    return np.minimum(keys, keys ^ np.uint32(2**_BITS - 1))


def _join(wanted: np.ndarray, keys: np.ndarray) -> tuple[IntArray, IntArray]:
    """The places, in each, of all equal pairs. Common keys are left out."""

    def slot(some: np.ndarray) -> np.ndarray:
        return (some * np.uint32(0x9E3779B1)) >> np.uint32(10)

    # Sorting every key would take most of the time, so a small table first rules out nearly all.
    asked = np.zeros(2**22, dtype=bool)
    asked[slot(wanted)] = True
    places = np.flatnonzero(asked[slot(keys)])
    ranked = np.sort(keys[places].astype(np.int64) << 32 | places)
    first, last = (np.searchsorted(ranked, (wanted.astype(np.int64) + n) << 32) for n in (0, 1))
    counts = np.where(last - first > _COMMON, 0, last - first)
    return np.repeat(np.arange(len(wanted)), counts), ranked[np.repeat(first, counts) + _each(counts)] % 2**32


def _lively(shapes: np.ndarray, lengths: IntArray) -> BoolArray:
    """[n, channels]: whether it rises at a fair share of its steps, and falls too."""
    rises, falls = shapes[..., 1:] > shapes[..., :-1], shapes[..., 1:] < shapes[..., :-1]
    return np.minimum(rises.sum(axis=2), falls.sum(axis=2)) > lengths[:, None] / 6


def _surprises(pairs: FloatArray, lengths: IntArray) -> FloatArray:
    """Of [2, n, channels, points]: what one linear prediction from the last few steps leaves of both.

    Peaks are clipped, or any two impacts would look alike.
    """
    steps = np.diff(pairs.astype(np.float64))
    steps /= np.sqrt((steps**2).mean(axis=-1, keepdims=True)) + 1e-300
    inside = (np.arange(_ORDER + 1, _LONGEST) < lengths[:, None])[:, None]
    lagged = sliding_window_view(steps, _ORDER + 1, axis=-1) * inside[..., None]
    moments = (lagged.swapaxes(-1, -2) @ lagged).sum(axis=0) + 0.1 * np.eye(_ORDER + 1)
    weights = np.linalg.solve(moments[..., :-1, :-1], moments[..., :-1, -1:])
    left = lagged[..., -1] - (lagged[..., :-1] @ weights)[..., 0]
    limit = 1.5 * np.abs(left).sum(axis=-1, keepdims=True) / inside.sum(axis=-1, keepdims=True)
    return np.clip(left, -limit, limit)


def _correlation(first: FloatArray, second: FloatArray) -> FloatArray:
    """About zero, along the last axis; 0 where either is flat."""
    both, one, other = (
        np.einsum("...i,...i", a, b, dtype=np.float64)
        for a, b in ((first, second), (first, first), (second, second))
    )
    return both / (np.sqrt(one * other) + 1e-300)
