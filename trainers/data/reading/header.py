"""A table's column names, and which column is the time, the label, each group and each channel."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cache, lru_cache

from ....common.spellings import caseless, plain
from ...errors import InputError, listed
from ..names import natural_key
from ..spec import CHANNELS, DataSpec
from .journal import Journal

TIME_UNITS = {
    **dict.fromkeys(["s", "sec", "secs", "seconds"], "s"),
    **dict.fromkeys(["ms", "msec", "millis", "milliseconds"], "ms"),
    **dict.fromkeys(["us", "μs", "usec", "micros", "microseconds"], "us"),
    **dict.fromkeys(["ns", "nanos", "nanoseconds"], "ns"),
}
# Not among the synonyms, since t_min is as likely a least temperature.
LONG_UNITS = {"min": "min", "minutes": "min", "h": "h", "hours": "h"}
_TIME_NAMES = ("timestamp", "time", "datetime", "epoch", "seconds_elapsed", "elapsed", "t")

# In order of preference. Words with other common meanings (session, trial, id, y) are left out.
SYNONYMS = {
    "time": (*_TIME_NAMES, *(f"{name}_{unit}" for name in _TIME_NAMES for unit in TIME_UNITS), "seconds"),
    "label": ("label", "labels", "activity", "class", "activity_label", "activity_id", "gesture"),
    "recording": ("recording", "recording_id"),
    "device": ("device", "device_id", "device_name"),
    "subject": ("subject", "subject_id", "participant", "participant_id", "user", "user_id", "person"),
    "campaign": ("campaign",),
    "site": ("site",),
}

_UNIT = re.compile(
    "|".join(TIME_UNITS | LONG_UNITS)
    + r"|[mμnk]?(g|t|v|a|m|n|w|hz|pa)|cm|hpa|m?bar|dbm?|deg|degrees|rad|dps|lu?x|bpm|gauss|units?|utc"
    + r"|%|°[cf]?|[\w°]{1,4} ?/ ?(s|sec|h|min)(\^?2|/s)?|(hh|yyyy).*"
)
_BRACES = re.compile(r"\{([A-Za-z]\w*)\}")
_BRACKETED_END = re.compile(r"(.*\S)\s*[(\[]([^()\[\]]*)[)\]]\s*", re.DOTALL)


def is_unit(text: str) -> bool:
    return bool(_UNIT.fullmatch(caseless(text).strip(" ()[]")))


@lru_cache(4096)
def split_unit(header: str) -> tuple[str, str]:
    """`Time (s)` is the name `time` and the unit `s`."""
    parts = _BRACKETED_END.fullmatch(header)
    if parts and is_unit(parts[2]):
        return plain(parts[1]), caseless(parts[2]).strip()
    return plain(header), ""


def plain_pattern(pattern: str) -> str:
    """As `plain`, but for the wildcards."""
    pieces = re.split(r"(\[[^\]]+\]|[*?])", caseless(pattern))
    return "".join(p if index % 2 else re.sub(r"[\W_]+", "_", p) for index, p in enumerate(pieces)).strip("_")


class Header:
    """The column names of one table."""

    def __init__(self, file: str, written: Sequence[str]) -> None:
        self.file = file
        self.written = [text.strip() for text in written]
        split = [split_unit(text) for text in self.written]
        uses = Counter(name for name, _ in split)
        self.units = [unit for _, unit in split]
        self.names = [
            (name if uses[name] == 1 else plain(text)) or f"column_{index + 1}"
            for index, (text, (name, _)) in enumerate(zip(self.written, split, strict=True))
        ]
        self._exact: dict[str, list[int]] = defaultdict(list)
        self._squeezed: dict[str, list[int]] = defaultdict(list)
        for index, name in enumerate(self.names):
            for spelling in {name, plain(self.written[index])} - {""}:
                self._exact[spelling].append(index)
            self._squeezed[name.replace("_", "")].append(index)
        self.shared = {name for name, count in Counter(self.names).items() if count > 1}
        for index, name in enumerate(self.names):
            if name in self.shared:
                self._exact.setdefault(f"column_{index + 1}", [index])

    def find(self, name: str) -> int | None:
        key = plain(name)
        columns = self._exact.get(key) or self._squeezed.get(key.replace("_", ""), [])
        if len(columns) > 1:
            places = listed(f'"{self.written[index]}" (column {index + 1})' for index in columns)
            raise InputError(
                f'{self.file} has several columns named "{name}": {places}. Rename all but one, or call the '
                f"one that you mean by its place, as in column_{columns[0] + 1}."
            )
        return columns[0] if columns else None

    def first(self, *names: str) -> int | None:
        """The column of the first of these names that the table has."""
        return next((index for name in names if name and (index := self.find(name)) is not None), None)

    def select(self, request: str, taken: Collection[int] = ()) -> dict[str, int]:
        """The columns of a name or a pattern. A pattern's stand in name order, and never include `taken`."""
        if not re.search(r"[*?]", request) and (index := self.find(request)) is not None:
            exact = plain(request) in self._exact and self.names[index] not in self.shared
            return {self.names[index] if exact else plain(request): index}
        pattern = plain_pattern(request)
        matches = {
            name
            for index, name in enumerate(self.names)
            if index not in taken and fnmatchcase(name, pattern) and (self.written[index] or pattern != "*")
        }
        columns = {name: self.find(name) for name in sorted(matches, key=natural_key)}
        return {name: index for name, index in columns.items() if index is not None}

    def renamed(self, patterns: Mapping[str, str]) -> "Header":
        """Each column takes the name of the first pattern that it fits, with the braces filled in."""
        written = list(self.written)
        for index, name in enumerate(self.names):
            for pattern, new in patterns.items():
                if match := _naming(pattern, new).fullmatch(name):
                    written[index] = _BRACES.sub(lambda brace, match=match: match[brace[1]], new)
                    break
        header = Header(self.file, written)
        header.units = self.units
        return header

    def describe(self) -> str:
        return listed(self.names, most=30)


