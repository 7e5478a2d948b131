"""The manual's `ray job submit` line, on Ray's local autoscaling cluster, which starts with only its head.

`ray.cluster_utils.AutoscalingCluster` makes the same, but runs `ray stop`, which ends everyone's Ray.
"""

import json
import os
import re
import secrets
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from drivers import Process, Rig, namespace, until

from trueshift.orchestrator.cluster.quiet import QUIET_RAY, make_scratch, node_variables

RAY = [sys.executable, "-m", "ray.scripts.scripts"]
MANUAL = Path(__file__).parents[2] / "docs" / "guides" / "cluster.md"
HEAD_ID = "f" * 51 + "0" * 5  # as Ray's provider of local nodes expects it
NODE = {"resources": {"CPU": 1, "object_store_memory": 10**8}, "node_config": {}}
PROVIDER = """
from functools import partial
from uuid import uuid4
from ray._private import parameter
from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider

class Provider(FakeMultiNodeProvider):
    def _next_hex_node_id(self):
        # Nodes that shared this folder would each delete the job's files, and unpack them anew.
        parameter.RayParams = partial(parameter.RayParams, runtime_env_dir_name=uuid4().hex)
        return super()._next_hex_node_id()
"""
AUTOSCALING = {
    "cluster_name": "local",
    "max_workers": 2,
    "provider": {
        "type": "external",
        "module": "local_nodes.Provider",
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
        "launch_multiple": True,
        "head_node_id": HEAD_ID,
    },
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "worker": NODE | {"min_workers": 0, "max_workers": 2},
    },
    "head_node_type": "ray.head.default",
    "upscaling_speed": 1.0,
    "idle_timeout_minutes": 30,
    **{key: {} for key in ("auth", "docker", "file_mounts")},
    **{
        f"{key}_commands": []
        for key in (
            "initialization",
            "setup",
            "head_setup",
            "worker_setup",
            "head_start_ray",
            "worker_start_ray",
        )
    },
    "cluster_synced_files": [],
}


@pytest.fixture
def head(tmp_path):
    """The prefix and the variables with which a command reaches it."""
    pytest.importorskip("opencensus", reason="ray[default] is not installed")
    with ExitStack() as stack:
        scratch = make_scratch()
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        inside = stack.enter_context(namespace())
        (config := tmp_path / "autoscaling.json").write_text(json.dumps(AUTOSCALING))
        variables = QUIET_RAY | node_variables(scratch, 1) | {"no_proxy": "*", "RAY_TMPDIR": str(scratch)}
        variables |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        variables["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        scaling = {
            "RAY_FAKE_CLUSTER": "1",
            "RAY_enable_autoscaler_v2": "1",
            "AUTOSCALER_UPDATE_INTERVAL_S": "2",
        }
        scaling |= dict.fromkeys(("RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"), HEAD_ID)
        (scratch / "local_nodes.py").write_text(PROVIDER)
        scaling["PYTHONPATH"] = os.pathsep.join([str(scratch), *filter(None, [os.environ.get("PYTHONPATH")])])
        # A busy machine takes longer than Ray would wait.
        scaling |= {"RAY_DASHBOARD_STARTUP_TIMEOUT_S": "600", "RAY_agent_register_timeout_ms": "600000"}
        scaling["RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT"] = "600"
        start = ["start", "--head", "--block", "--num-cpus=0", "--num-gpus=0", "--node-ip-address=127.0.0.1"]
        start += [
            f"--autoscaling-config={config}",
            "--object-store-memory=100000000",
            "--include-dashboard=1",
        ]
        ray = stack.enter_context(
            Process([*inside, *RAY, *start], tmp_path / "head.log", variables | scaling)
        )
        ray.until(lambda: "Ray runtime started" in ray.output)
        yield inside, variables


@pytest.mark.slow
def test_a_job_makes_its_cluster_grow_and_goes_on_after_a_stop(head, tmp_path):
    inside, variables = head
    rig = Rig(tmp_path, "protocol.repeats=2")
    (rig.work / "study.yaml").rename(rig.work / "walks.yaml")
    line = re.search(r"ray job submit .*study=/volume/walks", MANUAL.read_text(encoding="utf-8"))[0]
    words = shlex.split(line.replace("HEAD", "127.0.0.1"))[1:]
    settings = [word for word in rig.words[1:] if not word.startswith(("study=", "cluster="))]
    rig.study = tmp_path / "volume"
    words[-1:] = [f"study={rig.study}", *settings, "data.path=walks.parquet"]
    ray = [*inside, "env", "-C", rig.work, *RAY]

    rig.hold(1)
    with Process([*ray, *words], tmp_path / "first.log", variables) as first:
        first.until(lambda: len({entry["node"] for entry in rig.epochs()}) == 2)
        first.until(lambda: "the cluster has grown to 2 cores" in first.output)
        assert "for the cluster to grow to 1 CPU" in first.output
        rig.hold(16)
        first.until(lambda: len(rig.epochs()) >= 16 and rig.runs("RUNNING") and rig.runs("FINISHED"))
        job = re.search(r"raysubmit_\w+", first.output)[0]
        stop = [*ray, "job", "stop", "--address", "http://127.0.0.1:8265", job]
        subprocess.run(stop, env=os.environ | variables, check=True, capture_output=True)
        until(lambda: first.popen.poll() is not None)
    assert rig.runs("RUNNING") == []
    finished = rig.finished()

    rig.hold(None)
    with Process([*ray, *words], tmp_path / "second.log", variables) as second:
        assert "Verdict:" in second.ends_with(0)
    rig.assert_whole(finished, planned=4)
