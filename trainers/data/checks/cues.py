"""Labels that can be read from a channel that is no signal. docs/methods/leaks.md has the method."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...arrays import BoolArray, FloatArray, IntArray, rows_by_key
from ...errors import listed
from ..remembering import remembered
from ..signals import Samples, Sequences
from ..table import Concern
from .encodings import means_of_truth
from .layout import (
    MOST_PEOPLE,
    SHORTEST_RUN,
    batches,
    in_order,
    label_runs,
    once,
    owners_of,
    people_of,
    starts_in,
)
from .preparing import prepared_by_class
from .rates import rate_by_class
from .targets import blank_targets, copies_of_target, in_classes

_NOT_A_SENSOR = re.compile(
    r"(.+_)?(pos|position|coords?|lat|latitude|lon|lng|longitude|easting|northing)(_?[xyz]|_\w+)?"
    r"|(.+_)?(id|idx|index|label|class|target)"
    r"|(floor|building|room|space|zone|segment|trial|session|run|rep|repetition|set|fold|split|exercise)"
    r"(_?(id|no|nr|num|number))?|userid|phoneid|relativeposition"
)
_MAY_BE_SENSED = re.compile(r".+_(pos|position|coords?)(_?[xyz]|_\w+)?|(.+_)?index")  # a joint; a finger
# The skill that each kind of channel needs. 0 is chance, and 1 finds every label.
_SKILL = {"counter": 0.15, "setting": 0.3, "named": 0.3, "code": 0.35, "measured": 0.9, "personal code": 0.9}
_SINGLED_OUT = 0.8  # precision and recall for one class
_LUCK = 0.005
_FEWEST_ROWS = 40
_SPARSE = 0.25  # of the samples differ from the one before
_PULSE = 2.2  # changes in an example: up and down, and a few more
_MOST_TRIGGERS = 32  # more channels that mostly rest are sensors, as access points are
_MANY_RUNS = 50  # of one person are examples, such as heartbeats, and no takes
_MANY_VALUES = 10  # of one person are measured, and no setting


class GiveAway(NamedTuple):
    """Why a channel tells the label, and whether it is certainly no signal."""

    reason: str
    blocks: bool


def is_bookkeeping(name: str) -> bool:
    """Whether a column's name is that of a position or a counter."""
    return bool(_NOT_A_SENSOR.fullmatch(name))


@remembered("Looking for channels that give the label away")
def cue_concerns(samples: Samples, timed: bool) -> list[Concern]:
    """Channels that give the label away; and, where windows are `timed`, rates that do."""
    return list(_cue_concerns(samples, timed))


def _cue_concerns(samples: Samples, timed: bool) -> Iterator[Concern]:
    by_channel = {concern.case: concern for concern in (*copies_of_target(samples), *means_of_truth(samples))}
    close = list(by_channel.values())
    yield from close
    yield from blank_targets(samples)
    yield from prepared_by_class(samples)
    copies = {concern.case for concern in close if concern.code == "label_in_channel"}
    samples = in_classes(samples)
    found = give_aways(samples, timed) if samples.channels else {}  # an index has none
    found = {name: give_away for name, give_away in found.items() if name not in copies}
    for name, (reason, blocks) in found.items():
        if blocks:
            yield Concern(
                "label_in_channel",
                f"The channel {name} gives the label away: {reason}. Remove it from the channels, unless a "
                "sensor measures it where the model will be used.",
                name,
            )
    if telling := [name for name, give_away in found.items() if not give_away.blocks]:
        text = f"The channel {telling[0]} alone says much about the label: {found[telling[0]].reason}."
        if len(telling) > 1:
            text += f" The same goes for {listed(telling[1:])}."
        yield Concern("telling_channel", f"{text} That is fine for what a sensor measures.")
    if timed:
        yield from rate_by_class(samples)


