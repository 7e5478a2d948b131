"""All of a study that its config and data decide, whatever the store holds. It is worked out once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ...analysis.store import Declaration, DeclaredFold, Finding, Groups
from ...trainers import listed
from ...trainers.data import Table
from ...trainers.data.checks import table_concerns
from ...trainers.data.signals import Profile, Samples
from ...trainers.data.splits import CAMPAIGN, Design, Fold, design_stages, group_fold, tolerated_sets
from ..config import ProtocolSpec, StudyConfig
from ..errors import ConfigError
from ..search import Space
from ..work import Dataset
from .campaigns import declare_campaigns
from .declaring import declare_folds


@dataclass(frozen=True)
class Outline:
    """A study's data, folds and search space, and its declaration as far as these decide it."""

    config: StudyConfig
    dataset: Dataset
    design: Design
    rotations: tuple[Fold, ...]
    space: Space
    declaration: Declaration  # without salt, search or candidate; its campaigns are those at hand

    @classmethod
    def of(cls, config: StudyConfig, table: Table) -> "Outline":
        protocol, dataset = config.protocol, Dataset.of(config, table)
        design = design_study(protocol, dataset.samples)
        samples, tolerated = design.samples, _neighbours(config, dataset.classes)
        dataset = replace(dataset, samples=samples, tolerated=tolerated)
        (random, *structural), profile = design.stages, Profile.of(samples)
        rotations = tuple(fold.scored_like(structural[-1]) for fold in _rotations(protocol, samples))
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
            simulated=dataset.simulated,
            stages=(
                DeclaredFold(
                    name=random.name, split=random.split, trained=random.trained, present=random.present
                ),
                *declare_folds(config, samples, structural),
            ),
            rotations=tuple(declare_folds(config, samples, rotations, judged=False)),
            not_run=design.not_run,
            tolerated=tolerated,
            select_on=design.select_on,
            repeats=protocol.repeats,
            findings=(
                *(Finding("note", note) for note in design.notes),
                *(Finding(*one) for one in table_concerns(table)),
            ),
            uncertainties=protocol.uncertainties,
        )
        declaration = replace(declaration, campaigns=declare_campaigns(declaration, dataset.later))
        return cls(config, dataset, design, rotations, Space(config, dataset), declaration)


def design_study(protocol: ProtocolSpec, samples: Samples) -> Design:
    """The stages that the protocol asks for, over the training campaigns."""
    holdout = {axis: groups for axis, groups in protocol.holdout.items() if axis != CAMPAIGN}
    design = design_stages(samples, protocol.axes, holdout, protocol.select_on, protocol.seed)
    if protocol.measure != "segment_f1":
        return design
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


def _rotations(protocol: ProtocolSpec, samples: Samples) -> Iterator[Fold]:
    """Each group of each rotated axis, held out alone. One that shares under two classes is passed over."""
    for axis in protocol.rotate:
        if len(groups := samples.groups(axis)) < 2:
            raise ConfigError(f"protocol.rotate names {axis}, but the data have {listed(groups)} of it.")
        folds = (group_fold(samples, {axis: (group,)}, {}, protocol.seed) for group in groups)
        yield from (fold for fold in folds if len(fold.present) > 1)


def _neighbours(config: StudyConfig, classes: tuple[str, ...]) -> Groups | None:
    declared = config.protocol.neighbours
    if config.builtin == "mine" and not (declared.order or declared.edges):
        return tolerated_sets(classes, (), config.simulation.edges, config.simulation.segment_of)
    return tolerated_sets(classes, declared.order, declared.edges, declared.segments)
