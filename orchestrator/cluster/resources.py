"""The cores and GPUs that a study may use, and each trial's share of them."""

import math
import os
import shutil
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from ..config import ClusterSpec
from ..errors import ConfigError
from .cards import usable_cards

_TRIALS_PER_GPU = 4
_SIXTEENTHS = (9, 4, 2)  # of a card. They are exact both as floats and in Ray's ten-thousandths
_LEAST_MEMORY = 2**29  # bytes; Ray refuses an object store that is much smaller


@dataclass(frozen=True)
class Machine:
    cpus: int
    gpus: int

    def fits(self, share: Mapping[str, float]) -> bool:
        return self.cpus >= share["CPU"] and self.gpus >= share.get("GPU", 0)


@dataclass(frozen=True)
class Resources:
    """What a study may use, within its `cluster` keys."""

    spec: ClusterSpec
    cpus: int
    gpus: int
    machines: tuple[Machine, ...]

    def __post_init__(self) -> None:
        if not self.node_cpus:
            raise ConfigError(
                "The cluster offers no cores. Start a worker first, or give its autoscaler a minimum of one."
            )
        if self.spec.threads > self.node_cpus:
            raise ConfigError(
                f"cluster.threads is {self.spec.threads}, but a machine has only {self.node_cpus} cores."
            )
        most = min(self.gpus, max(machine.gpus for machine in self.machines))
        if (self.spec.gpus_per_run or 0) > most:
            raise ConfigError(
                f"cluster.gpus_per_run is {self.spec.gpus_per_run}, but no machine has over {most} to use."
            )

    def uses_gpus(self, gpu: bool) -> bool:
        """Whether a job gets any. `gpu`: it can use one."""
        return gpu and self.gpus > 0 and self.spec.gpus_per_run != 0

    @property
    def node_cpus(self) -> int:
        """Of the largest machine."""
        return min(self.cpus, max((machine.cpus for machine in self.machines), default=0))

    @property
    def trials_per_gpu(self) -> int:
        """One small network leaves most of a card idle, but each trial needs cores to drive it."""
        cores = [machine.cpus // machine.gpus for machine in self.machines if machine.gpus]
        cores.append(self.cpus // max(1, self.gpus))
        return self.spec.trials_per_gpu or max(1, min(_TRIALS_PER_GPU, min(cores) // self.spec.threads))

    def slots(self, gpu: bool = True, alone: bool = False) -> int:
        """How many jobs run at once. `gpu`: they can use one."""
        if self.spec.name == "debug":
            return 1
        if gpu and (each := self.spec.gpus_per_run):
            return min(self.gpus // each, sum(machine.gpus // each for machine in self.machines))
        if self.uses_gpus(gpu):
            return self.gpus * (1 if alone else self.trials_per_gpu)
        return max(1, self.cpus // (self.node_cpus if alone else self.spec.threads))

    @property
    def may_grow(self) -> bool:
        """Whether machines may join that the config would let it use."""
        return self.spec.name == "ray" and not (self.spec.cpus or self.spec.gpus)

    def share(self, gpu: bool, alone: bool) -> dict[str, float]:
        """`alone` gives a trial a whole device."""
        if not self.uses_gpus(gpu):
            return {"CPU": self.node_cpus if alone else self.spec.threads}
        # Ray counts in ten-thousandths. Rounded down, exactly `trials_per_gpu` shares fit on a card.
        part = 1.0 if alone else math.floor(10_000 / self.trials_per_gpu) / 10_000
        # A card must not idle for want of a core beside it.
        per_gpu = self.trials_per_gpu * self.spec.threads
        enough = all(machine.cpus >= machine.gpus * per_gpu for machine in self.machines)
        return {"CPU": self.spec.threads if enough else 0, "GPU": self.spec.gpus_per_run or part}

    def claims(self, share: Mapping[str, float], workers: int) -> list[tuple[dict[str, float], int]]:
        """What so many workers with this share ask of Ray, each with how many do.

        Ray fills one card before it begins the next. So a card's first worker claims over half of it, its
        second over half of the rest, and so on: no two of a rank fit on one card.
        """
        if not 0 < share.get("GPU", 0) < 1:
            return [(dict(share), workers)]
        larger = _SIXTEENTHS[: self.trials_per_gpu - 1]
        smaller = self.trials_per_gpu - len(larger)
        parts = [part / 16 for part in larger] + [625 * (16 - sum(larger)) // smaller / 10_000] * smaller
        fit = min(workers, self.gpus * len(parts))
        asked = Counter(parts[number // self.gpus] for number in range(fit))
        # For the rest, only first workers wait for new cards. Too many small claims would fit on one.
        asked[parts[0]] += math.ceil((workers - fit) / len(parts))
        return [({**share, "GPU": part}, count) for part, count in asked.items()]

    def portion(self, share: Mapping[str, float]) -> float:
        """Of what `cluster.cpus` and `cluster.gpus` allow, which a joined Ray does not know."""
        limits = {} if self.spec.name == "local" else {"CPU": self.spec.cpus, "GPU": self.spec.gpus}
        return max((share.get(kind, 0) / limit for kind, limit in limits.items() if limit), default=0.0)


def limited(spec: ClusterSpec, machines: Sequence[Machine], place: str) -> Resources:
    """Ray would wait for ever for what is not there, so asking for more is refused."""
    cpus = sum(machine.cpus for machine in machines)
    gpus = sum(machine.gpus for machine in machines)
    for key, asked, there in (("cpus", spec.cpus, cpus), ("gpus", spec.gpus, gpus)):
        if asked is not None and asked > there:
            raise ConfigError(
                f"cluster.{key} is {asked}, but {place} has {there} to use. Lower it, or leave it out."
            )
    return Resources(spec, spec.cpus or cpus, gpus if spec.gpus is None else spec.gpus, tuple(machines))


def local_resources(spec: ClusterSpec) -> Resources:
    """Of this machine. It refuses `cluster` keys that ask for more."""
    gpus = 0 if 0 in (spec.gpus, spec.gpus_per_run) else len(usable_cards())
    whole = limited(spec, [Machine(allowed_cpus(), gpus)], "this machine")
    return replace(whole, machines=(Machine(whole.cpus, whole.gpus),))


def allowed_cpus(cgroups: Path = Path("/sys/fs/cgroup")) -> int:
    """The least of the process's affinity, its cgroups' quotas and its Slurm allocation."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    slurm = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "")
    if slurm.isdecimal():
        limits.append(int(slurm))
    quotas = [[cgroups / group / "cpu.max"] for group in _own_cgroups()]
    for files in (*quotas, [cgroups / "cpu/cpu.cfs_quota_us", cgroups / "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = map(int, " ".join(file.read_text() for file in files).split())
            if quota > 0:
                limits.append(max(1, quota // period))
    return min(limits)


def allowed_memory(cgroups: Path = Path("/sys/fs/cgroup")) -> int:
    """In bytes: the least of what the machine has free, its cgroups' limits and its Slurm allocation."""
    limits = [psutil.virtual_memory().available]
    for name, times in (("SLURM_MEM_PER_NODE", 1), ("SLURM_MEM_PER_CPU", allowed_cpus(cgroups))):
        with suppress(KeyError, ValueError):
            limits.append(int(os.environ[name]) * times * 2**20)
    files = [cgroups / group / "memory.max" for group in _own_cgroups()]
    files += [cgroups / "memory" / group / "memory.limit_in_bytes" for group in _own_cgroups("memory")]
    for file in files:
        with suppress(OSError, ValueError):  # no such file, or "max"
            limits.append(int(file.read_text()))
    return max(_LEAST_MEMORY, min(limit for limit in limits if limit))


def object_store_bytes() -> int:
    """Ray's own rule, on the memory that we may use. Ray looks only at the outermost cgroup."""
    most = 200 * 10**9
    if sys.platform == "darwin":
        most = 2 * 2**30  # Ray refuses more there
    elif sys.platform == "linux":  # Ray refuses a store over 10 GB that does not fit into shared memory
        most = min(most, max(10**10, int(0.95 * shutil.disk_usage("/dev/shm").free)))
    return min(most, int(0.3 * allowed_memory()))


def _own_cgroups(controller: str = "") -> list[Path]:
    """This process's, and those above it. Only the first version of cgroups has one for each `controller`."""
    own = Path()
    with suppress(OSError, KeyError):
        lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
        own = Path({names: path for _, names, path in lines}[controller].lstrip("/"))
    return [own, *own.parents]
