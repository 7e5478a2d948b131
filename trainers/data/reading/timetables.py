"""Tables of intervals and of events: which recording each row is of, and on which clock its times are."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from ....common.spellings import names_people
from ...arrays import BoolArray, FloatArray, IntArray
from ...errors import InputError, Key, listed
from ..cache import cache_of
from ..clocks import DATED, require_one_clock
from ..pieces import Ranges, blank, editable, rows_by_group
from ..spec import DECIMAL, EVENTS, TIME_FORMAT, DataSpec
from ..table import Events
from .events import concatenated, located
from .joining import Rows
from .journal import EXCLUDED, Ambiguous, Journal
from .losses import refuse_late_events, refuse_lost_class, refuse_other_units
from .misnaming import Strangers
from .sheet import Annotations, Column, recoded
from .sidetables import SideTable
from .times import is_numeric

_EDGE = 1e-6  # seconds; a sample this close to a bound counts as on it
_DAY = 86400  # seconds
_FAR = 60  # seconds from any sample
_OF_UNREAD = "events of recordings that were not read"
_VISITS = re.compile(r"campaign|session|visit|day|night")


@dataclass(frozen=True)
class _Entry:
    """One row of such a table. An event ends where it starts."""

    start: float
    end: float
    label: str
    row: int
    people: Mapping[str, str]  # by the columns that name people, and no group of the recordings
    is_spelt: bool  # as 02:13:00, and not as a number


Entries = dict[tuple[str, ...], list[_Entry]]  # by their values in the columns that name a recording


@dataclass(frozen=True)
class Matched:
    """Gives the rows of each recording that has entries, with those entries in their order."""

    recordings: list[tuple[Ranges, list[_Entry]]]
    names_recordings: bool  # by a column of the table

    def __iter__(self) -> Iterator[tuple[IntArray, list[_Entry]]]:
        return ((rows[:], entries) for rows, entries in self.recordings)


def with_intervals(rows: Rows, path: Path, spec: DataSpec, journal: Journal) -> Rows:
    """Each interval labels the samples with start <= time < end; the others keep the label they have."""
    entries, matched, clocks = _read(path, "data.intervals", rows, spec, journal)

    def fits(time: FloatArray) -> bool:
        return any(len(inside) for match in matched for inside in _inside(time, *match))

    time = clocks[_origin(path.name, "interval", clocks, fits, matched, spec, journal)]
    codes = editable(rows.label.codes, np.int32)
    names = list(rows.label.categories)
    used: set[int] = set()
    whose = []
    extents = []
    for members, intervals in matched:
        _refuse_overlaps(path.name, intervals, str(rows.recording[members[0]]))
        _refuse_blank(path.name, intervals, "target" if spec.target else "label")
        held = _inside(time, members, intervals)
        lengths = [interval.end - interval.start for interval in intervals]
        extents.append(_extent(members, intervals[0].row, lengths, np.concatenate(held)))
        for interval, inside in zip(intervals, held, strict=True):
            codes[inside] = len(names)
            names.append(interval.label)
            if len(inside):
                used.add(interval.row)
            if interval.people:
                whose.append((inside, interval.people))
    refuse_other_units(path.name, "intervals", pd.DataFrame(extents))
    refuse_lost_class(path.name, _holding(matched, used), spec)
    _refuse_all_outside(path.name, entries, used, matched, rows)
    journal.count("intervals that hold no sample", sum(map(len, entries.values())) - len(used))
    return _with_people(replace(rows, label=recoded(codes, names)), whose)


def _extent(members: IntArray, line: int, lengths: Sequence[float], held: IntArray) -> dict[str, float]:
    """Of one recording's intervals or events, as `refuse_other_units` takes it."""
    return {
        "row": line,
        "count": len(lengths),
        "length": float(np.median(lengths)),
        "reach": float(np.mean(members < held.max(initial=members[0]))),
    }


