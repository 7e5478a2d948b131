"""The runs by which a study is watched in MLflow: one for the study, and a parent for each ensemble.

They only repeat what the declarations and trainings say, and nothing is ever judged by them.
"""

import json
import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import psutil

from ...analysis.store import Declaration, DeclaredFold, Snapshot, describe_groups
from ...analysis.store import format as fmt
from ...analysis.verdict import binding_measure
from .change import Change, Dataset, Store, now, write_files
from .saved_views import CHOSEN, saved_views

_REFRESH_SECONDS = 5.0
_PARENT = "mlflow.parentRunId"
_PENDING = "pending"
_QUANTILES = {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95}
_NO_REPORT = (
    b"<!doctype html><meta charset=utf-8><body style='font:15px system-ui;background:#fff'><p>The study has "
    b"not finished, and its report will stand here. In MLflow, the metrics <b>done</b> and <b>planned</b> "
    b"say how far it is.<p><code>trueshift report STUDY</code> writes one of what is there so far."
)


@dataclass
class View:
    """One of these runs. A parent has the `folds` whose members are nested under it."""

    run: str
    began: int  # ms
    folds: Sequence[DeclaredFold] = ()
    planned: int = 0
    scores: dict[str, float | None] = field(default_factory=dict)  # of the finished members, by run key
    changed: bool = False


class Board:
    """Keeps these runs up to date, from `begin` on. Each is found again by the next driver."""

    def __init__(self, store: Store, snapshot: Snapshot) -> None:
        self.store = store
        self._stored = {run.tags[fmt.VIEW]: run for run in snapshot.views}
        self.study: View | None = None
        self.declaration: Declaration | None = None
        self.ensembles: dict[str, View] = {}  # by stage, or by what else their folds are for
        self._open: dict[str, View] = {}
        self._parents: dict[str, View] = {}  # by a member's run key
        self._done = 0
        self._refreshed = -math.inf
        self._loads: defaultdict[str, list[float]] = defaultdict(list)  # since the last refresh

    @property
    def searched(self) -> Sequence[str]:
        """The keys by which configurations are named."""
        return self.declaration.searched if self.declaration else ()

    def begin(self, declaration: Declaration | None, left: int = 0) -> None:
        """Opens the runs for what was just declared, with so many trainings `left` to do.

        A conformal study has no such `declaration`.
        """
        snapshot = self.store.study.snapshot()
        self.declaration = declaration
        datasets = list(_datasets(declaration)) if declaration else []
        tags = {"stage": "all"}  # the table's filter would drop a run without this tag
        if declaration:
            tags |= {"verdict": _PENDING, "candidate": declaration.candidate_name}
            tags |= dict.fromkeys(["headline", "worst", "blocked_by", fmt.DESCRIPTION], "")
        opening = Change(
            "",
            now(),
            name=f"study {self.store.study.name}",
            tags=tags,
            files={fmt.REPORT: _NO_REPORT},
            datasets=datasets,
            experiment_tags=saved_views(declaration),
        )
        self.study = self._view(fmt.STUDY, fmt.STUDY, opening)
        self._done = len(snapshot.trainings)
        self.study.planned = self._done + left
        self.ensembles, self._parents = {}, {}
        for name, _, folds in declaration.trained if declaration else ():
            keys = [key for fold in folds if fold.ensemble for key in fold.ensemble.run_keys]
            if keys := [key for key in keys if key not in self._parents]:
                self._nest(name, folds, keys, datasets[:1], snapshot)
        self._mark_winner(snapshot)
        self.refresh(at_once=True)

    def withdraw_report(self) -> None:
        """Replaces the one in the folder, which would show an earlier verdict until the work ends."""
        folder = self.store.study.folder
        if folder is not None and (folder / fmt.REPORT).exists():
            write_files(folder, {fmt.REPORT: _NO_REPORT})

    def nesting(self, run_key: str) -> dict[str, str]:
        """The tag that puts this training under its ensemble, if it has one."""
        return {_PARENT: self._parents[run_key].run} if run_key in self._parents else {}

    def finished(self, run_key: str, figures: Mapping[str, float | None]) -> None:
        """Counts a training, which has these held-out measures."""
        self._done += 1
        if view := self._parents.get(run_key):
            view.scores[run_key] = figures.get(binding_measure(self.declaration))
            view.changed = True
        self.refresh()

    def add_load(self, load: Mapping[str, float]) -> None:
        """Takes what a worker has measured of its processor, GPU and memory."""
        if self.study is None:
            return
        for name, value in load.items():
            self._loads[name].append(value)

    def refresh(self, at_once: bool = False) -> None:
        """Every few seconds, writes the progress, the load of the driver's machine and the workers' mean."""
        if self.study is None or not (at_once or time.monotonic() - self._refreshed > _REFRESH_SECONDS):
            return
        self._refreshed = time.monotonic()
        memory = psutil.virtual_memory()
        progress = {"done": self._done, "planned": max(self._done, self.study.planned)}
        load = {
            "system/cpu_utilization_percentage": psutil.cpu_percent(),
            "system/system_memory_usage_megabytes": (memory.total - memory.available) / 1e6,
        }
        load |= {name: sum(values) / len(values) for name, values in self._loads.items()}
        self._loads.clear()
        self.show(self.study, progress | load)
        for view in self.ensembles.values():
            if view.changed:
                view.changed = False
                self.show(view, {"done": len(view.scores), "planned": view.planned} | _quantiles(view))

    def show(
        self,
        view: View,
        figures: Mapping[str, float | None],
        tags: Mapping[str, str] | None = None,
        files: Mapping[str, bytes] | None = None,
    ) -> None:
        """Adds to one of these runs. A metric's step is the seconds since the run was made."""
        moment = now()
        step = max(0, moment - view.began) // 1000
        points = [(name, float(value), step) for name, value in figures.items() if value is not None]
        cut = {name: text[: fmt.LONGEST_TAG] for name, text in (tags or {}).items()}
        self.store.apply(Change(view.run, moment, files=files or {}, points=points, tags=cut))

    def end(self, whole: bool) -> None:
        """`whole`: no run was lost, so whatever was pruned or stopped early is no longer planned."""
        if self.study is not None and whole:
            self.study.planned = self._done
        self.refresh(at_once=True)
        for view in self._open.values():
            self.store.apply(Change(view.run, now(), status="FINISHED" if whole else "FAILED"))
        self.study = None
        self._open = {}

    def _mark_winner(self, snapshot: Snapshot) -> None:
        """Tags the runs by which the candidate won the search, and clears the tag of an earlier winner."""
        declaration = self.declaration
        if declaration is None or declaration.choice is None:
            return
        choice = declaration.choice
        winner = (declaration.candidate, declaration.data, choice.split, choice.role)
        for run in snapshot.trainings.values():
            mark = "winner" if (run.config_hash, run.data, run.split, run.role) == winner else ""
            if run.tags.get(CHOSEN, "") != mark:
                self.store.apply(Change(run.run_id, now(), tags={CHOSEN: mark}))

    def _nest(
        self,
        name: str,
        folds: Sequence[DeclaredFold],
        keys: list[str],
        data: list[Dataset],
        snapshot: Snapshot,
    ) -> None:
        declaration = self.declaration
        first = folds[0]
        assert declaration is not None and first.ensemble is not None
        attempt = f" attempt {first.ensemble.attempt}" if first.ensemble.attempt > 1 else ""
        held_out = {"held_out": describe_groups(first.held_out)[:1000]} if len(folds) == 1 else {}
        opening = Change(
            "",
            now(),
            name=f"{name} ensemble {declaration.candidate_name}{attempt}",
            tags={"stage": name, "result": _PENDING if first.rule or first.people else "", **held_out},
            params=fmt.encode_params(declaration.candidate_values),
            datasets=data,
        )
        view = self.ensembles[name] = self._view(fmt.ENSEMBLE, f"{name} {keys[0]}", opening)
        members = [snapshot.trainings[key] for key in keys if key in snapshot.trainings]
        view.folds = folds
        view.planned = len(keys)
        view.changed = True
        view.scores = {run.run_key: run.score(binding_measure(declaration)) for run in members}
        self._parents |= dict.fromkeys(keys, view)
        for run in members:
            if run.tags.get(_PARENT) != view.run:
                self.store.apply(Change(run.run_id, now(), tags={_PARENT: view.run}))

    def _view(self, kind: str, identity: str, opening: Change) -> View:
        """Makes or reopens the run. An earlier verdict's metrics become NaN: MLflow cannot delete them."""
        stored = self._stored.pop(identity, None)
        view = self._open.get(identity)
        stale = []
        if stored is not None:
            view = View(stored.run_id, stored.start_time)
            step = max(0, opening.time - view.began) // 1000
            stale = [(name, math.nan, step) for name in stored.metrics if _is_judged(name)]
        change = replace(
            opening,
            run=view.run if view else self.store.new_run(kind),
            name=None if view else (opening.name or "")[:250],
            params={} if view else opening.params,
            tags={fmt.KIND: kind, fmt.VIEW: identity, **opening.tags},
            points=stale,
            status="RUNNING",
        )
        self.store.apply(change)
        return self._open.setdefault(identity, view or View(self.store.run_id(change.run), change.time))


