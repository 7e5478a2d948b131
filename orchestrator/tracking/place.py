"""Makes a study's store, or takes up the one that is there."""

import errno
import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...analysis import Study
from ...analysis.store import format as fmt
from ...analysis.store.client import mlflow_client
from ...analysis.store.server import reaching
from ...analysis.store.source import read_pointer
from ..config.places import TrackingSpec
from ..errors import ConfigError, RunsLost
from .change import write_files
from .database import EXPERIMENT_TAGS, database_uri, open_database
from .lock import locked
from .outbox import open_outbox
from .writer import Writer

__all__ = ["database_uri", "existing_study", "writing"]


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
def writing(
    folder: Path,
    uri: str | None = None,
    experiment: str | None = None,
    wait_seconds: float = TrackingSpec.wait_seconds,
) -> Iterator[Writer]:
    """Holds the study's lock. Runs that are still open at either end are marked as KILLED."""
    folder = folder.absolute()
    existing_study(folder, uri, experiment)
    with _stopping_clearly(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder):
            name = experiment or folder.name
            if uri is not None and not read_pointer(folder):
                _point_at(folder, uri, name)
            pointer = read_pointer(folder)
            opening = open_outbox(folder, *pointer, wait_seconds) if pointer else open_database(folder, name)
            with opening as store:
                yield Writer(store)


@contextmanager
def _stopping_clearly(folder: Path) -> Iterator[None]:
    remedy = "What finished before is stored, and the same command goes on from there."
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise RunsLost(f"The disk is full at {error.filename or folder}. Make room. {remedy}") from error
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname == "SQLITE_FULL":
            raise RunsLost(f"The disk is full at {folder}. Make room. {remedy}") from error
        raise RunsLost(f"{folder / fmt.DATABASE} cannot be written: {error}. {remedy}") from error


def _point_at(folder: Path, uri: str, name: str) -> None:
    if not _on_server(uri, name):
        with reaching(uri, "makes no experiment for us"):
            mlflow_client(uri).create_experiment(name, tags=EXPERIMENT_TAGS)
    write_files(folder, {fmt.POINTER: json.dumps({"uri": uri, "experiment": name}).encode()})


def _on_server(uri: str, name: str) -> bool:
    client = mlflow_client(uri)
    with reaching(uri):
        found = client.get_experiment_by_name(name)
    if found is not None and found.lifecycle_stage != "active":
        raise ConfigError(
            f'The experiment "{name}" at {uri} is deleted. Restore it, or set another tracking.experiment.'
        )
    return found is not None
