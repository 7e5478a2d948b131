"""What counts as a gap, and what as a date, on a recording's clock."""

import numpy as np

from ..arrays import FloatArray, IntArray

DATED = 1e8  # seconds; smaller times count from a recording's start, or from midnight
SHORTEST_GAP = 0.25  # seconds; phones deliver in bursts, and a tighter rule would shred their recordings
_GAP_IN_SPACINGS = 2.5
_UNORDERED = 0.05  # with more steps back than this, rows are out of order, and not a clock that was reset
_SHUFFLED = 0.25  # of the steps go back, so they tell nothing of the spacing


def usual_gap(steps: FloatArray) -> float:
    """The longest step in time that is no gap, for a clock that takes these steps."""
    spacing = float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0
    return max(SHORTEST_GAP, _GAP_IN_SPACINGS * spacing)


def outside_gaps(steps: FloatArray) -> FloatArray:
    return steps[steps <= usual_gap(steps)]


def between_resets(times: FloatArray, max_gap: float) -> list[IntArray]:
    """The rows of each stretch on which the clock runs on, in the order of their times."""
    resets = np.flatnonzero(np.diff(times) < -max_gap) + 1
    stretches = np.split(np.arange(len(times)), [] if len(resets) > _UNORDERED * (len(times) - 1) else resets)
    return [stretch[np.argsort(times[stretch], kind="stable")] for stretch in stretches]


def as_recorded(times: FloatArray) -> IntArray:
    """One recording's rows in the order in which they were taken; those without a time come last.

    Merely sorting them would interleave trials whose clocks each start at 0.
    """
    known, missing = np.flatnonzero(~np.isnan(times)), np.flatnonzero(np.isnan(times))
    steps = np.diff(times[known])
    gap = np.inf if (steps < 0).sum() > _SHUFFLED * len(steps) else usual_gap(steps)
    return np.concatenate([*(known[rows] for rows in between_resets(times[known], gap)), missing])


def all_as_recorded(times: FloatArray, recordings: IntArray) -> IntArray:
    """The same for a table, by the number of each row's recording."""
    order = np.argsort(recordings, kind="stable")
    each = np.split(order, np.flatnonzero(np.diff(recordings[order])) + 1)
    return np.concatenate([rows[as_recorded(times[rows])] for rows in each])


def clock_steps(times: FloatArray) -> FloatArray:
    """From each of a recording's samples to the next, resets of the clock aside."""
    steps = np.diff(times[as_recorded(times)])
    return steps[steps >= 0]
