"""The cost of one near-empty trial: our dispatcher and writer, against Tune with its MLflow callback.

Both sides train the same tiny network for one step, one run to a trial, on reused actors and into a new
SQLite store. Ours also stores the weights, the predictions and the record; the baseline stores no file.
Start-up is left out of both: the clock runs from the end of the first tenth of the trials.

    python benchmarks/trials.py [--trials 200 2000] [--baseline-trials 200 2000]
"""

import argparse
import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trueshift.analysis.store.server import mlflow_client
from trueshift.orchestrator.cluster.jobs import Training
from trueshift.orchestrator.cluster.session import ray_session
from trueshift.orchestrator.config.composing import compose
from trueshift.orchestrator.config.config import StudyConfig
from trueshift.orchestrator.planning import Outline
from trueshift.orchestrator.study.driving import driving
from trueshift.orchestrator.tracking.database import database_uri
from trueshift.orchestrator.work import PlannedRun, load_table, plan_runs, prepare_fold

SETTINGS = ("data.channels=[x]", "window.length=4", "window.step=4", "protocol.axes=[subject]")
NEAR_EMPTY = ("model=mlp", "model.hidden=2", "train.max_epochs=1", "train.batch_size=256")


@dataclass
class Clock:
    wall: list[float] = field(default_factory=list)
    driver: list[float] = field(default_factory=list)  # CPU seconds of the driver's process

    def note(self, *_: object) -> None:
        self.wall.append(time.perf_counter())
        self.driver.append(time.process_time())

    def per_trial(self, trials: int) -> tuple[float, float]:
        assert len(self.wall) == trials, f"only {len(self.wall)} of {trials} trials finished"
        first = trials // 10
        wall, driver = (
            (times[-1] - times[first]) / (trials - 1 - first) for times in (self.wall, self.driver)
        )
        return wall, driver


def planned(folder: str, trials: int) -> tuple[StudyConfig, list[PlannedRun]]:
    rows = np.arange(4 * 2 * 2 * 40)
    frame = pd.DataFrame({"time": rows % 40 / 10, "recording": rows // 40, "subject": rows // 160})
    frame = frame.assign(label=rows // 40 % 2, x=np.random.default_rng(0).normal(size=len(rows)))
    config = compose(None, [f"study={folder}", *SETTINGS, *NEAR_EMPTY])
    outline = Outline.of(config, load_table(config, frame))
    stage, seeds = outline.design.stage("cross_subject"), {n: n for n in range(trials)}
    return config, plan_runs(outline.dataset, config.configuration(), stage, "screening", 1, 0, seeds)


def ours(folder: str, trials: int) -> Clock:
    (config, work), clock = planned(folder, trials), Clock()
    with driving(config) as (writer, dispatcher):
        dispatcher.run("ours", [Training([run], writer, clock.note) for run in work])
    assert len(writer.study.snapshot().trainings) == trials
    return clock


def baseline(folder: str, trials: int) -> Clock:
    (config, (run,)), clock = planned(folder, 1), Clock()
    uri = database_uri(Path(folder))
    mlflow_client(uri).create_experiment("baseline", Path(folder).as_uri())
    with ray_session(config.cluster):
        from ray import tune
        from ray.air.integrations.mlflow import MLflowLoggerCallback

        def trial(values: dict[str, Any], task: Any) -> None:
            from trueshift.trainers.recipes.kinds import train_bundle
            from trueshift.trainers.task import Member

            ((_, result),) = train_bundle([Member("run", values["seed"], task)])
            tune.report({"epochs": result.epochs, **result.seconds})

        class Timing(tune.Callback):
            def on_trial_complete(self, **_: Any) -> None:
                clock.note()

        tune.Tuner(
            tune.with_parameters(trial, task=prepare_fold(run.dataset, run.configuration, run.fold).task),
            param_space={**run.record.hyperparameters, "seed": tune.randint(0, 2**31)},
            tune_config=tune.TuneConfig(num_samples=trials, reuse_actors=True),
            run_config=tune.RunConfig(
                storage_path=folder,
                verbose=0,
                callbacks=[MLflowLoggerCallback(uri, experiment_name="baseline"), Timing()],
            ),
        ).fit()
    return clock


def measure(side: Any, trials: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        return side(folder, trials).per_trial(trials)


def apart(side: Any, trials: int) -> tuple[float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure, side, trials).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, nargs="+", default=[200, 2000])
    parser.add_argument("--baseline-trials", type=int, nargs="*", help="default: the same; it is slow")
    options = parser.parse_args()
    compared = options.trials if options.baseline_trials is None else options.baseline_trials
    print("| trials | ours, ms | baseline, ms | ratio (target 0.25) | driver's CPU, ms | its limit, runs/s |")
    print("|---|---|---|---|---|---|")
    for trials in options.trials:
        wall, driver = apart(ours, trials)
        theirs = apart(baseline, trials)[0] if trials in compared else None
        beside = "– | –" if theirs is None else f"{theirs * 1e3:.0f} | {wall / theirs:.2f}"
        print(
            f"| {trials} | {wall * 1e3:.1f} | {beside} | {driver * 1e3:.1f} | {1 / driver:.0f} |", flush=True
        )


if __name__ == "__main__":
    main()
