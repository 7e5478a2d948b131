"""The verdict on a study's latest declaration."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ..errors import StoreError
from ..stats import Assessment, Rule, Status, worst
from ..store import (
    Declaration,
    DeclaredCampaign,
    DeclaredFold,
    Finding,
    Groups,
    Snapshot,
    describe_groups,
    settled,
)
from ..tables import CROSS_TIME, RANDOM
from . import caveats, evidence
from .history import History
from .members import Candidate, Members, find_members
from .people import PopulationVerdict, judge_population, population_findings


@dataclass(frozen=True, kw_only=True)
class StageVerdict(Assessment):
    """One ensemble on one data set. `notes` are the `reasons`, and then the texts of its other findings."""

    stage: str
    held_out: Groups
    trained_under: str
    campaign: str | None = None
    recordings: int | None = None
    coverage: float | None = None
    group_medians: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # axis -> group -> score
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    scores: tuple[float, ...] = field(default=(), repr=False)  # in the order of the members
    run_ids: tuple[str, ...] = field(default=(), repr=False)

    @property
    def title(self) -> str:
        return self.stage if self.campaign is None else f"{self.stage} {self.campaign} ({self.trained_under})"


_Part = TypeVar("_Part", StageVerdict, PopulationVerdict)
_NO_CANDIDATE = "The screening has not yet chosen a candidate."


@dataclass(frozen=True)
class UpperBound:
    """The candidate on the random split. It flatters by its overlap, and gets no verdict."""

    precision: float  # or whichever measure binds
    overlap: float | None
    measured_overlap: float | None


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """The worst of its stages. `findings` has those of the stages too; `notes` are the study's own texts."""

    status: Status
    headline: str = ""  # one plain sentence: what was shown, and for whom
    findings: tuple[Finding, ...] = ()
    candidate: str | None
    upper_bound: UpperBound | None
    stages: tuple[StageVerdict, ...]
    population: PopulationVerdict | None = None
    later_populations: tuple[PopulationVerdict, ...] = ()  # the same on each later campaign
    not_run: Mapping[str, str]
    notes: tuple[str, ...] = ()
    candidate_values: Mapping[str, object] = field(default_factory=dict, repr=False)
    simulated: bool = False
    verifiable: bool = True

    @property
    def blocked(self) -> bool:
        """Whether a finding stands in the way of a pass, whatever the scores."""
        return any(finding.blocks for finding in self.findings)

    @property
    def populations(self) -> tuple[PopulationVerdict, ...]:
        return (self.population, *self.later_populations) if self.population else ()

    def to_frame(self) -> pd.DataFrame:
        columns = ["stage", "campaign", "trained_under", "status", "n", "classes", "chance", "threshold"]
        columns += ["median", "q05", "q05_lower_bound", "factor"]
        return pd.DataFrame(
            [{name: getattr(stage, name) for name in columns} for stage in self.stages],
            columns=pd.Index(columns),
        )

    def _repr_html_(self) -> str:
        return (
            f"<p>Verdict: <b>{self.status}</b>. "
            f"{escape(self.headline)}</p>{self.to_frame().to_html(index=False)}"
        )


