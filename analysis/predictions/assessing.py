"""`assess_predictions`: judges a table as a study, in a store that exists only in memory."""

from collections.abc import Hashable, Mapping
from dataclasses import replace

import pandas as pd

from ..errors import AnalysisError
from ..store import Snapshot, StoredRun, record_tags, summary_tag, to_json
from ..store import format as fmt
from ..tables import HELDOUT
from ..verdict import Limits, Verdict, default_measure, judge
from .declaring import DeclaredTable, declare_predictions
from .table import PredictionTable


def assess_predictions(
    frame: pd.DataFrame,
    floor: float | None = None,
    *,
    k: float | None = None,
    recall_floor: float | None = None,
    ceiling: float | None = None,
    measure: str | None = None,
    share: float = 0.8,
    earlier_attempts: int = 0,
    people: str | None = None,
    accept: Mapping[str, str] | None = None,
) -> Verdict:
    """The verdict over people, from predictions that were made elsewhere. Nothing is stored.

    `frame` has a row for each held-out example: `subject`, `label` and `predicted`, and optionally `fold`,
    `repeat` and `p(CLASS)`. With a `ceiling`, it has `target` for `label`, and both hold numbers.
    `people` names another column for `subject`. The other arguments are those of
    `protocol`. No store counts the candidates that these people have judged, so give `earlier_attempts`.

        assess_predictions(frame, floor=0.8).headline
    """
    if earlier_attempts < 0:
        raise AnalysisError(f"earlier_attempts is {earlier_attempts}, but must be at least 0.")
    limits = Limits(
        measure=measure or default_measure(ceiling),
        k=k,
        floor=floor,
        recall_floor=recall_floor,
        ceiling=ceiling,
    )
    table = PredictionTable.of(frame, people=people, of_numbers=ceiling is not None)
    imported = declare_predictions(table, limits, share)
    declaration = replace(imported.declaration, earlier_attempts=earlier_attempts, accepted=accept or {})
    return judge(Snapshot(_InMemory(imported)), declaration)


class _InMemory:
    """The `Source` that a store would be after the import. A run's id is its key."""

    name = "predictions"
    experiment_id = ""

    def __init__(self, imported: DeclaredTable) -> None:
        self._runs = {record.run_key: (record, scoring) for record, scoring in imported.runs}

    def revision(self) -> Hashable:
        return 0

    def runs(self) -> list[StoredRun]:
        runs = []
        for key, (record, scoring) in self._runs.items():
            tags = record_tags(record) | summary_tag(HELDOUT, scoring.summary())
            runs.append(StoredRun(key, "FINISHED", 0, tags, {}, scoring.measures()))
        return runs

    def artifact(self, run_id: str, name: str) -> bytes | None:
        record, scoring = self._runs[run_id]
        if name == fmt.RECORD:
            return to_json(record)
        return scoring.to_bytes() if name == fmt.scoring_file(HELDOUT) else None

    def history(self, run_id: str, metric: str) -> dict[int, float]:
        return {}
