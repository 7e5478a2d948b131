"""Plain values that stand in for what a fitted estimator may hold, and skops cannot store."""

import importlib
import inspect
import logging
import operator
import pkgutil
import re
import sys
from collections import defaultdict, deque
from collections.abc import Callable
from copy import copy
from enum import Enum
from functools import partial
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import stats
from scipy.spatial import cKDTree  # pyright: ignore[reportAttributeAccessIssue]

from ..errors import InputError
from ..usercode import UserCode
from .safe_parts import is_safe_part

_MARK = "trueshift stand-in"  # the first item of a tuple, before its kind and its parts
_KEPT_KEYS = (str, int, np.str_, np.int64)  # skops writes a key as text, and reads "false" as True


def with_stand_ins(estimator: Any, code: UserCode) -> Any:
    """A copy, or the estimator itself if it needs none."""
    done: dict[int, tuple[Any, Any]] = {}  # each value is kept, so that its id stays its own
    holds_itself: dict[int, bool] = {}  # for each object that is being walked

    def stored(value: Any) -> Any:
        key = id(value)
        if key in holds_itself:
            holds_itself[key] = True
            return _MARK, "holder", key
        if key not in done:
            done[key] = value, value
            plain = _stand_in(value, code)
            if plain is value and hasattr(value, "__dict__"):
                holds_itself[key] = False
            plain = _with_parts(plain, stored, copy)
            if holds_itself.pop(key, False):
                plain = _MARK, "held", key, plain
            done[key] = value, plain
        return done[key][1]

    return stored(estimator)


def without_stand_ins(estimator: Any, code: UserCode) -> Any:
    """The estimator that `with_stand_ins` was given. Its objects are changed in place."""
    done: dict[int, tuple[Any, Any]] = {}
    holders: dict[int, Any] = {}

    def restored(value: Any) -> Any:
        if id(value) not in done:
            done[id(value)] = value, value
            done[id(value)] = value, made(value)
        return done[id(value)][1]

    def made(value: Any) -> Any:
        match _marked(value):
            case "held", key, holder:
                holders[key] = holder
                return restored(holder)
            case "holder", key:
                return holders[key]
        return _original(_with_parts(value, restored, lambda same: same), code)

    return restored(estimator)


def _with_parts(value: Any, changing: Callable[[Any], Any], copying: Callable[[Any], Any]) -> Any:
    """With each item or attribute changed. It is copied only if one of them then differs."""
    if type(value) in (list, tuple):
        items = [*map(changing, value)]
        return value if all(map(operator.is_, items, value)) else type(value)(items)
    if isinstance(value, type | ModuleType | FunctionType) or _is_decorated(value):
        return value
    parts = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    changed = {key: new for key, part in parts.items() if (new := changing(part)) is not part}
    if not changed:
        return value
    other = copying(value)
    (other if isinstance(other, dict) else vars(other)).update(changed)
    return other


def _stand_in(value: Any, code: UserCode) -> Any:
    if isinstance(value, pd.Index):
        return _MARK, "index", value.tolist(), list(value.names)
    if isinstance(value, pd.Series):
        return _MARK, "series", _values(value), value.index, value.name
    if isinstance(value, pd.DataFrame):
        return _MARK, "frame", [_values(column) for _, column in value.items()], value.index, value.columns
    if isinstance(value, pd.Categorical):
        return _MARK, "categorical", value.codes, value.categories, value.ordered
    if isinstance(value, pd.Timestamp):
        return _MARK, "moment", value.isoformat()
    if isinstance(value, pd.Timedelta):
        return _MARK, "duration", value.to_timedelta64()
    if type(value) is complex:
        return _MARK, "complex", value.real, value.imag
    if type(value) is partial:
        return _MARK, "partial", value.func, value.args, value.keywords
    if type(value) is defaultdict:
        return _MARK, "defaults", value.default_factory, list(value.items())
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
    if isinstance(value, torch.dtype):
        return _MARK, "dtype", str(value).removeprefix("torch.")
    if isinstance(value, re.Pattern):
        return _MARK, "pattern", value.pattern, value.flags
    if isinstance(value, ModuleType):
        return _MARK, "named", value.__name__
    if isinstance(value, cKDTree) or _has_bare_slots(type(value)):
        return _MARK, "state", type(value), value.__getstate__()
    if _is_distribution(value):
        return _distribution(value)
    if isinstance(value, FunctionType) and not _is_named(value):
        return _local_function(value, code)
    if callable(value) and _is_decorated(value):  # a function is stored by its name, which gives this back
        return inspect.unwrap(value)
    return value