def _holding(matched: Matched, used: set[int]) -> pd.DataFrame:
    """The `label` of each interval of a recording that was read, and whether it `holds` a sample."""
    intervals = {one.row: one for _, its in matched.recordings for one in its if one.start < one.end}
    return pd.DataFrame(
        [(one.label, row in used) for row, one in intervals.items()], columns=["label", "holds"]
    )


def _refuse_all_outside(name: str, entries: Entries, used: set[int], matched: Matched, rows: Rows) -> None:
    """Recordings with labels of their own would count as if they had no intervals, as after summer time."""
    labelled = {
        entry.row for members, its in matched if (rows.label.codes[members] >= 0).any() for entry in its
    }
    for names, group in entries.items():
        lines = [entry.row for entry in group if entry.start < entry.end and entry.row in labelled]
        if lines and used.isdisjoint(lines):
            raise InputError(
                f"{name}: no interval of {'/'.join(names)} holds a sample (row {lines[0]}), so they would "
                "drop out of the verdict. Check their time zone and units, or remove those rows."
            )


def with_listed_events(rows: Rows, path: Path, spec: DataSpec, journal: Journal) -> Rows:
    """An event for each row of the table, on each device that its recording has."""
    entries, matched, clocks = _read(path, EVENTS, rows, spec, journal)

    def on(time: FloatArray, members: IntArray, its_entries: Sequence[_Entry]) -> Events:
        labels = recoded(np.arange(len(its_entries)), [entry.label for entry in its_entries])
        events = located(Annotations(np.array([entry.start for entry in its_entries]), labels), time[members])
        return replace(events, rows=members[events.rows])

    def fits(time: FloatArray) -> bool:
        return any(on(time, *match).recorded.any() for match in matched)

    time = clocks[_origin(path.name, "event", clocks, fits, matched, spec, journal)]
    found = []
    whose = []
    extents = []
    ends = []
    for members, its_entries in matched:
        found.append(own := on(time, members, its_entries))
        spacings = np.diff(own.time, prepend=np.fmin.reduce(time[members])).tolist()
        extents.append(_extent(members, its_entries[0].row, spacings, own.rows))
        ends += [np.fmax.reduce(time[members])] * len(own)
        if its_entries[0].people:  # each event speaks for the rows up to the next
            stretches = np.split(members, np.searchsorted(members, own.rows[own.recorded])[1:])
            people = [entry.people for entry in compress(its_entries, own.recorded)]
            whose += zip(stretches, people, strict=False)
    refuse_other_units(path.name, "events", pd.DataFrame(extents))
    events = concatenated(found)
    is_late = ~events.recorded & (events.time > ends)
    lines = np.array([entry.row for _, its_entries in matched for entry in its_entries])
    if strangers := _strangers(entries, matched):
        journal.count(_OF_UNREAD, sum(len(entries[key]) for key in strangers))
        journal.note(f"has events of {listed(map('/'.join, strangers), 4)}, which match no data.", path.name)
    lag = events.time - time[events.rows]
    is_dated = events.time > DATED
    events = replace(events, time=clocks["clock"][events.rows] + lag)
    chosen = _in_one_recording(path.name, events, lines, is_dated, np.abs(lag), rows)
    is_of_another_day = (is_dated & (np.abs(lag) > _DAY))[chosen]
    journal.count(_OF_UNREAD, is_of_another_day.sum())
    chosen = chosen[~is_of_another_day]
    if journal.counts[EXCLUDED] and not matched.names_recordings:
        _refuse_events_of_excluded(path.name, lines[chosen][np.abs(lag[chosen]) > _FAR])
    refuse_late_events(path.name, lines[chosen], is_late[chosen])
    return _with_people(replace(rows, events=events[chosen]), whose)


def _refuse_events_of_excluded(name: str, lines: IntArray) -> None:
    """`lines` are those of the events that lie far from any sample."""
    if len(lines):
        raise InputError(
            f"{name} has events outside all the recordings that were read, as in row {lines[0]}. They would "
            'count as missed, but may be of the files in data.exclude. Add a column "recording".'
        )


