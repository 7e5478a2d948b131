"""The plots of prediction sets. Each takes a table of `Study.conformal()` or of its `patterns`."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ..plots import style
from .results import ALL_MODELS

_NUMBERED = 12  # classes; beyond that, shares do not fit in the cells
_MOST_NODES, _MOST_SETS = 20, 18
_STARS = ((1e-4, "****"), (1e-3, "***"), (0.01, "**"), (0.05, "*"), (1, "ns"))
_BLUE = style.SERIES[0]


def matrix(shares: pd.DataFrame) -> Figure:
    """Takes `patterns.co_occurrence()` or `patterns.confusion(...)`, whose columns sum to 1."""
    values, names = shares.to_numpy(dtype=float), list(shares.columns)
    side = 4.2 if len(names) <= 8 else 6.4
    figure, (axes,) = style.canvas(min(side, style.full_width()) - 0.4, width=side)
    axes.imshow(values, cmap="Blues", vmin=0, vmax=1, interpolation="none", aspect="auto")
    style.label_some(axes.xaxis, names, 32, fontsize=8.5, **style.slanted(names, 36))
    style.label_some(axes.yaxis, names, 36, fontsize=8.5)
    for row, column in np.argwhere(values >= 0.005) if len(names) <= _NUMBERED else ():
        colour = "white" if values[row, column] > 0.55 else style.INK
        axes.text(
            column, row, f"{values[row, column]:.0%}", ha="center", va="center", fontsize=8, color=colour
        )
    axes.set(xlabel=shares.columns.name, ylabel=shares.index.name)
    axes.grid(False)
    return style.finished(figure)


def graph(pairs: pd.DataFrame) -> Figure:
    """Takes `patterns.pairs()`. An edge's width is its count, and a node's area the sum of its edges."""
    kept = np.sort(np.argsort(-pairs.to_numpy().sum(axis=0), kind="stable")[:_MOST_NODES])
    counts, names = pairs.to_numpy(dtype=float)[np.ix_(kept, kept)], pairs.columns.to_numpy()[kept]
    angle = np.pi / 2 - 2 * np.pi * np.arange(len(kept)) / len(kept)
    x, y = np.cos(angle), np.sin(angle)
    degree = counts.sum(axis=0)
    figure, (axes,) = style.canvas(3.8, width=4.2)
    for pair in map(list, combinations(range(len(kept)), 2)):
        if count := counts[pair[0], pair[1]]:
            axes.plot(x[pair], y[pair], color="#8fa6c0", linewidth=0.25 + 8 * count / counts.max(), zorder=1)
    areas = 12 + min(600, 5000 / len(kept)) * degree / max(degree.max(), 1)
    axes.scatter(x, y, s=areas, color=_BLUE, zorder=2)
    for name, across, up, area in zip(names, x, y, areas, strict=True):
        reach = np.sqrt(area) / 2 + 3
        ha = "center" if abs(across) < 0.1 else "left" if across > 0 else "right"
        va = "center" if abs(up) < 0.9 else "bottom" if up > 0 else "top"
        where: dict[str, Any] = {"xytext": (across * reach, up * reach), "textcoords": "offset points"}
        axes.annotate(
            style.short(name, 16), (across, up), ha=ha, va=va, fontsize=8.5, color=style.INK, **where
        )
    axes.set(xlim=(-1.45, 1.45), ylim=(-1.3, 1.3), aspect="equal")
    axes.axis("off")
    if len(kept) < len(pairs):
        axes.set_title(f"the {len(kept)} most linked of {len(pairs)} classes", fontsize=9)
    return style.finished(figure)


def multisets(sets: pd.DataFrame) -> Figure:
    """Takes `patterns.multisets()`: a bar for each of the commonest sets, above dots for its classes."""
    rows = style.records(sets.head(style.room_for(_MOST_SETS)), "there are no sets")
    names = sorted({name for row in rows for name in row["set"]})
    lower = 0.3 + min(0.22 * len(names), 7)
    figure = style.Plot((style.full_width(), 2.2 + lower), layout="constrained")
    bars, dots = figure.subplots(2, sharex=True, height_ratios=(2, lower))
    drawn = bars.bar(range(len(rows)), [row["share"] for row in rows], color=_BLUE, width=0.7)
    bars.bar_label(drawn, [f"{row['share']:.1%}" for row in rows], fontsize=7.5, color=style.INK, padding=2)
    bars.margins(y=0.12)
    for place, row in enumerate(rows):
        members = sorted(names.index(name) for name in row["set"])
        dots.scatter([place] * len(names), range(len(names)), s=30, color=style.GRID)
        dots.plot([place] * len(members), members, "o-", color=style.INK, markersize=5.5, linewidth=1.3)
    if names:
        style.label_some(dots.yaxis, names, 40, fontsize=8.5)
    dots.set(ylim=(max(len(names), 1) - 0.4, -0.6), xticks=[], xlim=(-0.6, max(len(rows), 8) - 0.4))
    dots.tick_params(length=0, labelcolor=style.INK)
    dots.spines[:].set_visible(False)
    bars.axis("off")
    return style.finished(figure)


def coverage(
    iterations: pd.DataFrame, tests: pd.DataFrame, confidence: float, model: str | None = None
) -> Figure:
    """A box for each strategy over the iterations, of one model or of all, with Holm's p as stars."""
    model = model or (
        ALL_MODELS if len(set(iterations["model"])) > 1 else next(iter(iterations["model"]), "")
    )
    of_model = iterations if model == ALL_MODELS else iterations.loc[iterations["model"] == model]
    style.records(of_model, f'there is no model "{model}"')
    values = {
        name: column.to_numpy() for name, column in of_model.groupby("strategy", sort=False)["coverage"]
    }
    names = list(values)
    figure, (axes,) = style.canvas(4)
    axes.boxplot(
        list(values.values()),
        positions=range(len(names)),
        tick_labels=[str(name).replace("_", "\n") for name in names],
        widths=0.5,
        showfliers=False,
        medianprops={"color": style.INK},
    )
    for place, coverages in enumerate(values.values()):
        style.dots(axes, place + style.spread(len(coverages), 0.18), coverages, _BLUE)
    axes.axhline(confidence, color=style.THRESHOLD, linestyle="--", linewidth=1)
    shown: list[float] = [confidence, *of_model["coverage"]]
    top = max(shown)
    step = 0.09 * max(top - min(shown), 0.02)
    for test in tests.loc[(tests["model"] == model) & tests["p"].notna()].to_dict("records"):
        a, b = sorted((names.index(test["a"]), names.index(test["b"])))
        height = top + step * (b - a) * 1.1
        ends = [a + 0.03, a + 0.03, b - 0.03, b - 0.03]
        axes.plot(
            ends, [height - step / 4, height, height, height - step / 4], color=style.MUTED, linewidth=0.9
        )
        stars = next(mark for limit, mark in _STARS if test["p_holm"] <= limit)
        axes.text((a + b) / 2, height, stars, ha="center", va="bottom", fontsize=9, color=style.INK)
    axes.margins(y=0.08)
    axes.set_yticks([tick for tick in axes.get_yticks() if axes.get_ylim()[0] <= tick <= 1.0001])
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(ylabel="coverage")
    axes.grid(axis="x", visible=False)
    return style.finished(figure, [("confidence", style.key(style.THRESHOLD, "", "--"))])


