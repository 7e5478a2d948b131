"""Chooses the engine for a bundle: checked against the plain trainer, sized to the memory, and timed."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial

import torch

from ..errors import lacks_memory, listed, require, root_cause
from ..models import Feed, training
from ..secrets import without_secrets
from ..task import Listener, Member, Task
from .batched import BatchedEngine, TritonEngine
from .compiled import CompiledEngine
from .engine import Engine, fit_together
from .plain import fit_network
from .planar import PlanarEngine
from .probe import Observation, Probe, disagreement
from .stacked import StackedEngine

# `auto` takes the first that suits.
ENGINES: dict[str, type[Engine]] = {
    engine.name: engine
    for engine in (CompiledEngine, PlanarEngine, BatchedEngine, StackedEngine, TritonEngine)
}
_CPU_PLACES = 16  # more would fall out of the cache
_CPU_BYTES = 512 << 20  # every core has a worker, and each may take this much
_UNCLEAR = (0.5, 1.2)  # times as fast, with two steps to an epoch
_TIMED_STEPS = 10
_CUDA_SHARE = 0.7  # of the free memory; scoring a finished member needs some of the rest


@dataclass(frozen=True)
class Choice:
    engine: str = "plain"  # or one of ENGINES
    places: int = 1
    note: str | None = None


def require_engine(name: str) -> None:
    """Refuses a `cluster.engine` that there is not."""
    names = ("auto", "plain", *ENGINES)
    require(name in names, "cluster.engine", f'"{name}"', f"one of {listed(names)}")


def choose(
    task: Task,
    device: torch.device,
    members: int,
    wanted: str,
    share: float = 1.0,
    listener: Listener | None = None,
) -> Choice:
    """`auto` takes the faster. An engine that is named is taken at any speed, but never unchecked.

    `share` is the part of a GPU that this bundle may use.
    """
    engine, missing = _candidate(task, device.type, wanted)
    if engine is None:
        return _plain(missing) if missing else Choice()
    if not (support := engine.support(task.configuration, device.type)):
        return _plain(support.reason)
    if engine.batches and members == 1 and wanted == "auto":
        return _plain(missing) if missing else Choice()
    name = engine.name
    (listener or Listener()).checking(name)
    with training(task.configuration):
        places = min(members, _room(engine, task, device, share))
    while places:
        try:
            probe = Probe.of(task, device)
            doubt, speed = _examine(name, probe, device, places, torch.get_num_threads(), wanted == "auto")
            break
        except MemoryError:
            places //= 2
    else:
        return _plain(missing, f"one member's {name} step would not fit in the memory")
    if doubt:
        return _plain(missing, f"the {name} engine failed its check on {device}: {doubt}")
    if wanted == "auto" and speed <= 1:
        return _plain(missing, f"the {name} engine is slower for this shape on {device}")
    return Choice(name, places, missing and f"Training with the {name} engine: {missing}.")


def _candidate(task: Task, device: str, wanted: str) -> tuple[type[Engine] | None, str | None]:
    """The engine to try, if any; and what the installation lacks for one that would have come before it."""
    if wanted == "auto":
        automatic = [engine for engine in ENGINES.values() if device in engine.automatic_on]
        engines = [engine for engine in automatic if engine.support(task.configuration, device)]
    elif (named := ENGINES.get(wanted)) is None:
        engines = []
    elif named.stand_in is None:
        engines = [named]
    elif device in named.devices:
        engines = [named, ENGINES[named.stand_in]]
    else:
        engines = [ENGINES[named.stand_in]]
    available = next((engine for engine in engines if engine.why_missing() is None), None)
    return available, engines[0].why_missing() if engines else None


def _plain(*reasons: str | None) -> Choice:
    return Choice(
        note=f"Training one run at a time in plain PyTorch: {', and '.join(filter(None, reasons))}."
    )


def _room(engine: type[Engine], task: Task, device: torch.device, share: float) -> int:
    if not (each := engine.member_bytes(task)):
        return 1
    each += 40 * len(task.train)  # its windows in their order, with labels and weights, twice
    if device.type == "cpu":
        return min(_CPU_PLACES, _CPU_BYTES // each)
    torch.cuda.empty_cache()
    free, total = torch.cuda.mem_get_info(device)
    return int(_CUDA_SHARE * min(free, share * total)) // each


def examine(name: str, probe: Probe, device: torch.device, places: int) -> tuple[str | None, float]:
    """As on first use, but never from memory."""
    return _examine.__wrapped__(name, probe, device, places, 0)


@cache
def _examine(
    name: str, probe: Probe, device: torch.device, places: int, _threads: int, speed_decides: bool = False
) -> tuple[str | None, float]:
    """Any doubt about the engine, and how many times faster it is than the plain trainer.

    A lack of memory may pass, so it is raised and not remembered.
    """
    try:
        doubt, speed = _compared(name, probe.task(), device, places)
        if doubt:
            return doubt, 0.0
        # What an epoch costs beside its steps weighs too much in so short a one.
        if speed_decides and _UNCLEAR[0] < speed < _UNCLEAR[1]:
            speed = _compared(name, probe.task(_TIMED_STEPS), device, places)[1]
        return None, speed
    except Exception as error:
        root = root_cause(error)
        if lacks_memory(root):
            raise MemoryError from error
        if device.type == "cuda":
            # After a kernel's fault this raises: the process is of no more use.
            torch.cuda.synchronize(device)
        return without_secrets(str(root)).partition("\n")[0] or type(root).__name__, 0.0


def _compared(name: str, task: Task, device: torch.device, places: int) -> tuple[str | None, float]:
    members = [Member(str(seed), seed, task) for seed in range(places)]
    watched = members[-1]  # the last, whose place a wrong stride would miss
    plain, fused = Observation(watched.key, device), Observation(watched.key, device)
    feed = Feed.of(task, device)
    fit_network(watched, feed, plain)
    list(fit_together(partial(ENGINES[name], task, feed), places, members, fused))
    fault = disagreement(task, watched.seed, plain, fused)
    if len(fused.laps) < 2:
        return fault, 0.0
    return fault, places * plain.seconds / max(fused.seconds, 1e-9)


def steps_together(task: Task, wanted: str) -> bool:
    """Whether a GPU can take many members like this through each step at once. It is tried on the CPU."""
    engine, _ = _candidate(task, "cuda", wanted)
    if engine is None or not engine.support(task.configuration, "cuda"):
        return False
    if not engine.may_fail_on_a_model:
        return True
    probe = Probe.of(task, cpu := torch.device("cpu"))
    small = replace(probe, spec=replace(probe.spec, batch_size=4))
    with suppress(MemoryError):
        return _examine(engine.name, small, cpu, 2, torch.get_num_threads())[0] is None
    return False
