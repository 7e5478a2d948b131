"""The model to ship, and its card."""

from .adapting import adapt
from .exporting import export
from .registry import register, require_name

__all__ = [
    "adapt", "export", "register", "require_name",
]  # fmt: skip
