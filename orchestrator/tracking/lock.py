"""One driver to a study. The lock is the operating system's, so it ends with its process."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import ConfigError

LOCK, HOLDER = ".lock", ".driver"


def this_driver() -> str:
    return f"process {os.getpid()} on {socket.gethostname()}, since {datetime.now():%Y-%m-%d %H:%M:%S}"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(timeout=0.5)
    except Timeout:
        holder = "unknown"
        with suppress(OSError):
            holder = (folder / HOLDER).read_text(encoding="utf-8")
        raise ConfigError(f"{folder} already has a driver: {holder}. Wait for it, or stop it.") from None
    try:
        (folder / HOLDER).write_text(this_driver(), encoding="utf-8")
        yield
    finally:
        (folder / HOLDER).unlink(missing_ok=True)
        lock.release()
