"""Examples that were shuffled without their people, so that holding out a person is a random split."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ...arrays import FloatArray, IntArray
from ..signals import Examples, Windows
from ..table import Concern
from ..variance import share_between

_PERSON = "subject"
_MOST_EXAMPLES = 20_000
_FEWEST_OF_EACH = 20  # with fewer, real people may look alike too
_MOST_VALUES = 200  # of each example
_MISSED = 1e-3  # the share of shuffles that pass for real people


def people_alike(examples: Examples) -> Iterator[Concern]:
    """Real people differ in their signals or their labels, unless those were made equal for all. A shuffle
    leaves just the differences of chance. Examples that have a time, or overlap, were not shuffled."""
    from scipy.stats import chi2

    samples = examples.samples
    overlap = examples.spec.step < examples.spec.length and samples.cuts is None
    if samples.time is not None or overlap or not samples.channels or len(samples.groups(_PERSON)) < 2:
        return
    count = len(examples.labelled)
    windows = examples.labelled[np.arange(0, count, count // _MOST_EXAMPLES + 1)]
    people = pd.factorize(samples.recordings[_PERSON].to_numpy()[examples.recording(windows)])[0]
    if len(set(people)) < 2 or np.median(np.bincount(people)) < _FEWEST_OF_EACH:
        return
    summaries = _summaries(examples, windows)
    by_chance = chi2(people.max())
    larger = by_chance.sf(_between(summaries.rank(), people))  # ranks, so that an outlier is no difference
    smaller = by_chance.cdf(_between(summaries, people))
    chances = np.concatenate([larger, smaller])
    if (chances > _MISSED / max(1, len(chances))).all():
        yield Concern(
            "people_alike",
            "The people differ no more than random draws do, in their signals and in their labels. If the "
            "examples were shuffled and their groups were not, this is a random split: shuffle them "
            "together. If the data are simulated, give each person an offset, or accept this finding.",
        )


def _summaries(examples: Examples, windows: Windows) -> pd.DataFrame:
    """[windows, summaries]: the level and the spread of some channels, and the truth. None is constant."""
    length = examples.spec.length
    places = np.unique(np.linspace(0, length - 1, 10, dtype=int))
    last = len(examples.sequences.channels) - 1
    channels = np.unique(np.linspace(0, last, _MOST_VALUES // len(places), dtype=int))
    values = examples.sequences.values[(windows.starts[:, None] + places)[:, :, None], channels]
    truth = pd.get_dummies(windows.labels) if windows.targets is None else windows.targets
    summaries = pd.DataFrame(np.column_stack([values.mean(axis=1), values.std(axis=1), truth]), dtype=float)
    return summaries.loc[:, summaries.nunique() > 1]


def _between(summaries: pd.DataFrame, people: IntArray) -> FloatArray:
    """[summaries]: the variance between people, scaled so that a shuffle gives it a chi-squared law."""
    return (len(people) - 1) * share_between(summaries, people)
