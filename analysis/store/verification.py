"""Derives every stored metric again: predictions, then the confusion matrix, then each measure."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..errors import AnalysisError
from ..measures import MEASURES
from ..tables import FINAL, HELDOUT
from . import format as fmt
from .declaration import RunRecord
from .runs import StoredRun
from .scoring import Scoring
from .snapshot import Snapshot

TOLERANCE = 1e-9

_Mismatch = tuple[str, Any, Any]  # what, stored, derived


@dataclass(frozen=True)
class Difference:
    run_id: str
    run_name: str
    scoring: str | None  # its key; None for what concerns the whole run
    what: str
    stored: Any
    derived: Any

    def __str__(self) -> str:
        place = "" if self.scoring in (None, HELDOUT) else f" on {self.scoring}"
        if self.what in ("file", "run key", "predictions"):
            return f"{self.what}{place}: {self.stored}"
        stored, derived = (_shown(value) for value in (self.stored, self.derived))
        scaled = self.what in MEASURES and self.stored and self.derived
        factor = f" (×{self.stored / self.derived:.4g})" if scaled else ""
        return f"{self.what}{place} is stored as {stored}, but derives as {derived}{factor}"


@dataclass(frozen=True)
class Verification:
    """How many runs and scorings were derived again, and what differs from the store."""

    runs: int  # checked
    scorings: int
    not_verifiable: int  # imported runs, which have no predictions
    differences: tuple[Difference, ...]

    @property
    def ok(self) -> bool:
        """Nothing differs. It says nothing of runs that are not verifiable."""
        return not self.differences

    def to_frame(self) -> pd.DataFrame:
        """A row for each difference."""
        columns = pd.Index(list(Difference.__annotations__))
        return pd.DataFrame([asdict(difference) for difference in self.differences], columns=columns)


def verify(snapshot: Snapshot) -> Verification:
    """Derives every stored metric of the store again from its predictions."""
    imported = {old.data for old in snapshot.declarations.values() if old.scores_only}
    runs = [run for run in snapshot.stored if run.finished and run.kind == fmt.TRAINING]
    verifiable = [run for run in runs if run.data not in imported]
    differences = list(_duplicates(runs))
    scorings = 0
    for run in verifiable:
        differences += [_difference(run, None, *mismatch) for mismatch in _of_record(snapshot, run)]
        for key in _scoring_keys(run):
            differences += [_difference(run, key, *mismatch) for mismatch in _of_scoring(snapshot, run, key)]
            scorings += 1
    return Verification(len(verifiable), scorings, len(runs) - len(verifiable), tuple(differences))


def _difference(run: StoredRun, key: str | None, what: str, stored: Any, derived: Any) -> Difference:
    return Difference(run.run_id, run.name or "", key, what, stored, derived)


def _duplicates(runs: list[StoredRun]) -> Iterator[Difference]:
    """A pruned run may later be trained in full under its key."""
    by_key: dict[str | None, list[StoredRun]] = defaultdict(list)
    for run in runs:
        if run.outcome != "pruned":
            by_key[run.run_key].append(run)
    for first, *others in by_key.values():
        for run in others:
            yield _difference(
                run, None, "run key", f"run {first.run_id} has the same, and only it counts", None
            )


def _scoring_keys(run: StoredRun) -> list[str]:
    keys = set(run.scorings)
    if run.outcome not in ("pruned", "failed") and run.role not in ("conformal", FINAL):
        keys.add(HELDOUT)
    return sorted(keys)


def _of_record(snapshot: Snapshot, run: StoredRun) -> Iterator[_Mismatch]:
    """Tags and parameters decide what a run is matched with and whether it is a member."""
    try:
        record: RunRecord = snapshot.record(run.run_id)
        if not record.withheld or snapshot.private_file(fmt.withheld_file(record.weights or "")):
            snapshot.weights(run.run_id, record)
    except AnalysisError as error:
        yield "file", str(error), None
        return
    texts = ("run_key", "config_hash", "stage", "role", "outcome", "data", "split", "breach")
    for name in (*texts, *fmt.WHOLE_TAGS):
        value = getattr(record, name)
        if run.tags.get(name) != (None if value is None else str(value)):
            yield name, run.tags.get(name), value
    for name, value in record.hyperparameters.items():
        stored = run.params.get(fmt.encode_name(name))
        if stored != fmt.encode_value(value):
            yield name, stored, value
    for name in ("overlap", "measured_overlap"):
        if not _same(run.metrics.get(name), getattr(record, name)):
            yield name, run.metrics.get(name), getattr(record, name)


def _of_scoring(snapshot: Snapshot, run: StoredRun, key: str) -> Iterator[_Mismatch]:
    try:
        stored = snapshot.scoring(run.run_id, key)
    except AnalysisError as error:
        yield "file", str(error), None
        return
    try:
        counted = Scoring.count(stored.about, stored.arrays)
        derived, summary = counted.measures(), counted.summary()
    except (ValueError, KeyError, IndexError) as error:
        yield "predictions", f"they cannot be counted ({error})", None
        return
    if not np.array_equal(stored.counts, counted.counts):
        yield "predictions", "they do not give the stored confusion matrix", None
    for name in dict.fromkeys([*MEASURES, *derived]):
        value = run.metrics.get(fmt.metric_name(key, name))
        if not _same(value, derived.get(name)):
            yield name, value, derived.get(name)
    yield from _of_summary(run.tags.get(fmt.SCORING_TAG + key), summary)


def _of_summary(tag: str | None, derived: dict[str, Any]) -> Iterator[_Mismatch]:
    try:
        stored = dict(json.loads(tag or ""))
    except (ValueError, TypeError):
        yield "summary", tag, derived
        return
    stored.setdefault("groups", derived["groups"])  # left out where they would not fit in a tag
    yield from (
        (name, stored.get(name), value) for name, value in derived.items() if stored.get(name) != value
    )


def _same(stored: float | None, derived: float | None) -> bool:
    if stored is None or derived is None:
        return stored is derived
    return math.isclose(stored, derived, rel_tol=0, abs_tol=TOLERANCE)


def _shown(value: Any) -> str:
    return "nothing" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)
