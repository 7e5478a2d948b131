"""What a fold really tests, and signs that it does not keep its sides apart."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ...errors import listed
from ..clocks import DATED
from ..names import alike
from ..signals import BLOCK, Samples
from ..splits import Fold, groups_in
from ..table import Concern

_SAME_LENGTH = 0.1
_MOST_COPIED = 0.01  # of the scored rows


def fold_concerns(samples: Samples, fold: Fold, of_rows: bool, counted: bool = False) -> Iterator[Concern]:
    """What the fold really tests, and its leaks. `of_rows`: each row is a window, as in a feature table.
    `counted`: the times only count the rows."""
    yield from _scope(samples, fold)
    yield from _spelt_twice(samples, fold)
    if BLOCK in fold.held_out and (counted or _timeless(samples)) and _shuffled(samples):
        yield Concern(
            "shuffled_blocks",
            "The rows have no time and their labels are in no order, so the blocks are a random split, which "
            "gets no verdict. Give the data a time column or their groups.",
        )
    if of_rows and (share := _copied_rows(samples, fold)) > _MOST_COPIED:
        yield Concern(
            "copied_rows",
            f"{share:.0%} of the held-out rows are exact copies of training rows, as after oversampling or a "
            "wrong join. Remove the copies.",
        )


def _scope(samples: Samples, fold: Fold) -> Iterator[Concern]:
    own = list(fold.held_out)[-1]
    if fold.dropped:
        yield Concern(
            "axis_dropped",
            f"{fold.name} holds out {listed(fold.held_out)} only, and not {listed(fold.dropped)}: "
            "the data have too few rows that are held out on both.",
        )
    for axis, scored in groups_in(samples, fold.scored, fold.held_out).items():
        if unscored := [group for group in fold.held_out[axis] if group not in scored]:
            yield Concern(
                "group_without_rows",
                f"{axis} {listed(unscored)} is held out, but has no rows to score in {fold.name}.",
            )
    if absent := [name for name in fold.trained if name not in fold.present]:
        yield Concern("class_absent", f"Only the training side has the classes {listed(absent)}.")
    if unknown := [name for name in samples.inventory(fold.scored) if name not in fold.trained]:
        yield Concern(
            "class_untrained",
            f"Only the held-out side has the classes {listed(unknown)}, so no model can name them.",
        )
    yield from _nested(samples, own)
    dated, undated = _simultaneous(samples, fold)
    if dated:
        yield Concern(
            "same_walk",
            f"{dated:.0%} of the held-out recordings were made at the same time as a training "
            f"recording of the same walk, so {fold.name} tests the sensor, not a new walk.",
        )
    if undated:
        yield Concern(
            "same_walk",
            f"{undated:.0%} of the held-out recordings have the name, subject and length of a "
            f"training recording. If it is the same walk, {fold.name} tests the sensor, not a new walk.",
        )


def _nested(samples: Samples, own: str) -> Iterator[Concern]:
    table = samples.recordings
    for other in table.columns:
        if (
            other.casefold() in (own.casefold(), "recording", BLOCK)
            or own in ("recording", BLOCK)
            or len(samples.groups(other)) < 2
        ):
            continue
        pairs = table[[own, other]].drop_duplicates()
        if len(pairs) == len(samples.groups(own)):
            yield Concern(
                "coupling",
                f"Each {own} belongs to one {other}, so a change of {own} can be one of {other} too.",
            )
        elif len(pairs) == len(samples.groups(other)):
            yield Concern(
                "coupling",
                f"Each {own} has a {other} of its own, so a change of {own} is one of {other} too.",
            )


def _simultaneous(samples: Samples, fold: Fold) -> tuple[float, float]:
    """The shares of scored recordings with a training one of their subject, on another device, that runs
    over most of their time; and, where the clock has no date, that has their name and about their length."""
    table = samples.recordings
    if len(samples.groups("device")) < 2:
        return 0.0, 0.0
    clock = np.full(len(samples), np.nan) if samples.time is None else samples.time
    first, last = np.fmin.reduceat(clock, samples.bounds[:-1]), np.fmax.reduceat(clock, samples.bounds[:-1])
    subject, device, name = (
        pd.factorize(table[axis])[0] if axis in table else np.zeros(len(table))
        for axis in ("subject", "device", "recording")
    )
    named, shared = name.max() > 0, []  # a lone name is that of the file
    for one in np.flatnonzero(fold.scored):
        partners = fold.training & (subject == subject[one]) & (device != device[one])
        length, dated = last[one] - first[one], first[one] > DATED
        together = np.minimum(last, last[one]) - np.maximum(first, first[one]) > length / 2
        namesakes = (name == name[one]) & ~(np.abs(last - first - length) > _SAME_LENGTH * length)
        shared.append(
            (dated and (partners & together).any(), named and not dated and (partners & namesakes).any())
        )
    dated, undated = np.mean(shared, axis=0)
    return float(dated), float(undated)


def _spelt_twice(samples: Samples, fold: Fold) -> Iterator[Concern]:
    """`007` is not `7`, so zeros are only warned of."""
    axes = {axis: () for axis in fold.held_out if axis != "recording"}
    trained, scored = (groups_in(samples, side, axes) for side in (fold.training, fold.scored))
    for axis in axes:
        for names in alike([*scored[axis], *trained[axis]], zeros=False):
            if names[0] in scored[axis] and names[-1] in trained[axis]:
                quoted = listed(f'"{name}"' for name in names)
                yield Concern(
                    "two_spellings",
                    f"The {axis} values {quoted} stand on both sides, and look like one {axis}. "
                    "Spell them the same, or clearly apart.",
                )


def _timeless(samples: Samples) -> bool:
    return samples.time is None or len(np.unique(samples.time)) < len(samples.groups(BLOCK))


def _shuffled(samples: Samples) -> bool:
    """Whether the label changes from row to row at least half as often as it would by chance."""
    labelled = samples.labels >= 0
    labels = samples.labels[labelled][np.argsort(samples.rows[labelled])]
    shares = np.bincount(labels) / len(labels)
    return bool((np.diff(labels) != 0).mean() > (1 - shares @ shares) / 2)


def _copied_rows(samples: Samples, fold: Fold) -> float:
    """Coarse features repeat by chance. So a row counts only if two of its values occur in no other row,
    and not if it stands under several labels, as a blank one does."""
    sizes, labelled = np.diff(samples.bounds), (samples.labels >= 0) & np.isfinite(samples.values).all(axis=1)
    training, scored = (np.repeat(side, sizes) & labelled for side in (fold.training, fold.scored))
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
