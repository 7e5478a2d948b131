"""`trueshift ui`"""

import argparse
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from ...analysis import Study
from ...analysis.store import QUIET_MLFLOW, REPORT, ServerSource
from ..errors import ConfigError
from ..study import report_run
from ..tracking import database_uri, locked, migrate, moved, outdated, rehome
from .arguments import add_study

_HOST, _PORT = "127.0.0.1", 5000
_VIEW = "?workflowType=machine_learning"  # without it, the UI shows its menus for language models
# With its background jobs the server takes five times the memory, and as much longer to start.
_LEAN = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study(parser)
    parser.add_argument("--port", type=int, help=f"default: {_PORT}, or a free one if that is taken")


def main(arguments: argparse.Namespace) -> int:

    study = Study.open(arguments.study)
    page = f"#/experiments/{study.source.experiment_id}/runs"  # the plain link opens an empty page
    if isinstance(study.source, ServerSource) or study.folder is None:
        print(f"The study is on a server: {getattr(study.source, 'place', '').rstrip('/')}/{page}{_VIEW}")
        return 0
    port = _free_port(arguments.port)
    _make_ready(study.folder)
    command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", database_uri(study.folder)]
    command += ["--host", _HOST, "--port", str(port), "--workers", "1"]
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
        variables = os.environ | QUIET_MLFLOW | _LEAN
        server = subprocess.Popen(command, cwd=scratch, env=variables, stdout=log, stderr=log)
        try:
            if _comes_up(server, port):
                print(f"MLflow UI: http://{_HOST}:{port}/{page}{_VIEW}  (Ctrl-C ends it)")
                if run_id := report_run(study):
                    print(f"Report:    http://{_HOST}:{port}/{page}/{run_id}/artifacts/{REPORT}{_VIEW}")
                sys.stdout.flush()
                server.wait()
            log.seek(0)
            raise ConfigError(f"The MLflow server ended:\n{log.read()[-1500:].strip()}")
        finally:
            _end(server)


def _make_ready(folder: Path) -> None:
    """For a study that was moved, or made with an earlier MLflow."""

    if (old := outdated(folder)) or moved(folder):
        with locked(folder):
            if old:
                backup = migrate(folder)
                print(f"note: the store is upgraded to this MLflow. The old one is {backup}", file=sys.stderr)
            rehome(folder)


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
