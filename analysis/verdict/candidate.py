"""The candidate's runs in each stage and on each later campaign, whether a claim judges them or not."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..measures import ERRORS
from ..stats import Rule
from ..store import Declaration, DeclaredSet, Snapshot, StoredRun
from ..tables import CROSS_TIME, DEVELOPMENT, HELDOUT, REPEAT, ROTATION, SCREENING, SELECTION
from .cells import Members, find_members
from .claim import Claim
from .declared import binding_measure, claims_of

_BESIDE = ("precision_macro", "recall_macro", "oops", "unknown_share")
_DESCENT = (
    *("stage", "trained_under", "campaign", "n", "q05", "median", "q95", "classes", "chance", "threshold"),
    *(*_BESIDE, "oops_ceiling", "all_rows", "overlap", "measured_overlap"),
)


@dataclass(frozen=True)
class Step:
    """The models of one stage on one campaign. Where a claim judges them, they are those of its cells."""

    stage: str
    campaign: str | None
    ensembles: list[Members]
    rule: Rule | None  # the commonest
    classes: int
    all_rows: bool = False  # known groups had to be scored

    @property
    def title(self) -> str:
        """As a stage's verdict has it."""
        return self.stage if self.campaign is None else f"{CROSS_TIME} {self.campaign} ({self.stage})"


class Candidate:
    """The runs of the declaration's candidate, on its data."""

    def __init__(self, snapshot: Snapshot, declaration: Declaration) -> None:
        self.snapshot = snapshot
        self.declaration = declaration
        self.measure = binding_measure(declaration)
        self.runs = [
            run
            for run in snapshot.trainings.values()
            if run.config_hash == declaration.candidate and run.data == declaration.data
        ]
        splits = {stage.name: stage.split for stage in declaration.stages}
        self._on_split = [run for run in self.runs if splits.get(run.stage) == run.split]

    @cached_property
    def claims(self) -> list[Claim]:
        """Those of the declaration, in the order of its verdict's."""
        return claims_of(self.declaration)

    @cached_property
    def steps(self) -> list[Step]:
        """One for each stage, and then one for each later campaign under each stage."""
        declaration = self.declaration
        steps: dict[tuple[str, str | None], Step] = {}
        for stage in declaration.stages:
            steps[stage.name, None] = self._unclaimed(stage.name, stage)
        for later in declaration.campaigns:
            steps[later.trained_under, later.campaign] = self._unclaimed(later.trained_under, later)
        for claim in self.claims:
            if any(cell.run_keys for cell in claim.cells):
                steps[claim.stage, claim.campaign] = self._claimed(claim)
        order = [None, *(later.campaign for later in declaration.campaigns)]
        return sorted(steps.values(), key=lambda step: order.index(step.campaign))

    def models(self, stage: str, key: str = HELDOUT) -> Members:
        """The ensemble as far as it is scored. A stage without one, as `random` is, has its other runs."""
        fold = self.declaration.stage(stage)
        if fold and fold.ensemble:
            return find_members(self.snapshot, fold, key).having(self.measure)
        own = (run for run in self._on_split if run.stage == stage and run.role in (SCREENING, REPEAT))
        runs = tuple(run for run in own if run.has(key))
        return Members(self.snapshot, key, len(runs), runs).having(self.measure)

    def folds(self, stage: str) -> list[Members]:
        """The stage's models; or each person's, where a population stands in its place."""
        return next(step.ensembles for step in self.steps if (step.stage, step.campaign) == (stage, None))

    def screening_run(self, stage: str) -> StoredRun | None:
        """Its first training in that stage."""
        return next((run for run in self._on_split if (run.stage, run.role) == (stage, SCREENING)), None)

    def median_model(self, stage: str) -> StoredRun | None:
        """A real run, where a figure needs one: the lower median on the held-out data."""
        runs = tuple({run.run_id: run for members in self.folds(stage) for run in members.runs}.values())
        return Members(self.snapshot, HELDOUT, len(runs), runs).median(self.measure)

    def descent(self) -> pd.DataFrame:
        """A row for each of its `steps` that has a score."""
        frame = pd.DataFrame(list(self._rows()), columns=pd.Index(_DESCENT))
        return frame.astype(dict.fromkeys((*_BESIDE, "threshold", "chance", "oops_ceiling"), float))

    def _unclaimed(self, stage: str, data: DeclaredSet) -> Step:
        models = self.models(stage, data.key)
        return Step(stage, data.campaign, [models], data.rule, len(data.present), data.all_rows)

    def _claimed(self, claim: Claim) -> Step:
        classes = len({label for cell in claim.cells for label in cell.present})
        all_rows = any(cell.data.all_rows for cell in claim.cells)
        return Step(
            claim.stage, claim.campaign, claim.members(self.snapshot), claim.usual_rule, classes, all_rows
        )

    def _rows(self) -> Iterator[dict[str, Any]]:
        for step in self.steps:
            scored = [members for members in step.ensembles if members.runs]
            scores = [score for members in scored for score in members.values(self.measure)]
            if not scores:
                continue
            row: dict[str, Any] = dict(
                zip(("q05", "median", "q95"), np.quantile(scores, [0.05, 0.5, 0.95]), strict=True)
            )
            row["stage"] = step.stage if step.campaign is None else CROSS_TIME
            row |= {"trained_under": step.stage, "campaign": step.campaign, "all_rows": step.all_rows}
            row["n"] = len({run.run_id for members in scored for run in members.runs})
            for name in _BESIDE:
                if values := [value for members in scored for value in members.values(name)]:
                    row[name] = float(np.median(values))
            for name in ("overlap", "measured_overlap"):
                row[name] = scored[0].runs[0].figures.get(name, np.nan)
            row["classes"] = step.classes or (
                step.rule.classes if step.rule else scored[0].summaries[0].get("classes", 0)
            )
            if step.rule is not None:
                row |= {"chance": step.rule.chance or np.nan, "threshold": step.rule.limit(self.measure)}
                row["oops_ceiling"] = step.rule.limit("oops")
            elif row["classes"] and self.measure not in ("segment_f1", *ERRORS):
                row["chance"] = 0.5 if self.measure == "auroc" else 1 / row["classes"]
            yield row


