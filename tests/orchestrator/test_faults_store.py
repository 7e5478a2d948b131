"""The writing of a study's own store: what MLflow makes of it, and a stop at any line of a write."""

import itertools
import math
import os
import signal
import sqlite3
import sys
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest
import stores
from drivers import Process, namespace

from trueshift.analysis import Study
from trueshift.analysis.store.declaration import RunRecord
from trueshift.orchestrator.tracking import writer as writer_module
from trueshift.orchestrator.tracking.change import Change
from trueshift.orchestrator.tracking.delivery import Delivery, ticket
from trueshift.orchestrator.tracking.place import writing

TRACKING = str(Path(writer_module.__file__).parent)


def record(key):
    names = dict.fromkeys(("config_hash", "stage", "data", "split"), "x")
    return RunRecord(run_key=key, role="screening", declaration=1, hyperparameters={"a": 1}, **names)


def train(writer, key):
    writer.start(record(key))
    writer.add_points(key, [("train_loss", 1.0, 1)])
    writer.finish(record(key), {"epochs": 1}, {"heldout": stores.scoring(0.9)}, {"weights": b"w"})


def test_our_rows_are_those_of_mlflows_client(tmp_path):
    with writing(tmp_path) as writer:
        delivery = Delivery(stores.client_of(tmp_path), writer.study.source.experiment_id)
        for run, apply in (("ours", writer.store.apply), (ticket(1000, "k"), delivery.send)):
            apply(Change(run, 1000, "k", "né", params={"a": "1"}, tags={"t": "x"}, status="RUNNING"))
            apply(Change(run, 2000, points=[("loss", 0.5, 1), ("loss", math.nan, 2), ("lr", 0.1, 2)]))
            for _ in range(2):
                apply(Change(run, 3000, points=[("lr", 0.2, 1), ("f1", 0.3, 0)], params={"a": "1"}))
            apply(Change(run, 4000, files={"d/f": b"1"}, tags={"t": "y"}, status="FINISHED"))
        (theirs,) = delivery.ids.values()
        assert [item.path for item in stores.client_of(tmp_path).list_artifacts("ours", "d")] == ["d/f"]
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as connection:
        names = [name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type='table'")]
        rows = [repr((name, row)) for name in names for row in connection.execute(f'SELECT * FROM "{name}"')]
    ours = sorted(row.replace("ours", theirs) for row in rows if "'ours'" in row)
    assert len(ours) > 10
    assert ours == sorted(row for row in rows if theirs in row)


def test_a_run_that_was_never_shown_as_running_has_its_duration(tmp_path):
    with writing(tmp_path) as writer:
        info = (
            stores.client_of(tmp_path)
            .get_run(writer.finish(record("k"), {"train_seconds": 0.4}, {}, {}))
            .info
        )
    assert info.end_time - info.start_time == 400


@contextmanager
def stopping_at(line, stop):
    """Calls `stop` before the so-manieth line that the tracking package runs."""
    counter = itertools.count()

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(TRACKING) or frame.f_code.co_name.startswith("<"):
            return None
        if event == "line" and next(counter) == line:
            stop()
        return trace

    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(None)


def interrupted(folder, key, line):
    with suppress(KeyboardInterrupt):
        with writing(folder) as writer, stopping_at(line, lambda: signal.default_int_handler(2, None)):
            train(writer, key)
        return False
    assert all(run.status != "RUNNING" for run in Study.open(folder).snapshot().stored)
    return True


def killed(folder, key, line):
    if (child := os.fork()) == 0:
        try:
            with writing(folder) as writer, stopping_at(line, lambda: os.kill(os.getpid(), signal.SIGKILL)):
                train(writer, key)
        finally:
            os._exit(0)
    return os.waitpid(child, 0)[1] != 0


@pytest.mark.slow
@pytest.mark.parametrize("stopped", [interrupted, killed])
def test_a_stop_at_any_line_leaves_a_whole_run_or_none(tmp_path, stopped):
    with writing(tmp_path):
        empty = (tmp_path / "mlflow.db").read_bytes()
    whole = []
    for line in itertools.count():
        (tmp_path / "mlflow.db").write_bytes(empty)
        if not stopped(tmp_path, "k", line):
            break
        whole.append("k" in Study.open(tmp_path).snapshot().trainings)
        with writing(tmp_path) as writer:
            if not whole[-1]:
                train(writer, "k")
        snapshot = Study.open(tmp_path).snapshot()
        (run,) = snapshot.stored
        assert (run.status, run.params) == ("FINISHED", {"a": "1"})
        assert (
            run.metrics["precision_present"]
            == snapshot.scoring(run.run_id, "heldout").measures()["precision_present"]
        )
    assert whole == sorted(whole)  # once whole, always whole
    assert set(whole) == {False, True}


@pytest.mark.slow
def test_a_database_that_cannot_grow_says_so_and_still_opens(tmp_path):
    script = """
import pathlib, sys
from trueshift.analysis import Study
from trueshift.orchestrator.errors import RunsLost
from trueshift.orchestrator.tracking.change import Change
from trueshift.orchestrator.tracking.place import writing
folder, done = pathlib.Path(sys.argv[1]), 0
try:
    with writing(folder) as writer:
        while True:
            points = [("loss", 1.0, step) for step in range(1000)]
            writer.store.apply(Change(f"r{done}", 1, name="run", points=points, status="FINISHED"))
            done += 1
except RunsLost as error:
    print(error)
assert len(Study.open(folder).snapshot().stored) == done > 0
"""
    disk = tmp_path / "disk"
    disk.mkdir()
    with (
        namespace(["mount", "-t", "tmpfs", "-o", "size=3m", "tmpfs", disk]) as inside,
        Process([*inside, sys.executable, "-c", script, disk], tmp_path / "log") as filler,
    ):
        assert "The disk is full" in filler.ends_with(0)
