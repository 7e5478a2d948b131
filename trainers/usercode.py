"""A user's own class or function, carried as source text so that any worker can load it."""

import hashlib
import importlib
import json
import linecache
import os
import re
import sys
import traceback
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import decode_source
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from .caches import without_joblib_memory
from .devices import only_own_cards
from .errors import InputError, UserCodeError, lacks_memory
from .files import CarriedFile, Watch, serving
from .fixed_seeds import names_a_seed
from .patching import own_environment
from .secrets import without_secrets
from .sources import (
    DISTRIBUTIONS,
    beside,
    defined_names,
    elsewhere,
    installed,
    installed_version,
    libraries,
    library_version,
    roots,
)

_PRODUCT = str(Path(__file__).parent)
_TWO_DEVICES = re.compile(r"same device|can't convert cuda")
_ONE_DEVICE = (
    "It runs on a GPU here. Make each tensor where the windows are, as in torch.zeros(3, "
    "device=windows.device), and call .cpu() before .numpy(). cluster.gpus=0 trains on the CPU."
)
_EXTRAS = {
    "lightning": ("lightning", "lightning"),
    "pytorch_lightning": ("lightning", "lightning"),
    "sktime_cython": ("rocket", "sktime-cython"),
}


@dataclass(frozen=True)
class UserCode:
    """`target` is a dotted path. `sources` maps relative file names to their text: the target's file
    and the files beside it that it imports. It is empty for a target in an installed package."""

    target: str
    sources: Mapping[str, str] = field(default_factory=dict)
    digest: str = ""  # a hash of all its code, then each package under development that is part of it
    folder: Path = Path()  # where the sources were found, so that tracebacks show the real files
    # The path and text of the files that it imports from packages under development.
    packages: Mapping[str, tuple[str, str]] = field(default_factory=dict, repr=False)
    libraries: Mapping[str, str] = field(default_factory=dict)  # their versions, by import name
    files: tuple[CarriedFile, ...] = ()  # what the configuration's code opens
    watch: Watch | None = None
    # Whether a stored estimator may hold more than plain parts. Not if a stranger could have made it.
    vouched: bool = field(default=True, compare=False)
    # Where its modules are kept once they are imported. With None, they are shared by the whole process.
    imports: dict[Any, Any] | None = field(default=None, repr=False, compare=False)

    @classmethod
    def find(cls, target: str, folder: Path, like: str | None = None) -> "UserCode":
        """`like` is a stored digest. The packages that it names are hashed, wherever they now are."""
        if not is_target(target):
            raise InputError(f'_target_ is "{target}", but must be file.Name, such as my_models.Net.')
        sources = beside(target, folder)
        packages = None if like is None else like.split("+")[1:]
        others = elsewhere(target, sources, packages)
        root = target.split(".")[0]
        version = "" if root in roots([*sources, *others]) else installed_version(target, folder)
        if not (version or sources or others):  # put among the installed packages by hand, with no version
            others = elsewhere(target, sources, [root])
        texts = sources | {name: text for name, (_, text) in others.items()}
        digest = hashlib.sha256(json.dumps([texts, version], sort_keys=True).encode()).hexdigest()
        digest = "+".join([digest[:16], *(packages or sorted(roots(others)))])
        carried = {name: file for name, file in others.items() if not installed(file[0])}
        return cls(target, sources, digest, folder, carried, libraries(target, texts))

    def load(self) -> Any:
        """The class or function that the target names.

        Every import has the same seed, so a constant that the file draws is the same wherever it is loaded.
        """
        from .randomness import own_randomness, seed_everything

        loaded = self._importer().loaded
        if self.target not in loaded:
            self._require_libraries()
            with own_randomness(), self.running():
                seed_everything(0, 0)
                loaded[self.target] = _locate(self.target)
        return loaded[self.target]

    def derives_from(self, library: str, name: str) -> bool:
        """Whether the target is a subclass of that library's class, which need not be imported to tell."""
        return derives_from(self.load(), library, name)

    def defines(self, name: str) -> bool:
        """Whether one of its sources defines this `module.Name`, as against importing it. Nothing is run."""
        module, _, short = name.rpartition(".")
        stem = module.replace(".", "/")
        text = self.sources.get(f"{stem}.py") or self.sources.get(f"{stem}/__init__.py", "")
        return short in defined_names(text)

    def functions_at(self, module: str, line: int, name: str) -> list[CodeType]:
        """The code of those with this name that begin there, as two lambdas may. None of a library's."""
        stem = module.replace(".", "/")
        texts = self._importer().texts
        path, text = texts.get(f"{stem}.py") or texts.get(f"{stem}/__init__.py", ("", ""))
        bodies = _within(_compiled(text, path))
        return [body for body in bodies if (body.co_firstlineno, body.co_name) == (line, name)]

    @property
    def texts(self) -> list[str]:
        """Those of its sources and its packages."""
        return [*self.sources.values(), *(text for _, text in self.packages.values())]

    def names_a_seed(self, reseeded: Collection[str] = ()) -> bool:
        """Whether its text speaks of a seed at all. Code that draws nothing is the same under any."""
        return names_a_seed(self.texts, self.target, reseeded)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Serves this version of the user's code and files, and shows a failure as their traceback."""
        importer = self._importer()
        served = serving(self.files, self.folder, self.watch, importer.owns, self.libraries)
        with only_own_cards(), self.blamed(), without_joblib_memory(), importer.active(), served:
            yield

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Shows a failure as the user's traceback. Unlike `running`, it is cheap enough for each batch."""
        try:
            yield
        except InputError:
            raise
        except (Exception, SystemExit) as error:  # `sys.exit()` would end a study as if all were well
            if lacks_memory(error):
                raise
            frames = traceback.extract_tb(error.__traceback__)
            their_files = {path for path, _ in self._importer().texts.values()}
            theirs = [frame for frame in frames if frame.filename in their_files]
            if not theirs:
                theirs = [frame for frame in frames if not frame.filename.startswith(_PRODUCT)][-3:]
            shown = "".join(traceback.format_list(theirs) + traceback.format_exception_only(error))
            remedy = how_to_install(error) if isinstance(error, ModuleNotFoundError) else ""
            if _TWO_DEVICES.search(str(error)):
                remedy = _ONE_DEVICE
            if type(error).__name__ == "NotFittedError":
                remedy = "Each training begins afresh, so a step that was fitted beforehand has lost its fit."
            raise UserCodeError(
                without_secrets(f"{self.target} failed:\n{shown}{remedy}".rstrip())
            ) from error

    def _importer(self) -> "_Importer":
        importers = self.imports
        if importers is None:
            importers = self.watch.importers if self.watch else _importers
        key = (self.digest, self.folder, *self.sources, *(file.hash for file in self.files))
        if key not in importers:
            importers[key] = _Importer(self)
        return importers[key]

    def _require_libraries(self) -> None:
        """A worker may be on another machine, or have started after an upgrade."""
        for name, version in self.libraries.items():
            if name not in DISTRIBUTIONS and (here := library_version(name)) not in ("", version):
                raise InputError(
                    f"{self.target} began with {name} {version}, but this process has {here}. One "
                    f"ensemble cannot mix them: install {version} wherever the study trains."
                )


