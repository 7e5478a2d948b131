"""All of a study that its config and data decide, whatever the store holds. It is worked out once."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice

from ...analysis import AnalysisError, Finding, Study
from ...analysis.store import Declaration, DeclaredFold, Groups
from ...trainers import listed
from ...trainers.data import Table
from ...trainers.data.checks import Sketch, cue_concerns, later_copies, table_concerns, unused_people
from ...trainers.data.signals import Profile, Samples
from ...trainers.data.splits import (
    CAMPAIGN,
    DEFAULT_AXES,
    Design,
    Fold,
    choosing_fold,
    design_stages,
    thinned_folds,
    tolerated_sets,
)
from ..config import ProtocolSpec, StudyConfig
from ..errors import ConfigError
from ..search import Space
from ..work import Dataset
from .campaigns import declare_campaigns
from .declaring import declare_folds, rows_are_windows
from .population import declare_population, one_class_each, person_folds
from .rules import rule_for


@dataclass(frozen=True)
class Outline:
    """A study's data, folds and search space, and its declaration as far as these decide it."""

    config: StudyConfig
    dataset: Dataset
    design: Design
    folds: Mapping[str, Fold]  # by split: those of the stages, and all that hold out one group
    space: Space
    declaration: Declaration  # without salt, search or candidate; its campaigns are those at hand

    @classmethod
    def of(cls, config: StudyConfig, table: Table, study: Study | None = None) -> "Outline":
        """A `study` that has declared its groups keeps them."""
        protocol, dataset = config.protocol, Dataset.of(config, table)
        history = list(study.snapshot().declarations.values()) if study else []
        design = design_study(
            protocol, dataset.samples, [one.split for old in history[-1:] for one in old.stages]
        )
        samples, tolerated = design.samples, _neighbours(config, dataset.classes)
        dataset = replace(dataset, samples=samples, tolerated=tolerated)
        (random, *structural), profile = design.stages, Profile.of(samples)
        if strangers := sorted(
            {one.label for one in protocol.requirements if one.label} - set(samples.classes)
        ):
            raise ConfigError(
                f"protocol.require names {listed(strangers)}, but the classes are {listed(samples.classes)}."
            )

        def each(axis: str, key: str) -> list[Fold]:
            return [
                fold.scored_like(structural[-1]) for fold in person_folds(samples, axis, protocol.seed, key)
            ]

        # A rotated group that shares under two classes with the others is passed over.
        rotations = [
            fold
            for axis in protocol.rotate
            for fold in each(axis, "protocol.rotate")
            if len(fold.present) > 1
        ]
        people = each(protocol.population, "protocol.population") if protocol.population else []
        thinned = [one for fold in people if protocol.learning_curve for one in thinned_folds(samples, fold)]
        of_rows = rows_are_windows(config)
        timed = not of_rows or "window.length" in config.space
        splits = [[fold] for fold in structural] + [people] * bool(people)
        concerns = (
            *table_concerns(table),
            *cue_concerns(samples, timed),
            *unused_people(table, samples, splits),
        )
        declaration = Declaration(
            config=config.stored(),
            source=samples.source,
            data=samples.fingerprint,
            channels=samples.channels,
            rates=profile.rates,
            sizes=profile.sizes,
            training_campaigns=tuple(samples.groups(CAMPAIGN)),
            recording_hashes=dataset.recording_hashes,
            stretches=dataset.stretches.to_text(),
            sketch=Sketch.of(samples, of_rows).to_text(),
            simulated=dataset.simulated,
            stages=(
                DeclaredFold(
                    name=random.name, split=random.split, trained=random.trained, present=random.present
                ),
                *(_ruled(protocol, fold) for fold in declare_folds(config, samples, structural)),
            ),
            rotations=tuple(declare_folds(config, samples, rotations)),
            population=declare_population(config, samples, people, thinned) if people else None,
            not_run=design.not_run,
            tolerated=tolerated,
            select_on=design.select_on,
            repeats=protocol.repeats,
            earlier_attempts=protocol.earlier_attempts,
            accepted=protocol.accept,
            findings=(
                *(Finding("note", note) for note in design.notes),
                *(Finding(*one) for one in concerns),
            ),
            uncertainties=protocol.uncertainties,
        )
        campaigns = declare_campaigns(declaration, dataset.later, partial(later_copies, samples, of_rows))
        declaration = replace(declaration, campaigns=campaigns)
        folds = {fold.split: fold for fold in (*thinned, *people, *rotations, *design.stages)}
        return cls(config, dataset, design, folds, Space(config, dataset), declaration)

    @cached_property
    def searches(self) -> bool:
        """Whether there is more than one configuration to choose from."""
        return len(list(islice(self.space, 2))) > 1

    @cached_property
    def choosing(self) -> Fold | None:
        return choosing_fold(self.design) if self.searches else None


def design_study(protocol: ProtocolSpec, samples: Samples, declared: Collection[str] = ()) -> Design:
    """The stages that the protocol asks for, over the training campaigns."""
    holdout = {axis: groups for axis, groups in protocol.holdout.items() if axis != CAMPAIGN}
    axis, axes = protocol.population, protocol.axes
    if axis and axes is None and axis not in DEFAULT_AXES:
        axes = (axis,)
    if (
        axis in (axes or DEFAULT_AXES)
        and axis
        and axis not in holdout
        and len(samples.groups(axis)) < 10
        and one_class_each(samples, axis)
    ):
        # A fifth would be one person, and so one class: the screening holds out one of each instead.
        first = {
            samples.inventory(samples.having(axis, [group])): group
            for group in reversed(samples.groups(axis))
        }
        holdout[axis] = tuple(first.values())

    def stands(design: Design) -> bool:
        return all(stage.split in declared for stage in _for_measure(protocol, design).stages)

    design = design_stages(
        samples,
        axes,
        holdout,
        protocol.select_on,
        protocol.seed,
        f"cross_{axis}",
        stands if declared else None,
    )
    return _for_measure(protocol, design)


def _for_measure(protocol: ProtocolSpec, design: Design) -> Design:
    if protocol.measure != "segment_f1":
        return design
    samples = design.samples
    background, (random, *structural) = protocol.background, design.stages
    if background is not None and background not in samples.classes:
        raise ConfigError(
            f'protocol.background is "{background}", but the classes are {listed(samples.classes)}.'
        )
    # The scattered windows of `random` make no records, so that stage stays as it is.
    return replace(
        design,
        stages=(random, *(replace(fold, continuous=True, background=background) for fold in structural)),
    )


def _ruled(protocol: ProtocolSpec, fold: DeclaredFold) -> DeclaredFold:
    alone = list(fold.held_out) != [protocol.population]  # a population judges each of its people itself
    try:
        return replace(
            fold, rule=rule_for(protocol, fold.present, fold.trained, fold.held_out if alone else None)
        )
    except AnalysisError as error:
        raise ConfigError(f"The protocol's threshold does not suit {fold.name}: {error}") from error


def _neighbours(config: StudyConfig, classes: tuple[str, ...]) -> Groups | None:
    declared = config.protocol.neighbours
    if config.builtin == "mine" and not (declared.order or declared.edges):
        return tolerated_sets(classes, (), config.simulation.edges, config.simulation.segment_of)
    return tolerated_sets(classes, declared.order, declared.edges, declared.segments)
