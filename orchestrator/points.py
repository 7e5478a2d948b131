"""The points of a grid, and of a seeded random search."""

import math
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

import numpy as np

from ..trainers.configuration import Configuration
from .config.config import Config
from .config.sections import MOST_RUNS
from .config.space import Dimension
from .errors import ConfigError
from .identity import digest
from .material import Material

DEFAULT_BUDGET = 20
PATIENCE = 500  # draws in a row that bring nothing new, after which the space counts as exhausted
_MOST_COUNTED = 5000

Point = dict[str, Any]


def budget(config: Config) -> float:
    """How many configurations the search may try."""
    search = config.search
    return search.budget or (math.inf if search.method == "grid" or search.hours else DEFAULT_BUDGET)


def listed_configurations(config: Config, material: Material) -> Iterator[tuple[str, Configuration]]:
    """With their hashes, each once: points that differ only in keys without effect are one configuration."""
    seen, stale, grid = set(), 0, config.search.method == "grid"
    for point in _grid(config) if grid else _random(config):
        configuration = config.configuration(point)
        name = material.config_hash(configuration)
        stale = stale + 1 if name in seen else 0
        if not stale:
            seen.add(name)
            yield name, configuration
        if len(seen) >= budget(config) or (stale >= PATIENCE and not grid):
            return


def space_size(config: Config, material: Material) -> float:
    """How many configurations there are; infinite where they are too many to list."""
    sizes = [len(dimension.values) or math.inf for dimension in config.space.values()]
    if math.prod(sizes) > _MOST_COUNTED:
        return math.inf
    return len({material.config_hash(config.configuration(point)) for point in _grid(config)})


def _grid(config: Config) -> list[Point]:
    points: list[Point] = [{}]
    for key, dimension in config.space.items():
        if not dimension.values:
            raise ConfigError(
                f"search.space.{key} is a range, but a grid needs a list. Use search=random or tpe."
            )
        if len(points) * len(dimension.values) > MOST_RUNS:
            raise ConfigError(
                f"The grid has over {MOST_RUNS:,} points. Thin it, or use search=random or tpe."
            )
        points = [wider for point in points for wider in _along(key, dimension, point, config.values)]
    return points


def _along(key: str, dimension: Dimension, point: Point, base: Mapping[str, Any]) -> list[Point]:
    if dimension.when and not dimension.applies({**base, **point}):
        return [point]
    return [point | {key: value} for value in dimension.values]


def _random(config: Config) -> Iterator[Point]:
    """Each value has its own generator, so neither the budget nor the other keys change it."""
    for number in count():
        point: Point = {}
        for key, dimension in config.space.items():
            if not dimension.when or dimension.applies({**config.values, **point}):
                point[key] = dimension.draw(
                    np.random.default_rng([config.search.seed, number, int(digest(key), 16)])
                )
        yield point
