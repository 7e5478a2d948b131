"""Finds the statement that defined a function or a class in memory, also in a notebook's cell."""

import ast
import inspect
import linecache
import symtable
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

from ...trainers.sources import installed
from ..errors import ConfigError


def function_node(function: FunctionType) -> ast.FunctionDef:
    """Its `def`. A lambda gets one that does the same."""
    code = function.__code__
    nodes = list(ast.walk(_parsed(code, function.__qualname__)))
    for node in nodes:
        if isinstance(node, ast.FunctionDef) and (node.name, _first_line(node)) == _place(code):
            return node
    lambdas = [node for node in nodes if isinstance(node, ast.Lambda) and _is_lambda_of(node, code)]
    if not lambdas:
        raise _no_source(function.__qualname__)
    innermost = lambdas[-1]
    definition = ast.parse("def function(): pass").body[0]
    assert isinstance(definition, ast.FunctionDef)
    definition.args = innermost.args
    definition.body = [ast.Return(innermost.body)]
    return definition


def class_node(kind: type) -> ast.ClassDef:
    """Its `class` statement: the one around its methods, or without any the latest of its name."""
    for method in own_methods(kind):
        code = method.__code__
        for node in ast.walk(_parsed(code, kind.__qualname__)):
            if not isinstance(node, ast.ClassDef) or node.name != kind.__name__:
                continue
            if node.lineno <= code.co_firstlineno <= (node.end_lineno or 0):
                return node
    module = sys.modules[kind.__module__]
    is_stale = "." not in kind.__qualname__ and getattr(module, kind.__name__, None) is not kind
    script = "".join(linecache.getlines(getattr(module, "__file__", "")))
    cells = getattr(module, "_ih", ())  # IPython's, in the order they ran
    for text in reversed([script, *cells]):
        with suppress(SyntaxError):
            node = _defined_at(ast.parse(text), kind.__qualname__)
            if isinstance(node, ast.ClassDef) and not is_stale:
                return node
    raise _no_source(kind.__qualname__)


def _defined_at(node: ast.AST, qualified_name: str) -> ast.AST | None:
    for name in qualified_name.replace(".<locals>", "").split("."):
        parts = [part for part in ast.iter_child_nodes(node) if getattr(part, "name", None) == name]
        if not parts:
            return None
        node = parts[-1]
    return node


def own_methods(kind: type) -> Iterator[FunctionType]:
    """The functions that were written in its body, without their decorators."""
    for member in vars(kind).values():
        inner = getattr(member, "fget", None) or getattr(member, "func", None) or member
        inner = inner.__func__ if isinstance(inner, classmethod) else inner
        function = inspect.unwrap(inner) if callable(inner) else None
        if inspect.isfunction(function) and function.__code__.co_qualname.startswith(f"{kind.__qualname__}."):
            yield function


def outer_names(node: ast.stmt) -> list[str]:
    """The names that the statement takes from outside itself, in the order of the alphabet."""
    top = symtable.symtable(f"from __future__ import annotations\n{ast.unparse(node)}", "<cell>", "exec")
    tables = [top]
    names = set()
    while tables:
        table = tables.pop()
        names |= {name.get_name() for name in table.get_symbols() if _is_outer(name)}
        tables += table.get_children()
    return sorted(names)


def surroundings(definition: FunctionType | type) -> dict[str, Any]:
    """What its names stand for now: those of its module, and of the functions within which it was defined."""
    functions = list(own_methods(definition)) if isinstance(definition, type) else [definition]
    names = dict(functions[0].__globals__ if functions else vars(sys.modules[definition.__module__]))
    for function in functions:
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # it has no value yet
                names[name] = cell.cell_contents
    if inspect.unwrap(names.get("open", open)) is open:  # IPython puts a guard around it
        names.pop("open", None)
    return names


def is_own(definition: object) -> bool:
    """Whether this function or class was written by the user, and not in a library."""
    if inspect.isfunction(definition):  # a wrapper claims the module of what it wraps
        name = definition.__globals__.get("__name__", "")
    else:
        name = getattr(definition, "__module__", "")
    file = getattr(sys.modules.get(name), "__file__", None)
    return name == "__main__" or (file is not None and not installed(file))


def _is_outer(name: symtable.Symbol) -> bool:
    return name.is_declared_global() or (name.is_global() and name.is_referenced())


def _parsed(code: CodeType, name: str) -> ast.Module:
    try:
        return ast.parse("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:
        raise _no_source(name) from None


def _first_line(node: ast.FunctionDef) -> int:
    return min(part.lineno for part in (node, *node.decorator_list))


def _place(code: CodeType) -> tuple[str, int]:
    return code.co_name, code.co_firstlineno


def _is_lambda_of(node: ast.Lambda, code: CodeType) -> bool:
    """Several may stand on one line, so the columns of the instructions decide."""
    body = node.body
    begin = (body.lineno, body.col_offset)
    end = (body.end_lineno or 0, body.end_col_offset or 0)
    spans = [
        ((line or 0, column or 0), (end_line or 0, end_column))
        for line, end_line, column, end_column in code.co_positions()
        if end_column
    ]
    inside = [
        begin <= first and last <= end for first, last in spans if first != (node.lineno, node.col_offset)
    ]
    return _place(code) == ("<lambda>", node.lineno) and all(inside)


def _no_source(name: str) -> ConfigError:
    return ConfigError(
        f"The source of {name} cannot be found, and a model is stored as its source. Define it in a file, or "
        "in a notebook's cell that does not begin with a magic such as %%time."
    )
