"""A stage: which recordings train, which are scored, and which select."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from ..arrays import BoolArray
from .ordering import naturally
from .samples import Samples

RANDOM = "random"
Groups = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class Stage:
    """The masks are over the recordings. In `random` both sides are all of them, and windows are split."""

    name: str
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

    def scored_like(self, other: "Stage") -> "Stage":
        return replace(self, continuous=other.continuous, background=other.background)

    @property
    def split(self) -> str:
        """With the data's fingerprint, it fixes every side."""
        definition = [self.name, list(self.held_out.items()), self.selection, self.seed]
        definition += ["continuous", self.background] if self.continuous else []
        return hashlib.sha256(json.dumps(definition, sort_keys=True).encode()).hexdigest()[:16]


def random_stage(samples: Samples, seed: int) -> Stage:
    everything = np.ones(len(samples.recordings), dtype=bool)
    return Stage(RANDOM, {}, {}, seed, everything, everything, None, samples.classes, samples.classes)


def structural_stage(samples: Samples, held_out: Groups, selection: Groups, seed: int) -> Stage:
    """It trains on rows held out on none of its axes, and scores rows held out on all."""
    out = [samples.having(axis, groups) for axis, groups in held_out.items()]
    aside = reduce(
        np.logical_or, (samples.having(*item) for item in selection.items()), np.zeros_like(out[0])
    )
    training, scored = ~np.any(out, axis=0) & ~aside, np.all(out, axis=0) & ~aside
    own, selecting = list(held_out)[-1], None
    if own in selection:  # they stand in for this axis's held-out groups, on the earlier axes too if they can
        selecting = np.all([aside, *out[:-1]], axis=0)
        selecting = selecting if len(samples.inventory(selecting)) > 1 else aside
    trained = samples.inventory(training)
    present = tuple(name for name in samples.inventory(scored) if name in trained)
    return Stage(f"cross_{own}", held_out, selection, seed, training, scored, selecting, trained, present)


def groups_in(samples: Samples, recordings: BoolArray, axes: Groups) -> dict[str, tuple[str, ...]]:
    """The groups that these recordings really have, on each of the axes."""
    return {axis: tuple(naturally(samples.recordings.loc[recordings, axis])) for axis in axes}
