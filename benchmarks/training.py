"""Whole ensembles on one CPU core: trueshift against PyTorch, taking turns within one run."""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import median

import torch
from ensembles import (
    Network,
    OneAtATime,
    folds_of,
    members_of,
    processor,
    seconds_of,
    simulated_task,
    with_trueshift,
)

from trueshift.trainers.engines.compiled import instruction_sets, why_no_kernel
from trueshift.trainers.engines.progress import Checkpoint, Progress, stamped

TUNED, USUAL = "flushed, fused Adam", "PyTorch's defaults"


@dataclass(frozen=True)
class Work:
    name: str
    hidden: int
    length: int
    members: int
    steps: int  # to an epoch
    epochs: int
    targets: dict[str, str]  # by baseline
    cell: str = "lstm"
    long_memory: bool = False
    folds: int = 1


WORKS = (
    Work("32 units, L 50", 32, 50, members=8, steps=32, epochs=4, targets={TUNED: "2x"}),
    Work(
        "128 units, L 700",
        128,
        700,
        members=2,
        steps=4,
        epochs=2,
        targets={TUNED: "1.3x", USUAL: "6x on Intel"},
    ),
    # Young networks forget, and the kernel skips the steps that no gradient reaches. Here it can skip none.
    Work("128 units, L 700, long memory", 128, 700, 2, 4, 2, {TUNED: "1.3x"}, long_memory=True),
    Work("GRU, 32 units, L 50", 32, 50, 4, 32, 2, {TUNED: ""}, cell="gru"),
    Work("26 folds x 5, 32 units, L 50", 32, 50, 5, 32, 2, {TUNED: "3.4x"}, folds=26),
)


def sides(work: Work) -> tuple[Callable[[], str], dict[str, Callable[[], object]]]:
    task = simulated_task(work.hidden, work.length, work.steps, work.epochs, cell=work.cell)
    seeds, start = range(work.members), None
    tasks = folds_of(task, work.folds) if work.folds > 1 else [task]
    members = members_of(tasks, work.members)
    if work.long_memory:
        torch.manual_seed(0)
        start = Network(work.cell, work.hidden).state_dict()
        start["cell.bias_hh_l0"][work.hidden : 2 * work.hidden] = 5  # the forget gates stand open
        checkpoint = Checkpoint(Progress(task.configuration.train.lr), start, {}, {}).to_bytes()
        members = [replace(member, checkpoint=stamped(checkpoint, "fused")) for member in members]
    baselines = {
        name: [OneAtATime(one, "cpu", name == TUNED, start) for one in tasks] for name in work.targets
    }
    runs = {name: lambda folds=folds: [fold(seeds) for fold in folds] for name, folds in baselines.items()}
    return lambda: with_trueshift(members, "cpu"), runs


def compare(work: Work, rounds: int) -> None:
    ours, baselines = sides(work)
    began = time.process_time()
    engine = ours()  # both sides warm up, and trueshift makes its first-use check
    first = time.process_time() - began
    baselines[TUNED]()
    seconds: dict[str, list[float]] = {name: [] for name in ("ours", *baselines)}
    for _ in range(rounds):
        for name, run in {"ours": ours, **baselines}.items():
            seconds[name].append(seconds_of(run, time.process_time))
    for name, target in work.targets.items():
        ratios = [theirs / mine for theirs, mine in zip(seconds[name], seconds["ours"], strict=True)]
        times = f"{median(seconds[name]):.2f} | {median(seconds['ours']):.2f} ({first:.2f})"
        ratio = f"{median(ratios):.1f}x ({min(ratios):.1f}-{max(ratios):.1f})"
        print(f"| {work.name} | {name} | {times} | {engine} | {ratio} | {target} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    torch.set_num_threads(1)
    torch.optim.Adam([torch.zeros(1)])  # its imports take a second, which belongs to neither side
    print(
        f"{processor()}, one thread, torch {torch.__version__}, {why_no_kernel() or instruction_sets()[-1]}\n"
    )
    print("| work | baseline | its CPU s | trueshift's (first use) | engine | ratio (range) | target |")
    print("|---|---|---|---|---|---|---|")
    for work in WORKS:
        compare(work, rounds)


if __name__ == "__main__":
    main()
