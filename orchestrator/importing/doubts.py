"""What in a table of runs shows that an ensemble is not whole, or its members not independent."""

import math
import re
from collections.abc import Iterator

from ...analysis.store import Finding
from .table import ImportedRun

_SEED = re.compile(r"(random_)?seed")


def doubts(members: list[ImportedRun], runs: list[ImportedRun]) -> Iterator[Finding]:
    """`members` are the candidate's scored repeats in one stage, and `runs` are all, the pruned ones too."""
    if not members:
        return
    first = members[0]
    others = [run for run in runs if run.stage == first.stage and run.role == "repeat"]
    if pruned := sum(run.outcome == "pruned" and run.values == first.values for run in others):
        yield Finding("incomplete_import", f"{pruned} repeats were pruned, so the others are no fair sample.")
    elif absent := _absent(members, runs):
        yield Finding(
            "incomplete_import",
            f"The repeats' numbers skip {absent}. Add those runs; if none is missing, number the repeats "
            "without gaps and import into a new study.",
        )
    if key := _parting_column(members, others):
        yield Finding(
            "incomplete_import",
            f'The column "{key}" sets further repeats apart as another configuration. If it is no '
            "hyperparameter, import into a new study with --ignore.",
        )
    if copies := _copies(members):
        yield Finding(
            "identical_members",
            f"{copies} repeats have the seed and the scores of another, so they are no new trainings.",
        )


def _absent(members: list[ImportedRun], runs: list[ImportedRun]) -> int:
    """Numbers may go up in steps, or count through the whole table."""
    numbers = {run.repeat for run in members if run.repeat is not None}
    if len(numbers) < 2:
        return 0
    low, high = min(numbers), max(numbers)
    step = math.gcd(*(number - low for number in numbers))
    everyone = [run.repeat for run in runs if run.repeat is not None]
    taken = set(everyone) if len(set(everyone)) == len(everyone) else numbers
    return (high - low) // step + 1 - sum(low <= n <= high and (n - low) % step == 0 for n in taken)


def _parting_column(members: list[ImportedRun], others: list[ImportedRun]) -> str | None:
    """One that only some rows fill, as with an error's text, while the repeats' numbers run on."""
    values, numbers = members[0].values, {run.repeat for run in members}
    wider = [run for run in others if run.values.items() > values.items()]
    if wider and not any(run.repeat in numbers for run in wider):
        return min(wider[0].values.keys() - values.keys())
    return None


def _copies(members: list[ImportedRun]) -> int:
    """One seed for all may be that of the split; then only equal scores throughout show a copy."""
    seeded = [(seed, run.figures["precision_present"]) for run in members if (seed := run.remark(_SEED))]
    distinct = set(seeded)
    if len({seed for seed, _ in distinct}) == 1 and len(distinct) > 1:
        return 0
    return len(seeded) - len(distinct)
