"""Stored runs in, evidence out. It imports neither torch nor ray; `analysis.plots` draws."""

from .errors import AnalysisError, StoreError
from .measures import MEASURES, measures
from .predictions import assess_predictions
from .stats import (
    Assessment,
    Decomposition,
    ageing_by_stage,
    ageing_trend,
    assess,
    assess_population,
    assess_scores,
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
    CONTROL,
    CROSS_TIME,
    DEVELOP,
    DEVELOPMENT,
    FINAL,
    HELDOUT,
    LEARNING,
    POPULATION,
    RANDOM,
    REPEAT,
    ROTATION,
    SCREENING,
    SELECTION,
    duration,
    score_text,
    share_text,
    write_csv,
)
from .verdict import ClaimVerdict, Comparison, Idea, PopulationVerdict, StageVerdict, Verdict

__all__ = [
    "COLUMNS", "CONTROL", "CROSS_TIME", "DEVELOP", "DEVELOPMENT", "FINAL", "HELDOUT", "LEARNING", "MEASURES",
    "POPULATION", "RANDOM", "REPEAT", "ROTATION", "SCREENING", "SELECTION", "AnalysisError", "Assessment",
    "ClaimVerdict", "Comparison", "Decomposition", "Finding", "Idea", "PopulationVerdict", "StageVerdict",
    "StoreError", "Study", "Verdict", "Verification", "ageing_by_stage", "ageing_trend", "assess",
    "assess_population", "assess_predictions", "assess_scores", "class_interval", "compare", "compare_people",
    "compute_cost", "decompose", "device_hours", "distributions", "duration", "effects",
    "feature_set_transfer", "holm", "hyperparameter_importance", "kendall", "mean_lower_bound", "measures",
    "optimism_gaps", "overlap_correlation", "paired_difference", "rank_transfer", "recording_interval",
    "rotation_spread", "score_text", "selection_regret", "share_text", "side_by_side", "spearman",
    "superiority", "write_csv",
]  # fmt: skip
