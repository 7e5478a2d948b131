"""What the held-out data of an earlier look have lost since, or had altered."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, product

import numpy as np
from numpy.typing import NDArray

from ..errors import StoreError
from ..measures import ERRORS
from ..store import Declaration
from .cells import Cell, Members
from .claim import Claim, Look

_SAME_RATE = 0.1  # recordings whose usual rates differ by more were resampled
_RESAMPLING_LOSS = 0.02
_SAME_TARGET = 1e-3  # of the largest, as after saving them with fewer digits
_NARROWER = 0.75
_MOST_LOST = 0.05  # of the usable samples


@dataclass(frozen=True)
class Losses:
    """Holds the cells of one look against today's declaration."""

    look: Look
    declaration: Declaration

    def is_thinned(self, cell: Cell, successors: Sequence[Cell] | None) -> bool:
        """Whether the cells in its place have lost recordings, classes or samples."""
        if not successors:
            return False
        people = {successor.name: successor for successor in successors}.values()
        classes = {label for successor in successors for label in successor.present}
        recordings = sum(person.recordings or 0 for person in people)
        if len(cell.present) > len(classes) or (cell.recordings or 0) > recordings:
            return True
        now = sum((Counter(person.labelled) for person in people), Counter())
        if not now or self.look.declaration.data == self.declaration.data:
            return False
        if self._lost_within(cell, people):
            return True
        scale = self._resampled()
        if any(count * scale > now[label] for label, count in cell.labelled.items() if label in now):
            return True
        return self._labelled_samples(cell) * scale > now.total()

    def _lost_within(self, cell: Cell, successors: Iterable[Cell]) -> bool:
        """Whether its recordings were removed, trimmed or emptied, which the total may not show.

        One that keeps its content was at most renamed. Where none keeps that or its name, all are new.
        """
        before, now = self.look.declaration.recording_hashes, self.declaration.recording_hashes
        if before.keys().isdisjoint(now) and set(before.values()).isdisjoint(now.values()):
            return False
        had: Counter[str] = Counter()
        for digest, count in cell.usable.items():
            had[now.get(digest) or before[digest]] += count
        has: Counter[str] = Counter()
        for digest, count in chain.from_iterable(successor.usable.items() for successor in successors):
            has[now[digest]] += count
        scale = self._resampled()
        lost = sum(max(0, count - has[name] / scale) for name, count in had.items())
        return not had.keys() <= has.keys() or lost > _MOST_LOST * had.total()

    def lost_windows(self, cell: Cell, claim: Claim) -> bool:
        """Whether pieces that were scored now give no example, as under a longer window or more channels."""
        successors = claim.successors(cell) or ()
        if len({successor.name for successor in successors}) > 1:  # its people have a cell each now
            pairs = [(cell.unheld((claim.axes[0], own.name)), own.unheld()) for own in successors]
        else:
            pairs = [(cell.unheld(part), own.unheld(part)) for own, part in product(successors, cell.parts)]
        return any(
            now.windowless - before.windowless > _MOST_LOST
            for before, now in pairs
            if before.windowless is not None and now.windowless is not None
        )

    def thinned_selection(self, cell: Cell, successor: Cell) -> bool:
        """Whether the same selection groups have fewer samples within the reach of a window."""
        before, now = cell.fold.selection_samples, successor.fold.selection_samples
        if before is None or now is None or cell.fold.selection != successor.fold.selection:
            return False
        return now < (1 - _MOST_LOST) * before * self._resampled()

    def has_other_targets(self, cell: Cell, claim: Claim) -> bool:
        """As after clipping or rescaling them. Other windows give other means, but much the same range."""
        is_same_data = self.look.declaration.data == self.declaration.data and not self.declaration.imported
        if claim.measure not in ERRORS or self.look.claim.measure not in ERRORS or is_same_data:
            return False
        successors = {successor.name: successor for successor in claim.successors(cell) or ()}
        before = self._targets([cell])
        now = self._targets(successors.values())
        if before is None or now is None:
            return False
        if len(before) == len(now):
            return not np.allclose(before, now, rtol=0, atol=_SAME_TARGET * np.abs(before).max())
        return bool(np.ptp(now) < _NARROWER * np.ptp(before))

    def _targets(self, cells: Iterable[Cell]) -> NDArray[np.float64] | None:
        """All that the cells have, their supports' too, sorted. None until each has a scoring."""
        targets = []
        for cell in cells:
            members = Members.of(self.look.snapshot, replace(cell, key=cell.data.key))
            try:
                arrays = members.scoring(members.runs[0]).arrays if members.runs else {}
            except StoreError:  # a pass is confirmed from the same files, which names a damaged one
                return None
            if "target" not in arrays:
                return None
            targets.append(arrays["target"][arrays["truth"] >= 0])
        return np.sort(np.concatenate(targets)) if sum(map(len, targets)) else None

    def _labelled_samples(self, cell: Cell) -> int:
        """Before format 3, only the scorings counted them."""
        if cell.labelled or self.look.declaration.imported:
            return sum(cell.labelled.values())
        members = Members.of(self.look.snapshot, cell)
        return sum(members.scoring(members.runs[0]).about.labelled) if members.runs else 0

    def _resampled(self) -> float:
        """How many of today's samples one of the look's stands for, at the least."""
        old = self.look.declaration
        if not (old.rates and self.declaration.rates):
            return 1.0
        ratio = self.declaration.rates[1] / old.rates[1]
        return 1.0 if abs(ratio - 1) < _SAME_RATE else ratio * (1 - _RESAMPLING_LOSS)
