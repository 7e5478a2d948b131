"""Adapts a trained model to one person's support set. Studies and `trueshift adapt` both do it here.

It is always done on the CPU, with the run's seed, so that an export ends as the judged model did.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import FloatArray
from ..configuration import Configuration, Part
from ..data.signals import Examples, Windows
from ..data.splits import compacted, recoded
from ..errors import InputError
from ..predictor import Adjustment, Predictor
from ..task import Listener, Member, Origins, Task, fit_normalisation
from .kinds import trainer_for
from .runner import Place
from .trainer import Trainer

Memory = Mapping[str, FloatArray]  # what a refit needs of the training side
_EPOCHS_ALONE = 100


@dataclass(frozen=True, eq=False)
class Support:
    """One person's first windows, with no sample but their own."""

    values: FloatArray  # with the model's features, and not normalised
    windows: Windows  # those with a label, which indexes the trained classes
    origins: Origins
    trained: tuple[str, ...]

    @classmethod
    def of(cls, examples: Examples, windows: Windows, trained: tuple[str, ...]) -> "Support":
        """Of these windows of the examples. A class that was never trained teaches nothing."""
        samples, windows = compacted(examples, recoded(windows, examples.samples.classes, trained))
        recording = examples.sequences.recording_at(samples)
        firsts = np.flatnonzero(np.diff(recording, prepend=-1))
        origins = Origins(np.append(firsts, len(samples)), recording[firsts], examples.samples.recordings)
        return cls(examples.sequences.values[samples], windows[windows.labels >= 0], origins, trained)

    @property
    def usual_answer(self) -> float:
        """The mean of its targets, or the number of its commonest class."""
        if self.windows.targets is not None and len(self.windows):
            return float(self.windows.targets.mean())
        return int(np.bincount(self.windows.labels, minlength=1).argmax())


def adapt(
    configuration: Configuration,
    weights: bytes,
    classes: int,
    support: Support,
    seed: int,
    memory: Memory | None = None,
) -> tuple[bytes, Adjustment]:
    """The adapted model's weights, and what its `Predictor` must do around them."""
    trainer = adaptable(configuration)
    task, adjustment = _lesson(configuration, classes, support)
    if not len(task.train):
        return weights, adjustment
    if configuration.train.adapt == Part("offset"):
        answers = trainer.load(weights, classes).answer(task.values, task.train.starts)
        assert answers.probabilities is not None and task.train.targets is not None
        errors = (answers.probabilities[:, 0] - task.train.targets)[answers.predicted >= 0]
        return weights, replace(adjustment, offset=-float(errors.mean()) if len(errors) else 0.0)
    if trainer.learns_from_support:
        fresh = type(trainer)(configuration.afresh())
        weights = fresh.adapt(
            weights, Member("adapt", seed, replace(task, configuration=fresh.configuration)), memory
        )
    return weights, adjustment


def fit_alone(configuration: Configuration, classes: int, support: Support, seed: int) -> Predictor | None:
    """The same kind of model, trained on nothing but the support. None if that is too little for it."""
    train = replace(configuration.train, max_epochs=min(configuration.train.max_epochs, _EPOCHS_ALONE))
    task, adjustment = _lesson(replace(configuration, train=train), classes, support)
    if len(np.unique(task.lessons(task.train))) < 2:
        return None
    trainer = adaptable(task.configuration)
    with suppress(InputError, ValueError):  # as for a method that needs several people, or more neighbours
        result = trainer.fit(Member("alone", seed, task).afresh(), Place(), Listener())
        predictor = replace(trainer.load(result.weights, classes), adjustment=adjustment)
        predictor.answer(support.values, support.windows.starts)  # some fail only now
        return predictor
    return None


def adaptable(configuration: Configuration) -> Trainer:
    """The configuration's trainer. It is refused if a support would change nothing in its model."""
    trainer = trainer_for(configuration)
    name = configuration.model.name
    if not isinstance(trainer, Trainer):
        raise InputError(f"{name} leaves no model that protocol.support could adapt.")
    ways = [*trainer.adapts, *(["offset"] if configuration.target else [])]
    part = configuration.train.adapt
    if part is not None and ("_target_" if part.code else part.name) not in ways:
        others = f"Take {' or '.join(ways)}" if ways else "A Recipe brings its own method adapt(support, run)"
        raise InputError(f"train.adapt={part.name} cannot adapt {name}. {others}.")
    if not (trainer.learns_from_support or configuration.train.normalisation == "subject"):
        how = f"Set train.adapt to {' or '.join(ways)}" if ways else "Give it a method adapt(support, run)"
        raise InputError(f"protocol.support would not change {name}. {how}, or train.normalisation=subject.")
    return trainer


def needs_memory(configuration: Configuration) -> bool:
    """Whether adapting takes the training side again."""
    return configuration.train.adapt == Part("refit")


def _lesson(configuration: Configuration, classes: int, support: Support) -> tuple[Task, Adjustment]:
    adjustment = Adjustment()
    if configuration.train.normalisation == "subject":
        centre, scale = fit_normalisation(support.values, "standard")
        adjustment = Adjustment(tuple(centre.tolist()), tuple(scale.tolist()))
    values = adjustment.normalised(support.values)
    windows = support.windows
    task = Task(configuration, values, classes, windows, windows, {})
    return replace(task, trained=support.trained, origins=support.origins), adjustment
