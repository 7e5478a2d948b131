"""Where a study runs and where it is stored: the `cluster` and `tracking` keys."""

import re
from dataclasses import dataclass
from typing import Literal

from ...trainers.configuration import require, require_positive
from ..errors import ConfigError


@dataclass(frozen=True)
class SlurmSpec:
    nodes: int = 1
    cpus_per_node: int | None = None  # None: whole machines
    gpus_per_node: int = 0
    memory: str | None = None  # per node
    time: str | None = None
    partition: str | None = None
    account: str | None = None
    options: tuple[str, ...] = ()  # more for sbatch, each as --name or --name=value
    setup: tuple[str, ...] = ()  # lines of shell that run first, such as `module load cuda`
    warning_seconds: int = 120  # before the time limit
    requeues: int = 20
    submit: bool = True

    def __post_init__(self) -> None:
        counts = {name: getattr(self, name) for name in ("nodes", "cpus_per_node", "warning_seconds")}
        require_positive("cluster.slurm", **counts)
        for key in ("gpus_per_node", "requeues"):
            require(getattr(self, key) >= 0, f"cluster.slurm.{key}", getattr(self, key), "at least 0")
        for option in self.options:
            long = re.fullmatch(r"--[a-z][a-z-]*(=.*)?", option) is not None
            require(long, "cluster.slurm.options", repr(option), "a list of --name or --name=value")


@dataclass(frozen=True)
class ClusterSpec:
    name: Literal["local", "ray", "slurm"] = "local"
    address: str | None = None
    cpus: int | None = None  # None: all that are allowed
    gpus: int | None = None
    threads: int = 1
    trials_per_gpu: int | None = None  # None: a few, as the cores allow
    engine: Literal["auto", "plain", "fused"] = "auto"
    retries: int = 3
    checkpoint_seconds: float = 300.0
    wait_seconds: float = 600.0  # for a machine that fits, when the last one is lost
    slurm: SlurmSpec = SlurmSpec()

    def __post_init__(self) -> None:
        require_positive("cluster", cpus=self.cpus, threads=self.threads, trials_per_gpu=self.trials_per_gpu)
        for key in ("gpus", "retries", "checkpoint_seconds", "wait_seconds"):
            require((getattr(self, key) or 0) >= 0, f"cluster.{key}", getattr(self, key), "at least 0")
        # More would not fit Ray's ten-thousandths evenly.
        require((self.trials_per_gpu or 1) <= 64, "cluster.trials_per_gpu", self.trials_per_gpu, "at most 64")
        if self.name != "ray" and self.address is not None:
            raise ConfigError(f"cluster.address has no effect on cluster={self.name}. Choose cluster=ray.")


@dataclass(frozen=True)
class TrackingSpec:
    uri: str | None = None
    experiment: str | None = None
    wait_seconds: float = 3600.0  # for a server that is away

    def __post_init__(self) -> None:
        require(self.wait_seconds >= 0, "tracking.wait_seconds", self.wait_seconds, "at least 0")
        if self.uri is not None and re.search(r"://.*@|\?", self.uri):
            raise ConfigError(
                "tracking.uri holds credentials or a query, which would be stored with the study. "
                "Put them in MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD."
            )
        if self.uri is not None:
            http = self.uri.startswith(("http://", "https://"))
            require(http, "tracking.uri", self.uri, "the http(s) address of an MLflow server, or left out")
