"""Finds what stands twice in the data, exactly or nearly. docs/methods/leaks.md has the methods.

`index` holds all that is found in a study's recordings, and `later` compares a later campaign with them, or
with the `sketch` that a study stores. `stretches`, `shapes` and `rows` are the three ways to know a copy.
"""

from .index import copied_groups, copy_concerns, refuse_excerpts
from .later import later_copies
from .opened import recordings_in
from .outlines import outlines, own_outlines
from .sketch import Sketch
from .stretches import (
    Stretches,
    content_hashes,
    recordings_by_hash,
    refuse_trained,
    sorted_content,
    usable_by_hash,
)

__all__ = [
    "Sketch", "Stretches", "content_hashes", "copied_groups", "copy_concerns", "later_copies", "outlines",
    "own_outlines", "recordings_by_hash", "recordings_in", "refuse_excerpts", "refuse_trained",
    "sorted_content", "usable_by_hash",
]  # fmt: skip
