"""The contract of every model, without which its score says nothing about its use.

1. It gives probabilities.
2. A window's answer depends on no other window: neither on those in its call, their order or their number,
   nor on those of an earlier call.
3. A training inherits nothing from another, and a feature function nothing from another recording.

Each is tried by asking the same in two ways. A model may draw random numbers: only a difference that stands
out of its own scatter, round after round, is a breach.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from ..arrays import FloatArray, IntArray
from ..configuration import Configuration
from ..data.signals import Sequences, with_features
from ..patching import replaced
from ..predictor import Predictor
from ..randomness import own_randomness, seed_everything, seeding_ignored
from ..task import Task

Asking = Callable[[int], FloatArray]  # from a seed to the answers on some windows

_CROWD = 1024  # windows: the largest call that a network or a recipe gets
_SPREAD = 16  # windows that are asked about, from all over the crowd
_DOUBTFUL = 8  # and those of which the model is least sure, since certainty hides a change
_MANY = 256  # windows that are asked about where the answers have no probabilities
_FLOOR = 1e-4  # is added to each probability before its logarithm is taken
# Differences between such logarithms that rounding can make.
_SAME_CALL = 0.005  # where both calls have the same shape
_OTHER_CALL = 0.1  # where a library may take another kernel
_SAME_TRAINING = 1e-4
_ROUGHNESS = {"float32": 1, "tf32": 2, "bfloat16": 5}
_FEWEST_CHANGED = 3  # windows. In one or two, rounding may have broken a tie
_PAIRS = 4  # to a round
_STANDS_OUT = 3  # the square of a mean difference over its variance, which is 1 for mere scatter

_DEPENDS = "{name}'s answer for a window depends on {cause}, so in use it would not answer as it was judged. "
_EVAL = (
    "Take no statistic over the first axis. In PyTorch, switch batch normalisation off with .eval() before "
    "predicting, and give recurrent and attention layers batch_first=True."
)
_BY_PLACE = "Index nothing by the first axis, which is the batch, and make no seeded generator in each call."
_STATELESS = "Let predicting change nothing in the model: keep no hidden state and fit nothing there."


def breach_in_answers(load: Callable[[], Predictor], values: FloatArray, starts: IntArray) -> str | None:
    """What a model breaks of points 1 and 2 on these windows, and how to mend it.

    `load` gives its predictor, each time one that has answered nothing yet.
    """
    if len(starts) < _FEWEST_CHANGED:
        return None
    with own_randomness():
        calls = _Calls(load, values, starts)
        name = calls.predictor.configuration.model.name
        roughness = _ROUGHNESS[calls.predictor.configuration.train.precision]
        if not _are_probabilities(calls.crowd_answers(0)):
            return f"{name} must give probabilities: none below 0, and a sum of 1 for each window."
        trials = [
            (calls.together, calls.among_others, _SAME_CALL, "the other windows in its call", _EVAL),
            (calls.after_first, calls.after_last, _SAME_CALL, "those of an earlier call", _STATELESS),
            (calls.together, calls.backwards, _OTHER_CALL, "its place in the call", _BY_PLACE),
            (calls.in_crowd, calls.alone, _OTHER_CALL, "the number of windows in its call", _EVAL),
        ]
        if np.isin(calls.crowd_answers(0), (0, 1)).all():  # only a changed answer shows, and few change
            trials.append((calls.many, calls.many_by_eights, _OTHER_CALL, "the rest of its call", _EVAL))
        for one_way, other_way, tolerance, cause, remedy in trials:
            if differ(one_way, other_way, roughness * tolerance):
                return _DEPENDS.format(name=name, cause=cause) + remedy
    return None


def breach_in_training(first: Predictor, trained: Callable[[Task], Predictor], task: Task) -> str | None:
    """Whether a training breaks point 3, and how to mend that.

    `trained` fits a model to a task, always with the same seed. `first` is what it gave for this task. The
    user's own files are imported afresh for each training, so what is left to find lies outside them.
    """
    others = task.train[np.roll(np.argsort(task.lessons(task.train)), len(task.train) // 2)]
    misleading = replace(task, train=replace(others, starts=task.train.starts))

    def answers(predictor: Predictor) -> FloatArray:
        return ask(predictor, task.values, task.train.starts, seed=0)

    def after(earlier: Task) -> Asking:
        def train_both(_: int) -> FloatArray:
            trained(earlier)
            return answers(trained(task))

        return train_both

    at_first = answers(first)
    if not _changed(_logarithms(after(misleading)(0)) - _logarithms(at_first), _SAME_TRAINING):
        return None
    if not differ(after(task), after(misleading), _SAME_TRAINING, rounds=4):
        return None
    return (
        f"A training of {first.configuration.model.name} depends on the training before it, so it would "
        "learn from the data that judge it. Something outlives it, such as an object that an installed "
        "library keeps, or a file. Make that anew for each model, or take a copy.deepcopy of it."
    )


def breach_in_features(configuration: Configuration, raw: Sequences) -> str | None:
    """Whether the user's feature function breaks point 3 on these sequences, and how to mend that."""
    first = raw.values[raw.bounds[0] : raw.bounds[1]]
    last = raw.values[raw.bounds[-2] : raw.bounds[-1]]
    values = np.concatenate([first, last])
    both = replace(raw, values=values, bounds=np.array([0, len(first), len(values)]))
    other = replace(both, values=np.concatenate([np.resize(last, first.shape), last]))

    def of_last(sequences: Sequences) -> FloatArray:
        seed_everything(0, 0)
        return with_features(sequences, configuration.afresh().features).values[len(first) :]

    with own_randomness():
        expected = of_last(both)
        if np.allclose(of_last(other), expected) or not np.allclose(of_last(both), expected):
            return None  # in the second case it draws from a generator of its own
    return (
        f"What {configuration.features.name} gives for a recording depends on the recordings before it, so "
        "held-out data could reach the training. Let it keep nothing from one call to the next."
    )


