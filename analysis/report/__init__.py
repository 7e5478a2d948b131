"""The report: one HTML file that needs nothing else."""

from .conformal import has_stages, has_strategies
from .page import render

__all__ = ["has_stages", "has_strategies", "render"]
