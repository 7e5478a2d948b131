"""What a place that holds a store must offer, and how the place is found."""

import json
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Protocol
from urllib.parse import unquote

from ..errors import StoreError
from .format import DATABASE, POINTER, VERSION, VERSION_TAG


@dataclass(frozen=True, slots=True)
class StoredRun:
    """An MLflow run, with the latest value of each metric."""

    run_id: str
    status: str
    start_time: int  # ms
    tags: dict[str, str]
    params: dict[str, str]
    metrics: dict[str, float]


@dataclass(frozen=True)
class Pointer:
    """What a study's folder keeps instead of the store, where that is on a server."""

    uri: str
    experiment: str
    id: str | None = None  # the folder's, with which it marks what it declares
    place: str | None = None  # where the folder was when it got its id


class Source(Protocol):
    name: str  # the experiment's
    experiment_id: str

    def revision(self) -> Hashable | None:
        """Differs after any change to the runs. None where that cannot be told."""
        ...

    def runs(self) -> list[StoredRun]:
        """In the order of their start. Of the deleted ones only declarations, or one click in the UI
        would take back a failed verdict."""
        ...

    def artifact(self, run_id: str, name: str) -> bytes | None: ...

    def history(self, run_id: str, metric: str) -> dict[int, float]:
        """By step; the latest value of each."""
        ...


def open_source(where: str | PathLike[str], experiment: str | None = None) -> tuple[Source, Path | None]:
    """The store in a study's folder or at a tracking URI, and the folder if there is one."""
    from .local import LocalSource
    from .server import ServerSource

    text = str(where)
    if text.startswith("sqlite:///"):
        database = Path(unquote(text.removeprefix("sqlite:///")))
        return LocalSource(database, experiment), database.parent
    if re.match(r"[a-z][a-z0-9+]+://", text):
        return ServerSource(text, experiment), None
    folder = Path(text).expanduser()
    if folder.name == DATABASE and folder.is_file():
        folder = folder.parent
    if pointer := read_pointer(folder):
        return ServerSource(pointer.uri, experiment or pointer.experiment), folder
    return LocalSource(folder / DATABASE, experiment), folder


def read_pointer(folder: Path) -> Pointer | None:
    if not (folder / POINTER).is_file():
        return None
    try:
        pointer = json.loads((folder / POINTER).read_text(encoding="utf-8"))
        return Pointer(
            str(pointer["uri"]).rstrip("/"),
            str(pointer["experiment"]),
            pointer.get("id"),
            pointer.get("place"),
        )
    except (ValueError, KeyError, TypeError) as error:
        raise StoreError(f'{folder / POINTER} must be JSON with "uri" and "experiment".') from error


def choose_experiment(place: str, versions: Mapping[str, str | None], wanted: str | None) -> str:
    """`versions` has each experiment's format tag by its name."""
    ours = [name for name, version in versions.items() if version is not None]
    if wanted is not None and wanted not in versions:
        raise StoreError(f'{place} has no experiment "{wanted}". Its studies: {", ".join(ours) or "none"}.')
    if wanted is None and len(ours) > 1:
        raise StoreError(f"{place} holds several studies ({', '.join(ours)}). Name one with experiment=.")
    name = wanted or next(iter(ours), None)
    if name is None or (version := versions[name]) is None:
        raise StoreError(
            f"{place} is an MLflow store, but not a trueshift study: it has no {VERSION_TAG} tag."
        )
    if not version.isdecimal() or int(version) > VERSION:
        raise StoreError(
            f"{place} has format {version}, but this trueshift reads up to {VERSION}. Upgrade trueshift."
        )
    return name
