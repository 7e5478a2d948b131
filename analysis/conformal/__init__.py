"""Conformal prediction sets, from arrays or from a study's stored probabilities. `conformal.plots` draws."""

from .declaration import (
    CONFORMAL,
    STRATEGIES,
    ConformalDeclaration,
    DeclaredModel,
    conformal_declarations,
    staged_key,
)
from .results import ConformalResults, conformal_results
from .sets import (
    ASSURANCE,
    MEASURES,
    SHARES,
    Calibration,
    answer_measures,
    assurance,
    examples_needed,
    least_examples,
    prediction_sets,
    set_measures,
    threshold,
    threshold_rank,
    tolerated_coverage,
)
from .stages import stage_sets
from .tally import Answers

__all__ = [
    "ASSURANCE", "CONFORMAL", "MEASURES", "SHARES", "STRATEGIES", "Answers", "Calibration",
    "ConformalDeclaration", "ConformalResults", "DeclaredModel", "answer_measures", "assurance",
    "conformal_declarations", "conformal_results", "examples_needed", "least_examples", "prediction_sets",
    "set_measures", "stage_sets", "staged_key", "threshold", "threshold_rank", "tolerated_coverage",
]  # fmt: skip
