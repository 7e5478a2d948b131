"""Declares the candidate's ensembles: the run key and the seed of each member."""

import secrets
from collections.abc import Sequence
from dataclasses import replace

from ...analysis import LEARNING, REPEAT, ROTATION, Finding
from ...analysis.stats import repeats_needed
from ...analysis.store import Declaration, DeclaredFold, Ensemble, Snapshot
from ...analysis.verdict import History, ensemble_tries
from ..work import run_key, salted_seed


def with_ensembles(declaration: Declaration, snapshot: Snapshot, rotate_repeats: int) -> Declaration:
    """The declaration, with the members of every fold on which its candidate is repeated."""
    ensembles = {stage.name: declare_ensemble(snapshot, declaration, stage) for stage in declaration.judged}
    ensembles = {name: ensemble for name, ensemble in ensembles.items() if ensemble.run_keys}
    asked = declaration.repeats
    notes = [
        Finding(
            "note", f"{name} keeps its {len(kept.run_keys)} finished repeats, although {asked} are asked for."
        )
        for name, kept in ensembles.items()
        if len(kept.run_keys) > asked
    ]
    population = declaration.population and replace(
        declaration.population,
        folds=with_members(declaration, declaration.population.folds, ROTATION, rotate_repeats),
        thinned=with_members(declaration, declaration.population.thinned, LEARNING, rotate_repeats),
    )
    return replace(
        declaration,
        stages=tuple(replace(stage, ensemble=ensembles.get(stage.name)) for stage in declaration.stages),
        rotations=with_members(declaration, declaration.rotations, ROTATION, rotate_repeats),
        population=population,
        findings=(*declaration.findings, *notes),
    )


def declare_ensemble(snapshot: Snapshot, declaration: Declaration, stage: DeclaredFold) -> Ensemble:
    """The candidate's ensemble in this stage.

    Raising n tops up one that could not have passed, and otherwise starts a fresh one: topping up until it
    passes would raise false passes from 5% to 15%. Lowering n keeps a finished ensemble whole, and
    replaces an unfinished one.
    """
    before = _latest_ensemble(snapshot, declaration, stage)
    if before is None:
        return _fresh(snapshot, declaration, stage, 1)
    asked = declaration.repeats
    size = len(before.run_keys)
    finished = all(key in snapshot.trainings for key in before.run_keys)
    if asked == size or (asked < size and finished):
        return before
    seen = any(key in snapshot.ever.trainings for key in before.run_keys)
    could_pass = size >= repeats_needed(before.tries + declaration.earlier_attempts)
    if asked > size and not (seen and could_pass):
        return replace(_drawn(declaration, stage, before.attempt, before.seeds), tries=before.tries)
    return _fresh(snapshot, declaration, stage, before.attempt + 1)


def _latest_ensemble(snapshot: Snapshot, declaration: Declaration, stage: DeclaredFold) -> Ensemble | None:
    for old in reversed(snapshot.declarations.values()):
        if (old.candidate, old.data) == (declaration.candidate, declaration.data):
            for fold in old.stages:
                if fold.split == stage.split and fold.ensemble:
                    return fold.ensemble
    return None


def _fresh(snapshot: Snapshot, declaration: Declaration, stage: DeclaredFold, attempt: int) -> Ensemble:
    taken = {run.run_key for run in snapshot.ever.stored}
    fresh = _drawn(declaration, stage, attempt, ())
    while taken.intersection(fresh.run_keys):  # its declaration was purged, and with it the seeds
        fresh = _drawn(declaration, stage, fresh.attempt + 1, ())
    looks = History(snapshot, declaration).looks
    return replace(fresh, tries=ensemble_tries(looks, declaration.candidate, stage.held_out))


def with_members(
    declaration: Declaration, folds: Sequence[DeclaredFold], role: str, repeats: int
) -> tuple[DeclaredFold, ...]:
    """Their keys and seeds follow from the candidate and the fold, so no second try can draw better ones."""
    candidate = declaration.candidate or ""
    declared = []
    for fold in folds:
        keys = tuple(
            run_key(candidate, declaration.data, fold.split, role, index, None) for index in range(repeats)
        )
        seeds = tuple(salted_seed(declaration.salt, key) for key in keys)
        declared.append(replace(fold, ensemble=Ensemble(run_keys=keys, seeds=seeds)))
    return tuple(declared)


def _drawn(
    declaration: Declaration, stage: DeclaredFold, attempt: int, seeds: tuple[int | None, ...]
) -> Ensemble:
    """Its first members keep these `seeds`, and the others get new ones."""
    candidate = declaration.candidate or ""
    members = range(declaration.repeats)
    keys = tuple(
        run_key(candidate, declaration.data, stage.split, REPEAT, index, attempt) for index in members
    )
    drawn = tuple(secrets.randbits(63) for _ in members[len(seeds) :])
    return Ensemble(attempt=attempt, run_keys=keys, seeds=seeds + drawn)
