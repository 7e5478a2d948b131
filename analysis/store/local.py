"""Reads a study's folder. It queries SQLite directly and read-only: MLflow's client would create or
migrate a database just by opening it, and takes twenty times as long."""

import errno
import math
import re
import shutil
import sqlite3
import tempfile
import weakref
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import tenacity

from ..errors import StoreError
from .disks import on_shared_disk
from .format import ARTIFACTS, VERSION_TAG
from .runs import StoredRun
from .source import choose_experiment

_HEADER = 100  # bytes; they include a counter that every transaction raises


class LocalSource:
    """A `Source` in a folder. On a shared disk it reads a private copy, and so takes no lock there."""

    def __init__(self, database: Path, experiment: str | None = None) -> None:
        self.database = database.absolute()
        if not self.database.is_file():
            raise StoreError(f"There is no study at {database.parent}: it has no {database.name}.")
        self._copy: tuple[Hashable | None, Path] | None = None  # with the revision that it has
        with self._connected() as connection:
            rows = connection.execute(
                "SELECT e.name, e.experiment_id, t.value, e.lifecycle_stage != 'active' FROM experiments e "
                "LEFT JOIN experiment_tags t ON t.experiment_id = e.experiment_id AND t.key = ?",
                [VERSION_TAG],
            ).fetchall()
        versions = {name: version for name, _, version, _ in rows}
        deleted = {name for name, _, _, is_deleted in rows if is_deleted}
        self.name = choose_experiment(str(database), versions, experiment, deleted)
        self.experiment_id = next(str(number) for name, number, *_ in rows if name == self.name)

    def revision(self) -> Hashable | None:
        if self.database.with_name(f"{self.database.name}-wal").exists():
            return None  # somebody switched on write-ahead logging, which leaves the header alone
        return _revision(self.database)

    def runs(self) -> list[StoredRun]:
        with self._connected() as connection:
            rows = connection.execute(
                "SELECT run_uuid, status, start_time, lifecycle_stage != 'active' FROM runs "
                "WHERE experiment_id = ? ORDER BY start_time, rowid",
                [self.experiment_id],
            )
            runs = {
                name: StoredRun(name, status, start, {}, {}, {}, bool(gone))
                for name, status, start, gone in rows
            }
            for field, query in {
                "tags": "SELECT run_uuid, key, value FROM tags",
                "params": "SELECT run_uuid, key, value FROM params",
                "metrics": "SELECT run_uuid, key, value FROM latest_metrics WHERE NOT is_nan",
            }.items():
                values = {run_id: getattr(run, field) for run_id, run in runs.items()}
                for run_id, key, value in connection.execute(query):
                    if run_id in values:
                        values[run_id][key] = value
        return list(runs.values())

    def artifact(self, run_id: str, name: str) -> bytes | None:
        path = artifact_folder(self.database.parent, run_id) / name
        return path.read_bytes() if path.is_file() else None

    def history(self, run_id: str, metric: str) -> dict[int, float]:
        with self._connected() as connection:
            rows = connection.execute(
                "SELECT step, value, is_nan FROM metrics WHERE run_uuid = ? AND key = ? ORDER BY timestamp",
                [run_id, metric],
            )
            return {step: math.nan if is_nan else value for step, value, is_nan in rows}

    def copy_to(self, path: Path) -> None:
        """Writes one moment of the database to a new file."""
        with self._connected() as connection, closing(sqlite3.connect(path)) as target:
            connection.backup(target)

    def _private_copy(self) -> Path:
        if self._copy is None:
            scratch = tempfile.mkdtemp(prefix="trueshift-")
            weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
            self._copy = None, Path(scratch)
        known, scratch = self._copy
        if known != _revision(self.database):
            self._copy = _copy_whole(self.database, scratch), scratch
        return scratch / self.database.name

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        """One transaction, so that all its queries see the same moment of a running study."""
        try:
            with ExitStack() as stack:
                try:
                    shared = on_shared_disk(self.database.parent)
                    place = (self._private_copy(), "rw") if shared else (self.database, "ro")
                    connection = _begin(stack, *place)
                except sqlite3.OperationalError as error:
                    if error.sqlite_errorname != "SQLITE_READONLY_ROLLBACK":
                        raise
                    # A driver died in the middle of a write. Undoing that is a write too, so do it in a copy.
                    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                    for name in (f"{self.database.name}-journal", self.database.name):
                        shutil.copyfile(self.database.with_name(name), scratch / name)
                    connection = _begin(stack, scratch / self.database.name, "rw")
                yield connection
        except sqlite3.DatabaseError as error:
            raise StoreError(f"{self.database} cannot be read as a trueshift study: {error}.") from error


def artifact_folder(study: Path, run_id: str) -> Path:
    """Found from the study's folder, not from MLflow's absolute path, so that a study can be moved."""
    if not re.fullmatch(r"[0-9a-zA-Z_-]+", run_id):
        raise StoreError(f'"{run_id}" is not a run id.')
    return study / ARTIFACTS / run_id / "artifacts"


# On NFS a file is gone for its readers once another machine has replaced it.
_again_if_replaced = tenacity.retry(
    retry=tenacity.retry_if_exception(
        lambda error: getattr(error, "errno", 0) in (errno.ESTALE, errno.ENOENT)
    ),
    stop=tenacity.stop_after_attempt(20),
    wait=tenacity.wait_fixed(0.1),
    reraise=True,
)


@_again_if_replaced
def _revision(database: Path) -> Hashable:
    with database.open("rb") as file:
        status = database.stat()
        return file.read(_HEADER), status.st_ino, status.st_mtime_ns, status.st_size


@_again_if_replaced
def _copy_whole(database: Path, scratch: Path) -> Hashable:
    """With the journal of a write that was cut short, if there is one. Gives the copy's revision."""
    revision = _revision(database)
    journal = database.with_name(f"{database.name}-journal")
    (scratch / journal.name).unlink(missing_ok=True)
    for path in (journal, database) if journal.exists() else (database,):
        shutil.copyfile(path, scratch / path.name)
    if _revision(database) != revision:
        raise OSError(errno.ESTALE, "It changes faster than it can be read", str(database))
    return revision


def _begin(stack: ExitStack, database: Path, mode: str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        f"{database.as_uri()}?mode={mode}", uri=True, timeout=60, isolation_level=None
    )
    stack.enter_context(closing(connection))
    connection.execute("BEGIN")
    connection.execute("SELECT count(*) FROM sqlite_master").fetchall()
    return connection
