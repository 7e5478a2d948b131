"""One start of a command: its folders, its environment, its log, and the guardian that ends it."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ...command import Command
from ..runner import Place

_HERE = Path(__file__).parent
_LOG_BYTES = 500_000  # of the beginning, and of the end
# It waits for the end of its input in the background, since Ray kills the children of a worker that ends.
_CLEARS_UP = 'exec 3<&0; (read -r _ <&3; rm -rf -- "$1") &'
# With these, Lightning or a Ray of the script's own would take itself for a part of the study's cluster.
_OF_THE_STUDY = re.compile(r"RAY_(?!USAGE_STATS)|SLURM_(?!TMPDIR|JOB_ID|CPUS_PER_TASK)")


class Scratch(NamedTuple):
    """A run's own folder."""

    folder: Path
    hold: int  # a file descriptor. If this process dies, the folder stays until no other has it open


@contextmanager
def scratch_folder() -> Iterator[Scratch]:
    """The folder is deleted after the block, or when this process dies, at whatever moment."""
    with tempfile.TemporaryDirectory(prefix="trueshift-run-", ignore_cleanup_errors=True) as folder:
        arguments = ["/bin/sh", "-c", _CLEARS_UP, "sh", folder]
        quiet = subprocess.DEVNULL
        with subprocess.Popen(
            arguments, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
        ) as janitor:
            assert janitor.stdin is not None
            yield Scratch(Path(folder), janitor.stdin.fileno())


@contextmanager
def started(
    arguments: Sequence[str], folder: Path, variables: Mapping[str, str], scratch: Scratch, log: Path
) -> Iterator[subprocess.Popen[bytes]]:
    """Nothing of the command outlives the block or this process, and `scratch` outlives the command."""
    order = {"arguments": arguments, "folder": str(folder), "variables": variables}
    with log.open("ab", buffering=0) as output:
        output.write(f"$ {shlex.join(arguments)}\n".encode(errors="replace"))
        guardian = subprocess.Popen(
            [sys.executable, "-P", _HERE / "guardian.py"],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            pass_fds=[scratch.hold],
            start_new_session=True,
        )
    assert guardian.stdin is not None
    try:
        guardian.stdin.write(json.dumps(order).encode() + b"\n")
        guardian.stdin.flush()
        yield guardian
    finally:
        with suppress(BrokenPipeError):
            guardian.communicate(b"\n")


def variables_for(place: Place, seed: int) -> dict[str, str]:
    """The environment of a run. It sees its own GPUs and no others."""
    variables = {name: value for name, value in os.environ.items() if not _OF_THE_STUDY.match(name)}
    return variables | {
        "CUDA_VISIBLE_DEVICES": ",".join(place.gpus),
        "OMP_NUM_THREADS": str(place.threads),
        "PYTHONUNBUFFERED": "1",
        "PYTHONHASHSEED": str(seed),  # so that the order of a set follows from the seed too
        "PATH": os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)]),
    }


def reseeding(command: Command, seed: int, folder: Path, notes: Path) -> dict[str, str]:
    """The variables under which any Python changes its fixed seeds, and lists their places in `notes`."""
    text = " ".join(command.texts).replace("_", "")
    typed = [int(digits) for digits in re.findall(r"\b\d{6,19}\b", text)]
    folder.mkdir()
    shutil.copyfile(_HERE / "reseeding.py", folder / "sitecustomize.py")
    for name in ("inheriting.py", "opening.py"):
        shutil.copyfile(_HERE / name, folder / f"trueshift_{name}")
    order = {"seed": seed, "typed": typed, "notes": str(notes)}
    (folder / "order.json").write_text(json.dumps(order))
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))}


def read_log(log: Path) -> bytes:
    """All of it, or the beginning and the end of a long one."""
    with log.open("rb") as file:
        beginning = file.read(_LOG_BYTES)
        skipped = log.stat().st_size - 2 * _LOG_BYTES
        if skipped <= 0:
            return beginning + file.read(_LOG_BYTES)
        file.seek(skipped, os.SEEK_CUR)
        return beginning + f"\n[{skipped:,} bytes are left out]\n".encode() + file.read(_LOG_BYTES)
