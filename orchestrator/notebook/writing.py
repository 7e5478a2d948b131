"""Writes a model in memory out as a Python file: its definitions, and the values that they use right now.

So it reaches any worker, is hashed and is shipped as all own code is, and nothing is pickled.
"""

import ast
import dataclasses
import enum
import functools
import inspect
import logging
import math
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import PurePath
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_selector
from sklearn.metrics import make_scorer

from ..errors import ConfigError
from .contents import PLAIN, bases_and_attributes, defaults, later_attributes, refuse_lookups, simplify
from .definitions import class_node, function_node, is_own, outer_names, own_methods, surroundings

_MOST_VALUES = 1000  # in one array or list; more would be data
_BRACKETS = {list: "[{}]", tuple: "({})", set: "set([{}])", frozenset: "frozenset([{}])"}


class Script:
    """A Python file in the making. `expression` adds to it all that a value needs."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self.modules: set[str] = set()  # that it imports
        self._imports: set[str] = set()
        self._statements: list[str] = []
        self._bound: dict[str, Any] = {name: object() for name in reserved}  # what each name stands for

    @property
    def text(self) -> str:
        """The whole file."""
        imports = "\n".join(["from __future__ import annotations", "", *sorted(self._imports)])
        return "\n\n\n".join([imports, *self._statements]) + "\n"

    def add(self, name: str, statement: Callable[[str], str]) -> str:
        """Adds the statement that defines a name like this one, and gives the name."""
        name = self._reserve(name, object())
        self._statements.append(statement(name))
        return name

    def append(self, statement: str) -> None:
        """Adds a statement that defines a reserved name."""
        self._statements.append(statement)

    def expression(self, value: Any, where: str) -> str:
        """Python that gives a value like this one. `where` names it, for a refusal."""
        if isinstance(value, ModuleType):
            return self._module(value, value.__name__.replace(".", "_"))
        if place := _importable(value):
            return self._import(value, *place)
        if isinstance(value, type):
            return self._class(value)
        if callable(value) and inspect.isfunction(inspect.unwrap(value)) and not inspect.ismethod(value):
            return self._function(value)
        return self._data(value, where) or self._instance(value, where)

    def _reserve(self, name: str, value: Any) -> str:
        """Two definitions may share a name, as the closures of one function do."""
        while name in self._bound and self._bound[name] is not value:
            name += "_"
        self._bound[name] = value
        return name

    def _name_of(self, value: Any) -> str | None:
        return next((name for name, known in self._bound.items() if known is value), None)

    def _module(self, module: ModuleType, name: str) -> str:
        if module.__name__ == "__main__":
            raise ConfigError("The model's code imports __main__, which is another module in each worker.")
        name = self._reserve(name, module)
        self.modules.add(module.__name__)
        self._imports.add(f"import {module.__name__}" + ("" if name == module.__name__ else f" as {name}"))
        return name

    def _import(self, value: Any, module: str, path: str) -> str:
        outer, dot, inner = path.partition(".")
        name = self._reserve(outer, getattr(sys.modules[module], outer))
        self.modules.add(module)
        self._imports.add(f"from {module} import {outer}" + ("" if name == outer else f" as {name}"))
        return name + dot + inner

    def _function(self, decorated: Any) -> str:
        if known := self._name_of(decorated):
            return known
        function = inspect.unwrap(decorated, stop=lambda outer: inspect.isfunction(outer) and is_own(outer))
        node = function_node(function)
        if function is decorated:  # its decorators have done their work, such as adding it to a list
            node.decorator_list = []
        elif not node.decorator_list or hasattr(function, "__wrapped__"):
            raise ConfigError(
                f"{function.__name__} was wrapped after its definition. Use a decorator instead."
            )
        name = function.__name__ if function.__name__.isidentifier() else node.name
        node.name = self._reserve(name, decorated)
        self._define(node, function, {node: function})
        self._set(node.name, vars(function))
        if function is not decorated and hasattr(decorated, "dispatch"):  # by `singledispatch`
            for pair in list(decorated.registry.items())[1:]:
                self._statements.append(f"{node.name}.register(*{self.expression(pair, node.name)})")
        return node.name

    def _set(self, owner: str, attributes: Mapping[str, Any]) -> None:
        for name, value in attributes.items():
            self._statements.append(f"{owner}.{name} = {self.expression(value, f'{owner}.{name}')}")

    def _class(self, kind: type) -> str:
        if known := self._name_of(kind):
            return known
        node = class_node(kind)
        node.name = self._reserve(node.name, kind)
        methods = {(method.__name__, method.__code__.co_firstlineno): method for method in own_methods(kind)}
        written = {
            part: method
            for part in node.body
            if isinstance(part, ast.FunctionDef)
            if (method := methods.get((part.name, min(own.lineno for own in (part, *part.decorator_list)))))
        }
        simplify(node, kind)
        later = later_attributes(node, kind, _can_be_written)
        self._define(node, kind, written)
        self._set(node.name, later)
        return node.name

    def _define(
        self,
        node: ast.FunctionDef | ast.ClassDef,
        definition: FunctionType | type,
        functions: Mapping[ast.FunctionDef, FunctionType],
    ) -> None:
        """Defaults, bases and class attributes were evaluated when the cell ran, and the names in them may
        have changed since. So their values are written out."""
        slots = [slot for part, function in functions.items() for slot in defaults(part, function)]
        if isinstance(node, ast.ClassDef) and isinstance(definition, type):
            slots += bases_and_attributes(node, definition)
        for put, _ in slots:
            put(ast.Constant(None))
        refuse_lookups(node)
        outside = surroundings(definition)
        for name in outer_names(node):
            if name in outside:
                self._provide(node, name, outside[name], definition.__name__)
        for put, value in slots:
            put(ast.parse(self.expression(value, f"a value in {definition.__name__}"), mode="eval").body)
        self._statements.append(ast.unparse(node))

    def _provide(self, node: ast.stmt, name: str, value: Any, user: str) -> None:
        """Makes a name in the statement stand for this value."""
        if isinstance(value, ModuleType):
            given = self._module(value, name)
            self._import_submodules(node, name, value)
        elif (name in self._bound and self._bound[name] is value) or (
            expression := self.expression(value, f"{name}, which {user} uses,")
        ) == name:
            given = name
        else:
            given = self._reserve(name, value)
            self._statements.append(f"{given} = {expression}")
        if given != name:
            _rename(node, name, given)

    def _import_submodules(self, node: ast.stmt, name: str, module: ModuleType) -> None:
        """`scipy.signal.welch` may work only because some cell has imported `scipy.signal`."""
        for part in ast.walk(node):
            if isinstance(part, ast.Attribute) and (path := ast.unparse(part)).startswith(f"{name}."):
                inner = module.__name__ + path.removeprefix(name)
                if getattr(sys.modules.get(inner), "__name__", None) == inner:
                    self._module(sys.modules[inner], "_" + inner.replace(".", "_"))

    def _data(self, value: Any, where: str) -> str | None:
        """Numbers, text and containers."""
        kind = type(value)
        if kind is float and not math.isfinite(value):
            return f"float('{value}')"
        if kind in PLAIN:
            return repr(value)
        if kind in _BRACKETS:
            _require_small(len(value), where)
            items = [self.expression(item, where) for item in value]
            items = sorted(items) if isinstance(value, set | frozenset) else items
            return _BRACKETS[kind].format(
                ", ".join(items) + ("," if kind is tuple and len(items) == 1 else "")
            )
        if kind is dict:
            _require_small(len(value), where)
            pairs = (
                f"{self.expression(key, where)}: {self.expression(own, where)}" for key, own in value.items()
            )
            return f"{{{', '.join(pairs)}}}"
        if isinstance(value, np.ndarray | np.generic):
            _require_small(value.size, where)
            array = self._call(np.array, where, [value.tolist(), value.dtype.str])
            return array if isinstance(value, np.ndarray) else f"{array}[()]"
        if isinstance(value, pd.Index):
            return self._call(pd.Index, where, [value.tolist()])
        if isinstance(value, pd.Series):
            return self._call(pd.Series, where, [value.tolist(), value.index])
        if kind is torch.Tensor:
            _require_small(value.numel(), where)
            return self._call(torch.tensor, where, [value.tolist()], {"dtype": value.dtype})
        if isinstance(value, pd.CategoricalDtype):
            return self._call(kind, where, [value.categories.tolist(), value.ordered])
        if kind is torch.dtype:
            return f"{self._module(torch, 'torch')}.{str(value).removeprefix('torch.')}"
        return None

    def _instance(self, value: Any, where: str) -> str:
        """Objects that their constructor's arguments describe."""
        kind = type(value)
        if isinstance(value, torch.nn.Module):
            return self._call(kind, where, (), _arguments_of_layer(value, where))
        if isinstance(value, enum.Enum):
            return f"{self.expression(kind, where)}[{value.name!r}]"
        if isinstance(value, PurePath | torch.device | np.dtype):
            maker = next((own for own in (torch.device, np.dtype) if isinstance(value, own)), kind)
            return self._call(maker, where, [str(value)])
        if isinstance(value, logging.Logger):
            return self._call(logging.getLogger, where, [value.name])
        if kind is re.Pattern:
            return self._call(re.compile, where, [value.pattern, value.flags])
        if kind is functools.partial:
            unseeded = {name: own for name, own in value.keywords.items() if name != "random_state"}
            is_sklearns = str(getattr(value.func, "__module__", "")).startswith("sklearn.")
            keywords = unseeded if is_sklearns else value.keywords
            return self._call(kind, where, [value.func, *value.args], keywords)
        if kind in (SimpleNamespace, Namespace):
            return self._call(kind, where, (), vars(value))
        if hasattr(value, "get_params"):
            return self._estimator(value, where)
        if kind.__module__.startswith("scipy.stats.") and hasattr(value, "dist"):  # a frozen distribution
            family = f"{self._module(sys.modules['scipy.stats'], 'scipy_stats')}.{value.dist.name}"
            return f"{family}(*{self.expression(value.args, where)}, **{self.expression(value.kwds, where)})"
        if type(make_scorer(max)) is kind:
            how = {"greater_is_better": value._sign > 0, "response_method": value._response_method}
            return self._call(make_scorer, where, [value._score_func], how | value._kwargs)
        if _holds_settings(value):
            maker = self.expression(_with_attributes, where)
            return f"{maker}({self.expression(kind, where)}, {self.expression(vars(value), where)})"
        is_plain = kind is make_column_selector or hasattr(value, "get_n_splits") or hasattr(value, "_fields")
        if is_plain or dataclasses.is_dataclass(value):
            names = inspect.signature(kind).parameters
            arguments = {name: getattr(value, name, getattr(value, "cvargs", {}).get(name)) for name in names}
            return self._call(kind, where, (), arguments)
        raise ConfigError(
            f"{where} is a {kind.__name__}, which cannot be written out as source. Make it inside the "
            "model's own code, or inside a function that gives the model."
        )

    def _estimator(self, estimator: Any, where: str) -> str:
        """As `clone` makes it: unfitted. Its `random_state` is left out, since each run sets its own."""
        kind = type(estimator)
        if kind.__name__ == "FrozenEstimator":
            raise ConfigError(
                f"{where} is frozen, and may have learnt from the held-out people. Give it unfitted."
            )
        _refuse_lost_arguments(estimator, where)
        usual = {name: own.default for name, own in inspect.signature(kind).parameters.items()}
        changed = {}
        for name, value in estimator.get_params(deep=False).items():
            default = usual.get(name, inspect.Parameter.empty)
            if name == "random_state":
                if name not in usual:
                    continue
                value = None if default is inspect.Parameter.empty else default
            is_equal = type(value) is type(default) and type(value) in PLAIN and value == default
            if not is_equal and value is not default:
                changed[name] = value
        call = self._call(kind, where, (), changed)
        if output := getattr(estimator, "_sklearn_output_config", {}).get("transform"):
            return f"{call}.set_output(transform={output!r})"
        return call

    def _call(
        self, maker: Any, where: str, arguments: Iterable[Any], keywords: Mapping[str, Any] | None = None
    ) -> str:
        name = self.expression(maker, where)
        words = [self.expression(value, where) for value in arguments]
        for key, value in (keywords or {}).items():
            words.append(f"{key}={self.expression(value, f'{key} of {name}')}")
        return f"{name}({', '.join(words)})"


