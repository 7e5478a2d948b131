"""The search space: for each searched key, its choices or its range, and when it applies."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np

from ...trainers import listed
from ..errors import ConfigError
from .schema import convert, required

_SEARCHABLE = ("features.", "window.", "model.", "train.", "data.rate", "data.max_gap", "data.min_length")
_PARTS = ("values", "low", "high", "log", "when")


@dataclass(frozen=True)
class Dimension:
    """Either `values`, or a range that includes both ends. It is whole where its ends are."""

    values: tuple[Any, ...] = ()
    low: float | None = None
    high: float | None = None
    log: bool = False
    when: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    def applies(self, values: Mapping[str, Any]) -> bool:
        return all(values.get(key) in allowed for key, allowed in self.when.items())

    def holds(self, value: Any) -> bool:
        if self.low is None or self.high is None:
            return value in self.values
        return isinstance(value, int | float) and self.low <= value <= self.high

    def draw(self, random: np.random.Generator) -> Any:
        if self.low is None or self.high is None:
            return self.values[random.integers(len(self.values))]
        low, high = self.low - self.whole / 2, self.high + self.whole / 2
        value = (
            math.exp(random.uniform(math.log(low), math.log(high))) if self.log else random.uniform(low, high)
        )
        return min(max(round(value) if self.whole else float(f"{value:.4g}"), self.low), self.high)

    def plain(self) -> Any:
        """As a config would write it."""
        given = (
            {"values": self.values} if self.values else {"low": self.low, "high": self.high, "log": self.log}
        )
        return given | {"when": dict(self.when)} if self.when else list(self.values) or given


def parse_space(raw: Mapping[str, Any], kind_of: Callable[[str], Any]) -> dict[str, Dimension]:
    """Ordered by name, with each key after those that it depends on, however the user ordered them."""
    space = {key: _dimension(key, entry, kind_of) for key, entry in sorted(raw.items())}
    try:
        order = TopologicalSorter({key: sorted(set(one.when) & set(space)) for key, one in space.items()})
        return {key: space[key] for key in order.static_order()}
    except CycleError as error:
        raise ConfigError(f"In search.space, {listed(error.args[1][1:])} depend on one another.") from error


def _dimension(key: str, entry: Any, kind_of: Callable[[str], Any]) -> Dimension:
    where, kind, here = f"search.space.{key}", kind_of(key), Path()
    if not key.startswith(_SEARCHABLE) or key == "features.sets":
        raise ConfigError(
            f"{key} cannot be searched. Keys under features, window, model and train can, and data.rate."
        )
    entry = entry if isinstance(entry, Mapping) else {"values": entry}
    ranged = {"low", "high"} <= set(entry)
    if (
        set(entry) - set(_PARTS)
        or ranged == ("values" in entry)
        or not isinstance(entry.get("when", {}), Mapping)
    ):
        raise ConfigError(f"{where} must be a list, or a range such as {{low: 1e-4, high: 1e-2, log: true}}.")

    def choices(name: str, kind: Any, raw: Any) -> tuple[Any, ...]:
        return tuple(
            convert(name, kind, item, here) for item in (raw if isinstance(raw, list | tuple) else [raw])
        )

    when = {name: choices(f"{where}.when", kind_of(name), raw) for name, raw in entry.get("when", {}).items()}
    if not ranged:
        if not (values := choices(where, kind, entry["values"])):
            raise ConfigError(f"{where} is empty. List at least one value.")
        return Dimension(values, when=when)
    low, high = (convert(f"{where}.{end}", required(kind), entry[end], here) for end in ("low", "high"))
    log = convert(f"{where}.log", bool, entry.get("log", False), here)
    if not (
        isinstance(low, int | float) and isinstance(high, int | float) and low < high and (low > 0 or not log)
    ):
        raise ConfigError(
            f"{where} runs from {low} to {high}, but a range needs rising numbers, above 0 with log."
        )
    return Dimension((), low, high, log, when)
