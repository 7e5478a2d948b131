"""The ways to train a network: plain PyTorch, a compiled CPU kernel, and many members to a step."""

from .bundle import expects_same_bits, fit_networks
from .choice import steps_together
from .parts import Loss
from .plain import Course, Fit, run_course, weights_hash
from .progress import Stamping, written_by

__all__ = [
    "Course", "Fit", "Loss", "Stamping", "expects_same_bits", "fit_networks", "run_course", "steps_together",
    "weights_hash", "written_by",
]  # fmt: skip
