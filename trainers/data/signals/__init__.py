"""From a table's rows to samples, sequences, features and examples."""

from .cover import Cover
from .examples import Examples, Missed, Reach
from .features import (
    normalised_within,
    preparation_key,
    prepare,
    selected_channels,
    standardised,
    with_features,
)
from .geomagnetic import settings_of
from .profile import RATE_RATIO, Profile, sensors_of
from .samples import BLOCK, Samples, canonical
from .sequences import Sequences, cut_sequences
from .sources import CutExamples, examples_of
from .windows import (
    Windows,
    cut_windows,
    development_windows,
    gather,
    spanned,
    stretches,
)

__all__ = [
    "BLOCK", "RATE_RATIO", "Cover", "CutExamples", "Examples", "Missed", "Profile", "Reach", "Samples",
    "Sequences", "Windows", "canonical", "cut_sequences", "cut_windows", "development_windows", "examples_of",
    "gather", "normalised_within", "preparation_key", "prepare", "selected_channels", "sensors_of",
    "settings_of", "spanned", "standardised", "stretches", "with_features",
]  # fmt: skip
