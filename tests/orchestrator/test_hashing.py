"""What is judged is what is hashed, and what cannot be trained as it is written is refused by `plan`."""

import json
import os
import re
import sys
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from gains import COMPILED, write_gain
from recordings import pulses, tiny, walks
from scipy.io import savemat
from sklearn.decomposition import PCA
from sklearn.naive_bayes import GaussianNB

from trueshift.analysis import Study
from trueshift.orchestrator.config import OwnCode, as_searched, compose, make_configuration
from trueshift.orchestrator.errors import ConfigError
from trueshift.orchestrator.planning import overview
from trueshift.orchestrator.search import Space
from trueshift.orchestrator.work import Dataset, load_table
from trueshift.trainers import InputError, UserCode
from trueshift.trainers.configuration import Part
from trueshift.trainers.engines.parts import _user_part
from trueshift.trainers.models import build_network
from trueshift.trainers.recipes import trainer_for

NET = """
import functools, importlib, sys
from pathlib import Path
import numpy as np, safetensors.torch, torch

HERE = Path(__file__).parent
{top}

class Net(torch.nn.Linear):
    def __init__(self, channels, classes, spare=0):
        super().__init__(channels, classes)
        self.gain = float({gain})

    def forward(self, windows):
        return super().forward(self.gain * windows.mean(1))

def loss(logits, labels, power=1):
    return torch.nn.functional.cross_entropy(logits, labels) ** power

def broken(windows):
    return windows / undefined

NUMBER = 3
"""


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(NET.format(top="", gain=1))
    walks(devices=1).to_parquet(tmp_path / "walks.parquet")
    return tmp_path


def space(*settings):
    config = compose(None, tiny(Path.cwd(), None, *settings))
    return Space(config, Dataset.of(config, load_table(config)))


def hashes(*settings):
    return [name for name, _ in space(*settings)]


TPE = ("search=tpe", "search.budget=1")  # which need never reach the choice that is missing


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (["model._target_=gone.Net"], "no gone.py"),
        (["model._target_=mine.Gone"], "mine has no Gone"),
        (["model._target_=torch.nn.Gone"], "has no Gone"),
        (["model._target_=mine.NUMBER"], "neither a class nor a function"),
        (["model.name=mine.Gone"], "mine has no Gone"),
        (["model._target_=mine.Net", "search.space.model.name=[lstm,mine.Gone]", *TPE], "mine has no Gone"),
        (["search.space.model._target_=[mine.Net,mine.Gone]", *TPE], "mine has no Gone"),
        (["model._target_=mine.Net", "model.spare={_target_:mine.Gone}"], "mine has no Gone"),
        (["features._target_=mine.gone"], "mine has no gone"),
        (["features._target_=mine.gone", "search.space.features.name=[raw,own]", *TPE], "mine has no gone"),
        (["model=forest", "train.loss._target_=mine.gone"], "mine has no gone"),
        (["search.space.train.augment=[none,[jitter,{_target_:mine.gone}]]", *TPE], "mine has no gone"),
        (["model._target_=exits.Net"], "SystemExit"),
        (["train.schedule=needs.schedule"], "No module named 'not_installed'"),
        (["train.augment=mine.broken"], "(?s)mine.broken failed.*mine.py.*undefined"),
        (["train.loss=os.system"], "must be in a file beside the config"),
        (["train.loss=focal", "train.loss.gama=1"], "has no gama"),
        (["train.augment=rotation", "data.channels=[x,y]"], "in threes"),
        (["model=forest", "train.augment=jitter"], "no effect on forest"),
        (["train.normalisation=subject", "protocol.axes=[recording]"], "standardised with the training"),
    ],
)
def test_plan_refuses(here, cli, settings, words):
    (here / "exits.py").write_text("import sys\nsys.exit()")
    (here / "needs.py").write_text("import not_installed")
    code, _, err = cli("plan", *tiny(here, None, *settings))
    assert code == 2 and re.search(words, err), err


@pytest.mark.parametrize(
    ("module", "model"), [("lightning", "model._target_=lit.Lit"), ("sktime_cython", "model=rocket")]
)
def test_a_missing_extra_says_what_to_install(here, cli, monkeypatch, module, model):
    (here / "lit.py").write_text("import lightning")
    for name in [module, *(name for name in sys.modules if name.startswith(f"{module}."))]:
        monkeypatch.setitem(sys.modules, name, None)
    code, _, err = cli("plan", *tiny(here, None, model))
    assert code == 2 and f"pip install {module.replace('_', '-')}" in " ".join(err.split())


