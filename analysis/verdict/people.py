"""The verdict over people: each person's trainings against the rule, and the bound on their share."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from ..stats import (
    DIFFERENCE,
    PopulationAssessment,
    Rule,
    Status,
    assess_population,
    paired_difference,
    tested_frame,
    worst,
)
from ..store import (
    Declaration,
    DeclaredCampaign,
    DeclaredFold,
    DeclaredPopulation,
    Finding,
    Snapshot,
    describe_groups,
)
from ..store import format as fmt
from ..tables import HELDOUT
from . import evidence
from .members import Members, binding_measure, find_members

_LEAST_OF_A_CLASS = 0.5  # of the trainings must clear the rule for those who have it


@dataclass(frozen=True, kw_only=True)
class PersonResult:
    """The trainings that held one person out, as scored on that person."""

    name: str
    label: str | None  # where each person has one class
    planned: int
    scores: tuple[float, ...]
    cleared: tuple[bool, ...]  # whether each met the whole rule
    threshold: float | None
    missed_on: tuple[str, ...]  # the parts of the rule that some training missed
    run_ids: tuple[str, ...] = field(repr=False)

    @property
    def share(self) -> float:
        return sum(self.cleared) / max(1, len(self.cleared))

    @property
    def median(self) -> float:
        return float(np.median(self.scores)) if self.scores else math.nan


@dataclass(frozen=True, kw_only=True)
class PopulationVerdict:
    """For at least `share` of new people, does a fresh training clear the rule? `bound` is what is shown.

    Where each person has one class, `by_label` has each class's assessment, and `bound` is the lowest.
    """

    axis: str
    status: Status
    counted: int
    share: float
    bound: float | None = None  # None while trainings are missing
    more_needed: int | None = None
    mean: float | None = None
    attempt: int = 1
    measure: str
    campaign: str | None = None
    not_counted: tuple[str, ...] = ()
    people: tuple[PersonResult, ...] = ()  # the worst first
    by_label: Mapping[str, PopulationAssessment] = field(default_factory=dict)
    reasons: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()

    @property
    def title(self) -> str:
        return f"each {self.axis}" + ("" if self.campaign is None else f" in {self.campaign}")

    def to_frame(self) -> pd.DataFrame:
        """A row for each person, the worst first."""
        rows = [
            (
                self.campaign,
                one.name,
                one.label,
                len(one.scores),
                one.share,
                one.median,
                min(one.scores, default=None),
                one.threshold,
            )
            for one in self.people
        ]
        return pd.DataFrame(
            rows,
            columns=pd.Index(["campaign", "group", "label", "n", "cleared", "median", "lowest", "threshold"]),
        )

    @property
    def missed(self) -> tuple[str, ...]:
        """The people for whom some training missed the rule."""
        return tuple(person.name for person in self.people if not all(person.cleared))


@dataclass(frozen=True)
class _Scored:
    """One person, under the fold whose models never saw them."""

    name: str
    fold: DeclaredFold | None
    rule: Rule
    members: Members
    part: DeclaredFold | DeclaredCampaign


def judge_population(
    snapshot: Snapshot, declaration: Declaration, attempt: int = 1, campaign: str | None = None
) -> PopulationVerdict:
    """On the training campaigns, or on a later one. It leaves the findings out: see `population_findings`."""
    population, scored = declaration.population, _scored(snapshot, declaration, campaign)
    assert population is not None
    return _judged(population, scored, _measure(declaration), attempt, campaign)


def population_findings(
    snapshot: Snapshot, declaration: Declaration, verdict: PopulationVerdict
) -> Iterator[Finding]:
    population, scored = declaration.population, _scored(snapshot, declaration, verdict.campaign)
    assert population is not None
    for one in scored:
        yield from (
            finding for finding in one.part.findings if finding.code not in ("class_absent", "same_walk")
        )
        yield from evidence.of_members(one.members, one.part.mixed, {population.axis: (one.name,)}, one.rule)
    yield from _of_classes(scored, verdict)
    if verdict.status == "pass":
        yield from [
            found for one in scored for found in evidence.unconfirmed(one.members)
        ] or evidence.sampling_error(
            [one.members.scoring(one.members.runs[0]) for one in scored],
            evidence.pooled_checks(
                [one.rule for one in scored],
                [row for one in scored for row in one.members.measured(one.rule)],
            ),
        )
    for one in scored[:1]:
        yield from evidence.identical_members(one.members)
    if any(one.part.mixed for one in scored):
        found = _judged(
            population, _on_all_windows(scored), verdict.measure, verdict.attempt, verdict.campaign
        )
        if found.bound is not None and verdict.bound is not None:
            yield Finding(
                "scope"
                if worst([found.status, verdict.status]) == verdict.status
                else "missed_on_all_windows",
                "On all the windows that `predict` answers, those that mix labels included, "
                f"{found.mean:.0%} of the trainings clear the rule against {verdict.mean:.0%}, and the "
                "bound is "
                f"{found.bound:.3f} against {verdict.bound:.3f}.",
            )


def shortfalls(snapshot: Snapshot, declaration: Declaration) -> Iterator[PopulationVerdict]:
    """Its verdicts that people's misses kept from a pass: on any campaign, and on all windows too."""
    population = declaration.population
    assert population is not None
    for campaign in (None, *dict.fromkeys(one.campaign for one in population.campaigns)):
        scored = _scored(snapshot, declaration, campaign)
        for some in (scored, *[_on_all_windows(scored)] * any(one.part.mixed for one in scored)):
            found = _judged(population, some, _measure(declaration), 1, campaign)
            if found.missed and (found.status != "pass" or any(_of_classes(some, found))):
                yield found


