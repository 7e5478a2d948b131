"""Labels that can be read from something that is no signal. docs/leaks.md has the method."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...arrays import BoolArray, FloatArray, IntArray, rows_by_key
from ...errors import listed
from ..signals import Samples
from ..splits import Fold
from ..table import Concern
from .layout import in_order, once, people_of, time_steps

_NOT_A_SENSOR = re.compile(
    r"(.+_)?(pos|position|coords?|lat|latitude|lon|lng|longitude|easting|northing)(_?[xyz]|_\w+)?"
    r"|(.+_)?(id|idx|index|label|class|target)"
    r"|(floor|building|room|space|zone|segment|trial|session|run|rep|repetition|set|fold|split|exercise)"
    r"(_?(id|no|nr|num|number))?|userid|phoneid|relativeposition"
)
_MAY_BE_SENSED = re.compile(r".+_(pos|position|coords?)(_?[xyz]|_\w+)?|(.+_)?index")  # a joint; a finger
_SKILL = {"counter": 0.15, "steady": 0.3, "named": 0.3, "code": 0.35}  # 0 is chance, 1 finds every label
_SINGLED_OUT = 0.8  # precision and recall for one class
_LUCK = 0.005
_SHORTEST_RUN = 10  # samples
_MOST_PEOPLE = 200
_OTHER_RATE = 1.1


class GiveAway(NamedTuple):
    """Why a channel tells the label, and whether it is certainly no signal."""

    reason: str
    blocks: bool


def is_bookkeeping(name: str) -> bool:
    """Whether a column's name is that of a position or a counter."""
    return bool(_NOT_A_SENSOR.fullmatch(name))


def cue_concerns(samples: Samples, timed: bool) -> Iterator[Concern]:
    """Channels that give the label away; and, where windows are `timed`, rates that do."""
    found = give_aways(samples) if samples.channels else {}  # an index has none
    for name, (reason, blocks) in found.items():
        if blocks:
            yield Concern(
                "label_in_channel",
                f"The channel {name} gives the label away: {reason}. Remove it from data.channels, unless a "
                "sensor measures it where the model will be used.",
            )
    if telling := [name for name, one in found.items() if not one.blocks]:
        others = f" The same goes for {listed(telling[1:])}." * (len(telling) > 1)
        yield Concern(
            "telling_channel",
            f"The channel {telling[0]} alone says much about the label: {found[telling[0]].reason}.{others} "
            "That is fine for what a sensor measures.",
        )
    if timed:
        yield from _rate_by_class(samples)


def device_by_class(samples: Samples, fold: Fold) -> Iterator[Concern]:
    """Where the training devices fall into sets that share no class, the device tells the class."""
    if "device" not in samples.recordings:
        return
    devices = samples.recordings["device"].to_numpy()
    has = pd.DataFrame(samples.class_counts[fold.training] > 0).groupby(devices[fold.training]).any()
    sets = np.unique(np.asarray(has), axis=0)
    sets = sets[sets.any(axis=1)]
    if len(sets) > 1 and sets.sum(axis=0).max() == 1 and set(devices[fold.scored]) & set(has.index):
        yield Concern(
            "device_by_class",
            "Each device recorded classes of its own, and the held-out side has the same devices, so a model "
            "can read the label from the device. Record every class with each device, or hold out devices.",
        )


