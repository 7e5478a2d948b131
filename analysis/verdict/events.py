"""Events that are never scored, since no window bears them or nobody marked them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..stats import Requirement, rate_bound
from ..store import FALSE_ALARMS, Finding, Scoring, Snapshot, Unheld, added, describe_groups, figure_for
from ..tables import score_text
from .cells import Cell, Members
from .claim import Claim, ClaimVerdict

_MOST_UNSCORED = 0.5  # of a class's events
_MARKED = 0.9  # of the hours count as all
_BEATS = 8  # gaps in a row
_UNEVEN = 4  # times the shortest of them
_LONGEST_GAP = 3  # usual ones


@dataclass(frozen=True)
class _Recalls:
    """Of each class in some scorings: as it was measured, and if all its unscored events are missed."""

    unheld: Unheld
    measured: dict[str, float]
    at_worst: dict[str, float]

    @classmethod
    def of(cls, unheld: Unheld, scorings: Sequence[Scoring]) -> "_Recalls":
        measured, at_worst = {}, {}
        for label in added(scorings).about.present:
            measured[label] = figure_for(Requirement("recall", 0, label=label), scorings) or 0.0
            unscored = unheld.unscored_events.get(label, 0) / unheld.events.get(label, 1)
            at_worst[label] = measured[label] * (1 - unscored)
        return cls(unheld, measured, at_worst)

    def at_stake(self, requirements: Iterable[Requirement]) -> list[str]:
        """The classes whose unscored events one of the requirements needs."""
        requirements = list(requirements)
        unscored = [label for label in self.measured if label in self.unheld.unscored_events]
        return [label for label in unscored if any(self._decide(wanted, label) for wanted in requirements)]

    def finding(self, label: str, whose: str = "") -> Finding:
        unscored, events = self.unheld.unscored_events[label], self.unheld.events[label]
        return Finding(
            "low_coverage",
            f"{unscored} of {events} events of {label}{whose} are never scored, since no window bears their "
            f"label. If those are missed, its recall is about {score_text(self.at_worst[label])}. Look for "
            "missing values and gaps, or shorten window.length or window.step.",
            case=f"class {label}",
        )

    def _decide(self, wanted: Requirement, label: str) -> bool:
        if wanted.measure in ("recall", "f1") and wanted.label == label:
            return wanted.met(self.measured[label]) and not wanted.met(self.at_worst[label])
        if wanted.measure == "recall_macro":
            measured, at_worst = (np.mean([*own.values()]) for own in (self.measured, self.at_worst))
            return wanted.met(measured) and not wanted.met(at_worst)
        return False


def unscored_events(
    claim: Claim, sample: Sequence[tuple[Cell, Scoring]], verdict: ClaimVerdict | None
) -> Iterator[Finding]:
    """No recall may need them to reach its limit: neither over all, nor in groups that a pass needs."""
    events = sum((Counter(cell.data.events) for cell, _ in sample), Counter())
    unscored = sum((Counter(cell.data.unscored_events) for cell, _ in sample), Counter())
    if not unscored:
        return
    pooled = _Recalls.of(Unheld(events=events, unscored_events=unscored), [one for _, one in sample])
    most = [label for label in pooled.measured if unscored[label] > _MOST_UNSCORED * events[label]]
    findings = {label: pooled.finding(label) for label in (*most, *pooled.at_stake(claim.usual_requirements))}
    if not findings and verdict is not None and verdict.status == "pass":
        doubts = list(_doubts(claim, sample))
        if not claim.passes_without([cell for cell, _, _ in doubts], verdict):
            findings = {label: finding for _, label, finding in reversed(doubts)}
    yield from findings.values()


def _doubts(claim: Claim, sample: Sequence[tuple[Cell, Scoring]]) -> Iterator[tuple[Cell, str, Finding]]:
    """Each cell and class for which the cell's rule is met only if unscored events are found."""
    scorings = {(cell.fold.split, cell.data.key): scoring for cell, scoring in sample}
    for cell in claim.cells:
        for part in cell.parts:
            if not cell.unheld(part).unscored_events:
                continue
            scoring = cell.narrowed(scorings[cell.fold.split, cell.data.key])
            recalls = _Recalls.of(cell.unheld(part), [scoring.only(*part) if part else scoring])
            whose = " ".join(part) if part else describe_groups(cell.groups)
            for label in recalls.at_stake(one for one in cell.rule.requirements if one.group == part):
                yield cell, label, recalls.finding(label, f" in {whose}")


def unmarked_hours(
    claim: Claim, sample: Sequence[tuple[Cell, Scoring]], snapshot: Snapshot
) -> Iterator[Finding]:
    """No false alarm is scored where nobody marked the events, but that time counts among the hours."""
    limits = [one for one in claim.usual_requirements if one.measure == FALSE_ALARMS]
    for wanted in limits:
        scorings = [scoring.only(*wanted.group) if wanted.group else scoring for _, scoring in sample]
        shares = [_marked_share(scoring) for scoring in scorings]
        hours = sum(share * scoring.hours for share, scoring in zip(shares, scorings, strict=True))
        for (cell, _), share in zip(sample, shares, strict=True):
            if share >= _MARKED:
                continue
            members = Members.of(snapshot, cell)
            rates = (members.figure(run, wanted) for run in members.runs)
            highest = max((rate for rate in rates if rate and wanted.met(rate)), default=0)
            bound = rate_bound(highest / share, hours)
            if not wanted.met(bound):
                whom = " ".join(wanted.group or ()) or describe_groups(cell.groups) or "the scored data"
                yield Finding(
                    "low_coverage",
                    f"Labelled events fill only {share:.0%} of the time of {whom}. In that time, the "
                    f"{wanted.name} could be {bound:.3g}. Cut off what nobody marked. If the rest has "
                    "no events, accept this.",
                    case="hours",
                )
                return


def _marked_share(scoring: Scoring) -> float:
    """Of the hours. Only events that come like a beat for a while show where they are missing."""
    if not scoring.about.seconds or scoring.places is None:
        return 1.0
    is_scored = scoring.has_window & (scoring.arrays["truth"] >= 0)
    recording = scoring.arrays["recording"][is_scored]
    gaps = np.diff(scoring.places[1][is_scored])[np.diff(recording) == 0]
    if len(gaps) < _BEATS:
        return 1.0
    in_a_row = sliding_window_view(gaps, _BEATS)
    is_even = in_a_row.max(axis=1) < _UNEVEN * in_a_row.min(axis=1)
    if is_even.mean() < 0.1:
        return 1.0
    longest = _LONGEST_GAP * np.median(in_a_row[is_even, 0])
    marked = gaps.clip(0, longest).sum() + longest * len(np.unique(recording))
    return float(marked / max(marked, 3600 * scoring.hours))
