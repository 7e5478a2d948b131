"""Declares the people of later campaigns: under which fold's models each is scored, and by which rule."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from ...analysis.store import Declaration, DeclaredCampaign, DeclaredPopulation
from ...analysis.store import format as fmt
from ...analysis.verdict import person_rule
from ...common.spellings import folded
from ...trainers.data.signals import Samples
from ..config import ProtocolSpec
from ..work import digest

_spelt = partial(folded, zeros=True)  # `P01` of a later year is the `p1` that trained


def with_later_people(
    declaration: Declaration,
    protocol: ProtocolSpec,
    later: Mapping[str, Samples],
    history: Sequence[Declaration],
) -> Declaration:
    """Each person is scored under the fold that held them out. Newcomers are dealt over all folds."""
    population = declaration.population
    if population is None:
        return declaration
    folds = {fold.split: fold for fold in population.folds}
    people: list[DeclaredCampaign] = []
    # The first stage holds out no group, so what it finds in a campaign concerns every person.
    whole = {campaign.campaign: campaign for campaign in reversed(declaration.campaigns)}
    for name, campaign in reversed(whole.items()):
        stored = _stored_people(declaration, campaign, history)
        if name not in later:
            people += next(iter(stored.values()), [])
            continue
        as_before = {person.key: person for person in stored.get(declaration.candidate, ())}
        for person in _people_of(population, name, later[name]):
            old = as_before.get(person.key)
            if old and old.newcomer is None and old.split in folds:  # format 2 dealt them otherwise
                person = replace(
                    person, split=old.split, newcomer=None, present=old.present, unknown=old.unknown
                )
            people.append(replace(person, findings=campaign.findings))
    ruled = tuple(
        replace(
            person,
            rule=person_rule(
                protocol.limits, person.present, folds[person.split].trained, population.by_label
            ),
        )
        for person in people
        if person.split in folds
    )
    return replace(declaration, population=replace(population, campaigns=ruled))


def _stored_people(
    declaration: Declaration, campaign: DeclaredCampaign, history: Sequence[Declaration]
) -> dict[str | None, list[DeclaredCampaign]]:
    """That campaign's people as they were last declared on these data: by candidate, the latest first."""
    assert declaration.population is not None
    stored: dict[str | None, list[DeclaredCampaign]] = {}
    for old in reversed(history):
        if old.population and (old.data, old.population.axis) == (
            declaration.data,
            declaration.population.axis,
        ):
            people = [
                person
                for person in old.population.campaigns
                if (person.campaign, person.fingerprint) == (campaign.campaign, campaign.fingerprint)
            ]
            if people:
                stored.setdefault(old.candidate, people)
    return stored


def _people_of(population: DeclaredPopulation, name: str, samples: Samples) -> Iterator[DeclaredCampaign]:
    axis = population.axis
    own_fold = {_spelt(person): fold for fold in population.folds for person in fold.held_out[axis]}
    choosers = set(map(_spelt, population.choosers))
    people = [person for person in samples.groups(axis) if _spelt(person) not in choosers]
    sizes = Counter(own_fold[_spelt(person)].split for person in people if _spelt(person) in own_fold)
    for person in people:
        recordings = samples.having(axis, [person])
        labelled = samples.labelled(recordings)
        if not labelled:
            continue
        fold = own_fold.get(_spelt(person))
        newcomer = fold is None
        if fold is None:
            fold = min(population.folds, key=lambda fold: sizes[fold.split])
            sizes[fold.split] += 1
        yield DeclaredCampaign(
            campaign=name,
            trained_under=fold.name,
            split=fold.split,
            key=fmt.campaign_key(name, digest(name, samples.fingerprint, person)),
            fingerprint=samples.fingerprint,
            present=tuple(label for label in fold.trained if label in labelled),
            unknown=tuple(label for label in labelled if label not in fold.trained),
            groups={axis: (person,)},
            recordings=int(recordings.sum()),
            labelled=labelled,
            newcomer=newcomer,
        )
