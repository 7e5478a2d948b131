"""Which attempt a claim over people is. Each further one on the same people may spend less α."""

from collections import Counter
from collections.abc import Sequence

from ..store import Declaration
from ..tables import POPULATION
from .claim import Claim, Look


def count_attempts(
    claim: Claim, declaration: Declaration, looks: Sequence[Look], elsewhere: int
) -> tuple[int, int]:
    """The attempt that its bound uses, and the true one. `looks` are all that the study has had.

    The two differ only for trainings that were first declared in format 2, whose bound stays as it was.
    """
    first = next((look for look in looks if _is_same(look.claim, claim)), None)
    before = looks[: looks.index(first)] if first else looks
    distinct = {
        (look.claim.run_keys, look.claim.support): look
        for look in before
        if claim.shares_data_with(look.claim)
    }
    true = 1 + elsewhere + _spent(list(distinct.values()), declaration, before)
    if first is None or first.declaration.format > 2:
        return true, true
    declared = 1 + elsewhere
    for look in distinct.values():
        if look.claim.name == POPULATION and look.claim.could_pass(declared):
            declared += 1
    return declared, true


def _spent(looks: Sequence[Look], declaration: Declaration, all_looks: Sequence[Look]) -> int:
    """Every other candidate is an attempt, also in a pilot or a rotation. So is each look that could have
    passed and did not. After its own pass, a candidate keeps its α against whatever else is tried."""
    others: list[Declaration] = []
    misses_of_others: Counter[int] = Counter()
    own_misses = 0
    has_passed = False
    for look in looks:
        could_pass = look.claim.could_pass(look.claim.attempt)
        passed = could_pass and not look.purged and look.verdict.status == "pass"
        passed = passed and all(later.verdict.status != "fail" for later in look.later(all_looks))
        if _is_same_candidate(look.declaration, declaration):
            own_misses += could_pass and not passed
            has_passed = has_passed or passed
        elif not has_passed:
            known = (place for place, old in enumerate(others) if _is_same_candidate(old, look.declaration))
            place = next(known, len(others))
            if place == len(others):
                others.append(look.declaration)
            misses_of_others[place] += could_pass and not passed
    return own_misses + sum(max(1, misses_of_others[place]) for place in range(len(others)))


def _is_same(earlier: Claim, claim: Claim) -> bool:
    """A rotation has the trainings of a population on the same people, so asking for one after it is free."""
    if earlier.campaign is not None or (earlier.axes, earlier.support) != (claim.axes, claim.support):
        return False
    if earlier.decides:
        return earlier.run_keys == claim.run_keys
    return not earlier.run_keys.isdisjoint(claim.run_keys)


def _is_same_candidate(earlier: Declaration, later: Declaration) -> bool:
    """Recordings that were prepared otherwise make another candidate, and so does another support. Those that
    were added or withdrawn do not."""
    fewer, more = sorted((earlier.recording_hashes.keys(), later.recording_hashes.keys()), key=len)
    same_data = fewer <= more
    return (earlier.candidate, earlier.support) == (later.candidate, later.support) and same_data
