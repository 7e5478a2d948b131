"""Declares a verdict over people: their folds, and who is counted."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from ...analysis.measures import RANKING
from ...analysis.store import Declaration, DeclaredFold, DeclaredPerson, DeclaredPopulation, Finding, Groups
from ...analysis.verdict import is_diagnosis, person_rule
from ...trainers import listed
from ...trainers.data.signals import Samples
from ...trainers.data.splits import Fold, deal, has_class
from ..config import ProtocolSpec, StudyConfig
from ..errors import ConfigError
from .declaring import declare_folds, hashes_of


def require_two(samples: Samples, axis: str, key: str) -> list[str]:
    """The groups of an axis that is held out in turn. `key` is the config's, for the refusal."""
    groups = samples.groups(axis)
    if len(groups) < 2:
        raise ConfigError(f"{key} names {axis}, but the data have {listed(groups)} of it.")
    return groups


def unlabelled_people(samples: Samples, axis: str) -> list[str]:
    """Those who have nothing to be scored on, and so get no fold."""
    is_labelled = has_class(samples, axis).any(axis=1)
    return [str(person) for person, labelled in is_labelled.items() if not labelled]


def unscored_people(samples: Samples, axis: str) -> Iterator[Finding]:
    """Their labels may have been lost, and they may be those for whom the model fails."""
    what = "sample" if samples.events is None else "event"
    for person in unlabelled_people(samples, axis):
        name = f"{axis} {person}"
        text = f"No {what} of {name} has a label, so nothing is known of them. They are not counted."
        yield Finding("unscored_group", text, case=name)


def held_out_together(
    samples: Samples, protocol: ProtocolSpec, choosers: Collection[str], history: Sequence[Declaration]
) -> list[tuple[str, ...]]:
    """The people of each fold: one, or with more than `protocol.folds` a share of those who are counted.

    A study keeps the folds that it has declared on these data.
    """
    axis = protocol.population or ""
    unlabelled = unlabelled_people(samples, axis)
    everybody = require_two(samples, axis, "protocol.population")
    people = [person for person in everybody if person not in unlabelled]
    counted = [person for person in people if person not in choosers]
    declared = [
        [fold.held_out[axis] for fold in old.population.folds]
        for old in history
        if old.candidate
        and old.data == samples.fingerprint
        and old.population
        and old.population.axis == axis
    ]
    kept = declared[-1] if declared else []
    if kept and any(len(fold) > 1 for fold in kept):
        return deal(samples, axis, counted, kept)
    if kept or len(counted) <= protocol.folds:
        return [(person,) for person in people]
    return deal(samples, axis, counted, [()] * protocol.folds)


def declare_population(
    config: StudyConfig, samples: Samples, folds: Sequence[Fold], thinned: Sequence[Fold]
) -> DeclaredPopulation:
    """With everyone in its folds counted, and no members yet."""
    protocol = config.protocol
    axis = protocol.population or ""
    by_label = samples.targets is None and is_diagnosis(has_class(samples, axis))
    if by_label:
        _refuse_vain_measures(protocol, axis)

    def ruled(fold: DeclaredFold) -> DeclaredFold:
        if len(fold.held_out[axis]) == 1:
            return replace(fold, rule=person_rule(protocol.limits, fold.present, fold.trained, by_label))
        return replace(fold, people=tuple(person(name, fold.trained) for name in fold.held_out[axis]))

    def person(name: str, trained: Sequence[str]) -> DeclaredPerson:
        recordings = samples.having(axis, [name])
        labelled = samples.labelled(recordings)
        present = tuple(label for label in trained if label in labelled)
        return DeclaredPerson(
            name=name,
            present=present,
            unknown=tuple(label for label in labelled if label not in trained),
            recordings=int(recordings.sum()),
            labelled=labelled,
            hashes=hashes_of(samples, recordings),
            rule=person_rule(protocol.limits, present, trained, by_label),
        )

    held_out = {name for fold in folds for name in fold.held_out[axis]}
    others = held_out.union(unlabelled_people(samples, axis))
    return DeclaredPopulation(
        axis=axis,
        share=protocol.share,
        by_label=by_label,
        each_group=protocol.each_group,
        folds=tuple(map(ruled, declare_folds(config, samples, folds))),
        choosers=tuple(name for name in samples.groups(axis) if name not in others),
        thinned=tuple(declare_folds(config, samples, thinned, guarded=False)),
    )


def _refuse_vain_measures(protocol: ProtocolSpec, axis: str) -> None:
    vain = [
        wanted.name
        for wanted in protocol.requirements
        if wanted.measure.startswith(("precision", "f1", *RANKING))
    ]
    if vain:
        raise ConfigError(
            f"protocol.require asks for {listed(vain)}, but nearly each {axis} has one class, so their "
            "scores show neither a precision nor a ranking. Ask for each class's recall instead."
        )
    if protocol.measure in RANKING:
        raise ConfigError(
            f"protocol.measure is {protocol.measure}, but nearly each {axis} has one class, so there is "
            "nothing to rank for one of them. Leave it out: each class then gets a bound of its own."
        )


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
