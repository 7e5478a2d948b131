"""An exported model leaves Python, is served and registered, and says when recordings are unlike its own."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import requests
from planted import FAULTS, expected, lopsided, named, with_fault
from recordings import tiny
from tables import small

from trueshift.analysis import Study
from trueshift.analysis.store import mlflow_client
from trueshift.orchestrator import run_study
from trueshift.orchestrator.errors import ConfigError
from trueshift.orchestrator.shipped import Model
from trueshift.orchestrator.shipping import export
from trueshift.orchestrator.shipping.converting import require_convertible
from trueshift.orchestrator.shipping.requirements import requirements
from trueshift.orchestrator.tracking import database_uri
from trueshift.trainers import InputError

NEW = lopsided(subjects=1, devices=1, seed=5, noise=0.6).drop(columns="label")
WINDOWS = NEW[["x", "y", "z"]].to_numpy(np.float32).reshape(6, 60, 3)[:, :8]
OWN = """
import torch, yaml

class Fixed(torch.nn.Module):
    def __init__(self, channels, classes):
        super().__init__()
        self.head = torch.nn.Linear(channels, classes)

    def forward(self, x):
        return self.head(torch.stack([own.mean(0) if own.sum() > 0 else own.amax(0) for own in x]))

def doubled(frame):
    return 2 * frame
