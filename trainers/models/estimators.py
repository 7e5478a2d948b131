"""The scikit-learn models: made, fitted on window statistics, and stored with skops."""

import zipfile
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import skops.io
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import has_fit_parameter

from ..arrays import FloatArray, IntArray
from ..configuration import Configuration
from ..errors import InputError, UserCodeError
from ..sources import roots as roots_of
from ..task import Task, epoch_seed, fit_normalisation
from .networks import make_own, running, seed_everything
from .statistics import window_statistics
from .svm import PairwiseSVM

# Parts of the built-in models that skops does not trust by itself. They hold numbers and run nothing.
_TRUSTED = frozenset(
    {
        "sklearn.tree._tree.Tree",
        "sklearn.calibration._CalibratedClassifier",
        "sklearn.calibration._SigmoidCalibration",
        "sklearn.calibration._TemperatureScaling",
        f"{PairwiseSVM.__module__}.PairwiseSVM",
    }
)


@dataclass(frozen=True)
class FittedEstimator:
    configuration: Configuration
    classes: int
    estimator: Any
    centre: FloatArray
    scale: FloatArray

    def probabilities(self, values: FloatArray, starts: IntArray) -> FloatArray:
        """[windows, classes]. An estimator without probabilities gives 1 for its answer."""
        answer = np.zeros((len(starts), self.classes), dtype=np.float32)
        if not len(starts):
            return answer
        inputs = (_statistics(self.configuration, values, starts) - self.centre) / self.scale
        with running(self.configuration.model):
            if hasattr(self.estimator, "predict_proba"):
                known = getattr(self.estimator, "classes_", np.arange(self.classes))
                answer[:, known] = self._shaped(self.estimator.predict_proba(inputs), len(starts), len(known))
            else:
                answer[np.arange(len(starts)), self._shaped(self.estimator.predict(inputs), len(starts))] = 1
        return np.nan_to_num(answer)

    def _shaped(self, output: Any, *shape: int) -> Any:
        if np.shape(output) != shape:
            name = self.configuration.model.name
            raise UserCodeError(f"{name} returned the shape {np.shape(output)}, but must return {shape}.")
        return output

    def to_bytes(self) -> bytes:
        with running(self.configuration.model):
            parts = {"estimator": self.estimator, "centre": self.centre, "scale": self.scale}
            return skops.io.dumps(parts, compression=zipfile.ZIP_DEFLATED, compresslevel=1)

    @classmethod
    def from_bytes(cls, configuration: Configuration, classes: int, data: bytes) -> "FittedEstimator":
        code = configuration.model.code
        with running(configuration.model):
            unknown = skops.io.get_untrusted_types(data=data)
            # A user's own estimator is loaded only with their source at hand, and may hold parts of
            # its own files and packages, and of scikit-learn. A pipeline's steps come from what it imports.
            files = set() if code is None else roots_of([*code.sources, *code.packages])
            files |= set(code.libraries) if code and configuration.model.makes else set()
            roots = (
                set() if code is None else {*files, code.target.split(".")[0], "sklearn", "numpy", "scipy"}
            )
            refused = [name for name in unknown if name not in _TRUSTED and name.split(".")[0] not in roots]
            if refused:
                raise InputError(
                    f"The stored estimator holds {', '.join(refused)}, which is not safe to load."
                )
            return cls(configuration, classes, **skops.io.loads(data, trusted=unknown))


def fit_estimator(task: Task, seed: int) -> FittedEstimator:
    configuration, labels = task.configuration, task.train.labels
    inputs = _statistics(configuration, task.values, task.train.starts)
    centre, scale = fit_normalisation(inputs, np.ones(len(inputs), bool), configuration.train.normalisation)
    with running(configuration.model):
        estimator = _make(task, seed)
        seed_everything(seed, 0)
        if hasattr(estimator, "get_params"):  # a fixed random_state would make all repeats the same
            states = [key for key in estimator.get_params() if key.split("__")[-1] == "random_state"]
            estimator.set_params(**dict.fromkeys(states, epoch_seed(seed, 0)))
        extra = {}
        if configuration.train.class_weights == "balanced":
            step, last = estimator.steps[-1] if isinstance(estimator, Pipeline) else ("", estimator)
            if not has_fit_parameter(last, "sample_weight"):
                raise InputError(
                    f"{configuration.model.name} takes no weights. Set train.class_weights=none."
                )
            extra[f"{step}__" * bool(step) + "sample_weight"] = compute_sample_weight("balanced", labels)
        estimator.fit((inputs - centre) / scale, labels, **extra)
    return FittedEstimator(configuration, task.classes, estimator, centre, scale)


def _statistics(configuration: Configuration, values: FloatArray, starts: IntArray) -> FloatArray:
    kind = configuration.model.params.get("statistics", "full")
    return window_statistics(values, starts, configuration.window.length, kind)


def _make(task: Task, seed: int) -> Any:
    model, labels = task.configuration.model, task.train.labels
    params = {key: value for key, value in model.params.items() if key != "statistics"}
    if model.makes is not None:
        return make_own(replace(model, params=params), seed, **task.sizes)
    if model.code is not None:
        return model.code.load()(**params)
    if model.name == "forest":
        return RandomForestClassifier(params["trees"])
    if model.name == "knn":
        return KNeighborsClassifier(min(params["neighbours"], len(labels)), algorithm="brute")
    if model.name == "svm":
        return PairwiseSVM(params["c"])
    return GaussianNB()