def answer_alike(first: Predictor, second: Predictor, values: FloatArray, starts: IntArray) -> bool:
    """Whether two predictors give the same answers, or draw theirs alike if the first one draws."""

    def asking(predictor: Predictor) -> Asking:
        return lambda seed: ask(predictor, values, starts, seed)

    tolerance = _SAME_CALL * _ROUGHNESS[first.configuration.train.precision]
    expected = asking(first)(0)
    if np.array_equal(expected, asking(first)(1)):
        return not _changed(_logarithms(asking(second)(0)) - _logarithms(expected), tolerance)
    return not differ(asking(first), asking(second), tolerance)


def ask(predictor: Predictor, values: FloatArray, starts: IntArray, seed: int) -> FloatArray:
    """The probabilities of one call, before which the global generators are given this seed."""
    seed_everything(seed, 0)
    return predictor.probabilities(values, starts)


def differ(one_way: Asking, other_way: Asking, tolerance: float, rounds: int = 8) -> bool:
    """Whether two ways of asking get other answers, beyond rounding and beyond the model's own scatter.

    A model that draws nothing, and answers alike, is asked once in each way. Scatter stands out in a round
    less than one time in five, so it lasts through eight about once in a million.
    """

    def gap(seed: int) -> FloatArray:
        return _logarithms(one_way(seed)) - _logarithms(other_way(seed))

    if not _changed(gap(0), tolerance):
        return False
    for seeds in np.arange(1, 1 + rounds * _PAIRS).reshape(rounds, _PAIRS).tolist():
        gaps = np.stack([gap(seed) for seed in seeds])
        mean = gaps.mean(axis=0)
        variance_of_mean = gaps.var(axis=0, ddof=1).sum() / _PAIRS
        if not _changed(mean, tolerance) or np.square(mean).sum() <= _STANDS_OUT * variance_of_mean:
            return False
    return True


