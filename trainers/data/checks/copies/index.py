"""The index of all that stands twice in a study's recordings. It is built once, and folds look it up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd

from ....arrays import BoolArray, IntArray
from ....errors import InputError
from ...pieces import converted
from ...remembering import remembered
from ...signals import BLOCK, Samples
from ...splits import Fold
from ...table import Concern
from ..layout import Facing, facing, once, people_of
from .links import Link, Pieces, beyond_chance, by_case, commonest_pair, few_cases, names_of
from .rows import Rows, Scale, exact_rows, near_rows
from .shapes import Probes
from .stretches import FEWEST_STRETCHES, hashed_stretches, rounded_copies
from .traces import lively_channels, traces, views_of

_ONE_SENSOR = 0.99  # two sensors that are worn together correlate less than this
_MOST_COPIED = 0.01  # of the scored rows
_REMEDY = "Remove the copies, or give them the groups of their originals."


def refuse_excerpts(samples: Samples, folds: Sequence[Fold]) -> None:
    """Refuses a scored recording most of which also stands in a training one, or the other way round."""
    stretches = _exact_stretches(samples)
    for fold in folds:
        tested = fold.scored if fold.selecting is None else fold.scored | fold.selecting
        for side, other in ((tested, fold.training), (fold.training, tested)):
            recording, partner = stretches.across(side, other)
            counts = np.bincount(recording, minlength=len(side))
            excerpts = np.flatnonzero((counts >= FEWEST_STRETCHES) & (2 * counts > stretches.looked_up))
            if len(excerpts):
                own = recording == excerpts[0]
                excerpt, source = commonest_pair(recording[own], partner[own])
                raise InputError(
                    f"Most of the recording {samples.name(excerpt)} of {samples.source} also stands in "
                    f"{samples.name(source)}, on the other side of {fold.name}. Remove the copy."
                )


def copy_concerns(samples: Samples, fold: Fold, of_rows: bool) -> list[Concern]:
    """Near copies across the fold's sides. `of_rows`: also single rows, and their exact copies."""
    copied, reported = [], np.zeros_like(fold.scored)
    if of_rows:
        copied, reported = _copied_rows(samples, fold)
    near: list[Concern] = []
    for sides in facing(fold):
        if sides.other is fold.training:
            sides = sides._replace(side=sides.side & ~reported)
        near += _near_copies(samples, sides, of_rows)
    return few_cases(copied) + few_cases(near)


def copied_groups(samples: Samples, axis: str, of_rows: bool) -> list[Concern]:
    """Near copies between any two of these groups, which a bound would count as two."""
    near: list[Concern] = []
    for name in samples.groups(axis):
        own = samples.having(axis, [name])
        near += _near_copies(samples, Facing("first person's", own, "second person's", ~own), of_rows)
    return few_cases(near)


def _near_copies(samples: Samples, sides: Facing, of_rows: bool) -> Iterator[Concern]:
    links = _near_stretches(samples).across(sides.side, sides.other)
    yield from _linked(samples, sides, links)
    if of_rows:
        yield from _twinned(samples, sides, links)


@dataclass(frozen=True)
class _Links:
    """Pairs of recordings, each both ways round."""

    links: Sequence[Link]
    first: IntArray
    second: IntArray

    def across(self, side: BoolArray, other: BoolArray) -> list[Link]:
        """Those from one side to the other."""
        return list(compress(self.links, side[self.first] & other[self.second]))


@once
@remembered()
def _exact_stretches(samples: Samples) -> Pieces:
    recording, hashes = hashed_stretches(samples)
    ranked = np.sort(hashes)
    repeated = np.unique(ranked[1:][ranked[1:] == ranked[:-1]])
    del ranked
    index = pd.Index(repeated)
    twice = np.flatnonzero(converted(hashes, lambda some: index.get_indexer(pd.Index(some)) >= 0))
    return Pieces(
        piece=np.searchsorted(repeated, hashes[twice]),
        recording=recording[twice],
        counts=np.ones(len(twice), dtype=bool),
        looked_up=np.diff(np.searchsorted(recording, np.arange(len(samples.recordings) + 1, dtype=np.int32))),
    )


