"""Every kind of model and engine on a pretend card, which has CUDA's rules about devices."""

import re
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import torch
from pretend_cuda import autocasts, pretend_cuda

from trueshift.trainers import (
    Configuration,
    Listener,
    Member,
    ModelSpec,
    Origins,
    Part,
    Task,
    TrainSpec,
    UserCode,
    UserCodeError,
    WindowSpec,
)
from trueshift.trainers.data.signals import Windows
from trueshift.trainers.engines import choice, together
from trueshift.trainers.models import Feed, build_network
from trueshift.trainers.recipes import Place, train_bundle, trainer_for

DOCS = Path(__file__).parents[2] / "docs"
SMALL = {"hidden": 4, "layers": 2, "dropout": 0.2}
AUGMENT = ("jitter", "scaling", "rotation", "time_warp")
OWN = """
import lightning, torch
from torch import nn
from trueshift.trainers import Recipe

class Zeros(nn.Module):
    def __init__(self, channels, classes):
        super().__init__()
        self.cell, self.head = nn.GRU(channels, 4, batch_first=True), nn.Linear(4, classes)

    def first(self, size):
        return torch.zeros(1, size, 4)

    def forward(self, windows):
        return self.head(self.cell(windows, self.first(len(windows)))[0][:, -1])

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

class Tutorial(Zeros):
    def first(self, size):
        return torch.zeros(1, size, 4).to(DEVICE)

class Shifted(nn.Linear):
    def __init__(self, channels, classes):
        super().__init__(channels, classes)

    def forward(self, windows):
        return super().forward(windows.mean(1) + torch.ones(3).to(DEVICE))

class Seeded(Zeros):
    def __init__(self, channels, classes):
        torch.cuda.manual_seed_all(42)
        super().__init__(channels, classes)

class Tuned(Recipe):
    def __init__(self, channels, classes, device):
        self.network, self.device = Tutorial(channels, classes).to(device), device

    def fit(self, train, stopping, run):
        run.fit(self.network)
        windows, labels = (torch.tensor(part, device=self.device) for part in (train.array(), train.labels))
        run.loss(self.network(windows), labels).backward()

    def predict_proba(self, windows):
        return self.network(torch.tensor(windows.array(), device=self.device)).softmax(1)

    def state_dict(self):
        return self.network.state_dict()

    def load_state_dict(self, state):
        self.network.load_state_dict(state)

class Lit(lightning.LightningModule):
    def __init__(self, channels, classes):
        super().__init__()
        self.cell, self.head = nn.LSTM(channels, 4, batch_first=True), nn.Linear(4, classes)

    def forward(self, windows):
        return self.head(self.cell(windows)[0][:, -1])

    def training_step(self, batch, index):
        return nn.functional.cross_entropy(self(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())
"""


def manual_models():
    """Each block of the manual that defines a module or a recipe, with that class's name."""
    for page in ("guides/models.md", "guides/training.md", "tutorial.md"):
        for block in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL):
            if found := re.search(r"class (\w+)\(\S*(Module|Recipe)\):\n.*channels", block):
                yield pytest.param(block, found[1], id=found[1])


@pytest.fixture(autouse=True)
def card(monkeypatch):
    monkeypatch.setattr("lightning.pytorch.accelerators.cuda._check_cuda_matmul_precision", lambda _: None)
    monkeypatch.setattr("lightning.pytorch.accelerators.cuda._clear_cuda_memory", lambda: None)
    choice._examine.cache_clear()
    with pretend_cuda():
        yield
    choice._examine.cache_clear()


@pytest.fixture
def own(tmp_path):
    def own(name, source=OWN, **train):
        (tmp_path / "mine.py").write_text(source)
        return make_task(ModelSpec(f"mine.{name}", {}, UserCode.find(f"mine.{name}", tmp_path)), **train)

    return own


def make_task(model, target=None, **train):
    random = np.random.default_rng(0)
    labels = random.integers(3, size=36)
    values = (np.repeat(labels, 8)[:, None] + random.standard_normal((36 * 8, 3))).astype("f")
    every = Windows(np.arange(36) * 8, labels)
    if target:
        every = Windows(every.starts, labels * 0, targets=labels * 10.0)
    spec = TrainSpec(**{"batch_size": 12, "max_epochs": 2} | train)
    configuration = Configuration(window=WindowSpec(8, 8), model=model, train=spec, target=target)
    origins = Origins(np.array([0, 96, 288]), np.arange(2), pd.DataFrame({"subject": ["a", "b"]}))
    sides = (every[np.arange(24)], every[np.arange(24, 36)])
    scored = {"heldout": every.starts}
    return Task(configuration, values, 1 if target else 3, *sides, scored, True, origins=origins)


class Heard(Listener):
    def __init__(self):
        self.notes, self.saved = [], {}

    def wants_checkpoint(self, key):
        return key not in self.saved

    def checkpoint(self, key, state):
        self.saved[key] = state

    def note(self, text):
        self.notes.append(text)


def train(task, engine="plain"):
    """Two members, and the first again from its checkpoint. It gives their results, and the notes."""
    heard, place = Heard(), Place("cuda", engine)
    finished = list(train_bundle([Member(str(seed), seed, task) for seed in (1, 2)], place, heard))
    finished += train_bundle([Member("1", 1, task, heard.saved.get("1"))], place, heard)
    return [result for _, result in finished], heard.notes


