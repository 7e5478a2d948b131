"""Keeps SQLite off a disk whose locks cannot be trusted.

The driver writes to a private copy of mlflow.db, and the study's own is only ever replaced whole. So a reader
on any machine sees one moment of the study. Until then each change waits in the outbox, for the next driver.
"""

import sqlite3
import tempfile
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from ...analysis import Study
from ...analysis.store import LocalSource, StoredRun, waiting_changes
from ...analysis.store import format as fmt
from .change import Change, write_files
from .database import Database, create, migrate, open_database, outdated, rehome

_SECONDS = 2.0  # at least, between two replacements. A large store waits longer, so they take a tenth


class WorkingCopy:
    """A `Store`. `still_ours` raises once another driver has taken the study over."""

    def __init__(self, database: Database, scratch: Path, still_ours: Callable[[], None]) -> None:
        self.database = database
        self.scratch = scratch
        self.still_ours = still_ours
        self.folder = database.folder
        self.uri = database.uri
        self.new_run, self.run_id = database.new_run, database.run_id
        self.turn = threading.RLock()
        self.closed = threading.Event()
        self.waiting = waiting_changes(self.folder)
        self.study = Study(_Published(self), self.folder)

    def apply(self, change: Change) -> None:
        with self.turn:
            self.still_ours()
            self.database.apply(change)
            number = int(self.waiting[-1].stem) + 1 if self.waiting else 0
            path = self.folder / fmt.OUTBOX / f"{number:09d}.zip"
            write_files(path.parent, {path.name: replace(change, files={}, drops=()).to_bytes()})
            self.waiting.append(path)

    def publish(self, always: bool = False) -> None:
        with self.turn:
            if not (always or (self.waiting and not self.closed.is_set())):
                return
            self.still_ours()
            write_files(self.folder, {fmt.DATABASE: (self.scratch / fmt.DATABASE).read_bytes()})
            while self.waiting:  # in their order, since the later ones alone can be applied again
                self.waiting[0].unlink(missing_ok=True)
                del self.waiting[0]

    def keep_publishing(self) -> None:
        pause = _SECONDS
        while not self.closed.wait(pause):
            began = time.monotonic()
            with suppress(Exception):  # the driver meets the same at its next write, and reports it
                self.publish()
            pause = max(_SECONDS, 10 * (time.monotonic() - began))


class _Published(LocalSource):
    """The study as its driver reads it: with all that the driver has written."""

    def __init__(self, copy: WorkingCopy) -> None:
        super().__init__(copy.folder / fmt.DATABASE)
        self.publish = copy.publish

    def revision(self) -> Hashable | None:
        self.publish()
        return super().revision()

    def runs(self) -> list[StoredRun]:
        self.publish()
        return super().runs()


@contextmanager
def open_working_copy(folder: Path, name: str, still_ours: Callable[[], None]) -> Iterator[WorkingCopy]:
    """As `open_database`. The caller holds the folder's lock."""
    create(folder, name)
    with tempfile.TemporaryDirectory(prefix="trueshift-") as text:
        scratch = Path(text)
        journal = folder / f"{fmt.DATABASE}-journal"
        LocalSource(folder / fmt.DATABASE).copy_to(scratch / fmt.DATABASE)
        if journal.exists():  # of a driver that wrote in place. It must never be rolled into a later store
            write_files(folder, {fmt.DATABASE: (scratch / fmt.DATABASE).read_bytes()})
            journal.unlink()
        copy = None
        try:
            with open_database(folder, name, scratch) as database:
                for path in waiting_changes(folder):
                    database.apply(Change.read(path))
                database.kill_running()
                copy = WorkingCopy(database, scratch, still_ours)
                copy.publish(always=True)
                threading.Thread(target=copy.keep_publishing, name="publish", daemon=True).start()
                try:
                    yield copy
                finally:
                    with copy.turn:
                        copy.closed.set()
        finally:
            if copy is not None:
                copy.publish(always=True)
                with suppress(OSError):
                    (folder / fmt.OUTBOX).rmdir()


class Mirror:
    """A copy of a study's database in `scratch`, for a UI that may not or must not write to the study's."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        self.folder, self.scratch = folder, scratch
        self._source = LocalSource(folder / fmt.DATABASE)
        self._revision = object()  # equal to none, so the first refresh copies

    def refresh(self) -> None:
        """Takes over what has changed, fit for the installed MLflow and the study's present place."""
        if (revision := self._source.revision()) == self._revision:
            return
        with tempfile.TemporaryDirectory(prefix="trueshift-") as text:
            staged = Path(text)
            self._source.copy_to(staged / fmt.DATABASE)
            if outdated(staged):
                migrate(staged)
            rehome(self.folder, staged)
            with (
                closing(sqlite3.connect(staged / fmt.DATABASE)) as source,
                closing(sqlite3.connect(self.scratch / fmt.DATABASE)) as target,
            ):
                source.backup(target)
        self._revision = revision
