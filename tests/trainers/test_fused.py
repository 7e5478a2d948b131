"""The fused engines against nn.LSTM and nn.GRU, and the independence of their members."""

import os
import subprocess
import sys
from collections import defaultdict
from dataclasses import astuple, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from scipy import stats
from torch.nn.functional import cross_entropy

from trueshift.trainers.configuration import Configuration, ModelSpec, TrainSpec, WindowSpec
from trueshift.trainers.data.signals.windows import Windows
from trueshift.trainers.engines import batched as stack
from trueshift.trainers.engines import choice
from trueshift.trainers.engines import compiled as kernel
from trueshift.trainers.engines.batched import BatchedEngine
from trueshift.trainers.engines.bundle import expects_same_bits
from trueshift.trainers.engines.compiled import CompiledEngine
from trueshift.trainers.engines.engine import StoppingSet, Turn
from trueshift.trainers.engines.progress import Checkpoint
from trueshift.trainers.engines.state import Shape, fresh_state
from trueshift.trainers.errors import InputError
from trueshift.trainers.models.device import Feed, numerics
from trueshift.trainers.models.networks import build_network
from trueshift.trainers.recipes import Place, train_bundle
from trueshift.trainers.task import Listener, Member, Task
from trueshift.trainers.usercode import UserCode

CPU = torch.device("cpu")
NO_KERNEL = kernel.why_no_kernel()
needs_kernel = pytest.mark.skipif(NO_KERNEL is not None, reason=str(NO_KERNEL))
engines = pytest.mark.parametrize("engine", [pytest.param("fused", marks=needs_kernel), "batched"])