def _can_be_written(value: Any) -> bool:
    try:
        Script().expression(value, "")
    except (ConfigError, RecursionError):
        return False
    return True


def _arguments_of_layer(layer: torch.nn.Module, where: str) -> dict[str, Any]:
    """Those that make it again. Only one without weights, such as an activation, has them."""
    kind = type(layer)
    names = inspect.signature(kind).parameters
    arguments = {name: value for name, value in vars(layer).items() if name in names}
    if not [*layer.parameters(), *layer.buffers()]:
        with suppress(TypeError, ValueError, RuntimeError):
            if vars(kind(**arguments)) == vars(layer):
                return arguments
    raise ConfigError(
        f"{where} is a {kind.__name__} that is made already, but each training must begin afresh. Give its "
        "class, or a function that makes it. Load pretrained weights from a file, in the constructor."
    )


def _holds_settings(value: Any) -> bool:
    """Whether it is of the user's own classes, has nothing but its attributes, and has no `fit`."""
    kinds = type(value).__mro__[:-1]
    has_slots = any("__slots__" in vars(kind) for kind in kinds)
    is_plain = hasattr(value, "__dict__") and not has_slots and not hasattr(value, "fit")
    return is_plain and all(map(is_own, kinds))


def _with_attributes(kind: type, attributes: dict[str, object]) -> object:
    """An instance as it was. Its constructor is not called, since that may change the values once more."""
    made = object.__new__(kind)
    vars(made).update(attributes)
    return made


