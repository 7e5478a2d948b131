"""Finds the trainer of a configuration, and trains a bundle with it."""

import inspect
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..configuration import Configuration, ModelSpec
from ..errors import InputError
from ..files import Watch
from ..task import Classifier, Listener, Member, Result, Task, predict
from .estimator import EstimatorTrainer
from .lightning import LightningTrainer
from .network import NetworkTrainer
from .own_loop import RecipeTrainer, RocketTrainer
from .trainer import Place, Trainer

# The first that takes a model has it.
_KINDS: tuple[type[Trainer], ...] = (
    RecipeTrainer,
    RocketTrainer,
    LightningTrainer,
    NetworkTrainer,
    EstimatorTrainer,
)


def trainer_for(configuration: Configuration) -> Trainer:
    """The trainer of this configuration's kind of model."""
    model = configuration.model
    if model.makes is not None and _is_function(model):
        kinds = (kind for kind in _KINDS if kind.kind == model.makes)
    else:
        kinds = (kind for kind in _KINDS if kind.takes(model))
    if (kind := next(kinds, None)) is None:
        # Else a stranger's study could name any installed function, and its arguments, for us to call.
        raise InputError(
            f"model._target_ is {model.code and model.code.target}, which is neither a torch.nn.Module, a "
            "Recipe nor a scikit-learn estimator. Call it from a file beside the config."
        )
    return kind(configuration)


def _is_function(model: ModelSpec) -> bool:
    return model.code is not None and bool(model.code.sources) and not inspect.isclass(model.code.load())


def tried(task: Task) -> tuple[str | None, Watch]:
    """Tries the user's code of the task. It gives `ModelSpec.makes`, and the files that were opened.

    A mistake in the code passes here. `Trainer.check` shows it, on the windows of a real split.
    """
    from ..models import make_own, own_randomness

    watch, makes = Watch(), None
    own = task.configuration.with_codes(watch=watch)
    with suppress(InputError), own_randomness():
        if own.model.code and _is_function(own.model):
            named = inspect.signature(own.model.code.load()).parameters
            params = {
                key: value for key, value in own.model.params.items() if key != "statistics" or key in named
            }
            made = type(make_own(replace(own.model, params=params), 0, **task.sizes))
            makes = next((kind.kind for kind in _KINDS if kind.knows(made)), None)
        own = replace(own, model=replace(own.model, makes=makes))
        trainer_for(own).check(replace(task, configuration=own))
    return makes, watch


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
