"""Marks by which a recording is known again in other units, or with only some of its channels."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

import numpy as np

from ...signals import Samples

_FEWEST_POINTS = 33
_MOST_POINTS = 65
_MOST_CHANNELS = 16
_MOST_RECORDINGS = 3  # of each person


def own_outlines(samples: Samples, axis: str) -> tuple[str, ...]:
    """A few of each person's. Those that two people share tell nobody."""
    people: Counter[str] = Counter()
    for person in samples.groups(axis):
        marks = set()
        for recording in np.flatnonzero(samples.having(axis, [person]))[:_MOST_RECORDINGS]:
            marks.update(islice(outlines(samples, recording), _MOST_CHANNELS))
        people.update(marks)
    return tuple(sorted(mark for mark, count in people.items() if count == 1))


def outlines(samples: Samples, recording: int) -> Iterator[str]:
    """For each channel: where it rises, between some samples that lie evenly over the recording."""
    start, stop = samples.bounds[recording : recording + 2]
    points = min(stop - start, _MOST_POINTS)
    if points < _FEWEST_POINTS:
        return
    values = samples.values[np.linspace(start, stop - 1, points).astype(int)]
    for rises in (np.diff(values, axis=0) > 0).T:
        if np.count_nonzero(np.diff(rises)) > points // 4:  # a drift or a rest is anybody's
            yield f"{stop - start}:{np.packbits(rises).tobytes().hex()}"
