"""From a config and a store to the runs that are left to do. Planning writes nothing."""

from .campaigns import declare_campaigns, scored_recordings, with_campaigns
from .checks import check_campaigns, check_runs, check_windows
from .declaring import declare, guard_folds
from .outline import Outline, design_study
from .overview import Overview, overview
from .plan import EarlyStop, Plan, refuse_imported, trained_declaration
from .population import with_later_people
from .scorings import Target, targets, with_mixed

__all__ = [
    "EarlyStop", "Outline", "Overview", "Plan", "Target", "check_campaigns", "check_runs", "check_windows",
    "declare", "declare_campaigns", "design_study", "guard_folds", "overview", "refuse_imported",
    "scored_recordings", "targets", "trained_declaration", "with_campaigns", "with_later_people",
    "with_mixed",
]  # fmt: skip
