"""Samples into sequences: runs without a gap, at one rate."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np

from ...arrays import FloatArray, IntArray, rows_by_key
from ...configuration import SequenceRules
from ...errors import InputError
from ..angles import Unwrapped
from ..cache import cache_of
from ..clocks import SHORTEST_GAP, between_resets, interpolated, nearest_rows, shared_gap
from ..pieces import Pile, Ranges, pieces, run_starts, taken
from ..remembering import Traced, remembered
from ..table import check_size, too_fine
from .samples import Samples

_PASSBAND = 0.4  # of the new rate: four fifths of its Nyquist frequency


@dataclass(frozen=True, eq=False)
class Sequences(Traced):
    """Unbroken runs of samples, one after the other in one array."""

    channels: tuple[str, ...]
    values: FloatArray  # [M, channels]: the one array that all windows index
    labels: IntArray  # [M] into the classes of the samples
    time: FloatArray  # [M] seconds on the recording's clock; without a clock, the row of the table
    bounds: IntArray  # sequence i is bounds[i]:bounds[i + 1]
    recording: IntArray  # [sequences]
    density: FloatArray  # [sequences] how many recorded samples each of its samples stands for
    weight: FloatArray  # [sequences] the same for its labelled samples, of which a slow reference has few
    counts: Mapping[str, int]  # what was dropped or mended
    events: IntArray | None = None  # [events or cuts] the sample at which each falls; -1 in no sequence
    targets: FloatArray | None = None  # [M]
    recorded: IntArray | None = None  # [M] the nearest of the samples as they were recorded

    def __len__(self) -> int:
        return len(self.recording)

    def containing(self, samples: IntArray) -> IntArray:
        return np.searchsorted(self.bounds, samples, side="right") - 1

    def recording_at(self, samples: IntArray) -> IntArray:
        return self.recording[self.containing(samples)]

    @cached_property
    def runs(self) -> Ranges:
        """The stretches of one label within one sequence."""
        starts = np.union1d(run_starts(self.labels), self.bounds[:-1])
        return Ranges(starts, np.diff(starts, append=len(self.labels)))


@remembered("Cutting the recordings into sequences")
def cut_sequences(
    samples: Samples, rules: SequenceRules, timed: bool = True, periods: Sequence[tuple[int, float]] = ()
) -> Sequences:
    """With `timed` false, as for a table of features, each recording is one sequence of its complete rows."""
    if samples.time is None and (rules.rate or rules.max_gap):
        raise InputError(
            f"data.{'rate' if rules.rate else 'max_gap'} needs a clock, "
            f"but {samples.source} has no time column. "
            "Name one in data.columns.time, or give the rate of the rows in data.row_rate."
        )
    counts: Counter[str] = Counter()
    gaps = _max_gaps(samples, rules.max_gap) if timed and samples.time is not None else None
    clock = samples.rows if samples.time is None else samples.time
    if rules.rate and gaps is not None:
        _require_room(samples, rules.rate, gaps)
    values, recorded, time = (Pile(cache_of(samples.values)) for _ in range(3))
    bounds, recordings, densities, weights = [0], [], [], []
    marks = samples.events
    if marks is None and not rules.rate:  # a resampled window is no longer the one that was cut
        marks = samples.cuts
    marked = np.zeros(0, np.int64) if marks is None else np.unique(marks.rows)
    moved = np.full(len(marked), -1)  # the new place of each
    for recording, span in enumerate(samples.spans()):
        elapsed = None if gaps is None else samples.elapsed(span)
        marked_here = slice(*np.searchsorted(marked, [span.start, span.stop]))
        new_place = np.full(0 if marks is None else span.stop - span.start, -1)
        runs = list(_runs(samples, span, timed, elapsed, 0.0 if gaps is None else gaps[recording], counts))
        for run, between in zip(runs, _between(samples, elapsed, runs), strict=True):
            if len(run) < rules.min_length:
                counts.update({"sequences dropped as too short": 1, "samples in them": len(run)})
                continue
            index = span.start + run
            signal = samples.values.take(index, axis=0)
            moments = clock[index].astype(np.float64)
            places = np.arange(len(run))  # of each of its rows among its samples
            if rules.rate and elapsed is not None:
                grid, signal, nearest = resample(elapsed[run], signal, rules.rate, periods, samples.channels)
                moments = grid - grid[0] + moments[0]
                places = np.rint((elapsed[run] - grid[0]) * rules.rate).clip(max=len(grid) - 1).astype(int)
                index = index[nearest]
            rows = run
            if len(between) and elapsed is not None:
                rows = np.append(run, between)
                places = np.append(places, places[nearest_rows(elapsed[between], elapsed[run])])
            weight = len(run) / len(index)
            if samples.targets is not None:
                index, weight = _keeping_targets(index, span.start + rows, places, samples.targets)
            if marks is not None:
                new_place[rows] = bounds[-1] + places
            values.add(signal)
            recorded.add(index)
            time.add(moments)
            bounds.append(bounds[-1] + len(index))
            recordings.append(recording)
            densities.append(len(run) / len(index))
            weights.append(weight)
        moved[marked_here] = new_place[marked[marked_here] - span.start]
    if not recordings:
        dropped = ", ".join(f"{what}: {count}" for what, count in counts.items() if count)
        raise InputError(
            f"No sequence is left of {samples.source} ({dropped}). Check data.channels and data.min_length. "
            "A row counts only if it has every channel, so sensors with their own times need a file each."
        )
    if samples.events is None:
        counts["unlabelled samples"] = len(samples) - int(samples.class_counts.sum())
    events = None
    if marks is not None:
        events = np.where(marks.recorded, moved[np.searchsorted(marked, marks.rows)], -1)
    sources = recorded.whole()
    return Sequences(
        samples.channels,
        values.whole(),
        taken(samples.labels, sources),
        time.whole(),
        np.array(bounds),
        np.array(recordings),
        np.array(densities),
        np.array(weights),
        +counts,
        events,
        None if samples.targets is None else taken(samples.targets, sources),
        sources,
    )


def _between(samples: Samples, elapsed: FloatArray | None, runs: list[IntArray]) -> list[IntArray]:
    """For each run, the rows without signals that lie within its time, as those of a joined log do.

    Their events and targets belong to the nearest sample.
    """
    if elapsed is None or (samples.events is None and samples.targets is None):
        return [np.zeros(0, np.int64)] * len(runs)
    is_dropped = np.isfinite(elapsed)
    for run in runs:
        is_dropped[run] = False
    dropped = np.flatnonzero(is_dropped)
    dropped = dropped[np.argsort(elapsed[dropped], kind="stable")]
    times = elapsed[dropped]
    restarts = any(elapsed[after[0]] <= elapsed[before[-1]] for before, after in pairwise(runs))
    between = []
    for run in runs:
        first = np.searchsorted(times, elapsed[run[0]])
        own = dropped[first : np.searchsorted(times, elapsed[run[-1]], side="right")]
        between.append(own[(own > run.min()) & (own < run.max())] if restarts else own)
    return between


def _keeping_targets(
    sources: IntArray, rows: IntArray, places: IntArray, targets: FloatArray
) -> tuple[IntArray, float]:
    """The row that each sample stands for, and the `Sequences.weight`. One whose source has no target takes
    another row at its place that has: a reference that comes once a second could fall between them all."""
    is_known = np.isfinite(targets[rows])
    others = sources.copy()
    others[places[is_known]] = rows[is_known]
    kept = np.where(np.isfinite(targets[sources]), sources, others)
    return kept, is_known.sum() / max(1, np.isfinite(targets[kept]).sum())


@remembered()
def padded(sequences: Sequences, length: int) -> Sequences:
    """A recording with no sequence of this length has its longest one repeated up to it."""
    sizes = np.diff(sequences.bounds)
    longest = [members[sizes[members].argmax()] for members in rows_by_key(sequences.recording)]
    wanted = sizes.copy()
    wanted[longest] = np.maximum(sizes[longest], length)
    if (wanted == sizes).all():
        return sequences
    check_size("The padded data", int(wanted.sum()), len(sequences.channels))
    bounds = np.concatenate([[0], np.cumsum(wanted)])
    durations = sequences.time[sequences.bounds[1:] - 1] - sequences.time[sequences.bounds[:-1]]
    lap_seconds = durations * sizes / np.maximum(sizes - 1, 1)
    sources, time = (Pile(cache_of(sequences.values)) for _ in range(2))
    for piece in pieces(bounds[-1]):
        places = np.arange(piece.start, piece.stop)
        sequence = np.searchsorted(bounds, places, side="right") - 1
        laps, within = np.divmod(places - bounds[sequence], sizes[sequence])
        sources.add(sequences.bounds[sequence] + within)
        time.add(sequences.time[sequences.bounds[sequence] + within] + laps * lap_seconds[sequence])
    source = sources.whole()
    return replace(
        sequences,
        values=taken(sequences.values, source),
        labels=taken(sequences.labels, source),
        targets=None if sequences.targets is None else taken(sequences.targets, source),
        recorded=None if sequences.recorded is None else taken(sequences.recorded, source),
        time=time.whole(),
        bounds=bounds,
        counts={**sequences.counts, "recordings repeated to fill a window": int((wanted > sizes).sum())},
    )


def _require_room(samples: Samples, rate: float, gaps: FloatArray) -> None:
    """Refuses a rate that would make many samples out of few."""
    seconds = 0.0
    for span, gap in zip(samples.spans(), gaps, strict=True):
        steps = np.diff(np.sort(samples.elapsed(span)))
        seconds += float(steps[steps <= gap + 1e-6].sum())
    made = rate * seconds
    if too_fine(made, len(samples.values), len(samples.channels)):
        raise InputError(
            f"data.rate is {rate:g} Hz, which would make {made:.3g} samples of the {len(samples.values):,} "
            f"in {samples.source}. Lower it, or check data.time_unit."
        )


def _runs(
    samples: Samples,
    span: slice,
    timed: bool,
    elapsed: FloatArray | None,
    max_gap: float,
    counts: Counter[str],
) -> Iterator[IntArray]:
    """The recording's sequences, as indices into it."""
    known = np.isfinite(samples.values[span])
    # `all` along the short axis is slow, and seldom needed.
    complete = np.ones(len(known), bool) if known.all() else np.asarray(known.all(axis=1))
    counts["rows dropped for a missing value"] += int((~complete).sum())
    if elapsed is None:
        index = np.flatnonzero(complete)
        cuts = np.flatnonzero(samples.jumps(span, complete)) + 1 if timed else []
        if len(index):
            yield from np.split(index, cuts)
        return
    counts["rows dropped for a missing time"] += int((complete & np.isnan(elapsed)).sum())
    index = np.flatnonzero(complete & ~np.isnan(elapsed))
    if not len(index):
        return
    stretches = [index[rows] for rows in between_resets(elapsed[index], max_gap)]
    counts["clock resets, each starting a sequence"] += len(stretches) - 1
    counts["backward timestamps, sorted"] += sum(
        int((np.diff(elapsed[np.sort(stretch)]) < 0).sum()) for stretch in stretches
    )
    for stretch in stretches:
        steps = np.diff(elapsed[stretch])
        counts["repeated timestamps, kept"] += int((steps == 0).sum())
        yield from np.split(stretch, np.flatnonzero(steps > max_gap + 1e-6) + 1)


