"""MiniROCKET (Dempster, Schmidt and Webb, 2021): sktime's compiled transform, and a ridge classifier."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..arrays import FloatArray
from ..errors import InputError
from ..recipe import Recipe, Run, WindowSet
from ..usercode import how_to_install

_SHORTEST = 9  # the length of its kernels
_SHARPNESS = 4.0  # ridge aims at ±1, which this turns into confident probabilities. They are not calibrated


class Rocket(Recipe):
    def __init__(self, channels: int, classes: int, device: str, kernels: int) -> None:
        try:
            from sktime_cython.transformations import rocket
        except ModuleNotFoundError as error:
            raise InputError(
                f"model=rocket needs a library that is missing. {how_to_install(error)}"
            ) from None
        self.library = rocket
        self.channels = channels
        self.classes = classes
        self.kernels = kernels
        self.state: dict[str, Any] = {}

    def fit(self, train: WindowSet, stopping: WindowSet, run: Run) -> None:
        from sklearn.linear_model import RidgeCV
        from sklearn.preprocessing import StandardScaler
        from sklearn.utils.class_weight import compute_sample_weight

        series = _series(train)
        scaler = StandardScaler(copy=False)
        kernels = self.library.rocket_fit(series, self.kernels, random_state=run.seed)
        features = scaler.fit_transform(self.library.rocket_transform(series, kernels).astype(np.float64))
        balanced = run.settings.class_weights == "balanced"
        ridge = RidgeCV(np.logspace(-3, 5, 9), gcv_mode="eigen").fit(
            features,
            2 * np.eye(self.classes)[train.labels] - 1 if self.classes > 1 else train.labels,
            compute_sample_weight("balanced", train.labels) if balanced else None,
        )
        weights = np.asarray(ridge.coef_).reshape(self.classes, -1) / np.asarray(scaler.scale_)
        self.state = {
            "kernels": kernels,
            "weights": weights,
            "bias": ridge.intercept_ - weights @ np.asarray(scaler.mean_),
        }

    def predict_proba(self, windows: WindowSet) -> FloatArray:
        from scipy.special import softmax

        return softmax(_SHARPNESS * self.predict(windows), axis=1)

    def predict(self, windows: WindowSet) -> FloatArray:
        features = self.library.rocket_transform(_series(windows), self.state["kernels"])
        return features @ self.state["weights"].T + self.state["bias"]

    def state_dict(self) -> Mapping[str, Any]:
        return self.state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The compiled transform checks no index, and the file may be a stranger's."""
        counts, channels, dilations, features, biases = (np.asarray(part) for part in state["kernels"])
        sizes = (len(counts), len(channels), len(features), len(biases))
        if (
            sizes != (84 * len(dilations), counts.sum(), len(dilations), 84 * features.sum())
            or min(counts.min(), dilations.min(), features.min(), channels.min() + 1) < 1
            or channels.max() >= self.channels
        ):
            raise InputError("The stored kernels of the rocket model do not fit together.")
        self.state = dict(state)


def _series(windows: WindowSet) -> FloatArray:
    """[n, channels, length]"""
    array = windows.array().transpose(0, 2, 1)
    return np.pad(array, [(0, 0), (0, 0), (0, max(0, _SHORTEST - array.shape[2]))])
