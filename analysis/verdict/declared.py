"""Reads a declaration as claims. This alone knows which kinds a study has."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ...common.people import one_class_each
from ..stats import BINDING
from ..store import MAJORITY, Declaration, DeclaredFold, DeclaredPopulation
from ..tables import POPULATION, ROTATION
from .cells import Cell
from .claim import Claim
from .people import PeopleClaim
from .stages import StageClaim

_USUAL_SHARE = 0.8  # of a rotation, which claims none


def claims_of(declaration: Declaration) -> list[Claim]:
    """All that its verdict judges: over people and then by stage, each before its later campaigns."""
    claims = (*_over_people(declaration), *_of_stages(declaration))
    return [claim.after_support(declaration.support) for claim in claims]


def rotations_of(declaration: Declaration) -> list[Claim]:
    """One for each axis of `protocol.rotate`. They decide nothing, but their scores have been seen."""
    rule = declaration.structural[-1].rule if declaration.structural else None
    if rule is None:
        return []
    # The ceiling of `oops` follows from the classes that the stage holds out.
    shared = tuple(wanted for wanted in rule.requirements if wanted.measure != "oops" and not wanted.group)
    choosers = declaration.chosen_on if len(declaration.configurations) > 1 else declaration.developed_on
    cells: dict[str, list[Cell]] = {}
    for fold in declaration.rotations:
        for axis, (group,) in fold.held_out.items():
            if group not in choosers.get(axis, ()):
                cells.setdefault(axis, []).append(
                    Cell.whole(fold, fold, replace(rule, requirements=shared), group)
                )
    return [
        PeopleClaim(
            name=ROTATION,
            stage=ROTATION,
            cells=tuple(own),
            measure=rule.measure,
            decides=False,
            axis=axis,
            share=_USUAL_SHARE,
            choosers=choosers.get(axis, ()),
        ).after_support(declaration.support)
        for axis, own in cells.items()
    ]


def binding_measure(declaration: Declaration | None) -> str:
    """The measure that the declaration's verdict binds."""
    rules = [stage.rule for stage in declaration.stages if stage.rule] if declaration else []
    if rules:
        return rules[-1].measure
    return declaration.config.get("protocol.measure", BINDING) if declaration else BINDING


def _of_stages(declaration: Declaration) -> Iterator[StageClaim]:
    stages = {stage.name: stage for stage in declaration.judged}
    later = [
        (stages[data.trained_under], data) for data in declaration.campaigns if data.trained_under in stages
    ]
    for stage, data in (*((stage, stage) for stage in stages.values()), *later):
        if data.rule is not None:
            yield StageClaim(
                name=stage.name,
                stage=stage.name,
                campaign=data.campaign,
                cells=(Cell.whole(stage, data, data.rule),),
                measure=data.rule.measure,
                repeats=declaration.repeats,
                accepted=declaration.accepted,
            )


def _over_people(declaration: Declaration) -> Iterator[PeopleClaim]:
    population = declaration.population
    if population is None:
        return
    replaced = next((stage for stage in declaration.structural if stage not in declaration.judged), None)
    by_class = population.by_label or _is_mostly_one_class(declaration, _people(population))
    for campaign in (None, *dict.fromkeys(later.campaign for later in declaration.campaigns)):
        cells = list(_people(population) if campaign is None else _later_people(population, campaign))
        yield PeopleClaim(
            name=POPULATION,
            stage=replaced.name if replaced else f"each {population.axis}",
            campaign=campaign,
            cells=tuple(of_class for cell in cells for of_class in _by_class(cell)),
            # With one class to a person, only the share of right answers is a score.
            measure="accuracy" if population.by_label else binding_measure(declaration),
            axis=population.axis,
            share=population.share,
            by_class=by_class or _is_mostly_one_class(declaration, cells),
            each_group=population.each_group,
            given_models=population.given_models,
            choosers=population.choosers,
            outdated=_is_outdated(declaration, population),
            split_rule=replaced.rule if replaced else None,
        )


def _is_mostly_one_class(declaration: Declaration, people: Iterable[Cell]) -> bool:
    """Those who have only the usual class would carry one bound over everybody, whatever the others score.

    Before format 3 there was one all the same.
    """
    classes = [person.classes for person in people]
    return declaration.format > 2 and one_class_each(map(len, classes)) and len(set(classes)) > 1


def _people(population: DeclaredPopulation) -> Iterator[Cell]:
    for fold in population.folds:
        if fold.rule is not None:
            yield Cell.whole(fold, fold, fold.rule, fold.held_out[population.axis][0])
        yield from _sharing(fold, population.axis)


def _sharing(fold: DeclaredFold, axis: str) -> Iterator[Cell]:
    for person in fold.people:
        yield replace(
            Cell.whole(fold, fold, person.rule, person.name),
            groups={axis: (person.name,)},
            present=person.present,
            unknown=person.unknown,
            recordings=person.recordings,
            labelled=person.labelled,
            usable=person.usable,
        )


def _later_people(population: DeclaredPopulation, campaign: str) -> Iterator[Cell]:
    folds = {fold.split: fold for fold in population.folds}
    for later in population.campaigns:
        if later.campaign == campaign and later.rule is not None:
            yield Cell.whole(folds[later.split], later, later.rule, later.groups[population.axis][0])


def _by_class(cell: Cell) -> Iterator[Cell]:
    """A cell for each class that the person has, where their rule asks for the commonest answer."""
    if cell.rule.measure != MAJORITY or not cell.classes:
        yield cell
        return
    for label in cell.present:
        yield replace(cell, label=label, present=(label,), unknown=())
    for label in cell.unknown:
        yield replace(cell, label=label, present=(), unknown=(label,))


def _is_outdated(declaration: Declaration, population: DeclaredPopulation) -> bool:
    """Format 2 pooled the classes of a diagnosis if one person had two, and left a diagnosis' floor out."""
    if declaration.format > 2:
        return False
    if population.by_label:
        return any(declaration.config.get(f"protocol.{key}") for key in ("floor", "recall_floor", "k"))
    classes = [len(fold.present) + len(fold.unknown) for fold in population.folds]
    return classes.count(1) > sum(count > 1 for count in classes)
