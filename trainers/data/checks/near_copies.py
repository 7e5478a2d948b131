"""Recordings that stand twice, but rounded, rescaled, trimmed, resampled or with a dead channel."""

import base64
import io
import json
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from typing import NamedTuple

import numpy as np

from ...arrays import BoolArray, FloatArray, IntArray
from ..signals import BLOCK, Samples
from ..splits import Fold
from ..table import Concern
from .layout import facing, in_turns, once, people_of, scattered
from .rounding import rounded_copies
from .rows import Rows, Scale, most_twinned
from .shapes import Probes, Trace, View, lively_channels, views_of

_ONE_SENSOR = 0.99  # two sensors that are worn together correlate less than this
_STORED_PROBES = (192, 96)  # of the first two views
_STORED_ROWS = 400
_REMEDY = "Remove the copies, or give them the groups of their originals."


class Match(NamedTuple):
    """Two recordings that share a stretch, and what shows it."""

    first: int
    second: int
    likeness: float
    how: str


class Twins(NamedTuple):
    """Rows that were looked up, and the near copies of them."""

    recording: IntArray  # of each row that was looked up
    probe: IntArray  # for each twin: which of those it matches,
    found_in: IntArray  # and its own recording


@dataclass(frozen=True)
class Sketch:
    """Enough of a study's recordings to know them again in a later campaign."""

    channels: IntArray
    shapes: dict[View, Probes]
    scale: Scale | None  # this and `rows`: for a table of features
    rows: list[tuple[Rows, FloatArray]]  # on the common scale and the personal, each with its room
    people: IntArray  # of each recording
    names: Sequence[str]  # likewise

    @classmethod
    def of(cls, samples: Samples, of_rows: bool) -> "Sketch":
        """The small one that a study stores. `of_rows`: each row is a window."""
        shapes, people = {}, people_of(samples)[1]
        for (view, probes), most in zip(_search(samples)[0].items(), _STORED_PROBES, strict=False):
            order = scattered(len(probes.length))
            order = order[in_turns(probes.recording[order])]
            shapes[view] = probes[order[in_turns(people[probes.recording[order]])][:most]]
        scale, rows = _row_probes(samples, _STORED_ROWS) if of_rows else (None, [])
        parts = [*shapes.values(), *(some for some, _ in rows)]
        used = np.unique(np.concatenate([part.recording for part in parts]))
        return cls(
            lively_channels(samples),
            {view: replace(one, recording=used.searchsorted(one.recording)) for view, one in shapes.items()},
            scale,
            [(Rows(one.values, used.searchsorted(one.recording)), room) for one, room in rows],
            people[used],
            samples.recordings["recording"].iloc[used].tolist(),
        )

    def to_text(self) -> str:
        """Base64 of an .npz file."""
        header = json.dumps({"views": list(self.shapes), "names": self.names}).encode()
        arrays = [np.frombuffer(header, np.uint8), self.channels, self.people]
        arrays += [array for probes in self.shapes.values() for array in astuple(probes)]
        arrays += astuple(self.scale) if self.scale else ()
        for rows, room in self.rows:
            arrays += [
                rows.values.clip(-6e4, 6e4).astype(np.float16),
                rows.recording,
                room.astype(np.float32),
            ]
        np.savez_compressed(file := io.BytesIO(), *arrays)
        return base64.b64encode(file.getvalue()).decode()

    @classmethod
    def from_text(cls, text: str) -> "Sketch":
        header, channels, people, *rest = np.load(io.BytesIO(base64.b64decode(text))).values()
        about = json.loads(header.tobytes())
        shapes = {View(*view): Probes(*rest[3 * n : 3 * n + 3]) for n, view in enumerate(about["views"])}
        rest = rest[3 * len(shapes) :]
        rows = [(Rows(rest[n].astype(np.float32), rest[n + 1]), rest[n + 2]) for n in range(4, len(rest), 3)]
        return cls(channels, shapes, Scale(*rest[:4]) if rest else None, rows, people, about["names"])

    def concerns(self, campaign: str, later: Samples, known: Sequence[Match] = ()) -> list[Concern]:
        """What a later campaign holds of the sketched recordings, beside the matches that are `known`."""
        matches = list(known)
        for view, probes in self.shapes.items():
            matches += _matches(Trace.of(later, self.channels, view), probes, own=False)
        if matches:
            best, count = max(matches, key=lambda one: one.likeness), len({one.second for one in matches})
            seen = (
                f"{count} of its {len(later.recordings)} recordings repeat the study's own: "
                f"{later.name(best.second)} shares a stretch with {self.names[best.first]}, {best.how}"
            )
            return [Concern("near_copy", f"Campaign {campaign}: {seen}. Remove the copies.")]
        for personal, (probes, room) in enumerate(self.rows):
            assert self.scale is not None
            probe, found_in = Rows.of(later, self.scale, bool(personal)).twins(
                probes.values, self.scale, room
            )
            if worst := most_twinned(self.people[probes.recording], np.isin(np.arange(len(room)), probe)):
                seen = (
                    f"{worst[0]} of {worst[1]} rows of the study that were looked up stand in it again, "
                    f"exactly or nearly, most of them in {later.name(int(np.bincount(found_in).argmax()))}"
                )
                return [Concern("near_copy", f"Campaign {campaign}: {seen}. Remove the copies.")]
        return []