def _with_people(rows: Rows, whose: Sequence[tuple[IntArray, Mapping[str, str]]]) -> Rows:
    """With the people whom only such a table names as further columns, for the checks."""
    for name in sorted({name for _, people in whose for name in people} - set(rows.others)):
        codes = blank(len(rows.values), np.int32, cache_of(rows.values))
        codes[:] = -1
        for code, (members, _) in enumerate(whose):
            codes[members] = code
        column = recoded(codes, [people[name] for _, people in whose])
        rows = replace(rows, others={**rows.others, name: column})
    return rows


def _in_one_recording(
    name: str, events: Events, lines: IntArray, is_dated: BoolArray, lag: FloatArray, rows: Rows
) -> IntArray:
    """A row that names only a person matches all their recordings, and is of the one that it falls in."""
    groups = {role: values.codes[events.rows] for role, values in rows.groups.items() if role != "recording"}
    for role in filter(_VISITS.fullmatch, groups):  # a date tells which visit it is of
        groups[role] = np.where(is_dated, -1, groups[role])
    order = np.lexsort((lag, ~events.recorded))
    again = pd.DataFrame({"": lines, **groups}).iloc[order].duplicated().to_numpy()
    if (twice := again & events.recorded[order]).any():
        raise InputError(
            f"{name}, row {lines[order[twice.argmax()]]} falls in several recordings, such as "
            f'{rows.recording[events.rows[order[twice.argmax()]]]}. Add a column "recording".'
        )
    return np.sort(order[~again])


def _read(
    path: Path, key: str, rows: Rows, spec: DataSpec, journal: Journal
) -> tuple[Entries, Matched, dict[str, FloatArray]]:
    """The table's entries, those of each recording, and the samples' times by each origin."""
    if rows.time is None:
        raise InputError(f"{key} needs times. Set data.columns.time, or data.row_rate.")
    columns, entries = _entries(path, key, rows, np.fmax.reduce(rows.time) > DATED, spec, journal)
    if not entries:
        raise InputError(f"{key} names {path.name}, which has no rows below its header.")
    matched = Matched([], "recording" in columns or "file" in columns)
    unlisted = []  # the first row of each recording that has no entry
    told_apart_by = (rows.recording, *rows.groups.values(), *rows.unmapped.values())
    for members in rows_by_group(*(column.codes for column in told_apart_by)):
        if of_recording := _of_recording(entries, columns, rows, members.starts[0]):
            matched.recordings.append((members, of_recording))
        else:
            unlisted.append(int(members.starts[0]))
    if not matched.recordings:
        raise InputError(
            f"No row of {path.name} matches the data on {listed(columns)}: "
            f"it has {listed(map('/'.join, entries), 4)}, "
            f"and the recordings are {listed(rows.groups['recording'].categories, 4)}."
        )
    if strangers := {names: entries[names][0].row for names in _strangers(entries, matched)}:
        firsts = [members.starts[0] for members, _ in matched.recordings]
        Strangers(path.name, columns, strangers).refuse_misnamed(
            _names_of(rows, columns, firsts), _names_of(rows, columns, unlisted)
        )
    _refuse_borrowed(path.name, columns, matched, rows)
    _refuse_other_visits(path.name, matched, rows)
    for members, _ in matched:
        require_one_clock(rows.time[members], str(rows.recording[members[0]]), key)
    if spec.interval_origin != "recording":
        _refuse_times_of_day(path.name, matched, rows.time)
    since_start = _since_start(rows, rows.time, matched)
    return entries, matched, {"clock": rows.time, "recording": since_start}


