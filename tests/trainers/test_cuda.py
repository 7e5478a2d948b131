"""The engines on a GPU. Plain unittest, so that `python benchmarks/gpu.py` needs no pytest.

The same checks also run on the CPU, with a traced step in the place of the CUDA graph.
"""

import os
import unittest
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
import safetensors.torch
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from trueshift.trainers.configuration import Configuration, ModelSpec, TrainSpec, WindowSpec
from trueshift.trainers.data.signals.windows import Windows
from trueshift.trainers.engines import batched, choice
from trueshift.trainers.engines.batched import BatchedEngine, Stack
from trueshift.trainers.engines.recurrence import CELLS
from trueshift.trainers.engines.state import Shape
from trueshift.trainers.models.device import Feed
from trueshift.trainers.recipes import Place, train_bundle
from trueshift.trainers.task import Listener, Member, Task


def make_task(cell="lstm", hidden=8, layers=1, dropout=0.0, length=3, **train):
    random = np.random.default_rng(0)
    labels = random.integers(3, size=100)
    values = np.repeat(labels, length)[:, None] + random.standard_normal((100 * length, 3))
    every = Windows(np.arange(100) * length, labels)
    configuration = Configuration(
        window=WindowSpec(length, length),
        model=ModelSpec(cell, {"hidden": hidden, "layers": layers, "dropout": dropout}),
        train=TrainSpec(**{"batch_size": 32, "max_epochs": 3} | train),
    )
    training, stopping = every[np.arange(60)], every[np.arange(60, 100)]
    return Task(configuration, values.astype(np.float32), 3, training, stopping, {"heldout": every.starts})


def members(*seeds):
    """`train` gives them their task."""
    return [Member(str(seed), seed, None) for seed in seeds]


class Recorder(Listener):
    def __init__(self):
        self.notes, self.first_checkpoint = [], {}

    def wants_checkpoint(self, key):
        return key not in self.first_checkpoint

    def checkpoint(self, key, state):
        self.first_checkpoint[key] = state

    def note(self, text):
        self.notes.append(text)


class Checks:
    device: str

    def train(self, task, bundle, engine="batched"):
        heard, bundle = Recorder(), [replace(member, task=member.task or task) for member in bundle]
        results = {m.key: result for m, result in train_bundle(bundle, Place(self.device, engine), heard)}
        assert not heard.notes, heard.notes
        assert {result.engine for result in results.values()} == {engine}
        return results, heard.first_checkpoint

    def assert_close(self, result, expected):
        got, wanted = (safetensors.torch.load(r.weights) for r in (result, expected))
        torch.testing.assert_close(got, wanted, rtol=0, atol=5e-4)

    def test_the_first_steps_are_those_of_the_plain_trainer(self):
        for task in (
            make_task(clip=0.1, class_weights="balanced", weight_decay=0.01),
            make_task(layers=2, optimiser="sgd", lr=0.3),
            make_task("gru", optimiser="adamw", weight_decay=0.1),
        ):
            plain, fused = (self.train(task, members(1, 2), engine)[0] for engine in ("plain", "batched"))
            for key in plain:
                self.assert_close(fused[key], plain[key])

    def test_members_at_different_epochs_share_a_step_and_hand_on_their_places(self):
        task = make_task(layers=2, dropout=0.3)
        whole, checkpoints = self.train(task, members(1, 2, 3))
        with patch.object(choice, "_room", return_value=2):
            results, _ = self.train(task, [Member("1", 1, task, checkpoints["1"]), *members(2, 3)])
        for key in whole:
            self.assert_close(results[key], whole[key])

    def test_members_with_their_own_splits_share_a_step(self):
        for task, engine in (
            (make_task(batch_size=8), "batched"),
            (make_task("cnn", dropout=0.2, batch_size=8), "stacked"),
        ):
            bundle = [Member(str(n), n, replace(task, train=task.train[np.arange(n)])) for n in (60, 53, 48)]
            plain, together = (self.train(None, bundle, name)[0] for name in ("plain", engine))
            for key in plain:
                self.assert_close(together[key], plain[key])

    def test_a_nan_stays_with_its_member(self):
        task = make_task(clip=0.1, class_weights="balanced", weight_decay=0.01)
        clean, checkpoints = self.train(task, members(1, 2))
        state = safetensors.torch.load(checkpoints["1"])
        state["weights.cell.weight_hh_l0"][0, 0] = torch.nan
        results, _ = self.train(task, [Member("1", 1, task, safetensors.torch.save(state)), *members(2)])
        assert results["1"].outcome == "diverged"
        self.assert_close(results["2"], clean["2"])


def stack_of(task, device, size):
    feed = Feed(task.values, task.configuration.window.length, task.normalisation, torch.device(device))
    return Stack(Shape.of(task), task.configuration.train, feed, size, CELLS[task.configuration.model.name])


@unittest.skipUnless(torch.cuda.is_available(), "there is no GPU")
class TestOnCuda(Checks, unittest.TestCase):
    device = "cuda"

    def test_the_lower_precisions_train(self):
        self.train(make_task(precision="tf32"), members(1, 2))
        results, _ = self.train(make_task(precision="bfloat16"), members(1), "plain")
        assert results["1"].outcome == "ok"

    def test_the_step_is_captured_within_its_estimate_of_memory(self):
        task = make_task(hidden=128, layers=2, dropout=0.1, length=200)
        torch.cuda.empty_cache()
        before = torch.cuda.memory_reserved()
        stack = stack_of(task, "cuda", 16)
        assert len(stack.graphs) == 2
        assert (
            torch.cuda.memory_reserved() - before < 16 * BatchedEngine.member_bytes(task) / choice._CUDA_SHARE
        )


