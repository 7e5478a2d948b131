"""A study's data, read once, and the runs on them with their keys."""

from .dataset import Dataset, load_like, load_table, partition_key, require_trained
from .identity import digest, run_key, salted_seed
from .probes import answered, changed_answers, probe_windows, require_same_answers
from .records import Track
from .runs import PlannedRun, Prepared, plan_runs, prepare_fold
from .scoring import Scorer, few_probabilities
from .signals import raw_sequences, recording_rates, sample_signals

__all__ = [
    "Dataset", "PlannedRun", "Prepared", "Scorer", "Track", "answered", "changed_answers", "digest",
    "few_probabilities", "load_like", "load_table", "partition_key", "plan_runs", "prepare_fold",
    "probe_windows", "raw_sequences", "recording_rates", "require_same_answers", "require_trained", "run_key",
    "salted_seed", "sample_signals",
]  # fmt: skip