def certain_to_fall_short(population: DeclaredPopulation, cleared: Mapping[str, bool]) -> bool:
    """By whether each finished run, by key, cleared its rule. Only whole rounds count, a training of every
    person in each, so that the order of finishing decides nothing and everyone has a score."""
    keys = [fold.ensemble.run_keys for fold in population.folds if fold.ensemble]
    rounds = list(takewhile(lambda own: all(key in cleared for key in own), zip(*keys, strict=True)))
    for label in {fold.present for fold in population.folds} if population.by_label and rounds else {None}:
        own = [label in (None, fold.present) for fold in population.folds]
        misses = sum(mine and not cleared[key] for one in rounds for key, mine in zip(one, own, strict=True))
        allowed = (
            0 if population.each_group else (1 - population.share) * sum(own) * len(keys[0] if keys else ())
        )
        if misses > allowed + 1e-9:
            return True
    return False


def learning_curve(snapshot: Snapshot, declaration: Declaration) -> pd.DataFrame:
    """A row for each number of people trained on: the median person's score, and the paired difference
    to training on all the others."""
    population, measure = declaration.population, _measure(declaration)
    medians: defaultdict[int, dict[str, float]] = defaultdict(dict)
    for fold in (*population.thinned, *population.folds) if population and population.thinned else ():
        if population and (scores := find_members(snapshot, fold).having(measure).values(measure)):
            trained_on = len(fold.seen[population.axis]) - len(fold.selection.get(population.axis, ()))
            medians[trained_on][population.person(fold)] = float(np.median(scores))
    table: Any = pd.DataFrame(medians).sort_index(axis=1)
    rows = [
        {"trained_on": size, "score": table[size].median()}
        | (
            {"reason": None}
            if size == table.columns[-1]
            else asdict(paired_difference(table[size], table.iloc[:, -1]))
        )
        for size in table.columns
    ]
    return tested_frame(rows, ["trained_on", "score", *DIFFERENCE])


def _measure(declaration: Declaration) -> str:
    """With one class to a person, only the share of right answers is a score."""
    by_label = declaration.population and declaration.population.by_label
    return "accuracy" if by_label else binding_measure(declaration)


def _scored(snapshot: Snapshot, declaration: Declaration, campaign: str | None) -> list[_Scored]:
    population = declaration.population
    assert population is not None
    folds = {fold.split: fold for fold in population.folds}
    parts = (
        population.folds
        if campaign is None
        else [one for one in population.campaigns if one.campaign == campaign]
    )
    return [
        _Scored(
            population.person(part),
            fold := folds.get(part.split),
            part.rule,
            find_members(snapshot, fold, part.key if isinstance(part, DeclaredCampaign) else HELDOUT),
            part,
        )
        for part in parts
        if part.rule is not None
    ]


def _on_all_windows(scored: list[_Scored]) -> list[_Scored]:
    return [
        replace(one, members=replace(one.members, key=fmt.all_windows(one.members.key)).having("accuracy"))
        if one.part.mixed
        else one
        for one in scored
    ]


