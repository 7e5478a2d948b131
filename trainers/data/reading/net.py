"""A net under every reader: numbers that parse well and still are no samples."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...arrays import BoolArray, FloatArray, IntArray
from ...errors import InputError, listed
from ..clocks import DATED
from ..pieces import converted
from ..spec import BAD_ROWS, CHANNELS, MISSING_WORDS, SKIP_ROWS, TRUST, DataSpec
from ..table import Table
from .header import plain_pattern
from .joining import Part
from .journal import Ambiguous, Journal, together
from .sheet import replaced, without_unused

_WILD = 100  # times the next largest value; an impact or a long tail has values on the way up
_LEAST_WILD = 999
_RARE = 0.05
_FEWEST = 16  # rows, to tell by
_BLOCKS, _BLOCK = 40, 512
_SAME_PACE = 0.3  # of the blocks; the others may be of devices with other rates


def _trusted(channel: str, spec: DataSpec) -> bool:
    return any(fnmatchcase(channel, plain_pattern(pattern)) for pattern in spec.trust)


def refuse_preamble(part: Part, spec: DataSpec) -> None:
    """Some devices write their start time and their rate into every column, above the samples."""
    head = part.values[:3]
    rest = part.values[3:1000]
    if len(rest) < 4 or not head[0].min() == head[0].max() > 0 or not np.isfinite(rest).any():
        return
    low = np.nanmin(rest)
    high = np.nanmax(rest)
    several = len(part.channels) > 1
    rows = 0
    for row in head:
        is_rate = row[0] == spec.row_rate and several and low < high
        beyond = low < high and row[0] > high + 3 * (high - low)
        far = beyond and (several or row[0] >= DATED or row[0] == spec.row_rate)
        follows = rows == 1 and head[0, 0] >= DATED and row[0] % 1 == 0
        if not (row.min() == row.max() > 0 and (is_rate or far or follows)):
            break
        rows += 1
    if rows and not all(_trusted(channel, spec) for channel in part.channels):
        skipped = (spec.skip_rows or 0) + rows
        noun = "rows" if rows > 1 else "row"
        raise Ambiguous(
            f"{part.name}, {noun} {listed(part.lines[:rows])}: every channel holds "
            f"{listed(f'{value:.6g}' for value in head[:rows, 0])}, like a start time or a rate, where the "
            f"samples lie between {low:g} and {high:g}. Set ",
            SKIP_ROWS,
            f" to {skipped}.",
            likely=skipped,
        )


def without_cut_word(words: pd.Categorical, journal: Journal) -> pd.Categorical:
    """A file that stops within its last cell would gain the class `wal` after `walk`."""
    codes = words.codes
    if len(codes) < 3 or codes[-2:].min() < 0 or codes[-3] != codes[-2]:
        return words
    if not str(words[-2]).startswith(str(words[-1])) or (codes == codes[-1]).sum() > 1:
        return words
    journal.count("last cells that were cut short, taken as empty")
    return without_unused(replaced(words, np.array([len(codes) - 1]), ""))


class Readings(NamedTuple):
    """One file's values of one channel."""

    file: str
    channel: str
    values: FloatArray
    peak: float  # the largest size among them
    lines: range | IntArray


def without_wild(parts: Sequence[Part], spec: DataSpec, journal: Journal) -> Iterator[Part]:
    """The parts, with their wild values missing: see `wild_limits`."""
    readings = (
        Readings(part.name, channel, part.values[:, place], part.peaks[place], part.lines)
        for part in parts
        for place, channel in enumerate(part.channels)
    )
    limits = wild_limits(readings, spec, journal)
    for part in parts:
        most = np.array([limits.get(channel, np.inf) for channel in part.channels])
        if (part.peaks > most).any():
            tame = converted(part.values, lambda rows, most=most: np.where(np.abs(rows) > most, np.nan, rows))
            part = replace(part, values=tame)
        yield part


def wild_limits(readings: Iterable[Readings], spec: DataSpec, journal: Journal) -> dict[str, float]:
    """Refuses values far beyond all others of their channel. If bad rows are skipped, it counts them instead,
    and gives each channel's limit."""
    limits = {}
    by_channel: dict[str, list[Readings]] = defaultdict(list)
    for reading in readings:
        by_channel[reading.channel].append(reading)
    faults: dict[str, InputError] = {}
    for channel, of_channel in by_channel.items():
        peak = max(reading.peak for reading in of_channel)
        if peak < _LEAST_WILD or _trusted(channel, spec):
            continue
        limit = limits[channel] = _tame_limit([reading.values for reading in of_channel], peak)
        for file, _, values, _, lines in (reading for reading in of_channel if reading.peak > limit):
            wild = np.flatnonzero(np.abs(values) > limit)
            if spec.bad_rows == "skip":
                journal.count("wild values taken as missing", len(wild))
            elif file not in faults:
                faults[file] = InputError(
                    f'{file}, channel "{channel}", row {lines[wild[0]]}: {values[wild[0]]:.7g} is far '
                    f"outside the channel's range of ±{limit:.3g} ({len(wild):,} such cells). If it means "
                    "no value, list it in ",
                    *(MISSING_WORDS, ". Else set ", BAD_ROWS, "=skip, or name the channel in ", TRUST, "."),
                )
    if faults:
        raise together(faults)
    return limits


