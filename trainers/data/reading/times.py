"""A time column as seconds."""

import numpy as np
import pyarrow as pa

from ...arrays import FloatArray
from ...errors import InputError
from ..clocks import DATED
from ..spec import DataSpec
from .dates import days_of, from_text, from_timestamps
from .journal import Ambiguous, Journal
from .names import LONG_UNITS, TIME_UNITS, plain
from .numbers import MISSING, NumberReader
from .sheet import Column, matching

_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_EPOCH_RANGE = (6e8, 4.2e9)  # seconds: the years 1989 to 2103
_SECONDS_IN = {"min": 60, "h": 3600}
_ROUNDED = r"\s*\d(?:[.,]\d{1,6})?e\+\d\d\s*"
_SPREADSHEET_EPOCH = 25569  # 1970-01-01, as a spreadsheet counts days


def seconds(
    column: Column, spec: DataSpec, numbers: NumberReader, journal: Journal, date: Column | None = None
) -> FloatArray:
    """`date` is a column that gives the day to times such as 10:15:02."""
    if pa.types.is_temporal(column.cells.type):
        day = date if pa.types.is_time(column.cells.type) else None
        return from_timestamps(column.cells) + days_of(day, column, spec, journal)
    if _is_spelt(column, spec):
        return from_text(column, spec, journal, date)
    values = numbers.read(column)
    values = np.where(np.isfinite(values), values, np.nan)
    known = values[~np.isnan(values)]
    if not known.size:
        return values
    _refuse_rounded(column, known)
    unit = spec.time_unit if spec.time_unit != "auto" else _stated_unit(column)
    return _in_seconds(values, unit or _guessed_unit(column, known, journal))


def sparse_seconds(
    column: Column, spec: DataSpec, numbers: NumberReader, journal: Journal, date: Column | None = None
) -> FloatArray:
    """Of intervals, which are too few to tell a unit from their spacing: small numbers are seconds."""
    if not len(column.cells):
        return np.zeros(0)
    if _is_spelt(column, spec):
        return seconds(column, spec, numbers, journal, date)
    values = numbers.read(column)
    largest = np.fmax.reduce(values, initial=0)
    unit = _stated_unit(column) or (None if spec.time_unit == "auto" else spec.time_unit)
    if not unit and 0 < largest < 1 and ".xlsx" in column.file.lower():
        journal.note(f'read "{column.name}" as seconds, though it may be fractions of a day.', column.file)
    result = _in_seconds(values, unit or _epoch_unit(largest) or "s")
    if column.is_text and (rounded := matching(column.cells, _ROUNDED) & (result >= _EPOCH_RANGE[0])).any():
        raise InputError(
            f"{column.quote(int(rounded.argmax()))} is a time rounded to a few digits, as a spreadsheet "
            "does. Use the original file."
        )
    return result


def _is_spelt(column: Column, spec: DataSpec) -> bool:
    """A format may be one of digits alone, such as %H%M%S."""
    return not is_numeric(column) or bool(spec.time_format and ":" not in spec.time_format)


def is_numeric(column: Column) -> bool:
    if not column.is_text:
        return not pa.types.is_temporal(column.cells.type)
    head = column.cells[:1000]
    filled = ~matching(head, rf"\s*(?:{MISSING})\s*") & head.is_valid().to_numpy()
    if not filled.any() and len(column.cells) > len(head):
        head = column.cells
        filled = ~matching(head, rf"\s*(?:{MISSING})\s*")
    number = matching(head, r"\s*[-+−]?[\pN.,'\pZ]+(?:e[-+]?\d+)?[\s;]*")
    dotted_date = matching(head, r"\s*\d{1,4}\.\d\d?\.\d{1,4}\s*")
    return 2 * (number & ~dotted_date).sum() >= filled.sum()


def _stated_unit(column: Column) -> str | None:
    """The unit in `Time (ms)` or `time_ms`."""
    units = TIME_UNITS | LONG_UNITS
    return units.get(column.unit) or units.get(plain(column.name).rpartition("_")[2])


def _epoch_unit(typical: float) -> str | None:
    """The one unit in which this number is a date of our era."""
    low, high = _EPOCH_RANGE
    return next((unit for unit, scale in _PER_SECOND.items() if low <= typical / scale <= high), None)


def _in_seconds(values: FloatArray, unit: str) -> FloatArray:
    if unit == "days":
        return np.round((values - _SPREADSHEET_EPOCH) * 86400, 6)
    if unit == "ns":  # to whole microseconds, which is all that float64 holds of a date
        return np.round(values / 1e3) / 1e6
    return values * _SECONDS_IN[unit] if unit in _SECONDS_IN else values / _PER_SECOND[unit]


def _guessed_unit(column: Column, known: FloatArray, journal: Journal) -> str:
    head = known[:100_000]
    steps = np.diff(head)
    if 4 * (steps < 0).sum() > steps.size:  # shuffled, or newest first
        steps = np.diff(np.sort(head))
    step = float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0
    typical = float(np.median(head))
    unit = _epoch_unit(typical)
    # Android counts nanoseconds since it started, which can pass for a date with hours between samples.
    since_start = unit in ("s", "ms") and 1e6 <= step <= 1e9 and step % 3600 != 0
    if unit and not since_start:
        if unit != "s":
            journal.note(f'read "{column.name}" as {unit} since 1970 (data.time_unit).', column.file)
        return unit
    if 20_000 < typical < 80_000 and 0 < step < 2e-5:
        journal.note(f'read "{column.name}" as a spreadsheet\'s days (data.time_unit).', column.file)
        return "days"
    if step < 2 or (step < 5 and (head % 1).any()):
        if step >= 0.5:
            journal.note(f'read "{column.name}" as seconds, {step:g} apart (data.time_unit).', column.file)
        return "s"
    likely = "ms" if step < 1e3 else "us" if step < 5e5 else "ns"
    raise Ambiguous(
        f"{column.place} advances by {step:g} a row, and does not say in what unit. Set data.time_unit to "
        f"s, ms, us or ns; {likely} would be {_PER_SECOND[likely] / step:.4g} Hz.",
        "time_unit",
        likely,
    )


def _refuse_rounded(column: Column, known: FloatArray) -> None:
    """A spreadsheet saves 1658431234567 as 1.65843E+12, and a float32 keeps little more."""
    head = known[:100_000]
    if len(head) < 2 or np.median(head) < DATED or (np.diff(head) == 0).mean() < 0.5:
        return
    last_kept_digit = 10.0 ** (np.floor(np.log10(np.maximum(head, 1))) - 5)
    digits = head / last_kept_digit
    if (np.abs(digits - np.round(digits)) < 1e-9).mean() > 0.5 or column.cells.type == pa.float32():
        raise InputError(
            f"{column.place} holds times such as {np.median(head):.5E}, rounded to a few digits as a "
            "spreadsheet does. Use the original file, or set data.row_rate to the rate in Hz to time "
            "the rows by counting them."
        )
