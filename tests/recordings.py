"""Small made-up recordings, and a study config that trains on them in moments."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

SHARED = Path(__file__).parents[2] / "shared" / "data"


def shared(name):
    path = SHARED / name / f"{name}.parquet"
    if not path.exists():
        pytest.skip(f"the public recordings {name} are not at hand")
    return path


def walks(
    subjects=3, devices=2, classes=3, takes=2, length=60, seed=0, learnable=True, noise=0.2, **constants
):
    """At 10 Hz. Each class has its own level; or, if not `learnable`, each recording a chance one."""
    random, frames = np.random.default_rng(seed), []
    for subject, device, label, take in product(
        range(subjects), range(devices), range(classes), range(takes)
    ):
        level = np.array([label, -label, label % 2]) * 2.0 if learnable else random.normal(0, 3, 3)
        frame = pd.DataFrame(level + random.normal(0, noise, (length, 3)), columns=["x", "y", "z"])
        groups = {"subject": f"s{subject + 1}", "device": f"d{device + 1}", "label": "abcdefghij"[label]}
        name = "_".join([*groups.values(), str(take), *constants.values()])
        frames.append(frame.assign(time=np.arange(length) / 10, recording=name, **groups, **constants))
    return pd.concat(frames, ignore_index=True)


def beats(subjects=3, events=40, seed=0, **constants):
    """At 10 Hz, with a marker every 3 to 9 samples. Each class has its own height two samples later."""
    random, frames = np.random.default_rng(seed), []
    for subject in range(subjects):
        rows, labels = np.cumsum(random.integers(3, 10, events)), random.integers(1, 3, events)
        frame = pd.DataFrame(random.normal(0, 0.2, (rows[-1] + 10, 3)), columns=["x", "y", "z"]).assign(
            marker=0
        )
        frame.loc[rows, "marker"] = labels
        frame.loc[rows + 2, "x"] += 6 * labels - 9
        name = "_".join([f"s{subject + 1}", *constants.values()])
        frames.append(
            frame.assign(time=frame.index / 10, subject=f"s{subject + 1}", recording=name, **constants)
        )
    return pd.concat(frames, ignore_index=True)


def takes(**options):
    """Walks of 3 to 40 samples."""
    frame = walks(**{"devices": 1, "takes": 4, "length": 40, **options})
    lengths = np.random.default_rng(0).integers(3, 41, len(frame) // 40).repeat(40)
    return frame[frame.index % 40 < lengths].reset_index(drop=True)


def pockets(folder, turns, first=1):
    """Writes `folder/PERSON/ACTIVITY_TAKE.csv` at 10 Hz. `turns` has, for each person, the axes that their
    phone gives as x, y and z, such as `[-1, -2, 3]` for one that is upside down."""
    random, time = np.random.default_rng(first - 1), np.arange(80) / 10
    activities = {"sitting": ([0, 2, 9.6], 0.05), "walking": ([0, 9.6, 2], 2), "running": ([5, 8.2, 2], 7)}
    for (person, turn), (label, (gravity, swing)), take in product(
        enumerate(turns, first), activities.items(), (1, 2)
    ):
        phases = 2 * np.pi * (random.uniform(1.5, 2.5) * time[:, None] + random.random(3))
        values = gravity + swing * np.sin(phases) * [0.5, 1, 0.7] + random.normal(0, 0.3, (len(time), 3))
        frame = pd.DataFrame(values[:, np.abs(turn) - 1] * np.sign(turn), columns=["acc_x", "acc_y", "acc_z"])
        path = Path(folder, f"p{person:02}", f"{label}_{take}.csv")
        path.parent.mkdir(parents=True, exist_ok=True)
        frame.assign(time=time).to_csv(path, index=False)


def tiny(folder, frame=None, *more):
    """Overrides for a study in `folder` on `frame`, which is written there as walks.parquet.

    It trains in the test's own process, unless `more` names another cluster.
    """
    path = Path(folder) / "walks.parquet"
    if frame is not None or not path.exists():
        (walks() if frame is None else frame).to_parquet(path)
    return [
        f"study={Path(folder) / 'study'}",
        f"data.path={path}",
        "data.channels=[x,y,z]",
        "window.length=8",
        "window.step=4",
        "train.max_epochs=6",
        "train.batch_size=32",
        "train.lr=0.03",
        "protocol.repeats=3",
        "cluster=debug",
        *more,
    ]


def pulses(subjects=5, takes=2, length=60, seed=0, offset=0.0, learnable=True, **constants):
    """At 10 Hz. `pulse` wanders around 70, and `x` follows it. Each person's pulse may have an `offset`."""
    random, frames = np.random.default_rng(seed), []
    for subject, take in product(range(subjects), range(takes)):
        effort = 2 * np.sin(np.arange(length) / 9 + random.uniform(0, 6))
        frame = pd.DataFrame(random.normal(0, 0.3, (length, 3)), columns=["x", "y", "z"])
        frame["x"] += effort * learnable
        name = "_".join([f"s{subject + 1}", str(take), *constants.values()])
        pulse = 70 + 10 * effort + offset * (-1) ** subject * (1 + subject / 10)
        time = 100 * take + np.arange(length) / 10
        frames.append(
            frame.assign(pulse=pulse, time=time, subject=f"s{subject + 1}", recording=name, **constants)
        )
    return pd.concat(frames, ignore_index=True)
