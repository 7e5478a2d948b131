"""The parts of a training, Lightning and recipes, against what PyTorch or a formula gives."""

import math
import sys
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch
from recordings import walks
from tables import samples_of, small, task_of

from trueshift.trainers import Batch, InputError, Listener, Member, ModelSpec, Part, UserCode, WindowSpec
from trueshift.trainers.data.signals import prepare
from trueshift.trainers.engines.augmenting import Rotation, TimeWarp
from trueshift.trainers.engines.batched import BatchedEngine
from trueshift.trainers.engines.parts import Batches, Loss
from trueshift.trainers.models import Feed, SavedNetwork, pack, unpack
from trueshift.trainers.recipes import train_bundle, trainer_for
from trueshift.trainers.recipes.generalising import GroupDRO, disagreement

CPU = torch.device("cpu")
OWN = """
import sys
import numpy as np, torch
from trueshift.trainers import Recipe

seen = sys.seen  # each training imports this file anew

def counted(windows):
    seen.append(len(windows))
    return windows

def first_half(windows):
    return np.flatnonzero(windows.groups["subject"] == windows.groups["subject"][0])

class Tempered(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.heat = torch.nn.Parameter(torch.ones(()))

    def forward(self, logits, labels):
        return torch.nn.functional.cross_entropy(logits * self.heat, labels)

class Twice(Recipe):
    def __init__(self, channels, classes, length, fault=None):
        if fault == "seed":
            torch.default_generator.manual_seed(0)
        self.net = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(channels * length, classes))
        self.fault = fault

    def fit(self, train, stopping, run):
        seen.extend([train, stopping])
        if self.fault in ("seed", "loop"):
            return run.report(0, train_loss=1.0, penalty=2.0)
        run.fit(self.net)
        run.fit(self.net, lambda batch: 2 * run.loss(self.net(batch.windows), batch.labels))

    def predict_proba(self, windows):
        seen.append(windows)
        logits = self.net(next(iter(torch.utils.data.DataLoader(windows.dataset(), len(windows)))))
        return logits if self.fault == "logits" else logits.softmax(1)

    def state_dict(self):
        return {} if self.fault == "state" else self.net.state_dict()

    def load_state_dict(self, state):
        self.net.load_state_dict(state, strict=False)
"""
LIT = """
import copy, sys
import lightning, torch

class Lit(lightning.LightningModule):
    def __init__(self, channels, classes, schedule="step"):
        super().__init__()
        self.save_hyperparameters()
        self.drop, self.head = torch.nn.Dropout(0.2), torch.nn.Linear(channels, classes)

    def forward(self, windows):
        return self.head(self.drop(windows).mean(1))

    def training_step(self, batch, index):
        assert self.drop.training and self.hparams.schedule != "broken", "in my step"
        return torch.nn.functional.cross_entropy(self(batch[0]), batch[1])

    def validation_step(self, batch, index):
        self.log("worse", float(self.current_epoch))

    def configure_optimizers(self):
        optimiser, kinds = torch.optim.SGD(self.parameters(), 0.5, 0.9), torch.optim.lr_scheduler
        if self.hparams.schedule == "plateau":
            own = {"scheduler": kinds.ReduceLROnPlateau(optimiser, "min", 0.5, 0), "monitor": "worse"}
        elif self.hparams.schedule == "cycle":
            steps = self.trainer.estimated_stepping_batches
            own = {"scheduler": kinds.OneCycleLR(optimiser, 0.5, steps), "interval": "step"}
        else:
            own = {"scheduler": kinds.MultiStepLR(optimiser, [2, 3], 0.5)}
        return {"optimizer": optimiser, "lr_scheduler": own}

class Usual(lightning.LightningModule):
    def __init__(self, channels):
        super().__init__()
        self.norm = torch.nn.BatchNorm1d(channels)

    def setup(self, stage):
        torch.manual_seed(0)
        self.pool, self.head = torch.nn.AdaptiveAvgPool1d(1), torch.nn.Linear(3, 3)
        self.steps = self.trainer.estimated_stepping_batches

    def forward(self, windows):
        return self.head(self.norm(self.pool(windows.mT)[..., 0]))

    def on_after_batch_transfer(self, batch, index):
        return {"x": batch[0], "y": batch[1]}

    def training_step(self, batch, index):
        self.logger.experiment.add_scalar("steps", self.steps)
        return torch.nn.functional.cross_entropy(self(batch["x"]), batch["y"])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.05)

    def configure_callbacks(self):
        return [lightning.pytorch.callbacks.LearningRateMonitor()]

class Averaged(lightning.LightningModule):
    def __init__(self, kind):
        super().__init__()
        self.kind, self.norm, self.head = kind, torch.nn.BatchNorm1d(3), torch.nn.Linear(3, 3)

    def forward(self, windows):
        return self.head(self.norm(windows.mean(1)))

    def training_step(self, batch, index):
        return torch.nn.functional.cross_entropy(self(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.5)

    def configure_callbacks(self):
        callbacks = lightning.pytorch.callbacks
        swa = callbacks.StochasticWeightAveraging(0.5, swa_epoch_start=4, annealing_epochs=1, device=None)
        return [swa if self.kind == "swa" else callbacks.EMAWeightAveraging(decay=0.8)]

    def on_train_end(self):
        sys.seen.append(copy.deepcopy(self.state_dict()))

class Reloading(Averaged):
    def configure_callbacks(self):
        self.saver = lightning.pytorch.callbacks.ModelCheckpoint()
        return [self.saver]

    def on_train_end(self):
        torch.load((self.saver if self.kind == "own" else self.trainer.checkpoint_callback).best_model_path)

class Validated(Averaged):
    def validation_step(self, batch, index):
        if index == 0:
            sys.seen.append(copy.deepcopy(self.state_dict()))
"""


