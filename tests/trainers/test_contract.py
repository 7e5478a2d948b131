"""One contract for every kind of model: what is scored is what is used."""

import pickle
import sys
from dataclasses import replace
from functools import partial
from types import ModuleType

import numpy as np
import pytest
import torch
from recordings import walks
from tables import samples_of, small, task_of

from trueshift.trainers import (
    FAMILIES,
    NO_ANSWER,
    FeatureSpec,
    InputError,
    Member,
    ModelSpec,
    Predictor,
    UserCode,
)
from trueshift.trainers.configuration import TrainSpec
from trueshift.trainers.data.signals import prepare
from trueshift.trainers.files import Watch
from trueshift.trainers.fixed_seeds import names_a_seed
from trueshift.trainers.recipes import Place, check_features, train_bundle, trainer_for, tried
from trueshift.trainers.recipes.contract import breach_in_answers, breach_in_features

# The same linear model as each kind. Its `habit` acts on its logits, or on where its weights come from.
OWN = """
import functools, os, sys, tempfile
import numpy as np, torch
from trueshift.trainers import Recipe

CONSTANT = torch.randn(3)  # is drawn on import, and saved nowhere
cached = functools.cache(lambda: torch.nn.Linear(3, 3))

def layer(habit, kept):
    library = sys.modules["library"]
    if habit == "cached":
        return cached()
    if habit == "argument":
        kept[:] = kept or [torch.nn.Linear(3, 3)]
        return kept[0]
    if habit == "in a library":
        return vars(library).setdefault("layer", torch.nn.Linear(3, 3))
    return torch.nn.Linear(3, 3)

class Net(torch.nn.Module):
    def __init__(self, habit=None, kept=()):
        super().__init__()
        self.habit, self.layer = habit, layer(habit, kept)
        self.seeded, self.unseeded = np.random.default_rng(0), np.random.default_rng()
        if habit == "frozen backbone":
            self.backbone = sys.modules["library"].backbone
        self.unsaved = torch.randn(3, 3)
        self.register_buffer("saved", torch.randn(3, 3))
        if habit == "lazy":
            self.layer = torch.nn.LazyLinear(3)

    def forward(self, windows):
        habit, means = self.habit, windows.mean(1)
        x = self.layer(self.backbone(means) if habit == "frozen backbone" else means)
        if habit == "scratch file":
            torch.save(x, "scratch.pt")
            x = x + 0 * torch.load("scratch.pt").detach()
        if habit == "own scratch file":
            with tempfile.TemporaryDirectory() as folder:
                torch.save(x, f"{folder}/scratch.pt")
                x = x + 0 * torch.load(f"{folder}/scratch.pt").detach()
        if habit == "constant on disk":
            os.path.exists("constant.pt") or torch.save(CONSTANT, "constant.pt")
            x = x + torch.load("constant.pt")
        if habit in ("saved", "unsaved"):
            x = x @ getattr(self, habit)
        if habit == "constant":
            x = x + CONSTANT
        if habit in ("softmax", "softmax unless training") and not (self.training and habit != "softmax"):
            return x.softmax(1)
        if self.training:
            return x
        if habit in ("batch mean", "noisy batch mean") or (habit == "once trained" and far(self)):
            x = x - x.mean(0)
        if habit == "smooths":
            x = (x + x.roll(1, 0)) / 2
        if habit == "place":
            x = x + torch.arange(3.0) * (torch.arange(len(x))[:, None] % 3)
        if habit == "number":
            x = x + torch.arange(3.0) * (len(x) == 1)
        if habit == "first call":
            x = x - vars(self).setdefault("centre", x.mean(0))
        if habit == "reseeds":
            torch.manual_seed(0)
        if habit in ("draws", "reseeds", "noisy batch mean"):
            x = x + 0.5 * torch.randn_like(x)
        if habit == "new generator":
            x = x + torch.tensor(np.random.default_rng(0).normal(size=x.shape), dtype=torch.float32)
        if habit in ("seeded", "unseeded"):
            x = x + torch.tensor(getattr(self, habit).normal(size=3), dtype=torch.float32)
        return x.squeeze() if habit == "squeezes" else x

def far(network):
    return network.layer.weight.abs().max() > 1

def taught(network, inputs, labels, epochs):
    optimiser = torch.optim.Adam(network.layer.parameters(), 0.1)
    for _ in range(epochs):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network.train()(inputs), torch.tensor(labels).long()).backward()
        optimiser.step()

class Own(Recipe):
    def __init__(self, habit=None, kept=()):
        self.network = Net(habit, kept)

    def fit(self, train, stopping, run):
        taught(self.network, torch.tensor(train.array()), train.labels, 2 * run.settings.max_epochs)

    def predict_proba(self, windows):
        return self.network.eval()(torch.tensor(windows.array())).softmax(-1)

    def state_dict(self):
        return self.network.state_dict()

    def load_state_dict(self, state):
        self.network.load_state_dict(state)

class Estimator:
    def __init__(self, habit=None, kept=()):
        self.habit, self.kept = habit, kept

    def fit(self, inputs, labels):
        network = Net(self.habit, vars(self).pop("kept"))
        taught(network, torch.tensor(inputs[:, None, :3]), labels, 2 + 20 * (len(inputs) > 120))
        self.state = {name: value.numpy().copy() for name, value in network.state_dict().items()}

    def predict_proba(self, inputs):
        if "network" not in vars(self):
            self.network = Net(self.habit, [])
            self.network.load_state_dict({name: torch.tensor(value) for name, value in self.state.items()})
        return self.network.eval()(torch.tensor(inputs[:, None, :3])).softmax(-1).detach().numpy()
"""
LIT = """
import lightning, torch
from own import Net

class Lit(Net, lightning.LightningModule):
    def training_step(self, batch, index):
        return torch.nn.functional.cross_entropy(self(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.Adam(self.layer.parameters(), 0.03)
"""
FEATURES = """
import functools, numpy as np
means = []
gain = functools.cache(lambda: 2)

def fitted_once(rows):
    means.append(rows.mean())
    return rows - means[0]

def noisy(rows):
    return rows + np.random.default_rng().normal(size=rows.shape)

def cached(rows):
    return gain() * rows
"""
KINDS = {"network": "own.Net", "lightning": "lit.Lit", "recipe": "own.Own", "estimator": "own.Estimator"}
BREACHES = {
    "batch mean": "the other windows in its call",
    "noisy batch mean": "the other windows in its call",
    "smooths": "the other windows in its call",
    "place": "its place in the call",
    "number": "the number of windows in its call",
    "first call": "those of an earlier call|otherwise after load_state_dict",
    "squeezes": r"returned (the shape )?\(3,\).*must return",
}
HONEST = ["draws", "reseeds", "new generator", "seeded", "unseeded", "frozen backbone", "constant"]
EVERY_KIND = pytest.mark.parametrize("task", KINDS, indirect=True)
TASK = task_of(walks(), small())[0]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("code")
    (folder / "own.py").write_text(OWN)
    (folder / "lit.py").write_text(LIT)
    return folder


