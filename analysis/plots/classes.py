"""The confusion matrix."""

import numpy as np
import pandas as pd
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from . import style

_NUMBERED = 14  # classes; beyond that, counts do not fit in the cells


def confusion(counts: pd.DataFrame) -> Figure:
    """Takes `Study.confusion(...)`. Shade is the share of the true class; a row without windows is grey."""
    counts = pd.DataFrame(counts)
    style.records(counts, "the matrix is empty")
    values, classes = counts.to_numpy(dtype=float), len(counts)
    totals = values.sum(axis=1, keepdims=True)
    shares = np.divide(values, totals, out=np.full_like(values, np.nan), where=totals > 0)
    side = float(np.clip(2.9 + 0.2 * classes, 4, 7.4))
    figure, (axes,) = style.canvas(side, width=side + 1.1)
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
