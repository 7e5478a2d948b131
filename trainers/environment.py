"""The machine and libraries that a training ran on. The same ones give the same bits."""

import platform
import socket
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import torch
from threadpoolctl import threadpool_limits

_LIBRARIES = ("trueshift", "torch", "numpy", "scipy", "pandas", "scikit-learn", "skops", "ray", "mlflow")


def limit_threads(threads: int) -> None:
    """An exported OMP_NUM_THREADS would otherwise give every trial all the cores."""
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)
        threadpool_limits(threads)


def describe_environment(device: str) -> dict[str, Any]:
    described = {"host": socket.gethostname(), "device": device, "threads": torch.get_num_threads()}
    return described | {"processor": _processor(device), "versions": _versions()}


@cache
def _processor(device: str) -> str:
    if device != "cpu":
        return torch.cuda.get_device_name()
    name = platform.processor() or platform.machine()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        name = next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{name} ({torch.backends.cpu.get_cpu_capability()})"


@cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions
