"""The points of a grid, and of a seeded random search."""

import math
from collections.abc import Iterator, Mapping
from copy import copy
from functools import cached_property
from itertools import count, tee
from typing import Any

import numpy as np

from ...trainers import Configuration
from ..config import MOST_RUNS, Dimension, StudyConfig, with_variables
from ..errors import ConfigError
from ..work import Dataset, digest

DEFAULT_BUDGET = 20
PATIENCE = 500  # draws in a row that bring nothing new, after which the space counts as exhausted
_MOST_COUNTED = 5000

Point = dict[str, Any]


def most_configurations(config: StudyConfig) -> float:
    """How many configurations the search may try."""
    search = config.search
    return search.budget or (math.inf if search.method == "grid" or search.hours else DEFAULT_BUDGET)


class Space:
    """The configurations of a grid or a random search. Each is made once, when it is first asked for."""

    def __init__(self, config: StudyConfig, dataset: Dataset) -> None:
        config.require_targets()
        self.config = config
        self.dataset = dataset
        self._start = tee(self._listed(), 1)[0]

    def __iter__(self) -> Iterator[tuple[str, Configuration]]:
        """With their hashes. Points that differ only in keys without effect are one configuration."""
        return copy(self._start)

    def at(self, point: Point) -> Configuration:
        """The configuration at this point, as it is hashed and trained."""
        configuration = self.dataset.settled(self.config.configuration(point))
        return with_variables(configuration, self.config.code.variables)

    @cached_property
    def size(self) -> float:
        """How many configurations there are; infinite where they are too many to list."""
        sizes = [dimension.count for dimension in self.config.space.values()]
        if math.prod(sizes) > _MOST_COUNTED:
            return math.inf
        return len({self.dataset.config_hash(self.at(point)) for point in self._points})

    def require_room(self, runs_each: int) -> None:
        """Refuses a search that is too large by its points alone, since making its configurations is slow."""
        config = self.config
        points = (
            len(self._points)
            if config.search.method == "grid"
            else math.prod(dimension.count for dimension in config.space.values())
        )
        points = min(points, most_configurations(config))
        if not config.search.hours and points * runs_each > MOST_RUNS:
            raise ConfigError(
                f"The search asks for {points * runs_each:,.0f} runs, but the limit is {MOST_RUNS:,}. Thin "
                "search.space, or lower search.budget."
            )

    @cached_property
    def _points(self) -> list[Point]:
        return _grid(self.config)

    def _listed(self) -> Iterator[tuple[str, Configuration]]:
        config = self.config
        seen = set()
        stale = 0
        grid = config.search.method == "grid"
        for point in self._points if grid else _random(config):
            configuration = self.at(point)
            name = self.dataset.config_hash(configuration)
            stale = stale + 1 if name in seen else 0
            if not stale:
                seen.add(name)
                yield name, configuration
            if len(seen) >= most_configurations(config) or (stale >= PATIENCE and not grid):
                return


def _grid(config: StudyConfig) -> list[Point]:
    if config.jobs:
        swept = (
            {key: value for key, value in job.values.items() if key not in config.values}
            for job in config.jobs
        )
        return [
            values | point for job, values in zip(config.jobs, swept, strict=True) for point in _grid(job)
        ]
    points: list[Point] = [{}]
    for key, dimension in config.space.items():
        if math.isinf(dimension.count):
            raise ConfigError(
                f"search.space.{key} is a range, but a grid needs a list or a step q. "
                "Add one, or use search=random or tpe."
            )
        if len(points) * dimension.count > MOST_RUNS:
            raise ConfigError(
                f"The grid has over {MOST_RUNS:,} points. Thin it, or use search=random or tpe."
            )
        points = [wider for point in points for wider in _along(key, dimension, point, config.values)]
    return points


def _along(key: str, dimension: Dimension, point: Point, base: Mapping[str, Any]) -> list[Point]:
    if dimension.when and not dimension.applies({**base, **point}):
        return [point]
    return [point | {key: value} for value in dimension.listed]


def _random(config: StudyConfig) -> Iterator[Point]:
    """Each value has its own generator, so neither the budget nor the other keys change it."""
    for number in count():
        point: Point = {}
        for key, dimension in config.space.items():
            if not dimension.when or dimension.applies({**config.values, **point}):
                point[key] = dimension.draw(
                    np.random.default_rng([config.search.seed, number, int(digest(key), 16)])
                )
        yield point
