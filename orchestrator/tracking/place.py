"""Makes a study's store, or takes up the one that is there."""

import errno
import secrets
import socket
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ...analysis import Study
from ...analysis.store import (
    Pointer,
    active_workspace,
    mlflow_client,
    on_shared_disk,
    reaching,
    read_pointer,
    to_json,
    waiting_changes,
)
from ...analysis.store import format as fmt
from ...analysis.writing import clear_leftovers
from ..config import TrackingSpec
from ..errors import ConfigError, RunsLost
from .change import write_files
from .database import EXPERIMENT_TAGS, open_database
from .delivery import Retries, require_served
from .lease import locked
from .outbox import open_outbox
from .shared_disk import open_working_copy
from .writer import Writer


def existing_study(
    folder: Path, uri: str | None = None, experiment: str | None = None, wait_seconds: float = 0
) -> Study | None:
    """The study that `writing` would add to; None if it would make a new one. It changes nothing.

    It waits only for a server that the folder has reached before: a new address may be mistyped.
    """
    if folder.exists() and not folder.is_dir():
        raise ConfigError(f"study is {folder}, which is a file. A study is a folder.")
    pointer = read_pointer(folder)
    local = (folder / fmt.DATABASE).exists()
    elsewhere = pointer and (
        pointer.uri != (uri or "").rstrip("/") or experiment not in (None, pointer.experiment)
    )
    if uri is not None and (local or elsewhere):
        kept = f'at {pointer.uri}, as "{pointer.experiment}"' if pointer else f"in its own {fmt.DATABASE}"
        raise ConfigError(
            f"tracking.uri is {uri}, but {folder} is stored {kept}. Choose another study folder."
        )
    if pointer and wait_seconds:
        return Retries(folder, pointer.uri, wait_seconds)(lambda: Study.open(folder))
    if pointer or local:
        return Study.open(folder)
    name = experiment or folder.absolute().name
    if uri is None or not _on_server(uri, name):
        return None
    study = Study(Study.open(uri, name).source, folder)
    if experiment is None and study.snapshot().stored:
        raise ConfigError(
            f'{uri} has a study "{name}" already, which was not made from {folder} and may be someone '
            "else's. Set tracking.experiment: to that name to go on with it, or to a new one."
        )
    return study


@contextmanager
def writing(
    folder: Path,
    uri: str | None = None,
    experiment: str | None = None,
    wait_seconds: float = TrackingSpec.wait_seconds,
    windows: bool = False,
) -> Iterator[Writer]:
    """Holds the study's lock. Runs that are still open at either end are marked as KILLED.

    With `windows`, a server may get models that hold training examples.
    """
    folder = folder.absolute()
    existing_study(folder, uri, experiment, wait_seconds)
    with _stopping_clearly(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder) as still_ours:
            clear_leftovers(folder, below=True)
            name = experiment or folder.name
            if uri is not None and not read_pointer(folder):
                _point_at(folder, uri, name)
            if pointer := read_pointer(folder):
                opening = open_outbox(folder, pointer.uri, pointer.experiment, wait_seconds)
            elif on_shared_disk(folder) or waiting_changes(folder):
                opening = open_working_copy(folder, name, still_ours)
            else:
                opening = open_database(folder, name)
            with opening as store:
                writer = Writer(store, partial(_folder_id, folder), withholds=bool(pointer) and not windows)
                yield writer
                writer.board.end(whole=True)


@contextmanager
def _stopping_clearly(folder: Path) -> Iterator[None]:
    remedy = "What finished before is stored, and the same command goes on from there."
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise RunsLost(f"The disk is full at {error.filename or folder}. Make room. {remedy}") from error
    except sqlite3.IntegrityError as error:
        raise RunsLost(
            f"{folder / fmt.DATABASE} refuses a write: {error}. If a newer MLflow has changed its tables, "
            f"upgrade trueshift. {remedy}"
        ) from error
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname == "SQLITE_FULL":
            raise RunsLost(f"The disk is full at {folder}. Make room. {remedy}") from error
        if error.sqlite_errorname.startswith("SQLITE_READONLY"):
            raise ConfigError(f"{folder} is read-only. Go on with a copy of it.") from error
        raise RunsLost(f"{folder / fmt.DATABASE} cannot be written: {error}. {remedy}") from error


def _point_at(folder: Path, uri: str, name: str) -> None:
    client = mlflow_client(uri)
    known = _on_server(uri, name)
    mark = secrets.token_hex(8)
    with reaching(uri, "makes no experiment for us"):
        if not known:
            client.create_experiment(name, tags=EXPERIMENT_TAGS)
        experiment: Any = client.get_experiment_by_name(name)
    try:
        require_served(uri, experiment.artifact_location, try_it=True)
    except ConfigError:
        if not known:  # it would keep its place for artifacts, and even when deleted its name
            with suppress(Exception):
                client.rename_experiment(experiment.experiment_id, f"refused {mark}")
                client.delete_experiment(experiment.experiment_id)
        raise
    write_files(folder, {fmt.POINTER: to_json(Pointer(uri, name, mark, workspace=active_workspace()))})


def _folder_id(folder: Path) -> str | None:
    """A copy must not declare in the original's name, so a folder takes a new id in each new place."""
    pointer = read_pointer(folder)
    place = f"{socket.gethostname()}:{folder.resolve()}"
    if pointer and pointer.place != place:
        pointer = replace(pointer, id=secrets.token_hex(8), place=place)
        write_files(folder, {fmt.POINTER: to_json(pointer)})
    return pointer.id if pointer else None


def _on_server(uri: str, name: str) -> bool:
    client = mlflow_client(uri)
    with reaching(uri):
        experiment = client.get_experiment_by_name(name)
    if experiment is not None and experiment.lifecycle_stage != "active":
        raise ConfigError(
            f'The experiment "{name}" at {uri} is deleted. Restore it, or set another tracking.experiment.'
        )
    return experiment is not None
