"""The signals of a stage that falls short."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from .style import MUTED, SERIES, THRESHOLD, canvas, finished, key, label_some, records, short, slanted

_SIDES = {"training": (SERIES[0], "o"), "held out": (THRESHOLD, "s")}
_DASHES = ("-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (1, 3)))


def signals(quantiles: pd.DataFrame) -> Figure:
    """Of `Explanation.signals`: a panel for each channel, with both sides' range in each class."""
    records(quantiles, "no signals are stored")
    classes = pd.Index(quantiles.loc[quantiles["side"] == "held out", "label"].unique())
    shown = quantiles.loc[quantiles["label"].isin(list(classes))]
    figure, panels = canvas(2.3, shown["channel"].nunique(), sharex=True)
    for axes, (channel, rows) in zip(panels, shown.groupby("channel", sort=False), strict=True):
        for shift, (side, (colour, marker)) in zip((-0.15, 0.15), _SIDES.items(), strict=True):
            own = rows.loc[rows["side"] == side]
            x = classes.get_indexer(own["label"]) + shift
            axes.vlines(x, own["q05"], own["q95"], color=colour, linewidth=2, alpha=0.6)
            axes.plot(x, own["median"], marker, color=colour, markersize=4)
        axes.set_title(short(channel))
        label_some(axes.xaxis, list(classes), 10, **slanted(list(classes), 22))
    return finished(figure, [(side, key(*look)) for side, look in _SIDES.items()])


def windows(worst: pd.DataFrame) -> Figure:
    """Of `Explanation.worst`: a panel for each window."""
    rows = records(worst, "no stored window is wrong")
    lines = list(zip((*SERIES, MUTED), _DASHES, strict=True))
    figure, panels = canvas(2.4, len(rows), sharey=True)
    for axes, row in zip(panels, rows, strict=True):
        for (colour, dashes), values in zip(lines, row["window"].values(), strict=False):
            marker = "o" if len(values) == 1 else None
            axes.plot(np.array(values), color=colour, linestyle=dashes, linewidth=1, marker=marker)
        title = f"{short(row['label'], 16)}\ntaken for {short(row['predicted'], 16)}"
        axes.set(title=title, xlabel=f"samples of\n{short(row['recording'])}")
    names = zip(rows[0]["window"], lines, strict=False)
    return finished(figure, [(name, key(colour, "", dashes)) for name, (colour, dashes) in names])
