"""Tests, bounds and comparisons: pure functions of arrays and tables."""

from .ageing import TERMS, Decomposition, ageing_by_stage, ageing_trend, decompose
from .agreement import Agreement, error_bound, limits_of_agreement
from .budget import (
    FEWEST_RECORDINGS,
    class_interval,
    compute_cost,
    device_hours,
    recording_interval,
    rotation_spread,
)
from .causes import Cause, GroupShift, describe_shifts
from .effects import distributions, effects, hyperparameter_importance
from .hindsight import hindsight_errors
from .matched import BINDING, comparable, hyperparameters
from .population import (
    PairedPeople,
    PopulationAssessment,
    ScoreAssessment,
    assess_folds,
    assess_population,
    assess_scores,
    compare_people,
    mean_lower_bound,
    people_needed,
)
from .risk import (
    GUARDED,
    WORST_FIRST,
    Assessment,
    Check,
    Scores,
    Status,
    assess,
    assess_rows,
    attempt_level,
    low_mode,
    pass_probability,
    rate_bound,
    repeats_needed,
    sampling_bound,
    worst,
)
from .rule import Requirement, Rule, decision_rule
from .shift import FEWEST_WINDOWS, KnownSignals
from .tests import (
    FEWEST,
    Correlation,
    Interval,
    Superiority,
    bootstrap_interval,
    holm,
    kendall,
    paired_difference,
    ratio_interval,
    spearman,
    superiority,
    tested_frame,
)
from .transfer import (
    DIFFERENCE,
    Regret,
    feature_set_transfer,
    optimism_gaps,
    overlap_correlation,
    overlap_scores,
    rank_transfer,
    selection_regret,
)

__all__ = [
    "BINDING", "DIFFERENCE", "FEWEST", "FEWEST_RECORDINGS", "FEWEST_WINDOWS", "GUARDED", "TERMS",
    "WORST_FIRST", "Agreement", "Assessment", "Cause", "Check", "Correlation", "Decomposition", "GroupShift",
    "Interval", "KnownSignals", "PairedPeople", "PopulationAssessment", "Regret", "Requirement", "Rule",
    "ScoreAssessment", "Scores", "Status", "Superiority", "ageing_by_stage", "ageing_trend", "assess",
    "assess_folds", "assess_population", "assess_rows", "assess_scores", "attempt_level",
    "bootstrap_interval", "class_interval", "comparable", "compare_people", "compute_cost", "decision_rule",
    "decompose", "describe_shifts", "device_hours", "distributions", "effects", "error_bound",
    "feature_set_transfer", "hindsight_errors", "holm", "hyperparameter_importance", "hyperparameters",
    "kendall", "limits_of_agreement", "low_mode", "mean_lower_bound", "optimism_gaps", "overlap_correlation",
    "overlap_scores", "paired_difference", "pass_probability", "people_needed", "rank_transfer", "rate_bound",
    "ratio_interval", "recording_interval", "repeats_needed", "rotation_spread", "sampling_bound",
    "selection_regret", "spearman", "superiority", "tested_frame", "worst",
]  # fmt: skip
