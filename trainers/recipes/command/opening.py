"""In one control, a command's Python notes the hash of each file that it only reads or imports.

Its text may not show them, so they are no part of the command's own hash. This needs no library, since any
Python may import it.
"""

import atexit
import hashlib
import os
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path
from typing import Any

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/run/", "/etc/", "/usr/share/", sysconfig.get_path("stdlib"))


def watch(notes: Path, own: Path, folder: Path) -> None:
    """When the process ends, `notes` gets a line for each, with its path from the command's `folder`.

    The folder `own` is this run's.
    """
    began = (own / "split.csv").stat().st_mtime_ns  # by the disk's own clock
    paths: set[Path] = set()

    def opened(event: str, arguments: Any) -> None:
        is_named = event == "open" and isinstance(arguments[0], (str, os.PathLike))
        if is_named and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            paths.add(Path(os.fsdecode(arguments[0])).absolute())

    def note() -> None:
        sources = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
        paths.update(Path(source).absolute() for source in sources if isinstance(source, str))
        lines = []
        for path in sorted(paths):
            name = os.path.relpath(path, folder)
            with suppress(OSError):
                if _is_users(path, name, own) and path.is_file() and path.stat().st_mtime_ns <= began:
                    lines.append(f"{_hash(path)} {name}\n")
        with notes.open("a", encoding="utf-8", errors="replace") as file:
            file.write("".join(lines))

    sys.addaudithook(opened)
    atexit.register(note)


def _is_users(path: Path, name: str, own: Path) -> bool:
    """Hidden files hold the caches and the credentials of libraries."""
    if str(path).startswith((*_SYSTEM, str(own))) or "-packages" in str(path) or path.suffix == ".pyc":
        return False
    return not any(part.startswith(".") and part != ".." for part in Path(name).parts)


def _hash(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            digest.update(block)
    return digest.hexdigest()
