"""The runner that fits a model in this process, saves it, and answers with what it loads again."""

import gc
import time
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from cachetools import TTLCache, cached

from ..arrays import FloatArray, IntArray
from ..data.signals import Windows
from ..devices import computing_on
from ..errors import InputError, UserCodeError
from ..predictor import Classifier, Predictor
from ..task import Epoch, Listener, Member, Result, Task
from .runner import Place, Runner

_KNOWS = 0.5  # of the way from guessing to finding every label
_BARELY = 1e-7  # a learning rate
_LUCKY_STARTS = 5  # initial weights may fit the classes by chance, but not so often
_MOST_ASKED = 1000  # windows
_LEANS = 0.1  # the slope of its answers on the truth
_DEALS = 6  # of the labels at random. One may lean to the truth by chance, but not so many


class Trial(Listener):
    """Hears a training that only tries a model. It keeps the notes, and by default stops after an epoch."""

    def __init__(self, stops: bool = True) -> None:
        self.stops = stops
        self.notes: list[str] = []

    def epoch(self, key: str, epoch: Epoch) -> bool:
        return not self.stops

    def note(self, text: str) -> None:
        self.notes.append(text)


class Trainer(Runner):
    """A new kind of model is one subclass, with `takes`, `fit` and `load_classifier`.

    This class holds it to the contract of `contract.py`. Each training and each load gets the user's code
    freshly imported, so that nothing which that code keeps can pass from one to the next.
    """

    imports = ("torch",)
    adapts: ClassVar[tuple[str, ...]] = ()  # the values of `train.adapt` that its `adapt` takes

    @abstractmethod
    def fit(self, member: Member, place: Place, listener: Listener) -> Result:
        """One training. Its result has the saved `weights`, and no predictions yet."""

    @abstractmethod
    def load_classifier(self, weights: bytes, classes: int, device: str) -> Classifier:
        """The model from the weights that `fit` gave."""

    @property
    def learns_from_support(self) -> bool:
        """Whether a support's labels change its model."""
        return self.configuration.train.adapt is not None

    def adapt(self, weights: bytes, member: Member, memory: Mapping[str, FloatArray] | None) -> bytes:
        """The weights after learning from a support, which is the training side of the member's task."""
        raise NotImplementedError

    def memory(self, task: Task) -> Mapping[str, FloatArray] | None:
        """What `adapt` needs of the training side, beside the weights."""
        return None

    def fit_bundle(
        self, members: Sequence[Member], place: Place, listener: Listener
    ) -> Iterator[tuple[Member, Result]]:
        """Yields each member as it finishes. By default they are fitted one after the other."""
        for member in members:
            if listener.started(member.key):
                yield member, self.fit(member.afresh(), place, listener)

    def run(
        self, members: Sequence[Member], place: Place, listener: Listener
    ) -> Iterator[tuple[Member, Result]]:
        for member, result in self.fit_bundle(members, place, listener):
            if result.outcome == "pruned":
                yield member, replace(result, weights=None)
            else:
                yield member, self._scored(member.task, result, place.device)
            if self.configuration.codes:
                _free_old_imports()

    def load(self, weights: bytes | None, classes: int, device: str = "cpu") -> Predictor:
        if weights is None:
            return Predictor(self.configuration, classes, None)
        trainer = type(self)(self.configuration.afresh())
        return Predictor(trainer.configuration, classes, trainer.load_classifier(weights, classes, device))

    def trial(self, task: Task, seed: int = 0, device: str = "cpu") -> tuple[Result, list[str]]:
        """A brief training on a small task, and its notes."""
        listener = Trial()
        with computing_on(device):
            return self.fit(Member("trial", seed, task).afresh(), Place(device), listener), listener.notes

    def rehearse(self, task: Task, seed: int) -> None:
        task = with_mixed_labels(few_windows(task))  # so that a file which it leaves behind knows nobody
        result, _ = self.trial(task, seed)
        for weights in self.before_and_after_support(task, result.weights):
            self.load(weights, task.classes).answer(task.values, task.train.starts)

    def before_and_after_support(self, task: Task, weights: bytes | None) -> Iterator[bytes | None]:
        """Where the user's code adapts a model, the task's training side stands for a support."""
        yield weights
        part = self.configuration.train.adapt
        if weights is None or not self.learns_from_support or (part and not part.code):
            return
        member = Member("trial", 0, task).afresh()
        with suppress(InputError):  # it may need a real support
            yield type(self)(member.task.configuration).adapt(weights, member, None)

    def check(self, task: Task) -> list[str]:
        from ..randomness import own_randomness
        from .contract import breach_in_training

        task = few_windows(task)

        def trained(lesson: Task) -> Predictor:
            return self.load(self.trial(lesson)[0].weights, task.classes)

        with own_randomness():
            result, notes = self.trial(task)
            predictor = self.load(result.weights, task.classes)
            if result.weights is None or not self.configuration.trained_codes:
                predictor.answer(task.values, task.train.starts[:3])
                return notes
            breach = self.breach(result.weights, task.classes, task.values, task.train.starts)
            breach = breach or breach_in_training(predictor, trained, task)
            if breach:
                raise UserCodeError(breach)
            self.check_saved(result.weights, task)
        return notes

    def require_adapted(self, adapted: Classifier, weights: bytes, support: Task) -> None:
        """The user's code may adapt a model in ways that its saved weights do not hold."""
        from .contract import answer_alike

        part = self.configuration.train.adapt
        if not (part.code if part else self.configuration.model.code):
            return
        unsaved = Predictor(self.configuration, support.classes, adapted)
        starts = support.train.starts[:_MOST_ASKED]
        if not answer_alike(unsaved, self.load(weights, support.classes), support.values, starts):
            raise UserCodeError(
                f"{self.configuration.model.name} loses its adaptation when it is saved and loaded again. "
                "All that it learns from a support must be in its state_dict, and it must answer in eval "
                "mode."
            )

    def check_saved(self, weights: bytes, task: Task) -> None:
        """Refuses a model whose answers rest on more than these weights."""

    def check_on(self, task: Task, device: str) -> None:
        from ..randomness import own_randomness

        if not (self.by_epochs and self.configuration.trained_codes):
            return
        task = few_windows(task)
        with own_randomness(), computing_on(device):
            result, _ = self.trial(task, device=device)
            self.load(result.weights, task.classes, device).answer(task.values, task.train.starts[:3])

    def knows_untaught(self, task: Task) -> bool:
        from torch.optim.optimizer import register_optimizer_step_pre_hook

        from ..randomness import own_randomness

        asked = few_windows(task, _MOST_ASKED).train
        task = few_windows(task)
        # Wrong labels would soon wipe out what the first weights know.
        still = replace(self.configuration, train=replace(self.configuration.train, lr=_BARELY))
        trainer = type(self)(still)
        misled = replace(
            task,
            configuration=still,
            train=_mislabelled(task, task.train),
            stopping=_mislabelled(task, task.stopping),
        )

        def skill(weights: bytes | None) -> float:
            answers = trainer.load(weights, task.classes).probabilities(task.values, task.train.starts)
            return _skill(answers, task.train)

        def finds_truth(seed: int) -> bool:
            versions = trainer.before_and_after_support(misled, trainer.trial(misled, seed)[0].weights)
            return any(skill(weights) > _KNOWS for weights in versions)

        def leans_to_truth(seed: int) -> bool:
            """Where no learning rate holds it back, what it learns anew may outvote what it has loaded."""
            weights = trainer.trial(with_mixed_labels(misled, seed), seed)[0].weights
            answers = trainer.load(weights, task.classes).answer(task.values, asked.starts).probabilities
            return answers is not None and _slope(answers, asked) > _LEANS

        with own_randomness(), register_optimizer_step_pre_hook(_hold_back):
            return all(map(finds_truth, range(_LUCKY_STARTS))) or all(map(leans_to_truth, range(_DEALS)))

    def breach(
        self, weights: bytes, classes: int, values: FloatArray, starts: IntArray, device: str = "cpu"
    ) -> str | None:
        from .contract import breach_in_answers

        if self.configuration.model.code is None:  # the tests hold the built-in models to the contract
            return None
        return breach_in_answers(lambda: self.load_unseeded(weights, classes, device), values, starts)

    def load_unseeded(self, weights: bytes, classes: int, device: str) -> Predictor:
        """The predictor, without any seed that this trainer gave it for the draws in its answers."""
        return self.load(weights, classes, device)

    def _scored(self, task: Task, result: Result, device: str) -> Result:
        began = time.perf_counter()
        predictor = self.load(result.weights, task.classes, device)
        predictions = {
            name: predictor.answer(task.values, starts).kept(task.keep_probabilities)
            for name, starts in task.scored.items()
        }
        result = replace(result, predictions=predictions)
        if result.weights is not None:
            probed = tuple(predictor.probed(*task.probe) for _ in range(2)) if task.probe else ()
            held_out = next(iter(task.scored.values()), task.train.starts)
            breach = self.breach(result.weights, task.classes, task.values, held_out, device)
            result = replace(result, probed=probed, breach=breach)
        return replace(result, seconds={**result.seconds, "score": time.perf_counter() - began})


