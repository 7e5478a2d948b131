"""What a resumed search learns from the store: where its runs lie in the space, and ASHA's rungs."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...analysis.store import StoredRun, encode_value
from ...trainers import InputError, concealed
from ..config import PART_KEYS, Dimension, SearchSpec, StudyConfig, as_searched
from ..errors import ConfigError
from .points import Point


def stored_point(config: StudyConfig, run: StoredRun) -> Point | None:
    """The one point of the space at which the run may have been trained. Its hash tells whether it was."""
    values = run.hyperparameters
    point: Point = {}
    for key, dimension in config.space.items():
        if not dimension.applies({**config.values, **point}):
            continue
        if key.startswith(PART_KEYS) or key == "model.name":
            point[key] = as_searched(key, dimension.values, values)
            if not dimension.holds(point[key]):
                del point[key]
            continue
        if dimension.values and (key in values or dimension.holds(None)):
            point[key] = _choice(dimension, values.get(key))
        elif isinstance(values.get(key), int | float):
            point[key] = values[key] if dimension.holds(values[key]) else dimension.nearest(values[key])
    try:
        config.configuration(point)
    except (InputError, ConfigError):
        return None
    return point


def _choice(dimension: Dimension, stored: Any) -> Any:
    """The choice that the store spells so. Where there is none, the key may have had no effect."""
    spelt = [choice for choice in dimension.values if encode_value(concealed(choice)) == encode_value(stored)]
    equal = [choice for choice in dimension.values if choice == stored]
    return next(iter((*spelt, *equal, *dimension.values)))


class Pruner:
    """ASHA on the stopping loss: at each rung, only the best share of the runs so far goes on.

    It is the rule of Tune's scheduler, which cannot be imported without Ray.
    """

    def __init__(self, search: SearchSpec) -> None:
        self.rungs = tuple(search.grace_epochs * search.reduction**step for step in range(20))
        self._share = 1 / search.reduction
        self._losses: defaultdict[int, dict[str, float]] = defaultdict(dict)

    def remember(self, key: str, losses: Mapping[int, float]) -> None:
        for rung in set(self.rungs) & set(losses):
            self._losses[rung][key] = losses[rung]

    def may_go_on(self, key: str, epoch: int, loss: float) -> bool:
        others = [
            value for name, value in self._losses[epoch].items() if name != key and math.isfinite(value)
        ]
        self._losses[epoch][key] = loss
        return not others or not loss > np.quantile(others, self._share)
