"""Findings that block a pass: evidence that is missing, and evidence that is held and contradicts it."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..errors import StoreError
from ..stats import BINDING, MAJORITY, Assessment, Check, Rule, rate_bound, sampling_bound, worst
from ..store import Declaration, DeclaredFold, Finding, Groups, Scoring, Snapshot, describe_groups
from ..store import format as fmt
from ..tables import HELDOUT, REPEAT, SCREENING, SELECTION
from .members import Members

_LEAST_REACHED = 0.5  # of a held-out group's labelled samples
# train.stop_on=heldout, as an imported table may spell it too.
_STOPS_ON_HELD_OUT = re.compile(r"stop[\W_]+on\W*=\W*(held[\W_]*out|test)\W*$", re.IGNORECASE)
_NO_GROUP = ("recording", "block")  # a short recording without a window is common, and names nobody


def missing_evidence(scoring: Scoring, held_out: Groups, rule: Rule) -> Iterator[Finding]:
    """Groups and classes that the verdict would name, although their data were not scored."""
    about = scoring.about
    windows = np.bincount(
        scoring.arrays["recording"][scoring.arrays["truth"] >= 0],
        minlength=len(about.recordings.get("recording", ())),
    )
    parts = {
        f"{axis} {group}": np.array(about.recordings[axis]) == group
        for axis, groups in held_out.items()
        if axis in about.recordings and axis not in _NO_GROUP
        for group in groups
    }
    remedy = (
        "Look for missing values, missing labels and sequences shorter than a window; `plan` counts them."
    )
    if unscored := [name for name, own in parts.items() if not windows[own].any()]:
        yield Finding(
            "unscored_group",
            f"No window of {', '.join(unscored)} is scored, so nothing is known of them. {remedy}",
        )
    labelled, reached = np.array(about.labelled), np.array(about.reached)
    for name, own in (parts or {"the scored data": windows >= 0}).items() if about.labelled else ():
        share = float(labelled[own] @ reached[own]) / max(1, labelled[own].sum())
        if share < _LEAST_REACHED and name not in unscored:
            yield Finding(
                "low_coverage", f"Windows reach only {share:.0%} of the labelled samples of {name}. {remedy}"
            )
    for wanted in rule.requirements:
        if wanted.label is not None and scoring.value(wanted) is None:
            lacks = "times" if wanted.measure == "false_alarms_per_hour" else f"windows of {wanted.label}"
            where = describe_groups(held_out) or "The scored data"
            yield Finding(
                "unscored_class", f"There is no {wanted.name}: {where} has no {lacks} to measure it on."
            )


def sampling_error(scorings: Sequence[Scoring], checks: Sequence[Check]) -> Iterator[Finding]:
    """Where so little was scored, in all the scorings together, that luck alone could have met a limit."""
    for check in checks:
        wanted, score = check.requirement, check.quantile
        own = [scoring.only(*wanted.group) if wanted.group else scoring for scoring in scorings]
        if score is None or not own:
            continue
        if wanted.measure == "false_alarms_per_hour" and wanted.limit > 0:
            hours = sum(scoring.hours for scoring in own)
            scored, bound = f"{hours * 60:.3g} minutes are scored", hours and rate_bound(score, hours)
        elif not wanted.ceiling and wanted.measure != MAJORITY and wanted.limit < 1:
            examples = sum((Counter(scoring.examples()) for scoring in own), Counter())
            counts = [count for name, count in examples.items() if wanted.label in (None, name)]
            counts = [sum(counts)] if wanted.measure in ("accuracy", "segment_f1") and counts else counts
            unit = "windows that share no sample" if own[0].about.decoder is None else "activity records"
            scored = f"{sum(counts)} {unit} are scored" + (
                f" ({min(counts)} of the rarest class)" if counts[1:] else ""
            )
            bound = sampling_bound(score, counts) if counts else wanted.limit + 1
        else:
            continue
        if not wanted.met(bound):
            yield Finding(
                "few_windows",
                f"Only {scored}. With so few, a {wanted.name} of {score:.3f} could truly be {bound:.3f}, "
                f"against a limit of {wanted.limit:.3f}. Hold out more data.",
            )
            return


def pooled_checks(rules: Sequence[Rule], rows: Sequence[Mapping[str, float | None]]) -> list[Check]:
    """The median of the figures in `rows`, for each requirement that most of these people's rules have."""
    shared = Counter(one for rule in rules for one in rule.requirements)
    return [
        Check(one, float(np.median(values)))
        for one, count in shared.items()
        if 2 * count > len(rules) or one.label
        if (values := [value for row in rows if (value := row.get(one.name)) is not None])
    ]


