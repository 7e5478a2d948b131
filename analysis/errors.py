"""The errors of this room."""


class AnalysisError(ValueError):
    """What was handed to the analysis cannot be used. The message names the value and the remedy."""


class StoreError(AnalysisError):
    """A study's store is missing, foreign, damaged or of a newer format."""
