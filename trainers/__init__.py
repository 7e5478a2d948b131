"""Arrays in, model and predictions out. Importing this package does not import torch."""

from .arrays import BoolArray, FloatArray, IntArray
from .configuration import (
    FAMILIES,
    GEOMAGNETIC,
    Configuration,
    FeatureSpec,
    ModelSpec,
    SequenceRules,
    TrainSpec,
    WindowSpec,
)
from .errors import InputError, MissingGroup, UserCodeError, listed, nearest, require, require_positive
from .task import Classifier, Epoch, Listener, Member, Predictions, Result, Task, predict
from .usercode import UserCode

__all__ = [
    "FAMILIES", "GEOMAGNETIC", "BoolArray", "Classifier", "Configuration", "Epoch", "FeatureSpec",
    "FloatArray", "InputError", "IntArray", "Listener", "Member", "MissingGroup", "ModelSpec", "Predictions",
    "Result", "SequenceRules", "Task", "TrainSpec", "UserCode", "UserCodeError", "WindowSpec", "listed",
    "nearest", "predict", "require", "require_positive",
]  # fmt: skip
