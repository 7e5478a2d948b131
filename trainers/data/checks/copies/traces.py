"""A few channels of the recordings, in the views in which their ups and downs are compared."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from .....common.columns import names_a_clock
from ....arrays import FloatArray, IntArray
from ...signals import RATE_RATIO, Samples
from ..layout import Batch, batches, counting, spacings

CHANNELS = 3


class View(NamedTuple):
    """One way to look at signals: sums of `stride` points, which are `spacing` seconds apart."""

    stride: int
    spacing: float  # 0: the rows as they are


@dataclass(frozen=True)
class Trace:
    """A batch of recordings in one view, end to end. A stretch takes every `stride`-th point."""

    values: FloatArray  # [channels, points]
    first: int  # the number of the first recording
    bounds: IntArray
    stride: int

    @classmethod
    def of(cls, samples: Samples, batch: Batch, channels: IntArray, view: View) -> "Trace":
        """The batch's `channels` in this view."""
        values = np.stack([_filled(samples.values[batch.rows, channel]) for channel in channels])
        bounds = batch.bounds
        if view.spacing and samples.time is not None:
            values, bounds = _on_a_clock(values, samples.time[batch.rows] / view.spacing, bounds)
        padded = np.pad(values, ((0, 0), (0, view.stride - 1)), mode="edge")
        sums = reduce(np.add, (padded[:, shift : shift + values.shape[1]] for shift in range(view.stride)))
        return cls(sums, batch.first, bounds, view.stride)


def traces(samples: Samples, channels: IntArray, view: View) -> Iterator[Trace]:
    """All recordings, a batch at a time."""
    return (Trace.of(samples, batch, channels, view) for batch in batches(samples))


def lively_channels(samples: Samples) -> IntArray:
    """A few of those that change most often, from all along the list."""
    rows = np.arange(0, len(samples) - 1, len(samples) // 2_000 + 1)
    changing = (np.abs(samples.values[rows + 1] - samples.values[rows]) > 0).sum(axis=0)
    changing[list(map(names_a_clock, samples.channels))] = 0  # people may share a schedule
    third = np.sort(changing)[-CHANNELS:][0]
    lively = np.flatnonzero(changing >= max(third / 2, changing.max() / 20))
    return lively[np.unique(np.linspace(0, len(lively) - 1, CHANNELS).round().astype(int))]


def views_of(*sets: Samples) -> list[View]:
    """The rows; sums of four, which outlast noise; and where rates differ, the rows at the slowest."""
    each = np.concatenate([spacings(samples) for samples in sets])
    each = each[each > 0]
    if not len(each):
        return [View(1, 0), View(4, 0)]
    usual = float(np.quantile(each, 0.5, method="lower"))
    views = [View(1, 0), View(4, float(f"{usual:.4g}"))]
    slowest = float(each[each < 8 * usual].max())
    if slowest > RATE_RATIO * each.min():
        views.append(View(1, float(f"{slowest:.4g}")))
    return views


def ups_and_downs(values: np.ndarray, stride: int, steps: int) -> np.ndarray:
    """At each place of the last axis, a bit for each of the next steps: whether it goes up."""
    kind, width = (np.uint32, 32) if steps <= 32 else (np.uint64, 64)
    size = values.shape[-1]
    keys = np.zeros((*values.shape[:-1], size + width * stride), dtype=kind)
    keys[..., : max(0, size - stride)] = values[..., stride:] > values[..., :-stride]
    filled = 1
    while filled < width:
        keys[..., : -filled * stride] |= keys[..., filled * stride :] << kind(filled)
        filled *= 2
    return keys[..., :size] & kind(2**steps - 1)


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
    first = clock[bounds[:-1]]
    counts = (clock[bounds[1:] - 1] - first + 1.001).astype(np.int64)
    grid = np.repeat(first, counts) + counting(counts)
    regular = np.stack([np.interp(grid, clock, channel).astype(np.float32) for channel in values])
    return regular, np.concatenate([[0], np.cumsum(counts)])