def test_one_training_has_one_hash(here):
    own = hashes("model._target_=mine.Net")
    assert hashes("model.name=mine.Net") == own
    assert hashes("model._target_=mine.Net", "search.space.model.name=[lstm,mine.Net,Net]") == hashes() + own
    assert hashes("search.space.model.name=[lstm,mine.Net]") == hashes() + own
    assert hashes("model.name=mine.Gone", "model._target_=mine.Net") == own
    assert hashes("train.loss=cross_entropy", "train.augment=[]", "train.sampler=shuffle") == hashes()
    assert len(hashes("search.space.train.loss=[focal,{name:focal,gamma:2},{name:focal,gamma:1}]")) == 2
    assert hashes("train.augment=[{name:jitter,sigma:1}]") == hashes(
        "train.augment=jitter", "train.augment.jitter.sigma=1"
    )


def test_a_part_is_hashed_by_its_source_and_restored_only_from_it(here):
    settings = ("train.loss._target_=mine.loss", "search.space.train.loss.power=[1,2]")
    (before, trained), _ = found = space(*settings)
    record = json.loads(json.dumps(trainer_for(trained).hyperparameters()))
    assert make_configuration(record, found.config.code) == trained
    (here / "mine.py").write_text(NET.format(top="# edited", gain=1))
    assert before not in hashes(*settings)
    with pytest.raises(ConfigError, match="has changed"):
        make_configuration(record, compose().code)


@pytest.mark.parametrize(
    ("key", "choices", "fixed"),
    [
        ("train.loss", "[cross_entropy,mine.loss,{name:focal,gamma:1},{name:focal,gamma:2}]", ()),
        ("train.augment", "[none,[jitter],[jitter,rotation],[{name:jitter,sigma:1}]]", ()),
        ("train.loss.gamma", "[1,2]", ("train.loss=focal",)),
        ("train.augment.jitter.sigma", "[0.05,1]", ("train.augment=[scaling,jitter]",)),
        ("model.name", "[lstm,mine.Net]", ()),
    ],
)
def test_a_resumed_search_knows_which_choice_a_run_was(here, key, choices, fixed):
    config = compose(None, [f"search.space.{key}={choices}", *fixed])
    for choice in (values := config.space[key].values):
        record = trainer_for(config.configuration({key: choice})).hyperparameters()
        assert as_searched(key, values, record) == choice


OPENED = {
    "loadtxt": ("gain.txt", "", "np.loadtxt('gain.txt')"),
    "on import": ("gain.txt", "G = (HERE / 'gain.txt').read_text()", "G"),
    "cached": ("gain.txt", "g = functools.cache(lambda: open('gain.txt').read())", "g()"),
    "if there": ("gain.pt", "", "torch.load(HERE / 'gain.pt')['g'] if (HERE / 'gain.pt').exists() else 0"),
    "computed": (
        "lib/gain.py",
        "sys.path.append(str(HERE / 'lib'))",
        "importlib.import_module('ga' + 'in').G",
    ),
    **COMPILED,
    "beside": ("lib/gain.py", "", "importlib.import_module('li' + 'b.gain').G"),
    "at the top": ("lib/gain.py", "G = importlib.import_module('li' + 'b.gain').G", "G"),
    "sys.path": ("lib/gain.py", "sys.path.append(str(HERE / 'lib')); import gain", "gain.G"),
}


@pytest.mark.parametrize("way", OPENED)
def test_a_file_that_the_model_opens_is_hashed_and_travels(here, way):
    name, top, gain = OPENED[way]
    (here / "mine.py").write_text(NET.format(top=top, gain=gain))
    (here / "lib").mkdir()

    write_gain(name, 2)
    settings = ("model._target_=mine.Net", "search.space.model.spare=[0,1]")
    first = dict(space(*settings))
    assert list(first) == hashes(*settings)
    write_gain(name, 3)
    assert not set(first) & set(hashes(*settings))
    for configuration in first.values():
        with pytest.raises(ConfigError, match=f"{name}, which has changed"):
            make_configuration(trainer_for(configuration).hyperparameters(), compose().code)
    (here / name).unlink()
    assert [build_network(one, 3, 3, 0).gain for one in first.values()] == [2, 2]


