"""Every plot of the report. Each takes what a method of `Study` gives, and returns a matplotlib figure."""

from .candidate import (
    budget,
    claims,
    confusion,
    curves,
    decomposition,
    descent,
    ensemble,
    ensembles,
    people,
    rotation,
    sites,
    spreads,
    support_curve,
    trend,
)
from .scores import frontier, timeline
from .search import distributions, effects, gaps, importance, overlap, rank_transfer
from .style import narrow, write_plot
from .targets import bland_altman, predicted_against_true
from .why import signals, windows

__all__ = [
    "bland_altman", "budget", "claims", "confusion", "curves", "decomposition", "descent", "distributions",
    "effects", "ensemble", "ensembles", "frontier", "gaps", "importance", "narrow", "overlap", "people",
    "predicted_against_true", "rank_transfer", "rotation", "signals", "sites", "spreads", "support_curve",
    "timeline", "trend", "windows", "write_plot",
]  # fmt: skip
