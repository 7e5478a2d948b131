"""What the clock of some recordings says about their rate, and about a window for them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ....trainers import FloatArray
from ....trainers.data import Table, all_as_recorded, usual_gap
from ....trainers.data.checks import device_rates, repeated_share
from ....trainers.data.reading import usual_rate
from ....trainers.data.signals import Samples

_WINDOW_SECONDS = 2.0
_LONGEST_WINDOW = 128
_LONGEST_CUT = 512
_SLOWEST_SIGNAL = 1.5  # Hz
_LONGEST_MARK = 10  # samples
_FEWEST_PACKETS = 5
_MOST_RECORDINGS = 50


@dataclass(frozen=True)
class Timing:
    """The rate and the window that `init` suggests."""

    rate: float | None  # to resample to
    hertz: float | None  # after resampling; None where the rows seem to be no signal
    length: int
    question: str | None  # where each row became an example, or events have windows
    before: int | None = None  # samples, for events
    as_cut: bool = False  # the windows came with this length


def suggest_timing(table: Table, is_cut: bool) -> Timing:
    """Resamples only where the devices differ or deliver in bursts, since that removes fast signal."""
    rates = device_rates(table).values()
    rate = None
    hertz = None
    cuts = table.cuts if is_cut and table.cuts and table.cuts.length <= _LONGEST_CUT else None
    as_cut = is_cut and table.time is None
    if as_cut:
        length = cuts.length if cuts else _cut_length(table)
        reason = "The windows have one sample each."
    elif not rates:
        length = 1
        reason = "No column gives the time."
    elif min(rates) < _SLOWEST_SIGNAL:
        length = 1
        reason = f"The rows are {1 / min(rates):.3g} s apart."
    else:
        hertz = usual_rate(min(rates))
        if max(rates) > 1.1 * min(rates) or 0.01 < repeated_share(table) < 0.8:
            rate = hertz
        as_cut = cuts is not None and rate is None
        length = cuts.length if cuts and as_cut else _window_length(table, hertz)
        reason = "A gap or another label comes every few rows."
    question = (
        f"{reason} So each row is taken as one example. Is it? If the rows are a signal, set window.length, "
        "and data.columns.time or data.row_rate."
    )
    return Timing(rate, hertz, length, question if length == 1 else None, as_cut=as_cut)


def suggest_event_timing(table: Table, centred: bool) -> Timing:
    """A window as long as from one event to the next, if nearly all have that much room.

    It begins at the event, unless that is `centred`.
    """
    samples = Samples.of(table)
    assert samples.events is not None
    timing = suggest_timing(replace(table, label=table.label.set_categories([])), is_cut=False)
    rows = samples.events.rows[samples.events.recorded]
    steps = np.diff(np.unique(rows))
    room = samples.bounds[samples.recording_at(rows) + 1] - rows
    length = _LONGEST_WINDOW
    if len(steps):
        length = int(min(np.median(steps), np.quantile(room, 0.05, method="lower")))
    if timing.hertz:
        seconds = length / max(device_rates(table).values())
        length = round(min(seconds, _WINDOW_SECONDS) * timing.hertz)
    length = max(2, min(length if length < 20 else length // 5 * 5, _LONGEST_CUT))
    question = "Each event gets one window. How long before and after an event does the signal matter?"
    return Timing(timing.rate, timing.hertz, length, question, length // 3 if centred else 0)


def marks_moments(column: pd.Categorical) -> bool:
    """Whether a column is a marker's: it is nearly always 0 or empty, and any other value soon ends."""
    values = np.where(np.asarray(column == "0"), 0, column.codes.astype(np.int32) + 1)
    is_mark = values != 0
    begins = is_mark & (np.diff(values, prepend=0) != 0)
    rises = np.diff(is_mark.astype(np.int8), prepend=0) > 0
    if begins.sum() < 2 or rises.sum() < 0.8 * begins.sum():
        return False
    return bool(is_mark.mean() < 0.2 and is_mark.sum() <= _LONGEST_MARK * begins.sum())


def packet_rates(table: Table) -> list[float]:
    """The sample rates of some recordings that are timed by the arrival of packets, so far apart that each
    packet would be a sequence of its own. The others have NaN."""
    if table.time is None:
        return []
    recordings = table.recordings()
    return [_packet_rate(table.time[rows]) for rows in recordings[:: len(recordings) // _MOST_RECORDINGS + 1]]


def _packet_rate(time: FloatArray) -> float:
    time = np.sort(time[~np.isnan(time)])
    steps = np.diff(time)
    firsts = np.r_[0, np.flatnonzero(steps > usual_gap(steps)) + 1]
    if len(firsts) < _FEWEST_PACKETS:
        return np.nan
    size = np.median(np.diff(firsts))
    period = np.median(np.diff(time[firsts]))
    duration = np.median(time[firsts[1:] - 1] - time[firsts[:-1]])
    return float(size / period) if duration < 0.2 * period and period < _WINDOW_SECONDS else np.nan


def _keys(table: Table) -> np.ndarray:
    return table.groups.groupby(list(table.groups.columns), observed=True).ngroup().to_numpy()


def _cut_length(table: Table) -> int:
    changes = np.flatnonzero((np.diff(_keys(table)) != 0) | (np.diff(table.label.codes) != 0)) + 1
    return min(int(np.diff(changes, prepend=0, append=len(table.values)).min()), _LONGEST_CUT)


def _window_length(table: Table, hertz: float) -> int:
    """Two seconds, or less where that would leave a class with hardly a window."""
    assert table.time is not None
    key = _keys(table)
    order = all_as_recorded(table.time, key)
    time = table.time[order]
    # A window needs only some samples with a target, so a slow reference does not shorten it.
    label = table.label.codes[order] if table.targets is None else np.zeros(len(order), int)
    steps = np.abs(np.diff(time))
    gaps = ~(steps <= max(usual_gap(np.array([1 / hertz])), usual_gap(steps)))  # a packet may share one time
    first = np.r_[0, np.flatnonzero((np.diff(key[order]) != 0) | (np.diff(label) != 0) | gaps) + 1]
    last = np.r_[first[1:], len(time)] - 1
    samples = np.nan_to_num(time[last] - time[first]) * hertz + 1
    classes = label[first]
    # Weighted by length: the stretch that a usual sample of the class lies in.
    usual = [
        np.average(samples[classes == c], weights=samples[classes == c]) for c in np.unique(classes) if c >= 0
    ]
    room = min(usual, default=samples.max()) / 2
    length = max(1, round(min(_WINDOW_SECONDS * hertz, _LONGEST_WINDOW, room)))
    return length if length < 20 or length == _LONGEST_WINDOW else length // 5 * 5
