"""Left to itself, Ray contacts outside hosts. These settings stop it."""

import os
import site
import tempfile
from pathlib import Path

QUIET_RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    # Ray takes loopback or the address given, and does not find its own by way of a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Under `uv run`, Ray would upload the current folder, and each worker would install from it.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
_LONGEST_TEMP = 20  # characters; the names of Ray's sockets below it must fit in 107 bytes


def make_scratch() -> Path:
    """A new private folder for Ray's files."""
    temp = tempfile.gettempdir()
    return Path(tempfile.mkdtemp(prefix="ts", dir=temp if len(temp) <= _LONGEST_TEMP else "/tmp"))


def ray_variables() -> dict[str, str]:
    """To set before Ray is imported. Slurm names a job's GPUs in ROCR_VISIBLE_DEVICES, which Ray refuses."""
    cards = os.environ.get("ROCR_VISIBLE_DEVICES")
    if cards is None or "HIP_VISIBLE_DEVICES" in os.environ:
        return QUIET_RAY
    count = len(cards.split(",")) if cards else 0  # HIP numbers those that are left
    return QUIET_RAY | {"HIP_VISIBLE_DEVICES": ",".join(map(str, range(count)))}


def node_variables(scratch: Path, threads: int) -> dict[str, str]:
    """Ray asks the cloud metadata addresses unless it finds this file in its home. No switch stops it."""
    (scratch / "ray_bootstrap_config.yaml").write_text("{}\n")
    limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
    return {"HOME": str(scratch), "PYTHONUSERBASE": site.getuserbase(), **limits}
