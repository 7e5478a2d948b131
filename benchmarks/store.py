"""Opening a large study and computing its gaps, ranks and verdict, against `mlflow.search_runs` alone.

    python benchmarks/store.py [--runs 7003] [--keep FOLDER]

The candidate's runs are written by the product's writer, with made-up predictions; the other
configurations are copies of its screening runs' rows. Each side is timed in a process of its own, after its
imports, and the best of the rounds counts.
"""

import argparse
import json
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

STAGES = {"random": 0.97, "cross_device": 0.8, "cross_subject": 0.7}
CLASSES, REPEATS = tuple(f"segment {n}" for n in range(95)), 59
TABLES = ("runs", "tags", "params", "metrics", "latest_metrics")
FEATURES = ("magnitude", "vector", "gravity", "world")


def build(folder: Path, runs: int) -> None:
    originals = write_candidate(folder)
    generator, copies = np.random.default_rng(0), runs - len(STAGES) - 2 * REPEATS
    with closing(sqlite3.connect(folder / "mlflow.db")) as connection, connection:
        connection.row_factory = sqlite3.Row
        for table in TABLES:
            query = f"SELECT * FROM {table} WHERE run_uuid = ?"
            models = [[dict(row) for row in connection.execute(query, [one])] for one in originals]
            names = list(models[0][0])
            connection.executemany(
                f"INSERT INTO {table} ({', '.join(names)}) VALUES (:{', :'.join(names)})",
                (copied(row, n, generator) for n in range(copies) for row in models[n % len(STAGES)]),
            )


