"""`evaluate`: arrays and a model in memory, and windows that come cut from files."""

import dataclasses
import functools
import importlib
import json
import logging
import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from recordings import walks
from scipy.stats import loguniform, randint
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_selection import SelectKBest, mutual_info_classif
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import fbeta_score, make_scorer, recall_score, roc_auc_score
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    cross_val_predict,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tables import small, task_of

from trueshift.orchestrator import ConfigError, evaluate, run_study
from trueshift.orchestrator.notebook.modules import own_modules, refuse_changed_constants
from trueshift.orchestrator.notebook.writing import Script
from trueshift.orchestrator.shipped import Model
from trueshift.trainers import InputError, UserCodeError
from trueshift.trainers.data.reading import Arrays
from trueshift.trainers.models.estimators import training_rows
from trueshift.trainers.models.seeds import set_random_state

PEOPLE = ["cluster=debug", "protocol.population=subject"]
LENGTH = 6


def examples(people=4, each=30, spread=1.0):
    """In no order: each example's neighbours have other people and classes."""
    generator = np.random.default_rng(0)
    codes = generator.integers(3, size=people * each)
    windows = generator.normal(size=(len(codes), LENGTH, 2)) * spread + codes[:, None, None]
    groups = generator.permutation(np.arange(people).repeat(each))
    return windows.astype(np.float32), np.array(list("abc"))[codes], groups


def answers(study):
    """Each example's, in the order of the arrays."""
    runs = study.runs.query("role == 'rotation' and config_hash == @study.declaration.candidate")
    return pd.concat(map(study.predictions, runs["run_id"])).sort_values("start")


def rebuilt(value):
    script = Script()
    expression = script.expression(value, "model")
    module = type(sys)("rebuilt")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "rebuilt", module)
        exec(script.text, vars(module))
    return eval(expression, vars(module))


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_each_example_is_answered_as_by_a_plain_loop_and_nothing_trains_twice(cli, monkeypatch):
    x, y, groups = examples(spread=2)

    def model(width):
        return make_pipeline(FunctionTransformer(lambda own: own[:, :width].mean(axis=1)), GaussianNB())

    study = evaluate(model(4), x, y, groups, "study", PEOPLE)
    found = answers(study)
    assert found["start"].tolist() == list(range(0, len(x) * LENGTH, LENGTH))
    assert found["label"].tolist() == y.tolist()
    expected = cross_val_predict(model(4), x, y, groups=groups, cv=LeaveOneGroupOut())
    assert found["predicted"].tolist() == expected.tolist() != y.tolist()

    runs = len(study.runs)
    assert len(evaluate(model(4), x.tolist(), list(y), groups * 1.0, "study", PEOPLE).runs) == runs
    assert not [path for path in Path("study").rglob("*") if path.suffix in (".pkl", ".pickle", ".pt")]
    assert cli("export", "study", "model", "--allow-failed")[0] == 0
    assert Model("model").predict(x)["predicted"].tolist() == model(4).fit(x, y).predict(x).tolist()

    monkeypatch.setenv("XDG_STATE_HOME", str(Path("stranger").absolute()))
    with pytest.raises(ConfigError, match="no config of yours"):
        Model("model")
    code, _, errors = cli("export", "study", "other", "--allow-failed")
    assert (code, "--code" in errors) == (2, True)


@pytest.mark.slow
def test_other_parameters_and_other_arrays_train_anew_and_count_as_attempts():
    x, y, groups = examples(people=17, spread=0.3)
    x[:, 0] += np.outer(groups, [0.2, -0.2])
    frame = pd.DataFrame(x[:, 0], columns=["Mean X", "Mean Y"], index=np.arange(len(x))[::-1])
    people = pd.DataFrame({"Patient": groups}, index=frame.index)
    first = evaluate(LogisticRegression(random_state=0), frame, y, people, overrides=PEOPLE[:1])
    assert (first.verdict().status, first.verdict().population.counted) == ("pass", 17)
    runs = len(first.runs)
    second = evaluate(LogisticRegression(C=2), frame, y, people, overrides=PEOPLE[:1])
    assert (len(second.runs), second.verdict().population.attempt) == (2 * runs, 2)
    frame.iloc[0, 0] += 0.01
    assert len(evaluate(LogisticRegression(C=2), frame, y, people, first.folder, PEOPLE[:1]).runs) == 3 * runs


def test_a_definition_keeps_the_values_that_it_had():
    width = 3

    @dataclasses.dataclass
    class Settings:
        scale: float = width

    settings = Settings(np.float32(0.5))

    class Base(torch.nn.Module):
        offset = width

    class Net(Base):
        def __init__(self, size=width, *, kind=torch.float64):
            super().__init__()
            self.ones = torch.ones(size, dtype=kind)

        @torch.no_grad()
        def forward(self):
            return self.ones * settings.scale + self.offset + width + self.later()

    width = 10
    Net.later = lambda self: 100
    again = rebuilt(functools.partial(Net, kind=torch.float16))()
    assert type(again) is not Net
    assert again().tolist() == [113.5] * 3
    assert again().dtype == torch.float16


def test_an_instance_of_a_class_of_settings_is_written_as_it_is_now():
    class Settings:
        depth = 2

        def __init__(self, rate):
            self.rate = rate

    @dataclasses.dataclass
    class Doubled:
        width: int

        def __post_init__(self):
            self.width *= 2

    class Scaler(Settings):
        def fit(self): ...

    settings = Settings(0.1)
    settings.inner = Doubled(4)
    settings.inner.later = 5
    assert rebuilt(lambda: (settings.rate, settings.depth, vars(settings.inner)))() == (
        0.1,
        2,
        {"width": 8, "later": 5},
    )
    for other in (Scaler(0.1), np.random.default_rng(), json.JSONDecoder()):
        with pytest.raises(ConfigError, match="cannot be written out"):
            rebuilt(other)


def test_a_logger_and_a_pattern_are_written_out():
    log = logging.getLogger("features")
    names = re.compile("acc", re.IGNORECASE)
    assert rebuilt(lambda: (log, names))() == (log, names)


@pytest.fixture
def cell(monkeypatch):
    def run(text):
        module = type(sys)("__main__")
        module.__file__ = str(Path("cell.py").absolute())
        Path("cell.py").write_text(text)
        monkeypatch.setitem(sys.modules, "__main__", module)
        exec(compile(text, module.__file__, "exec"), vars(module))
        return module

    return run


HOLDING = """
import re
import numpy as np

class Held:
    size = 24

class Base:
    depth = 1

class Settings(Base):
    held = Held()
    summary = np.mean
    pattern = re.compile("a+")
    weights = None

    class Features:
        count = 24

def read():
    sizes = (Settings.Features.count, Settings.held.size, Settings.depth, read.gain)
    return *sizes, Settings.summary([1, 5]), Settings.pattern.pattern

Settings.Features.count = 1
Settings.held.size = 2
Settings.depth = 3
Settings.summary = np.max
read.gain = 4
"""


