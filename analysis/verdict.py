"""The verdict on a study's latest declaration."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

import numpy as np
import pandas as pd

from . import caveats, history
from .errors import StoreError
from .matched import binding_measure
from .members import Members, find_members
from .risk import Assessment, Status, worst
from .rule import Rule
from .store import format as fmt
from .store.declaration import Declaration, DeclaredCampaign, DeclaredStage, Groups
from .store.snapshot import Snapshot

# train.stop_on=heldout, as an imported table may spell it too.
_STOPS_ON_HELD_OUT = re.compile(r"stop[\W_]+on\W*=\W*(held[\W_]*out|test)\W*$", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class StageVerdict(Assessment):
    """`notes` are shown with the verdict and do not change it. They begin with the `reasons`."""

    stage: str
    held_out: Groups
    trained_under: str
    campaign: str | None = None
    recordings: int | None = None
    coverage: float | None = None
    group_medians: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # axis -> group -> score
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
    status: Status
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
    declaration = snapshot.declaration
    if declaration is None:
        raise StoreError(
            f'The study "{snapshot.source.name}" has declared nothing to judge. `trueshift run` does.'
        )
    stages = [_judge_stage(snapshot, declaration, stage) for stage in declaration.structural]
    not_run = dict(declaration.not_run)
    for later in declaration.campaigns:
        if later.rule is not None:
            stages.append(_judge_campaign(snapshot, declaration, later, later.rule))
        elif later.not_judged is not None:
            not_run[f"{fmt.CROSS_TIME} {later.campaign} ({later.trained_under})"] = later.not_judged
    if not declaration.campaigns and not any(stage.stage == fmt.CROSS_TIME for stage in stages):
        not_run.setdefault(fmt.CROSS_TIME, "no later campaign")
    statuses = {stage.status for stage in stages} or {"provisional"}
    return Verdict(
        status=worst(statuses),
        candidate=declaration.candidate,
        upper_bound=_upper_bound(snapshot, declaration),
        stages=tuple(stages),
        not_run=not_run,
        notes=(
            *caveats.of_study(declaration),
            *history.of_dropped_stages(snapshot, declaration),
            *history.of_campaigns(snapshot, declaration),
        ),
        candidate_values=declaration.candidate_values,
        simulated=declaration.simulated,
        verifiable=not declaration.imported,
    )


def _judge_stage(snapshot: Snapshot, declaration: Declaration, stage: DeclaredStage) -> StageVerdict:
    assert stage.rule is not None
    members = find_members(snapshot, declaration, stage.name, fmt.HELDOUT)
    doubts = (*stage.doubts, *history.topped_up(snapshot, declaration, stage))
    verdict = _judge_members(
        declaration, stage.rule, members, stage.name, stage.held_out, stage.recordings, doubts
    )
    notes = [
        *stage.notes,
        *caveats.of_screening(
            _screening_score(snapshot, declaration, stage, stage.rule.measure), verdict.scores
        ),
        *history.of_stage(snapshot, declaration, stage),
    ]
    return replace(verdict, notes=(*verdict.notes, *notes))


def _judge_campaign(
    snapshot: Snapshot, declaration: Declaration, later: DeclaredCampaign, rule: Rule
) -> StageVerdict:
    members = find_members(snapshot, declaration, later.trained_under, later.key)
    verdict = _judge_members(declaration, rule, members, later.trained_under, later.groups, later.recordings)
    notes = [*verdict.notes, *later.notes]
    if verdict.n < len(find_members(snapshot, declaration, later.trained_under, fmt.HELDOUT).runs):
        notes.append(
            "Some members are not scored on this campaign yet: `trueshift rescore` or `run` does that."
        )
    return replace(verdict, stage=fmt.CROSS_TIME, campaign=later.campaign, notes=tuple(notes))


def _judge_members(
    declaration: Declaration,
    rule: Rule,
    members: Members,
    stage: str,
    held_out: Groups,
    recordings: int | None,
    known_doubts: Sequence[str] = (),
) -> StageVerdict:
    members = members.having(rule.measure)
    scores = members.values(rule.measure) or []
    assessment, doubts = members.assess(rule), list(known_doubts)
    if declaration.candidate is None:
        assessment = replace(assessment, reasons=("The screening has not yet chosen a candidate.",))
    doubts += [
        f"Training stopped on the held-out data ({name}={value}), which flatters its scores."
        for name, value in declaration.candidate_values.items()
        if _STOPS_ON_HELD_OUT.search(f"{name}={value}")
    ]
    if assessment.status == "pass" and not declaration.imported:
        doubts += _unconfirmed(members)
    if doubts and assessment.status != "fail":
        assessment = replace(assessment, status="provisional", reasons=(*assessment.reasons, *doubts))
    notes = [*assessment.reasons, *(doubt for doubt in doubts if doubt not in assessment.reasons)]
    if scores and assessment.recall_threshold is None and rule.measure == "precision_present":
        notes.append("These runs have no recall_macro, so recall does not guard their precision.")
    return StageVerdict(
        **asdict(assessment),
        stage=stage,
        trained_under=stage,
        held_out=held_out,
        recordings=recordings,
        coverage=members.coverage,
        group_medians=members.group_medians,
        notes=(*notes, *caveats.of_members(members, np.array(scores), held_out, recordings)),
        scores=tuple(scores),
        run_ids=tuple(run.run_id for run in members.runs),
    )


def _unconfirmed(members: Members) -> list[str]:
    """Metrics can be edited in MLflow, so a pass is confirmed from the stored predictions first."""
    for run in members.runs:
        try:
            derived = members.derive(run)
        except StoreError as error:
            return [f"The scores cannot be confirmed. {error}"]
        for name, value in derived.items():
            stored = run.metrics.get(fmt.metric_name(members.key, name), math.nan)
            if not math.isclose(stored, value, abs_tol=1e-9):
                return [
                    f"The stored {name} of run {run.run_id} is not that "
                    "of its predictions: see `trueshift verify`."
                ]
    return []


def _screening_metrics(
    snapshot: Snapshot, declaration: Declaration, stage: DeclaredStage
) -> dict[str, float]:
    wanted = {"config_hash": declaration.candidate, "data": declaration.data, "split": stage.split}
    wanted |= {"stage": stage.name, "role": "screening"}
    return next(
        (run.metrics for run in snapshot.trainings.values() if wanted.items() <= run.tags.items()), {}
    )


def _screening_score(
    snapshot: Snapshot, declaration: Declaration, stage: DeclaredStage, measure: str
) -> float | None:
    return _screening_metrics(snapshot, declaration, stage).get(measure)


def _upper_bound(snapshot: Snapshot, declaration: Declaration) -> UpperBound | None:
    stage = declaration.stage(fmt.RANDOM)
    metrics = _screening_metrics(snapshot, declaration, stage) if stage else {}
    if "precision_present" not in metrics or binding_measure(declaration) == "segment_f1":
        return None  # a precision of windows bounds no segment F1
    return UpperBound(metrics["precision_present"], metrics.get("overlap"), metrics.get("measured_overlap"))