def set_sizes(results: pd.DataFrame) -> Figure:
    """A lollipop for each model and strategy."""
    rows = style.records(results, "there are no results")
    models = list(results["model"].unique())
    looks = style.looks(results["strategy"])
    figure, axes = style.rows(models, "mean set size", each=0.16 + 0.13 * len(looks))
    for row in rows:
        colour, marker, _ = looks[row["strategy"]]
        y = models.index(row["model"]) + style.offset(row["strategy"], looks) * 0.78 / len(looks)
        axes.plot([0, row["set_size"]], [y, y], f"{marker}-", color=colour, markevery=[1], linewidth=1.3)
    axes.set_xlim(left=0)
    return style.finished(figure, style.keys(looks))


def coverage_by(table: pd.DataFrame, model: str, confidence: float, most: int = 30) -> Figure:
    """Takes `by_user` or `by_class`: a row for each of the `most` worst, and a dot for each strategy."""
    column = "user" if "user" in table else "class"
    of_model = table.loc[table["model"] == model]
    rows = style.records(of_model, f'there is no model "{model}"')
    names = list(dict.fromkeys(row[column] for row in sorted(rows, key=lambda row: row["coverage"])))[:most]
    figure, axes = style.rows(names, "coverage", each=0.22)
    looks = style.looks(of_model["strategy"])
    for strategy, (colour, marker, _) in looks.items():
        mine = [row for row in rows if row["strategy"] == strategy and row[column] in names]
        places = [names.index(row[column]) for row in mine]
        axes.scatter([row["coverage"] for row in mine], places, s=26, color=colour, marker=marker, alpha=0.8)
    axes.axvline(confidence, color=style.THRESHOLD, linestyle="--", linewidth=1)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_ylabel(column)
    return style.finished(figure, style.keys(looks))
