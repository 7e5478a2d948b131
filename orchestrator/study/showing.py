"""Puts the verdict, its figures and its pictures on the runs by which a study is watched in MLflow."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import pandas as pd

from ...analysis import AnalysisError, PopulationVerdict, Verdict, plots
from ...analysis.store import Snapshot, confusion_page, describe_groups
from ...analysis.store import format as fmt
from ...analysis.verdict import StageVerdict, binding_measure, find_members, judge
from ..tracking import POPULATION, View, Writer

_OF_A_STAGE = ("median", "q05", "q05_lower_bound", "threshold", "chance")
_OF_PEOPLE = ("bound", "share", "counted")


def show_results(writer: Writer, report: bytes) -> None:
    """Called once the training is over, so that no worker waits for a picture."""
    board, snapshot = writer.board, writer.study.snapshot()
    if board.study is None:
        return
    board.refresh(at_once=True)
    board.show(board.study, {}, files={fmt.REPORT: report})
    if snapshot.declaration is None:
        return
    verdict, everything = judge(snapshot), {}
    for name, view in board.ensembles.items():
        parts = verdict.populations if name == POPULATION else _of_stage(verdict, name)
        figures = dict(_figures(parts))
        everything |= {f"{fmt.encode_name(name)}/{key}": value for key, value in figures.items()}
        files = dict(_pictures(snapshot, name, view, parts))
        statuses = (one.status + f" on {one.campaign}" * (one.campaign is not None) for one in parts)
        board.show(view, figures, {"result": "; ".join(statuses)}, files)
    tags = {
        "verdict": verdict.status,
        "headline": verdict.headline,
        "blocked_by": ", ".join(dict.fromkeys(one.code for one in verdict.findings if one.blocks)),
        fmt.DESCRIPTION: fmt.as_text([f"{verdict.status.upper()}. {verdict.headline}"]),
    }
    board.show(board.study, everything, tags)


def _of_stage(verdict: Verdict, name: str) -> list[StageVerdict]:
    return [one for one in verdict.stages if one.trained_under == name]


def _figures(parts: Sequence[StageVerdict | PopulationVerdict]) -> Iterator[tuple[str, float | None]]:
    for part in parts:
        later = "" if part.campaign is None else f"later-{fmt.encode_name(part.campaign)[:100]}/"
        for name in _OF_A_STAGE if isinstance(part, StageVerdict) else _OF_PEOPLE:
            yield later + name, getattr(part, name)


def _pictures(snapshot: Snapshot, name: str, view: View, parts: Sequence[Any]) -> Iterator[tuple[str, bytes]]:
    members = [find_members(snapshot, fold) for fold in view.folds]
    if not any(one.runs for one in members):
        return
    measure = binding_measure(snapshot.declaration)
    if not parts:
        scores = [
            (describe_groups(fold.held_out) or name, one.having(measure).values(measure) or [])
            for fold, one in zip(view.folds, members, strict=True)
        ]
        draw = partial(plots.spreads, scores, measure)
    else:
        draw = partial(plots.people, parts[0]) if name == POPULATION else partial(plots.ensembles, parts[:12])
    with suppress(AnalysisError), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw().savefig(picture := io.BytesIO(), format="png", dpi=110)
        yield "scores.png", picture.getvalue()
    with suppress(AnalysisError):  # imported runs have no predictions
        matrices = [snapshot.scoring(run.run_id, one.key).confusion for one in members for run in one.runs]
        # Folds may have trained on different classes, so the matrices are added by name.
        total: Any = pd.concat(matrices).fillna(0).astype(int).groupby(level=0, sort=False).sum()
        title = f"{name}: the sum over {len(matrices)} trainings"
        trained = list(total.columns)
        classes = [*trained, *(one for one in total.index if one not in trained)]
        yield fmt.CONFUSION, confusion_page(title, classes, total.reindex(classes, fill_value=0).to_numpy())
