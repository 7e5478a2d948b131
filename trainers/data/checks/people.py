"""One person on both sides of a split: under two spellings, or because no split goes by people."""

from collections.abc import Iterator, Sequence

from ...arrays import BoolArray
from ...errors import listed
from ..names import alike, naturally
from ..signals import BLOCK, Samples
from ..splits import Fold, Groups, groups_in
from ..table import Concern
from .layout import facing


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
