"""From a config and a store to the runs that are left to do. Planning writes nothing."""

from .campaigns import declare_campaigns, scored_recordings, with_campaigns
from .checks import check_campaigns, check_runs, check_windows, require_few_runs
from .declaring import declare, guard_folds
from .foresight import PlannedPopulation
from .later_people import with_later_people
from .outline import Outline, design_study
from .overview import NO_WARNING, Overview, overview
from .plan import Plan, refuse_imported, trained_declaration
from .scorings import Target, targets, with_examples
from .stopping import EarlyStop

__all__ = [
    "NO_WARNING", "EarlyStop", "Outline", "Overview", "Plan", "PlannedPopulation", "Target",
    "check_campaigns", "check_runs", "check_windows", "declare", "declare_campaigns", "design_study",
    "guard_folds", "overview", "refuse_imported", "require_few_runs", "scored_recordings", "targets",
    "trained_declaration", "with_campaigns", "with_examples", "with_later_people",
]  # fmt: skip
