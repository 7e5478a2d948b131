"""The verdict on a stored study, and the evidence around it."""

from .comparing import Comparison, compare_snapshots
from .evidence import missing_evidence, perfect, pooled_checks, sampling_error
from .history import History
from .judging import StageVerdict, Verdict, judge, plural
from .members import Candidate, binding_measure, declared_rows, find_members, rotated_scores
from .people import PopulationVerdict, certain_to_fall_short, learning_curve
from .uncertainty import ALL_ROWS, decompose_ensembles, decompose_scorings, uncertainty_budget

__all__ = [
    "ALL_ROWS", "Candidate", "Comparison", "History", "PopulationVerdict", "StageVerdict", "Verdict",
    "binding_measure", "certain_to_fall_short", "compare_snapshots", "declared_rows", "decompose_ensembles",
    "decompose_scorings", "find_members", "judge", "learning_curve", "missing_evidence", "perfect", "plural",
    "pooled_checks", "rotated_scores", "sampling_error", "uncertainty_budget",
]  # fmt: skip
