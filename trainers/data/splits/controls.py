"""Folds for a command, whose training cannot be seen: the controls, and its last training."""

import hashlib
import json
from dataclasses import dataclass, fields
from typing import Literal

import numpy as np

from ...arrays import BoolArray, IntArray
from ..signals import Examples, Samples, Windows
from .folds import TRAINED_ON, Fold, Sides, whole_fold

Control = Literal["wrong_labels", "without_class", "fixed_seeds", "other_seed"]
UNTRAINED = "untrained"  # the scored set of the examples that a control takes out of the training
_ONE_IN = 5  # examples keeps training under wrong labels
_FEWEST = 50  # of each class keep training, so that the script has enough to run on
_TESTED_LAST = 50  # one in so many examples is the test side of a last training


@dataclass(frozen=True, eq=False)
class ControlFold(Fold):
    """A stage with the same examples as ever, on which only a script that heeds its split goes wrong.

    What it takes out of the training stands on the test side. So a script that trains on everything, or on
    all that the split lists, trains just as it did in the stage.
    """

    stage: Fold | None = None
    label: str = ""  # the class that `without_class` never shows
    screened: int = 0  # the seed of the stage's run, with which it is compared

    @classmethod
    def of(cls, stage: Fold, control: Control, label: str, screened: int) -> "ControlFold":
        """The controls of the seed leave the stage as it is."""
        own = {field.name: getattr(stage, field.name) for field in fields(Fold)}
        own |= {"name": f"control_{control}", "control": control}
        return cls(**own, stage=stage, label=label, screened=screened)

    @property
    def split(self) -> str:
        assert self.stage is not None
        definition = [self.name, self.stage.split, self.label, self.screened]
        return hashlib.sha256(json.dumps(definition).encode()).hexdigest()[:16]

    def divide(self, examples: Examples, stops: bool) -> Sides:
        assert self.stage is not None
        sides = self.stage.divide(examples, stops)
        if self.control not in ("wrong_labels", "without_class"):
            return sides
        classes = examples.samples.classes
        trained = np.array([classes.index(name) for name in self.trained])
        if self.control == "wrong_labels":
            train, stopping = (_mislabelled(side, trained) for side in (sides.train, sides.stopping))
        else:
            code = classes.index(self.label)
            train, stopping = (_without(side, code, trained) for side in (sides.train, sides.stopping))
        if not len(stopping):  # it had only that class
            last = np.arange(len(train)) >= len(train) * 5 // 6
            train, stopping = train[~last], train[last]
        taken_out = np.setdiff1d(
            np.concatenate([sides.train.starts, sides.stopping.starts]),
            np.concatenate([train.starts, stopping.starts]),
        )
        untrained = examples.labelled[np.isin(examples.labelled.starts, taken_out)]
        more = {UNTRAINED: (untrained, examples.recordings_of(untrained))} if len(untrained) else {}
        return Sides(train, stopping, {**sides.scored, **more})


def _mislabelled(side: Windows, trained: IntArray) -> Windows:
    """A fifth of each class, under the label of the next."""
    kept: BoolArray = np.zeros(len(side), dtype=bool)
    for code in trained:
        own = np.flatnonzero(side.labels == code)
        kept[own[:: int(np.clip(len(own) // _FEWEST, 1, _ONE_IN))]] = True
    following = np.roll(trained, -1)[np.searchsorted(trained, side.labels[kept])]
    return Windows(side.starts[kept], following)


def _without(side: Windows, code: int, trained: IntArray) -> Windows:
    """The examples of the other classes. Their labels say nothing, but name every class, as a split's do."""
    others = side[side.labels != code]
    turns = np.array([label for other in trained[trained != code] for label in (other, code, code)])
    return Windows(others.starts, np.resize(turns, len(others)))


class _LastFold(Fold):
    def divide(self, examples: Examples, stops: bool) -> Sides:
        sides = super().divide(examples, stops)
        tested = np.arange(len(sides.train)) % _TESTED_LAST == min(len(sides.train), _TESTED_LAST) - 1
        return Sides(sides.train[~tested], sides.stopping, {TRAINED_ON: (sides.train[tested], self.training)})


def last_fold(samples: Samples, seed: int) -> Fold:
    """Trains on everyone. A script needs a test side and an id stands once, so a few are kept back."""
    whole = whole_fold(samples, seed)
    return _LastFold(**{field.name: getattr(whole, field.name) for field in fields(Fold)})
