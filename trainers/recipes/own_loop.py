"""A `Recipe`: it trains in a loop of its own, or has ours train a network with its objective."""

from collections.abc import Mapping
from dataclasses import replace

from ..arrays import FloatArray
from ..configuration import PARTS, ModelSpec, TrainSpec
from ..devices import computing_on
from ..errors import InputError, UserCodeError
from ..predictor import Classifier, Predictor
from ..recipe import Recipe
from ..task import Listener, Member, Result, Task
from ..usercode import derives_from
from .runner import Place
from .trainer import Trainer, Trial, few_windows


class RecipeTrainer(Trainer):
    """Has a `Recipe` fit itself."""

    kind = "recipe"
    file_format = "safetensors"

    @classmethod
    def knows(cls, made: type) -> bool:
        return derives_from(made, "trueshift", "Recipe")

    @classmethod
    def takes(cls, model: ModelSpec) -> bool:
        return model.name in ("coral", "groupdro") if model.code is None else cls.knows(model.code.load())

    def fit(self, member: Member, place: Place, listener: Listener) -> Result:
        from .running import RecipeRun

        fitted, result = RecipeRun(member, place.device, listener).train()
        return result if fitted is None else replace(result, weights=fitted.to_bytes())

    def load_classifier(self, weights: bytes, classes: int, device: str) -> Classifier:
        from .running import FittedRecipe

        return FittedRecipe.from_bytes(self.configuration, classes, weights, device)

    @property
    def learns_from_support(self) -> bool:
        return super().learns_from_support or self._has_adapt()

    def adapt(self, weights: bytes, member: Member, memory: Mapping[str, FloatArray] | None) -> bytes:
        from .running import FittedRecipe, RecipeRun

        fitted = FittedRecipe.from_bytes(self.configuration, member.task.classes, weights, "cpu")
        member = replace(member, task=member.task.scaled_as(fitted.normalisation, fitted.target_scale))
        RecipeRun(member, "cpu", Listener()).adapt(fitted.recipe)
        adapted = fitted.to_bytes()
        self.require_adapted(fitted, adapted, member.task)
        return adapted

    def _has_adapt(self) -> bool:
        """What a function makes is only known once it is called, so that is taken on trust."""
        code = self.configuration.model.code
        return code is not None and getattr(code.load(), "adapt", None) is not Recipe.adapt

    def trial(self, task: Task, seed: int = 0, device: str = "cpu") -> tuple[Result, list[str]]:
        """A recipe that is stopped leaves no weights, so it is asked for one epoch."""
        listener = Trial(stops=False)
        member = Member("trial", seed, _one_epoch(task)).afresh()
        with computing_on(device):
            return self.fit(member, Place(device), listener), listener.notes

    def check(self, task: Task) -> list[str]:
        from ..randomness import own_randomness

        if self.stops_on == "heldout":
            raise InputError(
                f"{self.configuration.model.name} is a Recipe, which never gets held-out labels. Leave "
                "train.stop_on out."
            )
        with own_randomness():
            self._check_methods(_one_epoch(few_windows(task)).afresh())
        return super().check(task)

    def _check_methods(self, task: Task) -> None:
        """Its `fit` must use the parts that are set, and its `state_dict` must hold what it learnt."""
        from .contract import answer_alike
        from .running import RecipeRun

        name = self.configuration.model.name
        run = RecipeRun(Member("check", 0, task), "cpu", Listener())
        fitted, _ = run.train()
        if fitted is None:
            return  # it diverged, which is an outcome and no mistake
        changed = [key for key in PARTS if getattr(self.configuration.train, key) != getattr(TrainSpec, key)]
        for key in changed:
            if self.train_keys is None and key not in (*run.honoured, "adapt"):
                calls = "run.loss or run.fit" if key == "loss" else "run.fit"
                raise InputError(
                    f"train.{key} has no effect on {name}, which does not call {calls}. Remove it."
                )
        loaded = self.load(fitted.to_bytes(), task.classes)
        unsaved = Predictor(task.configuration, task.classes, fitted)
        if not answer_alike(unsaved, loaded, task.values, task.train.starts):
            raise UserCodeError(
                f"{name} answers otherwise after load_state_dict than after fit. Its state_dict must hold "
                "all that it learnt, and predict_proba must call .eval() on its networks."
            )

    def seeds_itself(self, task: Task) -> bool:
        from ..randomness import own_randomness

        code = self.configuration.model.code
        if code is None or not code.names_a_seed():
            return False
        with own_randomness():
            first, second = (self.trial(few_windows(task), seed)[0].weights for seed in (1, 2))
        return first is not None and first == second


class RocketTrainer(RecipeTrainer):
    """MiniROCKET is a `Recipe` without epochs."""

    by_epochs = False
    train_keys = ("class_weights", "normalisation", "adapt")
    imports = ("sklearn", "sktime_cython")

    @classmethod
    def takes(cls, model: ModelSpec) -> bool:
        return model.code is None and model.name == "rocket"


def _one_epoch(task: Task) -> Task:
    configuration = task.configuration
    return replace(
        task, configuration=replace(configuration, train=replace(configuration.train, max_epochs=1))
    )
