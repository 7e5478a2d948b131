"""Plain values that stand in for what a fitted estimator may hold, and skops cannot store."""

import inspect
import logging
import operator
import sys
from collections import deque
from collections.abc import Callable
from copy import copy
from enum import Enum
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import torch

_MARK = "trueshift stand-in"  # the first item of a tuple, before its kind and its parts
_KEPT_KEYS = (str, int, np.str_, np.int64)  # skops writes a key as text, and reads "false" as True


def with_stand_ins(estimator: Any) -> Any:
    """A copy, or the estimator itself if it needs none."""
    return _Rebuilding(before=_stand_in)(estimator)


def without_stand_ins(estimator: Any) -> Any:
    """The estimator that `with_stand_ins` was given."""
    return _Rebuilding(after=_original)(estimator)


def _stand_in(value: Any) -> Any:
    if isinstance(value, pd.Index):
        return _MARK, "index", value.tolist(), list(value.names)
    if isinstance(value, pd.Series):
        return _MARK, "series", value.to_numpy(), value.index, value.name
    if isinstance(value, pd.DataFrame):
        return _MARK, "frame", [column.to_numpy() for _, column in value.items()], value.index, value.columns
    if isinstance(value, dict) and any(type(key) not in _KEPT_KEYS for key in value):
        empty = copy(value)
        empty.clear()
        return _MARK, "pairs", empty, list(value.items())
    if isinstance(value, deque):
        return _MARK, "deque", list(value), value.maxlen
    if isinstance(value, logging.Logger):
        return _MARK, "logger", value.name
    if isinstance(value, Enum):
        return _MARK, "member", type(value), value.value
    if isinstance(value, torch.optim.Optimizer):  # it reads its state as it is loaded
        return _MARK, "optimiser", type(value), value.__getstate__()
    if isinstance(value, torch.Tensor):
        is_parameter = isinstance(value, torch.nn.Parameter)
        return _MARK, "tensor", value.detach().cpu().numpy(), is_parameter, value.requires_grad
    if callable(value) and _is_decorated(value):  # a function is stored by its name, which gives this back
        return inspect.unwrap(value)
    return value


def _is_decorated(value: Any) -> bool:
    """Whether it is an object in the place of a module's function, as Numba makes one."""
    if inspect.isfunction(value) or not inspect.isfunction(getattr(value, "__wrapped__", None)):
        return False
    return getattr(sys.modules.get(value.__module__), value.__name__, None) is value


def _original(value: Any) -> Any:
    if type(value) is not tuple or not value or not isinstance(value[0], str) or value[0] != _MARK:
        return value
    match value[1:]:
        case "index", items, names:
            return pd.Index(items).set_names(names)
        case "series", values, index, name:
            return pd.Series(values, index, name=name)
        case "frame", values, index, columns:
            return pd.DataFrame(dict(enumerate(values)), index).set_axis(columns, axis=1)
        case "pairs", dict() as empty, pairs:
            empty.update(dict(pairs))
            return empty
        case "deque", items, most:
            return deque(items, most)
        case "logger", name:
            return logging.getLogger(name)
        case "member", type() as kind, number if issubclass(kind, Enum):
            return kind(number)
        case "optimiser", type() as kind, state if issubclass(kind, torch.optim.Optimizer):
            optimiser = object.__new__(kind)
            optimiser.__setstate__(state)
            return optimiser
        case "tensor", values, is_parameter, learns:
            tensor = torch.tensor(values)
            return torch.nn.Parameter(tensor, learns) if is_parameter else tensor.requires_grad_(learns)
    return value


def _same(value: Any) -> Any:
    return value


class _Rebuilding:
    """Changes each value within containers and objects, before or after its own parts. It copies only what
    holds a change, and what was shared stays shared."""

    def __init__(self, before: Callable[[Any], Any] = _same, after: Callable[[Any], Any] = _same) -> None:
        self._before = before
        self._after = after
        self._done: dict[int, tuple[Any, Any]] = {}  # each value is kept, so that its id stays its own

    def __call__(self, value: Any) -> Any:
        if id(value) not in self._done:
            self._done[id(value)] = value, value  # in case it holds itself
            self._done[id(value)] = value, self._after(self._with_parts(self._before(value)))
        return self._done[id(value)][1]

    def _with_parts(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            items = [*map(self, value)]
            return value if all(map(operator.is_, items, value)) else type(value)(items)
        if isinstance(value, type | ModuleType) or _is_decorated(value):
            return value
        parts = value if isinstance(value, dict) else getattr(value, "__dict__", {})
        changed = {key: new for key, part in parts.items() if (new := self(part)) is not part}
        if not changed:
            return value
        other = copy(value)
        if other is value:  # a function
            return value
        (other if isinstance(other, dict) else vars(other)).update(changed)
        return other
