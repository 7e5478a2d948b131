"""Writes into the study's own mlflow.db.

MLflow makes the database, but the runs go into its tables directly. Its client would commit a run in six
transactions, at ten times the cost; here it is one, so no kill or full disk can leave a part of it. These
tables have kept their columns through MLflow's migrations, and a test compares our rows with its own.
"""

import gzip
import json
import math
import sqlite3
import tempfile
import uuid
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from ...analysis import StoreError, Study
from ...analysis.store import artifact_folder, mlflow_client, private_mlflow, quieten_mlflow
from ...analysis.store import format as fmt
from ...trainers.data import cache_home
from ..console import say
from .change import Change, now, write_files

# Only a row that is there already may be passed over. `OR IGNORE` would also drop one that breaks a rule.
_CREATE = (
    "INSERT INTO runs (run_uuid, name, start_time, artifact_uri, experiment_id, status, user_id, "
    "lifecycle_stage, source_type, source_name, entry_point_name, source_version) "
    "VALUES (?, ?, ?, ?, ?, 'RUNNING', 'unknown', 'active', 'UNKNOWN', '', '', '') "
    "ON CONFLICT (run_uuid) DO NOTHING"
)
_POINT = "(run_uuid, key, step, timestamp, value, is_nan) VALUES (?, ?, ?, ?, ?, ?)"
_LATEST = (
    f"INSERT INTO latest_metrics {_POINT} ON CONFLICT (key, run_uuid) DO UPDATE SET step = excluded.step, "
    "timestamp = excluded.timestamp, value = excluded.value, is_nan = excluded.is_nan "
    "WHERE excluded.step >= step"
)
# A run that was tidied away in the UI while the driver had it in hand is restored.
_STATUS = (
    "UPDATE runs SET status = ?, end_time = ?, lifecycle_stage = 'active', deleted_time = NULL "
    "WHERE run_uuid = ?"
)
_EXPERIMENT_TAG = "REPLACE INTO experiment_tags (key, value, experiment_id) VALUES (?, ?, ?)"
_DATASET = (
    "INSERT INTO datasets (dataset_uuid, experiment_id, name, digest, dataset_source, "
    "dataset_profile, dataset_source_type) VALUES (?, ?, ?, ?, ?, ?, 'local') ON CONFLICT DO NOTHING"
)
_INPUT = (
    "INSERT INTO inputs (input_uuid, destination_id, destination_type, source_id, source_type) "
    "SELECT ?, ?, 'RUN', dataset_uuid, 'DATASET' FROM datasets WHERE experiment_id = ? AND name = ? "
    "AND digest = ? ON CONFLICT DO NOTHING"
)
_CONTEXT = "INSERT INTO input_tags (input_uuid, name, value) VALUES (?, 'mlflow.data.context', ?)"
_FORMAT = "UPDATE experiment_tags SET value = ?1 WHERE key = ?2 AND experiment_id = ?3 AND value != ?1"
_KILL = (
    "UPDATE runs SET status = 'KILLED', end_time = ? WHERE status = 'RUNNING' AND experiment_id = ? "
    "AND EXISTS (SELECT 1 FROM tags WHERE tags.run_uuid = runs.run_uuid AND key = ?)"
)

_UNNAMED = "study"  # the experiment of an empty store

# The second tag makes the MLflow UI open on the training runs, not on traces.
EXPERIMENT_TAGS = {fmt.VERSION_TAG: str(fmt.VERSION), "mlflow.experimentKind": "custom_model_development"}


