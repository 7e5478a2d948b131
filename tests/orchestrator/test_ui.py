"""`trueshift ui` on a study that was moved, and made with an earlier MLflow."""

import json
import re
import shutil
import socket
import sqlite3
import urllib.request
from contextlib import closing

import pytest
import stores
from drivers import TRUESHIFT, Process, free_port

from trueshift.analysis import Study
from trueshift.orchestrator.tracking.database import database_uri
from trueshift.orchestrator.tracking.place import writing


def study_with_a_run(folder, repeat=None):
    with writing(folder) as writer:
        return stores.add_run(writer, stores.scoring(0.9), repeat=repeat)


def turn_back(folder):
    """By MLflow's own migrations, two steps."""
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config

    command.downgrade(_get_alembic_config(database_uri(folder)), "-2")


@pytest.mark.slow
def test_an_old_and_moved_study_is_shown_with_its_artifacts(tmp_path):
    folder = tmp_path / "née 100% moved"
    run_id = study_with_a_run(tmp_path / "first")
    turn_back(tmp_path / "first")
    study_with_a_run(tmp_path / "first", repeat=0)  # a driver needs no upgrade
    shutil.move(tmp_path / "first", folder)
    before = Study.open(folder).runs
    with Process([*TRUESHIFT, "ui", folder, "--port", free_port()], tmp_path / "log") as ui:
        address = ui.until(lambda: re.search(r"MLflow UI: (\S+)/#/experiments/\d+/runs", ui.output))[1]
        browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        run = json.load(browser.open(f"{address}/ajax-api/2.0/mlflow/runs/get?run_id={run_id}"))["run"]
        assert run["info"]["run_name"] == "cross_subject c0 screening"
        record = json.load(browser.open(f"{address}/get-artifact?run_uuid={run_id}&path=record.json"))
        assert record["run_key"] == "c0-cross_subject-None"
        ui.popen.terminate()
        assert "the store is upgraded" in ui.ends_with(130)
        assert ui.family() == []
    assert len(list(folder.glob("mlflow.db.*.backup"))) == 1
    assert Study.open(folder).runs.equals(before)


def test_a_store_of_a_newer_mlflow_is_left_alone(tmp_path, cli):
    study_with_a_run(tmp_path)
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'future'")
    before = (tmp_path / "mlflow.db").read_bytes()
    code, _, message = cli("ui", tmp_path, "--port", 0)
    assert (code, "made by a newer MLflow" in message) == (2, True)
    assert (tmp_path / "mlflow.db").read_bytes() == before


def test_a_taken_port_is_refused(tmp_path, cli):
    study_with_a_run(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        code, _, message = cli("ui", tmp_path, "--port", taken.getsockname()[1])
    assert (code, "which is taken" in message) == (2, True)
