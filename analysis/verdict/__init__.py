"""The verdict on a stored study, and the evidence around it."""

from .judging import StageVerdict, Verdict, judge
from .members import Candidate, binding_measure, declared_rows, find_members, rotated_scores
from .uncertainty import ALL_ROWS, decompose_ensembles, decompose_scorings, uncertainty_budget

__all__ = [
    "ALL_ROWS", "Candidate", "StageVerdict", "Verdict", "binding_measure", "declared_rows",
    "decompose_ensembles", "decompose_scorings", "find_members", "judge", "rotated_scores",
    "uncertainty_budget",
]  # fmt: skip
