"""Whether new signals lie among known ones, and what would have to be undone if they do not.

A window is described by a few traits of each channel, and its distance is that to the nearest known window.
The yardstick is the same distance among the known groups. A cause is named only where undoing it brings
the new windows back.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, permutations, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import AnalysisError
from .causes import Cause, GroupShift, are, listed
from .pooling import POOL, cells_of, means_of, pools_of

Array = NDArray[Any]
Turn = tuple[tuple[int, ...], tuple[int, ...]]  # the order of some channels, and their signs

FEWEST_WINDOWS = 10  # of a group that is judged
_MOST_WINDOWS = 400  # of a group that are measured; a quarter of them look for the cause
_MARGIN = 1.15  # over the yardstick, and more for few windows
_RATE_RATIO = 1.2
_PACES = (2, 4)  # times too fast, as a wrong clock or a missing one may hide
_PACE_GAIN, _PACE_WINDOWS = 0.9, 100  # as `_GAIN`; and the fewest windows that can tell
_UNIT_RATIO = 2.5  # a scale beyond it is no matter of a livelier person
_GAIN = 0.85  # of its distance at most is left by a repair that counts
_KNOWN_TURN = 0.95  # what a turn leaves of a known group's distance, for it to be no fault
_PLAIN_GAIN = 0.5  # the same within the yardstick, for a small scale or an offset, as people have them too
_FLOOR = 0.02  # of a channel's spread: movement below it is noise
_MOST_SWAPPED = 16  # channels among which swaps are tried
_MOST_TURNS = 32  # in which the groups of an axis are left out
_SHORTEST_ALONE = 16  # samples. The traits of a shorter window would nearly spell it out, so those are pooled
_GRAIN = 32  # steps to a plain difference. Exact traits of two overlapping windows would give samples away
_TRAITS = ("level", "spread", "roughness", "skew", "correlation with the next axis")


class _Distance(NamedTuple):
    """Of a group's windows from the known ones, on one part of the channels."""

    typical: float
    limit: float  # the most that it may be
    mixed: bool  # the nearest known windows are of several classes


class _Repair(NamedTuple):
    """Windows with a cause undone."""

    windows: Array
    cost: float  # a factor on its distance, which favours the simpler cause
    cause: Cause
    turn: Turn | None = None


