"""The phases of a study, and what is done to a finished one."""

from .ageing import rescore
from .developing import develop, develop_planned, plan_development
from .driving import driving, stored_study, train_missing
from .final import train_last, train_on_everyone
from .phases import run_configured, run_study
from .replay import CLOSE, prepare_recorded, replay
from .reporting import publish_report, report_run, write_report, write_tables

__all__ = [
    "CLOSE", "develop", "develop_planned", "driving", "plan_development", "prepare_recorded",
    "publish_report", "replay", "report_run", "rescore", "run_configured", "run_study", "stored_study",
    "train_last", "train_missing", "train_on_everyone", "write_report", "write_tables",
]  # fmt: skip
