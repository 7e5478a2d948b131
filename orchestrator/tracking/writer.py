"""Writes runs into MLflow. A run is FINISHED only once all of it is there, so a kill loses no whole run
and leaves no half one that counts."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import safetensors

from ...analysis import DEVELOP, HELDOUT, REPEAT, ROTATION, SCREENING, SELECTION
from ...analysis.store import RunRecord, Scoring, confusion_page, record_tags, run_name, summary_tag, to_json
from ...analysis.store import format as fmt
from .board import Board
from .change import Change, MetricPoint, Store, now, write_files
from .model_tags import withdraw_passes

_WITH_MATRIX = (SCREENING, SELECTION, REPEAT, ROTATION, DEVELOP)


class Writer:
    """Writes declarations, runs and scorings into a study whose lock is held."""

    def __init__(self, store: Store, folder_id: Callable[[], str | None], withholds: bool = False) -> None:
        """`folder_id` marks its declarations, where several folders can write to the store.

        If it `withholds`, a model that holds training examples goes into the private folder instead.
        """
        self._withholds = withholds
        self.store = store
        self.study = store.study
        self.folder_id = folder_id
        snapshot = self.study.snapshot()
        self.board = Board(store, snapshot)
        stored = [run for run in snapshot.stored if fmt.KIND in run.tags]
        # An unfinished run is taken up again under its own id, so that each run key stands once.
        self._unfinished = {
            run.run_key: run.run_id for run in stored if "run_key" in run.tags and run.status != "FINISHED"
        }
        self._open: dict[str, str] = {}
        self._checkpointed = set(self._unfinished)  # those that may have a checkpoint

    def add_document(self, kind: str, document: Any, name: str, description: str = "") -> int:
        """Stores a declaration or its like as the next of its kind, unless it equals the latest. Gives its
        number."""
        snapshot = self.study.snapshot()
        known = snapshot.documents(kind, type(document))
        folder = self.folder_id() if kind == fmt.DECLARATION else None
        from_this_folder = known and snapshot.document_runs(kind)[-1].tags.get(fmt.FOLDER) == folder
        if from_this_folder and to_json(known[max(known)]) == to_json(document):
            return max(known)
        if kind == fmt.DECLARATION:
            self.board.withdraw_report()
            withdraw_passes(self.store, document)
        number = max(known, default=0) + 1
        tags = {fmt.KIND: kind, fmt.NUMBER: str(number), fmt.DESCRIPTION: description[: fmt.LONGEST_TAG]}
        if folder:
            tags[fmt.FOLDER] = folder
        created = Change(self.store.new_run(kind), now(), f"{kind} {number}", f"{name} {number}")
        self.store.apply(
            replace(created, files={fmt.DOCUMENT: to_json(document)}, tags=tags, status="FINISHED")
        )
        self.study.snapshot()  # waits for a server: nothing trains before it is declared
        return number

    def start(self, record: RunRecord, seconds: float = 0) -> str:
        """Opens the run as RUNNING since `seconds`, unless it is open. Gives what `put` takes for its id."""
        if record.run_key not in self._open:
            self.store.apply(self._opening(record, seconds))
        return self._open[record.run_key]

    def add_points(self, run_key: str, points: Sequence[MetricPoint]) -> None:
        self.store.apply(Change(self._open[run_key], now(), run_key, points=_finite(points)))
        self.board.refresh()

    def save_checkpoint(self, run_key: str, state: bytes) -> None:
        self._checkpointed.add(run_key)
        self.store.apply(Change(self._open[run_key], now(), run_key, files={fmt.CHECKPOINT: state}))

    def checkpoint(self, run_key: str) -> bytes | None:
        if run_key not in self._checkpointed:
            return None
        run_id = self.store.run_id(self._open.get(run_key) or self._unfinished[run_key])
        state = self.study.source.artifact(run_id, fmt.CHECKPOINT)
        try:
            return state if state and safetensors.deserialize(state) else None
        except safetensors.SafetensorError:
            return None  # an upload that was cut short; the run begins again

    def finish(
        self,
        record: RunRecord,
        figures: Mapping[str, float | None],
        scorings: Mapping[str, Scoring],
        files: Mapping[str, bytes],
        points: Sequence[MetricPoint] = (),
        tags: Mapping[str, str] | None = None,
        wait: bool = True,
    ) -> str:
        """`figures` are the run's own metrics, and `scorings` go by their keys. Gives the run's id.

        Unless it may `wait` for a server, it gives what only this writer's methods take for the id.
        """
        if self._withholds and record.holds_examples:
            (name,) = files.keys() & fmt.WEIGHTS.values()
            self.keep_private({fmt.withheld_file(record.weights or ""): files[name]})
            files = {other: data for other, data in files.items() if other != name}
            record = replace(record, withheld=True)
        key = record.run_key
        seconds = figures.get("train_seconds") or 0
        opening = Change(self._open[key], now(), key) if key in self._open else self._opening(record, seconds)
        scored = _scored(opening.run, scorings)
        figures = {**figures, "overlap": record.overlap, "measured_overlap": record.measured_overlap}
        measured = [(name, value, 0) for name, value in figures.items() if value is not None]
        if record.role in _WITH_MATRIX:
            files = {**files, **_matrix(self.name(record), scorings.get(HELDOUT))}
        whole = replace(
            opening,
            files={**files, fmt.RECORD: to_json(record), **scored.files},
            points=[*_finite([*points, *measured]), *scored.points],
            tags={**opening.tags, **record_tags(record, self.board.searched), **scored.tags, **(tags or {})},
            status="FINISHED",
            drops=[fmt.CHECKPOINT] if key in self._checkpointed else [],
        )
        self.store.apply(whole)
        del self._open[key]
        self._checkpointed.discard(key)
        self.board.finished(key, {name: value for name, value, _ in (*measured, *scored.points)})
        return self.store.run_id(whole.run) if wait else whole.run

    def add_scorings(self, run_id: str, scorings: Mapping[str, Scoring]) -> None:
        """With a support, the adapted model's matrix takes the place of the run's own."""
        change = _scored(run_id, scorings)
        declaration = self.board.declaration
        if declaration and declaration.support:
            title = f"Adapted to {declaration.support.describe()}"
            matrix = _matrix(title, scorings.get(declaration.judged_key(HELDOUT)))
            change = replace(change, files={**change.files, **matrix})
        self.store.apply(change)

    def abandon(self, run_key: str, status: str = "KILLED", tags: Mapping[str, str] | None = None) -> None:
        if run_key in self._open:
            run = self._unfinished[run_key] = self._open.pop(run_key)
            self.store.apply(Change(run, now(), run_key, tags=dict(tags or {}), status=status))

    def put(self, run_id: str, files: Mapping[str, bytes]) -> None:
        """Stores artifacts by name."""
        self.store.apply(Change(run_id, now(), files=files))

    def keep_private(self, files: Mapping[str, bytes]) -> None:
        """Writes files beside the store, where only the study's owner can read them and git ignores them."""
        assert self.study.folder is not None
        write_files(self.study.folder / fmt.PRIVATE, {".gitignore": b"*\n", **files}, private=True)

    def _opening(self, record: RunRecord, seconds: float) -> Change:
        key = record.run_key
        known = self._unfinished.pop(key, None)
        age = round(1000 * seconds)
        run = self._open[key] = known or self.store.new_run(key, age)
        params = fmt.encode_params(record.hyperparameters)
        tags = record_tags(record, self.board.searched) | self.board.nesting(key)
        name = None if known else self.name(record)
        return Change(run, now(), key, name, params=params, tags=tags, status="RUNNING", age=age)

    def name(self, record: RunRecord) -> str:
        """What the run is called in MLflow and in the terminal."""
        return run_name(record, self.board.searched)


def _matrix(title: str, scoring: Scoring | None) -> dict[str, bytes]:
    if scoring is None or scoring.about.targets:
        return {}
    classes = (*scoring.about.trained, *scoring.about.unknown)
    return {fmt.CONFUSION: confusion_page(title, classes, scoring.counts)}


def _scored(run: str, scorings: Mapping[str, Scoring]) -> Change:
    points = [
        (fmt.metric_name(key, name), value, 0)
        for key, scoring in scorings.items()
        for name, value in scoring.measures().items()
    ]
    files = {fmt.scoring_file(key): scoring.to_bytes() for key, scoring in scorings.items()}
    tags = {}
    for key, scoring in scorings.items():
        tags |= summary_tag(key, scoring.summary())
    return Change(run, now(), files=files, points=_finite(points), tags=tags)


def _finite(points: Sequence[MetricPoint]) -> list[MetricPoint]:
    """MLflow would store infinity as 1.8e308, a number like any other."""
    return [(name, float(v) if math.isfinite(v) else math.nan, int(step)) for name, v, step in points]