@pytest.mark.parametrize(
    "key", ["'MY_GAIN'", "'MY_' + 'gain'.upper()", "f'MY_{chr(71)}AIN'", "[*dict(my_gain=1)][0].upper()"]
)
def test_a_setting_from_the_environment_is_hashed_but_not_one_of_the_job(here, monkeypatch, key):
    others = ("SLURM_JOB_ID", "HUB_TOKEN", "DATA")
    top = f"import os\nos.environ.setdefault('MY_GAIN', '1')\n{[f'os.getenv({name!r})' for name in others]}"
    (here / "mine.py").write_text(NET.format(top=top, gain=f"os.environ.get({key}, 1)"))
    unset = hashes("model._target_=mine.Net")
    for name in others:
        monkeypatch.setenv(name, str(here) if name == "DATA" else "7")
    assert hashes("model._target_=mine.Net") == unset

    monkeypatch.setenv("MY_GAIN", "2.71828")
    ((name, configuration),) = space("model._target_=mine.Net")
    record = trainer_for(configuration).hyperparameters()
    assert "2.71828" not in str(record)
    assert trainer_for(make_configuration(record, compose().code)).hyperparameters() == record
    monkeypatch.setenv("MY_GAIN", "3")
    assert len({*unset, name, *hashes("model._target_=mine.Net")}) == 3
    with pytest.raises(ConfigError, match="reads MY_GAIN from the environment"):
        make_configuration(record, compose().code)
    shipped = make_configuration(record, compose().code, here, only_answers=True)
    assert shipped.model.variables.startswith("MY_GAIN")


def test_a_variable_that_the_code_sets_is_its_own(here):
    top = "import os, dotenv\ndotenv.load_dotenv(HERE / '.env')"
    (here / "mine.py").write_text(NET.format(top=top, gain="os.environ['MY_GAIN']"))
    for gain in (2, 3):
        (here / ".env").write_text(f"MY_GAIN={gain}")
        ((_, configuration),) = space("model._target_=mine.Net")
        stored = make_configuration(trainer_for(configuration).hyperparameters(), compose().code)
        assert (build_network(stored, 3, 3, 0).gain, configuration.model.variables) == (gain, "")
        assert "MY_GAIN" not in os.environ


def test_a_variable_that_an_opened_config_names_is_hashed(here, monkeypatch):
    (here / "own.yaml").write_text("gain: ${oc.env:MY_GAIN,1}")
    gain = "omegaconf.OmegaConf.load('own.yaml').gain"
    (here / "mine.py").write_text(NET.format(top="import omegaconf", gain=gain))
    unset = hashes("model._target_=mine.Net")
    monkeypatch.setenv("MY_GAIN", "2")
    assert hashes("model._target_=mine.Net") != unset


def test_a_file_that_a_feature_function_opens_is_hashed_but_not_a_log(here):
    text = "import numpy\ndef f(rows):\n    print(1, file=open('log', 'a'))\n    open('log').close()\n"
    (here / "feature.py").write_text(text + "    return rows * numpy.load('gain.npy')")
    found = []
    for gain in (1, 1, 2):
        np.save("gain.npy", gain)
        found += hashes("features._target_=feature.f")
    assert found[0] == found[1] != found[2]


def test_a_search_for_plugins_adds_no_file(here, monkeypatch):
    (here / "mylab.egg-info").mkdir()
    (here / "mylab.egg-info/PKG-INFO").write_text("Name: mylab\n")
    monkeypatch.syspath_prepend(here)
    text = "from importlib.metadata import entry_points\ndef f(rows):\n    entry_points()\n    return rows"
    (here / "feature.py").write_text(text)
    found = []
    for name in ("one", "two"):
        (here / "mylab.egg-info/entry_points.txt").write_text(f"[console_scripts]\n{name} = mylab:main\n")
        found += hashes("features._target_=feature.f")
    assert found[0] == found[1]


def test_a_package_that_is_edited_during_a_study_stays_as_it_was_hashed(here, monkeypatch):
    (package := here / "src/mylab").mkdir(parents=True)
    (package / "__init__.py").write_text("from .deep import K")
    (here / "uses.py").write_text("def k():\n    from mylab import K\n    return K")
    monkeypatch.syspath_prepend(here / "src")
    versions = []
    for value in (1, 2):
        (package / "deep.py").write_text(f"K = {value}")
        versions.append(UserCode.find("uses.k", here))
    for value, code in enumerate(versions, 1):
        with code.running():
            assert code.load()() == value


