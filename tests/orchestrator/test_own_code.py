"""Users' own models and features. The files are those of docs/guides/models.md."""

import json
import re
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from recordings import tiny, walks
from tables import small, task_of

from trueshift.analysis import Study
from trueshift.orchestrator import run_study
from trueshift.orchestrator.config.composing import compose
from trueshift.orchestrator.config.training import make_configuration
from trueshift.orchestrator.shipped import Model
from trueshift.orchestrator.shipping import export
from trueshift.trainers.configuration import ModelSpec
from trueshift.trainers.recipes.kinds import train_bundle, trainer_for
from trueshift.trainers.task import Member
from trueshift.trainers.usercode import UserCode

DOC = (Path(__file__).parents[2] / "docs/guides/models.md").read_text(encoding="utf-8")
SELF_SEEDING = """
import torch
from sklearn.tree import ExtraTreeClassifier
from parts.layers import head

torch.manual_seed(1)

class Net(torch.nn.Module):
    def __init__(self, channels, classes):
        super().__init__()
        torch.manual_seed(0)
        self.head = head(channels, classes)

    def forward(self, windows):
        torch.manual_seed(0)
        return self.head(windows.mean(1))

class Tree(ExtraTreeClassifier):
    pass
"""
FAULTY = """
import numpy as np
from sklearn.naive_bayes import GaussianNB

class Late(GaussianNB):
    '''On a few windows it is sound. Trained on all, it centres each call, or has no answer for class 0.'''

    def __init__(self, fault, priors=None, var_smoothing=1e-9):
        self.fault, self.priors, self.var_smoothing = fault, priors, var_smoothing

    def predict_proba(self, inputs):
        fault = self.fault if self.class_count_.sum() > 120 else None
        chances = super().predict_proba(inputs - inputs.mean(0) if fault == "centres" else inputs)
        return np.where((chances[:, :1] > 0.5) & (fault == "nan"), np.nan, chances)
"""


def faulty(folder, fault, *more):
    (folder / "faulty.py").write_text(FAULTY)
    model = ("model._target_=faulty.Late", f"model.fault={fault}")
    settings = tiny(folder, walks(devices=1, length=120), "protocol.axes=[subject]", "protocol.repeats=1")
    with chdir(folder):
        return run_study(None, [*settings, *model, *more])


def blocking(study):
    return {finding.code: finding.text for finding in study.verdict().findings if finding.blocks}


def test_a_breach_by_trained_weights_blocks_and_a_condition_is_said(tmp_path, cli):
    study = faulty(tmp_path, "centres", "train.normalisation=subject")
    assert study.verdict().stages[0].median == 1
    assert "depends on the other windows in its call" in blocking(study)["broken_contract"]
    assert study.verify().ok
    assert cli("export", study.folder, tmp_path / "model")[0] == 2
    export(study.folder, tmp_path / "model", allow_failed=True)
    for text in (study.verdict().headline, (tmp_path / "model/MODEL_CARD.md").read_text()):
        assert "only where each new subject has a like mix of classes" in text


def test_answers_that_are_not_finite_are_wrong_counted_and_block(tmp_path):
    study = faulty(tmp_path, "nan")
    (stage,) = study.verdict().stages
    scoring = study.scoring(stage.run_ids[0])
    assert scoring.counts.tolist() == [[0, 58, 0], [0, 58, 0], [0, 0, 58]]
    assert scoring.measures()["accuracy"] == pytest.approx(2 / 3)
    assert blocking(study)["not_finite"].startswith("58 answers")
    assert study.verify().ok
    export(study.folder, tmp_path / "model", allow_failed=True)
    answers = Model(tmp_path / "model").predict(walks(1, 1))
    assert answers["predicted"].isna().equals(answers["label"] == "a")
    assert answers["p(b)"].isna().equals(answers["label"] == "a")
    assert 28 in answers.attrs["counts"].values()


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    for name, text in re.findall(r"```\w+\n *# (\w+\.(?:py|yaml))\n(.*?)```", DOC, re.S):
        (folder / name).write_text(text)
    walks(length=120).to_csv(folder / "walks.csv", index=False)
    return folder


def own(tmp_path, name, layers="from torch.nn import Linear as head", **params):
    (tmp_path / "parts").mkdir(exist_ok=True)
    (tmp_path / "parts/layers.py").write_text(layers)
    (tmp_path / "analysis.py").write_text(SELF_SEEDING)
    return ModelSpec(name, params, UserCode.find(f"analysis.{name}", tmp_path))


