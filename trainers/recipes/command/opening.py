"""In one control, a command's Python notes each file that it opens or imports, and each folder that it lists.

Its text may not show them, so they are no part of the command's own hash. This needs no library, since any
Python may import it.
"""

import hashlib
import os
import sys
import sysconfig
from functools import reduce
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

_HERE = str(Path(__file__).parent)
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/run/", "/etc/", "/usr/share/", sysconfig.get_path("stdlib"), "<")
_DATES = ((os, "stat"), (Path, "stat"), (os.path, "getmtime"), (os.path, "getctime"), (os.path, "getsize"))
# By module: a function whose first text is a path, which compiled code reads.
COMPILED_READERS = {
    "catboost": "CatBoost.load_model",
    "h5py": "File.__init__",
    "onnxruntime": "InferenceSession.__init__",
    "pyarrow.parquet": "read_table",
    "safetensors": "safe_open",
    "torch.export": "load",
    "torch.jit": "load",
    "xgboost": "Booster.load_model",
}
_WRITING = {"w", "w-", "x", "a", "r+"}  # the modes of h5py


def watch(notes: Path) -> None:
    """Adds each path to `notes` at once, since a worker process ends without a last word."""
    notes.touch()
    known: set[str] = set()

    def heard(event: str, arguments: Any) -> None:
        if event == "trueshift.dated" or (event == "open" and not arguments[2] & os.O_WRONLY):
            name = arguments[0]
        elif event in ("os.listdir", "os.scandir") and _is_asked_by_user(sys._getframe(1)):
            name = arguments[0] or os.curdir
        else:
            return
        if not isinstance(name, (str, bytes, os.PathLike)):
            return
        path = os.path.abspath(os.fsdecode(name))  # noqa: PTH100 (a link may be pointed elsewhere)
        if path in known or _is_of_library(path):
            return
        known.add(path)
        with notes.open("ab") as file:
            file.write(os.fsencode(_source_of(path)) + b"\0")

    sys.addaudithook(heard)


def watch_saving(notes: Path) -> None:
    """Adds to `notes` the hash and the path of each file that was read, just before it is written anew."""
    was_saved: dict[Path, bool] = {}  # for each file that was read

    def heard(event: str, arguments: Any) -> None:
        if event not in ("open", "os.rename"):
            return
        name = arguments[0] if event == "open" else arguments[1]
        if not isinstance(name, (str, os.PathLike)):
            return
        path = Path(os.path.abspath(os.fsdecode(name)))  # noqa: PTH100
        if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_TRUNC):
            was_saved.setdefault(path, False)
        elif was_saved.get(path) is False and path.is_file():
            was_saved[path] = True
            with notes.open("ab") as file:
                file.write(os.fsencode(f"{_hash(path)} {path}") + b"\0")

    sys.addaudithook(heard)


def watch_links(notes: Path) -> None:
    """Adds to `notes` each link that is resolved, since the paths that are opened then no longer show it."""
    read = os.readlink

    def noted(path: Any, **named: Any) -> Any:
        target = read(path, **named)
        with notes.open("ab") as file:
            file.write(os.fsencode(os.path.abspath(path)) + b"\0")  # noqa: PTH100
        return target

    os.supports_dir_fd.add(noted)
    os.readlink = noted


def announce_dates() -> None:
    """A file counts as read if the user's code asks for its date or size, as to check a cache of it."""

    def announcing(ask: Any) -> Any:
        def announced(path: Any, *given: Any, **named: Any) -> Any:
            asker = sys._getframe(1).f_code.co_filename
            if not _is_of_library(asker) and not asker.startswith(_HERE):
                sys.audit("trueshift.dated", path)
            return ask(path, *given, **named)

        for abilities in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if ask in abilities:
                abilities.add(announced)
        return announced

    for owner, name in _DATES:
        setattr(owner, name, announcing(getattr(owner, name)))


def announce_reads(module: Any) -> None:
    """Makes one of the `COMPILED_READERS` say what it reads. Python does not see that otherwise."""
    *classes, name = COMPILED_READERS[module.__name__].split(".")
    owner = reduce(getattr, classes, module)
    read = getattr(owner, name)

    def announced(*given: Any, **named: Any) -> Any:
        texts = [value for value in (*given, *named.values()) if isinstance(value, (str, os.PathLike))]
        if texts and not _WRITING.intersection(texts[1:]):
            for path in (Path(texts[0]), *Path(texts[0]).rglob("*")):
                sys.audit("open", path, "r", os.O_RDONLY)
        return read(*given, **named)

    setattr(owner, name, announced)


def _hash(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            digest.update(block)
    return digest.hexdigest()


def _is_of_library(path: str) -> bool:
    return path.startswith(_SYSTEM) or "-packages" in path


def _is_asked_by_user(frame: Any) -> bool:
    """An import lists folders too."""
    while frame is not None:
        name = frame.f_code.co_filename
        if "importlib" in name or name.startswith(_HERE):
            return False
        if not _is_of_library(name):
            return True
        frame = frame.f_back
    return False


def _source_of(path: str) -> str:
    try:
        return source_from_cache(path) if path.endswith(".pyc") else path
    except ValueError:
        return path
