"""The ways to train a network: plain PyTorch, a compiled CPU kernel, and many members to a step."""

from .bundle import expects_same_bits, fit_networks
from .choice import ENGINES, require_engine, steps_together
from .parts import Loss
from .plain import Course, Fit, fit_network, run_course, weights_hash
from .progress import Stamping, written_by
from .tuning import tune

__all__ = [
    "ENGINES", "Course", "Fit", "Loss", "Stamping", "expects_same_bits", "fit_network", "fit_networks",
    "require_engine", "run_course", "steps_together", "tune", "weights_hash", "written_by",
]  # fmt: skip