def _of_classes(scored: list[_Scored], verdict: PopulationVerdict) -> Iterator[Finding]:
    """A model that never gives a class can clear the rule for all the people who lack it."""
    people, shares = {one.name: one for one in verdict.people}, defaultdict(list)
    for one in scored:
        for label in one.part.present:
            shares[label].append(people[one.name].share)
    if verdict.campaign is not None and scored and len(shares) < 2:
        yield Finding(
            "campaign_not_judged",
            f"The models may fail on campaign {verdict.campaign}, which has under two trained classes.",
        )
    for label, own in shares.items() if verdict.bound is not None and verdict.status != "fail" else ():
        if np.mean(own) < min(verdict.share, _LEAST_OF_A_CLASS):
            yield Finding(
                "missed_on_class",
                f"Only {np.mean(own):.0%} of the trainings cleared the rule for the {len(own)} held out by "
                f"{verdict.axis} who have the class {label}.",
            )


def _judged(
    population: DeclaredPopulation, scored: list[_Scored], measure: str, attempt: int, campaign: str | None
) -> PopulationVerdict:
    people = [_person(one, measure, population.by_label) for one in scored]
    verdict = PopulationVerdict(
        axis=population.axis,
        status="provisional",
        counted=len({one.part.split for one in scored}),
        share=population.share,
        attempt=attempt,
        measure=measure,
        campaign=campaign,
        not_counted=population.choosers,
        people=tuple(sorted(people, key=lambda one: (one.share, one.median if one.scores else 0))),
    )
    axis, planned, done = (
        population.axis,
        sum(one.planned for one in people),
        sum(len(one.cleared) for one in people),
    )
    if not done or done < planned:
        cleared = {
            run.run_key: good
            for one, person in zip(scored, people, strict=True)
            for run, good in zip(one.members.having(measure).runs, person.cleared, strict=True)
        }
        if campaign is None and certain_to_fall_short(population, cleared):
            text = (
                f"Certain to fail after {done} of {planned} trainings: {done - sum(cleared.values())} "
                "missed the rule."
            )
            return replace(
                verdict, status="fail", mean=float(np.mean([one.share for one in people])), reasons=(text,)
            )
        text = (
            f"{planned - done} of {planned} trainings are not scored yet."
            if planned
            else f"No {axis} is scored yet."
        )
        return replace(verdict, reasons=(text,))
    # People who share a fold's models are not independent, so they count as one: the worst of them.
    shares: defaultdict[str | None, dict[str, float]] = defaultdict(dict)
    for one, person in zip(scored, people, strict=True):
        shares[person.label][one.part.split] = min(person.share, shares[person.label].get(one.part.split, 1))
    found = {
        label: assess_population(list(own.values()), population.share, attempt)
        for label, own in shares.items()
    }
    reasons = [_shortfall(one, axis, label) for label, one in found.items() if one.status != "pass"]
    status, more = worst([one.status for one in found.values()]), [one.more_needed for one in found.values()]
    if population.each_group and verdict.missed:
        status, more = "fail", [None]
        reasons.append(
            "With protocol.each_group nobody may miss the rule, but "
            f"{describe_groups({axis: verdict.missed})} did."
        )
    return replace(
        verdict,
        status=status,
        bound=min(one.bound for one in found.values()),
        mean=float(np.mean([share for own in shares.values() for share in own.values()])),
        more_needed=None if None in more else sum(filter(None, more)),
        by_label={label: one for label, one in found.items() if label is not None},
        reasons=tuple(reasons),
    )


def _person(scored: _Scored, measure: str, by_label: bool) -> PersonResult:
    members, rule = scored.members.having(measure), scored.rule
    rows = members.measured(rule)
    return PersonResult(
        name=scored.name,
        label=next(iter((*scored.part.present, *scored.part.unknown)), None) if by_label else None,
        planned=members.planned,
        scores=tuple(members.values(measure) or ()),
        cleared=tuple(rule.cleared_by(row) for row in rows),
        threshold=rule.limit(measure),
        missed_on=tuple(
            dict.fromkeys(
                one.name
                for one in rule.requirements
                for row in rows
                if row[one.name] is not None and not one.met(row[one.name])
            )
        ),
        run_ids=tuple(run.run_id for run in members.runs),
    )


def _shortfall(found: PopulationAssessment, axis: str, label: str | None) -> str:
    whose = "" if label is None else f" of class {label}"
    seen = (
        f"Over {found.counted} held out by {axis}{whose}, {found.mean:.0%} of the trainings cleared the rule"
    )
    if found.status == "fail":
        return f"{seen}, and the claim is {found.share:.0%}."
    more = f" {found.more_needed} more, all clearing, would make it pass." if found.more_needed else ""
    again = f" at attempt {found.attempt}" * (found.attempt > 1)
    return f"{seen}. That shows only {found.bound:.1%}{again}, and the claim is {found.share:.0%}.{more}"
