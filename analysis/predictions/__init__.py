"""A table of predictions that were made elsewhere becomes a declaration and its scorings."""

from .assessing import assess_predictions
from .declaring import DeclaredTable, declare_people, declare_predictions
from .doubts import missing_folds, sessions_as_people
from .folds import independent_folds
from .table import PREDICTED, SUBJECT, PredictionTable, is_predictions, probability_of

__all__ = [
    "PREDICTED", "SUBJECT", "DeclaredTable", "PredictionTable", "assess_predictions", "declare_people",
    "declare_predictions", "independent_folds", "is_predictions", "missing_folds", "probability_of",
    "sessions_as_people",
]  # fmt: skip