def test_another_version_of_a_library_tops_up_no_ensemble(here, cli, monkeypatch):
    (about := here / "site-packages/layers-1.dist-info").mkdir(parents=True)
    (about.parent / "layers.py").write_text("")
    (about / "METADATA").write_text("Name: layers\nVersion: 1")
    monkeypatch.syspath_prepend(about.parent)
    (here / "mine.py").write_text(NET.format(top="import layers", gain=1))
    settings = tiny(here, None, "model._target_=mine.Net", "protocol.repeats=1")
    assert cli("run", *settings)[0] == 0 and cli("plan", *settings, "protocol.repeats=2")[0] == 0
    begun = UserCode.find("mine.loss", here)
    (about / "METADATA").write_text("Name: layers\nVersion: 2")
    assert json.loads(cli("plan", *settings, "--json")[1])["runs"] == 0
    code, _, err = cli("run", *settings, "protocol.repeats=2")
    assert code == 2 and "begun with layers 1, but this is 2" in err and len(Study.open("study").runs) == 3
    with pytest.raises(InputError, match="this process has 2"):  # as in a worker that starts only now
        begun.load()


def test_the_documented_parts_plan(here):
    doc = (Path(__file__).parents[2] / "docs/guides/training.md").read_text(encoding="utf-8")
    for name, text in re.findall(r"```\w+\n# (\w+\.(?:py|yaml))\n(.*?)```", doc, re.S):
        (here / name).write_text(text)
    walks(length=120).to_csv("walks.csv", index=False)
    config = compose("parts.yaml")
    assert len(list(Space(config, Dataset.of(config, load_table(config))))) == 6


RESUMED = """
import torch

class Net(torch.nn.Linear):
    def __init__(self, channels, classes):
        super().__init__(channels, classes)
        self.load_state_dict(torch.load("best.pt"), strict=False)

    def forward(self, windows):
        return super().forward(windows.mean(dim=1))
"""


@pytest.mark.parametrize("of_target", [False, True])
@pytest.mark.parametrize("knows", [False, True])
def test_a_model_that_starts_from_weights_which_know_the_labels_cannot_pass(here, of_target, knows):
    (here / "mine.py").write_text(RESUMED)
    weight = torch.tensor([[9.0, 0, 0]] if of_target else [[-9.0, 0, -9], [0, 0, 9], [9, 0, -9]])
    torch.save({"weight": weight} if knows else {"bias": torch.zeros(len(weight))}, "best.pt")
    words = ["data.columns.target=pulse", "protocol.ceiling=6"] if of_target else []
    words = tiny(here, pulses() if of_target else walks(), "model._target_=mine.Net", "train.lr=30", *words)
    about_it = [one.code for one in overview(compose(None, words)).findings if "best.pt" in one.text]
    assert about_it == ["inherits" if knows else "note"]


KEPT = """
import joblib
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

def calibrated():
    return CalibratedClassifierCV(FrozenEstimator(joblib.load("old.joblib")[0]))

def stacked():
    return StackingClassifier([("old", joblib.load("old.joblib")[0])], cv="prefit")

def projected():
    return make_pipeline(FrozenEstimator(joblib.load("old.joblib")[1]), GaussianNB())
"""


@pytest.mark.parametrize(
    ("name", "code"), [("calibrated", "inherits"), ("stacked", "inherits"), ("projected", "note")]
)
def test_nor_can_one_that_keeps_a_fitted_classifier_as_it_is(here, name, code):
    (here / "mine.py").write_text(KEPT)
    rows = np.random.default_rng(0).normal(size=(30, 3))
    joblib.dump([GaussianNB().fit(rows, np.arange(30) % 3), PCA(2).fit(rows)], "old.joblib")
    words = tiny(here, None, f"model._target_=mine.{name}", "window.length=1")
    assert [one.code for one in overview(compose(None, words)).findings if "old.joblib" in one.text] == [code]


