"""Kills the driver of a real study at random moments, and checks the store after every kill.

A third of the kills fall anywhere in the start-up, a third anywhere in the training, and a third at the
moment that SQLite's journal appears, which is the middle of a write. A study that ends is checked whole,
and a new one begins.

    python benchmarks/soak.py [--kills 100] [--seed 0]
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from trueshift.analysis import Study
from trueshift.analysis.store import format as fmt
from trueshift.analysis.store.runs import StoredRun

RUN = [sys.executable, "-c", "import sys, trueshift.orchestrator.cli as cli; sys.exit(cli.main())", "run"]
CONFIG = {
    "data": {"path": "walks.parquet", "channels": ["x"]},
    "window": {"length": 8, "step": 4},
    "train": {"max_epochs": 8, "patience": 8, "batch_size": 32},
    "search": {"space": {"model.hidden": [4, 6, 8, 10], "train.lr": [0.01, 0.03]}},
    "protocol": {"axes": ["subject"], "repeats": 59, "stop_early": False},
    "cluster": {"cpus": 1, "checkpoint_seconds": 0},
}
PLANNED = 8 * 3 + 59  # each configuration in two stages and on the fold that chooses
STOPS = (signal.SIGKILL,) * 3 + (signal.SIGTERM, signal.SIGINT)
MOMENTS = ("in training", "in a write", "in start-up")


class Soak:
    def __init__(self, folder: Path, seed: int) -> None:
        self.folder, self.random, self.tally = folder, random.Random(seed), Counter[str]()
        self.finished: dict[str, tuple[StoredRun, int]] = {}
        self.start_up = 5.0  # seconds until a driver finishes its first run, as last seen
        rows = np.arange(3 * 3 * 4 * 60)
        frame = pd.DataFrame({"time": rows % 60 / 10, "recording": rows // 60, "subject": rows // 720})
        noise = np.random.default_rng(seed).normal(size=len(rows))
        frame.assign(label=rows // 60 % 3, x=rows // 60 % 3 + noise).to_parquet(folder / "walks.parquet")
        (folder / "soak.yaml").write_text(json.dumps(CONFIG))

    @property
    def study(self) -> Path:
        return self.folder / f"study{self.tally['studies finished']}"

    def drive(self, moment: str | None) -> None:
        """One driver, killed at such a moment; with None it is left to finish."""
        log, began = self.folder / "driver.log", time.time()
        with log.open("w") as file:
            command = [*RUN, str(self.folder / "soak.yaml"), f"study={self.study}"]
            mark = f"{self.folder}/{time.monotonic_ns()}"
            variables = os.environ | {"SOAK_MARK": mark, "SPT_NOENV": "1"}
            driver = subprocess.Popen(
                command, stdout=file, stderr=file, env=variables, preexec_fn=heed_ctrl_c
            )
        try:
            stop = self.random.choice(STOPS)
            if moment is not None and self._await(moment, driver):
                driver.send_signal(stop)
            code = driver.wait(None if moment is None else 120)
        finally:
            driver.kill()
        assert code in (0, 130, -stop), f"exit {code}:\n{log.read_text()}"
        if code != -signal.SIGKILL:
            await_no_process(mark, seconds=5)
        journal = self.study / f"{fmt.DATABASE}-journal"
        self.tally["journals left by a kill"] += journal.exists() and journal.stat().st_mtime > began
        self._check(graceful=code >= 0)
        if code == 0:
            self._check_whole()
        else:
            self.tally.update(["kills", f"kills by {stop.name}", f"kills {moment}"])

    def _await(self, moment: str, driver: "subprocess.Popen[bytes]") -> bool:
        began, journal = time.monotonic(), self.study / f"{fmt.DATABASE}-journal"
        if moment == "in start-up":
            time.sleep(self.random.uniform(0, self.start_up))
            return driver.poll() is None
        before = set(self.study.glob("*/*/*/record.json"))  # with those that a kill left without their run
        while driver.poll() is None and set(self.study.glob("*/*/*/record.json")) <= before:
            time.sleep(0.05)
        self.start_up = time.monotonic() - began
        time.sleep(self.random.uniform(0, 1))
        while moment == "in a write" and driver.poll() is None and not journal.exists():
            time.sleep(0.0002)
        return driver.poll() is None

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
        assert len(now) == PLANNED or study.declaration is None or study.verdict().status != "pass"
        self.finished = now

    def _written(self, run: StoredRun) -> int:
        files = self.study / fmt.ARTIFACTS / run.run_id / "artifacts"
        return (files / fmt.WEIGHTS["safetensors"]).stat().st_mtime_ns

    def _check_whole(self) -> None:
        study = Study.open(self.study)
        assert len(self.finished) == PLANNED, f"{len(self.finished)} of {PLANNED} runs"
        assert {run.status for run in study.snapshot().stored} == {"FINISHED"}
        assert study.verify().ok
        for run, _ in self.finished.values():
            assert len(study.source.history(run.run_id, "train_loss")) == run.figures["epochs"], (
                "a curve's hole"
            )
        self.tally.update({"studies finished": 1, "runs finished": PLANNED})
        self.finished = {}


def await_no_process(mark: str, seconds: float) -> None:
    def marked(process: psutil.Process) -> bool:
        with suppress(psutil.Error):
            return process.environ().get("SOAK_MARK", "").startswith(mark)
        return False

    deadline = time.monotonic() + seconds
    while left := [process for process in psutil.process_iter() if marked(process)]:
        assert time.monotonic() < deadline, f"left behind: {left}"
        time.sleep(0.2)


def heed_ctrl_c() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a job in a shell's background inherits that it is ignored


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        soak = Soak(Path(folder), options.seed)
        while (kills := soak.tally["kills"]) < options.kills:
            soak.drive(MOMENTS[kills % len(MOMENTS)])
            print(f"{time.strftime('%H:%M:%S')} {dict(soak.tally)}", file=sys.stderr, flush=True)
        soak.drive(None)
        await_no_process(folder, seconds=120)  # after SIGKILL, Ray's agents take a minute to notice
    print("Every check held.", *(f"{name}: {count}" for name, count in sorted(soak.tally.items())), sep="\n")


if __name__ == "__main__":
    main()
