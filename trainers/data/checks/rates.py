"""Labels that can be read from the sampling rate, or from the length of a recording."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ...arrays import FloatArray, IntArray, rows_by_key
from ...configuration import Configuration, WindowSpec
from ...errors import listed
from ..signals import Samples, prepare
from ..table import Concern
from .layout import MOST_PEOPLE, SHORTEST_RUN, label_runs, step_sums
from .targets import in_classes

_OTHER_RATE = 1.1
_FEWEST_RECORDINGS = 8  # of a class, to tell its lengths by


def rate_by_class(samples: Samples) -> Iterator[Concern]:
    """In all the data, or else for each device or person. Devices may differ, if each has one rate."""
    runs = label_runs(samples)
    counts, seconds = step_sums(samples, runs.start)
    usable = (runs.label >= 0) & (counts >= SHORTEST_RUN) & (seconds > 0)
    rates = counts[usable] / seconds[usable]
    labels = runs.label[usable]
    if each := _differing(samples, rates, labels, tries=1):
        yield _concern("", each, None)
        return
    axes = [axis for axis in ("device", "subject") if len(samples.groups(axis)) > 1]
    tries = 1 + sum(min(MOST_PEOPLE, len(samples.groups(axis))) for axis in axes)
    unexplained = np.ones(len(rates), dtype=bool)
    for axis in axes:
        groups = samples.groups(axis)
        of_run = pd.Index(groups).get_indexer(samples.recordings[axis].tolist())[runs.recording[usable]]
        for own in rows_by_key(of_run)[:MOST_PEOPLE]:
            own = own[unexplained[own]]
            if each := _differing(samples, rates[own], labels[own], tries):
                group = groups[of_run[own[0]]]
                unexplained[own] = False
                yield _concern(f" on {axis} {group}", each, group)


def length_by_class(samples: Samples, configuration: Configuration) -> Iterator[Concern]:
    """Under `window.pool` a short recording is repeated to fill a window, and a model can see that."""
    window = configuration.window
    if not window.pool:
        return
    sequences = prepare(samples, Configuration(configuration.rules, window=WindowSpec(window.length)))
    samples = in_classes(samples)
    longest = np.zeros(len(samples.recordings), np.int64)
    np.maximum.at(longest, sequences.recording, np.diff(sequences.bounds))
    has_class = (samples.class_counts > 0) & (longest > 0)[:, None]
    sizes = has_class.sum(axis=0)
    repeated = has_class[longest < window.length].sum(axis=0) / np.maximum(sizes, 1)
    ranked = [code for code in np.argsort(repeated) if sizes[code] >= _FEWEST_RECORDINGS]
    if ranked and repeated[ranked[-1]] - repeated[ranked[0]] > 0.5:
        most, least = (f"{repeated[code]:.0%} of {samples.classes[code]}" for code in (ranked[-1], ranked[0]))
        yield Concern(
            "length_by_class",
            f"Recordings shorter than a window are repeated to fill it: {most}, but {least}. A model can "
            "read the label from that. Shorten window.length.",
        )


def _concern(where: str, each: str, case: str | None) -> Concern:
    text = (
        f"The sampling rate differs by class{where}: {each}. A model can read the label from it, "
        "even after resampling by data.rate. Record every class at one rate."
    )
    return Concern("rate_by_class", text, case)


def _differing(samples: Samples, rates: FloatArray, labels: IntArray, tries: int) -> str | None:
    """The classes' rates in words, if the slowest and the fastest differ."""
    by_class = {samples.classes[labels[own[0]]]: rates[own] for own in rows_by_key(labels)}
    usual = {name: float(np.median(own)) for name, own in by_class.items()}
    ranked = sorted(usual, key=usual.__getitem__)
    if len(ranked) < 2 or not _slower(by_class[ranked[0]], by_class[ranked[-1]], tries):
        return None
    return listed((f"{name} {usual[name]:.3g} Hz" for name in (ranked[0], *ranked[:0:-1])), most=6)


def _slower(slow: FloatArray, fast: FloatArray, tries: int) -> bool:
    """Whether most runs of one class are clearly slower than most of another, and not by luck."""
    ahead = np.searchsorted(np.sort(slow) * _OTHER_RATE, fast).mean() / len(slow)
    behind = np.searchsorted(np.sort(fast) * _OTHER_RATE, slow).mean() / len(fast)
    error = np.sqrt((len(slow) + len(fast) + 1) / (3 * len(slow) * len(fast)))  # of a rank test
    if tries == 1:
        return bool(ahead == 1 or ahead - behind > max(0.5, 3 * error))
    return bool(ahead - behind > max(0.5, 4 * error))
