"""Chooses the engine for a bundle: checked against the plain trainer, sized to the memory, and timed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import torch

from ..configuration import Configuration
from ..models import Feed, numerics
from ..task import Member, Task
from .batched import BatchedEngine, member_bytes
from .compiled import CompiledEngine, why_no_kernel
from .engine import Engine, fit_together
from .plain import fit_network
from .probe import Observation, Probe, disagreement
from .state import Shape

_CPU_PLACES = 16  # more would fall out of the cache
_CPU_BYTES = 512 << 20  # every core has a worker, and each may take this much
_CUDA_SHARE = 0.7  # of the free memory; scoring a finished member needs some of the rest


@dataclass(frozen=True)
class Choice:
    engine: str = "plain"  # or "fused", the compiled kernel; or "batched"
    places: int = 1
    note: str | None = None


def engine_maker(name: str, task: Task, feed: Feed) -> Callable[[], Engine]:
    return partial(CompiledEngine, task) if name == "fused" else partial(BatchedEngine, task, feed)


def choose(task: Task, device: torch.device, members: int, wanted: str, share: float = 1.0) -> Choice:
    """`auto` takes the faster. `fused` and `batched` are taken at any speed, but never unchecked.

    `share` is the part of a GPU that this bundle may use.
    """
    if not (support := BatchedEngine.support(task.configuration, device.type)):
        return Choice() if wanted == "auto" else _plain(support.reason)
    compiled = wanted != "batched" and CompiledEngine.support(task.configuration, device.type)
    missing = why_no_kernel() if compiled else None
    name = "fused" if compiled and not missing else "batched"
    if name == "batched" and members == 1 and wanted == "auto":  # nothing to batch
        return _plain(missing) if missing else Choice()
    places = 1 if name == "fused" else min(members, _room(task, device, share))
    while places:
        try:
            doubt, speed = _examine(name, Probe.of(task, device), device, places, torch.get_num_threads())
            break
        except MemoryError:
            places //= 2
    else:
        return _plain(missing, f"one member's {name} step would not fit in the memory")
    if doubt:
        return _plain(missing, f"the {name} engine failed its check on {device}: {doubt}")
    if wanted == "auto" and speed <= 1:
        return _plain(missing, f"the {name} engine is slower for this shape on {device}")
    return Choice(name, places, missing and f"Training with batched weights in PyTorch: {missing}.")


def _plain(*reasons: str | None) -> Choice:
    return Choice(
        note=f"Training one run at a time in plain PyTorch: {', and '.join(filter(None, reasons))}."
    )


def _room(task: Task, device: torch.device, share: float) -> int:
    each = member_bytes(Shape.of(task)) + 8 * len(task.train)  # with its order of the windows, twice
    if device.type == "cpu":
        return min(_CPU_PLACES, _CPU_BYTES // each)
    torch.cuda.empty_cache()
    free, total = torch.cuda.mem_get_info(device)
    return int(_CUDA_SHARE * min(free, share * total)) // each


@cache
def _examine(
    name: str, probe: Probe, device: torch.device, places: int, _threads: int
) -> tuple[str | None, float]:
    """Any doubt about the engine, and how many times faster it is than the plain trainer.

    A lack of memory may pass, so it is raised and not remembered.
    """
    try:
        task = probe.task()
        members = [Member(str(seed), seed, task) for seed in range(places)]
        watched = members[-1]  # the last, whose place a wrong stride would miss
        plain, fused = Observation(watched.key, device), Observation(watched.key, device)
        feed = Feed(task.values, probe.shape.length, task.normalisation, device)
        with numerics(probe.spec.precision):
            fit_network(watched, feed, plain)
        list(fit_together(engine_maker(name, task, feed), places, members, fused))
        if doubt := disagreement(task, watched.seed, plain, fused):
            return doubt, 0.0
        return None, places * plain.seconds / max(fused.seconds, 1e-9)
    except Exception as error:
        if isinstance(error.__cause__ or error, MemoryError | torch.OutOfMemoryError):
            raise MemoryError from error
        return str(error).partition("\n")[0] or type(error).__name__, 0.0


def steps_together(configuration: Configuration, device: str) -> bool:
    """Whether an engine can take many members of this configuration through each step at once."""
    return bool(BatchedEngine.support(configuration, device))
