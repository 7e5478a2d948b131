"""The manual's table of well-known data sets, on made-up files in their layouts; and a user's own loader."""

import re
import shlex
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from trueshift.orchestrator import run_study
from trueshift.orchestrator.cli import main
from trueshift.orchestrator.config import compose
from trueshift.orchestrator.errors import ConfigError
from trueshift.orchestrator.shipped import Model
from trueshift.orchestrator.work import Dataset, load_table

PAGE = (Path(__file__).parents[2] / "docs" / "guides" / "recordings.md").read_text(encoding="utf-8")
LINES = re.findall(r"^\| ([^|]+) \| `([^`]+)` \|(?: `([^`]+)`)? \| rebuilt \|$", PAGE, re.MULTILINE)
LOADER = re.findall(r'```python title="har.py"\n(.*?)```', PAGE, re.DOTALL)[0]
ROWS, PEOPLE, CLASSES = 64, (1, 2, 3, 4, 5), (1, 2)


def signal(person, label, width):
    return np.random.default_rng([person, label]).normal(0, label, (ROWS, width)).round(4)


def put(name, rows, separator=" ", end="", header=""):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    with Path(name).open("a") as file:
        file.write(
            header * (not file.tell()) + "".join(separator.join(map(str, row)) + f"{end}\n" for row in rows)
        )


def mat(name, **arrays):
    Path(name).parent.mkdir(exist_ok=True)
    savemat(name, arrays)


def har(person, label, root="UCI HAR Dataset"):
    side, starts = "test" if person % 3 == 0 else "train", range(0, ROWS - 15, 8)
    for axis, values in zip("xyz", signal(person, label, 3).T, strict=True):
        put(
            f"{root}/{side}/Inertial Signals/body_acc_{axis}_{side}.txt", [values[n : n + 16] for n in starts]
        )
    put(f"{root}/{side}/subject_{side}.txt", [[person] for _ in starts])
    put(f"{root}/{side}/y_{side}.txt", [[label] for _ in starts])


def numbered(person, label, width):
    return enumerate(signal(person, label, width), ROWS * label)


def ninapro(person, _):
    emg = np.concatenate([signal(person, label, 10) for label in CLASSES])
    mat(
        f"S{person}_A1_E1.mat",
        emg=emg,
        glove=emg + 1,
        restimulus=np.repeat(CLASSES, ROWS)[:, None],
        subject=person,
    )


HHAR = "Index,Arrival_Time,Creation_Time,x,y,z,User,Model,Device,gt\n"
# How a person's class is written, and the number of channels.
LAYOUTS = {
    "UCI HAR": (har, 3),
    "WISDM": (
        lambda p, c: put(
            "WISDM_ar_v1.1_raw.txt",
            [[p, "ab"[c - 1], 49105962326000 + n * 50_000_000, *row] for n, row in numbered(p, c, 3)],
            ",",
            ";",
        ),
        3,
    ),
    "PAMAP2": (
        lambda p, c: put(
            f"Protocol/subject10{p}.dat",
            [[n / 100, c, "NaN" if n % 11 else 90, *row] for n, row in numbered(p, c, 51)],
        ),
        51,
    ),
    "MHEALTH": (
        lambda p, c: put(f"mHealth_subject{p}.log", [[*row, c] for row in signal(p, c, 23)], "\t"),
        23,
    ),
    "Daily": (lambda p, c: put(f"data/a0{c}/p{p}/s01.txt", signal(p, c, 45), ","), 45),
    "MotionSense": (
        lambda p, c: put(
            f"A_DeviceMotion_data/{('wlk', 'jog')[c - 1]}_{c}/sub_{p}.csv",
            [[n, *row] for n, row in numbered(p, c, 3)],
            ",",
            header=",gravity.x,gravity.y,gravity.z\n",
        ),
        3,
    ),
    "HHAR": (
        lambda p, c: put(
            "Phones_accelerometer.csv",
            [
                [
                    n,
                    1424696633908 + n // 4 * 20,
                    1424696631913248572 + n * 5_000_000,
                    *row,
                    "abcde"[p - 1],
                    "nexus4",
                    "nexus4_1",
                    ("sit", "walk")[c - 1],
                ]
                for n, row in numbered(p, c, 3)
            ],
            ",",
            header=HHAR,
        ),
        3,
    ),
    "Ninapro": (ninapro, 10),
    "CWRU": (
        lambda p, c: mat(
            f"fault{c}/{c}0{p}.mat", **{f"X{c}0{p}_DE_time": signal(p, c, 1), f"X{c}0{p}RPM": 1797}
        ),
        1,
    ),
    "UTD-MHAD": (lambda p, c: mat(f"Inertial/a{c}_s{p}_t1_inertial.mat", d_iner=signal(p, c, 6)), 6),
}


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("har.py").write_text(LOADER)


