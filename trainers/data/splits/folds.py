"""A fold: which recordings train, which stop the training, which are scored, and which select."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ...arrays import BoolArray, IntArray
from ...configuration import WindowSpec
from ...errors import InputError
from ..signals import Cover, Examples, Samples, Windows, development_windows

RANDOM = "random"
DEVELOPMENT = "development"  # the scored set on which a decoder is tuned
TRAINED_ON = "training"  # the one scored set of a fold that holds nothing out
_RANDOM_SHARE = 0.2
_STOPPING_SHARE = 0.15
_LEAST_KEPT = 0.4  # of each class's windows stays in training

Groups = Mapping[str, tuple[str, ...]]


def split_hash(definition: object) -> str:
    """A `Fold.split`, from all that defines the fold's sides."""
    return hashlib.sha256(json.dumps(definition, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Sides:
    """A fold's windows, with the samples' class codes. Each scored set comes with its recordings."""

    train: Windows
    stopping: Windows
    scored: Mapping[str, tuple[Windows, BoolArray]]  # `heldout` first


@dataclass(frozen=True, eq=False)
class Fold:
    """One split of the training campaigns, which keeps whole groups apart. Masks are over the recordings.

    Every training of every kind of study is on a fold, and gets its examples through `partition`.
    """

    name: str  # of its stage
    held_out: Groups  # in the order of the axes; the last is the stage's own
    selection: Groups  # on the axis of whichever stage selects
    seed: int  # of the random split and of the stopping set
    training: BoolArray
    scored: BoolArray
    selecting: BoolArray | None  # None unless this stage selects on groups of its own
    trained: tuple[str, ...]
    present: tuple[str, ...]
    continuous: bool = False  # it scores every window and has development data, to decode activity records
    background: str | None = None
    ranked: bool = False  # its probabilities are judged too
    dropped: tuple[str, ...] = ()  # earlier axes that it cannot hold out too, for want of rows
    control: str | None = None  # which one it is, if it only tests a command

    shares_samples: ClassVar[bool] = False  # between its sides

    @property
    def split(self) -> str:
        """With the data's fingerprint, it fixes every side. Stored runs are found by it."""
        definition = [self.name, list(self.held_out.items()), self.selection, self.seed]
        if self.continuous:
            definition += ["continuous", self.background]
        return split_hash(definition)

    @property
    def keeps_probabilities(self) -> bool:
        """Whether its scorings need them unrounded."""
        return self.continuous or self.ranked

    def scored_like(self, other: "Fold") -> "Fold":
        """The same sides, scored as the other fold is."""
        return replace(self, continuous=other.continuous, background=other.background, ranked=other.ranked)

    def divide(self, examples: Examples, stops: bool) -> Sides:
        """The examples of each side. `stops`: whether a stopping set is cut from the training side."""
        length = examples.spec.length
        train = examples.within(examples.labelled, self.training)
        stopping = train[np.zeros(0, dtype=int)]
        if stops and len(train):
            train, stopping = cut_stopping(train, examples.recording(train), length, self.seed)
        tested = examples.every if self.continuous else examples.labelled
        scored = {"heldout": (examples.within(tested, self.scored), self.scored)}
        if self.selecting is not None:
            scored["selection"] = (examples.within(tested, self.selecting), self.selecting)
        if self.continuous:
            tuning = development_windows(examples.sequences, examples.every, train, stopping, length)
            scored[DEVELOPMENT] = (tuning, examples.recordings_of(tuning))
        return Sides(train, stopping, scored)

    def too_few(self, lacking: str, spec: WindowSpec) -> InputError:
        """The refusal where a side is empty."""
        may_mix = spec.label == "pure" and spec.before is None and not spec.pool
        mixed = ", or let windows mix labels with window.label=majority" if may_mix else ""
        if spec.label == "last":
            mixed = ". Or take another window.label, if few windows end on a sample with a label or target"
        return InputError(
            f"window.length={spec.length} leaves {self.name} with {lacking}. Shorten it{mixed}."
        )


class _RandomFold(Fold):
    shares_samples = True

    def divide(self, examples: Examples, stops: bool) -> Sides:
        windows = examples.labelled
        units = examples.units(windows)
        count = int(units.max(initial=-1)) + 1
        rank = np.random.default_rng(self.seed).permutation(count)[units] / count
        cut = _RANDOM_SHARE + _STOPPING_SHARE * (1 - _RANDOM_SHARE) if stops else _RANDOM_SHARE
        stopping = windows[(rank >= _RANDOM_SHARE) & (rank < cut)]
        return Sides(
            windows[rank >= cut], stopping, {"heldout": (windows[rank < _RANDOM_SHARE], self.scored)}
        )


class _WholeFold(Fold):
    shares_samples = True

    def divide(self, examples: Examples, stops: bool) -> Sides:
        sides = super().divide(examples, stops)
        if self.continuous:  # activity records take every window
            tuning = sides.scored[DEVELOPMENT]
            return replace(sides, scored={TRAINED_ON: (examples.every, self.training), DEVELOPMENT: tuning})
        some = sides.train[np.arange(0, len(sides.train), len(sides.train) // 2000 + 1)]
        return replace(sides, scored={TRAINED_ON: (some, self.training)})


def whole_fold(samples: Samples, seed: int) -> Fold:
    """Trains on everything. Its model is scored on some of its own training windows, to see a collapse."""
    everything = np.ones(len(samples.recordings), dtype=bool)
    return _WholeFold(
        "everyone", {}, {}, seed, everything, everything, None, samples.classes, samples.classes
    )


def random_fold(samples: Samples, seed: int) -> Fold:
    """The random split: both sides are all the recordings, and their windows are dealt."""
    everything = np.ones(len(samples.recordings), dtype=bool)
    return _RandomFold(RANDOM, {}, {}, seed, everything, everything, None, samples.classes, samples.classes)


def group_fold(samples: Samples, held_out: Groups, selection: Groups, seed: int) -> Fold:
    """It trains on rows held out on none of its axes, and scores rows held out on all."""
    out = [samples.having(axis, groups) for axis, groups in held_out.items()]
    aside = np.zeros_like(out[0])
    for axis, groups in selection.items():
        aside |= samples.having(axis, groups)
    training = ~np.any(out, axis=0) & ~aside
    scored = np.all(out, axis=0) & ~aside
    last_axis = list(held_out)[-1]
    selecting = None
    if last_axis in selection:
        # They stand in for this axis's held-out groups, on the earlier axes too if they can.
        selecting = np.all([aside, *out[:-1]], axis=0)
        if len(samples.inventory(selecting)) < samples.fewest_classes:
            selecting = aside
    trained = samples.inventory(training)
    present = tuple(name for name in samples.inventory(scored) if name in trained)
    return Fold(
        f"cross_{last_axis}", held_out, selection, seed, training, scored, selecting, trained, present
    )


def groups_in(samples: Samples, recordings: BoolArray, axes: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """The groups that these recordings really have, on each of the axes."""
    present = {axis: set(samples.recordings.loc[recordings, axis].tolist()) for axis in axes}
    return {axis: tuple(name for name in samples.groups(axis) if name in present[axis]) for axis in present}


def cut_stopping(windows: Windows, recording: IntArray, length: int, seed: int) -> tuple[Windows, Windows]:
    """Training and stopping windows that share no sample. `recording` is each window's."""
    stopping = _whole_recordings(windows, recording, seed)
    if stopping is not None:
        return windows[~stopping], windows[stopping]
    return _blocks(windows, length)


def _whole_recordings(windows: Windows, recording: IntArray, seed: int) -> BoolArray | None:
    """None where no choice of recordings keeps every class on both sides."""
    recording = np.unique(recording, return_inverse=True)[1]
    label = np.unique(windows.labels, return_inverse=True)[1]
    counts = np.zeros((recording.max() + 1, label.max() + 1), dtype=np.int64)
    np.add.at(counts, (recording, label), 1)
    total = counts.sum(axis=0)
    order = np.random.default_rng(seed).permutation(len(counts))
    chosen = np.zeros(len(counts), dtype=bool)
    taken = np.zeros_like(total)
    for code in np.argsort(total, kind="stable"):  # the rarest classes have the fewest recordings to offer
        for candidate in order[counts[order, code] > 0]:
            halfway = taken[code] + counts[candidate, code] / 2
            if taken[code] > 0 and halfway > _STOPPING_SHARE * total[code]:
                break
            if not chosen[candidate] and (total - taken - counts[candidate] >= _LEAST_KEPT * total).all():
                chosen[candidate] = True
                taken = taken + counts[candidate]
    return chosen[recording] if taken.all() else None


def _blocks(windows: Windows, length: int) -> tuple[Windows, Windows]:
    """The end of each class. Windows that straddle a cut are dropped, and a class that would lose all its
    training windows by that gives none to the stopping set."""
    stopping = np.zeros(len(windows), dtype=bool)
    for code in np.unique(windows.labels):
        places = np.flatnonzero(windows.labels == code)
        stopping[places[-int(np.ceil(_STOPPING_SHARE * len(places))) :]] = True
    while True:
        training = Cover.of(windows.starts[stopping], length).count(windows.starts, length) == 0
        starved = stopping & ~np.isin(windows.labels, windows.labels[training])
        if not starved.any():
            return windows[training], windows[stopping]
        stopping &= ~starved
