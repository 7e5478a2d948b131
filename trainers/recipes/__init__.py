"""How each kind of model is fitted, saved and loaded. Importing this does not import torch."""

from .kinds import train_bundle, trainer_for, tried
from .trainer import Place, Trainer

__all__ = ["Place", "Trainer", "train_bundle", "trainer_for", "tried"]
