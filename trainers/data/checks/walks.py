"""Whether a fold scores walks that another device recorded for the training side at the same time."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import mode

import numpy as np
import pandas as pd

from ....common.spellings import folded
from ...arrays import BoolArray, FloatArray, IntArray
from ..clocks import DATED
from ..remembering import remembered
from ..signals import BLOCK, Samples
from ..splits import Fold
from ..table import Concern
from .layout import in_order, once, scattered, spacings

_EXAMINED = 48  # held-out recordings of each fold
_ENOUGH = 0.1  # of those; fewer are only a note
_MOMENTS = (np.arange(24) + 0.5) / 24
_SAME_LENGTH = 0.1
_CANDIDATES, _RIVALS = 4, 4
_POINTS = 2_048  # of a recording's beginning are compared
_DRIFT = 12  # points to either side, whose mean is taken off
_SHIFT = 2.0  # seconds by which two devices may start apart, or a tenth of the recording
_CLOCKS, _LABELS = "their clocks and labels agree", "their labels change at the same irregular moments"
_MOVEMENT = "their signals rise and fall together"
_POSSIBLE = "they have its name and length, and no dated clock says otherwise"


def same_walks(samples: Samples, fold: Fold) -> Iterator[Concern]:
    """`same_walk` where clocks, contents or names show it, and a `coupling` where it is rare."""
    walks = _walks(samples)
    scored = np.flatnonzero(fold.scored)
    examined = scored[scattered(len(scored))[:_EXAMINED]]
    of_trained_people = examined[np.isin(walks.person[examined], walks.person[fold.training])]
    signs = (walks.evidence(samples, recording, fold.training) for recording in of_trained_people.tolist())
    found = [sign for sign in signs if sign]
    if 2 * len(found) <= len(examined):  # names and lengths also meet by chance
        found = [sign for sign in found if sign != _POSSIBLE]
    if found:
        yield Concern(
            "same_walk" if len(found) >= _ENOUGH * len(examined) else "coupling",
            f"{len(found)} of {len(examined)} held-out recordings that were examined seem made at the same "
            f"time as a training recording: {mode(found)}. On them {fold.name} tests the sensor, not a "
            "new walk.",
        )


@dataclass
class _Walks:
    """What is known of each recording, and of the pairs that were compared so far."""

    person: IntArray
    setup: IntArray  # the same for all that agree on every group but the subject and the recording
    whole: IntArray  # the same for the blocks of one recording
    name: IntArray
    stem: IntArray  # its name without those of its groups; -1 where all have the same, as that of one file
    classes: IntArray  # the same for the same set of classes
    first: FloatArray
    last: FloatArray
    seconds: FloatArray  # or rows, without a clock
    spacing: FloatArray
    level: FloatArray  # [recordings, channels]: the means
    compared: dict[tuple[int, int], str | None] = field(default_factory=dict)

    def evidence(self, samples: Samples, one: int, training: BoolArray) -> str | None:
        own = (self.person == self.person[one]) & (self.whole != self.whole[one])
        if not (partners := training & own).any():
            return None
        during = (self.first[one] > DATED) & (self.first < self.last[one]) & (self.last > self.first[one])
        together = (_agreement(samples, one, np.flatnonzero(partners & during)[:64]) == 1).any(axis=0)
        # Some clocks begin at the same date in every recording. Then one device does two things at once.
        alongside = np.flatnonzero(own & during & (self.setup == self.setup[one]))[:64]
        dated = (
            self.first[one] > DATED and (_agreement(samples, one, alongside) == -1).any(axis=0).mean() < 0.5
        )
        if dated and together.mean() > 0.5:
            return _CLOCKS
        # On one device, two takes of a route can be as alike as two devices are on one take.
        takes = partners & (self.classes == self.classes[one]) & (self.setup != self.setup[one])
        apart = np.abs(self.seconds - self.seconds[one]) / max(self.seconds[one], 1e-9)
        namesake = (self.stem == self.stem[one]) & (self.stem >= 0)
        fitting = takes & (namesake | (apart <= _SAME_LENGTH))
        for other in np.flatnonzero(fitting)[np.lexsort((apart[fitting], ~namesake[fitting]))][:_CANDIDATES]:
            if (pair := (one, int(other))) not in self.compared:
                self.compared[pair] = self._compare(samples, *pair)
            if self.compared[pair]:
                return self.compared[pair]
        likely = takes & namesake & (apart <= _SAME_LENGTH) & ~(dated & (self.first > DATED))
        if not likely.any():
            return None
        # Where every take lasts as long, `phone_1` and `watch_1` may only be each device's first.
        rest, gap = takes & ~likely, np.linalg.norm(self.level - self.level[one], axis=1)
        timed = rest.any() and apart[rest].max() < 0.01 and self.name[one] not in self.name[likely]
        return None if timed and gap[likely].min() > gap[rest].min() / 3 else _POSSIBLE

    def _compare(self, samples: Samples, one: int, other: int) -> str | None:
        """Two takes of a script or a route are alike too. So the pair must stand out from the other takes."""
        takes = (self.setup == self.setup[other]) & (self.classes == self.classes[other])
        takes = np.flatnonzero(takes & (self.whole != self.whole[other]) & (self.whole != self.whole[one]))
        apart = np.abs(self.seconds[takes] - self.seconds[one])
        rivals = takes[np.lexsort((apart, self.person[takes] != self.person[one]))][:_RIVALS].tolist()
        step = max(self.spacing[one], self.spacing[other], self.seconds[one] / 1e6) or 1.0
        own, *others = (_course(samples, recording) for recording in (one, other, *rivals))
        timed = [_same_timing(own, course, step) for course in others]
        if timed[0] and rivals and not any(timed[1:]):
            return _LABELS
        sizes = [_movement(course, step) for course in (own, *others)]
        shift = int(max(_SHIFT / step if self.spacing[one] else 0, len(sizes[0]) / 10))
        # Played backwards, a rhythm fits as well as ever, and one walk does not.
        best, *rest = (_best_fit(sizes[0], size, shift) for size in (*sizes[1:], sizes[1][::-1]))
        sure = np.arctanh(min(best, 0.9999)) * np.sqrt(min(map(len, sizes[:2]))) > 7
        return _MOVEMENT if sure and best > 0.5 and 1 - best < 0.4 * (1 - max(rest)) else None


@once
@remembered()
def _walks(samples: Samples) -> _Walks:
    table, starts = samples.recordings, samples.bounds[:-1]
    groups = table.drop(columns=["recording", BLOCK], errors="ignore")

    def numbered(columns: pd.DataFrame) -> IntArray:
        return pd.factorize(pd.Series([tuple(row) for row in columns.to_numpy()], dtype=object))[0]

    def bare(name: str, own: np.ndarray) -> str:
        for group in own:
            name = name.replace(group, "", 1) if len(group) > 1 else name
        return folded(name)

    name = pd.factorize(table["recording"])[0]
    stem = pd.factorize(np.array(list(map(bare, table["recording"], groups.to_numpy()))))[0]
    clock = np.broadcast_to(np.nan, len(samples)) if samples.time is None else samples.time
    spacing, sizes = spacings(samples), np.diff(samples.bounds)
    some = starts[:, None] + sizes[:, None] * np.arange(64) // 64
    return _Walks(
        person=numbered(groups.filter(["subject"]).map(lambda one: folded(one, zeros=True))),
        setup=numbered(groups.drop(columns="subject", errors="ignore")),
        whole=numbered(table.drop(columns=BLOCK, errors="ignore")),
        name=name,
        stem=stem if stem.max() > 0 else stem - 1,
        classes=np.unique(samples.class_counts > 0, axis=0, return_inverse=True)[1],
        first=np.fmin.reduceat(clock, starts),
        last=np.fmax.reduceat(clock, starts),
        seconds=sizes * np.where(spacing > 0, spacing, 1),
        spacing=spacing,
        level=np.nan_to_num(samples.values[:, :32][some]).mean(axis=1, dtype=np.float64),
    )


def _rows(samples: Samples, recording: int) -> IntArray | slice:
    order, span = in_order(samples), slice(*samples.bounds[recording : recording + 2])
    return span if isinstance(order, slice) else order[span]


def _agreement(samples: Samples, one: int, others: IntArray) -> IntArray:
    """[others, moments of the one]: 1 where it ran then with the same label, -1 with another, else 0."""
    result = np.zeros((len(others), len(_MOMENTS)), dtype=np.int64)
    if samples.time is None or not len(others):
        return result
    time, labels = samples.time[_rows(samples, one)], samples.labels[_rows(samples, one)]
    usable = np.flatnonzero((labels >= 0) & ~np.isnan(time))
    if not len(usable):
        return result
    moments = usable[(_MOMENTS * len(usable)).astype(int)]
    for row, other in zip(result, others, strict=True):
        times, theirs = samples.time[_rows(samples, other)], samples.labels[_rows(samples, other)]
        near = np.minimum(np.searchsorted(times, time[moments]), len(times) - 1)
        ran = np.abs(times[near] - time[moments]) <= max(0.25, 1.5 * spacings(samples)[other])
        row[:] = np.where(theirs[near] == labels[moments], 1, -1) * (ran & (theirs[near] >= 0))
    return result


Course = tuple[FloatArray, FloatArray, IntArray]  # seconds or rows since the start, values, labels


def _course(samples: Samples, recording: int) -> Course:
    rows = _rows(samples, recording)
    values = samples.values[rows]
    time = np.arange(len(values), dtype=np.float64)
    if samples.time is not None and spacings(samples)[recording]:
        time = np.concatenate([[0], np.cumsum(np.fmax(np.diff(samples.time[rows]), 0))])
    return time, values, samples.labels[rows]


def _same_timing(first: Course, second: Course, step: float) -> bool:
    """Whether two labelled spans or more, between changes of the label, last as long in both."""
    changes = [np.flatnonzero(np.diff(labels)) + 1 for _, _, labels in (first, second)]
    if len(changes[0]) < 3 or not np.array_equal(first[2][changes[0]], second[2][changes[1]]):
        return False
    own, other = np.diff(first[0][changes[0]]), np.diff(second[0][changes[1]])
    return bool(np.abs(own - other).max() <= 2.1 * step and own.min() > 0 and np.ptp(own) > 10 * step)


def _movement(course: Course, step: float) -> FloatArray:
    """[points, 2], without slow drift: the size of all channels together, and of their departure from
    the mean. Neither depends on how the device is turned."""
    time, values, _ = course
    used = np.searchsorted(time, _POINTS * step) + 1
    time, values = time[:used], values[:used].astype(np.float64)
    known = np.isfinite(values).all(axis=1)
    if known.sum() < 16 or (points := int(time[-1] / step)) < 16:
        return np.zeros((1, 2))
    time, values, grid = time[known], values[known], np.arange(min(points, _POINTS)) * step
    sizes = (np.linalg.norm(part, axis=1) for part in (values, values - values.mean(axis=0)))
    regular = np.column_stack([np.interp(grid, time, size) for size in sizes])
    regular -= regular[0]  # so that the running sums of a constant are exact
    sums = np.vstack([np.zeros(2), np.cumsum(regular, axis=0)])
    starts = np.maximum(np.arange(len(grid)) - _DRIFT, 0)
    ends = np.minimum(np.arange(len(grid)) + _DRIFT + 1, len(grid))
    quick = regular - (sums[ends] - sums[starts]) / (ends - starts)[:, None]
    limit = 2 * np.abs(quick).mean(axis=0)
    return np.clip(quick, -limit, limit) * (limit > 1e-9 * np.abs(values).max())


def _best_fit(first: FloatArray, second: FloatArray, shift: int) -> float:
    """The highest correlation of either column, with one moved by up to `shift` points."""
    size = 1 << (len(first) + len(second)).bit_length()
    spectra = np.fft.rfft(first, size, axis=0) * np.fft.rfft(second, size, axis=0).conj()
    shift = min(shift, min(len(first), len(second)) // 3)
    lags = np.arange(-shift, shift + 1)
    start, stop = np.maximum(lags, 0), np.minimum(len(first), len(second) + lags)
    own, other = (np.vstack([np.zeros(2), np.cumsum(one**2, axis=0)]) for one in (first, second))
    energy = (own[stop] - own[start]) * (other[stop - lags] - other[start - lags])
    return float(
        (np.fft.irfft(spectra, size, axis=0)[lags] / np.sqrt(np.where(energy > 0, energy, np.inf))).max()
    )
