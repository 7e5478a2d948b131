"""The parts as one set of rows."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from ....common.spellings import folded, names_people
from ...arrays import BoolArray, FloatArray, IntArray
from ...errors import InputError, listed
from ..cache import Cache, cache_of
from ..pieces import Listed, Ranges, blank, editable, piled, rows_by_group, taken
from ..spec import CHANNELS, EXCLUDE, ROW_RATE, DataSpec
from ..table import Cuts, Events, Flaw
from .events import concatenated
from .journal import Journal
from .sensors import ACCELERATION, LINEAR
from .sheet import at_rows, joined, recoded, spelled, without_unused

MOST_OTHERS = 32
MOST_OTHER_VALUES = 1000
_STRAY_ROWS = 2  # as a total or a line that was cut short
_NO_LINES = range(0)
_SAME_RECORDING = ("subject", "campaign", "site")
_CONTINUES_WITHIN = 60.0  # seconds between one file's end and the next one's start


@dataclass(frozen=True)
class Part:
    """One sheet's rows, as arrays."""

    name: str
    values: FloatArray
    texts: Mapping[str, pd.Categorical]  # the label and the groups that this file has
    others: Mapping[str, pd.Categorical]  # further columns with few values
    # An index of examples has none of the rest.
    channels: tuple[str, ...] = ()
    units: tuple[str, ...] = ()
    quantities: tuple[str, ...] = ()  # what each channel measures; empty where nothing says
    peaks: tuple[float, ...] = ()  # the largest size in each channel
    time: FloatArray | None = None
    elapsed: FloatArray | None = None  # an app's own clock, where intervals or events may refer to it
    given: Mapping[str, str] = field(default_factory=dict)  # by the path or the manifest
    columns: str = ""  # for messages
    lines: range | IntArray = _NO_LINES  # each row's number in its file
    is_cut: bool = False
    target_unit: str = ""
    events: Events | None = None


@dataclass(frozen=True)
class Rows:
    """The rows of all parts, end to end."""

    channels: tuple[str, ...]
    values: FloatArray
    time: FloatArray | None
    elapsed: FloatArray | None
    label: pd.Categorical
    groups: Mapping[str, pd.Categorical]  # `recording` has the names that the user wrote
    recording: pd.Categorical  # with reused names told apart
    file: pd.Categorical
    others: Mapping[str, pd.Categorical]
    events: Events | None
    cuts: Cuts | None = None
    unmapped: Mapping[str, pd.Categorical] = field(default_factory=dict)  # the groups before data.group_map
    ungrouped: IntArray | None = None  # where the rows stood that were dropped for an empty group

    def recordings(self) -> Listed:
        """The rows of each recording on each device."""
        return Listed(rows_by_group(*(column.codes for column in (self.recording, *self.groups.values()))))

    def take(self, rows: IntArray | Ranges) -> "Rows":
        return Rows(
            self.channels,
            taken(self.values, rows),
            None if self.time is None else taken(self.time, rows),
            None if self.elapsed is None else taken(self.elapsed, rows),
            at_rows(self.label, rows),
            {role: without_unused(at_rows(values, rows)) for role, values in self.groups.items()},
            at_rows(self.recording, rows),
            at_rows(self.file, rows),
            {name: at_rows(values, rows) for name, values in self.others.items()},
            None if self.events is None else self.events.among(rows),
            None if self.cuts is None else self.cuts.among(rows),
            {role: at_rows(values, rows) for role, values in self.unmapped.items()},
        )


def join(
    parts: Sequence[Part], spec: DataSpec, roles: Sequence[str], journal: Journal, cache: Cache | None
) -> Rows:
    channels = _shared_channels(parts, spec, journal)
    _refuse_other_sensors(parts)
    _refuse_other_target_units(parts)
    present = [r for r in roles if r != "label" and any(_has(part, r) for part in parts)]
    for role in roles:
        if role not in present and role != "label" and any(role in part.texts for part in parts):
            journal.note(f"The {role} column is empty, and was ignored.")
    written = {role: _group(parts, role, cache) for role in dict.fromkeys(["recording", *present])}
    groups = {role: _mapped(role, values, spec, journal) for role, values in written.items()}
    unlabelled = [part for part in parts if not _has(part, "label")]
    if len(unlabelled) < len(parts):
        for part in unlabelled:
            journal.note("has no labels of its own.", part.name)
    time = None if spec.row_rate else _time(parts, cache)
    if time is not None and np.isnan(np.fmax.reduce(time)):
        journal.note("The time column is empty, and was ignored.")
        time = None
    others = list(dict.fromkeys(name for part in parts for name in part.others))
    others.sort(key=names_people, reverse=True)  # the leak checks need these, however many there are
    rows = Rows(
        channels,
        piled((_in_order(part, channels) for part in parts), cache),
        time,
        _elapsed(parts, cache),
        joined([part.texts.get("label", ("", len(part.values))) for part in parts], cache),
        groups,
        _told_apart(parts, groups, time, journal),
        joined([(part.name, len(part.values)) for part in parts], cache),
        {
            name: joined([part.others.get(name, ("", len(part.values))) for part in parts], cache)
            for name in others[:MOST_OTHERS]
        },
        _events(parts),
        unmapped={role: values for role, values in written.items() if role in spec.group_map},
    )
    return _with_groups(rows, journal)


