"""What `trueshift conformal` declares before it trains, and the keys of the scorings for sets."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..store import Snapshot

CONFORMAL = "conformal"  # the kind of its declarations, and the role of its trainings

# The test windows are the scoring `heldout`.
CALIBRATION, USER_CALIBRATION = "calibration", "user_calibration"

# Each strategy's training, which is its runs' stage, and the scoring that it calibrates on.
STRATEGIES: Mapping[str, tuple[str, str]] = {
    "mixed": ("mixed", CALIBRATION),
    "user_dependent": ("user_dependent", CALIBRATION),
    "user_independent": ("user_independent", CALIBRATION),
    "user_calibrated": ("user_independent", USER_CALIBRATION),
    "user_adaptive": ("user_adaptive", CALIBRATION),
}


@dataclass(frozen=True, kw_only=True)
class DeclaredModel:
    """One configuration of a conformal study, with the keys of its runs."""

    name: str  # its family, with the values that tell it from others of that family
    config_hash: str
    overlap: float
    # training -> iteration -> a run key for each user, or the one of `mixed`
    runs: Mapping[str, tuple[tuple[str, ...], ...]]


@dataclass(frozen=True, kw_only=True)
class ConformalDeclaration:
    """What a conformal study is to train: its data, users, strategies and models."""

    config: Mapping[str, Any] = field(default_factory=dict)  # resolved, by dotted key
    source: str
    data: str  # fingerprint
    simulated: bool = False
    classes: tuple[str, ...]
    axis: str  # the group column of the users
    users: tuple[str, ...]
    min_examples: int
    left_out: Mapping[str, Mapping[str, int]] = field(default_factory=dict)  # user -> class -> examples
    strategies: tuple[str, ...]
    iterations: int
    confidence: float
    class_conditional: bool = False
    seed: int
    salt: int  # from the operating system; with a run key it gives the run's seed
    models: tuple[DeclaredModel, ...]
    notes: tuple[str, ...] = ()


def conformal_declarations(snapshot: Snapshot) -> dict[int, ConformalDeclaration]:
    """A study's conformal declarations by their number, oldest first. The results are the latest one's."""
    return snapshot.documents(CONFORMAL, ConformalDeclaration)


def staged_key(part: str, of: str | None = None) -> str:
    """A scoring in a staged study. `part` is `calibration`, `test` or `known`; `of` is a later campaign's
    key, or the split of the stage that borrows the scoring."""
    return f"sets-{part}" if of is None else f"sets-{part}-{of}"
