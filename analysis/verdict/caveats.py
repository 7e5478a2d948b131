"""Notes that are shown with every verdict, and change none."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from ..stats import low_mode
from ..store import Declaration, Finding, Snapshot, describe_groups
from ..tables import DEVELOPMENT
from .cells import CellResult, Members, find_members
from .claim import Claim, ClaimVerdict


def of_study(declaration: Declaration) -> Iterator[Finding]:
    """Where its data and its candidate come from, and what it declared."""
    if declaration.simulated:
        yield Finding("simulated", "The data are simulated.")
    if declaration.imported_predictions:
        yield Finding(
            "imported",
            "These predictions were imported, and it is taken on trust that no model trained, stopped or was "
            "chosen on the people whom it answers. Not checked: copies, cues, overlapping windows, and "
            "examples that were left out.",
        )
    elif declaration.imported:
        yield Finding(
            "imported", "These runs were imported. They are judged as they stand, and are not verifiable."
        )
    yield from declaration.findings
    among = len(declaration.configurations)
    groups = describe_groups(declaration.chosen_on)
    if among > 1 and declaration.candidate is not None and groups:
        text = (
            f"The candidate was chosen among {among} configurations on {groups}, by data that do not judge "
            "it."
        )
        yield Finding("selection", text)


def of_claim(claim: Claim, snapshot: Snapshot, verdict: ClaimVerdict) -> Iterator[Finding]:
    """Whom it covers, and what is odd about its trainings."""
    yield from claim.scope(verdict)
    ensembles = [Members.of(snapshot, cell) for cell in claim.test_sets]
    tuned = [score for members in ensembles for score in members.on(DEVELOPMENT).values("segment_f1")]
    if tuned:
        yield Finding(
            "note",
            "The measure is the segment F1 of activity records. On the development data, where each member's "
            f"decoder was tuned, its median is {np.median(tuned):.3f}; that figure judges nothing.",
        )
    yield from _of_outcomes(ensembles, adapted=claim.support is not None)
    yield from _of_spread(verdict.cells)
    if unknown := max(
        (share for members in ensembles for share in members.values("unknown_share")), default=0
    ):
        most = "Up to " if len(ensembles) > 1 else ""
        text = f"{most}{unknown:.1%} of the windows have a class that was never trained"
        yield Finding("class_untrained", f"{text}; they count as false positives.")
    trained = (find_members(snapshot, cell.fold) for cell in claim.test_sets)
    if any(len(scored.runs) < len(members.runs) for scored, members in zip(ensembles, trained, strict=True)):
        text = "Some trainings are not scored on this campaign yet. `trueshift rescore` does that."
        yield Finding("note", text)


def of_screening(score: float | None, scores: Sequence[float]) -> Iterator[Finding]:
    """Where the screening run lies outside the range of its repeats."""
    if score is not None and len(scores) > 1 and not min(scores) <= score <= max(scores):
        yield Finding(
            "members",
            f"The screening run scored {score:.3f}, outside its ensemble's {min(scores):.3f} to "
            f"{max(scores):.3f}.",
        )


def _of_outcomes(ensembles: Sequence[Members], adapted: bool) -> Iterator[Finding]:
    outcomes = {}
    for members in ensembles:
        # Where the held-out data have one class, giving that to every window is no collapse.
        one_class = members.cell is not None and len(members.cell.fold.present) == 1 < len(
            members.cell.fold.trained
        )
        for run in members.runs:
            outcomes[run.run_id] = "ok" if one_class and run.outcome == "collapsed" else run.outcome
    counts = Counter(outcomes.values())
    collapsed = "collapsed to one answer before they were adapted" if adapted else "collapsed to one answer"
    for outcome, what in (("collapsed", collapsed), ("diverged", "diverged")):
        if counts[outcome]:
            text = f"{counts[outcome]} of {len(outcomes)} trainings {what}; they count with their scores."
            yield Finding("members", text)


def _of_spread(cells: Sequence[CellResult]) -> Iterator[Finding]:
    if cells and all(len(cell.scores) > 1 and np.ptp(cell.scores) == 0 for cell in cells):
        yield Finding("members", "All trainings score the same, so they show no luck of training.")
    # Among a person's few trainings a gap is common, and each of them counts in the share anyway.
    scores = np.sort(cells[0].scores) if len(cells) == 1 else np.zeros(0)
    if (low := low_mode(scores)) and not cells[0].lower_is_better:
        yield Finding(
            "members",
            f"A low mode: {low} of {len(scores)} trainings score {scores[low - 1]:.3f} or less, "
            "far below the rest. The 5% quantile does not see a mode rarer than 5%.",
        )
