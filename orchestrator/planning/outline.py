"""All of a study that its config and data decide, whatever the store holds. It is worked out once."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from ...analysis import AnalysisError, Finding, Study
from ...analysis.store import Declaration, DeclaredFold, Groups, Snapshot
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
    group_fold,
    one_of_each_class,
    thinned_folds,
)
from ..config import ProtocolSpec, StudyConfig
from ..errors import ConfigError
from ..search import Space
from ..work import Dataset
from .campaigns import declare_campaigns
from .choosers import earlier_choosers
from .declaring import as_findings, declare_folds, rows_are_windows
from .development import development_people
from .population import declare_population, held_out_together, require_two, unscored_people
from .rules import (
    neighbours_of,
    require_known_classes,
    require_known_hours,
    require_suited_rule,
    rule_for,
    scored_for,
)

_FIFTH_IS_ONE = 10  # of fewer groups, a fifth is a single one
_UNCHECKED = Finding(
    "unchecked",
    "Only the command sees the signals, so these checks were not made: copies and near copies across the "
    "sides, examples that overlap, channels that give the label away, walks recorded at once, other units "
    "or rates, and the models' contract. Nor can a control see scaling, features or stopping that use the "
    "test examples or their targets.",
)


@dataclass(frozen=True)
class Outline:
    """A study's data, folds and search space, and its declaration as far as these decide it."""

    config: StudyConfig
    dataset: Dataset
    design: Design
    folds: Mapping[str, Fold]  # by split: those of the stages, and all that hold out groups in turn
    space: Space
    searches: bool  # there is more than one configuration to choose from
    choosing: Fold | None  # a further fold that only chooses, where there are no selection groups
    declaration: Declaration  # without salt, search or candidate; its campaigns are those at hand

    @classmethod
    def of(cls, config: StudyConfig, table: Table, study: Study | None = None) -> "Outline":
        """A `study` that has declared its groups keeps them."""
        snapshot = study.snapshot() if study else Snapshot(None)
        history = list(snapshot.declarations.values())
        declared = [stage.split for stage in history[-1].stages] if history else []
        require_suited_rule(config)
        dataset = Dataset.planned(config, table)
        aside = development_people(config.protocol, dataset.samples, snapshot)
        design = design_study(config.protocol, dataset.samples, declared, aside)
        choosers = earlier_choosers(config.protocol, dataset.samples, history)
        if choosers and not aside and design.stage(design.select_on).selection != choosers:
            design = design_study(config.protocol, dataset.samples, declared, choosers)
        dataset = replace(dataset, samples=design.samples, tolerated=neighbours_of(config, dataset.classes))
        require_known_classes(config, design.samples)
        require_known_hours(config, design.samples)
        space = Space(config, dataset)
        searches = len(list(islice(space, 2))) > 1
        turns = _Turns.of(config.protocol, design, searches or bool(aside), history)
        folds = (*turns.thinned, *turns.people, *turns.rotations, *design.stages)
        return cls(
            config=config,
            dataset=dataset,
            design=design,
            folds={fold.split: fold for fold in folds},
            space=space,
            searches=searches,
            choosing=choosing_fold(design) if searches else None,
            declaration=replace(_declaration(config, table, dataset, design, turns), developed_on=aside),
        )


@dataclass(frozen=True)
class _Turns:
    """The folds that hold out the groups of one axis in turn."""

    rotations: list[Fold]
    people: list[Fold]
    thinned: list[Fold]

    @classmethod
    def of(
        cls, protocol: ProtocolSpec, design: Design, selects: bool, history: Sequence[Declaration]
    ) -> "_Turns":
        samples = design.samples

        def holding_out(axis: str, groups: tuple[str, ...]) -> Fold:
            return group_fold(samples, {axis: groups}, {}, protocol.seed).scored_like(design.stages[-1])

        rotations = [
            holding_out(axis, (group,))
            for axis in protocol.rotate
            for group in require_two(samples, axis, "protocol.rotate")
        ]
        people = []
        if axis := protocol.population:
            choosers = design.stage(design.select_on).selection.get(axis, ()) if selects else ()
            people = [
                holding_out(axis, names) for names in held_out_together(samples, protocol, choosers, history)
            ]
        thinned = []
        if protocol.learning_curve:
            thinned = [smaller for fold in people for smaller in thinned_folds(samples, fold)]
        # A rotated group that shares under two classes with the others is passed over.
        return cls(
            [fold for fold in rotations if len(fold.present) >= samples.fewest_classes], people, thinned
        )