class Database:
    def __init__(self, folder: Path, connection: sqlite3.Connection) -> None:
        self.folder = folder
        self.connection = connection
        self.study = Study.open(folder)
        self.uri = database_uri(folder)

    def new_run(self, identity: str, age: int = 0) -> str:
        return uuid.uuid4().hex

    def run_id(self, run: str) -> str:
        return run

    def apply(self, change: Change) -> None:
        artifacts = artifact_folder(self.folder, change.run)
        write_files(artifacts, change.files)
        with self.connection:
            self._write_rows(change, artifacts)
        for name in change.drops:
            (artifacts / name).unlink(missing_ok=True)

    def kill_running(self) -> None:
        with self.connection:
            self.connection.execute(_KILL, [now(), self.study.source.experiment_id, fmt.KIND])

    def _write_rows(self, change: Change, artifacts: Path) -> None:
        run = change.run
        tags = dict(change.tags)
        connection = self.connection
        experiment = self.study.source.experiment_id
        if change.name is not None:
            tags["mlflow.runName"] = change.name
            connection.execute(
                _CREATE, [run, change.name, change.time - change.age, artifacts.as_uri(), experiment]
            )
        points = [
            (run, name, int(step), change.time, 0.0 if math.isnan(value) else value, math.isnan(value))
            for name, value, step in change.points
        ]
        connection.executemany(f"INSERT INTO metrics {_POINT} ON CONFLICT DO NOTHING", points)
        connection.executemany(_LATEST, points)
        for table, values in (("params", change.params), ("tags", tags)):
            rows = [(run, key, value) for key, value in values.items()]
            connection.executemany(f"REPLACE INTO {table} (run_uuid, key, value) VALUES (?, ?, ?)", rows)
        for key, value in change.experiment_tags.items():
            connection.execute(_EXPERIMENT_TAG, [key, value, experiment])
        for name, digest, context, source, profile in change.datasets:
            identity = [experiment, name, digest]
            link = uuid.uuid4().hex
            connection.execute(_DATASET, [uuid.uuid4().hex, *identity, json.dumps({"uri": source}), profile])
            if connection.execute(_INPUT, [link, run, *identity]).rowcount:
                connection.execute(_CONTEXT, [link, context])
        if change.status is not None:
            ended = None if change.status == "RUNNING" else change.time
            connection.execute(_STATUS, [change.status, ended, run])


@contextmanager
def open_database(folder: Path, name: str, copy: Path | None = None) -> Iterator[Database]:
    """Creates it if there is none. The caller holds the folder's lock. It writes to the `copy`, if given."""
    create(folder, name)
    rehome(folder, copy)
    with closing(connect(copy or folder)) as connection:
        database = Database(folder, connection)
        database.kill_running()
        with connection:  # so that an earlier release refuses what this one is about to write
            connection.execute(
                _FORMAT, [str(fmt.VERSION), fmt.VERSION_TAG, database.study.source.experiment_id]
            )
        try:
            yield database
        finally:
            with suppress(sqlite3.OperationalError):  # as on a full disk; the next driver does it
                connection.rollback()
                connection.execute("PRAGMA busy_timeout = 3000")
                database.kill_running()


def database_uri(folder: Path) -> str:
    """The tracking URI of the store in this folder."""
    return f"sqlite:///{quote(str(folder.absolute() / fmt.DATABASE), safe='/: ')}"


