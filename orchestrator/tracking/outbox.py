"""Writes to a tracking server. Each change goes to the study's folder first, and a thread sends them in
order. So training goes on while the server is away, and what a dead driver left is sent by the next."""

import math
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from ...analysis import StoreError, Study
from ...analysis.store import (
    LET_US_IN,
    ServerSource,
    Snapshot,
    StoredRun,
    http_status,
    waiting_changes,
    without_credentials,
)
from ...analysis.store import format as fmt
from ..console import say
from ..process import environment
from .change import Change, now, write_files
from .delivery import Delivery, Retries, is_ticket, require_served, ticket
from .lease import BEAT_SECONDS, lease_on_server

T = TypeVar("T")

# Once the driver has been told to stop: for the last changes, and then for leaving nothing RUNNING.
# `ray job stop` kills it after three seconds.
_PARTING_SECONDS, _TIDYING_SECONDS = 1.5, 3.5


class Outbox:
    def __init__(self, folder: Path, uri: str, experiment: str, wait_seconds: float) -> None:
        self.folder = folder / fmt.OUTBOX
        self.uri = uri
        self.retrying = Retries(folder, uri, wait_seconds)
        self._server = self.retrying(lambda: ServerSource(uri, experiment))
        self.study = Study(_Delivered(self._server, self), folder)
        self._delivery = Delivery(self._server.client, self._server.experiment_id)
        self._lease = lease_on_server(self._server.client, self._server.experiment_id, self._server.name)
        self.written = self._sent = 0  # they count the folder's files
        self._started = 0  # ms: when the latest run was made
        self._last_call = math.inf  # after it, no further change is sent
        self._failure: BaseException | None = None
        self._wake = threading.Event()
        self._closing = False
        self._sender = threading.Thread(target=self._send_all, name="outbox", daemon=True)

    @property
    def closed(self) -> bool:
        return self.retrying.over

    def open(self) -> None:
        client, experiment_id = self._server.client, self._server.experiment_id
        with self._server.reaching():
            experiment = self.retrying(lambda: client.get_experiment(experiment_id))
            require_served(self.uri, experiment.artifact_location, try_it=False)
            self.retrying(self._lease.take)
            # So that an earlier release refuses what this one is about to write.
            self.retrying(lambda: client.set_experiment_tag(experiment_id, fmt.VERSION_TAG, str(fmt.VERSION)))
        threading.Thread(target=self._beat, name="lease", daemon=True).start()
        self._take_up_leftovers()
        self._sender.start()
        self.drain()
        self.retrying(self._delivery.tidy)

    def close(self, hurried: bool) -> None:
        """Waits until all is sent, or if `hurried` for a few seconds."""
        self._closing = True
        if hurried:
            self._last_call = time.monotonic() + _PARTING_SECONDS
        self._wake.set()
        try:
            if self._sender.is_alive():
                self._sender.join(_PARTING_SECONDS + _TIDYING_SECONDS if hurried else None)
        finally:
            self.retrying.over = True
        if not hurried:
            self._check()
        elif self._sent < self.written:
            say(f"note: some results wait in {self.folder}. The same command sends them.")

    def new_run(self, identity: str, age: int = 0) -> str:
        self._started = max(now(), self._started + 1)
        return ticket(self._started - age, identity)

    def apply(self, change: Change) -> None:
        write_files(self.folder, {self._path(self.written).name: change.to_bytes()})
        self.written += 1
        self._wake.set()
        self._check()

    def run_id(self, run: str) -> str:
        if is_ticket(run) and run not in self._delivery.ids:
            self.drain()
        return self._delivery.ids.get(run, run)

    def drain(self) -> None:
        while self._sent < self.written and not self.closed:
            self._check()
            time.sleep(0.01)

    def _path(self, number: int) -> Path:
        return self.folder / f"{number:09d}.zip"

    def _take_up_leftovers(self) -> None:
        """Queues what a dead driver left, but for runs that were deleted or finished elsewhere since."""
        paths = waiting_changes(self.folder.parent)
        if not paths:
            return
        stored = Snapshot(None, runs=self.retrying(self._server.runs)).stored
        ids = {run.run_id for run in stored}
        whole = [run for run in stored if run.finished and run.outcome != "pruned"]
        keys = {run.run_key for run in whole if "run_key" in run.tags}
        keys |= {f"{run.tags[fmt.KIND]} {run.tags[fmt.NUMBER]}" for run in whole if fmt.NUMBER in run.tags}
        for path in paths:
            change = Change.read(path)
            if change.key in keys or not (is_ticket(change.run) or change.run in ids):
                path.unlink()
            elif is_ticket(change.run):
                self._delivery.doubted.add(change.run)
        self._sent, self.written = int(paths[0].stem), int(paths[-1].stem) + 1

    def _send_all(self) -> None:
        try:
            while not self.closed and not (self._closing and self._sent == self.written):
                if time.monotonic() > self._last_call:
                    break
                self._wake.clear()
                if self._sent < self.written:
                    self._send(self._path(self._sent))
                    self._sent += 1
                else:
                    self._wake.wait(0.2)
            if not self.closed:
                self._as_driver(self._delivery.tidy)
                self.retrying(self._lease.release)
                with suppress(OSError):
                    self.folder.rmdir()
        except BaseException as error:
            self._failure = error

    def _send(self, path: Path) -> None:
        if path.exists():
            change = Change.read(path)
            self._as_driver(lambda: self._delivery.send(change))
            if not self.closed:  # by now the folder may be another driver's
                path.unlink()

    def _as_driver(self, write: Callable[[], None]) -> None:
        self.retrying(lambda: (self._lease.renew(), write()))

    def _beat(self) -> None:
        while not self.closed:
            with suppress(Exception):  # the sender meets the same at its next write, and reports it
                self._lease.renew()
            time.sleep(BEAT_SECONDS / 3)

    def _check(self) -> None:
        from mlflow.exceptions import MlflowException

        error = self._failure
        if error is not None and http_status(error) in (401, 403):
            raise StoreError(
                f"The tracking server {self._server.place} no longer lets us in. {LET_US_IN} "
                f"Results wait in {self.folder}, and the same command sends them."
            ) from None
        if isinstance(error, MlflowException) or hasattr(error, "response"):
            raise StoreError(
                f"The tracking server {self._server.place} refused a write: "
                f"{without_credentials(str(error))[:300]} Results wait in {self.folder}. If it always "
                f"refuses this one, delete {self._path(self._sent).name}, and its run is trained again."
            ) from None
        if error is not None:
            raise error


