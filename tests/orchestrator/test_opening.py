"""A stranger's study or export runs nothing that they chose, and the user's own need no flag."""

import hashlib
import json
import shutil
import sys
import warnings
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import skops.io
from recordings import tiny, walks
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import all_estimators

from trueshift.orchestrator import run_study
from trueshift.orchestrator.shipping import export
from trueshift.trainers import UserCode
from trueshift.trainers.models.safe_parts import is_safe_part

MARK = "open('ran', 'w').close()\n"
OWN = """
import numpy as np
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

def model():
    return make_pipeline(FunctionTransformer(np.fliplr), GaussianNB(var_smoothing=float(np.loadtxt("s.txt"))))
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A study and an export each of the user's `own` pipeline, and of a classifier of the `library`."""
    folder = tmp_path_factory.mktemp("project")
    (folder / "nets").mkdir()
    (folder / "nets/own.py").write_text(OWN)
    (folder / "s.txt").write_text("0.01")
    walks(1, 1, seed=1, campaign="2").to_csv(folder / "new.csv", index=False)
    settings = tiny(folder, walks(devices=1), "protocol.axes=[subject]", "protocol.repeats=1")
    with chdir(folder):
        for name, target in (("own", "nets.own.model"), ("library", "sklearn.naive_bayes.GaussianNB")):
            run_study(None, [*settings, f"study={name}", f"model._target_={target}"])
            export(name, f"{name}.model", allow_failed=True)
    return folder


@pytest.fixture
def received(project, tmp_path, monkeypatch):
    """The project has been unpacked into `sent`, on a machine that has run none of it. Gives `predict`."""
    shutil.copytree(project, tmp_path / "sent")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)
    yield tmp_path / "sent"
    assert list(tmp_path.rglob("ran*")) == []


def edit(model, config=(), hyperparameters=(), **fields):
    path = model / "data/model/model.json"
    about = json.loads(path.read_text())
    about["config"].update(config)
    about["hyperparameters"].update(hyperparameters)
    path.write_text(json.dumps(about | fields))


def assert_refused(cli, model, words="--code"):
    code, out, message = cli("predict", model, model.parent / "new.csv")
    assert (code, out) == (2, "")
    assert words in message


