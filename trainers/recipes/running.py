"""One training of a `Recipe`, and the fitted recipe as a classifier."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..arrays import FloatArray, IntArray
from ..configuration import PARTS, Configuration
from ..engines import Course, Loss, Stamping, run_course, written_by
from ..errors import UserCodeError
from ..models import Feed, make_own, numerics, pack, running, size_lazy_layers, training, unpack
from ..randomness import epoch_seed, seed_everything
from ..recipe import Batch, Recipe, WindowSet
from ..task import CURVE_NAMES, Epoch, Listener, Member, Result, TargetScale
from .generalising import Coral, GroupDRO
from .rocket import Rocket

_BUILT_IN = {"coral": Coral, "groupdro": GroupDRO, "rocket": Rocket}
_CELLS = 1 << 20  # a recipe predicts so many numbers at a time


def make_recipe(configuration: Configuration, channels: int, classes: int, seed: int, device: str) -> Recipe:
    """A new one, whose randomness follows from `seed`."""
    model = configuration.model
    if model.code is not None:
        length = configuration.window.length
        return make_own(model, seed, channels=channels, classes=classes, length=length, device=device)
    seed_everything(seed, 0)
    return _BUILT_IN[model.name](channels, classes, device, **model.params)


@dataclass(frozen=True)
class FittedRecipe:
    """A `Classifier` that is a recipe, saved as safetensors."""

    configuration: Configuration
    classes: int
    recipe: Recipe
    normalisation: tuple[FloatArray, FloatArray]
    target_scale: TargetScale | None

    @classmethod
    def from_bytes(
        cls, configuration: Configuration, classes: int, data: bytes, device: str
    ) -> "FittedRecipe":
        normalisation, state, *target = unpack(data)
        recipe = make_recipe(configuration, len(normalisation[0]), classes, 0, device)
        with running(configuration.model):
            recipe.load_state_dict(state)
        return cls(configuration, classes, recipe, normalisation, TargetScale(*target) if target else None)

    def to_bytes(self) -> bytes:
        with running(self.configuration.model):
            return pack((self.normalisation, self.recipe.state_dict(), *(self.target_scale or ())))

    def outputs(self, values: FloatArray, starts: IntArray) -> FloatArray:
        configuration = self.configuration
        length = configuration.window.length
        answer = np.zeros((len(starts), self.classes), dtype=np.float32)
        size = int(np.clip(_CELLS // (length * values.shape[1]), 16, 1024))
        with numerics(configuration.train.precision), running(configuration.model):
            for first in range(0, len(starts), size):
                rows = slice(first, first + size)
                answer[rows] = self._answer(WindowSet(values, starts[rows], length, self.normalisation))
        return answer

    def _answer(self, windows: WindowSet) -> Any:
        method = "predict_proba" if self.target_scale is None else "predict"
        given = getattr(self.recipe, method)(windows)
        if isinstance(given, Tensor):
            given = given.detach().float().cpu().numpy()
        wanted = (len(windows), self.classes)
        if self.target_scale is not None and np.shape(given) == wanted[:1]:
            given = np.reshape(given, wanted)
        if np.shape(given) != wanted:
            raise UserCodeError(
                f"{self.configuration.model.name}.{method} returned the shape {np.shape(given)}, but "
                f"must return {wanted} [windows, classes]."
            )
        return given


class _Ended(BaseException):
    """Ends a recipe's `fit`, past any handler of its own."""


