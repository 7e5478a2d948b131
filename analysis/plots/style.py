"""The look that all plots share. None uses pyplot, so none opens a window or changes global state."""

import io
import math
import os
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Text

from ..errors import AnalysisError
from ..measures import ERRORS
from ..tables import CROSS_TIME, RANDOM, share_text
from ..writing import write_output

INK, MUTED, GRID = "#1d2733", "#66717f", "#e4e8ed"
THRESHOLD = "#b3261e"
STATUS = {"pass": "#1b7a43", "provisional": "#b07000", "fail": "#b3261e"}
SERIES = ("#1f5fa8", "#0f8f86", "#a8477f", "#6b7f1f", "#8a5a2b")
WIDTH = 8.6  # inches
_NARROW = 4.2  # at which 9 points are still legible across a phone
_width = ContextVar("width", default=WIDTH)


class Look(NamedTuple):
    """Of a series. Its marker and its hatch tell it from the others without its colour."""

    colour: str
    marker: str
    hatch: str


_LOOKS = tuple(map(Look, SERIES, "os^vP", ("", "////", "....", "xxxx", "----")))
_FIXED = {RANDOM: Look("#d98a1f", "X", "\\\\\\\\"), CROSS_TIME: Look("#6a4fb3", "*", "++++")}


@contextmanager
def narrow() -> Iterator[None]:
    """The plots that are made meanwhile fit a phone, as those of the report must."""
    token = _width.set(_NARROW)
    try:
        yield
    finally:
        _width.reset(token)


def full_width() -> float:
    """Of a plot, in inches."""
    return _width.get()


def room_for(count: int) -> int:
    """How many labels or letters fit across a plot, if so many fit across a wide one."""
    return round(count * full_width() / WIDTH)


class Plot(Figure):
    """A notebook shows it even where pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def write_plot(figure: Figure, path: Path) -> None:
    """Saves a figure, whole or not at all, in the format that the suffix of `path` names."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=path.suffix[1:] or "png", dpi=130)
    write_output(path, buffer.getvalue())


def canvas(height: float, panels: int = 1, width: float = WIDTH, **shared: Any) -> tuple[Figure, list[Axes]]:
    """Panels stand two or three to a row, each row `height` inches tall."""
    columns = min(panels, 3 if full_width() == WIDTH else 2)
    lines = math.ceil(panels / columns)
    figure = Plot((min(width, full_width()), height * lines), layout="constrained")
    grid = list(figure.subplots(lines, columns, squeeze=False, **shared).flat)
    for axes in grid[panels:]:
        axes.remove()
    for axes in grid[:panels]:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color("#b9c1cb")
        axes.tick_params(colors="#b9c1cb", labelcolor=INK, labelsize=9, length=3)
        axes.set_axisbelow(True)
        axes.grid(color=GRID, linewidth=0.8)
        for text in (axes.xaxis.label, axes.yaxis.label, axes.title):
            text.set(color=INK, fontsize=9.5)
    return figure, grid[:panels]


def rows(labels: Sequence[Any], xlabel: str, each: float = 0.4) -> tuple[Figure, Axes]:
    """A plot with a row for each label, from the top down. Row i lies at y = i."""
    names = [textwrap.fill(name, room_for(46)) for name in distinct(labels, 46)]
    lines = max((name.count("\n") + 1 for name in names), default=1)
    figure, (axes,) = canvas(1.25 + max(each, 0.17 * lines) * len(labels))
    axes.set_yticks(range(len(labels)), names)
    axes.set(ylim=(len(labels) - 0.45, -0.55), xlabel=textwrap.fill(xlabel, room_for(70)))
    axes.grid(axis="y", visible=False)
    return figure, axes


def finished(figure: Figure, legend: Iterable[tuple[str, Artist]] = ()) -> Figure:
    """Adds the legend, and keeps a `$` in users' names from being read as mathematics."""
    if entries := dict(legend):
        labels = distinct(list(entries), 46)
        lengths = sorted((len(label) + 9 for label in labels), reverse=True)
        columns = max(1, int(np.searchsorted(np.cumsum(lengths), figure.get_figwidth() * 14.5)))
        figure.legend(
            list(entries.values()), labels, loc="outside upper left", ncols=columns, frameon=False, fontsize=9
        )
    for text in figure.findobj(Text):
        text.set(parse_math=False, usetex=False)
    return figure


