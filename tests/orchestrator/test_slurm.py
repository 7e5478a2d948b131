"""The batch script, and a real Slurm of two nodes in the test's own namespaces."""

import getpass
import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from commands import starts, write_study
from drivers import FAR, NEAR, TRUESHIFT, Process, Rig, needs, two_machines, until

from trueshift.analysis import Study
from trueshift.orchestrator import ConfigError
from trueshift.orchestrator.cluster.slurm.batch import batch_script
from trueshift.orchestrator.config.sections import SlurmSpec

AWKWARD = """it's 100% "José" $(touch x) #1"""
CONFIG = """
ClusterName=test
SlurmctldHost={host}({near})
SlurmUser={user}
AuthInfo=socket={folder}/munge,cred_expire=10
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2,batch_sched_delay=0
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
MpiDefault=none
MailProg=/bin/true
MessageTimeout=60
NodeName=near NodeHostname=near NodeAddr={near} CPUs=1
NodeName=far NodeHostname=far NodeAddr={far} CPUs=1
PartitionName=all Nodes=ALL Default=YES
"""


def test_a_users_words_reach_the_job_as_they_are(tmp_path, monkeypatch):
    (tmp_path / AWKWARD).mkdir()
    monkeypatch.chdir(tmp_path / AWKWARD)
    echo = tmp_path / "echo"
    echo.write_text('#!/bin/sh\nshift 3\nprintf "%s\\0" "$PWD" "$@"\n')
    echo.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(echo))
    words = [f"study={AWKWARD}", "data.channels=[a*,`b`]", "data.path=two\n#SBATCH lines"]
    script = batch_script(SlurmSpec(), tmp_path / "slurm", ["run", *words])
    shown = subprocess.run(["bash"], input=script, capture_output=True, text=True, check=True).stdout
    assert shown.split("\0")[:-1] == [str(Path.cwd()), "run", *words]


@pytest.mark.parametrize("given", [{"partition": "a\nrm x"}, {"account": "a\rb"}])
def test_a_line_break_does_not_get_into_the_header(tmp_path, given):
    with pytest.raises(ConfigError, match="line break"):
        batch_script(SlurmSpec(**given), tmp_path, [])


@pytest.mark.parametrize(
    ("given", "memory"),
    [
        ({}, ["--mem=0"]),
        ({"memory": "8G"}, ["--mem=8G"]),
        ({"options": ("--mem-per-gpu=4G",)}, ["--mem-per-gpu=4G"]),
        ({"cpus_per_node": 4}, []),
    ],
)
def test_a_whole_machine_comes_with_all_its_memory(tmp_path, given, memory):
    words = batch_script(SlurmSpec(**given), tmp_path, []).split()
    assert [word for word in words if word.startswith("--mem")] == memory


def test_without_sbatch_nothing_is_made(tmp_path, cli, monkeypatch):
    rig = Rig(tmp_path, "cluster=slurm")
    monkeypatch.setenv("PATH", str(tmp_path))
    code, _, message = cli("run", *rig.words)
    assert (code, "there is no sbatch here" in message, rig.study.exists()) == (2, True, False)
    code, shown, _ = cli(
        "run", *rig.words, "cluster.slurm.submit=false", "cluster.slurm.time=12:30", "--json"
    )
    assert code == 0
    assert "#SBATCH --time=12:30\n" in Path(json.loads(shown)["script"]).read_text()


@pytest.fixture
def slurm():
    needs("slurmctld", "slurmd", "sbatch", "munged")
    if os.geteuid():
        pytest.skip("slurmd needs root")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        near, far = stack.enter_context(two_machines())
        names = {"host": socket.gethostname().partition(".")[0], "user": getpass.getuser()}
        (folder / "slurm.conf").write_text(CONFIG.format(folder=folder, near=NEAR, far=FAR, **names))
        (folder / "key").touch(0o600)
        (folder / "key").write_bytes(os.urandom(128))
        variables = {"SLURM_CONF": str(folder / "slurm.conf")}

        def start(name, *command):
            return stack.enter_context(Process(command, folder / f"{name}.log", variables))

        def ask(*command):
            done = subprocess.run(
                [*near, *command], env=os.environ | variables, capture_output=True, text=True
            )
            return done.stdout.strip()

        files = [f"--{name}-file={folder / name}" for name in ("key", "pid", "seed")]
        start("munge", "munged", "-F", f"--socket={folder}/munge", *files).until((folder / "munge").exists)
        controller = start("controller", *near, "slurmctld", "-D")
        for name, inside in (("near", near), ("far", far)):
            start(name, *inside, "slurmd", "-D", "-N", name)
        controller.until(lambda: ask("sinfo", "-h", "-o", "%D %t") == "2 idle")
        yield near, variables, ask


