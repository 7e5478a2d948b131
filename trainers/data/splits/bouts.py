"""The bouts of one person: examples that a model knows for one class once it is told the first of them."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

import numpy as np
import pandas as pd

from ...arrays import BoolArray, FloatArray, IntArray, seem_shuffled
from ..clocks import DATED, usual_gap
from ..signals import Examples, Windows
from ..table import WALK
from .campaigns import CAMPAIGN

_LONGEST_PAUSE = 60.0  # seconds between two files of one take
_MOSTLY = 0.9
_IN_TURNS = 0.2  # of the steps in time lead to another recording
_NEAR = 0.25  # of the targets' deviation
Clock = Callable[[Windows], tuple[FloatArray, FloatArray]]  # when each begins and ends


def bouts_of(examples: Examples, windows: Windows, clock: Clock | None) -> IntArray:
    """[windows]: numbers their bouts. The windows are one person's, in the order of time.

    A bout is a stretch of one class or one target. It is all of a class in one take where recognising that
    take would tell the class, and where nothing shows which examples were recorded together. Bouts that
    overlap on the `shared_clock` are one.
    """
    bouts = _bouts_in_each_take(examples, windows)
    if clock is None:
        return bouts
    truth = windows.labels if windows.targets is None else windows.targets
    rows = pd.DataFrame({"truth": truth, "time": clock(windows)[0]}).loc[windows.labels >= 0]
    spans = rows.groupby(bouts[rows.index]).agg(
        truth=("truth", "first"), start=("time", "min"), end=("time", "max")
    )
    spans = spans.sort_values(["truth", "start"])
    reached = spans.groupby("truth")["end"].cummax().groupby(spans["truth"]).shift()
    joined = (~(spans["start"] <= reached)).cumsum()
    return joined.reindex(bouts, fill_value=0).to_numpy()


def shared_clock(examples: Examples, windows: Windows) -> Clock | None:
    """If one person's recordings run at the same time, as on two wrists: by their dates, or within a walk.

    Dates that were made up overlap too, and so do trials that share a number. But then the labels disagree.
    """
    labelled = windows[windows.labels >= 0]
    if examples.samples.time is None or len(labelled) < 2:
        return None
    clock = examples.times
    if not (clock(labelled)[0] > DATED).all():
        if WALK not in examples.samples.others:
            return None
        clock = _clock_of_walks(examples, windows)
    in_time = labelled[np.argsort(clock(labelled)[0], kind="stable")]
    changes = np.diff(examples.recording(in_time)) != 0
    if changes.mean() < _IN_TURNS:
        return None
    if in_time.targets is None:
        agree = np.mean(np.diff(in_time.labels)[changes] == 0) > _MOSTLY
    else:
        agree = np.abs(np.diff(in_time.targets)[changes]).mean() <= _NEAR * in_time.targets.std()
    return clock if agree else None


def _clock_of_walks(examples: Examples, windows: Windows) -> Clock:
    """On it, the walks follow each other. A recording without one is its own."""
    samples = examples.samples
    own = np.unique(examples.recording(windows))
    walks = samples.others[WALK].codes[samples.rows[samples.bounds[own]]].astype(np.int64)
    names = samples.recordings.iloc[own].filter([CAMPAIGN, "site"])
    names = names.assign(walk=np.where(walks < 0, -1 - own, walks))
    longest = np.ptp(np.concatenate(examples.times(windows))) + 1
    offsets = longest * names.groupby(list(names)).ngroup().to_numpy()

    def clock(some: Windows) -> tuple[FloatArray, FloatArray]:
        start, end = examples.times(some)
        offset = offsets[np.searchsorted(own, examples.recording(some))]
        return start + offset, end + offset

    return clock


def _bouts_in_each_take(examples: Examples, windows: Windows) -> IntArray:
    takes = _takes(examples, windows)
    labels = windows.labels
    is_labelled = labels >= 0
    if windows.targets is not None:
        values = pd.factorize(windows.targets.astype(np.float32))[0]
        return _stretches(values, takes, is_labelled)
    stretches = _stretches(labels, takes, is_labelled)
    rest = _rest(labels[is_labelled], stretches[is_labelled])
    is_rest = labels == rest
    # Of events, only a marker between the trials is one. Normal beats, which come in runs, are a class.
    is_marker = len(np.unique(stretches[is_rest])) > _MOSTLY * is_rest.sum()
    if rest is not None and (examples.spec.before is None or is_marker):
        stretches = np.where(is_rest, stretches, _stretches(labels, takes, is_labelled & ~is_rest))
    has_class = pd.crosstab(takes[is_labelled], labels[is_labelled]) > 0
    by_take = ~np.isin(labels, has_class.columns[has_class.all()])
    is_untimed = examples.samples.time is None and examples.spec.before is None
    if has_class.shape[1] == 1 or (is_untimed and seem_shuffled(labels[is_labelled])):
        by_take[:] = True
    places = np.where(by_take, -1 - takes, stretches)
    return np.unique(np.column_stack([labels, places]), axis=0, return_inverse=True)[1]


def _stretches(values: IntArray, takes: IntArray, counts: BoolArray) -> IntArray:
    """Numbers the runs of one value in one take. A window that does not count ends none."""
    begins = np.zeros(len(values), dtype=bool)
    begins[counts] = (np.diff(values[counts], prepend=-1) != 0) | (np.diff(takes[counts], prepend=-1) != 0)
    return np.cumsum(begins)


def _rest(labels: IntArray, stretches: IntArray) -> int | None:
    """Of three classes or more, the one that has the most stretches. Like a pause, it ends no bout."""
    counts = np.bincount(labels[np.diff(stretches, prepend=-1) > 0], minlength=1)
    if np.count_nonzero(counts) > 2 and np.count_nonzero(counts == counts.max()) == 1:
        return int(counts.argmax())
    return None


def _takes(examples: Examples, windows: Windows) -> IntArray:
    """[windows]: their recordings, of which those that follow on within a minute are one."""
    samples = examples.samples
    numbers, recordings = pd.factorize(examples.recording(windows))
    if samples.time is None:
        return numbers
    clocks = [samples.time[samples.bounds[row] : samples.bounds[row + 1]] for row in recordings]
    begins = np.array([np.fmin.reduce(clock) for clock in clocks])
    ends = np.array([np.fmax.reduce(clock) for clock in clocks])
    longest = max(_LONGEST_PAUSE, usual_gap(np.diff(clocks[0])))
    pauses = begins[1:] - ends[:-1]
    named = np.array([_start_in(str(name)) for name in samples.recordings["recording"].iloc[recordings]])
    named_pauses = np.diff(named) - (ends - begins)[:-1] + 1  # a name leaves out the part of a second
    follows_on = ((pauses >= 0) & (pauses <= longest)) | ((named_pauses >= 0) & (named_pauses <= longest))
    return np.cumsum([0, *~follows_on])[numbers]


def _start_in(name: str) -> float:
    """The seconds of a time in a name such as `2023-11-14_22-13-20`, as loggers give their files. Or NaN."""
    if match := re.search(r"(?<!\d)(\d{4})" + r"\D?(\d\d)" * 5, name):
        with suppress(ValueError):
            return datetime.strptime(f"{' '.join(match.groups())} Z", "%Y %m %d %H %M %S %z").timestamp()
    match = re.search(r"(?<!\d)(1\d{9})(\d{3})?(?!\d)", name)
    return float(match[1]) if match else np.nan
