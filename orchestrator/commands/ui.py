"""`trueshift ui`"""

import argparse
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from ...analysis import Study
from ...analysis.store import QUIET_MLFLOW, REPORT, ServerSource, on_shared_disk
from ...analysis.store import format as fmt
from ..errors import ConfigError
from ..study import report_run
from ..tracking import Mirror, bring_up_to_date, database_uri, locked, moved, outdated, rehome
from . import ui_server
from .arguments import add_study

_HOST = "127.0.0.1"
_PORT = 5000
_VIEW = "?workflowType=machine_learning"  # without it, the UI shows its menus for language models
# With its background jobs the server takes five times the memory, and as much longer to start.
_LEAN = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study(parser)
    parser.add_argument("--port", type=int, help=f"default: {_PORT}, or a free one if that is taken")


def main(arguments: argparse.Namespace) -> int:
    study = Study.open(arguments.study)
    if isinstance(study.source, ServerSource) or study.folder is None:
        print("The study is on a server.")
        _print_links(study, getattr(study.source, "place", "").rstrip("/") + "/")
        return 0
    port = _free_port(arguments.port)
    token = secrets.token_hex(24)
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
        mirror = _make_ready(study.folder, Path(scratch))
        uri = database_uri(mirror.scratch if mirror else study.folder)
        command = [sys.executable, "-m", ui_server.__name__, uri, _HOST, str(port)]
        if mirror:
            command.append("--read-only")
        variables = os.environ | QUIET_MLFLOW | _LEAN | {ui_server.TOKEN: token}
        server = subprocess.Popen(command, cwd=scratch, env=variables, stdout=log, stderr=log)
        try:
            if _comes_up(server, port):
                _print_links(study, f"http://{_HOST}:{port}/?token={token}")
                print("Ctrl-C ends it.", flush=True)
                while mirror and server.poll() is None:
                    time.sleep(2)
                    mirror.refresh()
                server.wait()
            log.seek(0)
            raise ConfigError(f"The MLflow server ended:\n{log.read()[-1500:].strip()}")
        finally:
            _end(server)


def _print_links(study: Study, address: str) -> None:
    page = f"{address}#/experiments/{study.source.experiment_id}/runs"  # the plain link opens an empty page
    study_run = next((run for run in study.snapshot().views if run.kind == fmt.STUDY), None)
    table = f"{page}{_VIEW}&viewStateShareKey="
    if study_run is None:
        print(f"MLflow UI: {page}{_VIEW}")
    elif study.declaration and study.declaration.choice:
        print(f"MLflow UI: {table}{fmt.CHOICE_TABLE}")
        print(f"Ensembles: {table}{fmt.TABLE}")
    else:
        print(f"MLflow UI: {table}{fmt.TABLE}")
    if study_run is not None:
        print(f"Study:     {page}/{study_run.run_id}{_VIEW}")
    if run_id := report_run(study):
        print(f"Report:    {page}/{run_id}/artifacts/{REPORT}{_VIEW}")


def _make_ready(folder: Path, scratch: Path) -> Mirror | None:
    """For a study that was moved, or made with an earlier MLflow. Gives a copy if that must be shown."""
    writable = os.access(folder, os.W_OK) and os.access(folder / fmt.DATABASE, os.W_OK)
    if on_shared_disk(folder) or not writable:
        print(
            "note: the study is on a shared or read-only disk, so the UI cannot change it.", file=sys.stderr
        )
        mirror = Mirror(folder, scratch)
        mirror.refresh()
        return mirror
    if outdated(folder) or moved(folder):
        with locked(folder):
            bring_up_to_date(folder)
            rehome(folder)
    return None


def _free_port(wanted: int | None) -> int:
    for port in (_PORT, 0) if wanted is None else (wanted,):
        with suppress(OSError, OverflowError), socket.create_server((_HOST, port)) as probe:
            return probe.getsockname()[1]
    raise ConfigError(f"--port is {wanted}, which is taken or not allowed. Choose another, or leave it out.")


def _comes_up(server: "subprocess.Popen[bytes]", port: int) -> bool:
    while server.poll() is None:
        with suppress(OSError), socket.create_connection((_HOST, port), timeout=1):
            return True
        time.sleep(0.2)
    return False


def _end(server: "subprocess.Popen[bytes]") -> None:
    import psutil

    family = []
    with suppress(psutil.Error):
        family = [psutil.Process(server.pid), *psutil.Process(server.pid).children(recursive=True)]
    for process in family:
        with suppress(psutil.Error):
            process.terminate()
    for process in psutil.wait_procs(family, timeout=5)[1]:
        with suppress(psutil.Error):
            process.kill()
