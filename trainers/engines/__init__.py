"""The ways to train a network: plain PyTorch, a compiled CPU kernel, and batched weights."""

from .bundle import expects_same_bits, fit_networks
from .choice import steps_together
from .plain import weights_hash

__all__ = ["expects_same_bits", "fit_networks", "steps_together", "weights_hash"]
