"""The engine for any network: `torch.func` runs all members' copies of it as one."""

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
from ..devices import computing_on
from ..models import Feed, are_probabilities, build_network, tensor
from ..task import Task
from .augmenting import Augmentation
from .engine import Engine, StoppingSet, Support, Trained, Turn
from .frame import Frame
from .together import Lessons, Rows

_DROPOUTS = (functional.dropout, functional.dropout1d, functional.dropout2d, functional.dropout3d)


class StackedEngine(Engine):
    """Each member has its own parameters, buffers and dropout. Other randomness is refused by `vmap`."""

    name = "stacked"
    devices = ("cpu", "cuda")
    automatic_on = ("cuda",)  # one network fills a core, and alone it can be replayed to the bit
    may_fail_on_a_model = True

    def __init__(self, task: Task, feed: Feed) -> None:
        self.spec = task.configuration.train
        self.feed = feed
        self.device = feed.device
        self.frame = Frame(task, feed.device)
        self.network = self.frame.network
        self.layout = self.frame.layout
        if any(isinstance(part, nn.RNNBase) for part in self.network.modules()):
            raise TypeError("PyTorch cannot stack a recurrent layer")

    @classmethod
    def takes(cls, model: ModelSpec) -> Support:
        return Support()

    @classmethod
    def member_bytes(cls, task: Task) -> int:
        """What the backward pass keeps of two windows, scaled to a batch. Gradients and copies triple it."""
        with computing_on("cpu"):
            network = build_network(task.configuration.afresh(), task.values.shape[1], task.classes, 0)
        kept = []
        of_weights = {parameter.untyped_storage().data_ptr() for parameter in network.parameters()}

        def keep(saved: Tensor) -> Tensor:
            kept.append(0 if saved.untyped_storage().data_ptr() in of_weights else saved.nbytes)
            return saved

        with computing_on("cpu"), torch.autograd.graph.saved_tensors_hooks(keep, lambda saved: saved):
            network(torch.zeros(2, task.configuration.window.length, task.values.shape[1]))
        state_bytes = sum(value.nbytes for value in network.state_dict().values())
        return 3 * sum(kept) * task.batch_size // 2 + 12 * state_bytes

    def epoch(self, turns: Sequence[Turn]) -> list[Trained]:
        device = self.device
        rows = Rows.of(turns, device)
        rest = {
            name: torch.stack([turn.state.rest[name] for turn in turns]).to(device)
            for name in turns[0].state.rest
        }
        streams = [_Stream(device, turn.seed, turn.augment) for turn in turns]
        self.network.train()
        with self.frame.unchanged():
            losses = self._train(rows, rest, streams, Lessons.of(turns, device))
        stopping = StoppingSet([turn.task for turn in turns], device)
        measured = stopping.measure(
            self._predict(rows, rest, streams, stopping.starts, turns[0].task.batch_size)
        )
        rest = {name: value.cpu() for name, value in rest.items()}
        trained = []
        for place, state in enumerate(rows.states()):
            buffers = {name: value[place].clone() for name, value in rest.items()}
            trained.append(Trained(replace(state, rest=buffers), losses[place], *measured[place]))
        return trained

    def _train(
        self, rows: Rows, rest: Mapping[str, Tensor], streams: Sequence["_Stream"], lessons: Lessons
    ) -> list[float]:
        """Takes `rows` and `rest` through the epoch, in place. Returns each member's mean loss."""
        losses = torch.zeros(lessons.sizes.shape, device=self.device)
        tables = (lessons.starts, lessons.labels, lessons.importance)
        for step, sizes in enumerate(lessons.sizes):
            # Filling a short batch up would change its batch normalisation, so each size goes by itself.
            for size in np.unique(sizes[sizes > 0]).tolist():
                members = np.flatnonzero(sizes == size)
                places = slice(None) if len(members) == len(streams) else tensor(members, self.device)
                stepping = rows[places]
                buffers = {name: value[places] for name, value in rest.items()}
                batch = (table[step, places, :size] for table in tables)
                drawing = [streams[member] for member in members.tolist()]
                losses[step, places] = self._step(stepping, buffers, drawing, *batch)
                if not isinstance(places, slice):  # then they are copies, and no views
                    rows[places] = stepping
                    for name, value in buffers.items():
                        rest[name][places] = value
        return lessons.mean(losses)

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
        drawn = [stream.augmentation(starts.shape[1]) for stream in streams]
        augment = zip(streams[0].augment, map(torch.stack, zip(*drawn, strict=True)), strict=True)
        windows = rows.windows(self.feed, starts, augment)
        logs = self.logits(weights, rest, streams, windows).log_softmax(dim=2)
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


class _Stream:
    """One member's random numbers: those that torch's own generator would give it if it trained alone."""

    def __init__(self, device: torch.device, seed: int, augment: Sequence[Augmentation] = ()) -> None:
        self.augment = augment
        on_gpu = device.type == "cuda"
        index = torch.cuda.current_device() if on_gpu and device.index is None else device.index
        self.generator = torch.cuda.default_generators[index] if on_gpu else torch.default_generator
        self.state = torch.Generator(device).manual_seed(seed).get_state()

    def augmentation(self, size: int) -> list[Tensor]:
        """What each of its augmentations draws for so many windows."""
        if not self.augment:
            return []
        self.generator.set_state(self.state)
        drawn = [change.draw(size, None) for change in self.augment]
        self.state = self.generator.get_state()
        return drawn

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
        by_member = zip(draws, values.unbind(in_dims[0]), strict=True)
        return torch.stack([draw(like) for draw, like in by_member]), 0


class _OwnDropout(TorchFunctionMode):
    def __init__(self, streams: Sequence[_Stream]) -> None:
        self.streams = streams

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func not in _DROPOUTS or not (kwargs["training"] and kwargs["p"]):
            return func(*args, **kwargs or {})
        dropout = partial(func, **kwargs)
        draws = [partial(stream.draw, dropout) for stream in self.streams]
        factors: Any = _Factors.apply(args[0].detach(), draws)
        return args[0].mul_(factors) if kwargs["inplace"] else args[0] * factors
