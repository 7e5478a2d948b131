"""Two studies on the same people, compared person by person."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import AnalysisError
from ..stats import PairedPeople, compare_people
from ..store import Declaration, Snapshot, describe_groups
from .judging import judge
from .members import Candidate, binding_measure, rotated_scores
from .people import judge_population


@dataclass(frozen=True, kw_only=True)
class Comparison(PairedPeople):
    """`scores` has each person's median score under A and under B. `notes` name what limits it."""

    a: str
    b: str
    axis: str
    measure: str
    scores: Mapping[str, tuple[float, float]]
    notes: tuple[str, ...] = ()


def compare_snapshots(a: Snapshot, b: Snapshot, margin: float, comparisons: int) -> Comparison:
    """Refuses studies that differ in their data, their measure or the people that they held out."""
    names, (first, second) = (a.source.name, b.source.name), (_medians(a), _medians(b))
    both = f'"{names[0]}" and "{names[1]}"'
    if first.axis != second.axis or {*first.scores, *first.choosers} != {*second.scores, *second.choosers}:
        sides = (describe_groups({one.axis: tuple(one.scores)}) for one in (first, second))
        raise AnalysisError("{} held out different people: {}, against {}.".format(both, *sides))
    if first.declaration.data != second.declaration.data:
        raise AnalysisError(
            f"{both} were made on different data: their recordings, labels or data.channels differ. To "
            "compare "
            "channels, read them all in both studies and choose with features.sets."
        )
    if first.measure != second.measure:
        raise AnalysisError(f"{both} bind different measures: {first.measure} and {second.measure}.")
    scores = {
        name: (score, second.scores[name]) for name, score in first.scores.items() if name in second.scores
    }
    notes = [
        f'"{name}" is blocked: {one.text}'
        for name, snapshot in zip(names, (a, b), strict=True)
        for one in judge(snapshot).findings
        if one.blocks
    ]
    if choosers := tuple(dict.fromkeys((*first.choosers, *second.choosers))):
        notes.append(f"Left out, since they chose a candidate: {describe_groups({first.axis: choosers})}.")
    windows = [
        {
            key: value
            for key, value in one.declaration.candidate_values.items()
            if key in ("window.length", "window.label", "data.rate")
        }
        for one in (first, second)
    ]
    if windows[0] != windows[1]:
        notes.append(
            "The two cut their windows differently, so they are not scored on quite the same samples."
        )
    share = first.declaration.population.share if first.declaration.population else 0.8
    found = compare_people([x - y for x, y in scores.values()], margin, share, comparisons)
    return Comparison(
        **vars(found),
        a=names[0],
        b=names[1],
        axis=first.axis,
        measure=first.measure,
        scores=scores,
        notes=tuple(notes),
    )


@dataclass(frozen=True)
class _Medians:
    declaration: Declaration
    axis: str
    measure: str
    scores: Mapping[str, float]
    choosers: tuple[str, ...]


def _medians(snapshot: Snapshot) -> _Medians:
    declaration, name = snapshot.declaration, snapshot.source.name
    if declaration is not None and declaration.population is not None:
        found = judge_population(snapshot, declaration)
        if not found.people or not all(person.scores for person in found.people):
            raise AnalysisError(
                f'"{name}" has not scored every {found.axis} yet. Finish it with `trueshift run`.'
            )
        scores = {person.name: person.median for person in found.people}
        return _Medians(declaration, found.axis, found.measure, scores, found.not_counted)
    rotated: Any = declaration and rotated_scores(Candidate(snapshot, declaration))
    if declaration is None or rotated.empty:
        raise AnalysisError(f'"{name}" has no fold for each person. Run it with protocol.population=subject.')
    axis = "subject" if "subject" in set(rotated["axis"]) else rotated["axis"].iloc[0]
    scores = rotated.loc[rotated["axis"] == axis].groupby("group")["score"].median().to_dict()
    choosers = declaration.chosen_on.get(axis, ()) if len(declaration.configurations) > 1 else ()
    counted = {person: score for person, score in scores.items() if person not in choosers}
    return _Medians(declaration, axis, binding_measure(declaration), counted, choosers)
