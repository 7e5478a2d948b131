"""One person on both sides of a split: under two spellings, or because no split goes by people."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from ...arrays import BoolArray
from ...errors import listed
from ..names import alike, folded, names_people, naturally
from ..signals import BLOCK, Samples
from ..splits import Fold, Groups, groups_in
from ..table import Concern, Table
from .layout import facing


def unused_people(table: Table, samples: Samples, splits: Sequence[Sequence[Fold]]) -> Iterator[Concern]:
    """Columns that name people, whom no split keeps apart. A split is a stage, or a population's folds."""
    axes = {axis for split in splits for axis in split[0].held_out}
    groups = [axis for axis in samples.recordings.columns if names_people(axis) and axis not in axes]
    for column, people in {
        **{name: values for name, values in table.others.items() if names_people(name)},
        **{axis: pd.Categorical(table.groups[axis]) for axis in groups},
    }.items():
        spelt, names = pd.factorize(np.array([folded(name, zeros=True) for name in people.categories]))
        recording = np.repeat(np.arange(len(samples.recordings)), np.diff(samples.bounds))
        codes = people.codes[samples.rows]
        pairs = pd.unique(recording[codes >= 0] * len(names) + spelt[codes[codes >= 0]])
        recording, person = np.divmod(pairs, len(names))
        sides = ([(one, other) for fold in split for _, one, _, other in facing(fold)] for split in splits)
        if len(set(person)) > 1 and all(
            any(set(person[one[recording]]) & set(person[other[recording]]) for one, other in own)
            for own in sides
        ):
            remedy = "Put {} in protocol.axes." if column in groups else "Set data.columns.subject={}."
            yield Concern(
                "unused_people",
                f"The column {column} names {len(set(person))} people, but no stage keeps them apart, so a "
                f"model can pass by knowing them. {remedy.format(column)}",
            )


def spelt_twice(samples: Samples, fold: Fold) -> Iterator[Concern]:
    """Groups on two sides of the fold whose names differ only in case, accents, punctuation or zeros."""
    for name, side, other_name, other in facing(fold):
        for axis in fold.held_out:
            if axis not in ("recording", BLOCK):
                own, others = (samples.recordings[axis].to_numpy()[one] for one in (side, other))
                where = f"stand on the {name} and the {other_name} side"
                yield from _two_spellings(axis, naturally(own), naturally(others), where)


def spelt_anew(campaign: str, later: Samples, scored: BoolArray, seen: Groups) -> Iterator[Concern]:
    """Groups that a later campaign scores as new, though they look like some that the stage has seen."""
    axes = {axis: () for axis in seen if axis in later.recordings and axis not in ("recording", BLOCK)}
    for axis, groups in groups_in(later, scored, axes).items():
        yield from _two_spellings(
            axis, groups, seen[axis], f"stand in campaign {campaign} and in the training"
        )


def _two_spellings(axis: str, own: Sequence[str], others: Sequence[str], where: str) -> Iterator[Concern]:
    others = [name for name in others if name not in own]
    for names in alike([*own, *others]):
        if names[0] in own and names[-1] in others:
            quoted = listed(f'"{name}"' for name in names)
            yield Concern(
                "two_spellings",
                f"The {axis} values {quoted} {where}, and look like one {axis}. "
                "Spell them the same, or clearly apart.",
            )
