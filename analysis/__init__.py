"""Stored runs in, evidence out. It imports neither torch nor ray; `analysis.plots` draws."""

from .errors import AnalysisError, StoreError
from .measures import MEASURES, measures
from .stats import (
    Assessment,
    Decomposition,
    ageing_by_stage,
    ageing_trend,
    assess,
    assess_population,
    class_interval,
    compare_people,
    compute_cost,
    decompose,
    device_hours,
    distributions,
    effects,
    feature_set_transfer,
    holm,
    hyperparameter_importance,
    kendall,
    mean_lower_bound,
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
from .store import Finding, Verification
from .study import Study, compare, side_by_side
from .tables import (
    COLUMNS,
    CROSS_TIME,
    DEVELOPMENT,
    FINAL,
    HELDOUT,
    LEARNING,
    RANDOM,
    REPEAT,
    ROTATION,
    SCREENING,
    SELECTION,
    duration,
    write_csv,
)
from .verdict import Comparison, PopulationVerdict, StageVerdict, Verdict

__all__ = [
    "COLUMNS", "CROSS_TIME", "DEVELOPMENT", "FINAL", "HELDOUT", "LEARNING", "MEASURES", "RANDOM", "REPEAT",
    "ROTATION", "SCREENING", "SELECTION", "AnalysisError", "Assessment", "Comparison", "Decomposition",
    "Finding", "PopulationVerdict", "StageVerdict", "StoreError", "Study", "Verdict", "Verification",
    "ageing_by_stage", "ageing_trend", "assess", "assess_population", "class_interval", "compare",
    "compare_people", "compute_cost", "decompose", "device_hours", "distributions", "duration", "effects",
    "feature_set_transfer", "holm", "hyperparameter_importance", "kendall", "mean_lower_bound", "measures",
    "optimism_gaps", "overlap_correlation", "paired_difference", "rank_transfer", "recording_interval",
    "rotation_spread", "selection_regret", "side_by_side", "spearman", "superiority", "write_csv",
]  # fmt: skip
