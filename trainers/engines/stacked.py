"""The engine for any network: `torch.func` runs all members' copies of it as one."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from ..configuration import ModelSpec
from ..models import Feed, are_probabilities, build_network, tensor
from ..task import Task
from .engine import Engine, StoppingSet, Support, Trained, Turn
from .state import NetworkLayout
from .together import Lessons, Rows

_DROPOUTS = (functional.dropout, functional.dropout1d, functional.dropout2d, functional.dropout3d)
# No member of a check has it. So if the one network that stands for all lent them anything, that would show.
_FRAME_SEED = 2**40


class StackedEngine(Engine):
    """Each member has its own parameters, buffers and dropout. Other randomness is refused by `vmap`."""

    name = "stacked"
    devices = ("cpu", "cuda")
    automatic_on = ("cuda",)  # one network fills a core, and alone it can be replayed to the bit
    may_fail_on_a_model = True

    def __init__(self, task: Task, feed: Feed) -> None:
        self.spec, self.feed, self.network = task.configuration.train, feed, _frame(task).to(feed.device)
        if any(isinstance(part, nn.RNNBase) for part in self.network.modules()):
            raise TypeError("PyTorch cannot stack a recurrent layer")
        if len(list(self.network.named_parameters(remove_duplicate=False))) > len(
            list(self.network.parameters())
        ):
            raise TypeError("it uses one parameter under two names")
        self.layout = NetworkLayout(self.network)

    @classmethod
    def takes(cls, model: ModelSpec) -> Support:
        return Support()

    @classmethod
    def member_bytes(cls, task: Task) -> int:
        """What the backward pass keeps of two windows, scaled to a batch. Gradients and copies triple it."""
        network, kept = _frame(task), []
        own = {parameter.untyped_storage().data_ptr() for parameter in network.parameters()}

        def keep(saved: Tensor) -> Tensor:
            kept.append(0 if saved.untyped_storage().data_ptr() in own else saved.nbytes)
            return saved

        with torch.autograd.graph.saved_tensors_hooks(keep, lambda saved: saved):
            network(torch.zeros(2, task.configuration.window.length, task.values.shape[1]))
        return 3 * sum(kept) * task.batch_size // 2 + 12 * sum(
            one.nbytes for one in network.state_dict().values()
        )

    def epoch(self, turns: Sequence[Turn]) -> list[Trained]:
        device = self.feed.device
        rows, lessons = Rows.of(turns, device), Lessons.of(turns, device)
        rest = {
            name: torch.stack([turn.state.rest[name] for turn in turns]).to(device)
            for name in turns[0].state.rest
        }
        streams, losses = (
            [_Stream(device, turn.seed) for turn in turns],
            torch.zeros(lessons.sizes.shape, device=device),
        )
        self.network.train()
        before = _outside_state(self.network)
        for step, sizes in enumerate(lessons.sizes):
            # Filling a short batch up would change its batch normalisation, so each size goes by itself.
            for size in np.unique(sizes[sizes > 0]).tolist():
                members = np.flatnonzero(sizes == size)
                places = slice(None) if len(members) == len(turns) else tensor(members, device)
                own, buffers = rows[places], {name: value[places] for name, value in rest.items()}
                batch = (
                    table[step, places, :size]
                    for table in (lessons.starts, lessons.labels, lessons.importance)
                )
                losses[step, places] = self._step(
                    own, buffers, [streams[member] for member in members], *batch
                )
                if not isinstance(places, slice):
                    rows[places] = own
                    for name, value in buffers.items():
                        rest[name][places] = value
        if _outside_state(self.network) != before:
            raise TypeError("it changes or draws something outside its parameters and buffers")
        stopping = StoppingSet([turn.task for turn in turns], device)
        measured = stopping.measure(
            self._predict(rows, rest, streams, stopping.starts, turns[0].task.batch_size)
        )
        rest = {name: value.cpu() for name, value in rest.items()}
        return [
            Trained(
                replace(state, rest={name: value[place].clone() for name, value in rest.items()}),
                loss,
                *measured[place],
            )
            for place, (state, loss) in enumerate(zip(rows.states(), lessons.mean(losses), strict=True))
        ]

    def logits(
        self, weights: Tensor, rest: Mapping[str, Tensor], streams: Sequence["_Stream"], windows: Tensor
    ) -> Tensor:
        """[members, windows, classes], with a member's values along the first axis of each argument."""
        run = torch.func.vmap(partial(torch.func.functional_call, self.network))
        with _OwnDropout(streams):
            return run({**self.layout.named(weights), **rest}, (windows,))

    def _step(
        self,
        rows: Rows,
        rest: Mapping[str, Tensor],
        streams: Sequence["_Stream"],
        starts: Tensor,
        labels: Tensor,
        importance: Tensor,
    ) -> Tensor:
        weights = rows.weights.detach().requires_grad_()
        logs = self.logits(weights, rest, streams, rows.windows(self.feed, starts)).log_softmax(dim=2)
        loss = -(logs.gather(2, labels[..., None])[..., 0] * importance).sum(dim=1) / importance.sum(dim=1)
        rows.update(self.spec, torch.autograd.grad(loss.sum(), weights)[0])
        return loss.detach()

    def _predict(
        self, rows: Rows, rest: Mapping[str, Tensor], streams: Sequence["_Stream"], every: Tensor, batch: int
    ) -> Iterator[Tensor]:
        self.network.eval()
        for starts in every.split(batch, dim=1):
            with torch.no_grad():
                logits = self.logits(rows.weights, rest, streams, rows.windows(self.feed, starts))
            if are_probabilities(logits, self.spec.precision):
                raise TypeError("it ends in a softmax")
            yield logits


