"""The test sets that a declaration's stored models are scored on, with their recordings."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ...analysis import HELDOUT, Finding
from ...analysis.store import Counts, Declaration, DeclaredFold, DeclaredSet, Groups, Unheld
from ...trainers import BoolArray, IntArray, listed
from ...trainers.data.checks import oversampled_classes, unreached_targets
from ...trainers.data.signals import BLOCK, Examples, Samples
from ...trainers.data.splits import ScoredSet, group_fold
from .declaring import as_findings

_MOST_LOST = 0.05  # of a test set's labelled samples
_MOST_CONTINUED = 0.05  # of its activity records
_MOST_RECORDINGS = 500  # are counted one by one, where they are the groups that are held out


@dataclass(frozen=True, eq=False)
class Target:
    """One test set for one fold's models: the fold's own held-out data, or a later campaign."""

    fold: DeclaredFold
    data: DeclaredSet
    samples: Samples
    recordings: BoolArray

    @property
    def name(self) -> str:
        """Of the data set, as its scorings give it."""
        return self.data.campaign or HELDOUT

    def test_set(self, examples: Examples, all_windows: bool) -> ScoredSet:
        """Its examples. With `all_windows`, also those that mix labels."""
        windows = examples.within(examples.answered if all_windows else examples.every, self.recordings)
        if not self.fold.decodes:
            windows = windows[windows.labels >= 0]
        return ScoredSet.of(examples, windows, self.recordings, self.fold.trained)


def targets(
    declaration: Declaration, training: Samples | None, later: Mapping[str, Samples]
) -> Iterator[Target]:
    """Those whose recordings are at hand. `training` is None where the training campaigns are not."""
    for fold, data in declaration.test_sets():
        samples = training if data.campaign is None else later.get(data.campaign)
        if samples is not None:
            yield target_of(fold, data, samples)


def target_of(fold: DeclaredFold, data: DeclaredSet, samples: Samples) -> Target:
    """The test set in these samples."""
    recordings = np.ones(len(samples.recordings), dtype=bool)
    for axis, groups in data.groups.items():
        recordings &= samples.having(axis, groups)
    for axis, groups in fold.selection.items() if data is fold else ():
        recordings &= ~samples.having(axis, groups)
    return Target(fold, data, samples, recordings)


def with_examples(
    declaration: Declaration, at_hand: Iterable[Target], examples_of: Callable[[Samples], Examples]
) -> Declaration:
    """Notes on each test set what the candidate's examples make of it: whether some mix labels, and which
    events none bears. Activity records are judged on every event anyway."""
    noted = {}
    of_campaign = cache(_of_campaign)  # a campaign is a test set of each fold
    for target in at_hand:
        examples = examples_of(target.samples)
        counted = _of_scored_groups(target, examples)
        if target.fold.decodes:
            cut = _cut_records(examples, counted, declaration.config.get("protocol.background"))
            findings = dict.fromkeys((*target.data.findings, *cut))
            noted[id(target.data)] = replace(target.data, findings=tuple(findings))
            continue
        findings = [*target.data.findings, *of_campaign(target.data.campaign, examples)]
        findings += _unreached_recordings(target.samples, examples, counted)
        noted[id(target.data)] = replace(
            target.data,
            mixed=target.fold.ensemble is not None
            and bool(examples.mixed_recordings[target.recordings].any()),
            **vars(_unheld(examples, counted)),
            unheld=_unheld_by_group(target.data.groups, examples, counted),
            findings=tuple(dict.fromkeys(findings)),
        )
        if target.data is target.fold and target.fold.selection:
            held = _selection_samples(target.fold, examples)
            noted[id(target.data)] = replace(noted[id(target.data)], selection_samples=held)
    return declaration.with_sets(lambda data: noted.get(id(data), data))


def _selection_samples(fold: DeclaredFold, examples: Examples) -> int | None:
    samples = examples.samples
    selecting = group_fold(samples, fold.held_out, fold.selection, seed=0).selecting
    if selecting is None:
        return None
    return round(samples.class_counts[selecting].sum() - examples.windowless[selecting].sum())


def _unheld(examples: Examples, recordings: BoolArray | IntArray) -> Unheld:
    samples = examples.samples
    events, unscored = examples.stretches
    labelled = max(1, samples.class_counts[recordings].sum())
    return Unheld(
        events=_by_class(events[recordings], samples),
        unscored_events=_by_class(unscored[recordings], samples),
        windowless=round(float(examples.windowless[recordings].sum() / labelled), 3),
    )


def _unheld_by_group(groups: Groups, examples: Examples, scored: BoolArray) -> dict[str, dict[str, Unheld]]:
    """A rule may apply to each of a test set's groups alone."""
    by_axis: dict[str, dict[str, Unheld]] = {}
    recordings = np.flatnonzero(scored)
    for axis, names in groups.items():
        if axis == BLOCK or len(names) < 2 or (axis == "recording" and len(names) > _MOST_RECORDINGS):
            continue
        for name, places in examples.samples.recordings.iloc[recordings].groupby(axis).indices.items():
            own = _unheld(examples, recordings[places])
            if own.unscored_events or own.windowless:
                by_axis.setdefault(axis, {})[str(name)] = own
    return by_axis


