"""XGBoost, LightGBM, CatBoost and imbalanced-learn, which each depart from scikit-learn's ways."""

import importlib

import numpy as np
import pandas as pd
import pytest
from recordings import walks
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from trueshift.orchestrator import evaluate
from trueshift.orchestrator.shipped import Model

pytestmark = pytest.mark.slow
PEOPLE = ["cluster=debug", "protocol.population=subject"]
SMALL = {
    "xgboost": {"n_estimators": 5, "n_jobs": 1},
    "lightgbm": {"n_estimators": 5, "n_jobs": 1, "verbose": -1},
    "catboost": {"iterations": 5, "thread_count": 1, "verbose": 0},
}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def made(target, **arguments):
    library, name = target.split(".")
    return getattr(importlib.import_module(library), name)(**SMALL[library], **arguments)


def examples():
    draws = np.random.default_rng(0)
    y = draws.integers(3, size=300)
    groups = np.arange(3).repeat(100)
    x = draws.normal(size=(300, 4)) + y[:, None] + groups[:, None] / 2
    return x.astype(np.float32), y, groups


def members(study):
    return study.runs.query("role == 'rotation' and config_hash == @study.declaration.candidate")


def blocked_by(study):
    return {finding.code for finding in study.verdict().findings if finding.blocks}


@pytest.mark.parametrize("target", ["xgboost.XGBClassifier", "lightgbm.LGBMClassifier"])
def test_trees_that_draw_nothing_answer_as_in_a_plain_loop_and_meet_no_alarm(target):
    x, y, groups = examples()
    model = made(target, random_state=42)
    study = evaluate(model, x, y, groups, "study", PEOPLE)
    found = pd.concat(map(study.predictions, members(study)["run_id"])).sort_values("start")
    expected = cross_val_predict(model, x, y, groups=groups, cv=LeaveOneGroupOut())
    assert found["predicted"].tolist() == expected.astype(str).tolist()
    assert blocked_by(study) == set()


@pytest.mark.parametrize(
    ("target", "arguments"),
    [
        ("catboost.CatBoostClassifier", {}),
        ("catboost.CatBoostClassifier", {"random_seed": 42}),
        ("lightgbm.LGBMClassifier", {"subsample": 0.5, "subsample_freq": 1, "bagging_seed": 42}),
        ("xgboost.XGBClassifier", {"subsample": 0.5, "seed": 42}),
    ],
)
def test_repeats_differ_whatever_the_library_calls_its_seed(target, arguments):
    model = make_pipeline(StandardScaler(), made(target, **arguments))
    study = evaluate(
        model, *examples(), "study", [*PEOPLE, "protocol.rotate_repeats=2", "protocol.stop_early=false"]
    )
    answers = (study.predictions(run).filter(like="p(").to_numpy() for run in members(study)["run_id"])
    assert len({own.tobytes() for own in answers}) == 6
    assert "identical_members" not in blocked_by(study)


@pytest.mark.parametrize(
    "target", ["xgboost.XGBRegressor", "lightgbm.LGBMRegressor", "catboost.CatBoostRegressor"]
)
def test_each_is_shipped(cli, target):
    x, y, groups = examples()
    evaluate(made(target), x, y + x[:, 0] / 10, groups, "study", [*PEOPLE, "protocol.ceiling=1"])
    assert cli("export", "study", "model", "--allow-failed")[0] == 0
    assert np.corrcoef(Model("model").predict(x[:, None])["predicted"], y)[0, 1] > 0.7


def spread_in_time(windows):
    return windows.std(axis=1)


def test_a_first_step_in_a_pipeline_of_imbalanced_learn_gets_the_examples_in_their_shape():
    from imblearn.pipeline import make_pipeline
    from imblearn.under_sampling import TomekLinks

    x, y, groups = examples()
    windows = np.random.default_rng(0).normal(size=(300, 20, 1)).astype(np.float32) * np.exp(x[:, None] / 2)
    model = make_pipeline(FunctionTransformer(spread_in_time), TomekLinks(), GaussianNB())
    study = evaluate(model, windows, y, groups, "study", PEOPLE)
    found = pd.concat(map(study.predictions, members(study)["run_id"])).sort_values("start")
    expected = cross_val_predict(model, windows, y, groups=groups, cv=LeaveOneGroupOut())
    assert found["predicted"].tolist() == expected.astype(str).tolist()


OWN = """
\'\'\'It needs no random seed.\'\'\'
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

SEED = 42
np.random.seed(SEED)

def subsample(x):
    return x[:, ::2]

class Wrapper(ClassifierMixin, BaseEstimator):
    def fit(self, x, y):
        self.inner_ = {inner}.fit(x, y)
        self.classes_ = self.inner_.classes_
        return self

    def predict(self, x):
        return self.inner_.predict(x)

def make():
    return make_pipeline(FunctionTransformer(subsample), {last})
"""
TREES = "__import__('catboost').CatBoostClassifier(3, verbose=0, thread_count=1{})"


@pytest.mark.parametrize(
    ("inner", "last", "is_fixed"),
    [
        ("None", "LogisticRegression(random_state=SEED)", False),
        ("SGDClassifier(random_state=SEED)", "Wrapper()", True),
        (TREES.format(""), "Wrapper()", True),
        ("__import__('xgboost').XGBClassifier(n_estimators=3, n_jobs=1, subsample=0.5)", "Wrapper()", True),
        (TREES.format(", random_seed=np.random.randint(10**9)"), "Wrapper()", False),
    ],
)
def test_a_file_is_blocked_only_for_a_seed_that_no_run_replaces(tmp_path, cli, inner, last, is_fixed):
    (tmp_path / "own.py").write_text(OWN.format(inner=inner, last=last))
    walks().to_csv(tmp_path / "walks.csv", index=False)
    settings = ["data.path=walks.csv", "data.channels=[x,y,z]", "window.length=8", "model._target_=own.make"]
    code, printed, _ = cli("plan", *settings)
    assert (code, "identical_members" in printed) == (0, is_fixed)


def log_spread(windows):
    with np.errstate(divide="ignore"):
        return np.log(np.ptp(windows, axis=1))


def test_a_model_that_cannot_take_a_flat_window_is_judged_and_shipped(cli):
    x, y, groups = examples()
    windows = np.random.default_rng(0).normal(size=(300, 20, 1)).astype(np.float32) * np.exp(x[:, None] / 2)
    model = make_pipeline(FunctionTransformer(log_spread), GaussianNB())
    study = evaluate(model, windows, y, groups, "study", PEOPLE)
    chances = np.array(study.record(members(study)["run_id"].iloc[0]).probe.chances)
    assert (chances > 0).tolist() == [False, True, True, True] * 8
    assert cli("export", "study", "model", "--allow-failed")[0] == 0
    assert np.mean(Model("model").predict(windows)["predicted"] == y.astype(str)) > 0.6
