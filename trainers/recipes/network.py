"""Networks: trained by epochs in our own loop, by whichever engine suits."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..configuration import NETWORKS, ModelSpec, require_few_weights
from ..errors import UserCodeError
from ..task import Classifier, Epoch, Listener, Member, Result, Task
from .trainer import Place, Trainer, few_windows

if TYPE_CHECKING:
    from ..engines import Fit

_MOST_WORK = 1e9  # batch × length × units² × layers: about a second a step


class _OneEpoch(Listener):
    def epoch(self, key: str, epoch: Epoch) -> bool:
        return False


class NetworkTrainer(Trainer):
    kind = "network"
    file_format = "safetensors"
    by_epochs = True

    @classmethod
    def takes(cls, model: ModelSpec) -> bool:
        if model.code is None:
            return model.name in NETWORKS
        # A function of the user's that makes a network has no `fit` either.
        own = bool(model.code.sources) and not hasattr(model.code.load(), "fit")
        return own or model.code.derives_from("torch", "Module")

    def fit(
        self, members: Sequence[Member], place: Place, listener: Listener
    ) -> Iterator[tuple[Member, Classifier | None, Result]]:
        import torch

        from ..models import FrozenNetwork

        device = torch.device(place.device)
        for member, fit in self._fits(members, place, listener):
            task, progress, network = member.task, fit.progress, None
            if fit.best and not progress.pruned:
                network = FrozenNetwork.of(
                    task.configuration, task.classes, fit.best, task.normalisation, device
                )
            result = Result(
                "pruned" if progress.pruned else "diverged" if progress.diverged else "ok",
                epochs=progress.epochs,
                best_epoch=progress.best_epoch,
                initial_weights="" if self._may_be_pretrained else fit.initial_weights,
                engine=fit.engine,
                seconds={"prepare": fit.prepare_seconds, "train": fit.seconds},
            )
            yield member, network, result

    def _fits(
        self, members: Sequence[Member], place: Place, listener: Listener
    ) -> Iterator[tuple[Member, "Fit"]]:
        import torch

        from ..engines import fit_networks

        return fit_networks(members, torch.device(place.device), listener, place.engine, place.share)

    @property
    def _may_be_pretrained(self) -> bool:
        """Its repeats may all start from one file's weights, and still differ in their batches."""
        code = self.configuration.model.code
        return code is not None and any(not file.module for file in code.files) and not code.names_a_seed

    def load(self, data: bytes, classes: int, device: str = "cpu") -> Classifier:
        from ..models import FrozenNetwork

        return FrozenNetwork.from_bytes(self.configuration, classes, data, device)

    def check(self, task: Task) -> None:
        model, length = self.configuration.model, self.configuration.window.length
        if model.code is not None:
            self._check_forward(task)
        elif model.name == "mlp":  # its first layer grows with the data
            hidden = model.params["hidden"]
            settings = [f"model.hidden={hidden}", f"window.length={length}"]
            require_few_weights(hidden * length * task.values.shape[1], settings)
        if self.configuration.train.parts:
            self._try_an_epoch(task)

    def _try_an_epoch(self, task: Task) -> None:
        from ..models import own_randomness

        with own_randomness():
            list(self._fits([Member("check", 0, few_windows(task))], Place(), _OneEpoch()))

    def _check_forward(self, task: Task) -> None:
        configuration = self.configuration
        import torch

        from ..models import Feed, build_network, own_randomness, running

        feed = Feed(task.values, configuration.window.length, task.normalisation, torch.device("cpu"))
        windows = feed(torch.from_numpy(task.train.starts[: 3 if task.classes != 3 else 4]))
        with own_randomness(), running(configuration.model):
            network = build_network(configuration, task.values.shape[1], task.classes, seed=0)
            logits, wanted = network(windows), (len(windows), task.classes)
            got = tuple(logits.shape) if isinstance(logits, torch.Tensor) else f"a {type(logits).__name__}"
            if got != wanted:
                raise UserCodeError(
                    f"{configuration.model.name} returned {got} for windows of the shape "
                    f"{tuple(windows.shape)} [batch, length, channels], but must return logits of the shape "
                    f"{wanted} [batch, classes]."
                )
            logits.sum().backward()

    def seeds_itself(self, task: Task) -> bool:
        if self.configuration.model.code is None or self._may_be_pretrained:
            return False

        from ..engines import weights_hash
        from ..models import build_network, own_randomness

        with own_randomness():
            networks = (
                build_network(self.configuration, task.values.shape[1], task.classes, seed) for seed in (1, 2)
            )
            return len({weights_hash(network.state_dict()) for network in networks}) == 1

    def seconds_per_epoch(self, task: Task) -> float | None:
        configuration, size = self.configuration, self.configuration.train.batch_size
        sizes = (configuration.model.params.get(key, 1) for key in ("hidden", "hidden", "layers"))
        if (
            size * configuration.window.length * math.prod(n for n in sizes if isinstance(n, int))
            > _MOST_WORK
        ):
            return None
        from ..models import limited_threads, own_randomness

        few = few_windows(task, 3 * size).train
        probe = Member("probe", 0, replace(task, train=few, stopping=few[np.arange(1)]))
        with limited_threads(1), own_randomness():
            seconds = min(
                result.seconds["train"] for *_, result in self.fit([probe] * 2, Place(), _OneEpoch())
            )
        return seconds * len(task.train) / len(few)

    def fills_a_gpu(self, task: Task, engine: str) -> bool:
        from ..engines import steps_together

        return steps_together(task, engine)

    def repeats_its_bits(self, engine: str, device: str) -> bool:
        from ..engines import expects_same_bits

        return expects_same_bits(engine, device)
