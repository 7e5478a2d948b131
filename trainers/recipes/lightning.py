"""A `LightningModule`: trained by Lightning through its own hooks, and from then on a network like any."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..configuration import ModelSpec, TrainSpec
from ..task import Listener, Member, Task
from ..usercode import derives_from
from .network import NetworkTrainer
from .trainer import Place

if TYPE_CHECKING:
    from ..engines import Fit


class LightningTrainer(NetworkTrainer):
    kind = "lightning"
    train_keys = (
        "batch_size", "max_epochs", "patience", "clip", "normalisation", "precision", "stop_on", "augment",
        "sampler",
    )  # fmt: skip
    refused_keys = ("loss", "optimiser", "schedule", "class_weights", "weight_decay")

    @classmethod
    def knows(cls, made: type) -> bool:
        return any(derives_from(made, name, "LightningModule") for name in ("lightning", "pytorch_lightning"))

    @classmethod
    def takes(cls, model: ModelSpec) -> bool:
        return model.code is not None and cls.knows(model.code.load())

    def _fits(
        self, members: Sequence[Member], place: Place, listener: Listener
    ) -> Iterator[tuple[Member, "Fit"]]:
        import torch

        from ..engines.lightning import fit_module
        from ..models import Feed

        for member in members:
            if not listener.started(member.key):
                continue
            task = member.task
            if task.configuration.train.lr != TrainSpec.lr:
                listener.note("train.lr has no effect on a LightningModule, which makes its own optimisers.")
            honoured: dict[str, Any] = {
                key: getattr(task.configuration.train, key) for key in self.train_keys or ()
            }
            task = replace(task, configuration=replace(task.configuration, train=TrainSpec(**honoured)))
            feed = Feed(
                task.values, task.configuration.window.length, task.normalisation, torch.device(place.device)
            )
            yield member, fit_module(replace(member, task=task), feed, listener)

    def check(self, task: Task) -> None:
        self._check_forward(task)
        self._try_an_epoch(task)

    def fills_a_gpu(self, task: Task, engine: str) -> bool:
        return False
