"""Recordings and classes that would drop out of a verdict unseen: they gave no samples, or no labels."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ....common.spellings import plain
from ...arrays import BoolArray, IntArray
from ...errors import InputError
from ..pieces import run_starts
from ..spec import OTHER_LABELS, DataSpec
from ..table import Events
from .joining import Part, Rows
from .parts import Reading, Stranger
from .patterns import ENDING, numberless
from .sensors import sensor_word
from .sheet import spelled

_LONG = 100  # rows
_FEWEST_INTERVALS = 3
_MANY_EVENTS = 10  # a recording may well lack a rare one, such as a fall
_KEPT = 0.9  # of the share that the other classes keep
_BY_CHANCE = 1e-4
_SHRUNK = 0.05  # minutes are a sixtieth
_NO_PERSON = re.compile(
    r"(?i)(result|output|plot|fig(ure)?|log|model|report|prediction|label|annotation|feature|doc)s?|meta(data)?"
)


def lost_recordings(readings: Sequence[Reading], spec: DataSpec) -> tuple[str, ...]:
    """Their names. A table is lost if it was all of a group or class, or one of a few with other columns."""
    parts = [part for reading in readings for part in reading.parts]
    lost = [*_lost_files(readings), *_lost_sheets(readings)]
    strangers = [one for reading in readings for one in reading.strangers if one.rows >= _LONG]
    if parts and strangers:
        roles = ["subject", "campaign", "device", "site", *([] if spec.target else ["label"])]
        known = {role: _names_of(parts, role) for role in roles}
        stems = {ENDING.sub("", reading.name.rpartition("/")[2]) for reading in readings if reading.parts}
        wide = [one for one in strangers if one.spare_columns >= len(parts[0].channels)]
        lost += [one.name for one in wide if _has_a_new_name(one, known, stems)]
    return tuple(dict.fromkeys(lost))


def _lost_files(readings: Sequence[Reading]) -> list[str]:
    read = [reading for reading in readings if reading.parts]
    skipped = [reading for reading in readings if not reading.parts]
    people = set(map(_whose, read))
    usual = Counter(numberless(reading.name) for reading in read)
    strange = Counter(numberless(reading.name) for reading in skipped if reading.strangers)

    def is_lost(reading: Reading) -> bool:
        pattern = numberless(reading.name)
        if "subject" in reading.given and _whose(reading) not in people:
            is_long = reading.rows >= _LONG and not _NO_PERSON.fullmatch(reading.given["subject"])
            return pattern in usual or not reading.strangers or is_long
        return bool(reading.strangers) and strange[pattern] < usual[pattern]

    return [reading.name for reading in skipped if is_lost(reading)]


def _lost_sheets(readings: Sequence[Reading]) -> Iterator[str]:
    """The few in a workbook that are named like those which are read."""
    for reading in readings:
        if reading.strangers:
            usual = Counter(numberless(part.name) for part in reading.parts)
            strange = Counter(numberless(one.name) for one in reading.strangers)
            few = {pattern for pattern, count in strange.items() if count < usual[pattern]}
            yield from (one.name for one in reading.strangers if numberless(one.name) in few)


def _has_a_new_name(stranger: Stranger, known: Mapping[str, set[str]], stems: set[str]) -> bool:
    """Unless that stands in its columns or is a sensor's: then the table measures something else.

    Nor is the name of a file that is read, among the `stems`, a class: `walk_1_gyro` is of `walk_1`.
    """
    new = [name for role, name in stranger.names.items() if known.get(role) and name not in known[role]]
    is_of_no_person = _NO_PERSON.fullmatch(stranger.names.get("subject", ""))
    if is_of_no_person or stranger.names.get("label") in stems.intersection(new):
        return False
    columns = " ".join(stranger.header.names)
    return any(new) and not any(sensor_word(name) or f"{plain(name)}_" in columns for name in new)


def _names_of(parts: Sequence[Part], role: str) -> set[str]:
    return {name for part in parts if role in part.texts for name in part.texts[role].categories}


def _whose(reading: Reading) -> tuple[str | None, str | None]:
    return reading.given.get("subject"), reading.given.get("campaign")


def without_labels(rows: Rows, label: pd.Categorical) -> list[str]:
    """The recordings in which no sample has a label, though another recording of that person has some."""
    if rows.cuts is not None:  # a window without a label is as common as such a sample
        return []
    starts = run_starts(label.codes, rows.recording.codes, *(group.codes for group in rows.groups.values()))
    return _blank(rows, starts, label[starts])


def with_blank_events(rows: Rows, events: Events) -> list[str]:
    """The recordings that have events and no label for any, though another of that person has some."""
    return _blank(rows, events.rows, events.label)


def without_events(rows: Rows, events: Events) -> list[str]:
    """The recordings that have none, where the others of that person would have many in as many rows."""
    starts = run_starts(rows.recording.codes, *(group.codes for group in rows.groups.values()))
    cells, person = _cells(rows, starts)
    bounds = np.append(starts, len(rows.recording))
    cells["rows"] = np.diff(bounds)
    cells["events"] = np.diff(np.searchsorted(np.sort(events.rows), bounds))
    recordings = pd.DataFrame(cells.groupby([*person, "recording"], as_index=False).sum())
    recordings["marked"] = recordings["rows"] * (recordings["events"] > 0)
    of_person = recordings.groupby(person)[["events", "marked"]].transform("sum")
    expected = recordings["rows"] * of_person["events"] / of_person["marked"]
    is_lost = (recordings["events"] == 0) & (expected >= _MANY_EVENTS)
    return recordings.loc[is_lost, "recording"].astype(str).unique().tolist()


def _cells(rows: Rows, places: IntArray) -> tuple[pd.DataFrame, list[str]]:
    """The recording at each place and whose it is, and the columns that tell the latter."""
    whose = {role: rows.groups[role][places] for role in ("subject", "campaign") if role in rows.groups}
    return pd.DataFrame({"all": 0, **whose, "recording": rows.recording[places]}), ["all", *whose]


def _blank(rows: Rows, places: IntArray, label: pd.Categorical) -> list[str]:
    cells, person = _cells(rows, places)
    cells["known"] = label.codes >= 0
    in_person = np.asarray(cells.groupby(person)["known"].transform("any"))
    in_recording = np.asarray(cells.groupby([*person, "recording"])["known"].transform("any"))
    return cells.loc[in_person & ~in_recording, "recording"].astype(str).unique().tolist()


def refuse_lost_class(name: str, intervals: pd.DataFrame, spec: DataSpec) -> None:
    """A table may cover more time than was recorded, but that costs all classes alike."""
    if intervals["holds"].to_numpy().all():
        return
    from scipy.special import bdtr

    remedy = 'remove those rows, or map the label to "" in data.label_map'
    if spec.target:
        remedy = "remove those rows"
        intervals = intervals.assign(label=_quarters(intervals["label"]))
    for label, holds in intervals.groupby("label")["holds"]:
        usual = intervals.loc[intervals["label"] != label, "holds"].mean()
        is_rare = holds.mean() < _KEPT * usual and bdtr(holds.sum(), len(holds), usual) < _BY_CHANCE
        lost = len(holds) - np.count_nonzero(holds)
        if is_rare and lost >= _FEWEST_INTERVALS and not _is_dropped(str(label), spec):
            raise InputError(
                f'{name}: {lost} of the {len(holds)} intervals of "{label}" lie outside their '
                "recordings, unlike the others, and would drop out of the verdict. Correct their times. "
                f"If they are right, {remedy}."
            )


def refuse_other_units(name: str, what: str, recordings: pd.DataFrame) -> None:
    """Minutes among seconds crowd a recording's intervals or events at its start.

    For each of the `recordings`: its first `row`, the `count` of them, their median `length` or spacing, and
    their `reach`, which is the share of its samples up to the last that they hold.
    """
    fewest = _MANY_EVENTS if what == "events" else _FEWEST_INTERVALS
    is_short = recordings["length"] < _SHRUNK * recordings["length"].median()
    ends_early = recordings["reach"].between(0, _SHRUNK * recordings["reach"].median(), inclusive="neither")
    shrunk = recordings.loc[is_short & ends_early & (recordings["count"] >= fewest), "row"]
    if len(shrunk):
        raise InputError(
            f"{name}: the {what} from row {shrunk.iloc[0]} on lie far closer than the others, and end as "
            "their recording begins. Write them in seconds."
        )


def refuse_late_events(name: str, lines: IntArray, is_late: BoolArray) -> None:
    """They would count as missed, as where their times are the numbers of samples."""
    if is_late.sum() > max(_MANY_EVENTS, len(is_late) / 2):
        raise InputError(
            f"{name}: {is_late.sum():,} of {len(is_late):,} events lie after the end of their recording, as "
            f"in row {lines[is_late][0]}. Write their times in seconds. If they are, remove those rows."
        )


def _quarters(labels: Any) -> Any:
    """For each of these targets, the range of the quarter that it lies in. That stands for a class."""
    targets = pd.Series(pd.to_numeric(labels, errors="coerce"))
    of_each = targets.groupby(np.ceil(4 * targets.rank(pct=True)))
    lowest, highest = (of_each.transform(end).map("{:g}".format) for end in ("min", "max"))
    return (lowest + " to " + highest).where(targets.notna(), "")


def _is_dropped(label: str, spec: DataSpec) -> bool:
    for renames in spec.label_map.values():
        by_spelling = {spelled(old): spelled(new) for old, new in renames.items()}
        if not by_spelling.get(label, by_spelling.get(OTHER_LABELS, label)):
            return True
    return not label
