"""Stretches of continuous recordings, for decoding windows into activity records."""

import numpy as np

from ..arrays import BoolArray, IntArray
from ..configuration import WindowSpec
from .sequences import Sequences
from .windows import Windows, covered, share_inside


def samples_of(sequences: Sequences, recordings: BoolArray) -> BoolArray:
    return np.repeat(recordings[sequences.recording], np.diff(sequences.bounds))


def development_windows(
    sequences: Sequences, every: Windows, train: Windows, stopping: Windows, length: int
) -> Windows:
    """All windows of the stopping set's stretches, also those that mix labels. A sequence that gave
    nothing to training counts whole."""
    trained, stopped = (
        np.isin(np.arange(len(sequences)), sequences.containing(w.starts)) for w in (train, stopping)
    )
    region = np.repeat(stopped & ~trained, np.diff(sequences.bounds))
    region |= covered(stopping.starts, length, len(region))
    return every[share_inside(every.starts, length, region) == 1]


def spanned(sequences: Sequences, starts: IntArray, spec: WindowSpec) -> BoolArray:
    """[samples]: those in the windows, and those that a step longer than the window skips between two."""
    followed = (np.diff(starts) == spec.step) & (np.diff(sequences.containing(starts)) == 0)
    size = len(sequences.values)
    return covered(starts, spec.length, size) | covered(starts[:-1][followed], spec.step, size)


def stretches(sequences: Sequences, inside: BoolArray) -> IntArray:
    """[samples]: a number that is the same only within one unbroken run of `inside` in one sequence."""
    begins = np.diff(inside, prepend=False)
    begins[sequences.bounds[:-1]] = True
    return np.cumsum(begins)
