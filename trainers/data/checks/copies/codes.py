"""Turns stretches and rows into codes that a near copy has too. Stored sketches depend on every one."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from ....arrays import BoolArray, IntArray
from ...signals import Samples
from ..layout import people_of, recording_of
from .rows import Rows, Scale
from .stretches import DECIMALS, decimals_of, rounded_stretches
from .traces import View, traces, ups_and_downs, views_of

_MOST_CODES = 40_000  # of one coding
_FEWEST_SKIPPED = 8  # one stretch in so many is coded, or overlapping codes could be chained together
_STEPS = (20, 24, 28, 32, 40, 48, 64)  # ups and downs in the code of a stretch
_CELLS = tuple(2 ** (half / 2) for half in range(25))  # to a column's spread, in the code of a row
_BANDS, _BAND = 4, 6  # sets of columns, and the most columns in one. A dead column spoils only some


@dataclass(frozen=True)
class Coding:
    """One way to make codes. Personal rows are scaled within each person."""

    kind: Literal["ups and downs", "rounded", "rows", "personal rows"]
    one_in: int  # of the codes is kept, picked by content, so that a copy keeps the same ones
    fineness: float | None = None  # one of `_STEPS`, `DECIMALS` or `_CELLS`; None while it is to be chosen
    view: View = View(1, 0)  # noqa: RUF009  (a named tuple)


class Codes(NamedTuple):
    """The codes of some recordings."""

    code: np.ndarray
    recording: IntArray
    owner: np.ndarray  # two equal codes of one owner are no coincidence
    repeats: BoolArray  # it comes again in its recording, as that of a resting or a periodic signal does


def codings_of(samples: Samples, channels: IntArray, scale: Scale | None) -> Iterator[Coding]:
    """Those that suit these recordings. `scale` is that of a table of features."""
    for view in views_of(samples)[:2]:
        one_in = max(_FEWEST_SKIPPED, len(samples) * len(channels) // _MOST_CODES)
        yield Coding("ups and downs", one_in, view=view)
    for decimals in DECIMALS:
        if (decimals_of(samples) > decimals).any():
            yield Coding("rounded", max(_FEWEST_SKIPPED, 4 * len(samples) // _MOST_CODES), decimals)
    if scale is not None and len(scale.columns) > 1:
        one_in = len(samples) * _BANDS // _MOST_CODES + 1
        yield Coding("rows", one_in)
        yield Coding("personal rows", one_in)


def codes_of(
    samples: Samples, channels: IntArray, scale: Scale | None, coding: Coding
) -> Iterator[tuple[float, Codes]]:
    """The codes at the coding's fineness, or if it has none yet, at each from the coarsest on."""
    if coding.kind == "ups and downs":
        return _ups_and_downs(samples, channels, coding)
    if coding.kind == "rounded":
        return _rounded(samples, channels, coding)
    assert scale is not None
    return _cells(samples, scale, coding)


def mixed(first: np.ndarray, second: np.ndarray | int) -> np.ndarray:
    """A hash of two whole numbers."""
    value = first.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.asarray(second).astype(np.uint64)
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        value = (value ^ (value >> np.uint64(31))) * np.uint64(factor)
    return value ^ (value >> np.uint64(31))


def _ups_and_downs(samples: Samples, channels: IntArray, coding: Coding) -> Iterator[tuple[float, Codes]]:
    """Of one channel, where it both rises and falls."""
    parts = []
    for trace in traces(samples, channels, coding.view):
        for channel, values in enumerate(trace.values):
            keys = ups_and_downs(values, trace.stride, _STEPS[-1])
            keys ^= -(keys & np.uint64(1))  # the same for a channel whose sign was turned
            beginning = mixed(keys & np.uint64(2 ** _STEPS[0] - 1), channel)
            place = np.flatnonzero(beginning % np.uint64(coding.one_in) == 0)
            recording = recording_of(trace.bounds, place)
            room = (trace.bounds[recording + 1] - place) // trace.stride - 1
            parts.append((keys[place], np.full(len(place), channel), trace.first + recording, room))
    keys, channel, recording, room = map(np.concatenate, zip(*parts, strict=True))
    for steps in _STEPS if coding.fineness is None else [int(coding.fineness)]:
        pattern = keys & np.uint64(2**steps - 1)
        ups = np.bitwise_count(pattern)
        usable = (room >= steps) & (np.minimum(ups, steps - ups) > steps / 6)
        code = mixed(mixed(pattern[usable], channel[usable]), steps)
        yield steps, _of_stretches(samples, code, recording[usable])


def _rounded(samples: Samples, channels: IntArray, coding: Coding) -> Iterator[tuple[float, Codes]]:
    """The rounded values themselves, for a copy whose ups and downs were rounded away."""
    decimals = int(coding.fineness or 0)
    everything = np.ones(len(samples.recordings), dtype=bool)
    parts = []
    for stretches in rounded_stretches(samples, everything, channels, decimals):
        hashes = stretches["hash"].to_numpy()
        kept = mixed(hashes, 0) % np.uint64(coding.one_in) == 0
        parts.append((mixed(hashes[kept], 1), stretches["recording"].to_numpy()[kept]))
    code, recording = map(np.concatenate, zip(*parts, strict=True))
    yield decimals, _of_stretches(samples, code, recording)


def _of_stretches(samples: Samples, code: np.ndarray, recording: IntArray) -> Codes:
    repeats = pd.Index(mixed(code, recording)).duplicated(keep=False)
    return Codes(code, recording, people_of(samples)[1][recording], repeats)


def _cells(samples: Samples, scale: Scale, coding: Coding) -> Iterator[tuple[float, Codes]]:
    """The cell of a grid in which a row lies, in each band of columns."""
    rows = Rows.of(samples, scale, personal=coding.kind == "personal rows")
    count = len(scale.columns)
    width = int(np.clip(count * 3 // 4, 2, _BAND))
    starts = {count * band // _BANDS for band in range(_BANDS)} if width < count else {0}
    bands = [rows.values[:, (start + np.arange(width)) % count] for start in sorted(starts)]
    # One person's rows lie closer together than two people's, and a later campaign may have the same people.
    owner = reduce(mixed, rows.values.view(np.uint32).T, people_of(samples)[1][rows.recording])
    for cells in _CELLS if coding.fineness is None else [coding.fineness]:
        parts = []
        for number, band in enumerate(bands):
            alive = np.flatnonzero(~np.isnan(band).any(axis=1))
            grid = np.floor(band[alive].clip(-1e6, 1e6) * np.float64(cells)).astype(np.int64)
            code = reduce(mixed, grid.T, np.full(len(alive), number))
            kept = code % np.uint64(coding.one_in) == 0
            parts.append((mixed(code[kept], 0), rows.recording[alive[kept]], owner[alive[kept]]))
        code, recording, owners = map(np.concatenate, zip(*parts, strict=True))
        yield cells, Codes(code, recording, owners, repeats=np.zeros(len(code), dtype=bool))
