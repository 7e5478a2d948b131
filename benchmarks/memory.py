"""A worker's peak memory for 2.5 million samples, with a window of 700 at every sample.

A whole epoch would take hours, so one process goes through the parts of a run that hold memory.
"""

import multiprocessing
import resource
import signal
import sys
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch

from trueshift.trainers.configuration import Configuration, ModelSpec, TrainSpec, WindowSpec
from trueshift.trainers.data.signals.windows import cut_windows
from trueshift.trainers.recipes import Place, train_bundle
from trueshift.trainers.task import Member, Task

SAMPLES, CHANNELS, CLASSES, LENGTH, SEQUENCE = 2_500_000, 3, 95, 700, 25_000
TRAINING_SECONDS = 10


def simulated_task() -> Task:
    values = np.random.default_rng(0).standard_normal((SAMPLES, CHANNELS), dtype=np.float32)
    configuration = Configuration(
        window=WindowSpec(LENGTH, 1),
        model=ModelSpec("lstm", {"hidden": 128}),
        train=TrainSpec(batch_size=32, max_epochs=1),
    )
    labels = np.arange(SAMPLES) // SEQUENCE % CLASSES
    windows = cut_windows(np.arange(0, SAMPLES + 1, SEQUENCE), labels, configuration.window)
    tenth = windows.starts // SEQUENCE % 10
    heldout = {"heldout": windows[tenth >= 8].starts}
    return Task(configuration, values, CLASSES, windows[tenth < 7], windows[tenth == 7], heldout)


def peak_bytes(engine: str) -> int:
    torch.set_num_threads(1)
    task, few = simulated_task(), np.arange(128)

    def train(task: Task) -> None:
        list(train_bundle([Member("0", 0, task)], Place(engine=engine)))

    # The full model through a whole run on a few windows: training, stopping and scoring.
    short = replace(task, train=task.train[few], stopping=task.stopping[few])
    train(replace(short, scored={"heldout": few}))
    # The full model on all the training windows, until it is interrupted.
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(TRAINING_SECONDS)
    with suppress(KeyboardInterrupt):
        train(task)
    # A small model on all the stopping and held-out windows, whose outputs do not depend on its size.
    small = replace(task.configuration, model=ModelSpec("lstm", {"hidden": 4}))
    train(replace(task, configuration=small, train=short.train))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main() -> None:
    copies = SAMPLES * LENGTH * CHANNELS * 4 / 1e9
    print("| engine | the windows as copies, GB | peak resident memory, GB | target |\n|---|---|---|---|")
    for engine in sys.argv[1:] or ["auto"]:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(f"| {engine} | {copies:.0f} | {pool.apply(peak_bytes, [engine]) / 1e9:.2f} | under 1.5 |")


if __name__ == "__main__":
    main()
