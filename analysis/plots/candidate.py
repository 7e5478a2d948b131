"""Plots of the candidate: its descent, its ensembles and what makes them uncertain."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ..errors import AnalysisError
from ..measures import ERRORS, direction
from ..stats import TERMS, Assessment
from ..tables import CROSS_TIME
from ..verdict import PopulationVerdict, StageVerdict
from . import style
from .style import INK, MUTED, SERIES, STATUS, THRESHOLD, finished, key

_NUMBERED = 14  # classes; beyond that, counts do not fit in the cells
_OUTCOMES = {True: ("cleared the rule", STATUS["pass"], "o"), False: ("missed it", STATUS["fail"], "X")}
_LEVELS = [("threshold", key(THRESHOLD, "", "-")), ("chance", key(MUTED, "", ":"))]


def descent(steps: pd.DataFrame, measure: str = "precision") -> Figure:
    """Takes `Study.descent()`. Of many later campaigns it shows the first, the worst and the last."""
    shown = style.records(_way_down(steps, measure), "the candidate has no run yet")
    figure, (axes,) = style.canvas(3.3)
    looks = style.looks(step["stage"] for step in shown)
    axes.plot([step["median"] for step in shown], color="#b9c1cb", linewidth=1.4, zorder=1)
    for x, step in enumerate(shown):
        colour = looks[step["stage"]].colour
        axes.plot(
            [x, x], [step["q05"], step["q95"]], color=colour, linewidth=9, alpha=0.3, solid_capstyle="butt"
        )
        axes.plot(x, step["median"], "o", color=colour, markersize=7)
        above = {"xytext": (0, 8), "textcoords": "offset points", "ha": "center"}
        axes.annotate(f"{step['median']:.3f}", (x, step["q95"]), color=INK, fontweight="bold", **above)
        axes.plot([x - 0.35, x + 0.35], [step["threshold"]] * 2, color=THRESHOLD, linewidth=1.4)
        axes.plot([x - 0.35, x + 0.35], [step["chance"]] * 2, ":", color=MUTED, linewidth=1.4)
    labels = [_step_label(step) for step in shown]
    lines = [max(label.splitlines(), key=len) for label in labels]
    axes.set_xticks(range(len(shown)), labels, **style.slanted(lines, 110))
    axes.margins(y=0.4)
    axes.set(xlim=(-0.5, len(shown) - 0.5), ylim=style.score_range(measure, 0, 1.12), ylabel=measure)
    axes.grid(axis="x", visible=False)
    band = key(SERIES[0], "s", alpha=0.3, markersize=9, markeredgewidth=0)
    return finished(figure, [("median", key(SERIES[0])), ("5% to 95% of trainings", band), *_levels(measure)])


def _levels(measure: str) -> list[tuple[str, Artist]]:
    """An error has no chance level."""
    return _LEVELS[:1] if measure in ERRORS else _LEVELS


def _way_down(steps: pd.DataFrame, measure: str) -> pd.DataFrame:
    """The stages, and then the later campaigns as the models of the last stage score on them."""
    stages = steps.loc[steps["campaign"].isna()]
    later = steps.loc[steps["campaign"].notna() & steps["trained_under"].isin(stages["stage"].tail(1))]
    if len(later) > 3:
        worst = (direction(measure) * later["median"]).idxmin()
        later = later.loc[sorted({later.index[0], worst, later.index[-1]})]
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
    """Takes plain scores and what `assess` made of them, and draws them as `ensembles` does."""
    return _strips([(title, scores, assessment)])


def spreads(scores: Sequence[tuple[str, Sequence[float]]], measure: str, most: int = 60) -> Figure:
    """Takes names with their scores, and draws a row for each of the first `most`. No rule judges them."""
    figure, axes = style.rows([name for name, _ in scores[:most]], measure, each=0.24)
    for y, (_, own) in enumerate(scores[:most]):
        style.dots(axes, own, y + style.spread(len(own)), SERIES[0])
    return finished(figure)


def _strips(judged: Sequence[tuple[str, Sequence[float], Assessment]]) -> Figure:
    if not judged:
        raise AnalysisError("There is nothing to plot: no ensemble is declared.")
    figure, axes = style.rows([title for title, _, _ in judged], judged[0][2].measure, each=0.5)
    for y, (_, scores, assessment) in enumerate(judged):
        style.dots(axes, scores, y + style.spread(len(scores)), STATUS[assessment.status])
        axes.plot([assessment.threshold] * 2, [y - 0.42, y + 0.42], color=THRESHOLD, linewidth=1.6)
        axes.plot([assessment.chance or np.nan] * 2, [y - 0.42, y + 0.42], ":", color=MUTED, linewidth=1.6)
        if assessment.tail is not None:
            axes.plot(
                [assessment.tail] * 2, [y - 0.34, y + 0.34], "d-", color=INK, linewidth=1.2, markersize=4
            )
        axes.text(
            1.02,
            y,
            assessment.status,
            transform=axes.get_yaxis_transform(),
            color=STATUS[assessment.status],
            va="center",
            fontsize=9,
            fontweight="bold",
        )
    measure = judged[0][2].measure
    axes.set_xlim(*style.score_range(measure, -0.01, 1.01))
    tail = "95% quantile" if measure in ERRORS else "5% quantile"
    legend = [("one training", key(MUTED)), (tail, key(INK, "d", "-", markersize=4))]
    return finished(figure, [*legend, *_levels(measure)])


def budget(table: pd.DataFrame) -> Figure:
    """Takes `Study.uncertainty_budget()`, and draws the quantified rows."""
    shown = style.records(table.loc[table["kind"] == "quantified"], "no source is quantified")
    figure, axes = style.rows([row["source"] for row in shown], "score", each=0.3)
    looks = style.looks(row["stage"] for row in shown)
    for y, row in enumerate(shown):
        colour, marker, _ = looks[row["stage"]]
        axes.plot([row["low"], row["high"]], [y, y], "|-", color=colour, linewidth=2)
        axes.plot(row["centre"], y, marker, color=colour)
    return finished(figure, style.keys(looks))


def rotation(groups: pd.DataFrame) -> Figure:
    """Takes `Study.rotation()`."""
    shown = style.records(groups, "no group was rotated")
    figure, axes = style.rows([f"{row['axis']} {row['group']}" for row in shown], "score when held out", 0.24)
    for y, row in enumerate(shown):
        colour = THRESHOLD if row["worst"] else SERIES[0]
        axes.plot([row["lowest"], row["highest"]], [y, y], color=colour, linewidth=2, alpha=0.5)
        axes.plot(row["median"], y, "X" if row["worst"] else "o", color=colour)
    legend = [("median, and range", key(SERIES[0], linestyle="-")), ("worst", key(THRESHOLD, "X"))]
    return finished(figure, legend)


def sites(table: pd.DataFrame) -> Figure:
    """Takes `side_by_side(...)`, and draws the structural stages."""
    shown = style.records(
        table.loc[table["campaign"].isna()].sort_values("stage", kind="stable"), "no stage is judged"
    )
    figure, axes = style.rows([row["stage"] for row in shown], "score", each=0.34)
    looks = style.looks(table["study"])
    for y, row in enumerate(shown):
        colour, marker, _ = looks[row["study"]]
        axes.plot([np.fmax(row["q05"], row["q95"]), row["median"]], [y, y], "|-", color=colour, linewidth=2)
        axes.plot(row["median"], y, marker, color=colour)
        axes.plot([row["threshold"]] * 2, [y - 0.4, y + 0.4], color=THRESHOLD, linewidth=1.6)
        axes.plot([row["chance"]] * 2, [y - 0.4, y + 0.4], ":", color=MUTED, linewidth=1.6)
    has_errors = table["q95"].notna().to_numpy().any()
    axes.set(xlim=(0, None if has_errors else 1.01), xlabel="the worst 5% to the median")
    return finished(figure, [*style.keys(looks), *_LEVELS])


def support_curve(table: pd.DataFrame, measure: str = "precision", unit: str = "size") -> Figure:
    """Takes `Study.support_curve()`."""
    style.records(table.dropna(subset="adapted"), "no model is adapted yet")
    figure, (axes,) = style.canvas(3.2)
    looks = style.looks(table["title"])
    for title, (colour, marker, _) in looks.items():
        own = table.loc[table["title"] == title]
        axes.plot(own["size"], own["adapted"], f"{marker}-", color=colour)
        axes.plot(own["size"], own["support_only"], f"{marker}--", color=colour, fillstyle="none")
    axes.set(xlabel=f"support, in {unit}", ylabel=measure, xticks=table["size"].unique())
    axes.set_ylim(*style.score_range(measure, 0, 1.03))
    legend = [(f"{title}, adapted", artist) for title, artist in style.keys(looks, linestyle="-")]
    return finished(figure, [*legend, ("support alone", key(MUTED, "", "--"))])


def curves(epochs: pd.DataFrame) -> Figure:
    """Takes `Study.curves(run_id)`."""
    style.records(epochs, "the run has no epochs")
    figure, (axes,) = style.canvas(3)
    lines = {"train_loss": (SERIES[0], "-"), "stopping_loss": (SERIES[1], "--")}
    for name, (colour, dashes) in lines.items():
        axes.plot(epochs.index, epochs[name], dashes, color=colour)
    axes.set(xlabel="epoch", ylabel="loss")
    return finished(figure, [(name, key(colour, "", dashes)) for name, (colour, dashes) in lines.items()])


def trend(steps: pd.DataFrame, measure: str = "precision") -> Figure:
    """Takes `Study.descent()`: each stage's models on their held-out data and then on each campaign."""
    later = steps.loc[steps["campaign"].notna()]
    style.records(later, "no model is scored on a later campaign")
    campaigns = list(later["campaign"].unique())
    figure, (axes,) = style.canvas(3.5)
    legend = []
    for stage, (colour, marker, _) in style.looks(steps["trained_under"]).items():
        part = steps.loc[steps["trained_under"] == stage]
        x = [0 if pd.isna(name) else campaigns.index(name) + 1 for name in part["campaign"]]
        axes.fill_between(x, part["q05"], part["q95"], color=colour, alpha=0.18, linewidth=0)
        axes.plot(x, part["median"], f"{marker}-", color=colour, markersize=5, linewidth=1.5)
        axes.plot(x, part["threshold"], "_-", color=THRESHOLD, linewidth=1, markersize=10)
        axes.plot(x, part["chance"], ":", color=MUTED, linewidth=1.2)
        legend.append((style.stage_label(stage, part["overlap"]), key(colour, marker, "-")))
    labels = ["held-out", *campaigns]
    style.label_some(axes.xaxis, labels, 30, **style.slanted(labels))
    axes.set(xlim=(-0.4, len(campaigns) + 0.4), ylim=style.score_range(measure, 0, 1.03), ylabel=measure)
    return finished(figure, [*legend, *_levels(measure)])


