"""Where a study runs and where it is stored: the `cluster` and `tracking` keys."""

import re
from dataclasses import dataclass
from typing import Literal

from ...trainers.configuration import require, require_positive
from ..errors import ConfigError


@dataclass(frozen=True)
class ClusterSpec:
    name: Literal["local", "ray"] = "local"
    address: str | None = None
    cpus: int | None = None  # None: all that are allowed
    gpus: int | None = None
    threads: int = 1
    trials_per_gpu: int = 1
    engine: Literal["auto", "plain", "fused"] = "auto"
    retries: int = 3
    checkpoint_seconds: float = 300.0

    def __post_init__(self) -> None:
        require_positive("cluster", cpus=self.cpus, threads=self.threads, trials_per_gpu=self.trials_per_gpu)
        for key in ("gpus", "retries", "checkpoint_seconds"):
            require((getattr(self, key) or 0) >= 0, f"cluster.{key}", getattr(self, key), "at least 0")
        if self.name == "local" and self.address is not None:
            raise ConfigError("cluster.address has no effect on a local cluster. Add cluster=ray.")


@dataclass(frozen=True)
class TrackingSpec:
    uri: str | None = None
    experiment: str | None = None

    def __post_init__(self) -> None:
        if self.uri is not None and re.search(r"://[^/]*@", self.uri):
            raise ConfigError(
                "tracking.uri holds credentials, which would be stored with the study. "
                "Put them in MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD."
            )
        if self.uri is not None:
            http = self.uri.startswith(("http://", "https://"))
            require(http, "tracking.uri", self.uri, "the http(s) address of an MLflow server, or left out")
