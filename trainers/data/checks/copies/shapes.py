"""Finds short stretches of one recording in another, whatever their scale.

Each recording gives a few probes. Then each is searched for all the probes, by their ups and downs. Two takes
of an exercise share the movement, but only a copy shares the noise, so `likeness` has the last word.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ....arrays import BoolArray, FloatArray, IntArray
from ...signals import Samples
from ..layout import counting, recording_of
from .likeness import LONGEST, Likeness, is_lively, least_for_a_copy, misfits
from .links import Link
from .traces import Trace, View, traces, ups_and_downs

_SHORTEST = 36  # points of a probe
_PROBES = 4_000  # in each view, unless there are more recordings
_BITS = 28  # ups and downs in a key
_KEYS = 8  # for each channel of a probe
_COMMON = 48  # a key that occurs more often is that of a resting or a periodic signal
_MOST = 4  # places are compared for each probe
_AROUND = 400  # points to either side, among which a match must be the only one
_AT_ONCE = 2_000  # places are compared


@dataclass(frozen=True)
class Probes:
    """Short stretches of some recordings, each channel scaled to the same range."""

    recording: IntArray  # [n]
    length: IntArray  # [n]
    shape: np.ndarray  # [n, channels, LONGEST]; past its length, the last value

    @classmethod
    def of(cls, samples: Samples, channels: IntArray, view: View) -> "Probes":
        """Of each recording, its share of a few thousand, and at least one if it is long enough."""
        wanted = np.ceil(_PROBES * np.diff(samples.bounds) / len(samples))
        parts = [_probes(trace, wanted[trace.first :]) for trace in traces(samples, channels, view)]
        return cls(
            np.concatenate([part.recording for part in parts]),
            np.concatenate([part.length for part in parts]),
            np.concatenate([part.shape for part in parts]),
        )

    def __getitem__(self, chosen: IntArray | BoolArray) -> "Probes":
        return Probes(self.recording[chosen], self.length[chosen], self.shape[chosen])

    def links(self, searched: Iterator[Trace], own: bool = False) -> list[Link]:
        """From the recording of a probe to each that holds it. `own`: they are from the searched ones."""
        if not len(self.length):
            return []
        search = _Search(self, own)
        compared: list[tuple[IntArray, FloatArray]] = [(np.zeros(0, dtype=np.int64), np.zeros(0))]
        of_noise, others = [], []
        for trace in searched:
            places = search.best_places(trace)
            for first in range(0, len(places.probe), _AT_ONCE):
                some = places.only(slice(first, first + _AT_ONCE))
                probes = self[some.probe]
                likeness = Likeness.of(
                    probes.shape, _stretches(trace, some.start, probes.length), probes.length
                )
                apart = _apart(some, trace.stride)
                compared.append((some.probe[apart], likeness.correlation[apart]))
                of_noise += _alone(probes, trace, some, likeness, likeness.is_noise)
                others += _alone(probes, trace, some, likeness, ~likeness.is_noise)
        least = least_for_a_copy(*map(np.concatenate, zip(*compared, strict=True)))
        return of_noise + [link for link in others if link.likeness >= least]


def _probes(trace: Trace, wanted: FloatArray) -> Probes:
    """Spread evenly over each recording, and no longer than half of it, so as to fit a trimmed copy."""
    points = np.diff(trace.bounds) // trace.stride
    lengths = np.clip(points // 2, _SHORTEST, LONGEST)
    counts = np.minimum(2 * points // lengths, wanted[: len(points)]).astype(np.int64)
    counts[points < _SHORTEST] = 0
    recording = np.repeat(np.arange(len(counts)), counts)
    place = (counting(counts) + 0.5) / counts[recording]
    starts = trace.bounds[recording] + (place * (points - lengths)[recording]).astype(int) * trace.stride
    shape = _stretches(trace, starts, lengths[recording])
    span = np.ptp(shape, axis=2, keepdims=True)
    scaled = (shape - shape.min(axis=2, keepdims=True)) / np.where(span > 0, span, 1)
    probes = Probes(trace.first + recording, lengths[recording], np.round(scaled * 30_000).astype(np.int16))
    return probes[np.flatnonzero(is_lively(probes.shape, probes.length).any(axis=1))]


def _stretches(trace: Trace, starts: IntArray, lengths: IntArray) -> FloatArray:
    index = starts[:, None] + np.minimum(np.arange(LONGEST), lengths[:, None] - 1) * trace.stride
    return trace.values[:, index].transpose(1, 0, 2)


class _Places(NamedTuple):
    """Where in a trace some probes may stand."""

    probe: IntArray
    start: IntArray
    recording: IntArray  # within the trace

    def only(self, chosen: IntArray | BoolArray | slice) -> "_Places":
        return _Places(*(part[chosen] for part in self))


class _Search:
    """Looks for the probes in one trace after another, and remembers how good each one's places were."""

    def __init__(self, probes: Probes, own: bool) -> None:
        self.probes = probes
        self.own = own
        self.offsets = (probes.length[:, None] - 1 - _BITS) * np.arange(_KEYS) // (_KEYS - 1)
        keys = np.take_along_axis(ups_and_downs(probes.shape, 1, _BITS), self.offsets[:, None], axis=2)
        self.keys = keys.transpose(1, 0, 2)  # [channels, probes, _KEYS]
        self.tables = [_KeyTable(channel.ravel()) for channel in self.keys]
        self.best = np.zeros((len(probes.length), _MOST))  # agreements, the lowest first

    def best_places(self, trace: Trace) -> _Places:
        """Those that share a key and most other ups and downs, and are among a probe's best so far."""
        held = ups_and_downs(trace.values, trace.stride, _BITS)
        places = self._sharing_a_key(trace, held)
        agreeing = np.sort(self._agreement(places, held, trace.stride), axis=0)[-2:]  # all but a dead channel
        score = agreeing.sum(axis=0)
        ranked = np.lexsort((-score, places.probe))
        ranked = ranked[((agreeing[-1] > 0.85) & (score > self.best[places.probe, 0]))[ranked]]
        touched, row, counts = np.unique(places.probe[ranked], return_inverse=True, return_counts=True)
        rank = counting(counts)
        top = rank < _MOST
        scores = np.zeros((len(touched), _MOST))
        scores[row[top], rank[top]] = score[ranked[top]]
        self.best[touched] = np.sort(np.hstack([self.best[touched], scores]), axis=1)[:, -_MOST:]
        return places.only(ranked[top])

    def _sharing_a_key(self, trace: Trace, held: np.ndarray) -> _Places:
        size = held.shape[1]
        pairs = []
        for table, channel in zip(self.tables, held, strict=True):
            asked, place = table.join(channel)
            start = place - self.offsets.ravel()[asked] * trace.stride
            pairs.append((asked // _KEYS * size + start)[start >= 0])
        joined = np.sort(np.concatenate(pairs))
        probe, start = np.divmod(joined[np.diff(joined, prepend=-1) > 0], size)
        recording = recording_of(trace.bounds, start)
        kept = start + (self.probes.length[probe] - 1) * trace.stride < trace.bounds[recording + 1]
        if self.own:
            kept &= trace.first + recording != self.probes.recording[probe]
        return _Places(probe, start, recording).only(kept)

    def _agreement(self, places: _Places, held: np.ndarray, stride: int) -> FloatArray:
        """[channels, places]: the share of ups and downs that agree, or that all disagree."""
        compared = (places.probe[:, None], np.array([0, _KEYS // 2, _KEYS - 1]))
        index = places.start[:, None] + self.offsets[compared] * stride
        differing = [
            np.bitwise_count(channel[index] ^ keys[compared]).mean(axis=1) / _BITS
            for keys, channel in zip(self.keys, held, strict=True)
        ]
        return np.abs(np.array(differing) - 0.5) + 0.5


class _KeyTable:
    """The probes' keys in one channel."""

    def __init__(self, keys: np.ndarray) -> None:
        keys = _unsigned(keys)
        self.order = np.argsort(keys, kind="stable")
        self.keys, self.first, self.asked = np.unique(keys[self.order], return_index=True, return_counts=True)
        self.met = np.zeros(len(self.keys), dtype=np.int64)
        # Looking up every key of a trace would take most of the time, so this first rules out nearly all.
        self.slots = np.zeros(2**22, dtype=bool)
        self.slots[_slot(self.keys)] = True

    def join(self, held: np.ndarray) -> tuple[IntArray, IntArray]:
        """The places, among the probes' keys and among these, of all equal pairs but the common."""
        held = _unsigned(held)
        places = np.flatnonzero(self.slots[_slot(held)])
        rank = np.minimum(np.searchsorted(self.keys, held[places]), len(self.keys) - 1)
        equal = self.keys[rank] == held[places]
        places, rank = places[equal], rank[equal]
        np.add.at(self.met, rank, 1)
        counts = np.where(np.maximum(self.met[rank], self.asked[rank]) > _COMMON, 0, self.asked[rank])
        return self.order[np.repeat(self.first[rank], counts) + counting(counts)], np.repeat(places, counts)


def _unsigned(keys: np.ndarray) -> np.ndarray:
    """The same for a channel whose sign was turned."""
    return np.minimum(keys, keys ^ np.uint32(2**_BITS - 1))


def _slot(keys: np.ndarray) -> np.ndarray:
    return (keys * np.uint32(0x9E3779B1)) >> np.uint32(10)


def _apart(places: _Places, stride: int) -> IntArray:
    """The places, less those that overlap a better one of the same probe."""
    kept = np.ones(len(places.probe), dtype=bool)
    for back in range(1, _MOST):
        same = places.probe[back:] == places.probe[:-back]
        kept[back:] &= ~same | (np.abs(places.start[back:] - places.start[:-back]) > _SHORTEST // 2 * stride)
    return np.flatnonzero(kept)


def _alone(
    probes: Probes, trace: Trace, places: _Places, likeness: Likeness, chosen: BoolArray
) -> Iterator[Link]:
    """A link for each pair of recordings, from the best of their chosen places that is the only one around.

    A machine's signal comes round again, and then fits as well one period on.
    """
    close = np.flatnonzero(likeness.is_close & chosen)
    linked = set()
    for number in close[np.argsort(-likeness.correlation[close], kind="stable")].tolist():
        pair = (int(probes.recording[number]), trace.first + int(places.recording[number]))
        if pair in linked:
            continue
        channels = likeness.channels[number]
        shape = probes.shape[number, channels, : probes.length[number]]
        start = int(places.start[number])
        here, nearby = _misfit_around(shape, trace, channels, start, int(places.recording[number]))
        if nearby > 2 * here + 0.01:
            linked.add(pair)
            correlation = float(likeness.correlation[number])
            yield Link(*pair, correlation, f"down to its noise (correlation {correlation:.3f})")


def _misfit_around(
    shape: np.ndarray, trace: Trace, channels: BoolArray, start: int, recording: int
) -> tuple[float, float]:
    """How badly the shape fits at this place, and at the best other one nearby."""
    before = min(_AROUND, (start - trace.bounds[recording]) // trace.stride)
    end = min(trace.bounds[recording + 1], start + (_AROUND + shape.shape[1]) * trace.stride)
    misfit = misfits(shape, trace.values[:, start - before * trace.stride : end : trace.stride][channels])
    apart = np.abs(np.arange(len(misfit)) - before) > 2
    return float(misfit[before]), float(misfit[apart].min(initial=1.0))