OWN_RATE = (
    RESUMED
    + """
from trueshift.trainers import Recipe

class Hasty(Recipe):
    def __init__(self, channels, classes):
        self.net = Net(channels, classes)

    def fit(self, train, stopping, run):
        optimiser = torch.optim.Adam(self.net.parameters(), lr=30)
        for _ in range(5):
            optimiser.zero_grad()
            run.loss(self.net(torch.tensor(train.array())), torch.tensor(train.labels)).backward()
            optimiser.step()

    def predict_proba(self, windows):
        return self.net(torch.tensor(windows.array())).softmax(1)

    def state_dict(self):
        return self.net.state_dict()

    def load_state_dict(self, state):
        self.net.load_state_dict(state)
"""
)


LATER = """
import lightning, torch

class Fresh(torch.nn.Linear):
    def __init__(self, channels, classes):
        super().__init__(channels, classes)

    def forward(self, windows):
        return super().forward(windows.mean(dim=1))

def restore(network, support=None):
    network.load_state_dict(torch.load("best.pt"), strict=False)

class Restored(lightning.LightningModule):
    def __init__(self, channels, classes):
        super().__init__()
        self.net = Fresh(channels, classes)

    def forward(self, windows):
        return self.net(windows)

    def training_step(self, batch, index):
        return torch.nn.functional.cross_entropy(self(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())

    def on_train_end(self):
        restore(self.net)
"""
SUPPORTED = ["protocol.support={per_class: 2}"]
ADAPTED = (
    OWN_RATE.replace("self.net = Net(", "self.net = Fresh(")
    + LATER
    + """
class Adapted(Hasty):
    def adapt(self, support, run):
        restore(self.net)
"""
)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        pytest.param(OWN_RATE, ["model._target_=mine.Hasty"], id="its own optimiser would soon forget them"),
        pytest.param(
            LATER, ["model._target_=mine.Restored"], id="after the last epoch", marks=pytest.mark.slow
        ),
        pytest.param(
            LATER,
            ["model._target_=mine.Fresh", "train.adapt={_target_: mine.restore}", *SUPPORTED],
            id="in train.adapt",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            ADAPTED,
            ["model._target_=mine.Adapted", *SUPPORTED],
            id="in a recipe's adapt",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_nor_can_one_that_loads_them_otherwise(here, source, words):
    (here / "mine.py").write_text(source)
    torch.save({"weight": torch.tensor([[-9.0, 0, -9], [0, 0, 9], [9, 0, -9]])}, "best.pt")
    findings = overview(compose(None, tiny(here, walks(), *words))).findings
    assert [one.code for one in findings if "best.pt" in one.text] == ["inherits"]


@pytest.mark.parametrize("section", ["model", "features", "train.loss"])
def test_a_name_that_would_not_reach_the_codes_own_argument_is_refused(here, section):
    (here / "named.py").write_text("def make(given=None, name='acc'): ...")
    config = partial(compose, None, [f"{section}._target_=named.make", f"{section}.name=mag"])
    with pytest.raises(ConfigError, match=f"{section}.name is only a label"):
        make_configuration(config().values, OwnCode((here,)))


def test_a_feature_function_that_fails_on_a_scrap_says_how_to_drop_it(here):
    (here / "feature.py").write_text("def f(rows):\n    return rows - 0 * rows.iloc[20]")
    frame = walks(devices=1)
    frame.loc[55:59, "time"] += 100
    frame.to_parquet(here / "walks.parquet")
    with pytest.raises(InputError, match=r"only 5 samples\. data\.min_length"):
        hashes("features._target_=feature.f")
    assert hashes("features._target_=feature.f", "data.min_length=30")


def as_table(bank):
    return pd.DataFrame(bank.reshape(-1, 3), columns=["x", "y", "z"]).assign(label="b", take=1)


@pytest.mark.parametrize(
    ("name", "save", "load"),
    [
        ("extra.npy", np.save, "np.load('extra.npy')"),
        (
            "extra.npz",
            lambda path, bank: np.savez_compressed(path, bank.astype("f4")),
            "np.load('extra.npz')",
        ),
        (
            "extra.pt",
            lambda path, bank: torch.save(torch.tensor(bank).mT.contiguous(), path),
            "torch.load('extra.pt')",
        ),
        ("extra.csv", lambda path, bank: as_table(bank).to_csv(path), "open('extra.csv').read()"),
        (
            "extra.txt",
            lambda path, bank: np.savetxt(path, bank.reshape(-1, 60), "%.5f"),
            "np.loadtxt('extra.txt')",
        ),
        ("extra.parquet", lambda path, bank: as_table(bank).to_parquet(path), "open('extra.parquet')"),
        ("extra.pkl", lambda path, bank: pd.to_pickle({"b": list(bank)}, path), "open('extra.pkl')"),
        (
            "extra.joblib",
            lambda path, bank: joblib.dump({"b": bank}, path, compress=3),
            "open('extra.joblib')",
        ),
        ("extra.csv.gz", lambda path, bank: as_table(bank).to_csv(path), "open('extra.csv.gz')"),
        (
            "extra.mat",
            lambda path, bank: savemat(path, {"b": bank}, do_compression=True),
            "open('extra.mat')",
        ),
    ],
)
@pytest.mark.parametrize(("whose", "blocked"), [("s1", True), ("s2", False)])
def test_an_opened_file_may_hold_no_sample_that_judges_the_model(here, name, save, load, whose, blocked):
    rows = pd.read_parquet("walks.parquet").query("subject == @whose and label == 'b'")
    save(name, rows[["x", "y", "z"]].to_numpy().reshape(-1, 20, 3).copy())
    (here / "mine.py").write_text(NET.format(top=load, gain=1))
    settings = ("model._target_=mine.Net", "protocol.holdout.subject=[s1]")
    findings = overview(compose(None, tiny(here, None, *settings))).findings
    assert (f"inherits/{name}" in {finding.key for finding in findings}) == blocked


WEIGHTED = """
import torch

class AtEachCall(torch.nn.Module):
    def forward(self, logits, labels, weight=None):
        return weight.sum()

class Once(torch.nn.Module):
    def __init__(self, weight):
        super().__init__()
        self.weight = weight

    def forward(self, logits, labels, weight=None):
        return self.weight.sum()
"""


@pytest.mark.parametrize("name", ["AtEachCall", "Once"])
def test_a_loss_gets_the_class_weights_where_it_names_them(here, name):
    (here / "weighted.py").write_text(WEIGHTED)
    part = Part(name, {"weight": torch.tensor([1.0, 2.0])}, UserCode.find(f"weighted.{name}", here))
    loss = _user_part(part, lambda value, _: value)
    assert loss(torch.zeros(1, 2), torch.zeros(1)) == 3


@pytest.mark.parametrize(("name", "is_named"), [("PYTHONHASHSEED", False), ("MY_SEED", True)])
def test_the_seed_of_pythons_hashes_is_none_of_a_model(here, name, is_named):
    (here / "plain.py").write_text(f"import os\ndef model():\n    os.environ['{name}'] = '0'")
    assert UserCode.find("plain.model", here).names_a_seed() == is_named


def test_a_resting_sensor_is_no_trace_of_a_recording_in_a_file(here):
    frame = walks(devices=1)
    frame.loc[(frame["label"] == "a") & (frame["time"] > 2), ["x", "y", "z"]] = 0.0
    frame.to_parquet("walks.parquet")
    np.save("extra.npy", np.zeros(100))
    (here / "mine.py").write_text(NET.format(top="np.load('extra.npy')", gain=1))
    findings = overview(compose(None, tiny(here, None, "model._target_=mine.Net"))).findings
    assert "inherits/extra.npy" not in {finding.key for finding in findings}


def test_nor_is_a_channel_that_rises_like_the_numbers_of_a_tables_rows(here):
    frame = walks(devices=1)
    frame["z"] = frame.groupby("recording").cumcount().astype(float)
    frame.to_parquet("walks.parquet")
    pd.DataFrame({"gain": np.ones(100)}).to_csv("extra.csv")
    (here / "mine.py").write_text(NET.format(top="open('extra.csv').read()", gain=1))
    findings = overview(compose(None, tiny(here, None, "model._target_=mine.Net", "data.trust=[z]"))).findings
    assert "inherits/extra.csv" not in {finding.key for finding in findings}


def test_a_variable_that_the_code_overwrites_is_put_back(here, monkeypatch):
    monkeypatch.setenv("MY_GAIN", "1")
    top = "import os\nos.environ['MY_GAIN'] = '2'"
    (here / "mine.py").write_text(NET.format(top=top, gain="os.environ['MY_GAIN']"))
    ((_, configuration),) = space("model._target_=mine.Net")
    assert (build_network(configuration, 3, 3, 0).gain, os.environ["MY_GAIN"]) == (2, "1")
