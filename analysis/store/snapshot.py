"""The store at one moment: its whole runs, its declarations, and the table of scorings."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from cachetools import LRUCache

from ..errors import StoreError
from ..stats import KnownSignals
from ..tables import COLUMNS, CROSS_TIME, DEVELOP, HELDOUT, RUN_METRICS, SCORES
from . import format as fmt
from .declaration import Declaration, Groups, RunRecord
from .findings import Finding
from .format import from_json
from .measuring import KNOWN_MEASURES
from .runs import StoredRun
from .scoring import Scoring
from .signals import Signals, unpack_known
from .source import Source, read_pointer
from .upgrade import upgraded

T = TypeVar("T")
_KEPT_BYTES = 100_000_000  # of scorings, since a verdict comes back to each several times
_WHOLE = ("repeat", "attempt", "seed", "classes", "windows", "epochs", "best_epoch")

_NUMBERS = (*SCORES, "coverage", *RUN_METRICS)


class Snapshot:
    """All of a store's runs as they stood at one moment. Files are read when they are asked for."""

    def __init__(
        self,
        source: Source | None,
        documents: dict[str, Any] | None = None,
        runs: Sequence[StoredRun] | None = None,
        folder: Path | None = None,
    ) -> None:
        """Without a `source` it is an empty store. `documents` caches by run id across snapshots.

        `folder` is the study's, which has its private files.
        """
        self._folder = folder
        self._source = source
        self._documents = {} if documents is None else documents
        self._signals: dict[str, Signals] = {}
        self._scorings: LRUCache[tuple[str, str], Scoring] = LRUCache(_KEPT_BYTES, _size)
        if runs is None:
            runs = source.runs() if source else ()
        self.views = [run for run in runs if fmt.VIEW in run.tags]  # for the UI; they are no evidence
        self._all = [run for run in runs if fmt.VIEW not in run.tags]
        # A deleted declaration stands, or one click in the UI would take back a failed verdict.
        self.stored = [run for run in self._all if not run.deleted or run.kind == fmt.DECLARATION]

    @property
    def source(self) -> Source:
        """Where its runs' files are read from."""
        assert self._source is not None  # an empty store has no run whose files could be asked for
        return self._source

    @cached_property
    def ever(self) -> "Snapshot":
        """The store as if no run had been deleted: what has been seen cannot be unseen."""
        if len(self.stored) == len(self._all):
            return self
        runs = [replace(run, deleted=False) for run in self._all]
        return Snapshot(self._source, self._documents, runs, self._folder)

    def was_reported(self, number: int) -> bool:
        """Whether a driver finished with the declaration of this number, and so showed its verdict."""
        run = dict(zip(self.declarations, self.document_runs(fmt.DECLARATION), strict=True))[number]
        return self.source.artifact(run.run_id, fmt.REPORT) is not None

    @cached_property
    def trainings(self) -> dict[str, StoredRun]:
        """The finished ones, by run key. A key counts once: by its first run, unless that was pruned."""
        first: dict[str, StoredRun] = {}
        for run in self.stored:
            if run.finished and run.kind == fmt.TRAINING and "run_key" in run.tags:
                known = first.get(run.run_key)
                if known is None or known.outcome == "pruned":
                    first[run.run_key] = run
        return first

    def document_runs(self, kind: str) -> list[StoredRun]:
        """The runs that hold the documents of this kind, oldest first."""
        runs = [run for run in self.stored if run.finished and run.kind == kind]
        return sorted(runs, key=lambda run: int(run.tags[fmt.NUMBER]))

    def documents(self, kind: str, schema: type[T]) -> dict[int, T]:
        """By their number, oldest first."""
        runs = self.document_runs(kind)
        upgrade = upgraded if schema is Declaration else dict
        for run in runs:
            if run.run_id not in self._documents:
                data = self.artifact(run.run_id, fmt.DOCUMENT)
                self._documents[run.run_id] = from_json(schema, data, upgrade)
        return {int(run.tags[fmt.NUMBER]): self._documents[run.run_id] for run in runs}

    @cached_property
    def declarations(self) -> dict[int, Declaration]:
        """All that the study has declared, by number, oldest first."""
        return self.documents(fmt.DECLARATION, Declaration)

    @cached_property
    def ideas(self) -> dict[int, Declaration]:
        """What was tried on the development people, by number. No verdict is about these."""
        return self.documents(DEVELOP, Declaration)

    @property
    def developed_on(self) -> Groups:
        """The people whom the study has set aside for development, if it has."""
        declared = (*self.ideas.values(), *self.declarations.values())
        return next((old.developed_on for old in declared if old.developed_on), {})

    @property
    def declaration(self) -> Declaration | None:
        """The latest, which the verdict judges."""
        return next(reversed(self.declarations.values()), None)

    def artifact(self, run_id: str, name: str) -> bytes:
        """A file that the run must have."""
        data = self.source.artifact(run_id, name)
        if data is None:
            raise StoreError(
                f"Run {run_id} has no {name}. Was the study copied without its {fmt.ARTIFACTS} folder?"
            )
        return data

    def record(self, run_id: str) -> RunRecord:
        """All that a training recorded of itself."""
        return from_json(RunRecord, self.artifact(run_id, fmt.RECORD))

    def weights(self, run_id: str, record: RunRecord) -> bytes | None:
        """Those that earned the run's scores. None if it has none, as after diverging at once."""
        if record.weights is None:
            return None
        weights = self.private_file(fmt.withheld_file(record.weights)) if record.withheld else None
        if record.withheld and weights is None:
            raise StoreError(
                f"The model of run {run_id} holds training examples, so it was kept off the server, in "
                f"{fmt.PRIVATE}/ of the folder that trained it. Only that folder's owner can use it."
            )
        if not weights:
            stored = (self.source.artifact(run_id, name) for name in fmt.WEIGHTS.values())
            weights = next(filter(None, stored), None)
        if weights is None or fmt.file_hash(weights) != record.weights:
            raise StoreError(
                f"The weights of run {run_id} are {'damaged or replaced' if weights else 'missing'}. Restore "
                f"them from a copy, or delete the run in MLflow, and `trueshift run` trains it again."
            )
        return weights

    def scoring(self, run_id: str, key: str) -> Scoring:
        """As it is stored now."""
        return Scoring.from_bytes(self.artifact(run_id, fmt.scoring_file(key)))

    def kept_scoring(self, run_id: str, key: str) -> Scoring:
        """`scoring`, which is read only once while there is room to keep it."""
        scoring = self._scorings.get((run_id, key)) or self.scoring(run_id, key)
        if _size(scoring) <= _KEPT_BYTES:
            self._scorings[run_id, key] = scoring
        return scoring

    def score(self, run: StoredRun, measure: str, key: str = HELDOUT) -> float | None:
        """The run's metric. One that it was scored without is derived from its predictions."""
        stored = run.score(measure, key)
        if stored is not None or KNOWN_MEASURES[measure].is_metric or not run.has(key):
            return stored
        return KNOWN_MEASURES[measure].of([self.kept_scoring(run.run_id, key)], None)

    def shared_file(self, name: str) -> bytes | None:
        """A file of the latest declaration that has it."""
        runs = reversed(self.document_runs(fmt.DECLARATION))
        return next(filter(None, (self.source.artifact(run.run_id, name) for run in runs)), None)

    def private_file(self, name: str) -> bytes | None:
        """None for anyone but the owner of the study's folder."""
        if self._folder is None:
            return None
        path = self._folder / fmt.PRIVATE / name
        try:
            return path.read_bytes() if path.is_file() else None
        except PermissionError:
            return None

    def signals(self, data: str, config_hash: str | None) -> Signals | None:
        """The candidate's windows of the data with this fingerprint, if the reader may see them."""
        name = fmt.signals_file(data, config_hash or "")
        if name not in self._signals and (found := self.private_file(name) or self.shared_file(name)):
            self._signals[name] = Signals.from_bytes(found)
        return self._signals.get(name)

    def known(self, data: str, config_hash: str | None) -> KnownSignals | None:
        """The figures of those windows that may be passed on. Format 2 has only the windows."""
        if found := self.shared_file(fmt.known_file(data, config_hash or "")):
            return unpack_known(found)
        signals = self.signals(data, config_hash)
        return None if signals is None else signals.known()

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each scoring. Of two versions of one campaign, the declared one stands."""
        declared = {campaign.key for campaign in self.declaration.campaigns} if self.declaration else set()
        runs = list(self.trainings.values())
        scorings = [(n, row) for n, run in enumerate(runs) for row in _scoring_rows(run, declared)]
        table = pd.DataFrame([row for _, row in scorings], columns=pd.Index(COLUMNS), dtype=object)
        table = table.astype(dict.fromkeys(_NUMBERS, float)).astype(dict.fromkeys(_WHOLE, "Int64"))
        self._follow_adjacency(table)
        values = _hyperparameters(runs).iloc[[n for n, _ in scorings]].reset_index(drop=True)
        return pd.concat([table.infer_objects(), values], axis=1)

    def _follow_adjacency(self, table: pd.DataFrame) -> None:
        """The stored `precision_neighbour` is of the adjacency that was declared when the run was scored."""
        if any(old.tolerated != (self.declaration or old).tolerated for old in self.declarations.values()):
            for row in np.flatnonzero(table["windows"].notna()):
                scoring = self.scoring(str(table.at[row, "run_id"]), str(table.at[row, "scoring"]))
                measures = self.as_declared(scoring).measures()
                table.at[row, "precision_neighbour"] = measures.get("precision_neighbour", math.nan)

    def as_declared(self, scoring: Scoring) -> Scoring:
        """The scoring under the latest declaration's adjacency."""
        if self.declaration is None:
            return scoring
        return replace(scoring, about=replace(scoring.about, tolerated=self.declaration.tolerated))