ON_GPU, ASKED = torch.cuda.is_available(), "TRITON_TESTS" in os.environ


@unittest.skipUnless(ON_GPU or ASKED, "there is no GPU; a slow test runs this in Triton's interpreter")
class TestTriton(unittest.TestCase):
    device = "cuda" if ON_GPU and os.environ.get("TRITON_INTERPRET") != "1" else "cpu"

    def test_a_layers_outputs_and_gradients_are_those_of_torch(self):
        """Sizes that fill no tile or need several. A wrong stride would miss the second member."""
        from trueshift.trainers.engines.triton_layer import triton_cell

        torch.manual_seed(0)
        sizes = [
            (5, 19, 3, 4),
            (32, 3, 17, 3),
            (130, 2, 2, 2),
            *[(128, 3, 32, 700)] * (self.device == "cuda"),
        ]
        for kind in (torch.nn.LSTM, torch.nn.GRU):
            for hidden, channels, batch, length in sizes:
                layers = [kind(channels, hidden).double() for _ in range(2)]
                inputs, d_outputs = (torch.randn(2, length, batch, size) for size in (channels, hidden))
                weights = [
                    torch.stack(own).detach().float().to(self.device)
                    for own in zip(*(one.parameters() for one in layers), strict=True)
                ]
                cell = triton_cell("float32")
                tape = cell.forward(inputs.to(self.device), *weights)
                d_gates, d_recurrent = (
                    part[1].flatten(0, 1).cpu()
                    for part in cell.backward(tape, weights[1], d_outputs.to(self.device))
                )
                outputs, expected = tape.outputs[1].cpu(), layers[1](inputs[1].double())[0]
                expected.backward(d_outputs[1].double())
                got = [
                    outputs[1:],
                    d_gates.T @ inputs[1].flatten(0, 1),
                    d_recurrent.T @ outputs[:-1].flatten(0, 1),
                    d_gates.sum(0),
                    d_recurrent.sum(0),
                ]
                for own, wanted in zip(
                    got, [expected, *(part.grad for part in layers[1].parameters())], strict=True
                ):
                    assert (own - wanted).norm() < 2e-5 * wanted.norm(), (kind, hidden)

    def test_deep_networks_train_as_in_the_plain_trainer(self):
        for cell in ("lstm", "gru"):
            task = make_task(cell, layers=2, length=2, batch_size=14, max_epochs=1)
            task = replace(task, train=task.train[np.arange(20)], stopping=task.stopping[np.arange(9)])
            plain, ours = (Checks.train(self, task, members(1), engine)[0] for engine in ("plain", "triton"))
            Checks.assert_close(self, ours["1"], plain["1"])


@unittest.skipUnless(ASKED, "a slow test runs this")
class TestTritonCompiles(unittest.TestCase):
    def test_for_a100_and_h100(self):
        import triton
        from triton.backends.compiler import GPUTarget

        from trueshift.trainers.engines import triton_layer as layer

        for arch, gates, hidden, products, instruction, room in (
            (80, 3, 20, "ieee", "fma.rn.f32", 163),
            (80, 4, 128, "tf32", "mma.sync", 163),
            (90, 4, 128, "ieee", "fma.rn.f32", 227),
            (90, 3, 128, "tf32", "wgmma", 227),
        ):
            for kernel in (layer.forward_kernel, layer.backward_kernel):
                constants = layer.constants(700, 32, hidden, gates, products)
                signature = {name: "constexpr" if name in constants else "*fp32" for name in kernel.arg_names}
                source = triton.compiler.ASTSource(kernel, signature, constants)
                compiled = triton.compile(source, GPUTarget("cuda", arch, 32), layer.options(hidden))
                assert compiled.asm["cubin"] and instruction in compiled.asm["ptx"], (arch, products)
                assert compiled.metadata.shared <= room * 1024


class Traced(TorchDispatchMode):
    """Like a CUDA graph, it repeats the recorded operations on the same memory, and none of the Python
    around them. It also refuses to read a value back, as a capture does."""

    def __init__(self, function):
        super().__init__()
        self.calls = []
        with self:
            function()

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **options or {})
        assert all(isinstance(one, torch.Tensor) for one in tree_leaves(result)), f"{operation} reads back"
        if not operation.is_view:
            self.calls.append((partial(operation, *arguments, **options or {}), tree_leaves(result)))
        return result

    def replay(self):
        for call, places in self.calls:
            for place, value in zip(places, tree_leaves(call()), strict=True):
                place.copy_(value)


class TracedStack(Stack):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.graphs = [Traced(self._train), Traced(self._predict)]


class TestTracedOnCpu(Checks, unittest.TestCase):
    device = "cpu"

    def train(self, task, bundle, engine="batched"):
        # The first-use check would hide a wrong replay behind the plain trainer.
        with (
            patch.object(batched, "Stack", TracedStack),
            patch.object(choice, "_examine", return_value=(None, 2)),
        ):
            return super().train(task, bundle, engine)

    def test_the_step_makes_every_tensor_on_its_own_device(self):
        for cell in ("lstm", "gru"):
            stack = stack_of(make_task(cell, layers=2, dropout=0.1, clip=1.0), "meta", 2)
            stack.train()  # a tensor from the CPU, or a value read back, raises here
            stack.predict()
            assert stack.logits.shape == (2, 32, 3)
