"""The groups by which a study's searches have chosen. They never judge what came of that."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from ...analysis.store import Declaration, DeclaredFold, DeclaredPopulation, Finding, Groups
from ...trainers import listed
from ...trainers.data.signals import Samples
from ..config import ProtocolSpec
from ..errors import ConfigError


def earlier_choosers(protocol: ProtocolSpec, samples: Samples, history: Sequence[Declaration]) -> Groups:
    """Those who chose in the last search go on choosing. Others could be people who have missed the rule."""
    axis = protocol.population or ""
    searches = [old for old in history if old.population and len(old.configurations) > 1]
    selecting = searches[-1].stage(searches[-1].select_on or "") if searches else None
    if selecting is None:
        return {}
    free = set(samples.groups(axis)) - set(protocol.holdout.get(axis, ()))
    names = tuple(name for name in selecting.selection.get(axis, ()) if name in free)
    return {axis: names} if names else {}


def without_choosers(
    declaration: Declaration, history: Sequence[Declaration], searching: bool
) -> Declaration:
    """People who chose the candidate are not counted, even if its search is no longer in the config.

    `searching`: the declaration's own search has several configurations.
    """
    population = declaration.population
    if population is None:
        return declaration
    axis = population.axis
    choosers = _choosers(declaration, history, searching, population)
    choosers |= _forerunners(declaration, history, axis)
    if choosers and choosers.isdisjoint((*population.names, *population.choosers)):
        lost = Finding(
            "chosen_on_heldout",
            f"The candidate was chosen on {axis} {listed(sorted(choosers))}, whom the data lack. Under other "
            "names they would now judge it. Restore their names, or search again.",
        )
        declaration = replace(declaration, findings=(*declaration.findings, lost))
    choosers.update(declaration.developed_on.get(axis, ()))
    if choosers >= set(population.names):
        raise ConfigError(
            f"Every {axis} takes part in choosing the candidate, so none is left to judge it. "
            f"Put {axis} in protocol.axes, and leave protocol.select_on out."
        )

    def counting(folds: Sequence[DeclaredFold]) -> tuple[DeclaredFold, ...]:
        return tuple(
            replace(fold, people=tuple(person for person in fold.people if person.name not in choosers))
            for fold in folds
            if not choosers.issuperset(fold.held_out[axis])
        )

    left_out = (*population.choosers, *(name for name in population.names if name in choosers))
    counted = replace(
        population, folds=counting(population.folds), thinned=counting(population.thinned), choosers=left_out
    )
    return replace(declaration, population=counted)


def held_out_choosers(declaration: Declaration, history: Sequence[Declaration]) -> Iterator[Finding]:
    """Groups that chose in an earlier search, and now judge a candidate that was fixed since."""
    before = takewhile(lambda old: old.configurations != (declaration.candidate,), history)
    sides = [old.chosen_on for old in before if len(old.configurations) > 1]
    for stage in declaration.judged:
        for axis, names in stage.held_out.items():
            if both := [name for name in names if any(name in side.get(axis, ()) for side in sides)]:
                yield Finding(
                    "chosen_on_heldout",
                    f"An earlier search chose by {axis} {listed(both)}, which would now judge. Name others "
                    f"in protocol.holdout.{axis}.",
                    stage.name,
                )


def _choosers(
    declaration: Declaration, history: Sequence[Declaration], searching: bool, population: DeclaredPopulation
) -> set[str]:
    among = [old for old in history if declaration.candidate in old.configurations]
    if among and len(among[0].configurations) == 1:
        return set()  # it was declared before any search had seen it
    searches = [old for old in among if len(old.configurations) > 1]
    if searching:
        searches.append(declaration)
    won = [old for old in searches if old.chosen_on and old.candidate == declaration.candidate]
    sides = [old.chosen_on for old in won or searches if old.chosen_on]
    if not won:  # one that was picked by hand, or without groups to choose by, went by the held-out scores
        selecting = (old.stage(old.select_on or "") for old in searches)
        sides += [stage.held_out if stage else {} for stage in selecting]
    # Groups of another axis have everybody's rows.
    return {name for side in sides for name in side.get(population.axis, population.names)}


def _forerunners(declaration: Declaration, history: Sequence[Declaration], axis: str) -> set[str]:
    """Those who chose in a search before the candidate was first declared. It may be that winner, changed."""
    before = takewhile(lambda old: declaration.candidate not in old.configurations, history)
    return {name for old in before if len(old.configurations) > 1 for name in old.chosen_on.get(axis, ())}
