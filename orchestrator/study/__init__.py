"""The phases of a study, and what is done to a finished one."""

from .ageing import rescore
from .driving import driving
from .phases import run_configured, run_study
from .replay import CLOSE, replay
from .reporting import publish_report, report_run, write_report, write_tables

__all__ = [
    "CLOSE", "driving", "publish_report", "replay", "report_run", "rescore", "run_configured", "run_study",
    "write_report", "write_tables",
]  # fmt: skip