class Recorder(Listener):
    def __init__(self, until=math.inf):
        self.epochs, self.states, self.until = [], [], until

    def epoch(self, key, epoch):
        self.epochs.append(epoch)
        return epoch.number < self.until

    def wants_checkpoint(self, key):
        return True

    def checkpoint(self, key, state):
        self.states.append(state)


def train(task, listener=None, checkpoint=None, seed=1):
    ((_, result),) = train_bundle([Member("run", seed, task, checkpoint)], listener=listener)
    return result


@pytest.fixture
def code(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "seen", [], raising=False)
    (tmp_path / "own.py").write_text(OWN)
    (tmp_path / "lit.py").write_text(LIT)
    return lambda target: UserCode.find(target, tmp_path)


def task(model="mlp", frame=None, **settings):
    return task_of(walks(4) if frame is None else frame, small(model, **{"max_epochs": 4, **settings}))[0]


def assert_resumes(task):
    whole = Recorder()
    result = train(task, whole)
    assert len(whole.states) > 1
    for state in whole.states[1::2]:
        rest = Recorder()
        assert train(task, rest, state).weights == result.weights
        assert 0 < len(rest.epochs) < len(whole.epochs) and rest.epochs[-1] == whole.epochs[-1]
    return whole.epochs


def test_the_losses_are_their_formulas():
    logits, labels = torch.tensor([[0.5, 0.25, 0.25], [0.1, 0.1, 0.8]]).log(), torch.tensor([0, 1])
    focal, smooth = (Loss(task(loss=name), CPU)(logits, labels) for name in ("focal", "label_smoothing"))
    assert focal == pytest.approx(-(0.5**2 * math.log(0.5) + 0.9**2 * math.log(0.1)) / 2)
    assert smooth == pytest.approx(-0.9 * math.log(0.05) / 2 - 0.1 * logits.mean())


def sized(length, channels):
    some = task()
    configuration = replace(some.configuration, window=WindowSpec(length, length))
    return replace(some, configuration=configuration, values=np.zeros((length, channels)), channels=())


