"""Where a model's errors gather, and how the signals that it fails on differ."""

from .explaining import Explanation, comparisons, explain, short_parts
from .tables import agreements, error_table, median_answers, predictions, signals_of

__all__ = [
    "Explanation", "agreements", "comparisons", "error_table", "explain", "median_answers", "predictions",
    "short_parts", "signals_of",
]  # fmt: skip
