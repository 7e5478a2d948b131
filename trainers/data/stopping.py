"""Cuts the stopping set from the training side."""

import numpy as np

from ..arrays import BoolArray, IntArray
from .windows import Windows, covered, share_inside

SHARE = 0.15
_LEAST_KEPT = 0.4  # of each class's windows stays in training


def cut_stopping(windows: Windows, recording: IntArray, length: int, seed: int) -> tuple[Windows, Windows]:
    """Training and stopping windows that share no sample. `recording` is each window's."""
    stopping = _whole_recordings(windows, recording, seed)
    if stopping is not None:
        return windows[~stopping], windows[stopping]
    return _blocks(windows, length)


def _whole_recordings(windows: Windows, recording: IntArray, seed: int) -> BoolArray | None:
    """None where no choice of recordings keeps every class on both sides."""
    recording, label = (
        np.unique(recording, return_inverse=True)[1],
        np.unique(windows.labels, return_inverse=True)[1],
    )
    counts = np.zeros((recording.max() + 1, label.max() + 1), dtype=np.int64)
    np.add.at(counts, (recording, label), 1)
    total = counts.sum(axis=0)
    order = np.random.default_rng(seed).permutation(len(counts))
    chosen, taken = np.zeros(len(counts), dtype=bool), np.zeros_like(total)
    for code in np.argsort(total, kind="stable"):  # the rarest classes have the fewest recordings to offer
        for candidate in order[counts[order, code] > 0]:
            enough = taken[code] > 0 and taken[code] + counts[candidate, code] / 2 > SHARE * total[code]
            if enough:
                break
            if not chosen[candidate] and (total - taken - counts[candidate] >= _LEAST_KEPT * total).all():
                chosen[candidate], taken = True, taken + counts[candidate]
    return chosen[recording] if taken.all() else None


def _blocks(windows: Windows, length: int) -> tuple[Windows, Windows]:
    """The end of each class. Windows that straddle a cut are dropped, and a class that would lose all its
    training windows by that gives none to the stopping set."""
    stopping = np.zeros(len(windows), dtype=bool)
    for code in np.unique(windows.labels):
        places = np.flatnonzero(windows.labels == code)
        stopping[places[-int(np.ceil(SHARE * len(places))) :]] = True
    while True:
        taken = covered(windows.starts[stopping], length, int(windows.starts[-1]) + length)
        training = share_inside(windows.starts, length, taken) == 0
        starved = stopping & ~np.isin(windows.labels, windows.labels[training])
        if not starved.any():
            return windows[training], windows[stopping]
        stopping &= ~starved
