"""Names in the order that people mean: 2 before 10, and dates by date."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import pairwise

from ..errors import InputError, listed

_DATES = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%Y %m", "%m %Y", "%d %m %y", "%m %d %y"),
    *("%b %Y", "%Y %b", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%b %y", "%d %b %y", "%b"),
)
_MONTHS = "january february march april may june july august september october november december"
_SEASONS = {"spring": 1, "summer": 2, "autumn": 3, "fall": 3, "winter": 4}
_FIRST = re.compile(r"base|before|early|first|initial|old|orig|pre(?!sent)|train")
_COUNTED = re.compile(r"(\D*?)(?:\d|(?<![a-z])[a-z]$)")  # as visit2 or site_b, with its stem
_EARLIEST_YEAR = 10  # in two digits
_MOST_YEARS = 10  # between the campaigns of one study
_WEEK = re.compile(r"(?:w|wk|week|cw|kw)[\W_]*(0?[1-9]|[1-4]\d|5[0-3])")
_UNIT = re.compile(r"\d[\W_]*([hdwmy])(?:r|our|ay|k|eek|o|onth|ear)?s?(?![a-z])")


def natural_key(name: str) -> tuple[list[str | int], str]:
    """A sort key under which `s2` comes before `s10`."""
    return [int(part) if n % 2 else part.casefold() for n, part in enumerate(re.split(r"(\d+)", name))], name


def naturally(names: Iterable[str]) -> list[str]:
    """The distinct names, sorted by `natural_key`."""
    return sorted(set(names), key=natural_key)


def in_time_order(campaigns: Iterable[str], declared: Sequence[str] = ()) -> list[str]:
    """The campaigns, oldest first, by the dates in their names. Those `declared` come first, as declared."""
    names = naturally(campaigns)
    first = [name for name in declared if name in names]
    rest = [name for name in names if name not in declared]
    orders = {tuple(order) for form in _DATES if (order := _by_date(rest, form))}
    if len(orders) > 1 and not all(re.match(r"\d{4}\D", name) for name in rest):
        raise InputError(
            f"The campaigns {listed(rest)} sort differently with the day or the month first. "
            "List them, oldest first, in protocol.campaign_order."
        )
    return first + (list(min(orders)) if orders else _by_period(rest) or rest)


def names_tell_the_first(campaigns: Sequence[str]) -> bool:
    """Whether the first of these, as `in_time_order` gives them, stands there by more than the alphabet."""
    names = [name.casefold() for name in campaigns]
    if _may_span_new_year(names) or _may_end_in_years(names) or _may_begin_with_years(names):
        return False
    if _FIRST.match(names[0]) or _by_period(names) or any(_by_date(names, form) for form in _DATES):
        return True
    stems = {match and match[1] for match in map(_COUNTED.match, names)}
    units = {unit for name in names for unit in _UNIT.findall(name)}
    return None not in stems and len(stems) == 1 and len(units) < 2


def _may_span_new_year(names: Sequence[str]) -> bool:
    """As `dec, jan` or `wk51, wk01`: without a year, they lie closer across its end than within it."""
    weeks = [_WEEK.fullmatch(name) for name in names]
    if _by_date(list(names), "%b"):
        places = [_date(name, "%b").month for name in names]
        year = 12
    elif all(weeks):
        places = [int(week[1]) for week in weeks if week]
        year = 52
    else:
        return False
    return any(later - earlier > year / 2 for earlier, later in pairwise(places))


def _may_end_in_years(names: Sequence[str]) -> bool:
    """As `wk02_2024, wk50_2023` or `0224, 1123`, where the first by its numbers is of a later year."""
    numbers = ["".join(re.findall(r"\d", name)) for name in names]
    if min(map(len, numbers)) < 3 or all(re.match(r"\D*(19|20)\d\d", name) for name in names):
        return False
    years = [int(number[-2:]) for number in numbers]
    return _EARLIEST_YEAR <= min(years) < years[0] and max(years) - min(years) < _MOST_YEARS


def _may_begin_with_years(names: Sequence[str]) -> bool:
    """As `24-01-10, 23-12-15`, which also read as days of 2010 and 2015."""
    is_dashed = all(re.fullmatch(r"\d\d[-_]\d\d[-_]\d\d", name) for name in names)
    by_years = _by_date(list(names), "%y %m %d")
    return is_dashed and by_years is not None and by_years[0] != names[0]


def _by_date(names: list[str], form: str) -> list[str] | None:
    try:
        return sorted(names, key=lambda name: _date(name, form))
    except ValueError:
        return None


def _date(name: str, form: str) -> datetime:
    words = re.findall(r"\d+|[^\W\d_]+", name.lower())
    return datetime.strptime(" ".join(word[:3] if word in _MONTHS else word for word in words), form)


def _by_period(names: list[str]) -> list[str] | None:
    """`Q3 2025` and `spring 2026`: by the year first."""
    keys = {}
    for name in names:
        match = re.fullmatch(r"(?:[qh](\d)|([a-z]+))[\W_]*(\d{4})", name.lower())
        if match is None or not (match[1] or match[2] in _SEASONS):
            return None
        keys[name] = (match[3], int(match[1] or _SEASONS[match[2]]))
    return sorted(names, key=keys.__getitem__)