def _cut_records(examples: Examples, scored: BoolArray, background: str | None) -> Iterator[Finding]:
    """A record that fills its recording needs no boundary found, and one in pieces counts several times."""
    is_activity = np.array(examples.samples.classes) != background
    events = examples.stretches[0][scored][:, is_activity].sum()
    if examples.cut_out[scored][:, is_activity].sum() > events / 2:
        yield Finding(
            "cut_records",
            "Most activities begin and end with their recording or at a gap, so the decoder is given the "
            "boundaries that segment_f1 is to judge. Give it uncut recordings, or choose another measure.",
        )
    elif examples.continued[scored][:, is_activity].sum() > _MOST_CONTINUED * events:
        yield Finding(
            "cut_records",
            "Activities go on from one file into the next, so each piece would count as a record. Give such "
            "files one name as their recording, as with data.constants.recording.",
        )


def _of_campaign(campaign: str | None, examples: Examples) -> list[Finding]:
    """In a later campaign. The training campaigns are checked once, and not for each fold."""
    if campaign is None:
        return []
    return [
        replace(finding, text=f"Campaign {campaign}: {finding.text}", case=f"{finding.case} in {campaign}")
        for finding in as_findings([*unreached_targets(examples), *oversampled_classes(examples)])
    ]


def _unreached_recordings(samples: Samples, examples: Examples, scored: BoolArray) -> Iterator[Finding]:
    """A sensor may fail just where the model does, as in fast movement."""
    lost = examples.out_of_reach * scored
    if lost.sum() > _MOST_LOST * samples.class_counts[scored].sum():
        names = [samples.name(recording) for recording in np.flatnonzero(lost).tolist()]
        yield Finding(
            "low_coverage",
            f"Windows reach less than half of {listed(names, 4)}, so the rest is not scored. Look for "
            "missing values and gaps there; `plan` counts them.",
            case="recordings",
        )


def _of_scored_groups(target: Target, examples: Examples) -> BoolArray:
    """Its recordings, less those of a group without any example. Such a group is a finding of its own."""
    recordings = target.recordings.copy()
    scored = target.samples.recordings.loc[recordings & examples.recordings_of(examples.answered)]
    for axis in target.data.groups.keys() - {"recording", BLOCK}:
        recordings &= target.samples.having(axis, set(scored[axis]))
    return recordings


def _by_class(counts: IntArray, samples: Samples) -> Counts:
    sums = counts.sum(axis=0).tolist()
    return {label: count for label, count in zip(samples.classes, sums, strict=True) if count}
