"""Real drivers in processes of their own, a model that misbehaves on request, and what must hold after."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from recordings import tiny

from trueshift.analysis import Study
from trueshift.analysis.store import format as fmt
from trueshift.trainers.randomness import epoch_seed

TRUESHIFT = [sys.executable, "-c", "import sys, trueshift.orchestrator.cli as cli; sys.exit(cli.main())"]
PLANNED = 6  # two screening runs and four repeats

MODEL = '''
import json, os, pathlib, signal, time
import torch

class Net(torch.nn.Module):
    """In a worker it logs each epoch in `control`, and waits while `hold` there names fewer epochs."""

    def __init__(self, channels, classes, control, fault="none", ballast=1):
        super().__init__()
        self.drop, self.linear = torch.nn.Dropout(0.2), torch.nn.Linear(channels, classes)
        self.register_buffer("ballast", torch.zeros(ballast))
        self.control, self.fault = pathlib.Path(control), fault

    def forward(self, windows):
        return self.linear(self.drop(windows).mean(1))

    def train(self, mode=True):
        if mode and "RAY_RAYLET_PID" in os.environ:
            self.begin_epoch()
        return super().train(mode)

    def begin_epoch(self):
        import ray

        context, log = ray.get_runtime_context(), self.control / "epochs"
        cores = sum(size for kind, size in context.get_assigned_resources().items() if kind == "CPU")
        entry = {"seed": torch.initial_seed(), "pid": os.getpid(), "home": os.environ["HOME"]}
        entry |= {"gpus": ray.get_gpu_ids(), "node": context.get_node_id()}
        entry["sees_data"] = (self.control.parent / "work" / "walks.parquet").exists()
        with log.open("a") as file:
            file.write(json.dumps(entry) + "\\n")
        if self.fault == "dies":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.fault == "huge" or (self.fault == "large" and cores < ray.cluster_resources()["CPU"]):
            torch.empty(2**60, dtype=torch.uint8)
        if self.fault == "leaks":  # a process has room for eight epochs, which is one run and a bit
            torch.leaked = getattr(torch, "leaked", 0) + 1
            torch.empty(2**60 if torch.leaked > 8 else 1, dtype=torch.uint8)
        while self.fault == "hangs" or self.held(log.read_text().count("\\n")):
            time.sleep(0.05)

    def held(self, epochs):
        try:
            return epochs >= int((self.control / "hold").read_text() or 0)
        except FileNotFoundError:
            return False
'''


class Rig:
    """A study of PLANNED runs with six epochs each. Its files are in `work`, apart from `control`."""

    def __init__(self, folder, *more):
        self.control, self.work = folder / "control", folder / "work"
        self.control.mkdir()
        self.work.mkdir()
        self.study, self.drivers = self.work / "study", []
        (self.work / "unruly.py").write_text(MODEL)
        config = self.work / "study.yaml"
        config.write_text(json.dumps({"model": {"_target_": "unruly.Net", "control": str(self.control)}}))
        fixed = [
            "protocol.axes=[subject]",
            "protocol.repeats=4",
            "protocol.stop_early=false",
            "cluster=local",
        ]
        self.words = [str(config), *tiny(self.work, None, *fixed, *more)]

    def start(self, *more, prefix=(), env=None, command=(*TRUESHIFT, "run")):
        log = self.control / f"driver{len(self.drivers)}.log"
        self.drivers.append(Process([*prefix, *command, *self.words, *more], log, env))
        return self.drivers[-1]

    def hold(self, epochs):
        """Workers stop once so many epochs have begun in all; with None they go on."""
        if epochs is None:
            (self.control / "hold").unlink(missing_ok=True)
        else:
            (self.control / "hold").write_text(str(epochs))

    def epochs(self):
        log = self.control / "epochs"
        return [json.loads(line) for line in log.read_text().split("\n")[:-1]] if log.exists() else []

    def runs(self, status=None):
        if not any((self.study / name).exists() for name in (fmt.DATABASE, fmt.POINTER)):
            return []
        stored = Study.open(self.study).snapshot().stored
        return [run for run in stored if run.tags[fmt.KIND] == fmt.TRAINING and status in (None, run.status)]

    def times_trained(self, run, epoch=1):
        return sum(entry["seed"] == epoch_seed(int(run.tags["seed"]), epoch) for entry in self.epochs())

    def assert_whole(self, finished_before=(), planned=PLANNED):
        """Every planned run stands once, none is RUNNING, and none that had finished was trained again."""
        runs = self.runs()
        assert Counter(run.status for run in runs) == {"FINISHED": planned}
        assert len({run.tags["run_key"] for run in runs}) == planned
        for run, times in finished_before:
            assert run in runs
            assert self.times_trained(run, 6) == times
        assert Study.open(self.study).verify().ok

    def kill(self, driver):
        """Waits only for its workers to notice. Ray's agents take a minute, in which a test can go on."""
        driver.popen.kill()
        driver.popen.wait()
        workers = {entry["pid"] for entry in self.epochs()}
        until(lambda: not any(process.pid in workers for process in driver.family()), 120)

    def finished(self):
        return [(run, self.times_trained(run, 6)) for run in self.runs("FINISHED")]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for driver in self.drivers:
            driver.end()


