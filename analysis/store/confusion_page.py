"""A confusion matrix as a small web page, which is quick enough to make for every run."""

from collections.abc import Sequence
from html import escape

import numpy as np
from numpy.typing import NDArray

_SHADES = 8
_STYLE = (
    "body{font:13px system-ui,sans-serif;color:#1d2733;background:#fff}table{border-collapse:collapse}"
    "td,th{padding:4px 7px;text-align:right;border:1px solid #e4e8ed}"
    "thead th{writing-mode:sideways-lr;text-align:left}"
    + "".join(
        f".s{n}{{background:rgb(31 95 168/{(n + 0.5) / _SHADES:.2f});color:{'#fff' if n > 4 else 'inherit'}}}"
        for n in range(_SHADES)
    )
)


def confusion_page(title: str, classes: Sequence[str], counts: NDArray[np.int64]) -> bytes:
    """Gives HTML with each class's precision and recall. `counts` is [true, predicted], and `classes` names
    its rows: first those of the columns, then any that were never trained."""
    truths, answers, trained = counts.sum(axis=1).tolist(), counts.sum(axis=0).tolist(), counts.shape[1]
    hits = [*np.diagonal(counts).tolist(), *[0] * (len(classes) - trained)]
    names = [escape(name) for name in classes]

    def share(part: int, whole: int) -> str:
        return f"<th>{part / whole:.3f}" if whole else "<th>–"

    def cell(count: int, whole: int) -> str:
        # A square-root scale, or errors of a few percent would not show.
        return f"<td class=s{min(int(_SHADES * (count / whole) ** 0.5), _SHADES - 1)}>{count}"

    rows = [
        f"<tr><th>{name}{''.join([cell(n, whole) if n else '<td>' for n in row])}{share(right, whole)}"
        for name, row, right, whole in zip(names, counts.tolist(), hits, truths, strict=True)
    ]
    return (
        f"<!doctype html><meta charset=utf-8><style>{_STYLE}</style><h3>{escape(title)}</h3>"
        "<p>Windows, by their true class (rows) and the predicted one (columns).<table>"
        f"<thead><tr><th><th>{'<th>'.join(names[:trained])}<th>recall<tbody>{''.join(rows)}"
        f"<tr><th>precision{''.join(map(share, hits, answers))}</table>"
    ).encode()
