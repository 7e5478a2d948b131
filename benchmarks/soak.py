"""Kills the drivers of real studies at random moments, and checks the store after every kill.

Five kinds of study share the kills equally: a search with its ensemble, a user's recipe on folds over people,
a user's own loop with rotated folds, a command with its controls, and a network that is adapted to each
person's support. A third of the kills fall anywhere in the start-up, a third anywhere in the training or
adapting, and a third when SQLite's journal appears, which is the middle of a write. A study that ends is
checked whole.

Starting is most of the cost. So each driver is forked from a process that has imported the libraries, and
only every fourth starts Ray, unless --ray-every says otherwise. The others train under `cluster=debug`.

    python benchmarks/soak.py [--kills 100] [--seed 0] [--ray-every 4]
"""

import argparse
import json
import multiprocessing
import os
import random
import shlex
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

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
SCRIPT = """
import csv, random, statistics, sys, time

split, output, seed = sys.argv[1:]
x = {row["id"]: float(row["x"]) for row in csv.DictReader(open("command.csv"))}
rows, draws = list(csv.DictReader(open(split))), random.Random(int(seed))
seen = {}
for row in rows:
    if row["side"] != "test":
        seen.setdefault(row["label"], []).append(x[row["id"]])
means = {label: statistics.mean(draws.choices(values, k=20)) for label, values in seen.items()}
with open(output + "/curves.csv", "w") as file:
    print("train_loss", file=file)
    for epoch in range(1, 6):
        print(1 / epoch, file=file, flush=True)
        time.sleep(0.02)
with open(output + "/predictions.csv", "w") as file:
    print("id,predicted", file=file)
    for name in (row["id"] for row in rows if row["side"] == "test"):
        print(name, min(means, key=lambda label: abs(means[label] - x[name])), sep=",", file=file)
"""
STOPS = (signal.SIGKILL,) * 3 + (signal.SIGTERM, signal.SIGINT)
MOMENTS = ("in training", "in a write", "in start-up")


@dataclass(frozen=True)
class Kind:
    """One kind of study."""

    people: int
    config: dict[str, Any]
    runs: dict[str, int]  # that it must end with, by role
    scorings: str = "*"  # its kills in training wait for one of these


def on_signals(name: str, **sections: Any) -> dict[str, Any]:
    config = {
        "data": {"path": f"{name}.parquet", "channels": ["x"]},
        "window": {"length": 8, "step": 8},
        "train": {"max_epochs": 5, "lr": 0.1},
    }
    return config | sections


ENSEMBLE = {"axes": ["subject"], "repeats": 59, "stop_early": False}
POPULATION = {"population": "subject"}
TWICE = POPULATION | {"rotate_repeats": 2}
SPACE = {"model.hidden": [4, 6, 8], "train.batch_size": [32, 64]}
COMMAND = shlex.quote(sys.executable) + " train.py {split} {output} {seed}"
STUDIES = {
    "command": Kind(
        17,
        {"data": {"examples": "command.csv"}, "model": {"command": COMMAND}, "protocol": TWICE},
        {"screening": 2, "control": 2, "rotation": 17 * 2},
    ),
    "support": Kind(
        17,
        on_signals(
            "support",
            train={"max_epochs": 5, "lr": 0.1, "adapt": {"name": "head", "steps": 10}},
            protocol=TWICE | {"support": {"recordings": 3}},
        ),
        {"screening": 2, "rotation": 17 * 2},
        scorings=f"*--{fmt.ADAPTED}-*",
    ),
    "folds": Kind(
        17,
        on_signals("folds", model={"_target_": "recipes.Objective"}, protocol=POPULATION),
        {"screening": 2, "rotation": 17 * 5},
    ),
    "search": Kind(
        3,
        on_signals("search", search={"space": SPACE}, protocol=ENSEMBLE),
        {"screening": 6 * 2, "selection": 6, "repeat": 59},
    ),
    "loop": Kind(
        3,
        on_signals(
            "loop", model={"_target_": "recipes.OwnLoop"}, protocol=ENSEMBLE | {"rotate": ["subject"]}
        ),
        {"screening": 2, "repeat": 59, "rotation": 3 * 5},
    ),
}


