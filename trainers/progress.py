"""The course of one training: its batch order, early stopping and learning-rate schedule."""

import math
from dataclasses import dataclass

import numpy as np

from .arrays import IntArray
from .configuration import TrainSpec


@dataclass
class Progress:
    lr: float
    epochs: int = 0
    best_epoch: int = 0
    best_loss: float = math.inf
    plateau: int = 0  # epochs since the last improvement or reduction of the rate
    diverged: bool = False
    pruned: bool = False

    def advance(self, spec: TrainSpec, train_loss: float, stopping_loss: float) -> bool:
        """Counts one epoch. True if its weights are the best so far."""
        self.epochs += 1
        if not (math.isfinite(train_loss) and math.isfinite(stopping_loss)):
            self.diverged = True
            return False
        if stopping_loss < self.best_loss:
            self.best_loss, self.best_epoch, self.plateau = stopping_loss, self.epochs, 0
            return True
        self.plateau += 1
        if spec.schedule == "plateau" and self.plateau >= spec.plateau_patience:
            self.lr, self.plateau = self.lr * spec.plateau_factor, 0
        return False

    def done(self, spec: TrainSpec) -> bool:
        stale = self.epochs - self.best_epoch >= spec.patience
        return self.diverged or self.pruned or stale or self.epochs >= spec.max_epochs


def epoch_seed(seed: int, epoch: int) -> int:
    """Each epoch's randomness follows from the run's seed alone, so a checkpoint needs no generator state.

    Epoch 0 is the initialisation. Torch's CPU generator reads 32 bits, so all 64 are mixed into them.
    """
    return int(np.random.SeedSequence([seed, epoch]).generate_state(1)[0])


def epoch_order(seed: int, epoch: int, windows: int, batch_size: int) -> IntArray:
    """The training windows of one epoch. A last batch of one is left out: batch norm cannot take it."""
    order = np.random.default_rng([seed, epoch, 1]).permutation(windows)
    return order[:-1] if windows > batch_size > 1 and windows % batch_size == 1 else order
