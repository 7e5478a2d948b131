"""Finds the trainer of a configuration, and trains a bundle with it."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..configuration import Configuration
from ..errors import InputError
from ..task import Classifier, Listener, Member, Result, Task, predict
from .estimator import EstimatorTrainer
from .network import NetworkTrainer
from .trainer import Place, Trainer

_KINDS: tuple[type[Trainer], ...] = (NetworkTrainer, EstimatorTrainer)  # the first that takes a model has it


def trainer_for(configuration: Configuration) -> Trainer:
    """The trainer of this configuration's kind of model."""
    model = configuration.model
    if (kind := next((kind for kind in _KINDS if kind.takes(model)), None)) is None:
        # Else a stranger's study could name any installed function, and its arguments, for us to call.
        raise InputError(
            f"model._target_ is {model.code and model.code.target}, which is neither a torch.nn.Module nor a "
            "scikit-learn estimator. Call it from a file beside the config."
        )
    return kind(configuration)


def train_bundle(
    members: Sequence[Member], place: Place | None = None, listener: Listener | None = None
) -> Iterator[tuple[Member, Result]]:
    """Trains members with one `Trainer.bundle_key`, and yields each one's result as it finishes."""
    trainer = trainer_for(members[0].task.configuration)
    for member, classifier, result in trainer.fit(members, place or Place(), listener or Listener()):
        yield member, result if result.outcome == "pruned" else _scored(member.task, classifier, result)


def _scored(task: Task, classifier: Classifier | None, result: Result) -> Result:
    began = time.perf_counter()
    predictions = {
        name: predict(classifier, task.values, starts, task.keep_probabilities)
        for name, starts in task.scored.items()
    }
    collapsed = result.outcome == "ok" and any(
        np.ptp(one.predicted) == 0 for one in [*predictions.values()][:1]
    )
    return replace(
        result,
        outcome="collapsed" if collapsed else result.outcome,
        weights=None if classifier is None else classifier.to_bytes(),
        predictions=predictions,
        probed=tuple(classifier.probabilities(*task.probe) for _ in range(2))
        if classifier and task.probe
        else (),
        seconds={**result.seconds, "score": time.perf_counter() - began},
    )
