"""The candidate's runs: the members of each declared ensemble that the store has, and their descent."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..stats import BINDING, MAJORITY, Assessment, Rule, assess_rows
from ..store import Declaration, DeclaredFold, Scoring, Snapshot, StoredRun
from ..tables import CROSS_TIME, DEVELOPMENT, HELDOUT, SCREENING, SELECTION

_BESIDE = ("precision_macro", "recall_macro", "oops", "unknown_share")
_DESCENT = (
    *("stage", "trained_under", "campaign", "n", "q05", "median", "q95", "classes", "chance", "threshold"),
    *(*_BESIDE, "oops_ceiling", "all_rows", "overlap", "measured_overlap"),
)


@dataclass(frozen=True)
class Members:
    """Those of a declared ensemble that the store has, as scored on one data set."""

    snapshot: Snapshot
    key: str  # of the scoring
    planned: int
    runs: tuple[StoredRun, ...]  # in index order
    attempt: int = 1

    def having(self, measure: str) -> "Members":
        return replace(self, runs=tuple(run for run in self.runs if run.score(measure, self.key) is not None))

    def values(self, measure: str) -> list[float] | None:
        """None unless every member has the measure."""
        values = [value for run in self.runs if (value := run.score(measure, self.key)) is not None]
        return values if len(values) == len(self.runs) else None

    def median(self, measure: str) -> StoredRun | None:
        """The member with the lower median score."""
        ordered = sorted(self.runs, key=lambda run: run.score(measure, self.key) or 0)
        return ordered[(len(ordered) - 1) // 2] if ordered else None

    def measured(self, rule: Rule) -> list[dict[str, float | None]]:
        """Each member's figures for the rule, by name. Those that are no metric come from its predictions."""
        rows = [{one.name: run.score(one.name, self.key) for one in rule.requirements} for run in self.runs]
        derived = [one for one in rule.requirements if one.name != one.measure or one.measure == MAJORITY]
        for row, run in zip(rows, self.runs if derived else (), strict=False):
            scoring = self.scoring(run)
            row |= {one.name: scoring.value(one) for one in derived}
        return rows

    def assess(self, rule: Rule) -> Assessment:
        return assess_rows(rule, self.having(rule.measure).measured(rule), self.planned, self.attempt)

    def scoring(self, run: StoredRun) -> Scoring:
        """One of format 1 does not say how its windows lie, so that is taken from the run and its data."""
        scoring, values = self.snapshot.scoring(run.run_id, self.key), run.hyperparameters
        if scoring.about.overlapping is not None:
            return scoring
        length, step = values.get("window.length", 1), values.get("window.step", 1)
        rates = [
            rate for old in self.snapshot.declarations.values() if old.data == run.data for rate in old.rates
        ]
        rate = values.get("data.rate") or max(rates, default=None)
        return replace(
            scoring,
            about=replace(scoring.about, overlapping=-(-length // step), step_seconds=rate and step / rate),
        )

    @cached_property
    def summaries(self) -> list[dict[str, Any]]:
        return [run.summary(self.key) for run in self.runs]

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


def find_members(
    snapshot: Snapshot, fold: DeclaredFold | None, key: str = HELDOUT, planned: int = 0
) -> Members:
    """A member is a whole run with a declared run key and that member's declared seed.

    `planned` stands for the ensemble's size until one is declared.
    """
    if fold is None or (ensemble := fold.ensemble) is None:
        return Members(snapshot, key, planned, ())
    runs = [
        run
        for run_key, seed in dict(zip(ensemble.run_keys, ensemble.seeds, strict=True)).items()
        if (run := snapshot.trainings.get(run_key)) and run.has(key) and seed in (None, run.seed)
    ]
    elsewhere = max((old.earlier_attempts for old in snapshot.declarations.values()), default=0)
    return Members(snapshot, key, len(ensemble.run_keys), tuple(runs), ensemble.tries + elsewhere)


class Candidate:
    """The runs of the declaration's candidate, on its data."""

    def __init__(self, snapshot: Snapshot, declaration: Declaration) -> None:
        self.snapshot, self.declaration, self.measure = snapshot, declaration, binding_measure(declaration)
        splits = {stage.name: stage.split for stage in declaration.stages}
        self.runs = [
            run
            for run in snapshot.trainings.values()
            if run.config_hash == declaration.candidate and run.data == declaration.data
        ]
        self._on_split = [run for run in self.runs if splits.get(run.stage) == run.split]

    def models(self, stage: str, key: str = HELDOUT) -> Members:
        """The ensemble as far as it is scored. A stage without one, as `random` is, has its other runs."""
        if (fold := self.declaration.stage(stage)) and fold.ensemble:
            return find_members(self.snapshot, fold, key).having(self.measure)
        runs = tuple(
            run
            for run in self._on_split
            if run.stage == stage and run.role in ("screening", "repeat") and run.has(key)
        )
        return Members(self.snapshot, key, len(runs), runs).having(self.measure)

    def folds(self, stage: str) -> list[Members]:
        """The stage's models; or each person's, where a population replaces the stage."""
        population, fold = self.declaration.population, self.declaration.stage(stage)
        if population is None or fold is None or list(fold.held_out) != [population.axis]:
            return [self.models(stage)]
        return [find_members(self.snapshot, one).having(self.measure) for one in population.folds]

    def trainings(self, stage: str) -> Members:
        """Those of all its `folds`."""
        runs = tuple(run for one in self.folds(stage) for run in one.runs)
        return Members(self.snapshot, HELDOUT, len(runs), runs)

    def screening_run(self, stage: str) -> StoredRun | None:
        return next((run for run in self._on_split if (run.stage, run.role) == (stage, SCREENING)), None)

    def median_model(self, stage: str) -> StoredRun | None:
        """A real run, where a figure needs one: the lower median on the held-out data."""
        return self.trainings(stage).median(self.measure)

    def descent(self) -> pd.DataFrame:
        """A row for each stage, then one for each later campaign and the stage that its models come from."""
        frame = pd.DataFrame([row for row in self._steps() if row["n"]], columns=pd.Index(_DESCENT))
        return frame.astype(dict.fromkeys((*_BESIDE, "threshold", "chance", "oops_ceiling"), float))

    def _steps(self) -> Iterator[dict[str, Any]]:
        for stage in self.declaration.stages:
            step = self._step(self.trainings(stage.name), stage.rule, len(stage.present))
            yield step | {"stage": stage.name, "trained_under": stage.name, "all_rows": False}
        for later in self.declaration.campaigns:
            step = self._step(self.models(later.trained_under, later.key), later.rule, len(later.present))
            place = {
                "stage": CROSS_TIME,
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
        step |= {name: models.runs[0].figures.get(name, np.nan) for name in ("overlap", "measured_overlap")}
        if rule is None:
            return step | {"chance": 1 / classes if classes and self.measure != "segment_f1" else None}
        return step | {"chance": rule.chance, "threshold": rule.threshold, "oops_ceiling": rule.limit("oops")}


def rotated_scores(candidate: Candidate) -> pd.DataFrame:
    """A row of `axis`, `group` and `score` for each of the candidate's rotated runs."""
    declaration = candidate.declaration
    found = {
        run.run_id: (run.rotated_axis, run.rotated_group, run.score(candidate.measure))
        for fold in (
            *declaration.rotations,
            *(declaration.population.folds if declaration.population else ()),
        )
        for run in find_members(candidate.snapshot, fold).having(candidate.measure).runs
    }
    return pd.DataFrame(list(found.values()), columns=pd.Index(["axis", "group", "score"]))


def binding_measure(declaration: Declaration | None) -> str:
    """The measure that the declaration's verdict binds."""
    rules = [stage.rule for stage in declaration.stages if stage.rule] if declaration else []
    return rules[-1].measure if rules else BINDING


def declared_rows(runs: pd.DataFrame, declaration: Declaration | None) -> pd.DataFrame:
    """The rows on the declaration's data, splits and later campaigns. A store also keeps older ones."""
    if declaration is None:
        return runs.iloc[:0]
    splits: Any = {stage.name: stage.split for stage in declaration.stages}
    keys = [HELDOUT, SELECTION, DEVELOPMENT, *(later.key for later in declaration.campaigns)]
    on_split = runs["trained_under"].map(splits).to_numpy(dtype=object) == runs["split"].to_numpy(
        dtype=object
    )
    return runs.loc[(runs["data"] == declaration.data) & on_split & runs["scoring"].isin(keys)]
