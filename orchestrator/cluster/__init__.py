"""Where jobs run: on Ray Tune, or in this process. Importing this imports neither Ray nor torch."""

from .dispatch import Dispatcher
from .jobs import ScoringPart, StoredModels, Training, bundled, in_jobs
from .resources import first_gpus, local_resources, visible_gpus

__all__ = [
    "Dispatcher", "ScoringPart", "StoredModels", "Training", "bundled", "first_gpus", "in_jobs",
    "local_resources", "visible_gpus",
]  # fmt: skip
