"""A store, a report and an export give away no recording and no secret."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from planted import expected, lopsided, named, with_fault
from recordings import tiny, walks

from trueshift.analysis import Study
from trueshift.analysis.report import render
from trueshift.analysis.store import unpack_known
from trueshift.orchestrator import ConfigError, run_study
from trueshift.orchestrator.config import compose
from trueshift.orchestrator.shipped import Model
from trueshift.orchestrator.shipping import export
from trueshift.trainers import CarriedFile

ONE_STAGE = ("protocol.repeats=1", "protocol.axes=[device]", "protocol.holdout.device=[d2]")
OTHER_KEEPERS = ("model=svm", "model._target_=own.Nearest")
SECRET = "made-up-4711-for-this-test"
OWN = """
import numpy as np, torch
from sklearn.naive_bayes import GaussianNB
from trueshift.trainers import Recipe

class Licensed(GaussianNB):
    def __init__(self, licence=None, priors=None, var_smoothing=1e-9):
        super().__init__(priors=priors, var_smoothing=var_smoothing)
        self.licence = licence

    def predict_proba(self, rows):
        if "4711" not in self.licence:
            raise ValueError(f"{self.licence} has run out")
        return super().predict_proba(rows)

class Nearest(Recipe):
    def __init__(self, classes):
        self.classes = classes

    def fit(self, train, stopping, run):
        self.state = {"rows": torch.tensor(train.array().mean(1)), "labels": torch.tensor(train.labels)}

    def predict_proba(self, windows):
        nearest = torch.cdist(torch.tensor(windows.array().mean(1)), self.state["rows"]).argmin(1)
        return torch.eye(self.classes)[self.state["labels"][nearest]]

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state = state
"""


def contents(*folders):
    """The bytes of every file, and of all that is packed in one."""
    for path in (path for folder in folders for path in folder.rglob("*") if path.is_file()):
        yield path.read_bytes()
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                yield from map(archive.read, archive.namelist())


def samples_in(frame, *folders):
    """How many of the recorded samples stand in these folders, as a row of numbers."""
    stored = b"".join(contents(*folders))
    rows = frame[["x", "y", "z"]].to_numpy()[::20]
    return sum(row.astype(np.float32).tobytes() in stored or row.tobytes() in stored for row in rows)


@pytest.fixture(scope="module")
def swapped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("swapped")
    frame = lopsided()
    frame = with_fault(frame, frame["device"] == "d2", "swap")
    run_study(overrides=tiny(folder, frame, "model=naive_bayes", *ONE_STAGE))
    export(folder / "study", folder / "model", allow_failed=True)
    shutil.copytree(folder / "study", folder / "shared", ignore=shutil.ignore_patterns("private"))
    return folder, frame


def test_windows_stay_in_the_private_folder(swapped):
    folder, frame = swapped
    assert samples_in(frame, folder / "shared", folder / "model") == 0
    assert samples_in(frame, folder / "study/private") > 100
    files = [path for path in (folder / "study/private").rglob("*") if path.is_file()]
    assert {path.stat().st_mode & 0o777 for path in files} == {0o600}
    assert "is its training data" not in (folder / "model/MODEL_CARD.md").read_text(encoding="utf-8")


def test_a_reader_without_them_gets_the_same_causes_and_drift(swapped):
    folder, _ = swapped
    (own,) = Study.open(folder / "study").why()
    (shared,) = Study.open(folder / "shared").why()
    assert named(shared.shifts) == expected("swap")
    assert shared.sentences == own.sentences
    assert shared.signals.equals(own.signals)
    assert len(own.worst) > 0
    assert len(shared.worst) == 0

    export(folder / "shared", folder / "theirs", allow_failed=True)
    new = lopsided(subjects=1, devices=1, seed=5)
    assert not Model(folder / "theirs").drift(new).unlike
    assert Model(folder / "theirs").drift(with_fault(new, new.index, "units")).unlike


def test_the_store_gets_windows_when_asked(tmp_path):
    frame = walks(subjects=2)
    run_study(overrides=tiny(tmp_path, frame, "model=naive_bayes", *ONE_STAGE, "tracking.windows=true"))
    assert samples_in(frame, tmp_path / "study/artifacts") > 50


def test_the_rows_of_a_table_of_features_cannot_be_read_back(tmp_path):
    frame = walks(noise=1, length=30)
    frame.loc[7, ["x", "y", "z"]] = [9, 9, 9]  # somebody who stands out
    more = "model=naive_bayes", "window.length=1", "window.step=1"
    run_study(overrides=tiny(tmp_path, frame, *more, *ONE_STAGE))
    export(tmp_path / "study", tmp_path / "model", allow_failed=True)
    (file,) = (tmp_path / "model/data").rglob("*.npz")
    known = unpack_known(file.read_bytes())
    points = known.traits[:, :, 0] * known.scale / 2
    assert len(points) <= len(frame) / 5
    assert np.abs(points - 9).max(axis=1).min() > 3
    rows = frame[["x", "y", "z"]].to_numpy()
    assert (np.abs(points[:, None] - rows).max(axis=2).min(axis=0) < 0.02).mean() < 0.01


@pytest.mark.parametrize(
    "model", ["model=knn", *(pytest.param(model, marks=pytest.mark.slow) for model in OTHER_KEEPERS)]
)
def test_a_model_that_is_its_training_data_says_so(tmp_path, monkeypatch, model):
    (tmp_path / "own.py").write_text(OWN)
    monkeypatch.chdir(tmp_path)
    run_study(overrides=tiny(tmp_path, walks(subjects=2, length=30), model, *ONE_STAGE))
    export("study", "model", allow_failed=True)
    assert "is its training data" in (tmp_path / "model/MODEL_CARD.md").read_text(encoding="utf-8")


LICENSED = ("model._target_=own.Licensed", "model.licence=v2:${oc.env:LICENCE}")


@pytest.fixture
def licensed(tmp_path, monkeypatch):
    (tmp_path / "own.py").write_text(OWN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LICENCE", SECRET)
    return tiny(tmp_path, walks(subjects=2), *LICENSED, *ONE_STAGE)


def test_a_secret_reaches_the_model_and_nothing_else(licensed, tmp_path, cli, monkeypatch):
    shown = [
        cli("run", *licensed, "--cfg", "job", "--resolve"),
        cli("plan", *licensed, "--json"),
        cli("run", *licensed),
        cli("export", "study", "model", "--allow-failed"),
        cli("predict", "model", "walks.parquet"),
    ]
    assert [code for code, *_ in shown] == [0] * 5
    assert "v2:<secret LICENCE>" in shown[0][1]
    assert SECRET not in str(shown) + render(Study.open("study"))
    assert not any(SECRET.encode() in data for data in contents(tmp_path))

    monkeypatch.delenv("LICENCE")
    code, _, message = cli("predict", "model", "walks.parquet")
    assert code == 2
    assert "environment variable LICENCE" in message


KEYED = """
import os
from pathlib import Path
from sklearn.naive_bayes import GaussianNB