@pytest.fixture(autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def unchecked():
    """As in a new process, and leaves no verdict on a sabotaged engine behind."""
    choice._examine.cache_clear()
    yield
    choice._examine.cache_clear()


def make_task(hidden=8, layers=1, dropout=0.0, length=6, channels=3, windows=70, name="lstm", **train):
    """Three classes of unequal size, told apart by a noisy offset."""
    random, count = np.random.default_rng(1), windows + 40 + 200
    labels = random.choice(3, count, p=[0.5, 0.3, 0.2])
    offsets = np.cos(np.outer(2 * np.arange(3), 1 + np.arange(channels)))
    values = 5 + offsets[np.repeat(labels, length)] + 2 * random.standard_normal((count * length, channels))
    every = Windows(np.arange(count) * length, labels)
    training, stopping, heldout = (every[p] for p in np.split(np.arange(count), [windows, windows + 40]))
    configuration = Configuration(
        window=WindowSpec(length, length),
        model=ModelSpec(name, {"hidden": hidden, "layers": layers, "dropout": dropout}),
        train=TrainSpec(**{"batch_size": 16, "max_epochs": 3} | train),
    )
    scored = {"heldout": heldout.starts, "stopping": stopping.starts}
    return Task(configuration, values.astype(np.float32), 3, training, stopping, scored, True)


class Recorder(Listener):
    def __init__(self, skip=(), prune=None):
        self.skip, self.prune = skip, prune or {}
        self.events, self.notes = [], []
        self.epochs, self.checkpoints = defaultdict(list), defaultdict(list)

    def started(self, key):
        self.events.append(("started", key))
        return key not in self.skip

    def epoch(self, key, epoch):
        self.epochs[key].append(epoch)
        return self.prune.get(key) != epoch.number

    def wants_checkpoint(self, key):
        return True

    def checkpoint(self, key, state):
        self.checkpoints[key].append(state)

    def note(self, text):
        self.notes.append(text)


def members(*seeds):
    """`train` gives them their task, unless they have one."""
    return [Member(str(seed), seed, None) for seed in seeds]


def train(task, bundle, engine, heard=None):
    heard, results = heard or Recorder(), {}
    bundle = [replace(member, task=member.task or task) for member in bundle]
    for member, result in train_bundle(bundle, Place("cpu", engine), heard):
        assert member in bundle and member.key not in results
        heard.events.append(("finished", member.key))
        results[member.key] = result
    return results, heard


def assert_close(result, expected):
    weights, wanted = safetensors.torch.load(result.weights), safetensors.torch.load(expected.weights)
    torch.testing.assert_close(weights, wanted, rtol=0, atol=1e-4)
    assert (result.epochs, result.best_epoch) == (expected.epochs, expected.best_epoch)
    assert result.initial_weights == expected.initial_weights


def bare_engine(name, task):
    if name == "batched":
        return BatchedEngine(
            task, Feed(task.values, task.configuration.window.length, task.normalisation, CPU)
        )
    if NO_KERNEL or name not in kernel.instruction_sets():
        pytest.skip(NO_KERNEL or f"this CPU has no {name}")
    return CompiledEngine(task, None, kernel.load_kernel(name))


@pytest.mark.parametrize("cell", ["lstm", "gru"])
@pytest.mark.parametrize("name", ["baseline", "avx2", "avx512", "batched"])
@pytest.mark.parametrize(
    ("hidden", "layers", "length", "channels", "windows", "gain"),
    [
        (1, 1, 1, 1, 1, 1),
        (32, 1, 50, 3, 32, 1),
        (7, 2, 5, 19, 33, 1),
        (48, 3, 4, 2, 70, 1),
        (20, 4, 3, 6, 5, 1),
        (16, 2, 400, 3, 9, 1),  # the gradient vanishes long before the window's start
        (16, 1, 2, 3, 24, 300),  # saturated gates
    ],
)
def test_outputs_and_gradients_are_those_of_torch(
    name, cell, hidden, layers, length, channels, windows, gain, monkeypatch
):
    sizes = (hidden, layers, 0.0, length, channels, windows)
    task = make_task(*sizes, cell, batch_size=128, optimiser="sgd", class_weights="balanced")
    shape, feed = Shape.of(task), Feed(task.values, length, task.normalisation, CPU)
    networks = [build_network(task.configuration, channels, 3, seed).double() for seed in (1, 2)]
    for network in networks:
        network.cell.weight_ih_l0.data *= gain
    # At a rate of 0 the weights stay, and SGD's first momentum is the gradient.
    turns = [
        Turn(task, fresh_state(shape, n.state_dict()), 0.0, lambda: np.arange(windows), 0) for n in networks
    ]
    engine, answers = bare_engine(name, task), []
    measure = StoppingSet.measure

    def keeping(self, pieces):
        pieces = [piece.clone() for piece in pieces]
        answers.extend(torch.cat(pieces, dim=1))
        return measure(self, pieces)

    monkeypatch.setattr(StoppingSet, "measure", keeping)
    with numerics("float32"):
        results = engine.epoch(turns)
    for network, trained, answer in zip(networks, results, answers, strict=True):
        logits = network(feed(torch.tensor(task.train.starts)).double())
        loss = cross_entropy(
            logits, torch.tensor(task.train.labels), torch.tensor(task.class_weights).double()
        )
        loss.backward()
        assert trained.loss == pytest.approx(loss.item(), rel=1e-5)
        outputs = network(feed(torch.tensor(task.stopping.starts)).double())
        torch.testing.assert_close(answer, outputs.float(), rtol=0, atol=1e-6 * gain**0.5)
        gradients = shape.named(trained.state.first)
        assert list(gradients) == [part for part, _ in network.named_parameters()]
        for part, parameter in network.named_parameters():
            assert (gradients[part] - parameter.grad).norm() <= 1e-5 * gain**0.5 * parameter.grad.norm(), part


@engines
def test_a_long_memory_keeps_its_gradient_to_the_first_sample(engine):
    task = make_task(8, length=300, windows=4, optimiser="sgd", normalisation="none")
    task.values[:, 0] = np.arange(len(task.values)) % 300 == 0  # this channel speaks at time 0 alone
    network = build_network(task.configuration, 3, 3, 1)
    network.cell.bias_hh_l0.data[:16] = torch.tensor([-6.0] * 8 + [6.0] * 8)
    shape, feed = Shape.of(task), Feed(task.values, 300, task.normalisation, CPU)
    bare = CompiledEngine(task) if engine == "fused" else BatchedEngine(task, feed)
    with numerics("float32"):
        (trained,) = bare.epoch(
            [Turn(task, fresh_state(shape, network.state_dict()), 0.0, lambda: np.arange(4), 0)]
        )
    cross_entropy(network(feed(torch.tensor(task.train.starts))), torch.tensor(task.train.labels)).backward()
    expected = network.cell.weight_ih_l0.grad[:, 0]
    assert (
        shape.named(trained.state.first)["cell.weight_ih_l0"][:, 0] - expected
    ).norm() < 1e-3 * expected.norm()


OPTIONS = [
    {},
    {"layers": 3, "dropout": 0.3, "windows": 65},
    {"dropout": 0.5, "batch_size": 50, "class_weights": "balanced"},
    {"weight_decay": 0.05, "clip": 0.05, "normalisation": "minmax"},
    {"optimiser": "adamw", "weight_decay": 0.5},
    {"optimiser": "sgd", "lr": 0.2, "weight_decay": 0.01, "clip": 0.1},
    {"optimiser": "sgd", "lr": 0.2, "momentum": 0.0, "clip": 100.0},
    {"name": "gru", "layers": 2, "dropout": 0.2, "clip": 0.1},
    {"augment": ("rotation", "jitter")},
    {"augment": ("scaling", "time_warp", "jitter"), "layers": 2, "dropout": 0.2, "windows": 67},
]


@engines
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_the_first_epochs_are_those_of_the_plain_trainer(engine, options):
    task, bundle = make_task(**options), members(1, 2, 2**63 + 5)
    (plain, plain_heard), (fused, heard) = train(task, bundle, "plain"), train(task, bundle, engine)
    assert not heard.notes
    for key, expected in plain.items():
        assert fused[key].engine == engine
        assert_close(fused[key], expected)
        for got, wanted in zip(heard.epochs[key], plain_heard.epochs[key], strict=True):
            assert got.others == wanted.others == {}
            assert got.lacking == wanted.lacking == ()
            no_numbers = {"others": 0, "lacking": 0}
            assert vars(got) | no_numbers == pytest.approx(vars(wanted) | no_numbers, rel=1e-4)
        got, wanted = (Checkpoint.from_bytes(h.checkpoints[key][-1]).optimiser for h in (heard, plain_heard))
        torch.testing.assert_close(got, wanted, rtol=1e-3, atol=1e-5)


@engines
def test_each_member_keeps_its_own_schedule_and_stop_and_leaves_its_place(engine, monkeypatch):
    monkeypatch.setattr(choice, "_CPU_PLACES", 3)
    task = make_task(lr=0.03, max_epochs=30, patience=3, schedule="plateau", plateau_patience=1, dropout=0.1)
    bundle = members(*range(8))
    (plain, plain_heard), (fused, heard) = train(task, bundle, "plain"), train(task, bundle, engine)
    assert len({result.epochs for result in fused.values()}) > 2
    for key, expected in plain.items():
        assert_close(fused[key], expected)
        rates = [epoch.lr for epoch in heard.epochs[key]]
        assert rates == [epoch.lr for epoch in plain_heard.epochs[key]] and rates[-1] < rates[0]
    training = np.cumsum([1 if event == "started" else -1 for event, _ in heard.events])
    places = 3 if engine == "batched" else 1
    assert training.max() == places
    # Up to the last start, every place that fell free was filled again before anyone else trained on.
    peaks = [
        a
        for (a, b), (event, _) in zip(pairwise(training), heard.events, strict=False)
        if b < a and event == "started"
    ]
    assert set(peaks[:-1]) == {places}


@engines
def test_skipped_members_do_not_train_and_pruned_ones_stop(engine):
    results, heard = train(make_task(), members(1, 2, 3), engine, Recorder(skip={"1"}, prune={"2": 1}))
    assert {key: (r.outcome, r.epochs) for key, r in results.items()} == {"2": ("pruned", 1), "3": ("ok", 3)}
    assert "1" not in heard.epochs


@engines
def test_a_member_does_not_depend_on_its_neighbours(engine):
    task = make_task(layers=2, dropout=0.2, clip=0.1)
    together = train(task, members(1, 2, 3), engine)[0]
    assert train(task, members(4, 2, 5), engine)[0]["2"].weights == together["2"].weights
    assert len({result.weights for result in together.values()}) == 3
    alone = train(task, members(2), together["2"].engine)[0]["2"]  # a replay
    assert_close(alone, together["2"])
    if expects_same_bits(engine, "cpu"):
        assert alone.weights == together["2"].weights


def test_the_same_bits_are_expected_only_where_they_are_assured():
    assert expects_same_bits("plain", "cpu")
    assert expects_same_bits("fused", "cpu") == (NO_KERNEL is None)
    for engine, device in [("batched", "cpu"), ("mixed", "cpu"), ("plain", "cuda:0"), ("batched", "cuda")]:
        assert not expects_same_bits(engine, device)


@engines
@pytest.mark.parametrize("part", ["cell.weight_hh_l0", "cell.bias_ih_l1", "head.bias"])
def test_a_nan_stays_with_its_member(engine, part, monkeypatch):
    monkeypatch.setattr(choice, "_CPU_PLACES", 2)
    task = make_task(hidden=5, layers=2, clip=1.0)
    clean, heard = train(task, members(1, 2, 3, 4), engine)
    state = Checkpoint.from_bytes(heard.checkpoints["1"][0])
    state.weights[part].view(-1)[0] = torch.nan
    results = train(task, [Member("1", 1, task, state.to_bytes()), *members(2, 3, 4)], engine)[0]
    assert (results["1"].outcome, results["1"].epochs, results["1"].best_epoch) == ("diverged", 2, 1)
    assert all(value.isfinite().all() for value in safetensors.torch.load(results["1"].weights).values())
    assert results["2"].weights == clean["2"].weights  # its neighbour
    assert results["3"].weights == clean["3"].weights  # the heir to its place


@engines
def test_a_run_that_diverges_at_once_leaves_no_weights(engine):
    result = train(make_task(optimiser="sgd", lr=1e30, weight_decay=1.0), members(1), engine)[0]["1"]
    assert (result.outcome, result.weights, result.engine) == ("diverged", None, engine)


@pytest.mark.parametrize("engine", [pytest.param("fused", marks=needs_kernel), "batched", "plain"])
@pytest.mark.parametrize("options", [OPTIONS[1], OPTIONS[5], OPTIONS[6]], ids=str)
def test_a_resumed_run_goes_on_in_its_engine_to_the_same_end(engine, options):
    task = make_task(max_epochs=4, **options)
    whole, heard = train(task, members(1), engine)
    resumed, heard_again = train(task, [Member("1", 1, task, heard.checkpoints["1"][1])], "auto")
    assert resumed["1"].engine == engine
    assert resumed["1"].weights == whole["1"].weights
    assert heard_again.epochs["1"] == heard.epochs["1"][2:]


@pytest.mark.parametrize(("first", "second"), [("plain", "batched"), ("batched", "plain")])
def test_a_run_that_changes_engines_is_recorded_as_mixed(first, second):
    task = make_task(max_epochs=4)
    whole, heard = train(task, members(1), first)
    changed, heard = train(task, [Member("1", 1, task, heard.checkpoints["1"][0])], second)
    again = train(task, [Member("1", 1, task, heard.checkpoints["1"][0])], "auto")[0]
    for results in (changed, again):
        assert results["1"].engine == "mixed"
        assert_close(results["1"], whole["1"])


@pytest.mark.slow
def test_the_scores_of_ensembles_agree():
    task = make_task(lr=0.05, max_epochs=8, patience=2, dropout=0.2)
    truth = np.random.default_rng(1).choice(3, 310, p=[0.5, 0.3, 0.2])[110:]

    def scores(seeds, engine):
        results = train(task, members(*seeds), engine)[0].values()
        return [np.mean(result.predictions["heldout"].predicted == truth) for result in results]

    plain = scores(range(30), "plain")
    assert np.median(plain) > 0.6  # the commonest class has 0.5
    for fused in (scores(range(100, 130), "fused"), scores(range(200, 230), "batched")):
        assert stats.ks_2samp(plain, fused, method="asymp").pvalue > 0.05
        assert abs(np.mean(plain) - np.mean(fused)) < 0.02


@pytest.mark.parametrize(
    ("options", "reason"), [({"name": "mlp"}, "not mlp"), ({"precision": "bfloat16"}, "bfloat16")]
)
def test_what_cannot_be_fused_trains_plain_and_says_so(options, reason):
    results, heard = train(make_task(max_epochs=1, **options), members(1), "fused")
    assert results["1"].engine == "plain" and reason in heard.notes[0]


def test_an_unknown_engine_is_refused():
    with pytest.raises(InputError, match=r'"fast".*auto'):
        train(make_task(), members(1), "fast")


@pytest.mark.parametrize("optimiser", ["adam", "sgd"])
def test_a_wrong_gradient_is_caught_on_first_use(optimiser, monkeypatch, unchecked):
    right = stack.backward
    monkeypatch.setattr(stack, "backward", lambda *arguments: 1.05 * right(*arguments))
    task = make_task(optimiser=optimiser)
    results, heard = train(task, members(1, 2), "batched")
    assert "gradients differ" in heard.notes[0]
    assert results["1"].engine == "plain"
    assert results["1"].weights == train(task, members(1), "plain")[0]["1"].weights


def test_an_exception_on_first_use_means_plain(monkeypatch, unchecked):
    monkeypatch.setattr(stack, "backward", lambda *_: 1 / 0)
    results, heard = train(make_task(), members(1, 2), "batched")
    assert {result.engine for result in results.values()} == {"plain"}
    assert "division by zero" in heard.notes[0]


def test_the_check_is_made_once_for_a_shape(unchecked):
    for lr in (0.01, 0.02):
        train(make_task(lr=lr, weight_decay=lr, max_epochs=1), members(1, 2), "batched")
    assert choice._examine.cache_info().misses == 1


@needs_kernel
@pytest.mark.parametrize(("speed", "engine"), [(0.9, "plain"), (1.1, "fused")])
def test_auto_takes_the_faster(speed, engine, monkeypatch):
    monkeypatch.setattr(choice, "_examine", lambda *_: (None, speed))
    results, heard = train(make_task(max_epochs=1), members(1), "auto")
    assert results["1"].engine == engine
    assert any("slower" in note for note in heard.notes) == (engine == "plain")


def test_the_stopping_set_is_measured_in_pieces_as_it_would_be_whole():
    task = make_task(class_weights="balanced")
    labels = torch.tensor(task.stopping.labels).long()
    logits = torch.randn(2, len(labels), 3, generator=torch.Generator().manual_seed(0))
    for own, (loss, accuracy) in zip(
        logits, StoppingSet([task] * 2, CPU).measure(logits.split(7, 1)), strict=True
    ):
        assert loss == pytest.approx(cross_entropy(own, labels, torch.tensor(task.class_weights)).item())
        assert accuracy == pytest.approx((own.argmax(dim=1) == labels).float().mean().item())


def test_a_lack_of_memory_on_first_use_halves_the_places_and_is_not_remembered(monkeypatch, unchecked):
    right = BatchedEngine.epoch

    def crowded(self, turns):
        if len(turns) > 2:
            raise torch.OutOfMemoryError("no memory left")
        return right(self, turns)

    with monkeypatch.context() as patch:
        patch.setattr(BatchedEngine, "epoch", crowded)
        assert choice.choose(make_task(), CPU, 4, "batched") == choice.Choice("batched", 2)
    assert choice.choose(make_task(), CPU, 4, "batched") == choice.Choice("batched", 4)


def test_the_bundle_is_sized_to_the_memory(monkeypatch):
    task = make_task()
    one = BatchedEngine.member_bytes(task) + 40 * len(task.train)
    monkeypatch.setattr(choice, "_CPU_BYTES", 3 * one - 1)
    assert choice.choose(task, CPU, 59, "batched") == choice.Choice("batched", 2)
    monkeypatch.setattr(choice, "_CPU_BYTES", one - 1)
    chosen = choice.choose(task, CPU, 59, "batched")
    assert chosen.engine == "plain" and "memory" in chosen.note


def test_a_failure_in_the_middle_loses_no_run_and_repeats_no_epoch(monkeypatch):
    monkeypatch.setattr(choice, "_CPU_PLACES", 2)
    task = make_task()
    whole = train(task, members(1, 2, 3), "batched")[0]
    right = BatchedEngine.epoch

    def failing(self, turns):
        results = right(self, turns)
        if turns[0].state.steps:
            raise torch.OutOfMemoryError("no memory left")
        return results

    monkeypatch.setattr(BatchedEngine, "epoch", failing)
    results, heard = train(task, members(1, 2, 3), "batched")
    assert {key: result.engine for key, result in results.items()} == {
        "1": "mixed",
        "2": "mixed",
        "3": "plain",
    }
    assert "no memory left" in heard.notes[0]
    for key, expected in whole.items():
        assert_close(results[key], expected)
        assert [epoch.number for epoch in heard.epochs[key]] == [1, 2, 3]
        assert heard.events.count(("started", key)) == 1


@needs_kernel
def test_a_kernel_from_other_sources_is_not_used(monkeypatch):
    monkeypatch.setattr(kernel, "_source_digest", lambda: 0)
    monkeypatch.setattr(kernel, "_library", kernel._library.__wrapped__)
    results, heard = train(make_task(), members(1), "fused")
    assert results["1"].engine == "batched" and "other sources" in heard.notes[0]
    results, heard = train(make_task(), members(1), "auto")
    assert results["1"].engine == "plain" and "install trueshift again" in heard.notes[0]
    assert not expects_same_bits("fused", "cpu")


@needs_kernel
def test_the_kernel_is_never_given_a_window_outside_the_samples():
    task = make_task()
    outside = Windows(task.stopping.starts + len(task.values), task.stopping.labels)
    with pytest.raises(IndexError, match="outside"):
        CompiledEngine(replace(task, stopping=outside))


def folds_of(task, sizes=(70, 64, 50, 67, 20)):
    """Members with their own training and stopping windows, and so normalisation, and their own rate."""
    for seed, size in enumerate(sizes):
        own = replace(task.configuration, train=replace(task.configuration.train, lr=0.01 / (1 + seed)))
        windows = task.train[np.arange(70 - size, 70)], task.stopping[np.arange(3 * seed, 40)]
        yield Member(str(seed), seed, replace(task, configuration=own, train=windows[0], stopping=windows[1]))


def own_network(folder, body, forward="return self.body(windows.transpose(1, 2))", **train):
    source = f"""
import random, torch
from torch import nn

class Net(nn.Module):
    def __init__(self, channels, classes):
        super().__init__()
        self.body, self.calls, self.mix = nn.Sequential({body}), 0, torch.randn(channels)
        self.gain = nn.Parameter(torch.rand(()) + 1, requires_grad=False)

    def forward(self, windows):
        {forward}
"""
    name = f"net_{abs(hash(source))}"
    (folder / f"{name}.py").write_text(source)
    task, model = make_task(**train), ModelSpec("Net", {}, UserCode.find(f"{name}.Net", folder))
    return replace(task, configuration=replace(task.configuration, model=model))


def assert_each_trains_as_alone(task, engine):
    bundle = list(folds_of(task))
    together, heard = train(None, bundle, engine)
    assert not heard.notes and {result.engine for result in together.values()} == {engine}
    for member in bundle:
        alone, heard_alone = train(None, [member], "plain")
        assert_close(together[member.key], alone[member.key])
        for got, wanted in zip(heard.epochs[member.key], heard_alone.epochs[member.key], strict=True):
            assert astuple(got)[:5] == pytest.approx(astuple(wanted)[:5], rel=1e-3)
    return bundle, together, heard


@pytest.mark.parametrize(
    ("engine", "name"),
    [
        pytest.param("fused", "lstm", marks=needs_kernel),
        ("batched", "gru"),
        pytest.param("planar", "cnn", marks=needs_kernel),
        ("stacked", "cnn"),
        ("stacked", "mlp"),
    ],
)
def test_members_with_their_own_split_and_rate_train_as_they_would_alone(engine, name):
    task = make_task(name=name, layers=2, dropout=0.2, class_weights="balanced", clip=0.5)
    heard = assert_each_trains_as_alone(task, engine)[2]
    if engine not in (
        "fused",
        "planar",
    ):  # epochs of 4 and 5 steps share a stack, and that of 2 does not wait for them
        assert [event for event, _ in heard.events] == [
            *["started"] * 4,
            *["finished"] * 4,
            "started",
            "finished",
        ]


def test_a_users_network_keeps_each_members_batch_normalisation_and_dropout(tmp_path):
    layers = (
        "nn.Conv1d(channels, 6, 3, bias=False), nn.BatchNorm1d(6), nn.Dropout1d(0.2), nn.Tanh(), nn.Flatten()"
    )
    body = f"{layers}, nn.Dropout(0.3, inplace=False), nn.Linear(24, classes)"
    task = own_network(tmp_path, body, "return self.body(self.gain * windows.transpose(1, 2))")
    bundle, together, heard = assert_each_trains_as_alone(task, "stacked")
    for engine in ("auto", "plain"):  # its checkpoint holds the buffers, in the form that all engines read
        resumed = train(None, [replace(bundle[1], checkpoint=heard.checkpoints["1"][0])], engine)[0]["1"]
        assert resumed.engine == {"auto": "stacked", "plain": "mixed"}[engine]
        assert_close(resumed, together["1"])


def test_a_bias_before_batch_normalisation_does_not_fail_the_check(tmp_path):
    task = own_network(
        tmp_path, "nn.Conv1d(channels, 6, 3), nn.BatchNorm1d(6), nn.Flatten(), nn.Linear(24, classes)"
    )
    assert choice.choose(task, CPU, 2, "stacked") == choice.Choice("stacked", 2)
    assert choice.steps_together(task, "auto") and not choice.steps_together(task, "plain")
    assert choice.choose(task, CPU, 2, "auto").engine != "stacked"


@needs_kernel
def test_a_planar_network_trains_as_the_plain_one_and_resumes_to_the_bit(tmp_path):
    first = (
        "nn.Conv1d(channels, 6, 3, padding='same', dilation=2), nn.BatchNorm1d(6), nn.ReLU(), nn.Dropout(0.3)"
    )
    second = (
        "nn.Conv1d(6, 4, 2, stride=2, groups=2, bias=False), nn.ReLU(), nn.Flatten(), nn.Linear(12, classes)"
    )
    task = own_network(tmp_path, f"{first}, {second}")
    train_spec = replace(task.configuration.train, augment=("rotation", "jitter"), optimiser="sgd", lr=0.1)
    task = replace(task, configuration=replace(task.configuration, train=train_spec))
    bundle, planar, heard = assert_each_trains_as_alone(task, "planar")
    resumed = train(None, [replace(bundle[1], checkpoint=heard.checkpoints["1"][0])], "auto")[0]["1"]
    assert (resumed.engine, resumed.weights) == ("planar", planar["1"].weights)


@needs_kernel
@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("windows = windows * self.mix", "differ"),
        ("self.calls += 1", "outside its parameters"),
        ("return self.body(windows.transpose(1, 2)).softmax(1)", "softmax"),
    ],
)
def test_a_network_that_the_planar_engine_would_change_trains_plainly(tmp_path, line, reason):
    layers = "nn.Conv1d(channels, 6, 3), nn.Flatten(), nn.Linear(24, classes)"
    task = own_network(tmp_path, layers, f"{line}; return self.body(windows.transpose(1, 2))")
    results, heard = train(task, members(1), "planar")
    assert results["1"].engine == "plain" and reason in heard.notes[0]