def judge(
    snapshot: Snapshot, declaration: Declaration | None = None, known: Iterable[Finding] = ()
) -> Verdict:
    """The verdict on a declaration, by default the store's latest. `known` are findings from elsewhere."""
    declaration = declaration or snapshot.declaration
    if declaration is None:
        raise StoreError(
            f'The study "{snapshot.source.name}" has declared nothing to judge. `trueshift run` does.'
        )
    candidate, history = Candidate(snapshot, declaration), History(snapshot, declaration)
    found = [
        *caveats.of_study(declaration),
        *evidence.of_design(snapshot, declaration),
        *history.of_study(),
        *known,
    ]
    own = settled(found, declaration.accepted)
    stages = [_judge_stage(candidate, history, stage) for stage in declaration.judged]
    not_run = dict(declaration.not_run)
    for later in declaration.campaigns:
        if declaration.stage(later.trained_under) not in declaration.judged:
            continue
        if later.rule is not None:
            stages.append(_judge_campaign(candidate, history, later, later.rule))
        elif later.not_judged is not None:
            not_run[f"{CROSS_TIME} {later.campaign} ({later.trained_under})"] = later.not_judged
    if not declaration.campaigns and not any(stage.stage == CROSS_TIME for stage in stages):
        not_run.setdefault(CROSS_TIME, "no later campaign")
    campaigns = [None, *dict.fromkeys(later.campaign for later in declaration.campaigns)]
    populations = [_judge_people(candidate, history, name) for name in campaigns if declaration.population]
    stages, populations = (
        [_withheld(one, own) for one in stages],
        [_withheld(one, own) for one in populations],
    )
    findings = (*own, *(finding for part in (*populations, *stages) for finding in part.findings))
    verdict = Verdict(
        status=worst({part.status for part in (*stages, *populations)} or {"provisional"}),
        findings=tuple(sorted(findings, key=lambda one: (not one.blocks, one.accepted is None))),
        candidate=declaration.candidate,
        upper_bound=_upper_bound(candidate),
        stages=tuple(stages),
        population=next(iter(populations), None),
        later_populations=tuple(populations[1:]),
        not_run=not_run,
        notes=tuple(finding.text for finding in own),
        candidate_values=declaration.candidate_values,
        simulated=declaration.simulated,
        verifiable=not declaration.imported,
    )
    return replace(verdict, headline=_headline(verdict))


def _withheld(part: _Part, of_study: Sequence[Finding]) -> _Part:
    """A blocking finding, its own or the study's, leaves it provisional at best."""
    blocking = [finding.text for finding in (*part.findings, *of_study) if finding.blocks]
    if blocking and part.status != "fail":
        part = replace(part, status="provisional", reasons=(*part.reasons, *blocking))
    if isinstance(part, StageVerdict):
        part = replace(
            part, notes=tuple(dict.fromkeys([*part.reasons, *(one.text for one in part.findings)]))
        )
    return part


def _judge_people(candidate: Candidate, history: History, campaign: str | None) -> PopulationVerdict:
    snapshot, declaration = candidate.snapshot, candidate.declaration
    verdict = judge_population(snapshot, declaration, history.attempt, campaign)
    findings = settled(
        population_findings(snapshot, declaration, verdict), declaration.accepted, verdict.title
    )
    return replace(
        verdict, findings=findings, reasons=verdict.reasons if declaration.candidate else (_NO_CANDIDATE,)
    )


def _judge_stage(candidate: Candidate, history: History, stage: DeclaredFold) -> StageVerdict:
    snapshot, declaration, rule = candidate.snapshot, candidate.declaration, stage.rule
    assert rule is not None
    members = find_members(snapshot, stage, planned=declaration.repeats).having(rule.measure)
    screened = candidate.screening_run(stage.name)
    findings = [
        *caveats.of_screening(screened and screened.score(rule.measure), members.values(rule.measure) or []),
        *evidence.identical_members(members),
        *history.of_stage(stage, members),
    ]
    return _judge_members(
        declaration, stage, rule, members, findings, stage=stage.name, trained_under=stage.name
    )


def _judge_campaign(
    candidate: Candidate, history: History, later: DeclaredCampaign, rule: Rule
) -> StageVerdict:
    declaration, fold = candidate.declaration, candidate.declaration.stage(later.trained_under)
    members = find_members(candidate.snapshot, fold, later.key, declaration.repeats).having(rule.measure)
    findings = list(history.of_campaign(later, members))
    if len(members.runs) < len(find_members(candidate.snapshot, fold).runs):
        text = "Some members are not scored on this campaign yet: `trueshift rescore` or `run` does that."
        findings.append(Finding("note", text))
    place = {"stage": CROSS_TIME, "trained_under": later.trained_under, "campaign": later.campaign}
    return _judge_members(declaration, later, rule, members, findings, **place)