@pytest.mark.slow
def test_a_job_spans_its_nodes_and_goes_on_after_its_time_limit(tmp_path, slurm):
    inside, variables, ask = slurm
    keys = ["nodes=2", "time=120", "warning_seconds=3000", "options=[--comment=a b]"]
    with Rig(tmp_path, "cluster=slurm", *(f"cluster.slurm.{key}" for key in keys)) as rig:
        rig.study = rig.work / AWKWARD
        rig.hold(1)
        # As from inside another job, with defaults for sbatch, on a machine whose GPUs Slurm names.
        around = {"SLURM_MEM_PER_CPU": "7", "SLURM_RESTART_COUNT": "99", "SRUN_CPUS_PER_TASK": "9"}
        around |= {"SBATCH_JOB_NAME": "theirs", "SBATCH_TIMELIMIT": "1", "ROCR_VISIBLE_DEVICES": "2"}
        submitter = rig.start(f"study={rig.study}", "--json", prefix=inside, env=variables | around)
        submitted = json.loads("{" + submitter.ends_with(0).partition("{")[2])  # its log has stderr too
        job, log = submitted["job"], Path(submitted["log"])
        assert ask("squeue", "-h", "-o", "%j|%k|%l") == f"trueshift-{AWKWARD}|a b|2:00:00"

        def reached(condition):
            def check():
                state, answer = ask("squeue", "-h", "-t", "all", "-o", "%T"), condition()
                assert answer or state not in ("FAILED", "COMPLETED"), log.read_text()
                return answer

            until(check)

        reached(lambda: len({entry["node"] for entry in rig.epochs()}) == 2)
        raylets = [process for process in submitter.family() if process.name() == "raylet"]
        (token,) = {raylet.environ()["RAY_AUTH_TOKEN"] for raylet in raylets}
        assert [raylet.environ()["RAY_AUTH_MODE"] for raylet in raylets] == ["token"] * 3
        assert not any(token in word for process in submitter.family() for word in process.cmdline())
        assert not any(
            around[name] == raylet.environ().get(name) for raylet in raylets for name in list(around)[:3]
        )
        rig.hold(16)
        reached(lambda: len(rig.epochs()) >= 16 and rig.runs("RUNNING"))

        ask("scontrol", "update", f"JobId={job}", "TimeLimit=50")  # so that the warning is due
        reached(lambda: "Restarts=1" in ask("scontrol", "show", "job", job))
        assert rig.runs("RUNNING") == []
        finished = rig.finished()
        assert len(finished) >= 2
        ask("scontrol", "update", f"JobId={job}", "TimeLimit=120")
        rig.hold(None)
        reached(lambda: ask("squeue", "-h", "-t", "all", "-o", "%T") == "COMPLETED")

        rig.assert_whole(finished)
        assert "The job goes back into the queue" in log.read_text()
        assert "Verdict: PROVISIONAL" in log.read_text() or "Verdict: FAIL" in log.read_text()
        assert not any(token.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
        until(lambda: not submitter.family(), 60)


@pytest.mark.slow
def test_a_command_trains_on_each_node_of_a_job(tmp_path, slurm):
    inside, variables, ask = slurm
    together = 'while len(open("starts").readlines()) < 2: time.sleep(0.1)'
    config, _ = write_study(tmp_path, begin=together)
    command = [*inside, *TRUESHIFT, "run", config, "cluster=slurm", "cluster.slurm.nodes=2"]
    with Process(command, tmp_path / "log", variables) as submitter:
        submitter.ends_with(0)
        until(lambda: ask("squeue", "-h", "-t", "all", "-o", "%T") in ("COMPLETED", "FAILED"))
    verdict = Study.open(tmp_path / "study").verdict()
    assert (verdict.stages[0].n, verdict.blocked) == (2, False)
    given = [start["env"] for start in starts(tmp_path)]
    assert {own["SLURMD_NODENAME"] for own in given} == {"near", "far"}
    assert {own["HOME"] for own in given} == {os.environ["HOME"]}
    assert not any("SLURM_NTASKS" in own for own in given)  # Lightning would wait for the other task
