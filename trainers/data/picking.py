"""Picks groups to set aside, where the user named none."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import BoolArray
from .samples import Samples

_GOLDEN = (5**0.5 - 1) / 2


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
    place = pd.Index(candidates, dtype=object).get_indexer(samples.recordings[axis].tolist())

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

    remaining, chosen = list(range(len(candidates))), list[int]()
    for _ in range(min(count, len(candidates))):
        best = remaining.pop(0 if shared(remaining[:1])[0] == most else int(shared(remaining).argmax()))
        have, left = have | gives[best], left - takes[best]
        chosen.append(best)
    return tuple(sorted((candidates[index] for index in chosen), key=named.__getitem__))


def _spread(samples: Samples, recordings: Sequence[str]) -> list[str]:
    """Recordings are often named after their class and condition, so going by name would empty the first
    class, or hold out one condition. In this order each class gives its share, from all along its names."""
    counts: Any = pd.DataFrame(samples.class_counts).groupby(samples.recordings["recording"].to_numpy()).sum()
    main = pd.Series(counts.loc[list(recordings)].to_numpy().argmax(axis=1))
    scattered = main.groupby(main).cumcount() * _GOLDEN % 1
    turn = (scattered.groupby(main).rank() - 0.5) / main.map(main.value_counts())
    return [recordings[int(index)] for index in np.argsort(turn.to_numpy(), kind="stable")]
