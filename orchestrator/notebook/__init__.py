"""Arrays, and a model in memory, become an ordinary study."""

from .evaluating import evaluate

__all__ = ["evaluate"]
