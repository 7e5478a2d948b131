"""What passes between the driver and its workers, and the executor that carries it."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from ...analysis.store import Probe, RunRecord
from ...trainers import Configuration, Epoch, FloatArray, IntArray, Member, Predictions, Result
from ...trainers.recipes import Memory, Support
from .resources import Resources

_DEAD_WORKER = "ActorDiedError|ActorUnavailableError|actor died unexpectedly|temporarily unavailable"
_DEAD_MACHINE = "node (has died|was terminated)"


@dataclass(frozen=True)
class TrainJob:
    members: tuple[Member, ...]  # their tasks lack the samples
    values: Any  # those, as `Executor.share` gave them
    engine: str
    checkpoint_seconds: float
    rungs: tuple[int, ...] = ()  # the epochs at which its runs ask whether they may go on
    retries: int = 0  # this and the next: for a runner that starts other processes
    run_seconds: float = math.inf


@dataclass(frozen=True)
class ScoreJob:
    configuration: Configuration
    classes: int
    weights: Mapping[str, bytes | None]  # by run key
    data: Mapping[str, tuple[Any, IntArray]]  # by scoring key: a reference to the samples, and window starts
    keep_probabilities: bool
    channels: tuple[str, ...]  # as they were read
    probes: Mapping[str, Probe]  # by run key: stored answers that must come out again


@dataclass(frozen=True)
class Adaptation:
    """One model to make from one support, and what it answers."""

    support: Support
    alone: bool  # it is trained on the support alone
    decides: bool  # or else its size is only a point of the curve
    data: dict[str, tuple[Any, IntArray]]  # as a `ScoreJob` has them


@dataclass(frozen=True)
class AdaptJob:
    """Adapts one stored run to some supports."""

    configuration: Configuration
    record: RunRecord
    weights: bytes | None
    memory: Memory | None
    adaptations: tuple[Adaptation, ...]


@dataclass(frozen=True)
class Started:
    key: str


@dataclass(frozen=True)
class Epochs:
    key: str
    epochs: tuple[Epoch, ...]
    at_rung: bool = False  # the worker waits for the driver's decision
    load: Mapping[str, float] = field(default_factory=dict)  # of its processor and memory, by metric


@dataclass(frozen=True)
class Checkpointed:
    key: str
    state: bytes


@dataclass(frozen=True)
class Logged:
    key: str
    files: Mapping[str, bytes]  # none, where it only asks whether it is still wanted
    failed: bool = False


@dataclass(frozen=True)
class Stuck:
    """Its runner has ended it for taking too long. The job goes on."""

    key: str
    why: str


@dataclass(frozen=True)
class Finished:
    key: str
    result: Result
    epochs: tuple[Epoch, ...]  # those not sent yet
    environment: Mapping[str, Any]
    load: Mapping[str, float]


@dataclass(frozen=True)
class Scored:
    """A stored run's answers, by the names that the job gave to its data."""

    key: str
    predictions: Mapping[str, Predictions]


@dataclass(frozen=True)
class Checking:
    """An engine's check begins. Any further event shows that the worker lived through it."""

    engine: str


@dataclass(frozen=True)
class Note:
    text: str


@dataclass(frozen=True)
class Silent:
    """The job has not got on for so many seconds. If it is `ended` for that, its worker goes with it."""

    seconds: float
    where: str
    ended: bool


@dataclass(frozen=True)
class Failed:
    cause: Literal["memory", "input", "other"]
    message: str


@dataclass(frozen=True)
class Ended:
    """A job's last event, whatever became of it. `lost` says why its worker is gone."""

    lost: str | None = None

    @property
    def cause(self) -> str:
        return last_line(self.lost or "The trial ended early.")


Event = (
    Started
    | Epochs
    | Checkpointed
    | Logged
    | Stuck
    | Finished
    | Scored
    | Checking
    | Note
    | Silent
    | Failed
    | Ended
)


@dataclass(frozen=True)
class Wanted:
    """A piece of a file in the driver's cache, which the worker cannot see. The executor answers it."""

    name: str
    start: int


Job = TrainJob | ScoreJob | AdaptJob


class Executor(Protocol):
    """Runs jobs somewhere, and hands their events back."""

    resources: Resources
    depth: int  # how many open jobs keep it busy

    def share(self, values: FloatArray) -> Any:
        """What stands for a large array in a job. One array is sent once."""
        ...

    def submit(self, job: Job, gpu: bool, alone: bool = False, fresh: bool = False) -> int:
        """Gives the job's number. `gpu`: it can use one. `alone`: it gets a whole device.

        `fresh`: in a process that has done no other job, if the executor has any but the driver's.
        """
        ...

    def poll(self, handle: Callable[[int, Event], None]) -> None:
        """Hands over what has happened, each job's events in their order. A job's last one is `Ended`."""
        ...

    def cancel(self, keys: Sequence[str]) -> None:
        """These runs stop at their next word to the driver, or never start."""
        ...

    def decide(self, number: int, key: str, go_on: bool) -> None:
        """Answers a run of that job which waits at a rung."""
        ...


def last_line(text: str) -> str:
    """The last line of a traceback. Ray's account of a dead worker ends in guesses, so it gets our words."""
    if re.search(_DEAD_WORKER, text):
        return "Its machine is gone." if re.search(_DEAD_MACHINE, text) else "Its worker died."
    return text.strip().splitlines()[-1][:200]
