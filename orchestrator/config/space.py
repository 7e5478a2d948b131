"""The search space: for each searched key, its choices or its range, and when it applies."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np

from ...trainers import listed
from ..errors import ConfigError
from .schema import as_list, convert, required

_SEARCHABLE = ("features.", "window.", "model.", "train.", "data.rate", "data.max_gap", "data.min_length")
_PARTS = ("values", "low", "high", "log", "q", "when")


@dataclass(frozen=True)
class Dimension:
    """Either `values`, or a range that includes both ends. It is whole where its ends are."""

    values: tuple[Any, ...] = ()
    low: float | None = None
    high: float | None = None
    log: bool = False
    when: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    q: float | None = None  # the range has only multiples of it

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    def applies(self, values: Mapping[str, Any]) -> bool:
        return all(values.get(key) in allowed for key, allowed in self.when.items())

    def holds(self, value: Any) -> bool:
        if self.low is None or self.high is None:
            return value in self.values
        return isinstance(value, int | float) and self.low <= value <= self.high and self._on_step(value)

    def nearest(self, value: float) -> Any:
        """The value of the range that is nearest to this number."""
        if self.q:
            value = float(f"{round(value / self.q) * self.q:.12g}")
        return min(max(round(value) if self.whole else float(value), self.low or 0), self.high or 0)

    @property
    def count(self) -> float:
        """How many values a grid finds in it; infinite in a range without a step."""
        steps = round(((self.high or 0) - (self.low or 0)) / self.q) + 1 if self.q else math.inf
        return len(self.values) or steps

    @cached_property
    def listed(self) -> tuple[Any, ...]:
        """Its choices, or each step of its range."""
        low, q = self.low or 0, self.q or 0
        return self.values or tuple(self.nearest(low + n * q) for n in range(int(self.count)))

    def _on_step(self, value: float) -> bool:
        return not self.q or math.isclose(value / self.q, round(value / self.q), abs_tol=1e-9)

    def draw(self, random: np.random.Generator) -> Any:
        if self.low is None or self.high is None:
            return self.values[random.integers(len(self.values))]
        margin = (self.q or self.whole) / 2  # or the ends would be drawn half as often
        low, high = self.low - margin, self.high + margin
        value = (
            math.exp(random.uniform(math.log(low), math.log(high))) if self.log else random.uniform(low, high)
        )
        return self.nearest(value if self.whole or self.q else float(f"{value:.4g}"))

    def plain(self) -> Any:
        """As a config would write it."""
        if self.values and not self.when:
            return list(self.values)
        written: dict[str, Any] = (
            {"values": self.values} if self.values else {"low": self.low, "high": self.high, "log": self.log}
        )
        if self.q:
            written["q"] = self.q
        if self.when:
            written["when"] = dict(self.when)
        return written


def parse_space(raw: Mapping[str, Any], kind_of: Callable[[str], Any]) -> dict[str, Dimension]:
    """Ordered by name, with each key after those that it depends on, however the user ordered them."""
    space = {key: _dimension(key, entry, kind_of) for key, entry in sorted(raw.items())}
    try:
        order = TopologicalSorter(
            {key: sorted(set(dimension.when) & set(space)) for key, dimension in space.items()}
        )
        return {key: space[key] for key in order.static_order()}
    except CycleError as error:
        raise ConfigError(f"In search.space, {listed(error.args[1][1:])} depend on one another.") from error


def is_searchable(key: str) -> bool:
    return key.startswith(_SEARCHABLE) and key != "features.sets"


def _dimension(key: str, entry: Any, kind_of: Callable[[str], Any]) -> Dimension:
    where = f"search.space.{key}"
    kind = kind_of(key)
    here = Path()
    if not is_searchable(key):
        raise ConfigError(
            f"{key} cannot be searched. Keys under features, window, model and train can, and data.rate."
        )
    entry = entry if isinstance(entry, Mapping) else {"values": entry}
    ranged = {"low", "high"} <= set(entry)
    if (
        set(entry) - set(_PARTS)
        or ranged == ("values" in entry)
        or ("q" in entry and not ranged)
        or not isinstance(entry.get("when", {}), Mapping)
    ):
        raise ConfigError(f"{where} must be a list, or a range such as {{low: 1e-4, high: 1e-2, log: true}}.")

    def choices(name: str, kind: Any, raw: Any) -> tuple[Any, ...]:
        return tuple(convert(name, kind, item, here) for item in as_list(raw))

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
    step = int if isinstance(low, int) and isinstance(high, int) else float
    q = convert(f"{where}.q", step | None, entry.get("q"), here)
    dimension = Dimension((), low, high, log, when, q)
    if q is not None and not (
        q > 0 and (high - low) / q < 1e15 and dimension.holds(low) and dimension.holds(high)
    ):
        raise ConfigError(f"{where}.q is {q}, but must be above 0, with low and high multiples of it.")
    return dimension
