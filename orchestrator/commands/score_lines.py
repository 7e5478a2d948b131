"""The file of answers, and the recordings that it refers to."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ...analysis.answers import Answer, Signal, parse_answer
from ...analysis.answers.answer import as_number, checked_facts
from ...analysis.errors import AnalysisError
from ...trainers.data.clocks import require_one_clock
from ...trainers.data.reading import read_table
from ...trainers.data.reading.encodings import find_encoding
from ...trainers.data.reading.files import single
from ...trainers.data.reading.journal import Journal
from ...trainers.data.spec import DataSpec
from ...trainers.data.table import Table
from ...trainers.errors import InputError
from ...trainers.wording import listed

_GROUPS = {"name": "recording", "subject": "subject", "device": "device", "campaign": "campaign"}
_KEYS = ("path", *_GROUPS, "start", "end")
_BETWEEN = re.compile(r"(?:[\s,\[\]\ufeff\x00\x1a]|```\w*|(?:#|//).*)*")


def read_answers(
    path: Path, spec: DataSpec, estimator: Callable[[Signal], Mapping[str, Any]], journal: Journal
) -> list[Answer]:
    @lru_cache(maxsize=4)
    def table(name: str) -> Table:
        read = read_table(replace(spec, path=path.parent / name), labelled=False)
        for note in read.notes:
            journal.note(note)
        return read

    answers, estimates = [], {}
    for number, line in _objects(path, spec.encoding, journal):
        try:
            answer = parse_answer(line)
            if line.get("facts") is None:
                where = _reference(line["recording"])
                if (key := repr(where)) not in estimates:
                    estimates[key] = checked_facts(estimator(_signal(table(where["path"]), where)))
                answer = replace(answer, facts=estimates[key], estimated=True)
        except (AnalysisError, InputError) as error:
            message = str(error).replace("data.path", '"recording"')
            raise InputError(f"{path.name}, line {number}: {message}") from None
        answers.append(answer)
    return answers


def _objects(path: Path, encoding: str | None, journal: Journal) -> Iterator[tuple[int, Any]]:
    """Each object with its line. Indented objects, and an array of them, are read too."""
    encoding = find_encoding(single(path), encoding, journal)
    try:
        text = path.read_text(encoding)
    except UnicodeError:
        raise InputError(f"{path.name} is not text in {encoding}. Save it as UTF-8.") from None
    decoder, place, counted, number = json.JSONDecoder(strict=False), 0, 0, 1
    while (gap := _BETWEEN.match(text, place)) and gap.end() < len(text):
        number, counted = number + text.count("\n", counted, gap.end()), gap.end()
        try:
            line, place = decoder.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path.name}, line {number}: this is not JSON ({error}). Write one JSON object per line."
            ) from None
        yield number, line


def _reference(given: Any) -> dict[str, Any]:
    where = (
        {key: value for key, value in given.items() if value is not None}
        if isinstance(given, dict)
        else {"path": given}
    )
    times = [as_number(where[key]) for key in ("start", "end") if key in where]
    if not isinstance(where.get("path"), str) or set(where) - set(_KEYS) or None in times:
        raise InputError(
            f'"recording" is {given!r}. Give a path, or an object with {listed(_KEYS)}; '
            "only the path is required, and start and end are seconds."
        )
    return where


def _signal(table: Table, where: dict[str, Any]) -> Signal:
    if table.time is None:
        raise InputError(f"{table.source} has no time column. Set --row-rate to its rate in Hz.")
    chosen = np.isfinite(table.time)
    for key, role in _GROUPS.items():
        if key in where and role not in table.groups:
            raise InputError(f'{table.source} has no {role} column. Remove "{key}" from "recording".')
        if key in where:
            chosen &= (table.groups[role] == str(where[key])).to_numpy()
    if not chosen.any():
        raise InputError(f"{table.source} has no timed sample of {where}. Check the names.")
    for key, role in _GROUPS.items():
        if role in table.groups and len(names := table.groups.loc[chosen, role].unique()) > 1:
            raise InputError(f'{table.source} holds the {role}s {listed(names, 4)}. Choose one with "{key}".')
    require_one_clock(table.time[chosen], table.source, "a reference to a recording")
    rows = np.flatnonzero(chosen)[np.argsort(table.time[chosen], kind="stable")]
    time = table.time[rows] - table.time[rows[0]]
    start, end = float(where.get("start", 0)), float(where.get("end", time[-1] + 1))
    if not 0 <= start < end <= time[-1] + 1 + np.diff(time).max(initial=0):
        raise InputError(
            f"start and end are {start:g} and {end:g}, but {table.source} runs from 0 to {time[-1]:g}. "
            "Give seconds from the recording's first sample."
        )
    inside = (time >= start - 1e-6) & (time < end - 1e-6)
    return Signal(time[inside], table.values[rows[inside]], table.channels)