def assert_ships(task, results):
    """The CPU, which exports a model, gives the answers of the card."""
    for result in results:
        assert result.outcome in ("ok", "collapsed") and result.breach is None
    model = trainer_for(task.configuration).load(results[0].weights, task.classes)
    shipped = model.answer(task.values, task.scored["heldout"]).probabilities
    np.testing.assert_allclose(shipped, results[0].predictions["heldout"].probabilities, atol=1e-5, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "engine", "settings"),
    [
        ("lstm", "batched", {"clip": 1.0, "class_weights": "balanced"}),
        ("gru", "batched", {"optimiser": "sgd", "precision": "tf32", "augment": AUGMENT}),
        ("cnn", "stacked", {"optimiser": "adamw", "augment": AUGMENT}),
        ("mlp", "stacked", {}),
        ("deepconvlstm", "plain", {}),
        ("lstm", "plain", {"augment": AUGMENT, "loss": Part("focal"), "sampler": Part("balanced")}),
        ("cnn", "plain", {"target": "pulse", "schedule": "onecycle"}),
        ("coral", "plain", {"class_weights": "balanced"}),
        ("groupdro", "plain", {}),
    ],
)
def test_each_built_in_model_trains_in_its_engine_and_ships(name, engine, settings):
    task = make_task(ModelSpec(name, SMALL | ({"filters": 2} if name == "deepconvlstm" else {})), **settings)
    results, notes = train(task, engine)
    assert [result.engine for result in results] == [engine] * 3 and notes == []
    assert_ships(task, results)


@pytest.mark.slow
@pytest.mark.parametrize(("source", "name"), manual_models())
def test_each_model_of_the_manual_trains_and_ships(own, source, name):
    task = own(name, source)
    assert_ships(task, train(task)[0])


def test_the_manuals_recipe_may_stay_on_the_cpu_with_class_weights(own):
    (source,) = (example.values[0] for example in manual_models() if example.id == "EachAlike")
    task = own("EachAlike", source, class_weights="balanced")
    assert_ships(task, train(task)[0])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "engine"), [("Tutorial", "plain"), ("Shifted", "stacked"), ("Tuned", "plain"), ("Lit", "plain")]
)
def test_code_that_asks_torch_for_a_card_works_on_the_card_and_on_the_cpu(own, name, engine):
    task = own(name)
    runner = trainer_for(task.configuration)
    assert runner.check(task) == []
    runner.check_on(task, "cuda")
    results, notes = train(task, engine)
    assert [result.engine for result in results] == [engine] * 3 and notes == []
    assert_ships(task, results)


def test_code_that_fails_only_on_the_card_is_refused_with_the_remedy(own):
    task = own("Zeros")
    with pytest.raises(UserCodeError, match=r"(?s)in forward.*device=windows\.device"):
        trainer_for(task.configuration).check_on(task, "cuda")


@pytest.mark.parametrize("name", ["lstm", "Lit"])
def test_a_recurrent_network_never_meets_bfloat16_on_a_card_or_after(own, name):
    make = own if name == "Lit" else lambda name, **train: make_task(ModelSpec(name, SMALL), **train)
    task = make(name, precision="bfloat16")
    autocasts.clear()
    results, _ = train(task)
    assert autocasts and not any(autocasts)
    assert_ships(task, results)


def test_a_constructor_cannot_seed_the_card(own):
    with patch.object(torch.cuda, "manual_seed_all") as seeded:
        build_network(own("Seeded").configuration, 3, 3, 1)
    assert 42 not in [call.args[0] for call in seeded.call_args_list]


def test_work_on_the_cpu_sees_no_card():
    seen = []
    listener = Heard()
    listener.started = lambda key: seen.append(torch.cuda.is_available()) or False
    for device in ("cpu", "cuda"):
        list(train_bundle([Member("1", 1, make_task(ModelSpec("mlp", SMALL)))], Place(device), listener))
    assert seen == [False, True]


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault",
    [
        lambda gradient: gradient + 0 * gradient.norm().item(),
        lambda gradient: gradient * torch.ones(gradient.shape),
        lambda gradient: gradient * torch.ones(1).to(gradient.device),
    ],
    ids=["reads back", "host table", "copies to the card"],
)
def test_the_pretend_card_notices_a_fault_in_a_graph(monkeypatch, fault):
    update = together.Rows.update
    monkeypatch.setattr(
        together.Rows, "update", lambda rows, spec, gradient: update(rows, spec, fault(gradient))
    )
    results, notes = train(make_task(ModelSpec("lstm", SMALL)), "batched")
    assert results[0].engine == "plain" and "failed its check" in notes[0]


def test_samples_that_would_crowd_the_card_are_streamed_with_the_same_result(monkeypatch):
    task = make_task(ModelSpec("lstm", SMALL), augment=("jitter",))
    held, _ = train(task)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda *_: (task.values.nbytes, task.values.nbytes))
    assert Feed.of(task, torch.device("cuda")).windows.device.type == "cpu"
    streamed, notes = train(task, "batched")
    assert "each batch is sent" in notes[0]
    assert [result.engine for result in streamed] == ["plain"] * 3
    assert [result.weights for result in streamed] == [result.weights for result in held]
    assert_ships(task, streamed)
