"""What is shown with every verdict, and changes none."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from .members import Members, find_members
from .risk import Scores, apply_rule, low_mode
from .store import format as fmt
from .store.declaration import Declaration, DeclaredStage, Groups
from .store.snapshot import Snapshot


def describe_groups(groups: Groups, most: int = 8) -> str:
    """`device iPhone5; subject s3, s4`"""
    return "; ".join(
        f"{axis} {', '.join(names[:most])}" + (f" and {len(names) - most} more" if len(names) > most else "")
        for axis, names in groups.items()
    )


def of_study(snapshot: Snapshot, declaration: Declaration) -> Iterator[str]:
    if declaration.simulated:
        yield "The data are simulated."
    if declaration.imported:
        yield "These runs were imported. They are judged as they stand, and are not verifiable."
    yield from declaration.notes
    stage, among = declaration.stage(declaration.select_on or ""), len(declaration.configurations)
    if stage is not None and declaration.candidate is not None and among > 1:
        if stage.selection:
            yield (
                f"The candidate was chosen among {among} configurations "
                f"on {describe_groups(stage.selection)}, "
                "on which no structural stage trains or is judged."
            )
        else:
            yield (
                f"The candidate was chosen among {among} configurations on the data that judge it "
                f"({stage.name}), so its scores there lean high."
            )
    judged = {later.campaign for later in declaration.campaigns}
    earlier = {later.campaign: None for old in snapshot.declarations.values() for later in old.campaigns}
    now = {later.campaign: later.fingerprint for later in declaration.campaigns}
    before = (later for old in snapshot.declarations.values() for later in old.campaigns)
    if changed := {
        later.campaign for later in before if now.get(later.campaign) not in (None, later.fingerprint)
    }:
        yield (
            f"The later campaigns {', '.join(sorted(changed))} were scored before with other data or labels."
        )
    if dropped := [name for name in earlier if name not in judged]:
        yield (
            "Earlier declarations were also scored on the later "
            f"campaigns {', '.join(dropped)}; this one is not."
        )


def of_members(members: Members, scores: Scores, held_out: Groups, recordings: int | None) -> Iterator[str]:
    scope = describe_groups(held_out) or "the scored data"
    counted = "" if recordings is None else f" ({recordings} recording{'s' * (recordings != 1)}"
    if counted:
        counted += (
            ")" if members.coverage is None else f"; windows cover {members.coverage:.0%} of the samples)"
        )
    yield (
        f"Scope: this bounds training randomness on {scope}{counted}, and says nothing certain about others."
    )
    if tuned := replace(members, key=fmt.DEVELOPMENT).values("segment_f1"):
        yield (
            "The measure is the segment F1 of activity records. On the development data, where each member's "
            f"decoder was tuned, its median is {np.median(tuned):.3f}; that figure judges nothing."
        )
    outcomes = [run.tags.get("outcome") for run in members.runs]
    for outcome, what in (("collapsed", "collapsed to one class"), ("diverged", "diverged")):
        if count := outcomes.count(outcome):
            yield f"{count} of {len(outcomes)} members {what}; they count with their scores."
    if len(scores) > 1 and np.ptp(scores) == 0:
        yield "All members score the same, so the repeats show no training randomness."
    if low := low_mode(scores):
        yield (
            f"A low mode: {low} of {len(scores)} members score {np.sort(scores)[low - 1]:.3f} or less, "
            "far below the rest. The 5% quantile does not see a mode rarer than 5%."
        )
    if unknown := max(members.values("unknown_share") or [0]):
        yield (
            f"{unknown:.1%} of the windows have a class that was never trained; "
            "they count as false positives."
        )
    for axis, medians in members.group_medians.items():
        ordered = sorted(medians.items(), key=lambda item: item[1])
        each = ", ".join(f"{group} {score:.3f}" for group, score in ordered[:8])
        yield f"Median precision of each {axis} alone, worst first: {each}{', …' * (len(ordered) > 8)}."


def of_screening(score: float | None, scores: Sequence[float]) -> Iterator[str]:
    if score is not None and len(scores) > 1 and not min(scores) <= score <= max(scores):
        yield (
            f"The screening run scored {score:.3f}, "
            f"outside its ensemble's {min(scores):.3f} to {max(scores):.3f}."
        )


def of_history(snapshot: Snapshot, declaration: Declaration, stage: DeclaredStage) -> Iterator[str]:
    """An ensemble counts as seen once any member has finished, since `verdict` shows it from then on."""
    attempts: dict[
        str, tuple[Declaration, DeclaredStage, Members]
    ] = {}  # by first run key: its last declaration
    rules, splits = set(), []
    for old in snapshot.declarations.values():
        before, ensemble = old.stage(stage.name), old.ensemble(stage.name)
        if before is None or ensemble is None:
            continue
        members = find_members(snapshot, old, stage.name, fmt.HELDOUT)
        if members.runs and before.held_out == stage.held_out:
            attempts[ensemble.run_keys[0]] = (old, before, members)
            rules.add(before.rule)
        elif members.runs and before.held_out not in splits:
            splits.append(before.held_out)
    current = declaration.ensemble(stage.name)
    earlier = [attempt for key, attempt in attempts.items() if current is None or key != current.run_keys[0]]
    if earlier:
        each = "; ".join(_attempt(*attempt) for attempt in earlier)
        yield f"This held-out data has judged a candidate {len(earlier) + 1} times. Earlier attempts: {each}."
    elif attempts:
        yield "This is the first time that this held-out data judges a candidate in this study."
    if changed := sorted({rule.threshold for rule in rules if rule is not None and rule != stage.rule}):
        before_now = ", ".join(f"{threshold:.3f}" for threshold in changed)
        yield (
            "The threshold or its guards were changed after a verdict was seen; "
            f"the threshold was {before_now}."
        )
    if splits:
        were = " and ".join(describe_groups(groups) for groups in splits)
        yield f"The held-out groups were changed after a verdict was seen; they were {were}."


def _attempt(declaration: Declaration, stage: DeclaredStage, members: Members) -> str:
    assert stage.rule is not None
    members = members.having(stage.rule.measure)
    recall = members.values("recall_macro") if stage.rule.measure == "precision_present" else None
    scores = members.values(stage.rule.measure) or []
    judged = apply_rule(
        stage.rule, scores, recall=recall, oops=members.values("oops"), planned=members.planned
    )
    return f"{declaration.candidate} with n = {members.planned}, {judged.status}"