def perfect(rule: Rule) -> dict[str, float | None]:
    """The figures of a model that is always right."""
    return {one.name: float(not one.ceiling) for one in rule.requirements}


def of_members(members: Members, mixed: bool, held_out: Groups, rule: Rule) -> Iterator[Finding]:
    """What the store shows against any ensemble, whatever its scores."""
    wide = replace(members, key=fmt.all_windows(members.key)).having(
        rule.measure if rule.measure != MAJORITY else "accuracy"
    )
    if mixed and len(wide.runs) < len(members.runs):
        yield Finding(
            "unscored",
            "Some members are not scored yet on the windows that mix labels. `trueshift run` does that.",
        )
    with suppress(StoreError):  # `unconfirmed` names a damaged file
        for run in members.runs[:1]:
            yield from missing_evidence((wide if run in wide.runs else members).scoring(run), held_out, rule)


def identical_members(members: Members) -> Iterator[Finding]:
    """Networks that begin with the same weights are one training, however often it is run."""
    with suppress(StoreError):
        starts = [members.snapshot.record(run.run_id).initial_weights for run in members.runs[:8]]
        if len(known := list(filter(None, starts))) > len(set(known)):
            yield Finding(
                "identical_members",
                "The members begin with the same weights, so their spread does not show the luck of "
                "training. "
                "Take the fixed seed out of the model: every run is given its own.",
            )


def contradictions(members: Members, rule: Rule, own: Assessment) -> Iterator[Finding]:
    """The same models on all the windows that `predict` answers, and on the groups that chose them."""
    wide = replace(members, key=fmt.all_windows(members.key)).having(rule.measure)
    if wide.runs:
        found = wide.assess(rule)
        text = (
            "On all the windows that `predict` answers, those that mix labels included, the median is "
            f"{found.median:.3f} against {own.median:.3f}."
        )
        worse = len(wide.runs) == len(members.runs) and worst([found.status, own.status]) != own.status
        yield (
            Finding("missed_on_all_windows", f"{text} {found.reasons[0]}")
            if worse
            else Finding("scope", text)
        )
    chose = replace(members, key=SELECTION).having(rule.measure)
    if members.key == HELDOUT and chose.runs:
        # Those groups may have other classes, and they are not the held-out ones.
        floors = replace(
            rule,
            requirements=tuple(one for one in rule.requirements if one.measure != "oops" and not one.group),
        )
        found, low = chose.assess(floors), sum(not floors.cleared_by(row) for row in chose.measured(floors))
        text = (
            f"On the selection groups, which they never trained on either, {low} of {found.n} members "
            f"miss the rule (median {found.median:.3f})."
        )
        missed = any(
            one.quantile is not None and not one.requirement.met(one.quantile) for one in found.checks
        )
        yield Finding("missed_on_selection" if missed and own.status != "fail" else "selection", text)


def unconfirmed(members: Members) -> Iterator[Finding]:
    """Metrics can be edited in MLflow, so a pass is confirmed from the stored predictions first."""
    for run in members.runs:
        keys = [members.key, fmt.all_windows(members.key), *[SELECTION] * (members.key == HELDOUT)]
        for key in filter(run.has, keys):
            try:
                scoring = members.snapshot.scoring(run.run_id, key)
            except StoreError as error:
                yield Finding("unconfirmed", f"The scores cannot be confirmed. {error}")
                return
            for name, value in Scoring.count(scoring.about, scoring.arrays).measures().items():
                if (stored := run.score(name, key)) is None or not math.isclose(stored, value, abs_tol=1e-9):
                    text = (
                        f"The stored {name} of run {run.run_id} is not that of its predictions: see "
                        "`trueshift verify`."
                    )
                    yield Finding("unconfirmed", text)
                    return


