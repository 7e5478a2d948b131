"""Declares a verdict over people: their folds, and who is counted."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from ...analysis.measures import RANKING
from ...analysis.store import Declaration, DeclaredFold, DeclaredPerson, DeclaredPopulation, Finding
from ...analysis.verdict import is_diagnosis, person_rule
from ...trainers import listed
from ...trainers.data.signals import Samples
from ...trainers.data.splits import Fold, deal, has_class
from ..config import ProtocolSpec, StudyConfig
from ..errors import ConfigError
from .declaring import declare_folds, usable_samples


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
            usable=usable_samples(samples, recordings),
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
