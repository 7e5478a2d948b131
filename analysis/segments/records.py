"""Tables of activity records: their checks, and making them from labelled samples."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import AnalysisError

COLUMNS = ["recording", "subject", "label", "start", "end"]
# Subject and name together, since each subject may have a "walk1".
RECORDING = ["recording", "subject"]


@dataclass(frozen=True)
class Spans:
    """Records as arrays [N], with integer codes for the names."""

    recording: NDArray[np.int64]
    label: NDArray[np.int64]
    start: NDArray[np.float64]
    end: NDArray[np.float64]

    def take(self, rows: NDArray[Any]) -> "Spans":
        return Spans(self.recording[rows], self.label[rows], self.start[rows], self.end[rows])


def rounding(*times: NDArray[np.float64]) -> float:
    """Differences this small come from floating point, not from the records."""
    return max(1e-9, 4 * float(np.spacing(max(np.abs(array).max(initial=0) for array in times))))


def checked_records(frame: pd.DataFrame, side: str) -> pd.DataFrame:
    """A table's `COLUMNS`, typed and sorted. `side` is `predicted`, or `reference`, whose rules are
    stricter."""
    if missing := [name for name in COLUMNS if name not in frame]:
        raise AnalysisError(f"the {side} records lack {', '.join(missing)}. They need {', '.join(COLUMNS)}.")
    records = frame.loc[:, COLUMNS].astype(
        {name: float if name in ("start", "end") else "str" for name in COLUMNS}
    )
    start, end = records["start"].to_numpy(), records["end"].to_numpy()
    empty = records.isna().to_numpy().any(axis=1) | np.isinf(start) | np.isinf(end)
    _refuse(records, empty, side, "lacks a value. Fill it in, or remove the row")
    _refuse(records, end < start, side, "ends before it starts. Are start and end swapped?")
    if side == "reference":
        _refuse(records, end == start, side, "has no length, so nothing could match it. Remove the row")
    records = records.sort_values([*RECORDING, "start", "end", "label"], ignore_index=True)
    if side == "reference":
        doubled = overlapping(records, [*RECORDING, "label"])
        _refuse(records, doubled, side, "overlaps an earlier one of its class. Join the two, or remove one")
    return records


def overlapping(records: pd.DataFrame, within: list[str]) -> NDArray[np.bool_]:
    """Which of the sorted records start before an earlier one of their group has ended."""
    groups = records.groupby(within).ngroup()
    reached = records["end"].groupby(groups).cummax().groupby(groups).shift().to_numpy()
    start = records["start"].to_numpy()
    return start < reached - rounding(start)


def _refuse(records: pd.DataFrame, wrong: NDArray[np.bool_], side: str, problem: str) -> None:
    if wrong.any():
        row = records.iloc[int(wrong.argmax())]
        others = f" ({wrong.sum()} records are like this.)" if wrong.sum() > 1 else ""
        raise AnalysisError(
            f'the {side} record "{row["label"]}" from {row["start"]:.15g} to {row["end"]:.15g} s in '
            f'recording "{row["recording"]}" {problem}{"" if problem.endswith("?") else "."}{others}'
        )


def records_from_labels(
    labels: Any, times: Any, recording: Any, subject: Any, sequence: Any, background: str | None = None
) -> pd.DataFrame:
    """A record for each run of one label within a sequence. All arguments are arrays [samples].

    A sample lasts until the next one; the last of a sequence lasts the median spacing. Samples that are
    unlabelled (None or NaN) or of the background class belong to no record.
    """
    times, sequence = np.asarray(times, dtype=float), np.asarray(sequence)
    if not len(times):
        return pd.DataFrame(columns=pd.Index(COLUMNS))
    order = np.lexsort((times, sequence))
    codes, names = pd.factorize(pd.Series(labels))
    codes, times = codes[order], times[order]
    continues = np.diff(sequence[order]) == 0
    steps = np.diff(times)[continues & (np.diff(times) > 0)]
    last = times + (np.median(steps) if steps.size else 0.0)
    until = np.where(np.r_[continues, False], np.roll(times, -1), last)
    first = np.flatnonzero(np.r_[True, ~continues | (np.diff(codes) != 0)])
    start, end = times[first], until[np.r_[first[1:], len(times)] - 1]
    label = np.array([*map(str, names), None], dtype=object)[codes[first]]
    keep = (codes[first] >= 0) & (label != background) & (end > start)
    rows = order[first[keep]]
    groups = [pd.Series(values).iloc[rows].astype("str").to_numpy() for values in (recording, subject)]
    return pd.DataFrame(dict(zip(COLUMNS, [*groups, label[keep], start[keep], end[keep]], strict=True)))
