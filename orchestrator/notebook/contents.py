"""What a function or a class in memory holds now, which its statement may no longer give."""

import ast
import dataclasses
import enum
import functools
import inspect
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from ..errors import ConfigError
from .definitions import is_own, surroundings

PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, type(...))
_LOOKUPS = ("globals", "eval", "exec", "sys.modules")
Slot = tuple[Callable[[ast.expr], None], Any]  # puts an expression in its place; and the value that it had


def defaults(node: ast.FunctionDef, function: FunctionType) -> list[Slot]:
    """Those of its arguments."""
    arguments = node.args
    slots = [
        _item(arguments.defaults, place, value) for place, value in enumerate(function.__defaults__ or ())
    ]
    for place, argument in enumerate(arguments.kwonlyargs):
        if argument.arg in (keywords := function.__kwdefaults__ or {}):
            slots.append(_item(arguments.kw_defaults, place, keywords[argument.arg]))
    return slots


def bases_and_attributes(node: ast.ClassDef, kind: type) -> list[Slot]:
    """Its bases, and the attributes whose values can stand in its body."""
    bases = vars(kind).get("__orig_bases__", kind.__bases__)
    slots = [
        _item(node.bases, place, base)
        for place, base in enumerate(bases[: len(node.bases)])
        if isinstance(base, type)
    ]
    for name, part in _assignments(node).items():
        if _fills_slot(part, kind, name):
            slots.append((functools.partial(setattr, part, "value"), _default(kind, name)))
    return slots


def _default(kind: type, name: str) -> Any:
    """A dataclass's constructor keeps its first defaults, whatever is assigned to the class later."""
    field = vars(kind).get("__dataclass_fields__", {}).get(name)
    if field is None or field.default is dataclasses.MISSING:
        return vars(kind)[name]
    return field.default


def _assignments(node: ast.ClassDef) -> dict[str, ast.Assign | ast.AnnAssign]:
    """Those in its body, by the name that each sets."""
    return {
        ast.unparse(part.targets[0] if isinstance(part, ast.Assign) else part.target): part
        for part in node.body
        if isinstance(part, ast.Assign | ast.AnnAssign) and part.value is not None
    }


def _fills_slot(part: ast.Assign | ast.AnnAssign, kind: type, name: str) -> bool:
    """Whether the attribute's present value can take the place of what its class's body assigns."""
    value = vars(kind).get(name, Ellipsis)
    is_field = isinstance(part.value, ast.Call) and dataclasses.is_dataclass(kind)
    is_plain = type(value) in (*PLAIN, list, tuple, set, frozenset, dict) or isinstance(value, type)
    return value is not Ellipsis and is_plain and not is_field


def simplify(node: ast.ClassDef, kind: type) -> None:
    """Takes the user's own decorators and the inner classes out of a class's statement."""
    node.decorator_list = [own for own in node.decorator_list if not _is_own_decorator(own, kind)]
    node.body = [_without_inner_class(part, kind) for part in node.body]


def _without_inner_class(part: ast.stmt, kind: type) -> ast.stmt:
    """A class within a class becomes an attribute, so that it is written out as it is now, like any other."""
    if isinstance(part, ast.ClassDef) and part.name in vars(kind):
        return ast.parse(f"{part.name} = None").body[0]
    return part


def _is_own_decorator(decorator: ast.expr, kind: type) -> bool:
    """Such a one must not run again, since what it did is written out already."""
    while isinstance(decorator, ast.Call | ast.Attribute):
        decorator = decorator.func if isinstance(decorator, ast.Call) else decorator.value
    root = surroundings(kind).get(ast.unparse(decorator))
    return not isinstance(root, ModuleType) and root is not None and is_own(root)


def later_attributes(node: ast.ClassDef, kind: type, can_be_written: Callable[[Any], bool]) -> dict[str, Any]:
    """Those that fill no slot, and that a later cell may have attached, replaced or changed."""
    if issubclass(kind, enum.Enum | tuple):
        return {}
    assignments = _assignments(node)
    later = {}
    for name, value in vars(kind).items():
        part = assignments.get(name)
        if _default(kind, name) is not value:
            is_wanted = not hasattr(value, "__get__")
        elif part is not None:
            was_replaced = isinstance(part.value, ast.Constant) and not hasattr(kind, "__slots__")
            is_wanted = not _fills_slot(part, kind, name) and (was_replaced or can_be_written(value))
        elif inspect.isfunction(value):
            is_wanted = _is_attached(value, kind)
        else:  # libraries attach private ones
            is_wanted = not name.startswith("_") and not hasattr(value, "__get__") and can_be_written(value)
        if is_wanted:
            later[name] = value
    return later


def refuse_lookups(node: ast.FunctionDef | ast.ClassDef) -> None:
    """What is found only as the code runs is not written out, so another model would be judged."""
    for part in ast.walk(node):
        text = ast.unparse(part) if isinstance(part, ast.Name | ast.Attribute) else ""
        if text in _LOOKUPS or text.endswith(".__subclasses__"):
            raise ConfigError(
                f"{node.name} uses {text}, so what it needs cannot be told from its source. Name those "
                "things in it, or list them in a constant."
            )


def _item(places: list[Any], place: int, value: Any) -> Slot:
    return functools.partial(places.__setitem__, place), value


def _is_attached(function: FunctionType, kind: type) -> bool:
    """Whether it was written beside the class. Libraries attach methods too, as `dataclass` does."""
    inner = inspect.unwrap(function)
    written = (
        inner.__code__.co_filename != "<string>" and inner.__globals__.get("__name__") == kind.__module__
    )
    return written and not inner.__code__.co_qualname.startswith(f"{kind.__qualname__}.")
