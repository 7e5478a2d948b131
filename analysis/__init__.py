"""Stored runs in, evidence out. It imports neither torch nor ray; `analysis.plots` draws."""

from .ageing import ageing_by_stage, ageing_trend
from .budget import class_interval, recording_interval
from .compute import compute_cost, device_hours
from .configurations import distributions, effects
from .decomposition import Decomposition, decompose
from .errors import AnalysisError, StoreError
from .importance import hyperparameter_importance
from .measures import measures
from .risk import Assessment, assess
from .rotation import rotation_spread
from .sites import side_by_side
from .statistics import holm, kendall, paired_difference, spearman, superiority
from .study import Study
from .tables import write_csv
from .transfer import (
    feature_set_transfer,
    optimism_gaps,
    overlap_correlation,
    rank_transfer,
    selection_regret,
)
from .verdict import StageVerdict, Verdict
from .verification import Verification

__all__ = [
    "AnalysisError",
    "Assessment",
    "Decomposition",
    "StageVerdict",
    "StoreError",
    "Study",
    "Verdict",
    "Verification",
    "ageing_by_stage",
    "ageing_trend",
    "assess",
    "class_interval",
    "compute_cost",
    "decompose",
    "device_hours",
    "distributions",
    "effects",
    "feature_set_transfer",
    "holm",
    "hyperparameter_importance",
    "kendall",
    "measures",
    "optimism_gaps",
    "overlap_correlation",
    "paired_difference",
    "rank_transfer",
    "recording_interval",
    "rotation_spread",
    "selection_regret",
    "side_by_side",
    "spearman",
    "superiority",
    "write_csv",
]
