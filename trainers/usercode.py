"""A user's own class or function, carried as source text so that any worker can load it."""

import ast
import hashlib
import importlib
import importlib.metadata
import json
import linecache
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, reduce
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import decode_source, find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from .errors import InputError, UserCodeError

_loaded: dict[tuple[str, str], Any] = {}
_PRODUCT = str(Path(__file__).parent)


@dataclass(frozen=True)
class UserCode:
    """`target` is a dotted path. `sources` maps relative file names to their text: the target's file
    and the files beside it that it imports. It is empty for a target in an installed package."""

    target: str
    sources: Mapping[str, str] = field(default_factory=dict)
    installed: str = ""  # for a target in an installed package: its version, else its file's hash

    @classmethod
    def find(cls, target: str, folder: Path) -> "UserCode":
        sources: dict[str, str] = {}
        _collect(target, folder, sources)
        if "." not in target:
            raise InputError(f'_target_ is "{target}", but must be file.Name, such as my_models.Net.')
        return cls(target, sources) if sources else cls(target, installed=_installed(target, folder))

    @cached_property
    def digest(self) -> str:
        text = json.dumps([self.sources, self.installed], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def load(self) -> Any:
        key = (self.target, self.digest)
        if key not in _loaded:
            with self.running():
                _loaded[key] = _locate(self.target)
        return _loaded[key]

    @contextmanager
    def running(self) -> Iterator[None]:
        """Makes this version of the user's files importable, and shows a failure as their traceback."""
        finder = _finders.setdefault(self.digest, _SourceFinder(self.sources))
        try:
            with finder.active():
                yield
        except (InputError, MemoryError):
            raise
        except Exception as error:
            if "OutOfMemory" in type(error).__name__ or "can't allocate memory" in str(error):
                raise
            frames = traceback.extract_tb(error.__traceback__)
            theirs = [frame for frame in frames if frame.filename in self.sources] or [
                frame for frame in frames if not frame.filename.startswith(_PRODUCT)
            ][-3:]
            shown = "".join(traceback.format_list(theirs) + traceback.format_exception_only(error))
            raise UserCodeError(f"{self.target} failed:\n{shown.rstrip()}") from error


class _SourceFinder(MetaPathFinder, Loader):
    """Imports from texts. Its modules are visible only while it is active, so that two versions of one
    file never meet, and a user's `models.py` shadows nothing for the rest of the process."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        self.sources = sources
        self.modules: dict[str, ModuleType] = {}
        self.roots = {name.split("/")[0].removesuffix(".py") for name in sources}

    @contextmanager
    def active(self) -> Iterator[None]:
        if self in sys.meta_path or not self.sources:
            yield
            return
        shadowed = self._take()
        sys.modules.update(self.modules)
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            self.modules = self._take()
            sys.modules.update(shadowed)

    def _take(self) -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.split(".")[0] in self.roots}

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        stem = fullname.replace(".", "/")
        if f"{stem}.py" in self.sources:
            return ModuleSpec(fullname, self, origin=f"{stem}.py")
        if any(name.startswith(f"{stem}/") for name in self.sources):
            return ModuleSpec(fullname, self, origin=f"{stem}/__init__.py", is_package=True)
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = str(module.__spec__ and module.__spec__.origin)
        text = self.sources.get(name, "")
        module.__file__ = name
        linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
        exec(compile(text, name, "exec"), module.__dict__)


_finders: dict[str, _SourceFinder] = {}


def _collect(dotted: str, folder: Path, sources: dict[str, str]) -> None:
    """Adds the files under `folder` that importing `dotted` would run, and all that they import."""
    parts = dotted.split(".")
    for depth in range(1, len(parts) + 1):
        stem = "/".join(parts[:depth])
        for name in (f"{stem}/__init__.py", f"{stem}.py"):
            if name not in sources and (folder / name).is_file():
                sources[name] = decode_source((folder / name).read_bytes())
                for imported in _imports(name, sources[name]):
                    _collect(imported, folder, sources)


def _imports(name: str, text: str) -> Iterator[str]:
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


def _installed(target: str, folder: Path) -> str:
    root = target.split(".")[0]
    spec = find_spec(root) if root else None
    if spec is None:
        raise InputError(
            f'_target_ is "{target}", but there is no {root}.py in {folder}, and no installed package {root}.'
        )
    if "site-packages" in str(spec.origin):
        names = importlib.metadata.packages_distributions().get(root)
        if names:
            return importlib.metadata.version(names[0])
    # A package under development changes without a new version.
    folders = spec.submodule_search_locations
    files = (
        [f for d in folders for f in sorted(Path(d).rglob("*.py"))] if folders else [Path(str(spec.origin))]
    )
    return hashlib.sha256(b"".join(file.read_bytes() for file in files if file.is_file())).hexdigest()


def _locate(target: str) -> Any:
    parts = target.split(".")
    for depth in range(len(parts) - 1, 0, -1):
        name = ".".join(parts[:depth])
        try:
            module = importlib.import_module(name)
        except ModuleNotFoundError as error:
            if depth > 1 and error.name and name.startswith(error.name):
                continue
            raise
        try:
            return reduce(getattr, parts[depth:], module)
        except AttributeError:
            raise InputError(
                f'_target_ is "{target}", but {name} has no {".".join(parts[depth:])}.'
            ) from None
    raise InputError(f'_target_ is "{target}", but must be file.Name, such as my_models.Net.')
