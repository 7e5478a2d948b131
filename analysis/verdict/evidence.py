"""Evidence that a claim lacks: groups, classes and events without a score, and too few examples."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np

from ...common.spellings import one_extends_other
from ..errors import StoreError
from ..measures import ERRORS, RANKING
from ..stats import Check, Requirement, error_bound, rate_bound, sampling_bound
from ..store import FALSE_ALARMS, MAJORITY, Finding, Scoring, Snapshot, describe_groups, figure_for
from ..store import format as fmt
from ..tables import HELDOUT, SELECTION, score_text
from .cells import Cell, Members
from .claim import Claim, ClaimVerdict
from .events import unscored_events

Sample = Sequence[tuple[Cell, Scoring]]  # one training's scoring of each of a claim's test sets

_LEAST_REACHED = 0.5  # of a held-out group's labelled samples, and of a class's events
_NO_GROUP = ("recording", "block")  # a short recording without a window is common, and names nobody
_STARTS_COMPARED = 8
_REMEDY = "Look for missing values, missing labels and sequences shorter than a window; `plan` counts them."


def first_scorings(claim: Claim, snapshot: Snapshot, all_windows: bool = False) -> Sample:
    """The first member's, of each test set that has one. With `all_windows`, on those where it is scored."""
    sample = []
    for cell in claim.test_sets:
        members = Members.of(snapshot, cell)
        if all_windows and members.runs and members.runs[0].has(fmt.all_windows(cell.key)):
            members = members.on(fmt.all_windows(cell.key))
        with suppress(StoreError):  # `unconfirmed` names a damaged file
            sample += [(cell, members.scoring(run)) for run in members.runs[:1]]
    return sample


def missing_evidence(claim: Claim, sample: Sample, verdict: ClaimVerdict | None = None) -> Iterator[Finding]:
    """Groups, classes and events that the verdict would name, although their data were not scored."""
    for cell, scoring in sample:
        yield from _unscored_groups(cell, scoring)
        yield from _misnamed_classes(scoring)
    if sample and len(sample) == len(claim.test_sets):
        yield from _unscored_classes(claim, [scoring for _, scoring in sample])
        yield from unscored_events(claim, sample, verdict)
        yield from _without_windows([scoring for _, scoring in sample])


def _unscored_groups(cell: Cell, scoring: Scoring) -> Iterator[Finding]:
    about = scoring.about
    labelled_windows = scoring.arrays["recording"][scoring.arrays["truth"] >= 0]
    windows = np.bincount(labelled_windows, minlength=len(about.recordings.get("recording", ())))
    groups = {
        f"{axis} {group}": np.array(about.recordings[axis]) == group
        for axis, names in cell.groups.items()
        if axis in about.recordings and axis not in _NO_GROUP
        for group in names
    }
    labelled, reached = np.array(about.labelled), np.array(about.reached)
    for name, recordings in (groups or {"the scored data": windows >= 0}).items():
        if groups and not windows[recordings].any():
            text = f"No window of {name} is scored, so nothing is known of them. {_REMEDY}"
            yield Finding("unscored_group", text, case=name)
        elif about.labelled:
            share = float(labelled[recordings] @ reached[recordings]) / max(1, labelled[recordings].sum())
            if share < _LEAST_REACHED:
                text = f"Windows reach only {share:.0%} of the labelled samples of {name}. {_REMEDY}"
                yield Finding("low_coverage", text, case=name)


def _misnamed_classes(scoring: Scoring) -> Iterator[Finding]:
    """No recall counts the examples of an untrained class, such as `run_2` beside `run`."""
    for unknown, trained in product(scoring.about.unknown, scoring.about.present):
        if one_extends_other(unknown, trained):
            yield Finding(
                "label_spellings",
                f'The scored class "{unknown}" was never trained, and no recall counts it. If it means '
                f'"{trained}", merge the names in data.label_map.',
                case=unknown,
            )


def _unscored_classes(claim: Claim, scorings: Sequence[Scoring]) -> Iterator[Finding]:
    """Those who lack a required class neither clear nor block, as long as somebody has it."""
    for wanted in claim.requirements:
        if wanted.label is None or wanted.group:
            continue
        # A ranking is defined where recall is, and `plan` has no probabilities to rank.
        like = replace(wanted, measure="recall") if wanted.measure in RANKING else wanted
        if all(figure_for(like, [scoring]) is None for scoring in scorings):
            lacks = "times" if wanted.measure == FALSE_ALARMS else f"windows of {wanted.label}"
            where = describe_groups(claim.cells[0].groups) if len(claim.cells) == 1 else ""
            text = f"There is no {wanted.name}: {where or 'the scored data'} has no {lacks} to measure it on."
            yield Finding("unscored_class", text, case=wanted.label)


def _without_windows(scorings: Sequence[Scoring]) -> Iterator[Finding]:
    """Events and recordings that got no window count as misses, but a precision would not show them."""
    examples: Counter[str] = Counter()
    missed: Counter[str] = Counter()
    for scoring in scorings:
        if scoring.about.length:
            labels = np.array([*scoring.about.trained, *scoring.about.unknown])[scoring.arrays["truth"]]
            examples.update(labels.tolist())
            missed.update(labels[~scoring.has_window].tolist())
    for label, count in missed.items():
        if count > (1 - _LEAST_REACHED) * examples[label]:
            yield Finding(
                "low_coverage",
                f"{count} of {examples[label]} examples of {label} get no window, and so no answer. Look for "
                "gaps and missing values, or shorten window.length and window.before.",
                case=f"class {label}",
            )


