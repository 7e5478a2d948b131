"""CSV files in which users' text stays text when a spreadsheet opens them."""

import re
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NEGATIVE = re.compile(r"-[0-9]+(\.[0-9]+)?")  # such as the label -1, which runs nothing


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
    safe.to_csv(path, index=False, encoding="utf-8-sig", lineterminator="\r\n")


def _as_text(value: Any) -> Any:
    if isinstance(value, str) and _NEGATIVE.fullmatch(value):
        return value
    if isinstance(value, str) and (value.startswith(_FORMULA_STARTS) or value.lstrip().startswith("=")):
        return f"'{value}"
    return value