def test_a_rotation_turns_all_sensors_alike_and_leaves_other_channels():
    torch.manual_seed(0)
    windows = torch.randn(200, 5, 7)
    turned = Rotation(sized(5, 7), CPU, ["[0-5]"], 30)(windows)
    before, after = (one[..., :6].reshape(200, 10, 3) for one in (windows, turned))
    torch.testing.assert_close(after @ after.mT, before @ before.mT, atol=1e-4, rtol=0)
    torch.testing.assert_close(after[:, :3].det(), before[:, :3].det(), atol=1e-4, rtol=0)
    assert 25 < torch.cosine_similarity(before, after, dim=2).min().acos().rad2deg() <= 30
    assert turned[..., 6].equal(windows[..., 6])


def test_a_time_warp_keeps_the_order_and_the_ends():
    ramp = torch.arange(20.0).expand(8, 2, 20).mT
    warped = TimeWarp(sized(20, 2), CPU, sigma=0.3)(ramp)
    torch.testing.assert_close(warped[:, [0, -1]], ramp[:, [0, -1]])
    assert (warped.diff(dim=1) > 0).all() and (warped - ramp).abs().max() > 0.5


def batches_of(task):
    return Batches(task, Feed(task.values, 8, task.normalisation, CPU), 1)


def test_sensors_are_turned_before_they_are_normalised():
    plain = task()
    (centre, scale), both = plain.normalisation, (plain, task(augment=("rotation",)))
    before, after = (next(batches_of(one).epoch(1)).windows.numpy() * scale + centre for one in both)
    np.testing.assert_allclose(np.linalg.norm(before, axis=2), np.linalg.norm(after, axis=2), atol=1e-4)
    assert np.abs(before - after).mean() > 0.3


def test_only_training_batches_are_augmented(code):
    own = task(augment=(Part("counted", code=code("own.counted")),))
    assert train(own).weights == train(task()).weights
    assert sum(sys.seen) == 4 * len(own.train)


def test_samplers_draw_what_they_say(code):
    frame = walks(4)
    uneven = task(frame=frame[(frame["label"] == "a") | (frame["time"] < 2)], sampler="balanced")
    drawn = np.concatenate([batches_of(uneven).order(epoch) for epoch in range(20)])
    assert np.mean(uneven.train.labels == 0) > 0.55
    assert np.mean(uneven.train.labels[drawn] == 0) == pytest.approx(1 / 3, abs=0.04)
    own = task(sampler=Part("half", code=code("own.first_half")))
    assert len(set(own.window_set(own.train[batches_of(own).order(1)]).groups["subject"])) == 1


def test_schedules_run_to_their_end_and_resume():
    augment = ("jitter", "scaling", "rotation", "time_warp")
    noise = walks(4, learnable=False)
    rates = [
        one.lr for one in assert_resumes(task(frame=noise, schedule="cosine", augment=augment, patience=1))
    ]
    assert rates == pytest.approx([0.015 * (1 + math.cos(math.pi * epoch / 4)) for epoch in range(4)])
    rates = [one.lr for one in assert_resumes(task(schedule="onecycle", sampler="balanced"))]
    assert rates[0] == pytest.approx(0.03 / 25) and rates[1] > 0.025 > rates[3]


def test_own_parts_are_used_and_resume(code):
    parts = {
        "loss": Part("Tempered", code=code("own.Tempered")),
        "optimiser": Part("RMSprop", code=code("torch.optim.RMSprop")),
        "schedule": Part("StepLR", {"step_size": 1}, code("torch.optim.lr_scheduler.StepLR")),
    }
    assert [one.lr for one in assert_resumes(task(**parts))] == pytest.approx([3e-2, 3e-3, 3e-4, 3e-5])
    assert len({train(task(**dict(some))).weights for some in [[], *([one] for one in parts.items())]}) == 4