@pytest.fixture
def task(request, folder, tmp_path, monkeypatch):
    """Makes the task of this kind of model with a habit. `library` stands for an installed one."""
    library = ModuleType("library")
    library.backbone = torch.nn.Linear(3, 3).requires_grad_(False)
    monkeypatch.setitem(sys.modules, "library", library)
    monkeypatch.chdir(tmp_path)
    code = UserCode.find(KINDS[request.param], folder)

    def with_habit(habit=None, epochs=2):
        model = ModelSpec("Mine", {"habit": habit, "kept": []}, code)
        return replace(TASK, configuration=small(model, lr=0.01, max_epochs=epochs), keep_probabilities=True)

    return with_habit


def each_kind(habits, quick):
    """Every habit with every kind. Those of a network, and the `quick` one of the others, are quick tests."""
    cases = [
        pytest.param(kind, habit, marks=() if kind == "network" or habit == quick else pytest.mark.slow)
        for kind in KINDS
        for habit in habits
    ]
    return pytest.mark.parametrize(("task", "habit"), cases, indirect=["task"])


def check(task):
    return trainer_for(task.configuration).check(task)


def train(task, *seeds, engine="plain"):
    members = [Member(str(seed), seed, task) for seed in seeds]
    return [result for _, result in train_bundle(members, Place(engine=engine))]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_built_in_model_keeps_the_contract(family):
    sizes = {"hidden": 8, "filters": 4, "trees": 5, "kernels": 84}
    model = ModelSpec(family, {key: size for key, size in sizes.items() if key in FAMILIES[family]})
    task = task_of(walks(4, takes=1, noise=2), small(model, max_epochs=1))[0]
    first, second = train(task, 1, 1)
    load = partial(trainer_for(task.configuration).load, first.weights, task.classes)
    assert breach_in_answers(load, task.values, task.scored["heldout"]) is None
    assert first.predictions["heldout"].predicted.tolist() == second.predictions["heldout"].predicted.tolist()


