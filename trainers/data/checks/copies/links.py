"""What two recordings have in common, and how such links are gathered into cases that a user can accept."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from ....arrays import BoolArray, IntArray
from ...signals import Samples
from ...table import Concern
from ..layout import once, people_of

T = TypeVar("T")
_MOST_FOR_PEOPLE = 3  # cases between the same people; more become one
_MOST_CASES = 20
_FEWEST_TWINS, _TWINS_BY_CHANCE = 5, 0.05


class Link(NamedTuple):
    """Two recordings that share a stretch, and what shows it."""

    first: int
    second: int
    likeness: float
    how: str

    def turned(self) -> "Link":
        """The same from the other recording."""
        return self._replace(first=self.second, second=self.first)


@dataclass(frozen=True)
class Pieces:
    """Stretches or rows that stand in several places, with an entry for each place."""

    piece: IntArray  # numbered from 0
    recording: IntArray
    counts: BoolArray  # whether this place counts as copied, if the piece stands on another side too
    looked_up: IntArray  # [recordings]: how many pieces of each were, whether or not they stand twice

    def across(self, side: BoolArray, other: BoolArray) -> tuple[IntArray, IntArray]:
        """For each piece of one side that the other has too: its recording, and one that holds it there."""
        there = other[self.recording]
        partner = np.full(self.piece.max(initial=-1) + 1, -1)
        partner[self.piece[there]] = self.recording[there]
        copied = side[self.recording] & self.counts & (partner[self.piece] >= 0)
        return self.recording[copied], partner[self.piece[copied]]


class Names(NamedTuple):
    """What a case calls each recording, and the person of each."""

    recording: list[str]
    person: list[str]


@once
def names_of(samples: Samples) -> Names:
    """A recording goes by all its groups, such as `s1/walk3`, since two people may use one name."""
    table = samples.recordings.drop(columns="campaign", errors="ignore")
    recordings = ["/".join(groups) for groups in table.to_numpy()]
    return Names(recordings, table[people_of(samples)[0]].tolist())


def by_case(
    links: Iterable[T], of_recordings: Callable[[T], str], of_people: Callable[[T], str]
) -> dict[str, list[T]]:
    """The links under the case of their recordings; or that of their people, where those have many."""
    nested: dict[str, dict[str, list[T]]] = defaultdict(lambda: defaultdict(list))
    for link in links:
        nested[of_people(link)][of_recordings(link)].append(link)
    cases: dict[str, list[T]] = {}
    for people, own in nested.items():
        if len(own) > _MOST_FOR_PEOPLE:
            cases[people] = [link for some in own.values() for link in some]
        else:
            cases |= own
    return cases


class Twinned(NamedTuple):
    """More rows with a twin than chance explains."""

    rows: BoolArray  # which of the twinned rows these are
    looked_up: int
    of_one_person: bool


def beyond_chance(person: IntArray, looked_up: IntArray) -> Iterator[Twinned]:
    """Each person who has too many rows with a twin, and then all the others together, if they have.

    `person` has an entry for each such row, and `looked_up` one for each person.
    """
    counts = np.bincount(person, minlength=len(looked_up))
    too_many = counts >= _FEWEST_TWINS + _TWINS_BY_CHANCE * looked_up
    for number in np.flatnonzero(too_many):
        yield Twinned(person == number, int(looked_up[number]), of_one_person=True)
    others = int(looked_up[~too_many].sum())
    if counts[~too_many].sum() >= _FEWEST_TWINS + _TWINS_BY_CHANCE * others:
        yield Twinned(~too_many[person], others, of_one_person=False)


def commonest_pair(first: IntArray, second: IntArray) -> tuple[int, int]:
    """The recording that is most often first, and the one that is most often its second."""
    recording = int(np.bincount(first).argmax())
    return recording, int(np.bincount(second[first == recording]).argmax())


def few_cases(concerns: Iterable[Concern]) -> list[Concern]:
    """Each case once. Beyond twenty, the rest are one concern without a case, which no case can lift."""
    distinct: dict[str | None, Concern] = {}
    for concern in concerns:
        distinct.setdefault(concern.case, concern)
    ranked = sorted(distinct.values(), key=lambda concern: (concern.case is None, concern.case))
    if len(ranked) <= _MOST_CASES:
        return ranked
    rest = ranked[_MOST_CASES:]
    return [*ranked[:_MOST_CASES], Concern(rest[0].code, f"The first of {len(rest)} more: {rest[0].text}")]
