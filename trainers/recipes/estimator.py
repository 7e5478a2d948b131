"""scikit-learn estimators: fitted in one go, on statistics of the windows."""

import time
from collections.abc import Iterator, Sequence

from ..configuration import ESTIMATORS, ModelSpec
from ..task import Classifier, Listener, Member, Result, Task
from .trainer import Place, Trainer, few_windows


class EstimatorTrainer(Trainer):
    file_format = "skops"
    by_epochs = False
    train_keys = ("class_weights", "normalisation")

    @classmethod
    def takes(cls, model: ModelSpec) -> bool:
        if model.code is None:
            return model.name in ESTIMATORS
        own = bool(model.code.sources) and hasattr(model.code.load(), "fit")
        return own or model.code.derives_from("sklearn", "BaseEstimator")

    def fit(
        self, members: Sequence[Member], place: Place, listener: Listener
    ) -> Iterator[tuple[Member, Classifier | None, Result]]:
        from ..models.estimators import fit_estimator

        for member in members:
            if listener.started(member.key):
                began = time.perf_counter()
                estimator = fit_estimator(member.task, member.seed)
                yield (
                    member,
                    estimator,
                    Result("ok", seconds={"prepare": 0.0, "train": time.perf_counter() - began}),
                )

    def load(self, data: bytes, classes: int, device: str = "cpu") -> Classifier:
        from ..models.estimators import FittedEstimator

        return FittedEstimator.from_bytes(self.configuration, classes, data)

    def check(self, task: Task) -> None:
        from ..models.estimators import fit_estimator

        task = few_windows(task)
        stored = fit_estimator(task, seed=0).to_bytes()
        self.load(stored, task.classes).probabilities(task.values, task.train.starts[:3])
