"""Stored runs in, evidence out. It imports neither torch nor ray; `analysis.plots` draws."""

from .errors import AnalysisError, StoreError
from .measures import MEASURES, measures
from .stats import (
    Assessment,
    Decomposition,
    ageing_by_stage,
    ageing_trend,
    assess,
    class_interval,
    compute_cost,
    decompose,
    device_hours,
    distributions,
    effects,
    feature_set_transfer,
    holm,
    hyperparameter_importance,
    kendall,
    optimism_gaps,
    overlap_correlation,
    paired_difference,
    rank_transfer,
    recording_interval,
    rotation_spread,
    selection_regret,
    spearman,
    superiority,
)
from .store import Verification
from .study import Study, side_by_side
from .tables import (
    COLUMNS,
    CROSS_TIME,
    DEVELOPMENT,
    HELDOUT,
    RANDOM,
    REPEAT,
    ROTATION,
    SCREENING,
    SELECTION,
    duration,
    write_csv,
)
from .verdict import StageVerdict, Verdict

__all__ = [
    "COLUMNS", "CROSS_TIME", "DEVELOPMENT", "HELDOUT", "MEASURES", "RANDOM", "REPEAT", "ROTATION",
    "SCREENING", "SELECTION", "AnalysisError", "Assessment", "Decomposition", "StageVerdict", "StoreError",
    "Study", "Verdict", "Verification", "ageing_by_stage", "ageing_trend", "assess", "class_interval",
    "compute_cost", "decompose", "device_hours", "distributions", "duration", "effects",
    "feature_set_transfer", "holm", "hyperparameter_importance", "kendall", "measures", "optimism_gaps",
    "overlap_correlation", "paired_difference", "rank_transfer", "recording_interval", "rotation_spread",
    "selection_regret", "side_by_side", "spearman", "superiority", "write_csv",
]  # fmt: skip
