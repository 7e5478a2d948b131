"""The findings that can be known before any training, and what a pass will take."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from ...analysis import Finding
from ...analysis.stats import Check, assess_population, assess_scores, people_needed
from ...analysis.store import Declaration, gravest_first, settled
from ...analysis.verdict import (
    Claim,
    History,
    PeopleClaim,
    claims_of,
    judge,
    missing_evidence,
    sampling_error,
)
from ...trainers import Configuration
from ...trainers.recipes import trainer_for
from ..work import Scorer
from .plan import Plan
from .scorings import Target, targets, with_examples

_MOST_MODELS_TRIED = 10
# They speak of trainings, and a plan is about those to come.
_OF_RESULTS = ("scope", "members", "unscored", "uncontrolled")


@dataclass(frozen=True)
class PlannedPopulation:
    """`needed` people can pass if all clear the rule, and `recommended` if one does not: of each class,
    where most people have one."""

    axis: str
    counted: int
    folds: int
    not_counted: tuple[str, ...]
    developed_on: tuple[str, ...]  # those of them who are set aside for development
    by_label: Mapping[str, int]
    required_classes: Mapping[str, int]  # how many have each class that a requirement names
    share: float
    attempt: int
    needed: int
    recommended: int
    at_best: float  # the share that is shown if all clear the rule
    gives_next_person: bool
    runs: int
    replaces: str | None  # the stage that gets no ensemble of its own


def foreseen_findings(plan: Plan, first: Configuration) -> tuple[Finding, ...]:
    """Those of the verdict as it would stand now, and what even perfect answers would lack.

    Until a search has its candidate, its `first` configuration stands for that.
    """
    dataset = plan.outline.dataset
    declaration = plan.foreseen
    candidate = plan.search.configurations.get(declaration.candidate or "", first)
    if declaration.candidate is None:
        at_hand = targets(declaration, dataset.samples, dataset.later)
        declaration = _with_search(
            plan, with_examples(declaration, at_hand, partial(dataset.examples, first))
        )
    findings = [one for one in judge(plan.snapshot, declaration).findings if one.code not in _OF_RESULTS]
    by_key = {
        (one.fold.split, one.data.key): one for one in targets(declaration, dataset.samples, dataset.later)
    }
    for claim in claims_of(declaration):
        findings += settled(_lacking(plan, claim, candidate, by_key), declaration.accepted, claim.title)
    return gravest_first(dict.fromkeys(findings))


def _with_search(plan: Plan, declaration: Declaration) -> Declaration:
    """With all that is known against any configuration that may become the candidate."""
    tried = {plan.outline.dataset.config_hash(one): one for one in plan.samples_of_search()}
    models = {repr((one.model, one.trained_codes, one.features.code)): one for one in tried.values()}
    of_models = [
        finding for one in islice(models.values(), _MOST_MODELS_TRIED) for finding in plan.of_model(one)
    ]
    peeks = any(trainer_for(configuration).stops_on == "heldout" for configuration in tried.values())
    return replace(
        declaration,
        configurations=tuple(tried),
        candidate_values={"train.stop_on": "heldout"} if peeks else {},
        findings=(*declaration.findings, *of_models),
    )


def _lacking(
    plan: Plan, claim: Claim, candidate: Configuration, by_key: Mapping[tuple[str, str], Target]
) -> Iterator[Finding]:
    sample = []
    for cell in claim.test_sets:
        if target := by_key.get((cell.fold.split, cell.data.key)):
            examples = plan.outline.dataset.examples(candidate, target.samples)
            scorer = Scorer(examples, target.test_set(examples, all_windows=True), target.name, cell.groups)
            sample.append((cell, scorer.perfect()))
    yield from missing_evidence(claim, sample)
    checks = [Check(wanted, 0.0 if wanted.ceiling else 1.0) for wanted in claim.usual_requirements]
    yield from sampling_error([scoring for cell, scoring in sample if not cell.fold.decodes], checks)


def planned_population(plan: Plan) -> PlannedPopulation | None:
    """What the verdict over people will take, if the study has one."""
    declaration = plan.foreseen
    claims = History(plan.snapshot, declaration).claims
    claim = next((claim for claim in claims if isinstance(claim, PeopleClaim)), None)
    if claim is None or declaration.population is None:
        return None
    folds = len(declaration.population.folds)
    required = dict.fromkeys(
        wanted.label for wanted in claim.requirements if wanted.label and not wanted.ceiling
    )
    having = Counter(label for cell in claim.cells for label in cell.classes)
    all_clear = [1.0] * max(1, claim.fewest_folds)
    return PlannedPopulation(
        axis=claim.axis,
        counted=len(claim.people),
        folds=folds,
        not_counted=claim.choosers,
        developed_on=declaration.developed_on.get(claim.axis, ()),
        by_label=dict(having) if claim.by_class else {},
        required_classes={label: having[label] for label in required},
        share=claim.share,
        attempt=claim.attempt,
        needed=people_needed(claim.share, claim.attempt),
        recommended=people_needed(claim.share, claim.attempt, misses=1),
        at_best=assess_population(all_clear, claim.share, claim.attempt).bound,
        gives_next_person=assess_scores([[1.0]] * len(all_clear), claim.share).next_person is not None,
        runs=(folds + len(declaration.population.thinned)) * plan.outline.config.protocol.rotate_repeats,
        replaces=claim.stage if declaration.stage(claim.stage) else None,
    )


def ensemble_attempt(plan: Plan) -> int:
    """The highest of the stages' ensembles, which sets how many repeats a pass takes."""
    declaration = plan.foreseen
    tries = max((stage.ensemble.tries for stage in declaration.judged if stage.ensemble), default=1)
    return tries + max(old.earlier_attempts for old in (*plan.snapshot.declarations.values(), declaration))