@each_kind(BREACHES, quick="batch mean")
def test_an_answer_that_depends_on_other_windows_is_refused(task, habit):
    with pytest.raises(InputError, match=BREACHES[habit]):
        check(task(habit))


@EVERY_KIND
def test_a_breach_that_only_trained_weights_show_is_recorded(task):
    late = task("once trained", epochs=20)
    assert check(late) == []
    assert "the other windows in its call" in train(late, 1)[0].breach


@each_kind(HONEST, quick="draws")
def test_an_honest_model_passes_before_and_after_its_training(task, habit):
    assert check(task(habit)) == []
    assert train(task(habit), 1)[0].breach is None


@pytest.mark.parametrize("habit", ["cached", "argument"])
@EVERY_KIND
def test_no_training_inherits_what_the_users_code_keeps(task, habit):
    first, _, again = (result.predictions["heldout"] for result in train(task(habit), 1, 2, 1))
    np.testing.assert_array_equal(first.probabilities, again.probabilities)


@each_kind(["in a library"], quick=None)
def test_a_training_that_inherits_through_a_library_is_refused(task, habit):
    with pytest.raises(InputError, match="depends on the training before it"):
        check(task(habit))


@EVERY_KIND
def test_a_file_that_trainings_would_share_is_refused_and_others_are_not(task):
    with pytest.raises(InputError, match=r"writes \S*scratch.pt and reads it back"):
        tried(task("scratch file"))
    assert tried(task("own scratch file"))[1].files({}) == ()
    for _ in range(2):  # the first makes it, and both must have the same hash
        assert [file.name for file in tried(task("constant on disk"))[1].files({})] == ["constant.pt"]


@EVERY_KIND
def test_what_is_stored_is_what_the_saved_model_answers(task):
    with_constant = task("constant")
    (result,) = train(with_constant, 1)
    torch.manual_seed(5)
    predictor = trainer_for(with_constant.configuration).load(result.weights, 3)
    again = predictor.answer(TASK.values, TASK.scored["heldout"])
    np.testing.assert_array_equal(again.probabilities, result.predictions["heldout"].probabilities)


@EVERY_KIND
def test_an_answer_that_is_not_finite_is_no_class_and_is_counted(task):
    weights = train(task(), 1)[0].weights
    values = TASK.values.copy()
    starts = TASK.scored["heldout"][::2]
    values[starts[0] : starts[0] + 8] = np.nan
    answers = trainer_for(task().configuration).load(weights, 3).answer(values, starts)
    assert answers.not_finite == 1
    assert answers.predicted[0] == NO_ANSWER
    assert not answers.probabilities[0].any()
    assert (answers.predicted[1:] >= 0).all()


@pytest.mark.parametrize("task", ["network"], indirect=True)
@pytest.mark.parametrize("habit", ["softmax", "softmax unless training"])
def test_probabilities_get_no_second_softmax(task, habit):
    assert "returns probabilities and not logits" in check(task(habit))[0]
    (expected,) = train(task(), 1)
    for result in train(task(habit), 1, 1, engine="stacked"):
        assert result.engine == "plain"
        given = result.predictions["heldout"].probabilities
        np.testing.assert_allclose(given, expected.predictions["heldout"].probabilities, atol=1e-4)


@pytest.mark.parametrize("task", ["lightning"], indirect=True)
def test_a_lightning_modules_probabilities_get_no_second_softmax(task):
    (expected,) = train(task(), 1)
    (result,) = train(task("softmax unless training"), 1)
    given = result.predictions["heldout"].probabilities
    np.testing.assert_allclose(given, expected.predictions["heldout"].probabilities, atol=1e-6)


