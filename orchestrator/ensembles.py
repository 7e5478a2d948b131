"""Which members an ensemble has. No choice of n may pick the lucky part of what was already seen."""

import secrets
from collections.abc import Mapping

from ..analysis.risk import GUARDED, certain_failures
from ..analysis.rule import Rule
from ..analysis.store.declaration import Declaration, DeclaredStage, Ensemble
from ..analysis.store.snapshot import Snapshot
from .identity import run_key

REPEAT = "repeat"


def declare_ensemble(snapshot: Snapshot | None, declaration: Declaration, stage: DeclaredStage) -> Ensemble:
    """The candidate's ensemble in this stage.

    Raising n tops up one that could not have passed, and otherwise starts a fresh one: topping up until it
    passes would raise false passes from 5% to 15%. Lowering n keeps a finished ensemble whole, and
    replaces an unfinished one.
    """
    n, stored = declaration.repeats, snapshot.trainings if snapshot else {}
    before = _latest(snapshot, declaration, stage)
    if before is not None:
        size, finished = len(before.run_keys), sum(key in stored for key in before.run_keys)
        if n == size or n < size == finished:
            return before
        if n > size and (size < GUARDED or not finished):
            return _with_members(declaration, stage, before.attempt, before.seeds)
    attempt = 1 if before is None else before.attempt + 1
    taken = {run.tags.get("run_key") for run in snapshot.stored} if snapshot else set()
    while taken & set((fresh := _with_members(declaration, stage, attempt, ())).run_keys):
        attempt += 1  # its declaration was purged, and with it the seeds
    return fresh


def certain_to_fail(ensemble: Ensemble, rule: Rule, scores: Mapping[str, float]) -> bool:
    """Members count in index order, never in order of finishing, since collapsed runs finish first."""
    low = 0
    for key in ensemble.run_keys:
        if key not in scores:
            break
        low += scores[key] <= rule.threshold
    return len(ensemble.run_keys) >= GUARDED and low >= certain_failures(len(ensemble.run_keys))


def _latest(snapshot: Snapshot | None, declaration: Declaration, stage: DeclaredStage) -> Ensemble | None:
    for old in reversed(snapshot.declarations.values() if snapshot else ()):
        same = (old.candidate, old.data) == (declaration.candidate, declaration.data)
        if (
            same
            and (before := old.stage(stage.name))
            and before.split == stage.split
            and old.ensemble(stage.name)
        ):
            return old.ensemble(stage.name)
    return None


def _with_members(
    declaration: Declaration, stage: DeclaredStage, attempt: int, seeds: tuple[int | None, ...]
) -> Ensemble:
    assert declaration.candidate is not None
    members = range(declaration.repeats)
    keys = tuple(
        run_key(declaration.candidate, declaration.data, stage.split, REPEAT, i, attempt) for i in members
    )
    drawn = tuple(secrets.randbits(63) for _ in members[len(seeds) :])
    return Ensemble(stage=stage.name, attempt=attempt, run_keys=keys, seeds=seeds + drawn)
