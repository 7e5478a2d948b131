"""The multi-user strategies: which windows train, which calibrate and which test."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from ...arrays import BoolArray, IntArray, rows_by_key
from ...configuration import WindowSpec
from ...errors import InputError
from ..signals import Examples, Samples, Windows
from .folds import Fold, Sides, cut_stopping, split_hash

# The trainings. `user_calibrated` needs none of its own: it is `user_independent`, calibrated on the user.
MIXED, USER_DEPENDENT = "mixed", "user_dependent"
USER_INDEPENDENT, USER_ADAPTIVE = "user_independent", "user_adaptive"

_TRAINING_SHARE = 0.6
_LEAST_BLOCKS = 5  # of each user and class, so that 60/20/20 gives each side one
_BLOCK_EXAMPLES = 4  # each cut between two sides costs nearly one window's length


@dataclass(frozen=True)
class UserWindows:
    """Labelled windows by user. A unit is what a split deals: one window, or a block of overlapping ones."""

    windows: Windows
    length: int
    users: tuple[str, ...]
    user: IntArray  # [windows] into `users`
    unit: IntArray  # [windows]
    examples: IntArray  # [users, classes]: how many windows there are that share no sample

    @classmethod
    def of(
        cls,
        windows: Windows,
        length: int,
        users: Sequence[str],
        user: IntArray,
        classes: int,
        whole: IntArray | None = None,
    ) -> "UserWindows":
        """`whole` numbers the example of each window, where some have several and must not be parted."""
        if whole is not None and len(firsts := np.unique(whole, return_index=True)[1]) < len(windows):
            counts = np.zeros((len(users), classes), dtype=np.int64)
            np.add.at(counts, (user[firsts], windows.labels[firsts]), 1)
            return cls(windows, length, tuple(users), user, whole, counts)
        cell = user.astype(np.int64) * classes + windows.labels
        examples = np.bincount(cell, minlength=len(users) * classes)
        unit = np.arange(len(windows))
        if (np.diff(windows.starts) < length).any():  # windows that overlap are dealt in blocks
            units = 0
            for members in rows_by_key(cell):
                block, examples[cell[members[0]]] = _blocks(windows.starts[members], length)
                unit[members] = units + block
                units += block[-1] + 1
        return cls(windows, length, tuple(users), user, unit, examples.reshape(len(users), classes))

    def having(self, users: Sequence[str]) -> BoolArray:
        return np.isin(self.user, [self.users.index(name) for name in users])

    def divide(
        self, part: BoolArray, share: float, random: np.random.Generator
    ) -> tuple[BoolArray, BoolArray]:
        """`share` of each class's units, and the rest. Where two windows of different sides would share a
        sample, the earlier one is dropped."""
        places = np.flatnonzero(part)
        _, first, unit = np.unique(self.unit[places], return_index=True, return_inverse=True)
        side = _stratified(self.windows.labels[places[first]], share, random)[unit]
        starts = self.windows.starts[places]
        turns = np.flatnonzero(side[1:] != side[:-1]) + 1
        following = np.searchsorted(turns, np.arange(len(places)), side="right")
        clear = np.append(starts[turns], np.inf)[following] >= starts + self.length
        chosen = np.zeros_like(part)
        chosen[places[side & clear]] = True
        rest = np.zeros_like(part)
        rest[places[~side & clear]] = True
        return chosen, rest


def shortfalls(cohort: UserWindows, classes: Sequence[str], least: int) -> dict[str, Mapping[str, int]]:
    """The users who lack `least` examples of some class, or have none at all, with those classes' counts."""
    return {
        user: {name: int(count) for name, count in zip(classes, row, strict=True) if count < max(least, 1)}
        for user, row in zip(cohort.users, cohort.examples, strict=True)
        if row.min() < least or not row.any()
    }


@lru_cache(maxsize=4)
def user_windows(examples: Examples, axis: str) -> UserWindows:
    """The labelled windows by user, where `axis` tells users apart. Hundreds of folds share them."""
    examples.require_some()
    samples = examples.samples
    users = samples.groups(axis)
    of_recording = pd.Index(users, dtype=object).get_indexer(list(samples.recordings[axis]))
    user = of_recording[examples.recording(examples.labelled)]
    whole = examples.units(examples.labelled)
    return UserWindows.of(examples.labelled, examples.spec.length, users, user, len(samples.classes), whole)