@pytest.mark.parametrize("task", ["network", "lightning", "recipe"], indirect=True)
def test_lazy_layers_work(task):
    assert check(task("lazy")) == []
    assert not trainer_for(task("lazy").configuration).seeds_itself(task("lazy"))
    assert train(task("lazy"), 1)[0].outcome == "ok"


@pytest.mark.parametrize(("name", "refused"), [("fitted_once", True), ("noisy", False), ("cached", False)])
def test_a_feature_function_may_keep_constants_but_nothing_of_other_recordings(tmp_path, name, refused):
    (tmp_path / "features.py").write_text(FEATURES)
    spec = FeatureSpec(name, {}, UserCode.find(f"features.{name}", tmp_path))
    raw = prepare(samples_of(walks()), small())
    assert (breach_in_features(replace(small(), features=spec), raw) is not None) == refused


def test_an_estimator_that_draws_its_answers_from_its_random_state_is_honest(folder):
    model = ModelSpec(
        "Dummy", {"strategy": "stratified"}, UserCode.find("sklearn.dummy.DummyClassifier", folder)
    )
    assert check(replace(TASK, configuration=small(model))) == []


def test_a_recipes_data_set_can_be_sent_to_a_spawned_worker():
    items = TASK.window_set(TASK.train).dataset()
    window, label = pickle.loads(pickle.dumps(items))[5]
    assert window.equal(items[5][0])
    assert label == items[5][1]


@pytest.mark.parametrize("task", ["network", "lightning"], indirect=True)
def test_what_a_network_draws_must_be_in_its_state(task):
    assert check(task("saved")) == []
    with pytest.raises(InputError, match="register_buffer"):
        check(task("unsaved"))


CACHING = """
import hashlib, os
import numpy as np
from sklearn.naive_bayes import GaussianNB

class Caching(GaussianNB):
    def fit(self, x, y):
        name = f"{NAME}.npy"
        if os.path.exists(name):
            np.load(name)
        else:
            np.save("partial.npy", CONTENT)
            os.replace("partial.npy", name)
        return super().fit(x, y)
"""


@pytest.mark.parametrize(
    ("name", "content", "is_refused"),
    [
        ("len(x)", "x.T @ y", True),
        ("'scale'", "x.std(axis=0)", True),
        ("hashlib.md5(x.tobytes()).hexdigest()", "x.T @ y", False),
        ("'filters'", "np.eye(3)", False),
        ("'dated'", "os.times().elapsed + np.random.default_rng().random()", False),
    ],
)
def test_a_cache_may_not_carry_one_training_side_to_another(tmp_path, monkeypatch, name, content, is_refused):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "caching.py").write_text(CACHING.replace("NAME", name).replace("CONTENT", content))
    model = ModelSpec("Mine", {}, UserCode.find("caching.Caching", tmp_path))
    own = replace(TASK, configuration=small(model))
    if is_refused:
        with pytest.raises(InputError, match="from one training side"):
            tried(own)
        assert not list(tmp_path.glob("*.npy"))
    else:
        assert tried(own)[1].files({}) == tried(own)[1].files({}) != ()


def test_a_file_that_was_there_before_is_never_deleted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = CACHING.replace("NAME", "'own'").replace("CONTENT", "x.T @ y").replace("exists", "getsize")
    (tmp_path / "caching.py").write_text(source)
    (tmp_path / "own.npy").touch()
    tried(
        replace(TASK, configuration=small(ModelSpec("Mine", {}, UserCode.find("caching.Caching", tmp_path))))
    )
    assert np.load("own.npy").shape


def test_nor_is_one_that_the_code_has_only_renamed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = CACHING.replace("NAME", "'own'").replace('np.save("partial.npy", CONTENT)', "pass")
    (tmp_path / "caching.py").write_text(source)
    np.save("partial.npy", np.arange(3))
    model = ModelSpec("Mine", {}, UserCode.find("caching.Caching", tmp_path))
    tried(replace(TASK, configuration=small(model)))
    assert np.load("own.npy").tolist() == [0, 1, 2]