def _values(column: pd.Series) -> Any:
    return column.array if isinstance(column.dtype, pd.CategoricalDtype) else column.to_numpy()


def _is_decorated(value: Any) -> bool:
    """Whether it is an object in the place of a module's function, as Numba makes one."""
    if inspect.isfunction(value) or not inspect.isfunction(getattr(value, "__wrapped__", None)):
        return False
    return _is_named(value)


def _is_named(function: Any) -> bool:
    return getattr(sys.modules.get(function.__module__), function.__name__, None) is function


def _has_bare_slots(kind: type) -> bool:
    """Whether it has slots, and leaves it to Python how they are stored."""
    if kind.__reduce__ is not object.__reduce__ or kind.__getstate__ is not object.__getstate__:
        return False
    return any(vars(base).get("__slots__") for base in kind.__mro__)


def _is_distribution(value: Any) -> bool:
    """Whether it is one of SciPy's with its parameters, as `randint(3, 8)` is."""
    if not isinstance(value, stats.distributions.rv_frozen):
        return False
    return type(value.dist) is type(getattr(stats, value.dist.name, None))


def _distribution(frozen: Any) -> Any:
    return _MARK, "distribution", frozen.dist.name, frozen.args, frozen.kwds


def _local_function(function: FunctionType, code: UserCode) -> Any:
    """A lambda or an inner function is stored as its place in the user's file, and what it holds."""
    body = function.__code__
    line = function.__globals__["__name__"], body.co_firstlineno, body.co_name
    bodies = code.functions_at(*line)
    if body not in bodies and "<" in function.__qualname__:
        return function  # a library's own, which its holder may leave out when it is stored
    if body not in bodies:  # a method of a library's class
        return _MARK, "named", f"{function.__module__}.{function.__qualname__}"
    held = inspect.getclosurevars(function).nonlocals
    return _MARK, "function", line, bodies.index(body), function.__defaults__, function.__kwdefaults__, held


def _marked(value: Any) -> tuple[Any, ...]:
    """The kind and the parts of a stand-in. Anything else has none."""
    if type(value) is tuple and value and isinstance(value[0], str) and value[0] == _MARK:
        return value[1:]
    return ()


def _original(value: Any, code: UserCode) -> Any:
    match _marked(value):
        case "index", items, names:
            return pd.Index(items).set_names(names)
        case "series", values, index, name:
            return pd.Series(values, index, name=name)
        case "frame", values, index, columns:
            return pd.DataFrame(dict(enumerate(values)), index).set_axis(columns, axis=1)
        case "categorical", codes, categories, ordered:
            return pd.Categorical.from_codes(codes, categories, ordered)
        case "moment", text:
            return pd.Timestamp(text)
        case "duration", length:
            return pd.Timedelta(length)
        case "complex", real, imaginary:
            return complex(real, imaginary)
        case "partial", function, given, named:
            return _named("functools.partial", code)(function, *given, **named)
        case "pairs", dict() as empty, pairs:
            empty.update(dict(pairs))
            return empty
        case "defaults", factory, pairs:
            return defaultdict(factory, pairs)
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
        case "dtype", name if isinstance(vars(torch).get(name), torch.dtype):
            return vars(torch)[name]
        case "pattern", text, flags:
            return re.compile(text, flags)
        case "named", name:
            return _named(name, code)
        case "state", type() as kind, state:
            return _with_state(kind, state)
        case "distribution", name, given, named:
            if isinstance(family := vars(stats).get(name), stats.rv_continuous | stats.rv_discrete):
                return family(*given, **named)
        case "function", (module, *line), number, defaults, named, held:
            bodies = code.functions_at(module, *line)
            if not bodies:
                raise InputError(f"The stored estimator holds a part of {module} that is not safe to load.")
            body = bodies[number]
            cells = tuple(CellType(held[name]) for name in body.co_freevars)
            function = FunctionType(body, vars(importlib.import_module(module)), None, defaults, cells)
            function.__kwdefaults__ = named
            return function
    return value


def _named(name: str, code: UserCode) -> Any:
    if not is_safe_part(name, code):
        raise InputError(f"The stored estimator holds {name}, which is not safe to load.")
    return pkgutil.resolve_name(name)


def _with_state(kind: Any, state: Any) -> Any:
    empty = kind.__new__(kind)
    if hasattr(empty, "__setstate__"):
        empty.__setstate__(state)
        return empty
    for attributes in state if isinstance(state, tuple) else [state]:  # those of its dict, and of its slots
        for name, part in (attributes or {}).items():
            object.__setattr__(empty, name, part)
    return empty