def _quantiles(view: View) -> dict[str, float]:
    """Of the scores of an ensemble's finished members."""
    scores = [score for score in view.scores.values() if score is not None]
    if not scores:
        return {}
    return dict(zip(_QUANTILES, np.quantile(scores, list(_QUANTILES.values())).tolist(), strict=True))


def _is_judged(metric: str) -> bool:
    return metric not in ("done", "planned", *_QUANTILES) and not metric.startswith("system/")


def _datasets(declaration: Declaration) -> Iterator[Dataset]:
    """The training data first, and then each later campaign."""
    source = str(declaration.config.get("data.path") or declaration.source)
    classes = {name: None for stage in declaration.stages for name in (*stage.trained, *stage.unknown)}
    profile: dict[str, Any] = {"channels": declaration.channels[:200], "classes": list(classes)[:200]}
    name = declaration.data_name
    if declaration.simulated and "simulated" not in name.lower():
        name += " (simulated)"
    yield Dataset(name, declaration.data[:36], "training", source, json.dumps(profile))
    for later in {campaign.fingerprint: campaign for campaign in declaration.campaigns}.values():
        profile = {"classes": (*later.present, *later.unknown)[:200]}
        label = f"campaign {later.campaign}"[:200]
        yield Dataset(label, later.fingerprint[:36], "evaluation", label, json.dumps(profile))