def give_aways(samples: Samples, timed: bool = True) -> dict[str, GiveAway]:
    """The channels from which the label can be read, in all the data or in some people's. Pulses count
    only where the rows are `timed`, and are no examples by themselves."""
    everyone = _everyone(samples)
    if everyone is None:
        return {}
    found = {}
    for column, name in enumerate(samples.channels):
        if give_away := everyone.channel(column).judge(name):
            found[name] = give_away
    for name, reason in (*_for_some_people(samples), *(_triggers(samples) if timed else ())):
        if name not in found or not found[name].blocks:
            found[name] = GiveAway(reason, blocks=True)
    return found


def counting_features(samples: Samples, sequences: Sequences) -> Iterator[Concern]:
    """Features that run on like a clock, as an integral of gravity does, where that tells the label."""
    made = replace(
        samples,
        channels=sequences.channels,
        values=sequences.values,
        time=None,
        labels=sequences.labels,
        targets=sequences.targets,
        recordings=samples.recordings.iloc[sequences.recording].reset_index(drop=True),
        bounds=sequences.bounds,
        events=None,
        cuts=None,
    )
    everyone = _everyone(in_classes(made))
    if everyone is None:
        return
    for column in np.flatnonzero(everyone.one_way).tolist():
        name = made.channels[column]
        if reason := everyone.channel(column).as_counter():
            yield Concern(
                "label_in_channel",
                f"The feature {name} gives the label away: {reason}. A model would learn when each class "
                "was recorded. Make it from a few seconds of signal, or leave it out.",
                name,
            )


def example_measures(samples: Samples) -> list[str]:
    """The channels that measure each of a person's many examples once, as the time between two heartbeats."""
    everyone = _everyone(samples)
    if everyone is None or everyone.owner is None or everyone.runs_each < _MANY_RUNS:
        return []
    distinct = pd.DataFrame(everyone.values).groupby(everyone.owner).nunique().median().to_numpy()
    return list(compress(samples.channels, everyone.steady & (distinct >= _MANY_VALUES)))


def _labelled_runs(samples: Samples) -> IntArray:
    return np.flatnonzero(label_runs(samples).label >= 0)


def _everyone(samples: Samples) -> "_Part | None":
    return _Part.of(samples, _labelled_runs(samples), np.arange(len(samples.channels)), 50_000)


