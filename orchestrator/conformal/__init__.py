"""Prediction sets under the multi-user strategies: a second user of the planner."""

from .running import CONFORMAL_DEFAULTS, run_conformal, run_conformal_configured

__all__ = ["CONFORMAL_DEFAULTS", "run_conformal", "run_conformal_configured"]
