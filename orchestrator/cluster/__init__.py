"""Where jobs run: on Ray Tune, or in this process. Importing this imports neither Ray nor torch."""

from .cards import first_card, first_gpus, tried_cards, usable_cards
from .dispatch import Dispatcher, Work
from .jobs import ScoringPart, StoredModels, Training, bundled, in_jobs
from .messages import Adaptation, AdaptJob, Event, Executor, Scored
from .reading import readers_for
from .resources import local_resources

__all__ = [
    "AdaptJob", "Adaptation", "Dispatcher", "Event", "Executor", "Scored", "ScoringPart",
    "StoredModels", "Training", "Work", "bundled", "first_card", "first_gpus", "in_jobs", "local_resources",
    "readers_for", "tried_cards", "usable_cards",
]  # fmt: skip
