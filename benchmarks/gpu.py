"""The GPU tests, then 59 repeats of an LSTM and 26 folds x 5 of a small CNN, each against plain PyTorch.

It runs from a checkout that is not installed, and needs only torch, Triton and the data libraries.
"""

import argparse
import multiprocessing
import sys
import time
import types
import unittest
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from threading import Barrier

import torch

ROOT = Path(__file__).resolve().parents[1]
sys.modules["trueshift"] = types.ModuleType("trueshift")
sys.modules["trueshift"].__path__ = [str(ROOT)]

from ensembles import (  # noqa: E402
    OneAtATime,
    folds_of,
    members_of,
    seconds_of,
    simulated_task,
    with_small_cnn,
    with_trueshift,
)

from trueshift.trainers.task import Member  # noqa: E402


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu rehearses the script; make the sizes small")
    sizes = {"repeats": 59, "hidden": 128, "length": 700, "steps": 64, "epochs": 2, "folds": 26}
    for name, default in sizes.items():
        parser.add_argument(f"--{name}", type=int, default=default, help="default: %(default)s")
    parser.add_argument("--processes", type=int, nargs="*", default=[4, 8], help="to share the card")
    parser.add_argument("--precision", choices=["float32", "tf32"], default="float32", help="of both sides")
    return parser.parse_args()


def tests_pass() -> bool:
    suite = unittest.defaultTestLoader.discover(str(ROOT / "tests" / "trainers"), "test_cuda.py")
    result = unittest.TextTestRunner(verbosity=2).run(suite)
    return result.wasSuccessful() and result.testsRun > 0


def train_share(options: argparse.Namespace, seeds: range, barrier: Barrier) -> tuple[float, float]:
    """When this process began and ended. Starting it and warming it up are not counted."""
    torch.set_num_threads(1)
    sizes = (options.hidden, options.length)
    OneAtATime(simulated_task(*sizes, 2, 1, options.precision), options.device, tuned=True)([0])
    task = simulated_task(*sizes, options.steps, options.epochs, options.precision)
    baseline = OneAtATime(task, options.device, tuned=True)
    barrier.wait(timeout=300)
    began = time.time()
    baseline(seeds)  # it ends by copying its predictions to the CPU, so nothing is still in flight
    return began, time.time()


def baseline_seconds(options: argparse.Namespace, processes: int) -> float:
    context = multiprocessing.get_context("spawn")
    with context.Manager() as shared, ProcessPoolExecutor(processes, context) as pool:
        barrier = shared.Barrier(processes)
        shares = [range(first, options.repeats, processes) for first in range(processes)]
        spans = list(pool.map(train_share, [options] * processes, shares, [barrier] * processes))
    return max(end for _, end in spans) - min(began for began, _ in spans)


def compare(
    work: str, members: Sequence[Member], device: str, engine: str, baselines: Mapping[str, float]
) -> None:
    """Trains the members twice, since the first time includes the check on first use."""
    engines: list[str] = []
    first, ours = (seconds_of(lambda: engines.append(with_trueshift(members, device, engine))) for _ in "12")
    torch.cuda.empty_cache()
    for name, theirs in baselines.items():
        ratios = f"{theirs / ours:.1f}x | {theirs / first:.1f}x"
        print(f"| {work} | {name} | {theirs:.1f} | {engines[-1]} | {ours:.1f} | {ratios} |", flush=True)


def main() -> int:
    options = parse()
    on_gpu = torch.device(options.device).type == "cuda"
    if on_gpu and not torch.cuda.is_available():
        print(f"error: torch {torch.__version__} finds no GPU, so nothing was measured.", file=sys.stderr)
        return 2
    torch.set_num_threads(1)
    if not tests_pass():
        return 1
    name = torch.cuda.get_device_name(options.device) if on_gpu else "A rehearsal on the CPU"
    print(f"\n{name}, torch {torch.__version__}, {vars(options)}")

    print(
        "\n| work | baseline (target) | its s | engine | its s | ratio | with the check |\n"
        + "|---" * 7
        + "|"
    )
    task = simulated_task(options.hidden, options.length, options.steps, options.epochs, options.precision)
    baselines = {"cuDNN, one at a time (20x)": baseline_seconds(options, 1)}
    if shared := {count: baseline_seconds(options, count) for count in options.processes}:
        best = min(shared, key=shared.__getitem__)
        baselines[f"cuDNN, {best} processes (5x)"] = shared[best]
    for engine in ("auto", "triton") if on_gpu else ("batched",):
        compare("repeats of an LSTM", members_of([task], options.repeats), options.device, engine, baselines)

    task = with_small_cnn(simulated_task(1, 50, options.steps, options.epochs, options.precision))
    tasks = folds_of(task, options.folds)
    folds = [OneAtATime(one, options.device, tuned=True) for one in tasks]
    folds[0]([0])  # to warm up
    baselines = {"one at a time (10x)": seconds_of(lambda: [fold(range(5)) for fold in folds])}
    engine = "auto" if on_gpu else "stacked"
    compare("folds of a CNN", members_of(tasks, 5), options.device, engine, baselines)
    return 0


if __name__ == "__main__":
    sys.exit(main())