def _refuse_times_of_day(name: str, matched: Matched, time: FloatArray) -> None:
    """In a night's recording, 02:13:00 fits as the time since its start too, and would shift the labels."""
    by_day = []
    by_stopwatch = []
    for members, entries in matched:
        starts = np.array([entry.start for entry in entries if entry.is_spelt and entry.start < _DAY])
        begin, end = np.fmin.reduce(time[members]), np.fmax.reduce(time[members])
        counts_on = end - begin >= _DAY and len(starts) < len(entries)  # as to 25:10:00
        if begin > DATED and begin % _DAY >= 1 and not counts_on:
            by_day += list((starts - begin) % _DAY <= end - begin)
            by_stopwatch += list(starts <= end - begin)
    if by_day and (all(by_day) or np.any(np.greater(by_day, by_stopwatch))):
        raise InputError(
            f"The times in {name} seem to be times of day, but the recordings have dates. Add a column "
            "`date`. If they count from each recording's start, set data.interval_origin=recording."
        )


def _strangers(entries: Entries, matched: Matched) -> list[tuple[str, ...]]:
    """The names in the table that no recording has."""
    known = {entry.row for _, its_entries in matched.recordings for entry in its_entries}
    return [names for names, group in entries.items() if group[0].row not in known]


def _refuse_borrowed(name: str, columns: Sequence[str], matched: Matched, rows: Rows) -> None:
    """Without dates, one row cannot be of two sessions that data.group_map has given one name."""
    for role in rows.unmapped.keys() & set(columns) - {"device"}:
        owners: dict[int, str] = {}
        for members, (entry, *_) in matched.recordings:
            written = str(rows.unmapped[role][members.starts[0]])
            owner = owners.setdefault(entry.row, written)
            if owner != written and entry.start < DATED:
                raise InputError(
                    f'{name}, row {entry.row} fits both "{owner}" and "{written}", which data.group_map '
                    f"makes one {role}. Give each its own rows, under the name that it has in the data."
                )


def _refuse_other_visits(name: str, matched: Matched, rows: Rows) -> None:
    """Without dates, a row cannot be of two visits of one person. One that fits many people is a script."""
    places = defaultdict(list)
    for members, (entry, *_) in matched.recordings:
        if entry.start < DATED:
            places[entry.row].append(members.starts[0])
    for line, firsts in places.items():
        if len(firsts) == 1:
            continue
        fitted = {role: set(values[np.array(firsts)]) for role, values in rows.groups.items()}
        for role in filter(_VISITS.fullmatch, fitted):
            if len(fitted[role]) > 1 and len(fitted.get("subject", ())) < 2:
                raise InputError(
                    f"{name}, row {line} fits recordings of the {role} {listed(sorted(fitted[role]), 4)}. "
                    f'Say which it is of, in a column "{role}".'
                )


def _names_of(rows: Rows, columns: Sequence[str], places: Sequence[int]) -> list[tuple[str, ...]]:
    return [tuple(_name_of(rows, column, place) for column in columns) for place in places]


def _name_of(rows: Rows, column: str, row: int) -> str:
    return str((rows.file if column == "file" else rows.groups[column])[row])


