"""Writes down a study's folds, rules and ensembles before it trains. Every fold passes the guards here."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...analysis import REPEAT, Finding
from ...analysis.stats import repeats_needed
from ...analysis.store import Declaration, DeclaredFold, Ensemble, Snapshot, describe_groups
from ...analysis.store import format as fmt
from ...analysis.verdict import History
from ...trainers.data.checks import fold_concerns, refuse_excerpts
from ...trainers.data.signals import Samples
from ...trainers.data.splits import Fold, groups_in
from ..config import StudyConfig
from ..tracking import Writer
from ..work import run_key, salted_seed


def guard_folds(config: StudyConfig, samples: Samples, folds: Sequence[Fold]) -> list[tuple[Finding, ...]]:
    """Refuses a copy across any fold's sides, and gives each fold's findings."""
    refuse_excerpts(samples, folds)
    of_rows = rows_are_windows(config)
    return [
        tuple(
            Finding(*one, fold.name)
            for one in fold_concerns(samples, fold, of_rows, bool(config.data.row_rate))
        )
        for fold in folds
    ]


def rows_are_windows(config: StudyConfig) -> bool:
    """Whether some configuration takes each row as a window, as in a table of features."""
    lengths, own = config.space.get("window.length"), config.values.get("window.length") == 1
    # Where a conditional dimension does not apply, the config's own length does.
    return lengths.holds(1) or (own and bool(lengths.when)) if lengths else own


def declare_folds(
    config: StudyConfig, samples: Samples, folds: Sequence[Fold], guarded: bool = True
) -> Iterator[DeclaredFold]:
    """Of folds that hold out groups, without a rule yet. One that lies within a guarded fold needs no
    guard."""
    for fold, findings in zip(
        folds, guard_folds(config, samples, folds) if guarded else [()] * len(folds), strict=True
    ):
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
            findings=findings,
            continuous=fold.continuous,
        )


def declare(writer: Writer, declaration: Declaration) -> int:
    """Stores the declaration, unless it equals the latest, and gives its number."""
    lines = [f"{stage.name}: {describe_groups(stage.held_out)}" for stage in declaration.structural]
    lines += [
        f"candidate: {declaration.candidate_name or 'not chosen yet'}",
        f"repeats: {declaration.repeats}",
    ]
    return writer.add_document(fmt.DECLARATION, declaration, "study declaration", fmt.as_text(lines))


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
        seen = any(key in snapshot.ever.trainings for key in before.run_keys) if snapshot else False
        if n == size or n < size == finished:
            return before
        if n > size and (size < repeats_needed(before.tries + declaration.earlier_attempts) or not seen):
            return replace(_drawn(declaration, stage, before.attempt, before.seeds), tries=before.tries)
    attempt = 1 if before is None else before.attempt + 1
    taken = {run.run_key for run in snapshot.ever.stored} if snapshot else set()
    while taken & set((fresh := _drawn(declaration, stage, attempt, ())).run_keys):
        attempt += 1  # its declaration was purged, and with it the seeds
    tries = (
        History(snapshot, declaration).tries(stage, fresh.run_keys[0]) if snapshot and fresh.run_keys else 1
    )
    return replace(fresh, tries=tries)


def with_members(
    declaration: Declaration, folds: Sequence[DeclaredFold], role: str, repeats: int
) -> tuple[DeclaredFold, ...]:
    """Their keys and seeds follow from the candidate and the fold, so no second try can draw better ones."""
    found = []
    for fold in folds:
        keys = tuple(
            run_key(declaration.candidate or "", declaration.data, fold.split, role, i, None)
            for i in range(repeats)
        )
        seeds = tuple(salted_seed(declaration.salt, key) for key in keys)
        found.append(replace(fold, ensemble=Ensemble(run_keys=keys, seeds=seeds)))
    return tuple(found)


def _drawn(
    declaration: Declaration, stage: DeclaredFold, attempt: int, seeds: tuple[int | None, ...]
) -> Ensemble:
    assert declaration.candidate is not None
    members = range(declaration.repeats)
    keys = tuple(
        run_key(declaration.candidate, declaration.data, stage.split, REPEAT, i, attempt) for i in members
    )
    drawn = tuple(secrets.randbits(63) for _ in members[len(seeds) :])
    return Ensemble(attempt=attempt, run_keys=keys, seeds=seeds + drawn)
