"""Standard output: for people, or one JSON document."""

import json
import math
import shlex
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd
from pydantic_core import to_jsonable_python
from rich import box
from rich.table import Table
from rich.text import Text

from ...analysis import Finding
from ...analysis.store import ACCEPTABLE, FindingLine, finding_lines
from ...trainers import listed
from ..console import console

_NOTHING = "–"


def print_json(document: Any) -> None:
    print(json.dumps(plain(document), indent=2, allow_nan=False))


def plain(value: Any) -> Any:
    """Dataclasses, frames and NumPy values as JSON's types. What does not exist is None, never NaN."""

    def unknown(value: Any) -> Any:
        if isinstance(value, pd.DataFrame):
            return value.to_dict("records")
        return None if value is pd.NA else value.tolist()

    return to_jsonable_python(value, inf_nan_mode="null", fallback=unknown)


def plain_table(*headers: str, left: int = 1) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for place, header in enumerate(headers):
        table.add_column(Text(header), justify="left" if place < left else "right", overflow="fold")
    return table


def number(value: float | None, form: str = ".3f") -> str:
    return _NOTHING if value is None or math.isnan(value) else format(value, form)


def print_notes(title: str, notes: list[str]) -> None:
    if notes:
        console().print(Text(f"\n{title}", "bold"))
        for note in notes:
            print_indented(note, "- ")


def print_indented(text: str, bullet: str = "") -> None:
    width = max(40, console().width)
    print(textwrap.fill(text, width, initial_indent=f"  {bullet}", subsequent_indent="    "))


def estimate(value: float | None, interval: tuple[float, float] | None = None, style: str = ".3f") -> str:
    text = number(value, style)
    if interval and text != _NOTHING:
        text += f" [{interval[0]:{style}}, {interval[1]:{style}}]"
    return text


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    console().print(table)
    print()


def print_remarks(notes: Iterable[str]) -> None:
    for note in notes:
        console().print(f"note: {note}")


def print_findings(findings: Sequence[Finding], lifted_by: str = "protocol.accept.") -> None:
    """A line for each code that blocks a pass, and then for each that was accepted."""

    def text(line: FindingLine) -> str:
        places = f" ({listed(line.places, 3)})" if line.places else ""
        return f"{line.first.code}{places}: {line.text}"

    lines = finding_lines(findings)
    blocking = [line for line in lines if line.first.blocks]
    print_notes("Blocks a pass", list(map(text, blocking)))
    if acceptable := [line.first for line in blocking if line.first.code in ACCEPTABLE]:
        override = lifted_by + shlex.quote(acceptable[0].key)
        console().print(Text(f"  If one is intended, say why: {override}='…'"), soft_wrap=True)
    print_notes(
        "Accepted", [f"{text(line)} Reason: {line.first.accepted}" for line in lines if line.first.accepted]
    )
