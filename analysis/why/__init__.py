"""Where a model's errors gather, and how the signals that it fails on differ."""

from .explaining import Explanation, Shortfall, comparisons, explain, explain_part, scoring_of, short_parts
from .tables import agreements, error_table, median_answers, predictions, signals_of

__all__ = [
    "Explanation", "Shortfall", "agreements", "comparisons", "error_table", "explain", "explain_part",
    "median_answers", "predictions", "scoring_of", "short_parts", "signals_of",
]  # fmt: skip