def score_range(measure: str, low: float, high: float) -> tuple[float, float | None]:
    """The limits of an axis of scores. An error has no upper one."""
    return (0, None) if measure in ERRORS else (low, high)


def key(colour: str, marker: str = "o", linestyle: Any = "none", **style: Any) -> Artist:
    return Line2D([], [], color=colour, marker=marker, linestyle=linestyle, **style)


def looks(series: Iterable[Any]) -> dict[Any, Look]:
    """For each of these stages, studies or the like."""
    names = list(dict.fromkeys(series))
    others = [name for name in names if name not in _FIXED]
    return {name: _FIXED.get(name) or _LOOKS[others.index(name) % len(_LOOKS)] for name in names}


def keys(series: dict[Any, Look], **style: Any) -> list[tuple[str, Artist]]:
    """The legend of these series."""
    return [(name, key(look.colour, look.marker, **style)) for name, look in series.items()]


def bar_key(look: Look) -> Artist:
    """The legend's entry for a series of bars."""
    return Patch(facecolor=look.colour, edgecolor="white", hatch=look.hatch)


def stage_label(stage: str, overlaps: Any = None) -> str:
    """The random split is never named without its overlap, where that is known."""
    known = pd.Series(overlaps if stage == RANDOM else None, dtype=float).dropna()
    if known.empty:
        return stage
    ends = dict.fromkeys(map(share_text, (known.min(), known.max())))
    return f"{stage} (overlap {' to '.join(ends)})"


def short(label: Any, most: int = 24) -> str:
    """Cut in the middle, since long names tend to differ at their ends. Control characters break an SVG."""
    text = re.sub(r"[\x00-\x1f\x7f\ufffe\uffff]", " ", str(label))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def distinct(labels: Sequence[Any], most: int = 24) -> list[str]:
    """`short` for each, such that those which differ still do."""
    texts = [str(label) for label in labels]
    count = len(set(texts))
    if len({short(text, most) for text in texts}) < count:
        start = len(os.path.commonprefix(texts))  # noqa: RUF071 (these are no paths)
        texts = [f"…{text[start:]}" for text in texts] if start > 1 else texts
    while len({short(text, most) for text in texts}) < count and most < max(map(len, texts)):
        most += 4
    return [short(text, most) for text in texts]


def label_some(axis: Any, labels: Sequence[Any], most: int, **style: Any) -> None:
    """Labels position i with labels[i], leaving out as many as it takes to show no more than `most`."""
    step = math.ceil(len(labels) / max(room_for(most), min(most, 14)))
    names = distinct(labels, max(room_for(24), 16))
    axis.set_ticks(range(0, len(labels), step), names[::step], **style)


def slanted(labels: Sequence[Any], room: int = 90) -> dict[str, Any]:
    fits = max(len(short(label)) + 1 for label in labels) * len(labels) <= min(room, room_for(90))
    return {} if fits else {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}


def dots(axes: Axes, x: Any, y: Any, colour: str, marker: str = "o") -> None:
    """Thousands of dots become one picture, which keeps an SVG small."""
    many = len(x) > 300
    size, alpha = (7, 0.3) if many else (22, 0.6)
    axes.scatter(x, y, s=size, color=colour, marker=marker, alpha=alpha, linewidths=0, rasterized=many)


def offset(name: Any, names: Iterable[Any]) -> float:
    """Its place among things that stand side by side in one row: one apart, and centred on 0."""
    names = list(names)
    return names.index(name) - (len(names) - 1) / 2


def spread(n: int, reach: float = 0.24) -> Any:
    """Offsets that keep equal values apart, the same on every call."""
    return ((np.arange(n) * 0.618034 + 0.5) % 1 - 0.5) * 2 * reach


def records(frame: pd.DataFrame, what: str) -> list[Any]:
    if frame.empty:
        raise AnalysisError(f"There is nothing to plot: {what}.")
    return frame.to_dict("records")
