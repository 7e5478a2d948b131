"""The multi-user strategies: which windows train, which calibrate and which test."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import BoolArray, IntArray
from .windows import Windows

# The trainings. `user_calibrated` needs none of its own: it is `user_independent`, calibrated on the user.
MIXED, USER_DEPENDENT = "mixed", "user_dependent"
USER_INDEPENDENT, USER_ADAPTIVE = "user_independent", "user_adaptive"

_TRAINING_SHARE = 0.6
_LEAST_BLOCKS = 5  # of each user and class, so that 60/20/20 gives each side one
_BLOCK_EXAMPLES = 4  # each cut between two sides costs nearly one window's length


@dataclass(frozen=True)
class Population:
    """Labelled windows by user. A unit is what a split deals: one window, or a block of overlapping ones."""

    windows: Windows
    length: int
    users: tuple[str, ...]
    user: IntArray  # [windows] into `users`
    unit: IntArray  # [windows]
    examples: IntArray  # [users, classes]: how many windows there are that share no sample

    @classmethod
    def of(
        cls, windows: Windows, length: int, users: Sequence[str], user: IntArray, classes: int
    ) -> "Population":
        overlapping = bool((np.diff(windows.starts) < length).any())
        cell = user.astype(np.int64) * classes + windows.labels
        order, examples = np.argsort(cell, kind="stable"), np.bincount(cell, minlength=len(users) * classes)
        unit, units = np.arange(len(windows)), 0
        for code, members in enumerate(np.split(order, np.cumsum(examples)[:-1]) if overlapping else ()):
            if len(members):
                block, examples[code] = _blocks(windows.starts[members], length)
                unit[members], units = units + block, units + block[-1] + 1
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
        one, other = np.zeros_like(part), np.zeros_like(part)
        one[places[side & clear]], other[places[~side & clear]] = True, True
        return one, other


@dataclass(frozen=True)
class Sides:
    """Masks over a population's windows."""

    train: BoolArray
    calibration: BoolArray
    test: BoolArray
    user_calibration: BoolArray | None = None  # in `user_independent`: the user's other half


def shortfalls(population: Population, classes: Sequence[str], least: int) -> dict[str, Mapping[str, int]]:
    """The users who lack `least` examples of some class, or have none at all, with those classes' counts."""
    return {
        user: {name: int(count) for name, count in zip(classes, row, strict=True) if count < max(least, 1)}
        for user, row in zip(population.users, population.examples, strict=True)
        if row.min() < least or not row.any()
    }


def deal(
    population: Population, training: str, users: Sequence[str], user: str | None, seed: Sequence[int]
) -> Sides:
    """`users` take part, and `user` is the one tested. The same seed gives `user_independent` and
    `user_adaptive` the same training windows of the others, and the same test half."""
    name = int.from_bytes(hashlib.sha256((user or "").encode()).digest()[:8])
    random, everybody = np.random.default_rng([*seed, name]), population.having(users)
    own = everybody if user is None else population.having([user])
    if training in (MIXED, USER_DEPENDENT):
        train, rest = population.divide(own, _TRAINING_SHARE, random)
        return Sides(train, *population.divide(rest, 0.5, random))
    half, test = population.divide(own, 0.5, random)
    train, calibration = population.divide(everybody & ~own, _TRAINING_SHARE, random)
    if training == USER_INDEPENDENT:
        return Sides(train, calibration, test, half)
    adaptation, calibration = population.divide(half, 0.5, random)
    return Sides(train | adaptation, calibration, test)


def _stratified(labels: IntArray, share: float, random: np.random.Generator) -> BoolArray:
    """Each class's rounding is carried to the next, so that the whole is within one of its share too."""
    counts, chosen = np.bincount(labels), np.zeros(len(labels), dtype=bool)
    turn = random.permutation(len(counts))
    quotas = np.diff(np.floor(np.cumsum(counts[turn]) * share + random.random()).astype(int), prepend=0)
    for code, quota in zip(turn, quotas, strict=True):
        chosen[random.permutation(np.flatnonzero(labels == code))[:quota]] = True
    return chosen


def _blocks(starts: IntArray, length: int) -> tuple[IntArray, int]:
    """Each window's block, and the number of examples. A block begins with a window that ends before the
    next block begins, so that it keeps that one whichever side its neighbour is dealt to."""
    clear, anchors = np.searchsorted(starts, starts + length), [0]
    while clear[anchors[-1]] < len(starts):
        anchors.append(int(clear[anchors[-1]]))
    blocks = min(len(anchors), max(_LEAST_BLOCKS, len(anchors) // _BLOCK_EXAMPLES))
    example = np.searchsorted(anchors, np.arange(len(starts)), side="right") - 1
    return example * blocks // len(anchors), len(anchors)