@cache
def _naming(pattern: str, new: str) -> re.Pattern[str]:
    """`*` takes as little as it can, so `unit_*_{name}` leaves all but the serial to the name."""
    names = _BRACES.findall(pattern)
    if len(set(names)) < len(names) or not set(_BRACES.findall(new)) <= set(names):
        raise InputError(f'data.rename has "{pattern}: {new}". A name in braces must stand once on the left.')
    pieces = _BRACES.split(pattern)
    pieces[::2] = [re.sub(r"[^\w*?]+|_+", "_", caseless(piece)) for piece in pieces[::2]]
    pieces[::2] = [piece.replace("?", ".").replace("*", ".*?") for piece in pieces[::2]]
    pieces[1::2] = [f"(?P<{name}>.+)" for name in names]
    return re.compile("".join(pieces).strip("_"))


def role_named(name: str) -> str:
    return next((role for role, names in SYNONYMS.items() if plain(name) in names), plain(name))


def check_role_keys(spec: DataSpec, roles: Collection[str]) -> None:
    """Any other key may be an axis of another command, but one so near a role is a slip."""
    for setting, keys in (
        ("columns", spec.columns),
        ("constants", spec.constants),
        ("group_map", spec.group_map),
    ):
        for key in keys:
            close = get_close_matches(key.lower(), [*roles, "time", "label", "target"], n=1, cutoff=0.8)
            meant = role_named(key) if role_named(key) in SYNONYMS else next(iter(close), None)
            if key not in (*roles, "time", "label", "target") and meant:
                raise InputError(f"data.{setting}.{key} is unknown. Write data.{setting}.{meant}.")


def find_roles(header: Header, roles: Collection[str], spec: DataSpec, journal: Journal) -> dict[str, int]:
    """The roles that have a column. An empty name in `spec.columns` turns a role off."""
    columns = {role: header.find(spec.columns[role]) for role in roles if spec.columns.get(role)}
    columns |= {
        role: header.find(role) for role in roles if role not in spec.columns and role not in SYNONYMS
    }
    channels = {plain(name) for name in spec.channels}
    for role in roles:
        if role in spec.columns or role not in SYNONYMS:
            continue
        names = [name for name in SYNONYMS[role] if name == role or name not in channels]
        hits = [index for name in names if (index := header.find(name)) is not None]
        hits = [i for i in dict.fromkeys(hits) if header.names[i] == role or i not in columns.values()]
        if not hits:
            continue
        columns[role] = hits[0]
        rivals = [index for index in hits[1:] if header.names[index] != "seconds_elapsed"]
        if rivals or header.names[hits[0]] not in (role, "timestamp"):
            taken = header.written[hits[0]]
            journal.note(f'took "{taken}" as the {role}.', header.file, f"data.columns.{role}")
    return {role: index for role, index in columns.items() if index is not None}


def find_channels(
    header: Header, requests: Iterable[str], taken: Collection[int]
) -> tuple[dict[str, int], list[str]]:
    """The channels in the order asked for, and the requests that nothing matches."""
    channels: dict[int, str] = {}
    unmatched = []
    for request in requests:
        selected = header.select(request, taken)
        if not selected:
            unmatched.append(request)
        for name, index in selected.items():
            channels.setdefault(index, name)
    return {name: index for index, name in channels.items()}, unmatched


def no_such_channels(header: Header, unmatched: Sequence[str]) -> InputError:
    close = get_close_matches(plain(unmatched[0]), header.names, n=1)
    hint = f' Did you mean "{close[0]}"?' if close else ""
    names = listed(f'"{name}"' for name in unmatched)
    return InputError(CHANNELS, f" names {names}, but {header.file} has {header.describe()}.{hint}")
