"""One Ray node of a Slurm allocation. `srun` starts it on each machine, with the token in its environment."""

import argparse
import os
import shutil
import signal
import socket

from ..private_ray import serve_as_node
from ..quiet import make_scratch, node_variables, ray_variables
from ..resources import allowed_cpus, object_store_bytes, visible_gpus


def main() -> None:
    """Serves until it is told to stop, or one of its processes dies."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("head", help="HOST:PORT")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--gpus", type=int, help="default: those that it can see")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    scratch = make_scratch()
    os.environ.update(ray_variables() | node_variables(scratch, arguments.threads))
    try:
        serve_as_node(
            arguments.head,
            scratch,
            _own_address(arguments.head),
            num_cpus=allowed_cpus(),
            num_gpus=visible_gpus() if arguments.gpus is None else arguments.gpus,
            object_store_memory=object_store_bytes(),
        )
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