def _events(parts: Sequence[Part]) -> Events | None:
    firsts = np.cumsum([0, *(len(part.values) for part in parts)])
    pieces = [
        replace(part.events, rows=part.events.rows + first)
        for part, first in zip(parts, firsts, strict=False)
        if part.events is not None
    ]
    return concatenated(pieces) if pieces else None


def _mapped(role: str, values: pd.Categorical, spec: DataSpec, journal: Journal) -> pd.Categorical:
    """With the names that `data.group_map` gives."""
    names = {spelled(old): spelled(new) for old, new in spec.group_map.get(role, {}).items()}
    if not names:
        return values
    if unknown := [old for old in names if old not in values.categories]:
        quoted = listed(f'"{old}"' for old in unknown)
        journal.note(f"data.group_map renames the {role} {quoted}, which this data has not.")
    untouched = {folded(name, zeros=True): name for name in map(str, values.categories) if name not in names}
    for old in unknown:
        if (meant := untouched.get(folded(old, zeros=True))) not in (None, names[old]):
            raise InputError(
                f'data.group_map renames the {role} "{old}", but the data have "{meant}". Give that an entry.'
            )
    new_names = [names.get(name, name) for name in map(str, values.categories)]
    merges = len(set(new_names)) < len(new_names)  # unlike a map that only numbers them anew
    for old, new in names.items():
        if merges and names.get(new, new) != new:
            raise InputError(
                f'data.group_map renames the {role} "{old}" to "{new}", and "{new}" to "{names[new]}". Each '
                "is renamed only once, so those two would stay apart. Give both the same name."
            )
    return recoded(values.codes, new_names)


def _has(part: Part, role: str) -> bool:
    return role in part.texts and len(part.texts[role].categories) > 0


def _names(parts: Sequence[Part]) -> str:
    return listed((part.name for part in parts), most=100)


def _shared_channels(parts: Sequence[Part], spec: DataSpec, journal: Journal) -> tuple[str, ...]:
    first = parts[0]
    units: dict[str, set[str]] = defaultdict(set)
    if others := [part for part in parts if set(part.channels) != set(first.channels)]:
        differing = sorted(set(others[0].channels) ^ set(first.channels))
        also = f" {_names(others[1:])} differ too." if len(others) > 1 else ""
        raise InputError(
            f"Only one of {first.name} and {others[0].name} has {listed(differing)}.{also} In ",
            CHANNELS,
            ", name the channels that every file has, or give them one name with data.rename.",
        )
    for part in parts:
        for channel, unit in zip(part.channels, part.units, strict=True):
            units[channel] |= {unit} - {""}
    for channel, stated in units.items():
        if len(stated) > 1:
            journal.note(f"The headers give {channel} in {listed(sorted(stated))}; nothing was converted.")
            if not spec.target and _units_tell_the_class(parts, channel):
                journal.flag(Flaw.UNITS, [channel])
    return first.channels


def _units_tell_the_class(parts: Sequence[Part], channel: str) -> bool:
    """Whether one of its units is far commoner among the files of one class than among those of another."""
    pairs = [
        (label, _spelt_alike(part.units[part.channels.index(channel)]))
        for part in parts
        if _has(part, "label") and len(part.texts["label"].categories) <= MOST_OTHER_VALUES
        for label in part.texts["label"].categories
    ]
    stated = pd.DataFrame(pairs, columns=["label", "unit"]).query("unit != ''")
    shares = pd.crosstab(stated["label"], stated["unit"], normalize="index").to_numpy()
    return len(shares) > 1 and bool(np.ptp(shares, axis=0).max() > 0.5)


