"""What `trueshift plan` shows: what was read, how it is split, and what is left to do."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...analysis import CROSS_TIME, HELDOUT, Finding, duration
from ...analysis.stats import GUARDED, pass_probability, repeats_needed
from ...trainers import Configuration, listed
from ...trainers.data import naturally
from ...trainers.data.splits import Groups
from ...trainers.recipes import trainer_for
from ..cluster import local_resources, readers_for
from ..config import StudyConfig
from ..tracking import existing_study
from ..work import load_table, prepare_fold
from .foresight import PlannedPopulation, ensemble_attempt, foreseen_findings, planned_population
from .outline import Outline
from .plan import Plan

_SIZES = (GUARDED, 93, 124, 299)  # the least n at which 0, 1, 2 and 8 low members are borne
_BAD_SHARES = (0.005, 0.01, 0.02, 0.05)
_THIN = 0.5
NO_WARNING = ("note", "simulated", "selection", "history")  # codes of findings


@dataclass(frozen=True)
class PlannedSplit:
    """One stage, with the windows of the search's first configuration."""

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
    classes: tuple[str, ...]  # none where a number is predicted
    target: str | None
    groups: Mapping[str, list[str]]
    later_campaigns: list[str]
    counts: Mapping[str, int]
    window_length: int
    window_step: int
    examples: str  # what one is, in words
    stages: list[str]
    splits: list[PlannedSplit]
    select_on: str
    selection: Groups
    not_run: Mapping[str, str]
    findings: tuple[Finding, ...]
    population: PlannedPopulation | None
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
    table = load_table(config, readers=readers_for(config.cluster, may_join=False))
    study = existing_study(config.study, config.tracking.uri, config.tracking.experiment)
    outline = Outline.of(config, table, study)
    plan = Plan.of(outline, study)
    plan.check()
    if config.cluster.name in ("local", "debug"):
        local_resources(config.cluster)
    dataset = outline.dataset
    design = outline.design
    first = plan.samples_of_search()[0]
    counts = Counter(table.counts)
    sequences = 0
    for samples in (*dataset.later.values(), dataset.samples):
        examples = dataset.examples(first, samples)
        counts += Counter(examples.counts)
        sequences += len(examples.sequences)
    groups = {str(axis): naturally(table.names(str(axis))) for axis in table.groups if axis != "recording"}
    groups |= {
        axis: dataset.samples.groups(axis) for axis in design.axes if axis in dataset.samples.recordings
    }
    stages = [stage.name for stage in design.stages]
    if dataset.later:
        stages.append(CROSS_TIME)
    splits = list(_splits(plan, first))
    findings = foreseen_findings(plan, first)
    population = planned_population(plan)
    screening = plan.screening_runs()
    repeats = plan.repeat_runs()
    return Overview(
        study=config.study,
        source=table.source,
        samples=len(table.values),
        training_samples=len(dataset.samples),
        sequences=sequences,
        training_sequences=len(dataset.sequences(first)),
        channels=table.channels,
        classes=() if first.target else dataset.samples.classes,
        target=first.target,
        groups=groups,
        later_campaigns=list(dataset.later),
        counts=dict(counts),
        window_length=first.window.length,
        window_step=first.window.step,
        examples=str(dataset.examples(first)),
        stages=stages,
        splits=splits,
        select_on=design.select_on,
        selection=plan.screening.chosen_on,
        not_run=_not_run(plan),
        findings=findings,
        population=population,
        warnings=(*_of_findings(findings), *_of_people(population), *_of_splits(plan, splits)),
        notes=(*table.notes, *design.notes),
        pass_chances=_pass_chances(plan),
        configurations=len(plan.search.configurations),
        runs=screening + repeats,
        screening_runs=screening,
        repeat_runs=repeats,
        stored_runs=len(plan.search.stored),
        cost=_cost(plan, first, screening + repeats),
    )


