"""Two studies on the same people, compared person by person."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..errors import AnalysisError
from ..stats import PairedPeople, compare_people
from ..store import Declaration, Snapshot, describe_groups
from .declared import claims_of, rotations_of
from .judging import judge
from .people import PeopleClaim

_WINDOW_KEYS = ("window.length", "window.label", "window.before", "window.pool", "data.rate")


@dataclass(frozen=True, kw_only=True)
class Comparison(PairedPeople):
    """`scores` has each person's median score under A and under B. `notes` name what limits it."""

    a: str
    b: str
    axis: str
    measure: str
    scores: Mapping[str, tuple[float, float]]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Side:
    """One of the two, with each person's median score."""

    name: str
    snapshot: Snapshot
    declaration: Declaration
    claim: PeopleClaim
    scores: Mapping[str, float]

    @classmethod
    def of(cls, snapshot: Snapshot) -> "_Side":
        name = snapshot.source.name
        declaration = snapshot.declaration
        claims = [*claims_of(declaration), *rotations_of(declaration)] if declaration else []
        over_people = [claim for claim in claims if isinstance(claim, PeopleClaim) and claim.campaign is None]
        if declaration is None or not over_people:
            raise AnalysisError(
                f'"{name}" has no fold for each person. Run it with protocol.population=subject.'
            )
        claim = max(over_people, key=lambda claim: (claim.decides, claim.axis == "subject"))
        scores: dict[str, list[float]] = {}
        for cell, members in zip(claim.cells, claim.members(snapshot), strict=True):
            scores.setdefault(cell.name, []).extend(members.values(claim.measure_of(cell)))
        if not scores or not all(scores.values()):
            raise AnalysisError(
                f'"{name}" has not scored every {claim.axis} yet. Finish it with `trueshift run`.'
            )
        medians = {person: float(np.median(own)) for person, own in scores.items()}
        return cls(name, snapshot, declaration, claim, medians)

    @property
    def everyone(self) -> set[str]:
        return {*self.scores, *self.claim.choosers}

    @property
    def windows(self) -> list[object]:
        return [self.declaration.candidate_values.get(key) for key in _WINDOW_KEYS]


def compare_snapshots(a: Snapshot, b: Snapshot, margin: float, comparisons: int) -> Comparison:
    """Refuses studies that differ in their data, their measure or the people that they held out."""
    first, second = _Side.of(a), _Side.of(b)
    _require_comparable(first, second)
    scores = {
        name: (score, second.scores[name]) for name, score in first.scores.items() if name in second.scores
    }
    differences = [of_a - of_b for of_a, of_b in scores.values()]
    return Comparison(
        **vars(compare_people(differences, margin, first.claim.share, comparisons)),
        a=first.name,
        b=second.name,
        axis=first.claim.axis,
        measure=first.claim.measure,
        scores=scores,
        notes=tuple(_notes(first, second)),
    )


def _require_comparable(first: _Side, second: _Side) -> None:
    both = f'"{first.name}" and "{second.name}"'
    if first.claim.axis != second.claim.axis or first.everyone != second.everyone:
        of_a, of_b = (describe_groups({side.claim.axis: tuple(side.scores)}) for side in (first, second))
        raise AnalysisError(f"{both} held out different people: {of_a}, against {of_b}.")
    if first.declaration.data != second.declaration.data:
        raise AnalysisError(
            f"{both} were made on different data: their recordings, labels or data.channels differ. To "
            "compare channels, read them all in both studies and choose with features.sets."
        )
    if first.claim.measure != second.claim.measure:
        raise AnalysisError(
            f"{both} bind different measures: {first.claim.measure} and {second.claim.measure}."
        )


def _notes(first: _Side, second: _Side) -> list[str]:
    notes = [
        f'"{side.name}" is blocked: {finding.text}'
        for side in (first, second)
        for finding in judge(side.snapshot).findings
        if finding.blocks
    ]
    if choosers := tuple(dict.fromkeys((*first.claim.choosers, *second.claim.choosers))):
        notes.append(
            f"Left out, since they chose a candidate: {describe_groups({first.claim.axis: choosers})}."
        )
    if first.windows != second.windows:
        notes.append(
            "The two cut their windows differently, so they are not scored on quite the same samples."
        )
    return notes
