"""Draws the windows of a data set that are stored with a study."""

from dataclasses import replace

import numpy as np

from ...analysis.store import SampledData, Signals
from ...trainers import Configuration, FeatureSpec, FloatArray
from ...trainers.data import converted, run_starts
from ...trainers.data.signals import (
    Samples,
    Sequences,
    examples_of,
    gather,
    prepare,
    selected_channels,
    sensors_of,
)

_VALUES = 250_000  # so a megabyte, and a quarter of that for a later campaign
_FEWEST, _MOST = 400, 3000  # windows


def raw_sequences(samples: Samples, configuration: Configuration) -> Sequences:
    """The configuration's sequences, sample for sample, but with the recorded channels for its features."""
    return prepare(samples, replace(configuration, features=FeatureSpec()))


def sample_signals(samples: Samples, configuration: Configuration, later: bool = False) -> Signals:
    """Labelled windows from all over the data; always the same ones."""
    cut = raw_sequences(samples, configuration)
    length = configuration.window.length
    every = examples_of(samples, cut, configuration.window).labelled
    size = int(np.clip(_VALUES // (length * len(cut.channels)), _FEWEST, _MOST)) // (4 if later else 1)
    some = every[np.sort(np.random.default_rng(0).permutation(len(every))[:size])]

    changes = [np.zeros((3, 0), dtype=np.int64)]
    others = {}
    most_changes = max(len(every), 2 * len(cut))  # with more it changes within windows, as a measurement does
    for name, column in samples.others.items():
        assert cut.recorded is not None
        codes = converted(cut.recorded, lambda some, codes=column.codes: codes[samples.rows[some]])
        since = run_starts(codes)
        if len(since) <= most_changes:
            changes.append(np.stack([np.full(len(since), len(others)), since, codes[since]]))
            others[name] = tuple(column.categories)

    about = SampledData(
        channels=cut.channels,
        sensors=tuple(sensors_of(cut.channels)),
        used=tuple(sorted(selected_channels(configuration.features, cut.channels))),
        classes=samples.classes,
        recordings={str(axis): tuple(column) for axis, column in samples.recordings.items()},
        rates=tuple(recording_rates(samples, cut, length).tolist()),
        others=others,
    )
    windows = gather(cut.values, some.starts, length)
    return Signals(
        about,
        windows,
        some.labels,
        cut.recording_at(some.starts),
        some.starts,
        np.concatenate(changes, axis=1),
    )


def recording_rates(samples: Samples, cut: Sequences, length: int) -> FloatArray:
    """Hz of each recording, but no more than it is resampled to. It is 0 without a clock, and for rows."""
    count = len(samples.recordings)
    steps = np.diff(cut.bounds) * cut.density.clip(max=1) - 1
    timed = samples.time is not None and length > 1
    seconds = (cut.time[cut.bounds[1:] - 1] - cut.time[cut.bounds[:-1]]) if timed else 0 * steps
    steps = np.bincount(cut.recording, steps, count)
    seconds = np.bincount(cut.recording, seconds, count)
    return np.divide(steps, seconds, out=np.zeros(count), where=seconds > 0).round(4)
