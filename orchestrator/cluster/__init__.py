"""Where jobs run: on Ray Tune, or in this process. Importing this imports neither Ray nor torch."""

from .dispatch import Dispatcher, Work
from .jobs import ScoringPart, StoredModels, Training, bundled, in_jobs
from .messages import Adaptation, AdaptJob, Event, Executor, Scored
from .resources import first_gpus, local_resources, visible_gpus

__all__ = [
    "AdaptJob", "Adaptation", "Dispatcher", "Event", "Executor", "Scored", "ScoringPart", "StoredModels",
    "Training", "Work", "bundled", "first_gpus", "in_jobs", "local_resources", "visible_gpus",
]  # fmt: skip
