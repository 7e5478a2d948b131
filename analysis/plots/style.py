"""The look that all plots share. None uses pyplot, so none opens a window or changes global state."""

import io
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from ..errors import AnalysisError
from ..measures import ERRORS
from ..tables import CROSS_TIME, RANDOM
from ..writing import write_output

INK, MUTED, GRID = "#1d2733", "#66717f", "#e4e8ed"
THRESHOLD = "#b3261e"
STATUS = {"pass": "#1b7a43", "provisional": "#b07000", "fail": "#b3261e"}
SERIES = ("#1f5fa8", "#0f8f86", "#a8477f", "#6b7f1f", "#8a5a2b")
WIDTH = 8.6  # inches
_FIXED = {RANDOM: "#d98a1f", CROSS_TIME: "#6a4fb3"}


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
    """Panels stand three to a row, each row `height` inches tall."""
    columns, lines = min(panels, 3), math.ceil(panels / 3)
    figure = Plot((width, height * lines), layout="constrained")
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
    figure, (axes,) = canvas(1.05 + each * len(labels))
    axes.set_yticks(range(len(labels)), [short(label, 46) for label in labels])
    axes.set(ylim=(len(labels) - 0.45, -0.55), xlabel=xlabel)
    axes.grid(axis="y", visible=False)
    return figure, axes


def finished(figure: Figure, legend: Iterable[tuple[str, Artist]] = ()) -> Figure:
    """Adds the legend, and keeps a `$` in users' names from being read as mathematics."""
    if entries := dict(legend):
        labels = [short(label, 46) for label in entries]
        columns = max(
            1, min(len(labels), int(figure.get_figwidth() * 13 / (np.mean([len(one) for one in labels]) + 9)))
        )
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


def colours(stages: Iterable[Any]) -> dict[Any, str]:
    names = list(dict.fromkeys(stages))
    others = [name for name in names if name not in _FIXED]
    return {name: _FIXED.get(name) or SERIES[others.index(name) % len(SERIES)] for name in names}


def stage_label(stage: str, overlaps: Any = None) -> str:
    """The random split is never named without its overlap, where that is known."""
    known = pd.Series(overlaps if stage == RANDOM else None, dtype=float).dropna()
    if known.empty:
        return stage
    ends = dict.fromkeys(
        f"{100 * value:.4g}" if value > 0.99 else f"{100 * value:.0f}" for value in (known.min(), known.max())
    )
    return f"{stage} (overlap {'–'.join(ends)}%)"


def short(label: Any, most: int = 24) -> str:
    """Cut in the middle, since long names tend to differ at their ends. Control characters break an SVG."""
    text = re.sub(r"[\x00-\x1f\x7f\ufffe\uffff]", " ", str(label))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def label_some(axis: Any, labels: Sequence[Any], most: int, **style: Any) -> None:
    """Labels position i with labels[i], leaving out as many as it takes to show no more than `most`."""
    places = range(0, len(labels), math.ceil(len(labels) / most))
    axis.set_ticks(places, [short(labels[place]) for place in places], **style)


def slanted(labels: Sequence[Any], room: int = 90) -> dict[str, Any]:
    fits = max(len(short(label)) + 1 for label in labels) * len(labels) <= room
    return {} if fits else {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}


def dots(axes: Axes, x: Any, y: Any, colour: str) -> None:
    """Thousands of dots become one picture, which keeps an SVG small."""
    many = len(x) > 300
    axes.scatter(
        x, y, s=7 if many else 22, color=colour, alpha=0.3 if many else 0.6, linewidths=0, rasterized=many
    )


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
