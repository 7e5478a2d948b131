"""The tables that `score` prints."""

from collections.abc import Iterable, Sequence

from rich.table import Table

from .output import console


def estimate(value: float | None, interval: tuple[float, float] | None = None, style: str = ".3f") -> str:
    if value is None or value != value:
        return "–"
    return f"{value:{style}}" + (f" [{interval[0]:{style}}, {interval[1]:{style}}]" if interval else "")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    console().print(table)
    print()


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        console().print(f"note: {note}")
