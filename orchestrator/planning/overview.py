"""What `trueshift plan` shows: what was read, how it is split, and what is left to do."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

from ...analysis import Finding, duration
from ...analysis.stats import GUARDED, Rule, pass_probability, people_needed, repeats_needed
from ...analysis.store import Scoring, Snapshot, settled
from ...analysis.verdict import History, judge, missing_evidence, perfect, pooled_checks, sampling_error
from ...trainers import Configuration, listed
from ...trainers.data import naturally
from ...trainers.data.signals import prepare
from ...trainers.data.splits import CAMPAIGN, Groups
from ...trainers.recipes import trainer_for
from ..cluster import local_resources
from ..config import StudyConfig
from ..tracking import existing_study
from ..work import Scorer, load_table, prepare_fold
from .outline import Outline
from .plan import Plan
from .scorings import targets

_SIZES = (GUARDED, 93, 124, 299)  # the least n at which 0, 1, 2 and 8 low members are borne
_BAD_SHARES = (0.005, 0.01, 0.02, 0.05)
_THIN = 0.5
_NO_WARNING = ("note", "simulated", "selection", "history")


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
class PlannedPopulation:
    """`needed` people can pass if all clear the rule, and `recommended` if one does not: of each class,
    where each person has one."""

    axis: str
    counted: int
    not_counted: tuple[str, ...]
    by_label: Mapping[str, int]
    share: float
    attempt: int
    needed: int
    recommended: int
    runs: int
    replaces: str | None  # the stage that gets no ensemble of its own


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
    table = load_table(config)
    study = existing_study(config.study, config.tracking.uri, config.tracking.experiment)
    outline = Outline.of(config, table, study)
    plan = Plan.of(outline, study)
    plan.check()
    if config.cluster.name in ("local", "debug"):
        local_resources(config.cluster)
    dataset = outline.dataset
    design, declaration, first = outline.design, plan.declaration, plan.samples_of_search()[0]
    counts, sequences = Counter(table.counts), 0
    for one in chain([dataset.sequences(first)], (prepare(later, first) for later in dataset.later.values())):
        counts, sequences = counts + Counter(one.counts), sequences + len(one)
    splits, findings, population = list(_splits(plan, first)), _findings(plan, first), _population(plan)
    screening, repeats = plan.screening_runs(), plan.repeat_runs()
    attempt = _attempt(plan)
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
        selection=declaration.chosen_on,
        not_run={**design.not_run, **(not_run if dataset.later else {"cross_time": "no later campaign"})},
        findings=findings,
        population=population,
        warnings=(
            *(_shown(one) for one in findings if one.code not in _NO_WARNING),
            *_warnings(plan, splits, population),
        ),
        notes=(*table.notes, *design.notes),
        pass_chances={
            n: {share: pass_probability(n, share, attempt) for share in _BAD_SHARES}
            for n in sorted({config.protocol.repeats, repeats_needed(attempt), *_SIZES})
            if declaration.judged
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
        coverage = sides.scored["heldout"].reach.coverage
        yield PlannedSplit(
            stage.name, declared.held_out, windows, *overlaps, coverage, len(stage.present), threshold
        )


def _findings(plan: Plan, first: Configuration) -> tuple[Finding, ...]:
    """Those of the verdict as it would stand now, and what even perfect answers would lack."""
    declaration, dataset = plan.foreseen, plan.outline.dataset
    candidate = plan.search.configurations.get(declaration.candidate or "", first)
    if declaration.candidate is None:
        tried = {dataset.config_hash(one): one for one in plan.samples_of_search()}
        models = {repr(one.model): one for one in tried.values()}
        stopping = [one.train.stop_on for one in tried.values() if trainer_for(one).stops_on == "heldout"]
        declaration = replace(
            declaration,
            configurations=tuple(tried),
            candidate_values={"train.stop_on": stopping[0]} if stopping else {},
            findings=(
                *declaration.findings,
                *(found for one in islice(models.values(), 10) for found in plan.of_model(one)),
            ),
        )
    verdict = judge(plan.snapshot or Snapshot(None), declaration)
    found = [one for one in verdict.findings if one.code not in ("scope", "members", "unscored")]
    together: defaultdict[str, list[tuple[Scoring, Rule]]] = defaultdict(list)
    for target in targets(declaration, dataset.samples, dataset.later):
        alone = target.fold not in declaration.stages  # one person of a population
        if (rule := target.part.rule) is None or not (alone or target.fold in declaration.judged):
            continue
        examples = dataset.examples(candidate, target.samples)
        data = target.test_set(examples, all_windows=True)
        right = Scorer(examples, data, target.key, target.groups).perfect()
        parts = (
            verdict.populations
            if alone
            else [one for one in verdict.stages if one.trained_under == target.fold.name]
        )
        title = next(one.title for one in parts if one.campaign == (target.later and target.later.campaign))
        found += settled(missing_evidence(right, target.groups, rule), declaration.accepted, title)
        together[title] += [(right, rule)] * (not target.fold.decodes)
    for title, own in together.items():
        rules = [rule for _, rule in own]
        checks = pooled_checks(rules, [perfect(rule) for rule in rules])
        found += settled(sampling_error([right for right, _ in own], checks), declaration.accepted, title)
    return tuple(sorted(dict.fromkeys(found), key=lambda one: not one.blocks))


def _shown(finding: Finding) -> str:
    where = f"{finding.stage or 'The study'} cannot pass" if finding.blocks else finding.stage
    return f"{where}: {finding.text}" if where else finding.text


def _population(plan: Plan) -> PlannedPopulation | None:
    declaration = plan.foreseen
    if (population := declaration.population) is None:
        return None
    attempt = History(plan.snapshot or Snapshot(None), declaration).attempt
    labels = Counter(
        label for fold in population.folds for label in (*fold.present, *fold.unknown) if population.by_label
    )
    needed = (people_needed(population.share, attempt, misses) for misses in (0, 1))
    runs = (len(population.folds) + len(population.thinned)) * plan.outline.config.protocol.rotate_repeats
    return PlannedPopulation(
        population.axis,
        len(population.folds),
        population.choosers,
        dict(labels),
        population.share,
        attempt,
        next(needed),
        next(needed),
        runs,
        next((one.name for one in declaration.structural if one not in declaration.judged), None),
    )


def _attempt(plan: Plan) -> int:
    """The highest of the ensembles', which sets how many repeats a pass takes."""
    snapshot, declaration = plan.snapshot or Snapshot(None), plan.foreseen
    tries = max((stage.ensemble.tries for stage in declaration.judged if stage.ensemble), default=1)
    return tries + max(old.earlier_attempts for old in (*snapshot.declarations.values(), declaration))


def _warnings(plan: Plan, splits: list[PlannedSplit], population: PlannedPopulation | None) -> Iterator[str]:
    if (
        population
        and (fewest := min(population.by_label.values(), default=population.counted)) < population.needed
    ):
        yield (
            f"A verdict over {fewest} held out by "
            f"{population.axis}{' in the rarest class' * bool(population.by_label)} "
            f"can be provisional at best; a pass takes {population.needed}."
        )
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
    if plan.declaration.judged and protocol.repeats < (needed := repeats_needed(attempt := _attempt(plan))):
        again = f" at attempt {attempt} on this held-out data" * (attempt > 1)
        yield f"{protocol.repeats} repeats can be provisional at best; a pass takes {needed}{again}."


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
