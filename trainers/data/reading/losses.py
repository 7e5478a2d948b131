"""Recordings that would drop out of a verdict unseen: they gave no samples, or no labels."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...arrays import IntArray
from ..pieces import run_starts
from ..table import Events
from .joining import Rows
from .parts import Reading

_LONG = 100  # rows


def lost_recordings(readings: Sequence[Reading]) -> tuple[str, ...]:
    """Their names. A file is lost if it was all of a person, or one of a few with other columns."""
    read = [reading for reading in readings if reading.parts]
    skipped = [reading for reading in readings if not reading.parts]
    people = set(map(_whose, read))
    usual = Counter(map(_pattern, read))
    strange = Counter(_pattern(reading) for reading in skipped if reading.stranger)

    def is_lost(reading: Reading) -> bool:
        pattern = _pattern(reading)
        if "subject" in reading.given and _whose(reading) not in people:
            return pattern in usual or not reading.stranger or reading.rows >= _LONG
        return reading.stranger is not None and strange[pattern] < usual[pattern]

    return tuple(reading.name for reading in skipped if is_lost(reading))


def _whose(reading: Reading) -> tuple[str | None, str | None]:
    return reading.given.get("subject"), reading.given.get("campaign")


def _pattern(reading: Reading) -> str:
    """The name without its numbers."""
    return re.sub(r"\d+", "#", reading.name)


def without_labels(rows: Rows, label: pd.Categorical) -> list[str]:
    """The recordings in which no sample has a label, though another recording of that person has some."""
    if rows.cuts is not None:  # a window without a label is as common as such a sample
        return []
    starts = run_starts(label.codes, rows.recording.codes, *(group.codes for group in rows.groups.values()))
    return _blank(rows, starts, label[starts])


def with_blank_events(rows: Rows, events: Events) -> list[str]:
    """The recordings that have events and no label for any, though another of that person has some."""
    return _blank(rows, events.rows, events.label)


def _blank(rows: Rows, places: IntArray, label: pd.Categorical) -> list[str]:
    whose = {role: rows.groups[role][places] for role in ("subject", "campaign") if role in rows.groups}
    cells = pd.DataFrame({"all": 0, **whose, "recording": rows.recording[places], "known": label.codes >= 0})
    person = ["all", *whose]
    in_person = np.asarray(cells.groupby(person)["known"].transform("any"))
    in_recording = np.asarray(cells.groupby([*person, "recording"])["known"].transform("any"))
    return cells.loc[in_person & ~in_recording, "recording"].astype(str).unique().tolist()