class Process:
    """In a session of its own, with a mark in its environment by which all that it starts is found."""

    def __init__(self, command, log, env=None):
        self.log, self.mark = Path(log), os.urandom(8).hex()
        variables = os.environ | {"TRUESHIFT_TEST_MARK": self.mark, "SPT_NOENV": "1"} | (env or {})
        with self.log.open("a") as file:
            self.popen = subprocess.Popen(
                [str(word) for word in command],
                env=variables,
                cwd=self.log.parent,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
                # Tests that run in a shell's background would hand down that Ctrl-C is ignored.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        self.pid = self.popen.pid

    @property
    def output(self):
        return self.log.read_text()

    def until(self, condition, seconds=600):
        def check():
            ended, answer = self.popen.poll() is not None, condition()
            assert answer or not ended, f"It ended early:\n{self.output[-3000:]}"
            return answer

        return until(check, seconds)

    def ends_with(self, code, seconds=600):
        assert self.popen.wait(seconds) == code, self.output[-3000:]
        return self.output

    def family(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("TRUESHIFT_TEST_MARK") == self.mark:
                    found.append(process)
        return found

    def end(self):
        self.popen.kill()
        for process in self.family():
            with suppress(psutil.Error):
                process.kill()
        self.popen.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.end()


def until(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < deadline, "The awaited state never came."
        time.sleep(0.2)
    return answer


def needs(*programs):
    if missing := [name for name in programs if shutil.which(name) is None]:
        pytest.skip(f"{', '.join(missing)} is not installed; .ci/services installs it")


@contextmanager
def namespace(*setup, within=(), network=True):
    """Private mounts, and a network with only loopback. Gives the prefix that runs a command in them.

    Each of `setup` is a command that runs there first. `within` is the prefix of an outer namespace.
    Without `network`, it has the machine's own.
    """
    needs("unshare", "nsenter", "ip")
    root = os.geteuid() == 0
    kinds = ["-m", "-n"] if network else ["-m"]
    command = [*within, "unshare", *kinds, *["-r"] * (not root and not within)]
    command += ["sh", "-c", "echo ready && exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this user may not make namespaces")
        prefix = ["nsenter", "-t", str(holder.pid), *kinds] + ["-U", "--preserve-credentials"] * (not root)
        for words in (*[["ip", "link", "set", "lo", "up"]] * network, *setup):
            subprocess.run([*prefix, *map(str, words)], check=True)
        yield prefix


NEAR, FAR = "192.0.2.1", "192.0.2.2"


@contextmanager
def two_machines(*far_setup):
    """Two namespaces with a cable between them, and no way out. Gives their prefixes."""
    with namespace() as near, namespace(*far_setup, within=near) as far:
        cable = ["ip", "link", "add", "wire", "type", "veth", "peer", "name", "wire", "netns", far[2]]
        if subprocess.run([*near, *cable], check=False).returncode:
            pytest.skip("this kernel cannot join two network namespaces")
        for inside, address in ((near, NEAR), (far, FAR)):
            subprocess.run([*inside, "ip", "address", "add", f"{address}/24", "dev", "wire"], check=True)
            subprocess.run([*inside, "ip", "link", "set", "wire", "up"], check=True)
        yield near, far


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
