"""A whole verdict over people, against the leave-one-person-out script that a user would write.

    python benchmarks/people.py GEOTEC.parquet [--models lstm augmented cnn forest]

Both sides are whole commands on one thread, timed in CPU seconds: geotec's phones at 25 Hz, windows of 25,
batch 128, 20 epochs, and 5 trainings for each of the 23 people, or 2 of the forest.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

HERE = Path(__file__).parent
STUDY = [
    *("run", "example=geotec", "cluster=debug", "cluster.gpus=0"),
    *("train.batch_size=128", "train.max_epochs=20", "train.patience=20"),
]
MODELS = {
    "lstm": ["model=lstm", "model.hidden=32"],
    "augmented": ["model=lstm", "model.hidden=32", "train.augment=[rotation,jitter]"],
    "cnn": ["model._target_=small_cnn.SmallCnn"],
    "forest": ["model=forest", "model.trees=100", "protocol.rotate_repeats=2"],
}


def cpu_seconds(command: list[str]) -> float:
    def spent() -> float:
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        return used.ru_utime + used.ru_stime

    before = spent()
    variables = os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run(command, check=True, cwd=HERE, env=variables, capture_output=True)
    return spent() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        phones = Path(scratch, "phones.parquet")
        pd.read_parquet(arguments.recordings).query("device == 'phone'").to_parquet(phones)
        trueshift = str(Path(sys.executable).with_name("trueshift"))
        for name in arguments.models:
            places = [f"data.path={phones}", f"study={scratch}/{name}"]
            ours = cpu_seconds([trueshift, *STUDY, *MODELS[name], *places])
            plain = cpu_seconds([sys.executable, "plain_people.py", str(phones), name])
            print(
                f"{name}: {plain / ours:.2f} times as fast ({ours:.0f} s against {plain:.0f} s)", flush=True
            )


if __name__ == "__main__":
    main()
