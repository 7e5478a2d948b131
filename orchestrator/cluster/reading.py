"""Reads many files with Ray's tasks, on those of the study's machines that see the same files."""

import pickle
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import cycle
from typing import Any

from ...trainers.data.reading import Errand, Fetch, Reading, open_archives, size_of
from ..config import ClusterSpec
from ..work import ShownReaders
from .resources import local_resources
from .session import ray_session
from .slurm import inside_batch_job

WORTH_RAY = 30.0  # seconds of reading; Ray needs several to start
_TASK_SECONDS = 1.0
_SECONDS_A_FILE, _BYTES_A_SECOND = 0.004, 6e7
_PROBE_SECONDS = 120


def readers_for(spec: ClusterSpec, may_join: bool = True) -> ShownReaders:
    """Unless a command `may_join` a cluster, it uses no machine but this one. A login node has no Ray."""
    if spec.name == "ray" and may_join:
        return _RayReaders(spec)
    if spec.name == "local" or (spec.name == "slurm" and inside_batch_job()):
        here = ClusterSpec(cpus=spec.cpus if spec.name == "local" else None, gpus=0)
        return _RayReaders(here)
    return ShownReaders()


class _RayReaders(ShownReaders):
    def __init__(self, spec: ClusterSpec) -> None:
        self.spec = spec

    def fetched(self, fetch: Fetch, errands: Sequence[Errand]) -> Iterator[Reading | None]:
        is_long = sum(map(_seconds, errands)) >= WORTH_RAY and len(errands) > 1
        if not is_long or (self.spec.name == "local" and local_resources(self.spec).cpus < 2):
            yield from super().fetched(fetch, errands)
            return
        with ray_session(self.spec) as session:
            cores = _cores_that_see(fetch, min(errands, key=_seconds))[: session.resources.cpus]
            yield from _spread(fetch, errands, cores) if cores else super().fetched(fetch, errands)


def _seconds(errand: Errand) -> float:
    """A rough guess, to share the work out by."""
    return _SECONDS_A_FILE + size_of(errand.source) / _BYTES_A_SECOND


def _cores_that_see(fetch: Fetch, errand: Errand) -> list[str]:
    """The node of each core that can read this source."""
    import ray

    cores = {node["NodeID"]: int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]}
    trials = {node: _submit(fetch, [errand], node, cpus=0) for node, count in cores.items() if count}
    seeing = [node for node, trial in trials.items() if _result(trial, 1, _PROBE_SECONDS) != [None]]
    return [node for node in seeing for _ in range(cores[node])]


def _spread(fetch: Fetch, errands: Sequence[Errand], cores: Sequence[str]) -> Iterator[Reading | None]:
    """A task for each core at a time, so that readings never pile up in Ray's memory."""
    running: deque[tuple[Any, int]] = deque()
    for batch, node in zip(_batches(errands), cycle(cores)):
        ended = _result(*running.popleft()) if len(running) == len(cores) else []
        running.append((_submit(fetch, batch, node, cpus=1), len(batch)))
        yield from ended
    while running:
        yield from _result(*running.popleft())


def _batches(errands: Sequence[Errand]) -> Iterator[list[Errand]]:
    batch: list[Errand] = []
    seconds = 0.0
    for errand in errands:
        batch.append(errand)
        seconds += _seconds(errand)
        if seconds >= _TASK_SECONDS:
            yield batch
            batch = []
            seconds = 0.0
    if batch:
        yield batch


def _submit(fetch: Fetch, batch: Sequence[Errand], node: str, cpus: int) -> Any:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    there = NodeAffinitySchedulingStrategy(node, soft=False)
    return (
        ray.remote(_read)
        .options(num_cpus=cpus, max_retries=0, scheduling_strategy=there)
        .remote(fetch, batch)
    )


def _read(fetch: Fetch, batch: Sequence[Errand]) -> bytes:
    """As bytes, since arrays would stay in Ray's memory, which ends with the reading."""
    with open_archives():
        return pickle.dumps(fetch(batch), protocol=5)


def _result(task: Any, size: int, timeout: float | None = None) -> list[Reading | None]:
    """Whatever goes wrong there, the driver reads these itself, and then meets the cause if it is real."""
    import ray
    from ray.exceptions import RayError

    with suppress(RayError):
        pickled: Any = ray.get(task, timeout=timeout)
        return pickle.loads(pickled)
    return [None] * size
