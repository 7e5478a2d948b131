"""What a study stores to know its recordings again in a later campaign. None of them can be read from it.

Stretches and rows are turned into codes, as coarse as they can be while different people seldom share one.
The codes are not stored. Each sets a bit in a table of which a quarter is set in the end, so a quarter of all
codes that anybody might try seem to be there. Only a copy has far more than a quarter of its codes there.
"""

import base64
import io
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ....arrays import BoolArray, IntArray
from ...remembering import remembered
from ...signals import Samples
from ...table import Concern
from ..layout import people_of
from .codes import Codes, Coding, codes_of, codings_of, mixed
from .later import Specimens, later_copy
from .links import by_case, few_cases, names_of
from .rows import Rows, Scale
from .shapes import Probes
from .traces import View, lively_channels

_BITS_PER_CODE = 3.5  # a quarter of the bits are then set
_SHARED = 0.03  # of a new person's codes may meet the study's
_MARGIN = 0.05  # and twice as many, and so many more, of one recording's
_MOST_AGAIN = 0.25  # more of a recording that repeats itself. Windows that overlap must stay in sight
_LUCK = 1e-6


class _Table(NamedTuple):
    bits: BoolArray
    shared: float  # how often the code of a new person would be among those that set them

    @classmethod
    def of(cls, codes: Codes) -> "_Table":
        """Of the codes that have one owner. A new one meets them as often as two owners have met."""
        usable = codes.code[~codes.repeats]
        pairs = np.unique(mixed(usable, codes.owner[~codes.repeats]), return_index=True)[1]
        code, owners = np.unique(usable[pairs], return_counts=True)
        single = code[owners == 1]
        bits = np.zeros(8 * int(np.ceil(_BITS_PER_CODE * len(single) / 8)), dtype=bool)
        if 4 * len(single) <= len(pairs):
            return cls(bits, 1.0)
        bits[single % np.uint64(len(bits))] = True
        return cls(bits, round(2 * int(np.count_nonzero(owners == 2)) / len(pairs), 4))

    def copied(self, codes: Codes, group: IntArray) -> BoolArray:
        """[recordings]: whether more of its group's codes are in the table than luck explains."""
        from scipy.special import bdtrc

        code, first, times = np.unique(codes.code, return_index=True, return_counts=True)

        def count(chosen: BoolArray) -> IntArray:
            return np.bincount(group[codes.recording[first[chosen]]], minlength=group.max() + 1)

        tested = ~codes.repeats[first]
        asked = count(tested)
        known = count(tested & self.bits[code % np.uint64(len(self.bits))])
        # A heart that repeats itself within the campaign will repeat what it did in the study too.
        again = np.minimum(2 * count(times > 1) / np.maximum(1, count(times > 0)), _MOST_AGAIN)
        met = np.minimum(1, _MARGIN + 2 * self.shared + again)
        chance = 1 - (1 - self.bits.mean()) * (1 - met)
        return (bdtrc(known - 1, asked, chance) * len(asked) < _LUCK)[group]


@dataclass(frozen=True)
class Sketch:
    """Enough of a study's recordings to know them again, and too little to read them."""

    channels: IntArray
    scale: Scale | None  # for a table of features
    tables: dict[Coding, _Table]

    @staticmethod
    @remembered("Sketching the recordings")
    def of(samples: Samples, of_rows: bool) -> "Sketch":
        """`of_rows`: each row is a window, as in a table of features."""
        channels = lively_channels(samples)
        scale = Scale.of(samples) if of_rows else None
        tables = {}
        for coding in codings_of(samples, channels, scale):
            if rung := _coarsest(codes_of(samples, channels, scale, coding)):
                fineness, table = rung
                tables[replace(coding, fineness=fineness)] = table
        return Sketch(channels, scale, tables)

    def to_text(self) -> str:
        """JSON, with each table in base64."""
        tables = [
            {
                "coding": vars(coding),
                "shared": shared,
                "bits": base64.b64encode(np.packbits(bits).tobytes()).decode(),
            }
            for coding, (bits, shared) in self.tables.items()
        ]
        scale = self.scale and {name: values.tolist() for name, values in vars(self.scale).items()}
        return json.dumps({"channels": self.channels.tolist(), "scale": scale, "tables": tables})

    @classmethod
    def from_text(cls, text: str) -> "Sketch | Specimens":
        """What `to_text` wrote, or what 0.2.0 stored in its place."""
        if not text.startswith("{"):
            return _stored_specimens(text)
        stored = json.loads(text)
        tables = {}
        for table in stored["tables"]:
            coding = Coding(**table["coding"] | {"view": View(*table["coding"]["view"])})
            bits = np.unpackbits(np.frombuffer(base64.b64decode(table["bits"]), np.uint8)) > 0
            tables[coding] = _Table(bits, table["shared"])
        scale = stored["scale"] and Scale(**{name: np.array(part) for name, part in stored["scale"].items()})
        return cls(np.array(stored["channels"]), scale, tables)

    def concerns(self, campaign: str, later: Samples) -> list[Concern]:
        """The recordings and the people of a later campaign that repeat the sketched ones."""
        people = people_of(later)[1]
        recordings = np.arange(len(people))
        groupings = (recordings, people, np.zeros_like(people))
        copied = np.zeros((len(groupings), len(people)), dtype=bool)
        for coding, table in self.tables.items():
            codes = next(codes_of(later, self.channels, self.scale, coding))[1]
            copied |= [table.copied(codes, group) for group in groupings]
        itself, by_person, as_a_whole = copied
        names = names_of(later)
        cases = {*by_case(recordings[itself], names.recording.__getitem__, names.person.__getitem__)}
        cases |= {names.person[number] for number in recordings[by_person & ~np.isin(people, people[itself])]}
        seen = "repeats the study's own recordings, exactly or nearly"
        if as_a_whole.any() and not cases:
            return [later_copy(campaign, f"a part of it {seen}", None)]
        return few_cases(later_copy(campaign, f"{case} {seen}", case) for case in cases)


def _coarsest(ladder: Iterator[tuple[float, Codes]]) -> tuple[float, _Table] | None:
    """The first fineness at which people seldom share a code, with its table. None if they always do."""
    tried: list[tuple[float, _Table]] = []
    for fineness, codes in ladder:
        table = _Table.of(codes)
        if table.shared <= _SHARED:
            return fineness, table
        if table.shared < 0.4:
            tried.append((fineness, table))
    # Where the study's own recordings hold copies, even the finest codes are shared.
    least = min((table.shared for _, table in tried), default=0)
    return next((rung for rung in tried if rung[1].shared <= least + _SHARED), None)


def _stored_specimens(text: str) -> Specimens:
    """0.2.0 stored some stretches and rows themselves, as base64 of an .npz file."""
    header, channels, people, *arrays = np.load(io.BytesIO(base64.b64decode(text))).values()
    about = json.loads(header.tobytes())
    shapes = {View(*view): Probes(*arrays[3 * n : 3 * n + 3]) for n, view in enumerate(about["views"])}
    arrays = arrays[3 * len(shapes) :]
    scale = Scale(*arrays[:4]) if arrays else None
    rows = [
        (Rows(arrays[n].astype(np.float32), arrays[n + 1]), arrays[n + 2]) for n in range(4, len(arrays), 3)
    ]
    return Specimens(channels, shapes, scale, rows, people, about["names"])
