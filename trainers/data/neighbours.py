"""Which classes adjoin which, for the neighbour-tolerant measure."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from ..errors import InputError
from ..wording import listed


def tolerated_sets(
    classes: Sequence[str],
    order: Sequence[str],
    edges: Sequence[tuple[str, str]],
    segment_of: Mapping[str, str],
) -> dict[str, tuple[str, ...]] | None:
    """For each class, the classes of adjacent segments. A class is its own segment unless mapped to one.
    Another class of the same segment, such as the opposite direction, is no neighbour."""
    pairs = {*pairwise(order), *edges}
    if not pairs:
        return None
    segment = {name: segment_of.get(name, name) for name in classes}
    known = {*segment.values(), *segment_of.values()}
    if strangers := sorted({name for pair in pairs for name in pair} - known):
        raise InputError(
            f"protocol.neighbours names {listed(strangers)}, but the data have {listed(sorted(known))}."
        )
    pairs = {pair for a, b in pairs if a != b for pair in ((a, b), (b, a))}
    return {
        name: tuple(other for other in classes if (segment[name], segment[other]) in pairs)
        for name in classes
    }
