"""Two candidates on the same people, compared person by person."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

from ..errors import AnalysisError, some
from ..stats import PairedPeople, compare_people
from ..store import KNOWN_MEASURES, Declaration, Snapshot, describe_groups
from .declared import claims_of, rotations_of
from .ideas import distinct_ideas
from .judging import judge
from .people import PeopleClaim

_MARGIN = 0.05
_WINDOW_KEYS = ("window.length", "window.label", "window.before", "window.pool", "data.rate")
Named = tuple[Snapshot, str | None]  # a study, and the start of a candidate's hash; None for its latest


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
    """One of the two."""

    name: str
    snapshot: Snapshot
    declaration: Declaration
    claim: PeopleClaim
    is_idea: bool  # it was only tried on the development people

    @cached_property
    def scores(self) -> Mapping[str, float]:
        scores = self.claim.medians(self.snapshot)
        if not scores or len(scores) < len(self.claim.people):
            command = "develop" if self.is_idea else "run"
            raise AnalysisError(
                f'"{self.name}" has not scored every {self.claim.axis} yet. '
                f"Finish it with `trueshift {command}`."
            )
        return scores

    @property
    def everyone(self) -> tuple[str, frozenset[str]]:
        return self.claim.axis, frozenset((*self.claim.people, *self.claim.choosers))

    @property
    def classes(self) -> set[str]:
        return {label for cell in self.claim.cells for label in (*cell.classes, *cell.fold.trained)}

    @property
    def windows(self) -> list[object]:
        return [self.declaration.candidate_values.get(key) for key in _WINDOW_KEYS]

    def classes_of(self, person: str) -> set[str]:
        return {label for cell in self.claim.people[person] for label in cell.classes}


def compare_snapshots(a: Named, b: Named, margin: float | None, comparisons: int) -> Comparison:
    """Refuses candidates that differ in their people, their classes or their measure."""
    pairs = list(product(_sides(*a), _sides(*b)))
    first, second = next((pair for pair in pairs if pair[0].everyone == pair[1].everyone), pairs[0])
    _require_comparable(first, second)
    scores = {
        name: (score, second.scores[name]) for name, score in first.scores.items() if name in second.scores
    }
    sign = -1 if KNOWN_MEASURES[first.claim.measure].lower_is_better else 1
    advantages = [sign * (of_a - of_b) for of_a, of_b in scores.values()]
    if margin is None:
        margin = _MARGIN * (1 if sign > 0 else first.claim.usual_rule.threshold)
    paired = compare_people(advantages, margin, first.claim.share, comparisons)
    return Comparison(
        **vars(replace(paired, median_difference=sign * paired.median_difference)),
        a=first.name,
        b=second.name,
        axis=first.claim.axis,
        measure=first.claim.measure,
        scores=scores,
        notes=tuple(_notes(first, second, scores)),
    )


def _sides(snapshot: Snapshot, start: str | None) -> list[_Side]:
    """As the candidate was judged, the latest first, and then as it was tried in development."""
    study = snapshot.source.name
    judged = [old for old in reversed(snapshot.declarations.values()) if old.candidate]
    ideas = distinct_ideas(snapshot)
    if start is None:
        declared = [snapshot.declaration] if snapshot.declaration else []
    else:
        declared = [old for old in (*judged, *ideas.values()) if (old.candidate or "").startswith(start)]
        if start in ideas:
            declared = [old for old in declared if old.stages] + [ideas[start]]
    if len({old.candidate for old in declared}) > 1:
        raise AnalysisError(f'Several candidates of "{study}" begin with "{start}". Give more of the hash.')
    known = list(dict.fromkeys([*((old.candidate or "")[:8] for old in judged), *ideas]))
    if not declared and known:
        raise AnalysisError(
            f'Name a candidate of "{study}" after its folder and a colon. It has {some(known, 20)}.'
        )
    name = study if start is None else f"{study}:{start}"
    sides = [
        _Side(name, snapshot, old, claim, is_idea=old in ideas.values())
        for old in declared
        if (claim := _over_people(old))
    ]
    if not sides:
        raise AnalysisError(f'"{name}" has no fold for each person. Run it with protocol.population=subject.')
    return sides


def _over_people(declaration: Declaration) -> PeopleClaim | None:
    claims = [*claims_of(declaration), *rotations_of(declaration)]
    over_people = [claim for claim in claims if isinstance(claim, PeopleClaim) and claim.campaign is None]
    return max(over_people, key=lambda claim: (claim.decides, claim.axis == "subject"), default=None)


def _require_comparable(first: _Side, second: _Side) -> None:
    both = f'"{first.name}" and "{second.name}"'
    if first.everyone != second.everyone:
        of_a, of_b = (
            describe_groups({side.claim.axis: tuple(side.claim.people)}) for side in (first, second)
        )
        raise AnalysisError(f"{both} held out different people: {of_a}, against {of_b}.")
    if odd := sorted(first.classes ^ second.classes):
        raise AnalysisError(f"{both} have different classes: only one of them has {some(odd, 8)}.")
    targets = [side.declaration.candidate_values.get("data.columns.target") for side in (first, second)]
    if targets[0] != targets[1]:
        raise AnalysisError(f"{both} predict different targets: {targets[0]} and {targets[1]}.")
    if first.claim.measure != second.claim.measure:
        raise AnalysisError(
            f"{both} bind different measures: {first.claim.measure} and {second.claim.measure}."
        )


def _notes(first: _Side, second: _Side, people: Mapping[str, object]) -> Iterator[str]:
    axis = first.claim.axis
    for side in (first, second):
        findings = () if side.is_idea else judge(side.snapshot, side.declaration).findings
        blocking = {finding.code: finding.text for finding in reversed(findings) if finding.blocks}
        yield from (f'"{side.name}" is blocked: {text}' for text in reversed(blocking.values()))
    if first.claim.given_models or second.claim.given_models:
        yield "This is about the models that made the imported predictions, and not about fresh trainings."
    if first.is_idea or second.is_idea:
        yield "These are the development people. An idea that was picked by their scores leans high here."
    if choosers := tuple(dict.fromkeys((*first.claim.choosers, *second.claim.choosers))):
        yield f"Left out, since they chose a candidate: {describe_groups({axis: choosers})}."
    if first.declaration.imported != second.declaration.imported:
        yield "One was imported, so it is not checked that the two are scored on the same examples."
    elif first.declaration.data != second.declaration.data:
        yield (
            "The two were made on different data: their recordings, labels or channels differ. One that "
            "leaves hard samples out scores higher by that alone."
        )
    elif first.windows != second.windows:
        yield "The two cut their windows differently, so they are not scored on quite the same samples."
    if unlike := tuple(name for name in people if first.classes_of(name) != second.classes_of(name)):
        yield f"These have other classes in the one than in the other: {describe_groups({axis: unlike})}."