def give_aways(samples: Samples) -> dict[str, GiveAway]:
    """The channels from which the label can be read, in all the data or in one person's."""
    runs, (axis, people) = _Runs.of(samples), people_of(samples)
    labelled = np.flatnonzero(runs.label >= 0)
    if not (everyone := _Part.of(samples, runs, labelled, people, 50_000)):
        return {}
    found = {name: one for n, name in enumerate(samples.channels) if (one := everyone.judge(name, n))}
    each = rows_by_key(people[runs.recording[labelled]]) if axis == "subject" else []
    for own in each[:: len(each) // _MOST_PEOPLE + 1]:
        if part := _Part.of(samples, runs, labelled[own], np.arange(len(people)), 2_000, len(each)):
            person = samples.recordings[axis].iloc[runs.recording[labelled[own[0]]]]
            for n in np.flatnonzero(part.counts | part.steady | part.few).tolist():
                name = samples.channels[n]
                if not (name in found and found[name].blocks) and (one := part.judge(name, n)) and one.blocks:
                    found[name] = GiveAway(f"for subject {person}, {one.reason}", True)
    return found


@dataclass(frozen=True)
class _Runs:
    """Stretches of one label within one recording, in the order of time."""

    start: IntArray
    size: IntArray
    label: IntArray
    recording: IntArray
    rises: IntArray  # [runs, channels], the step into the run included unless it begins a recording
    falls: IntArray

    @staticmethod
    @once
    def of(samples: Samples) -> "_Runs":
        order = in_order(samples)
        labels = samples.labels[order]
        begins = np.diff(labels, prepend=-2) != 0
        begins[samples.bounds[:-1]] = True
        start, values = np.flatnonzero(begins), samples.values[order]

        def counted(compare: np.ufunc) -> IntArray:
            steps = np.zeros(values.shape, dtype=bool)
            compare(values[1:], values[:-1], out=steps[1:])
            steps[samples.bounds[:-1]] = False
            return np.add.reduceat(steps, start, dtype=np.int32)

        recording = np.searchsorted(samples.bounds, start, side="right") - 1
        size = np.diff(start, append=len(labels))
        return _Runs(start, size, labels[start], recording, counted(np.greater), counted(np.less))


@dataclass(frozen=True)
class _Part:
    """A sample of some runs' rows, as many of each class, and what kind each channel is of there."""

    values: FloatArray  # [n, channels]
    labels: IntArray  # 0 up to `classes`
    classes: list[str]
    owner: IntArray  # of each row: what must not vouch for itself
    runs: int
    tries: int  # parts like this one are looked at, and luck may strike in any
    counts: BoolArray  # [channels]: it only goes one way
    steady: BoolArray  # it hardly changes while the label stays
    few: BoolArray  # it has few values

    @classmethod
    def of(
        cls, samples: Samples, runs: _Runs, chosen: IntArray, owners: IntArray, most: int, tries: int = 1
    ) -> "_Part | None":
        """None where there is too little to tell by."""
        codes, label = np.unique(runs.label[chosen], return_inverse=True)
        size = runs.size[chosen]
        if len(codes) < 2 or size.sum() < 40:
            return None
        most = int(np.clip(2_000_000 // len(samples.channels), 2_000, most))
        totals, random, picked = np.bincount(label, size).astype(np.int64), np.random.default_rng(0), []
        for own, total in zip(rows_by_key(label), totals, strict=True):
            places = random.choice(total, min(total, max(20, most // len(codes))), replace=False)
            ends = np.cumsum(size[own])
            run = np.searchsorted(ends, places, side="right")
            picked.append(
                np.stack([own[run], runs.start[chosen[own[run]]] + places - (ends - size[own])[run]])
            )
        run, rows = random.permutation(np.concatenate(picked, axis=1), axis=1)
        order = in_order(samples)
        values = samples.values[rows if isinstance(order, slice) else order[rows]]

        rises, falls = runs.rises[chosen], runs.falls[chosen]
        changes, against = (rises + falls).sum(axis=0), np.minimum(rises.sum(axis=0), falls.sum(axis=0))
        ranked = np.sort(values, axis=0)
        distinct = (ranked[1:] > ranked[:-1]).sum(axis=0) + 1
        # Rows may have been shuffled since they were numbered.
        numbered = (distinct == len(values)) & (values == values.round()).all(axis=0) & (len(values) >= 100)
        numbered &= ranked[-1] - ranked[0] < 2 * len(samples)
        still = (rises + falls <= 1) & (size >= _SHORTEST_RUN)[:, None]
        calm = np.asarray(pd.DataFrame(still * size[:, None]).groupby(label).sum(), float) / totals[:, None]
        return cls(
            values,
            label[run],
            [samples.classes[code] for code in codes],
            owners[runs.recording[chosen[run]]],
            len(chosen),
            tries,
            counts=numbered | ((changes >= 20) & (against <= 0.05 * changes)),
            steady=(calm >= 0.75).all(axis=0) & (distinct > 1),
            few=(distinct > 1) & (distinct <= 2 * len(codes) + 8),
        )

    def judge(self, name: str, channel: int) -> GiveAway | None:
        known = ~np.isnan(self.values[:, channel])
        values, labels, classes = self.values[known, channel], self.labels[known], len(self.classes)
        distinct = np.unique(values)
        if len(values) < 40 or len(distinct) < 2:
            return None
        halves = np.arange(len(values)) % 2
        found = _Reading.of(values, labels, classes, halves)
        if self.counts[channel] and found.skill >= _SKILL["counter"] and found.luck(len(values)) < 1e-6:
            return GiveAway(f"it runs one way like a counter or a clock, and {found.finds}", True)
        is_code = self.few[channel] and _is_code(values, labels, distinct, classes)
        if is_code and (told := self._told(found, _SKILL["code"])):
            return GiveAway(f"it is a code of {len(distinct)} values, and {told}", True)
        if self.steady[channel]:
            # Any constant tells its own recording's label. So it must tell that of others.
            across = _Reading.of(values, labels, classes, self.owner[known])
            if told := self._told(across, _SKILL["steady"]):
                return GiveAway(f"it stays the same while the label does, and {told}", True)
        if is_bookkeeping(name) and found.skill > 0.05:
            blocks = found.skill >= _SKILL["named"] and not _MAY_BE_SENSED.fullmatch(name)
            return GiveAway(f"it is named like a position or a counter, and {found.finds}", blocks)
        # One honest sensor often parts two classes, such as rest and running, but seldom more.
        return GiveAway(found.finds, False) if found.skill > 0.99 and classes > 2 else None

    def _told(self, found: "_Reading", least: float) -> str | None:
        """The rows of one run tell no more than one of them does."""
        perfect = found.skill > 0.99 and self.tries == 1
        if perfect or (found.skill >= least and found.luck(self.runs) * self.tries < _LUCK):
            return found.finds
        best = int(np.minimum(found.precision, found.recall).argmax())
        precision, recall = found.precision[best], found.recall[best]
        if (
            min(precision, recall) >= _SINGLED_OUT
            and self.tries == 1
            and self.runs >= 4 * len(self.classes) > 8
        ):
            return (
                f'it finds {recall:.0%} of the class "{self.classes[best]}", with a precision of '
                f"{precision:.0%}"
            )
        return None


@dataclass(frozen=True)
class _Reading:
    """How well each class is found by answering the commonest class in each range of values."""

    recall: FloatArray
    precision: FloatArray  # as if all classes were as common

    @classmethod
    def of(cls, values: FloatArray, labels: IntArray, classes: int, owner: IntArray) -> "_Reading":
        """The rows of each owner are answered by what the others show."""
        fold = pd.factorize(owner)[0] % 10
        bins = max(2 * classes, min(256, len(values) // 20))
        right, given = np.zeros(classes), np.zeros(classes + 1)
        sizes = np.maximum(1, np.bincount(labels, minlength=classes))
        for held in (fold == n for n in range(fold.max() + 1)):
            if held.all():
                break
            learnt, taught = values[~held], labels[~held]
            edges = np.unique(learnt)
            edges = edges if len(edges) <= bins else np.unique(np.sort(learnt)[:: len(learnt) // bins])
            edges = (edges[1:].astype(np.float64) + edges[:-1]) / 2
            pairs, counts = np.unique(np.searchsorted(edges, learnt) * classes + taught, return_counts=True)
            rising = pairs[np.argsort(counts / np.bincount(taught)[pairs % classes], kind="stable")]
            answer = np.full(len(edges) + 1, classes)
            answer[rising // classes] = rising % classes
            answers, truth = answer[np.searchsorted(edges, values[held])], labels[held]
            right += np.bincount(truth, (answers == truth) / sizes[truth], classes)
            given += np.bincount(answers, 1 / sizes[truth], classes + 1)
        return cls(right, right / np.maximum(given[:-1], 1e-9))

    @property
    def skill(self) -> float:
        chance = 1 / len(self.recall)
        return float((self.recall.mean() - chance) / (1 - chance))

    @property
    def finds(self) -> str:
        right, chance = self.recall.mean(), 1 / len(self.recall)
        return f"it gets {right:.0%} of the labels right, against {chance:.0%} by chance"

    def luck(self, trials: int) -> float:
        """The chance to do as well by guessing this many times."""
        from scipy.special import bdtrc

        return float(bdtrc(round(self.recall.mean() * trials) - 1, trials, 1 / len(self.recall)))


def _is_code(values: FloatArray, labels: IntArray, distinct: FloatArray, classes: int) -> bool:
    """Each class has its value. A coarse sensor strays to the values beside that, and a code to any."""
    place = np.searchsorted(distinct, values)
    counts = np.bincount(labels * len(distinct) + place, minlength=classes * len(distinct))
    usual = counts.reshape(classes, -1).argmax(axis=1)
    strays = place != usual[labels]
    beside = (np.abs(place - usual[labels]) == 1).sum()
    return bool(strays.mean() <= 0.5 and (len(distinct) <= classes + 1 or beside < 0.75 * strays.sum()))


def _rate_by_class(samples: Samples) -> Iterator[Concern]:
    """Devices may differ in their rates, if each records every class alike."""
    runs, steps = _Runs.of(samples), time_steps(samples)
    counts = np.add.reduceat(~np.isnan(steps), runs.start, dtype=np.int64)
    seconds = np.add.reduceat(np.nan_to_num(steps), runs.start, dtype=np.float64)
    usable = (runs.label >= 0) & (counts >= _SHORTEST_RUN) & (seconds > 0)
    rates, labels = counts[usable] / seconds[usable], runs.label[usable]
    parts = {"": np.ones(len(rates), dtype=bool)}
    for axis in ("device", "subject"):
        if len(groups := samples.groups(axis)) > 1:
            of_run = pd.Index(groups).get_indexer(samples.recordings[axis].tolist())[runs.recording[usable]]
            parts |= {f" on {axis} {group}": of_run == n for n, group in enumerate(groups[:_MOST_PEOPLE])}
    for where, part in parts.items():
        by_class = {
            samples.classes[labels[part][own[0]]]: rates[part][own] for own in rows_by_key(labels[part])
        }
        usual = {name: float(np.median(own)) for name, own in by_class.items()}
        ranked = sorted(usual, key=usual.__getitem__)
        if len(ranked) > 1 and _slower(by_class[ranked[0]], by_class[ranked[-1]], len(parts) if where else 1):
            each = listed((f"{name} {usual[name]:.3g} Hz" for name in (ranked[0], *ranked[:0:-1])), most=6)
            yield Concern(
                "rate_by_class",
                f"The sampling rate differs by class{where}: {each}. A model can read the label from it, "
                "even after resampling by data.rate. Record every class at one rate.",
            )
            return


def _slower(slow: FloatArray, fast: FloatArray, tries: int) -> bool:
    """Whether most runs of one class are clearly slower than most of another, and not by luck."""
    ahead = np.searchsorted(np.sort(slow) * _OTHER_RATE, fast).mean() / len(slow)
    behind = np.searchsorted(np.sort(fast) * _OTHER_RATE, slow).mean() / len(fast)
    error = np.sqrt((len(slow) + len(fast) + 1) / (3 * len(slow) * len(fast)))  # of a rank test
    if tries == 1:
        return bool(ahead == 1 or ahead - behind > max(0.5, 3 * error))
    return bool(ahead - behind > max(0.5, 4 * error))
