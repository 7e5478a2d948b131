"""Writes down what a study will do, and by which rule it will be judged, before it trains."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..analysis import AnalysisError
from ..analysis.caveats import describe_groups
from ..analysis.rule import Rule, decision_rule
from ..analysis.store import format as fmt
from ..analysis.store.declaration import Declaration, DeclaredStage
from ..trainers.data.campaigns import CAMPAIGN
from ..trainers.data.couplings import stage_notes
from ..trainers.data.doubts import stage_doubts
from ..trainers.data.stages import Stage, groups_in
from .config.config import Config
from .config.sections import ProtocolSpec
from .errors import ConfigError
from .material import Material
from .tracking.writer import Writer


def study_declaration(config: Config, material: Material, history: Sequence[Declaration]) -> Declaration:
    """All but the search, the later campaigns and the candidate."""
    design, samples, profile = material.design, material.samples, material.profile
    return Declaration(
        config=config.stored(),
        source=samples.source,
        data=samples.fingerprint,
        channels=samples.channels,
        rates=profile.rates,
        sizes=profile.sizes,
        training_campaigns=tuple(samples.groups(CAMPAIGN)),
        recording_hashes=material.recording_hashes,
        stretches=material.stretches,
        simulated=material.simulated,
        stages=tuple(_stages(config, material)),
        not_run=design.not_run,
        tolerated=material.tolerated,
        select_on=design.select_on,
        repeats=config.protocol.repeats,
        salt=history[-1].salt if history else secrets.randbits(63),
        notes=(*design.notes, *material.give_aways),
        uncertainties=config.protocol.uncertainties,
    )


def rule_for(protocol: ProtocolSpec, present: Sequence[str], trained: Sequence[str]) -> Rule:
    limits = {"k": protocol.k, "floor": protocol.floor, "recall_floor": protocol.recall_floor}
    if protocol.measure == "precision_present":
        return decision_rule(len(present), trained=len(trained), **limits)
    # Missed and false records both lower F1, so it needs neither the recall guard nor that of oops.
    floor = protocol.floor or 0.0
    return Rule(decision_rule(len(present)).classes, 0.0, floor, floor, measure=protocol.measure)


def declare(writer: Writer, declaration: Declaration) -> int:
    """Gives its number."""
    lines = [f"{stage.name}: {describe_groups(stage.held_out)}" for stage in declaration.structural]
    lines += [f"candidate: {declaration.candidate or 'not chosen yet'}", f"repeats: {declaration.repeats}"]
    # Indented, it is a code block to the UI's Markdown, so the users' names stay text.
    description = "\n".join("    " + " ".join(line.splitlines()) for line in lines)
    return writer.add_document(fmt.DECLARATION, declaration, "study declaration", description)


def _stages(config: Config, material: Material) -> Iterator[DeclaredStage]:
    random, *structural = material.design.stages
    lengths, of_rows = config.space.get("window.length"), config.values.get("window.length") == 1
    if lengths:  # where a conditional dimension does not apply, the config's own length does
        of_rows = lengths.holds(1) or (of_rows and bool(lengths.when))
    yield DeclaredStage(name=random.name, split=random.split, trained=random.trained, present=random.present)
    for place, stage in enumerate(structural):
        earlier = [list(before.held_out)[-1] for before in structural[:place]]
        doubts = tuple(stage_doubts(material.samples, stage, of_rows, counted=bool(config.data.row_rate)))
        yield replace(_structural(config.protocol, material, stage, earlier), doubts=doubts)


def _structural(
    protocol: ProtocolSpec, material: Material, stage: Stage, earlier: list[str]
) -> DeclaredStage:
    samples = material.samples
    try:
        rule = rule_for(protocol, stage.present, stage.trained)
    except AnalysisError as error:
        raise ConfigError(f"The protocol's threshold does not suit {stage.name}: {error}") from error
    trained_on = groups_in(samples, stage.training, stage.held_out)
    return DeclaredStage(
        name=stage.name,
        split=stage.split,
        held_out=groups_in(samples, stage.scored, stage.held_out),
        selection=stage.selection,
        seen={axis: (*groups, *stage.selection.get(axis, ())) for axis, groups in trained_on.items()},
        trained=stage.trained,
        present=stage.present,
        unknown=tuple(name for name in samples.inventory(stage.scored) if name not in stage.trained),
        recordings=int(np.sum(stage.scored)),
        rule=rule,
        notes=tuple(stage_notes(samples, stage, earlier)),
    )
