"""Runs made elsewhere."""

from .importing import Choices, import_runs
from .table import ImportedRun, read_runs

__all__ = ["Choices", "ImportedRun", "import_runs", "read_runs"]
