"""A study's data, read once, and the runs on them with their keys."""

from .dataset import Dataset, load_like, load_table, partition_key, require_trained
from .identity import digest, run_key, salted_seed
from .kept_data import holds_examples
from .probes import answered, changed_answers, load_judged, probe_windows
from .progress import ShownReaders
from .records import Track, TunedDecoder
from .runs import PlannedRun, Prepared, plan_runs, prepare_fold
from .scoring import Scorer, few_probabilities
from .signals import raw_sequences, recording_rates, sample_signals

__all__ = [
    "Dataset", "PlannedRun", "Prepared", "Scorer", "ShownReaders", "Track", "TunedDecoder", "answered",
    "changed_answers", "digest", "few_probabilities", "holds_examples", "load_judged", "load_like",
    "load_table", "partition_key", "plan_runs", "prepare_fold", "probe_windows", "raw_sequences",
    "recording_rates", "require_trained", "run_key", "salted_seed", "sample_signals",
]  # fmt: skip
