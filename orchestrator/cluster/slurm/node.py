"""One Ray node of a Slurm allocation. `srun` starts it on each machine, with the token in its environment.

It stands in for `ray start`, which joins another machine only with its outside contacts switched on.
"""

import argparse
import os
import shutil
import signal
import socket
import time

from ..quiet import make_scratch, minimal_agents, node_variables, ray_variables
from ..resources import allowed_cpus, object_store_bytes, visible_gpus


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("head", help="HOST:PORT")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--gpus", type=int, help="default: those that it can see")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    scratch = make_scratch()
    os.environ.update(ray_variables() | node_variables(scratch, arguments.threads))
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    parameters = RayParams(
        gcs_address=arguments.head,
        node_ip_address=_own_address(arguments.head),
        num_cpus=allowed_cpus(),
        num_gpus=visible_gpus() if arguments.gpus is None else arguments.gpus,
        object_store_memory=object_store_bytes(),
        temp_dir=str(scratch),
        node_manager_port=0,
        dashboard_agent_listen_port=None,
        include_log_monitor=False,  # pyright: ignore[reportArgumentType]  # Ray annotates this flag as text
    )
    try:
        with minimal_agents():
            node = Node(parameters, head=False, shutdown_at_exit=False)
        try:
            while not node.dead_processes():
                time.sleep(1)
        finally:
            node.kill_all_processes(check_alive=False, allow_graceful=False)
    except KeyboardInterrupt:
        pass
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _own_address(head: str) -> str:
    host, _, port = head.rpartition(":")
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect((host, int(port)))  # sends nothing; it only picks the route
        return probe.getsockname()[0]


if __name__ == "__main__":
    main()
