"""One write to one run. Applying it twice is the same as applying it once."""

import json
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from io import BytesIO
from pathlib import Path
from time import time_ns
from typing import NamedTuple, Protocol

from ...analysis import Study
from ...analysis.writing import write_whole

MetricPoint = tuple[str, float, int]  # metric, value, step


class Dataset(NamedTuple):
    """Data that a run took in, as MLflow lists it."""

    name: str
    digest: str
    context: str
    source: str  # a path, or words
    profile: str  # JSON


@dataclass(frozen=True)
class Change:
    """Its parts take effect in this order: the run's creation, files, metrics, parameters, tags, status."""

    run: str  # a run's id, or what `Store.new_run` gave
    time: int  # ms
    key: str | None = None  # the run key, while the run is not finished
    name: str | None = None  # with a name, the run is created
    files: Mapping[str, bytes] = field(default_factory=dict)
    points: Sequence[MetricPoint] = ()
    params: Mapping[str, str] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)
    status: str | None = None
    drops: Sequence[str] = ()  # artifacts that are no longer needed afterwards
    age: int = 0  # ms for which a run that is created had already been training
    datasets: Sequence[Dataset] = ()
    experiment_tags: Mapping[str, str] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        buffer = BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr("change.json", json.dumps(vars(self) | {"files": list(self.files)}))
            for name, data in self.files.items():
                archive.writestr(f"files/{name}", data)
        return buffer.getvalue()

    @classmethod
    def read(cls, path: Path) -> "Change":
        with zipfile.ZipFile(path) as archive:
            bare = cls(**json.loads(archive.read("change.json")))
            return replace(bare, files={name: archive.read(f"files/{name}") for name in bare.files})


class Store(Protocol):
    """A study's store, open for writing. Opening and closing it mark what is still RUNNING as KILLED."""

    study: Study
    uri: str

    def new_run(self, identity: str, age: int = 0) -> str:
        """What stands for a run that a change is about to create, with that `age`."""
        ...

    def apply(self, change: Change) -> None:
        """Once it returns, the change survives the driver's death."""
        ...

    def run_id(self, run: str) -> str: ...


def write_files(
    folder: Path, files: Mapping[str, bytes], durable: bool = True, private: bool = False
) -> None:
    """Writes each file, by its name within the folder, as `write_whole` does."""
    for name, data in files.items():
        path = folder / name
        if ".." in Path(name).parts or not path.is_relative_to(folder):
            raise ValueError(f"{name} is no artifact's name.")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, data, durable, private)


def now() -> int:
    return time_ns() // 1_000_000
