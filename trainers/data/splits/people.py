"""The people of a population: whether they have one class each, and how many are dealt into few folds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ....common.people import one_class_each
from ..names import naturally
from ..signals import Samples


def mostly_one_class(samples: Samples, axis: str) -> bool:
    """Whether most groups of this axis have a single class."""
    return samples.targets is None and one_class_each(has_class(samples, axis).sum(axis=1))


def one_of_each_class(samples: Samples, axis: str) -> tuple[str, ...]:
    """Where no group has more than one class: the first group of each. Otherwise none."""
    has = has_class(samples, axis)
    if samples.targets is not None or (has.sum(axis=1) > 1).any():
        return ()
    return tuple(has.drop_duplicates().index)


def deal(
    samples: Samples, axis: str, people: Sequence[str], folds: Sequence[tuple[str, ...]]
) -> list[tuple[str, ...]]:
    """Adds those whom the folds lack, evenly, and by their classes and names alone.

    People with the same classes follow one another, the rarest class first, so each is spread over the folds.
    """
    dealt = [list(fold) for fold in folds]
    placed = {person for fold in folds for person in fold}
    for person in _by_classes(samples, axis, [person for person in people if person not in placed]):
        min(dealt, key=len).append(person)
    return [tuple(naturally(fold)) for fold in dealt]


def spread_sample(samples: Samples, axis: str, count: int) -> tuple[str, ...]:
    """So many people, by their classes and names alone. They are a like mix to those who are left."""
    ordered = _by_classes(samples, axis, samples.groups(axis))
    return tuple(naturally(ordered[(2 * place + 1) * len(ordered) // (2 * count)] for place in range(count)))


def _by_classes(samples: Samples, axis: str, people: Sequence[str]) -> list[str]:
    has = has_class(samples, axis)
    rarest_first = has.loc[:, has.sum().sort_values(kind="stable").index]
    classes = dict(zip(has.index, map(tuple, ~rarest_first.to_numpy()), strict=True))
    return sorted(people, key=classes.__getitem__)


def has_class(samples: Samples, axis: str) -> pd.DataFrame:
    """[groups, classes], in the order of the groups' names."""
    groups = samples.groups(axis)
    has = np.zeros((len(groups), len(samples.classes)), dtype=bool)
    if groups:
        rows = pd.Index(groups, dtype=object).get_indexer(samples.recordings[axis].tolist())
        np.logical_or.at(has, rows, samples.class_counts > 0)
    return pd.DataFrame(has, index=pd.Index(groups, dtype=object))