@once
@remembered("Looking for near copies")
def _near_stretches(samples: Samples) -> _Links:
    channels = lively_channels(samples)
    found = list(rounded_copies(samples, samples, channels))
    for view in views_of(samples):
        probes = Probes.of(samples, channels, view)
        found += probes.links(traces(samples, channels, view), own=True)
    axis, people = people_of(samples)
    setups = samples.recordings.drop(columns=["recording", "subject", BLOCK], errors="ignore").to_numpy()
    best: dict[frozenset[int], Link] = {}
    for link in sorted(found, key=lambda link: link.likeness):
        # One person's two devices may truly have moved alike. That is a `same_walk`.
        one_person = axis != "subject" or people[link.first] == people[link.second]
        two_devices = (setups[link.first] != setups[link.second]).any()
        if link.likeness >= _ONE_SENSOR or not (one_person and two_devices):
            best[frozenset((link.first, link.second))] = link
    links = [*best.values(), *(link.turned() for link in best.values())]
    first = np.array([link.first for link in links], dtype=np.int64)
    second = np.array([link.second for link in links], dtype=np.int64)
    return _Links(links, first, second)


@once
@remembered()
def _near_rows(samples: Samples) -> list[Pieces]:
    """On the common scale, and on each person's own."""
    scale = Scale.of(samples)
    return [near_rows(samples, Rows.of(samples, scale, personal), scale) for personal in (False, True)]


_exact_rows = once(remembered()(exact_rows))


def _case(names: Sequence[str], first: int, second: int) -> str:
    return " and ".join(sorted({names[first], names[second]}))


def _linked(samples: Samples, sides: Facing, links: Sequence[Link]) -> Iterator[Concern]:
    names = names_of(samples)
    cases = by_case(
        links,
        of_recordings=lambda link: _case(names.recording, link.first, link.second),
        of_people=lambda link: _case(names.person, link.first, link.second),
    )
    for case, own in cases.items():
        best = max(own, key=lambda link: link.likeness)
        text = (
            f"The {sides.name} recording {samples.name(best.first)} shares a stretch with the "
            f"{sides.other_name} recording {samples.name(best.second)}, {best.how}."
        )
        if len(own) > 1:
            text += f" So do {len(own) - 1} more pairs of recordings of {case}."
        yield Concern("near_copy", f"{text} {_REMEDY}", case)


def _twinned(samples: Samples, sides: Facing, links: Sequence[Link]) -> Iterator[Concern]:
    """Rows with a near copy on the other side, but for those of people who are linked already."""
    people = people_of(samples)[1]
    names = names_of(samples).person
    linked = {_case(names, link.first, link.second) for link in links}
    for rows in _near_rows(samples):
        for side, other in ((sides.side, sides.other), (sides.other, sides.side)):
            recording, partner = rows.across(side, other)
            looked_up = np.bincount(people, rows.looked_up * side)
            for twinned in beyond_chance(people[recording], looked_up):
                first, second = commonest_pair(recording[twinned.rows], partner[twinned.rows])
                case = _case(names, first, second) if twinned.of_one_person else None
                if case not in linked:
                    yield Concern(
                        "near_copy",
                        f"Rows stand on both the {sides.name} and the {sides.other_name} side: "
                        f"{twinned.rows.sum()} of {twinned.looked_up} rows that were looked up have a near "
                        f"copy there, most often a row of {samples.name(first)} in {samples.name(second)}. "
                        f"{_REMEDY}",
                        case,
                    )


def _copied_rows(samples: Samples, fold: Fold) -> tuple[list[Concern], BoolArray]:
    """A concern for each two people whose rows are equal, and the held-out recordings of those people."""
    rows = _exact_rows(samples)
    recording, partner = rows.across(fold.scored, fold.training)
    share = len(recording) / max(1, rows.looked_up[fold.scored].sum())
    if share <= _MOST_COPIED:
        return [], np.zeros_like(fold.scored)
    people = people_of(samples)[1]
    names = names_of(samples).person
    pairs = people[recording] * len(people) + people[partner]
    concerns = []
    for _, row, count in zip(*np.unique(pairs, return_index=True, return_counts=True), strict=True):
        first, second = int(recording[row]), int(partner[row])
        text = (
            f"{share:.0%} of the held-out rows are exact copies of training rows, as after oversampling or a "
            f"wrong join: {count} rows of {names[first]} stand in {names[second]} too. Remove the copies."
        )
        concerns.append(Concern("copied_rows", text, _case(names, first, second)))
    return concerns, fold.scored & np.isin(people, people[recording])
