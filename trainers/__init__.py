"""Arrays in, model and predictions out. Importing this package does not import torch."""

from .arrays import BoolArray, FloatArray, IntArray
from .command import Command
from .command_files import is_text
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
from .devices import computing_on
from .errors import (
    CommandFailed,
    InputError,
    MissingGroup,
    UserCodeError,
    lacks_memory,
    listed,
    nearest,
    require,
    require_positive,
)
from .files import CarriedFile, Watch, content_hash
from .predictor import Adjustment, Classifier, Predictor
from .recipe import Batch, Recipe, Run, WindowSet
from .secrets import Secret, concealed, map_texts, revealed, variables_in, without_secrets
from .sources import DISTRIBUTIONS
from .task import NO_ANSWER, Epoch, Listener, Member, Names, Origins, Predictions, Result, Task
from .usercode import UserCode, is_target

__all__ = [
    "BY_GROUP", "DISTRIBUTIONS", "FAMILIES", "GEOMAGNETIC", "NO_ANSWER", "PARTS", "Adjustment", "Batch",
    "BoolArray", "CarriedFile", "Classifier", "Command", "CommandFailed", "Configuration", "Epoch",
    "FeatureSpec", "FloatArray", "InputError", "IntArray", "Listener", "Member", "MissingGroup", "ModelSpec",
    "Names", "Origins", "Part", "Predictions", "Predictor", "Recipe", "Result", "Run", "Secret",
    "SequenceRules", "Task", "TrainSpec", "UserCode", "UserCodeError", "Watch", "WindowSet", "WindowSpec",
    "computing_on", "concealed",
    "content_hash", "is_target", "is_text", "lacks_memory", "listed", "map_texts", "nearest",
    "plain", "require", "require_positive", "revealed", "variables_in", "without_secrets",
]  # fmt: skip