def _spelt_alike(unit: str) -> str:
    """`m/s²` is `m/s^2`, `µV` is `uV`, and `°/s` is `deg/s`."""
    unit = unicodedata.normalize("NFKC", unit).replace("μ", "u").replace("°", "deg").replace("dps", "degs")
    return re.sub(r"\W", "", unit.replace("sec", "s"))


def _refuse_other_sensors(parts: Sequence[Part]) -> None:
    files: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for part in parts:
        for channel, what in zip(part.channels, part.quantities, strict=True):
            if what:
                files[channel][what].append(part.name)
    for channel, by_quantity in files.items():
        if len(by_quantity) > 1:
            kinds = "; ".join(f"{what} in {listed(names, most=4)}" for what, names in by_quantity.items())
            shared = ", such as linear_acceleration_*" if by_quantity.keys() == {ACCELERATION, LINEAR} else ""
            raise InputError(
                f"The channel {channel} is not one sensor's: it is {kinds}. In ",
                CHANNELS,
                f", name a sensor that every recording has{shared}; or leave files out with ",
                EXCLUDE,
                ".",
            )


def _refuse_other_target_units(parts: Sequence[Part]) -> None:
    stated = {_spelt_alike(part.target_unit): part for part in parts if part.target_unit}
    if len(stated) > 1:
        units = listed(f"{part.target_unit} in {part.name}" for part in stated.values())
        raise InputError(f"The headers give the target in several units: {units}. Convert it to one.")


def _in_order(part: Part, channels: tuple[str, ...]) -> FloatArray:
    if part.channels == channels:
        return part.values
    return np.ascontiguousarray(part.values[:, [part.channels.index(name) for name in channels]])


def _group(parts: Sequence[Part], role: str, cache: Cache | None) -> pd.Categorical:
    lacking = [part for part in parts if not _has(part, role)]
    if lacking and role != "recording":
        raise InputError(
            f"Other files have a {role}, but not {_names(lacking)}. "
            f"Add the column, set data.constants.{role} for these files, or ignore it with "
            f'data.columns.{role}="".'
        )
    return joined([p.texts[role] if _has(p, role) else (p.name, len(p.values)) for p in parts], cache)


def _time(parts: Sequence[Part], cache: Cache | None) -> FloatArray | None:
    times = [part.time for part in parts if part.time is not None]
    lacking = [part for part in parts if part.time is None]
    if times and lacking:
        also = f"{_names(lacking[1:])} lack it too. " if len(lacking) > 1 else ""
        raise InputError(
            f"Other files have a time column, but {lacking[0].name} has only {lacking[0].columns}. "
            f"{also}Give it the same name in all files, or set ",
            ROW_RATE,
            " to time the rows by counting them.",
        )
    return piled(times, cache) if times else None


def _elapsed(parts: Sequence[Part], cache: Cache | None) -> FloatArray | None:
    if all(part.elapsed is None for part in parts):
        return None
    return piled((np.full(len(p.values), np.nan) if p.elapsed is None else p.elapsed for p in parts), cache)


@dataclass(frozen=True)
class _Piece:
    """What one file holds of one recording on one device."""

    file: str
    rows: Ranges
    owner: tuple[str, ...]  # subject, campaign, site and the path's label
    stream: tuple[str, ...]  # all its groups
    start: float
    end: float


def _told_apart(
    parts: Sequence[Part], groups: Mapping[str, pd.Categorical], time: FloatArray | None, journal: Journal
) -> pd.Categorical:
    """Files share a recording only where they are its devices, or follow on from each other."""
    recording = groups["recording"]
    files_by_name = Counter(n for p in parts if _has(p, "recording") for n in p.texts["recording"].categories)
    if max(files_by_name.values(), default=0) < 2:
        return recording
    codes = editable(recording.codes, np.int32)
    names = list(recording.categories)
    for name, pieces in _pieces(parts, groups, time).items():
        if files_by_name[name] < 2:
            continue
        by_owner: dict[tuple[str, ...], list[_Piece]] = defaultdict(list)
        for piece in pieces:
            by_owner[piece.owner].append(piece)
        for owner, owned in by_owner.items():
            whole = _is_one_recording(owned)
            if whole and len(by_owner) == 1:
                continue
            for piece in owned:
                codes[piece.rows[:]] = len(names)
                names.append("/".join([*filter(None, owner if whole else [piece.file]), name]))
    if len(names) > len(recording.categories):
        journal.note(f'Files reuse recording names, so they were lengthened, as in "{names[-1]}".')
    return recoded(codes, names)


