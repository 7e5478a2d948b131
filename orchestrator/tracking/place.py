"""Makes a study's store, or takes up the one that is there."""

import json
import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote

from ...analysis import StoreError, Study
from ...analysis.store import format as fmt
from ...analysis.store.client import mlflow_client, without_credentials
from ...analysis.store.local import artifact_folder
from ...analysis.store.source import read_pointer
from ..errors import ConfigError
from .lock import locked
from .writer import Writer

# The second tag makes the MLflow UI open on the training runs, not on traces.
_TAGS = {fmt.VERSION_TAG: str(fmt.VERSION), "mlflow.experimentKind": "custom_model_development"}


def existing_study(folder: Path, uri: str | None = None, experiment: str | None = None) -> Study | None:
    """The study that `writing` would add to; None if it would make a new one. It changes nothing."""
    if folder.exists() and not folder.is_dir():
        raise ConfigError(f"study is {folder}, which is a file. A study is a folder.")
    pointer, local = read_pointer(folder), (folder / fmt.DATABASE).exists()
    if uri is not None and (local or (pointer and pointer != (uri, experiment or pointer[1]))):
        kept = f'at {pointer[0]}, as "{pointer[1]}"' if pointer else f"in its own {fmt.DATABASE}"
        raise ConfigError(
            f"tracking.uri is {uri}, but {folder} is stored {kept}. Choose another study folder."
        )
    if pointer or local:
        return Study.open(folder)
    name = experiment or folder.absolute().name
    if uri is not None and _on_server(uri, name):
        return Study(Study.open(uri, name).source, folder)
    return None


@contextmanager
def writing(folder: Path, uri: str | None = None, experiment: str | None = None) -> Iterator[Writer]:
    """Holds the study's lock. Runs that are still open at either end are marked as KILLED."""
    folder = folder.absolute()
    existing_study(folder, uri, experiment)
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        name = experiment or folder.name
        if uri is not None and not read_pointer(folder):
            if not _on_server(uri, name):
                mlflow_client(uri).create_experiment(name, tags=_TAGS)
            replace_file(folder / fmt.POINTER, json.dumps({"uri": uri, "experiment": name}).encode())
        pointer = read_pointer(folder)
        if not pointer:
            if not (folder / fmt.DATABASE).exists():
                _create_database(folder, name)
            rehome(folder)
        with closing(Writer(Study.open(folder), pointer[0] if pointer else database_uri(folder))) as writer:
            yield writer


def database_uri(folder: Path) -> str:
    return f"sqlite:///{quote(str(folder.absolute() / fmt.DATABASE), safe='/: ')}"


def replace_file(path: Path, data: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(data)
    partial.replace(path)


def moved(folder: Path) -> bool:
    """Whether MLflow's absolute paths to the artifacts lead somewhere else."""
    database = f"{(folder.absolute() / fmt.DATABASE).as_uri()}?mode=rw"
    with closing(sqlite3.connect(database, uri=True, timeout=60)) as connection:
        query = "SELECT artifact_location FROM experiments WHERE experiment_id = ?"
        (location,) = connection.execute(query, [Study.open(folder).source.experiment_id]).fetchone()
    return location != (folder.absolute() / fmt.ARTIFACTS).as_uri()


def rehome(folder: Path) -> None:
    """Points a moved or copied study's paths at its own artifacts, for MLflow's UI and client."""
    if not moved(folder):
        return
    folder, experiment = folder.absolute(), Study.open(folder).source.experiment_id
    with closing(sqlite3.connect(folder / fmt.DATABASE, timeout=60)) as connection, connection:
        runs = connection.execute(
            "SELECT run_uuid FROM runs WHERE experiment_id = ?", [experiment]
        ).fetchall()
        homes = [(artifact_folder(folder, run_id).as_uri(), run_id) for (run_id,) in runs]
        connection.executemany("UPDATE runs SET artifact_uri = ? WHERE run_uuid = ?", homes)
        connection.execute(
            "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?",
            [(folder / fmt.ARTIFACTS).as_uri(), experiment],
        )


def _create_database(folder: Path, name: str) -> None:
    """Built aside and then moved in: a driver killed among MLflow's migrations leaves no half a store."""
    with tempfile.TemporaryDirectory(prefix="trueshift-") as scratch:
        client = mlflow_client(database_uri(Path(scratch)))
        name = f"{name} study" if name == "Default" else name
        client.create_experiment(name, (folder / fmt.ARTIFACTS).as_uri(), _TAGS)
        replace_file(folder / fmt.DATABASE, (Path(scratch) / fmt.DATABASE).read_bytes())


def _on_server(uri: str, name: str) -> bool:
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # the default waits four minutes for a typo
    client = mlflow_client(uri)
    from mlflow.exceptions import MlflowException

    try:
        return client.get_experiment_by_name(name) is not None
    except MlflowException as error:
        cause = without_credentials(str(error))[:300]
        raise StoreError(
            f"tracking.uri is {uri}, which does not answer as an MLflow server: {cause}"
        ) from error