def _max_gaps(samples: Samples, declared: float | None) -> FloatArray:
    """[recordings]: the declared gap, else one from the median spacing of each recording's device."""
    gaps = np.full(len(samples.recordings), declared or SHORTEST_GAP)
    if declared is None:
        spans = list(samples.spans())
        devices = [samples.having("device", [device]) for device in samples.groups("device")]
        for chosen in devices or [np.ones(len(spans), dtype=bool)]:
            gaps[chosen] = shared_gap(samples.elapsed(spans[number]) for number in np.flatnonzero(chosen))
    return gaps


def resample(
    time: FloatArray,
    values: FloatArray,
    rate: float,
    periods: Sequence[tuple[int, float]] = (),
    channels: Sequence[str] = (),
) -> tuple[FloatArray, FloatArray, IntArray]:
    """The new times, the values at them, and the nearest old sample to each.

    Going down, what the new rate cannot hold is filtered out first, or it would return as slow waves that
    were never there. `periods` names the channels that are known to be angles, with their full turn.
    Other angles, and quaternions, are found among the named `channels`.
    """
    duration = time[-1] - time[0]
    grid = time[0] + np.arange(int(duration * rate + 1e-4) + 1) / rate
    nearest = np.searchsorted((time[1:] + time[:-1]) / 2, grid)
    if len(grid) == 1:
        return grid, values[:1], nearest
    known = dict(periods)
    unwrapped = Unwrapped.of(values, ["" if n in known else name for n, name in enumerate(channels)])
    signal = unwrapped.values
    for channel, period in periods:
        signal[:, channel] = np.unwrap(signal[:, channel], period=period)
    moments, first, counts = np.unique(time, return_index=True, return_counts=True)
    signal = np.add.reduceat(signal, first) / counts[:, None]  # samples with one timestamp are averaged
    native = (len(time) - 1) / duration
    if native > 1.05 * rate:
        from scipy.signal import sosfiltfilt

        even = np.linspace(time[0], time[-1], len(time))
        sections = _low_pass(round(2 * _PASSBAND * rate / native, 6))
        padding = int(10 * native / rate)
        signal = sosfiltfilt(
            sections, interpolated(even, moments, signal), axis=0, padlen=min(len(even) - 1, padding)
        )
        moments = even
    signal = unwrapped.wrapped(interpolated(grid, moments, signal), nearest)
    for channel, period in periods:  # back to the turn in which the nearest old sample lies
        signal[:, channel] += period * np.round((values[nearest, channel] - signal[:, channel]) / period)
    return grid, signal.astype(np.float32), nearest


@lru_cache(maxsize=256)
def _low_pass(cutoff: float) -> FloatArray:
    from scipy.signal import butter

    return np.asarray(butter(8, cutoff, output="sos"))
