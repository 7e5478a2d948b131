"""Channels that were filled in, clipped or scaled class by class. A new example has no class to go by."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from ...arrays import BoolArray, FloatArray, IntArray, rows_by_key
from ...errors import listed
from ..signals import Samples, sensors_of
from ..table import Concern
from .layout import people_of, some_labelled_rows

_MOST_CELLS = 5_000_000
_FEWEST_ROWS = 30
_FEWEST_FILLED = 10
_FEWEST_PEOPLE = 3
_STANDS_OUT = 5  # times as frequent as any other value
_CENTRAL = 0.1  # of the class's deviation, from its mean or its median
_EXACT = 1e-3  # the same, for one person's class
_FEWEST_COPIES = 3
_FEWEST_REPEATED = 0.02  # of all values
_SELDOM = 0.95  # of the values are distinct
_FROZEN = 0.95  # of the steps change nothing
_MUCH = 0.25  # of a class
_LIVELY = 0.05
_REPEATING = 0.6  # as a sensor does that is read twice as often as it measures
_ROUNDING = 1e-5
_GRAVITY = (1.0, 9.81)
_WITHOUT_GRAVITY = re.compile("gyr|mag|rot|pos|vel")
_ABOUT = 0.1  # of gravity
_STEADY = 0.5  # the interquartile range, as a share of the median
_OTHER_UNIT = 5  # times as large


def prepared_by_class(samples: Samples) -> Iterator[Concern]:
    """One concern for each way."""
    if samples.targets is not None or not samples.channels:
        return
    rows = some_labelled_rows(samples, _MOST_CELLS // len(samples.channels))
    recordings = samples.recording_at(rows)
    people = people_of(samples)[1][recordings]
    labels = samples.labels[rows]
    classes = [own for own in rows_by_key(labels) if len(own) >= _FEWEST_ROWS]
    if len(classes) < 2:
        return
    found: dict[str, list[str]] = {"filled in": [], "clipped": [], "scaled": []}
    values = samples.values[rows]
    for name, channel in zip(samples.channels, values.T, strict=True):
        known = [own[np.isfinite(channel[own])] for own in classes]
        if min(map(len, known)) < _FEWEST_ROWS:
            continue
        by_class = [channel[own].astype(np.float64) for own in known]
        whose = [people[own] for own in known]
        fillings = set(map(_filling, by_class, whose))
        if len(fillings - {None}) >= 2 or _is_filled_for_each(channel, labels, people, recordings):
            found["filled in"].append(name)
        if _have_own_ends(by_class, whose):
            found["clipped"].append(name)
        if _share_a_scale(by_class, whose):
            found["scaled"].append(name)
    if frozen := dict(_frozen(values, classes, recordings)):
        still_classes = dict.fromkeys(samples.classes[labels[own[0]]] for own in frozen.values())
        yield Concern(
            "label_in_channel",
            f"The channels {listed([samples.channels[place] for place in frozen], 4)} stand still in "
            f"{listed(still_classes, 4)}, as if that sensor was off. That tells the label. "
            "Leave them out.",
            "frozen",
        )
    yield from _units_by_class(samples.channels, values, labels, recordings)
    for way, names in found.items():
        if names:
            yield Concern(
                "label_in_channel",
                f"The channels {listed(names, 4)} seem to have been {way} class by class, which tells the "
                "label. Treat all classes alike, within the model's own training.",
                way,
            )


def _units_by_class(
    channels: Sequence[str], values: FloatArray, labels: IntArray, recordings: IntArray
) -> Iterator[Concern]:
    sensors = np.array(sensors_of(channels))
    for sensor in dict.fromkeys(sensors):
        axes = values[:, sensors == sensor]
        if axes.shape[1] != 3 or _WITHOUT_GRAVITY.search(sensor):
            continue
        rows = pd.DataFrame({"label": labels, "recording": recordings, "size": np.linalg.norm(axes, axis=1)})
        if _gravity_goes_with_class(rows):
            yield Concern(
                "label_in_channel",
                f"Gravity in {sensor} has another size in some classes, as if their files had another unit. "
                "That tells the label. Convert them.",
                "units",
            )


def _gravity_goes_with_class(rows: pd.DataFrame) -> bool:
    """`rows` have the `size` of a sensor's vector. Where that is steady, it may be gravity."""
    sizes = rows.dropna().groupby(["label", "recording"])["size"]
    level = pd.Series(sizes.median())
    level = level.loc[sizes.quantile(0.75) - sizes.quantile(0.25) < _STEADY * level]
    for gravity in _GRAVITY:
        if ((level / gravity - 1).abs() < _ABOUT).sum() >= _FEWEST_PEOPLE:
            is_other = (level > _OTHER_UNIT * gravity) | (level < gravity / _OTHER_UNIT)
            by_class = is_other.groupby("label").agg(["mean", "size"]).query(f"size >= {_FEWEST_PEOPLE}")
            if by_class["mean"].max() - by_class["mean"].min() > 0.5:
                return True
    return False


