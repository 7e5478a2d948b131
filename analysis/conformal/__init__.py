"""Conformal prediction sets, from arrays or from a study's stored probabilities. `conformal.plots` draws."""

from .examples import assurance, examples_needed
from .measures import MEASURES, answer_measures, set_measures
from .results import ConformalResults, conformal_results
from .sets import Calibration, least_examples, prediction_sets, threshold, threshold_rank
from .stages import stage_sets

__all__ = [
    "MEASURES",
    "Calibration",
    "ConformalResults",
    "answer_measures",
    "assurance",
    "conformal_results",
    "examples_needed",
    "least_examples",
    "prediction_sets",
    "set_measures",
    "stage_sets",
    "threshold",
    "threshold_rank",
]
