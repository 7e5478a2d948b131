"""Hydra's groups, a user's file and overrides, composed into one typed and checked config."""

from .composing import ConfigSource, compose, split_override
from .config import StudyConfig
from .groups import options, packaged_groups
from .interpolation import escaped
from .restoring import as_trained, for_other_data
from .schema import KEYS, PART_KEYS
from .sections import (
    MOST_RUNS,
    ClusterSpec,
    ProtocolSpec,
    SearchSpec,
    SlurmSpec,
    TrackingSpec,
    check_accepted,
)
from .space import Dimension
from .training import FILES, OwnCode, as_searched, make_configuration
from .trust import recordable, remember_content, vouched_for
from .variables import require_judged_variables, with_variables

__all__ = [
    "FILES", "KEYS", "MOST_RUNS", "PART_KEYS", "ClusterSpec", "ConfigSource", "Dimension", "OwnCode",
    "ProtocolSpec", "SearchSpec", "SlurmSpec", "StudyConfig", "TrackingSpec", "as_searched", "as_trained",
    "check_accepted", "compose", "escaped", "for_other_data", "make_configuration", "options",
    "packaged_groups", "recordable", "remember_content", "require_judged_variables", "split_override",
    "vouched_for", "with_variables",
]  # fmt: skip
