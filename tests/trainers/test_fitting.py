from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from recordings import walks
from tables import small, task_of

from trueshift.trainers.configuration import FAMILIES, ModelSpec, TrainSpec
from trueshift.trainers.engines.progress import Progress
from trueshift.trainers.errors import InputError
from trueshift.trainers.models.device import autocast, numerics
from trueshift.trainers.models.statistics import window_statistics
from trueshift.trainers.recipes.kinds import train_bundle, trainer_for
from trueshift.trainers.task import Listener, Member


class Recorder(Listener):
    def __init__(self):
        self.epochs, self.states, self.flushed = [], [], []

    def epoch(self, key, epoch):
        self.epochs.append(epoch)
        self.flushed.append((torch.tensor(1e-30) * 1e-10).item() == 0)
        return True

    def wants_checkpoint(self, key):
        return True

    def checkpoint(self, key, state):
        self.states.append(state)


def train(task, seed=1, listener=None, checkpoint=None):
    ((_, result),) = train_bundle([Member("run", seed, task, checkpoint)], listener=listener)
    return result


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_learns_and_comes_back_from_its_bytes(family):
    task, sides = task_of(walks(), small(family))
    result, heldout = train(task), sides.scored["heldout"].windows
    predicted = result.predictions["heldout"].predicted
    assert result.outcome == "ok" and np.mean(predicted == heldout.labels) > 0.95
    frozen = trainer_for(task.configuration).load(result.weights, task.classes)
    assert frozen.probabilities(task.values, heldout.starts).argmax(axis=1).tolist() == predicted.tolist()


