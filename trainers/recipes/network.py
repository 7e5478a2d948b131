"""Networks: trained by epochs in our own loop, by whichever engine suits."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import FloatArray
from ..configuration import NETWORKS, Configuration, ModelSpec, require_few_weights
from ..errors import UserCodeError
from ..predictor import Classifier, Predictor
from ..task import Listener, Member, Result, Task
from .runner import Place
from .trainer import Trainer, few_windows

if TYPE_CHECKING:
    from torch import nn

    from ..engines import Fit
    from ..models import SavedNetwork

_MOST_WORK = 1e9  # batch × length × units² × layers: about a second a step


class ModuleTrainer(Trainer):
    """What all models have in common that are one `torch.nn.Module`, whoever trains it."""

    file_format = "safetensors"
    adapts = ("head", "all", "_target_")

    def build(self, configuration: Configuration, channels: int, classes: int, seed: int) -> "nn.Module":
        """The module with all its layers, as a training begins with it."""
        from ..models import build_network

        return build_network(configuration, channels, classes, seed)

    def rebuild(self, saved: "SavedNetwork", classes: int, seed: int) -> "nn.Module":
        """The module that takes these weights."""
        return self.build(self.configuration, saved.channels, classes, seed)

    def load_classifier(self, weights: bytes, classes: int, device: str, seed: int = 0) -> Classifier:
        from ..models import FrozenNetwork, SavedNetwork

        saved = SavedNetwork.from_bytes(weights)
        network = self.rebuild(saved, classes, seed)
        return FrozenNetwork.of(self.configuration, classes, network, saved, device)

    def check_saved(self, weights: bytes, task: Task) -> None:
        from .contract import answer_alike

        fresh = self.configuration.afresh()
        classifier = type(self)(fresh).load_classifier(weights, task.classes, "cpu", seed=1)
        reseeded = Predictor(fresh, task.classes, classifier)
        if not answer_alike(self.load(weights, task.classes), reseeded, task.values, task.train.starts):
            raise UserCodeError(
                f"{self.configuration.model.name} draws values in its constructor that are not in its "
                "state_dict, so it would be scored with others than it trained with. A seed there is "
                "ignored. Keep them with register_buffer."
            )

    def adapt(self, weights: bytes, member: Member, memory: Mapping[str, FloatArray] | None) -> bytes:
        from ..engines import tune
        from ..models import FrozenNetwork, SavedNetwork

        model = self.load_classifier(weights, member.task.classes, "cpu")
        assert isinstance(model, FrozenNetwork)
        tune(model, replace(member, task=member.task.scaled_as(model.normalisation, model.target_scale)))
        adapted = replace(SavedNetwork.from_bytes(weights), weights=model.network.state_dict()).to_bytes()
        self.require_adapted(model, adapted, member.task)
        return adapted

    def result_of(self, task: Task, fit: "Fit") -> Result:
        """What an engine handed back, with its best weights saved."""
        from ..models import SavedNetwork

        saved = SavedNetwork(
            fit.best,
            task.normalisation,
            fit.gives_probabilities,
            fit.set_up,
            task.target_scale,
            fit.without_bfloat16,
        )
        return Result(
            fit.progress.outcome,
            weights=saved.to_bytes() if fit.best else None,
            epochs=fit.progress.epochs,
            best_epoch=fit.progress.best_epoch,
            initial_weights="" if self._may_be_pretrained else fit.initial_weights,
            engine=fit.engine,
            seconds={"prepare": fit.prepare_seconds, "train": fit.seconds},
        )

    def seeds_itself(self, task: Task) -> bool:
        if self.configuration.model.code is None or self._may_be_pretrained:
            return False

        from ..engines import weights_hash
        from ..randomness import own_randomness

        def initial_weights(seed: int) -> str:
            network = self.build(self.configuration.afresh(), task.values.shape[1], task.classes, seed)
            return weights_hash(network.state_dict())

        with own_randomness():
            return initial_weights(1) == initial_weights(2)

    def seconds_per_epoch(self, task: Task) -> float | None:
        from ..models import limited_threads
        from ..randomness import own_randomness

        configuration = self.configuration
        batch = configuration.train.batch_size
        sizes = (configuration.model.params.get(key, 1) for key in ("hidden", "hidden", "layers"))
        units = math.prod(size for size in sizes if isinstance(size, int))
        if batch * configuration.window.length * units > _MOST_WORK:
            return None
        few = few_windows(task, 3 * batch).train
        small = replace(task, train=few, stopping=few[np.arange(1)])
        with limited_threads(1), own_randomness():
            seconds = min(self.trial(small)[0].seconds["train"] for _ in range(2))
        return seconds * len(task.train) / len(few)

    @property
    def _may_be_pretrained(self) -> bool:
        """Its repeats may all start from one file's weights, and still differ in their batches."""
        code = self.configuration.model.code
        return code is not None and any(not file.module for file in code.files) and not code.names_a_seed()


class NetworkTrainer(ModuleTrainer):
    """Trains a built-in network or a user's plain module."""

    kind = "network"

    @classmethod
    def takes(cls, model: ModelSpec) -> bool:
        if model.code is None:
            return model.name in NETWORKS
        # A function of the user's that makes a network has no `fit` either.
        beside_config = bool(model.code.sources) and not hasattr(model.code.load(), "fit")
        return beside_config or model.code.derives_from("torch", "Module")

    def fit(self, member: Member, place: Place, listener: Listener) -> Result:
        import torch

        from ..engines import fit_network
        from ..models import Feed

        feed = Feed.of(member.task, torch.device(place.device))
        return self.result_of(member.task, fit_network(member, feed, listener))

    def fit_bundle(
        self, members: Sequence[Member], place: Place, listener: Listener
    ) -> Iterator[tuple[Member, Result]]:
        import torch

        from ..engines import fit_networks

        device = torch.device(place.device)
        for member, fit in fit_networks(members, device, listener, place.engine, place.share):
            yield member, self.result_of(member.task, fit)

    def check(self, task: Task) -> list[str]:
        model = self.configuration.model
        if model.code is None and model.name == "mlp":  # its first layer grows with the data
            hidden = model.params["hidden"]
            length = self.configuration.window.length
            settings = [f"model.hidden={hidden}", f"window.length={length}"]
            require_few_weights(hidden * length * task.values.shape[1], settings)
        if model.code is None and not self.configuration.train.parts:
            return []
        return super().check(task)

    def rehearse(self, task: Task, seed: int) -> None:
        if self.configuration.trained_codes:
            super().rehearse(task, seed)

    def fills_a_gpu(self, task: Task, engine: str) -> bool:
        from ..engines import steps_together

        return steps_together(task, engine)

    def repeats_its_bits(self, engine: str, device: str) -> bool:
        from ..engines import expects_same_bits

        return expects_same_bits(engine, device)
