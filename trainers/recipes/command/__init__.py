"""The runner of `model.command`: any program trains, and hands back a table of predictions."""

from .inheriting import FITTED
from .inputs import changed_inputs, missing_inputs, read_inputs
from .runner import FIXED_SEEDS, INHERITED, LOG, OPENED, CommandRunner

__all__ = [
    "FITTED", "FIXED_SEEDS", "INHERITED", "LOG", "OPENED", "CommandRunner", "changed_inputs",
    "missing_inputs", "read_inputs",
]  # fmt: skip
