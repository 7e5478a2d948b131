"""Writes the Slurm batch script that runs a study, and submits it."""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ....analysis.writing import write_output
from ...config import SlurmSpec
from ...errors import ConfigError

_INSIDE = "TRUESHIFT_BATCH_JOB"  # holds the job's id, so that a job started by that job does not inherit it
_MAIN = "import sys; from trueshift.orchestrator.cli import main; sys.exit(main())"
# A job that we are in would hand these down as if they were the new one's. The rest lead to the controller.
_OF_THIS_JOB = re.compile(r"SLURMD_|SRUN_CPUS_PER_TASK|SLURM_(?!CONF|JWT$|CLUSTERS$|SACK_)")


@dataclass(frozen=True)
class Submission:
    job: str | None  # None if the script was only written
    script: Path
    log: Path


def inside_batch_job() -> bool:
    """Whether this process is the one that our batch script started."""
    return _INSIDE in os.environ and os.environ[_INSIDE] == os.environ.get("SLURM_JOB_ID")


def submit_job(spec: SlurmSpec, study: Path, words: Sequence[str]) -> Submission:
    """`words` follow `trueshift` in the job."""
    folder = study.absolute() / "slurm"
    text = batch_script(spec, folder, words)
    script = folder / "job.sh"
    flags = _options(spec, folder)  # in the script alone they would lose to SBATCH_* variables
    if spec.submit:
        _sbatch(text, *flags, "--test-only")  # a refused job leaves no folder behind
    folder.mkdir(parents=True, exist_ok=True)
    write_output(script, text.encode(errors="surrogateescape"))
    job = _sbatch(text, *flags, "--parsable").partition(";")[0] if spec.submit else None
    return Submission(job, script, folder / f"{job or 'JOB'}.log")


def _options(spec: SlurmSpec, folder: Path) -> list[str]:
    if "\\" in str(folder):
        raise ConfigError(f"study is {folder.parent}, but Slurm writes no log to a path with a backslash.")
    own_memory = any(re.match(r"--mem(=|-per-)", option) for option in spec.options)
    options = {
        "job-name": f"trueshift-{folder.parent.name}",
        "output": f"{str(folder).replace('%', '%%')}/%j.log",
        "open-mode": "append",
        "nodes": spec.nodes,
        "ntasks-per-node": 1,
        "cpus-per-task": spec.cpus_per_node,
        "gres": spec.gpus_per_node and f"gpu:{spec.gpus_per_node}",
        "mem": spec.memory or ("0" if spec.cpus_per_node is None and not own_memory else None),  # 0: all
        "time": spec.time,
        "partition": spec.partition,
        "account": spec.account,
        "signal": f"B:USR1@{spec.warning_seconds}",
    }
    given = [f"--{name}={value}" for name, value in options.items() if value]
    given.append("--requeue")
    if spec.cpus_per_node is None:
        given.append("--exclusive")
    return [*given, *spec.options]


def batch_script(spec: SlurmSpec, folder: Path, words: Sequence[str]) -> str:
    parts = (option.partition("=") for option in _options(spec, folder))
    given = [f"{name}{equals}{_quoted(value) if equals else ''}" for name, equals, value in parts]
    lines = [
        "#!/bin/bash",
        *(f"#SBATCH {option}" for option in given),
        "set -e",
        *spec.setup,
        f"cd {shlex.quote(str(Path.cwd()))}",
        f'export {_INSIDE}="$SLURM_JOB_ID"',
        f"exec {shlex.join([sys.executable, '-P', '-c', _MAIN, *words])}",
    ]
    return "\n".join(lines) + "\n"


def _quoted(value: str) -> str:
    """For a #SBATCH line, which sbatch splits by rules of its own."""
    if not value.isprintable():
        raise ConfigError(f"{value!r} holds a line break or a control character, which Slurm cannot take.")
    return value if re.fullmatch(r"[\w@%:,./+-]+", value) else '"' + re.sub(r'(["\\])', r"\\\1", value) + '"'


def _sbatch(script: str, *flags: str) -> str:
    variables = {name: value for name, value in os.environ.items() if not _OF_THIS_JOB.match(name)}
    try:
        done = subprocess.run(
            ["sbatch", *flags], input=os.fsencode(script), env=variables, capture_output=True, check=False
        )
    except FileNotFoundError:
        raise ConfigError(
            "cluster is slurm, but there is no sbatch here. Run this on a login node, "
            "or only write the script with cluster.slurm.submit=false."
        ) from None
    if done.returncode:
        reason = " ".join(done.stderr.decode(errors="replace").split())
        raise ConfigError(f"Slurm refused the job; see the cluster.slurm keys. {reason}")
    return done.stdout.decode().strip()
