"""The scikit-learn models: made, fitted on window statistics, and stored with skops."""

import math
import zipfile
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any, Self

import numpy as np
import skops.io
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import has_fit_parameter

from ..arrays import BoolArray, FloatArray, IntArray
from ..configuration import Configuration, ModelSpec
from ..errors import InputError, UserCodeError
from ..normalisation import fit_normalisation
from ..progress import epoch_seed
from ..task import Task
from .building import running, seed_everything
from .statistics import window_statistics

# Parts of the built-in models that skops does not trust by itself. They hold numbers and run nothing.
_TRUSTED = frozenset(
    {
        "sklearn.tree._tree.Tree",
        "sklearn.calibration._CalibratedClassifier",
        "sklearn.calibration._SigmoidCalibration",
        "sklearn.calibration._TemperatureScaling",
        f"{__name__}.PairwiseSVM",
    }
)
_CELLS = 1 << 22  # of the linear systems that are solved at once


class PairwiseSVM(ClassifierMixin, BaseEstimator):
    """An RBF machine with LIBSVM's probabilities: Platt's sigmoid for each pair of classes, coupled by the
    second method of Wu, Lin and Weng. scikit-learn is dropping them for one-against-rest calibration, whose
    prediction sets are a third larger on WISDM."""

    def __init__(self, c: float = 1.0, random_state: int | None = None) -> None:
        self.c, self.random_state = c, random_state

    def fit(self, inputs: FloatArray, labels: IntArray, sample_weight: FloatArray | None = None) -> Self:
        self.classes_, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
        weights = np.ones(len(codes)) if sample_weight is None else sample_weight
        gamma: Any = 1 / (inputs.shape[1] * float(inputs.var()) or 1)  # "scale", but the same in every fold
        machine = partial(SVC, C=self.c, gamma=gamma, decision_function_shape="ovo")
        self.machine_ = machine().fit(inputs, codes, weights)
        if (folds := min(5, int(counts.min()))) > 1:
            margins = np.empty((len(codes), math.comb(len(counts), 2)), dtype=np.float32)
            folding = StratifiedKFold(folds, shuffle=True, random_state=self.random_state)
            for fitted, held in folding.split(inputs, codes):
                part = machine().fit(inputs[fitted], codes[fitted], weights[fitted])
                margins[held] = _margins(part, inputs[held])
        else:  # a class of one example cannot be held out
            margins = _margins(self.machine_, inputs)
        sigmoids = []
        for pair, (first, second) in enumerate(combinations(range(len(counts)), 2)):
            rows = (codes == first) | (codes == second)
            sigmoids.append(_platt(margins[rows, pair], codes[rows] == first, weights[rows]))
        self.sigmoids_ = np.array(sigmoids)
        return self

    def predict_proba(self, inputs: FloatArray) -> FloatArray:
        pieces = min(len(inputs), len(inputs) * len(self.classes_) ** 2 // _CELLS + 1)
        return np.concatenate([self._coupled(piece) for piece in np.array_split(inputs, pieces)])

    def _coupled(self, inputs: FloatArray) -> FloatArray:
        """The p that sums to 1 and minimises the sum of (r[j, i] p[i] − r[i, j] p[j])²."""
        classes, (slope, offset) = len(self.classes_), self.sigmoids_.T
        wins = expit(_margins(self.machine_, inputs) * slope + offset).clip(1e-7, 1 - 1e-7)
        beats, (first, second) = np.zeros((len(inputs), classes, classes)), np.triu_indices(classes, 1)
        beats[:, first, second], beats[:, second, first] = wins, 1 - wins
        form = np.eye(classes) * np.square(beats).sum(axis=1)[:, None] - beats * beats.transpose(0, 2, 1)
        # Adding 1 throughout changes no minimum under the constraint, and makes the matrix invertible.
        solution = np.linalg.solve(form + 1, np.ones((len(inputs), classes, 1)))[..., 0].clip(0)
        return solution / solution.sum(axis=1, keepdims=True)


def _margins(machine: SVC, inputs: FloatArray) -> FloatArray:
    return np.reshape(machine.decision_function(inputs), (len(inputs), -1))


def _platt(margins: FloatArray, first: BoolArray, weights: FloatArray) -> FloatArray:
    """Slope and offset. The targets stay short of 0 and 1, so that separable classes give finite ones."""
    targets = np.where(first, (first.sum() + 1) / (first.sum() + 2), 1 / ((~first).sum() + 2))
    design = np.stack([margins, np.ones(len(margins))], axis=1)

    def loss(line: FloatArray) -> tuple[float, FloatArray]:
        logits = design @ line
        value = weights @ (np.logaddexp(0, logits) - targets * logits)
        return float(value), (weights * (expit(logits) - targets)) @ design

    return minimize(loss, np.zeros(2), jac=True, method="L-BFGS-B").x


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
            # its own files, of its own package and of scikit-learn.
            files = [] if code is None else [name.split("/")[0].removesuffix(".py") for name in code.sources]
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
        estimator = _make(configuration.model, labels)
        seed_everything(seed, 0)
        if hasattr(estimator, "get_params"):  # a fixed random_state would make all repeats the same
            states = [key for key in estimator.get_params() if key.split("__")[-1] == "random_state"]
            estimator.set_params(**dict.fromkeys(states, epoch_seed(seed, 0)))
        extra = {}
        if configuration.train.class_weights == "balanced":
            if not has_fit_parameter(estimator, "sample_weight"):
                raise InputError(
                    f"{configuration.model.name} takes no weights. Set train.class_weights=none."
                )
            extra["sample_weight"] = compute_sample_weight("balanced", labels)
        estimator.fit((inputs - centre) / scale, labels, **extra)
    return FittedEstimator(configuration, task.classes, estimator, centre, scale)


def _statistics(configuration: Configuration, values: FloatArray, starts: IntArray) -> FloatArray:
    kind = configuration.model.params.get("statistics", "full")
    return window_statistics(values, starts, configuration.window.length, kind)


def _make(model: ModelSpec, labels: IntArray) -> Any:
    params = {key: value for key, value in model.params.items() if key != "statistics"}
    if model.code is not None:
        return model.code.load()(**params)
    if model.name == "forest":
        return RandomForestClassifier(params["trees"])
    if model.name == "knn":
        return KNeighborsClassifier(min(params["neighbours"], len(labels)), algorithm="brute")
    if model.name == "svm":
        return PairwiseSVM(params["c"])
    return GaussianNB()
