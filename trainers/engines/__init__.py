"""The ways to train a network: plain PyTorch, a compiled CPU kernel, and many members to a step."""

from .bundle import expects_same_bits, fit_networks
from .choice import ENGINES, require_engine, steps_together
from .compiled import instruction_sets as kernel_instructions
from .compiled import why_no_kernel
from .examining import examined_engines
from .parts import Loss
from .plain import Course, Fit, fit_network, run_course, weights_hash
from .progress import Stamping, written_by
from .tuning import tune

__all__ = [
    "ENGINES", "Course", "Fit", "Loss", "Stamping", "examined_engines", "expects_same_bits", "fit_network",
    "fit_networks", "kernel_instructions", "require_engine", "run_course", "steps_together", "tune",
    "weights_hash", "why_no_kernel", "written_by",
]  # fmt: skip