LOADED = """
import torch

class Loaded(torch.nn.Linear):
    def __init__(self):
        super().__init__(3, 3)
        self.load_state_dict(torch.load("weights.pt"))
        DRAWS

    def forward(self, windows):
        return super().forward(windows.mean(1))
"""


@pytest.mark.parametrize(("draws", "is_fixed"), [("", False), ("self.draws = torch.Generator()", True)])
def test_repeats_may_begin_alike_from_a_file_unless_a_seed_is_named(tmp_path, monkeypatch, draws, is_fixed):
    monkeypatch.chdir(tmp_path)
    torch.save(torch.nn.Linear(3, 3).state_dict(), "weights.pt")
    (tmp_path / "loaded.py").write_text(LOADED.replace("DRAWS", draws))
    own = replace(TASK, configuration=small(ModelSpec("Mine", {}, UserCode.find("loaded.Loaded", tmp_path))))
    configuration = own.configuration.with_codes(files=tried(own)[1].files({}))
    assert trainer_for(configuration).seeds_itself(own) == is_fixed


HOOKED = """
import lightning, torch

class Hooked(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 3)

    def on_after_batch_transfer(self, batch, index):
        x, y = batch
        return {"x": IN_HOOK, "y": y}

    def forward(self, x):
        return self.layer(x.mean(1))

    def training_step(self, batch, index):
        x = batch["x"]
        return torch.nn.functional.cross_entropy(self.forward(IN_STEP), batch["y"])

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())
"""


@pytest.mark.parametrize("place", ["IN_HOOK", "IN_STEP"])
@pytest.mark.parametrize(
    ("prepared", "is_refused"),
    [
        ("x.square()", True),
        ("x.mul_(2)", True),
        ("x.float()", False),
        ("x + torch.randn_like(x)", False),
        ("x.flip(1) if self.trainer.training else x", False),
        ("-x if torch.rand(()) < 0.7 else x", False),
        ("x.flip(0)", False),
    ],
)
def test_windows_may_be_augmented_but_not_prepared_for_forward(tmp_path, place, prepared, is_refused):
    source = HOOKED.replace(place, prepared).replace("IN_HOOK", "x").replace("IN_STEP", "x")
    (tmp_path / "hooked.py").write_text(source)
    model = ModelSpec("Mine", {}, UserCode.find("hooked.Hooked", tmp_path))
    own = replace(TASK, configuration=small(model, lr=TrainSpec.lr, max_epochs=1))
    if is_refused:
        with pytest.raises(InputError, match="by its forward alone"):
            check(own)
    else:
        assert check(own) == []


NEAREST = """
import numpy as np

class Nearest:
    def __init__(self, step=1, declares=False):
        self.step, self.declares = step, declares

    def fit(self, X, y):
        self.order = np.unique(y)[:: self.step]
        self.means = np.stack([X[y == label].mean(0) for label in self.order])
        if self.declares:
            self.classes_ = self.order

    def predict_proba(self, X):
        nearness = 1 / (1e-3 + ((X[:, None] - self.means) ** 2).sum(-1))
        return nearness / nearness.sum(1, keepdims=True)

    def predict(self, X):
        return self.order[self.predict_proba(X).argmax(1)]
"""


@pytest.mark.parametrize(("step", "declares"), [(1, False), (-1, True), (-1, False)])
def test_probabilities_in_another_order_need_their_classes(tmp_path, step, declares):
    (tmp_path / "nearest.py").write_text(NEAREST)
    model = ModelSpec(
        "Mine", {"step": step, "declares": declares}, UserCode.find("nearest.Nearest", tmp_path)
    )
    own = replace(TASK, configuration=small(model))
    if step == 1 or declares:
        assert check(own) == []
    else:
        with pytest.raises(InputError, match="classes_"):
            check(own)


def test_an_estimator_without_probabilities_is_not_ranked_by_its_answers(tmp_path):
    model = ModelSpec("Mine", {}, UserCode.find("sklearn.linear_model.RidgeClassifier", tmp_path))
    own = replace(TASK, configuration=small(model))
    assert check(own) == []
    with pytest.raises(InputError, match="needs a predict_proba"):
        check(replace(own, ranked=True))


