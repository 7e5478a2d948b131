"""Starts a private Ray, or joins one. Left to itself, Ray contacts outside hosts and lets anyone in."""

import logging
import os
import secrets
import shutil
import signal
import site
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..config.places import ClusterSpec
from ..errors import ConfigError
from .resources import Resources, limited, local_resources

QUIET_RAY = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "disabled"}
_TOKEN = secrets.token_hex(32)  # one for the process, since Ray reads it only once
_LONGEST_TEMP = 20  # characters; the names of Ray's sockets below it must fit in 107 bytes


@dataclass(frozen=True)
class Session:
    resources: Resources
    scratch: Path
    home: str | None  # for trials, where Ray's own processes were given another
    owned: bool  # whether the connection ends with the session


@contextmanager
def ray_session(spec: ClusterSpec) -> Iterator[Session]:
    """A Ray that the caller has already started is used as it is, and left running."""
    temp = tempfile.gettempdir()
    scratch = Path(tempfile.mkdtemp(prefix="ts", dir=temp if len(temp) <= _LONGEST_TEMP else "/tmp"))
    private = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback only, and no asking a public address for its own
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": _TOKEN,
    }
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        stack.enter_context(environment(QUIET_RAY | {"RAY_ENABLE_AUTO_CONNECT": "0"}))
        running = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        if spec.name == "local" and not running:
            stack.enter_context(environment(private))
        import ray

        if running:
            yield Session(_cluster_resources(spec), scratch, None, owned=False)
            return
        stack.callback(ray.shutdown)
        if spec.name == "local":
            yield Session(_start(spec, scratch), scratch, os.environ.get("HOME"), owned=True)
        else:
            yield Session(_join(spec), scratch, None, owned=True)


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})


def quiet_home(folder: Path) -> dict[str, str]:
    """Ray asks the cloud metadata addresses unless it finds this file in its home. No switch stops it."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {"HOME": str(folder), "PYTHONUSERBASE": site.getuserbase()}


def _start(spec: ClusterSpec, scratch: Path) -> Resources:
    from ray._private import ray_constants
    from ray._raylet import AuthenticationMode, Config, get_authentication_mode

    resources = local_resources(spec)
    # Both are read when Ray is first imported, which the caller may have done already.
    ray_constants.ENABLE_RAY_CLUSTER = False
    if get_authentication_mode() != AuthenticationMode.TOKEN:
        Config.initialize("")
    threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(spec.threads))
    with environment(quiet_home(scratch) | threads):
        sizes = {"num_cpus": resources.cpus, "num_gpus": resources.gpus}
        _init(address="local", include_dashboard=False, _temp_dir=str(scratch), **sizes)
    return resources


def _join(spec: ClusterSpec) -> Resources:
    address = spec.address or os.environ.get("RAY_ADDRESS") or "auto"
    try:
        _init(address=address)
    except Exception as error:
        cause = str(error).strip().splitlines()[0][:200] if str(error).strip() else type(error).__name__
        raise ConfigError(
            f"cluster.address is {address}, but no Ray cluster there lets us in: {cause}"
        ) from error
    return _cluster_resources(spec)


def _init(**options: Any) -> None:
    import ray

    handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)  # Ray's own would leave our runs marked as running


def _cluster_resources(spec: ClusterSpec) -> Resources:
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    cpus, gpus = ([int(node.get(kind, 0)) for node in nodes] for kind in ("CPU", "GPU"))
    return limited(spec, sum(cpus), sum(gpus), max(cpus), "the Ray cluster")