def model():
    for path in map(Path, {names}):
        if path.exists():
            path.read_text()
    return GaussianNB(var_smoothing=float(os.getenv("SMOOTHING", Path("tokens.txt").read_text())))
"""


def test_files_of_secrets_that_the_code_opens_are_neither_stored_nor_shipped(tmp_path, cli, monkeypatch):
    names = [".env", "prod.env", "conf/secrets.yaml", "home/.netrc", "home/.cache/hub/token", ".aws/config"]
    monkeypatch.chdir(tmp_path)
    Path("keyed.py").write_text(KEYED.format(names=names))
    Path("tokens.txt").write_text("0.0001234")
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(SECRET)
    run_study(overrides=tiny(tmp_path, walks(subjects=2), "model._target_=keyed.model", *ONE_STAGE))
    code, _, note = cli("export", "study", "model", "--allow-failed")
    assert code == 0 and "may hold secrets" in note
    kept = list(contents(tmp_path / "study", tmp_path / "model"))
    assert b"0.0001234" in kept and not any(SECRET.encode() in data for data in kept)
    for name in (*names, "tokens.txt"):
        Path(name).unlink()
    assert cli("predict", "model", "walks.parquet")[0] == 0


@pytest.mark.slow
def test_an_export_that_holds_such_a_file_still_reads_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("keyed.py").write_text(KEYED.format(names=[]).replace("tokens.txt", ".smoothing"))
    Path(".smoothing").write_text("0.001")
    run_study(overrides=tiny(tmp_path, walks(subjects=2), "model._target_=keyed.model", *ONE_STAGE))
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(CarriedFile, "may_hold_secrets", False)
        export("study", "model", allow_failed=True)
    Path(".smoothing").unlink()
    (file,) = Model("model").configuration.model.code.files
    assert file.content == b"0.001"


@pytest.mark.slow
def test_the_last_training_takes_no_variable_that_the_judged_ones_lacked(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("keyed.py").write_text(KEYED.format(names=[]))
    Path("tokens.txt").write_text("0.001")
    over_people = ("protocol.population=subject", "protocol.rotate_repeats=1")
    run_study(overrides=tiny(tmp_path, walks(devices=1), "model._target_=keyed.model", *over_people))
    monkeypatch.setenv("SMOOTHING", "0.002")
    code, _, message = cli("export", "study", "model", "--allow-failed")
    assert code == 2 and "reads SMOOTHING from the environment, and was judged without" in message
    monkeypatch.delenv("SMOOTHING")
    assert cli("export", "study", "model", "--allow-failed")[0] == 0


def test_an_error_does_not_quote_a_secret(licensed, cli, monkeypatch):
    monkeypatch.setenv("LICENCE", "made-up-and-expired")
    code, _, message = cli("plan", *licensed)
    assert code == 2
    assert "v2:<secret LICENCE> has run out" in message


@pytest.mark.parametrize(
    "overrides",
    [
        ["data.path=${oc.env:API_KEY}"],
        ["data.examples=index.csv", "model.command=train --key ${oc.env:API_KEY}"],
        ["data.examples=index.csv", "model.command=train {licence}", "model.licence=${oc.env:LICENCE}"],
    ],
)
def test_a_secret_is_refused_where_it_would_be_stored(overrides, monkeypatch):
    monkeypatch.setenv("API_KEY", SECRET)
    monkeypatch.setenv("LICENCE", SECRET)
    with pytest.raises(ConfigError, match="secret") as refusal:
        compose(None, overrides)
    assert SECRET not in str(refusal.value)


def test_numbers_and_switches_from_the_environment_keep_their_types(licensed, monkeypatch):
    variables = {"NUM_TOKENS": "4096", "PIN_MEMORY": "false", "CLS_TOKEN": "true"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    stored = compose(None, [*licensed, *(f"model.{name}=${{oc.env:{name}}}" for name in variables)]).stored()
    assert [stored[f"model.{name}"] for name in variables] == [4096, False, True]
