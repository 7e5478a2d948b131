"""A channel that was computed from the labels of each person or recording, as by target encoding."""

from collections.abc import Iterator

import pandas as pd

from ...arrays import IntArray
from ..signals import Samples
from ..table import Concern
from ..variance import share_between
from .layout import people_of, some_labelled_rows

_FEWEST_OWNERS = 8
_STEADY = 0.999  # of a channel's variance lies between people, or between recordings
_SAME = 0.999  # a correlation over them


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