def connect(folder: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{(folder.absolute() / fmt.DATABASE).as_uri()}?mode=rw", uri=True, timeout=60)


def moved(folder: Path, copy: Path | None = None) -> bool:
    """Whether MLflow's absolute paths to the artifacts lead somewhere else."""
    with closing(connect(copy or folder)) as connection:
        query = "SELECT artifact_location FROM experiments WHERE experiment_id = ?"
        (location,) = connection.execute(query, [Study.open(copy or folder).source.experiment_id]).fetchone()
    return location != (folder.absolute() / fmt.ARTIFACTS).as_uri()


def rehome(folder: Path, copy: Path | None = None) -> None:
    """Points a moved or copied study's paths at its own artifacts, for MLflow's UI and client.

    `copy` is a folder with a copy of its database, which is then changed instead.
    """
    if not moved(folder, copy):
        return
    folder = folder.absolute()
    experiment = Study.open(copy or folder).source.experiment_id
    with closing(connect(copy or folder)) as connection, connection:
        runs = connection.execute("SELECT run_uuid FROM runs WHERE experiment_id = ?", [experiment])
        homes = [(artifact_folder(folder, run_id).as_uri(), run_id) for (run_id,) in runs.fetchall()]
        connection.executemany("UPDATE runs SET artifact_uri = ? WHERE run_uuid = ?", homes)
        connection.execute(
            "UPDATE logged_models SET artifact_location = ? || '/models/' || model_id || '/artifacts' "
            "WHERE experiment_id = ?",
            [(folder / fmt.ARTIFACTS).as_uri(), experiment],
        )
        connection.execute(
            "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?",
            [(folder / fmt.ARTIFACTS).as_uri(), experiment],
        )


def create(folder: Path, name: str) -> None:
    """Unless there is one. Built aside and then moved in, so that a killed driver leaves no half a store."""
    if (folder / fmt.DATABASE).exists():
        return
    name = f"{name} study" if name == "Default" else name
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.deserialize(_empty_store())
        with connection:
            connection.execute("PRAGMA secure_delete = ON")
            # MLflow's own default experiment names the folder in which the empty store was made.
            connection.execute(
                "UPDATE experiments SET artifact_location = ?, creation_time = ?, last_update_time = ?",
                [(folder / fmt.ARTIFACTS).as_uri(), now(), now()],
            )
            connection.execute("UPDATE experiments SET name = ? WHERE name = ?", [name, _UNNAMED])
        write_files(folder, {fmt.DATABASE: connection.serialize()})


@cache
def _empty_store() -> bytes:
    """MLflow's import and migrations take seconds, so their result is kept in the user's cache folder."""
    kept = cache_home() / f"empty-store-{fmt.VERSION}-mlflow-{version('mlflow-skinny')}.gz"
    with suppress(OSError, EOFError, zlib.error):  # gzip's checksum tells a damaged file
        if empty := gzip.decompress(kept.read_bytes()):
            return empty
    with tempfile.TemporaryDirectory(prefix="trueshift-", ignore_cleanup_errors=True) as scratch:
        client = mlflow_client(database_uri(Path(scratch)))
        client.create_experiment(_UNNAMED, Path(scratch).as_uri(), EXPERIMENT_TAGS)
        empty = (Path(scratch) / fmt.DATABASE).read_bytes()
    with suppress(OSError):
        write_files(kept.parent, {kept.name: gzip.compress(empty, 1)}, private=True)
    return empty


def outdated(folder: Path) -> bool:
    """Whether the installed MLflow must migrate the database before its UI or client can use it."""
    quieten_mlflow()
    import mlflow

    known = private_mlflow.schema_revisions()
    revision = _revision(folder)
    if revision not in known:
        raise StoreError(
            f"{folder / fmt.DATABASE} was made by a newer MLflow than {mlflow.__version__}. "
            "Upgrade MLflow to use its UI or its registry; the other commands work as it is."
        )
    return revision != known[0]


def bring_up_to_date(folder: Path) -> None:
    """Migrates a store of an older MLflow, and says so. The caller holds the folder's lock."""
    if outdated(folder):
        say(f"note: the store is upgraded to this MLflow. The old one is {migrate(folder)}")


def migrate(folder: Path) -> Path:
    """Gives the backup's path. MLflow's migrations cannot be undone halfway, so they run on a copy."""
    quieten_mlflow()
    backup = folder / f"{fmt.DATABASE}.{_revision(folder)}.backup"
    with tempfile.TemporaryDirectory(prefix="trueshift-") as scratch:
        copy = Path(scratch) / fmt.DATABASE
        with closing(connect(folder)) as source, closing(sqlite3.connect(copy)) as target:
            source.backup(target)
        write_files(folder, {backup.name: copy.read_bytes()})
        private_mlflow.upgrade_schema(database_uri(Path(scratch)))
        write_files(folder, {fmt.DATABASE: copy.read_bytes()})
    return backup


def _revision(folder: Path) -> str:
    with closing(connect(folder)) as connection:
        return connection.execute("SELECT version_num FROM alembic_version").fetchone()[0]
