"""Declares a verdict over people: a fold for each, who is counted, and their rows of later campaigns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle

from ...analysis.store import Declaration, DeclaredCampaign, DeclaredFold, DeclaredPopulation
from ...analysis.store import format as fmt
from ...trainers import listed
from ...trainers.data import folded
from ...trainers.data.signals import Samples
from ...trainers.data.splits import Fold, group_fold
from ..config import ProtocolSpec, StudyConfig
from ..errors import ConfigError
from ..work import digest
from .declaring import declare_folds
from .rules import person_rule


def person_folds(samples: Samples, axis: str, seed: int, key: str) -> list[Fold]:
    """Each group of the axis, held out alone. `key` is the config's, for the refusal."""
    if len(groups := samples.groups(axis)) < 2:
        raise ConfigError(f"{key} names {axis}, but the data have {listed(groups)} of it.")
    return [group_fold(samples, {axis: (group,)}, {}, seed) for group in groups]


def one_class_each(samples: Samples, axis: str) -> bool:
    """Whether every group has a single class, as with a diagnosis."""
    groups = samples.groups(axis)
    return bool(groups) and all(
        len(samples.inventory(samples.having(axis, [group]))) <= 1 for group in groups
    )


def declare_population(
    config: StudyConfig, samples: Samples, folds: Sequence[Fold], thinned: Sequence[Fold]
) -> DeclaredPopulation:
    """With everyone counted, and no members yet."""
    protocol, axis = config.protocol, config.protocol.population or ""
    by_label = one_class_each(samples, axis)
    if by_label and (
        vain := [one.name for one in protocol.requirements if one.measure.startswith(("precision", "f1"))]
    ):
        raise ConfigError(
            f"protocol.require asks for {listed(vain)}, but each {axis} has one class, so none of their "
            "scores shows a precision. Ask for each class's recall instead."
        )
    return DeclaredPopulation(
        axis=axis,
        share=protocol.share,
        by_label=by_label,
        each_group=protocol.each_group,
        folds=tuple(
            replace(one, rule=person_rule(protocol, one.present, one.trained, by_label))
            for one in declare_folds(config, samples, folds)
        ),
        thinned=tuple(declare_folds(config, samples, thinned, guarded=False)),
    )


def without_choosers(
    declaration: Declaration, history: Sequence[Declaration], searching: bool
) -> Declaration:
    """People who chose the candidate are not counted, even if its search is no longer in the config.

    `searching`: the declaration's own search has several configurations.
    """
    if (population := declaration.population) is None:
        return declaration
    among = [old for old in history if declaration.candidate in old.configurations]
    if among and len(among[0].configurations) == 1:
        return declaration  # it was declared before any search had seen it
    searches = [old for old in among if len(old.configurations) > 1] + [declaration] * searching
    won = [old for old in searches if old.chosen_on and old.candidate == declaration.candidate]
    people, choosers = [population.person(fold) for fold in population.folds], set()
    for old in won or searches:
        selecting = old.stage(old.select_on or "")
        # One that was picked by hand, or without groups to choose by, went by the held-out scores.
        sides = (
            [old.chosen_on]
            if won
            else [selecting.held_out if selecting else {}, *filter(None, [old.chosen_on])]
        )
        choosers |= {name for side in sides for name in side.get(population.axis, people)}
    if choosers >= set(people):
        raise ConfigError(
            f"Every {population.axis} takes part in choosing the candidate, so none is left to judge it. "
            f"Put {population.axis} in protocol.axes, and leave protocol.select_on out."
        )
    folds, thinned = (
        tuple(one for one in own if population.person(one) not in choosers)
        for own in (population.folds, population.thinned)
    )
    left_out = tuple(name for name in people if name in choosers)
    return replace(
        declaration, population=replace(population, folds=folds, thinned=thinned, choosers=left_out)
    )


def with_later_people(
    declaration: Declaration,
    protocol: ProtocolSpec,
    later: Mapping[str, Samples],
    history: Sequence[Declaration],
) -> Declaration:
    """Scores each person of each later campaign under their own fold, and a new person under a spare one."""
    if (population := declaration.population) is None:
        return declaration
    # The first stage holds out no group, so what it finds in a campaign concerns every person.
    whole = {one.campaign: one.findings for one in reversed(declaration.campaigns)}
    found = [
        replace(one, findings=whole[name])
        for name, samples in later.items()
        for one in _later_people(population, protocol, name, samples)
    ]
    folds = {fold.split: fold for fold in population.folds}
    for away in {one.campaign: one for one in declaration.campaigns if one.campaign not in later}.values():
        declared = (
            [
                one
                for one in old.population.campaigns
                if (one.campaign, one.fingerprint) == (away.campaign, away.fingerprint)
            ]
            for old in reversed(history)
            if old.population and old.data == declaration.data and old.population.axis == population.axis
        )
        found += [
            _ruled(one, population, folds[one.split], protocol)
            for one in next(filter(None, declared), [])
            if one.split in folds
        ]
    return replace(declaration, population=replace(population, campaigns=tuple(found)))


def _later_people(
    population: DeclaredPopulation, protocol: ProtocolSpec, name: str, samples: Samples
) -> Iterator[DeclaredCampaign]:
    axis, known = population.axis, partial(folded, zeros=True)
    own = {known(population.person(fold)): fold for fold in population.folds}
    people = [one for one in samples.groups(axis) if known(one) not in map(known, population.choosers)]
    spare = cycle(
        [fold for person, fold in own.items() if person not in map(known, people)] or population.folds
    )
    for person in people:
        fold, recordings = own.get(known(person)) or next(spare), samples.having(axis, [person])
        if inventory := samples.inventory(recordings):
            declared = DeclaredCampaign(
                campaign=name,
                trained_under=fold.name,
                split=fold.split,
                key=fmt.campaign_key(name, digest(name, samples.fingerprint, person)),
                fingerprint=samples.fingerprint,
                present=tuple(label for label in fold.trained if label in inventory),
                unknown=tuple(label for label in inventory if label not in fold.trained),
                groups={axis: (person,)},
                recordings=int(recordings.sum()),
            )
            yield _ruled(declared, population, fold, protocol)


def _ruled(
    later: DeclaredCampaign, population: DeclaredPopulation, fold: DeclaredFold, protocol: ProtocolSpec
) -> DeclaredCampaign:
    by_label = population.by_label and len((*later.present, *later.unknown)) == 1
    return replace(later, rule=person_rule(protocol, later.present, fold.trained, by_label))
