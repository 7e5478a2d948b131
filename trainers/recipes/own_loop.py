"""A `Recipe`: it trains in a loop of its own, or has ours train a network with its objective."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..configuration import PARTS, ModelSpec, TrainSpec
from ..errors import InputError, UserCodeError
from ..task import Classifier, Listener, Member, Result, Task
from ..usercode import derives_from
from .trainer import Place, Trainer, few_windows


class RecipeTrainer(Trainer):
    kind = "recipe"
    file_format = "safetensors"
    by_epochs = True

    @classmethod
    def knows(cls, made: type) -> bool:
        return derives_from(made, "trueshift", "Recipe")

    @classmethod
    def takes(cls, model: ModelSpec) -> bool:
        return model.name in ("coral", "groupdro") if model.code is None else cls.knows(model.code.load())

    def fit(
        self, members: Sequence[Member], place: Place, listener: Listener
    ) -> Iterator[tuple[Member, Classifier | None, Result]]:
        from .running import RecipeRun

        for member in members:
            if listener.started(member.key):
                run = RecipeRun(member, place.device, listener)
                fitted, result = run.train()
                yield member, fitted and self.load(fitted.to_bytes(), run.classes, place.device), result

    def load(self, data: bytes, classes: int, device: str = "cpu") -> Classifier:
        from .running import FittedRecipe

        return FittedRecipe.from_bytes(self.configuration, classes, data, device)

    def check(self, task: Task) -> None:
        from ..models import own_randomness

        with own_randomness():
            self._try(task)

    def _try(self, task: Task) -> None:
        from ..models import seed_everything
        from .running import RecipeRun

        name, spec = self.configuration.model.name, self.configuration.train
        if self.stops_on == "heldout":
            raise InputError(
                f"{name} is a Recipe, which never gets held-out labels. Leave train.stop_on out."
            )
        run = RecipeRun(Member("check", 0, task := _brief(task)), "cpu", Listener())
        if (fitted := run.train()[0]) is None:
            return  # it diverged, which is an outcome and no mistake
        for key in PARTS if self.train_keys is None else ():
            if getattr(spec, key) != getattr(TrainSpec, key) and key not in run.honoured:
                calls = "run.loss or run.fit" if key == "loss" else "run.fit"
                raise InputError(
                    f"train.{key} has no effect on {name}, which does not call {calls}. Remove it."
                )
        answers = []
        for model in (fitted, self.load(fitted.to_bytes(), task.classes)):
            seed_everything(0, 0)
            answers.append(model.probabilities(task.values, task.train.starts))
        if answers[0].any() and (
            answers[0].min() < 0 or not np.allclose(answers[0].sum(axis=1), 1, atol=0.02)
        ):
            raise UserCodeError(
                f"{name}.predict_proba must give probabilities, which sum to 1 for each window."
            )
        if not np.allclose(*answers, atol=1e-3):
            raise UserCodeError(
                f"{name} answers otherwise after load_state_dict than after fit. Its state_dict must hold "
                "all that it learnt, and predict_proba must switch dropout off."
            )

    def seeds_itself(self, task: Task) -> bool:
        code = self.configuration.model.code
        if code is None or not code.names_a_seed:
            return False
        from ..models import own_randomness
        from .running import RecipeRun

        fitted = (
            RecipeRun(Member("check", seed, _brief(task)), "cpu", Listener()).train()[0] for seed in (1, 2)
        )
        with own_randomness():
            first, second = (one and one.to_bytes() for one in fitted)
        return first is not None and first == second


class RocketTrainer(RecipeTrainer):
    """MiniROCKET is a `Recipe` without epochs."""

    by_epochs = False
    train_keys = ("class_weights", "normalisation")
    imports = ("sklearn", "sktime_cython")

    @classmethod
    def takes(cls, model: ModelSpec) -> bool:
        return model.code is None and model.name == "rocket"


def _brief(task: Task) -> Task:
    own = task.configuration
    return replace(few_windows(task), configuration=replace(own, train=replace(own.train, max_epochs=1)))
