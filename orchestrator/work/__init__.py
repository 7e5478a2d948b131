"""A study's data, read once, and the runs on them with their keys."""

from .dataset import Dataset, load_like, load_table, partition_key, require_trained
from .identity import digest, run_key, salted_seed
from .probes import answered, changed_answers, probe_windows, require_same_answers
from .records import Track
from .runs import PlannedRun, Prepared, plan_runs, prepare_fold, scorer, windows_to_score

__all__ = [
    "Dataset", "PlannedRun", "Prepared", "Track", "answered", "changed_answers", "digest", "load_like",
    "load_table", "partition_key", "plan_runs", "prepare_fold", "probe_windows", "require_same_answers",
    "require_trained", "run_key", "salted_seed", "scorer", "windows_to_score",
]  # fmt: skip
