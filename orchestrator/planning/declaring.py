"""Writes down a study's folds, rules and ensembles before it trains. Every fold passes the guards here."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile

import numpy as np

from ...analysis import REPEAT, ROTATION, AnalysisError
from ...analysis.stats import GUARDED, Requirement, Rule, apply_rule, decision_rule
from ...analysis.store import Declaration, DeclaredFold, Ensemble, Finding, Snapshot, describe_groups
from ...analysis.store import format as fmt
from ...trainers.data.checks import fold_concerns, refuse_excerpts
from ...trainers.data.signals import Samples
from ...trainers.data.splits import Fold, groups_in
from ..config import ProtocolSpec, StudyConfig
from ..errors import ConfigError
from ..tracking import Writer
from ..work import run_key, salted_seed


def guard_folds(config: StudyConfig, samples: Samples, folds: Sequence[Fold]) -> list[tuple[Finding, ...]]:
    """Refuses a copy across any fold's sides, and gives each fold's findings."""
    refuse_excerpts(samples, folds)
    lengths, of_rows = config.space.get("window.length"), config.values.get("window.length") == 1
    if lengths:  # where a conditional dimension does not apply, the config's own length does
        of_rows = lengths.holds(1) or (of_rows and bool(lengths.when))
    return [
        tuple(
            Finding(*one, fold.name)
            for one in fold_concerns(samples, fold, of_rows, bool(config.data.row_rate))
        )
        for fold in folds
    ]


def declare_folds(
    config: StudyConfig, samples: Samples, folds: Sequence[Fold], judged: bool = True
) -> Iterator[DeclaredFold]:
    """Of folds that hold out groups, with their rules and findings. Only `judged` ones must have a rule."""
    for fold, findings in zip(folds, guard_folds(config, samples, folds), strict=True):
        try:
            rule = rule_for(config.protocol, fold.present, fold.trained)
        except AnalysisError as error:
            if judged:
                raise ConfigError(f"The protocol's threshold does not suit {fold.name}: {error}") from error
            rule = None
        trained_on = groups_in(samples, fold.training, fold.held_out)
        yield DeclaredFold(
            name=fold.name,
            split=fold.split,
            held_out=groups_in(samples, fold.scored, fold.held_out),
            selection=fold.selection,
            seen={axis: (*groups, *fold.selection.get(axis, ())) for axis, groups in trained_on.items()},
            trained=fold.trained,
            present=fold.present,
            unknown=tuple(name for name in samples.inventory(fold.scored) if name not in fold.trained),
            recordings=int(np.sum(fold.scored)),
            rule=rule,
            findings=findings,
        )


def rule_for(protocol: ProtocolSpec, present: Sequence[str], trained: Sequence[str]) -> Rule:
    limits = {"k": protocol.k, "floor": protocol.floor, "recall_floor": protocol.recall_floor}
    if protocol.measure == "precision_present":
        return decision_rule(len(present), trained=len(trained), **limits)
    # Missed and false records both lower F1, so it needs neither the recall guard nor that of oops.
    return Rule(
        decision_rule(len(present)).classes, 0.0, (Requirement(protocol.measure, protocol.floor or 0.0),)
    )


def declare(writer: Writer, declaration: Declaration) -> int:
    """Stores the declaration, unless it equals the latest, and gives its number."""
    lines = [f"{stage.name}: {describe_groups(stage.held_out)}" for stage in declaration.structural]
    lines += [f"candidate: {declaration.candidate or 'not chosen yet'}", f"repeats: {declaration.repeats}"]
    # Indented, it is a code block to the UI's Markdown, so the users' names stay text.
    description = "\n".join("    " + " ".join(line.splitlines()) for line in lines)
    return writer.add_document(fmt.DECLARATION, declaration, "study declaration", description)


def declare_ensemble(snapshot: Snapshot | None, declaration: Declaration, stage: DeclaredFold) -> Ensemble:
    """The candidate's ensemble in this stage.

    Raising n tops up one that could not have passed, and otherwise starts a fresh one: topping up until it
    passes would raise false passes from 5% to 15%. Lowering n keeps a finished ensemble whole, and
    replaces an unfinished one.
    """
    n, stored = declaration.repeats, snapshot.trainings if snapshot else {}
    before = next(
        (
            fold.ensemble
            for old in reversed(snapshot.declarations.values() if snapshot else ())
            if (old.candidate, old.data) == (declaration.candidate, declaration.data)
            for fold in old.stages
            if fold.split == stage.split and fold.ensemble
        ),
        None,
    )
    if before is not None:
        size, finished = len(before.run_keys), sum(key in stored for key in before.run_keys)
        if n == size or n < size == finished:
            return before
        if n > size and (size < GUARDED or not finished):
            return _with_members(declaration, stage, before.attempt, before.seeds)
    attempt = 1 if before is None else before.attempt + 1
    taken = {run.run_key for run in snapshot.stored} if snapshot else set()
    while taken & set((fresh := _with_members(declaration, stage, attempt, ())).run_keys):
        attempt += 1  # its declaration was purged, and with it the seeds
    return fresh


def rotated_ensemble(declaration: Declaration, fold: DeclaredFold, repeats: int) -> Ensemble:
    """Its keys and seeds follow from the candidate and the fold, so no second try can draw better ones."""
    assert declaration.candidate is not None
    keys = tuple(
        run_key(declaration.candidate, declaration.data, fold.split, ROTATION, i, None)
        for i in range(repeats)
    )
    return Ensemble(run_keys=keys, seeds=tuple(salted_seed(declaration.salt, key) for key in keys))


def certain_to_fail(fold: DeclaredFold, measured: Mapping[str, Mapping[str, float]]) -> bool:
    """By the measures of each run key. Members count in index order, since collapsed runs finish first."""
    assert fold.rule is not None and fold.ensemble is not None
    keys, rule = fold.ensemble.run_keys, fold.rule
    first = [measured[key] for key in takewhile(measured.__contains__, keys)]
    values = {one.measure: [run.get(one.measure, 0.0) for run in first] for one in rule.requirements}
    return GUARDED <= len(keys) > len(first) and apply_rule(rule, values, len(keys)).status == "fail"


def _with_members(
    declaration: Declaration, stage: DeclaredFold, attempt: int, seeds: tuple[int | None, ...]
) -> Ensemble:
    assert declaration.candidate is not None
    members = range(declaration.repeats)
    keys = tuple(
        run_key(declaration.candidate, declaration.data, stage.split, REPEAT, i, attempt) for i in members
    )
    drawn = tuple(secrets.randbits(63) for _ in members[len(seeds) :])
    return Ensemble(attempt=attempt, run_keys=keys, seeds=seeds + drawn)
