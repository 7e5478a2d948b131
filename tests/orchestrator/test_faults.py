"""Things die. Afterwards the same command finishes the study, with every planned run there exactly once."""

import os
import re
import shutil
import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress

import psutil
import pytest
from drivers import Rig, namespace, until
from uv import find_uv_bin as uv_path

from trueshift.analysis import Study
from trueshift.analysis.store import format as fmt
from trueshift.orchestrator import RunsLost, run_study
from trueshift.orchestrator.cluster.resources import allowed_cpus

pytestmark = pytest.mark.slow


def held(rig, driver, epochs):
    """Until one worker stands at the start of that epoch, and its run is shown."""
    rig.hold(epochs)
    driver.until(lambda: len(rig.epochs()) >= epochs and rig.runs("RUNNING"))


def test_a_study_outlives_its_drivers_and_a_worker(tmp_path, cli):
    with Rig(tmp_path, "cluster.cpus=1", "cluster.checkpoint_seconds=0") as rig:
        rig.hold(3)
        first = rig.start()
        held(rig, first, 3)
        (run,) = rig.runs("RUNNING")

        def curve():
            return list(Study.open(rig.study).curves(run.run_id).index)

        first.until(lambda: curve() == [1, 2])
        code, _, message = cli("run", *rig.words)
        assert code == 2
        assert f"already has a driver: process {first.pid} on" in message

        rig.hold(5)
        first.until(lambda: len(rig.epochs()) == 5 and curve() == [1, 2, 3, 4])
        os.kill(rig.epochs()[-1]["pid"], signal.SIGKILL)
        held(rig, first, 16)  # the two screening runs are done, and a repeat is at its third epoch
        assert [rig.times_trained(run, epoch) for epoch in range(1, 7)] == [1, 1, 1, 1, 2, 1]
        assert "a trial was lost; trying again with the same seeds" in first.output

        (cut,) = first.until(lambda: rig.runs("RUNNING"))
        first.until(lambda: len(Study.open(rig.study).curves(cut.run_id)) == 2)
        finished = rig.finished()
        rig.kill(first)

        for epochs, stop in ((23, signal.SIGINT), (31, signal.SIGTERM)):
            rig.hold(epochs)
            driver = rig.start()
            held(rig, driver, epochs)
            # A terminal sends Ctrl-C to the whole group.
            os.killpg(driver.pid, stop) if stop == signal.SIGINT else driver.popen.send_signal(stop)
            assert "Traceback" not in driver.ends_with(130, seconds=60)
            assert driver.family() == []
            assert rig.runs("RUNNING") == []
            finished += rig.finished()

        rig.hold(None)
        rig.start().ends_with(0)
        rig.assert_whole(finished)
        assert rig.times_trained(cut, 1) == 1
        assert not list(rig.study.rglob(fmt.CHECKPOINT))
        for resumed in (run, cut):
            assert list(Study.open(rig.study).curves(resumed.run_id).index) == [1, 2, 3, 4, 5, 6]
            code, shown, _ = cli("replay", rig.study, resumed.run_id)
            assert code == 0
            assert "weights            identical" in shown
        until(lambda: not first.family(), 120)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_while_ray_starts_leaves_no_process(tmp_path, stop):
    def agent_is_up():
        with suppress(psutil.Error):
            return any("agent" in " ".join(process.cmdline()[:3]).lower() for process in driver.family())

    with Rig(tmp_path) as rig:
        rig.hold(1)
        driver = rig.start()
        driver.until(agent_is_up)
        driver.popen.send_signal(stop)
        assert "Traceback" not in driver.ends_with(130, seconds=60)
        until(lambda: not driver.family(), 20)  # left to themselves, Ray's agents stay for a minute


def test_a_full_disk_stops_the_study_and_leaves_its_store(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    with (
        namespace(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk]) as inside,
        Rig(tmp_path, "cluster.cpus=1", "model.ballast=500000") as rig,  # 2 MB of weights
    ):
        message = rig.start(f"study={disk / 'study'}", prefix=inside).ends_with(1)
        assert "error: The disk is full" in message
        assert "Traceback" not in message
        subprocess.run([*inside, shutil.which("cp"), "-r", disk / "study", rig.study], check=True)
        finished = rig.finished()
        assert 0 < len(finished) < 6
        assert Study.open(rig.study).verify().ok
        uv = [uv_path(), "run", "--offline", "--no-project", "--python", sys.executable]
        rig.start(prefix=uv, env={"ROCR_VISIBLE_DEVICES": "3"}).ends_with(0)  # either stops a stock Ray
        rig.assert_whole(finished)


def test_a_killed_raylet_is_named_as_such(tmp_path):
    with Rig(tmp_path, "cluster.cpus=1") as rig:
        rig.hold(3)
        driver = rig.start()
        held(rig, driver, 3)
        next(process for process in driver.family() if process.name() == "raylet").kill()
        message = driver.ends_with(1)
        assert "error: Ray's raylet on this machine has died" in message
        assert "Traceback" not in message and ".cc:" not in message
        assert rig.runs("RUNNING") == []


def test_runs_that_lack_memory_get_more_or_are_recorded(tmp_path, cluster):
    if allowed_cpus() < 2:
        pytest.skip("with one core no run shares its device")
    rig = Rig(tmp_path, "search.space.model.fault=[large,huge]", "protocol.repeats=1")
    study = run_study(rig.words[0], rig.words[1:])
    outcomes = Counter((run.params["model.fault"], run.status) for run in rig.runs())
    assert outcomes == {("large", "FINISHED"): 3 + 1, ("huge", "FAILED"): 3}
    for run in rig.runs("FAILED"):
        assert run.tags["outcome"] == "out_of_memory"
        assert rig.times_trained(run) == 2
    assert [stage.n for stage in study.verdict().stages] == [1]


def test_a_run_that_kills_its_worker_is_tried_a_bounded_number_of_times(tmp_path, cluster):
    rig = Rig(tmp_path, "search.space.model.fault=[none,dies]", "cluster.retries=1")
    with pytest.raises(RunsLost, match=r"3 runs were lost \(Its worker died"):
        run_study(rig.words[0], rig.words[1:])
    assert [(run.tags["outcome"], rig.times_trained(run)) for run in rig.runs("FAILED")] == [("lost", 2)] * 3
    assert len(rig.runs("FINISHED")) == 3
    assert rig.runs("RUNNING") == []
    verdict = Study.open(rig.study).verdict()  # what survived is not chosen over what was lost
    assert (verdict.candidate, [stage.n for stage in verdict.stages]) == (None, [0])


def test_a_model_that_leaks_memory_gets_a_fresh_worker(tmp_path, cluster):
    rig = Rig(tmp_path, "model.fault=leaks", "protocol.repeats=1", "cluster.cpus=1")
    run_study(rig.words[0], rig.words[1:])
    rig.assert_whole(planned=3)
    assert len({entry["pid"] for entry in rig.epochs()}) == 3


def test_a_run_that_hangs_is_named_and_ended(tmp_path, cluster, cli):
    rig = Rig(tmp_path, "model.fault=hangs", "protocol.repeats=0", "cluster.run_seconds=5")
    code, _, message = cli("run", *rig.words)
    assert code == 1 and "2 runs were lost (stuck at" in message
    assert re.search(
        r"cross_subject .+ screening has finished no epoch for 2.5 s. It is at \S+, line", message
    )
    assert [run.tags["outcome"] for run in rig.runs()] == ["lost"] * 2
