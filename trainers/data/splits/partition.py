"""A fold's windows by side, behind the guards that every split meets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import BoolArray, FloatArray, IntArray
from ...configuration import WindowSpec
from ...errors import InputError, listed
from ..signals import (
    Samples,
    Sequences,
    Windows,
    covered,
    share_inside,
    spanned,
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
    reached: FloatArray  # [recordings] the share of the labelled samples that windows hold or step over
    overlapping: int  # how many windows in a row share a sample
    step_seconds: float | None
    times: tuple[FloatArray, FloatArray]  # of each window's first and last sample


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
        name: scored_windows(samples, sequences, windows, recordings, fold.trained, spec)
        for name, (windows, recordings) in sides.scored.items()
    }
    heldout, learnt = (
        next(iter(scored.values())).windows,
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
    spec: WindowSpec,
) -> ScoredWindows:
    """The inventory comes from the recordings' samples, so a class that no window reaches still counts."""

    def recorded(inside: BoolArray) -> FloatArray:
        """[recordings]: how many of their labelled samples, as they were recorded, are inside."""
        counts = np.add.reduceat(inside & (sequences.labels >= 0), sequences.bounds[:-1], dtype=np.int64)
        return np.bincount(sequences.recording, counts * sequences.density, len(recordings)).astype(float)

    inventory, starts, labelled = (
        samples.inventory(recordings),
        windows.starts,
        samples.class_counts.sum(axis=1),
    )
    unknown = tuple(name for name in inventory if name not in trained)
    held = recorded(covered(starts, spec.length, len(sequences.values)))
    reached = held if spec.step <= spec.length else recorded(spanned(sequences, starts, spec))
    steps = np.diff(sequences.time[starts])[
        (np.diff(starts) == spec.step) & (np.diff(sequences.containing(starts)) == 0)
    ]
    usual: Any = np.median if spec.length == 1 else np.mean  # the rows of a table have no rule on gaps
    return ScoredWindows(
        recoded(windows, samples.classes, [*trained, *unknown]),
        sequences.recording_at(starts),
        recordings,
        tuple(name for name in trained if name in inventory),
        unknown,
        min(1.0, float(held.sum() / max(1, labelled[recordings].sum()))),
        (reached / np.maximum(1, labelled)).clip(max=1),
        -(-spec.length // spec.step),
        max(0.0, float(usual(steps))) if samples.time is not None and len(steps) else None,
        (sequences.time[starts], sequences.time[starts + spec.length - 1]),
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
