"""Where a model's errors gather, and how the signals that it fails on differ."""

from .explaining import Explanation, comparisons, explain, short_parts
from .tables import error_table, predictions, signals_of

__all__ = ["Explanation", "comparisons", "error_table", "explain", "predictions", "short_parts", "signals_of"]
