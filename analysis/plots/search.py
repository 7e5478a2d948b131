"""Plots across configurations."""

from itertools import combinations
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ..errors import AnalysisError
from ..measures import direction
from ..tables import RANDOM
from . import style
from .style import INK, MUTED, finished, key

_OVERLAPS = ["overlap", "measured_overlap"]


def distributions(table: pd.DataFrame, measure: str = "precision") -> Figure:
    """Takes `Study.distributions()`: quartiles as the box, 5% and 95% as whiskers, the best as a marker."""
    shown = style.records(table, "no configuration is scored")
    groups = list(table["group"].unique())
    looks = style.looks(table["stage"])
    figure, (axes,) = style.canvas(3.6)
    pitch = min(0.2, 0.8 / len(looks))
    for row in shown:
        colour, marker, _ = looks[row["stage"]]
        x = groups.index(row["group"]) + pitch * style.offset(row["stage"], looks)
        axes.plot([x, x], [row["q05"], row["q95"]], color=colour, linewidth=1.2)
        axes.bar(x, row["q75"] - row["q25"], pitch * 0.8, row["q25"], color=f"{colour}55", edgecolor=colour)
        axes.plot([x - pitch * 0.4, x + pitch * 0.4], [row["median"]] * 2, color=colour, linewidth=2)
        axes.plot(x, row["best"], marker, color=colour, markersize=5)
    style.label_some(axes.xaxis, groups, 30, **style.slanted(groups))
    axes.set(xlim=(-0.5, len(groups) - 0.5), ylim=style.score_range(measure, -0.02, 1.03), ylabel=measure)
    for x in range(1, len(groups), 2):
        axes.axvspan(x - 0.5, x + 0.5, color="#f5f7f9", zorder=0)
    axes.grid(axis="x", visible=False)
    overlaps = table.get("overlap")
    return finished(figure, [(style.stage_label(stage, overlaps), mark) for stage, mark in style.keys(looks)])


def gaps(scores: pd.DataFrame, summary: pd.DataFrame, measure: str = "precision") -> Figure:
    """Takes `Study.scores()` and `Study.optimism_gaps()`."""
    shown = style.records(summary.loc[summary["pairs"] > 0], "no configuration is matched")
    random = style.stage_label(RANDOM, scores.get("overlap"))
    figure, axes = style.rows(
        [row["stage"] for row in shown], f"how much better the score is in {random}", 0.62
    )
    looks = style.looks(_stages(scores))
    for y, row in enumerate(shown):
        differences = direction(measure) * (scores[RANDOM] - scores[row["stage"]]).dropna()
        style.dots(axes, differences, y + style.spread(len(differences), 0.3), looks[row["stage"]].colour)
        axes.plot([row["low"], row["high"]], [y, y], "|-", color=INK, linewidth=2)
        axes.plot(row["median"], y, "D", color=INK, markersize=5)
    axes.axvline(0, color=MUTED, linewidth=1)
    legend = [
        ("one configuration", key(MUTED)),
        ("median and its 95% interval", key(INK, "D", "-", markersize=5)),
    ]
    return finished(figure, legend)


def rank_transfer(scores: pd.DataFrame, candidate: str | None = None) -> Figure:
    """Takes `Study.scores()`: a panel for each two stages, with a dot for each configuration."""
    pairs = [(a, b) for a, b in combinations(_stages(scores), 2) if len(scores[[a, b]].dropna())]
    if not pairs:
        raise AnalysisError("There is nothing to plot: no configuration is scored in two stages.")
    figure, panels = style.canvas(2.6, len(pairs), width=4.3 * len(pairs))
    looks = style.looks(_stages(scores))
    for axes, (a, b) in zip(panels, pairs, strict=True):
        style.dots(axes, scores[a], scores[b], looks[b].colour)
        if candidate in scores.index:
            axes.plot(
                scores[a][candidate], scores[b][candidate], "o", color=INK, fillstyle="none", markersize=10
            )
        across = style.stage_label(a, scores.get("overlap")).replace(" (", "\n(")
        axes.set(xlabel=across, ylabel=style.short(b))
        axes.locator_params(nbins=4)
    legend = [("one configuration", key(MUTED))]
    if candidate in scores.index:
        legend.append(("the candidate", key(INK, fillstyle="none", markersize=10)))
    return finished(figure, legend)


def overlap(scores: pd.DataFrame, measure: str = "precision") -> Figure:
    """Takes `Study.scores()`: each stage's scores against the overlap of the windows."""
    known = scores.loc[scores["overlap"].notna()]
    style.records(known, "no overlap is recorded")
    figure, (axes,) = style.canvas(3.1)
    looks = style.looks(_stages(scores))
    for stage, (colour, marker, _) in looks.items():
        style.dots(axes, known["overlap"], known[stage], colour, marker)
        if 1 < known["overlap"].nunique() <= len(known) / 2:
            axes.plot(known.groupby("overlap")[stage].median(), color=colour, linewidth=1.4)
    axes.set(xlabel="overlap of consecutive windows", ylabel=measure)
    axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:.6g}%")
    return finished(figure, style.keys(looks))


def importance(table: pd.DataFrame) -> Figure:
    """Takes `Study.importance()`."""
    known: Any = table.loc[table["importance"].notna()]
    shown = style.records(known, "no importance is estimable")
    keys = list(known.groupby("key")["importance"].max().sort_values(ascending=False).index)
    looks = style.looks(known["stage"])
    figure, axes = style.rows(keys, "share of the explained variance", 0.12 + 0.11 * len(looks))
    pitch = 0.8 / len(looks)
    for row in shown:
        y = keys.index(row["key"]) + pitch * style.offset(row["stage"], looks)
        colour, _, hatch = looks[row["stage"]]
        axes.barh(y, row["importance"], pitch * 0.9, color=colour, edgecolor="white", hatch=hatch)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return finished(figure, [(stage, style.bar_key(look)) for stage, look in looks.items()])


def effects(table: pd.DataFrame) -> Figure:
    """Takes `Study.effects()`."""
    shown = style.records(table.loc[table["median"].notna()], "no effect is estimable")
    labels = [f"{row['key']}: {row['a']} → {row['b']}" for row in shown]
    changes = list(dict.fromkeys(labels))
    looks = style.looks(row["stage"] for row in shown)
    figure, axes = style.rows(
        changes, "median change in score, with its 95% interval", 0.1 + 0.1 * len(looks)
    )
    for label, row in zip(labels, shown, strict=True):
        y = changes.index(label) + 0.7 / len(looks) * style.offset(row["stage"], looks)
        colour, marker, _ = looks[row["stage"]]
        axes.plot([row["low"], row["high"]], [y, y], color=colour, linewidth=1.6)
        axes.plot(row["median"], y, marker, color=colour, markersize=5)
    axes.axvline(0, color=MUTED, linewidth=1)
    return finished(figure, style.keys(looks))


def _stages(scores: pd.DataFrame) -> list[Any]:
    return [name for name in scores.columns if name not in _OVERLAPS]