def decomposition(ageing: pd.DataFrame, trained_under: str | None = None) -> Figure:
    """Takes `Study.ageing()`, and stacks the four terms of one stage's models: by default, the last's."""
    known = ageing.loc[ageing["reason"].isna()]
    stage = trained_under or style.records(known, "no decomposition is estimable")[-1]["trained_under"]
    part = ageing.loc[ageing["trained_under"] == stage]
    labels = [row["campaign"] for row in style.records(part, f"no model was trained under {stage}")]
    figure, (axes,) = style.canvas(3.3)
    x, above, below = np.arange(len(part)), np.zeros(len(part)), np.zeros(len(part))
    looks = style.looks(TERMS)
    for term, look in looks.items():
        values = part[term].fillna(0).to_numpy()
        bottoms = np.where(values < 0, below, above)
        axes.bar(x, values, 0.7, bottoms, color=look.colour, edgecolor="white", hatch=look.hatch)
        above, below = above + values.clip(min=0), below + values.clip(max=0)
    axes.use_sticky_edges = False
    axes.plot(x, part["loss"], "D", color=INK, markersize=5)
    axes.axhline(0, color=MUTED, linewidth=1)
    style.label_some(axes.xaxis, labels, 30, **style.slanted(labels))
    margin = max(0.6, (6 - len(part)) / 2)
    axes.set(xlim=(-margin, len(part) - 1 + margin), ylabel="loss in precision_macro")
    axes.set_xlabel(f"later campaign, models of {style.short(stage, 16)}")
    axes.grid(axis="x", visible=False)
    legend = [(term, style.bar_key(look)) for term, look in looks.items()]
    return finished(figure, [*legend, ("apparent loss", key(INK, "D", markersize=5))])


