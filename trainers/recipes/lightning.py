"""A `LightningModule`: trained by Lightning through its own hooks, and from then on a network like any."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..configuration import Configuration, ModelSpec, TrainSpec
from ..errors import UserCodeError
from ..task import Listener, Member, Result, Task
from ..usercode import derives_from
from .network import ModuleTrainer
from .runner import Place
from .trainer import few_windows

if TYPE_CHECKING:
    from torch import nn

    from ..models import SavedNetwork


class LightningTrainer(ModuleTrainer):
    """Has Lightning train the module."""

    kind = "lightning"
    train_keys = (
        "batch_size", "max_epochs", "patience", "clip", "normalisation", "precision", "stop_on", "augment",
        "sampler", "adapt",
    )  # fmt: skip
    refused_keys = ("loss", "optimiser", "schedule", "class_weights", "weight_decay")

    @classmethod
    def knows(cls, made: type) -> bool:
        return any(derives_from(made, name, "LightningModule") for name in ("lightning", "pytorch_lightning"))

    @classmethod
    def takes(cls, model: ModelSpec) -> bool:
        return model.code is not None and cls.knows(model.code.load())

    def fit(self, member: Member, place: Place, listener: Listener) -> Result:
        from ..engines.lightning import fit_module

        configuration = member.task.configuration
        if configuration.train.lr != TrainSpec.lr:
            listener.note("train.lr has no effect on a LightningModule, which makes its own optimisers.")
        honoured: dict[str, Any] = {key: getattr(configuration.train, key) for key in self.train_keys or ()}
        task = replace(member.task, configuration=replace(configuration, train=TrainSpec(**honoured)))
        return self.result_of(task, fit_module(replace(member, task=task), place.device, listener))

    def check(self, task: Task) -> list[str]:
        from ..engines.lightning import prepares_outside_forward
        from ..randomness import own_randomness

        with own_randomness():
            if prepares_outside_forward(few_windows(task).afresh()):
                raise UserCodeError(
                    f"{self.configuration.model.name} prepares the windows in training_step or in a hook, "
                    "but is judged and shipped by its forward alone. Do that there."
                )
        return super().check(task)

    def build(self, configuration: Configuration, channels: int, classes: int, seed: int) -> "nn.Module":
        from ..engines.lightning import build_set_up

        return build_set_up(configuration, channels, classes, seed)

    def rebuild(self, saved: "SavedNetwork", classes: int, seed: int) -> "nn.Module":
        from ..models import build_network

        build = self.build if saved.set_up else build_network
        return build(self.configuration, saved.channels, classes, seed)
