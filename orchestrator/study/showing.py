"""Puts the verdict, its figures and its pictures on the runs by which a study is watched in MLflow."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial, reduce

from matplotlib.figure import Figure

from ...analysis import HELDOUT, AnalysisError, ClaimVerdict, plots
from ...analysis.measures import ERRORS
from ...analysis.store import Snapshot, added, confusion_page, describe_groups
from ...analysis.store import format as fmt
from ...analysis.verdict import binding_measure, find_members, judge, standing
from ...analysis.why import median_answers
from ..tracking import View, Writer

_MOST_DRAWN = 12


def show_results(writer: Writer, report: bytes) -> None:
    """Called once the training is over, so that no worker waits for a picture."""
    board, snapshot = writer.board, writer.study.snapshot()
    if board.study is None:
        return
    board.refresh(at_once=True)
    board.show(board.study, {}, files={fmt.REPORT: report})
    if snapshot.declaration is None:
        return
    verdict = judge(snapshot)
    everything = {}
    for name, view in board.ensembles.items():
        claims = [claim for claim in verdict.claims if claim.name == name]
        figures = dict(_figures(claims))
        everything |= {f"{fmt.encode_name(name)}/{key}": value for key, value in figures.items()}
        statuses = [
            one.status if one.campaign is None else f"{one.status} on {one.campaign}" for one in claims
        ]
        board.show(
            view, figures, {"result": "; ".join(statuses)}, dict(_pictures(snapshot, name, view, claims))
        )
    tags = {
        "verdict": verdict.status,
        "headline": verdict.headline,
        "worst": verdict.worst or "",
        "blocked_by": ", ".join(
            dict.fromkeys(finding.code for finding in verdict.findings if finding.blocks)
        ),
        fmt.DESCRIPTION: fmt.as_text([f"{verdict.status.upper()}. {verdict.headline}"]),
    }
    board.show(board.study, everything, tags)


def _figures(claims: Sequence[ClaimVerdict]) -> Iterator[tuple[str, float | None]]:
    for claim in claims:
        later = "" if claim.campaign is None else f"later-{fmt.encode_name(claim.campaign)[:100]}/"
        yield from ((later + name, value) for name, value in claim.figures().items())


def _drawn(name: str, draw: Callable[[], Figure]) -> Iterator[tuple[str, bytes]]:
    with suppress(AnalysisError), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw().savefig(picture := io.BytesIO(), format="png", dpi=110)
        yield name, picture.getvalue()


def _pictures(
    snapshot: Snapshot, name: str, view: View, claims: Sequence[ClaimVerdict]
) -> Iterator[tuple[str, bytes]]:
    key = snapshot.declaration.judged_key(HELDOUT) if snapshot.declaration else HELDOUT
    ensembles = [find_members(snapshot, fold, key) for fold in view.folds]
    if not any(members.runs for members in ensembles):
        return
    if claims:
        draw = partial(plots.claims, sorted(claims, key=standing)[:_MOST_DRAWN])
    else:
        measure = binding_measure(snapshot.declaration)
        scores = [
            (describe_groups(fold.held_out) or name, members.having(measure).values(measure))
            for fold, members in zip(view.folds, ensembles, strict=True)
        ]
        draw = partial(plots.spreads, scores, measure)
    yield from _drawn("scores.png", draw)
    if binding_measure(snapshot.declaration) in ERRORS:
        yield from _drawn(
            "predicted.png", lambda: plots.predicted_against_true(median_answers(ensembles, "mae"))
        )
        return
    with suppress(AnalysisError):  # imported runs have no predictions
        scorings = (members.scoring(run) for members in ensembles for run in members.runs)
        total = reduce(lambda total, scoring: added([total, scoring]), scorings)  # they may be large
        title = f"{name}: the sum over {sum(len(members.runs) for members in ensembles)} trainings"
        yield fmt.CONFUSION, confusion_page(title, [*total.about.trained, *total.about.unknown], total.counts)
