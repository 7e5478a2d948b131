"""From recordings to windows and splits."""

from .cache import Cache, Place, cache_home, holder_of, place_of
from .clocks import DATED, all_as_recorded, require_one_clock, usual_gap
from .names import in_time_order, natural_key, naturally
from .pieces import Pile, converted, run_starts
from .spec import DataSpec, names_a_table
from .table import ROLES, Concern, Table

__all__ = [
    "DATED", "ROLES", "Cache", "Concern", "DataSpec", "Pile", "Place", "Table", "all_as_recorded",
    "cache_home", "converted", "holder_of", "in_time_order", "names_a_table", "natural_key", "naturally",
    "place_of", "require_one_clock", "run_starts", "usual_gap",
]  # fmt: skip