@pytest.mark.parametrize(("layout", "line"), list(zip(LAYOUTS, LINES, strict=True)), ids=list(LAYOUTS))
def test_a_line_of_the_manual_reads_its_layout(layout, line):
    (write, width), (name, path, settings) = LAYOUTS[layout], line
    assert name.startswith(layout)
    for person, label in product(PEOPLE, CLASSES):
        write(person, label)
    assert main(["init", path, *shlex.split(settings)]) == 0
    assert "TO DO" not in Path("study.yaml").read_text()
    table = load_table(compose("study.yaml"))
    expected = np.concatenate([signal(person, label, width) for person, label in product(PEOPLE, CLASSES)])
    np.testing.assert_allclose(np.sort(table.values, axis=0), np.sort(expected, axis=0), rtol=1e-6)
    assert pd.Series(table.label).value_counts().tolist() == [5 * ROWS] * 2
    assert layout == "CWRU" or table.groups["subject"].nunique() == 5
    assert layout != "HHAR" or np.median(np.diff(table.time)) == pytest.approx(0.005, abs=1e-5)


def test_axes_in_their_own_files_point_to_a_loader(capsys):
    har(1, 1)
    assert main(["init", "UCI HAR Dataset"]) != 0
    assert "data._target_" in capsys.readouterr().err


@pytest.mark.slow
def test_a_loader_is_hashed_and_runs_only_as_it_was(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))  # other tests trust a copy of this loader
    for person, label in product(PEOPLE, CLASSES):
        har(person, label, "first")
        har(person + 5, label, "later")
    settings = "study=study data.path=first data._target_=har.read data.channels=[body*] cluster=debug"
    settings += " window.length=8 window.step=8 model=naive_bayes protocol.repeats=1"
    before = Dataset.of(config := compose(None, settings.split()), load_table(config))
    run_study(None, settings.split())
    assert main(["rescore", "study", "later", "cluster=debug"]) == 0
    assert main(["export", "study", "model", "--allow-failed"]) == 0
    answers = Model("model").predict("later")
    assert (len(answers), set(answers["subject"])) == (10 * ROWS // 8, {"6", "7", "8", "9", "10"})

    Path("har.py").write_text(LOADER + "\nraise SystemExit('this ran')\n")
    with pytest.raises(ConfigError, match=r"har\.read has changed.*that is model/data/model/source"):
        Model("model").predict("later")
    shutil.copytree("model/data/model/source", "trusted")
    assert Model("model", "trusted").predict("later").equals(answers)

    Path("har.py").write_text(LOADER + "\n# edited\n")
    after = Dataset.of(config := compose(None, settings.split()), load_table(config))
    assert after.config_hash(config.configuration()) != before.config_hash(config.configuration())


@pytest.mark.parametrize(
    ("target", "message"), [("os.listdir", "beside the config"), ("own.read", "must yield DataFrames")]
)
def test_a_loader_that_cannot_be_used(target, message):
    Path("own.py").write_text("def read(path):\n    yield [1]\n")
    with pytest.raises(ValueError, match=message):
        load_table(compose(None, ["data.path=.", f"data._target_={target}", "data.channels=[x]"]))
