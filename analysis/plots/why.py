"""The signals of a stage that falls short."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from .style import MUTED, SERIES, THRESHOLD, canvas, finished, key, label_some, records, short, slanted

_SIDES = {"training": SERIES[0], "held out": THRESHOLD}


def signals(quantiles: pd.DataFrame) -> Figure:
    """Of `Explanation.signals`: a panel for each channel, with both sides' range in each class."""
    records(quantiles, "no signals are stored")
    classes = pd.Index(quantiles.loc[quantiles["side"] == "held out", "label"].unique())
    shown = quantiles.loc[quantiles["label"].isin(list(classes))]
    figure, panels = canvas(2.3, shown["channel"].nunique(), sharex=True)
    for axes, (channel, rows) in zip(panels, shown.groupby("channel", sort=False), strict=True):
        for shift, (side, colour) in zip((-0.15, 0.15), _SIDES.items(), strict=True):
            own = rows.loc[rows["side"] == side]
            x = classes.get_indexer(own["label"]) + shift
            axes.vlines(x, own["q05"], own["q95"], color=colour, linewidth=2, alpha=0.6)
            axes.plot(x, own["median"], "o", color=colour, markersize=3.5)
        axes.set_title(short(channel))
        label_some(axes.xaxis, list(classes), 10, **slanted(list(classes), 30))
    return finished(figure, [(side, key(colour)) for side, colour in _SIDES.items()])


def windows(worst: pd.DataFrame) -> Figure:
    """Of `Explanation.worst`: a panel for each window."""
    rows, colours = records(worst, "no stored window is wrong"), (*SERIES, MUTED)
    figure, panels = canvas(2.4, len(rows), sharey=True)
    for axes, row in zip(panels, rows, strict=True):
        for colour, values in zip(colours, row["window"].values(), strict=False):
            axes.plot(np.array(values), color=colour, linewidth=1, marker="o" if len(values) == 1 else None)
        title = f"{short(row['label'], 16)} taken for {short(row['predicted'], 16)}"
        axes.set(title=title, xlabel=f"samples of {short(row['recording'])}")
    names = zip(rows[0]["window"], colours, strict=False)
    return finished(figure, [(name, key(colour, "", "-")) for name, colour in names])
