"""Starts a private Ray, or joins one. Left to itself, Ray contacts outside hosts and lets anyone in."""

import os
import secrets
import shutil
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..config import ClusterSpec
from ..console import say
from ..errors import ConfigError, RunsLost
from ..process import environment, received_signals, signals_deferred, stderr_discarded, stop_if_asked
from . import private_ray
from .cards import VISIBLE, first_gpus
from .quiet import make_scratch, node_variables, ray_variables
from .resources import Machine, Resources, limited, local_resources, object_store_bytes
from .slurm import head_address, slurm_nodes

_TOKEN = secrets.token_hex(32)  # one for the process, since Ray reads it only once


@dataclass(frozen=True)
class Session:
    """A connection to Ray, and what a study may use of it."""

    resources: Resources
    scratch: Path
    home: str | None  # for trials, where Ray's own processes were given another
    owned: bool  # whether the connection ends with the session


@contextmanager
def ray_session(spec: ClusterSpec) -> Iterator[Session]:
    """A Ray that the caller has already started is used as it is, and left running."""
    scratch = make_scratch()
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        # Ray takes over `breakpoint()`, and would keep it from a later study with `cluster=debug`.
        debugger = {"PYTHONBREAKPOINT": os.environ.get("PYTHONBREAKPOINT", "")}
        stack.enter_context(environment(ray_variables() | debugger | {"RAY_ENABLE_AUTO_CONNECT": "0"}))
        if "ray" in sys.modules and sys.modules["ray"].is_initialized():
            yield Session(_cluster_resources(spec), scratch, None, owned=False)
            return
        if spec.name != "ray":
            stack.enter_context(environment({"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": _TOKEN}))
        _load_ray(stack)
        if spec.name == "ray":
            yield Session(_join(spec), scratch, None, owned=True)
            return
        resources = _start(spec, scratch) if spec.name == "local" else _spread(spec, scratch, stack)
        stack.enter_context(_watching_raylet())
        yield Session(resources, scratch, os.environ.get("HOME"), owned=True)


def machines() -> list[Machine]:
    """The cluster's living nodes."""
    import ray

    offered = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return [Machine(int(node.get("CPU", 0)), int(node.get("GPU", 0))) for node in offered]


def _load_ray(stack: ExitStack) -> None:
    """Ray reads some of our switches when it is first imported, which the caller may have done already."""
    imported = "ray" in sys.modules
    import ray

    if imported:
        stack.enter_context(private_ray.switches_read_again())
    stack.callback(ray.shutdown)


def _start(spec: ClusterSpec, scratch: Path) -> Resources:
    resources = local_resources(spec)
    with environment({VISIBLE: ",".join(first_gpus(resources.gpus))}):  # Ray hands out these alone
        _start_head(spec, scratch, resources.cpus, resources.gpus)
    return resources


@contextmanager
def _watching_raylet() -> Iterator[None]:
    """Once its raylet is gone, Ray may end this process at any moment without a word. So we say it first."""
    raylet = private_ray.own_raylet()
    over = threading.Event()

    def watch() -> None:
        raylet.wait()
        if not (over.is_set() or received_signals):
            say(
                "error: Ray's raylet on this machine has died, perhaps for want of memory. What finished is "
                "stored, and the same command goes on from there."
            )

    threading.Thread(target=watch, name="raylet", daemon=True).start()
    try:
        yield
    finally:
        over.set()


def _spread(spec: ClusterSpec, scratch: Path, stack: ExitStack) -> Resources:
    """The head offers nothing: every machine's share, this one's too, is what Slurm gives its task there."""
    head = _start_head(spec, scratch, cpus=0, gpus=0, own_address=head_address())
    stack.enter_context(slurm_nodes(head, spec, lambda: len(machines()) - 1))
    return _cluster_resources(spec)


def _start_head(
    spec: ClusterSpec, scratch: Path, cpus: int, gpus: int, own_address: str | None = None
) -> str:
    """Gives the head's address."""
    import ray

    memory = object_store_bytes()
    with environment(node_variables(scratch, spec.threads)), _undisturbed():
        private_ray.start_head(scratch, own_address, num_cpus=cpus, num_gpus=gpus, object_store_memory=memory)
    return str(ray.get_runtime_context().gcs_address)


def _join(spec: ClusterSpec) -> Resources:
    address = spec.address or os.environ.get("RAY_ADDRESS") or "auto"
    if "://" in address:
        raise ConfigError(
            f"cluster.address is {address}, but must be the head's HOST:PORT, and the command must run on "
            "one of the cluster's machines. From outside, send it there with `ray job submit`."
        )
    try:
        if address != "auto":  # Ray would go on trying for many minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        with _undisturbed():
            private_ray.connect(address)
    except Exception as error:
        cause = str(error).strip().splitlines()[0][:200] if str(error).strip() else type(error).__name__
        raise ConfigError(
            f"cluster.address is {address}, but no Ray cluster there lets us in ({cause}). "
            "Check its HOST:PORT, and RAY_AUTH_MODE and RAY_AUTH_TOKEN if it wants a token."
        ) from error
    _await_machines(spec)
    return _cluster_resources(spec)


def _await_machines(spec: ClusterSpec) -> None:
    """A cluster may have scaled down to its head. An autoscaler adds only what somebody waits for."""
    from ray.util import placement_group, remove_placement_group

    wanted = {"CPU": spec.cpus or spec.threads, "GPU": spec.gpus or spec.gpus_per_run or 0}

    def enough() -> bool:
        alive = machines()
        cpus = sum(machine.cpus for machine in alive)
        gpus = sum(machine.gpus for machine in alive)
        return cpus >= wanted["CPU"] and gpus >= wanted["GPU"]

    if enough():
        return
    most = private_ray.most_resources()
    out_of_reach = any(most.get(kind, 0) < count for kind, count in wanted.items())
    if out_of_reach and any(machine.cpus for machine in machines()):
        return  # it is refused at once
    needs = " and ".join(f"{count} {kind}" for kind, count in wanted.items() if count)
    say(f"note: waiting up to {spec.wait_seconds:g} s for the cluster to grow to {needs}.")
    deadline = time.monotonic() + spec.wait_seconds
    demand = placement_group([{kind: 1.0} for kind, count in wanted.items() for _ in range(count)])
    try:
        while not enough():
            stop_if_asked()
            if time.monotonic() > deadline:
                raise RunsLost(
                    f"The cluster did not grow to {needs} within {spec.wait_seconds:g} s "
                    "(cluster.wait_seconds). Start a worker, or check its autoscaler."
                )
            time.sleep(0.5)
    finally:
        remove_placement_group(demand)


@contextmanager
def _undisturbed() -> Iterator[None]:
    """For connecting to Ray. Interrupted halfway, it leaves its agents behind, or crashes at exit."""
    handler = signal.getsignal(signal.SIGTERM)
    with (
        signals_deferred(),
        environment({"RAY_BACKEND_LOG_LEVEL": os.environ.get("RAY_BACKEND_LOG_LEVEL", "fatal")}),
        stderr_discarded(),  # where Ray announces that very setting
    ):
        try:
            yield
        finally:
            if handler is not None and threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, handler)  # Ray's own would leave our runs marked as running


def _cluster_resources(spec: ClusterSpec) -> Resources:
    return limited(spec, machines(), "the Ray cluster")
