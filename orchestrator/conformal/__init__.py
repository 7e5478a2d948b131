"""Prediction sets: the multi-user strategies, and the stages of a staged study."""

from .replaying import prepare_recorded
from .running import run_conformal

__all__ = ["prepare_recorded", "run_conformal"]
