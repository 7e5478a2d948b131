"""What a fold really tests, and signs that it does not keep its sides apart."""

from collections.abc import Iterator

import numpy as np

from ...arrays import seem_shuffled
from ...errors import listed
from ..remembering import remembered
from ..signals import BLOCK, Samples
from ..splits import Fold, groups_in
from ..table import Concern
from .confounds import confounded_columns
from .copies import copy_concerns
from .layout import once
from .people import spelt_twice
from .targets import in_classes
from .walks import same_walks


def fold_concerns(samples: Samples, fold: Fold, of_rows: bool, counted: bool = False) -> Iterator[Concern]:
    """What the fold really tests, and its leaks. `of_rows`: each row is a window, as in a feature table.
    `counted`: the times only count the rows."""
    yield from _scope(samples, fold)
    samples = in_classes(samples)
    if samples.channels:  # an index has none
        yield from same_walks(samples, fold)
    yield from spelt_twice(samples, fold)
    yield from confounded_columns(samples, fold)
    if BLOCK in fold.held_out and (counted or _timeless(samples)) and _shuffled(samples):
        yield Concern(
            "shuffled_blocks",
            "The rows have no time and their labels are in no order, so the blocks are a random split, which "
            "gets no verdict. Give the data a time column or their groups.",
        )
    if samples.channels:
        yield from copy_concerns(samples, fold, of_rows)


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
    yield from _couplings(samples).get(own, ())


@once
def _couplings(samples: Samples) -> dict[str, list[Concern]]:
    """By axis: the others that change with it."""
    axes = samples.recordings.columns.drop(["recording", BLOCK], errors="ignore")
    return {axis: list(_nested(samples, axis)) for axis in axes}


def _nested(samples: Samples, own: str) -> Iterator[Concern]:
    table = samples.recordings
    for other in table.columns:
        if other.casefold() in (own.casefold(), "recording", BLOCK) or len(samples.groups(other)) < 2:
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


@once
@remembered()
def _timeless(samples: Samples) -> bool:
    return samples.time is None or len(np.unique(samples.time)) < len(samples.groups(BLOCK))


@once
@remembered()
def _shuffled(samples: Samples) -> bool:
    labelled = samples.labels >= 0
    return seem_shuffled(samples.labels[labelled][np.argsort(samples.rows[labelled])])
