"""Finds rows of a feature table that stand twice, exactly or nearly. docs/methods/leaks.md has the method."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ....arrays import FloatArray, IntArray
from ...signals import Samples
from ..layout import in_turns, people_of, recording_of, scattered
from .links import Pieces

_COLUMNS = 24
_AT_EXTREMES = 0.1  # of a column's values
_PROBES = 2_000  # rows are looked up,
_PROBES_EACH = 20  # or so many of each person, if that is more
_FEWEST = 10  # rows, for a person to have a scale of their own
_NEIGHBOURS = 8
_MOST_TWINS = 4
_CHANCE = 0.003  # that a row has a twin by accident
_REACH = 3_000  # rows to either side in the order of one column
_BATCH = 16


@dataclass(frozen=True)
class Scale:
    """The columns that are compared, with their centre and spread, and the step that they come in."""

    columns: IntArray
    centre: FloatArray
    spread: FloatArray
    grain: FloatArray  # in spreads

    @classmethod
    def of(cls, samples: Samples) -> "Scale":
        """It takes the columns with the most different values. One that often rests at an extreme, such as
        "not heard", would gather honest rows into tight clusters."""
        some = samples.values[:: len(samples) // 5_000 + 1]
        known = [column[np.isfinite(column)].astype(np.float64) for column in some.T]
        distinct = [np.unique(column) for column in known]
        ranked = np.argsort([-len(values) for values in distinct], kind="stable")
        usable = [n for n in ranked if len(distinct[n]) > 1]
        usable = [n for n in usable if np.isin(known[n], distinct[n][[0, -1]]).mean() < _AT_EXTREMES]
        columns = np.array(usable[:_COLUMNS], dtype=np.int64)
        centre, spread = (np.array([measure(known[n]) for n in columns]) for measure in (np.mean, np.std))
        steps = np.array([np.median(np.diff(distinct[column])) for column in columns])
        return cls(columns, centre, spread, steps / spread)


@dataclass(frozen=True)
class Rows:
    """Standardised rows. A column that is dead for a person is NaN in their rows."""

    values: FloatArray  # [n, columns]
    recording: IntArray

    @classmethod
    def of(cls, samples: Samples, scale: Scale, personal: bool) -> "Rows":
        """`personal`: by each person's own centre and spread, which undoes a rescaling."""
        recording = np.repeat(np.arange(len(samples.recordings)), np.diff(samples.bounds))
        values = ((samples.values[:, scale.columns] - scale.centre) / scale.spread).astype(np.float32)
        usable = (samples.labels >= 0) & np.isfinite(values).all(axis=1)
        values, recording = values[usable], recording[usable]
        person = pd.factorize(people_of(samples)[1][recording])[0]
        grouped = pd.DataFrame(values).groupby(person)
        spread, enough = np.asarray(grouped.std()), np.bincount(person) >= _FEWEST
        dead = (spread == 0) & enough[:, None]
        few = dead.sum(axis=1) <= max(1, len(scale.columns) // 4)
        if personal:
            values = (values - np.asarray(grouped.mean())[person]) / np.where(spread > 0, spread, 1)[person]
        values = np.where((dead & few[:, None])[person], np.float32(np.nan), values)
        kept = (enough & few)[person] if personal else slice(None)
        return cls(values[kept], recording[kept])

    def probes(self, samples: Samples) -> "Rows":
        """The rows to look up: as many of each person."""
        most = max(_PROBES, _PROBES_EACH * len(samples.groups("subject")))
        rows = np.arange(0, len(self.values), len(self.values) // (50 * most) + 1)
        rows = rows[scattered(len(rows))]
        rows = rows[in_turns(people_of(samples)[1][self.recording[rows]])][:most]
        return Rows(self.values[rows], self.recording[rows])

    def nearest(self, probes: FloatArray, count: int) -> tuple[IntArray, FloatArray]:
        """[probes, count] rows and their distances, the nearest first. A large table is searched only
        around each probe's place in one column."""
        lead = int(np.argmin(np.isnan(self.values).any(axis=0) | np.isnan(probes).any(axis=0)))
        order = np.argsort(self.values[:, lead])
        places = np.searchsorted(self.values[order, lead], probes[:, lead])
        found = np.zeros((len(probes), count), dtype=np.int64)
        for batch in np.array_split(np.argsort(places), len(probes) // _BATCH + 1):
            rows = order[max(0, places[batch].min() - _REACH) : places[batch].max() + _REACH]
            own, other = _powers(probes[batch]), _powers(self.values[rows])
            squares = own[2] @ other[0].T - 2 * own[1] @ other[1].T + own[0] @ other[2].T
            found[batch] = rows[np.argpartition(squares, count - 1, axis=1)[:, :count]]
        distances = np.sqrt(np.nansum((self.values[found] - probes[:, None]) ** 2, axis=2))
        ranks = np.argsort(distances, axis=1, kind="stable")
        return np.take_along_axis(found, ranks, axis=1), np.take_along_axis(distances, ranks, axis=1)

    def twins(self, probes: FloatArray, scale: Scale, room: FloatArray | None) -> tuple[IntArray, IntArray]:
        """Each probe that has a twin, and the twin's recording. Twins are far nearer than the next row.

        `room` is how far the next row was in the probes' own table, or None if that is this one.
        """
        if len(self.values) < 3 * _FEWEST or len(scale.columns) < 2 or not len(probes):
            return np.zeros(0, dtype=np.int64), np.zeros(0, dtype=np.int64)
        rows, distances = self.nearest(probes, _NEIGHBOURS + (room is None))
        rows, distances = rows[:, -_NEIGHBOURS:], distances[:, -_NEIGHBOURS:]
        # Coarse values meet by chance, so nothing is nearer than their steps can tell.
        distances = np.sqrt(distances**2 + (scale.grain**2).sum() / 12)
        # In d dimensions, twice as many neighbours reach 2^(1/d) times as far, and a gap of g has chance g^d.
        inverse = np.median(np.log2(distances[:, -1] / distances[:, _NEIGHBOURS // 2 - 1]))
        gap = min(1 / 3, _CHANCE ** max(inverse, 1 / len(scale.columns)))
        beyond = np.minimum(distances[:, 1 : _MOST_TWINS + 1], np.inf if room is None else room[:, None])
        apart = distances[:, :_MOST_TWINS] < gap * beyond
        probe, rank = np.nonzero(np.logical_or.accumulate(apart[:, ::-1], axis=1)[:, ::-1])
        return probe, self.recording[rows[probe, rank]]

    def room(self, probes: FloatArray) -> FloatArray:
        """How far the next row is from each of these, which are rows of this table."""
        if len(self.values) < 2 or not probes.size:
            return np.zeros(len(probes))
        return self.nearest(probes, 2)[1][:, 1]


def _powers(values: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The values to the powers 0, 1 and 2, each 0 where dead."""
    plain = np.nan_to_num(values).astype(np.float64)
    return (~np.isnan(values)).astype(np.float64), plain, plain**2


def near_rows(samples: Samples, rows: Rows, scale: Scale) -> Pieces:
    """The rows that were looked up and have a twin in the table, with those twins."""
    probes = rows.probes(samples)
    probe, found_in = rows.twins(probes.values, scale, None)
    twinned = np.unique(probe)
    return Pieces(
        piece=np.concatenate([twinned, probe]),
        recording=np.concatenate([probes.recording[twinned], found_in]),
        counts=np.arange(len(twinned) + len(probe)) < len(twinned),
        looked_up=np.bincount(probes.recording, minlength=len(samples.recordings)),
    )


def exact_rows(samples: Samples) -> Pieces:
    """The rows that stand twice.

    Coarse features repeat by chance. So a row counts only if two of its values occur in no other row, and
    not if it stands under several labels, as a blank one does.
    """
    recording = recording_of(samples.bounds, np.arange(len(samples)))
    labelled = (samples.labels >= 0) & np.isfinite(samples.values).all(axis=1)
    rows = np.ascontiguousarray(samples.values).view(f"V{samples.values[0].nbytes}").ravel()
    _, first, piece, times = np.unique(rows, return_index=True, return_inverse=True, return_counts=True)
    twice = labelled & (times[piece] > 1)
    own_values = np.zeros(len(first), dtype=np.int64)
    if twice.any():
        for column in samples.values.T:
            own_values += ~pd.Index(column[first]).duplicated(keep=False)
    relabelled = labelled & (samples.labels != samples.labels[first][piece])
    own_values[piece[relabelled]] = 0
    return Pieces(
        piece=pd.factorize(piece[twice])[0],
        recording=recording[twice],
        counts=own_values[piece[twice]] >= 2,
        looked_up=np.bincount(recording[labelled], minlength=len(samples.recordings)),
    )
