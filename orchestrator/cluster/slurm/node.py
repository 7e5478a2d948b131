"""One Ray node of a Slurm allocation. `srun` starts it on each machine, with the token in its environment."""

import argparse
import os
import shutil
import signal
import socket

from ..cards import VISIBLE, usable_cards
from ..private_ray import serve_as_node
from ..quiet import make_scratch, node_variables, ray_variables
from ..resources import allowed_cpus, object_store_bytes


def main() -> None:
    """Serves until it is told to stop, or one of its processes dies."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("head", help="HOST:PORT")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--gpus", type=int, help="default: those that pass their trial")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    scratch = make_scratch()
    os.environ.update(ray_variables() | node_variables(scratch, arguments.threads))
    gpus = arguments.gpus
    if gpus is None:
        cards = usable_cards()
        os.environ[VISIBLE] = ",".join(card.id for card in cards)
        gpus = len(cards)
    try:
        serve_as_node(
            arguments.head,
            scratch,
            _own_address(arguments.head),
            num_cpus=allowed_cpus(),
            num_gpus=gpus,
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
