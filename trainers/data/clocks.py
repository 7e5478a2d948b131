"""What counts as a gap, and what as a date, on a recording's clock."""

import numpy as np

from ..arrays import FloatArray

DATED = 1e8  # seconds; smaller times count from a recording's start, or from midnight
SHORTEST_GAP = 0.25  # seconds; phones deliver in bursts, and a tighter rule would shred their recordings
_GAP_IN_SPACINGS = 2.5


def usual_gap(steps: FloatArray) -> float:
    """The longest step in time that is no gap, for a clock that takes these steps."""
    spacing = float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0
    return max(SHORTEST_GAP, _GAP_IN_SPACINGS * spacing)


def outside_gaps(steps: FloatArray) -> FloatArray:
    return steps[steps <= usual_gap(steps)]
