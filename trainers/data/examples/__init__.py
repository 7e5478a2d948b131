"""The recordings that the examples bring along."""

from .mine import MineSpec, simulate_mine
from .watch import watch_frame

__all__ = ["MineSpec", "simulate_mine", "watch_frame"]