def rotated_scores(candidate: Candidate) -> pd.DataFrame:
    """A row of `axis`, `group` and `score` for each training that held one group out."""
    rows = {}
    for trained in candidate.declaration.trained:
        for fold in trained.folds if trained.role == ROTATION else ():
            key = candidate.declaration.judged_key(HELDOUT)
            by_recall = fold.rule is not None and fold.rule.measure == "recall_macro"  # as with one class
            measure = "recall_macro" if by_recall else candidate.measure
            for run in find_members(candidate.snapshot, fold, key).runs:
                score = candidate.snapshot.score(run, measure, key)
                if run.rotated_group is not None and score is not None:
                    rows[run.run_id] = (run.rotated_axis, run.rotated_group, score)
    return pd.DataFrame(list(rows.values()), columns=pd.Index(["axis", "group", "score"]))


def declared_rows(runs: pd.DataFrame, declaration: Declaration | None) -> pd.DataFrame:
    """The rows on the declaration's data, splits and later campaigns. A store also keeps older ones."""
    if declaration is None:
        return runs.iloc[:0]
    splits: Any = {stage.name: stage.split for stage in declaration.stages}
    keys = [HELDOUT, SELECTION, DEVELOPMENT, *(later.key for later in declaration.campaigns)]
    declared_split = runs["trained_under"].map(splits).to_numpy(dtype=object)
    on_split = declared_split == runs["split"].to_numpy(dtype=object)
    return runs.loc[(runs["data"] == declaration.data) & on_split & runs["scoring"].isin(keys)]