def test_what_a_class_holds_is_written_as_it_is_now(cell):
    notebook = cell(HOLDING)
    assert rebuilt(notebook.read)() == (1, 2, 3, 4, 5, "a+")
    notebook.Settings.weights = np.zeros(2000)
    with pytest.raises(ConfigError, match="weights holds 2,000 values"):
        rebuilt(notebook.read)


REGISTERING = """
import dataclasses
import functools

registry = []
gain = 2

def register(part):
    registry.append(part)
    return part

def times(factor):
    def decorate(function):
        @functools.wraps(function)
        def wrapper():
            return factor * function()
        return register(wrapper)
    return decorate

@register
def one():
    return 1

@times(gain)
def three():
    return 3

@register
@dataclasses.dataclass
class Four:
    value: int = 4

gain = 100

def parts():
    return registry
"""


def test_a_decorator_does_its_work_once(cell):
    again = rebuilt(cell(REGISTERING).parts)()
    assert [part.__name__ for part in again] == ["one", "three", "Four"]
    assert (again[0](), again[1](), again[2](7).value) == (1, 6, 7)


DISPATCHING = """
import dataclasses
import functools

@dataclasses.dataclass
class Settings:
    count: int = 1

Settings.count = 12

@functools.singledispatch
def prepare(value):
    return "any"

@prepare.register
def _(value: int):
    return "whole"

def read():
    return Settings().count, Settings.count, prepare(1), prepare("")

def by_name():
    return globals().get("COLUMNS")

def by_kind():
    return Settings.__subclasses__()
"""


def test_what_a_later_statement_registers_is_kept_or_refused(cell):
    notebook = cell(DISPATCHING)
    assert rebuilt(notebook.read)() == notebook.read() == (1, 12, "whole", "any")
    for function in (notebook.by_name, notebook.by_kind):
        with pytest.raises(ConfigError, match="cannot be told from its source"):
            rebuilt(function)


def test_a_notebooks_own_open_is_pythons(monkeypatch):
    monkeypatch.setitem(globals(), "open", functools.wraps(open)(lambda *_: None))
    Path("gain.txt").write_text("3")
    assert rebuilt(lambda: Path(open("gain.txt").name).read_text())() == "3"  # noqa: SIM115, PTH123


def test_closures_and_lambdas_on_one_line_stay_apart():
    def adding(step):
        return lambda value: value + step

    functions = [adding(1), adding(2), lambda value: -value, lambda value: (lambda: 7)() * value, np.log2]
    assert [function(8) for function in rebuilt(functions)] == [9, 10, -8, 56, 3]


def test_an_estimator_is_rebuilt_with_all_its_parameters():
    steps = make_pipeline(StandardScaler(with_std=False), LogisticRegression(C=np.inf, tol=np.float64(0.1)))
    search = GridSearchCV(steps, {"logisticregression__C": np.logspace(0, 1, 2)}, cv=KFold(3))
    assert repr(rebuilt(search)) == repr(search)


def test_so_are_a_searchs_distributions_and_scorer_and_a_selector_of_columns():
    scorer = make_scorer(fbeta_score, greater_is_better=False, beta=2)
    given = [
        loguniform(0.1, b=10),
        randint(1, 9),
        scorer,
        make_column_selector("^a", dtype_include=np.number),
    ]
    *distributions, own_scorer, selector = rebuilt(given)
    for own, theirs in zip(distributions, given, strict=False):
        assert own.rvs(5, random_state=0).tolist() == theirs.rvs(5, random_state=0).tolist()
    assert repr(own_scorer) == repr(scorer)
    assert selector(pd.DataFrame({"a1": [1], "a2": ["x"], "b": [1]})) == ["a1"]


SETTINGS = """
import enum, typing
from sklearn.linear_model import LogisticRegression

PENALTY = 1.0
OPTIONS = {"tol": 0.1}
UNUSED = 1
GROWN = [1]
GROWN.append(2)
LATER = None

class Limits:
    steps = 100

class Kind(enum.Enum):
    plain = 1

class Pair(typing.NamedTuple):
    first: int = 1

def make():
    global LATER
    LATER = LATER or [GROWN, Kind.plain, Pair().first]
    return LogisticRegression(C=PENALTY, max_iter=Limits.steps, **OPTIONS)
"""


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ("own.PENALTY = 0.5", "PENALTY is 0.5"),
        ("own.OPTIONS['tol'] = 1", "OPTIONS"),
        ("own.Limits.steps = 5", "Limits.steps is 5"),
    ],
)
def test_a_constant_of_a_module_that_was_changed_in_memory_is_refused(monkeypatch, change, name):
    Path("own_settings.py").write_text(SETTINGS)
    monkeypatch.syspath_prepend(Path.cwd())
    own = importlib.import_module("own_settings")
    monkeypatch.setitem(sys.modules, "own_settings", sys.modules.pop("own_settings"))
    own.UNUSED = 2
    own.make()
    refuse_changed_constants(own_modules(["own_settings"]))
    exec(change)
    with pytest.raises(ConfigError, match=f"own_settings.{name}"):
        evaluate(own.make, *examples(), overrides=["cluster=debug"])


