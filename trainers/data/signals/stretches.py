"""The events of each class in some recordings, and those that no example bears."""

import numpy as np

from ...arrays import IntArray
from .examples import Examples


def count_events(examples: Examples) -> tuple[IntArray, IntArray]:
    """[recordings, classes] each: the unbroken stretches of each class, and those that no example bears.

    A gap in time ends no stretch, so the scraps between gaps are no events of their own.
    """
    samples, sequences = examples.samples, examples.sequences
    begins = np.diff(sequences.labels, prepend=-2) != 0
    begins[sequences.bounds[:-1][np.diff(sequences.recording, prepend=-1) != 0]] = True
    starts = np.flatnonzero(begins)
    ends = np.append(starts[1:], len(begins))
    # A recording that left no sequence has lost at least one event of each of its classes.
    lost = ~np.isin(np.arange(len(samples.recordings)), sequences.recording)
    events = ((samples.class_counts > 0) & lost[:, None]).astype(np.int64)
    unscored = events.copy()
    for code in range(len(samples.classes)):
        own = sequences.labels[starts] == code
        bearing = examples.answered.starts[examples.answered.labels == code]
        earliest = starts[own] - examples.spec.length + 1
        borne = np.searchsorted(bearing, ends[own]) > np.searchsorted(bearing, earliest)
        recording = sequences.recording_at(starts[own])
        np.add.at(events[:, code], recording, 1)
        np.add.at(unscored[:, code], recording[~borne], 1)
    return events, unscored