def _declaration(
    config: StudyConfig, table: Table, dataset: Dataset, design: Design, turns: _Turns
) -> Declaration:
    protocol = config.protocol
    samples = design.samples
    random, *structural = design.stages
    profile = Profile.of(samples)
    of_rows = rows_are_windows(config)
    splits = [[fold] for fold in structural]
    if turns.people:
        splits.append(turns.people)
    concerns = (
        *table_concerns(table),
        *cue_concerns(samples, not of_rows or "window.length" in config.space),
        # A second marker among the channels shows only at the events themselves.
        *(cue_concerns(samples.at_events(), False) if samples.events else ()),
        *unused_people(table, samples, splits),
    )
    findings = [*(Finding("note", note) for note in design.notes), *as_findings(concerns)]
    if not samples.channels:
        findings.append(_UNCHECKED)
    if protocol.population:
        findings += unscored_people(samples, protocol.population)
    everything = DeclaredFold(
        name=random.name,
        split=random.split,
        trained=random.trained,
        present=random.present,
        labelled=samples.labelled(random.scored),
    )
    declaration = Declaration(
        config=config.stored(),
        source=samples.source,
        data=samples.fingerprint,
        channels=samples.channels,
        rates=profile.rates,
        sizes=profile.sizes,
        other_labels=table.other_labels,
        training_campaigns=tuple(samples.groups(CAMPAIGN)),
        recording_hashes=dataset.recording_hashes,
        stretches=dataset.stretches.to_text(),
        sketch=Sketch.of(samples, of_rows).to_text() if samples.channels else "",
        simulated=dataset.simulated,
        stages=(everything, *(_ruled(protocol, fold) for fold in declare_folds(config, samples, structural))),
        rotations=tuple(declare_folds(config, samples, turns.rotations)),
        population=declare_population(config, samples, turns.people, turns.thinned) if turns.people else None,
        not_run=design.not_run,
        tolerated=dataset.tolerated,
        select_on=design.select_on,
        repeats=protocol.repeats,
        earlier_attempts=protocol.earlier_attempts,
        accepted=protocol.accept,
        findings=tuple(findings),
        uncertainties=protocol.uncertainties,
    )
    campaigns = declare_campaigns(declaration, dataset.later, partial(later_copies, samples, of_rows))
    return replace(declaration, campaigns=campaigns)


def design_study(
    protocol: ProtocolSpec, samples: Samples, declared: Collection[str] = (), aside: Groups | None = None
) -> Design:
    """The stages that the protocol asks for, over the training campaigns. `declared` splits stand.

    The people who are set `aside`, as for development, select in every stage, and so are judged in none.
    """
    everyone = samples
    for axis, names in (aside or {}).items():
        samples = samples.only(~samples.having(axis, names))
    holdout = {axis: groups for axis, groups in protocol.holdout.items() if axis != CAMPAIGN}
    axes = protocol.axes
    if axis := protocol.population:
        if axes is None and axis not in DEFAULT_AXES:
            axes = (axis,)
        picked = axis in (axes or DEFAULT_AXES) and axis not in holdout
        # A fifth would be one person, and so one class: the screening holds out one of each instead.
        if (
            picked
            and len(samples.groups(axis)) < _FIFTH_IS_ONE
            and (each := one_of_each_class(samples, axis))
        ):
            holdout[axis] = each

    def finished(design: Design) -> Design:
        if aside:
            design = design.selecting_on(everyone, aside)
        # The scattered windows of `random` make no records, so that stage is never decoded.
        random, *structural = design.stages
        random = replace(random, ranked=protocol.ranks)
        return replace(design, stages=(random, *(scored_for(protocol, fold) for fold in structural)))

    def stands(design: Design) -> bool:
        return all(stage.split in declared for stage in finished(design).stages)

    preferred = f"cross_{protocol.population}"
    design = design_stages(
        samples, axes, holdout, protocol.select_on, protocol.seed, preferred, stands if declared else None
    )
    return finished(design)


def _ruled(protocol: ProtocolSpec, fold: DeclaredFold) -> DeclaredFold:
    replaced = list(fold.held_out) == [protocol.population]  # a population judges each of its people itself
    try:
        return replace(
            fold, rule=rule_for(protocol, fold.present, fold.trained, None if replaced else fold.held_out)
        )
    except AnalysisError as error:
        raise ConfigError(f"The protocol's threshold does not suit {fold.name}: {error}") from error
