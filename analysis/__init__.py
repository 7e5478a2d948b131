"""Stored runs in, evidence out. It imports neither torch nor ray."""

from .errors import AnalysisError, StoreError
from .measures import measures
from .risk import Assessment, assess
from .study import Study
from .verdict import StageVerdict, Verdict

__all__ = [
    "AnalysisError",
    "Assessment",
    "StageVerdict",
    "StoreError",
    "Study",
    "Verdict",
    "assess",
    "measures",
]
