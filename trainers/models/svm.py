"""The built-in support vector machine. Stored estimators name this module, so it keeps its name."""

import math
from functools import partial
from itertools import combinations
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

from ..arrays import BoolArray, FloatArray, IntArray

_CELLS = 1 << 22  # of the linear systems that are solved at once


class PairwiseSVM(ClassifierMixin, BaseEstimator):
    """An RBF machine with LIBSVM's probabilities: Platt's sigmoid for each pair of classes, coupled by the
    second method of Wu, Lin and Weng. scikit-learn is dropping them for one-against-rest calibration, whose
    prediction sets are a third larger on WISDM."""

    def __init__(self, c: float = 1.0, random_state: int | None = None) -> None:
        self.c = c
        self.random_state = random_state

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
        classes = len(self.classes_)
        slope, offset = self.sigmoids_.T
        wins = expit(_margins(self.machine_, inputs) * slope + offset).clip(1e-7, 1 - 1e-7)
        beats = np.zeros((len(inputs), classes, classes))
        first, second = np.triu_indices(classes, 1)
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
