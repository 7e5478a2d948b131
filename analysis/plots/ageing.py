"""Plots of the later campaigns."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..decomposition import TERMS
from . import style
from .style import INK, MUTED, THRESHOLD, finished, key

_TERM_COLOURS = dict(zip(TERMS, ("#aab4c0", "#7fb2dd", "#e0a23c", "#a8477f"), strict=True))


def trend(steps: pd.DataFrame, measure: str = "precision") -> Figure:
    """Takes `Study.descent()`: each stage's models on their held-out data and then on each campaign."""
    later = steps.loc[steps["campaign"].notna()]
    style.records(later, "no model is scored on a later campaign")
    campaigns = list(later["campaign"].unique())
    figure, (axes,) = style.canvas(3.5)
    colours, legend = style.colours(steps["trained_under"]), []
    for stage, colour in colours.items():
        part = steps.loc[steps["trained_under"] == stage]
        x = [0 if pd.isna(name) else campaigns.index(name) + 1 for name in part["campaign"]]
        axes.fill_between(x, part["q05"], part["q95"], color=colour, alpha=0.18, linewidth=0)
        axes.plot(x, part["median"], "o-", color=colour, markersize=4, linewidth=1.5)
        axes.plot(x, part["threshold"], "_-", color=THRESHOLD, linewidth=1, markersize=10)
        axes.plot(x, part["chance"], ":", color=MUTED, linewidth=1.2)
        legend.append((style.stage_label(stage, part["overlap"]), key(colour, linestyle="-")))
    labels = ["held-out", *campaigns]
    style.label_some(axes.xaxis, labels, 30, **style.slanted(labels))
    axes.set(xlim=(-0.4, len(campaigns) + 0.4), ylim=(0, 1.03), ylabel=measure)
    return finished(
        figure, [*legend, ("threshold", key(THRESHOLD, "", "-")), ("chance", key(MUTED, "", ":"))]
    )


def decomposition(ageing: pd.DataFrame, trained_under: str | None = None) -> Figure:
    """Takes `Study.ageing()`, and stacks the four terms of one stage's models: by default, the last's."""
    known = ageing.loc[ageing["reason"].isna()]
    stage = trained_under or style.records(known, "no decomposition is estimable")[-1]["trained_under"]
    part = ageing.loc[ageing["trained_under"] == stage]
    labels = [row["campaign"] for row in style.records(part, f"no model was trained under {stage}")]
    figure, (axes,) = style.canvas(3.3)
    x, above, below = np.arange(len(part)), np.zeros(len(part)), np.zeros(len(part))
    for term, colour in _TERM_COLOURS.items():
        values = part[term].fillna(0).to_numpy()
        axes.bar(x, values, 0.7, np.where(values < 0, below, above), color=colour)
        above, below = above + values.clip(min=0), below + values.clip(max=0)
    axes.use_sticky_edges = False
    axes.plot(x, part["loss"], "D", color=INK, markersize=5)
    axes.axhline(0, color=MUTED, linewidth=1)
    style.label_some(axes.xaxis, labels, 30, **style.slanted(labels))
    margin = max(0.6, (6 - len(part)) / 2)
    axes.set(xlim=(-margin, len(part) - 1 + margin), ylabel="loss in precision_macro")
    axes.set_xlabel(f"later campaign, for the models of {style.short(stage)}")
    axes.grid(axis="x", visible=False)
    legend = [(term, key(colour, "s", markersize=9)) for term, colour in _TERM_COLOURS.items()]
    return finished(figure, [*legend, ("apparent loss", key(INK, "D", markersize=5))])
