"""Windows: indices into one array of samples, never copies of it."""

from dataclasses import dataclass

import numpy as np

from ...arrays import BoolArray, FloatArray, IntArray
from ...configuration import WindowSpec
from ..pieces import Ranges, pieces, run_starts
from .cover import Cover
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

    @property
    def class_count(self) -> int:
        """How many classes the labelled ones have."""
        return len(np.unique(self.labels[self.labels >= 0]))


def cut_windows(bounds: IntArray, labels: IntArray, spec: WindowSpec) -> Windows:
    """Every window of the sequences `bounds[i]:bounds[i + 1]`, labelled by the spec's rule or else -1."""
    starts = _window_starts(bounds, spec)
    last = starts + spec.length - 1
    chosen = labels[last]
    if spec.label != "last" and len(starts):
        changes = run_starts(labels)
        mixed = np.searchsorted(changes, starts, side="right") != np.searchsorted(changes, last, side="right")
        chosen[mixed] = (
            _majority(labels, changes, starts[mixed], spec.length) if spec.label == "majority" else -1
        )
    return Windows(starts, chosen)


def cut_targets(bounds: IntArray, targets: FloatArray, spec: WindowSpec) -> Windows:
    """Every window, with the mean of the targets that its samples have, or with that of the last one."""
    starts = _window_starts(bounds, spec)
    if spec.label == "last" or spec.length == 1:
        means = targets[starts + spec.length - 1]
    else:
        known = Ranges.where(np.isfinite(targets))
        # The centre keeps the running sum small, and so exact.
        centre = float(targets[known.starts[0]]) if len(known) else 0.0
        sums = _sums_below(targets, centre, starts + spec.length) - _sums_below(targets, centre, starts)
        counts = Cover(known.starts, known.sizes).share(starts, spec.length) * spec.length
        means = centre + sums / np.where(counts > 0, counts, np.nan)
    return Windows(starts, np.where(np.isfinite(means), 0, -1).astype(np.int32), means)


def _window_starts(bounds: IntArray, spec: WindowSpec) -> IntArray:
    counts = np.maximum(0, (np.diff(bounds) - spec.length) // spec.step + 1)
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.repeat(bounds[:-1], counts) + within * spec.step


def _sums_below(targets: FloatArray, centre: float, places: IntArray) -> FloatArray:
    """Of the known targets, less the centre, that stand before each of these ascending places."""
    sums = np.zeros(len(places))
    total = 0.0
    for piece in pieces(len(targets)):
        terms = np.where(np.isfinite(targets[piece]), targets[piece] - centre, 0)
        running = np.cumsum(np.append(total, terms))
        here = slice(*np.searchsorted(places, [piece.start, piece.stop + 1]))
        sums[here] = running[places[here] - piece.start]
        total = running[-1]
    return sums


def _majority(labels: IntArray, changes: IntArray, starts: IntArray, length: int) -> IntArray:
    """The commonest label, being unlabelled included. A tie goes to the lower code."""
    sizes = np.diff(changes, append=len(labels))
    codes = labels[changes]
    best = np.full(len(starts), -1)
    most = np.zeros(len(starts), dtype=np.int64)
    for code in np.unique(codes):
        count = Cover(changes[codes == code], sizes[codes == code]).count(starts, length)
        best[count > most] = code
        most = np.maximum(most, count)
    return best


def gather(values: FloatArray, starts: IntArray, length: int) -> FloatArray:
    """[windows, length, channels]: a copy of a few windows."""
    return values[starts[:, None] + np.arange(length)]


def development_windows(
    sequences: Sequences, every: Windows, train: Windows, stopping: Windows, length: int
) -> Windows:
    """All windows of the stopping set's stretches, also those that mix labels. A sequence that gave
    nothing to training counts whole."""
    whole = np.setdiff1d(sequences.containing(stopping.starts), sequences.containing(train.starts))
    region = Cover.of(stopping.starts, length) | Ranges(
        sequences.bounds[whole], np.diff(sequences.bounds)[whole]
    )
    return every[region.count(every.starts, length) == length]


def spanned(sequences: Sequences, starts: IntArray, spec: WindowSpec) -> Cover:
    """The samples in the windows, and those that a step longer than the window skips between two."""
    followed = (np.diff(starts) == spec.step) & (np.diff(sequences.containing(starts)) == 0)
    return Cover.of(starts, spec.length) | Cover.of(starts[:-1][followed], spec.step)


def stretches(sequences: Sequences, inside: BoolArray) -> IntArray:
    """[samples]: a number that is the same only within one unbroken run of `inside` in one sequence."""
    begins = np.diff(inside, prepend=False)
    begins[sequences.bounds[:-1]] = True
    return np.cumsum(begins)