def copied(row: dict[str, Any], n: int, generator: np.random.Generator) -> dict[str, Any]:
    config = n // len(STAGES)
    changed = {
        "run_key": f"copy-{n}",
        "config_hash": f"{config:016x}",
        "features.name": FEATURES[config % 4],
        "model.hidden": str(16 << config // 4 % 6),
        "train.batch_size": str(32 << config // 24 % 6),
        "train.lr": str(10.0 ** -(2 + config // 144 % 3)),
        "window.length": str(50 * (1 + config // 432)),
    }
    # Real ids are random, which scatters a run's rows through the indexes.
    row = row | {"run_uuid": f"{(n + 1) * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128:032x}"}
    if row.get("key") in changed:
        row["value"] = changed[row["key"]]
    elif row.get("key") == "precision_present":
        row["value"] *= (0.5 + 0.15 * (config % 4)) * generator.uniform(0.9, 1)
    return row


def write_candidate(folder: Path) -> list[str]:
    """Gives the ids of its screening runs."""
    from trueshift.analysis.stats.rule import decision_rule
    from trueshift.analysis.store.declaration import Declaration, DeclaredFold, Ensemble, RunRecord
    from trueshift.analysis.store.format import DECLARATION
    from trueshift.analysis.store.scoring import ScoredData, Scoring
    from trueshift.orchestrator.tracking.place import writing
    from trueshift.trainers.configuration import Configuration
    from trueshift.trainers.recipes import trainer_for

    generator, truth, rule = np.random.default_rng(0), np.arange(5700) % 95, decision_rule(95)
    about = ScoredData(scored_on="heldout", trained=CLASSES, present=CLASSES)
    figures = {"epochs": 40, "best_epoch": 30, "prepare_seconds": 1, "train_seconds": 60, "score_seconds": 1}

    def add(stage: str, repeat: int | None) -> str:
        right = generator.random(len(truth)) < STAGES[stage]
        predicted = np.where(right, truth, generator.integers(95, size=len(truth)))
        scoring = Scoring.count(
            about, {"truth": truth, "predicted": predicted, "recording": np.arange(5700) // 570}
        )
        record = RunRecord(
            run_key=f"{stage}-{repeat}",
            config_hash="candidate",
            stage=stage,
            role="screening" if repeat is None else "repeat",
            repeat=repeat,
            seed=repeat or 0,
            data="data",
            split=stage,
            declaration=1,
            hyperparameters=trainer_for(Configuration()).hyperparameters(),
            overlap=0.8,
            measured_overlap=float(stage == "random"),
            outcome="ok",
            engine="plain",
            environment={"host": "here", "device": "cpu"},
        )
        return writer.finish(record, figures, {"heldout": scoring}, {})

    structural, seeds = list(STAGES)[1:], tuple(range(REPEATS))
    ensembles = {s: Ensemble(run_keys=tuple(f"{s}-{n}" for n in seeds), seeds=seeds) for s in structural}
    declaration = Declaration(
        data="data",
        simulated=True,
        stages=(
            DeclaredFold(name="random", split="random"),
            *(DeclaredFold(name=s, split=s, rule=rule, ensemble=ensembles[s]) for s in structural),
        ),
        repeats=REPEATS,
        candidate="candidate",
    )
    with writing(folder) as writer:
        writer.add_document(DECLARATION, declaration, "study")
        for stage in structural:
            for repeat in seeds:
                add(stage, repeat)
        return [add(stage, None) for stage in STAGES]


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def time_mlflow(folder: Path) -> dict[str, float]:
    from trueshift.analysis.store.server import quieten_mlflow
    from trueshift.orchestrator.tracking.database import database_uri

    quieten_mlflow()
    import mlflow

    mlflow.set_tracking_uri(database_uri(folder))
    ids = [experiment.experiment_id for experiment in mlflow.search_experiments()]  # connects, untimed
    return {"mlflow": seconds(lambda: mlflow.search_runs(ids))}


def time_trueshift(folder: Path) -> dict[str, float]:
    from trueshift.analysis import Study

    def figures(study: Study) -> Study:
        assert study.optimism_gaps()["p"].notna().all() and len(study.rank_transfer())
        assert study.verdict().status == "pass"  # the slowest: it is confirmed from the predictions
        return study

    opened: list[Study] = []
    times = {"first": seconds(lambda: opened.append(figures(Study.open(folder))))}
    times["again"] = seconds(lambda: figures(opened[0]))
    times["reopened"] = seconds(lambda: figures(Study.open(folder)))
    with closing(sqlite3.connect(folder / "mlflow.db")) as connection, connection:
        connection.execute("UPDATE latest_metrics SET value = value + 1 WHERE key = 'epochs'")
        expected = connection.execute(
            "SELECT max(value) FROM latest_metrics WHERE key = 'epochs'"
        ).fetchone()[0]
    assert opened[0].runs["epochs"].max() == expected, "a stale answer"
    return times


def compare(folder: Path, runs: int, rounds: int) -> None:
    best: dict[str, float] = {}
    for side in ["mlflow", "trueshift"] * rounds:
        command = [sys.executable, __file__, "--side", side, "--keep", str(folder)]
        for name, taken in json.loads(subprocess.check_output(command).splitlines()[-1]).items():
            best[name] = min(taken, best.get(name, taken))
    print(f"{runs:,} runs; mlflow.search_runs alone takes {best['mlflow']:.2f} s")
    for name, what, target in (
        ("first", "the first time, in a new process", 1),
        ("again", "again, on the same Study", 10),
        ("reopened", "again, opened anew in the same process", 10),
    ):
        print(f"  {what:40} {best[name]:6.2f} s {best['mlflow'] / best[name]:6.1f}× (target {target}×)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=7003)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--keep", type=Path, help="build the store here, or use the one built here before")
    parser.add_argument("--side", choices=("mlflow", "trueshift"), help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.side:
        print(json.dumps((time_mlflow if arguments.side == "mlflow" else time_trueshift)(arguments.keep)))
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch) / "study"
        if not folder.exists():
            build(folder, arguments.runs)
        elif not (folder / "benchmark").exists():  # the check for stale answers edits the store
            parser.error(f"{folder} exists, and this benchmark did not build it.")
        (folder / "benchmark").touch()
        compare(folder, arguments.runs, arguments.rounds)


if __name__ == "__main__":
    main()
