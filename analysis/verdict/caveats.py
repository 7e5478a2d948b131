"""Notes that are shown with every verdict, and change none."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..stats import Scores, low_mode
from ..store import Declaration, Finding, Groups, describe_groups
from ..tables import DEVELOPMENT
from .members import Members


def of_study(declaration: Declaration) -> Iterator[Finding]:
    if declaration.simulated:
        yield Finding("simulated", "The data are simulated.")
    if declaration.imported:
        yield Finding(
            "imported", "These runs were imported. They are judged as they stand, and are not verifiable."
        )
    yield from declaration.findings
    among, groups = len(declaration.configurations), describe_groups(declaration.chosen_on)
    if among > 1 and declaration.candidate is not None and groups:
        yield Finding(
            "selection",
            f"The candidate was chosen among {among} configurations on {groups}, by data that do not judge "
            "it.",
        )


def of_members(
    members: Members, scores: Scores, held_out: Groups, recordings: int | None
) -> Iterator[Finding]:
    scope = describe_groups(held_out) or "the scored data"
    counted = "" if recordings is None else f" ({recordings} recording{'s' * (recordings != 1)}"
    if counted:
        counted += (
            ")" if members.coverage is None else f"; windows cover {members.coverage:.0%} of the samples)"
        )
    yield Finding(
        "scope",
        f"This covers the luck of training on {scope}{counted}, and says nothing certain about others.",
    )
    if tuned := replace(members, key=DEVELOPMENT).values("segment_f1"):
        yield Finding(
            "note",
            "The measure is the segment F1 of activity records. On the development data, where each member's "
            f"decoder was tuned, its median is {np.median(tuned):.3f}; that figure judges nothing.",
        )
    outcomes = [run.outcome for run in members.runs]
    for outcome, what in (("collapsed", "collapsed to one class"), ("diverged", "diverged")):
        if count := outcomes.count(outcome):
            yield Finding(
                "members", f"{count} of {len(outcomes)} members {what}; they count with their scores."
            )
    if len(scores) > 1 and np.ptp(scores) == 0:
        yield Finding("members", "All members score the same, so the repeats show no training randomness.")
    if low := low_mode(scores):
        yield Finding(
            "members",
            f"A low mode: {low} of {len(scores)} members score {np.sort(scores)[low - 1]:.3f} or less, "
            "far below the rest. The 5% quantile does not see a mode rarer than 5%.",
        )
    if unknown := max(members.values("unknown_share") or [0]):
        yield Finding(
            "class_untrained",
            f"{unknown:.1%} of the windows have a class that was never trained; "
            "they count as false positives.",
        )
    for axis, medians in members.group_medians.items():
        ordered = sorted(medians.items(), key=lambda item: item[1])
        each = ", ".join(f"{group} {score:.3f}" for group, score in ordered[:8])
        yield Finding(
            "scope",
            f"Median precision of each {axis} alone, worst first: {each}{', …' * (len(ordered) > 8)}.",
        )


def of_screening(score: float | None, scores: Sequence[float]) -> Iterator[Finding]:
    if score is not None and len(scores) > 1 and not min(scores) <= score <= max(scores):
        yield Finding(
            "members",
            f"The screening run scored {score:.3f}, "
            f"outside its ensemble's {min(scores):.3f} to {max(scores):.3f}.",
        )