@pytest.mark.parametrize("subjects", [3, 5])
def test_held_out_samples_change_no_weight_and_no_epoch(subjects):
    frame = walks(subjects)
    changed = frame.copy()
    aside = frame["subject"].isin(["s1", "s2"][: subjects // 2]) | (frame["device"] == "d1")
    changed.loc[aside, ["x", "y", "z"]] = np.random.default_rng(0).normal(50, 9, (aside.sum(), 3))

    def both(**settings):
        configuration = small(max_epochs=12, patience=3, schedule="plateau", plateau_patience=1, **settings)
        return [train(task_of(data, configuration)[0]) for data in (frame, changed)]

    first, second = both()
    assert (first.weights, first.epochs) == (second.weights, second.epochs)
    first, second = both(stop_on="heldout")
    assert (first.weights, first.epochs) != (second.weights, second.epochs)


def test_early_stopping_restores_the_best_epoch():
    task, recorder = task_of(walks(learnable=False), small(max_epochs=60, patience=3))[0], Recorder()
    result = train(task, listener=recorder)
    assert result.best_epoch == np.argmin([epoch.stopping_loss for epoch in recorder.epochs]) + 1
    assert result.epochs == result.best_epoch + 3
    assert train(replace(task, configuration=small(max_epochs=result.best_epoch))).weights == result.weights


@pytest.mark.parametrize(
    ("schedule", "rates"), [("static", [1] * 6), ("plateau", [1, 1, 0.5, 0.5, 0.5, 0.25])]
)
def test_the_schedules(schedule, rates):
    spec, progress, seen = (
        TrainSpec(schedule=schedule, plateau_patience=2, plateau_factor=0.5),
        Progress(1),
        [],
    )
    for loss in [1, 2, 1, 0.5, 2, 2]:
        progress.advance(spec, 1, loss)
        seen.append(progress.lr)
    assert seen == rates


@pytest.mark.parametrize(
    "setting",
    [
        {"optimiser": "sgd"},
        {"weight_decay": 0.1},
        {"clip": 0.01},
        {"class_weights": "balanced"},
        {"normalisation": "minmax"},
        {"normalisation": "none"},
        {"precision": "bfloat16"},
        {"model": ModelSpec("mlp", {"dropout": 0.3})},
    ],
    ids=str,
)
def test_each_setting_reaches_the_training(setting):
    frame = walks().query("label != 'c' or time < 3")
    plain, changed = (
        task_of(frame, small(**{"model": "mlp", "max_epochs": 1, **s}))[0] for s in ({}, setting)
    )
    assert train(plain).weights != train(changed).weights
    assert (
        trainer_for(plain.configuration).hyperparameters()
        != trainer_for(changed.configuration).hyperparameters()
    )


def test_an_lstm_trains_in_bfloat16_on_any_cpu():
    result = train(task_of(walks(), small("lstm", max_epochs=1, precision="bfloat16"))[0])
    assert result.weights is not None and torch.backends.mkldnn.enabled


def test_recurrent_layers_stay_out_of_autocast_on_cuda(monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *_, enabled: enabled)  # without a GPU it turns itself off
    recurrent, plain = torch.nn.Sequential(torch.nn.GRU(1, 1)), torch.nn.Linear(1, 1)
    cases = [(recurrent, "cuda"), (recurrent, "cpu"), (plain, "cuda")]
    assert [autocast("bfloat16", one, torch.device(on)) for one, on in cases] == [False, True, True]


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="this torch has one kind of switch")
def test_float32_holds_whatever_switches_were_set_before(request):
    backends = [torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.mkldnn.matmul]
    for backend in backends:
        request.addfinalizer(partial(setattr, backend, "fp32_precision", backend.fp32_precision))
        backend.fp32_precision = "tf32"
    with numerics("float32"):
        assert {backend.fp32_precision for backend in backends} == {"ieee"}
        assert not torch.backends.cuda.matmul.allow_tf32 and not torch.backends.cudnn.allow_tf32
    assert {backend.fp32_precision for backend in backends} == {"tf32"}


def test_a_run_that_diverges_at_once_gives_no_answers():
    result = train(task_of(walks(), small("mlp", optimiser="sgd", lr=1e30))[0])
    assert (result.outcome, result.weights, result.epochs) == ("diverged", None, 1)
    assert set(result.predictions["heldout"].predicted) == {-1}


def test_a_run_that_diverges_later_keeps_its_best_weights():
    task = task_of(walks(), small())[0]

    class Poison(Listener):
        def epoch(self, key, epoch):
            task.values[task.train.starts[0]] = (
                np.nan if epoch.number == 2 else task.values[task.train.starts[0]]
            )
            return True

    two_epochs = train(replace(task, configuration=small(max_epochs=2)))
    result = train(task, listener=Poison())
    assert (result.outcome, result.epochs, result.weights) == ("diverged", 3, two_epochs.weights)


def test_answering_one_class_is_a_collapse():
    assert train(task_of(walks().assign(x=0.0, y=0.0, z=0.0), small())[0]).outcome == "collapsed"


def test_a_checkpoint_resumes_to_the_same_bits():
    model = ModelSpec("lstm", {"layers": 2, "dropout": 0.2})
    task, whole, resumed = task_of(walks(), small(model))[0], Recorder(), Recorder()
    assert (
        train(task, listener=whole).weights
        == train(task, listener=resumed, checkpoint=whole.states[1]).weights
    )
    assert resumed.epochs == whole.epochs[2:]


def test_denormals_are_flushed_while_training_and_only_then():
    recorder = Recorder()
    train(task_of(walks(), small(max_epochs=1))[0], listener=recorder)
    assert recorder.flushed == [True] and (torch.tensor(1e-30) * 1e-10).item() > 0


def test_the_sixteen_triaxial_statistics():
    window = np.random.default_rng(0).normal(size=(30, 3)).astype(np.float32)
    size, correlation = np.linalg.norm(window, axis=1), np.corrcoef(window.T)
    expected = [*window.mean(0), *window.std(0), *window.max(0), *correlation[[0, 1, 2], [1, 2, 0]]]
    expected += [size.mean(), size.std(), np.trapezoid(size), np.diff(size).mean()]
    assert window_statistics(window, np.array([0]), 30, "triaxial")[0] == pytest.approx(expected, abs=1e-4)
    with pytest.raises(InputError, match="threes"):
        window_statistics(window[:, :2], np.array([0]), 30, "triaxial")


def test_a_stored_estimator_with_a_foreign_part_is_not_loaded():
    import os

    import skops.io

    with pytest.raises(InputError, match="not safe"):
        trainer_for(small("forest")).load(skops.io.dumps({"estimator": os.getcwd}), 3)
