"""Tests, bounds and comparisons: pure functions of arrays and tables."""

from .ageing import TERMS, Decomposition, ageing_by_stage, ageing_trend, decompose
from .budget import (
    FEWEST_RECORDINGS,
    class_interval,
    compute_cost,
    device_hours,
    recording_interval,
    rotation_spread,
)
from .effects import distributions, effects, hyperparameter_importance
from .matched import BINDING, comparable, hyperparameters
from .risk import GUARDED, Assessment, Scores, Status, apply_rule, assess, low_mode, pass_probability, worst
from .rule import Requirement, Rule, decision_rule
from .tests import (
    FEWEST,
    Correlation,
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
    Regret,
    feature_set_transfer,
    optimism_gaps,
    overlap_correlation,
    overlap_scores,
    rank_transfer,
    selection_regret,
)

__all__ = [
    "BINDING", "FEWEST", "FEWEST_RECORDINGS", "GUARDED", "TERMS", "Assessment", "Correlation",
    "Decomposition", "Regret", "Requirement", "Rule", "Scores", "Status", "Superiority", "ageing_by_stage",
    "ageing_trend", "apply_rule", "assess", "bootstrap_interval", "class_interval", "comparable",
    "compute_cost", "decision_rule", "decompose", "device_hours", "distributions", "effects",
    "feature_set_transfer", "holm", "hyperparameter_importance", "hyperparameters", "kendall", "low_mode",
    "optimism_gaps", "overlap_correlation", "overlap_scores", "paired_difference", "pass_probability",
    "rank_transfer", "ratio_interval", "recording_interval", "rotation_spread", "selection_regret",
    "spearman", "superiority", "tested_frame", "worst",
]  # fmt: skip