X, Y, GROUPS = examples()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": np.where(np.arange(len(X))[:, None, None] == 5, np.nan, X)}, "first is number 5"),
        ({"X": X[:, :, :, None]}, r"must be \[n, length, channels\]"),
        ({"X": [[1], [1, 2]]}, "dense array"),
        ({"y": Y[1:]}, "one value for each"),
        ({"y": [None, *Y[1:]]}, "y has no value"),
        ({"y": X[:, 0, 0].astype(float)}, "fractions"),
        ({"groups": np.where(GROUPS, GROUPS, np.nan)}, "groups has no value"),
        ({"groups": GROUPS * 0}, "only the person"),
        ({"groups": {"device": GROUPS}}, "must name the people"),
        ({"overrides": ["window.length=3"]}, "cannot be set here"),
        ({"overrides": ["search.space.window.step=[1,2]"]}, "cannot be set here"),
        ({"model": torch.nn.Linear(2, 3)}, "begin afresh"),
        ({"model": lambda: torch.nn.Linear(X.shape[2], 3)}, "X, which <lambda> uses, holds 1,440 values"),
        ({"model": 3}, "must be an estimator"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(changes, message):
    arguments = {"model": GaussianNB(), "X": X, "y": Y, "groups": GROUPS, "study": "study"}
    with pytest.raises((ConfigError, InputError), match=message):
        evaluate(**arguments | changes)
    assert not Path("study").exists()


@pytest.mark.slow
def test_windows_that_overlap_in_a_file_are_scored_and_predicted_one_by_one(cli):
    generator = np.random.default_rng(0)
    starts = np.cumsum(generator.integers(5, 20, 40))
    signals = generator.normal(size=(3, starts[-1] + 16, 1)).astype(np.float32)
    windows = np.stack([signal[start : start + 16] for signal in signals for start in starts])
    labels = generator.choice(["a", "b"], len(windows))
    people = np.arange(3).repeat(len(starts))
    np.savez("beats.npz", x=windows, label=labels, subject=people)
    reading = ["data.path=beats.npz", "data.channels=[x_1]", "window.length=16", "protocol.rotate_repeats=1"]
    model = [
        "model._target_=sklearn.discriminant_analysis.LinearDiscriminantAnalysis",
        "model.statistics=samples",
    ]
    study = run_study(None, ["study=study", *reading, *model, *PEOPLE])

    flat = windows[:, :, 0]
    expected = cross_val_predict(
        LinearDiscriminantAnalysis(), flat, labels, groups=people, cv=LeaveOneGroupOut()
    )
    found = answers(study)[["subject", "label", "predicted"]].to_numpy().tolist()
    assert sorted(found) == sorted(map(list, zip(people.astype(str), labels, expected, strict=True)))

    assert cli("export", "study", "model", "--allow-failed")[0] == 0
    predicted = Model("model").predict("beats.npz")
    assert predicted["window"].tolist() == [f"beats.npz/{number + 1}" for number in range(len(windows))]
    apart = np.diff(starts) > 10  # the others share six samples or more, and were joined for the splits
    assert predicted["recording"].nunique() == 3 * (1 + apart.sum())
    assert predicted["label"].tolist() == labels.tolist()
    assert predicted["predicted"].tolist() == Model("model").predict(windows)["predicted"].tolist()


SETUP = """
%config InlineBackend.figure_format = "svg"
import lightning, numpy as np, torch
from torch import nn
from trueshift.orchestrator import evaluate
from trueshift.trainers import Recipe
rng = np.random.default_rng(0)
y = np.arange(120) % 2
X = rng.normal(size=(120, 4, 2)) + y[:, None, None]
people = np.array(["<i>ann", "bo", "cy"]).repeat(40)
# A kernel draws its seeds at random, so the network must learn enough to ship under any of them.
quick = ["protocol.population=subject", "train.max_epochs=2", "train.lr=0.1", "train.batch_size=16"]
HIDDEN = 3
"""
NET = """
class Net(nn.Module):
    def __init__(self, channels, classes):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(channels, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, classes))

    def forward(self, windows):
        return self.layers(windows.mean(1))
"""
OTHERS = """
class Wide(Net):
    pass

class Lit(lightning.LightningModule):
    def __init__(self, channels, classes):
        super().__init__()
        self.net = Wide(channels, classes)

    def forward(self, windows):
        return self.net(windows)

    def training_step(self, batch, index):
        return nn.functional.cross_entropy(self(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())

class Loop(Recipe):
    def __init__(self, channels, classes):
        self.network = Net(channels, classes)

    def fit(self, train, stopping, run):
        optimiser = torch.optim.SGD(self.network.parameters(), 0.1)
        scores = self.network(torch.tensor(train.array()))
        nn.functional.cross_entropy(scores, torch.tensor(train.labels).long()).backward()
        optimiser.step()

    def predict_proba(self, windows):
        return self.network(torch.tensor(windows.array())).softmax(1)

    def state_dict(self):
        return self.network.state_dict()

    def load_state_dict(self, state):
        self.network.load_state_dict(state)
"""


@pytest.fixture
def kernel():
    """Runs a cell in a real kernel, and gives what it shows by its media type."""
    from jupyter_client.manager import start_new_kernel

    home = {name: str(Path(name).absolute()) for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR")}
    manager, client = start_new_kernel(env=os.environ | home, stderr=subprocess.DEVNULL, startup_timeout=120)

    def run(cell):
        messages = []
        reply = client.execute_interactive(cell, output_hook=messages.append, timeout=600)["content"]
        assert reply["status"] == "ok", "\n".join(reply["traceback"])
        results = [one["content"]["data"] for one in messages if one["msg_type"] == "execute_result"]
        return results[0] if results else None

    yield run
    client.stop_channels()
    manager.shutdown_kernel()


@pytest.mark.slow
def test_models_of_a_notebook_train_under_ray_and_anew_once_edited(kernel):
    def runs_after(model, *more):
        cell = f"study = evaluate({model}, X, y, people, 'study', [*quick, *{more}]); len(study.runs)"
        return json.loads(kernel(cell)["text/plain"])

    for cell in (SETUP, NET, OTHERS):
        kernel(cell)
    each = runs_after("Net", "cluster.cpus=1")
    for shown in (kernel("study"), kernel("study.verdict()")):
        assert "Verdict: <b>" in shown["text/html"]
        assert "<td>&lt;i&gt;ann</td>" in shown["text/html"]
    assert runs_after("Lit", "cluster=debug") == 2 * each
    assert runs_after("Loop", "cluster=debug") == 3 * each
    kernel(NET + "# only a remark")
    assert runs_after("Net", "cluster=debug") == 3 * each
    kernel(NET.replace("ReLU", "Tanh"))
    assert runs_after("Net", "cluster=debug") == 4 * each
    kernel("HIDDEN = 5")
    assert runs_after("Net", "cluster=debug") == 5 * each

    from trueshift.orchestrator.cli import main

    assert main(["export", "study", "model", "--allow-failed"]) == 0
    assert len(Model("model").predict(np.zeros((7, 4, 2)), {"any_units": True})) == 7


def overlapping(people=4):
    """Windows of 20 samples, one every 10, in the order of time."""
    signals = np.random.default_rng(0).normal(size=(people * 2, 210, 2))
    windows = [signal[start : start + 20] for signal in signals for start in range(0, 200, 10)]
    takes = np.arange(len(windows)) // 20
    return np.array(windows), takes % 2, takes // 2


def test_groups_that_were_not_shuffled_with_the_examples_are_refused():
    x, y, groups = overlapping()
    order = np.random.default_rng(0).permutation(len(x))
    with pytest.raises(InputError, match="different people share their samples"):
        evaluate(GaussianNB(), x[order], y[order], groups)
    frame = pd.DataFrame({"x": x[:, 0, 0] + groups, "y": y, "subject": groups})
    with pytest.raises(InputError, match="X and groups have the same index in another order"):
        evaluate(GaussianNB(), frame.loc[order, ["x"]], frame.loc[order, "y"], frame["subject"])
    with pytest.raises(InputError, match="only in the order of their index"):
        evaluate(GaussianNB(), frame.loc[order, ["x"]], frame.loc[order, "y"], groups)
    put_in_order = frame.set_axis(order)
    assert Arrays.of(put_in_order[["x"]], put_in_order["y"], groups).groups["subject"][-1] == "3"


def test_a_support_needs_overlapping_windows_in_their_order():
    x, y, groups = overlapping()
    order = np.random.default_rng(0).permutation(len(x))
    support = [*PEOPLE, "protocol.support={per_class:3}", "train.adapt=refit"]
    with pytest.raises(ConfigError, match="seem shuffled"):
        evaluate(GaussianNB(), x[order], y[order], groups[order], "study", support)
    assert not Arrays.of(x, y, groups).is_shuffled
    frame = pd.DataFrame({"x": x[:, 0, 0], "y": y, "subject": groups})
    timed = frame.set_axis(pd.to_datetime(frame.index % 40, unit="s"))
    within_people = order[np.argsort(groups[order], kind="stable")]
    for rows, is_shuffled in ((timed, False), (timed.iloc[within_people], True), (frame.loc[order], True)):
        assert Arrays.of(rows[["x"]], rows["y"], rows["subject"].to_numpy()).is_shuffled == is_shuffled


def test_a_frame_keeps_its_column_names():
    x, y, groups = examples()
    frame = pd.DataFrame(x[:, :2].reshape(-1, 4), columns=["Mean X", "b", "c", "d"])
    model = make_pipeline(make_column_transformer((StandardScaler(), ["Mean X", "d"])), LogisticRegression())
    found = answers(evaluate(model, frame, y, groups, "study", PEOPLE))
    expected = cross_val_predict(model, frame, y, groups=groups, cv=LeaveOneGroupOut())
    assert found["predicted"].tolist() == expected.tolist() != y.tolist()


def test_so_it_does_for_an_argument_that_names_one():
    x, y, groups = examples(people=3)
    frame = pd.DataFrame(x[:, 0], columns=["rises", "free"])
    model = HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=5, monotonic_cst={"rises": -1})
    found = answers(evaluate(model, frame, y == "a", groups, "study", PEOPLE))
    expected = cross_val_predict(model, frame, y == "a", groups=groups, cv=LeaveOneGroupOut())
    assert found["predicted"].tolist() == expected.astype(str).tolist()


def _search(cv, estimator=None, **grid):
    return GridSearchCV(estimator or GaussianNB(), grid or {"var_smoothing": [1e-9]}, cv=cv)


@pytest.mark.parametrize(
    ("model", "is_fixed"),
    [
        (_search(KFold(2, shuffle=True, random_state=0)), False),
        (_search(KFold(2), DecisionTreeClassifier(splitter="random"), random_state=[0]), True),
        pytest.param(_search(KFold(2)), False, marks=pytest.mark.slow),
        pytest.param(
            make_pipeline(SelectKBest(partial(mutual_info_classif, random_state=0), k=2), GaussianNB()),
            False,
            marks=pytest.mark.slow,
        ),
    ],
)
def test_only_a_seed_that_a_run_cannot_replace_blocks(model, is_fixed):
    x, y, groups = examples(people=3)
    verdict = evaluate(model, x[:, 0], y, groups, "study", PEOPLE).verdict()
    assert ("identical_members" in {finding.code for finding in verdict.findings}) == is_fixed


def test_each_run_seeds_an_inner_splitter():
    model = _search(KFold(2, shuffle=True, random_state=0))
    set_random_state(model, 7)
    assert model.cv.random_state == 7


def test_without_a_folder_dropping_examples_of_everyone_gains_nothing():
    x, y, groups = examples(people=6, spread=0.4)
    first = evaluate(GaussianNB(), x, y, groups, overrides=PEOPLE)
    kept = np.arange(len(y)) % 4 > 0
    assert evaluate(GaussianNB(), x[kept], y[kept], groups[kept], overrides=PEOPLE).folder == first.folder


def test_without_a_folder_leaving_out_those_who_did_badly_gains_nothing():
    x, y, groups = examples(people=5, spread=0.5)
    x[groups == 4] *= -1
    evaluate(GaussianNB(), x, y, groups, overrides=PEOPLE)
    kept = groups < 4
    verdict = evaluate(GaussianNB(), 2 * x[kept], y[kept], groups[kept], overrides=PEOPLE).verdict()
    assert "split_changed" in {finding.code for finding in verdict.findings if finding.blocks}


@pytest.mark.parametrize("length", [1, LENGTH])
def test_a_class_that_was_oversampled_blocks(length):
    x, y, groups = examples(each=60)
    again = np.concatenate([np.arange(len(x)), np.flatnonzero(y == "c")])
    verdict = evaluate(GaussianNB(), x[again, :length], y[again], groups[again], "study", PEOPLE).verdict()
    assert "oversampled/c" in {finding.key for finding in verdict.findings if finding.blocks}


def blocking(x, y, groups):
    verdict = evaluate(GaussianNB(), x, y, groups, "study", ["cluster=debug", "protocol.repeats=1"]).verdict()
    return {finding.key for finding in verdict.findings if finding.blocks}


@pytest.mark.parametrize("length", [1, LENGTH])
def test_so_does_one_that_was_made_up_between_neighbours(length):
    x, y, groups = examples(each=90)
    x = x.reshape(len(x), length, -1) + 9.8
    rare = np.flatnonzero(y == "c")
    flat = x[rare].reshape(len(rare), -1)
    neighbours = np.argsort(((flat[:, None] - flat) ** 2).sum(axis=2))[:, 1:6]
    generator = np.random.default_rng(0)
    first = generator.integers(len(rare), size=200)
    second = neighbours[first, generator.integers(5, size=200)]
    made_up = x[rare[first]] + generator.random((200, 1, 1)) * (x[rare[second]] - x[rare[first]])
    like = np.concatenate([np.arange(len(x)), rare[first]])
    assert "oversampled/c" in blocking(np.concatenate([x, made_up]), y[like], groups[like])


@pytest.mark.parametrize("length", [1, LENGTH])
def test_examples_that_were_shuffled_without_their_people_block(length):
    x, y, groups = examples()
    x = x.reshape(len(x), length, -1) + groups[:, None, None]
    assert "people_alike" not in blocking(x, y, groups)
    assert "people_alike" in blocking(x, y, np.sort(groups))


@pytest.mark.parametrize("of_targets", [False, True])
def test_a_feature_that_holds_each_persons_mean_label_blocks(of_targets):
    generator = np.random.default_rng(0)
    groups = np.arange(12).repeat(40)
    level = generator.normal(size=12)[groups] + generator.normal(size=len(groups))
    y = pd.Series(level if of_targets else (level > 0).astype(int))
    x = pd.DataFrame({"sensed": level + generator.normal(size=len(y)), "age": 30 + groups})
    x["encoded"] = y.groupby(groups).transform("mean")
    x["first"] = y.groupby(groups).transform("first")
    groups = pd.DataFrame({"subject": groups, "recording": np.arange(24).repeat(20)})
    x["of_take"] = y.groupby(groups["recording"]).transform("mean")
    words = ["cluster=debug", "protocol.repeats=1", *["protocol.ceiling=9"] * of_targets]
    verdict = evaluate(Ridge() if of_targets else GaussianNB(), x, y, groups, "study", words).verdict()
    assert [one.case for one in verdict.findings if one.code == "label_in_channel"] == ["encoded", "of_take"]


def test_so_does_the_mean_target_of_each_person_and_activity_but_not_a_coarse_sensor():
    generator = np.random.default_rng(0)
    groups = np.arange(6).repeat(120)
    part = np.arange(24).repeat(30)
    y = pd.Series(generator.normal(100, 20, 24)[part] + generator.normal(0, 5, len(part)))
    means = y.groupby(part).transform("mean")
    x = pd.DataFrame({"coarse": (y + generator.normal(0, 2, len(y))).round(), "encoded": means.round(1)})
    x["scaled"] = (means - 100) / 20
    x["earlier"] = means + generator.normal(0, 2, 24)[part]
    words = ["cluster=debug", "protocol.repeats=1", "protocol.ceiling=9"]
    findings = evaluate(Ridge(), x, y, groups, "study", words).verdict().findings
    assert [one.case for one in findings if "own mean target" in one.text] == ["encoded", "scaled"]


def test_a_frozen_estimator_is_refused():
    x, y, groups = examples()
    with pytest.raises(ConfigError, match="is frozen"):
        evaluate(FrozenEstimator(GaussianNB().fit(x[:, 0], y)), x[:, 0], y, groups)


def test_people_who_were_made_equal_are_not_taken_for_a_shuffle():
    x, y, groups = examples()
    frame = pd.DataFrame(x[:, 0])
    assert "people_alike" not in blocking(frame - frame.groupby(groups).transform("mean"), y, groups)


def test_coarse_features_that_repeat_in_one_class_are_not_oversampled():
    x, y, groups = examples(each=200)
    x = (x[:, 0] * np.where(y == "a", 2, 500)[:, None]).round()
    verdict = evaluate(GaussianNB(), x, y, groups, "study", PEOPLE).verdict()
    assert "oversampled" not in {finding.code for finding in verdict.findings}


def test_rows_that_repeat_in_every_class_are_not_oversampled():
    x, y, groups = (array.repeat(2, axis=0) for array in examples(each=60))
    verdict = evaluate(GaussianNB(), x[:, 0], y, groups, "study", PEOPLE).verdict()
    assert "oversampled" not in {finding.code for finding in verdict.findings}


def test_windows_of_coarse_steps_do_not_seem_to_share_samples():
    steps = np.random.default_rng(0).integers(3, size=(60, 8, 1))
    assert Arrays.of(steps, np.arange(60) % 2, np.arange(60) // 20).values.shape == (60, 8, 1)


def test_an_index_may_show_that_the_groups_are_no_people():
    x = pd.DataFrame(X[:, 0], index=pd.Index(GROUPS // 2, name="Subject"))
    with pytest.raises(InputError, match="one subject stands in several groups"):
        Arrays.of(x, Y, GROUPS)
    assert len(Arrays.of(x, Y, GROUPS // 2).labels) == len(x)


def test_a_column_of_recordings_is_not_taken_for_people():
    with pytest.raises(InputError, match="a person may have several"):
        evaluate(GaussianNB(), X, Y, pd.Series(GROUPS, name="Session ID"))


@pytest.mark.parametrize("threshold", [0.1, 0.9])
def test_an_estimator_answers_by_its_own_threshold(threshold):
    x, y, groups = examples()
    x, y = x[:, 0], np.where(y == "c", "c", "a")
    model = FixedThresholdClassifier(LogisticRegression(), threshold=threshold)
    ours = answers(evaluate(model, x, y, groups, overrides=[*PEOPLE, "protocol.rotate_repeats=1"]))
    folds = {"groups": groups, "cv": LeaveOneGroupOut()}
    assert ours["predicted"].tolist() == cross_val_predict(model, x, y, **folds).tolist()
    chances = cross_val_predict(model, x, y, **folds, method="predict_proba")[:, 1]
    assert roc_auc_score(y, ours["p(c)"]) == pytest.approx(roc_auc_score(y, chances), abs=0.002)


def test_weights_land_on_the_classes_that_they_name():
    x, y, groups = examples()
    x, y = x[:, 0], np.searchsorted(list("abc"), y) + 1
    model = make_pipeline(StandardScaler(), LogisticRegression(class_weight={1: 1, 2: 0.2, 3: 5}))
    ours = answers(evaluate(model, x, y, groups, overrides=[*PEOPLE, "protocol.rotate_repeats=1"]))
    plain = cross_val_predict(model, x, y, groups=groups, cv=LeaveOneGroupOut())
    assert ours["predicted"].astype(int).tolist() == plain.tolist()
    assert model[-1].class_weight == {1: 1, 2: 0.2, 3: 5}


def test_a_weight_keeps_its_class_in_a_training_that_lacks_another():
    x, y, groups = examples()
    x = x[:, 0]
    y = np.where((y == "a") & (groups != groups[0]), "b", y)

    def weighted():
        return LogisticRegression(class_weight={"b": 0.1, "c": 9})

    study = evaluate(weighted, x, y, groups, "study", PEOPLE)
    plain = cross_val_predict(weighted(), x, y, groups=groups, cv=LeaveOneGroupOut())
    assert answers(study)["predicted"].tolist() == plain.tolist()


@pytest.mark.slow
def test_an_export_gives_each_class_its_own_probability(cli):
    x, y, groups = examples(spread=0.05)
    y = np.where(y == "a", -1, 1)
    study = evaluate(LogisticRegression(), x, y, groups, "study", PEOPLE)
    assert cli("export", study.folder, "model", "--allow-failed", "--onnx")[0] == 0
    assert Model("model").predict(x)["predicted"].tolist() == y.astype(str).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("adapt", ["refit", "{_target_:tuning.tune}"])
def test_a_support_teaches_the_classes_by_their_names(adapt):
    Path("tuning.py").write_text("def tune(estimator, X, y):\n    estimator.partial_fit(X, y)\n")
    x, y, groups = examples(each=60, spread=0.05)
    order = np.argsort(groups, kind="stable")
    support = [*PEOPLE, "protocol.support={examples:12}", f"train.adapt={adapt}"]
    study = evaluate(GaussianNB(), x[order], y[order], groups[order], "study", support)
    assert set(answers(study)["label"]) == set("abc")
    assert answers(study)["predicted"].tolist() == answers(study)["label"].tolist()


TUNING = """
from pathlib import Path

def tune(estimator, X, y):
    assert list(X) == ["mean", "peak"]
    estimator[-1].intercept_ += float(Path("offset.txt").read_text())
"""


@pytest.mark.slow
def test_an_adapting_function_gets_the_estimator_and_its_frame_and_its_files_are_hashed():
    Path("tuning.py").write_text(TUNING)
    x, y, groups = examples()
    order = np.argsort(groups, kind="stable")
    frame = pd.DataFrame(x[order, 0], columns=["mean", "peak"])
    target = np.searchsorted(list("abc"), y[order])
    model = make_pipeline(make_column_transformer((StandardScaler(), ["mean"])), Ridge())
    settings = [
        *PEOPLE,
        "protocol.ceiling=1",
        "protocol.support={examples:5}",
        "train.adapt={_target_:tuning.tune}",
    ]
    means = []
    for offset in ("0", "100"):
        Path("offset.txt").write_text(offset)
        means.append(
            answers(evaluate(model, frame, target, groups[order], "study", settings))["predicted"].mean()
        )
    assert means[1] - means[0] == pytest.approx(100, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("step", [1, 0.1])
def test_a_function_that_makes_an_estimator_gets_the_frame_with_its_categories(step):
    def make():
        return HistGradientBoostingClassifier(max_iter=1, max_depth=1, learning_rate=1, min_samples_leaf=5)

    _, _, groups = examples()
    frame = pd.DataFrame({"place": pd.Categorical(np.arange(len(groups)) % 4 * step)})
    y = np.arange(len(groups)) % 2 == 0
    assert answers(evaluate(make, frame, y, groups, "study", PEOPLE))["predicted"].tolist() == [*map(str, y)]


@pytest.mark.slow
def test_a_wide_frame_with_categories_is_judged_and_exported(cli):
    x, y, groups = examples(spread=0.1)
    frame = pd.DataFrame(x[:, 0].repeat(501, axis=1)).add_prefix("f")
    frame["place"] = pd.Categorical(np.arange(len(x)) % 100 * 0.001)
    study = evaluate(LogisticRegression(), frame, y, groups, "study", PEOPLE)
    assert cli("export", study.folder, "model", "--allow-failed", "--onnx")[0] == 0
    assert Model("model").predict(frame.to_numpy(float)[:, None])["predicted"].tolist() == y.tolist()


KEEPING = """
import collections, functools
import enum
import logging
import re
import joblib
import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression

class Hand(enum.IntEnum):
    LEFT = 1

@functools.cache
def twice(number):
    return 2 * number

class Nearest(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.columns_ = X.columns[X.std() > 0]
        self.mean_ = X.mean()
        self.table_ = (X - self.mean_).groupby([y, np.zeros(len(y))]).mean()
        self.rows_ = {(label, Hand.LEFT): row for row, label in enumerate(self.classes_)}
        self.gains_ = {label: 1.0 + label for label in self.classes_}
        self.layer_ = torch.nn.Sequential(torch.nn.Linear(2, 2, bias=False))
        torch.nn.init.eye_(self.layer_[0].weight)
        self.optimiser_ = torch.optim.Adam(self.layer_.parameters(), lr=0)
        self.layer_(torch.ones(2)).sum().backward()
        self.optimiser_.step()
        self.counts_ = (collections.Counter(y), collections.Counter("aab"), collections.deque([1], 3))
        self.seen_ = [collections.defaultdict(list, {1: [2]}), collections.defaultdict(lambda: 3)]
        self.log_ = logging.getLogger("nearest")
        self.twice_ = twice
        return self

    def predict(self, X):
        assert self.counts_[0][True] > 1 and self.counts_[1]["a"] == 2 and self.counts_[2].maxlen == 3
        assert self.seen_[0][1] == [2] and self.seen_[0][0] == [] and self.seen_[1]["new"] == 3
        self.log_.debug("predicting")
        assert self.twice_(1) == 2 and self.twice_.cache_info().currsize
        centred = torch.tensor((X[self.columns_] - self.mean_).to_numpy())
        rows = self.layer_(centred).detach().numpy()
        means = {label: self.table_.iloc[self.rows_[label, 1]].to_numpy() for label in self.classes_}
        far = [self.gains_[label] * np.square(rows - mean).sum(axis=1) for label, mean in means.items()]
        return self.classes_[np.argmin(far, axis=0)]

class Forgetful(LogisticRegression):
    def __getstate__(self):
        return vars(self) | {"coef_": -self.coef_}

class Closure(LogisticRegression):
    def fit(self, X, y):
        self.steps_ = (step for step in X)
        return super().fit(X, y)

class Continued(ClassifierMixin, BaseEstimator):
    def __init__(self, share=0.3):
        self.share = share

    def fit(self, X, y):
        self.old_ = joblib.load("old.joblib")
        self.new_ = type(self.old_)().fit(X, y)
        self.classes_ = self.new_.classes_
        return self

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def predict_proba(self, X):
        return self.share * self.old_.predict_proba(X) + (1 - self.share) * self.new_.predict_proba(X)
"""


def test_a_fitted_estimator_may_hold_frames_tensors_and_any_keys(cell):
    x, y, groups = examples()
    frame = pd.DataFrame(x[:, 0], columns=["mean", "peak"])
    model = cell(KEEPING).Nearest()
    plain = cross_val_predict(model, frame, y == "c", groups=groups, cv=LeaveOneGroupOut())
    ours = answers(evaluate(model, frame, y == "c", groups, "study", PEOPLE))
    assert ours["predicted"].tolist() == plain.astype(str).tolist()


LOCAL = """
import dataclasses
import re
import numpy as np
import torch
from scipy import interpolate, spatial, stats
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

@dataclasses.dataclass(slots=True)
class Gain:
    value: float

class Nearest(ClassifierMixin, BaseEstimator):
    def __init__(self, gain=1):
        self.gain = gain

    def fit(self, X, y):
        self.classes_, self.codes_ = np.unique(y, return_inverse=True)
        self.gain_ = Gain(self.gain)
        self.kinds_ = re.compile("a", re.I), torch.float64
        self.curve_ = interpolate.interp1d([-99, 99], [-99, 99])
        self.scaled_ = lambda rows: self.curve_(rows) * self.gain_.value
        self.tree_ = spatial.KDTree(self.scaled_(X))
        return self

    def predict(self, X):
        assert self.kinds_[0].match("A") and self.kinds_[1] is torch.float64
        return self.classes_[self.codes_[self.tree_.query(self.scaled_(X))[1]]]

def build():
    import numpy
    steps = [lambda X, by=3: X / by, lambda X, *, power=3: numpy.power(X, power)]
    search = RandomizedSearchCV(Nearest(), {"gain": stats.randint(2, 4)}, n_iter=1, cv=2)
    return make_pipeline(*map(FunctionTransformer, steps), search)
"""


def test_a_fitted_estimator_may_hold_lambdas_distributions_and_itself(cell):
    x, y, groups = examples()
    build = cell(LOCAL).build
    plain = cross_val_predict(build(), x[:, 0], y, groups=groups, cv=LeaveOneGroupOut())
    ours = answers(evaluate(build, x[:, 0], y, groups, "study", PEOPLE))
    assert ours["predicted"].tolist() == plain.tolist()


DATED = """
import argparse, datetime, decimal, fractions, functools, operator, pathlib, types, uuid
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.naive_bayes import GaussianNB

def values():
    noon = datetime.datetime(2020, 1, 1, 12, tzinfo=datetime.UTC)
    times = [noon, noon.time(), noon - noon]
    numbers = [decimal.Decimal("0.1"), fractions.Fraction(1, 3), range(3), frozenset([1]), uuid.UUID(int=7)]
    return argparse.Namespace(times=times, more=types.SimpleNamespace(numbers=numbers, to=pathlib.Path("a")))

class Dated(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.values_, self.first_ = values(), operator.itemgetter(0)
        labels = pd.Series(y, dtype="category")
        self.labels_, self.classes_ = labels[:1], labels.cat.categories.to_numpy()
        self.times_ = pd.Timestamp("2020-01-01 12:00+02:00"), pd.Timedelta("2h"), datetime.date(2020, 1, 1)
        self.turned_ = functools.partial(lambda rows, by: (rows * by).imag, by=2j)
        self.model_ = GaussianNB().fit(self.turned_(X), labels.cat.codes)
        return self

    def predict(self, X):
        assert self.first_([self.values_]) == values()
        start, length, day = self.times_
        assert start + length == pd.Timestamp(day, tz="UTC").replace(hour=12)
        return self.labels_.cat.categories[self.model_.predict(self.turned_(X))].to_numpy()
"""


def test_a_fitted_estimator_may_hold_times_categories_and_partial_functions(cell):
    x, y, groups = examples()
    model = cell(DATED).Dated()
    plain = cross_val_predict(model, x[:, 0], y, groups=groups, cv=LeaveOneGroupOut())
    ours = answers(evaluate(model, x[:, 0], y, groups, "study", PEOPLE))
    assert ours["predicted"].tolist() == plain.tolist()


@pytest.mark.parametrize(
    ("name", "cause"), [("Forgetful", "once it is saved"), ("Closure", "write a Recipe")]
)
def test_one_that_does_not_survive_being_stored_is_refused_and_not_failed(cell, name, cause):
    x, y, groups = examples()
    with pytest.raises(InputError, match=cause):
        evaluate(getattr(cell(KEEPING), name)(), x[:, 0], y, groups, "study", PEOPLE)


@pytest.mark.parametrize("share", [0.3, 0])
def test_a_saved_model_that_new_learning_outvotes_still_blocks(cell, share):
    x, y, groups = examples(spread=0.3)
    joblib.dump(DecisionTreeClassifier().fit(x[:, 0], y), "old.joblib")
    findings = (
        evaluate(cell(KEEPING).Continued(share), x[:, 0], y, groups, "study", PEOPLE).verdict().findings
    )
    assert ("inherits" in {finding.code for finding in findings}) == bool(share)


def test_weights_for_classes_that_do_not_exist_are_refused():
    x, y, groups = examples()
    with pytest.raises(Exception, match="not in class_weight"):
        evaluate(LogisticRegression(class_weight={0: 2}), x[:, 0], y, groups, "study", PEOPLE)


@pytest.mark.slow
def test_an_encoder_meets_no_made_up_category(cli):
    x, y, groups = examples()
    frame = pd.DataFrame({"x": x[:, 0, 0], "hand": np.arange(len(x)) % 3 * 2.5})
    steps = make_column_transformer((OneHotEncoder(), ["hand"]), remainder="passthrough")
    study = evaluate(make_pipeline(steps, LogisticRegression()), frame, y, groups, overrides=PEOPLE)
    assert cli("export", study.folder, "model", "--allow-failed")[0] == 0
    assert len(Model("model").predict(frame.to_numpy()[:, None])) == len(frame)


def finds_ones(estimator, x, y):
    return (estimator.predict(x[y == 1]) == 1).mean()


def searched(scoring, **grid):
    weights = {"class_weight": [{1: 9, 2: 1}, {1: 1, 2: 9}]}
    return GridSearchCV(LogisticRegression(), grid or weights, scoring=scoring, cv=3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "names"),
    [
        (FixedThresholdClassifier(LogisticRegression(), threshold=0.9, pos_label=1), (1, 2)),
        (FixedThresholdClassifier(LogisticRegression(), threshold=0.9), (-1, 1)),
        (make_pipeline(StandardScaler(copy=False), LogisticRegression()), (1, 2)),
        (searched("recall"), (1, 2)),
        (searched(finds_ones), (1, 2)),
        (searched(finds_ones, class_weight=[{1: 9, -1: 1}, {1: 1, -1: 9}]), (1, -1)),
        (GaussianNB(priors=[0.99, 0.01]), (-1, 1)),
        (GaussianNB(priors=[0.99, 0.01]), ("s10", "s9")),
        (LogisticRegression(class_weight={True: 9}), (True, False)),
        (searched(make_scorer(recall_score, pos_label="1"), C=[1e-4, 1]), ("1", "0")),
        (searched(make_scorer(recall_score, labels=[1], average="macro")), (1, 2)),
        (searched(make_scorer(recall_score, pos_label="fall"), C=[1e-4, 1]), ("fall", "walk")),
    ],
)
def test_settings_that_name_a_class_mean_the_same_as_in_scikit_learn(model, names):
    x, y, groups = examples()
    x, y = x[:, 0], np.where(y == "a", *names)
    ours = answers(evaluate(model, x, y, groups, "study", PEOPLE))
    plain = cross_val_predict(model, x, y, groups=groups, cv=LeaveOneGroupOut())
    assert ours["predicted"].tolist() == plain.astype(str).tolist()


@pytest.mark.filterwarnings("ignore")
def test_a_search_whose_scorer_always_fails_is_not_judged_by_its_first_candidate():
    def score(estimator, x, y):
        return recall_score(y, estimator.predict(x), pos_label="run")

    x, y, groups = examples()
    with pytest.raises(Exception, match="could score none of its candidates"):
        evaluate(
            searched(score, C=[1e-4, 1]), x[:, 0], np.where(y == "a", "fall", "walk"), groups, "study", PEOPLE
        )


@pytest.mark.slow
@pytest.mark.parametrize("types", ["float", ["int64", "float64"]])
def test_columns_that_are_chosen_by_type_are_those_of_the_frame(types, cli):
    x, y, groups = examples()
    frame = pd.DataFrame({"mean": x[:, 0, 0].astype(float), "peaks": (3 * x[:, 1, 0]).astype(int)})
    steps = make_column_transformer((StandardScaler(), make_column_selector(dtype_include=types)))
    model = make_pipeline(steps, LogisticRegression())
    study = evaluate(model, frame, y, groups, "study", PEOPLE)
    plain = cross_val_predict(model, frame, y, groups=groups, cv=LeaveOneGroupOut())
    assert answers(study)["predicted"].tolist() == plain.tolist()
    assert cli("export", study.folder, "model", "--allow-failed")[0] == 0
    assert len(Model("model").predict(frame.to_numpy()[:, None])) == len(frame)


def test_a_target_below_zero_has_no_order_of_classes():
    x, y, groups = examples()
    model = DecisionTreeRegressor(monotonic_cst=[1, 1], max_depth=1)
    target = np.searchsorted(list("abc"), y) - 1
    study = evaluate(model, x[:, 0], target, groups, "study", [*PEOPLE, "protocol.ceiling=0.01"])
    assert study.verdict().status == "fail"


def test_an_estimator_may_ask_for_class_numbers(cell):
    numbered = "\nclass Numbered(LogisticRegression):\n    def fit(self, X, y):\n"
    model = cell(f"{KEEPING}{numbered}        return super().fit(X, np.arange(3)[y])\n").Numbered()
    x, y, groups = examples(spread=0.05)
    study = evaluate(model, x[:, 0], y, groups, "study", [*PEOPLE, "model._labels_=null"])
    assert answers(study)["predicted"].tolist() == y.tolist()


BARE = """
import numpy as np

class Bare:
    def fit(self, X, y):
        self.means = np.stack([X[y == label].mean(axis=0) for label in np.unique(y)])

    def predict_proba(self, X):
        return np.eye(2)[np.square(X[:, None] - self.means).sum(axis=2).argmin(axis=1)]
"""


def test_probabilities_without_named_classes_stand_in_the_order_of_the_labels(cell):
    x, y, groups = examples(spread=0.05)
    kept = y != "b"
    y = np.where(y[kept] == "a", -1, 1)
    study = evaluate(cell(BARE).Bare, x[kept, 0], y, groups[kept], "study", PEOPLE)
    assert answers(study)["predicted"].tolist() == y.astype(str).tolist()


class Loose(BaseEstimator):
    def __init__(self, **settings):
        self.settings = settings


def test_arguments_that_a_clone_would_lose_are_refused():
    with pytest.raises(ConfigError, match="would lose its settings"):
        Script().expression(Loose(max_depth=1), "model")
    assert Script().expression(Loose(), "model").endswith("Loose()")


@pytest.mark.slow
def test_the_answers_to_a_frames_rows_keep_their_order_and_index(cli):
    windows, labels, people = examples(spread=0.1)
    frame = pd.DataFrame(windows[:, 0], columns=["u", "v"])
    evaluate(GaussianNB(), frame, labels, people, "study", PEOPLE)
    assert cli("export", "study", "model", "--allow-failed")[0] == 0
    model = Model("model")
    named = frame.assign(subject=people).set_axis([f"row{number}" for number in range(len(frame))])
    assert model.predict(named)["predicted"].equals(pd.Series(labels, named.index, name="predicted"))
    named.loc["row3", "u"] = np.nan
    named.loc["row1", "subject"] = np.nan
    named.loc["row7"] = np.nan
    expected = pd.Series(labels, named.index, name="predicted")
    assert model.predict(named)["predicted"].equals(expected.drop(["row1", "row3", "row7"]))
    assert model.predict(named[["u", "v"]])["predicted"].equals(expected.drop(["row3", "row7"]))


@pytest.mark.parametrize("layer", [torch.nn.ReLU(), torch.nn.GELU("tanh"), torch.nn.Dropout(0.2)])
def test_a_layer_without_weights_is_rebuilt(layer):
    assert repr(rebuilt(layer)) == repr(layer)


def test_but_none_that_its_arguments_do_not_make_again():
    hooked = torch.nn.ReLU()
    hooked.register_forward_hook(print)
    for layer in (hooked, torch.nn.Sequential(torch.nn.ReLU()), torch.nn.BatchNorm1d(2, affine=False)):
        with pytest.raises(ConfigError, match="begin afresh"):
            rebuilt(layer)


def test_columns_that_were_chosen_from_a_frame_are_written_out():
    frame = pd.DataFrame({"u": [0.5], "site": ["x"]})
    for chosen in (frame.select_dtypes("number").columns, frame.dtypes.eq(float)):
        assert rebuilt(chosen).equals(chosen)


def test_inner_folds_by_groups_are_given_the_people():
    def apart(fitted, rows, labels):
        if set(rows[:, 0]) & set(fitted[0].categories_[0]):
            raise ValueError("An inner fold knows those whom it is scored on.")
        return 1.0

    windows, labels, people = examples()
    steps = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    search = GridSearchCV(steps, {}, scoring=apart, cv=LeaveOneGroupOut(), error_score="raise")
    rows = np.column_stack([people, windows[:, 0]])
    study = evaluate(make_pipeline(search), rows, labels, people, "study", PEOPLE)
    assert len(answers(study)) == len(rows)
    with pytest.raises(UserCodeError, match="An inner fold knows"):
        evaluate(search.set_params(cv=KFold(3)), rows, labels, people, "other", PEOPLE)


@pytest.mark.slow
def test_so_are_they_when_a_support_is_added_but_they_take_no_class_weights():
    windows, labels, people = examples(people=5)
    people.sort()
    search = GridSearchCV(GaussianNB(), {}, cv=GroupKFold(3))
    support = ["protocol.support={per_class:2}", "train.adapt=refit"]
    study = evaluate(search, windows[:, 0], labels, people, "study", [*PEOPLE, *support])
    assert len(study.verdict().population.people) == 5
    calibrated = CalibratedClassifierCV(GaussianNB(), cv=GroupKFold(3))
    with pytest.raises(InputError, match='take class_weight="balanced"'):
        evaluate(
            calibrated, windows[:, 0], labels, people, "other", [*PEOPLE, "train.class_weights=balanced"]
        )


def test_with_one_person_they_are_given_the_recordings():
    task = task_of(walks(subjects=1, takes=3), small("naive_bayes"))[0]
    recordings = task.origins.recordings_at(task.train.starts)
    assert pd.factorize(training_rows(task)["people"])[0].tolist() == pd.factorize(recordings)[0].tolist()
    assert len(set(recordings)) > 1