def _tame_limit(pieces: Sequence[FloatArray], peak: float) -> float:
    """The largest size below a wide gap that few values are above; else the peak."""
    stride = sum(map(len, pieces)) // 100_000 + 1
    sample = np.abs(np.concatenate([piece[len(piece) // 2 % stride :: stride] for piece in pieces]))
    sample = sample[sample > 0]
    if len(sample) < _FEWEST or peak < _WILD * (usual := np.quantile(sample, 1 - _RARE, method="lower")):
        return peak
    sizes = np.unique(np.concatenate([np.abs(piece[np.abs(piece) >= usual]) for piece in pieces]))
    gaps = np.flatnonzero((sizes[1:] / _WILD >= sizes[:-1]) & (sizes[1:] >= _LEAST_WILD))
    return float(sizes[gaps[0]]) if len(gaps) else peak


def clock_channels(table: Table) -> dict[str, bool]:
    """The channels that are clocks or counters, each with whether it counts the rows one by one."""
    blocks = list(_blocks(table))
    if not blocks:
        return {}
    keeps_pace = _keeps_pace(blocks)
    running = np.mean([_runs_on(block, keeps_pace) for block in blocks], axis=0) >= 0.9
    by_one = np.mean([(np.diff(block, axis=0) == 1).mean(axis=0) for block in blocks], axis=0) > 0.8
    return {table.channels[index]: bool(by_one[index]) for index in np.flatnonzero(running)}


def refuse_clocks(table: Table, spec: DataSpec) -> None:
    """Refuses channels that are clocks or counters: a model would learn when each class was recorded."""
    if clocks := [channel for channel in clock_channels(table) if not _trusted(channel, spec)]:
        raise InputError(
            f"In {table.source}, {listed(clocks)} runs on like a clock or a counter, so a model would learn "
            "when each class was recorded. Leave it out of ",
            CHANNELS,
            ", and name a clock in data.columns.time. If it is a signal, name it in ",
            TRUST,
            ".",
        )


def _blocks(table: Table) -> Iterator[FloatArray]:
    """Consecutive rows of one recording, from all over the table."""
    codes = [table.group(str(axis)).codes for axis in table.groups]
    for start in np.unique(np.linspace(0, max(0, len(table.values) - _FEWEST), _BLOCKS).astype(np.int64)):
        rows = slice(max(0, start - _BLOCK // 2), start + _BLOCK // 2)
        block = table.values[rows][np.all([column[rows] == column[start] for column in codes], axis=0)]
        if len(block) >= _FEWEST:
            yield block.astype(np.float64)


def _keeps_pace(blocks: Sequence[FloatArray]) -> BoolArray:
    """[channels]. A skin that warms rises straight for a while too, but ever more slowly."""
    paces = np.array([np.nan_to_num(np.diff(block, axis=0)).mean(axis=0) for block in blocks])
    usual = np.quantile(paces, 0.5, axis=0, method="lower")
    return (np.abs(paces - usual) <= 0.1 * np.abs(usual)).mean(axis=0) >= _SAME_PACE


def _runs_on(block: FloatArray, keeps_pace: BoolArray) -> BoolArray:
    """[channels]. A missing value counts against none of the three signs."""
    steps = np.diff(block, axis=0)
    known = np.maximum(np.isfinite(steps).sum(axis=0), _FEWEST - 1)
    usual = np.median(np.nan_to_num(steps), axis=0)
    # A counter may wrap, and a clock start again.
    even = (usual != 0) & ((np.abs(steps - usual) <= 1e-3 * np.abs(usual)).sum(axis=0) >= 0.85 * known)
    forward = (steps >= 0).sum(axis=0) >= 0.98 * known
    # Bursts and jitter leave a clock near a straight line; float32 flattens one that counts from 1970.
    centred = np.nan_to_num(block - np.nansum(block, axis=0) / np.maximum(np.isfinite(block).sum(axis=0), 1))
    line = np.linspace(-1, 1, len(block))
    straight = line @ centred > 0.97 * np.linalg.norm(line) * np.linalg.norm(centred, axis=0)
    is_dated = np.fmin.reduce(block, axis=0) >= DATED
    return even | (forward & ((straight & keeps_pace) | is_dated))
