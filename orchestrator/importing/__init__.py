"""Runs and predictions that were made elsewhere."""

from .choices import Choices
from .importing import import_runs
from .predictions import import_predictions, predicts_numbers, read_predictions
from .table import ImportedRun, open_table, runs_of

__all__ = [
    "Choices", "ImportedRun", "import_predictions", "import_runs", "open_table", "predicts_numbers",
    "read_predictions", "runs_of",
]  # fmt: skip