def confusion(counts: pd.DataFrame) -> Figure:
    """Takes `Study.confusion(...)`. Shade is the share of the true class; a row without windows is grey."""
    counts = pd.DataFrame(counts)
    style.records(counts, "the matrix is empty")
    values, classes = counts.to_numpy(dtype=float), len(counts)
    totals = values.sum(axis=1, keepdims=True)
    shares = np.divide(values, totals, out=np.full_like(values, np.nan), where=totals > 0)
    side = float(np.clip(2.9 + 0.2 * classes, 4, 7.4))
    figure, (axes,) = style.canvas(min(side, style.full_width()), width=side + 1.1)
    axes.set_facecolor("#e4e6e9")
    # A square-root scale, or errors of a few percent would not show.
    image = axes.imshow(shares, cmap="Blues", norm=PowerNorm(0.5, 0, 1), interpolation="none", aspect="auto")
    size = 9 if classes <= _NUMBERED else 7.5
    style.label_some(
        axes.xaxis, list(counts.columns), 32, fontsize=size, **style.slanted(list(counts.columns), 40)
    )
    style.label_some(axes.yaxis, list(counts.index), 32, fontsize=size)
    if classes <= _NUMBERED:
        for row, column in np.argwhere(values):
            colour = "white" if shares[row, column] > 0.35 else style.INK
            count = f"{values[row, column]:.0f}"
            axes.text(column, row, count, ha="center", va="center", fontsize=8, color=colour, in_layout=False)
    axes.set(xlabel="predicted", ylabel="true")
    axes.grid(False)
    bar = figure.colorbar(image, shrink=0.7, ticks=[0, 0.05, 0.25, 0.5, 1], format=PercentFormatter(1))
    bar.ax.tick_params(labelsize=8, length=0)
    bar.ax.spines[:].set_visible(False)
    return style.finished(figure)


