"""The files that a user's code opens: seen in a trial, and from then on served as they were."""

import hashlib
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from types import FrameType
from typing import Any, Literal

from .patching import replaced
from .sources import installed

_PRODUCT = str(Path(__file__).parent)
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/share/")
_OF_SECRETS = re.compile(
    r"/\.[^/]+$|\.(env|pem|key)$|/\.(aws|azure|config|kaggle|ssh)/|/stored_tokens$"
    r"|(credentials?|secrets?|passwords?|token|api_?keys?)(\.(json|ya?ml|toml|txt|ini|cfg))?$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class _Door:
    """A function through which code reaches a file."""

    owner: str  # a module, or `module:Class`
    name: str
    action: Literal["opens", "writes", "looks"] = "opens"
    position: int = 0  # of the path among its arguments. A mode follows it


# NumPy keeps its own reference to `open`. PyTorch, safetensors and Arrow reach files in compiled code.
_DOORS = (
    _Door("builtins", "open"),
    _Door("io", "open"),
    _Door("numpy.lib.npyio:DataSource", "open", position=1),
    _Door("pyarrow.parquet", "read_table"),
    _Door("safetensors", "safe_open"),
    _Door("safetensors.torch", "safe_open"),
    _Door("safetensors.numpy", "safe_open"),
    _Door("safetensors.torch", "save_file", "writes", position=1),
    _Door("safetensors.numpy", "save_file", "writes", position=1),
    _Door("torch", "save", "writes", position=1),
    _Door("torch.export", "load"),
    _Door("torch.export", "save", "writes", position=1),
    _Door("torch.jit", "load"),
    _Door("torch.jit", "save", "writes", position=1),
    _Door("torch.jit:RecursiveScriptModule", "save", "writes", position=1),
    _Door("os", "rename", "writes", position=1),
    _Door("os", "replace", "writes", position=1),
    _Door("os", "stat", "looks"),
)
# These libraries do too, and count for code that imports them.
_FURTHER_DOORS = {
    "catboost": (
        _Door("catboost:CatBoost", "load_model", position=1),
        _Door("catboost:CatBoost", "save_model", "writes", position=1),
    ),
    "h5py": (_Door("h5py:File", "__init__", position=1),),
    "onnxruntime": (_Door("onnxruntime:InferenceSession", "__init__", position=1),),
    "xgboost": (
        _Door("xgboost:Booster", "load_model", position=1),
        _Door("xgboost:Booster", "save_model", "writes", position=1),
    ),
}
_PATH_KEYS = ("file", "filename", "fname", "name", "path", "path_or_bytes", "f", "source")


@dataclass(frozen=True)
class CarriedFile:
    """A file that travels with the code that opens it."""

    name: str  # as the code spells it, or else relative to the code's folder
    path: str  # where it was found
    hash: str
    module: str | None = None  # as in `package/module.py`, if the code imports it
    content: bytes = field(default=b"", repr=False, compare=False)

    @property
    def may_hold_secrets(self) -> bool:
        """Whether it is named like a file of tokens or passwords. Such a one is never stored or shipped."""
        return bool(_OF_SECRETS.search(Path(self.path).as_posix()))

    def record(self) -> dict[str, Any]:
        """All but its content, as a run's record keeps it."""
        return {key: value for key, value in vars(self).items() if key != "content" and value is not None}


def content_hash(content: bytes) -> str:
    """The hash by which a carried file is known."""
    return hashlib.sha256(content).hexdigest()


@dataclass(eq=False)
class Watch:
    """What one trial of a user's code opened. It is imported afresh for that, so no cache hides a file."""

    read: dict[str, tuple[str, str | None]] = field(default_factory=dict)  # path -> name and module
    written: set[str] = field(default_factory=set)
    created: set[str] = field(default_factory=set)  # those of the written ones that were not there before
    importers: dict[Any, Any] = field(default_factory=dict)
    moved: Mapping[str, Path] = field(default_factory=dict)  # where it reads and writes in a path's place

    @property
    def read_back(self) -> set[str]:
        """The paths that it both wrote and read."""
        return self.written & self.read.keys()

    @property
    def only_read(self) -> dict[str, tuple[str, str | None]]:
        """Those that it read and did not write."""
        return {path: named for path, named in self.read.items() if path not in self.written}

    def files(self, known: dict[str, CarriedFile]) -> tuple[CarriedFile, ...]:
        """Those that it only read. `known` keeps each by path, so that an edit in a study changes nothing."""
        for path, (name, module) in self.only_read.items():
            if path not in known and Path(path).is_file():
                content = Path(path).read_bytes()
                known[path] = CarriedFile(name, path, content_hash(content), module, content)
        return tuple(known[path] for path in self.read if path in known)


@dataclass
class _Serving:
    files: Sequence[CarriedFile]
    folder: Path
    watch: Watch | None
    is_theirs: Callable[[str], bool]
    cleanup: ExitStack
    copies: dict[CarriedFile, str] = field(default_factory=dict)

    def in_place_of(self, path: str, writes: bool) -> str | None:
        whole = os.path.abspath(path)  # noqa: PTH100 (resolving would call the `stat` that is being served)
        if self.watch and whole in self.watch.moved:
            return str(self.watch.moved[whole])
        if writes:
            return None
        names = {os.path.relpath(whole, start) for start in (self.folder, os.curdir)}
        file = next((file for file in self.files if file.path == whole or file.name in names), None)
        if file is not None and file not in self.copies:
            folder = self.cleanup.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
            self.copies[file] = str(Path(folder, file.hash + Path(file.name).suffix))
            Path(self.copies[file]).write_bytes(file.content)
        return file and self.copies[file]

    def note(self, path: str, writes: bool) -> None:
        whole = os.path.abspath(path)  # noqa: PTH100
        if self.watch is None or installed(whole) or whole.startswith((*_SYSTEM, _PRODUCT)):
            return
        # These are read once in a process, to find plugins.
        if Path(whole).parent.suffix in (".egg-info", ".dist-info"):
            return
        if writes:
            if whole not in self.watch.written and not os.path.lexists(whole):
                self.watch.created.add(whole)
            self.watch.written.add(whole)
        elif self._asked_by_them(sys._getframe()):
            name = os.path.relpath(whole, self.folder if Path(path).is_absolute() else os.curdir)
            self.watch.read.setdefault(whole, (name, None))

    def _asked_by_them(self, frame: FrameType | None) -> bool:
        """A library also reads its own settings and caches, above all while it is imported."""
        while frame is not None:
            name = frame.f_code.co_filename
            if frame.f_code.co_name == "<module>" and installed(name):
                return False
            if name != __file__ and (name.startswith(_PRODUCT) or not installed(name)) and name[0] != "<":
                return self.is_theirs(name)
            frame = frame.f_back
        return False


_serving: list[_Serving] = []


@contextmanager
def serving(
    files: Sequence[CarriedFile],
    folder: Path,
    watch: Watch | None,
    is_theirs: Callable[[str], bool],
    libraries: Iterable[str],
) -> Iterator[None]:
    """Whoever opens one of these files gets a copy of what was hashed, wherever the file is by now.

    A `watch` hears of the files that are opened by code in whose file name `is_theirs`. That code imports
    these `libraries`.
    """
    with ExitStack() as stack:
        if files or watch:
            if not _serving:
                further = [door for name in libraries for door in _FURTHER_DOORS.get(name, ())]
                # All are imported first.
                owners = {door: resolve_name(door.owner) for door in (*_DOORS, *further)}
                for door, owner in owners.items():
                    stack.enter_context(replaced(owner, door.name, _served(door, owner)))
            _serving.append(_Serving(files, folder, watch, is_theirs, stack))
            stack.callback(_serving.pop)
        yield


def _served(door: _Door, owner: object) -> object:
    original = getattr(owner, door.name)

    def call(*given: Any, **named: Any) -> Any:
        key = next((key for key in _PATH_KEYS if key in named), None)
        by_position = len(given) > door.position
        path = given[door.position] if by_position else named.get(key or "")
        if not _serving or not isinstance(path, str | os.PathLike) or not (path := os.fsdecode(path)):
            return original(*given, **named)
        rest = given[door.position + 1 :]
        writes = door.action == "writes" or _is_writing(named.get("mode", rest[0] if rest else "r"))
        for served in _serving:
            if door.action != "looks":
                served.note(path, writes)
            if copy := served.in_place_of(path, writes):
                named.pop(key or "", None)
                return original(*given[: door.position], copy, *rest, **named)
        return original(*given, **named)

    if isinstance(owner, type):
        return call
    return partial(call)  # unlike a function, it does not become a method where a class keeps it


def _is_writing(mode: object) -> bool:
    return isinstance(mode, str) and set(mode) <= set("rwxabt+") and bool(set(mode) & set("wxa+"))
