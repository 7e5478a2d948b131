"""Plots of a predicted number against the true one. Each takes a frame as `Study.predictions` gives it."""

import pandas as pd
from matplotlib.figure import Figure

from ..stats import Agreement
from . import style
from .style import INK, MUTED, SERIES, THRESHOLD, finished, key

_MOST_DOTS = 20_000


def predicted_against_true(answers: pd.DataFrame, name: str = "target") -> Figure:
    """A dot for each example, around the line on which the two would be equal."""
    shown = _some(answers)
    figure, (axes,) = style.canvas(4.2, width=4.8)
    style.dots(axes, shown["target"], shown["predicted"], SERIES[0])
    ends = [shown[["target", "predicted"]].min(axis=None), shown[["target", "predicted"]].max(axis=None)]
    axes.plot(ends, ends, color=INK, linewidth=1.2)
    axes.set(xlabel=f"true {style.short(name, 40)}", ylabel="predicted")
    return finished(figure, [("one example", key(SERIES[0])), ("no error", key(INK, "", "-"))])


def bland_altman(answers: pd.DataFrame, agreement: Agreement, name: str = "target") -> Figure:
    """Each example's difference against the mean of its two values, with the limits of agreement."""
    shown = _some(answers)
    figure, (axes,) = style.canvas(3.6)
    means = (shown["predicted"] + shown["target"]) / 2
    style.dots(axes, means, shown["predicted"] - shown["target"], SERIES[0])
    axes.axhline(0, color=MUTED, linewidth=0.8)
    axes.axhline(agreement.bias, color=INK, linewidth=1.4)
    for limit in (agreement.low, agreement.high):
        axes.axhline(limit, color=THRESHOLD, linewidth=1.4, linestyle="--")
    axes.set(xlabel=f"mean of predicted and true {style.short(name)}", ylabel="predicted − true")
    legend = [
        (f"bias {agreement.bias:+.3g}", key(INK, "", "-")),
        (f"limits {agreement.low:+.3g} and {agreement.high:+.3g}", key(THRESHOLD, "", "--")),
    ]
    return finished(figure, legend)


def _some(answers: pd.DataFrame) -> pd.DataFrame:
    known = answers.dropna(subset=["target", "predicted"])
    style.records(known.head(1), "no example has an answer")
    return known.iloc[:: len(known) // _MOST_DOTS + 1]
