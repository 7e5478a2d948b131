"""The claim of a stage: one cell, under the bound on the 5% quantile of its trainings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from ..errors import some
from ..measures import ERRORS, direction
from ..stats import GUARDED, Assessment, Check, Rule, assess_rows, repeats_needed
from ..store import Declaration, Finding, Groups, Snapshot, describe_groups
from ..tables import CROSS_TIME, score_text
from .cells import Cell, CellResult, Figures
from .claim import Claim, ClaimVerdict, Look
from .columns import Column

_GROUPS_NAMED = 8


@dataclass(frozen=True, kw_only=True)
class StageVerdict(ClaimVerdict, Assessment):
    """One ensemble on one data set."""

    stage: str
    held_out: Groups
    trained_under: str
    recordings: int | None = None
    coverage: float | None = None
    group_medians: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # axis -> group -> score
    scores: tuple[float, ...] = field(default=(), repr=False)  # in the order of the members
    cleared: tuple[bool, ...] = field(default=(), repr=False)
    missed_on: tuple[str, ...] = ()
    run_ids: tuple[str, ...] = field(default=(), repr=False)

    METHOD = (
        "One training in twenty is worse than the quantile, and a pass needs its bound to clear the "
        "threshold."
    )

    @property
    def cells(self) -> tuple[CellResult, ...]:
        result = CellResult(
            name=describe_groups(self.held_out, 4),
            label=None,
            planned=self.planned,
            scores=self.scores,
            cleared=self.cleared,
            threshold=self.threshold,
            lower_is_better=self.measure in ERRORS,
            missed_on=self.missed_on,
            run_ids=self.run_ids,
        )
        return (result,)

    @property
    def margin(self) -> float:
        deciding = self.tail_bound if self.status == "pass" else self.tail
        return direction(self.measure) * ((deciding or 0) - self.threshold)

    @property
    def gist(self) -> str:
        return f"the median is {score_text(self.median)}"

    @property
    def whom(self) -> str:
        return describe_groups(self.held_out, 4) or "the scored data"

    def columns(self) -> list[Column]:
        held_out = describe_groups(self.held_out, 2) if self.campaign is None else ""
        opening = [
            Column("held out", "Held out", held_out, spare=True, words=True),
            Column("n", "Trainings", str(self.n) if self.n == self.planned else f"{self.n}/{self.planned}"),
            Column("median", "Median", score_text(self.median)),
        ]
        if self.measure in ERRORS:
            return [
                *opening,
                Column("q95", "95% quantile", score_text(self.q95), spare=True),
                Column("bound", "Upper bound", score_text(self.q95_upper_bound)),
                Column("ceiling", "Ceiling", score_text(self.threshold)),
            ]
        return [
            *opening,
            Column("q05", "5% quantile", score_text(self.q05), spare=True),
            Column("bound", "Lower bound", score_text(self.q05_lower_bound)),
            Column("threshold", "Threshold", score_text(self.threshold)),
            Column("chance", "Chance", score_text(self.chance or None), spare=True),
        ]

    def figures(self) -> dict[str, float | None]:
        names = ("median", "q05", "q05_lower_bound", "threshold", "chance")
        if self.measure in ERRORS:
            names = ("median", "q95", "q95_upper_bound", "threshold")
        return {name: getattr(self, name) for name in names}

    def shortfall(self) -> str:
        whom = f" for {describe_groups(self.held_out, 4) or 'the scored data'}"
        if self.campaign is not None and set(self.held_out) <= {"recording"}:
            whom = ""  # all of a later campaign's recordings are new
        if self.campaign is not None:
            whom += f" in campaign {self.campaign}"
        if self.status == "fail":
            return f"A fresh training cannot be relied on{whom}."
        return f"It is not yet shown that a fresh training can be relied on{whom}."

    @classmethod
    def promise(cls, passed: Sequence[Self], alone: bool) -> str:
        whom: dict[str, tuple[str, ...]] = {}
        for stage in passed:
            for axis, groups in stage.held_out.items():
                whom[axis] = tuple(dict.fromkeys((*whom.get(axis, ()), *groups)))
        named = describe_groups(whom, 4) or "the scored data"
        if alone:
            return f"A fresh training can be relied on for {named}. That says nothing certain about others."
        return f"It also holds for {named}."


@dataclass(frozen=True, kw_only=True)
class StageClaim(Claim):
    """At least 95 of 100 trainings clear the rule, on the groups that one split holds out."""

    repeats: int  # stands for the ensemble's size until one is declared
    accepted: Mapping[str, str]

    @property
    def cell(self) -> Cell:
        """Its only one."""
        return self.cells[0]

    @property
    def title(self) -> str:
        return self.name if self.campaign is None else f"{CROSS_TIME} {self.campaign} ({self.name})"

    @property
    def axes(self) -> tuple[str, ...]:
        return tuple(self.cell.fold.held_out)

    def assess(self, snapshot: Snapshot) -> StageVerdict:
        (members,) = self.members(snapshot)
        rows = members.measured(self.cell.rule)
        planned = members.planned if self.cell.fold.ensemble else self.repeats
        result = self.result(self.cell, members)
        return StageVerdict(
            **vars(assess_rows(self._measurable(rows), rows, planned, self.attempt)),
            name=self.name,
            title=self.title,
            campaign=self.campaign,
            worst=_worst_group(members.group_medians, self.measure) or self.cell.name or None,
            stage=self.name if self.campaign is None else CROSS_TIME,
            trained_under=self.name,
            held_out=self.cell.groups,
            recordings=self.cell.recordings,
            coverage=members.coverage,
            group_medians=members.group_medians,
            scores=result.scores,
            cleared=result.cleared,
            missed_on=result.missed_on,
            run_ids=result.run_ids,
        )

    def certain_to_fail(self, figures: Sequence[Sequence[Figures]]) -> bool:
        (rows,) = figures
        planned = len(self.cell.run_keys)
        return GUARDED <= planned > len(rows) and assess_rows(self.cell.rule, rows, planned).status == "fail"

    def typical(self, snapshot: Snapshot, verdict: StageVerdict) -> list[Check]:
        return list(verdict.checks)

    def scope(self, verdict: StageVerdict) -> Iterator[Finding]:
        whom = describe_groups(verdict.held_out) or "the scored data"
        extent = []
        if verdict.recordings is not None:
            extent.append("1 recording" if verdict.recordings == 1 else f"{verdict.recordings} recordings")
        if extent and verdict.coverage is not None:
            extent.append(f"windows cover {verdict.coverage:.0%} of the labelled samples")
        if extent:
            whom += f" ({'; '.join(extent)})"
        text = f"This covers the luck of training on {whom}, and says nothing certain about others."
        yield Finding("scope", text)
        if self.never_scored and (unknown := self.cell.data.unknown):
            yield Finding(
                "label_spellings",
                f"The scored data lack the trained {some(self.never_scored, 4)}, and have the untrained "
                f"{some(unknown, 4)}. A class under a new name is not judged. If it is one, merge the names "
                "in data.label_map.",
                case=" and ".join(unknown),
            )
        is_error = self.measure in ERRORS
        measure = "mae" if is_error else "precision"
        for axis, medians in verdict.group_medians.items():
            groups = sorted(medians, key=medians.__getitem__, reverse=is_error)
            each = [f"{group} {score_text(medians[group])}" for group in groups]
            if len(each) > _GROUPS_NAMED:
                each[_GROUPS_NAMED:] = ["…"]
            yield Finding("scope", f"Median {measure} of each {axis} alone, worst first: {', '.join(each)}.")
        if verdict.scores and verdict.recall_threshold is None and self.cell.rule.limit("recall_macro"):
            yield Finding(
                "note", "These runs have no recall_macro, so recall does not guard their precision."
            )

    def after(self, looks: Sequence[Look], declaration: Declaration, elsewhere: int) -> Self:
        ensemble = self.cell.fold.ensemble
        if ensemble is None:
            return self
        # The same models with another size of support are another attempt.
        supports = [look.claim.support for look in looks if look.claim.run_keys == self.run_keys]
        earlier = list(dict.fromkeys([*supports, self.support])).index(self.support)
        return replace(self, attempt=ensemble.tries + elsewhere + earlier)

    def shares_data_with(self, earlier: Claim) -> bool:
        return self.succeeds(earlier) and self.successors(earlier.cells[0]) is not None

    def succeeds(self, earlier: Claim) -> bool:
        return (earlier.name, earlier.campaign) == (self.name, self.campaign)

    def successors(self, cell: Cell) -> tuple[Cell, ...] | None:
        return self.cells if cell.fold.held_out == self.cell.fold.held_out else None

    def asks_less_than(self, earlier: Claim) -> bool:
        return not self.cell.rule.implies(earlier.cells[0].rule)

    def under(self, earlier: Claim) -> Self:
        return replace(self, cells=(replace(self.cell, rule=earlier.cells[0].rule),))

    def _measurable(self, rows: Sequence[Figures]) -> Rule:
        """The rule, less what it asks of a class that one group lacks, or whose lack was accepted."""
        kept = []
        for wanted in self.cell.rule.requirements:
            lacking = wanted.label is not None and bool(rows) and rows[0][wanted.name] is None
            excused = wanted.group or Finding("unscored_class", "", case=wanted.label).reason_in(
                self.accepted
            )
            if not (lacking and excused):
                kept.append(wanted)
        return replace(self.cell.rule, requirements=tuple(kept))


def ensemble_tries(looks: Sequence[Look], candidate: str | None, held_out: Groups) -> int:
    """Which try of the candidate on these held-out groups a fresh ensemble is. Small ones do not count."""
    earlier = set()
    for look in looks:
        if not isinstance(look.claim, StageClaim) or look.declaration.candidate != candidate:
            continue
        ensemble = look.claim.cell.fold.ensemble
        if ensemble is None or look.claim.cell.fold.held_out != held_out:
            continue
        if len(ensemble.run_keys) >= repeats_needed(ensemble.tries + look.declaration.earlier_attempts):
            earlier.add(ensemble.run_keys[0])
    return 1 + len(earlier)


def _worst_group(medians: Mapping[str, Mapping[str, float]], measure: str) -> str | None:
    scores = {f"{axis} {group}": score for axis, groups in medians.items() for group, score in groups.items()}
    return min(scores, key=lambda group: direction(measure) * scores[group], default=None)
