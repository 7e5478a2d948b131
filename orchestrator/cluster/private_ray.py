"""All that trueshift uses of Ray beyond its public interface, each with the reason.

`tests/orchestrator/test_private_names.py` fails when one of these changes. Ray is imported only inside the
functions, since its switches must be set first.
"""

import logging
import subprocess
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def switches_read_again() -> Iterator[None]:
    """For a Ray that the caller has imported already. It reads these switches only on import, and would go on
    asking a public DNS server for its address, uploading the current folder and taking no token."""
    from ray._private import ray_constants
    from ray._raylet import Config  # pyright: ignore[reportAttributeAccessIssue]  # compiled, no stub

    with (
        _replaced(ray_constants, "ENABLE_RAY_CLUSTER", False),
        _replaced(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
    ):
        Config.initialize("")
        yield


def connect(address: str, **options: Any) -> None:
    """`ray.init`, without two habits that no argument turns off.

    It would exit at once on SIGTERM, and so leave its agents behind. And it would print pages of its logs for
    a fault that the driver reports itself.
    """
    import ray
    from ray._private import utils, worker

    with (
        _replaced(utils, "set_sigterm_handler", _do_nothing),
        _replaced(worker, "listen_error_messages", _do_nothing),
    ):
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)


def start_head(scratch: Path, own_address: str | None, **resources: int) -> None:
    """Starts a Ray on this machine and connects to it. Only hidden arguments set its folder and address."""
    with _minimal_agents():
        connect(
            "local",
            include_dashboard=False,
            _temp_dir=str(scratch),
            _node_ip_address=own_address,
            **resources,
        )


def serve_as_node(head: str, scratch: Path, own_address: str, **resources: int) -> None:
    """Joins the head, and returns when one of the node's processes has died.

    `ray start` joins another machine only with its outside contacts switched on.
    """
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    options: dict[str, Any] = {"include_log_monitor": False, "dashboard_agent_listen_port": None, **resources}
    parameters = RayParams(
        gcs_address=head, node_ip_address=own_address, temp_dir=str(scratch), node_manager_port=0, **options
    )
    with _minimal_agents():
        node = Node(parameters, head=False, shutdown_at_exit=False)
    try:
        while not node.dead_processes():
            time.sleep(1)
    finally:
        node.kill_all_processes(check_alive=False, allow_graceful=False)


def own_raylet() -> subprocess.Popen[bytes]:
    """The raylet that this process started. Ray has no event for its death, and may then end us silently."""
    from ray._private import worker

    node: Any = worker.global_worker.node
    return node.all_processes["raylet"][0].process


def most_resources() -> dict[str, int]:
    """How far the cluster may grow, which no public call tells. Empty without Ray's second autoscaler."""
    from ray._private.state import state

    return state.get_max_resources_from_cluster_config() or {}


def _minimal_agents() -> AbstractContextManager[None]:
    """Where ray[default] is installed, each node would also serve its metrics, which no token guards."""
    from ray._private import utils

    return _replaced(utils, "get_dashboard_dependency_error", ImportError)


@contextmanager
def _replaced(module: object, name: str, value: object) -> Iterator[None]:
    original = getattr(module, name)  # so that a name which Ray has dropped is an error
    setattr(module, name, value)
    try:
        yield
    finally:
        setattr(module, name, original)


def _do_nothing(*_: object) -> None:
    pass
