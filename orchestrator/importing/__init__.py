"""Runs made elsewhere."""

from .importing import Choices, import_runs
from .table import read_runs

__all__ = ["Choices", "import_runs", "read_runs"]
