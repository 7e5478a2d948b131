"""The errors of this room, and how a message lists names."""

from collections.abc import Iterable


class AnalysisError(ValueError):
    """What was handed to the analysis cannot be used. The message names the value and the remedy."""


class StoreError(AnalysisError):
    """A study's store is missing, foreign, damaged or of a newer format."""


def some(names: Iterable[object], most: int = 12) -> str:
    """`a, b, c`; a long list ends with how many more there are."""
    words = [str(name) for name in names]
    shown = ", ".join(words[:most])
    return f"{shown} and {len(words) - most} more" if len(words) > most else shown