def _entries(
    path: Path, key: str, rows: Rows, dated: bool, spec: DataSpec, journal: Journal
) -> tuple[list[str], Entries]:
    reading = replace(
        spec,
        decimal="auto",
        time_unit="auto",
        time_format=spec.interval_format,
        missing=(),
        bad_rows="refuse",
    )
    side = SideTable.read(path, key, reading, journal)
    if key == EVENTS:
        first = last = side.require("onset")[0]
        label = _event_labels(side, rows, spec)
    else:
        first, last, label = side.require("start", "end", "label")
    try:
        starts, ends = side.seconds([first, last], dated and spec.interval_origin != "recording")
    except InputError as error:
        if DECIMAL in error.args:  # the recordings' settings do not apply to this table
            raise InputError(error.args[0], "Write each time as a plain number, such as 1234.5.") from None
        raise error.naming({TIME_FORMAT: Key("data.interval_format")}) from None
    if (wrong := ~np.isfinite(starts)).any():
        raise InputError(f"{first.quote(int(wrong.argmax()))} is not a time. Correct it.")
    if (wrong := ~(starts <= ends)).any():
        raise InputError(
            f"{last.quote(int(wrong.argmax()))} is not a time at or after its start. Correct it, or "
            "write the dates too if it passes midnight."
        )
    columns = {role: column.texts() for role in (*rows.groups, "file") if (column := side.find(role))}
    keys = [side.find(role) for role in columns]
    further = [
        (name, column)
        for name, column in zip(side.header.names, side.columns, strict=True)
        if not any(column is other for other in keys)
    ]
    people = {name: column.texts() for name, column in further if names_people(name)}
    for name, column in further:
        if "subject" in rows.groups and "subject" not in columns:
            _refuse_unread_subjects(path.name, name, set(column.texts()), rows)
        names_recordings = _VISITS.fullmatch(name) or name in ("run", "take", *people)
        if names_recordings and (starts < DATED).all():
            _refuse_mixed_visits(path.name, name, column.texts(), columns, starts)
    is_spelt = not is_numeric(first)
    entries: Entries = defaultdict(list)
    for index, name in enumerate(label.texts() if label else [""] * len(starts)):
        values = tuple(_as_mapped(role, texts[index], rows, spec) for role, texts in columns.items())
        whose = {column: texts[index] for column, texts in people.items()}
        line = int(first.rows[index])
        entries[values].append(_Entry(starts[index], ends[index], name, line, whose, is_spelt))
    if not columns and len(rows.recording.categories) > 1 and not (starts > DATED).all():
        raise InputError(
            f'{path.name} does not say which recording a row is of. Add a column "recording" or "subject".'
        )
    return list(columns), entries


def _refuse_unread_subjects(name: str, column: str, values: set[str], rows: Rows) -> None:
    """Everybody's rows would be laid on each person. A trial's number may be a subject's too."""
    subjects = values.intersection(rows.groups["subject"].categories)
    is_telling = column == "id" or not all(map(str.isdecimal, subjects))
    if is_telling and len(subjects) > max(1, len(values) / 2):
        raise InputError(f'In {name}, the column "{column}" seems to name the subjects. Call it "subject".')


def _refuse_mixed_visits(
    name: str, role: str, visits: Sequence[str], columns: Mapping[str, Sequence[str]], starts: FloatArray
) -> None:
    """The recordings are not told apart by this column. Its visits may follow each other within one."""
    table = pd.DataFrame({"": 0, **columns, "visit_": visits, "start_": starts})
    recording = ["", *columns]
    spans = pd.DataFrame(table.groupby([*recording, "visit_"])["start_"].agg(["min", "max"]))
    spans = spans.sort_values("min")
    overlaps = np.asarray(spans["min"] < spans.groupby(level=recording)["max"].shift())
    if overlaps.any():
        raise InputError(
            f"{name} gives one recording the rows of more than one {role}, whose times overlap. Keep only "
            f"the rows of the {role} that was read, or make that a group, in data.path and protocol.axes."
        )


def _event_labels(side: SideTable, rows: Rows, spec: DataSpec) -> Column | None:
    """A column that the config names, and that the recordings lack, is this table's."""
    named = spec.columns.get("label")
    if not named or spec.intervals or len(rows.label.categories):
        return side.find("event")
    place = side.header.first(named)
    return None if place is None else side.columns[place]


def _as_mapped(role: str, name: str, rows: Rows, spec: DataSpec) -> str:
    """A name that the data have stays, or the rows of two who are merged would label each other."""
    if role not in rows.unmapped or name in rows.unmapped[role].categories:
        return name
    return spec.group_map[role].get(name, name)