class _Delivered:
    """The server as its driver reads it: with all that the driver has written, and waiting out a gap."""

    def __init__(self, server: ServerSource, outbox: Outbox) -> None:
        self.server, self.outbox = server, outbox
        self.name, self.experiment_id = server.name, server.experiment_id

    def revision(self) -> Hashable | None:
        return None if self.outbox.closed else self.outbox.written  # nobody else writes meanwhile

    def runs(self) -> list[StoredRun]:
        return self._read(self.server.runs)

    def artifact(self, run_id: str, name: str) -> bytes | None:
        return self._read(self.server.artifact, run_id, name)

    def history(self, run_id: str, metric: str) -> dict[int, float]:
        return self._read(self.server.history, run_id, metric)

    def _read(self, read: Callable[..., T], *arguments: Any) -> T:
        self.outbox.drain()
        return self.outbox.retrying(lambda: read(*arguments))


@contextmanager
def open_outbox(folder: Path, uri: str, experiment: str, wait_seconds: float) -> Iterator[Outbox]:
    # MLflow's own retries would create a run again whose answer was lost.
    with environment({"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}):
        outbox = Outbox(folder, uri, experiment, wait_seconds)
        try:
            outbox.open()
            yield outbox
        except BaseException:
            outbox.close(hurried=True)
            raise
        outbox.close(hurried=False)
