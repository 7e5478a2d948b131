"""A channel that was computed from each person's own labels, as by target encoding."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ..pieces import Ranges
from ..signals import Samples
from ..table import Concern
from .layout import people_of

_MOST_ROWS = 20_000
_FEWEST_PEOPLE = 8
_STEADY = 0.99  # of a column's variance lies between people
_SAME = 0.999  # a correlation over people


def means_of_truth(samples: Samples) -> Iterator[Concern]:
    """Channels that hold each person's mean or median target, or their share of a class."""
    axis, people = people_of(samples)
    labelled = Ranges.where(samples.labels >= 0)
    if axis != "subject" or not samples.channels or not len(labelled):
        return
    rows = labelled[:: len(labelled) // _MOST_ROWS + 1]
    person = people[samples.recording_at(rows)]
    channels = pd.DataFrame(samples.values[rows], columns=pd.Index(samples.channels), dtype=float)
    levels = channels.loc[:, _is_steady(channels, person)].groupby(person).mean()
    levels = levels.loc[:, levels.nunique() >= _FEWEST_PEOPLE]
    if levels.empty:
        return
    if samples.targets is None:
        what = "share of a class"
        truth = pd.get_dummies(samples.labels[rows], dtype=float)
    else:
        what = "mean target"
        truth = pd.DataFrame(samples.targets[rows], dtype=float)
    of_each = truth.loc[:, ~_is_steady(truth, person)].groupby(person)
    summaries = pd.concat([of_each.mean(), of_each.median()], axis=1, ignore_index=True)
    summaries = summaries.loc[:, summaries.nunique() >= _FEWEST_PEOPLE]
    for name in levels:
        if (summaries.corrwith(levels[name]).abs() > _SAME).any():
            yield Concern(
                "label_in_channel",
                f"The channel {name} holds each person's own {what}, which nobody knows of a new person. "
                "Remove it from the channels.",
                str(name),
            )


def _is_steady(columns: pd.DataFrame, person: np.ndarray) -> np.ndarray:
    """[columns]: whether each hardly varies within a person."""
    return np.asarray(columns.groupby(person).transform("mean").var() >= _STEADY * columns.var())