def _splits(plan: Plan, configuration: Configuration) -> Iterator[PlannedSplit]:
    for stage, declared in zip(plan.outline.design.stages, plan.screening.stages, strict=True):
        sides = plan.outline.dataset.partition(configuration, stage)
        windows = {"train": len(sides.train), "stopping": len(sides.stopping)}
        windows |= {name: len(data.windows) for name, data in sides.scored.items()}
        yield PlannedSplit(
            stage=stage.name,
            held_out=declared.held_out,
            windows=windows,
            overlap=configuration.window.overlap,
            measured_overlap=sides.measured_overlap,
            coverage=sides.scored[HELDOUT].reach.coverage,
            classes=len(stage.present),
            threshold=declared.rule.threshold if declared.rule else None,
        )


def _not_run(plan: Plan) -> dict[str, str]:
    not_run = dict(plan.outline.design.not_run)
    if not plan.outline.dataset.later:
        return not_run | {CROSS_TIME: "no later campaign"}
    for later in plan.foreseen.unjudged_campaigns:
        not_run[f"{CROSS_TIME} {later.campaign}"] = later.not_judged or ""
    return not_run


def _pass_chances(plan: Plan) -> dict[int, dict[float, float]]:
    """By the number of repeats, and then by the share of trainings that fall below the threshold."""
    if not plan.screening.judged:
        return {}
    attempt = ensemble_attempt(plan)
    sizes = sorted({plan.screening.repeats, repeats_needed(attempt), *_SIZES})
    return {n: {share: pass_probability(n, share, attempt) for share in _BAD_SHARES} for n in sizes}


def _of_findings(findings: Sequence[Finding]) -> Iterator[str]:
    for finding in findings:
        if finding.blocks:
            yield f"{finding.stage or 'The study'} cannot pass: {finding.text}"
        elif finding.code not in NO_WARNING:
            yield f"{finding.stage}: {finding.text}" if finding.stage else finding.text


def _of_people(population: PlannedPopulation | None) -> Iterator[str]:
    if population is None:
        return
    ending = f"can be provisional at best; a pass takes {population.needed}."
    if population.by_label and (fewest := min(population.by_label.values())) < population.needed:
        yield f"A verdict over {fewest} held out by {population.axis} in the rarest class {ending}"
    elif population.counted < population.needed:
        yield f"A verdict over {population.counted} held out by {population.axis} {ending}"
    elif population.folds < population.needed:
        yield f"With protocol.folds={population.folds}, the verdict {ending}"
    for label, having in population.required_classes.items():
        if having < population.needed:
            yield f"Only {having} have the class {label}, so a requirement of each of them {ending}"


def _of_splits(plan: Plan, splits: Sequence[PlannedSplit]) -> Iterator[str]:
    declaration = plan.screening
    protocol = plan.outline.config.protocol
    for split in splits[1:]:
        if split.coverage < _THIN:
            yield f"{split.stage}: the windows cover only {split.coverage:.0%} of the held-out samples."
    if unknown := sorted({name for later in declaration.campaigns for name in later.unknown}):
        yield (
            f"Only later campaigns have the classes {listed(unknown)}. If they are renamed ones, see "
            "data.label_map."
        )
    attempt = ensemble_attempt(plan)
    if declaration.judged and protocol.repeats < repeats_needed(attempt):
        again = f" at attempt {attempt} on this held-out data" if attempt > 1 else ""
        yield (
            f"{protocol.repeats} repeats can be provisional at best; a pass takes "
            f"{repeats_needed(attempt)}{again}."
        )


def _cost(plan: Plan, configuration: Configuration, runs: int) -> str:
    if not runs:
        return "none"
    if timed := [run.figures["train_seconds"] for run in plan.search.runs()]:
        each = sum(timed) / len(timed)
        return f"about {duration(each * runs)} of device time, at the {each:.3g} s of a stored run"
    task = prepare_fold(plan.outline.dataset, configuration, plan.outline.design.stages[-1]).task
    each = trainer_for(configuration).seconds_per_epoch(task)
    if each is None:
        return "known once the first runs are stored"
    return (
        f"about {duration(each * runs)} of one core for each epoch that the runs last, and they last up to "
        f"{configuration.train.max_epochs} (the first configuration, timed here in plain PyTorch)"
    )
