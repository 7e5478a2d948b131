"""Time and peak memory of reading simulated recordings: python benchmarks/loading.py [SAMPLES ...]

Each reading is a process of its own, so that its peak is its own. Unix only.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

CHANNELS = ("acc_x", "acc_y", "acc_z")
RECORDING = 25_000


def recording(number: int) -> pa.Table:
    values = np.random.default_rng(number).normal(0, 5, (3, RECORDING)).round(3)
    groups = {"recording": f"r{number}", "subject": f"s{number % 20}", "label": f"class{number % 7}"}
    return pa.table(
        {"timestamp": 1_700_000_000_000 + (number * RECORDING + np.arange(RECORDING)) * 20}
        | {name: pa.repeat(value, RECORDING) for name, value in groups.items()}
        | dict(zip(CHANNELS, values, strict=True))
    )


def write(folder: Path, samples: int) -> list[Path]:
    paths = [folder / "one.parquet", folder / "one.csv", folder / "many"]
    paths[2].mkdir()
    schema = recording(0).schema
    with pa.parquet.ParquetWriter(paths[0], schema) as parquet, pa.csv.CSVWriter(paths[1], schema) as text:
        for number in range(samples // RECORDING):
            table = recording(number)
            parquet.write_table(table)
            text.write_table(table)
            pa.csv.write_csv(table, paths[2] / f"{number}.csv")
    return paths


def read(path: Path) -> None:
    from trueshift.trainers.data.reading.reader import read_table
    from trueshift.trainers.data.spec import DataSpec

    start, start_cpu = time.perf_counter(), time.process_time()
    table = read_table(DataSpec(path, channels=CHANNELS))
    wall, cpu = time.perf_counter() - start, time.process_time() - start_cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{len(table.values):>12,} {path.name:<12} {wall:6.1f} s {cpu:6.1f} CPU s {peak / 1e9:5.2f} GB")


def main(words: list[str]) -> None:
    if words[:1] == ["--read"]:
        read(Path(words[1]))
        return
    for samples in map(int, words or ["2500000", "25000000"]):
        with tempfile.TemporaryDirectory() as folder:
            for path in write(Path(folder), samples):
                subprocess.run([sys.executable, __file__, "--read", path], check=True)


if __name__ == "__main__":
    main(sys.argv[1:])
