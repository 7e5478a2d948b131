"""Windows: indices into one array of samples, never copies of it."""

from dataclasses import dataclass, replace

import numpy as np

from ...arrays import BoolArray, FloatArray, IntArray
from ...configuration import WindowSpec
from .sequences import Sequences


@dataclass(frozen=True)
class Windows:
    """Some windows of one array of samples, with their labels."""

    starts: IntArray  # [n] index of each window's first sample, ascending
    labels: IntArray  # [n] class codes; -1 where unlabelled
    targets: FloatArray | None = None  # [n] the number to predict, where there is one; then every label is 0

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: BoolArray | IntArray) -> "Windows":
        targets = None if self.targets is None else self.targets[chosen]
        return Windows(self.starts[chosen], self.labels[chosen], targets)


def cut_windows(bounds: IntArray, labels: IntArray, spec: WindowSpec) -> Windows:
    """Every window of the sequences `bounds[i]:bounds[i + 1]`, labelled by the spec's rule or else -1."""
    counts = np.maximum(0, (np.diff(bounds) - spec.length) // spec.step + 1)
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    starts = np.repeat(bounds[:-1], counts) + within * spec.step
    last = starts + spec.length - 1
    chosen = labels[last]
    if spec.label != "last" and len(starts):
        changes = np.concatenate([[0], np.cumsum(labels[1:] != labels[:-1], dtype=np.int32)])
        mixed = changes[starts] != changes[last]
        chosen[mixed] = _majority(labels, starts[mixed], spec.length) if spec.label == "majority" else -1
    return Windows(starts, chosen)


def cut_targets(bounds: IntArray, targets: FloatArray, spec: WindowSpec) -> Windows:
    """Every window, with the mean of the targets that its samples have, or with that of the last one."""
    known = np.isfinite(targets)
    starts = cut_windows(bounds, known.view(np.int8), replace(spec, label="last")).starts
    if spec.label == "last" or spec.length == 1:
        means = targets[starts + spec.length - 1]
    else:
        centre = targets[known.argmax()] if known.any() else 0.0  # keeps the running sum small, and so exact
        sums = np.concatenate([[0], np.cumsum(np.where(known, targets - centre, 0))])
        counts = share_inside(starts, spec.length, known) * spec.length
        means = centre + (sums[starts + spec.length] - sums[starts]) / np.where(counts > 0, counts, np.nan)
    return Windows(starts, np.where(np.isfinite(means), 0, -1).astype(np.int32), means)


def _majority(labels: IntArray, starts: IntArray, length: int) -> IntArray:
    """The commonest label, being unlabelled included. A tie goes to the lower code."""
    best, most = np.full(len(starts), -1), np.zeros(len(starts), dtype=np.int64)
    for code in np.unique(labels):
        places = np.flatnonzero(labels == code)
        count = np.searchsorted(places, starts + length) - np.searchsorted(places, starts)
        best[count > most] = code
        most = np.maximum(most, count)
    return best


def covered(starts: IntArray, length: int, samples: int) -> BoolArray:
    """[samples]: whether each sample lies in one of the windows. The starts are distinct."""
    edges = np.zeros(samples + 1, dtype=np.int32)
    edges[starts] += 1
    edges[starts + length] -= 1
    return np.cumsum(edges[:-1], dtype=np.int32) > 0


def share_inside(starts: IntArray, length: int, inside: BoolArray) -> FloatArray:
    """[windows]: the share of each window's samples that are marked `inside`."""
    running = np.concatenate([[0], np.cumsum(inside, dtype=np.int32)])
    return (running[starts + length] - running[starts]) / length


def gather(values: FloatArray, starts: IntArray, length: int) -> FloatArray:
    """[windows, length, channels]: a copy of a few windows."""
    return values[starts[:, None] + np.arange(length)]


def samples_of(sequences: Sequences, recordings: BoolArray) -> BoolArray:
    """[samples]: those of these [recordings]."""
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
