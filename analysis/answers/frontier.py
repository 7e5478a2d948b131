"""Faithfulness against each other axis of the Pareto frontier."""

import textwrap

import matplotlib
from matplotlib.figure import Figure

from .scoring import AXES, AnswerScores

_MARKERS = "osD^vP<>X"


@matplotlib.rc_context({"text.parse_math": False, "text.usetex": False, "font.size": 9})
def frontier(scores: AnswerScores) -> Figure:
    others = scores.frontier_axes[1:] or ("coverage",)
    figure = Figure(figsize=(max(7, 3.2 * len(others)), 4 + 0.2 * len(scores.systems)), layout="constrained")
    panels = figure.subplots(1, len(others), sharey=True, squeeze=False)[0]
    shown = [system for system in scores.systems if system.faithfulness is not None]
    for axes, axis in zip(panels, others, strict=True):
        for index, system in enumerate(shown):
            x, y, colour = getattr(system, axis), system.faithfulness, f"C{index % 10}"
            axes.plot([x, x], system.intervals["faithfulness"] or [y, y], color=colour, linewidth=1)
            axes.plot(system.intervals[axis] or [x, x], [y, y], color=colour, linewidth=1)
            fill = colour if system.on_frontier else "white"
            axes.plot(x, y, _MARKERS[index % len(_MARKERS)], color=colour, markerfacecolor=fill, zorder=3)
        axes.set_xlabel(f"{axis.replace('_', ' ')} ({'more' if AXES[axis] > 0 else 'less'} is better)")
        axes.locator_params(axis="x", nbins=4)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set(ylabel="faithfulness", ylim=(-0.03, 1.03), xlim=(-0.03, 1.03))
    if shown:
        names = [textwrap.fill(f"{system.system} (split: {system.split})", 90) for system in shown]
        figure.legend(panels[0].lines[2::3], names, loc="outside lower left", frameon=False)
    figure.suptitle(
        "Filled: on the Pareto frontier over all these axes. Lines: 95% intervals.", x=0.01, ha="left"
    )
    return figure