def _pieces(
    parts: Sequence[Part], groups: Mapping[str, pd.Categorical], time: FloatArray | None
) -> dict[str, list[_Piece]]:
    pieces: dict[str, list[_Piece]] = defaultdict(list)
    first = 0
    for part in parts:
        codes = (group.codes[first : first + len(part.values)] for group in groups.values())
        for local in rows_by_group(*codes):
            ranges = Ranges(local.starts + first, local.sizes)
            rows = ranges[:]
            values = {role: str(group[rows[0]]) for role, group in groups.items()}
            owner = (*(values.get(role, "") for role in _SAME_RECORDING), part.given.get("label", ""))
            start = np.nan if time is None else np.fmin.reduce(time[rows])
            end = np.nan if time is None else np.fmax.reduce(time[rows])
            piece = _Piece(part.name, ranges, owner, tuple(values.values()), start, end)
            pieces[values["recording"]].append(piece)
        first += len(part.values)
    return pieces


def _is_one_recording(pieces: Sequence[_Piece]) -> bool:
    ordered = sorted(pieces, key=lambda piece: (piece.stream, piece.start))
    return all(
        a.stream != b.stream or 0 <= b.start - a.end <= _CONTINUES_WITHIN for a, b in pairwise(ordered)
    )


def _with_groups(rows: Rows, journal: Journal) -> Rows:
    """A row of an unknown subject may be a held-out subject's, so it can stand on neither side."""
    keep: BoolArray = np.ones(len(rows.values), bool)
    for role, values in rows.groups.items():
        missing = (values.codes < 0) & keep
        if 2 * missing.sum() > len(keep):
            raise InputError(
                f"The {role} is empty in {missing.sum():,} of {len(keep):,} rows, first in "
                f"{rows.file[int(missing.argmax())]}. Fill it in on every row, set data.constants.{role}, or "
                f'ignore the column with data.columns.{role}="".'
            )
        journal.count(f"rows without a {role} dropped", missing.sum())
        keep &= ~missing
    if keep.all():
        return rows
    journal.flag(Flaw.UNGROUPED, _mostly_dropped(rows, keep))
    return replace(rows.take(Ranges.where(keep)), ungrouped=np.flatnonzero(~keep))


def _mostly_dropped(rows: Rows, keep: BoolArray) -> Iterator[str]:
    """The people, campaigns, recordings and classes that lose most of their labelled rows, and the people
    and campaigns that lose most of a class."""
    labelled = rows.label.codes >= 0 if len(rows.label.categories) else np.ones_like(keep)
    columns = {**rows.groups, "label": rows.label}
    for role in filter(columns.__contains__, ("subject", "campaign", "label", "recording")):
        whole = _losing(role, columns[role], labelled, keep)
        yield from whole
        if role in ("subject", "campaign"):
            for code in np.unique(rows.label.codes[(rows.label.codes >= 0) & ~keep]):
                losing = _losing(role, columns[role], rows.label.codes == code, keep)
                yield from (f"{rows.label.categories[code]} of {who}" for who in losing if who not in whole)


def _losing(role: str, column: pd.Categorical, among: BoolArray, keep: BoolArray) -> list[str]:
    """The groups of this column that lose most of these rows."""
    codes = column.codes[among].astype(np.int32) + 1  # 0 is the empty cell
    sizes = np.bincount(codes, minlength=2)
    dropped = np.bincount(codes[~keep[among]], minlength=len(sizes))
    places = np.flatnonzero((2 * dropped > sizes)[1:] & (dropped[1:] > _STRAY_ROWS))
    names = [f"{role} {column.categories[place]}" for place in places]
    usual = np.median(sizes[1:][sizes[1:] > 0]) if sizes[1:].any() else 0
    if dropped[0] > max(_STRAY_ROWS, usual / 2):
        names.append(f"a nameless {role}")
    return names


def counted(rows: Rows, rate: float, journal: Journal) -> Rows:
    """With each recording's rows timed by their number."""
    time = blank(len(rows.values), np.float64, cache_of(rows.values))
    for members in rows.recordings():
        time[members] = np.arange(len(members)) / rate
    journal.note(f"Rows were timed by counting them at {rate:g} Hz, so gaps cannot be seen.", key=ROW_RATE)
    return replace(rows, time=time, elapsed=None)