def _size(scoring: Scoring) -> int:
    return 2000 + scoring.counts.nbytes + sum(array.nbytes for array in scoring.arrays.values())


def _scoring_rows(run: StoredRun, declared: set[str]) -> Iterator[dict[str, Any]]:
    tags, metrics = run.tags, run.metrics
    shared: dict[str, Any] = {name: tags.get(name) for name in fmt.TEXT_TAGS}
    shared |= {name: int(tags[name]) for name in fmt.WHOLE_TAGS if name in tags}
    shared |= {name: metrics.get(name) for name in RUN_METRICS}
    shared |= {"run_id": run.run_id, "trained_under": tags.get("stage")}
    summaries = {
        key: run.summary(key) for key in run.scorings if not key.startswith(fmt.all_windows(""))
    } or {HELDOUT: {"scored_on": HELDOUT}}  # a pruned run has none
    ranked = sorted(summaries, key=lambda key: (key in declared, key != HELDOUT, key.startswith("later-")))
    for key in {summaries[key]["scored_on"]: key for key in ranked}.values():
        row = shared | summaries[key] | {name: metrics.get(fmt.metric_name(key, name)) for name in SCORES}
        yield row | {"scoring": key} | ({"stage": CROSS_TIME} if key.startswith("later-") else {})


def _hyperparameters(runs: list[StoredRun]) -> pd.DataFrame:
    """A row for each run. Whole numbers stay whole where some model families lack the key."""
    decode = cache(fmt.decode_value)
    columns = {}
    for name in sorted({name for run in runs for name in run.params}):
        values = [decode(run.params[name]) if name in run.params else None for run in runs]
        kinds = set(map(type, values))
        columns[fmt.decode_name(name)] = pd.Series(
            values, dtype="Int64" if kinds == {int, type(None)} else None
        )
    return pd.DataFrame(columns, index=pd.RangeIndex(len(runs)))