class RecipeRun(Listener):
    """The `Run` that a recipe is given. It also hears the epochs of `fit`, to number them on."""

    def __init__(self, member: Member, device: str, listener: Listener) -> None:
        self.seed = epoch_seed(member.seed, 0) >> 1
        self.device = device
        self.classes = member.task.classes
        self.settings = member.task.configuration.train
        self.honoured: set[str] = set()  # the parts of `train` that the recipe has used
        self._member = member
        self._listener = listener
        self._result = Result("ok")
        self._fits = 0  # calls of `fit` so far
        self._before = 0  # the epochs before the latest of them
        self._lowest = math.inf  # stopping loss
        self._losses: dict[str, Loss] = {}  # by the type of device

    def train(self) -> tuple[FittedRecipe | None, Result]:
        """Has a new recipe fit itself. There is none if it was pruned, or diverged at once."""
        task = self._member.task
        began = time.perf_counter()
        fitted = None
        with numerics(self.settings.precision), training(task.configuration):
            recipe = make_recipe(
                task.configuration, task.values.shape[1], task.classes, self._member.seed, self.device
            )
            with suppress(_Ended):
                recipe.fit(task.window_set(task.train), task.window_set(task.stopping), self)
                fitted = FittedRecipe(
                    task.configuration, task.classes, recipe, task.normalisation, task.target_scale
                )
        return fitted, replace(self._result, seconds={"prepare": 0.0, "train": time.perf_counter() - began})

    def adapt(self, recipe: Recipe) -> None:
        """Has a fitted recipe learn from the support, which is the task's training side."""
        task = self._member.task
        seed_everything(self._member.seed, 0)
        with numerics(self.settings.precision), training(task.configuration), suppress(_Ended):
            recipe.adapt(task.window_set(task.train), self)

    def report(self, epoch: int, **losses: float) -> None:
        values = {name: float(torch.as_tensor(value).detach()) for name, value in losses.items()}
        if not all(map(math.isfinite, values.values())):
            self._result = replace(self._result, outcome="diverged")
        curves = [values.pop(name, math.nan) for name in CURVE_NAMES]
        number = max(int(epoch), self._result.epochs + 1)  # curves count from 1, and go on after a `fit`
        if not self._heard(Epoch(number, *curves, others=values)):
            self._result = replace(self._result, outcome="pruned")
            raise _Ended

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        self.honoured.add("loss")
        return self._loss_on(logits.device)(logits, labels.to(logits.device))

    def fit(self, network: nn.Module, objective: Callable[[Batch], Tensor] | None = None) -> None:
        self.honoured.update(PARTS)
        self._fits += 1
        self._before = self._result.epochs
        member = self._member
        task = self._member.task
        name = f"fit{self._fits}"
        # A checkpoint is of one call. The calls before it are made again, and end as they did.
        if member.checkpoint and written_by(member.checkpoint) != name:
            member = replace(member, checkpoint=None)
        feed = Feed.of(task, torch.device(self.device))
        size_lazy_layers(network, task.configuration, task.values.shape[1])
        course = Course(member, feed, Stamping(self, {member.key: name}))
        run_course(course, network, self._loss_on(feed.device), objective)
        progress = course.progress
        outcome = self._result.outcome if progress.outcome == "ok" else progress.outcome
        self._result = replace(self._result, outcome=outcome, best_epoch=self._before + progress.best_epoch)
        if progress.pruned or not course.best:
            raise _Ended
        network.load_state_dict(course.best)
        network.eval()
        for part in network.modules():
            if isinstance(part, nn.RNNBase) and not part.dropout:
                part.train()  # it answers the same, and cuDNN would refuse any further backward pass

    def _loss_on(self, device: torch.device) -> Loss:
        """A recipe may stay on the CPU though it was given a card."""
        if device.type not in self._losses:
            self._losses[device.type] = Loss(self._member.task, device)
        return self._losses[device.type]

    def _heard(self, epoch: Epoch) -> bool:
        best = self._result.best_epoch if epoch.stopping_loss >= self._lowest else epoch.number
        self._result = replace(self._result, epochs=epoch.number, best_epoch=best)
        self._lowest = min(self._lowest, epoch.stopping_loss)
        return self._listener.epoch(self._member.key, epoch)

    def epoch(self, key: str, epoch: Epoch) -> bool:
        return self._heard(replace(epoch, number=self._before + epoch.number))

    def wants_checkpoint(self, key: str) -> bool:
        return self._listener.wants_checkpoint(key)

    def checkpoint(self, key: str, state: bytes) -> None:
        self._listener.checkpoint(key, state)

    def note(self, text: str) -> None:
        self._listener.note(text)