def test_the_documented_model_and_features_go_from_a_file_to_a_prediction(
    project, cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(project)
    code, out, err = cli(
        "run", project / "own.yaml", "protocol.repeats=3", "train.max_epochs=15", "cluster=debug", "--json"
    )
    assert code == 0, err
    assert all(stage["median"] > 0.9 for stage in json.loads(out)["stages"])
    study = shutil.move(project / "studies/own", tmp_path / "moved")
    runs = Study.open(study).runs
    assert set(runs["model.width"]) == {16, 64}
    assert cli("export", study, tmp_path / "model")[0] == 0
    assert cli("predict", tmp_path / "model", project / "walks.csv")[1].count("\n") > 36

    with (project / "my_models.py").open("a") as file:
        file.write("# changed\n")
    assert (
        json.loads(
            cli("plan", project / "own.yaml", "protocol.repeats=3", "train.max_epochs=15", "--json")[1]
        )["runs"]
        == 2 * 4 + 2 * 3
    )
    for command in (
        ["replay", study, runs["run_id"][0]],
        ["predict", tmp_path / "model", project / "walks.csv"],
    ):
        code, _, err = cli(*command)
        assert code == 2 and "has changed" in err
        assert cli(*command, "--code", tmp_path / "model/data/model/source")[0] == 0


@pytest.mark.parametrize(("name", "configurations"), [("families", 6), ("trees", 1)])
def test_the_other_documented_configs_plan(project, cli, name, configurations):
    code, out, err = cli("plan", project / f"{name}.yaml", "--json")
    assert code == 0, err
    assert json.loads(out)["configurations"] == configurations


def test_choosing_a_built_in_model_sets_the_users_aside(project):
    assert compose(project / "own.yaml", ["model=gru"]).configuration().model == ModelSpec("gru")


def test_repeats_differ_even_where_the_model_seeds_itself(tmp_path):
    def trained(task):
        return [result for _, result in train_bundle([Member(str(seed), seed, task) for seed in range(6)])]

    for model in (
        own(tmp_path, "Net"),
        ModelSpec("lstm"),
    ):  # the second runs after the first has seeded torch
        task = task_of(walks(), small(model, max_epochs=1))[0]
        assert len({result.initial_weights for result in trained(task)}) == 6
    task = task_of(walks(learnable=False), small(own(tmp_path, "Tree", random_state=0)))[0]
    results = trained(task)
    assert len({result.predictions["heldout"].predicted.tobytes() for result in results}) > 1
    frozen = trainer_for(task.configuration).load(results[0].weights, 3)
    assert (
        frozen.probabilities(task.values, task.scored["heldout"]).argmax(1)
        == results[0].predictions["heldout"].predicted
    ).all()


def test_imported_files_are_part_of_the_source(tmp_path):
    first, second = own(tmp_path, "Net"), own(tmp_path, "Net", "from torch.nn import Bilinear as head")
    assert (
        set(first.code.sources) == {"analysis.py", "parts/layers.py"}
        and first.code.digest != second.code.digest
    )
    assert first.code.load() is not second.code.load()


@pytest.mark.parametrize(
    "line", ["from mylab.parts import K", "import importlib; importlib.import_module('mylab.parts')"]
)
def test_a_package_under_development_is_part_of_the_source(tmp_path, monkeypatch, line):
    def digest(place, value, like=None):
        (tmp_path / place / "mylab").mkdir(parents=True)
        (tmp_path / place / "mylab/parts.py").write_text(
            "import importlib; importlib.import_module('.deep', __package__)"
        )
        (tmp_path / place / "mylab/deep.py").write_text("from helpers_of_mylab import K")
        (tmp_path / place / "helpers_of_mylab.py").write_text(f"K = {value}")
        with monkeypatch.context() as patch:
            patch.syspath_prepend(tmp_path / place)
            return [UserCode.find(target, tmp_path, like).digest for target in ("own.f", "mylab.parts.K")]

    (tmp_path / "own.py").write_text(f"import json, numpy\n{line}")
    first, edited = digest("first", 1), digest("edited", 2)
    assert first[0] != edited[0] and first[1] != edited[1] and first[0].endswith("+helpers_of_mylab+mylab")
    assert digest("site-packages", 1, like=first[0]) == first  # where the model is shipped, it is installed


@pytest.mark.parametrize(
    "setting", ["features._target_=clash.raw", "features._target_=clash.world", "model._target_=clash.cnn"]
)
def test_own_code_with_the_name_of_a_built_in_is_restored_as_itself(tmp_path, monkeypatch, setting):
    (tmp_path / "clash.py").write_text("from torch.nn import Linear as cnn\nraw = world = lambda rows: rows")
    monkeypatch.chdir(tmp_path)
    config = compose(None, [setting])
    trained = config.configuration()
    assert make_configuration(trainer_for(trained).hyperparameters(), config.code) == trained
    assert trained.features.code or trained.model.code
    task_of(walks(), trained)


def test_a_feature_function_gets_the_built_in_keys_that_it_names(tmp_path, monkeypatch):
    (tmp_path / "turning.py").write_text("def turned(rows, angles='radians', gravity=()): return rows")
    monkeypatch.chdir(tmp_path)
    given = ["angles=degrees", "gravity=[x,y,z]", "rotation=ZXY", "_target_=turning.turned"]
    config = compose(None, [f"features.{one}" for one in given])
    trained = config.configuration()
    assert trained.features.params == {"angles": "degrees", "gravity": ["x", "y", "z"]}
    assert make_configuration(trainer_for(trained).hyperparameters(), config.code) == trained


def test_a_target_among_the_installed_packages_without_a_version_is_hashed(tmp_path, monkeypatch):
    (packages := tmp_path / "site-packages").mkdir()
    monkeypatch.syspath_prepend(packages)
    digests = []
    for value in (1, 2):
        (packages / "copied_in.py").write_text(f"K = {value}")
        digests.append(UserCode.find("copied_in.K", tmp_path).digest)
    assert digests[0] != digests[1] == UserCode.find("copied_in.K", tmp_path, digests[1]).digest
