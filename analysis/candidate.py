"""The candidate's runs in each stage, and its descent from the random split to the last campaign."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .matched import binding_measure
from .members import Members, find_members
from .rule import Rule
from .store import format as fmt
from .store.declaration import Declaration
from .store.snapshot import Snapshot
from .store.source import StoredRun

_BESIDE = ("precision_macro", "recall_macro", "oops", "unknown_share")
_DESCENT = (
    *("stage", "trained_under", "campaign", "n", "q05", "median", "q95", "classes", "chance", "threshold"),
    *(*_BESIDE, "oops_ceiling", "all_rows", "overlap", "measured_overlap"),
)


class Candidate:
    def __init__(self, snapshot: Snapshot, declaration: Declaration) -> None:
        self.snapshot, self.declaration, self.measure = snapshot, declaration, binding_measure(declaration)
        splits = {stage.name: stage.split for stage in declaration.stages}
        self.runs = [
            run
            for run in snapshot.trainings.values()
            if run.tags.get("config_hash") == declaration.candidate
            and run.tags.get("data") == declaration.data
        ]
        self._on_split = [run for run in self.runs if splits.get(run.tags["stage"]) == run.tags.get("split")]

    def models(self, stage: str, key: str = fmt.HELDOUT) -> Members:
        """The ensemble as far as it is scored. A stage without one, as `random` is, has its other runs."""
        if self.declaration.ensemble(stage) is not None:
            return find_members(self.snapshot, self.declaration, stage, key).having(self.measure)
        runs = tuple(
            run
            for run in self._on_split
            if run.tags["stage"] == stage
            and run.tags.get("role") in ("screening", "repeat")
            and fmt.SCORING_TAG + key in run.tags
        )
        return Members(self.snapshot, key, len(runs), runs).having(self.measure)

    def median_model(self, stage: str) -> StoredRun | None:
        """A real run, where a figure needs one: the lower median on the held-out data."""
        ordered = sorted(self.models(stage).runs, key=lambda run: run.metrics[self.measure])
        return ordered[(len(ordered) - 1) // 2] if ordered else None

    def descent(self) -> pd.DataFrame:
        """A row for each stage, then one for each later campaign and the stage that its models come from."""
        frame = pd.DataFrame([row for row in self._steps() if row["n"]], columns=pd.Index(_DESCENT))
        return frame.astype(dict.fromkeys((*_BESIDE, "threshold", "chance", "oops_ceiling"), float))

    def _steps(self) -> Iterator[dict[str, Any]]:
        for stage in self.declaration.stages:
            step = self._step(self.models(stage.name), stage.rule, len(stage.present))
            yield step | {"stage": stage.name, "trained_under": stage.name, "all_rows": False}
        for later in self.declaration.campaigns:
            step = self._step(self.models(later.trained_under, later.key), later.rule, len(later.present))
            place = {
                "stage": fmt.CROSS_TIME,
                "trained_under": later.trained_under,
                "campaign": later.campaign,
            }
            yield step | place | {"all_rows": later.all_rows}

    def _step(self, models: Members, rule: Rule | None, classes: int) -> dict[str, Any]:
        if not models.runs:
            return {"n": 0}
        q05, median, q95 = np.quantile(models.values(self.measure) or [], [0.05, 0.5, 0.95])
        classes = rule.classes if rule else classes or models.summaries[0].get("classes", 0)
        step = {"n": len(models.runs), "q05": q05, "median": median, "q95": q95, "classes": classes}
        step |= {name: float(np.median(found)) for name in _BESIDE if (found := models.values(name))}
        step |= {name: models.runs[0].metrics.get(name, np.nan) for name in ("overlap", "measured_overlap")}
        if rule is None:
            return step | {
                "chance": 1 / classes if classes and self.measure.startswith("precision") else None
            }
        return step | {"chance": rule.chance, "threshold": rule.threshold, "oops_ceiling": rule.oops_ceiling}
