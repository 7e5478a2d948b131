"""From a config and a store to the runs that are left to do. Planning writes nothing."""

from .campaigns import declare_campaigns, scored_recordings, with_campaigns
from .checks import check_campaigns, check_windows
from .conformal import ConformalPlan
from .controls import Controls
from .declaring import declare
from .development import DevelopmentPlan
from .foresight import PlannedPopulation
from .later_people import with_later_people
from .opened import opened_files, refuse_stale_files
from .outline import Outline, design_study
from .overview import NO_WARNING, Overview, overview
from .plan import Plan, refuse_imported, trained_declaration
from .rules import scored_for
from .scorings import Target, targets, with_examples
from .stopping import EarlyStop
from .support import Supports

__all__ = [
    "NO_WARNING", "ConformalPlan", "Controls", "DevelopmentPlan", "EarlyStop", "Outline", "Overview", "Plan",
    "PlannedPopulation", "Supports", "Target", "check_campaigns", "check_windows", "declare",
    "declare_campaigns", "design_study", "opened_files", "overview", "refuse_imported", "refuse_stale_files",
    "scored_for", "scored_recordings", "targets", "trained_declaration", "with_campaigns", "with_examples",
    "with_later_people",
]  # fmt: skip
