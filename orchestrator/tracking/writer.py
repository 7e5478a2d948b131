"""Writes runs into MLflow. A run is FINISHED only once all of it is there, so a kill loses no whole run
and leaves no half one that counts."""

import json
import math
import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...analysis import Study
from ...analysis.store import format as fmt
from ...analysis.store.client import mlflow_client
from ...analysis.store.documents import to_json
from ...analysis.store.local import LocalSource, artifact_folder
from ...analysis.store.record import RunRecord
from ...analysis.store.scoring import Scoring

Point = tuple[str, float, int]  # metric, value, step

_LONGEST_TAG = 8000
_BATCH = 100  # MLflow takes no more parameters or tags in one call, nor more than 1,000 things in all


class Writer:
    def __init__(self, study: Study, uri: str) -> None:
        self.study, self.client = study, mlflow_client(uri)
        stored = [run for run in study.snapshot().stored if fmt.KIND in run.tags and run.status != "FINISHED"]
        # An unfinished run is taken up again under its own id, so that each run key stands once.
        self._unfinished = {run.tags["run_key"]: run.run_id for run in stored if "run_key" in run.tags}
        self._open: dict[str, str] = {}
        for run in stored:
            if run.status == "RUNNING":
                self._set_status(run.run_id, "KILLED")

    def close(self) -> None:
        for run_key in list(self._open):
            self.abandon(run_key)

    def add_document(self, kind: str, document: Any, name: str, description: str = "") -> int:
        """Stores a declaration or its like as the next of its kind, and gives its number."""
        earlier = self.study.snapshot().document_runs(kind)
        number = int(earlier[-1].tags[fmt.NUMBER]) + 1 if earlier else 1
        tags = {fmt.KIND: kind, fmt.NUMBER: str(number), "mlflow.note.content": description[:_LONGEST_TAG]}
        run_id = self._open[kind] = self._create(f"{name} {number}", tags)
        self.put(run_id, {fmt.DOCUMENT: to_json(document)})
        self._set_status(run_id, "FINISHED")
        del self._open[kind]
        return number

    def start(self, record: RunRecord) -> str:
        """Opens the run as RUNNING, unless it is open already. Gives its id."""
        key = record.run_key
        if key not in self._open:
            if key in self._unfinished:
                self._open[key] = self._unfinished.pop(key)
                self.client.update_run(self._open[key], status="RUNNING")
                self._log(self._open[key], tags=_tags(record))
            else:
                self._open[key] = self._create(_name(record), _tags(record))
            self._log(self._open[key], params=record.hyperparameters)
        return self._open[key]

    def add_points(self, run_key: str, points: Sequence[Point]) -> None:
        self._log(self._open[run_key], points)

    def save_checkpoint(self, run_key: str, state: bytes) -> None:
        self.put(self._open[run_key], {fmt.CHECKPOINT: state})

    def checkpoint(self, run_key: str) -> bytes | None:
        run_id = self._open.get(run_key) or self._unfinished.get(run_key)
        return (run_id and self.study.source.artifact(run_id, fmt.CHECKPOINT)) or None

    def finish(
        self,
        record: RunRecord,
        figures: Mapping[str, float | None],
        scorings: Mapping[str, Scoring],
        files: Mapping[str, bytes],
        points: Sequence[Point] = (),
        tags: Mapping[str, str] | None = None,
    ) -> str:
        """`figures` are the run's own metrics, and `scorings` go by their keys. Gives the run's id."""
        key = record.run_key
        fresh = key not in self._open and key not in self._unfinished
        if fresh:  # it was over before it was shown as running, and so costs two writes fewer
            self._open[key] = self._create(_name(record), _tags(record))
        run_id = self.start(record)
        scored, summaries = self._put_scorings(run_id, scorings, {**files, fmt.RECORD: to_json(record)})
        figures = {**figures, "overlap": record.overlap, "measured_overlap": record.measured_overlap}
        own = [(name, value, 0) for name, value in figures.items() if value is not None]
        tags = {**({} if fresh else _tags(record)), **summaries, **(tags or {})}
        self._log(run_id, [*points, *own, *scored], record.hyperparameters if fresh else None, tags)
        self._set_status(run_id, "FINISHED")
        del self._open[key]
        if folder := self._folder(run_id):
            (folder / fmt.CHECKPOINT).unlink(missing_ok=True)
        return run_id

    def add_scorings(self, run_id: str, scorings: Mapping[str, Scoring]) -> None:
        points, tags = self._put_scorings(run_id, scorings, {})
        self._log(run_id, points, tags=tags)

    def abandon(self, run_key: str, status: str = "KILLED", tags: Mapping[str, str] | None = None) -> None:
        if run_key in self._open:
            run_id = self._unfinished[run_key] = self._open.pop(run_key)
            self._log(run_id, tags=tags)
            self._set_status(run_id, status)

    def put(self, run_id: str, files: Mapping[str, bytes]) -> None:
        """Stores artifacts by name."""
        if folder := self._folder(run_id):
            _write_files(folder, files, durable=True)
            return
        with tempfile.TemporaryDirectory(prefix="trueshift-") as scratch:
            _write_files(Path(scratch), files, durable=False)
            self.client.log_artifacts(run_id, scratch)

    def _put_scorings(
        self, run_id: str, scorings: Mapping[str, Scoring], files: Mapping[str, bytes]
    ) -> tuple[list[Point], dict[str, str]]:
        self.put(
            run_id, {**files, **{fmt.scoring_file(key): one.to_bytes() for key, one in scorings.items()}}
        )
        points = [
            (fmt.metric_name(key, name), value, 0)
            for key, scoring in scorings.items()
            for name, value in scoring.measures().items()
        ]
        return points, {fmt.SCORING_TAG + key: _summary(scoring) for key, scoring in scorings.items()}

    def _folder(self, run_id: str) -> Path | None:
        source = self.study.source
        return artifact_folder(source.database.parent, run_id) if isinstance(source, LocalSource) else None

    def _create(self, name: str, tags: Mapping[str, str]) -> str:
        return self.client.create_run(
            self.study.source.experiment_id, tags=dict(tags), run_name=name
        ).info.run_id

    def _set_status(self, run_id: str, status: str) -> None:
        self.client.set_terminated(run_id, status)

    def _log(
        self,
        run_id: str,
        points: Sequence[Point] = (),
        params: Mapping[str, Any] | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        """The tags go last, since a scoring counts from the moment that its tag is there."""
        from mlflow.entities import Metric, Param, RunTag

        now = int(time.time() * 1000)
        # MLflow would store infinity as 1.8e308, a number like any other.
        metrics = [
            Metric(name, value if math.isfinite(value) else math.nan, now, step)
            for name, value, step in points
        ]
        named = [
            Param(fmt.encode_name(key), fmt.encode_value(value)) for key, value in (params or {}).items()
        ]
        tagged = [RunTag(key, value) for key, value in (tags or {}).items()]
        if len(metrics) <= 8 * _BATCH and max(len(named), len(tagged)) <= _BATCH:
            batches = [{"metrics": metrics, "params": named, "tags": tagged}]
        else:
            batches = [{"metrics": metrics}, {"params": named}, {"tags": tagged}]
        for batch in batches:
            if any(batch.values()):
                self.client.log_batch(run_id, **batch, synchronous=True)


def _name(record: RunRecord) -> str:
    """Sorts an ensemble together: `cross_subject 3f2a9c1b repeat 007`."""
    index = "" if record.repeat is None else f" {record.repeat:03d}"
    return f"{record.stage} {record.config_hash[:8]} {record.role}{index}"[:250]


def _tags(record: RunRecord) -> dict[str, str]:
    tags = {name: getattr(record, name, None) for name in (*fmt.TEXT_TAGS, *fmt.WHOLE_TAGS)}
    tags |= {name: record.environment.get(name) for name in ("host", "device")}
    tags["held_out"] = (
        "; ".join(f"{axis}: {', '.join(groups)}" for axis, groups in record.held_out.items()) or None
    )
    if record.role == "repeat":
        tags["ensemble"] = f"{record.stage} {record.config_hash[:8]} attempt {record.attempt or 1}"
    return {fmt.KIND: fmt.TRAINING} | {
        name: str(value)[:1000] for name, value in tags.items() if value is not None
    }


def _summary(scoring: Scoring) -> str:
    about = scoring.about
    summary = {"scored_on": about.scored_on, "classes": len(about.present), "coverage": about.coverage}
    summary["windows"] = int((scoring.arrays["truth"] >= 0).sum())
    groups = {
        axis: {group: round(score, 4) for group, score in scores.items()}
        for axis, scores in scoring.group_scores().items()
    }
    whole = json.dumps(summary | ({"groups": groups} if groups else {}))
    return whole if len(whole) <= _LONGEST_TAG else json.dumps(summary)


def _write_files(folder: Path, files: Mapping[str, bytes], durable: bool) -> None:
    for name, data in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{path.name}.partial")
        try:
            with partial.open("wb") as file:
                file.write(data)
                if durable:  # the database is about to say that this file exists
                    file.flush()
                    os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
