"""How each kind of model is run, saved and loaded. Importing this does not import torch."""

from .adapting import Memory, Support, adapt, adaptable, fit_alone, needs_memory
from .command import FIXED_SEEDS, INHERITED, LOG, OPENED
from .kinds import check_features, train_bundle, trainer_for, tried
from .runner import Place, Runner
from .trainer import Trainer

__all__ = [
    "FIXED_SEEDS", "INHERITED", "LOG", "OPENED", "Memory", "Place", "Runner", "Support", "Trainer", "adapt",
    "adaptable", "check_features", "fit_alone", "needs_memory", "train_bundle", "trainer_for", "tried",
]  # fmt: skip
