"""The model to ship, and its card."""

from .exporting import export
from .registry import register, require_name

__all__ = ["export", "register", "require_name"]
