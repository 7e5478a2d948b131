"""Kills the drivers of real studies at random moments, and checks the store after every kill.

Three studies take turns: a search with its ensemble, a user's recipe on folds over people, and a user's own
loop with rotated folds. A third of the kills fall anywhere in the start-up, a third anywhere in the training,
and a third when SQLite's journal appears, which is the middle of a write. A study that ends is checked whole.

Starting is most of the cost. So each driver is forked from a process that has imported the libraries, and
only every fourth starts Ray, unless --ray-every says otherwise. The others train under `cluster=debug`.

    python benchmarks/soak.py [--kills 100] [--seed 0] [--ray-every 4]
"""

import argparse
import json
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from multiprocessing.process import BaseProcess
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from trueshift.analysis import Study
from trueshift.analysis.store import format as fmt
from trueshift.analysis.store.runs import StoredRun
from trueshift.orchestrator import cli

PRELOADED = ["__main__", "trueshift.orchestrator.commands.run", "trueshift.orchestrator.cluster.worker"]
PRELOADED += ["torch._dynamo", "trueshift.analysis.report"]
RECIPES = """
import torch
from trueshift.trainers import Recipe

class Objective(Recipe):
    def __init__(self, channels, classes, length):
        self.network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(channels * length, classes))

    def fit(self, train, stopping, run):
        run.fit(self.network, lambda batch: run.loss(self.network(batch.windows), batch.labels))

    def predict_proba(self, windows):
        return self.network(torch.tensor(windows.array())).softmax(1)

    def state_dict(self):
        return self.network.state_dict()

    def load_state_dict(self, state):
        self.network.load_state_dict(state)

class OwnLoop(Objective):
    def fit(self, train, stopping, run):
        windows, labels = torch.tensor(train.array()), torch.tensor(train.labels)
        optimiser = torch.optim.Adam(self.network.parameters(), 0.3)
        for epoch in range(1, run.settings.max_epochs + 1):
            loss = run.loss(self.network(windows), labels)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            run.report(epoch, train_loss=loss)
"""
ENSEMBLE = {"axes": ["subject"], "repeats": 59, "stop_early": False}
STUDIES = {  # each with its people, its config, and the runs that it must end with by role
    "folds": (
        17,
        {"model": {"_target_": "recipes.Objective"}, "protocol": {"population": "subject"}},
        {"screening": 2, "rotation": 17 * 5},
    ),
    "search": (
        3,
        {
            "search": {"space": {"model.hidden": [4, 6, 8], "train.batch_size": [32, 64]}},
            "protocol": ENSEMBLE,
        },
        {"screening": 6 * 2, "selection": 6, "repeat": 59},
    ),
    "loop": (
        3,
        {"model": {"_target_": "recipes.OwnLoop"}, "protocol": ENSEMBLE | {"rotate": ["subject"]}},
        {"screening": 2, "repeat": 59, "rotation": 3 * 5},
    ),
}
STOPS = (signal.SIGKILL,) * 3 + (signal.SIGTERM, signal.SIGINT)
MOMENTS = ("in training", "in a write", "in start-up")