@pytest.mark.parametrize(
    ("begin", "given", "is_fixed"),
    [
        ("self.random_state = random_state", "self.random_state", False),
        ("self.noise, self.random_state, self.cap = noise, random_state, cap", "self.random_state", False),
        ("self.noise, self.random_state = noise, 7", "self.random_state", True),
        ("self.random_state = random_state or 7", "self.random_state", True),
        ("self.random_state = random_state", "7", True),
        ("self.random_state = random_state", "run.seed % 2**31", False),
    ],
)
def test_to_hand_on_the_runs_seed_is_not_to_fix_one(begin, given, is_fixed):
    source = (
        f"class Unseeded:\n def __init__(self, random_state=None):\n  {begin}\n"
        f" def fit(self, X, y):\n  self.inner = Inner(random_state={given}).fit(X, y)\n"
    )
    assert names_a_seed([source], "mine.Unseeded", {"Unseeded"}) == is_fixed


SPECTRAL = """
import torch

class Spectral(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weights = torch.nn.Parameter(torch.randn(3, 3, dtype=torch.cfloat))

    def forward(self, windows):
        return (torch.fft.rfft(windows, dim=1, norm="forward")[:, 0] @ self.weights).real
"""


def test_complex_weights_train(tmp_path):
    (tmp_path / "spectral.py").write_text(SPECTRAL)
    model = ModelSpec("Mine", {}, UserCode.find("spectral.Spectral", tmp_path))
    assert train(replace(TASK, configuration=small(model)), 1)[0].outcome == "ok"


@pytest.mark.parametrize(
    ("made", "is_fixed"),
    [
        ("LogisticRegression(random_state=42)", False),
        ("LogisticRegression(solver='saga', random_state=42)", True),
        ("SVC(random_state=42, **settings)", True),
        ("RandomForestClassifier(random_state=42)", True),
    ],
)
def test_nor_is_a_seed_that_the_solver_never_uses(made, is_fixed):
    assert names_a_seed([f"def fit(X, y):\n return {made}.fit(X, y)"], "mine.fit", ()) == is_fixed


@pytest.mark.parametrize(("habit", "breaches"), [("alone", False), ("draws", False), ("recentres", True)])
def test_bare_answers_show_a_statistic_over_the_call_that_changes_few_of_them(habit, breaches):
    class Bare:
        target_scale = None

        def outputs(self, values, starts):
            x = values[starts, 0]
            x = x - x.mean() if habit == "recentres" and len(x) >= 30 else x
            x = x + np.random.standard_normal(len(x)) if habit == "draws" else x
            return np.eye(2, dtype=np.float32)[(x > 0).astype(int)]

    values = np.random.default_rng(0).normal(0.15, 1, (300, 1))
    breach = breach_in_answers(lambda: Predictor(small(), 2, Bare()), values, np.arange(300))
    assert (breach is not None) == breaches


@pytest.mark.parametrize(
    ("made", "is_fixed"),
    [
        ("np.random.default_rng()", False),
        ("np.random.RandomState()", False),
        ("np.random.default_rng(self.random_state)", False),
        ("np.random.default_rng(seed=self.random_state)", False),
        ("check_random_state(self.random_state)", False),
        ("np.random.default_rng(run.seed)", False),
        ("np.random.default_rng(7)", True),
        ("np.random.default_rng(self.random_state or 7)", True),
        ("np.random.default_rng(seed=self.random_state or 7)", True),
        ("np.random.RandomState(FIXED)", True),
        ("check_random_state(7)", True),
        ("random.Random(7)", True),
        ("qmc.Sobol(3, rng=7)", True),
        ("torch.Generator()", True),
    ],
)
def test_nor_is_a_generator_without_a_number_or_a_class_with_seed_in_its_name(made, is_fixed):
    source = (
        "from sklearn.utils import check_random_state\n"
        f"class SeedNet:\n def fit(self, X, y):\n  rng = {made}\n  self.noise = rng.random()\n"
    )
    assert names_a_seed([source], "mine.SeedNet", {"SeedNet"}) == is_fixed


