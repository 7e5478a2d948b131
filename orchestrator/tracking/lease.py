"""One driver to a study: by the operating system's lock on its folder, and on a server by a lease.

The driver keeps rewriting a tag of the experiment. A newcomer that sees the tag change is refused; one that
sees it stand still takes over. No two clocks are compared.
"""

import json
import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil
from filelock import FileLock, Timeout

from ..console import say
from ..errors import ConfigError, RunsLost

if TYPE_CHECKING:
    from mlflow import MlflowClient

TAG = "trueshift.driver"
BEAT_SECONDS = 3.0
_SILENT_SECONDS = 20.0
_SETTLE_SECONDS = 1.0  # MLflow has no compare-and-set: of two that claim together, the later write wins
LOCK, HOLDER = ".lock", ".driver"


class Lease:
    def __init__(self, client: "MlflowClient", experiment_id: str, name: str) -> None:
        self.client, self.experiment_id, self.name = client, experiment_id, name
        self.claim: dict[str, Any] = {
            "id": secrets.token_hex(8),
            "driver": this_driver(),
            "machine": _machine(),
        }
        self.claim |= {"pid": os.getpid(), "beat": 0}
        self._renewed, self._turn = 0.0, threading.Lock()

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
                    f'Another driver took over "{self.name}" while this one could not reach the server'
                    f"{': ' + held['driver'] if held else ''}. Run the same command again once it has ended."
                )
            self._write()

    def release(self) -> None:
        with self._turn:
            self._renewed = float("inf")
            if self._read().get("id") == self.claim["id"]:
                self.client.set_experiment_tag(self.experiment_id, TAG, "{}")

    def _read(self) -> dict[str, Any]:
        return json.loads(self.client.get_experiment(self.experiment_id).tags.get(TAG) or "{}")

    def _write(self) -> None:
        self.claim["beat"] += 1
        self.client.set_experiment_tag(self.experiment_id, TAG, json.dumps(self.claim))
        self._renewed = time.monotonic()

    def _refusal(self, held: dict[str, Any]) -> ConfigError:
        return ConfigError(f'"{self.name}" already has a driver: {held["driver"]}. Wait for it, or stop it.')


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
def locked(folder: Path) -> Iterator[None]:
    """Holds the folder's lock, or refuses and names the driver that does."""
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