@dataclass(frozen=True, eq=False, kw_only=True)
class UserFold(Fold):
    """One training of a multi-user strategy. It deals windows, and scores calibration sets too."""

    axis: str
    users: tuple[str, ...]  # all who take part
    user: str | None  # the one tested; None in `mixed`
    iteration: int

    @classmethod
    def of(
        cls,
        samples: Samples,
        training: str,
        axis: str,
        users: Sequence[str],
        user: str | None,
        seed: int,
        iteration: int,
    ) -> "UserFold":
        everybody = samples.having(axis, users)
        held_out = {} if user is None else {axis: (user,)}
        scored = everybody if user is None else samples.having(axis, [user])
        sides = (training, held_out, {}, seed, everybody, scored, None, samples.classes, samples.classes)
        return cls(*sides, axis=axis, users=tuple(users), user=user, iteration=iteration)

    @property
    def split(self) -> str:
        return split_hash([self.name, self.axis, self.users, self.user, self.seed, self.iteration])

    @property
    def keeps_probabilities(self) -> bool:
        return True

    def divide(self, examples: Examples, stops: bool) -> Sides:
        cohort = user_windows(examples, self.axis)
        training, masks = self.deal(cohort)
        train = cohort.windows[training]
        stopping = cohort.windows[np.zeros(0, dtype=int)]
        if stops and len(train):
            # All of an adapting user's part must train: a stopping set of whole recordings could take it.
            adapting = [self.user] if self.user and self.name == USER_ADAPTIVE else []
            must_train = cohort.having(adapting)[training]
            others = train[~must_train]
            seed = int(self.split, 16)
            kept, stopping = cut_stopping(others, examples.recording(others), examples.spec.length, seed)
            train = train[must_train | np.isin(train.starts, kept.starts)]
        scored = {}
        for name, mask in masks.items():
            users = [cohort.users[code] for code in np.unique(cohort.user[mask])]
            scored[name] = (cohort.windows[mask], examples.samples.having(self.axis, users))
        return Sides(train, stopping, scored)

    def deal(self, cohort: UserWindows) -> tuple[BoolArray, dict[str, BoolArray]]:
        """Masks of the training windows, and of each scored set. The same seed gives `user_independent` and
        `user_adaptive` the same training windows of the others, and the same test half."""
        name = int.from_bytes(hashlib.sha256((self.user or "").encode()).digest()[:8])
        random = np.random.default_rng([self.seed, self.iteration, name])
        everybody = cohort.having(self.users)
        tested = everybody if self.user is None else cohort.having([self.user])
        if self.name in (MIXED, USER_DEPENDENT):
            train, rest = cohort.divide(tested, _TRAINING_SHARE, random)
            calibration, test = cohort.divide(rest, 0.5, random)
            return train, {"heldout": test, "calibration": calibration}
        half, test = cohort.divide(tested, 0.5, random)
        train, calibration = cohort.divide(everybody & ~tested, _TRAINING_SHARE, random)
        if self.name == USER_INDEPENDENT:
            return train, {"heldout": test, "calibration": calibration, "user_calibration": half}
        adaptation, calibration = cohort.divide(half, 0.5, random)
        return train | adaptation, {"heldout": test, "calibration": calibration}

    def too_few(self, lacking: str, spec: WindowSpec) -> InputError:
        whose = "" if self.user is None else f" for {self.axis} {self.user}"
        return InputError(
            f"{self.name}{whose} has {lacking}. Raise conformal.min_examples, or shorten window.length."
        )


def _stratified(labels: IntArray, share: float, random: np.random.Generator) -> BoolArray:
    """Each class's rounding is carried to the next, so that the whole is within one of its share too."""
    counts = np.bincount(labels)
    chosen = np.zeros(len(labels), dtype=bool)
    turn = random.permutation(len(counts))
    quotas = np.diff(np.floor(np.cumsum(counts[turn]) * share + random.random()).astype(int), prepend=0)
    for code, quota in zip(turn, quotas, strict=True):
        chosen[random.permutation(np.flatnonzero(labels == code))[:quota]] = True
    return chosen


def _blocks(starts: IntArray, length: int) -> tuple[IntArray, int]:
    """Each window's block, and the number of examples. A block begins with a window that ends before the
    next block begins, so that it keeps that one whichever side its neighbour is dealt to."""
    clear = np.searchsorted(starts, starts + length)
    anchors = [0]
    while clear[anchors[-1]] < len(starts):
        anchors.append(int(clear[anchors[-1]]))
    blocks = min(len(anchors), max(_LEAST_BLOCKS, len(anchors) // _BLOCK_EXAMPLES))
    example = np.searchsorted(anchors, np.arange(len(starts)), side="right") - 1
    return example * blocks // len(anchors), len(anchors)