@needs_kernel
@pytest.mark.parametrize(
    "line",
    [
        "self.body[0].requires_grad_(not late)",
        "self.gain.requires_grad_(late); return self.body(windows.mT) * self.gain",
        "weight = self.body[0].weight; weight.data = weight.data.renorm(2, 0, 0.3) if late else weight.data",
        "maps = self.body[:2](windows.mT); return self.body[2:](maps.detach() if late else maps)",
    ],
    ids=["freezes", "thaws", "replaces", "skips"],
)
def test_a_network_that_changes_what_it_trains_after_the_check_trains_as_the_plain_one(tmp_path, line):
    layers = "nn.Conv1d(channels, 6, 3, bias=False), nn.BatchNorm1d(6), nn.Flatten(), nn.Linear(24, classes)"
    late = "late = int(self.body[1].num_batches_tracked) > 7"
    task = own_network(tmp_path, layers, f"{late}; {line}; return self.body(windows.transpose(1, 2))")
    results, heard = train(task, members(1), "planar")
    assert_close(results["1"], train(task, members(1), "plain")[0]["1"])
    assert "go on in plain PyTorch" in heard.notes[0]
    assert "a parameter" in heard.notes[0]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("windows = windows + torch.randn_like(windows)", "random"),
        ("windows = windows * self.mix", "differ"),
        ("self.calls += 1", "outside its parameters"),
        ("windows = windows + 0 * random.random()", "outside its parameters"),
        ("windows = windows * (1 if windows.sum() > 0 else -1)", "control flow"),
    ],
)
def test_a_network_that_cannot_be_stacked_trains_alone_with_a_note(tmp_path, line, reason):
    task = own_network(tmp_path, "nn.Flatten(), nn.Linear(18, classes)", f"{line}; return self.body(windows)")
    results, heard = train(task, members(1, 2), "stacked")
    assert {result.engine for result in results.values()} == {"plain"} and reason in heard.notes[0]
    assert not choice.steps_together(task, "auto")


def test_auto_takes_triton_nowhere_and_stacks_only_on_a_gpu():
    lstm, cnn = make_task(), make_task(name="cnn")
    assert [choice._candidate(task, "cuda", "auto")[0].name for task in (lstm, cnn)] == ["batched", "stacked"]
    results, heard = train(lstm, members(1), "triton")
    assert results["1"].engine == "plain" and "no triton engine for cpu" in heard.notes[0]


@pytest.mark.slow
@pytest.mark.parametrize(("case", "interpret"), [("TestTriton", "1"), ("TestTritonCompiles", "0")])
def test_triton_in_its_interpreter_and_its_compiler(case, interpret, tmp_path):
    """Triton decides on import whether it interprets, so each takes a process of its own."""
    pytest.importorskip("triton")
    environment = os.environ | {
        "TRITON_INTERPRET": interpret,
        "TRITON_CACHE_DIR": str(tmp_path),
        "TRITON_TESTS": "1",
    }
    command = [sys.executable, "-m", "unittest", f"test_cuda.{case}"]
    done = subprocess.run(command, cwd=Path(__file__).parent, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "skipped" not in done.stderr, done.stderr
