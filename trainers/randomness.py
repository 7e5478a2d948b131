"""The global random generators of torch, NumPy and Python: seeded for a run, and kept from a user's seeds."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from .patching import replaced


def epoch_seed(seed: int, epoch: int) -> int:
    """Each epoch's randomness follows from the run's seed alone, so a checkpoint needs no generator state.

    Epoch 0 is the initialisation. Torch's CPU generator reads 32 bits, so all 64 are mixed into them.
    """
    return int(np.random.SeedSequence([seed, epoch]).generate_state(1)[0])


def seed_everything(seed: int, epoch: int) -> None:
    """Seeds torch, NumPy and Python for one epoch of the run with this seed."""
    number = epoch_seed(seed, epoch)
    if torch.cuda.is_available() or torch.accelerator.is_available():
        torch.manual_seed(number)
    else:  # without a device, that would spend a millisecond on remembering the seed for one
        torch.default_generator.manual_seed(number)
    np.random.seed(number)
    random.seed(number)


@contextmanager
def own_randomness() -> Iterator[None]:
    """Building or training a network seeds the global generators. This gives the caller's back."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    try:
        with torch.random.fork_rng([]):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextmanager
def seeding_ignored() -> Iterator[None]:
    """A model that seeds itself would start every repeat from the same weights, and hide their spread."""
    with (
        replaced(torch, "manual_seed", _ignore_seed),
        replaced(torch.random, "manual_seed", _ignore_seed),
        replaced(torch.cuda, "manual_seed", _ignore_seed),
        replaced(torch.cuda, "manual_seed_all", _ignore_seed),
        replaced(np.random, "seed", _ignore_seed),
        replaced(random, "seed", _ignore_seed),
    ):
        yield


def _ignore_seed(*_: object, **__: object) -> torch.Generator:
    return torch.default_generator