def sampling_error(scorings: Sequence[Scoring], checks: Sequence[Check]) -> Iterator[Finding]:
    """Where so little was scored, in all the scorings together, that luck alone could have met a limit."""
    told = set()
    for check in checks:
        wanted, score = check.requirement, check.quantile
        case = wanted.name if wanted.label or wanted.group else None
        if score is None or not scorings or not wanted.met(score) or case in told:
            continue
        own = [scoring.only(*wanted.group) if wanted.group else scoring for scoring in scorings]
        allowed = _allowance(wanted, score, own)
        if allowed is not None and not wanted.met(allowed[1]):
            told.add(case)
            yield Finding(
                "few_windows",
                f"Only {allowed[0]}. With so few, a {wanted.name} of {score:.3f} could truly be "
                f"{allowed[1]:.3f}, against a limit of {wanted.limit:.3f}. Hold out more data.",
                case=case,
            )


def _allowance(wanted: Requirement, score: float, scorings: Sequence[Scoring]) -> tuple[str, float] | None:
    """How much is scored, and how bad the figure could truly be. None where no allowance applies."""
    if wanted.measure == FALSE_ALARMS and wanted.limit > 0:
        hours = sum(scoring.hours for scoring in scorings)
        return (f"{hours * 60:.3g} minutes are scored", rate_bound(score, hours)) if hours else None
    if wanted.measure in ERRORS:
        count = sum(sum(scoring.examples().values()) for scoring in scorings)
        errors = np.concatenate([scoring.errors()[0] for scoring in scorings])
        scored = f"{count} windows that share no sample are scored"
        return (scored, error_bound(wanted.measure, score, errors, count)) if count else None
    if wanted.ceiling or wanted.measure == MAJORITY or wanted.limit >= 1:
        return None
    examples = sum((Counter(scoring.examples()) for scoring in scorings), Counter())
    if wanted.measure == "specificity":
        counts = [examples.total() - examples[wanted.label or ""]]
    elif wanted.measure in ("accuracy", "segment_f1"):
        counts = [examples.total()]
    else:
        counts = [count for name, count in examples.items() if wanted.label in (None, name)]
    if not any(counts):
        return None
    unit = "windows that share no sample" if scorings[0].about.decoder is None else "activity records"
    scored = f"{sum(counts)} {unit} are scored"
    if len(counts) > 1:
        scored += f" ({min(counts)} of the rarest class)"
    return scored, sampling_bound(score, counts)


def unchecked_recall(claim: Claim, snapshot: Snapshot) -> Iterator[Finding]:
    """Imported scores may lack the recall that guards their precision, and yet show that it is low."""
    limit = claim.usual_rule.limit("recall_macro") if claim.cells else None
    if limit is None:
        return
    ensembles = claim.members(snapshot)
    for measure in ("recall_macro", "f1_macro", "accuracy"):
        if scores := [score for members in ensembles for score in members.values(measure)]:
            if measure != "recall_macro" and np.median(scores) <= limit:
                yield Finding(
                    "incomplete_import",
                    f"The table has no recall_macro, and its median {measure} is only "
                    f"{score_text(float(np.median(scores)))}. A model that seldom names some classes is "
                    "precise on those. Add recall_macro.",
                )
            return


def identical_members(members: Members) -> Iterator[Finding]:
    """Networks that begin with the same weights are one training, however often it is run."""
    with suppress(StoreError):
        records = [members.snapshot.record(run.run_id) for run in members.runs[:_STARTS_COMPARED]]
        starts = [record.initial_weights for record in records if record.initial_weights]
        if len(starts) > len(set(starts)):
            yield Finding(
                "identical_members",
                "The trainings begin with the same weights, so their spread does not show the luck of "
                "training. Take the fixed seed out of the model: every run is given its own.",
            )


def unconfirmed(claim: Claim, snapshot: Snapshot) -> Finding | None:
    """Metrics can be edited in MLflow, so a pass is confirmed from the stored predictions first."""
    for cell in claim.test_sets:
        keys = [cell.key, fmt.all_windows(cell.key)]
        if cell.key == HELDOUT:
            keys.append(SELECTION)
        for run in Members.of(snapshot, cell).runs:
            for key in filter(run.has, keys):
                try:
                    scoring = snapshot.kept_scoring(run.run_id, key)
                except StoreError as error:
                    return Finding("unconfirmed", f"The scores cannot be confirmed. {error}")
                for name, value in Scoring.count(scoring.about, scoring.arrays).measures().items():
                    stored = run.score(name, key)
                    if stored is None or not math.isclose(stored, value, abs_tol=1e-9):
                        text = f"The stored {name} of run {run.run_id} is not that of its predictions"
                        return Finding("unconfirmed", f"{text}: see `trueshift verify`.")
    return None
