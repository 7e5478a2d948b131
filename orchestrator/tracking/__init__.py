"""The writing of the store. Only a driver does it, and only one at a time."""

from .board import View
from .change import MetricPoint, write_files
from .database import bring_up_to_date, database_uri, migrate, moved, outdated, rehome
from .lease import locked
from .models import log_model, register_model, tell_models
from .place import existing_study, writing
from .shared_disk import Mirror
from .writer import Writer

__all__ = [
    "MetricPoint", "Mirror", "View", "Writer", "bring_up_to_date", "database_uri", "existing_study", "locked",
    "log_model", "migrate", "moved", "outdated", "register_model", "rehome", "tell_models", "write_files",
    "writing",
]  # fmt: skip