def _importable(value: Any) -> tuple[str, str] | None:
    """The shortest module from which it can be imported, and its name there."""
    if not callable(value) or value is _with_attributes:  # a stored model needs no private name of ours
        return None
    home = getattr(value, "__module__", None) or ("scipy.special" if isinstance(value, np.ufunc) else "")
    parts = home.split(".")
    for module in (".".join(parts[:depth]) for depth in range(1, len(parts) + 1)):
        for path in (getattr(value, "__qualname__", ""), getattr(value, "__name__", "")):
            found = sys.modules.get(module)
            for name in path.split("."):
                found = getattr(found, name, None)
            if found is value and module != "__main__":
                return module, path
    return None


def _rename(node: ast.stmt, old: str, new: str) -> None:
    for part in ast.walk(node):
        if isinstance(part, ast.Name) and part.id == old and isinstance(part.ctx, ast.Load):
            part.id = new
        elif old in (getattr(part, "id", None), isinstance(part, ast.arg) and part.arg):
            raise ConfigError(f"The model's code has several things called {old}. Rename one of them.")


def _require_small(count: int, where: str) -> None:
    if count > _MOST_VALUES:
        raise ConfigError(
            f"{where} holds {count:,} values. A model may not carry data, which could be the held-out "
            "people's. For sizes, give it the arguments channels, length and classes; keep constants in a "
            "file."
        )


def _refuse_lost_arguments(estimator: Any, where: str) -> None:
    """scikit-learn's `get_params` does not give what a constructor took as `**kwargs`."""
    kind = type(estimator)
    arguments = inspect.signature(kind).parameters.values()
    takes_any = any(argument.kind is argument.VAR_KEYWORD for argument in arguments)
    if not takes_any or kind.get_params is not BaseEstimator.get_params:
        return
    for name, value in vars(kind(**estimator.get_params(deep=False))).items():
        if repr(getattr(estimator, name, None)) != repr(value) and " at 0x" not in repr(value):
            raise ConfigError(
                f"{where} would lose its {name}, since {kind.__name__} takes **kwargs, which cannot be "
                "cloned. Name each argument in its constructor, or give a function that makes it."
            )
