"""What earlier declarations of a study were judged to be. Making a missed test easier blocks a pass."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ..stats import GUARDED, Rule, people_needed, repeats_needed, worst
from ..store import (
    Declaration,
    DeclaredCampaign,
    DeclaredFold,
    DeclaredPopulation,
    Finding,
    Snapshot,
    describe_groups,
)
from ..tables import HELDOUT
from . import evidence
from .members import Members, find_members
from .people import PopulationVerdict, judge_population, shortfalls


@dataclass(frozen=True)
class _Seen:
    """An earlier ensemble on one data set. It counts from its first finished member, which `verdict`
    shows."""

    declaration: Declaration
    fold: DeclaredFold
    later: DeclaredCampaign | None
    rule: Rule
    status: str  # or `deleted`
    missed: bool


class History:
    """Deleted runs count here, and so do those that were purged after a driver had shown their verdict."""

    def __init__(self, snapshot: Snapshot, declaration: Declaration) -> None:
        self.snapshot, self.ever, self.declaration = snapshot, snapshot.ever, declaration
        seen, standing = list(self._ensembles()), {later.key for later in declaration.campaigns}
        # An ensemble that missed the rule on a campaign which still stands has missed its test.
        aged = {
            one.fold.ensemble: one.status
            for one in seen
            if one.missed and one.later and one.later.key in standing
        }
        self.seen = [
            replace(one, missed=True, status=aged[one.fold.ensemble])
            if one.fold.ensemble in aged and not (one.later or one.missed)
            else one
            for one in seen
        ]
        self.populations = list(self._populations())

    def tries(self, stage: DeclaredFold, run_key: str) -> int:
        """Which try of the candidate on this held-out data an ensemble is, by its first run key."""
        return 1 + len(
            {
                ensemble.run_keys[0]
                for one in self.seen
                if (ensemble := one.fold.ensemble) and not one.later and one.fold.held_out == stage.held_out
                if one.declaration.candidate == self.declaration.candidate and ensemble.run_keys[0] != run_key
                if len(ensemble.run_keys) >= repeats_needed(ensemble.tries + one.declaration.earlier_attempts)
            }
        )

    @cached_property
    def attempt(self) -> int:
        """Of the population: one more than the others that these people judged before, and that could
        pass."""
        population, declarations = (
            self.declaration.population,
            (*self.ever.declarations.values(), self.declaration),
        )
        attempt, known = 1 + max(old.earlier_attempts for old in declarations), set()
        for old, _ in self.populations if population else ():
            assert old.population is not None and population is not None
            if (keys := _run_keys(old.population)) == _run_keys(population):
                break
            same = _people(old.population) & _people(population)
            if (
                same
                and keys not in known
                and _smallest_class(old.population) >= people_needed(old.population.share, attempt)
            ):
                attempt += 1
            known.add(keys)
        return attempt

    def of_stage(self, stage: DeclaredFold, members: Members) -> Iterator[Finding]:
        own = [one for one in self.seen if not one.later and one.fold.name == stage.name]
        same = [one for one in own if one.fold.held_out == stage.held_out]
        attempts = {
            one.fold.ensemble.run_keys[
                0
            ]: f"{one.declaration.candidate_name} with n = {len(one.fold.ensemble.run_keys)}, {one.status}"
            for one in same
            if one.fold.ensemble
        }
        earlier = [
            text for key, text in attempts.items() if not stage.ensemble or key != stage.ensemble.run_keys[0]
        ]
        topped_up = list(self._topped_up(stage, same))
        yield from topped_up
        if earlier:
            each = "; ".join(earlier)
            yield Finding(
                "history",
                f"This held-out data has judged a candidate {len(earlier) + 1} times. Earlier "
                f"attempts: {each}.",
            )
        elif attempts and not topped_up:
            yield Finding(
                "history", "This is the first time that this held-out data judges a candidate in this study."
            )
        yield from self.of_rule(same, stage.rule, members)
        if moved := [one for one in own if one not in same]:
            before = _grouped(moved, lambda one: describe_groups(one.fold.held_out))
            were = " and ".join(f"{groups} ({_worst(seen)})" for groups, seen in before.items())
            yield _finding(
                "split_changed",
                moved,
                f"The held-out groups were changed after a verdict was seen; they were {were}.",
            )
        thinned = [
            one
            for one in same
            if len(one.fold.present) > len(stage.present)
            or (one.fold.recordings or 0) > (stage.recordings or 0)
        ]
        if thinned:
            yield _finding(
                "split_changed",
                thinned,
                "The held-out data lost recordings or classes after a verdict was seen.",
            )
        if (
            stage.rule
            and _missed(find_members(self.ever, stage), stage.rule)
            and members.runs
            and not _missed(members, stage.rule)
        ):
            yield Finding(
                "runs_deleted", "Members that missed the rule were deleted in MLflow. Restore them there."
            )

    def of_campaign(self, later: DeclaredCampaign, members: Members) -> Iterator[Finding]:
        return self.of_rule(
            [
                one
                for one in self.seen
                if one.later and one.later.key == later.key and one.fold.name == later.trained_under
            ],
            later.rule,
            members,
        )

    def of_rule(self, seen: Sequence[_Seen], rule: Rule | None, members: Members) -> Iterator[Finding]:
        """A rule that was eased after a miss still binds: it is no longer in the way once it is met."""
        if rule is None or not (changed := [one for one in seen if one.rule != rule]):
            return
        whole = len(members.runs) == members.planned > 0
        eased = [
            one
            for one in changed
            if not rule.implies(one.rule) and not (whole and _clears(members, one.rule))
        ]
        before = ", ".join(
            f"{threshold:.3f}" for threshold in sorted({one.rule.threshold for one in changed})
        )
        text = (
            f"The threshold or its guards were changed after a verdict was seen; the threshold was {before}."
        )
        yield _finding("rule_relaxed", eased, text)

    def of_study(self) -> Iterator[Finding]:
        declaration = self.declaration
        for name, seen in _grouped(self.seen, lambda one: None if one.later else one.fold.name).items():
            if (stage := declaration.stage(name)) is None:
                text = (
                    f"The stage {name} is no longer part of the study. It was judged before: {_worst(seen)}."
                )
                yield _finding("stage_dropped", seen, text)
            elif stage not in declaration.judged:
                text = f"On one split, {name} was judged before: {_worst(seen)}."
                wider = [one for one in seen if list(one.fold.held_out) != list(stage.held_out)]
                yield _finding("stage_dropped", wider, text)
                yield from self.of_rule(seen, stage.rule, find_members(self.snapshot, stage))
        now, judged = (
            {later.campaign for later in declaration.campaigns},
            {later.key for later in declaration.campaigns if later.rule},
        )
        for name, seen in _grouped(
            self.seen, lambda one: one.later and one.later.key not in judged and one.later.campaign
        ).items():
            if name in now:
                text = (
                    f"The later campaign {name} was judged before with other data or labels: {_worst(seen)}."
                )
                yield _finding("campaign_replaced", seen, text)
            else:
                yield Finding(
                    "history",
                    f"The later campaign {name} is trained on now. The models that it judged before: "
                    f"{_worst(seen)}.",
                )
        for old, verdict in self.populations:
            yield from self._of_population(old, verdict)

    def _of_population(self, old: Declaration, verdict: PopulationVerdict) -> Iterator[Finding]:
        before, now = old.population, self.declaration.population
        assert before is not None
        if now and _run_keys(now) != _run_keys(before) and _people(now) & _people(before):
            yield Finding(
                "history", f"These people judged candidate {old.candidate_name} before: {verdict.status}."
            )
        purged = not any(person.scores for person in verdict.people)
        keys = {one.campaign: one.key for one in self.declaration.campaigns}
        for name in {one.campaign for one in old.campaigns if keys.get(one.campaign, one.key) != one.key}:
            if (then := judge_population(self.ever, old, campaign=name)).missed and then.status != "pass":
                yield Finding(
                    "campaign_replaced",
                    f"The later campaign {name} was judged before with other data or labels: {then.status}.",
                )
        if now and self.ever is self.snapshot and replace(now, campaigns=()) == replace(before, campaigns=()):
            return  # nothing was changed or deleted, so each campaign need not be judged once more
        short = [one for one in shortfalls(self.ever, old) if one.campaign is None or one.campaign in keys]
        if not (short or purged):
            return
        missed = _people(before) if purged else {(before.axis, name) for one in short for name in one.missed}
        status = worst(["provisional", *(one.status for one in short)])
        if now is None or now.axis != before.axis:
            yield Finding(
                "stage_dropped",
                f"The verdict over each {before.axis} is no longer part of the study. It was {status}.",
            )
            return
        folds = {now.person(fold): fold for fold in now.folds}
        lost = [
            name
            for fold in before.folds
            if (before.axis, name := before.person(fold)) in missed and name not in now.choosers
            if name not in folds
            or len(fold.present) > len(folds[name].present)
            or (fold.recordings or 0) > (folds[name].recordings or 0)
        ]
        if lost:
            yield Finding(
                "split_changed",
                f"The rule was missed on {describe_groups({before.axis: tuple(lost)})}, whose data were "
                "then left out in whole or in part.",
            )
        pairs = [
            (folds[name].rule, fold.rule)
            for fold in before.folds
            if (name := before.person(fold)) in folds and name not in lost
        ]
        if (
            now.share < before.share
            or now.each_group < before.each_group
            or not all(new and rule and new.implies(rule) for new, rule in pairs)
        ):
            text = f"The rule or the share of people was made easier after a verdict over them was {status}"
            yield Finding(
                "rule_relaxed",
                f"{text}; the threshold was "
                f"{old.structural[-1].rule and old.structural[-1].rule.threshold:.3f}, for "
                f"{before.share:.0%} of them.",
            )
        elif (
            _run_keys(now) == _run_keys(before)
            and set(verdict.missed) - set((again := judge_population(self.snapshot, self.declaration)).missed)
            and again.bound is not None
        ):
            yield Finding(
                "runs_deleted", "Trainings that missed the rule were deleted in MLflow. Restore them there."
            )

    def _ensembles(self) -> Iterator[_Seen]:
        known = set()
        for number, old in self.ever.declarations.items():
            places = [(fold, None) for fold in old.structural] + [
                (old.stage(one.trained_under), one) for one in old.campaigns
            ]
            for fold, later in places:
                if not (fold and fold.ensemble and (rule := (later or fold).rule)):
                    continue
                members = find_members(self.ever, fold, later.key if later else HELDOUT)
                purged = (
                    not later
                    and fold.ensemble
                    != (self.declaration.stage(fold.name) or DeclaredFold(name="", split="")).ensemble
                )
                purged = purged and not _missed(members, rule) and len(members.runs) < members.planned
                purged = purged and self._purged(number, fold.ensemble.run_keys)
                if (members.runs or purged) and (
                    key := (fold.ensemble, later and later.key, rule)
                ) not in known:
                    known.add(key)
                    yield _Seen(
                        old,
                        fold,
                        later,
                        rule,
                        "deleted" if purged else members.assess(rule).status,
                        purged or _missed(members, rule),
                    )

    def _populations(self) -> Iterator[tuple[Declaration, PopulationVerdict]]:
        for number, old in self.ever.declarations.items():
            if old.population and (keys := _run_keys(old.population)):
                now = self.declaration.population
                if keys & self.ever.trainings.keys() or (
                    (not now or keys != _run_keys(now)) and self._purged(number, keys)
                ):
                    yield old, judge_population(self.ever, old)

    def _purged(self, number: int, keys: Collection[str]) -> bool:
        """Whether a driver went through with these runs, and yet some have left no trace."""
        return bool(set(keys) - {run.run_key for run in self.ever.stored}) and self.ever.was_reported(number)

    def _topped_up(self, stage: DeclaredFold, seen: Sequence[_Seen]) -> Iterator[Finding]:
        """Where an ensemble grew from one that was large enough to pass and did not. Only imports can."""
        if not (self.declaration.imported and stage.ensemble and stage.rule):
            return
        for one in seen:
            keys = set(one.fold.ensemble.run_keys if one.fold.ensemble else ())
            grew = len(keys) >= GUARDED and keys < set(stage.ensemble.run_keys)
            if grew and (status := find_members(self.ever, one.fold).assess(stage.rule).status) != "pass":
                yield Finding(
                    "topped_up",
                    f"The ensemble was topped up after its first {len(keys)} members were {status}. "
                    "That raises false passes, so only a fresh ensemble can pass.",
                )
                return


def _missed(members: Members, rule: Rule) -> bool:
    """Whether the scores, and not merely their number, stood in the way of a pass."""
    if not members.runs:
        return False
    found = members.assess(rule)
    low = found.status != "pass" and not all(map(rule.cleared_by, members.measured(rule)))
    return low or any(one.blocks for one in evidence.contradictions(members, rule, found))


def _clears(members: Members, rule: Rule) -> bool:
    measurable = all(None not in row.values() for row in members.measured(rule))
    return measurable and not _missed(members, rule)


def _finding(code: str, seen: Sequence[_Seen], text: str) -> Finding:
    """It blocks only where the earlier test was missed. Otherwise the change picked nothing."""
    return Finding(code if any(one.missed for one in seen) else "history", text)


def _grouped(seen: Sequence[_Seen], name_of: Callable[[_Seen], Any]) -> dict[str, list[_Seen]]:
    return {name: [one for one in seen if name_of(one) == name] for name in map(name_of, seen) if name}


def _worst(seen: Sequence[_Seen]) -> str:
    statuses = {one.status for one in seen} - {"deleted"}
    return worst(statuses) if statuses else "its runs are deleted"


def _run_keys(population: DeclaredPopulation) -> frozenset[str]:
    return frozenset(key for fold in population.folds if fold.ensemble for key in fold.ensemble.run_keys)


def _people(population: DeclaredPopulation) -> set[tuple[str, str]]:
    return {(population.axis, population.person(fold)) for fold in population.folds}


def _smallest_class(population: DeclaredPopulation) -> int:
    return min(
        Counter(fold.present if population.by_label else None for fold in population.folds).values(),
        default=0,
    )
