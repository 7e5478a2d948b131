"""Windows: indices into one array of samples, never copies of it."""

from dataclasses import dataclass

import numpy as np

from ..arrays import BoolArray, FloatArray, IntArray
from ..configuration import WindowSpec


@dataclass(frozen=True)
class Windows:
    starts: IntArray  # [n] index of each window's first sample, ascending
    labels: IntArray  # [n] class codes; -1 where unlabelled

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: BoolArray | IntArray) -> "Windows":
        return Windows(self.starts[chosen], self.labels[chosen])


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