def _frame(task: Task) -> nn.Module:
    return build_network(task.configuration.afresh(), task.values.shape[1], task.classes, _FRAME_SEED)


def _outside_state(network: nn.Module) -> str:
    """What all members would share: the modules' plain attributes, and Python's and NumPy's generators."""
    kinds = bool | int | float | list | Tensor
    plain = [value for part in network.modules() for value in vars(part).values() if isinstance(value, kinds)]
    unsaved = [value for name, value in network.named_buffers() if name not in network.state_dict()]
    numpy: Any = np.random.get_state()
    return repr((plain, unsaved, hash(random.getstate()), numpy[1][0], numpy[2]))


class _Stream:
    """One member's random numbers: those that torch's own generator would give it if it trained alone."""

    def __init__(self, device: torch.device, seed: int) -> None:
        on_gpu = device.type == "cuda"
        index = torch.cuda.current_device() if on_gpu and device.index is None else device.index
        self.generator = torch.cuda.default_generators[index] if on_gpu else torch.default_generator
        self.state = torch.Generator(device).manual_seed(seed).get_state()

    def draw(self, dropout: Callable[[Tensor], Tensor], like: Tensor) -> Tensor:
        self.generator.set_state(self.state)
        factors = dropout(torch.ones_like(like))
        self.state = self.generator.get_state()
        return factors


class _Factors(torch.autograd.Function):
    """Steps out of `vmap`, to draw each member's dropout from its own stream."""

    @staticmethod
    def forward(*_: Any) -> Any:
        raise TypeError("it has dropout on something that is the same for all members")

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        return None

    @staticmethod
    def vmap(info: Any, in_dims: Any, *arguments: Any) -> tuple[Tensor, int]:
        values, draws = arguments
        return torch.stack([draw(own) for draw, own in zip(draws, values.unbind(in_dims[0]), strict=True)]), 0


class _OwnDropout(TorchFunctionMode):
    def __init__(self, streams: Sequence[_Stream]) -> None:
        self.streams = streams

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func not in _DROPOUTS or not (kwargs["training"] and kwargs["p"]):
            return func(*args, **kwargs or {})
        dropout = partial(func, **kwargs)
        factors: Any = _Factors.apply(args[0].detach(), [partial(one.draw, dropout) for one in self.streams])
        return args[0].mul_(factors) if kwargs["inplace"] else args[0] * factors
