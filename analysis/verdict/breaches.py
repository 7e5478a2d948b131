"""Where the model that was scored is not the one that would be used, or is so only on a condition."""

from collections.abc import Iterator

from ..store import Declaration, Finding, Snapshot
from ..store import format as fmt
from .cells import Members
from .claim import Claim

_BY_GROUP = ("subject", "recording")  # the normalisations that use the new data's own samples


def breaches(claim: Claim, snapshot: Snapshot) -> Iterator[Finding]:
    """What the claim's trained models broke of the contract of every model."""
    ensembles = [Members.of(snapshot, cell) for cell in claim.test_sets]
    runs = {run.run_id: run for members in ensembles for run in members.runs}
    if broken := [run.breach for run in runs.values() if run.breach]:
        yield Finding("broken_contract", f"In {len(broken)} of {len(runs)} trainings: {broken[0]}")
    counts = [count for members in ensembles for count in _not_finite(members) if count]
    if counts:
        yield Finding(
            "not_finite",
            f"{sum(counts):,} answers of {len(counts)} trainings were not finite, and count as wrong. In use "
            "the model would give none there. Look for a division by 0 or an overflow in it.",
        )


def condition(declaration: Declaration) -> str | None:
    """What must hold in use for the verdict to apply, if its candidate asks for anything."""
    if declaration.population and declaration.population.given_models:
        return "This is about the models that made these predictions, and not about a fresh training."
    group = declaration.candidate_values.get("train.normalisation")
    sentences = []
    if declaration.support is not None:
        sentences.append(
            f"That is after {declaration.support.describe()} of their own, to which the model is adapted."
        )
    if group in _BY_GROUP and not (declaration.support and group == "subject"):
        sentences.append(
            f"This holds only where each new {group} has a like mix of classes as in the study, since it is "
            "normalised by its own samples."
        )
    return " ".join(sentences) or None


def _not_finite(members: Members) -> Iterator[int]:
    """Each member's count, on all windows where it was scored on those too."""
    for run in members.runs:
        keys = filter(run.has, [members.key, fmt.all_windows(members.key)])
        yield max(run.summary(key).get("not_finite", 0) for key in keys)
