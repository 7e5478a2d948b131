"""What a command writes is whole or absent, and what it prints as JSON is JSON."""

import gzip
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib.metadata import version

import numpy as np
import pytest
import stores
from drivers import namespace
from recordings import tiny, walks

from trueshift.analysis.writing import staged, write_output
from trueshift.orchestrator import RunsLost, run_study
from trueshift.orchestrator.cli import main
from trueshift.orchestrator.planning import Outline
from trueshift.orchestrator.shipping import export
from trueshift.orchestrator.tracking import database, writing

ONE_STAGE = ("protocol.repeats=1", "protocol.axes=[subject]")
LOUD = """
import ctypes, os
from sklearn.naive_bayes import GaussianNB

os.write(1, b"imported\\n")

class Loud(GaussianNB):
    def fit(self, rows, labels):
        os.write(1, b"fitting\\n")
        ctypes.CDLL(None).printf(b"buffered in C")
        return super().fit(rows, labels)
"""
ON_A_FULL_DISK = """
import json, os, sys
from trueshift.orchestrator.cli import main

for words in json.loads(sys.argv[1]):
    print(main(words), os.listdir("full"))
"""


def test_json_stays_json_when_a_model_writes_to_descriptor_1(tmp_path, monkeypatch, capfd):
    (tmp_path / "loud.py").write_text(LOUD)
    monkeypatch.chdir(tmp_path)
    overrides = tiny(tmp_path, walks(devices=1), "model._target_=loud.Loud", *ONE_STAGE)
    assert main(["run", "--json", *overrides]) == 0
    out, messages = capfd.readouterr()
    assert json.loads(out)["status"] == "provisional"
    assert all(text in messages for text in ("imported", "fitting", "buffered in C"))


def test_the_next_write_clears_what_a_killed_one_left_and_no_more(tmp_path):
    if (child := os.fork()) == 0:
        with staged(tmp_path / "model") as partial:
            partial.mkdir()
            os._exit(0)
    os.waitpid(child, 0)
    (left,) = tmp_path.iterdir()
    with staged(tmp_path / "other") as living:
        living.mkdir()
        write_output(tmp_path / "a.csv", b"a")
        assert not left.exists()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "other"]


def test_a_run_that_the_store_refuses_is_not_skipped(tmp_path):
    with writing(tmp_path):
        pass
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as connection:
        connection.execute("ALTER TABLE runs ADD COLUMN owner TEXT CHECK (owner IS NOT NULL)")
    with pytest.raises(RunsLost, match=r"refuses a write.*owner"), writing(tmp_path) as writer:
        stores.add_run(writer, stores.scoring(0.9))


@pytest.mark.slow
def test_a_full_disk_gives_one_message_and_leaves_nothing(tmp_path):
    run_study(overrides=tiny(tmp_path, walks(length=200, noise=3), "model=naive_bayes", *ONE_STAGE))
    export(tmp_path / "study", tmp_path / "model", allow_failed=True)
    (full := tmp_path / "full").mkdir()
    commands = [
        ["export", "study", "full/model", "--allow-failed"],
        ["report", "study", "--out", "full/report.html"],
        ["predict", "model", "walks.parquet", "-o", "full/new.csv"],
        ["predict", "model", "walks.parquet", "-o", "full/new.parquet"],
    ]
    mount = ["mount", "-t", "tmpfs", "-o", "size=8k", "tmpfs", full]
    with namespace(mount) as within:
        command = [*within, "env", "-C", tmp_path, sys.executable, "-c", ON_A_FULL_DISK, json.dumps(commands)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.stdout.splitlines() == ["1 []"] * 4, done.stderr
    errors = [line for line in done.stderr.splitlines() if line.startswith("error: ")]
    for name, error in zip(("model", "report.html", "new.csv", "new.parquet"), errors, strict=True):
        assert error.endswith(f"full/{name}: No space left on device.")
    assert "Traceback" not in done.stderr


def test_a_lack_of_memory_is_a_message(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(Outline, "of", lambda *_: np.empty(2**58))
    code, _, error = cli("plan", *tiny(tmp_path))
    assert code == 1 and "memory ran out (Unable to allocate 2.00 EiB" in error


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage", [lambda kept: kept[:100], lambda kept: b"", lambda kept: kept[:-9] + b"x" * 9]
)
def test_a_damaged_empty_store_in_the_cache_is_made_again(tmp_path, monkeypatch, damage):
    whole = gzip.compress(database._empty_store())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    kept = tmp_path / "trueshift" / f"empty-store-3-mlflow-{version('mlflow-skinny')}.gz"
    kept.parent.mkdir()
    kept.write_bytes(damage(whole))
    made = database._empty_store.__wrapped__()
    assert made.startswith(b"SQLite format 3") and gzip.decompress(kept.read_bytes()) == made
    assert database._empty_store.__wrapped__() == made


def test_a_new_store_names_no_folder_but_its_own(tmp_path):
    database.create(tmp_path, "walks")
    assert b"mlruns" not in (tmp_path / "mlflow.db").read_bytes()
