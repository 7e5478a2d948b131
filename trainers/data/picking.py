"""Picks groups to set aside, where the user named none."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..arrays import BoolArray
from .samples import Samples


def a_fifth(groups: int) -> int:
    return max(1, groups // 5)


def pick_groups(
    samples: Samples, axis: str, candidates: Sequence[str], count: int, scored: BoolArray, training: BoolArray
) -> tuple[str, ...]:
    """One at a time, each keeping the most classes on both sides; ties go by the order of `candidates`.

    `scored` and `training` [recordings] are where each side may come from.
    """
    named = {name: place for place, name in enumerate(candidates)}
    if axis == "recording":
        candidates = _spread(samples, candidates)
    place = pd.Index(candidates, dtype=object).get_indexer(samples.recordings[axis])

    def holding(side: BoolArray) -> BoolArray:
        """[candidates + 1, classes]; the last row is all other groups."""
        table = np.zeros((len(candidates) + 1, len(samples.classes)), dtype=bool)
        np.logical_or.at(table, place[side], samples.class_counts[side] > 0)
        return table

    gives, takes = holding(scored), holding(training)
    have, left = np.zeros(len(samples.classes), dtype=bool), takes.sum(axis=0)
    most = int((gives[:-1].any(axis=0) & (left > 0)).sum())

    def shared(options: list[int]) -> np.ndarray:
        return ((have | gives[options]) & (left > takes[options])).sum(axis=1)

    remaining, chosen = list(range(len(candidates))), []
    for _ in range(min(count, len(candidates))):
        best = remaining.pop(0 if shared(remaining[:1])[0] == most else int(shared(remaining).argmax()))
        have, left = have | gives[best], left - takes[best]
        chosen.append(best)
    return tuple(sorted((candidates[index] for index in chosen), key=named.__getitem__))


def _spread(samples: Samples, recordings: Sequence[str]) -> list[str]:
    """Recordings are often named after their class, so going by name alone would empty the first class.
    In this order every class gives its share."""
    counts = pd.DataFrame(samples.class_counts).groupby(samples.recordings["recording"].to_numpy()).sum()
    main = pd.Series(counts.loc[list(recordings)].to_numpy().argmax(axis=1))
    turn = (main.groupby(main).cumcount() + 0.5) / main.map(main.value_counts())
    return [recordings[index] for index in np.argsort(turn.to_numpy(), kind="stable")]