"""


def trained(folder, *more):
    overrides = tiny(folder, lopsided(noise=0.6), "protocol.repeats=1", "protocol.axes=[subject]", *more)
    return run_study(overrides=overrides)


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    """Exported after its recordings are gone."""
    folder = tmp_path_factory.mktemp("shipped")
    study = trained(folder, "model=naive_bayes", "data.rate=10")
    (folder / "walks.parquet").unlink()
    export(study.folder, folder / "model", allow_failed=True)
    return folder


def chances(answer):
    return answer.filter(like="p(").to_numpy()


def test_it_takes_arrays_as_well_as_frames(shipped):
    import mlflow

    model = mlflow.pyfunc.load_model(str(shipped / "model"))
    whole = model.predict(NEW)
    first = whole.loc[whole["start"] == 0]
    for windows in (WINDOWS, WINDOWS.tolist()):
        assert model.predict(windows)["predicted"].tolist() == list("aabbcc")
    np.testing.assert_allclose(chances(model.predict(WINDOWS)), chances(first), atol=1e-5)
    np.testing.assert_allclose(
        chances(model.predict(NEW[["x", "y", "z"]].to_numpy()[:60])), chances(whole)[:14]
    )
    signature = model.metadata.signature
    assert signature.inputs.inputs[0].shape == (-1, 8, 3)
    assert list(model.predict(model.input_example)) == signature.outputs.input_names()
    for bad, message in [
        (WINDOWS[:, :5], "shape"),
        (WINDOWS * np.nan, "missing"),
        ("walks.csv", "Give a frame"),
    ]:
        with pytest.raises(mlflow.MlflowException, match=message):
            model.predict(bad)


def test_its_requirements_carry_trueshift_and_name_no_stranger(shipped):
    *pins, wheel = (shipped / "model/requirements.txt").read_text().split()
    assert all("==" in pin and "trueshift" not in pin for pin in pins)
    with zipfile.ZipFile(shipped / "model" / wheel) as archive:
        assert "trueshift/orchestrator/shipped.py" in archive.namelist()
    pins, private = requirements(["yaml", "sklearn", "trueshift", "only_a_folder"])
    assert any(pin.startswith("PyYAML==") for pin in pins) and private[-1] == "only_a_folder"
    assert "time for one window" in (shipped / "model/MODEL_CARD.md").read_text(encoding="utf-8")


def test_predict_refuses_other_units_unless_told(shipped, cli, tmp_path):
    for factor in (9.81, 1 / 9.81):
        NEW.assign(**{name: NEW[name] * factor for name in "xyz"}).to_csv(tmp_path / "g.csv", index=False)
        code, out, message = cli("predict", shipped / "model", tmp_path / "g.csv")
        assert (code, out) == (2, "") and "times as large" in message and "--any-units" in message
    code, out, message = cli("predict", shipped / "model", tmp_path / "g.csv", "--any-units")
    assert code == 0 and out.count("\n") == 1 + 6 * 14 and "times as large" in message
    model = Model(shipped / "model")
    assert model.predict(WINDOWS[:1])["predicted"].tolist() == ["a"]  # a quiet class is no other unit
    mixed = pd.concat([NEW, NEW.assign(subject="s2"), NEW.assign(device="d9", x=NEW["x"] * 57)])
    with pytest.raises(InputError, match="times as large"):
        model.predict(mixed)


def test_records_are_refused_without_a_decoder(shipped):
    with pytest.raises(ConfigError, match="no decoder"):
        Model(shipped / "model").predict(NEW, {"records": True})


def test_only_an_estimator_needs_skl2onnx(monkeypatch):
    monkeypatch.setitem(sys.modules, "skl2onnx", None)
    require_convertible(small("cnn"))
    with pytest.raises(ConfigError, match="needs skl2onnx"):
        require_convertible(small("forest"))


def test_a_path_that_fails_is_named_and_no_other(shipped, cli, tmp_path, monkeypatch):
    NEW.to_csv(tmp_path / "new.csv", index=False)
    (out := tmp_path / "answers.parquet").symlink_to(tmp_path / "missing" / "answers.parquet")
    code, _, message = cli("predict", shipped / "model", tmp_path / "new.csv", "-o", out)
    assert code == 2 and str(out) in message and "current folder" not in message

    (gone := tmp_path / "gone").mkdir()
    monkeypatch.chdir(gone)
    gone.rmdir()
    assert cli("plan", "example=watch") == (2, "", "error: the current folder no longer exists.\n")


def test_drift_names_the_group_the_channel_and_the_cause(shipped, cli, tmp_path):
    model = Model(shipped / "model")
    assert not model.drift(NEW).unlike
    assert not any(model.drift(own).unlike for _, own in NEW.groupby("recording"))
    both = pd.concat([NEW, NEW.assign(device="new", recording=NEW["recording"] + "b")], ignore_index=True)
    for fault in FAULTS:
        found = model.drift(with_fault(both, both["device"] == "new", fault))
        assert [(one.group["device"], one.unlike) for one in found.groups] == [("new", True), ("d1", False)]
        assert named(found.groups) == expected(fault), fault
    assert "the rate is 5 Hz" in model.drift(NEW.iloc[::2]).groups[0].causes[0].text

    NEW.to_csv(tmp_path / "same.csv", index=False)
    code, out, _ = cli("drift", shipped / "model", tmp_path / "same.csv")
    assert code == 0 and "no guarantee" in out
    NEW.assign(y=1.5).to_csv(tmp_path / "dead.csv", index=False)
    code, out, _ = cli("drift", shipped / "model", tmp_path / "dead.csv")
    assert code == 3 and "y is dead" in " ".join(out.split())
    assert json.loads(cli("drift", shipped / "model", tmp_path / "dead.csv", "--json")[1])["unlike"] is True
    NEW.head(20).to_csv(tmp_path / "short.csv", index=False)
    code, _, message = cli("drift", shipped / "model", tmp_path / "short.csv")
    assert code == 2 and "It takes 10 windows" in message


def test_a_few_faulty_recordings_are_not_outvoted_by_the_others(shipped):
    model = Model(shipped / "model")
    pool = pd.concat([NEW.assign(recording=NEW["recording"] + copy) for copy in "abc"], ignore_index=True)
    pool = pool.drop(columns=["subject", "device"]).assign(x=pool["x"] + pool.index * 1e-5)
    clean, faulty = model.drift(pool), pool["recording"].str.endswith("c")
    assert not clean.unlike and "name no subject" in " ".join(clean.notes)
    found = model.drift(with_fault(pool, faulty, "dead"))
    assert [(one.unlike, one.windows) for one in found.groups] == [(True, 84), (False, 168)]
    assert named(found.groups) == expected("dead")
    pool.loc[faulty, ["x", "y", "z"]] *= 57
    with pytest.raises(InputError, match="times as large"):
        model.predict(pool)


def test_an_export_of_format_1_refuses_other_units_and_says_why_it_cannot_watch(cli, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/kinds1.tar.xz", tmp_path)
    code, _, message = cli("drift", tmp_path / "svm.model", tmp_path / "later.csv")
    assert code == 2 and "export it again" in message
    later = pd.read_csv(tmp_path / "later.csv")
    with pytest.raises(InputError, match="times as large"):
        Model(tmp_path / "svm.model").predict(later.assign(**{name: later[name] * 100 for name in "xyz"}))


@pytest.mark.parametrize("shared_disk", [False, True])
def test_a_registered_version_carries_its_run_and_verdict(shipped, cli, tmp_path, monkeypatch, shared_disk):
    import mlflow

    monkeypatch.setattr("trueshift.orchestrator.tracking.place.on_shared_disk", lambda _: shared_disk)
    study = shutil.copytree(shipped / "study", tmp_path / "moved")
    assert (
        cli("export", study, tmp_path / "no", "--register", "a/b")[0] == 2 and not (tmp_path / "no").exists()
    )
    for number in (1, 2):
        out = cli("export", study, tmp_path / str(number), "--allow-failed", "--register", "walks", "--json")[
            1
        ]
        assert json.loads(out)["registered"] == f"models:/walks/{number}"
    client, run_id = mlflow_client(database_uri(study)), json.loads(out)["run_id"]
    version = client.get_model_version("walks", "2")
    assert (version.run_id, version.tags["verdict"]) == (run_id, Study.open(study).verdict().status)
    place = version.source.split(f"{run_id}/")[1]
    assert len(list(study.rglob(f"{place}/MLmodel"))) == 1 and not list((shipped / "study").rglob(place))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", database_uri(study))
    assert len(mlflow.pyfunc.load_model("models:/walks/2").predict(WINDOWS)) == 6
    assert Study.open(study).verify().ok


def assert_onnx_agrees(study, folder):
    export(study.folder, folder, allow_failed=True, onnx=True)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    mixed = (WINDOWS + WINDOWS[::-1]) / 2  # between the classes, where the probabilities tell something
    for windows in (WINDOWS[:1], np.concatenate([WINDOWS, mixed])):
        (given,) = session.run(["probabilities"], {"windows": windows})
        np.testing.assert_allclose(given, chances(Model(folder).predict(windows)), atol=1e-3)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == list("abc")
    assert "it gave the judged model's answer" in (folder / "MODEL_CARD.md").read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        ("model=lstm",),
        ("model=gru", "model.layers=2"),
        ("model=cnn",),
        ("model=deepconvlstm", "train.max_epochs=1"),
        ("model=mlp", "features.sets.two=[z,x]", "features.name=two"),
        ("model=forest", "model.trees=10"),
        ("model=knn", "model.statistics=triaxial"),
        ("model=naive_bayes",),
    ],
    ids=lambda settings: settings[0][6:],
)
def test_onnx_answers_as_the_judged_model(tmp_path, settings):
    assert_onnx_agrees(trained(tmp_path, *settings), tmp_path / "model")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("features._target_=own.doubled", "computed in Python"),
        ("train.normalisation=subject", "normalised by subject"),
        ("model=svm", "cannot convert a PairwiseSVM"),
        ("model._target_=own.Fixed", "PyTorch cannot export it"),
    ],
)
def test_what_cannot_be_converted_is_refused_with_the_reason(tmp_path, monkeypatch, setting, reason):
    monkeypatch.chdir(tmp_path)
    Path("own.py").write_text(OWN)
    study = trained(tmp_path, *["model=naive_bayes"] * (not setting.startswith("model")), setting)
    with pytest.raises(ConfigError, match=reason):
        export(study.folder, tmp_path / "model", allow_failed=True, onnx=True)
    assert not (tmp_path / "model").exists()
    export(study.folder, tmp_path / "model", allow_failed=True)
    assert ("PyYAML==" in Path("model/requirements.txt").read_text()) == ("own." in setting)
    assert len(Model("model").predict(np.array(json.loads(Path("model/input_example.json").read_text()))))


@pytest.mark.slow
def test_onnx_that_answers_otherwise_is_refused(shipped, tmp_path, monkeypatch):
    from trueshift.trainers.models import portable

    full = portable._full
    monkeypatch.setattr(portable, "_full", lambda windows: full(windows.flip(2)))
    with pytest.raises(ConfigError, match="would answer otherwise"):
        export(shipped / "study", tmp_path / "model", allow_failed=True, onnx=True)


@pytest.mark.slow
def test_it_is_served_by_mlflow_from_its_own_wheel(shipped, tmp_path):
    (wheel,) = (shipped / "model/wheels").iterdir()
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--target",
        tmp_path / "site",
        wheel,
    ]
    subprocess.run(pip, check=True, capture_output=True)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "PATH": path}
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "models",
        "serve",
        "-m",
        shipped / "model",
        "--env-manager",
        "local",
    ]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    server = subprocess.Popen(command, cwd=tmp_path, env=variables, start_new_session=True)

    address = f"http://127.0.0.1:{port}/invocations"

    def ask(body):
        return requests.post(address, json=body, timeout=120)

    try:
        while True:
            try:
                answer = ask({"inputs": WINDOWS.tolist()})
                break
            except requests.ConnectionError:
                assert server.poll() is None
                time.sleep(1)
        assert [row["predicted"] for row in answer.json()["predictions"]] == list("aabbcc")
        assert len(ask({"inputs": NEW.to_dict("list")}).json()["predictions"]) == 6 * 14
        assert ask(json.loads((shipped / "model/serving_input_example.json").read_text())).ok
        parquet = {"Content-Type": "application/vnd.apache.parquet"}
        answer = requests.post(address, NEW.to_parquet(), headers=parquet, timeout=120)
        assert len(answer.json()["predictions"]) == 6 * 14
        assert requests.post(address, NEW.to_csv(), headers={"Content-Type": "text/csv"}).status_code == 400
        assert "'inputs'" in ask({"dataframe_split": NEW.to_dict("split")}).text
        refused = ask(large := {"inputs": (WINDOWS * 100).tolist()})
        assert refused.status_code == 400 and "times as large" in refused.text
        assert ask(large | {"params": {"any_units": True}}).ok
    finally:
        os.killpg(server.pid, 15)
        server.wait()
    assert list((tmp_path / "site/trueshift/orchestrator").rglob("shipped*.pyc"))
