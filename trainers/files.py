"""The files that a user's code opens: seen in a trial, and from then on served as they were."""

import hashlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from types import FrameType
from typing import Any
from unittest.mock import patch

from .sources import installed

_PRODUCT = str(Path(__file__).parent)
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/share/")
# NumPy keeps its own reference to `open`, and safetensors opens files in compiled code.
_OPENERS = ("builtins.open", "io.open", "numpy.lib._datasource.open", "safetensors.safe_open")
_OPENERS_ONCE_IMPORTED = ("safetensors.torch.safe_open", "safetensors.numpy.safe_open")


@dataclass(frozen=True)
class CarriedFile:
    """A file that travels with the code that opens it."""

    name: str  # as the code spells it, or else relative to the code's folder
    path: str  # where it was found
    hash: str
    module: str | None = None  # as in `package/module.py`, if the code imports it
    content: bytes = field(default=b"", repr=False, compare=False)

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
    importers: dict[Any, Any] = field(default_factory=dict)

    def files(self, known: dict[str, CarriedFile]) -> tuple[CarriedFile, ...]:
        """Those that it only read. `known` keeps each by path, so that an edit in a study changes nothing."""
        for path, (name, module) in self.read.items():
            if path not in known and path not in self.written and Path(path).is_file():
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

    def copy_of(self, path: str) -> str | None:
        whole = os.path.abspath(path)  # noqa: PTH100 (resolving would call the `stat` that is being served)
        names = {os.path.relpath(whole, start) for start in (self.folder, os.curdir)}
        file = next((one for one in self.files if one.path == whole or one.name in names), None)
        if file is not None and file not in self.copies:
            folder = self.cleanup.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
            self.copies[file] = str(Path(folder, file.hash + Path(file.name).suffix))
            Path(self.copies[file]).write_bytes(file.content)
        return file and self.copies[file]

    def note(self, path: str, writes: bool) -> None:
        whole = os.path.abspath(path)  # noqa: PTH100
        if self.watch is None or installed(whole) or whole.startswith((*_SYSTEM, _PRODUCT)):
            return
        if writes:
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
    files: Sequence[CarriedFile], folder: Path, watch: Watch | None, is_theirs: Callable[[str], bool]
) -> Iterator[None]:
    """Whoever opens one of these files gets a copy of what was hashed, wherever the file is by now.

    A `watch` hears of the files that are opened by code in whose file name `is_theirs`.
    """
    with ExitStack() as stack:
        if files or watch:
            if not _serving:
                later = [name for name in _OPENERS_ONCE_IMPORTED if name.rpartition(".")[0] in sys.modules]
                for name in (*_OPENERS, *later, "os.stat"):
                    stack.enter_context(patch(name, _served(resolve_name(name), name != "os.stat")))
            _serving.append(_Serving(files, folder, watch, is_theirs, stack))
            stack.callback(_serving.pop)
        yield


def _served(opener: Callable[..., Any], opens: bool) -> Callable[..., Any]:
    def call(*given: Any, **named: Any) -> Any:
        key = next((key for key in ("file", "filename", "path") if key in named), None)
        path = given[0] if given else named.get(key or "")
        if _serving and isinstance(path, str | os.PathLike) and (path := os.fsdecode(path)):
            mode = named.get("mode", given[1] if len(given) > 1 else "r")
            writes = isinstance(mode, str) and set(mode) <= set("rwxabt+") and bool(set(mode) & set("wxa+"))
            for one in _serving:
                if opens:
                    one.note(path, writes)
                if not writes and (copy := one.copy_of(path)):
                    return opener(copy, *given[1:], **{k: v for k, v in named.items() if k != key})
        return opener(*given, **named)

    return partial(call)  # unlike a function, it does not become a method where a class keeps it