def later_copies(training: Samples, of_rows: bool, campaign: str, later: Samples) -> list[Concern]:
    """What a later campaign holds of the training recordings. It sees more than their stored `Sketch`."""
    channels, known = lively_channels(training), _search(training)[0]
    views = views_of(training)[:2] + views_of(training, later)[2:]
    shapes = {view: known.get(view) or Trace.of(training, channels, view).probes() for view in views}
    scale, rows = _all_row_probes(training) if of_rows else (None, [])
    whole = Sketch(
        channels, shapes, scale, rows, people_of(training)[1], training.recordings["recording"].tolist()
    )
    # A short excerpt may lie between the training side's probes, and only a finer copy can be rounded.
    back = _rounded(later, training, channels)
    back += _matches(
        Trace.of(training, channels, views[0]), Trace.of(later, channels, views[0]).probes(), False
    )
    turned = [one._replace(first=one.second, second=one.first) for one in back]
    return whole.concerns(campaign, later, turned + _rounded(training, later, channels))


def near_copies(samples: Samples, fold: Fold, of_rows: bool) -> Iterator[Concern]:
    """Near copies across the fold's sides. `of_rows`: also look at single rows."""
    matches = _search(samples)[1]
    for name, side, other_name, other in facing(fold):
        across = [one for one in matches if side[one.first] and other[one.second]]
        if across:
            best, count = max(across, key=lambda one: one.likeness), len({one.first for one in across})
            yield Concern(
                "near_copy",
                f"{count} of the {side.sum()} {name} recordings stand on the {other_name} side too: "
                f"{samples.name(best.first)} shares a stretch with {samples.name(best.second)}, {best.how}. "
                f"{_REMEDY}",
            )
        elif of_rows and (seen := _twinned(samples, side, other) or _twinned(samples, other, side)):
            yield Concern(
                "near_copy", f"Rows stand on both the {name} and the {other_name} side: {seen}. {_REMEDY}"
            )


@once
def _search(samples: Samples) -> tuple[dict[View, Probes], list[Match]]:
    """The probes of each view, and all matches among the recordings, each both ways round."""
    channels, shapes = lively_channels(samples), {}
    matches = _rounded(samples, samples, channels)
    for view in views_of(samples):
        trace = Trace.of(samples, channels, view)
        shapes[view] = trace.probes()
        matches += _matches(trace, shapes[view], own=True)
    table = samples.recordings
    person = people_of(samples)[1] if len(samples.groups("subject")) > 1 else np.zeros(len(table))
    others = table.drop(columns=["recording", "subject", BLOCK], errors="ignore").to_numpy()
    # One person's two devices may truly have moved alike. That is a `same_walk`.
    best = {
        (one.first, one.second): one
        for one in sorted(matches, key=lambda one: one.likeness)
        if one.likeness >= _ONE_SENSOR
        or person[one.first] != person[one.second]
        or (others[one.first] == others[one.second]).all()
    }.values()
    return shapes, [*best, *(one._replace(first=one.second, second=one.first) for one in best)]


def _matches(trace: Trace, probes: Probes, own: bool) -> list[Match]:
    probe, found_in, likeness = (part.tolist() for part in trace.find(probes, own))
    return [
        Match(int(probes.recording[n]), second, r, f"down to its noise (correlation {r:.3f})")
        for n, second, r in zip(probe, found_in, likeness, strict=True)
    ]


def _rounded(coarse: Samples, fine: Samples, channels: IntArray) -> list[Match]:
    return [
        Match(copy, source, 1.0, f"once both are rounded to {10**-decimals:g}")
        for copy, source, decimals in rounded_copies(coarse, fine, channels)
    ]


def _row_probes(samples: Samples, most: int | None) -> tuple[Scale, list[tuple[Rows, FloatArray]]]:
    scale, probes = Scale.of(samples), []
    for personal in (False, True):
        rows = Rows.of(samples, scale, personal)
        some = rows.some(people_of(samples)[1])[:most]
        probes.append((Rows(rows.values[some], rows.recording[some]), rows.room(rows.values[some])))
    return scale, probes


@once
def _all_row_probes(samples: Samples) -> tuple[Scale, list[tuple[Rows, FloatArray]]]:
    return _row_probes(samples, None)


@once
def _twins(samples: Samples) -> list[Twins]:
    scale, found = Scale.of(samples), []
    for personal in (False, True):
        rows = Rows.of(samples, scale, personal)
        some = rows.some(people_of(samples)[1])
        found.append(Twins(rows.recording[some], *rows.twins(rows.values[some], scale, None)))
    return found


def _twinned(samples: Samples, side: BoolArray, other: BoolArray) -> str | None:
    people = people_of(samples)[1]
    for recording, probe, found_in in _twins(samples):
        across, own = side[recording[probe]] & other[found_in], side[recording]
        twinned = np.isin(np.arange(len(recording)), probe[across])
        if worst := most_twinned(people[recording[own]], twinned[own]):
            first = np.bincount(recording[twinned]).argmax()
            second = np.bincount(found_in[across & (recording[probe] == first)]).argmax()
            return (
                f"{worst[0]} of {worst[1]} rows that were looked up have a near copy there, most often a row "
                f"of {samples.name(int(first))} in {samples.name(int(second))}"
            )
    return None
