"""A channel that was computed from the labels of each person or recording, as by target encoding."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ...arrays import IntArray
from ..pieces import Ranges
from ..signals import Samples
from ..table import Concern
from ..variance import share_between
from .layout import people_of, some_labelled_rows

_FEWEST_OWNERS = 8
_STEADY = 0.999  # of a channel's variance lies between people, or between recordings
_SAME = 0.999  # a correlation over them
_WHOLE_ROWS = 50_000
_FEWEST_IN_PART = 3
_EXACT = 0.08  # standard errors; chance leaves 0.67


def means_of_truth(samples: Samples) -> Iterator[Concern]:
    """Channels that hold each person's or recording's mean, median or extreme target, or share of a class."""
    rows = some_labelled_rows(samples)
    if not samples.channels or not len(rows):
        return
    recording = samples.recording_at(rows)
    axis, people = people_of(samples)
    owners = {"person": people[recording]} if axis == "subject" else {}
    found = {}
    for whose, owner in (owners | {"recording": recording}).items():
        for name in _holding_means(samples, rows, owner):
            found.setdefault(name, whose)
    if samples.targets is not None:
        for name in _holding_means_of_parts(samples, people):
            found.setdefault(name, "person")
    what = "share of a class" if samples.targets is None else "mean target, or the like"
    for name, whose in found.items():
        yield Concern(
            "label_in_channel",
            f"The channel {name} holds each {whose}'s own {what}, which nobody knows of a new one. Remove it "
            "from the channels.",
            name,
        )


def _holding_means(samples: Samples, rows: IntArray, owner: IntArray) -> list[str]:
    channels = pd.DataFrame(samples.values[rows], columns=pd.Index(samples.channels), dtype=float)
    levels = channels.loc[:, share_between(channels, owner) >= _STEADY].groupby(owner).mean()
    levels = levels.loc[:, levels.nunique() >= _FEWEST_OWNERS]
    if levels.empty:
        return []
    if samples.targets is None:
        truth = pd.get_dummies(samples.labels[rows], dtype=float)
    else:
        truth = pd.DataFrame(samples.targets[rows], dtype=float)
    of_each = truth.loc[:, ~(truth.groupby(owner).nunique() == 1).all()].groupby(owner)
    summaries = pd.concat(
        [of_each.mean(), of_each.median(), of_each.min(), of_each.max()], axis=1, ignore_index=True
    )
    summaries = summaries.loc[:, summaries.nunique() >= _FEWEST_OWNERS]
    return [str(name) for name in levels if (summaries.corrwith(levels[name]).abs() > _SAME).any()]


def _holding_means_of_parts(samples: Samples, people: IntArray) -> Iterator[str]:
    """As of each person and activity. The rows that share a value then have it as their mean target, far more
    exactly than their scatter would let a sensor."""
    assert samples.targets is not None
    rows = Ranges.where(samples.labels >= 0)[:_WHOLE_ROWS]
    person = people[samples.recording_at(rows)]
    targets = pd.Series(samples.targets[rows], dtype=float)
    for name, channel in zip(samples.channels, samples.values[rows].T, strict=True):
        if len(pd.unique(channel)) > len(rows) / _FEWEST_IN_PART:
            continue
        parts = targets.groupby([person, channel]).agg(["mean", "sem"]).query("sem > 0")
        values = parts.index.get_level_values(1).to_numpy(dtype=float)
        if len(np.unique(values)) < 2 * _FEWEST_OWNERS or not np.isfinite(values).all():
            continue
        line = np.polynomial.Polynomial.fit(values, parts["mean"], 1)
        if np.median(np.abs(parts["mean"] - line(values)) / parts["sem"]) < _EXACT:
            yield name