class _Calls:
    """The ways to ask about the same few windows. Each takes a seed, and gives their probabilities."""

    def __init__(self, load: Callable[[], Predictor], values: FloatArray, starts: IntArray) -> None:
        self.predictor = load()
        self.load = load
        self.values = values
        crowd = starts[_evenly(len(starts), _CROWD)]
        self.crowd = crowd
        self.rows_of_many = _evenly(len(crowd), _MANY)
        self.crowd_answers = cache(lambda seed: self._ask(crowd, seed))
        doubtful = np.argsort(self.crowd_answers(0).max(axis=1), kind="stable")[:_DOUBTFUL]
        self.rows = np.union1d(_evenly(len(crowd), _SPREAD), doubtful)
        self.few = crowd[self.rows]
        self.singled_out = _evenly(len(self.few), _DOUBTFUL)

    def together(self, seed: int) -> FloatArray:
        return self._ask(self.few, seed)

    def among_others(self, seed: int) -> FloatArray:
        """Each keeps its place, and so its random numbers, while every second window is another."""
        even = np.arange(len(self.few)) % 2 == 0
        of_even = self._ask(np.where(even, self.few, self.few[0]), seed)
        of_odd = self._ask(np.where(even, self.few[-1], self.few), seed)
        return np.where(even[:, None], of_even, of_odd)

    def after_first(self, seed: int) -> FloatArray:
        return self._after(self.few[0], seed)

    def after_last(self, seed: int) -> FloatArray:
        return self._after(self.few[-1], seed)

    def backwards(self, seed: int) -> FloatArray:
        return self._ask(self.few[::-1], seed)[::-1]

    def in_crowd(self, seed: int) -> FloatArray:
        return self.crowd_answers(seed)[self.rows[self.singled_out]]

    def alone(self, seed: int) -> FloatArray:
        return np.concatenate([self._ask(self.few[[row]], seed) for row in self.singled_out])

    def many(self, seed: int) -> FloatArray:
        return self.crowd_answers(seed)[self.rows_of_many]

    def many_by_eights(self, seed: int) -> FloatArray:
        starts = self.crowd[self.rows_of_many]
        return np.concatenate([self._ask(starts[at : at + 8], seed + at) for at in range(0, len(starts), 8)])

    def _after(self, start: int, seed: int) -> FloatArray:
        predictor = self.load()
        _ask_unseeded(predictor, self.values, np.full_like(self.few, start), seed)
        return _ask_unseeded(predictor, self.values, self.few, seed)

    def _ask(self, starts: IntArray, seed: int) -> FloatArray:
        return _ask_unseeded(self.predictor, self.values, starts, seed)


def _ask_unseeded(predictor: Predictor, values: FloatArray, starts: IntArray, seed: int) -> FloatArray:
    """A model that seeds itself in each call draws the same at each place. That would look like a breach."""
    make_generator = np.random.default_rng

    def following_ours(*_: object, **__: object) -> np.random.Generator:
        return make_generator(np.random.randint(2**31))

    seed_everything(seed, 0)
    with seeding_ignored(), replaced(np.random, "default_rng", following_ours):
        return predictor.probabilities(values, starts)


def _evenly(size: int, most: int) -> IntArray:
    return np.linspace(0, size - 1, min(size, most)).round().astype(np.int64)


def _logarithms(probabilities: FloatArray) -> FloatArray:
    return np.log(probabilities.astype(np.float64).clip(0) + _FLOOR)


def _changed(gaps: FloatArray, tolerance: float) -> bool:
    return bool((np.abs(gaps).max(axis=1) > tolerance).sum() >= _FEWEST_CHANGED)


def _are_probabilities(answers: FloatArray) -> bool:
    answered = answers[answers.any(axis=1)]
    return bool((answered >= -1e-6).all() and np.allclose(answered.sum(axis=1), 1, atol=0.02))