def of_design(snapshot: Snapshot, declaration: Declaration) -> Iterator[Finding]:
    """What the declaration itself shows, before any score."""
    stages: list[Sequence[DeclaredFold]] = [(fold,) for fold in declaration.judged]
    stages += [declaration.population.folds] if declaration.population else []
    shared = [any(one.code == "same_walk" for fold in own for one in fold.findings) for own in stages]
    anew = any(later.rule and not later.all_rows for later in declaration.campaigns)
    if shared and all(shared) and not anew:
        yield Finding(
            "no_new_walk",
            "Every stage scores walks that a training device seems to have recorded at the same time, so a "
            "model can pass by remembering them. Add an axis that holds out the walk, such as subject.",
        )
    for name, value in declaration.candidate_values.items():
        if _STOPS_ON_HELD_OUT.search(f"{name}={value}"):
            yield Finding(
                "stopped_on_heldout",
                f"Training stopped on the held-out data ({name}={value}), which flatters its scores.",
            )
    reasons = {
        later.campaign: later.not_judged
        for later in declaration.campaigns
        if later.not_judged and declaration.stage(later.trained_under) in declaration.judged
    }
    for name, reason in reasons.items():
        yield Finding("campaign_not_judged", f"The models may fail on campaign {name}, which is {reason}")
    if declaration.judged:
        yield from (_of_import if declaration.imported else _chosen_on_heldout)(snapshot, declaration)


def _of_import(snapshot: Snapshot, declaration: Declaration) -> Iterator[Finding]:
    sizes = {stage.name: len(stage.ensemble.run_keys) for stage in declaration.judged if stage.ensemble}
    if len(set(sizes.values())) > 1:
        each = ", ".join(f"{size} in {name}" for name, size in sizes.items())
        yield Finding(
            "incomplete_import", f"The candidate has unequal numbers of repeats: {each}. Add the rest."
        )
    for role in (SCREENING, REPEAT):
        scores: defaultdict[str, list[float]] = defaultdict(list)
        for run in snapshot.trainings.values():
            if (run.stage, run.role) == (declaration.select_on, role) and BINDING in run.figures:
                scores[run.config_hash].append(run.figures[BINDING])
        medians = {name: np.median(own) for name, own in scores.items()}
        if len(medians) > 1 and medians.get(declaration.candidate or "") == max(medians.values()):
            yield Finding(
                "chosen_on_heldout",
                f"The candidate is the best of {len(medians)} configurations in {declaration.select_on}. "
                "If it was chosen by those scores, they lean high.",
            )
            return


def _chosen_on_heldout(snapshot: Snapshot, declaration: Declaration) -> Iterator[Finding]:
    """Pinning a search's winner afterwards does not undo how it was found."""
    held_out = [stage.held_out for stage in declaration.judged]
    alike = [
        old
        for old in snapshot.declarations.values()
        if any(stage.held_out in held_out for stage in old.structural)
    ]
    among = [
        old
        for old in (*alike, declaration)
        if declaration.candidate in old.configurations or old is declaration
    ]
    searches = [old for old in among if len(old.configurations) > 1]
    if declaration.candidate is None and declaration.chosen_on:
        return
    declared_alone = declaration.candidate is not None and len(among[0].configurations) == 1
    if (
        searches
        and not declared_alone
        and not any(old.chosen_on and old.candidate == declaration.candidate for old in searches)
    ):
        by_hand = "It is not the one that the selection groups chose. " * any(
            old.chosen_on for old in searches
        )
        yield Finding(
            "chosen_on_heldout",
            f"The candidate {'is' if declaration.candidate is None else 'was'} chosen among "
            f"{len(searches[-1].configurations)} configurations on the data that judge it, so its scores "
            "lean high. "
            f"{by_hand}A search needs three groups or more on the axis of protocol.select_on, and a new "
            "study folder.",
        )
