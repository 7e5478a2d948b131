"""A fold's windows by side, behind the guards that every split meets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...arrays import BoolArray, IntArray
from ...configuration import WindowSpec
from ...errors import InputError, listed
from ..signals import (
    Samples,
    Sequences,
    Windows,
    covered,
    share_inside,
)
from .folds import Fold


@dataclass(frozen=True)
class ScoredWindows:
    """One scored data set: its windows, and the classes and share of samples that they reach."""

    windows: Windows  # their labels index trained + unknown
    recording: IntArray  # of each window
    recordings: BoolArray  # all that belong to this data set, with windows or without
    present: tuple[str, ...]
    unknown: tuple[str, ...]
    coverage: float


@dataclass(frozen=True)
class Partition:
    """What one training learns from, stops on and is scored on."""

    train: Windows  # their labels index the trained classes
    stopping: Windows
    scored: Mapping[str, ScoredWindows]  # `heldout`, and `selection` in the stage that selects
    measured_overlap: float


def partition(
    samples: Samples, sequences: Sequences, fold: Fold, spec: WindowSpec, stops_on: str | None
) -> Partition:
    """A fold's windows, once it is certain that no side is empty and that no two share a sample.

    `stops_on` is `stopping`, `heldout`, or None for a model that needs no stopping set.
    """
    stops = stops_on == "stopping" or fold.continuous
    sides = fold.divide(samples, sequences, spec, stops)
    apart = {name: windows for name, (windows, _) in sides.scored.items() if name != "development"}
    needed = {"training": sides.train, **apart} | ({"stopping": sides.stopping} if stops else {})
    if lacking := [f"no {name} window" for name, windows in needed.items() if not len(windows)]:
        raise fold.too_few(listed(lacking), spec)
    if len(np.unique(sides.train.labels)) < 2:
        raise fold.too_few("training windows of one class only", spec)
    if not fold.shares_samples:
        # The development data hold the stopping set.
        stopping = sides.scored["development"][0] if fold.continuous else sides.stopping
        require_apart(fold.name, [sides.train, stopping, *apart.values()], spec.length)
    scored = {
        name: scored_windows(samples, sequences, windows, recordings, fold.trained, spec.length)
        for name, (windows, recordings) in sides.scored.items()
    }
    heldout, learnt = (
        scored["heldout"].windows,
        covered(sides.train.starts, spec.length, len(sequences.values)),
    )
    train, stopping = (recoded(part, samples.classes, fold.trained) for part in (sides.train, sides.stopping))
    if stops_on == "heldout" and not stops:
        stopping = heldout[heldout.labels < len(fold.trained)]
    return Partition(train, stopping, scored, float(share_inside(heldout.starts, spec.length, learnt).mean()))


def scored_windows(
    samples: Samples,
    sequences: Sequences,
    windows: Windows,
    recordings: BoolArray,
    trained: Sequence[str],
    length: int,
) -> ScoredWindows:
    """The inventory comes from the recordings' samples, so a class that no window reaches still counts."""
    inventory = samples.inventory(recordings)
    unknown = tuple(name for name in inventory if name not in trained)
    reached = covered(windows.starts, length, len(sequences.values)) & (sequences.labels >= 0)
    recorded = np.add.reduceat(reached, sequences.bounds[:-1], dtype=np.int64) @ sequences.density
    return ScoredWindows(
        recoded(windows, samples.classes, [*trained, *unknown]),
        sequences.recording_at(windows.starts),
        recordings,
        tuple(name for name in trained if name in inventory),
        unknown,
        min(1.0, float(recorded / max(1, samples.class_counts[recordings].sum()))),
    )


def recoded(windows: Windows, old: Sequence[str], new: Sequence[str]) -> Windows:
    place = {name: code for code, name in enumerate(new)}
    codes = np.array([place.get(name, -1) for name in old] + [-1], dtype=np.int32)
    return Windows(windows.starts, codes[windows.labels])


def require_apart(name: str, sides: Sequence[Windows], length: int) -> None:
    """The last guard against leakage: it looks at the windows themselves, not at how they were chosen."""
    end = max(int(side.starts.max(initial=0)) for side in sides) + length
    taken = np.zeros(end, dtype=np.int8)
    for side in sides:
        taken += covered(side.starts, length, end)
    if shared := int((taken > 1).sum()):
        raise InputError(f"In {name}, {shared} samples would stand on two sides. Nothing was trained.")