def _judge_members(
    declaration: Declaration,
    part: DeclaredFold | DeclaredCampaign,
    rule: Rule,
    members: Members,
    known: Sequence[Finding],
    **place: Any,
) -> StageVerdict:
    held_out = part.held_out if isinstance(part, DeclaredFold) else part.groups
    measurable = rule
    if "unscored_class" in declaration.accepted and members.runs:
        (first,) = replace(members, runs=members.runs[:1]).measured(rule)
        kept = (one for one in rule.requirements if one.label is None or first[one.name] is not None)
        measurable = replace(rule, requirements=tuple(kept))
    scores, assessment = members.values(rule.measure) or [], members.assess(measurable)
    findings = [
        *caveats.of_members(members, np.array(scores), held_out, part.recordings),
        *part.findings,
        *known,
    ]
    if scores and assessment.recall_threshold is None and rule.limit("recall_macro"):
        findings.append(
            Finding("note", "These runs have no recall_macro, so recall does not guard their precision.")
        )
    if not declaration.imported:
        findings += [
            *evidence.of_members(members, part.mixed, held_out, rule),
            *evidence.contradictions(members, measurable, assessment),
        ]
        if assessment.status == "pass":
            findings += list(evidence.unconfirmed(members)) or evidence.sampling_error(
                [members.scoring(members.runs[0])], assessment.checks
            )
    verdict = StageVerdict(
        **vars(assessment if declaration.candidate else replace(assessment, reasons=(_NO_CANDIDATE,))),
        **place,
        held_out=held_out,
        recordings=part.recordings,
        coverage=members.coverage,
        group_medians=members.group_medians,
        scores=tuple(scores),
        run_ids=tuple(run.run_id for run in members.runs),
    )
    return replace(verdict, findings=settled(findings, declaration.accepted, verdict.title))


def _headline(verdict: Verdict) -> str:
    people, parts = verdict.population, (*verdict.populations, *verdict.stages)
    whom: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for stage in (one for one in verdict.stages if one.campaign is None):
        for axis, groups in stage.held_out.items():
            whom[axis] |= dict.fromkeys(groups)
    named = describe_groups({axis: tuple(groups) for axis, groups in whom.items()}, 4) or "the scored data"
    if verdict.status == "pass":
        lifted = " That rests on findings that were accepted." * any(one.accepted for one in verdict.findings)
        if people is None:
            return (
                f"A fresh training can be relied on for {named}. That says nothing certain about "
                f"others.{lifted}"
            )
        also = f" It also holds for {named}." * bool(verdict.stages)
        return (
            f"A fresh training works for at least {people.share:.0%} of new {plural(people.axis)}, "
            f"judged on {people.counted} of them.{also}{lifted}"
        )
    deciding = next((part for part in parts if part.status == verdict.status), None)
    if verdict.status == "provisional" and verdict.blocked:
        return (
            f"The scores{f' on {named}' * (people is None)} cannot be trusted for a pass until the "
            "findings that block it are resolved."
        )
    if isinstance(deciding, PopulationVerdict):
        when = "" if deciding.campaign is None else f" in campaign {deciding.campaign}"
        claim = f"for {deciding.share:.0%} of new {plural(deciding.axis)}{when}"
        if verdict.status == "fail":
            return (
                f"A fresh training cannot be relied on {claim}: it missed the rule on "
                f"{len(deciding.missed)} of {len(deciding.people)}."
            )
        more = (
            f" {deciding.more_needed} more who all clear the rule would show it."
            if deciding.more_needed
            else ""
        )
        return f"It is not yet shown that a fresh training works {claim}.{more}"
    if deciding is not None and verdict.status == "fail":
        when = "" if deciding.campaign is None else f" in campaign {deciding.campaign}"
        if when and set(deciding.held_out) <= {"recording"}:  # all of a later campaign's are new
            return f"A fresh training cannot be relied on{when}."
        return (
            "A fresh training cannot be relied on for "
            f"{describe_groups(deciding.held_out, 4) or 'the scored data'}{when}."
        )
    return f"It is not yet shown that a fresh training can be relied on for {named}."


def plural(axis: str) -> str:
    """What several groups of this axis are called."""
    return {"subject": "people", "person": "people"}.get(axis, axis if axis.endswith("s") else f"{axis}s")


def _upper_bound(candidate: Candidate) -> UpperBound | None:
    run = candidate.screening_run(RANDOM)
    figures = run.figures if run else {}
    if candidate.measure not in figures:
        return None  # as with segment F1: the scattered windows of `random` make no records
    return UpperBound(figures[candidate.measure], figures.get("overlap"), figures.get("measured_overlap"))
