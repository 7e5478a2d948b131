"""The user's own modules that a model in memory imports. They are stored as their files have them."""

import ast
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Any

from ...trainers.sources import Texts, beside, installed
from ..errors import ConfigError

_MUTATORS = ("append", "extend", "insert", "add", "update", "setdefault", "pop", "remove", "sort", "reverse")


def own_modules(names: Iterable[str]) -> Texts:
    """The files beside the notebook or the script that these imports run. An export holds them too."""
    sources = {}
    for name in sorted(names):
        file = getattr(sys.modules[name.partition(".")[0]], "__file__", None)
        if file is None or installed(file) or name.startswith("trueshift"):
            continue
        path = Path(file).absolute()
        folder = path.parents[1] if path.name == "__init__.py" else path.parent
        if folder in (Path.cwd(), Path(sys.path[0]).absolute()):
            sources |= beside(name, folder)
    return sources


def refuse_changed_constants(sources: Texts) -> None:
    """One that the caller has changed in memory would be judged with the value in its file."""
    trees = {name: ast.parse(text) for name, text in sources.items()}
    nodes = [node for tree in trees.values() for node in ast.walk(tree)]
    used = {_name(node) for node in nodes if isinstance(getattr(node, "ctx", None), ast.Load)}
    used |= {node.name for node in nodes if isinstance(node, ast.alias)}
    for file, tree in trees.items():
        module = file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        if module not in sys.modules:
            continue
        changed_by_code = Counter(map(_name, _changes(nodes, tree)))
        for path, written, value in _constants(tree, sys.modules[module], module):
            name = path.rpartition(".")[2]
            if name in used and changed_by_code[name] == 1 and _differ(written, value):
                raise ConfigError(
                    f"{path} is {value!r:.40} in memory, but {written!r:.40} in {file}, and a model is "
                    "stored as its source. Put the value into the file and reload it, or make it an argument."
                )


def _constants(scope: ast.Module | ast.ClassDef, owner: Any, path: str) -> Iterator[tuple[str, Any, Any]]:
    """The path of each, its value in the text, and that in memory."""
    for node in scope.body:
        if isinstance(node, ast.ClassDef):
            kind = vars(owner).get(node.name)
            if isinstance(kind, type) and not issubclass(kind, Enum):
                yield from _constants(node, kind, f"{path}.{node.name}")
        elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value is not None:
            name = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
            # A named tuple keeps a descriptor in the place of a default.
            if name in vars(owner) and not hasattr(vars(owner)[name], "__get__"):
                with suppress(ValueError, TypeError):
                    yield f"{path}.{name}", ast.literal_eval(node.value), vars(owner)[name]


def _changes(nodes: Iterable[ast.AST], tree: ast.Module) -> Iterator[ast.AST]:
    """What the code itself may assign or alter: by a bare name only in its own `tree`."""
    in_functions = {
        inner
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
        for inner in ast.walk(node)
        if isinstance(inner, ast.Name)
    }
    for node in ast.walk(tree):
        if isinstance(node, ast.Global):
            yield from map(ast.Name, node.names)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node not in in_functions:
            yield node
    for node in nodes:
        is_stored = isinstance(getattr(node, "ctx", None), ast.Store)
        if isinstance(node, ast.Attribute) and node.attr in _MUTATORS:
            yield node.value
        elif isinstance(node, ast.Attribute) and is_stored and _name(node.value) != "self":
            yield node
        elif isinstance(node, ast.Subscript) and is_stored:
            yield node.value


def _name(node: ast.AST) -> str:
    if isinstance(node, ast.Subscript):
        return _name(node.value)
    return getattr(node, "id", None) or getattr(node, "attr", "")


def _differ(written: Any, value: Any) -> bool:
    if written in ({}, []):  # a registry or a cache
        return False
    try:
        return bool(written != value)
    except (ValueError, RuntimeError):  # an array
        return True
