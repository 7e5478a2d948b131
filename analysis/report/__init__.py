"""The report: one HTML file that needs nothing else."""

from .page import render

__all__ = ["render"]
