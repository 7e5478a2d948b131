"""What earlier declarations of a study were judged to be, for the notes of today's verdict."""

from collections.abc import Iterator

from ..stats import GUARDED, worst
from ..store import Declaration, DeclaredFold, Finding, Snapshot, describe_groups
from .members import find_members


def of_stage(snapshot: Snapshot, declaration: Declaration, stage: DeclaredFold) -> Iterator[Finding]:
    """An ensemble counts as seen once any member has finished, since `verdict` shows it from then on."""
    attempts: dict[str, str] = {}  # by first run key
    rules, splits = set(), {}
    for old in snapshot.declarations.values():
        before = old.stage(stage.name)
        if before is None or before.rule is None or (ensemble := before.ensemble) is None:
            continue
        members = find_members(snapshot, before)
        if members.runs and before.held_out == stage.held_out:
            status = members.assess(before.rule).status
            attempts[ensemble.run_keys[0]] = f"{old.candidate} with n = {members.planned}, {status}"
            rules.add(before.rule)
        elif members.runs:
            splits.setdefault(describe_groups(before.held_out), set()).add(members.assess(before.rule).status)
    current = stage.ensemble
    earlier = [attempt for key, attempt in attempts.items() if current is None or key != current.run_keys[0]]
    if earlier:
        each = "; ".join(earlier)
        yield Finding(
            "history",
            f"This held-out data has judged a candidate {len(earlier) + 1} times. Earlier attempts: {each}.",
        )
    elif attempts and not any(topped_up(snapshot, declaration, stage)):
        yield Finding(
            "history", "This is the first time that this held-out data judges a candidate in this study."
        )
    if changed := sorted({rule.threshold for rule in rules if rule is not None and rule != stage.rule}):
        before_now = ", ".join(f"{threshold:.3f}" for threshold in changed)
        yield Finding(
            "history",
            "The threshold or its guards were changed after a verdict was seen; "
            f"the threshold was {before_now}.",
        )
    if splits:
        were = " and ".join(f"{groups} ({worst(found)})" for groups, found in splits.items())
        yield Finding(
            "history", f"The held-out groups were changed after a verdict was seen; they were {were}."
        )


def topped_up(snapshot: Snapshot, declaration: Declaration, stage: DeclaredFold) -> Iterator[Finding]:
    """A doubt, if the ensemble grew from one that was large enough to pass and did not. Only imports can."""
    current = stage.ensemble
    for old in snapshot.declarations.values() if declaration.imported else ():
        before = (fold := old.stage(stage.name)) and fold.ensemble
        if not (current and before and stage.rule and set(before.run_keys) < set(current.run_keys)):
            continue
        status = find_members(snapshot, fold).assess(stage.rule).status
        if len(before.run_keys) >= GUARDED and status != "pass":
            yield Finding(
                "topped_up",
                f"The ensemble was topped up after its first {len(before.run_keys)} members were {status}. "
                "That raises false passes, so only a fresh ensemble can pass.",
            )
            return


def of_campaigns(snapshot: Snapshot, declaration: Declaration) -> Iterator[Finding]:
    """Later campaigns that today's declaration has replaced or does not judge, with their worst status."""
    now = {later.campaign for later in declaration.campaigns}
    judged = {later.key for later in declaration.campaigns if later.rule is not None}
    statuses: dict[str, set[str]] = {}
    for old in snapshot.declarations.values():
        for later in old.campaigns:
            if later.rule is not None and later.key not in judged:
                members = find_members(snapshot, old.stage(later.trained_under), later.key)
                if members.runs:
                    statuses.setdefault(later.campaign, set()).add(members.assess(later.rule).status)
    for name, found in statuses.items():
        if name in now:
            yield Finding(
                "history",
                f"The later campaign {name} was judged before with other data or labels: {worst(found)}.",
            )
        else:
            yield Finding(
                "history",
                f"The later campaign {name} is trained on now. "
                f"The models that it judged before: {worst(found)}.",
            )


def of_dropped_stages(snapshot: Snapshot, declaration: Declaration) -> Iterator[Finding]:
    """Taking an axis out of `protocol.axes` must not hide what its stage showed."""
    statuses: dict[str, set[str]] = {}
    for old in snapshot.declarations.values():
        for stage in old.structural:
            if stage.rule is not None and declaration.stage(stage.name) is None:
                members = find_members(snapshot, stage)
                if members.runs:
                    statuses.setdefault(stage.name, set()).add(members.assess(stage.rule).status)
    for name, found in statuses.items():
        yield Finding(
            "history",
            f"The stage {name} is no longer part of the study. It was judged before: {worst(found)}.",
        )