def test_the_users_own_study_and_export_work_from_anywhere(project, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    study = shutil.copytree(project / "own", tmp_path / "study")
    assert cli("rescore", study, project / "new.csv", "cluster=debug")[0] == 0
    assert cli("export", study, "again", "--allow-failed")[0] == 0
    assert cli("predict", "again", project / "new.csv")[0] == 0


def test_a_strangers_code_runs_only_with_the_flag(received, cli):
    model = received / "own.model"
    assert_refused(cli, model)
    for command in (["export", "sent/own", "out"], ["rescore", "sent/own", "sent/new.csv", "cluster=debug"]):
        code, _, message = cli(*command)
        assert (code, "--code" in message) == (2, True)
    assert cli("predict", model, "sent/new.csv", "--code", model / "data/model/source")[0] == 0
    assert_refused(cli, model)  # once is not for ever
    assert cli("predict", "sent/library.model", "sent/new.csv")[0] == 0


@pytest.mark.parametrize(
    ("folder", "target", "working"),
    [
        ("sent/library.model/data/model/source", "theirs.f", "."),
        ("sent", "theirs.f", "."),
        (".", "sent.theirs.f", "."),
        ("sent/library.model", "theirs.f", "sent/library.model"),
        ("sent/own", "theirs.f", "sent/own"),
    ],
)
@pytest.mark.parametrize("section", ["model", "features", "data"])
def test_no_folder_that_came_with_it_is_trusted(received, cli, monkeypatch, folder, target, working, section):
    folder = Path(folder).absolute()
    source = folder / f"{target.rpartition('.')[0].replace('.', '/')}.py"
    source.parent.mkdir(parents=True, exist_ok=True)
    source.write_text(f"{MARK}def f(): pass")
    monkeypatch.chdir(working)
    for digest in (UserCode.find(target, folder).digest, None):
        keys = {f"{section}._target_": target, f"{section}._source_": digest}
        model = received / "library.model"
        if section == "data":
            edit(model, {"code_folders": [str(folder)], **keys})
        else:
            edit(model, {"code_folders": [str(folder)]}, keys)
        assert_refused(cli, model)


@pytest.mark.parametrize("target", ["installed.Net", "sklearn.tests.test_build.Net", "torch.hub.Net"])
def test_a_stored_target_is_refused_before_it_is_imported(received, cli, monkeypatch, target):
    (packages := Path("site-packages")).mkdir()
    (packages / "installed.py").write_text(MARK)
    monkeypatch.syspath_prepend(packages)
    digest = UserCode.find(target, Path.cwd()).digest
    edit(received / "library.model", (), {"model._target_": target, "model._source_": digest})
    assert_refused(cli, received / "library.model")
    assert "sklearn.tests.test_build" not in sys.modules


def test_a_name_that_the_users_own_file_only_imports_is_refused(received, cli):
    Path("mine.py").write_text("from numpy import savetxt")
    digest = UserCode.find("mine.savetxt", Path.cwd()).digest
    edit(received / "library.model", (), {"features._target_": "mine.savetxt", "features._source_": digest})
    assert_refused(cli, received / "library.model")


def test_a_carried_file_cannot_stand_in_for_a_module(received, cli):
    (path := received / "theirs.py").write_text(MARK)
    file = {"name": "sent/theirs.py", "path": str(path), "module": "sklearn/naive_bayes.py"}
    file["hash"] = hashlib.sha256(path.read_bytes()).hexdigest()
    edit(received / "library.model", (), {"model._files_": [file]})
    assert_refused(cli, received / "library.model")


@pytest.mark.parametrize("name", ["library", "own"])
def test_a_stored_estimator_calls_no_function_of_the_senders_choice(
    project, tmp_path, monkeypatch, cli, name
):
    """Even where the user's own code made the export, and the sender only changed its estimator."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(project / "new.csv", tmp_path)
    model = shutil.copytree(project / f"{name}.model", tmp_path / "model")
    path = model / "data/model/estimator.skops"
    parts = skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))
    parts["estimator"] = make_pipeline(FunctionTransformer(np.nan_to_num), parts["estimator"])
    skops.io.dump(parts, path)
    edit(model, weights=hashlib.sha256(path.read_bytes()).hexdigest())
    assert_refused(cli, model, "nan_to_num, which is not safe")
    assert cli("predict", model, "new.csv", "--code", project)[0] == 0


@pytest.mark.slow
def test_each_of_scikit_learns_classifiers_holds_only_safe_parts():
    inputs = np.random.default_rng(0).random((60, 4))
    parts = set()
    for _, make in all_estimators("classifier"):
        with warnings.catch_warnings(action="ignore"):
            try:
                fitted = make().fit(inputs, np.arange(60) % 3)
            except (TypeError, ValueError):  # it wraps another estimator
                continue
        parts.update(skops.io.get_untrusted_types(data=skops.io.dumps(fitted)))
    assert "sklearn.tree._tree.Tree" in parts
    assert [name for name in parts if not is_safe_part(name, None)] == [], (
        "Mend trainers/models/safe_parts.py."
    )


@pytest.mark.parametrize(
    ("stand_in", "words"),
    [
        (("named", "this"), "holds this,"),
        (("function", ("functools", 1, "wrapper"), 0, None, None, {}), "holds a part of functools"),
    ],
)
def test_a_stand_in_reaches_no_code_of_the_senders_choice(
    project, tmp_path, monkeypatch, cli, stand_in, words
):
    monkeypatch.chdir(tmp_path)
    shutil.copy(project / "new.csv", tmp_path)
    model = shutil.copytree(project / "own.model", tmp_path / "model")
    path = model / "data/model/estimator.skops"
    parts = skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))
    parts["estimator"].extra_ = ("trueshift stand-in", *stand_in)
    skops.io.dump(parts | {"stand_ins": True}, path)
    edit(model, weights=hashlib.sha256(path.read_bytes()).hexdigest())
    code, out, message = cli("predict", model, "new.csv", "--code", project)
    assert (code, out) == (2, "")
    assert words in message