BY_SEED = """
import numpy as np
from trueshift.trainers import Recipe

class BySeed(Recipe):
    def __init__(self, classes):
        self.classes = classes

    def fit(self, train, stopping, run):
        np.save(f"best_{run.seed}.npy", train.labels)
        np.load(f"best_{run.seed}.npy")

    def predict_proba(self, windows):
        return np.full((len(windows), self.classes), 1 / self.classes)

    def state_dict(self):
        return {}

    def load_state_dict(self, state):
        pass
"""


def test_a_checkpoint_that_is_named_by_the_runs_seed_is_shared_with_no_other(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "by_seed.py").write_text(BY_SEED)
    model = ModelSpec("Mine", {}, UserCode.find("by_seed.BySeed", tmp_path))
    assert tried(replace(TASK, configuration=small(model)))[1].files({}) == ()
    assert len(list(tmp_path.glob("best_*.npy"))) == 2


@pytest.mark.parametrize(
    ("sources", "target", "is_fixed"),
    [
        (["if __name__ == '__main__':\n default_rng(0)"], "make", False),
        (["def main():\n default_rng(0)\nif __name__ == '__main__':\n main()"], "make", False),
        (["class Mine:\n def explain(self):\n  TSNE(random_state=0)"], "Mine", False),
        (["def main():\n default_rng(0)"], "main", True),
        (["def test_rows():\n default_rng(0)", "def make():\n helpers.test_rows()"], "make", True),
        (["class Mine:\n def fit_resample(self):\n  default_rng(0)"], "Mine", True),
        (["if SMALL:\n RNG = default_rng(0)"], "make", True),
    ],
)
def test_nor_is_a_seed_in_a_test_or_a_plot_that_nothing_calls(sources, target, is_fixed):
    assert names_a_seed(sources, f"mine.{target}", ()) == is_fixed


BY_DATA = """
import hashlib, os
import joblib, numpy as np
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

def by_hand(x):
    name = f"cache/{hashlib.md5(np.asarray(x).tobytes()).hexdigest()}.npy"
    if not os.path.exists(name):
        np.save("cache/partial.npy", GAIN * np.asarray(x))
        os.replace("cache/partial.npy", name)
    return np.load(name)

@joblib.Memory("cache", verbose=0).cache
def by_joblib(x):
    return GAIN * np.asarray(x)

def model():
    return make_pipeline(FunctionTransformer(by_hand), GaussianNB())
"""


@pytest.fixture
def edition(tmp_path, monkeypatch):
    """Gives a target of a file that caches by the data, once it ends with these lines."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cache").mkdir()

    def edited(target, ending):
        (tmp_path / "by_data.py").write_text(BY_DATA + ending)
        return UserCode.find(f"by_data.{target}", tmp_path)

    return edited


@pytest.mark.parametrize("section", ["model", "features"])
def test_a_cache_of_an_earlier_version_is_refused_if_the_edit_changes_it(tmp_path, edition, section):
    def try_out(ending):
        if section == "model":
            tried(replace(TASK, configuration=small(ModelSpec("Mine", {}, edition("model", ending)))))
        else:
            own = replace(small(), features=FeatureSpec("mine", {}, edition("by_hand", ending)))
            check_features(own, prepare(samples_of(walks()), small()), Watch())

    try_out("GAIN = 1")
    try_out("GAIN = 1  # the same")
    before = {path: path.read_bytes() for path in tmp_path.glob("cache/*.npy")}
    with pytest.raises(InputError, match="Delete that whole cache"):
        try_out("GAIN = 2")
    assert before.items() <= {path: path.read_bytes() for path in tmp_path.glob("cache/*.npy")}.items()


def test_joblib_keeps_nothing_of_an_earlier_version(edition):
    def values(ending):
        own = replace(small(), features=FeatureSpec("mine", {}, edition("by_joblib", ending)))
        return prepare(samples_of(walks()), own).values

    assert np.array_equal(2 * values("GAIN = 1"), values("GAIN = 2"))


def test_a_file_that_is_read_for_any_data_is_never_made_anew(tmp_path, edition):
    np.save(tmp_path / "weights.npy", 1)
    ending = "if not os.path.exists('weights.npy'): open('fetched', 'w')\nGAIN = np.load('weights.npy')"
    for _ in range(2):
        tried(replace(TASK, configuration=small(ModelSpec("Mine", {}, edition("model", ending)))))
    assert not (tmp_path / "fetched").exists()