def _for_some_people(samples: Samples) -> Iterator[tuple[str, str]]:
    """The name of each channel that is a cue for some people, if not in all the data, and the reason."""
    axis, people = people_of(samples)
    if axis != "subject":
        return
    recording = label_runs(samples).recording
    labelled = _labelled_runs(samples)
    each = rows_by_key(people[recording[labelled]])
    examined = [labelled[own] for own in each[:: len(each) // MOST_PEOPLE + 1]]
    suspects: dict[int, dict[str, IntArray]] = defaultdict(dict)  # by channel and person: their runs
    two_valued: dict[int, list[str]] = defaultdict(list)  # by channel: the reason of each person
    for runs in examined:
        part = _Part.of(samples, runs, np.arange(len(samples.channels)), 2_000, len(each))
        if part is None:
            continue
        person = samples.recordings[axis].iloc[recording[runs[0]]]
        for column in np.flatnonzero(part.one_way | part.steady | part.few).tolist():
            suspects[column][person] = runs
            if part.few[column] and (reason := part.channel(column).as_personal_code()):
                if len(part.classes) > 2:
                    yield samples.channels[column], f"for subject {person}, {reason}"
                else:
                    two_valued[column].append(reason)
    # Two values part two classes by chance, as a constant of one person's two sessions may.
    for column, reasons in two_valued.items():
        if len(reasons) > max(2, 0.8 * len(examined)):
            yield samples.channels[column], f"for each of {len(reasons)} subjects, {reasons[0]}"
    for column, whose in suspects.items():
        if 1 < len(whose) < len(examined):
            name = samples.channels[column]
            runs = np.concatenate(list(whose.values()))
            part = _Part.of(samples, runs, np.array([column]), 10_000, 1 + len(suspects))
            give_away = part.channel(0).judge(name) if part else None
            if give_away and give_away.blocks:
                yield name, f"for subject {listed(whose, most=4)}, {give_away.reason}"


def _triggers(samples: Samples) -> Iterator[tuple[str, str]]:
    """Channels that rest but for one pulse in each example, whose height is a code of its label."""
    runs = label_runs(samples)
    examples = max(len(runs.start), len(samples.events or samples.cuts or ()))
    rises, falls = _steps(samples)
    changes = rises + falls
    pulsing = (changes >= 2).mean(axis=0)
    in_all = changes.sum(axis=0)
    # Arrays do not say where their examples end. A sensor that pulses all through some classes is no trigger.
    is_rare = (in_all <= _PULSE * examples) & (pulsing >= 0.2) & (len(samples) >= 2 * _PULSE * examples)
    is_sparse = in_all <= _SPARSE * len(samples)
    is_rare &= np.count_nonzero(is_sparse & (in_all > 0)) <= _MOST_TRIGGERS
    is_in_every_run = is_sparse & (pulsing >= 0.95)
    columns = np.flatnonzero(is_rare | is_in_every_run)
    if not len(columns):
        return
    heights = []
    for batch in batches(samples):
        values = samples.values[batch.rows][:, columns]
        starts = starts_in(samples, batch, runs.start)
        heights.append(np.fmax.reduceat(values, starts) + np.fmin.reduceat(values, starts))
    of_runs = replace(
        samples,
        channels=tuple(samples.channels[column] for column in columns),
        values=np.concatenate(heights),
        time=None,
        rows=np.arange(len(runs.start)),
        labels=runs.label,
        bounds=np.searchsorted(runs.start, samples.bounds),
        events=None,
        cuts=None,
    )
    part = _everyone(of_runs)
    for column, name in enumerate(of_runs.channels):
        if part and (reason := part.channel(column).as_code()):
            yield name, f"it rests between pulses, like a trigger. By their height, {reason}"


@once
def _steps(samples: Samples) -> tuple[IntArray, IntArray]:
    """[runs, channels]: the rises and the falls, with the step into a run unless it begins a recording."""
    starts = label_runs(samples).start
    rises, falls = [], []
    for batch in batches(samples):
        values = samples.values[batch.rows]
        own = starts_in(samples, batch, starts)
        for compare, counts in ((np.greater, rises), (np.less, falls)):
            steps = np.zeros(values.shape, dtype=bool)
            compare(values[1:], values[:-1], out=steps[1:])
            steps[batch.bounds[:-1]] = False
            counts.append(np.add.reduceat(steps, own, dtype=np.int32))
    return np.concatenate(rises), np.concatenate(falls)


@dataclass(frozen=True)
class _Part:
    """A sample of some runs' rows, as many of each class, and what kind each channel is of there."""

    values: FloatArray  # [n, channels]
    labels: IntArray  # 0 up to `classes`
    classes: list[str]
    run: IntArray  # of each row
    owner: IntArray | None  # of each row: what must not vouch for itself. None where there are too few
    tries: int  # parts like this one are looked at, and luck may strike in any
    runs_each: float  # for each person
    row_number: BoolArray  # [channels]: each row has a whole number of its own
    one_way: BoolArray  # it only rises, or only falls
    steady: BoolArray  # it hardly changes while the label stays
    few: BoolArray  # it has few values

    @classmethod
    def of(
        cls, samples: Samples, chosen: IntArray, channels: IntArray, most: int, tries: int = 1
    ) -> "_Part | None":
        """Of the `chosen` runs. None where there is too little to tell by."""
        runs = label_runs(samples)
        codes, label = np.unique(runs.label[chosen], return_inverse=True)
        size = runs.size[chosen]
        if len(codes) < 2 or size.sum() < _FEWEST_ROWS:
            return None
        most = int(np.clip(2_000_000 // len(channels), 2_000, most))
        run, place = _drawn(label, size, max(20, most // len(codes)))
        rows = runs.start[chosen[run]] + place
        order = in_order(samples)
        values = samples.values[np.ix_(rows if isinstance(order, slice) else order[rows], channels)]

        rises, falls = (counts[np.ix_(chosen, channels)] for counts in _steps(samples))
        changes = (rises + falls).sum(axis=0)
        against = np.minimum(rises.sum(axis=0), falls.sum(axis=0))
        ranked = np.sort(values, axis=0)
        distinct = (ranked[1:] > ranked[:-1]).sum(axis=0) + 1
        # Rows may have been shuffled since they were numbered.
        row_number = (distinct == len(values)) & (values == values.round()).all(axis=0)
        row_number &= (len(values) >= 100) & (ranked[-1] - ranked[0] < 2 * len(samples))
        still = (rises + falls <= 1) & (size >= SHORTEST_RUN)[:, None]
        calm = np.asarray(pd.DataFrame(still * size[:, None]).groupby(label).sum(), float)
        owners = owners_of(samples, runs.recording[chosen], label)
        axis, people = people_of(samples)
        subjects = len(np.unique(people[runs.recording[chosen]])) if axis == "subject" else 1
        return cls(
            values,
            label[run],
            [samples.classes[code] for code in codes],
            run,
            None if owners is None else owners[run],
            tries,
            len(chosen) / subjects,
            row_number,
            one_way=(changes >= 20) & (against <= 0.05 * changes),
            steady=(calm >= 0.75 * np.bincount(label, size)[:, None]).all(axis=0) & (distinct > 1),
            few=(distinct > 1) & (distinct <= 2 * len(codes) + 8),
        )

    def channel(self, column: int) -> "_Channel":
        known = ~np.isnan(self.values[:, column])
        owner = None if self.owner is None else self.owner[known]
        return _Channel(self, column, self.values[known, column], self.labels[known], self.run[known], owner)


def _drawn(label: IntArray, size: IntArray, most: int) -> tuple[IntArray, IntArray]:
    """Up to `most` rows of each class in no order: the run of each, and its place in that."""
    random = np.random.default_rng(0)
    picked = []
    for runs in rows_by_key(label):
        ends = np.cumsum(size[runs])
        places = random.choice(ends[-1], min(ends[-1], most), replace=False)
        run = np.searchsorted(ends, places, side="right")
        picked.append(np.stack([runs[run], places - (ends - size[runs])[run]]))
    run, place = random.permutation(np.concatenate(picked, axis=1), axis=1)
    return run, place


@dataclass(frozen=True)
class _Channel:
    """One channel of a part, where it has a value."""

    part: _Part
    column: int
    values: FloatArray
    labels: IntArray
    run: IntArray
    owner: IntArray | None

    def judge(self, name: str) -> GiveAway | None:
        """A cue must hold for other people too, since any slow drift tells one person's labels."""
        if len(self.values) < _FEWEST_ROWS or np.ptp(self.values) == 0:
            return None
        within = self._within
        if reason := self.as_counter() or self.as_code() or self._as_constant():
            return GiveAway(reason, blocks=True)
        if is_bookkeeping(name) and within.skill > 0.05:
            blocks = within.skill >= _SKILL["named"] and not _MAY_BE_SENSED.fullmatch(name)
            return GiveAway(f"it is named like a position or a counter, and {within.finds}", blocks)
        if self.part.steady[self.column] and (told := self._told(_SKILL["setting"], self._trials())):
            return GiveAway(f"it stays the same while the label does, and {told}", blocks=False)
        # One honest sensor often parts two classes, such as rest and running, but seldom more.
        if within.skill > 0.99 and len(self.part.classes) > 2:
            return GiveAway(within.finds, blocks=False)
        return None

    def as_personal_code(self) -> str | None:
        """For one person's runs."""
        if len(self.values) < _FEWEST_ROWS or not self._is_code():
            return None
        reading = self._within
        if reading.skill < _SKILL["personal code"] or reading.luck(self._runs) * self.part.tries >= _LUCK:
            return None
        return f"it is a code of {len(np.unique(self.values))} values, and {reading.finds}"

    def as_counter(self) -> str | None:
        one_way = self.part.one_way[self.column]
        told = None
        if self.part.row_number[self.column] or (one_way and self.owner is None):
            within = self._within
            if within.skill >= _SKILL["counter"] and within.luck(len(self.values)) < 1e-6:
                told = within.finds
        elif one_way and self.owner is not None:
            trials = len(np.unique(self.owner * len(self.part.classes) + self.labels))
            told = self._told(_SKILL["counter"], trials)
        return told and f"it runs one way like a counter or a clock, and {told}"

    def as_code(self) -> str | None:
        if not (len(self.values) and self.part.few[self.column] and self._is_code()):
            return None
        told = self._told(_SKILL["code"], self._trials())
        return told and f"it is a code of {len(np.unique(self.values))} values, and {told}"

    def _as_constant(self) -> str | None:
        """A setting or a trial's number. But it may be a measure of the whole example."""
        if not self.part.steady[self.column] or self.owner is None:
            return None
        if self.part.few[self.column] or self._numbers_runs():
            told = self._told(_SKILL["setting"], self._trials())
        elif self.part.runs_each < _MANY_RUNS:
            told = self._told(_SKILL["measured"], self._trials(), singled_out=0.95)
        else:
            # The time between two heartbeats can part two kinds of beat without a miss, but not three.
            reading = self._read(self.owner)
            told = reading.finds if reading.skill > 0.99 and len(self.part.classes) > 2 else None
        return told and f"it stays the same while the label does, and {told}"

    def _told(self, least: float, trials: int, singled_out: float = _SINGLED_OUT) -> str | None:
        """How well it tells the labels of others, if that is at least this skill, or one class well."""
        reading = self._read(self.owner)
        classes, tries = self.part.classes, self.part.tries
        is_perfect = reading.skill > 0.99 and tries == 1
        if is_perfect or (reading.skill >= least and reading.luck(trials) * tries < _LUCK):
            return reading.finds
        best = int(np.minimum(reading.precision, reading.recall).argmax())
        precision, recall = reading.precision[best], reading.recall[best]
        if min(precision, recall) >= singled_out and tries == 1 and trials >= 4 * len(classes) > 8:
            return (
                f'it finds {recall:.0%} of the class "{classes[best]}", with a precision of {precision:.0%}'
            )
        return None

    def _read(self, owner: IntArray | None) -> "_Reading":
        """Without owners, each half of the rows is answered by the other."""
        halves = np.arange(len(self.values)) % 2
        return _Reading.of(
            self.values, self.labels, len(self.part.classes), halves if owner is None else owner
        )

    @cached_property
    def _within(self) -> "_Reading":
        return self._read(None)

    @property
    def _runs(self) -> int:
        return len(np.unique(self.run))

    def _trials(self) -> int:
        """The rows of one run tell no more than one of them; nor do an owner's, if they have one value."""
        if self.owner is None:
            return self._runs
        by_owner = pd.DataFrame({"value": self.values, "run": self.run}).groupby(self.owner).nunique()
        return int(np.where(by_owner["value"] > 1, by_owner["run"], 1).sum())

    def _is_code(self) -> bool:
        """Each class has its value. A coarse sensor strays to the values beside that, and a code to any."""
        distinct, place = np.unique(self.values, return_inverse=True)
        classes = len(self.part.classes)
        counts = np.bincount(self.labels * len(distinct) + place, minlength=classes * len(distinct))
        usual = counts.reshape(classes, -1).argmax(axis=1)[self.labels]
        strays = place != usual
        beside = (np.abs(place - usual) == 1).sum()
        return bool(strays.mean() <= 0.5 and (len(distinct) <= classes + 1 or beside < 0.75 * strays.sum()))

    def _numbers_runs(self) -> bool:
        """Whole numbers without many gaps, each of which an owner has in one run only."""
        distinct = np.unique(self.values)
        if (distinct != distinct.round()).any() or np.ptp(distinct) > 2 * len(distinct):
            return False
        runs = pd.DataFrame({"owner": self.owner, "value": self.values, "run": self.run}).drop_duplicates(
            "run"
        )
        return bool(runs.duplicated(["owner", "value"]).mean() <= 0.05)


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