class Soak:
    def __init__(self, folder: Path, seed: int) -> None:
        self.folder, self.random, self.tally = folder, random.Random(seed), Counter[str]()
        self.finished: dict[str, tuple[StoredRun, int]] = {}
        self.start_up = {"debug": 1.0, "local": 5.0}  # seconds until a driver's first run, as last seen
        self.forking = multiprocessing.get_context("forkserver")
        self.forking.set_forkserver_preload(PRELOADED)
        (folder / "recipes.py").write_text(RECIPES)
        for name, (people, own, _) in STUDIES.items():
            rows = np.arange(people * 3 * 2 * 40)
            frame = pd.DataFrame({"time": rows % 40 / 10, "recording": rows // 40, "subject": rows // 240})
            x = 3 * (rows // 40 % 3) + np.random.default_rng(seed).normal(size=len(rows))
            frame.assign(label=rows // 40 % 3, x=x).to_parquet(folder / f"{name}.parquet")
            config = {
                "data": {"path": f"{name}.parquet", "channels": ["x"]},
                "window": {"length": 8, "step": 8},
                "train": {"max_epochs": 5, "lr": 0.1},
                "cluster": {"cpus": 1, "checkpoint_seconds": 0},
            }
            (folder / f"{name}.yaml").write_text(json.dumps(config | own))

    @property
    def kind(self) -> str:
        return list(STUDIES)[self.tally["studies finished"] % len(STUDIES)]

    @property
    def study(self) -> Path:
        return self.folder / f"study{self.tally['studies finished']}"

    def drive(self, moment: str | None, cluster: str) -> None:
        """One driver, killed at such a moment; with None it is left to finish."""
        log, began, stop = self.folder / "driver.log", time.time(), self.random.choice(STOPS)
        words = ["run", str(self.folder / f"{self.kind}.yaml"), f"study={self.study}", f"cluster={cluster}"]
        mark = f"{self.folder}/{time.monotonic_ns()}"
        driver = self.forking.Process(target=be_driver, args=(words, log, mark))
        driver.start()
        try:
            if moment is not None and self._await(moment, driver, cluster) and driver.pid:
                os.kill(driver.pid, stop)
            driver.join(None if moment is None else 120)
            code = driver.exitcode
        finally:
            driver.kill()
        assert code is not None and code in (0, 130, -stop), f"exit {code}:\n{log.read_text()}"
        if code != -signal.SIGKILL:
            await_no_process(mark, seconds=5)
        journal = self.study / f"{fmt.DATABASE}-journal"
        self.tally["journals left by a kill"] += journal.exists() and journal.stat().st_mtime > began
        self._check(graceful=code >= 0)
        if code == 0:
            self._check_whole()
        else:
            ways = (f"by {stop.name}", moment, f"of {self.kind}", f"under cluster={cluster}")
            self.tally.update(["kills", *(f"kills {way}" for way in ways)])

    def _await(self, moment: str, driver: BaseProcess, cluster: str) -> bool:
        began, journal = time.monotonic(), self.study / f"{fmt.DATABASE}-journal"
        if moment == "in start-up":
            time.sleep(self.random.uniform(0.05, self.start_up[cluster]))
            return driver.is_alive()
        before = set(self.study.glob("*/*/*/record.json"))  # with those that a kill left without their run
        while driver.is_alive() and set(self.study.glob("*/*/*/record.json")) <= before:
            time.sleep(0.1)
        self.start_up[cluster] = time.monotonic() - began
        time.sleep(self.random.uniform(0, 0.5))
        while moment == "in a write" and not journal.exists() and driver.is_alive():
            time.sleep(0.0002)
        return driver.is_alive()

    def _check(self, graceful: bool) -> None:
        if not (self.study / fmt.DATABASE).exists():
            return
        study = Study.open(self.study)
        runs = [run for run in study.snapshot().stored if run.kind == fmt.TRAINING]
        assert len({run.run_key for run in runs}) == len(runs), "a run stands twice"
        # A driver that was stopped before it opened the store has not seen what its predecessor left.
        opened = any(run.run_key not in self.finished for run in runs if run.finished)
        assert not (graceful and opened and any(run.status == "RUNNING" for run in runs)), "a run is RUNNING"
        now = {run.run_key: (run, self._written(run)) for run in runs if run.finished}
        assert all(now.get(key) == before for key, before in self.finished.items()), "a finished run changed"
        self.finished, planned = now, STUDIES[self.kind][2]
        judged = "repeat" if "repeat" in planned else "rotation"
        if study.declaration and sum(run.role == judged for run, _ in now.values()) < planned[judged]:
            assert study.verdict().status != "pass", "a pass without all its runs"

    def _written(self, run: StoredRun) -> int:
        files = self.study / fmt.ARTIFACTS / run.run_id / "artifacts"
        return (files / fmt.WEIGHTS["safetensors"]).stat().st_mtime_ns

    def _check_whole(self) -> None:
        study, runs = Study.open(self.study), [run for run, _ in self.finished.values()]
        roles = Counter(run.role for run in runs)
        assert roles == STUDIES[self.kind][2], f"{self.kind} ended with {roles}"
        assert {run.status for run in study.snapshot().stored} == {"FINISHED"}
        assert study.verify().ok
        for run in runs:
            curve = study.source.history(run.run_id, "train_loss")
            assert len(curve) == run.figures["epochs"], "a curve has a hole"
        self.tally.update({"studies finished": 1, "runs finished": len(runs)})
        self.tally["studies that passed"] += study.verdict().status == "pass"
        self.finished = {}


def be_driver(words: list[str], log: Path, mark: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a job in a shell's background inherits that it is ignored
    os.environ.update(SOAK_MARK=mark, SPT_NOENV="1")
    with log.open("w") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    sys.exit(cli.main(words))


def await_no_process(mark: str, seconds: float) -> None:
    def marked(process: psutil.Process) -> bool:
        with suppress(psutil.Error):
            return process.environ().get("SOAK_MARK", "").startswith(mark)
        return False

    deadline = time.monotonic() + seconds
    while left := [process for process in psutil.process_iter() if marked(process)]:
        assert time.monotonic() < deadline, f"left behind: {left}"
        time.sleep(0.2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--ray-every", type=int, default=4, help="1 starts Ray for every driver")
    options = parser.parse_args()
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # a fork takes no threads along
    with tempfile.TemporaryDirectory() as folder:
        soak = Soak(Path(folder), options.seed)
        while (kills := soak.tally["kills"]) < options.kills:
            soak.drive(MOMENTS[kills % len(MOMENTS)], "debug" if kills % options.ray_every else "local")
            counts = ", ".join(f"{soak.tally[name]} {name}" for name in ("kills", "studies finished"))
            print(time.strftime("%H:%M:%S"), counts, file=sys.stderr, flush=True)
        for _ in range(max(1, len(STUDIES) - soak.tally["studies finished"])):
            soak.drive(None, "debug")
        await_no_process(folder, seconds=120)  # after SIGKILL, Ray's agents take a minute to notice
    print("Every check held.", *(f"{name}: {count}" for name, count in sorted(soak.tally.items())), sep="\n")


if __name__ == "__main__":
    main()
