"""A fold's examples by side, behind the guards that every split meets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from ...arrays import BoolArray
from ...errors import InputError, listed
from ..signals import Cover, Examples, Reach, Windows
from .folds import DEVELOPMENT, Fold, Sides


@dataclass(frozen=True, eq=False)
class ScoredSet:
    """One test set: the examples that a model is scored on, and the classes that their recordings have."""

    windows: Windows  # their labels index trained + unknown
    recordings: BoolArray  # all that belong to this set, with examples or without
    trained: tuple[str, ...]
    present: tuple[str, ...]
    unknown: tuple[str, ...]
    reach: Reach

    @classmethod
    def of(
        cls, examples: Examples, windows: Windows, recordings: BoolArray, trained: Sequence[str]
    ) -> "ScoredSet":
        """The classes come from the recordings' samples, so one that no window reaches still counts."""
        inventory = examples.samples.inventory(recordings)
        unknown = tuple(name for name in inventory if name not in trained)
        return cls(
            windows=recoded(windows, examples.samples.classes, [*trained, *unknown]),
            recordings=recordings,
            trained=tuple(trained),
            present=tuple(name for name in trained if name in inventory),
            unknown=unknown,
            reach=examples.reach(windows, recordings),
        )


@dataclass(frozen=True)
class Partition:
    """What one training learns from, stops on and is scored on."""

    train: Windows  # their labels index the trained classes
    stopping: Windows
    scored: Mapping[str, ScoredSet]  # `heldout`, and `selection` in the stage that selects
    measured_overlap: float

    @property
    def size(self) -> int:
        """How many windows it holds."""
        return len(self.train) + len(self.stopping) + sum(len(data.windows) for data in self.scored.values())


def partition(examples: Examples, fold: Fold, stops_on: str | None) -> Partition:
    """A fold's examples, once it is certain that no side is empty and that no two share a sample.

    `stops_on` is `stopping`, `heldout`, or None for a model that needs no stopping set.
    """
    examples.require_some()
    examples.require_suited(fold.continuous)
    stops = stops_on == "stopping" or fold.continuous
    sides = fold.divide(examples, stops)
    _guard(examples, fold, sides, stops)
    scored = {
        name: ScoredSet.of(examples, windows, recordings, fold.trained)
        for name, (windows, recordings) in sides.scored.items()
    }
    heldout = next(iter(scored.values())).windows
    train = recoded(sides.train, examples.samples.classes, fold.trained)
    if stops_on == "heldout" and not stops:
        stopping = heldout[heldout.labels < len(fold.trained)]
    else:
        stopping = recoded(sides.stopping, examples.samples.classes, fold.trained)
    length = examples.spec.length
    learnt = Cover.of(train.starts, length)
    return Partition(train, stopping, scored, float(learnt.share(heldout.starts, length).mean()))


def _guard(examples: Examples, fold: Fold, sides: Sides, stops: bool) -> None:
    tested = {name: windows for name, (windows, _) in sides.scored.items() if name != DEVELOPMENT}
    for name, windows in tested.items():
        if not len(windows):
            _require_usable(examples, sides.scored[name][1], f"The {name} side of {fold.name}")
    needed = {"training": sides.train, **tested}
    if stops:
        needed["stopping"] = sides.stopping
    if lacking := [f"no {name} window" for name, windows in needed.items() if not len(windows)]:
        raise fold.too_few(listed(lacking), examples.spec)
    if sides.train.targets is not None and np.ptp(sides.train.targets) == 0:
        raise InputError(
            f"In {fold.name}, every training example has the same target, {sides.train.targets[0]:g}."
        )
    if len(np.unique(sides.train.labels)) < examples.samples.fewest_classes:
        raise fold.too_few("training windows of one class only", examples.spec)
    if not fold.shares_samples:
        # The development data hold the stopping set.
        stopping = sides.scored[DEVELOPMENT][0] if fold.continuous else sides.stopping
        require_apart(fold.name, [sides.train, stopping, *tested.values()], examples.spec.length)


def _require_usable(examples: Examples, recordings: BoolArray, side: str) -> None:
    """Names the causes of an empty side that no other window would mend."""
    samples = examples.samples
    if not recordings.any():
        return
    if not samples.labelled(recordings):
        what = "sample" if samples.events is None else "event"
        raise InputError(f"{side} has no labelled {what}. Check its labels, or hold out other groups.")
    if not recordings[examples.sequences.recording].any():
        raise InputError(
            f"{side} has no usable row: each has a missing value, or is dropped by data.min_length. Look for "
            "an empty channel, or leave these recordings out."
        )
    if samples.events is not None:
        is_theirs = recordings[samples.recording_at(samples.events.rows)]
        if not samples.events.recorded[is_theirs].any():
            raise InputError(f"{side} has no event within its recordings. Check the unit of their times.")


def recoded(windows: Windows, old: Sequence[str], new: Sequence[str]) -> Windows:
    """The same windows, with labels that index `new`. A class that it lacks becomes -1."""
    place = {name: code for code, name in enumerate(new)}
    codes = np.array([place.get(name, -1) for name in old] + [-1], dtype=np.int32)
    return replace(windows, labels=codes[windows.labels])


def require_apart(name: str, sides: Sequence[Windows], length: int) -> None:
    """The last guard against leakage: it looks at the windows themselves, not at how they were chosen."""
    covers = [Cover.of(side.starts, length) for side in sides]
    if shared := sum(map(len, covers)) - len(reduce(Cover.__or__, covers)):
        raise InputError(f"In {name}, {shared} samples would stand on two sides. Nothing was trained.")