def few_windows(task: Task, most: int = 120) -> Task:
    """The task with some windows of each class, from all over the recordings."""
    per_class = max(20, most // task.classes)

    def thinned(windows: Windows) -> Windows:
        by_class = (np.flatnonzero(windows.labels == code) for code in range(task.classes))
        return windows[np.sort(np.concatenate([rows[:: len(rows) // per_class + 1] for rows in by_class]))]

    return replace(task, train=thinned(task.train), stopping=thinned(task.stopping))


def with_mixed_labels(task: Task, seed: int = 0) -> Task:
    """The task with its labels dealt out at random, so that there is nothing to learn from it."""
    generator = np.random.default_rng(seed)
    train, stopping = (
        replace(windows[generator.permutation(len(windows))], starts=windows.starts)
        for windows in (task.train, task.stopping)
    )
    return replace(task, train=train, stopping=stopping)


def _hold_back(optimiser: Any, *_: object) -> None:
    """Before each step, for the optimisers that a model makes itself."""
    for group in optimiser.param_groups:
        group["lr"] = _BARELY


def _mislabelled(task: Task, windows: Windows) -> Windows:
    """Each window with the label or the target that lies furthest from its own, in their sorted order."""
    order = np.argsort(task.lessons(windows), kind="stable")
    return replace(windows[np.roll(order, len(order) // 2)], starts=windows.starts[order])


def _skill(answers: FloatArray, truth: Windows) -> float:
    """0 for guessing, and 1 for finding each label, or the order of the targets."""
    if truth.targets is not None:
        return float(pd.Series(answers[:, 0]).rank().corr(pd.Series(truth.targets).rank()))
    predicted = answers.argmax(axis=1)
    recalls = [np.mean(predicted[truth.labels == label] == label) for label in np.unique(truth.labels)]
    chance = 1 / max(2, len(recalls))
    return (float(np.mean(recalls)) - chance) / (1 - chance)


def _slope(answers: FloatArray, windows: Windows) -> float:
    """Of the answers on the truth: 0 where they know nothing of it, and 1 where they are right and sure."""
    truth = np.eye(answers.shape[1])[windows.labels] if windows.targets is None else windows.targets[:, None]
    truth = truth - truth.mean(axis=0)
    return float((answers * truth).sum() / (np.square(truth).sum() or 1))


@cached(TTLCache(1, ttl=10))  # a collection takes a fifth of a second
def _free_old_imports() -> None:
    """A module is a cycle of references, so a backbone that it holds would stay long after its training."""
    gc.collect()
