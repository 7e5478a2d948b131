"""Looks for a study's recordings in a later campaign. A case is one recording or person of that campaign."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ....arrays import FloatArray, IntArray
from ...signals import Samples
from ...table import Concern
from ..layout import once, people_of
from .links import Link, beyond_chance, by_case, few_cases, names_of
from .rows import Rows, Scale
from .shapes import Probes
from .stretches import rounded_copies
from .traces import View, lively_channels, traces, views_of


def later_copies(training: Samples, of_rows: bool, campaign: str, later: Samples) -> list[Concern]:
    """What a later campaign holds of the training recordings. It sees more than their stored `Sketch`."""
    channels = lively_channels(training)
    views = views_of(training)[:2] + views_of(training, later)[2:]
    scale, rows = _row_probes(training) if of_rows else (None, [])
    specimens = Specimens(
        channels,
        shapes={view: _probes(training, channels, view) for view in views},
        scale=scale,
        rows=rows,
        people=people_of(training)[1],
        names=training.recordings["recording"].tolist(),
    )
    # A short excerpt may lie between the training side's probes, and only a finer copy can be rounded.
    back = list(rounded_copies(later, training, channels))
    back += Probes.of(later, channels, views[0]).links(traces(training, channels, views[0]))
    known = [*rounded_copies(training, later, channels), *(link.turned() for link in back)]
    return specimens.concerns(campaign, later, known)


@dataclass(frozen=True)
class Specimens:
    """Stretches and rows of a study's recordings, to look for. They can be read, so they are never stored."""

    channels: IntArray
    shapes: dict[View, Probes]
    scale: Scale | None  # this and `rows`: for a table of features
    rows: list[tuple[Rows, FloatArray]]  # on the common scale and the personal, each with its room
    people: IntArray  # of each recording
    names: Sequence[str]  # likewise

    def concerns(self, campaign: str, later: Samples, known: Sequence[Link] = ()) -> list[Concern]:
        """What a later campaign holds of these, beside the links to it that are `known`."""
        links = list(known)
        for view, probes in self.shapes.items():
            links += probes.links(traces(later, self.channels, view))
        linked_people = {names_of(later).person[link.second] for link in links}
        found = [*self._linked(later, links), *self._twinned(later, linked_people)]
        return few_cases(later_copy(campaign, seen, case) for seen, case in found)

    def _linked(self, later: Samples, links: Sequence[Link]) -> Iterator[tuple[str, str]]:
        names = names_of(later)
        cases = by_case(
            links,
            of_recordings=lambda link: names.recording[link.second],
            of_people=lambda link: names.person[link.second],
        )
        for case, own in cases.items():
            best = max(own, key=lambda link: link.likeness)
            seen = f"{later.name(best.second)} shares a stretch with the study's {self.names[best.first]}"
            seen += f", {best.how}"
            if (more := len({link.second for link in own}) - 1) > 0:
                seen += f". {more} more recordings of {case} repeat the study's too"
            yield seen, case

    def _twinned(self, later: Samples, linked_people: set[str]) -> Iterator[tuple[str, str | None]]:
        for personal, (probes, room) in enumerate(self.rows):
            assert self.scale is not None
            rows = Rows.of(later, self.scale, bool(personal))
            probe, found_in = rows.twins(probes.values, self.scale, room)
            probe, nearest = np.unique(probe, return_index=True)
            people = self.people[probes.recording]
            for twinned in beyond_chance(people[probe], np.bincount(people)):
                recording = int(np.bincount(found_in[nearest][twinned.rows]).argmax())
                case = names_of(later).person[recording] if twinned.of_one_person else None
                if case not in linked_people:
                    seen = (
                        f"{twinned.rows.sum()} of {twinned.looked_up} rows of the study that were looked up "
                        f"stand in it again, exactly or nearly, most of them in {later.name(recording)}"
                    )
                    yield seen, case


def later_copy(campaign: str, seen: str, case: str | None) -> Concern:
    """The concern for what was seen in a campaign. `case` is a recording or a person of it."""
    text = f"Campaign {campaign}: {seen}. Remove the copies."
    return Concern("near_copy", text, None if case is None else f"{campaign}/{case}")


def _probes(training: Samples, channels: IntArray, view: View) -> Probes:
    known = _probes_so_far(training)
    if view not in known:
        known[view] = Probes.of(training, channels, view)
    return known[view]


@once
def _probes_so_far(training: Samples) -> dict[View, Probes]:
    return {}


@once
def _row_probes(training: Samples) -> tuple[Scale, list[tuple[Rows, FloatArray]]]:
    scale = Scale.of(training)
    probes = []
    for personal in (False, True):
        rows = Rows.of(training, scale, personal)
        some = rows.probes(training)
        probes.append((some, rows.room(some.values)))
    return scale, probes
