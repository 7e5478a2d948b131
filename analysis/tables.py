"""The table of runs: its columns and the words in them. And CSV files in which users' text stays text."""

import math
import re
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from .measures import ERRORS, MEASURES, RANKING
from .writing import write_output

HELDOUT = "heldout"
SELECTION = "selection"
DEVELOPMENT = "development"  # what the decoder of activity records is tuned on
# A training's role. That of a screening run which only chooses the candidate is SELECTION.
SCREENING, REPEAT, ROTATION, LEARNING, FINAL = "screening", "repeat", "rotation", "learning", "final"
DEVELOP = "develop"  # the role of a training on the development people, and the kind of its declaration
CONTROL = "control"  # the role of a training that only tests whether a command heeds its split and seed
RANDOM = "random"
POPULATION = "population"  # names the claim over people, as a stage's name does its own
CROSS_TIME = "cross_time"
SCORES = (*MEASURES, "segment_f1", *RANKING, *ERRORS)  # those that a scoring may have as metrics
RUN_METRICS = (
    "epochs",
    "best_epoch",
    "prepare_seconds",
    "train_seconds",
    "score_seconds",
    "overlap",
    "measured_overlap",
)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NEGATIVE = re.compile(r"-[0-9]+(\.[0-9]+)?")  # such as the label -1, which runs nothing


# The columns of `Study.runs` that are not hyperparameters.
COLUMNS = (
    *("run_id", "run_key", "config_hash", "stage", "trained_under", "scored_on", "role", "repeat", "attempt"),
    *("seed", "outcome", *SCORES, "classes", "windows", "coverage", *RUN_METRICS),
    *("engine", "device", "data", "split", "scoring"),
)


def write_csv(frame: pd.DataFrame, path: str | Path | TextIO) -> None:
    """Writes the columns, not the index. Text that a spreadsheet would run gets an apostrophe before it.

    Numbers are untouched, negative ones too. Spreadsheets need the byte-order mark to read UTF-8;
    pandas skips it.
    """
    safe = frame.rename(columns=_as_text)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O":
            safe.isetitem(position, frame.iloc[:, position].astype(object).map(_as_text).to_numpy())
    # With CRLF as the line ending, a cell that holds either character is quoted and cannot start a row.
    text = safe.to_csv(index=False, lineterminator="\r\n")
    if isinstance(path, str | Path):
        write_output(Path(path).expanduser(), text.encode("utf-8-sig"))
    else:
        path.write(text)


def _as_text(value: Any) -> Any:
    if isinstance(value, str) and _NEGATIVE.fullmatch(value):
        return value
    if isinstance(value, str) and (value.startswith(_FORMULA_STARTS) or value.lstrip().startswith("=")):
        return f"'{value}"
    return value


def score_text(value: float | None) -> str:
    """`0.812`, or a dash where there is none."""
    if value is None or math.isnan(value):
        return "–"
    if 1e-12 < abs(value) < 0.001:  # an error may be in any unit
        return f"{value:.2g}"
    return f"{round(value, 3) + 0:.3f}"


def share_text(share: float | None) -> str:
    """`80%` or `79.9%`, or a dash. It is rounded down, so that a bound below a claim never looks like it."""
    if share is None or math.isnan(share):
        return "–"
    if 1e-12 < share < 0.001:  # a rare class is not 0%
        return "<0.1%"
    return f"{math.floor(share * 1000 + 1e-6) / 10:g}%"


def duration(seconds: float) -> str:
    """In the unit that suits: `4.5 s`, `12.0 min` or `3.2 h`."""
    if seconds < 90:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"
