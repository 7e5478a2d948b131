"""Two FUSE mounts of one folder stand for two machines: neither sees the other's locks."""

import errno
import fcntl
import os
import shutil
import signal
import subprocess
from contextlib import ExitStack

import pytest
import stores
from drivers import needs
from recordings import tiny

from trueshift.analysis import Study
from trueshift.analysis.store import on_shared_disk
from trueshift.orchestrator import ConfigError, RunsLost
from trueshift.orchestrator.tracking import lease, shared_disk
from trueshift.orchestrator.tracking.place import writing

pytestmark = pytest.mark.slow


@pytest.fixture
def mounts(tmp_path):
    needs("bindfs")
    (tmp_path / "disk").mkdir()
    with ExitStack() as stack:
        for name in "ab":
            (tmp_path / name).mkdir()
            fresh = "attr_timeout=0,entry_timeout=0,negative_timeout=0"
            if subprocess.run(["bindfs", "-o", fresh, tmp_path / "disk", tmp_path / name]).returncode:
                pytest.skip("this user may not mount FUSE")
            stack.callback(subprocess.run, ["umount", "--lazy", tmp_path / name])
        assert [on_shared_disk(tmp_path / name) for name in "ab"] == [True, True]
        yield tmp_path / "a" / "study", tmp_path / "b" / "study"


def statuses(folder):
    return sorted(run.status for run in Study.open(folder).snapshot().stored)


def test_the_other_machine_reads_whole_moments_and_cannot_drive(mounts):
    here, there = mounts
    with writing(here) as writer:
        with pytest.raises(ConfigError, match="already has a driver"), writing(there):
            pass
        for repeat in range(3):
            with (there.parents[1] / "disk/study/mlflow.db").open("rb") as file:
                before = file.read()
                stores.add_run(writer, stores.scoring(0.9), repeat=repeat)
                assert len(writer.study.snapshot().stored) == len(statuses(there)) == repeat + 1
                assert os.pread(file.fileno(), 2 * len(before), 0) == before  # never written in place
    assert Study.open(there).verify().ok and not (there / "outbox").exists()


@pytest.mark.parametrize("moved", [False, True])
def test_a_killed_driver_loses_no_run_that_it_had_not_published(mounts, tmp_path, monkeypatch, moved):
    here, there = mounts
    monkeypatch.setattr(shared_disk, "_SECONDS", 3600)
    with writing(here):
        pass
    if (child := os.fork()) == 0:
        try:
            with writing(here) as writer:
                stores.add_run(writer, stores.scoring(0.9), repeat=0)
                writer.start(stores.record(repeat=1))
                os.kill(os.getpid(), signal.SIGKILL)
        finally:
            os._exit(0)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    assert statuses(there) == []
    folder = shutil.copytree(there, tmp_path / "own disk") if moved else there
    with writing(folder):
        assert statuses(folder) == ["FINISHED", "KILLED"]
    assert Study.open(folder).verify().ok


def test_a_driver_that_was_replaced_publishes_no_more(mounts, monkeypatch):
    here, there = mounts
    monkeypatch.setattr(lease, "BEAT_SECONDS", 3600)
    with pytest.raises(RunsLost, match="took over"), writing(here) as writer:
        (there / lease.LEASE).write_text('{"id": "other", "driver": "process 1 on elsewhere"}')
        monkeypatch.setattr(lease, "BEAT_SECONDS", 0)
        stores.add_run(writer, stores.scoring(0.9))
    assert statuses(there) == []


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_study_runs_where_flock_is_missing(mounts, tmp_path, monkeypatch, cli, code):
    flock = fcntl.flock

    def missing(file, operation):
        if os.fstat(file if isinstance(file, int) else file.fileno()).st_dev != tmp_path.stat().st_dev:
            raise OSError(code, os.strerror(code))
        flock(file, operation)

    monkeypatch.setattr(fcntl, "flock", missing)
    here, there = mounts
    done, _, message = cli("run", *tiny(tmp_path), "protocol.axes=[subject]", f"study={here}")
    assert done == 0, message
    verdict = Study.open(there).verdict()
    assert verdict.stages[0].n == 3 and "undelivered" not in {one.code for one in verdict.findings}
