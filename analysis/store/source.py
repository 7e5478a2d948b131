"""What a place that holds a store must offer, and how the place is found."""

import json
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ..errors import StoreError
from .format import POINTER, VERSION, VERSION_TAG
from .runs import StoredRun


@dataclass(frozen=True)
class Pointer:
    """What a study's folder keeps instead of the store, where that is on a server."""

    uri: str
    experiment: str
    id: str | None = None  # the folder's, with which it marks what it declares
    place: str | None = None  # where the folder was when it got its id
    workspace: str | None = None  # MLflow's, in which the experiment is


class Source(Protocol):
    """A place that holds one study's store, open for reading."""

    name: str  # the experiment's
    experiment_id: str

    def revision(self) -> Hashable | None:
        """Differs after any change to the runs. None where that cannot be told."""
        ...

    def runs(self) -> list[StoredRun]:
        """In the order of their start, the deleted ones too."""
        ...

    def artifact(self, run_id: str, name: str) -> bytes | None: ...

    def history(self, run_id: str, metric: str) -> dict[int, float]:
        """By step; the latest value of each."""
        ...


def read_pointer(folder: Path) -> Pointer | None:
    """None for a folder that holds its own store, or none."""
    if not (folder / POINTER).is_file():
        return None
    try:
        pointer = json.loads((folder / POINTER).read_text(encoding="utf-8"))
        return Pointer(
            str(pointer["uri"]).rstrip("/"),
            str(pointer["experiment"]),
            pointer.get("id"),
            pointer.get("place"),
            pointer.get("workspace"),
        )
    except (ValueError, KeyError, TypeError) as error:
        raise StoreError(f'{folder / POINTER} must be JSON with "uri" and "experiment".') from error


def choose_experiment(
    place: str, versions: Mapping[str, str | None], wanted: str | None, deleted: Collection[str] = ()
) -> str:
    """`versions` has each experiment's format tag by its name, the `deleted` ones too."""
    ours = [name for name, version in versions.items() if version is not None and name not in deleted]
    gone = [name for name in deleted if name == wanted or (versions[name] and not wanted and not ours)]
    if gone:
        raise StoreError(
            f'The experiment "{gone[0]}" at {place} is deleted. Its runs are still there: '
            "`mlflow experiments restore` brings it back."
        )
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
