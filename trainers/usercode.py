"""A user's own class or function, carried as source text so that any worker can load it."""

import hashlib
import importlib
import json
import linecache
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from .errors import InputError, UserCodeError
from .sources import beside, elsewhere, installed_version, roots

_loaded: dict[tuple[str, str, Path], Any] = {}
_PRODUCT = str(Path(__file__).parent)


@dataclass(frozen=True)
class UserCode:
    """`target` is a dotted path. `sources` maps relative file names to their text: the target's file
    and the files beside it that it imports. It is empty for a target in an installed package."""

    target: str
    sources: Mapping[str, str] = field(default_factory=dict)
    digest: str = ""  # a hash of all its code, then each package under development that is part of it
    folder: Path = (
        Path()
    )  # where the sources were found, so that tracebacks and debuggers show the real files

    @classmethod
    def find(cls, target: str, folder: Path, like: str | None = None) -> "UserCode":
        """`like` is a stored digest. The packages that it names are hashed, wherever they now are."""
        if "." not in target:
            raise InputError(f'_target_ is "{target}", but must be file.Name, such as my_models.Net.')
        sources, packages = beside(target, folder), None if like is None else like.split("+")[1:]
        others = elsewhere(target, sources, packages)
        root = target.split(".")[0]
        version = "" if root in roots(sources | others) else installed_version(target, folder)
        if not (version or sources or others):  # put among the installed packages by hand, with no version
            others = elsewhere(target, sources, [root])
        digest = hashlib.sha256(json.dumps([sources | others, version], sort_keys=True).encode()).hexdigest()
        return cls(target, sources, "+".join([digest[:16], *(packages or sorted(roots(others)))]), folder)

    def load(self) -> Any:
        """The class or function that the target names."""
        key = (self.target, self.digest, self.folder)
        if key not in _loaded:
            with self.running():
                _loaded[key] = _locate(self.target)
        return _loaded[key]

    def derives_from(self, library: str, name: str) -> bool:
        """Whether the target is a subclass of that library's class, which need not be imported to tell."""
        bases = getattr(self.load(), "__mro__", ())
        return (library, name) in {(base.__module__.split(".")[0], base.__name__) for base in bases}

    @contextmanager
    def running(self) -> Iterator[None]:
        """Makes this version of the user's files importable, and shows a failure as their traceback."""
        finder = _finders.setdefault(
            (self.digest, str(self.folder), *self.sources), _SourceFinder(self.sources, self.folder)
        )
        try:
            with finder.active():
                yield
        except (InputError, MemoryError):
            raise
        except (Exception, SystemExit) as error:  # `sys.exit()` would end a study as if all were well
            if "OutOfMemory" in type(error).__name__ or "can't allocate memory" in str(error):
                raise
            frames = traceback.extract_tb(error.__traceback__)
            own = {str(self.folder / name) for name in self.sources}
            theirs = [frame for frame in frames if frame.filename in own] or [
                frame for frame in frames if not frame.filename.startswith(_PRODUCT)
            ][-3:]
            shown = "".join(traceback.format_list(theirs) + traceback.format_exception_only(error))
            raise UserCodeError(f"{self.target} failed:\n{shown.rstrip()}") from error


class _SourceFinder(MetaPathFinder, Loader):
    """Imports from texts. Its modules are visible only while it is active, so that two versions of one
    file never meet, and a user's `models.py` shadows nothing for the rest of the process."""

    def __init__(self, sources: Mapping[str, str], folder: Path) -> None:
        self.sources, self.folder = sources, folder
        self.modules: dict[str, ModuleType] = {}
        self.roots = roots(sources)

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
        name = module.__file__ = str(self.folder / name)
        linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
        exec(compile(text, name, "exec"), module.__dict__)


_finders: dict[tuple[str, ...], _SourceFinder] = {}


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
