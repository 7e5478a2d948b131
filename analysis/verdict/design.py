"""What a declaration itself shows against its claims, before any score."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from ..stats import BINDING
from ..store import Declaration, Finding, Snapshot
from ..tables import REPEAT, SCREENING
from .claim import Claim

# train.stop_on=heldout, as an imported table may spell it too.
_STOPS_ON_HELD_OUT = re.compile(r"stop[\W_]+on\W*=\W*(held[\W_]*out|test)\W*$", re.IGNORECASE)


def of_design(snapshot: Snapshot, declaration: Declaration, claims: Sequence[Claim]) -> Iterator[Finding]:
    """The findings of the whole study."""
    yield from _no_new_walk(declaration, claims)
    for name, value in declaration.candidate_values.items():
        if _STOPS_ON_HELD_OUT.search(f"{name}={value}"):
            yield Finding(
                "stopped_on_heldout",
                f"Training stopped on the held-out data ({name}={value}), which flatters its scores.",
            )
    for later in declaration.unjudged_campaigns:
        text = f"The models may fail on campaign {later.campaign}, which is {later.not_judged}"
        yield Finding("campaign_not_judged", text, case=later.campaign)
    if declaration.scores_only:
        yield from _unequal_ensembles(declaration)
        yield from _best_of_the_import(snapshot, declaration)
    elif declaration.judged:
        yield from _chosen_on_heldout(snapshot, declaration)


def _no_new_walk(declaration: Declaration, claims: Sequence[Claim]) -> Iterator[Finding]:
    def shares_walks(claim: Claim) -> bool:
        return any(finding.code == "same_walk" for cell in claim.cells for finding in cell.fold.findings)

    first = [claim for claim in claims if claim.campaign is None]
    anew = any(later.rule and not later.all_rows for later in declaration.campaigns)
    if first and all(map(shares_walks, first)) and not anew:
        yield Finding(
            "no_new_walk",
            "Every stage scores walks that a training device seems to have recorded at the same time, so a "
            "model can pass by remembering them. Add an axis that holds out the walk, such as subject.",
        )


def _unequal_ensembles(declaration: Declaration) -> Iterator[Finding]:
    sizes = {stage.name: len(stage.ensemble.run_keys) for stage in declaration.judged if stage.ensemble}
    if len(set(sizes.values())) > 1:
        each = ", ".join(f"{size} in {name}" for name, size in sizes.items())
        yield Finding(
            "incomplete_import", f"The candidate has unequal numbers of repeats: {each}. Add the rest."
        )


def _best_of_the_import(snapshot: Snapshot, declaration: Declaration) -> Iterator[Finding]:
    for role in (SCREENING, REPEAT):
        scores: defaultdict[str, list[float]] = defaultdict(list)
        for run in snapshot.trainings.values():
            if (run.stage, run.role) == (declaration.select_on, role) and BINDING in run.figures:
                scores[run.config_hash].append(run.figures[BINDING])
        medians = {name: np.median(own) for name, own in scores.items()}
        if len(medians) > 1 and medians.get(declaration.candidate or "") == max(medians.values()):
            yield Finding(
                "chosen_on_heldout",
                f"The candidate is the best of {len(medians)} configurations in {declaration.select_on}. "
                "If it was chosen by those scores, they lean high.",
            )
            return


def _chosen_on_heldout(snapshot: Snapshot, declaration: Declaration) -> Iterator[Finding]:
    """Pinning a search's winner afterwards does not undo how it was found."""
    candidate = declaration.candidate
    if candidate is None and declaration.chosen_on:
        return
    held_out = [stage.held_out for stage in declaration.judged]
    earlier = [
        old
        for old in snapshot.declarations.values()
        if candidate in old.configurations and any(stage.held_out in held_out for stage in old.structural)
    ]
    among = [*earlier, declaration]
    if candidate is not None and len(among[0].configurations) == 1:
        return  # it was declared before any search had seen it
    searches = [old for old in among if len(old.configurations) > 1]
    if not searches or any(old.chosen_on and old.candidate == candidate for old in searches):
        return
    text = (
        f"The candidate {'is' if candidate is None else 'was'} chosen among "
        f"{len(searches[-1].configurations)} configurations on the data that judge it, so its scores lean "
        "high. "
    )
    if any(old.chosen_on for old in searches):
        text += "It is not the one that the selection groups chose. "
    text += "A search needs three groups or more on the axis of protocol.select_on, and a new study folder."
    yield Finding("chosen_on_heldout", text)
