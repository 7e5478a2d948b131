"""The sections of a config that the orchestrator reads. Their fields are the keys."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ...trainers.configuration import require, require_positive
from ..errors import ConfigError

MOST_RUNS = 200_000


@dataclass(frozen=True)
class FeatureKeys:
    name: str = "raw"
    sets: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # named subsets of the channels
    gravity: tuple[str, ...] | None = None
    gravity_points: Literal["down", "up"] | None = None
    attitude: tuple[str, ...] | None = None
    angles: Literal["radians", "degrees"] | None = None
    rotation: str | None = None
    field: tuple[str, ...] | None = None


@dataclass(frozen=True)
class SearchSpec:
    method: Literal["grid", "random", "tpe"] = "grid"
    space: Mapping[str, Any] = field(default_factory=dict)
    budget: int | None = None  # configurations; for random and tpe, 20 unless `hours` is set
    hours: float | None = None  # of training in the screening, summed over the devices
    seed: int = 0
    prune: Literal["none", "asha"] = "none"
    grace_epochs: int = 3
    reduction: int = 3

    def __post_init__(self) -> None:
        require_positive("search", budget=self.budget, hours=self.hours, grace_epochs=self.grace_epochs)
        require(self.reduction > 1, "search.reduction", self.reduction, "2 or more")
        require(self.seed >= 0, "search.seed", self.seed, "at least 0")
        if self.method == "grid" and self.budget is not None:
            raise ConfigError("search.budget has no effect on a grid. Set search.method to random or tpe.")


@dataclass(frozen=True)
class Neighbours:
    order: tuple[str, ...] = ()
    edges: tuple[tuple[str, str], ...] = ()
    segments: Mapping[str, str] = field(default_factory=dict)  # class -> its segment


@dataclass(frozen=True)
class ProtocolSpec:
    axes: tuple[str, ...] | None = None
    holdout: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    campaign_order: tuple[str, ...] = ()
    select_on: str | None = None
    measure: Literal["precision_present", "segment_f1"] = "precision_present"
    background: str | None = None  # the class that makes no activity record
    k: float | None = None
    floor: float | None = None
    recall_floor: float | None = None
    repeats: int = 59
    stop_early: bool = True
    seed: int = 0
    neighbours: Neighbours = field(default_factory=Neighbours)
    rotate: tuple[str, ...] = ()
    rotate_repeats: int = 5
    uncertainties: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require(
            0 <= self.repeats <= MOST_RUNS, "protocol.repeats", self.repeats, f"between 0 and {MOST_RUNS:,}"
        )
        require(self.seed >= 0, "protocol.seed", self.seed, "at least 0")
        require(self.rotate_repeats > 1, "protocol.rotate_repeats", self.rotate_repeats, "2 or more")
        if self.measure == "segment_f1" and (self.floor is None or self.k or self.recall_floor):
            raise ConfigError(
                "segment_f1 has no chance level. Declare protocol.floor, and neither k nor recall_floor."
            )
        if self.measure == "segment_f1":
            require(0 < (self.floor or 0) < 1, "protocol.floor", self.floor, "between 0 and 1")
        elif self.background is not None:
            raise ConfigError("protocol.background has no effect without protocol.measure=segment_f1.")
        if self.axes is not None:
            shown = f"[{', '.join(self.axes)}]"
            require(
                0 < len(self.axes) == len(set(self.axes)), "protocol.axes", shown, "distinct group columns"
            )
            free = not {"campaign", "time", "label"} & set(self.axes)
            require(
                free,
                "protocol.axes",
                shown,
                "without campaign, time and label; see protocol.holdout.campaign",
            )
