"""A running Ray cluster of real nodes with logical GPUs. Each has its own network, and one has no files."""

import secrets
import shutil
import sys
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

from drivers import NEAR, Process, two_machines

from trueshift.orchestrator.cluster.quiet import QUIET_RAY, make_scratch

ACCESS = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
START_HEAD = f"""
import os, pathlib, sys, time
from trueshift.orchestrator.cluster.quiet import node_variables
os.environ.update(node_variables(pathlib.Path(sys.argv[1]), 1))
import ray
checks = {{"health_check_period_ms": 1000, "health_check_timeout_ms": 5000}}
ray.init("local", num_cpus=0, num_gpus=0, include_dashboard=False, _node_ip_address="{NEAR}",
         _temp_dir=sys.argv[1], _system_config=checks)
print("head at", ray.get_runtime_context().gcs_address)
while True:
    groups = ray.util.placement_group_table().values()
    print("waiting:", sum(group["state"] == "PENDING" for group in groups))
    print("nodes:", sum(node["Alive"] for node in ray.nodes()), flush=True)
    time.sleep(1)
"""


@contextmanager
def two_nodes(logs, hidden, cover=("-t", "tmpfs", "tmpfs")):
    """A head, to which nodes can be added. On the far one, `cover` is mounted over the `hidden` folder."""
    with ExitStack() as stack:
        scratch = make_scratch()
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        near, far = stack.enter_context(two_machines(["mount", *cover, hidden]))

        def start(name, *command):
            variables = QUIET_RAY | ACCESS | {"TMPDIR": str(scratch)}
            return stack.enter_context(Process(command, logs / f"{name}.log", variables))

        head = start("head", *near, sys.executable, "-c", START_HEAD, scratch)
        head.until(lambda: "nodes:" in head.output)
        address = head.output.partition("head at ")[2].split()[0]

        def add_node(name, gpus=1):
            node = [
                sys.executable,
                "-m",
                "trueshift.orchestrator.cluster.slurm.node",
                address,
                f"--gpus={gpus}",
            ]
            return start(name, *{"near": near, "far": far}[name], *node)

        yield SimpleNamespace(near=near, far=far, head=head, address=address, add_node=add_node)
