"""What passes between the driver and its trials."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ...trainers.arrays import IntArray
from ...trainers.configuration import Configuration
from ...trainers.task import Epoch, Member, Predictions, Result, Task


@dataclass(frozen=True)
class TrainJob:
    task: Task  # without its samples
    values: Any  # a reference to them in Ray's object store, which keeps one copy on each node
    members: tuple[Member, ...]
    engine: str
    checkpoint_seconds: float
    rungs: tuple[int, ...] = ()


@dataclass(frozen=True)
class ScoreJob:
    configuration: Configuration
    classes: int
    weights: Mapping[str, bytes | None]  # by run key
    data: Mapping[str, tuple[Any, IntArray]]  # by scoring key: a reference to the samples, and window starts
    keep_probabilities: bool = False


@dataclass(frozen=True)
class Started:
    key: str


@dataclass(frozen=True)
class Epochs:
    key: str
    epochs: tuple[Epoch, ...]
    at_rung: bool = False  # the trial waits for the driver's decision


@dataclass(frozen=True)
class Checkpointed:
    key: str
    state: bytes


@dataclass(frozen=True)
class Finished:
    key: str
    result: Result
    epochs: tuple[Epoch, ...]  # those not sent yet
    environment: Mapping[str, Any]


@dataclass(frozen=True)
class Scored:
    key: str
    predictions: Mapping[str, Predictions]


@dataclass(frozen=True)
class Note:
    text: str


@dataclass(frozen=True)
class Failed:
    cause: Literal["memory", "input", "other"]
    message: str


@dataclass(frozen=True)
class Ended:
    """A job's last event, whatever became of it. `lost` says why its worker is gone."""

    lost: str | None = None
    taken: bool = True  # whether a worker ever had the job


Event = Started | Epochs | Checkpointed | Finished | Scored | Note | Failed | Ended
