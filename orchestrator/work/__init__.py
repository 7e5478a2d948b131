"""A study's data, read once, and the runs on them with their keys."""

from .dataset import Dataset, load_like, load_table, partition_key, require_trained
from .identity import digest, run_key, salted_seed
from .records import Track
from .runs import PlannedRun, Prepared, plan_runs, prepare_fold, scorer

__all__ = [
    "Dataset", "PlannedRun", "Prepared", "Track", "digest", "load_like", "load_table", "partition_key",
    "plan_runs", "prepare_fold", "require_trained", "run_key", "salted_seed", "scorer",
]  # fmt: skip
