"""Inside a Slurm job: a Ray node on each of its machines, and the requeueing before its time is up."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address

from ...config import ClusterSpec, SlurmSpec
from ...console import say
from ...errors import ConfigError, RunsLost
from ...process import received_signals, stopping_on

_START_SECONDS = 300  # many machines that import Ray from one shared disk are slow


def head_address() -> str:
    """This machine's address, as the allocation's other machines reach it."""
    if "SLURM_JOB_ID" not in os.environ:
        raise ConfigError(
            "cluster is slurm, but this is no Slurm job. `trueshift run` submits one; "
            "start anything else inside salloc or sbatch."
        )
    if _machines() == 1 and "SLURMD_NODENAME" in os.environ:
        return "127.0.0.1"
    asked = subprocess.run(
        [*_srun(), "printenv", "SLURM_LAUNCH_NODE_IPADDR"], capture_output=True, text=True, check=False
    )
    if asked.returncode:
        raise RunsLost(f"srun failed: {asked.stderr.strip()[-300:]}")
    return min(asked.stdout.split(), key=lambda address: ip_address(address).is_loopback)


@contextmanager
def slurm_nodes(head: str, spec: ClusterSpec, joined: Callable[[], int]) -> Iterator[None]:
    """The token travels in the step's environment, where other users cannot read it."""
    command = [*_srun(), sys.executable, "-P", "-m", f"{__package__}.node", head, f"--threads={spec.threads}"]
    step = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.__stderr__)
    try:
        deadline = time.monotonic() + _START_SECONDS
        while joined() < _machines():
            if step.poll() is not None or time.monotonic() > deadline:
                raise RunsLost(f"Ray started on only {joined()} of the job's {_machines()} machines.")
            time.sleep(0.2)
        yield
    finally:
        step.terminate()
        with suppress(subprocess.TimeoutExpired):
            step.wait(5)


@contextmanager
def requeueing(spec: SlurmSpec) -> Iterator[None]:
    """Slurm's warning of the time limit stops the study as Ctrl-C would, and requeues the job."""
    with stopping_on(signal.SIGUSR1):
        try:
            yield
        except KeyboardInterrupt:
            if signal.SIGUSR1 in received_signals:
                _requeue(spec)
            raise


def _requeue(spec: SlurmSpec) -> None:
    if int(os.environ.get("SLURM_RESTART_COUNT", 0)) >= spec.requeues:
        say(f"note: the time is up, and cluster.slurm.requeues ({spec.requeues}) is spent. Submit it again.")
        return
    say("note: the time is up. The job goes back into the queue, and will go on from here.")
    if subprocess.run(["scontrol", "requeue", os.environ["SLURM_JOB_ID"]], check=False).returncode:
        say("note: Slurm refused to requeue the job. Submit it again.")


def _machines() -> int:
    return int(os.environ.get("SLURM_JOB_NUM_NODES", 1))


def _srun() -> list[str]:
    command = ["srun", f"--nodes={_machines()}", f"--ntasks={_machines()}", "--ntasks-per-node=1"]
    command += ["--export=ALL", "--kill-on-bad-exit=0", "--wait=0", "--overlap", "--quiet"]
    cores = os.environ.get("SLURM_CPUS_PER_TASK")  # some releases of srun do not inherit it
    return [*command, f"--cpus-per-task={cores}" if cores else "--whole"]
