"""The members of a declared ensemble that the store really has, as scored on one data set."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .risk import Assessment, apply_rule
from .rule import Rule
from .store import format as fmt
from .store.declaration import Declaration
from .store.scoring import Scoring
from .store.snapshot import Snapshot
from .store.source import StoredRun


@dataclass(frozen=True)
class Members:
    snapshot: Snapshot
    key: str  # of the scoring
    planned: int
    runs: tuple[StoredRun, ...]  # in index order

    def having(self, measure: str) -> "Members":
        name = fmt.metric_name(self.key, measure)
        return replace(self, runs=tuple(run for run in self.runs if name in run.metrics))

    def values(self, measure: str) -> list[float] | None:
        """None unless every member has the measure."""
        name = fmt.metric_name(self.key, measure)
        values = [run.metrics[name] for run in self.runs if name in run.metrics]
        return values if len(values) == len(self.runs) else None

    def assess(self, rule: Rule) -> Assessment:
        members = self.having(rule.measure)
        recall = members.values("recall_macro") if rule.measure == "precision_present" else None
        scores = members.values(rule.measure) or []
        return apply_rule(rule, scores, recall=recall, oops=members.values("oops"), planned=self.planned)

    def derive(self, run: StoredRun) -> dict[str, float]:
        """The member's measures, counted afresh from its stored predictions."""
        scoring = self.snapshot.scoring(run.run_id, self.key)
        return Scoring.count(scoring.about, scoring.arrays).measures()

    @cached_property
    def summaries(self) -> list[dict[str, Any]]:
        return [json.loads(run.tags[fmt.SCORING_TAG + self.key]) for run in self.runs]

    @property
    def coverage(self) -> float | None:
        return self.summaries[0].get("coverage") if self.runs else None

    @property
    def group_medians(self) -> dict[str, dict[str, float]]:
        found = [summary["groups"] for summary in self.summaries if "groups" in summary]
        return {
            axis: {group: float(np.median([scores[axis][group] for scores in found])) for group in groups}
            for axis, groups in (found[0] if found else {}).items()
        }


def find_members(snapshot: Snapshot, declaration: Declaration, stage: str, key: str) -> Members:
    """A member is a whole run with a declared run key and that member's declared seed."""
    ensemble = declaration.ensemble(stage)
    if ensemble is None:
        return Members(snapshot, key, declaration.repeats, ())
    runs = [
        run
        for run_key, seed in dict(zip(ensemble.run_keys, ensemble.seeds, strict=True)).items()
        if (run := snapshot.trainings.get(run_key)) is not None
        and fmt.SCORING_TAG + key in run.tags
        and (seed is None or run.tags.get("seed") == str(seed))
    ]
    return Members(snapshot, key, len(ensemble.run_keys), tuple(runs))
