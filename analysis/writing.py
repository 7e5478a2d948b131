"""Files and folders that appear whole or not at all.

The libraries for this are unmaintained, or leave a file that only its owner can read. None of them clears
away what a killed writer left.
"""

import hashlib
import os
import re
import shutil
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_STAGED = re.compile(r"\.trueshift-(\w+)-(\d+)-\w+\.partial")
_ABANDONED_SECONDS = 24 * 3600  # for what another machine staged, whose processes cannot be seen


@contextmanager
def aside(path: Path) -> Iterator[Path]:
    """A free name beside `path`, for a file or a folder that is removed afterwards. Errors name `path`."""
    partial = path.with_name(f".trueshift-{_machine()}-{os.getpid()}-{os.urandom(4).hex()}.partial")
    try:
        yield partial
    except OSError as error:
        if error.filename and partial.name not in f"{error.filename} {error.filename2}":
            raise  # it is about another file
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise OSError(error.errno, cause, str(path)) from error
    finally:
        _remove(partial)


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """As `aside`, but what is made there takes the place of `path` once the block has ended well."""
    with aside(path) as partial:
        yield partial
        partial.replace(path)


def write_whole(path: Path, data: bytes, durable: bool = True, private: bool = False) -> None:
    """Writes a file. If `durable`, it survives a power cut; if `private`, only its owner can ever read it."""
    with staged(path) as partial:
        descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666)
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(descriptor)


def write_output(path: Path, data: bytes, private: bool = False) -> None:
    """Writes where the user said. A link is followed, and a pipe or a device is written to, not replaced."""
    if path.exists() and not path.is_file():
        path.write_bytes(data)
        return
    target = path.resolve()
    clear_leftovers(target.parent)
    was_private = target.exists() and not target.stat().st_mode & 0o077
    try:
        write_whole(target, data, private=private or was_private)
    except OSError as error:
        error.filename = str(path)
        raise


def clear_leftovers(folder: Path, below: bool = False) -> None:
    """Removes what writers that have died left aside in the folder, and if asked in the folders `below`."""
    for path in list(folder.glob("**/.trueshift-*" if below else ".trueshift-*")):
        if not (name := _STAGED.fullmatch(path.name)):
            continue
        with suppress(OSError):  # its writer may finish meanwhile
            if name[1] == _machine():
                abandoned = not psutil.pid_exists(int(name[2]))
            else:
                abandoned = time.time() - path.lstat().st_mtime > _ABANDONED_SECONDS
            if abandoned:
                _remove(path)


def _machine() -> str:
    return hashlib.sha256(socket.gethostname().encode()).hexdigest()[:8]


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()
