"""Signs that a structural stage does not keep its sides apart. Each keeps the stage from passing."""

from collections.abc import Iterator

import numpy as np

from ..wording import listed
from .samples import BLOCK, Samples
from .spellings import alike
from .stages import Stage, groups_in

_MOST_COPIED = 0.01  # of the scored rows


def stage_doubts(samples: Samples, stage: Stage, of_rows: bool, counted: bool = False) -> Iterator[str]:
    """`of_rows`: each row is a window, as in a feature table. `counted`: the times only count the rows."""
    yield from _spelt_twice(samples, stage)
    if BLOCK in stage.held_out and (counted or _timeless(samples)) and _shuffled(samples):
        yield (
            "The rows have no time and their labels are in no order, so the blocks are a random split, which "
            "gets no verdict. Give the data a time column or their groups."
        )
    if of_rows and (share := _copied_rows(samples, stage)) > _MOST_COPIED:
        yield (
            f"{share:.0%} of the held-out rows are exact copies of training rows, as after oversampling or a "
            "wrong join. Remove the copies."
        )


def _spelt_twice(samples: Samples, stage: Stage) -> Iterator[str]:
    """`007` is not `7`, so zeros are only warned of."""
    axes = {axis: () for axis in stage.held_out if axis != "recording"}
    trained, scored = (groups_in(samples, side, axes) for side in (stage.training, stage.scored))
    for axis in axes:
        for names in alike([*scored[axis], *trained[axis]], zeros=False):
            if names[0] in scored[axis] and names[-1] in trained[axis]:
                quoted = listed(f'"{name}"' for name in names)
                yield (
                    f"The {axis} values {quoted} stand on both sides, and look like one {axis}. "
                    "Spell them the same, or clearly apart."
                )


def _timeless(samples: Samples) -> bool:
    return samples.time is None or len(np.unique(samples.time)) < len(samples.groups(BLOCK))


def _shuffled(samples: Samples) -> bool:
    """Whether the label changes from row to row at least half as often as it would by chance."""
    labelled = samples.labels >= 0
    labels = samples.labels[labelled][np.argsort(samples.rows[labelled])]
    shares = np.bincount(labels) / len(labels)
    return bool((np.diff(labels) != 0).mean() > (1 - shares @ shares) / 2)


def _copied_rows(samples: Samples, stage: Stage) -> float:
    """Coarse features repeat by chance. So a row counts only if two of its values occur in no other row,
    and not if it stands under several labels, as a blank one does."""
    sizes, labelled = np.diff(samples.bounds), (samples.labels >= 0) & np.isfinite(samples.values).all(axis=1)
    training, scored = (np.repeat(side, sizes) & labelled for side in (stage.training, stage.scored))
    rows = np.ascontiguousarray(samples.values).view(f"V{samples.values[0].nbytes}").ravel()
    _, first, kind = np.unique(rows, return_index=True, return_inverse=True)
    blank = kind[labelled & (samples.labels != samples.labels[first][kind])]
    copied = scored & np.isin(kind, kind[training]) & ~np.isin(kind, blank)
    if not copied.any():
        return 0.0
    alone = np.zeros(len(first), dtype=np.int64)
    for column in samples.values.T:
        _, place, counts = np.unique(column[first], return_inverse=True, return_counts=True)
        alone += counts[place] == 1
    return float((copied & (alone[kind] >= 2)).sum() / scored.sum())
