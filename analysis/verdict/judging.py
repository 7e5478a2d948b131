"""The verdict on a study's latest declaration."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..errors import StoreError
from ..stats import Assessment, Rule, Status, worst
from ..store import Declaration, DeclaredCampaign, DeclaredFold, Finding, Groups, Snapshot
from ..tables import CROSS_TIME, RANDOM
from . import caveats, history
from .members import Candidate, Members, find_members

# train.stop_on=heldout, as an imported table may spell it too.
_STOPS_ON_HELD_OUT = re.compile(r"stop[\W_]+on\W*=\W*(held[\W_]*out|test)\W*$", re.IGNORECASE)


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


@dataclass(frozen=True)
class UpperBound:
    """The candidate on the random split. It flatters by its overlap, and gets no verdict."""

    precision: float
    overlap: float | None
    measured_overlap: float | None


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """The worst of its stages. `findings` has those of the stages too; `notes` are the study's own texts."""

    status: Status
    findings: tuple[Finding, ...] = ()
    candidate: str | None
    upper_bound: UpperBound | None
    stages: tuple[StageVerdict, ...]
    not_run: Mapping[str, str]
    notes: tuple[str, ...] = ()
    candidate_values: Mapping[str, object] = field(default_factory=dict, repr=False)
    simulated: bool = False
    verifiable: bool = True

    def to_frame(self) -> pd.DataFrame:
        columns = ["stage", "campaign", "trained_under", "status", "n", "classes", "chance", "threshold"]
        columns += ["median", "q05", "q05_lower_bound", "factor"]
        return pd.DataFrame([{name: getattr(stage, name) for name in columns} for stage in self.stages])

    def _repr_html_(self) -> str:
        return f"<p>Verdict: <b>{self.status}</b></p>{self.to_frame().to_html(index=False)}"


def judge(snapshot: Snapshot) -> Verdict:
    """The verdict on the store's latest declaration."""
    declaration = snapshot.declaration
    if declaration is None:
        raise StoreError(
            f'The study "{snapshot.source.name}" has declared nothing to judge. `trueshift run` does.'
        )
    candidate = Candidate(snapshot, declaration)
    stages = [_judge_stage(candidate, stage) for stage in declaration.structural]
    not_run = dict(declaration.not_run)
    for later in declaration.campaigns:
        if later.rule is not None:
            stages.append(_judge_campaign(candidate, later, later.rule))
        elif later.not_judged is not None:
            not_run[f"{CROSS_TIME} {later.campaign} ({later.trained_under})"] = later.not_judged
    if not declaration.campaigns and not any(stage.stage == CROSS_TIME for stage in stages):
        not_run.setdefault(CROSS_TIME, "no later campaign")
    own = (
        *caveats.of_study(declaration),
        *history.of_dropped_stages(snapshot, declaration),
        *history.of_campaigns(snapshot, declaration),
    )
    return Verdict(
        status=worst({stage.status for stage in stages} or {"provisional"}),
        findings=(*own, *(finding for stage in stages for finding in stage.findings)),
        candidate=declaration.candidate,
        upper_bound=_upper_bound(candidate),
        stages=tuple(stages),
        not_run=not_run,
        notes=tuple(finding.text for finding in own),
        candidate_values=declaration.candidate_values,
        simulated=declaration.simulated,
        verifiable=not declaration.imported,
    )


def _judge_stage(candidate: Candidate, stage: DeclaredFold) -> StageVerdict:
    snapshot, declaration, rule = candidate.snapshot, candidate.declaration, stage.rule
    assert rule is not None
    members = find_members(snapshot, stage, planned=declaration.repeats).having(rule.measure)
    screened = candidate.screening_run(stage.name)
    findings = [
        *stage.findings,
        *history.topped_up(snapshot, declaration, stage),
        *caveats.of_screening(screened and screened.score(rule.measure), members.values(rule.measure) or []),
        *history.of_stage(snapshot, declaration, stage),
    ]
    place = {"stage": stage.name, "trained_under": stage.name}
    return _judge_members(declaration, rule, members, stage.held_out, stage.recordings, findings, place)


def _judge_campaign(candidate: Candidate, later: DeclaredCampaign, rule: Rule) -> StageVerdict:
    declaration, findings = candidate.declaration, list(later.findings)
    fold = declaration.stage(later.trained_under)
    members = find_members(candidate.snapshot, fold, later.key, declaration.repeats).having(rule.measure)
    if len(members.runs) < len(find_members(candidate.snapshot, fold).runs):
        text = "Some members are not scored on this campaign yet: `trueshift rescore` or `run` does that."
        findings.append(Finding("note", text))
    place = {"stage": CROSS_TIME, "trained_under": later.trained_under, "campaign": later.campaign}
    return _judge_members(declaration, rule, members, later.groups, later.recordings, findings, place)


def _judge_members(
    declaration: Declaration,
    rule: Rule,
    members: Members,
    held_out: Groups,
    recordings: int | None,
    known: Sequence[Finding],
    place: Mapping[str, Any],
) -> StageVerdict:
    scores, assessment = members.values(rule.measure) or [], members.assess(rule)
    findings = [
        Finding(
            "stopped_on_heldout",
            f"Training stopped on the held-out data ({name}={value}), which flatters its scores.",
        )
        for name, value in declaration.candidate_values.items()
        if _STOPS_ON_HELD_OUT.search(f"{name}={value}")
    ]
    if assessment.status == "pass" and not declaration.imported:
        findings += _unconfirmed(members)
    if scores and assessment.recall_threshold is None and rule.limit("recall_macro"):
        findings.append(
            Finding("note", "These runs have no recall_macro, so recall does not guard their precision.")
        )
    findings += [*caveats.of_members(members, np.array(scores), held_out, recordings), *known]
    reasons = (
        assessment.reasons if declaration.candidate else ("The screening has not yet chosen a candidate.",)
    )
    status, blocking = assessment.status, [finding.text for finding in findings if finding.blocks]
    if blocking and status != "fail":
        status, reasons = "provisional", (*reasons, *blocking)
    verdict = StageVerdict(
        **vars(replace(assessment, status=status, reasons=reasons)),
        **place,
        held_out=held_out,
        recordings=recordings,
        coverage=members.coverage,
        group_medians=members.group_medians,
        notes=tuple(dict.fromkeys([*reasons, *blocking, *(finding.text for finding in findings)])),
        scores=tuple(scores),
        run_ids=tuple(run.run_id for run in members.runs),
    )
    return replace(verdict, findings=tuple(replace(finding, stage=verdict.title) for finding in findings))


def _unconfirmed(members: Members) -> list[Finding]:
    """Metrics can be edited in MLflow, so a pass is confirmed from the stored predictions first."""
    for run in members.runs:
        try:
            derived = members.derive(run)
        except StoreError as error:
            return [Finding("unconfirmed", f"The scores cannot be confirmed. {error}")]
        for name, value in derived.items():
            if (stored := run.score(name, members.key)) is None or not math.isclose(
                stored, value, abs_tol=1e-9
            ):
                text = (
                    f"The stored {name} of run {run.run_id} is not that of its predictions: see "
                    "`trueshift verify`."
                )
                return [Finding("unconfirmed", text)]
    return []


def _upper_bound(candidate: Candidate) -> UpperBound | None:
    run = candidate.screening_run(RANDOM)
    figures = run.figures if run else {}
    if "precision_present" not in figures or candidate.measure == "segment_f1":
        return None  # a precision of windows bounds no segment F1
    return UpperBound(figures["precision_present"], figures.get("overlap"), figures.get("measured_overlap"))
