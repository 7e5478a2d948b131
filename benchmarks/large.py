"""Whole commands on large simulated data: python benchmarks/large.py [ROW ...] [--tenth] [--keep FOLDER]

The rows are plan, study, again, files and people. Each runs at a tenth of its size and then at its size, so
that the growth shows. Every command is a process of its own, under a limit on its private memory. It needs
Linux, and 45 GB of disk.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

CHANNELS = ("acc_x", "acc_y", "acc_z", "gyro_x", "gyro_y", "gyro_z")
CLASSES = 4
CONFIG = """\
defaults: [{{model: mlp}}, {{cluster: debug}}]
study: study
data: {{path: "{path}", channels: [{channels}]}}
window: {{length: {length}, step: {length}}}
train: {{max_epochs: 1, batch_size: 512}}
protocol: {{repeats: 2, population: {population}}}
"""


class Cost(NamedTuple):
    cpu: float
    wall: float
    private_bytes: int  # the most that `prlimit --data` counted

    def __str__(self) -> str:
        return f"{self.cpu:7.1f} CPU s {self.wall:7.1f} s {self.private_bytes / 1e9:5.2f} GB private"


def recording(number: int, rows: int, people: int) -> pa.Table:
    """Noise at 50 Hz, whose size tells the class."""
    label = number // people % CLASSES
    values = np.random.default_rng(number).standard_normal((len(CHANNELS), rows), np.float32) * (1 + label)
    groups = {"subject": f"s{number % people}", "label": f"class{label}"}
    return pa.table(
        {"time_ms": 1_700_000_000_000 + (number * rows + np.arange(rows)) * 20}
        | {name: pa.repeat(value, rows) for name, value in groups.items()}
        | dict(zip(CHANNELS, values.round(4), strict=True))
    )


def write(folder: Path, files: int, rows: int, people: int, suffix: str, population: bool = False) -> None:
    """The recordings and their config, unless the folder has them already."""
    if (folder / "study.yaml").exists():
        return
    (folder / "data").mkdir(parents=True, exist_ok=True)
    for number in range(files):
        table = recording(number, rows, people)
        if suffix == "csv":
            pa.csv.write_csv(table, folder / "data" / f"{number}.csv")
        else:
            pa.parquet.write_table(
                table, folder / "data" / f"{number}.parquet", use_dictionary=["subject", "label"]
            )
    config = CONFIG.format(
        path="data",
        channels=", ".join(CHANNELS),
        length=min(500, rows // 4),
        population="subject" if population else "null",
    )
    (folder / "study.yaml").write_text(config)


def command(folder: Path, words: str, gigabytes: float = 4) -> Cost:
    """Runs a command in the folder, which holds its cache too."""
    limit = int(gigabytes * 1e9)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    began = time.perf_counter()
    with (folder / "log.txt").open("w") as log:
        process = psutil.Popen(
            ["prlimit", f"--data={limit}", Path(sys.executable).with_name("trueshift"), *words.split()],
            cwd=folder,
            env=os.environ | {"XDG_CACHE_HOME": str(folder / "cache")},
            stdout=log,
            stderr=subprocess.STDOUT,
        )
        most = 0
        while process.poll() is None:
            most = max(most, process.memory_info().data)
            time.sleep(0.05)
    if process.returncode not in (0, 3, 4):
        sys.exit(f"{words} failed:\n{(folder / 'log.txt').read_text()[-3000:]}")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return Cost(cpu, time.perf_counter() - began, most)


def show(what: str, result: object) -> None:
    print(f"  {what:<52}{result}", flush=True)


def plan(folder: Path, share: float) -> None:
    files = round(200 * share)
    write(folder, files, 125_000, min(20, files // CLASSES), "parquet")
    show(f"plan, {files * 125_000:,} samples", command(folder, "plan study.yaml", gigabytes=2))


def study(folder: Path, share: float) -> None:
    files = round(2000 * share)
    write(folder, files, 125_000, 50, "parquet")
    for words in (
        "run study.yaml",
        "export study model --allow-failed",
        "predict model data -o out.csv",
        "drift model data",
    ):
        show(f"{words.split()[0]}, {files * 125_000:,} samples", command(folder, words))


def again(folder: Path, share: float) -> None:
    """Start-up is what the same command takes on 80 such recordings."""
    files = round(13_000 * share)
    for place, count in ((folder / "few", 80), (folder / "many", files)):
        write(place, count, 200, 20, "csv")
        show(f"first run, {count:,} recordings", command(place, "run study.yaml"))
        for words in ("plan study.yaml", "run study.yaml", "export study model --allow-failed"):
            show(f"then {words.split()[0]}", command(place, words))


def files(folder: Path, share: float) -> None:
    from trueshift.trainers.data import DataSpec
    from trueshift.trainers.data.reading import read_table

    count = round(13_000 * share)
    write(folder, count, 200, 20, "csv")
    for cache in (False, folder / "cache"):
        began = time.process_time()
        read_table(DataSpec(folder / "data", channels=CHANNELS, cache=cache))
        each = (time.process_time() - began) / count
        show(
            f"reading {count:,} files, {'into an empty' if cache else 'without a'} cache",
            f"{each * 1e3:.2f} ms each",
        )


def people(folder: Path, share: float) -> None:
    count = round(1000 * share)
    write(folder, count * CLASSES, 200, count, "csv", population=True)
    show(f"plan, {count:,} people", command(folder, "plan study.yaml"))
    show("it asks for", next(line for line in (folder / "log.txt").open() if "are counted" in line).strip())


ROWS: dict[str, Callable[[Path, float], None]] = {
    row.__name__: row for row in (plan, study, again, files, people)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=list(ROWS))
    parser.add_argument("--tenth", action="store_true", help="only at a tenth of the size")
    parser.add_argument("--keep", type=Path, help="work in this folder, and leave the files there")
    arguments = parser.parse_args()
    for name in arguments.rows:
        print(name)
        for share in (0.1,) if arguments.tenth else (0.1, 1):
            with tempfile.TemporaryDirectory() as temporary:
                ROWS[name]((arguments.keep or Path(temporary)).absolute() / f"{name}-{share}", share)


if __name__ == "__main__":
    main()
