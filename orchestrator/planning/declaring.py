"""Writes down a study's folds before it trains. Every fold passes the guards here."""

from collections.abc import Iterable, Iterator, Sequence

from ...analysis import Finding
from ...analysis.store import Counts, Declaration, DeclaredFold, describe_groups
from ...analysis.store import format as fmt
from ...trainers import BoolArray
from ...trainers.data import Concern
from ...trainers.data.checks import fold_concerns, refuse_excerpts, usable_by_hash
from ...trainers.data.signals import BLOCK, Samples
from ...trainers.data.splits import Fold, groups_in
from ..config import StudyConfig
from ..tracking import Writer


def as_findings(concerns: Iterable[Concern], stage: str | None = None) -> tuple[Finding, ...]:
    """What the checks of the data saw, as the verdict takes it."""
    return tuple(Finding(concern.code, concern.text, stage, case=concern.case) for concern in concerns)


def guard_folds(config: StudyConfig, samples: Samples, folds: Sequence[Fold]) -> list[tuple[Finding, ...]]:
    """Refuses a copy across any fold's sides, and gives each fold's findings."""
    refuse_excerpts(samples, folds)
    of_rows = rows_are_windows(config)
    return [
        as_findings(fold_concerns(samples, fold, of_rows, bool(config.data.row_rate)), fold.name)
        for fold in folds
    ]


def rows_are_windows(config: StudyConfig) -> bool:
    """Whether some configuration takes each row as a window, as in a table of features."""
    by_default = config.values.get("window.length") == 1
    searched = config.space.get("window.length")
    if searched is None:
        return by_default
    # Where a conditional dimension does not apply, the config's own length does.
    return searched.holds(1) or (by_default and bool(searched.when))


def declare_folds(
    config: StudyConfig, samples: Samples, folds: Sequence[Fold], guarded: bool = True
) -> Iterator[DeclaredFold]:
    """Of folds that hold out groups, without a rule yet. One within a guarded fold needs no guard."""
    of_each = guard_folds(config, samples, folds) if guarded else [()] * len(folds)
    for fold, findings in zip(folds, of_each, strict=True):
        trained_on = groups_in(samples, fold.training, fold.held_out)
        labelled = samples.labelled(fold.scored)
        yield DeclaredFold(
            name=fold.name,
            split=fold.split,
            held_out=groups_in(samples, fold.scored, fold.held_out),
            selection=fold.selection,
            seen={axis: (*groups, *fold.selection.get(axis, ())) for axis, groups in trained_on.items()},
            trained=fold.trained,
            present=fold.present,
            unknown=tuple(name for name in labelled if name not in fold.trained),
            recordings=int(fold.scored.sum()),
            labelled=labelled,
            usable=usable_samples(samples, fold.scored),
            findings=findings,
            continuous=fold.continuous,
        )


def usable_samples(samples: Samples, recordings: BoolArray) -> Counts:
    """By the hash of each of these [recordings]. A block is only a part of one, and has none."""
    if BLOCK in samples.recordings:
        return {}
    return usable_by_hash(samples, recordings)


def declare(writer: Writer, declaration: Declaration) -> int:
    """Stores the declaration, unless it equals the latest, and gives its number."""
    lines = [f"{stage.name}: {describe_groups(stage.held_out)}" for stage in declaration.structural]
    lines.append(f"candidate: {declaration.candidate_name or 'not chosen yet'}")
    lines.append(f"repeats: {declaration.repeats}")
    return writer.add_document(fmt.DECLARATION, declaration, "study declaration", fmt.as_text(lines))