def is_target(name: object) -> bool:
    """Whether the name has the form `file.Name`."""
    return isinstance(name, str) and bool(re.fullmatch(r"[^./\\]+(\.[^./\\]+)*\.(?!\d)\w+", name))


def derives_from(kind: Any, library: str, name: str) -> bool:
    """Whether `kind` is a subclass of that library's class, which need not be imported to tell."""
    bases = getattr(kind, "__mro__", ())
    return (library, name) in {(base.__module__.split(".")[0], base.__name__) for base in bases}


def how_to_install(error: ModuleNotFoundError) -> str:
    """The remedy, if the missing module is one of trueshift's extras."""
    extra, package = _EXTRAS.get(str(error.name).split(".")[0], ("", ""))
    return extra and f"Install trueshift's extra `{extra}`, or run `pip install {package}`."


class _Importer(MetaPathFinder, Loader):
    """Imports from texts. Its modules are visible only while it is active, so that two versions of one
    file never meet, and a user's `models.py` shadows nothing for the rest of the process."""

    def __init__(self, code: UserCode) -> None:
        self.texts = {name: (str(code.folder / name), text) for name, text in code.sources.items()}
        self.texts |= code.packages
        self.texts |= {
            file.module: (file.path, decode_source(file.content)) for file in code.files if file.module
        }
        self.folder = code.folder
        self.watch = code.watch
        self.roots = roots(self.texts)
        self.modules: dict[str, ModuleType] = {}
        self.loaded: dict[str, Any] = {}
        self.path: list[str] = []  # what the code added to `sys.path`
        self.variables: dict[str, str] = {}  # and to the environment

    def owns(self, path: str) -> bool:
        """Whether code in this file is the user's. A target without texts is called by the product."""
        return not self.texts or any(path == known for known, _ in self.texts.values())

    @contextmanager
    def active(self) -> Iterator[None]:
        if self in sys.meta_path or not self.texts:
            yield
            return
        shadowed = self._take()
        before = list(sys.path)
        sys.modules.update(self.modules)
        sys.meta_path.insert(0, self)
        sys.path[:0] = self.path
        try:
            with own_environment(self.variables):
                yield
        finally:
            self.path = [entry for entry in sys.path if entry not in before and not installed(str(entry))]
            sys.path[:] = [entry for entry in sys.path if entry not in self.path]
            sys.meta_path.remove(self)
            self.modules = self._take()
            sys.modules.update(shadowed)

    def _take(self) -> dict[str, ModuleType]:
        """Removes the modules under its roots from `sys.modules`, and gives them."""
        names = [root for root in self.roots if root in sys.modules]
        if packages := tuple(f"{root}." for root in names if hasattr(sys.modules[root], "__path__")):
            names += [name for name in list(sys.modules) if name.startswith(packages)]
        return {name: sys.modules.pop(name) for name in names}

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        stem = fullname.replace(".", "/")
        if f"{stem}.py" in self.texts:
            return self._spec(fullname, self.texts[f"{stem}.py"][0])
        if inner := next((name for name in self.texts if name.startswith(f"{stem}/")), None):
            folder = Path(self.texts[inner][0]).parents[inner.count("/") - stem.count("/") - 1]
            return self._spec(fullname, str(folder / "__init__.py"))
        root = fullname.split(".")[0]
        if root in sys.stdlib_module_names or root == "trueshift" or (path and root not in self.roots):
            return None
        # A module that no import statement showed: its name is computed, or `sys.path` was changed for it.
        others = (finder for finder in sys.meta_path if not isinstance(finder, _Importer))
        spec = next(filter(None, (finder.find_spec(fullname, path, target) for finder in others)), None)
        # A watch puts it among the texts. Before that, the target is loaded once, to learn its kind.
        if spec is None and path is None and (self.watch or not self.loaded):
            spec = PathFinder.find_spec(fullname, [str(self.folder)])
        if spec and spec.origin and spec.origin.endswith(".py") and not installed(spec.origin):
            return self._spec(fullname, spec.origin)
        if spec and not spec.origin and not any(map(installed, spec.submodule_search_locations or ())):
            self.roots.add(root)  # a folder without `__init__.py`
            return spec
        return None

    def _spec(self, name: str, path: str) -> ModuleSpec:
        spec = ModuleSpec(name, self, origin=path, is_package=Path(path).name == "__init__.py")
        if spec.submodule_search_locations is not None:
            spec.submodule_search_locations.append(str(Path(path).parent))
        return spec

    def exec_module(self, module: ModuleType) -> None:
        stem = module.__name__.replace(".", "/")
        path = str(module.__spec__ and module.__spec__.origin)
        name = f"{stem}/__init__.py" if hasattr(module, "__path__") else f"{stem}.py"
        if name not in self.texts and not any(other.startswith(f"{stem}/") for other in self.texts):
            self.texts[name] = (path, decode_source(Path(path).read_bytes()))
            self.roots.add(stem.split("/")[0])
            if self.watch:
                whole = os.path.normpath(Path(path).absolute())
                self.watch.read[whole] = (os.path.relpath(whole, self.folder), name)
        module.__file__ = path
        text = self.texts.get(name, ("", ""))[1]
        linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)
        exec(_compiled(text, path), module.__dict__)


@lru_cache(4096)  # each training imports the same texts again
def _compiled(text: str, path: str) -> CodeType:
    return compile(text, path, "exec")


def _within(outer: CodeType) -> Iterator[CodeType]:
    for inner in outer.co_consts:
        if isinstance(inner, CodeType):
            yield inner
            yield from _within(inner)


_importers: dict[Any, _Importer] = {}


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
