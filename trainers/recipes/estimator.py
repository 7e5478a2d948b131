"""scikit-learn estimators: fitted in one go, on statistics of the windows."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..arrays import FloatArray
from ..configuration import ESTIMATORS, ModelSpec
from ..data.signals import gather
from ..errors import InputError, UserCodeError
from ..predictor import Classifier, Predictor
from ..task import Listener, Member, Result, Task
from ..usercode import derives_from
from .runner import Place
from .trainer import Trainer, few_windows

_MOST_REUSED = 3  # results are kept to stand for repeats. Some hold their training data
_STORED = (
    "A fitted estimator is stored without pickle. It may hold numbers, text, arrays, frames, tensors, your "
    "functions, and objects that hold those. For anything else, write a Recipe."
)


class EstimatorTrainer(Trainer):
    """Fits a built-in estimator, or a user's object with a `fit`."""

    kind = "estimator"
    file_format = "skops"
    imports = ("sklearn",)
    by_epochs = False
    train_keys = ("class_weights", "normalisation", "adapt")
    adapts = ("refit", "_target_")

    @classmethod
    def knows(cls, made: type) -> bool:
        return hasattr(made, "fit") and not derives_from(made, "torch", "Module")

    @classmethod
    def takes(cls, model: ModelSpec) -> bool:
        if model.code is None:
            return model.name in ESTIMATORS
        beside_config = bool(model.code.sources) and hasattr(model.code.load(), "fit")
        return beside_config or model.code.derives_from("sklearn", "BaseEstimator")

    def fit(self, member: Member, place: Place, listener: Listener) -> Result:
        from ..models.estimators import fit_estimator

        began = time.perf_counter()
        estimator = fit_estimator(member.task, member.seed)
        seconds = {"prepare": 0.0, "train": time.perf_counter() - began}
        return Result("ok", estimator.to_bytes(), seconds=seconds)

    def run(
        self, members: Sequence[Member], place: Place, listener: Listener
    ) -> Iterator[tuple[Member, Result]]:
        """Repeats of a model that draws nothing would all be the same, so the first stands for the others."""
        from ..models.estimators import draws_nothing

        if not draws_nothing(members[0].task):
            yield from super().run(members, place, listener)
            return
        results: dict[Task, Result] = {}
        for member in members:
            if member.task not in results:
                for _, result in super().run([member], place, listener):
                    results = {member.task: result} | dict(list(results.items())[:_MOST_REUSED])
                    yield member, result
            elif listener.started(member.key):
                first = results[member.task]
                yield member, replace(first, seconds=dict.fromkeys(first.seconds, 0.0))

    def check(self, task: Task) -> list[str]:
        """What is judged is loaded from its file, so that must answer as the fitted estimator does."""
        from ..models.estimators import fit_estimator
        from ..randomness import own_randomness
        from .contract import answer_alike

        if self.configuration.model.code is None:
            return super().check(task)
        few = few_windows(task).afresh()
        with own_randomness():
            fitted = fit_estimator(few, 0)
            if task.ranked and not hasattr(fitted.estimator, "predict_proba"):
                raise UserCodeError(
                    f"The rule has a measure of the ranking, so {self.configuration.model.name} needs a "
                    "predict_proba. sklearn.calibration.CalibratedClassifierCV gives it one."
                )
            try:
                loaded = self.load(fitted.to_bytes(), task.classes)
            except InputError as error:
                raise UserCodeError(f"{error}\n{_STORED}") from error
            notes = super().check(task)
            unsaved = Predictor(few.configuration, task.classes, fitted)
            if not answer_alike(unsaved, loaded, task.values, few.train.starts):
                name = self.configuration.model.name
                raise UserCodeError(f"{name} answers otherwise once it is saved and loaded again. {_STORED}")
        return notes

    def knows_untaught(self, task: Task) -> bool:
        from ..models.estimators import keeps_a_fitted_model

        return keeps_a_fitted_model(task) or super().knows_untaught(task)

    def load_classifier(self, weights: bytes, classes: int, device: str) -> Classifier:
        from ..models.estimators import FittedEstimator

        return FittedEstimator.from_bytes(self.configuration, classes, weights)

    def adapt(self, weights: bytes, member: Member, memory: Mapping[str, FloatArray] | None) -> bytes:
        from ..models.estimators import FittedEstimator, adapt_estimator

        fitted = FittedEstimator.from_bytes(self.configuration, member.task.classes, weights)
        return adapt_estimator(fitted, member.task, member.seed, memory).to_bytes()

    def memory(self, task: Task) -> Mapping[str, FloatArray]:
        from ..models.estimators import training_rows

        return training_rows(task)

    def load_unseeded(self, weights: bytes, classes: int, device: str) -> Predictor:
        from ..models import running
        from ..models.estimators import FittedEstimator
        from ..models.seeds import forget_random_state

        predictor = self.load(weights, classes, device)
        assert isinstance(predictor.classifier, FittedEstimator)
        with running(predictor.configuration.model):
            forget_random_state(predictor.classifier.estimator)
        return predictor

    def seeds_itself(self, task: Task) -> bool:
        """An estimator that draws nothing also gives the same each time, and that is no fault."""
        code = self.configuration.model.code
        if code is None:
            return False
        from ..models.estimators import fit_estimator, unfitted
        from ..models.seeds import parts_of, takes_every_seed

        estimator = unfitted(task)
        reseeded = {type(part).__name__ for part in parts_of(estimator) if hasattr(part, "get_params")}
        if takes_every_seed(estimator) or not code.names_a_seed(reseeded):
            return False
        task = few_windows(task)
        length = self.configuration.window.length
        # On its own training windows, even a forest answers alike under any seed.
        noise = np.random.default_rng(0).uniform(-2, 2, (64, 1, task.values.shape[1])).repeat(length, axis=1)
        windows = gather(task.values, np.resize(task.train.starts, 64), length)
        is_category = (windows % 1 == 0).all(axis=(0, 1))  # an encoder refuses one that it has not seen
        spread = windows.std(axis=(0, 1)) * (is_category.all() | ~is_category)
        values = (windows + noise * spread).astype(np.float32).reshape(64 * length, -1)
        answers = [
            fit_estimator(task.afresh(), seed).outputs(values, np.arange(64) * length) for seed in (1, 2, 3)
        ]
        return np.array_equal(answers[0], answers[1]) and np.array_equal(answers[0], answers[2])
