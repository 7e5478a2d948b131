"""Simulated geomagnetic walks in a mine. Nothing here was recorded, so the truth is known.

A main gallery has side galleries, each a row of segments. A class is a segment and a direction. The field
is the Earth's, about 49 µT, plus an anomaly of about 1 µT that depends on the place alone. Every walker
carries all phones at once, each phone with its own bias, gain and noise.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...arrays import FloatArray
from ...errors import InputError, require, require_positive

CAMPAIGNS = ("year0", "year3")
_EARTH = np.array([20.0, 0.0, -44.7])  # µT: north, west, up
_SEGMENT = 25.0  # metres
_WAVES = 12
_MOST_ROWS = 50_000_000


@dataclass(frozen=True)
class MineSpec:
    """The `data.simulation` keys."""

    segments: int = 12
    side_galleries: int = 2  # of two segments each, counted in `segments`
    phones: int = 3
    walkers: int = 3
    walks: int = 3  # there and back through every gallery, by each walker
    rate: float = 10.0
    anomaly: float = 1.0  # µT
    phone_bias: float = 0.15  # µT
    posture: float = 0.01  # radians by which walkers differ in how they hold the phones
    later_share: float = 0.5  # of the segments, at the far end, that the later campaign reaches
    boundary_shift: float = 3.0  # metres by which the later campaign's markers stand off
    change: float = 0.1  # the share of the anomaly's variance that is new in the later campaign
    seed: int = 0

    def __post_init__(self) -> None:
        key = "data.simulation"
        require_positive(key, phones=self.phones, walkers=self.walkers, walks=self.walks, rate=self.rate)
        require(self.side_galleries >= 0, f"{key}.side_galleries", self.side_galleries, "at least 0")
        least = 3 * self.side_galleries + 2
        require(self.segments >= least, f"{key}.segments", self.segments, f"at least {least}")
        require(0 <= self.later_share <= 1, f"{key}.later_share", self.later_share, "between 0 and 1")
        require(0 <= self.change <= 1, f"{key}.change", self.change, "between 0 and 1")
        require(
            0 <= self.boundary_shift < _SEGMENT / 2, f"{key}.boundary_shift", self.boundary_shift, "0 to 12 m"
        )
        passes = 4 * self.walkers * self.walks * self.segments * self.phones  # two ways, two campaigns
        if (rows := passes * (_SEGMENT * self.rate + 1000)) > _MOST_ROWS:  # a pass costs what 1,000 rows do
            raise InputError(
                f"{key} asks for about {rows:.3g} rows, but the limit is {_MOST_ROWS:,}. Lower its "
                "segments, phones, walkers, walks or rate."
            )

    @property
    def galleries(self) -> list[range]:
        """The segments of each; the main gallery is the last, and so is reached later."""
        sides = [range(2 * n, 2 * n + 2) for n in range(self.side_galleries)]
        return [*sides, range(2 * self.side_galleries, self.segments)]

    @property
    def edges(self) -> list[tuple[str, str]]:
        *sides, main = self.galleries
        pairs = [(n, n + 1) for gallery in self.galleries for n in gallery[:-1]]
        pairs += [(main[(k + 1) * len(main) // (len(sides) + 1)], side[0]) for k, side in enumerate(sides)]
        return [(_name(a), _name(b)) for a, b in pairs]

    @property
    def segment_of(self) -> dict[str, str]:
        return {f"{_name(n)}_{way}": _name(n) for n in range(self.segments) for way in ("in", "out")}


def _name(segment: int) -> str:
    return f"m{segment + 1:02d}"


def simulate_mine(spec: MineSpec) -> pd.DataFrame:
    """Both campaigns. The later one has the same walkers and phones, so that only time differs."""
    walks = []
    for later, campaign in enumerate(CAMPAIGNS):
        first = spec.segments - round(spec.later_share * spec.segments) if later else 0
        for walker, walk, number in np.ndindex(spec.walkers, spec.walks, len(spec.galleries)):
            gallery = spec.galleries[number]
            reach = range(max(first, gallery.start), gallery.stop)
            if not reach:
                continue
            for back in (0, 1):
                random = np.random.default_rng([spec.seed, 0, later, walker, walk, number, back])
                start = 1.7e9 + later * 9e7 + len(walks) * 3600
                groups = {"campaign": campaign, "subject": f"walker{walker + 1}"}
                groups["recording"] = f"walk{walk + 1}_gallery{number + 1}_{'out' if back else 'in'}"
                frame = _walk(spec, reach, number, walker, bool(back), bool(later), random)
                walks.append(frame.assign(time=frame["time"] + start, **groups))
    return pd.concat(walks, ignore_index=True)


def _walk(
    spec: MineSpec,
    reach: range,
    gallery: int,
    walker: int,
    back: bool,
    later: bool,
    random: np.random.Generator,
) -> pd.DataFrame:
    from scipy.spatial.transform import Rotation

    person = np.random.default_rng([spec.seed, 1, walker])
    pace = person.uniform(1.0, 1.4) * random.uniform(0.95, 1.05)
    posture = person.normal(0, spec.posture, 3)
    time = np.arange(0, len(reach) * _SEGMENT / pace, 1 / spec.rate)
    place = reach.stop * _SEGMENT - pace * time - 1e-9 if back else reach.start * _SEGMENT + pace * time
    markers = np.arange(1, spec.segments) * _SEGMENT
    if later:
        markers += spec.boundary_shift * np.random.default_rng([spec.seed, 2]).choice([-1, 1], len(markers))
    segment = np.clip(np.searchsorted(markers, place, side="right"), reach.start, reach.stop - 1)

    field = _anomaly(place, [spec.seed, 3])
    if later:
        field = np.sqrt(1 - spec.change) * field + np.sqrt(spec.change) * _anomaly(place, [spec.seed, 4])
    heading = np.random.default_rng([spec.seed, 5, gallery]).uniform(0.3, 2.8) - np.pi * back
    sway = 0.01 * np.sin(2 * np.pi * 1.5 * pace * time[:, None] + random.uniform(0, 2 * np.pi, 3))
    attitude = np.array([0.0, 0.5, heading]) + posture + sway  # roll, pitch, yaw, turning about Y, X and Z
    turn = Rotation.from_euler("ZXY", attitude[:, ::-1]).inv()
    true = turn.apply(_EARTH + spec.anomaly * field)
    gravity = turn.apply([0.0, 0.0, -1.0])
    labels = np.array([f"{_name(n)}_{'out' if back else 'in'}" for n in range(spec.segments)])[segment]

    names = [f"{kind}_{axis}" for kind in ("mag", "grav") for axis in "xyz"] + ["roll", "pitch", "yaw"]
    phones = []
    for number in range(spec.phones):
        phone = np.random.default_rng([spec.seed, 6, number])
        bias = phone.normal(0, spec.phone_bias, 3)
        gain = phone.normal(1, 0.002, 3)
        noise = phone.uniform(0.1, 0.45)
        measured = true * gain + bias + random.normal(0, noise, true.shape)
        others = np.hstack([gravity, attitude]) + random.normal(0, 0.001, (len(time), 6))
        frame = pd.DataFrame(np.hstack([measured, others]), columns=pd.Index(names))
        phones.append(frame.assign(time=time, label=labels, device=f"phone{number + 1}"))
    return pd.concat(phones, ignore_index=True)


def _anomaly(place: FloatArray, seed: list[int]) -> FloatArray:
    """[n, 3] with unit variance: waves from a few metres long to several segments."""
    random = np.random.default_rng(seed)
    lengths = np.exp(random.uniform(np.log(6), np.log(200), (3, _WAVES)))
    phases = random.uniform(0, 7, (3, _WAVES))
    return np.sin(2 * np.pi * place[:, None, None] / lengths + phases).sum(axis=2) * np.sqrt(2 / _WAVES)
