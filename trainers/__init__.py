"""Arrays in, model and predictions out. Importing this package does not import torch."""

from .arrays import BoolArray, FloatArray, IntArray
from .configuration import (
    BY_GROUP,
    FAMILIES,
    GEOMAGNETIC,
    PARTS,
    Configuration,
    FeatureSpec,
    ModelSpec,
    Part,
    SequenceRules,
    TrainSpec,
    WindowSpec,
    plain,
)
from .errors import InputError, MissingGroup, UserCodeError, listed, nearest, require, require_positive
from .files import CarriedFile, Watch, content_hash
from .recipe import Batch, Recipe, Run, WindowSet
from .sources import DISTRIBUTIONS
from .task import Classifier, Epoch, Listener, Member, Origins, Predictions, Result, Task, predict
from .usercode import UserCode, is_target

__all__ = [
    "BY_GROUP", "DISTRIBUTIONS", "FAMILIES", "GEOMAGNETIC", "PARTS", "Batch", "BoolArray", "CarriedFile",
    "Classifier", "Configuration", "Epoch", "FeatureSpec", "FloatArray", "InputError", "IntArray", "Listener",
    "Member", "MissingGroup", "ModelSpec", "Origins", "Part", "Predictions", "Recipe", "Result", "Run",
    "SequenceRules", "Task", "TrainSpec", "UserCode", "UserCodeError", "Watch", "WindowSet", "WindowSpec",
    "content_hash", "is_target", "listed", "nearest", "plain", "predict", "require", "require_positive",
]  # fmt: skip