def _frozen(
    values: FloatArray, classes: list[IntArray], recordings: IntArray
) -> Iterator[tuple[int, IntArray]]:
    """Each channel that hardly ever changes in much of one class, though the other channels move there as in
    any class, or never do. It comes with the rows in which it does not.

    One that rests at the end of its range, as a force does without a load, is not among them.
    """
    followed = [own[:-1][np.diff(recordings[own]) == 0] for own in classes]
    steps = [np.diff(values[own], axis=0)[np.diff(recordings[own]) == 0] for own in classes]
    if min(map(len, steps)) < _FEWEST_ROWS:
        return
    stillness = np.array([np.mean(own == 0, axis=0) for own in steps])  # [classes, channels]
    usual_motion = np.median([_motion(own) for own in steps], axis=0)
    for channel in np.flatnonzero((stillness.max(axis=0) > _MUCH) & (stillness.min(axis=0) < _REPEATING)):
        still, lively = stillness[:, channel].argmax(), stillness[:, channel].argmin()
        is_frozen = _stands_still(steps[still][:, channel], recordings[followed[still]])
        if stillness[lively, channel] >= _LIVELY:  # it may be coarse, or off in all classes of some people
            is_fine = len(np.unique(values[classes[lively], channel])) > _MUCH * len(classes[lively])
            is_off = _stands_still(steps[lively][:, channel], recordings[followed[lively]])
            if not is_fine or is_off.mean() > _LIVELY:
                continue
        if is_frozen.mean() < _MUCH or is_frozen.sum() < _FEWEST_ROWS:
            continue
        rows = followed[still][is_frozen]
        frozen_steps = steps[still][is_frozen]
        others = np.mean(frozen_steps == 0, axis=0) < _FROZEN
        is_as_usual = 2 * _motion(frozen_steps)[others] > usual_motion[others]
        moves = 2 * is_as_usual.sum() > len(is_as_usual)
        is_dead = not frozen_steps.any()  # even a sensor at rest has noise
        low, high = np.nanquantile(values[classes[lively], channel], [0.05, 0.95])
        if (moves or is_dead) and low < np.nanmedian(values[rows, channel]) < high:
            yield int(channel), rows


def _stands_still(steps: FloatArray, recordings: IntArray) -> BoolArray:
    """[steps]: those of the recordings in which hardly any step changes something."""
    return np.asarray(pd.Series(steps == 0).groupby(recordings).transform("mean")) > _FROZEN


def _motion(steps: FloatArray) -> FloatArray:
    return np.nan_to_num(np.abs(steps)).mean(axis=0)


def _filling(values: FloatArray, people: IntArray) -> float | None:
    """The one value that many people share, if it is the mean or median of the rest, which seldom repeat."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < _FEWEST_ROWS or counts.max() < max(_FEWEST_FILLED, _STANDS_OUT * np.sort(counts)[-2]):
        return None
    filling = float(distinct[counts.argmax()])
    rest = values[values != filling]
    is_central = min(abs(filling - rest.mean()), abs(filling - np.median(rest))) < _CENTRAL * rest.std()
    is_shared = len(np.unique(people[values == filling])) >= _FEWEST_PEOPLE
    return filling if is_central and is_shared else None


def _is_filled_for_each(
    channel: FloatArray, labels: IntArray, people: IntArray, recordings: IntArray
) -> bool:
    """By person and class. Where each recording has one class, its own mean is a fair filling."""
    if len(pd.unique(channel)) > (1 - _FEWEST_REPEATED) * len(channel):
        return False
    rows = pd.DataFrame({"value": channel, "label": labels, "person": people, "recording": recordings})
    cell = ["person", "label"]
    counts = pd.Series(rows.groupby([*cell, "value"])["value"].transform("size"))
    is_repeated = (counts >= _FEWEST_COPIES) & (counts == counts.groupby([people, labels]).transform("max"))
    rest = rows.loc[~is_repeated].groupby(cell)["value"].agg(["mean", "median", "std", "size", "nunique"])
    filled = rows.loc[is_repeated].drop_duplicates().join(rest, on=cell)
    distance = np.fmin(abs(filled["value"] - filled["mean"]), abs(filled["value"] - filled["median"]))
    is_free = filled["nunique"] > _SELDOM * filled["size"]  # a coarse sensor's commonest value is its median
    filled = filled.loc[is_free & (distance < _EXACT * filled["std"])]
    fillings = filled.groupby(["person", "recording"])["value"].nunique()
    return fillings[fillings > 1].groupby("person").ngroups >= _FEWEST_PEOPLE


def _have_own_ends(by_class: list[FloatArray], whose: list[IntArray]) -> bool:
    """Whether classes pile up at different ends, which many people share. A sensor's ends are one for all."""
    for end in (0, -1):
        piles = set()
        for values, people in zip(by_class, whose, strict=True):
            distinct, counts = np.unique(values, return_counts=True)
            if len(distinct) < _FEWEST_ROWS:
                continue
            least = max(_FEWEST_FILLED, _STANDS_OUT * counts[1:-1].max())
            if counts[end] >= least and len(np.unique(people[values == distinct[end]])) >= _FEWEST_PEOPLE:
                piles.add(distinct[end])
        if len(piles) >= 2:
            return True
    return False


def _share_a_scale(by_class: list[FloatArray], whose: list[IntArray]) -> bool:
    """Whether all have one mean and deviation, or the same ends. A sensor's own ends are reached often."""
    if min(len(np.unique(values)) / len(values) for values in by_class) < 0.5:
        return False
    deviations = np.array([values.std() for values in by_class])
    tolerance = _ROUNDING * deviations.mean()
    means = [values.mean() for values in by_class]
    if np.ptp(means) < tolerance and np.ptp(deviations) < deviations.mean() / min(map(len, by_class)):
        # Where each window or each person was standardised, everyone has that mean too.
        of_people = pd.Series(by_class[0]).groupby(whose[0]).mean()
        return bool(np.ptp(np.asarray(of_people)) > 100 * tolerance)
    ends = np.array([(values.min(), values.max()) for values in by_class])
    reached = [np.isin(values, own).sum() for values, own in zip(by_class, ends, strict=True)]
    return bool(np.ptp(ends, axis=0).max() < tolerance and max(reached) <= 4)