def require_own(folder: Path | None, snapshot: Snapshot) -> None:
    """Two folders can point at one experiment. Neither may be given the other's verdict or models."""
    pointer = folder and read_pointer(folder)
    declarations = snapshot.document_runs(fmt.DECLARATION)
    if not (folder and pointer and pointer.id and declarations):
        return
    if declarations[-1].tags.get(fmt.FOLDER) != pointer.id:
        raise StoreError(
            f'The latest declaration of "{pointer.experiment}" at {pointer.uri} was not made from {folder}, '
            "and may be about other data or another model. `trueshift run` with this folder's config makes "
            f'its own the latest. To follow whoever declared last, take "id" out of {folder / fmt.POINTER}.'
        )


def waiting_changes(folder: Path) -> list[Path]:
    """The files in a study's outbox, in the order in which they were written."""
    return sorted((folder / fmt.OUTBOX).glob("[0-9]*.zip"))


def undelivered(folder: Path | None) -> Iterator[Finding]:
    """What waits in the folder for a server may be a newer declaration, so it blocks a pass."""
    if folder and (count := len(waiting_changes(folder))):
        yield Finding(
            "undelivered",
            f"{count} writes wait in the study's {fmt.OUTBOX} folder, and do not count until the store has "
            "them. If no driver is running, the same command sends them.",
        )