@pytest.mark.parametrize("setting", [{"loss": "focal"}, {"sampler": "balanced"}, {"schedule": "cosine"}])
def test_the_fused_engines_decline_a_part(setting):
    assert f"train.{next(iter(setting))}" in BatchedEngine.support(small(**setting), "cpu").reason


@pytest.mark.parametrize("kind", ["subject", "recording"])
def test_normalising_by_group_uses_no_labels_and_nothing_held_out(kind):
    frame = walks(4)
    first = task(frame=frame, normalisation=kind)
    relabelled = frame.assign(label=np.random.default_rng(0).permutation(frame["label"]))
    np.testing.assert_array_equal(prepare(samples_of(relabelled), first.configuration).values, first.values)
    shifted = frame.assign(x=np.where(frame["device"] == "d1", 5 * frame["x"] + 100, frame["x"]))
    np.testing.assert_allclose(task(frame=shifted, normalisation=kind).values, first.values, atol=1e-4)


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [("step", [0.5, 0.5, 0.25, 0.125, 0.125]), ("plateau", [0.5, 0.5, 0.25, 0.125, 0.0625])],
)
def test_lightning_trains_with_the_modules_own_optimisers_and_resumes(code, schedule, rates):
    model = ModelSpec("Lit", {"schedule": schedule}, code("lit.Lit"))
    assert [one.lr for one in assert_resumes(task(model, max_epochs=5))] == rates


def test_lightning_follows_our_seed_and_stops_when_told(code):
    own = task(ModelSpec("Lit", {"schedule": "cycle"}, code("lit.Lit")))
    assert_resumes(own)
    assert train(own, seed=1).weights != train(own, seed=2).weights
    pruned = train(own, Recorder(until=2))
    assert (pruned.outcome, pruned.epochs) == ("pruned", 2)


def test_lightning_takes_layers_from_setup_dict_batches_and_callbacks_that_log(code):
    own = task(ModelSpec("Usual", {}, code("lit.Usual")))
    trainer = trainer_for(own.configuration)
    trainer.check(own)
    assert not trainer.seeds_itself(own)
    epochs = assert_resumes(own)
    assert 0 < epochs[-1].train_loss < epochs[0].train_loss
    assert train(own, seed=1).initial_weights != train(own, seed=2).initial_weights


@pytest.mark.parametrize(("name", "kind"), [("Averaged", "swa"), ("Averaged", "ema"), ("Validated", "ema")])
def test_lightnings_averaged_weights_are_what_is_judged(code, name, kind):
    """The stopping set has wrong labels, so early stopping would end the training before SWA begins."""
    model = ModelSpec(name, {"kind": kind}, code(f"lit.{name}"))
    own = task(model, max_epochs=6, patience=1)
    result = train(replace(own, stopping=replace(own.stopping, labels=(own.stopping.labels + 1) % 3)))
    averaged = sys.seen[result.best_epoch - 1] if name == "Validated" else sys.seen[-1]
    torch.testing.assert_close(
        SavedNetwork.from_bytes(result.weights).weights, dict(averaged), rtol=0, atol=0
    )
    assert (result.epochs == 6) == (kind == "swa")


@pytest.mark.parametrize("kind", ["own", "the trainer's"])
def test_a_module_that_loads_its_own_checkpoint_is_told_why_there_is_none(code, kind):
    with pytest.raises(InputError, match="restores the best epoch itself"):
        train(task(ModelSpec("Reloading", {"kind": kind}, code("lit.Reloading")), max_epochs=1))


def test_a_training_step_that_raises_is_found_before_anything_starts(code):
    own = task(ModelSpec("Lit", {"schedule": "broken"}, code("lit.Lit")))
    with pytest.raises(InputError, match=r"(?s)lit.py.*training_step.*in my step"):
        trainer_for(own.configuration).check(own)


