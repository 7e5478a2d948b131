"""Plots of the candidate: its descent, its ensembles and what makes them uncertain."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from ..errors import AnalysisError
from ..risk import Assessment
from ..store.format import CROSS_TIME
from ..verdict import StageVerdict
from . import style
from .style import INK, MUTED, SERIES, STATUS, THRESHOLD, finished, key

_LEVELS = [("threshold", key(THRESHOLD, "", "-")), ("chance", key(MUTED, "", ":"))]


def descent(steps: pd.DataFrame, measure: str = "precision") -> Figure:
    """Takes `Study.descent()`. Of many later campaigns it shows the first, the worst and the last."""
    shown = style.records(_way_down(steps), "the candidate has no run yet")
    figure, (axes,) = style.canvas(3.3)
    colours = style.colours(step["stage"] for step in shown)
    axes.plot([step["median"] for step in shown], color="#b9c1cb", linewidth=1.4, zorder=1)
    for x, step in enumerate(shown):
        colour = colours[step["stage"]]
        axes.plot(
            [x, x], [step["q05"], step["q95"]], color=colour, linewidth=9, alpha=0.3, solid_capstyle="butt"
        )
        axes.plot(x, step["median"], "o", color=colour, markersize=7)
        axes.text(x, step["q95"] + 0.045, f"{step['median']:.3f}", ha="center", color=INK, fontweight="bold")
        axes.plot([x - 0.35, x + 0.35], [step["threshold"]] * 2, color=THRESHOLD, linewidth=1.4)
        axes.plot([x - 0.35, x + 0.35], [step["chance"]] * 2, ":", color=MUTED, linewidth=1.4)
    axes.set_xticks(range(len(shown)), [_step_label(step) for step in shown])
    axes.set(xlim=(-0.5, len(shown) - 0.5), ylim=(0, 1.12), ylabel=measure, yticks=[0, 0.2, 0.4, 0.6, 0.8, 1])
    axes.grid(axis="x", visible=False)
    band = key(SERIES[0], "s", alpha=0.3, markersize=9, markeredgewidth=0)
    return finished(figure, [("median", key(SERIES[0])), ("5% to 95% of trainings", band), *_LEVELS])


def _way_down(steps: pd.DataFrame) -> pd.DataFrame:
    """The stages, and then the later campaigns as the models of the last stage score on them."""
    stages = steps.loc[steps["campaign"].isna()]
    later = steps.loc[steps["campaign"].notna() & steps["trained_under"].isin(stages["stage"].tail(1))]
    if len(later) > 3:
        later = later.loc[sorted({later.index[0], later["median"].idxmin(), later.index[-1]})]
    return pd.concat([stages, later])


def _step_label(step: dict[str, Any]) -> str:
    if pd.notna(step["campaign"]):
        return f"{CROSS_TIME}\n{style.short(step['campaign'], 18)}"
    return style.short(style.stage_label(step["stage"], [step["overlap"]]), 30).replace(
        " (overlap", "\n(overlap"
    )


def ensembles(stages: Sequence[StageVerdict]) -> Figure:
    """Takes `Study.verdict().stages`: each run against chance, the threshold and the 5% quantile."""
    return _strips([(stage.title, stage.scores, stage) for stage in stages])


def ensemble(scores: Sequence[float], assessment: Assessment, title: str = "") -> Figure:
    """The same for plain scores and what `assess` made of them."""
    return _strips([(title, scores, assessment)])


def _strips(judged: Sequence[tuple[str, Sequence[float], Assessment]]) -> Figure:
    if not judged:
        raise AnalysisError("There is nothing to plot: no ensemble is declared.")
    figure, axes = style.rows([title for title, _, _ in judged], judged[0][2].measure, each=0.5)
    for y, (_, scores, found) in enumerate(judged):
        style.dots(axes, scores, y + style.spread(len(scores)), STATUS[found.status])
        axes.plot([found.threshold] * 2, [y - 0.42, y + 0.42], color=THRESHOLD, linewidth=1.6)
        axes.plot([found.chance] * 2, [y - 0.42, y + 0.42], ":", color=MUTED, linewidth=1.6)
        if found.q05 is not None:
            axes.plot([found.q05] * 2, [y - 0.34, y + 0.34], color=INK, linewidth=1.6)
        axes.text(
            1.03, y, found.status, color=STATUS[found.status], va="center", fontsize=9, fontweight="bold"
        )
    axes.set_xlim(-0.01, 1.01)
    return finished(figure, [("one training", key(MUTED)), ("5% quantile", key(INK, "", "-")), *_LEVELS])


def budget(table: pd.DataFrame) -> Figure:
    """Takes `Study.uncertainty_budget()`, and draws the quantified rows."""
    shown = style.records(table.loc[table["kind"] == "quantified"], "no source is quantified")
    figure, axes = style.rows([row["source"] for row in shown], "score", each=0.3)
    colours = style.colours(row["stage"] for row in shown)
    for y, row in enumerate(shown):
        axes.plot([row["low"], row["high"]], [y, y], "|-", color=colours[row["stage"]], linewidth=2)
        axes.plot(row["centre"], y, "o", color=colours[row["stage"]])
    return finished(figure, [(stage, key(colour)) for stage, colour in colours.items()])


def rotation(groups: pd.DataFrame) -> Figure:
    """Takes `Study.rotation()`."""
    shown = style.records(groups, "no group was rotated")
    figure, axes = style.rows([f"{row['axis']} {row['group']}" for row in shown], "score when held out", 0.24)
    for y, row in enumerate(shown):
        colour = THRESHOLD if row["worst"] else SERIES[0]
        axes.plot([row["lowest"], row["highest"]], [y, y], color=colour, linewidth=2, alpha=0.5)
        axes.plot(row["median"], y, "o", color=colour)
    legend = [("median, and range of trainings", key(SERIES[0], linestyle="-")), ("worst", key(THRESHOLD))]
    return finished(figure, legend)


def sites(table: pd.DataFrame) -> Figure:
    """Takes `side_by_side(...)`, and draws the structural stages."""
    shown = style.records(
        table.loc[table["campaign"].isna()].sort_values("stage", kind="stable"), "no stage is judged"
    )
    figure, axes = style.rows([row["stage"] for row in shown], "score", each=0.34)
    colours = {name: SERIES[n % len(SERIES)] for n, name in enumerate(table["study"].unique())}
    for y, row in enumerate(shown):
        axes.plot([row["q05"], row["median"]], [y, y], "|-", color=colours[row["study"]], linewidth=2)
        axes.plot(row["median"], y, "o", color=colours[row["study"]])
        axes.plot([row["threshold"]] * 2, [y - 0.4, y + 0.4], color=THRESHOLD, linewidth=1.6)
        axes.plot([row["chance"]] * 2, [y - 0.4, y + 0.4], ":", color=MUTED, linewidth=1.6)
    axes.set(xlim=(0, 1.01), xlabel="5% quantile to median")
    return finished(figure, [*((name, key(colour)) for name, colour in colours.items()), *_LEVELS])


def curves(epochs: pd.DataFrame) -> Figure:
    """Takes `Study.curves(run_id)`."""
    style.records(epochs, "the run has no epochs")
    figure, (axes,) = style.canvas(3)
    lines = dict(zip(("train_loss", "stopping_loss"), SERIES, strict=False))
    for name, colour in lines.items():
        axes.plot(epochs.index, epochs[name], color=colour)
    axes.set(xlabel="epoch", ylabel="loss")
    return finished(figure, [(name, key(colour, "", "-")) for name, colour in lines.items()])
