"""Finds the files that a user's own code is made of, by following its imports."""

import ast
import importlib.metadata
import os
import sys
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import decode_source, find_spec, resolve_name
from pathlib import Path

import numpy

from .errors import InputError, UserCodeError

Texts = dict[str, str]  # by file name, as an import would spell it: `package/module.py`
# The libraries that trueshift itself computes with, by import name.
DISTRIBUTIONS = {"sklearn": "scikit-learn"} | {name: name for name in ("torch", "numpy", "scipy", "pandas")}
_INSTALLED = {"site-packages", "dist-packages"}
_LIBRARY_FOLDERS = (f"{Path(os.__file__).parent}{os.sep}", f"{Path(numpy.__file__).parents[1]}{os.sep}")


def beside(target: str, folder: Path) -> Texts:
    """The files under `folder` that importing `target` would run, and all there that they import."""
    return _follow([target], lambda name: folder / name)


def elsewhere(target: str, sources: Texts, packages: Collection[str] | None) -> dict[str, tuple[str, str]]:
    """The path and text of what they import from these `packages`. Without any named, from those under
    development: they are on the import path but not installed, and so change without a new version."""
    beside_config = roots(sources)

    def locate(name: str) -> Path | None:
        root, _, rest = name.partition("/")
        root = root.removesuffix(".py")
        spec = None if root in (*beside_config, "trueshift", *sys.stdlib_module_names) else _spec(root)
        if spec is None or not (_in_development(spec) if packages is None else root in packages):
            return None
        if not rest:
            return Path(spec.origin) if spec.origin and spec.origin.endswith(name) else None
        inside = (Path(folder, rest) for folder in spec.submodule_search_locations or ())
        return next((path for path in inside if path.is_file()), None)

    imported = (module for name, text in sources.items() for module in imports_of(name, text))
    texts = _follow([target, *imported], locate)
    return {name: (str(locate(name)), text) for name, text in texts.items()}


def defined_names(text: str) -> set[str]:
    """The classes and functions that a file defines at its top level, and the names that it assigns there."""
    names = set()
    for node in ast.parse(text).body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.Assign):
            names.update(target.id for target in node.targets if isinstance(target, ast.Name))
    return names


def libraries(target: str, texts: Texts) -> dict[str, str]:
    """The version of each installed library that the target or these files import, by its import name."""
    imported = {name.split(".")[0] for item in texts.items() for name in imports_of(*item)}
    names = {target.split(".")[0], *imported} - {"", "trueshift", *roots(texts), *sys.stdlib_module_names}
    return {name: version for name in sorted(names) if (version := library_version(name))}


def library_version(name: str) -> str:
    """Of the library with this import name, without the build, as in `+cpu`. Empty if there is none."""
    return _version(name).partition("+")[0]


def _version(name: str) -> str:
    with suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(DISTRIBUTIONS.get(name, name))
    names = _distributions_with(name) if _spec(name) else None
    return importlib.metadata.version(names[0]) if names else ""


@cache
def _distributions_with(name: str) -> list[str] | None:
    """It takes a second, and each loading of a model asks."""
    return importlib.metadata.packages_distributions().get(name)


def installed(path: str) -> bool:
    """Whether the file belongs to Python or to an installed library."""
    return path.startswith(_LIBRARY_FOLDERS) or not _INSTALLED.isdisjoint(path.split(os.sep))  # noqa: PTH206


def roots(texts: Iterable[str]) -> set[str]:
    return {name.split("/")[0].removesuffix(".py") for name in texts}


def installed_version(target: str, folder: Path) -> str:
    root = target.split(".")[0]
    if _spec(root) is None:
        raise InputError(
            f'_target_ is "{target}", but there is no {root}.py in {folder}, and no installed package {root}.'
        )
    return _version(root)


def _spec(root: str) -> ModuleSpec | None:
    with suppress(ValueError):  # no name, or `__main__`
        return find_spec(root)


def _in_development(spec: ModuleSpec) -> bool:
    places = spec.submodule_search_locations or [spec.origin or ""]
    return not any(_INSTALLED & set(Path(place).parts) for place in places)


def _follow(imported: Iterable[str], locate: Callable[[str], Path | None]) -> Texts:
    texts = {}
    waiting = list(imported)
    while waiting:
        parts = waiting.pop().split(".")
        for stem in ("/".join(parts[:depth]) for depth in range(1, len(parts) + 1)):
            for name in (f"{stem}/__init__.py", f"{stem}.py"):
                if name not in texts and (path := locate(name)) and path.is_file():
                    texts[name] = decode_source(path.read_bytes())
                    waiting += imports_of(name, texts[name])
    return texts


def imports_of(name: str, text: str) -> Iterator[str]:
    """The modules that the file of this name imports, and the names that it takes from them."""
    try:
        tree = ast.parse(text, name)
    except SyntaxError as error:
        raise UserCodeError("".join(traceback.format_exception_only(error)).strip()) from error
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = name.split("/")[: -node.level] if node.level else []
            yield from (".".join(filter(None, [*package, node.module, alias.name])) for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
            literal = [str(given.value) for given in node.args[:2] if isinstance(given, ast.Constant)]
            if literal and isinstance(node.args[0], ast.Constant):
                package = literal[1] if len(literal) > 1 else name.rpartition("/")[0].replace("/", ".")
                with suppress(ImportError):
                    yield resolve_name(literal[0], package)