def recipe(code, fault=None, **settings):
    return task(ModelSpec("Twice", {"fault": fault}, code("own.Twice")), **settings)


def test_a_recipe_sees_its_groups_and_nothing_of_what_is_held_out(code):
    own = recipe(code)
    train(own)
    training, stopping, *predicted = sys.seen
    assert set(training.groups["subject"]) | set(stopping.groups["subject"]) == {"s2", "s3", "s4"}
    assert [name.split("_")[2] for name in training.groups["recording"]] == [
        "abc"[n] for n in training.labels
    ]
    assert training.array().shape == (len(training), 8, 3) and training.array().dtype == np.float32
    assert predicted and all(one.labels is None and not one.groups for one in predicted)


def test_a_recipe_resumes_in_any_of_its_fits_and_can_be_pruned(code):
    assert [one.number for one in assert_resumes(recipe(code))] == list(range(1, 9))
    assert train(recipe(code), Recorder(until=2)).outcome == "pruned"
    assert train(recipe(code, "loop"), heard := Recorder(until=1)).outcome == "pruned"
    assert (heard.epochs[0].number, heard.epochs[0].others) == (1, {"penalty": 2.0})


@pytest.mark.parametrize(
    ("fault", "settings", "words"),
    [
        ("logits", {}, "must give probabilities"),
        ("state", {}, "after load_state_dict"),
        ("loop", {"augment": ("jitter",)}, "train.augment has no effect"),
        (None, {"stop_on": "heldout"}, "never gets held-out labels"),
    ],
)
def test_a_faulty_recipe_is_refused(code, fault, settings, words):
    own = recipe(code, fault, **settings)
    with pytest.raises(InputError, match=words):
        trainer_for(own.configuration).check(own)


def test_a_recipe_that_fixes_its_seed_is_found(code):
    tasks = recipe(code, "seed"), recipe(code, "loop"), recipe(code)
    assert [trainer_for(own.configuration).seeds_itself(own) for own in tasks] == [True, False, False]


def test_coral_is_the_mean_over_pairs_of_groups_and_without_it_the_lstm():
    states, groups = torch.randn(30, 4), torch.arange(30) % 3
    pairs = [
        (a.mean(0) - b.mean(0)).square().mean() + (a.T.cov() - b.T.cov()).square().mean()
        for a, b in combinations([states[groups == group] for group in range(3)], 2)
    ]
    torch.testing.assert_close(disagreement(states, groups), sum(pairs) / 3)
    heard = Recorder(), Recorder(), Recorder()
    for model, listener in zip(("lstm", ModelSpec("coral", {"penalty": 0}), "coral"), heard, strict=True):
        train(task(model), listener)
    assert heard[0].epochs == heard[1].epochs != heard[2].epochs


def test_groupdro_moves_its_weight_to_the_worst_group():
    class Run:
        def loss(self, logits, labels):
            return labels.float().mean()

    own = GroupDRO(3, 3, "cpu", eta=math.log(2), group="subject", hidden=4, layers=1, dropout=0)
    own.network.register_buffer("blame", torch.zeros(2))
    both = torch.tensor([0, 1])
    losses = [own.objective(Batch(torch.zeros(2, 8, 3), both, both), both, Run()).item() for _ in range(2)]
    assert losses == pytest.approx([2 / 3, 4 / 5])


def test_one_group_is_too_few_to_generalise_over():
    own = task(ModelSpec("coral", {"group": "device"}))
    with pytest.raises(InputError, match=r"two or more.*subject"):
        trainer_for(own.configuration).check(own)


def test_stored_kernels_that_point_outside_a_window_are_refused():
    own = task(ModelSpec("rocket", {"kernels": 84}))
    normalisation, state = unpack(train(replace(own, scored={})).weights)
    state["kernels"][1][0] = 3
    with pytest.raises(InputError, match="do not fit together"):
        trainer_for(own.configuration).load(pack((normalisation, state)), 3)