def write_studies(folder: Path, seed: int) -> None:
    """Each person has three recordings of each of three classes, which differ in their level."""
    (folder / "recipes.py").write_text(RECIPES)
    (folder / "train.py").write_text(SCRIPT)
    for name, kind in STUDIES.items():
        rows = np.arange(kind.people * 9 * 40)
        frame = pd.DataFrame({"time": rows / 10, "recording": rows // 40, "subject": rows // 360})
        frame["label"] = frame["recording"] % 3
        frame["x"] = 3 * frame["label"] + np.random.default_rng(seed).normal(size=len(rows))
        frame.to_parquet(folder / f"{name}.parquet")
        frame.loc[::4, ["subject", "label", "x"]].to_csv(folder / f"{name}.csv", index_label="id")
        config = kind.config | {"cluster": {"cpus": 1, "checkpoint_seconds": 0}}
        (folder / f"{name}.yaml").write_text(json.dumps(config))


class Soak:
    def __init__(self, folder: Path, seed: int) -> None:
        self.folder = folder
        self.kind = next(iter(STUDIES))
        self.random = random.Random(seed)
        self.tally = Counter[str]()
        self.finished: dict[str, StoredRun] = {}
        self.written: dict[Path, int] = {}  # when each file that must not change was written
        self.start_up = {"debug": 1.0, "local": 5.0}  # seconds until a driver's first run, as last seen
        self.forking = multiprocessing.get_context("forkserver")
        self.forking.set_forkserver_preload(PRELOADED)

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
        before = self._scorings()  # with those that a kill left without their run
        while driver.is_alive() and self._scorings() <= before:
            time.sleep(0.1)
        self.start_up[cluster] = time.monotonic() - began
        time.sleep(self.random.uniform(0, 0.5))
        while moment == "in a write" and not journal.exists() and driver.is_alive():
            time.sleep(0.0002)
        return driver.is_alive()

    def _scorings(self) -> set[Path]:
        return set(self.study.glob(f"*/*/*/{fmt.scoring_file(STUDIES[self.kind].scorings)}"))

    def _check(self, graceful: bool) -> None:
        if not (self.study / fmt.DATABASE).exists():
            return
        study = Study.open(self.study)
        runs = [run for run in study.snapshot().stored if run.kind == fmt.TRAINING]
        assert len({run.run_key for run in runs}) == len(runs), "a run stands twice"
        # A driver that was stopped before it opened the store has not seen what its predecessor left.
        opened = any(run.run_key not in self.finished for run in runs if run.finished)
        assert not (graceful and opened and any(run.status == "RUNNING" for run in runs)), "a run is RUNNING"
        finished = {run.run_key: run for run in runs if run.finished}
        for key, before in self.finished.items():
            assert key in finished, "a finished run is lost"
            assert only_grew(before, finished[key]), "a finished run changed"
        for path, when in self.written.items():
            assert path.stat().st_mtime_ns == when, f"{path} was written again"
        self.finished = finished
        self.written = {path: path.stat().st_mtime_ns for path in self._lasting_files()}
        if study.declaration and not self._has_all_runs(study):
            assert study.verdict().status != "pass", "a pass without all its runs"
            adapting = self.kind == "support" and self._roles() == STUDIES[self.kind].runs
            self.tally["kills with only the adapting left"] += adapting

    def _lasting_files(self) -> list[Path]:
        paths = []
        for run in self.finished.values():
            folder = self.study / fmt.ARTIFACTS / run.run_id / "artifacts"
            paths += [folder / fmt.RECORD, *folder.glob("weights.*")]
            paths += [folder / fmt.scoring_file(key) for key in run.scorings]
        return paths

    def _roles(self) -> Counter[str]:
        return Counter(run.role for run in self.finished.values())

    def _has_all_runs(self, study: Study) -> bool:
        """Those that the verdict rests on, each with the scoring that is judged."""
        planned = STUDIES[self.kind].runs
        role = "repeat" if "repeat" in planned else "rotation"
        key = study.declaration.judged_key("heldout")
        return sum(run.role == role and run.has(key) for run in self.finished.values()) == planned[role]

    def _check_whole(self) -> None:
        study = Study.open(self.study)
        runs = list(self.finished.values())
        assert self._roles() == STUDIES[self.kind].runs, f"{self.kind} ended with {self._roles()}"
        assert self._has_all_runs(study), "a scoring is missing"
        assert {run.status for run in study.snapshot().stored} == {"FINISHED"}
        assert study.verify().ok
        for run in runs:
            curve = study.source.history(run.run_id, "train_loss")
            assert len(curve) == run.figures["epochs"], "a curve has a hole"
        self.tally.update({"studies finished": 1, "runs finished": len(runs)})
        self.tally["studies that passed"] += study.verdict().status == "pass"
        self.finished = {}
        self.written = {}


def only_grew(before: StoredRun, now: StoredRun) -> bool:
    """Adapting adds scorings to a finished run. Nothing else about it may change."""
    grown = replace(before, tags=now.tags | before.tags, metrics=now.metrics | before.metrics)
    return grown == now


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
        write_studies(Path(folder), options.seed)
        soak = Soak(Path(folder), options.seed)
        for place, kind in enumerate(STUDIES, 1):
            soak.kind = kind
            while (kills := soak.tally["kills"]) < options.kills * place // len(STUDIES):
                soak.drive(MOMENTS[kills % len(MOMENTS)], "debug" if kills % options.ray_every else "local")
                counts = ", ".join(f"{soak.tally[name]} {name}" for name in ("kills", "studies finished"))
                print(time.strftime("%H:%M:%S"), counts, file=sys.stderr, flush=True)
            soak.drive(None, "debug")
        await_no_process(folder, seconds=120)  # after SIGKILL, Ray's agents take a minute to notice
    print("Every check held.", *(f"{name}: {count}" for name, count in sorted(soak.tally.items())), sep="\n")


if __name__ == "__main__":
    main()
