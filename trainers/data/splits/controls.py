"""Folds for a command, whose training cannot be seen: the controls, and its last training."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import numpy as np

from ...arrays import BoolArray, IntArray
from ..signals import Examples, Samples, Windows
from .folds import TRAINED_ON, Fold, Sides, split_hash, whole_fold

Control = Literal["wrong_labels", "without_class", "one_of_class", "fixed_seeds", "other_seed", "same_seed"]
_ONE_IN = (3, 5)  # the most and the fewest examples that keep training under wrong labels
_ENOUGH = 50  # of each class, for a script to run on
_RENAMED = 10  # one in so many examples bears the label of the class that is missing
_TESTED_LAST = 50  # one in so many examples is the test side of a last training


@dataclass(frozen=True, eq=False)
class ControlFold(Fold):
    """A stage with the same examples as ever, on which only a script that heeds its split goes wrong.

    What it takes out of the training stands on the test side. So a script that trains on everything, or on
    all that the split lists, trains just as it did in the stage.
    """

    stage: Fold | None = None
    label: str = ""  # the class that `without_class` and `one_of_class` take away
    screened: int = 0  # the seed of the stage's run, with which it is compared

    @classmethod
    def of(cls, stage: Fold, control: Control, label: str, screened: int) -> "ControlFold":
        """The controls of the seed leave the stage as it is."""
        changed: dict[str, Any] = _fields_of(stage) | {"name": f"control_{control}", "control": control}
        return cls(**changed, stage=stage, label=label, screened=screened)

    @property
    def split(self) -> str:
        assert self.stage is not None
        return split_hash([self.name, self.stage.split, self.label, self.screened])

    def divide(self, examples: Examples, stops: bool) -> Sides:
        assert self.stage is not None
        sides = self.stage.divide(examples, stops)
        if self.control not in ("wrong_labels", "without_class", "one_of_class"):
            return sides
        classes = examples.samples.classes
        trained = np.array([classes.index(name) for name in self.trained])
        code = classes.index(self.label)
        if self.control == "wrong_labels":
            train, stopping = (_mislabelled(side, trained) for side in (sides.train, sides.stopping))
        elif self.control == "one_of_class":
            train, stopping = (_with_one(side, code) for side in (sides.train, sides.stopping))
        else:
            train, stopping = (_without(side, code) for side in (sides.train, sides.stopping))
        if not len(stopping):  # it had only that class
            last = np.arange(len(train)) >= len(train) * 5 // 6
            train, stopping = train[~last], train[last]
        return Sides(train, stopping, sides.scored)


def _mislabelled(side: Windows, trained: IntArray) -> Windows:
    """A part of each class, under the label of the next. Or of all targets, the low ones as high ones."""
    if side.targets is not None:
        places = np.linspace(0, len(side) - 1, _part_of(side, 25), dtype=int)
        some = side[np.unique(np.argsort(side.targets)[places])]
        assert some.targets is not None
        return replace(some, targets=side.targets.min() + side.targets.max() - some.targets)
    kept: BoolArray = np.zeros(len(side), dtype=bool)
    for code in trained:
        of_class = np.flatnonzero(side.labels == code)
        step = int(np.clip(len(of_class) // _ENOUGH, *_ONE_IN))
        kept[of_class[::step]] = True
    following = np.roll(trained, -1)[np.searchsorted(trained, side.labels[kept])]
    return Windows(side.starts[kept], following)


def _part_of(side: Windows, one_in: int) -> int:
    return max(min(_ENOUGH, len(side) // 3 + 1), len(side) // one_in)


def _without(side: Windows, code: int) -> Windows:
    """The examples of the other classes. A few bear its label, since a split names every class.

    Of targets, the middle ones. They teach little, and yet give a scaler the spread of the inputs.
    """
    if side.targets is not None:
        distance = np.abs(side.targets - np.median(side.targets))
        order = np.argsort(distance, kind="stable")
        other = order[side.targets[order] != side.targets[order[0]]][:1]  # one grade may fill the part
        return side[np.union1d(order[: _part_of(side, 10)], other)]
    others = side[side.labels != code]
    labels = others.labels.copy()
    labels[1::_RENAMED] = code
    return Windows(others.starts, labels)


def _with_one(side: Windows, code: int) -> Windows:
    """The examples of the other classes, and the first of this one. Of targets, the two lowest."""
    if side.targets is not None:
        return side[np.sort(np.unique(side.targets, return_index=True)[1][:2])]
    of_class = side.labels == code
    return side[~of_class | (of_class.cumsum() == 1)]


class _LastFold(Fold):
    def divide(self, examples: Examples, stops: bool) -> Sides:
        sides = super().divide(examples, stops)
        tested = np.arange(len(sides.train)) % _TESTED_LAST == min(len(sides.train), _TESTED_LAST) - 1
        return Sides(sides.train[~tested], sides.stopping, {TRAINED_ON: (sides.train[tested], self.training)})


def last_fold(samples: Samples, seed: int) -> Fold:
    """Trains on everyone. A script needs a test side and an id stands once, so a few are kept back."""
    return _LastFold(**_fields_of(whole_fold(samples, seed)))


def _fields_of(fold: Fold) -> dict[str, Any]:
    return {field.name: getattr(fold, field.name) for field in fields(Fold)}
