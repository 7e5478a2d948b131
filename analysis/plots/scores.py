"""Plots of what `trueshift score` finds: activity records, and answers."""

import textwrap
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..answers import AXES, AnswerScores
from ..segments import RECORDING
from . import style

_PLAIN_TEXT: Any = {"text.parse_math": False, "text.usetex": False, "font.size": 9}
_MARKERS = "osD^vP<>X"
# Okabe and Ito's palette, which readers with colour blindness can tell apart.
_COLOURS = {
    "matched": "#d4d4d4",
    "missed": "#0072b2",
    "false": "#d55e00",
    "fragmented": "#e69f00",
    "merged": "#009e73",
    "shifted": "#56b4e9",
    "wrong_class": "#cc79a7",
}
_HATCHES = dict(zip(_COLOURS, ("", "////", "xxxx", "||||", "----", "....", "\\\\\\\\"), strict=True))


@matplotlib.rc_context(_PLAIN_TEXT)
def timeline(records: pd.DataFrame, most: int = 12) -> Figure:
    """Draws `SegmentScores.records`: the `most` recordings with the most errors, worst first."""
    groups = [rows for _, rows in records.groupby(RECORDING)]
    shown = sorted(groups, key=lambda rows: -(rows["outcome"] != "matched").sum())[:most]
    is_narrow = style.full_width() < style.WIDTH
    size = (style.full_width() if is_narrow else 13, 1.9 + 0.6 * len(shown))
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots()
    # Clock times would put recordings days apart, so each then counts from its own first record.
    clock = bool(shown) and min(records["start"]) > 1e8
    names = []
    for lane, rows in enumerate(shown):
        start = rows["start"] - (rows["start"].min() if clock else 0)
        top = lane - 0.38 * (rows["side"] == "reference")
        colours = [_COLOURS[outcome] for outcome in rows["outcome"]]
        width = rows["end"] - rows["start"]
        hatches = [_HATCHES[outcome] for outcome in rows["outcome"]]
        look = {"color": colours, "hatch": hatches, "edgecolor": "white", "linewidth": 0.3}
        axes.barh(top, width, 0.36, start, align="edge", **look)
        names += zip(start, width, top, rows["label"], strict=True)
    axes.set_yticks(range(len(shown)), ["\n".join(rows.iloc[0][RECORDING]) for rows in shown])
    axes.invert_yaxis()
    axes.set_xlabel("seconds from the recording's first record" if clock else "seconds")
    axes.spines[["top", "right"]].set_visible(False)
    letter = (axes.get_xlim()[1] - axes.get_xlim()[0]) / 200
    for start, width, top, label in [] if is_narrow else names:
        if (room := int(width / letter)) >= min(5, len(label)):
            text = label if len(label) <= room else f"{label[: room // 2]}…{label[-((room - 1) // 2) :]}"
            axes.text(start + width / 2, top + 0.2, text, ha="center", va="center", fontsize=6)
    part = (
        f": the {len(shown)} of {len(groups)} recordings with the most errors" if len(groups) > most else ""
    )
    figure.suptitle(f"Reference above, prediction below{part}", x=0.01, ha="left", wrap=True)
    handles = [
        Patch(facecolor=colour, edgecolor="white", hatch=_HATCHES[name], label=name.replace("_", " "))
        for name, colour in _COLOURS.items()
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=3 if is_narrow else 7, frameon=False)
    return figure


@matplotlib.rc_context(_PLAIN_TEXT)
def frontier(scores: AnswerScores) -> Figure:
    """Takes what `score_answers` gives: faithfulness against each other axis of the Pareto frontier."""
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
