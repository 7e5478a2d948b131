"""A time column as seconds: since 1970 where it has dates. Without a zone it is UTC, on every machine.

Arrow reads ISO text, and pandas a given format. Their guessing is not used: pandas and dateutil take
01:10.5 for ten past one today, dateutil turns the sign of UTC+01:00, and pandas puts the month first in
01.02.2024 and needs 11 s for 100,000 times with AM and PM.
"""

import datetime
import re
import zoneinfo
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa

from ....common.spellings import plain
from ...arrays import BoolArray, FloatArray
from ...errors import InputError
from ..clocks import DATED, usual_step
from ..spec import DAY_FIRST, ROW_RATE, TIME_FORMAT, TIME_UNIT, DataSpec
from .header import LONG_UNITS, TIME_UNITS
from .journal import Ambiguous, Journal
from .numbers import MISSING, NumberReader, are_plain_numbers, missing_words, skips
from .sheet import Column, compute, distinct, matching

_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_EPOCH_RANGE = (6e8, 4.2e9)  # seconds: the years 1989 to 2103
_SECONDS_IN = {"min": 60, "h": 3600}
_ROUNDED = r"\s*\d(?:[.,]\d{1,6})?e\+\d\d\s*"
_SPREADSHEET_EPOCH = 25569  # 1970-01-01, as a spreadsheet counts days
_MOMENT = (
    r"(?i)^(?P<date>.*?)[\sT,_]*(?:(?P<hours>^\d{3}|\d{1,2}):(?P<minutes>\d\d?)(?::(?P<seconds>\d\d?))?"
    r"(?:(?P<mark>[.,:])(?P<fraction>\d+))?\s*(?:(?P<half>[ap])\.?m\b\.?)?\s*(?P<zone>.*))?$"
)
_MINUTES, _HOURS = "%M:%S", "%H:%M"  # as formats they only settle what 12:34 means, so 75:00 is read too
_STRPTIME_DAY = -2208988800  # 1900-01-01, on which a format without a date lands
_YEAR_FIRST = re.compile(r"(\d{4})[-/.年] ?(\d\d?)[-/.月] ?(\d\d?)[.日]?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)\.?")
_ZONE = re.compile(r"(?:z|utc|gmt)? ?(?:([-+])(\d\d?):?(\d\d)?(?: ?[(\[].*| [a-z]+)?)?", re.IGNORECASE)
_ZONE_HOURS = {
    **{"WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2, "EEST": 3},
    **{"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "BRT": -3},
    **{"MSK": 3, "AWST": 8, "ACST": 9.5, "ACDT": 10.5, "SAST": 2},
    **{"IST": 5.5, "SGT": 8, "HKT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
}  # fmt: skip
_YEAR_AT_END = r"^((?:\pL{3} )?\pL{3} +\d\d?) (\d\d?:.*) (\d{4})$"  # as Java and C write a date
_NAMED_MONTH = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%Y %b %d")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]* ", re.IGNORECASE)


def seconds(
    column: Column, spec: DataSpec, numbers: NumberReader, journal: Journal, date: Column | None = None
) -> FloatArray:
    """`date` is a column that gives the day to times such as 10:15:02."""
    column = column.without(missing_words(spec))
    if pa.types.is_temporal(column.cells.type):
        day = date if pa.types.is_time(column.cells.type) else None
        return _from_timestamps(column.cells) + _days_of(day, column, spec, journal)
    if _is_spelt(column, spec):
        return _from_text(column, spec, journal, date)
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
    if are_plain_numbers(head):
        return True
    filled = ~matching(head, rf"\s*(?:{MISSING})\s*") & head.is_valid().to_numpy()
    if not filled.any() and len(column.cells) > len(head):
        head = column.cells
        filled = ~matching(head, rf"\s*(?:{MISSING})\s*")
    number = matching(head, r"\s*[-+−(]?[\pN.,'\pZ]+(?:e[-+]?\d+)?[-)]?[\s;]*")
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
    step = usual_step(steps)
    typical = float(np.median(head))
    unit = _epoch_unit(typical)
    # Android counts nanoseconds since it started, which can pass for a date with hours between samples.
    since_start = unit in ("s", "ms") and 1e6 <= step <= 1e9 and step % 3600 != 0
    if unit and not since_start:
        if unit != "s":
            journal.note(f'read "{column.name}" as {unit} since 1970.', column.file, TIME_UNIT)
        return unit
    if 20_000 < typical < 80_000 and 0 < step < 2e-5:
        journal.note(f'read "{column.name}" as a spreadsheet\'s days.', column.file, TIME_UNIT)
        return "days"
    if step < 2 or (step < 5 and (head % 1).any()):
        if step >= 0.5:
            journal.note(f'read "{column.name}" as seconds, {step:g} apart.', column.file, TIME_UNIT)
        return "s"
    likely = "ms" if step < 1e3 else "us" if step < 5e5 else "ns"
    raise Ambiguous(
        f"{column.place} advances by {step:g} a row, and does not say in what unit. Set ",
        TIME_UNIT,
        f" to s, ms, us, ns, min, h or days; {likely} would be {_PER_SECOND[likely] / step:.4g} Hz.",
        likely=likely,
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
            "spreadsheet does. Use the original file, or set ",
            ROW_RATE,
            " to the rate in Hz to time the rows by counting them.",
        )


def _from_timestamps(cells: pa.ChunkedArray) -> FloatArray:
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("s"))
    elif pa.types.is_time(cells.type):
        cells = cells.cast(pa.time64("ns"))
    ticks = cells.cast(pa.int64())
    if cells.type.unit == "ns":  # to whole microseconds, which is all that float64 holds of a date
        ticks = compute.divide(ticks, 1000)
    return ticks.cast(pa.float64(), safe=False).to_numpy() / {"s": 1, "ms": 1e3}.get(cells.type.unit, 1e6)


def _from_text(column: Column, spec: DataSpec, journal: Journal, date: Column | None = None) -> FloatArray:
    cells = column.cells.cast(pa.string())
    strict = None if spec.time_format in (_MINUTES, _HOURS) else spec.time_format
    if not strict and (iso := _from_iso(cells)) is not None and not _may_be_unpadded(cells, iso):
        return iso
    cells = compute.utf8_trim_whitespace(compute.utf8_normalize(cells, "NFKC"))
    missing = matching(cells, MISSING) | cells.is_null().to_numpy()
    cells = compute.if_else(missing, None, cells)
    if strict:
        result = _from_format(cells, strict)
        if not re.search("%[YydjbBmcxG]", strict):
            result = np.round(result - _STRPTIME_DAY + _days_of(date, column, spec, journal), 6)
    else:
        result = _from_spelling(replace(column, cells=cells), spec, journal, date)
    wrong = np.isnan(result) & ~missing
    if wrong.any() and not skips(wrong, spec, journal):
        raise InputError(
            f"{column.quote(int(wrong.argmax()))} cannot be read as a time. Correct it, or set ",
            TIME_FORMAT,
            ' to its spelling, such as "%d.%m.%Y %H:%M:%S.%f", or data.columns.time to another column.',
        )
    return result


def _may_be_unpadded(cells: pa.ChunkedArray, times: FloatArray) -> bool:
    return _steps_back(times) > 0 and len(compute.utf8_length(cells[:1000]).unique()) > 1


def _steps_back(times: FloatArray) -> int:
    """By less than a second, among the first rows."""
    steps = np.diff(times[:10_000])
    return int(((steps < 0) & (steps > -1)).sum())


def _days_of(date: Column | None, clock: Column, spec: DataSpec, journal: Journal) -> FloatArray | float:
    """What a column of dates adds to the times of day in `clock`."""
    if date is None:
        return 0.0
    journal.note(f'took the day of "{clock.name}" from "{date.name}".', clock.file)
    if pa.types.is_temporal(date.cells.type):
        return _from_timestamps(date.cells)
    return _from_text(date, replace(spec, time_format=None), journal)


def _from_iso(cells: pa.ChunkedArray) -> FloatArray | None:
    for zone in (None, "UTC"):
        try:
            cells[:1].cast(pa.timestamp("ns", zone))  # a failing cast is slow on a whole column
            return _from_timestamps(cells.cast(pa.timestamp("ns", zone)))
        except pa.ArrowInvalid:
            continue
    return None


def _from_format(cells: pa.ChunkedArray, spelling: str) -> FloatArray:
    try:
        moments = pd.to_datetime(cells.to_pandas(), format=spelling, utc=True, errors="coerce")
    except (ValueError, re.error) as error:
        raise InputError(TIME_FORMAT, f' is "{spelling}", which is no strptime format: {error}') from None
    return _from_timestamps(pa.chunked_array([pa.array(moments)]))


def _from_spelling(column: Column, spec: DataSpec, journal: Journal, date: Column | None) -> FloatArray:
    """Few dates and zones are distinct, so only they are read one by one."""
    cells = column.cells
    if matching(cells[:100], _YEAR_AT_END).any():
        cells = compute.replace_substring_regex(cells, _YEAR_AT_END, r"\1 \3 \2")
    pieces = compute.extract_regex(cells, _MOMENT)

    def piece(name: str, read: Callable[[str], float]) -> FloatArray:
        return _each(compute.struct_field(pieces, name), read)

    hours, minutes = piece("hours", lambda text: int(text or 0)), piece("minutes", _sixtieths)
    whole = piece("seconds", lambda text: _sixtieths(text) if text else -1)
    fraction = _microseconds(pieces, whole)
    half = piece("half", lambda text: {"a": 0, "p": 12, "": -1}[text.lower()])
    hours = np.where(half >= 0, hours % 12 + half, hours)
    dates = compute.struct_field(pieces, "date")
    dated = matching(dates, ".+").any()
    stopwatch = (whole < 0) & (fraction >= 0)  # 12:34.5 is minutes and seconds
    bare = matching(column.cells, r"\d+:\d\d")
    if bare.any() and not dated and _counts_minutes(column, bare, bool(stopwatch.any()), date, spec):
        stopwatch |= bare
    clock = np.where(stopwatch, hours * 60 + minutes, hours * 3600 + minutes * 60 + np.maximum(whole, 0))

    if not dated:
        days = _days_of(date, column, spec, journal)
    else:
        day_first = _day_first(replace(column, cells=dates), spec, journal)
        days = _each(dates, lambda text: _midnight(text, day_first))
    offsets = _offsets(replace(column, cells=compute.struct_field(pieces, "zone")), days + clock, journal)
    return ((days + clock - offsets) * 1e6 + np.maximum(fraction, 0)) / 1e6


def _microseconds(pieces: pa.ChunkedArray, whole: FloatArray) -> FloatArray:
    """What follows the `whole` seconds in these matches of `_MOMENT`; -1 where nothing does."""
    digits = compute.struct_field(pieces, "fraction")
    as_decimals = _each(digits, lambda text: round(float(f"0.{text}") * 1e6) if text else -1)
    if np.fmax.reduce(_each(digits, len)) != 3:
        return as_decimals
    # 40 beside 120 counts milliseconds that nobody padded: after a colon, or if only so time runs on.
    as_count = _each(digits, lambda text: int(text) * 1000 if text else -1)

    def steps_back(fraction: FloatArray) -> int:
        return _steps_back(whole + np.maximum(fraction, 0) / 1e6)

    after_colon = matching(compute.struct_field(pieces, "mark"), ":").any()
    return as_count if after_colon or 4 * steps_back(as_count) < steps_back(as_decimals) else as_decimals


def _counts_minutes(
    column: Column, bare: BoolArray, stopwatch: bool, date: Column | None, spec: DataSpec
) -> bool:
    """Whether the `bare` cells, such as 12:34, are minutes and seconds."""
    if spec.time_format or stopwatch:
        return spec.time_format != _HOURS
    # Some programs leave out the seconds of the one sample in a minute that has none.
    doubtful = bare & ~matching(column.cells, "0+:00")
    if bare.mean() < 0.02 or not doubtful.any():
        return False
    raise Ambiguous(
        f"{column.quote(int(doubtful.argmax()))} may be minutes and seconds, or hours and minutes. Set ",
        TIME_FORMAT,
        f' to "{_MINUTES}" or "{_HOURS}".',
        likely=_MINUTES if date is None else _HOURS,
    )


def _each(cells: pa.ChunkedArray, read: Callable[[str], float]) -> FloatArray:
    codes, texts = distinct(cells)
    return np.array([*map(read, texts.to_pylist()), np.nan])[codes]


def _sixtieths(text: str) -> float:
    return int(text or 0) if int(text or 0) <= 60 else np.nan


def _day_first(dates: Column, spec: DataSpec, journal: Journal) -> bool:
    if spec.day_first is not None:
        return spec.day_first
    matches = map(_YEAR_LAST.fullmatch, distinct(dates.cells)[1].to_pylist())
    unlike = [match for match in matches if match and int(match[1]) != int(match[3])]
    if not unlike:
        return True
    day_first = any(int(match[1]) > 12 for match in unlike)
    if not day_first and not any(int(match[3]) > 12 for match in unlike):
        if unlike[0][2] != ".":  # nobody writes the month first with dots
            raise Ambiguous(
                f'{dates.place}: "{unlike[0][0]}" may have the day or the month first. Set ',
                DAY_FIRST,
                " to true or false.",
                likely=True,
            )
        day_first = True
    journal.note(f"read dates with the {'day' if day_first else 'month'} first.", dates.file, DAY_FIRST)
    return day_first


def _midnight(text: str, day_first: bool) -> float:
    if not text:
        return 0.0
    try:
        return _date(text, day_first).replace(tzinfo=datetime.UTC).timestamp()
    except ValueError:
        return np.nan


def _date(text: str, day_first: bool) -> datetime.datetime:
    if match := re.fullmatch(r"(\d{1,4}) days?", text):  # a duration, as pandas writes it
        return datetime.datetime(1970, 1, 1) + datetime.timedelta(days=int(match[1]))
    if re.fullmatch(r"[3-5]\d{4}", text):  # as a spreadsheet counts days, from 1982 to 2064
        return datetime.datetime(1899, 12, 30) + datetime.timedelta(days=int(text))
    if match := _YEAR_FIRST.fullmatch(text):
        return datetime.datetime(int(match[1]), int(match[2]), int(match[3]))
    if match := _YEAR_LAST.fullmatch(text):
        day, month = (match[1], match[3]) if day_first else (match[3], match[1])
        year = "%Y" if len(match[4]) == 4 else "%y"
        return datetime.datetime.strptime(f"{day} {month} {match[4]}", f"%d %m {year}")
    spaced = _WEEKDAY.sub("", re.sub(r"[-\s,./]+", " ", text)).removesuffix(" at")
    for spelling in _NAMED_MONTH:
        try:
            return datetime.datetime.strptime(spaced, spelling)
        except ValueError:
            continue
    raise ValueError(text)


def _offsets(zones: Column, local: FloatArray, journal: Journal) -> FloatArray:
    """Seconds ahead of UTC. A zone is an offset, a short name such as CEST, or one like Europe/Berlin."""
    codes, names = distinct(zones.cells)
    offsets = np.full(len(codes), np.nan)
    for code, zone in enumerate(names.to_pylist()):
        rows = (codes == code) & ~np.isnan(local)
        name = zone.strip("[]()")
        if match := _ZONE.fullmatch(zone):
            hours = int(match[2] or 0) + int(match[3] or 0) / 60
            offsets[rows] = round((-3600 if match[1] == "-" else 3600) * hours)
        elif (hours := _ZONE_HOURS.get(name.upper())) is not None:
            journal.note(f"read {name} as UTC{hours:+g}.", zones.file)  # some mean another zone elsewhere
            offsets[rows] = 3600 * hours
        elif "/" in name and name in _places():
            # In the hour that autumn repeats, a clock that has stepped back is on winter time.
            summer = np.maximum.accumulate(np.r_[0, np.diff(local[rows]) < -1800]) == 0
            moments = pd.to_datetime(local[rows], unit="s").tz_localize(name, summer, "NaT")
            offsets[rows] = local[rows] - _from_timestamps(pa.chunked_array([pa.array(moments)]))
    return offsets


@cache
def _places() -> set[str]:
    return zoneinfo.available_timezones()
