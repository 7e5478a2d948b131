"""A recording's clock: its steps, gaps and resets, and the values between its samples."""

from collections.abc import Iterable

import numpy as np

from ..arrays import FloatArray, IntArray, rows_by_key
from ..errors import InputError
from .pieces import Tally

DATED = 1e8  # seconds; smaller times count from a recording's start, or from midnight
SHORTEST_GAP = 0.25  # seconds; phones deliver in bursts, and a tighter rule would shred their recordings
GAP_IN_SPACINGS = 2.5
_UNORDERED = 0.05  # with more steps back than this, rows may be out of order, and not a clock reset
_SHUFFLED = 0.25  # of the steps go back, so they tell nothing of the spacing
_AGAIN = 1.25  # a clock that was merely corrected runs through less than this many times its range


def usual_step(steps: FloatArray) -> float:
    """The median of the steps in time that go forward; 0 if none does."""
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0


def usual_gap(steps: FloatArray) -> float:
    """The longest step in time that is no gap, for a clock that takes these steps."""
    return max(SHORTEST_GAP, GAP_IN_SPACINGS * usual_step(steps))


def shared_gap(clocks: Iterable[FloatArray]) -> float:
    """The `usual_gap` of these recordings' clocks together."""
    steps = Tally(of_clock[of_clock > 0] for of_clock in map(clock_steps, clocks))
    return usual_gap(steps.at([(len(steps) - 1) // 2, len(steps) // 2]) if len(steps) else np.zeros(0))


def outside_gaps(steps: FloatArray) -> FloatArray:
    return steps[steps <= usual_gap(steps)]


def between_resets(times: FloatArray, max_gap: float) -> list[IntArray]:
    """The rows of each stretch on which the clock runs on, in the order of their times.

    Rows that are out of order jump forward about as often as back. Short trials jump only back.
    """
    if _runs_on(times):
        return [np.arange(len(times))]
    rows = _oldest_first(times)
    steps = np.diff(times[rows])
    resets = np.flatnonzero(steps < -max_gap) + 1
    unordered = len(resets) > _UNORDERED * len(steps) and 4 * (steps > max_gap).sum() > len(resets)
    stretches = np.split(rows, [] if unordered else resets)
    return [stretch[np.argsort(times[stretch], kind="stable")] for stretch in stretches]


def as_recorded(times: FloatArray) -> IntArray:
    """One recording's rows in the order in which they were taken; those without a time come last.

    Merely sorting them would interleave trials whose clocks each start at 0.
    """
    if _runs_on(times):
        return np.arange(len(times))
    return np.concatenate([*_stretches(times), np.flatnonzero(np.isnan(times))])


def all_as_recorded(times: FloatArray, recordings: IntArray) -> IntArray:
    """Takes each row's time and the number of its recording, and gives the rows as they were recorded."""
    return np.concatenate([rows[as_recorded(times[rows])] for rows in rows_by_key(recordings)])


def require_one_clock(times: FloatArray, recording: str, needed_by: str) -> None:
    """Refuses a recording whose clock runs through much of its range again, so that times are ambiguous."""
    spans = np.array([times[rows[[0, -1]]] for rows in _stretches(times) if len(rows)]).reshape(-1, 2)
    if len(spans) > 1 and np.diff(spans).sum() > _AGAIN * np.ptp(spans):
        raise InputError(
            f"The clock of the recording {recording} starts again, as where trials were joined, but "
            f"{needed_by} goes by the time. Give each trial a name of its own, in data.columns.recording."
        )


def clock_steps(times: FloatArray) -> FloatArray:
    """From each of a recording's samples to the next, resets of the clock aside."""
    steps = np.diff(times[as_recorded(times)])
    return steps[steps >= 0]


def interpolated(wanted: FloatArray, time: FloatArray, values: FloatArray) -> FloatArray:
    """The `values` [samples, channels], taken at `time`, linearly interpolated at the `wanted` times."""
    return np.column_stack([np.interp(wanted, time, channel) for channel in values.T])


def nearest_rows(time: FloatArray, known: FloatArray) -> IntArray:
    """For each time, the index of the nearest in the sorted `known`; the earlier on a tie."""
    after = np.minimum(np.searchsorted(known, time), len(known) - 1)
    before = np.maximum(after - 1, 0)
    return np.where(np.abs(time - known[before]) <= np.abs(known[after] - time), before, after)


def _runs_on(times: FloatArray) -> bool:
    """Whether no time is missing or goes back, which is usual and quick to see."""
    return len(times) > 1 and bool((times[1:] >= times[:-1]).all())


def _stretches(times: FloatArray) -> list[IntArray]:
    known = np.flatnonzero(~np.isnan(times))
    steps = np.diff(times[known][_oldest_first(times[known])])
    gap = np.inf if (steps < 0).sum() > _SHUFFLED * len(steps) else usual_gap(steps)
    return [known[rows] for rows in between_resets(times[known], gap)]


def _oldest_first(times: FloatArray) -> IntArray:
    steps = np.diff(times)
    rows = np.arange(len(times))
    return rows[::-1] if (steps < 0).sum() > 3 * (steps > 0).sum() else rows
