"""From recordings to windows and splits."""

from .clocks import DATED, all_as_recorded, require_one_clock, usual_gap
from .names import alike, folded, in_time_order, names_people, natural_key, naturally
from .spec import DataSpec, names_a_table
from .table import ROLES, Concern, Table

__all__ = [
    "DATED", "ROLES", "Concern", "DataSpec", "Table", "alike", "all_as_recorded", "folded", "in_time_order",
    "names_a_table", "names_people", "natural_key", "naturally", "require_one_clock", "usual_gap",
]  # fmt: skip