def _of_recording(entries: Entries, columns: Sequence[str], rows: Rows, row: int) -> list[_Entry]:
    candidates: list[tuple[str, ...]] = [()]
    for place, column in enumerate(columns):
        value = _name_of(rows, column, row)
        if column in rows.unmapped:
            written = str(rows.unmapped[column][row])
            if written != value and any(names[place] == written for names in entries):
                value = written
        spellings = {value}
        if column == "file" or (column == "recording" and value == rows.file[row]):
            bare = re.sub(r"\.\w+$", "", value)
            spellings |= {bare, value.rpartition("/")[2], bare.rpartition("/")[2]}
        candidates = [(*start, spelling) for start in candidates for spelling in sorted(spellings)]
    matching = [entry for values in candidates for entry in entries.get(values, [])]
    return sorted(matching, key=lambda entry: entry.start)


def _since_start(rows: Rows, time: FloatArray, matched: Matched) -> FloatArray:
    since = blank(len(time), np.float64, cache_of(time))
    since[:] = np.nan
    for members, _ in matched:
        if rows.elapsed is not None and not np.isnan(rows.elapsed[members]).all():
            since[members] = rows.elapsed[members]
        else:
            since[members] = time[members] - np.fmin.reduce(time[members])
    return since


def _origin(
    name: str,
    what: str,
    clocks: dict[str, FloatArray],
    fits: Callable[[FloatArray], bool],
    matched: Matched,
    spec: DataSpec,
    journal: Journal,
) -> str:
    origins = list(clocks) if spec.interval_origin == "auto" else [spec.interval_origin]
    apart = (np.abs(clocks["clock"][members] - clocks["recording"][members]) >= 1 for members, _ in matched)
    if len(origins) > 1 and not any(map(np.any, apart)):
        origins = ["clock"]
    fitting = [origin for origin in origins if fits(clocks[origin])]
    if not fitting:
        members, (entry, *_) = next(iter(matched))
        raise InputError(
            f"No {what} of {name} holds a sample: row {entry.row} starts at {entry.start:.3f} s, "
            f"and its recording at {np.fmin.reduce(clocks['clock'][members]):.3f} s. "
            "Check their units and time zones, and data.interval_origin."
        )
    if len(fitting) > 1:
        raise Ambiguous(
            f"The times in {name} may be values of the time column, or seconds since each recording "
            "began. Set ",
            Key("data.interval_origin"),
            " to clock or recording.",
            likely="clock",
        )
    if fitting == ["recording"]:
        journal.note("times are seconds since each recording began.", name, "data.interval_origin")
    return fitting[0]


def _inside(time: FloatArray, members: IntArray, intervals: Sequence[_Entry]) -> list[IntArray]:
    ordered = members[np.argsort(time[members], kind="stable")]
    bounds = np.searchsorted(time[ordered], [(i.start - _EDGE, i.end - _EDGE) for i in intervals])
    return [ordered[low:high] for low, high in bounds]


def _refuse_overlaps(name: str, intervals: Sequence[_Entry], recording: str) -> None:
    longest = intervals[0]
    for interval in intervals[1:]:
        if interval.start < longest.end - _EDGE and interval.label != longest.label:
            raise InputError(
                f'{name}, rows {longest.row} and {interval.row}: "{longest.label}" and "{interval.label}" '
                f"overlap in {recording}. A sample has one label, so shorten one of them."
            )
        longest = max(longest, interval, key=lambda candidate: candidate.end)


def _refuse_blank(name: str, intervals: Sequence[_Entry], what: str) -> None:
    """An annotation tool fills each gap with one interval that has no label. Any other has lost its own."""
    for place, interval in enumerate(intervals):
        if interval.label:
            continue
        around = intervals[max(place - 1, 0) : place + 2]
        fills_gap = all(
            abs(first.end - second.start) < _EDGE and (first.label or second.label)
            for first, second in pairwise(around)
        )
        if not fills_gap:
            raise InputError(
                f"{name}, row {interval.row} has no {what}, so it would drop out of the verdict. Fill that "
                "in, also where cells were merged. If nothing is known of that time, remove the row."
            )
