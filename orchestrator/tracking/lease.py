"""One driver to a study: by the operating system's lock on its folder, and by a lease where that is not
enough: on a server, and on a shared disk.

The driver keeps rewriting a tag of the experiment, or a file. A newcomer that sees it change is refused; one
that sees it stand still takes over. No two clocks are compared.
"""

import errno
import json
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil
from filelock import FileLock, Timeout

from ...analysis.store import on_shared_disk
from ..console import say
from ..errors import ConfigError, RunsLost
from .change import write_files

if TYPE_CHECKING:
    from mlflow import MlflowClient

TAG = "trueshift.driver"
BEAT_SECONDS = 3.0
_SILENT_SECONDS = 20.0
_SETTLE_SECONDS = 1.0  # MLflow has no compare-and-set: of two that claim together, the later write wins
LOCK, HOLDER, LEASE = ".lock", ".driver", ".lease"


class Lease:
    def __init__(self, name: str, read: Callable[[], str | None], write: Callable[[str], object]) -> None:
        self.name, self.read, self.write = name, read, write
        self.claim: dict[str, Any] = {
            "id": secrets.token_hex(8),
            "driver": this_driver(),
            "machine": _machine(),
            "pid": os.getpid(),
            "beat": 0,
        }
        self._renewed = 0.0
        self._turn = threading.Lock()

    def take(self) -> None:
        if (held := self._read()) and not _known_dead(held):
            say(f'note: "{self.name}" is marked as driven by {held["driver"]}. Checking that it lives.')
            deadline = time.monotonic() + _SILENT_SECONDS
            while time.monotonic() < deadline and (latest := self._read()):
                if latest != held:
                    raise self._refusal(latest)
                time.sleep(0.5)
        self._write()
        time.sleep(_SETTLE_SECONDS)
        if (latest := self._read()) and latest["id"] != self.claim["id"]:
            raise self._refusal(latest)

    def renew(self) -> None:
        """Called before every write, so a driver that was cut off and replaced meanwhile writes no more."""
        with self._turn:
            if time.monotonic() - self._renewed < BEAT_SECONDS:
                return
            held = self._read()
            if held.get("id") != self.claim["id"]:
                raise RunsLost(
                    f'Another driver took over "{self.name}" while this one could not reach the store'
                    f"{': ' + held['driver'] if held else ''}. Run the same command again once it has ended."
                )
            self._write()

    def release(self) -> None:
        with self._turn:
            self._renewed = float("inf")
            if self._read().get("id") == self.claim["id"]:
                self.write("{}")

    def _read(self) -> dict[str, Any]:
        return json.loads(self.read() or "{}")

    def _write(self) -> None:
        self.claim["beat"] += 1
        self.write(json.dumps(self.claim))
        self._renewed = time.monotonic()

    def _refusal(self, held: dict[str, Any]) -> ConfigError:
        return ConfigError(f'"{self.name}" already has a driver: {held["driver"]}. Wait for it, or stop it.')


def lease_on_server(client: "MlflowClient", experiment_id: str, name: str) -> Lease:
    return Lease(
        name,
        lambda: client.get_experiment(experiment_id).tags.get(TAG),
        lambda text: client.set_experiment_tag(experiment_id, TAG, text),
    )


@contextmanager
def _lease_on_disk(folder: Path) -> Iterator[Lease]:
    def read() -> str | None:
        with suppress(FileNotFoundError):
            return (folder / LEASE).read_text(encoding="utf-8")

    def beat() -> None:
        while not over.wait(BEAT_SECONDS / 3):
            with suppress(OSError, RunsLost):  # the driver meets the same at its next write
                lease.renew()

    lease = Lease(str(folder), read, lambda text: write_files(folder, {LEASE: text.encode()}))
    over = threading.Event()
    lease.take()
    threading.Thread(target=beat, name="lease", daemon=True).start()
    try:
        yield lease
    finally:
        over.set()
        with suppress(OSError):  # as on a full disk
            lease.release()


def _machine() -> str:
    """Equal for two processes only if a process id means the same to both."""
    parts = [socket.gethostname()]
    with suppress(OSError):
        parts += [Path("/proc/sys/kernel/random/boot_id").read_text().strip()]
        parts += [str(Path("/proc/self/ns/pid").readlink())]
    return " ".join(parts)


def _known_dead(held: dict[str, Any]) -> bool:
    return held["machine"] == _machine() and not psutil.pid_exists(held["pid"])


def this_driver() -> str:
    return f"process {os.getpid()} on {socket.gethostname()}, since {datetime.now():%Y-%m-%d %H:%M:%S}"


@contextmanager
def locked(folder: Path) -> Iterator[Callable[[], None]]:
    """Holds the folder's lock, or refuses and names the driver that does.

    Gives a function that raises if another driver has taken over meanwhile.
    """
    with ExitStack() as stack:
        leased = on_shared_disk(folder)  # there a lock may be missing, or bind only this machine
        try:
            stack.enter_context(FileLock(folder / LOCK, timeout=0.5, fallback_to_soft=False))
        except Timeout:
            holder = "unknown"
            with suppress(OSError):
                holder = (folder / HOLDER).read_text(encoding="utf-8")
            raise ConfigError(f"{folder} already has a driver: {holder}. Wait for it, or stop it.") from None
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                raise
            leased = True
        still_ours = stack.enter_context(_lease_on_disk(folder)).renew if leased else lambda: None
        stack.callback((folder / HOLDER).unlink, missing_ok=True)
        (folder / HOLDER).write_text(this_driver(), encoding="utf-8")
        yield still_ours
