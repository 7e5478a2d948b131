"""Which configuration comes next."""

from .adaptive import Pruner
from .points import DEFAULT_BUDGET, PATIENCE, Space
from .search import Search
from .searchers import Searcher, open_searcher

__all__ = ["DEFAULT_BUDGET", "PATIENCE", "Pruner", "Search", "Searcher", "Space", "open_searcher"]
