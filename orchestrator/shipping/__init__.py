"""The model to ship, and its card."""

from .exporting import export

__all__ = ["export"]
