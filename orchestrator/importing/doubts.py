"""Signs that a table of scores lacks some repeats, or counts one training several times."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from ...analysis import MEASURES, Finding
from .table import ImportedRun

_SEED = re.compile(r"(random_)?seed")
_STRETCH = 10  # so many scores in a row do not come twice by chance, if they vary


def doubts(members: list[ImportedRun], runs: list[ImportedRun]) -> Iterator[Finding]:
    """What shows that an ensemble is not whole, or its members not independent.

    `members` are the candidate's scored repeats in one stage, and `runs` are all, the pruned ones too.
    """
    if not members:
        return
    first = members[0]
    others = [run for run in runs if run.stage == first.stage and run.role == "repeat"]
    if pruned := sum(run.outcome == "pruned" and run.values == first.values for run in others):
        yield Finding("incomplete_import", f"{pruned} repeats were pruned, so the others are no fair sample.")
    elif absent := _absent([run.repeat for run in members], [run.repeat for run in runs]):
        yield Finding("incomplete_import", f"The repeats' numbers skip {absent}. Add those runs.")
    elif absent := _absent_seeds(members, runs):
        yield Finding("incomplete_import", f"The seeds count up, but skip {absent}. Add those runs.")
    if key := _parting_column(members, others):
        yield Finding(
            "incomplete_import",
            f'The column "{key}" sets further repeats apart as another configuration. If it is no '
            "hyperparameter, import into a new study with --ignore.",
        )
    if text := _not_independent(members):
        yield Finding("identical_members", text)


def _not_independent(members: list[ImportedRun]) -> str | None:
    """What shows that these rows are fewer trainings than they seem."""
    seeds = [seed for run in members if (seed := run.remark(_SEED))]
    if copies := len(seeds) - len(set(seeds)):
        return (
            f"{copies} repeats have the seed of another, so they do not show the luck of training. If that "
            "is only the split's seed, accept this finding."
        )
    if len(members) < _STRETCH:
        return None
    epochs = [run.figures.get("epochs", 0) for run in members]
    if all(later - earlier == 1 for earlier, later in pairwise(epochs)):
        return "The repeats' epochs count up by one, like one training's log. Give each training one row."
    scores = [tuple(map(run.figures.get, MEASURES)) for run in members]
    is_perfect = members[0].figures["precision_present"] == 1
    if len(set(scores)) == 1 and (seeds or any(epochs)) and not is_perfect:
        return (
            "All repeats have the very same scores, as under a fixed seed, so they do not show the luck of "
            "training. If the model draws nothing, accept this finding."
        )
    stretches = (tuple(scores[start : start + _STRETCH]) for start in range(len(scores) - _STRETCH + 1))
    varied = [stretch for stretch in stretches if 2 * len(set(stretch)) >= _STRETCH]
    if len(set(varied)) < len(varied):
        return f"The scores of {_STRETCH} repeats in a row stand twice in the table. List each run once."
    return None


def _absent(of_members: Sequence[int | None], of_table: Sequence[int | None]) -> int:
    """Numbers begin with 0 or the first step. They may go up in steps, or count through the whole table."""
    numbers = {n for n in of_members if n is not None}
    everyone = [n for n in of_table if n is not None]
    if len(numbers) < 2:
        return 0
    high = max(numbers)
    step = math.gcd(*(high - number for number in numbers))
    low = min(*numbers, high % step or step)
    taken = set(everyone) if len(set(everyone)) == len(everyone) else numbers
    return (high - low) // step + 1 - sum(low <= n <= high and (n - low) % step == 0 for n in taken)


def _absent_seeds(members: list[ImportedRun], runs: list[ImportedRun]) -> int:
    """Seeds such as 42, 43, 45 number the runs, from whichever is the first. Drawn ones lie far apart."""
    seeds = _seeds(members)
    first = min(seeds, default=0)
    absent = _absent([seed - first for seed in seeds], [seed - first for seed in _seeds(runs)])
    return absent if absent <= len(set(seeds)) else 0


def _seeds(runs: list[ImportedRun]) -> list[int]:
    return [int(seed) for run in runs if (seed := run.remark(_SEED) or "").isdecimal()]


def _parting_column(members: list[ImportedRun], others: list[ImportedRun]) -> str | None:
    """One that only some rows fill, as with an error's text, while the repeats' numbers run on."""
    values = members[0].values
    numbers = {run.repeat for run in members}
    wider = [run for run in others if run.values.items() > values.items()]
    if wider and not any(run.repeat in numbers for run in wider):
        return min(wider[0].values.keys() - values.keys())
    return None
