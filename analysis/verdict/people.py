"""The claim over people: a cell for each person, under Gaffke's bound on the share who clear it."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..errors import StoreError
from ..measures import ERRORS
from ..stats import (
    BINDING,
    Check,
    PopulationAssessment,
    Requirement,
    Rule,
    Status,
    assess_folds,
    assess_population,
    people_needed,
    worst,
)
from ..store import KNOWN_MEASURES, Declaration, DeclaredCampaign, Finding, Snapshot, describe_groups
from ..tables import share_text
from .attempts import count_attempts
from .cells import Cell, CellResult, Figures, Members
from .claim import Claim, Look
from .classes import GUESSED_RECORDS, Scored, class_table, guessed_classes, judge_requirement
from .people_verdict import PopulationVerdict, plural

_ROUNDING = 1e-9


@dataclass(frozen=True, kw_only=True)
class PeopleClaim(Claim):
    """For at least `share` of new people, a fresh training on everyone clears the rule."""

    axis: str
    share: float
    by_class: bool = False  # each class has a bound of its own, over the people who have it
    each_group: bool = False  # nobody may miss
    given_models: bool = False  # it is about imported models, and not about a fresh training
    choosers: tuple[str, ...] = ()  # they chose the candidate, and are not counted
    split_rule: Rule | None = None  # that of the stage which it replaces
    outdated: bool = False  # it was declared with a rule that proved too lenient
    true_attempt: int = 1  # above `attempt` only where that was counted as format 2 did

    UNSAID = ("class_absent", "same_walk")  # a single person's are usual

    @property
    def title(self) -> str:
        return f"each {self.axis}" if self.campaign is None else f"each {self.axis} in {self.campaign}"

    @property
    def axes(self) -> tuple[str, ...]:
        return (self.axis,)

    @property
    def identity(self) -> Hashable:
        return super().identity, self.share, self.each_group

    @cached_property
    def people(self) -> Mapping[str, tuple[Cell, ...]]:
        """Each person's cells."""
        cells: defaultdict[str, tuple[Cell, ...]] = defaultdict(tuple)
        for cell in self.cells:
            cells[cell.name] += (cell,)
        return dict(cells)

    @property
    def fewest_folds(self) -> int:
        """How many values its bound has; where each class has its own, those of the rarest."""
        return min(map(len, self._by_fold(self.cells).values()), default=0)

    @property
    def demand(self) -> str:
        return f"{super().demand}, for {share_text(self.share)} of the {plural(self.axis)}"

    def could_pass(self, attempt: int) -> bool:
        return self.fewest_folds >= people_needed(self.share, attempt)

    def passes_without(self, doubted: Sequence[Cell], verdict: PopulationVerdict) -> bool:
        shares = {(person.name, person.label): person.share for person in verdict.people}
        shares |= {(cell.name, cell.label): 0.0 for cell in doubted}
        assessed = self._assessments([shares[cell.name, cell.label] for cell in self.cells])
        return not (doubted and self.each_group) and all(own.status == "pass" for own in assessed.values())

    def measure_of(self, cell: Cell) -> str:
        """A person with one class is scored by recall, as their rule is: any answer on it is precise, and
        there is nothing to rank."""
        return "recall_macro" if cell.rule.measure == "recall_macro" else self.measure

    def medians(self, snapshot: Snapshot) -> dict[str, float]:
        """The median score of each person who has one."""
        scores: dict[str, list[float]] = {}
        for cell, members in zip(self.cells, self.members(snapshot), strict=True):
            scores.setdefault(cell.name, []).extend(members.values(self.measure_of(cell)))
        return {person: float(np.median(own)) for person, own in scores.items() if own}

    def assess(self, snapshot: Snapshot) -> PopulationVerdict:
        scored = list(zip(self.cells, self.members(snapshot), strict=True))
        results = [self.result(cell, members) for cell, members in scored]
        verdict = self._opening(results)
        planned = len(self.run_keys)
        missing = {key for cell, members in scored for key in _lacking(cell, members)}
        if not planned:
            text = f"No {self.axis} can be counted: each served to choose the model, or has no labels."
            if self.campaign is not None:
                text += " Or the campaign is yet to be scored again, with `trueshift rescore`."
            return replace(verdict, reasons=(text,))
        if not missing:
            return self._bounded(self._described(verdict, scored), scored, results)
        if not self.certain_to_fail([members.measured(cell.rule) for cell, members in scored]):
            text = f"{len(missing)} of {planned} trainings are not scored yet."
            return replace(verdict, reasons=(text,))
        misses = sum(result.cleared.count(False) for result in results)
        at_best = self._assessments([1 - result.cleared.count(False) / result.planned for result in results])
        upper = min(assessed.upper for assessed in at_best.values())
        done = planned - len(missing)
        return replace(
            self._described(verdict, scored),
            status="fail",
            mean=float(np.mean([result.share for result in results])),
            upper=upper,
            certain=self.each_group or upper < self.share,
            reasons=(f"Certain to fail after {done} of {planned} trainings: {misses} missed the rule.",),
        )

    def certain_to_fail(self, figures: Sequence[Sequence[Figures]]) -> bool:
        """Only whole rounds count, with a training of every person in each. So the order of finishing
        decides nothing, and everyone has a score."""
        rounds = min(map(len, figures), default=0)
        if not rounds:
            return False
        at_best = [
            1 - sum(not cell.rule.cleared_by(row) for row in rows[:rounds]) / len(cell.run_keys)
            for cell, rows in zip(self.cells, figures, strict=True)
        ]
        if self.each_group:
            return min(at_best) < 1
        return any(np.mean(values) < self.share - _ROUNDING for values in self._fold_values(at_best).values())

    def typical(self, snapshot: Snapshot, verdict: PopulationVerdict) -> list[Check]:
        """A requirement with a bound of its own has its pooled figure. One that most people's rules have has
        that of the median training."""
        pooled = {(result.name, result.over): result.pooled for result in verdict.requirements}
        checks = [Check(wanted, pooled.get((wanted.name, wanted.over))) for wanted in self._bounded_alone]
        members = self.members(snapshot)
        for wanted in self.usual_requirements:
            if wanted not in self._bounded_alone:
                figures = [own.figure(run, wanted) for own in members for run in own.runs]
                if known := [figure for figure in figures if figure is not None]:
                    checks.append(Check(wanted, float(np.median(known))))
        return checks

    def scope(self, verdict: PopulationVerdict) -> Iterator[Finding]:
        if self.choosers:
            who = describe_groups({self.axis: self.choosers})
            yield Finding("selection", f"These served to choose the model, and are not counted: {who}.")
        folds = len({cell.fold.split for cell in self.cells})
        if folds < verdict.counted:
            yield Finding(
                "scope",
                f"The {verdict.counted} {plural(self.axis)} share the models of {folds} folds. Each fold "
                "gives the bound one value, the mean of its own.",
            )

    def after(self, looks: Sequence[Look], declaration: Declaration, elsewhere: int) -> Self:
        declared, true = count_attempts(self, declaration, looks, elsewhere)
        return replace(self, attempt=declared, true_attempt=true)

    def shares_data_with(self, earlier: Claim) -> bool:
        if earlier.campaign != self.campaign:
            return False
        if self.axis not in earlier.axes:
            return True  # it scored whoever had the groups that it held out
        names = {name for cell in earlier.cells for name in cell.groups.get(self.axis, ())}
        may_be_renamed = bool(self.cells) and names.isdisjoint((*self.people, *self.choosers))
        return may_be_renamed or not names.isdisjoint(self.people)

    def succeeds(self, earlier: Claim) -> bool:
        return (earlier.axes, earlier.campaign) == (self.axes, self.campaign)

    def successors(self, cell: Cell) -> tuple[Cell, ...] | None:
        names = cell.groups.get(self.axis, ())
        if any(name not in self.people and name not in self.choosers for name in names):
            return None
        if any(name in self.choosers for name in names):
            return ()
        return tuple(own for name in names for own in self.people[name])

    def asks_less_than(self, earlier: Claim) -> bool:
        if not isinstance(earlier, PeopleClaim):
            return self.split_rule is not None and not self.split_rule.implies(earlier.cells[0].rule)
        if self.share < earlier.share or self.each_group < earlier.each_group:
            return True
        return any(
            not cell.rule.implies(rule)
            for cell, rule in zip(self.cells, self._rules_of(earlier), strict=True)
        )

    def under(self, earlier: Claim) -> Self | None:
        if not isinstance(earlier, PeopleClaim):
            return None
        rules = self._rules_of(earlier, earlier.usual_rule)  # whoever came since must meet what most had to
        cells = tuple(replace(cell, rule=rule) for cell, rule in zip(self.cells, rules, strict=True))
        return replace(self, cells=cells, share=earlier.share, each_group=earlier.each_group)

    def _rules_of(self, earlier: "PeopleClaim", otherwise: Rule | None = None) -> list[Rule]:
        """For each of its cells, the rule that an earlier claim had for that person."""
        rules = {cell.name: cell.rule for cell in earlier.cells}
        return [rules.get(cell.name, otherwise or cell.rule) for cell in self.cells]

    @cached_property
    def _bounded_alone(self) -> list[Requirement]:
        """The requirements on a class, and on a mean over people."""
        return [wanted for wanted in self.requirements if wanted.label is not None or wanted.over == "mean"]

    @property
    def _counts_the_worst(self) -> bool:
        """In a later campaign of format 2, people who share a fold count as one: the worst of them."""
        return any(
            isinstance(cell.data, DeclaredCampaign) and cell.data.newcomer is None for cell in self.cells
        )

    def _by_fold(self, values: Sequence[object]) -> dict[str | None, dict[str, list[Any]]]:
        """Its cells' values, by class where each has a bound of its own, and then by fold."""
        grouped: dict[str | None, dict[str, list[Any]]] = {}
        for cell, value in zip(self.cells, values, strict=True):
            for label in cell.classes if self.by_class and cell.classes else (None,):
                grouped.setdefault(label, {}).setdefault(cell.fold.split, []).append(value)
        return grouped

    def _fold_values(self, shares: Sequence[float]) -> dict[str | None, list[float]]:
        reduce = np.min if self._counts_the_worst else np.mean
        grouped = self._by_fold(shares)
        return {label: [float(reduce(own)) for own in folds.values()] for label, folds in grouped.items()}

    def _mean(self, shares: Sequence[float]) -> float:
        """The share that was seen. A person who stands in the bounds of two classes counts once."""
        is_shared = any(cell.label is None for cell in self.cells)
        claim = replace(self, by_class=False) if is_shared else self
        return float(np.mean([value for own in claim._fold_values(shares).values() for value in own]))

    def _assessments(self, shares: Sequence[float]) -> dict[str | None, PopulationAssessment]:
        values = self._fold_values(shares)
        return {label: assess_population(own, self.share, self.attempt) for label, own in values.items()}

    def _opening(self, results: Sequence[CellResult]) -> PopulationVerdict:
        """All that can be said before any bound."""
        people = sorted(results, key=lambda person: (person.share, person.merit if person.scores else 0))
        scored = [person for person in people if person.scores]
        folds = {cell.fold.split for cell in self.cells}
        return PopulationVerdict(
            name=self.name,
            title=self.title,
            status="provisional",
            measure=self.measure,
            attempt=self.attempt,
            campaign=self.campaign,
            worst=f"{self.axis} {scored[0].name}" if scored else None,
            axis=self.axis,
            counted=len(folds if self._counts_the_worst else self.people),
            share=self.share,
            given_models=self.given_models,
            not_counted=self.choosers,
            people=tuple(people),
        )

    def _described(self, verdict: PopulationVerdict, scored: Scored) -> PopulationVerdict:
        """With what can be claimed, and the table of classes. Everyone has at least one score."""
        rounds = min(len(members.runs) for _, members in scored)
        scores = [self._claimable(cell, members)[:rounds] for cell, members in scored]
        lower_is_better = KNOWN_MEASURES[self.measure].lower_is_better
        attempt = max(self.attempt, self.true_attempt)
        outlooks = [
            assess_folds(list(folds.values()), self.share, attempt, lower_is_better)
            for folds in self._by_fold(scores).values()
        ]

        def weakest(values: list[float | None]) -> float | None:
            known = [value for value in values if value is not None]
            return (max if lower_is_better else min)(known) if len(known) == len(values) else None

        verdict = replace(
            verdict,
            shown=weakest([outlook.shown for outlook in outlooks]),
            next_person=weakest([outlook.next_person for outlook in outlooks]),
        )
        if self.measure in ERRORS:
            return verdict
        with suppress(StoreError):  # a pass is confirmed from the same files, which names a damaged one
            classes = class_table(scored, self.attempt)
            trained = max(len(cell.fold.trained) for cell in self.cells)
            chance = GUESSED_RECORDS if self.measure == "segment_f1" else 1 / max(1, trained)
            guessed = guessed_classes(classes, chance, plural(self.axis))
            verdict = replace(verdict, classes=classes, findings=tuple(guessed))
        return verdict

    def _claimable(self, cell: Cell, members: Members) -> list[float]:
        """Under precision the rule asks for recall too, so a training scores the lower of the two."""
        scores = members.values(self.measure_of(cell))
        recalls = members.values("recall_macro") if self.measure == BINDING else []
        return np.minimum(scores, recalls).tolist() if recalls else scores  # an import may have none

    def _bounded(
        self, verdict: PopulationVerdict, scored: Scored, results: Sequence[CellResult]
    ) -> PopulationVerdict:
        """The verdict, once no training is missing."""
        shares = [result.share for result in results]
        assessed = self._assessments(shares)
        judged = (
            judge_requirement(wanted, scored, self.share, self.attempt) for wanted in self._bounded_alone
        )
        requirements = tuple(filter(None, judged))
        parts = [
            *(self._part(own, label) for label, own in assessed.items()),
            *(_Part(one.status, one.certain, one.reasons) for one in requirements),
            *self._newcomers(shares),
        ]
        if self.each_group and verdict.missed:
            who = describe_groups({self.axis: verdict.missed})
            parts.append(
                _Part("fail", True, (f"With protocol.each_group nobody may miss the rule, but {who} did.",))
            )
        status = worst([part.status for part in parts])
        needed = [own.more_needed for own in assessed.values()]
        more = [
            None if None in needed else sum(filter(None, needed)),
            *(one.more_needed for one in requirements),
        ]
        unknown = None in more or status == "fail" or (status != "pass" and self._is_dealt)
        return replace(
            verdict,
            status=status,
            mean=self._mean(shares),
            bound=min(own.bound for own in assessed.values()),
            upper=min(own.upper for own in assessed.values()),
            certain=any(part.certain for part in parts if part.status == "fail"),
            more_needed=None if unknown else max(count or 0 for count in more),
            requirements=requirements,
            by_label={label: own for label, own in assessed.items() if label is not None},
            reasons=tuple(reason for part in parts if part.status == status for reason in part.reasons),
            findings=(*verdict.findings, *self._doubts(shares, status)),
        )

    @property
    def _is_dealt(self) -> bool:
        """Whether its folds hold several people each, so that more people would add no fold."""
        return any(cell.fold.people for cell in self.cells)

    def _part(self, assessed: PopulationAssessment, label: str | None) -> "_Part":
        if assessed.status == "pass":
            return _Part("pass", False, ())
        whom = (
            f"{assessed.counted} folds" if self._is_dealt else f"{assessed.counted} held out by {self.axis}"
        )
        if label is not None:
            whom += f" of class {label}"
        text = f"Over {whom}, {share_text(assessed.mean)} of the trainings cleared the rule"
        if assessed.status == "provisional":
            text += f". That shows only {share_text(assessed.bound)}"
        if assessed.status == "provisional" and self.attempt > 1:
            text += f" at attempt {self.attempt}"
        text += f", and the claim is {share_text(self.share)}."
        if assessed.more_needed and self._is_dealt:
            text += " More folds (protocol.folds) would narrow the bound, in a new study."
        elif assessed.more_needed:
            text += f" {assessed.more_needed} more, all clearing, would make it pass."
        return _Part(assessed.status, assessed.upper < self.share, (text,))

    def _newcomers(self, shares: Sequence[float]) -> Iterator["_Part"]:
        """In the folds' means, those who returned could hide those who are new."""
        new = [share for cell, share in zip(self.cells, shares, strict=True) if self._is_newcomer(cell)]
        if new and np.mean(new) < self.share - _ROUNDING:
            text = (
                f"Over the {len(new)} who are new in this campaign, {share_text(float(np.mean(new)))} of the "
                f"trainings cleared the rule, and the claim is {share_text(self.share)}."
            )
            yield _Part("fail", assess_population(new, self.share, self.attempt).upper < self.share, (text,))

    def _is_newcomer(self, cell: Cell) -> bool:
        if not isinstance(cell.data, DeclaredCampaign):
            return False
        if cell.data.newcomer is not None:
            return cell.data.newcomer
        return cell.name.casefold() not in map(str.casefold, cell.fold.held_out[self.axis])

    def _doubts(self, shares: Sequence[float], status: Status) -> Iterator[Finding]:
        present = {label for cell in self.cells for label in cell.present}
        if self.campaign is not None and len(present) < (1 if self.measure in ERRORS else 2):
            yield Finding(
                "campaign_not_judged",
                f"The models may fail on campaign {self.campaign}, which has under two trained classes.",
                case=self.campaign,
            )
        if self.outdated:
            text = (
                f"Most {plural(self.axis)} have one class, and an earlier release declared too easy a rule "
                "for that."
            )
            yield Finding("unscored", f"{text} Repeat `trueshift run`, which trains nothing.")
        if status == "pass" and self.true_attempt > self.attempt:
            recounted = replace(self, attempt=self.true_attempt)._assessments(shares)
            if (bound := min(own.bound for own in recounted.values())) < self.share:
                yield Finding(
                    "uncounted_attempts",
                    f"With every candidate that was scored on these {plural(self.axis)}, this is attempt "
                    f"{self.true_attempt}. The bound is then only {share_text(bound)}.",
                )


@dataclass(frozen=True)
class _Part:
    """One of the things that must all pass."""

    status: Status
    certain: bool
    reasons: tuple[str, ...]


def _lacking(cell: Cell, members: Members) -> set[str]:
    return set(cell.run_keys) - {run.run_key for run in members.runs}