def claims(judged: Sequence[Any]) -> Figure:
    """Takes some of `Verdict.claims`. It draws each person of the first, or else each one's trainings."""
    return people(judged[0]) if judged and isinstance(judged[0], PopulationVerdict) else ensembles(judged)


def people(population: PopulationVerdict, most: int = 60) -> Figure:
    """Takes `Verdict.population`: each person's scores against their threshold, the worst first."""
    shown = [person for person in population.people if person.scores][:most]
    if not shown:
        raise AnalysisError(f"There is nothing to plot: no {population.axis} is scored yet.")
    figure, (axes,) = style.canvas(3.1)
    for x, person in enumerate(shown):
        places = x + 0.6 * style.spread(len(person.scores))
        for cleared, (_, colour, marker) in _OUTCOMES.items():
            own = np.equal(person.cleared, cleared)
            axes.scatter(places[own], np.array(person.scores)[own], 20, colour, marker=marker, linewidths=0)
        axes.plot([x - 0.5, x + 0.5], [person.threshold or np.nan] * 2, color=style.INK, linewidth=1.2)
    style.label_some(axes.xaxis, [person.title for person in shown], most, rotation=90)
    axes.set(
        xlim=(-0.6, len(shown) - 0.4), ylabel=population.measure, xlabel=f"{population.axis}, the worst first"
    )
    axes.grid(axis="x", visible=False)
    legend = [(name, key(colour, marker)) for name, colour, marker in _OUTCOMES.values()]
    if any(person.threshold for person in shown):
        legend.append(("threshold", key(style.INK, "", "-")))
    return finished(figure, legend)