@dataclass(frozen=True)
class KnownSignals:
    """The traits of known windows, and how far their groups lie apart.

    Unless it is made `by_class`, it is blurred so that no window can be read back, and may be passed on.
    """

    channels: Array  # [channels] their names
    sensors: Array  # [channels] the same name for the axes of one sensor
    scale: Array  # [channels]
    traits: Array  # [windows, channels, traits]
    labels: Array  # [windows]
    units: Array  # [windows] a number for each person on each device, and so on
    sizes: Array  # [windows, channels] root mean square
    flat: Array  # [channels] the share of the windows in which it stands still
    yardsticks: Array  # [parts, classes + 1]: for a group of mostly that class, and last for any other
    rates: Array  # Hz: the least, the median and the greatest; empty without a clock
    paces: Array  # [paces, some windows, channels, traits] of their first half, and quarter

    @classmethod
    def of(
        cls,
        windows: Array,
        labels: Array,
        groups: pd.DataFrame,
        channels: Sequence[str],
        sensors: Sequence[str],
        rates: Array,
        by_class: bool = False,
    ) -> "KnownSignals":
        """`windows` are [n, length, channels], each with a class code, a row of `groups` and a rate (0 if
        unknown). `by_class`: new windows will have labels too, and are set beside their own class only."""
        variance = pd.Series(windows.var(axis=(0, 1), dtype=np.float64))
        scale = np.sqrt(variance.groupby(np.array(sensors)).transform("mean").to_numpy())
        scale = np.where(scale > 0, scale, np.median(scale[scale > 0]) if scale.any() else 1)
        rates = np.quantile(rates[rates > 0], [0, 0.5, 1]) if rates.any() else np.zeros(0)
        still = _still(windows, scale)
        none = np.zeros(0)  # for what is worked out below
        names = np.array(channels), np.array(sensors)
        units = np.zeros(len(groups), dtype=int)
        for number, (_, rows) in enumerate(_units(groups)):
            units[rows] = number
        known = cls(*names, scale, none, labels, units, _sizes(windows), still, none, rates, none)
        paces = known._paced(windows[_thinned(np.arange(len(windows)), _MOST_WINDOWS)])
        known = replace(known, traits=known._all_traits(windows), paces=paces)
        axes, judged = _left_out(groups, labels, units)
        if by_class:
            kept = known
            pools = [list(np.arange(len(labels))[:, None])] * len(known._parts)
        else:
            pools = known._pools(axes, windows.shape[1])
            kept = known._blurred(pools)
        return replace(kept, yardsticks=known._yardsticks(kept, pools, axes, judged, by_class))

    def compare(
        self,
        windows: Array,
        groups: pd.DataFrame,
        rates: Array,
        labels: Array | None = None,
        explained: int = 4,
    ) -> list[GroupShift]:
        """Each group of these windows, the furthest first, with the causes of the first `explained`.

        Groups of too few windows are judged as one.
        """
        if labels is not None:
            shared = np.isin(labels, self.labels)
            windows, rates, labels = windows[shared], rates[shared], labels[shared]
            groups = groups.loc[shared]
        if len(windows) < FEWEST_WINDOWS:
            raise AnalysisError(
                f"It takes {FEWEST_WINDOWS} windows to compare signals, but there are {len(windows)}."
            )
        measured = []
        for group, rows in self._groups(windows, groups):
            some = _thinned(rows, _MOST_WINDOWS)
            sample = windows[some]
            codes = None if labels is None else labels[some]
            distances = [self._measure(sample[:, :, part], n, codes) for n, part in enumerate(self._parts)]
            measured.append((max(part.typical / part.limit for part in distances), group, rows, distances))
        measured.sort(key=lambda entry: -entry[0])

        shifts = []
        for rank, (distance, group, rows, distances) in enumerate(measured):
            search = rank < explained
            causes = self._causes_of_group(windows, labels, rows, distances, search)
            named = [cause for cause in causes if cause.kind != "other"]
            rate = self._other_rate(float(np.median(rates[rows])))
            if search and not rate and not named and all(part.mixed for part in distances):
                rate = self._hidden_rate(windows[_thinned(rows, _MOST_WINDOWS)])
            causes = [rate, *named] if rate else causes
            shifts.append(GroupShift(group, len(rows), round(distance, 3), tuple(causes)))
        return sorted(shifts, key=lambda shift: not shift.unlike)

    def _causes_of_group(
        self, windows: Array, labels: Array | None, rows: Array, distances: Sequence[_Distance], search: bool
    ) -> list[Cause]:
        """Of the group with these rows, part by part. Unless it may `search`, only dead channels."""
        some = _thinned(rows, _MOST_WINDOWS // 4)
        codes = None if labels is None else labels[some]
        in_other_units = list(self._other_sizes(windows[_thinned(rows, _MOST_WINDOWS)])[0])
        causes = []
        for part, (typical, limit, mixed) in zip(self._parts, distances, strict=True):
            sample = windows[some][:, :, part]
            beyond = typical > limit or bool(np.isin(self.sensors[part], in_other_units).any())
            if (beyond or windows.shape[1] > 1) and (dead := self._dead(sample, part)):
                causes += dead
            elif search and (beyond or len(rows) >= 3 * FEWEST_WINDOWS):
                causes += self._causes(sample, part, codes, limit, beyond, mixed)
        return causes

    def other_units(self, windows: Array, groups: pd.DataFrame) -> dict[str, float]:
        """The sensors that are plainly in other units in some group, each with how many times as large.

        A sensor that is far too small may only be at rest. So it counts if its size is steady, as gravity's
        is, or if scaling it up makes known signals of it.
        """
        factors = {}
        for _, rows in self._groups(windows, groups):
            some = windows[_thinned(rows, _MOST_WINDOWS)]
            plain, doubted = self._other_sizes(some)
            factors |= plain
            if not doubted or len(rows) < 3 * FEWEST_WINDOWS:
                continue
            (shift,) = self.compare(some, pd.DataFrame(index=range(len(some))), np.zeros(len(some)))
            for cause in shift.causes:
                if cause.is_beyond(2 * _UNIT_RATIO):
                    factors |= {
                        doubted[name]: cause.amount or 0 for name in cause.channels if name in doubted
                    }
        return factors

    def _groups(self, windows: Array, groups: pd.DataFrame) -> Iterator[tuple[dict[str, str], Array]]:
        """As `_units`, but recordings with a plain fault stand apart, or the others would outvote them."""
        recordings = groups["recording"].to_numpy() if "recording" in groups else np.zeros(len(groups))
        for group, rows in _units(groups):
            by_faults: defaultdict[tuple[str, ...], list[Array]] = defaultdict(list)
            for places in pd.Series(rows).groupby(recordings[rows], sort=False).indices.values():
                faults = self._plain_faults(windows[_thinned(rows[places], _MOST_WINDOWS)])
                by_faults[faults].append(rows[places])
            if len(by_faults) == 1:
                yield group, rows
                continue
            for faults, by_recording in by_faults.items():
                names = [str(recordings[of_recording[0]]) for of_recording in by_recording]
                joined = np.sort(np.concatenate(by_recording))
                if len(joined) >= FEWEST_WINDOWS:
                    yield (group | {"recording": listed(names, 2)} if faults else group), joined

    def _plain_faults(self, windows: Array) -> tuple[str, ...]:
        """The channels that are dead and the sensors in other units, as far as one class alone can show."""
        if len(windows) < FEWEST_WINDOWS or windows.shape[1] == 1:
            return ()
        dead = (_still(windows, self.scale) > 0.9) & (self.flat == 0)
        return (*self.channels[dead].tolist(), *self._other_sizes(windows)[0])

    def _other_sizes(self, windows: Array) -> tuple[dict[str, float], dict[str, str]]:
        """The factor of each sensor whose size alone shows other units; and by channel, the doubtful ones."""
        plain, doubted = {}, {}
        sizes = _sizes(windows)
        for sensor in dict.fromkeys(self.sensors.tolist()):
            old, new = (np.linalg.norm(one[:, self.sensors == sensor], axis=1) for one in (self.sizes, sizes))
            low, usual, high = np.quantile(old, [0.05, 0.5, 0.95])
            size = np.median(new)
            if not usual or not size:
                continue
            if size > 3 * old.max() or (size < old.min() / 3 and high < 2 * low):
                plain[sensor] = float(size / usual)
            elif not 1 / 3 < size / usual < 3:
                doubted |= dict.fromkeys(self.channels[self.sensors == sensor].tolist(), sensor)
        return plain, doubted

    def _is_mixed(self, nearest: Array) -> bool:
        """Whether these known windows are of several classes, as far as all the known ones are."""
        own, usual = (np.bincount(one).max() / len(one) for one in (self.labels[nearest], self.labels))
        return bool(own <= np.clip(usual + 0.15, 0.6, 0.85))

    @cached_property
    def _parts(self) -> list[Array]:
        """Each sensor with three axes is judged by itself, and all other channels together."""
        each = [np.flatnonzero(self.sensors == name) for name in dict.fromkeys(self.sensors.tolist())]
        triples = [own for own in each if len(own) == 3]
        rest = [own for own in each if len(own) != 3]
        return [*triples, *([np.sort(np.concatenate(rest))] if rest else [])]

    def _is_triple(self, part: Array) -> bool:
        return len(part) == 3 and len(set(self.sensors[part])) == 1

    def _all_traits(self, windows: Array) -> Array:
        each = [self._traits(windows[:, :, part], part) for part in self._parts]
        return np.concatenate(each, axis=1)[:, np.argsort(np.concatenate(self._parts))]

    def _paced(self, windows: Array, thinned: bool = False) -> Array:
        """For each pace, the traits of every so-manieth sample, or else of as many samples in a row."""
        each = [windows[:, ::pace] for pace in _PACES if windows.shape[1] >= 6 * pace]
        return np.array([self._all_traits(one if thinned else windows[:, : one.shape[1]]) for one in each])

    def _traits(self, windows: Array, part: Array) -> Array:
        """Weighted so that 1 is a plain difference in any of them. A row of features has only its level."""
        scaled = windows / self.scale[part]
        level = scaled.mean(axis=1)
        if windows.shape[1] == 1:
            return (2 * level[:, :, None]).astype(np.float32)
        spread = scaled.std(axis=1) + _FLOOR
        standard = (scaled - level[:, None]) / spread[:, None]
        roughness = (np.abs(np.diff(scaled, axis=1)).mean(axis=1) + _FLOOR) / spread
        link = (standard * np.roll(standard, -1, axis=2)).mean(axis=1) * self._is_triple(part)
        skew = np.tanh((standard * standard * standard).mean(axis=1))
        traits = [2 * level, np.log(spread), np.log(roughness), skew / 2, link]
        return np.stack(traits, axis=2).astype(np.float32)

    def _nearest(
        self, traits: Array, part: Array, labels: Array | None, among: Array | None = None
    ) -> tuple[Array, Array]:
        """Each window's distance to the nearest known one, and which that is. NaN where there is none."""
        distance, nearest = np.full(len(traits), np.nan), np.zeros(len(traits), dtype=int)
        among = np.ones(len(self.labels), dtype=bool) if among is None else among
        for code in [None] if labels is None else np.unique(labels):
            rows = slice(None) if code is None else labels == code
            if len(others := np.flatnonzero(among if code is None else among & (self.labels == code))):
                old = self.traits[others][:, part].reshape(len(others), -1)
                new = traits[rows].reshape(-1, old.shape[1]) - (centre := old.mean(axis=0))
                old = old - centre
                best = ((old * old).sum(axis=1) / 2 - new @ old.T).argmin(axis=1)
                distance[rows], nearest[rows] = np.linalg.norm(new - old[best], axis=1), others[best]
        return distance, nearest

    def _pools(self, axes: Sequence[Array], length: int) -> list[list[Array]]:
        """For each part, the windows that are kept as one. Their order tells nothing of time."""
        if len(self.labels) < POOL:
            raise AnalysisError(f"The known recordings have fewer than {POOL} windows.")
        if length >= _SHORTEST_ALONE:
            order = np.lexsort((self.traits[:, 0, 0], self.units, self.labels))
            return [list(order[:, None])] * len(self._parts)
        cells = cells_of([self.labels, self.units, *axes])
        return [pools_of(self.traits[:, part], cells) for part in self._parts]

    def _blurred(self, pools: Sequence[Sequence[Array]]) -> "KnownSignals":
        """The same, with a rounded mean for each pool."""
        order = np.argsort(np.concatenate(self._parts))

        def means(values: Array, by_part: Sequence[Sequence[Array]]) -> Array:
            each = [means_of(values[:, part], own) for part, own in zip(self._parts, by_part, strict=True)]
            return np.concatenate(each, axis=1)[:, order]

        def commonest(codes: Array) -> Array:
            return np.array([np.bincount(codes[rows]).argmax() for rows in pools[0]])

        paces = [
            means(traits, [pools_of(traits[:, part], [np.arange(len(traits))]) for part in self._parts])
            for traits in self.paces
        ]
        mantissa, exponent = np.frexp(means(self.sizes, pools))
        return replace(
            self,
            traits=_rounded(means(self.traits, pools)),
            sizes=np.ldexp(_rounded(2 * mantissa) / 2, exponent),
            labels=commonest(self.labels),
            units=commonest(self.units),
            paces=_rounded(np.array(paces)),
        )

    def _yardsticks(
        self,
        kept: "KnownSignals",
        pools: Sequence[Sequence[Array]],
        axes: Sequence[Array],
        unit: Array,
        by_class: bool,
    ) -> Array:
        """Each group is left out in turn, and the one that then lies furthest from what is `kept` counts."""
        yardsticks = np.full((len(self._parts), self.labels.max() + 2), np.nan)
        for (number, part), axis in product(enumerate(self._parts), axes):
            members = np.concatenate(pools[number])
            firsts = np.cumsum([0, *map(len, pools[number][:-1])])
            distance = np.full(len(axis), np.nan)
            for out in (axis == code for code in np.unique(axis)):
                own = self.labels[out] if by_class else None
                apart = ~np.logical_or.reduceat(out[members], firsts)
                distance[out] = kept._nearest(self.traits[out][:, part], part, own, apart)[0]
            by_unit = pd.Series(distance).groupby(unit).agg(_typical)
            by_both: Any = pd.Series(distance).groupby([self.labels, unit]).agg(_typical)
            own = [*by_both.groupby(level=0).max().reindex(range(yardsticks.shape[1] - 1)), by_unit.max()]
            yardsticks[number] = np.fmax(yardsticks[number], own)
        if np.isnan(yardsticks[:, -1]).any():
            raise AnalysisError(
                "The known recordings are too few to say how much they differ among themselves."
            )
        return np.fmax(yardsticks, yardsticks[:, -1:]).clip(0.05)

    def _measure(self, windows: Array, number: int, labels: Array | None) -> _Distance:
        """`windows` have only the channels of the part with this number."""
        part = self._parts[number]
        distance, nearest = self._nearest(self._traits(windows, part), part, labels)
        classes = np.bincount(self.labels[nearest])
        mixed = self._is_mixed(nearest)
        yardstick = self.yardsticks[number, -1 if mixed else classes.argmax()]
        limit = float(yardstick * (_MARGIN + 1 / math.sqrt(len(windows))))
        return _Distance(_typical(distance), limit, mixed)

    def _other_rate(self, rate: float) -> Cause | None:
        if (
            not rate
            or not len(self.rates)
            or self.rates[0] / _RATE_RATIO <= rate <= self.rates[-1] * _RATE_RATIO
        ):
            return None
        usual = float(self.rates[1])
        return Cause(
            "rate", (), f"the rate is {rate:.3g} Hz, against {usual:.3g} Hz in training", rate / usual
        )

    def _hidden_rate(self, windows: Array) -> Cause | None:
        """Signals that are sampled too fast look more like the known ones once they are thinned out."""

        def far(new: Array, old: Array) -> float:
            known = replace(self, traits=old, labels=np.zeros(len(old), dtype=int))
            return sum(_typical(known._nearest(new[:, part], part, None)[0]) for part in self._parts)

        tried = zip(_PACES, self._paced(windows, True), self._paced(windows), self.paces, strict=False)
        for pace, thinned, unchanged, old in reversed(list(tried)):
            if len(windows) >= _PACE_WINDOWS and far(thinned, old) < _PACE_GAIN * far(unchanged, old):
                text = f"the samples seem to come {pace} or more times as fast as the clock says"
                return Cause("rate", (), text, pace)
        return None

    def _dead(self, windows: Array, part: Array) -> list[Cause]:
        dead = (_still(windows, self.scale[part]) > 0.9) & (self.flat[part] < 0.5)
        names = tuple(self.channels[part[dead]].tolist())
        return [Cause("dead", names, f"{are(names)} dead: the value does not change")] if names else []

    def _causes(
        self, windows: Array, part: Array, labels: Array | None, limit: float, beyond: bool, mixed: bool
    ) -> list[Cause]:
        """One repair, or two in a row. Where they do not bring the windows back, what differs most.

        Within the yardstick a repair must gain more, and leave several classes: by chance it can make one
        class look like another, but not several at once.
        """

        def far(some: Array) -> tuple[float, bool]:
            distance, nearest = self._nearest(self._traits(some, part), part, labels)
            return _typical(distance), self._is_mixed(nearest)

        def counting(repairs: Iterator[_Repair], left: float) -> Iterator[tuple[float, _Repair]]:
            for repair in repairs:
                turn = repair.turn
                if turn and not (beyond or mixed):
                    continue
                distance, several = far(repair.windows)
                gain = _GAIN if turn or repair.cause.is_beyond(_UNIT_RATIO) else _PLAIN_GAIN
                gains = several and distance <= gain * left
                if beyond or (gains and not (turn and self._has_turned_group(part, turn, labels))):
                    yield distance, repair

        causes = []
        repaired = windows
        start = left = far(windows)[0]
        for _ in range(2):
            tried = counting(self._repairs(repaired, part, labels), left)
            distance, best = min(tried, key=lambda pair: pair[0] * pair[1].cost, default=(left, None))
            if best is None or distance > _GAIN * left:
                break
            causes.append(best.cause)
            repaired = best.windows
            left = distance
            if left <= limit:
                return causes
        if not beyond or (causes and left - limit < (start - limit) / 4):
            return causes
        return [self._largest_gap(windows, part, labels)]

    def _largest_gap(self, windows: Array, part: Array, labels: Array | None) -> Cause:
        """The channel and the trait in which the windows differ most from their nearest known ones."""
        traits = self._traits(windows, part)
        nearest = self._nearest(traits, part, labels)[1]
        gaps = np.median(np.abs(traits - self.traits[nearest][:, part]), axis=0)
        channel, trait = np.unravel_index(gaps.argmax(), gaps.shape)
        name = str(self.channels[part[channel]])
        text = f"{name} differs most, in its {_TRAITS[trait]}, and no offset, scale, swap or rate explains it"
        return Cause("other", (name,), text)

    def _has_turned_group(self, part: Array, turn: Turn, labels: Array | None) -> bool:
        """Whether the turn brings a known group closer to the others too, as with phones in pockets."""
        order, signs = map(np.array, turn)
        traits = self.traits[:, part]
        turned = traits[:, order]
        turned[:, :, 0::3] *= signs[:, None]  # the level and the skew
        if traits.shape[2] > 1 and self._is_triple(part):
            after = np.roll(order, -1)
            pairs = np.where((order + 1) % 3 == after, order, after)
            turned[:, :, 4] = traits[:, pairs, 4] * signs * np.roll(signs, -1)
        for rows in (self.units == unit for unit in np.unique(self.units)):
            own = None if labels is None else self.labels[rows]
            new, old = (_typical(self._nearest(one[rows], part, own, ~rows)[0]) for one in (turned, traits))
            if new < _KNOWN_TURN * old:
                return True
        return False

    def _repairs(self, windows: Array, part: Array, labels: Array | None) -> Iterator[_Repair]:
        def nearest(some: Array) -> Array:
            return self._nearest(self._traits(some, part), part, labels)[1]

        yield from self._turned_back(windows, part)
        yield from self._scaled_back(windows, part, nearest)
        yield self._shifted_back(windows, part, nearest)

    def _turned_back(self, windows: Array, part: Array) -> Iterator[_Repair]:
        names = self.channels[part]
        width = len(part)
        for order, signs in _turns(width, self._is_triple(part)):
            moved = [n for n in range(width) if (order[n], signs[n]) != (n, 1)]
            channels = tuple(names[moved].tolist())
            if order == tuple(range(width)):
                cause = Cause("flipped", channels, f"{are(channels)} flipped")
            else:
                places = [
                    f"{'−' if signs[n] < 0 else ''}{names[order[n]]} stands for {names[n]}" for n in moved
                ]
                cause = Cause("swapped", channels, f"{are(channels)} swapped ({', '.join(places)})")
            turned = windows[:, :, order] * np.array(signs, np.float32)
            yield _Repair(turned, 1.02 ** (len(moved) + signs.count(-1)), cause, (order, signs))

    def _scaled_back(
        self, windows: Array, part: Array, nearest: Callable[[Array], Array]
    ) -> Iterator[_Repair]:
        """All channels together, each alone, and those that are far too large or far too small."""
        width = len(part)
        old, new = self.sizes[:, part], _sizes(windows)
        usual, size = np.median(old, axis=0), np.median(new, axis=0)
        far_off = map(np.flatnonzero, (size > _UNIT_RATIO * usual, usual > _UNIT_RATIO * size))
        singles = np.arange(width)[:, None] if 1 < width <= _MOST_SWAPPED else ()
        for scaled in [np.arange(width), *singles, *(some for some in far_off if 1 < len(some) < width)]:
            was, now = (np.linalg.norm(sizes[:, scaled], axis=1) for sizes in (old, new))
            if not (was > 0).all() or not (now > 0).all():
                continue
            factors = np.ones(width, np.float32)
            factors[scaled] = np.median(now) / np.median(was)
            for _ in range(3):
                factors[scaled] = np.median(now / was[nearest(windows / factors)])
            channels = tuple(self.channels[part][scaled].tolist())
            factor = float(factors[scaled[0]])
            text = f"{are(channels)} {factor:.2g} times as large"
            # Signals that have shrunk to a point fit some quiet class under an offset too.
            cost = 1.06 if len(scaled) < width else 0.5 if np.median(now) < was.min() / 2 else 1.0
            yield _Repair(windows / factors, cost, Cause("scale", channels, text, factor))

    def _shifted_back(self, windows: Array, part: Array, nearest: Callable[[Array], Array]) -> _Repair:
        names = self.channels[part]
        old, new = self.traits[:, part, 0] * self.scale[part] / 2, windows.mean(axis=1)
        offset = new.mean(axis=0) - old.mean(axis=0)
        for _ in range(4):
            offset = np.median(new - old[nearest(windows - offset)], axis=0)
        size = np.abs(offset) / self.scale[part]
        shifted = [n for n in np.argsort(-size) if size[n] >= size.max() / 3]
        text = "there is an offset: " + listed([f"{names[n]} by {offset[n]:+.3g}" for n in shifted])
        cause = Cause("offset", tuple(names[shifted].tolist()), text, float(offset[shifted[0]]))
        return _Repair(windows - offset * np.isin(np.arange(len(part)), shifted), 1.1, cause)


def _turns(width: int, triple: bool) -> Iterator[Turn]:
    """Orders and signs of channels: any for a sensor's axes; else one flip or swap, or a turn of a ring."""
    same, plus = tuple(range(width)), (1,) * width
    if triple:
        yield from list(product(permutations(same), product((1, -1), repeat=3)))[1:]
    elif width <= _MOST_SWAPPED:
        yield from ((same, tuple(-1 if n == flipped else 1 for n in same)) for flipped in same)
        yield from ((tuple({a: b, b: a}.get(n, n) for n in same), plus) for a, b in combinations(same, 2))
        yield from ((same[n:] + same[:n], plus) for n in same[1:] if width > 2)


def _left_out(groups: pd.DataFrame, labels: Array, units: Array) -> tuple[list[Array], Array]:
    """For each axis, the turn in which each window is left out; and the group by which it is judged."""
    named = _named(groups)
    if axes := [pd.factorize(named[axis])[0] % _MOST_TURNS for axis in named if len(set(named[axis])) > 1]:
        return axes, units
    # One person with one device: its recordings stand in, or else parts of each class.
    place = pd.Series(labels).groupby(labels).rank(method="first", pct=True).to_numpy()
    recording = pd.factorize(groups["recording"])[0]
    several = pd.Series(recording).groupby(labels).transform("nunique").to_numpy() > 1
    fifths = np.where(several, recording % 5, np.ceil(5 * place).astype(int) - 1)
    return [fifths], fifths


def _named(groups: pd.DataFrame) -> pd.DataFrame:
    return groups.drop(columns=["recording", "block"], errors="ignore").reset_index(drop=True)


def _units(groups: pd.DataFrame) -> Iterator[tuple[dict[str, str], Array]]:
    """The rows of each person on each device, and so on. Those with too few rows come as one."""
    named = _named(groups)
    few = [np.zeros(0, dtype=int)]
    for _, unit in named.groupby(list(named.columns), sort=False) if named.shape[1] else [(None, named)]:
        if len(unit) >= FEWEST_WINDOWS:
            yield {str(axis): str(unit[axis].iloc[0]) for axis in unit}, unit.index.to_numpy()
        else:
            few.append(unit.index.to_numpy())
    if len(rest := np.concatenate(few)):
        yield {}, rest


def _typical(distances: Any) -> float:
    """The mean, so that a change to half of the classes shows; but a few wild windows count for little."""
    known = np.asarray(distances)[~np.isnan(distances)]
    return float(known.clip(max=np.quantile(known, 0.9)).mean()) if len(known) else math.nan


def _thinned(rows: Array, most: int) -> Array:
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int)]


def _rounded(values: Array) -> Array:
    return np.rint(values * _GRAIN) / _GRAIN


def _sizes(windows: Array) -> Array:
    return np.sqrt(np.square(windows, dtype=np.float64).mean(axis=1)).astype(np.float32)


def _still(windows: Array, scale: Array) -> Array:
    """[channels]: the share of the windows without any change; for rows, of those at the median."""
    if windows.shape[1] > 1:
        change = np.ptp(windows, axis=1)
    else:
        change = np.abs(windows - np.median(windows, 0))[:, 0]
    return (change <= 1e-5 * scale + 1e-6 * np.abs(windows[:, 0])).mean(axis=0)
