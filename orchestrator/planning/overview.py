"""What `trueshift plan` shows: what was read, how it is split, and what is left to do."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from ...analysis import duration
from ...analysis.stats import GUARDED, pass_probability
from ...trainers import Configuration, listed
from ...trainers.data import naturally
from ...trainers.data.signals import prepare
from ...trainers.data.splits import CAMPAIGN, Groups
from ...trainers.recipes import trainer_for
from ..cluster import local_resources
from ..config import StudyConfig
from ..tracking import existing_study
from ..work import load_table, prepare_fold
from .outline import Outline
from .plan import Plan

_SIZES = (GUARDED, 93, 124, 299)  # the least n at which 0, 1, 2 and 8 low members are borne
_BAD_SHARES = (0.005, 0.01, 0.02, 0.05)
_THIN = 0.5


@dataclass(frozen=True)
class PlannedSplit:
    stage: str
    held_out: Groups
    windows: Mapping[str, int]
    overlap: float
    measured_overlap: float
    coverage: float
    classes: int
    threshold: float | None


@dataclass(frozen=True)
class Overview:
    """Sequences, windows and overlaps are those of the search's first configuration."""

    study: Path
    source: str
    samples: int
    training_samples: int
    training_sequences: int
    sequences: int
    channels: tuple[str, ...]
    classes: tuple[str, ...]
    groups: Mapping[str, list[str]]
    later_campaigns: list[str]
    counts: Mapping[str, int]
    window_length: int
    window_step: int
    stages: list[str]
    splits: list[PlannedSplit]
    select_on: str
    selection: Groups
    not_run: Mapping[str, str]
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    pass_chances: Mapping[int, Mapping[float, float]]
    configurations: int
    runs: int
    screening_runs: int
    repeat_runs: int
    stored_runs: int
    cost: str


def overview(config: StudyConfig) -> Overview:
    """Reads the data and checks the plan. It writes nothing."""
    table = load_table(config)
    outline = Outline.of(config, table)
    plan = Plan.of(outline, existing_study(config.study, config.tracking.uri, config.tracking.experiment))
    plan.check()
    if config.cluster.name in ("local", "debug"):
        local_resources(config.cluster)
    dataset = outline.dataset
    design, declaration, first = outline.design, plan.declaration, plan.samples_of_search()[0]
    counts, sequences = Counter(table.counts), 0
    for one in chain([dataset.sequences(first)], (prepare(later, first) for later in dataset.later.values())):
        counts, sequences = counts + Counter(one.counts), sequences + len(one)
    splits = list(_splits(plan, first))
    screening, repeats = plan.screening_runs(), plan.repeat_runs()
    not_run = {
        f"cross_time {one.campaign}": one.not_judged for one in declaration.campaigns if one.not_judged
    }
    groups = {
        str(axis): naturally(column.unique()) for axis, column in table.groups.items() if axis != "recording"
    }
    return Overview(
        study=config.study,
        source=table.source,
        samples=len(table.values),
        training_samples=len(dataset.samples),
        sequences=sequences,
        training_sequences=len(dataset.sequences(first)),
        channels=table.channels,
        classes=dataset.samples.classes,
        groups=groups
        | {axis: dataset.samples.groups(axis) for axis in design.axes if axis in dataset.samples.recordings},
        later_campaigns=list(dataset.later),
        counts=dict(counts),
        window_length=first.window.length,
        window_step=first.window.step,
        stages=[stage.name for stage in design.stages] + ["cross_time"] * bool(dataset.later),
        splits=splits,
        select_on=design.select_on,
        selection=design.stage(design.select_on).selection,
        not_run={**design.not_run, **(not_run if dataset.later else {"cross_time": "no later campaign"})},
        warnings=tuple(_warnings(plan, splits)),
        notes=(*table.notes, *design.notes),
        pass_chances={
            n: {share: pass_probability(n, share) for share in _BAD_SHARES}
            for n in sorted({config.protocol.repeats, *_SIZES})
        },
        configurations=len(plan.search.configurations),
        runs=screening + repeats,
        screening_runs=screening,
        repeat_runs=repeats,
        stored_runs=len(plan.search.stored),
        cost=_cost(plan, first, screening + repeats),
    )


def _splits(plan: Plan, configuration: Configuration) -> Iterator[PlannedSplit]:
    for stage, declared in zip(plan.outline.design.stages, plan.declaration.stages, strict=True):
        sides = plan.outline.dataset.partition(configuration, stage)
        windows = {"train": len(sides.train), "stopping": len(sides.stopping)}
        windows |= {name: len(data.windows) for name, data in sides.scored.items()}
        overlaps = (configuration.window.overlap, sides.measured_overlap)
        threshold = declared.rule.threshold if declared.rule else None
        coverage = sides.scored["heldout"].coverage
        yield PlannedSplit(
            stage.name, declared.held_out, windows, *overlaps, coverage, len(stage.present), threshold
        )


def _warnings(plan: Plan, splits: list[PlannedSplit]) -> Iterator[str]:
    yield from (finding.text for finding in plan.declaration.findings if finding.code != "note")
    for stage in plan.declaration.structural:
        yield from (f"{stage.name}{' cannot pass' * one.blocks}: {one.text}" for one in stage.findings)
    for split in splits[1:]:
        if split.coverage < _THIN:
            yield f"{split.stage}: the windows cover only {split.coverage:.0%} of the held-out samples."
    if unknown := sorted({name for later in plan.declaration.campaigns for name in later.unknown}):
        yield (
            f"Only later campaigns have the classes {listed(unknown)}. "
            "If they are renamed ones, see data.label_map."
        )
    protocol, trained = plan.outline.config.protocol, plan.declaration.training_campaigns
    guessed = plan.outline.dataset.later and not (protocol.campaign_order or CAMPAIGN in protocol.holdout)
    if guessed and not any(letter.isdigit() for letter in trained[0]):
        yield (
            f'Campaign "{trained[0]}" is taken as the first by its name. '
            "If it is not, set protocol.campaign_order."
        )
    if protocol.repeats < GUARDED:
        yield f"{protocol.repeats} repeats can be provisional at best; a pass takes {GUARDED}."
    if any(one.train.stop_on == "heldout" for one in plan.samples_of_search()):
        yield "train.stop_on=heldout lets the held-out data steer the training. Such a model cannot pass."


def _cost(plan: Plan, configuration: Configuration, runs: int) -> str:
    if not runs:
        return "none"
    if timed := [run.figures["train_seconds"] for run in plan.search.runs()]:
        each = sum(timed) / len(timed)
        return f"about {duration(each * runs)} of device time, at the {each:.3g} s of a stored run"

    each = trainer_for(configuration).seconds_per_epoch(
        prepare_fold(plan.outline.dataset, configuration, plan.outline.design.stages[-1]).task
    )
    if each is None:
        return "known once the first runs are stored"
    return (
        f"about {duration(each * runs)} of one core for each epoch that the runs last, and they last up to "
        f"{configuration.train.max_epochs} (the first configuration, timed here in plain PyTorch)"
    )
