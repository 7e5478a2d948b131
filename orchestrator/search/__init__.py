"""Which configuration comes next."""

from .adaptive import Pruner, Tpe
from .points import DEFAULT_BUDGET, PATIENCE, Space
from .search import Search

__all__ = ["DEFAULT_BUDGET", "PATIENCE", "Pruner", "Search", "Space", "Tpe"]
